//! A host that is restored from a backup: everything in it has a new UID, and arrives in any order.

use std::sync::Arc;

use muster_api::{CopyState, ObjectKey};
use serde_json::json;

use super::{
    cluster::kind,
    hosts::{MARK, first_host, id},
    manifests::*,
    stateful_sets::starts,
    world::World,
};
use crate::{
    placement::{PlacementId, ResolvedPlacement},
    rollout::{Pinned, Revision, Staging},
};

/// The Propagation, the template, the members and the Placement. A `.` is a time in which muster runs.
const ORDERS: [&str; 7] = ["rtabp", "r.t.a.b.p", "a.b.r.p.t", "t.r.b.a.p", "r.t.p.ab", "p.ab.r.t", "t.p.r.ab"];
/// Members that arrive one by one after the Placement, which moves replicas and must still run no Job.
const LATE_MEMBERS: [&str; 2] = ["r.t.p.a.b", "r.t.p.b.a"];

fn restored(backup: &World, order: &str) -> World {
    let mut world = backup.clone();
    world.placement_definition = if backup.placement_definition == "placements-1" { "placements-2" } else { "third" };
    if let Some(old) = world.identity.own.replace(id(2)) {
        world.identity.predecessors.insert(old);
    } else {
        world.identity.own = None;
    }
    (world.propagation, world.template, world.placements, world.clusters) = (None, None, Vec::new(), Vec::new());
    for part in order.chars() {
        match part {
            'r' => world.store(backup.propagation.as_ref().map(|propagation| propagation.spec.clone()), None),
            't' => _ = world.create_template(),
            'p' => world.placements.clone_from(&backup.placements),
            '.' => _ = world.restart().run(60),
            name => {
                let mut cluster = backup[&name.to_string()].clone();
                cluster.member.uid += "-restored";
                world.clusters.push(cluster);
            }
        }
    }
    world.clusters.sort_by(|a, b| a.member.name.cmp(&b.member.name));
    world.restart().run(60);
    world
}

fn runs(world: &World) -> Vec<u32> {
    world.clusters.iter().map(|cluster| cluster.created).collect()
}

#[test]
fn a_finished_job_is_not_run_again_and_a_running_one_goes_on() {
    let specs = [json!({"ttlSecondsAfterFinished": 0}), json!({})];
    for (spec, rules) in specs.iter().flat_map(|spec| [prod(), prod().divided(), count(1)].map(|rules| (spec, rules))) {
        for ended in ["", "a", "b", "ab"] {
            let manifest = job(spec.clone().and(json!({"completions": 4, "parallelism": 2})));
            let mut backup = World::placed("ab", manifest, rules.clone());
            let holders = backup.holders();
            holders.iter().filter(|name| ended.contains(*name)).for_each(|name| backup[name].end_job("Complete"));
            backup.settle().mark();
            for order in ORDERS.into_iter().chain(LATE_MEMBERS) {
                let case = format!("{spec} {rules} ended in {ended:?}, {order}");
                let mut world = restored(&restored(&backup, order), order);
                assert_eq!((runs(&world), world.copies()), (runs(&backup), backup.copies()), "{case}");
                assert!(holders.iter().all(|name| world.state(name) == backup.state(name)), "{case}");
                world.assert_quiet();
                let again = runs(world.create_template().settle());
                assert_eq!(again.iter().sum::<u32>(), 2 * holders.len() as u32, "{case}");
            }
        }
    }
}

fn finished_job() -> World {
    let mut world = World::placed("ab", job(json!({"ttlSecondsAfterFinished": 0})), only("a"));
    world["a"].end_job("Complete");
    world.settle().mark();
    world
}

#[test]
fn a_finished_job_is_remembered_from_format_1_and_by_the_host_that_it_was_taken_from() {
    let mut format_1 = finished_job();
    format_1.propagation.as_mut().unwrap().spec.uid.clear();
    format_1.assert_quiet();
    assert_eq!(runs(&restored(&format_1, "rtabp")), [1, 0]);

    let mut world = finished_job();
    let backup = world.propagation.take().map(|propagation| propagation.spec);
    world.delete_template().store(backup, None);
    assert_eq!(runs(world.run(60).create_template().settle()), [1, 0]);
    assert_eq!(world.state("a"), CopyState::Completed);
}

#[test]
fn a_job_that_may_have_finished_since_the_backup_is_not_started() {
    let mut backup = World::placed("ab", job(json!({"ttlSecondsAfterFinished": 0})), prod());
    backup["a"].object = None;
    let mut world = restored(&backup, "rtabp");
    assert_eq!(runs(&world), [1, 1]);
    assert!(world.step("a").status.message.contains("may have finished"));
    world.assert_quiet();
    assert_eq!(runs(world.create_template().settle()), [2, 2]);
}

#[test]
fn the_jobs_of_a_placement_that_came_with_a_backup_wait_a_little_for_their_records() {
    let backup = finished_job();
    let mut world = restored(&backup, "abt");
    world.identity.restored_at = Some(world.now);
    let created = Some(world.run(60).now);
    world.placements.push(ResolvedPlacement { created, ..(*backup.placements[0]).clone() }.into());
    assert!(world.run(29).propagation.is_none());
    assert_eq!(runs(world.clone().run(1)), [2, 0], "without one, it is a new Job");
    world.store(backup.propagation.map(|propagation| propagation.spec), None);
    assert_eq!(runs(world.settle()), [1, 0]);
}

#[test]
fn a_record_whose_template_never_comes_goes_after_a_day() {
    let mut world = restored(&finished_job(), "rabp");
    let created = serde_json::from_value(json!(world.now.to_second())).unwrap();
    world.propagation.as_mut().unwrap().metadata.creation_timestamp = created;
    assert!(world.run(23 * 3600).propagation.is_some());
    assert!(world.run(3600).propagation.is_none());
    assert_eq!(runs(world.create_template().settle()), [2, 0]);
}

/// Adds a revision with the present template, and puts every member on it or leaves them where they are.
fn take_revision(world: &mut World, reaches_members: bool) {
    let template = Arc::new(world.template.clone().unwrap());
    let key = ObjectKey::new(kind(&job(json!({}))), "shop", "web");
    let id: PlacementId = world.placements[0].id.clone();
    let mut revisions = world.staging.as_ref().map(|it| it.revisions.clone()).unwrap_or_default();
    let pinned = Pinned { template, overrides: Vec::new(), introduced: false, privileged: false };
    let number = revisions.len() as u32 + 1;
    revisions.push(Arc::new(Revision { number, objects: [(key, pinned)].into(), ..Revision::default() }));
    let good = if reaches_members { revisions.last().cloned() } else { world.staging.as_ref().unwrap().good.clone() };
    world.staging = Some(Arc::new(Staging { good, revisions, ..Staging::empty(id) }));
}

#[test]
fn the_revision_that_follows_a_restore_runs_only_a_job_that_was_waiting_for_its_stage() {
    for (was_recreated, expected) in [(false, [1, 1]), (true, [2, 2])] {
        let mut backup = World::new("ab", job(json!({"ttlSecondsAfterFinished": 0})));
        take_revision(backup.place(prod().and(json!({"rollout": {}}))), true);
        backup.settle()["a"].end_job("Complete");
        if was_recreated {
            take_revision(backup.settle().create_template(), false);
        }
        backup.settle();
        for order in ORDERS {
            let mut world = restored(&backup, order);
            assert_eq!((runs(&world), world.copies().as_str()), (vec![1, 1], "b"), "{order}");
            take_revision(&mut world, true);
            assert_eq!(runs(world.settle()), expected, "{order}");
        }
    }
}

#[test]
fn each_member_keeps_its_ordinals_even_without_a_pod_or_a_division() {
    let mut divided = World::placed("ab", stateful_set(4), only("b").divided());
    assert_eq!(starts(divided.place(prod().divided().rebalanced()).settle()), [1000, 0]);
    let (mut idle, mut duplicated) = (divided.clone(), divided.clone());
    idle.scale(0).settle();
    duplicated.place(prod()).settle();
    for backup in [divided, idle, duplicated] {
        for order in ORDERS {
            let world = restored(&backup, order);
            assert_eq!((starts(&world), world.copies()), (vec![1000, 0], backup.copies()), "{order}");
            world.assert_quiet();
        }
    }
}

#[test]
fn a_dependency_that_was_to_stay_still_is() {
    let mut backup = World::placed("ab", config_map(), prod());
    backup.entry("a").orphan = true;
    for order in ORDERS {
        assert!(restored(&backup, order).entry("a").orphan, "{order}");
    }
}

#[test]
fn an_upgraded_host_that_is_restored_takes_back_the_copies_that_it_never_marked() {
    let backup = first_host(deployment(2), prod(), false);
    for order in ORDERS {
        let mut world = restored(&backup, order);
        assert_eq!(world.member_writes(), ["update a", "update b"], "{order}");
        assert_eq!(world["a"].field(MARK), id(2).to_string());
        assert!(!world.entry("a").restored);
        world.assert_quiet();
    }
    let without_template = restored(&backup, "rabp");
    assert_eq!((without_template.plan().strays.len(), without_template.copies().as_str()), (2, "a=2 b=2"));
}

#[test]
fn going_back_to_a_snapshots_shares_makes_before_it_breaks() {
    let rules =
        |names: &[&str]| json!({"clusters": {"names": names}, "replicas": {"mode": "Divide", "rebalance": true}});
    let snapshot = World::placed("abc", deployment(6), rules(&["a", "b", "c"]));
    let mut world = snapshot.clone();
    assert_eq!(world.place(rules(&["a", "b"])).settle().copies(), "a=3 b=3");
    (world.propagation, world.placements) = (snapshot.propagation, snapshot.placements);
    world.mark();
    let mut late = world.clone();
    assert_eq!((world.restart().settle().copies(), world.fewest_ready), ("a=2 b=2 c=2".into(), 6));
    assert_eq!(late.cut("c").restart().run(5).copies(), "a=3 b=3");
    assert_eq!((late.restore("c").settle().copies(), late.fewest_ready), ("a=2 b=2 c=2".into(), 6));
}

#[test]
fn no_snapshot_costs_a_ready_replica_whoever_is_suspended_in_it_or_answers_first() {
    const SETS: [&str; 7] = ["a", "b", "c", "ab", "ac", "bc", "abc"];
    let rules = |names: &str| json!({"clusters": {"names": Vec::from_iter(names.chars())}, "replicas": {"mode": "Divide", "rebalance": true}});
    for (first, suspended, then) in [("a", true, "c"), ("abc", true, "bc"), ("ab", false, "ab"), ("a", false, "abc")] {
        let mut snapshot = World::placed("abc", deployment(6), rules(first));
        snapshot["a"].member.spec.suspend = suspended;
        snapshot.place(rules(then)).settle();
        for (later, heard) in SETS.into_iter().flat_map(|later| (0..3).map(move |heard| (later, heard))) {
            let mut world = snapshot.clone();
            world["a"].member.spec.suspend = false;
            let since = world.place(rules(later)).settle().copies();
            (world.propagation, world.placements) = (snapshot.propagation.clone(), snapshot.placements.clone());
            world["a"].member.spec.suspend = suspended;
            world.mark();
            let case = format!("from {since} back to {}, with member {heard} first", snapshot.copies());
            assert_eq!(world.restart_from(heard).settle().fewest_ready, 6, "{case}");
            world.assert_quiet();
        }
    }
}

#[test]
fn a_member_is_not_topped_up_until_the_record_says_that_replicas_move() {
    let weights = |b: u32| prod().preferring(json!({"a": {"weight": 1}, "b": {"weight": b}})).rebalanced();
    let snapshot = World::placed("ab", deployment(6), weights(1));
    let mut world = snapshot.clone();
    assert_eq!(world.place(weights(5)).settle().copies(), "a=1 b=5");
    (world.propagation, world.placements) = (snapshot.propagation, snapshot.placements);
    world.mark();
    // Everything but the record is written, and muster stops.
    world.cut("b").carry_out(u8::MAX - 1);
    assert_eq!(world.copies(), "a=1 b=5");
    assert_eq!((world.restore("b").restart().settle().copies(), world.fewest_ready), ("a=3 b=3".into(), 6));
}

#[test]
fn a_share_that_muster_holds_back_is_not_taken_for_a_move_at_a_restart() {
    let mut suspended = World::placed("ab", deployment(4), prod().divided());
    suspended.place(prod().divided().and(json!({"suspend": true}))).scale(8).settle();
    assert_eq!(suspended.copies(), "a=2 b=2");
    suspended.assert_quiet();

    let mut staged = World::new("ab", deployment(4));
    staged.place(prod().divided().and(json!({"rollout": {}})));
    staged.staging = Some(Arc::new(Staging::empty(staged.placements[0].id.clone())));
    assert_eq!(staged.settle().copies(), "");
    staged.assert_quiet();
}
