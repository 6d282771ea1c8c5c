//! `clusters.count` and `spreadBy`.

use serde_json::json;

use super::{manifests::*, world::World};

#[test]
fn picks_cover_the_regions_and_stay_when_members_join() {
    let mut world = World::new("abcde", deployment(2));
    for (cluster, region) in world.clusters.iter_mut().zip(["eu", "eu", "eu", "eu", "us"]) {
        cluster.member.labels.insert("region".into(), region.into());
    }
    let picks = world.place(count(2).and(json!({"clusters": {"spreadBy": "region"}}))).settle().holders();
    assert_eq!(picks[1..], ["e"]);
    for name in ["f", "g", "h"] {
        world.join(name).member.labels.insert("region".into(), name.into());
    }
    assert_eq!(world.settle().holders(), picks);
    world.assert_quiet();
}

#[test]
fn a_higher_count_adds_and_a_lower_one_only_removes() {
    let mut world = World::placed("abcd", deployment(6), count(1).divided());
    let first = world.holders().remove(0);
    let three = world.place(count(3).divided().rebalanced()).settle().holders();
    assert!(three.len() == 3 && three.contains(&first));
    let two = world.place(count(2).divided()).settle().holders();
    assert!(two.len() == 2 && two.iter().all(|name| three.contains(name)));
    assert_eq!((world.ready(), world.fewest_ready), (6, 6));
}

#[test]
fn a_failed_pick_is_replaced_and_is_picked_again_only_under_rebalance() {
    for (rules, goes_home) in [(count(1), false), (count(1).rebalanced(), true)] {
        let mut world = World::placed("abc", deployment(3), rules);
        let first = world.holders().remove(0);
        assert_eq!(world.cut(&first).settle().holders().len(), 2);
        world.assert_quiet();
        let last = world.restore(&first).settle().holders();
        assert_eq!((last.len(), last[0] == first, world.fewest_ready), (1, goes_home, 3));
        world.assert_quiet();
    }
}

#[test]
fn a_drained_pick_is_replaced_and_returns_when_it_is_uncordoned() {
    for (manifest, rules, ready) in
        [(deployment(4), count(2), 8), (deployment(4), count(2).divided(), 4), (cron_job(), count(2), 0)]
    {
        for drained in 0..2 {
            let mut world = World::placed("abcd", manifest.clone(), rules.clone());
            let (before, name) = (world.copies(), world.holders().remove(drained));
            world.run(600)[&name].drain();
            let replaced = world.run(600).holders();
            assert!(replaced.len() == 2 && !replaced.contains(&name));
            world.assert_quiet();

            world[&name].cordon();
            world.settle().assert_quiet();
            world[&name].member.spec.suspend = true;
            assert!(world.settle().plan().rejected.iter().any(|(member, _)| **member == name));
            (world[&name].member.spec.suspend, world[&name].pace) = (false, 0);
            world[&name].uncordon();
            world.restart().run(50)[&name].pace = 1;
            assert_eq!(world.settle().copies(), before);
            assert_eq!(world.fewest_ready, ready);
        }
    }
}

#[test]
fn a_deselected_pick_stays_while_no_other_member_can_be_picked() {
    let mut world = World::placed("ab", deployment(3), only("a"));
    world.cut("b").place(count(1))["a"].set_selected(false);
    assert_eq!(world.settle().copies(), "a=3");
    assert_eq!(world.restore("b").settle().copies(), "b=3");
    assert_eq!(world.fewest_ready, 3);
}

#[test]
fn a_label_flap_leaves_the_pick_where_it_was() {
    let mut world = World::placed("abc", deployment(3), count(1));
    let name = world.holders().remove(0);
    world[&name].set_selected(false);
    world.run(5)[&name].set_selected(true);
    assert_eq!(world.settle().holders(), [name.as_str()]);
    assert_eq!(world[&name].created, 1);
}

#[test]
fn the_objects_of_one_placement_stay_together() {
    for name in ["a", "b", "c"] {
        let mut workload = World::new("abc", deployment(1));
        workload.picks.others.insert(name.into());
        assert_eq!(workload.place(count(1)).settle().holders(), [name]);

        let mut settings = World::placed("abc", config_map(), count(1));
        settings.picks.workloads.insert(name.into());
        assert_eq!(settings.settle().holders(), [name]);
    }
}

#[test]
fn an_adoption_starts_from_the_members_that_run_the_workload() {
    for running in [["a", "b"], ["b", "d"], ["c", "d"]] {
        let mut world = World::new("abcd", deployment(2));
        running.iter().for_each(|name| world[*name].install(deployment(2)));
        world.place(serde_json::json!({"clusters": {"count": 2}, "conflict": "Adopt"})).settle();
        assert_eq!(world.copies(), format!("{}=2 {}=2", running[0], running[1]));
    }
}
