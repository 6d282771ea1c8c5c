//! The table under "When will muster delete something?", row by row.

use muster_api::{CopyState, Leave, LeaveCause, Leaving};
use serde_json::json;

use super::{
    manifests::*,
    world::{Doubt, REMOVAL_DELAY, World},
};
use crate::{
    input::{CrdIdentity, Dependent, Hold, RemovalDecision},
    kinds::WHEN_SCALED,
    output::{Action, Verdict},
};

#[test]
fn a_deleted_templates_copies_go_at_once_and_in_an_unreachable_member_when_it_returns() {
    let mut world = World::placed("ab", deployment(2), prod());
    assert_eq!(world.cut("b").delete_template().restart().run(0).copies(), "b=2");
    assert_eq!(world.settle().state("b"), CopyState::Unreachable);
    world.assert_quiet();
    assert_eq!(world.restore("b").run(0).copies(), "");
    assert!(world.propagation.is_none());
}

#[test]
fn a_copy_that_was_still_being_created_does_not_leak() {
    let mut world = World::new("a", config_map());
    world["a"].slow = true;
    world.place(prod()).run(0).delete_template().run(5).restart().settle();
    assert_eq!(world.member_writes(), ["create a", "delete a"]);
    assert!(world.propagation.is_none());
}

#[test]
fn unjoining_a_destroyed_member_lets_the_record_go() {
    let mut world = World::placed("ab", config_map(), prod());
    world.cut("b").delete_template().namespace = None;
    assert_eq!(world.run(0).copies(), "b");
    world.unjoin("b");
    assert!(world.run(0).propagation.is_none());
}

#[test]
fn a_deselected_member_keeps_its_copy_for_the_delay_which_a_restart_does_not_change() {
    let mut world = World::placed("ab", config_map(), prod());
    world["a"].set_selected(false);
    assert_eq!(world.run(20).restart().run(REMOVAL_DELAY - 21).state("a"), CopyState::Removing);
    assert_eq!(world.copies(), "a b");
    assert_eq!(world.run(1).copies(), "b");
    world.assert_quiet();
}

#[test]
fn a_label_flap_writes_nothing_to_the_member() {
    for (rules, expected) in [(prod(), "a=10 b=10"), (prod().divided(), "a=5 b=5")] {
        let mut world = World::placed("ab", deployment(10), rules);
        for restarts in [false, true, true] {
            world["a"].set_selected(false);
            world.run(REMOVAL_DELAY - 5)["a"].set_selected(true);
            if restarts {
                world.restart();
            }
            assert_eq!(world.run(10).copies(), expected);
        }
        assert!(world.writes.iter().all(|write| !write.ends_with(" a")), "{:?}", world.writes);
        world.assert_quiet();
    }
}

#[test]
fn a_deselected_copy_stays_whole_until_its_replacement_is_ready() {
    for rules in [only("b"), only("b").divided()] {
        let mut world = World::placed("ab", deployment(4), only("a"));
        world["b"].pace = 0;
        assert_eq!(world.place(rules).settle().copies(), "a=4 b=4");
        assert!(world.step("a").status.message.contains("waits for"));
        world.assert_quiet();
        world["b"].pace = 1;
        assert_eq!(world.settle().copies(), "b=4");
        assert_eq!(world.fewest_ready, 4);
    }
}

#[test]
fn a_member_that_was_broken_all_along_holds_up_no_removal_while_another_is_ready() {
    let mut world = World::new("abc", deployment(2));
    world["c"].pace = 0;
    world.place(prod()).run(600)["a"].set_selected(false);
    assert_eq!(world.settle().copies(), "b=2 c=2");
}

#[test]
fn copies_are_kept_when_no_member_or_no_placement_is_left_and_still_go_with_the_template() {
    for deselects in [true, false] {
        let mut world = World::placed("ab", deployment(4), prod().divided());
        if deselects {
            world.place(only("z").divided());
        } else {
            world.placements.clear();
        }
        assert!(world.scale(8).settle().member_writes().is_empty());
        assert!(matches!(world.plan().verdict, Verdict::Unplaced(_)));
        world.assert_quiet();
        assert_eq!(world.delete_template().settle().copies(), "");
    }
}

#[test]
fn copies_are_kept_when_their_template_went_with_its_crd() {
    let mut world = World::new("a", object("example.com/v1", "Widget", json!({"size": 1})));
    world.definition = CrdIdentity::Custom("first");
    world.place(prod()).settle().delete_template();
    for definition in [CrdIdentity::Gone, CrdIdentity::Custom("second")] {
        world.definition = definition;
        assert_eq!(world.settle().copies(), "a");
    }
    assert_eq!(world.create_template().settle().delete_template().settle().copies(), "");
}

#[test]
fn deleting_a_member_cluster_keeps_its_copy_unless_it_is_emptied_first() {
    let mut world = World::placed("abc", config_map(), prod());
    world.unjoin("a");
    assert_eq!(world.settle().writes, ["record"]);
    world["b"].member.spec.leave = Some(Leave::Remove);
    assert_eq!(world.run(0).copies(), "c");
}

#[test]
fn a_member_is_emptied_only_as_its_replicas_arrive_elsewhere_whatever_is_unknown_meanwhile() {
    let mut world = World::placed("ab", deployment(10), prod().divided());
    world["a"].member.spec.leave = Some(Leave::Remove);
    world.doubt = Some(Doubt::Placements);
    world.run(60).doubt = None;
    assert_eq!(world.restart().settle().copies(), "b=10");
    assert_eq!(world.fewest_ready, 10);
}

#[test]
fn a_copy_without_a_record_is_a_stray_until_its_template_returns() {
    let mut world = World::placed("ab", deployment(10), prod().preferring(json!({"a": {"weight": 4}, "b": {}})));
    world.delete_template().propagation = None;
    assert!(world.restart().settle().writes.is_empty());
    assert_eq!(world.plan().strays.len(), 2);

    world.create_template().place(prod().divided()).restart().settle();
    assert_eq!((world.copies().as_str(), world.member_writes()), ("a=8 b=2", vec!["update a", "update b"]));
    assert_eq!(world.plan().strays, []);
}

#[test]
fn a_record_from_a_backup_deletes_nothing() {
    for memberships_restored in [false, true] {
        let mut world = World::placed("ab", config_map(), prod());
        let backup = world.propagation.take().unwrap().spec;
        world.delete_template().store(Some(backup), None);
        if memberships_restored {
            world.clusters.iter_mut().for_each(|cluster| cluster.member.uid.push_str("-restored"));
        }
        assert_eq!(world.restart().settle().plan().strays.len(), 2);
        assert_eq!(world.create_template().settle().member_writes(), ["update a", "update b"]);
    }
}

#[test]
fn pruning_deletes_the_stray_that_it_names_and_no_other() {
    let mut world = World::placed("ab", config_map(), prod());
    let spec = world.propagation.take().unwrap().spec;
    let strays = world.delete_template().plan().strays;
    world.store(Some(spec), None);
    for (name, uid) in [("a", strays[0].1.uid.as_str()), ("b", "an earlier object")] {
        world.entry(name).leaving =
            Some(Box::new(Leaving { copy: uid.into(), ..Leaving::new(LeaveCause::Pruned, world.now) }));
    }
    assert_eq!(world.settle().copies(), "b");
    assert!(world.propagation.is_none());
}

#[test]
fn a_hold_outlasts_the_burst_and_a_restart_until_it_is_approved() {
    let mut world = World::placed("ab", config_map(), prod());
    world["a"].set_selected(false);
    world["a"].removal = RemovalDecision::Over;
    assert!(world.run(1).step("a").leaving);
    world["a"].removal = RemovalDecision::Open;
    assert_eq!(world.restart().settle().state("a"), CopyState::Held);
    world.assert_quiet();
    world["a"].removal = RemovalDecision::Over;
    assert_eq!(world.approve("a").settle().copies(), "b");
}

#[test]
fn undoing_the_cause_lifts_a_hold_and_an_approval_covers_no_later_removal() {
    let mut world = World::placed("ab", config_map(), prod());
    world["a"].removal = RemovalDecision::Over;
    world["a"].set_selected(false);
    world.run(1).approve("a").run(1)["a"].set_selected(true);
    assert_eq!(world.run(1).state("a"), CopyState::Ready);

    world["a"].set_selected(false);
    assert_eq!(world.run(1).state("a"), CopyState::Held);
    assert_eq!(world.approve("a").delete_template().settle().state("a"), CopyState::Held);
    assert_eq!(world.copies(), "a");
}

#[test]
fn a_removal_waits_while_a_burst_may_be_starting() {
    let mut world = World::placed("a", config_map(), prod());
    world["a"].removal = RemovalDecision::Settling;
    assert_eq!(world.delete_template().settle().state("a"), CopyState::Removing);
    world["a"].removal = RemovalDecision::Open;
    assert_eq!(world.run(0).copies(), "");
}

#[test]
fn on_delete_delete_exempts_deleted_templates_from_the_limit_but_no_deselection() {
    let mut world = World::placed("ab", config_map(), prod().on_delete("Delete"));
    world["a"].removal = RemovalDecision::Over;
    assert_eq!(world.place(only("b").on_delete("Delete")).settle().state("a"), CopyState::Held);
    assert_eq!(world.delete_template().settle().copies(), "");
}

#[test]
fn what_holds_data_or_was_adopted_is_released_unless_on_delete_says_otherwise() {
    let cluster_scoped = |version, kind| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}});
    for (manifest, adopted, by_default) in [
        (config_map(), false, ""),
        (config_map(), true, "(a)"),
        (claim(), false, "(a)"),
        (cluster_scoped("v1", "Namespace"), false, "(a)"),
        (cluster_scoped("v1", "PersistentVolume"), false, "(a)"),
        (cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition"), false, "(a)"),
    ] {
        for (on_delete, expected) in [(None, by_default), (Some("Orphan"), "(a)"), (Some("Delete"), "")] {
            let mut world = World::new("a", manifest.clone());
            if adopted {
                world["a"].install(manifest.clone());
            }
            assert_eq!(world.place(prod().adopting().and(json!({"onDelete": on_delete}))).settle().copies(), "a");
            assert_eq!(world.delete_template().settle().copies(), expected, "{manifest} {on_delete:?}");
            assert!(world.propagation.is_none());
        }
    }
}

#[test]
fn orphan_is_remembered_when_the_namespace_takes_the_placement_along() {
    let mut world = World::placed("a", deployment(3), prod().on_delete("Orphan"));
    world.add_policy("", "fleet", prod()).placements.remove(0);
    world.namespace.as_mut().unwrap().terminating = true;
    world.settle().delete_template().namespace = None;
    assert_eq!(world.restart().settle().copies(), "(a=3)");
}

#[test]
fn a_deselected_member_keeps_its_claim_as_ours() {
    let mut world = World::placed("ab", claim(), prod());
    assert_eq!(world.place(only("b")).settle().copies(), "a b");
    assert!(!world.step("a").leaving);
    world.assert_quiet();
    assert!(world.place(prod()).settle().member_writes().is_empty());
}

#[test]
fn an_adopted_workload_is_stopped_before_its_release_only_if_its_replicas_moved() {
    for (rules, unjoins, expected) in
        [(prod(), false, "(a=6) b=6"), (prod().divided(), false, "(a=0) b=6"), (prod().divided(), true, "(a=0) b=6")]
    {
        let mut world = World::new("ab", deployment(6));
        world["a"].install(deployment(6));
        world.place(rules.adopting()).settle().mark();
        world["a"].set_selected(unjoins);
        world["a"].member.spec.leave = unjoins.then_some(Leave::Remove);
        assert_eq!(world.settle().copies(), expected);
        assert!(world.fewest_ready >= 6);
    }
}

#[test]
fn releasing_hands_copies_over_running_whatever_the_limit() {
    let mut world = World::placed("ab", deployment(3), prod().on_delete("Delete"));
    world.clusters.iter_mut().for_each(|cluster| cluster.removal = RemovalDecision::Over);
    world["a"].member.spec.leave = Some(Leave::Release);
    assert_eq!(world.run(0).copies(), "(a=3) b=3");
    assert_eq!(world.place(prod().and(json!({"release": true}))).run(0).copies(), "(a=3) (b=3)");
    assert!(world.propagation.is_none());
    assert_eq!(world.delete_template().settle().member_writes(), ["release a", "release b"]);
}

#[test]
fn nothing_is_removed_until_a_suspension_ends() {
    let mut world = World::placed("ab", config_map(), prod());
    world["a"].member.spec.suspend = true;
    world.place(prod().suspended()).delete_template();
    assert_eq!(world.settle().copies(), "a b");
    assert_eq!(world.place(prod()).settle().copies(), "a");
    world["a"].member.spec.suspend = false;
    assert_eq!(world.settle().copies(), "");
}

#[test]
fn a_placement_that_has_let_go_of_a_template_cannot_make_its_deletion_harsher() {
    let elsewhere = json!({"resources": [{"apiVersion": "v1", "kind": "Secret"}]});
    for later in [prod(), prod().on_delete("Delete")] {
        let mut world = World::placed("a", config_map(), prod().on_delete("Orphan"));
        world.place(later.and(elsewhere.clone())).settle();
        assert_eq!(world.delete_template().settle().copies(), "(a)");
    }
}

#[test]
fn orphan_outlives_its_placement_until_a_successor_says_otherwise() {
    for (successor, expected) in [(prod(), "(a)"), (prod().on_delete("Delete"), "")] {
        let mut world = World::placed("a", config_map(), prod().on_delete("Orphan"));
        world.placements.clear();
        world.add_policy("shop", "rest", successor).settle().restart().settle();
        assert_eq!(world.delete_template().settle().copies(), expected);
    }
}

#[test]
fn a_misspelt_member_name_keeps_the_copy_of_the_one_that_was_meant() {
    let named = |names: &[&str]| json!({"clusters": {"names": names}});
    let mut world = World::placed("ab", config_map(), named(&["a", "b"]));
    assert_eq!(world.place(named(&["a", "bb"])).settle().copies(), "a b");
    assert!(world.step("b").status.message.ends_with("waits for bb, which clusters.names lists and is not a member"));
    assert_eq!(world.place(named(&["a"])).settle().copies(), "a");
}

#[test]
fn a_majority_holds_a_deselection_and_says_so_but_holds_no_drain_and_no_deleted_template() {
    let mut world = World::placed("ab", deployment(2), count(1));
    let (holder, other) = if world.copies() == "a=2" { ("a", "b=2") } else { ("b", "a=2") };
    world[holder].removal = RemovalDecision::Majority;
    assert_eq!(world.clone().delete_template().settle().copies(), "");

    let mut drained = world.clone();
    drained[holder].drain();
    assert_eq!(drained.run(1).plan().deselected, []);
    assert_eq!(drained.settle().copies(), other);

    world[holder].set_selected(false);
    world.run(1)[holder].removal = RemovalDecision::Open;
    let step = world.restart().settle().step(holder);
    assert!(step.status.state == CopyState::Held && step.status.message.contains("over half"), "{:?}", step.status);
    assert_eq!(world.plan().deselected, [holder.into()]);
    assert_eq!(world.approve(holder).settle().copies(), other);
}

#[test]
fn data_goes_with_its_template_and_for_no_other_cause() {
    let snapshot = object("snapshot.storage.k8s.io/v1", "VolumeSnapshot", json!({"source": {"name": "data"}}));
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "web"}});
    let database = object("example.com/v1", "Database", json!({"size": 1}));
    for manifest in [claim(), volume, snapshot, database.clone()] {
        let mut world = World::placed("ab", manifest.clone(), prod().on_delete("Delete"));
        world["a"].holds = (manifest == database).then(|| "PersistentVolumeClaim data".into());
        world["a"].set_selected(false);
        assert_eq!((world.settle().copies().as_str(), world.step("a").leaving), ("a b", false), "{manifest}");
        world.assert_quiet();
        assert_eq!(world.clone().delete_template().settle().copies(), "", "{manifest}");

        let mut returned = world.clone();
        returned["a"].set_selected(true);
        assert!(returned.settle().step("a").current && returned["a"].created == 1, "{manifest}");

        world["a"].member.spec.leave = Some(Leave::Remove);
        assert_eq!(world.settle().copies(), "(a) b", "{manifest}");
    }
}

fn deleting_claims(replicas: u32) -> serde_json::Value {
    stateful_set(replicas).and(json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}}))
}

/// What `whenScaled` says in the member whenever it has more pods than it asks for, until all is at rest.
fn policies_while_shrinking(world: &mut World, member: &str) -> Vec<serde_json::Value> {
    let mut placements = Vec::new();
    for _ in 0..600 {
        let counts = world.run(0).step(member).copy.and_then(|copy| copy.live.vitals.replicas).unwrap();
        placements.extend((counts.current > counts.desired).then(|| world[member].field(WHEN_SCALED)));
        let now = world.now.after(std::time::Duration::from_secs(1));
        world.now = now;
        world.clusters.iter_mut().for_each(|cluster| _ = cluster.tick(now));
    }
    placements.dedup();
    assert_eq!(world[member].field(WHEN_SCALED), "Delete", "at rest it is as the template says");
    world.assert_quiet();
    placements
}

#[test]
fn claims_are_retained_when_replicas_move_and_not_when_the_template_is_scaled_down() {
    let rules = prod().divided().rebalanced().and(json!({"failover": {"after": "1s"}}));
    let world = World::placed("ab", deleting_claims(8), rules.clone());
    assert_eq!(policies_while_shrinking(world.clone().scale(4), "a"), ["Delete"]);

    let reweighted = rules.preferring(json!({"a": {}, "b": {"weight": 3}}));
    assert_eq!(policies_while_shrinking(world.clone().place(reweighted), "a"), ["Retain"]);

    let mut drained = world.clone();
    drained["a"].drain();
    assert_eq!(policies_while_shrinking(&mut drained, "a"), ["Retain"]);

    let mut failed = world;
    assert_eq!(failed.cut("b").settle().copies(), "a=8 b=4");
    assert_eq!(policies_while_shrinking(failed.restore("b"), "a"), ["Retain"]);
}

#[test]
fn a_member_that_returns_to_a_divided_stateful_set_gets_its_ordinals_back() {
    let mut world = World::placed("abc", stateful_set(6), prod().divided());
    world.place(only("b").divided()).settle().assert_quiet();
    world.join("d");
    world.restart().place(only("bcd").divided()).settle();
    assert_eq!(super::stateful_sets::starts(&world), [1000, 2000, 3000]);
    world.assert_quiet();
}

#[test]
fn a_stateful_set_takes_its_claims_along_only_if_its_template_was_deleted() {
    let mut world = World::placed("ab", stateful_set(2), prod());
    assert!(matches!(world.clone().delete_template().step("a").action, Action::Delete(_)));
    world["a"].member.spec.leave = Some(Leave::Remove);
    assert!(matches!(world.step("a").action, Action::DeleteKeepingData { or_release: true, .. }));
}

#[test]
fn a_dependency_is_held_and_approved_with_what_refers_to_it_and_leaves_after_that() {
    let mut world = World::placed("ab", config_map(), prod());
    let placement = world.placements.first().cloned();
    let user = |hold| Dependent { member: "a".into(), placement: placement.clone(), former: false, hold };
    let (held, approved) = (user(Some(Hold::AwaitsApproval)), user(Some(Hold::Approved)));
    world["a"].set_selected(false);
    for (users, state) in [
        (vec![held.clone()], CopyState::Held),
        (vec![held.clone(), user(None)], CopyState::Ready),
        (vec![held, approved.clone()], CopyState::Held),
        (vec![approved], CopyState::Removing),
    ] {
        world.dependents = users;
        assert_eq!((world.run(2 * REMOVAL_DELAY).state("a"), world.copies()), (state, "a b".into()));
    }
    world.dependents.clear();
    world["a"].removal = RemovalDecision::Over;
    assert_eq!(world.restart().settle().copies(), "b");
}
