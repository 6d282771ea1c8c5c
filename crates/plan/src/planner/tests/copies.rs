//! Which Placement governs, which members it selects, and keeping their copies as the template says.

use muster_api::{CopyState, Labels};
use serde_json::json;

use super::{manifests::*, world::World};
use crate::{
    input::ObservedCopy,
    output::{Rejection, Verdict},
};

#[test]
fn placing_costs_one_record_and_one_write_per_copy_and_an_edit_no_record() {
    let mut world = World::new("abc", deployment(3));
    world.place(only("ab")).settle();
    assert_eq!(world.writes, ["record", "create a", "create b"]);
    assert_eq!(world.plan().rejected, [("c".into(), Rejection::NotNamed)]);
    assert_eq!((world.copies().as_str(), world.state("a")), ("a=3 b=3", CopyState::Ready));

    world.mark();
    world.edit(IMAGE, "web:2").settle();
    assert_eq!(world.writes, ["update a", "update b"]);
    assert_eq!(world["b"].field(IMAGE), "web:2");
    world.assert_quiet();
}

#[test]
fn a_template_that_nothing_selects_costs_no_write() {
    let mut world = World::new("a", config_map());
    assert!(world.settle().writes.is_empty());
    assert_eq!(world.plan().verdict, Verdict::Unplaced("no Placement selects it".into()));
}

#[test]
fn a_lagging_member_is_not_current_until_it_has_the_new_image() {
    let mut world = World::placed("ab", deployment(2), prod());
    world["b"].slow = true;
    world.edit(IMAGE, "web:2").settle();
    assert!(world.step("a").current && world.step("b").counted && !world.step("b").current);
    world["b"].slow = false;
    assert!(world.settle().step("b").current);
}

#[test]
fn drift_is_repaired_or_reported() {
    let mut world = World::placed("ab", config_map(), prod().and(json!({"drift": "Report"})));
    world["a"].tamper("/data/mode", "fast".into());
    let status = world.settle().step("a").status;
    assert_eq!(status.state, CopyState::Drifted);
    assert_eq!(status.message, "data.mode was changed in the member (last written by kubectl-edit)");

    world["b"].object = None;
    world.place(prod()).settle();
    assert_eq!(world.writes, ["update a", "create b"]);
    assert_eq!(world["a"].field("/data/mode"), "slow");
}

#[test]
fn a_count_changed_by_hand_is_drift() {
    let mut world = World::placed("a", deployment(3), prod());
    world["a"].scale(7);
    assert_eq!(world.settle().copies(), "a=3");
}

#[test]
fn a_members_own_object_is_a_conflict_until_it_may_be_adopted() {
    let mut world = World::new("ab", deployment(4));
    world["a"].install(deployment(9));
    world.place(prod().divided()).settle();
    assert_eq!((world.copies().as_str(), world.state("a")), ("(a=9) b=4", CopyState::Conflict));
    assert!(world.step("a").status.message.contains("written by helm"));
    world.assert_quiet();

    assert_eq!(world.place(prod().adopting()).settle().copies(), "a=4 b=4");
    assert_eq!(world["a"].created, 1);
}

#[test]
fn adopting_stops_no_pod_when_the_template_gives_no_count() {
    for (rules, expected) in [(prod(), "a=12 b=3 c=1"), (prod().divided(), "a=12 b=3 c=0")] {
        let mut world = World::new("abc", deployment_without_replicas());
        world["a"].install(deployment(12));
        world["b"].install(deployment(3));
        world.mark();
        world.place(rules.adopting()).settle().restart().edit(IMAGE, "web:2").settle();
        assert_eq!((world.copies().as_str(), world.fewest_ready), (expected, 15));
        world.assert_quiet();
    }
}

#[test]
fn a_division_starts_from_the_adopted_counts() {
    let mut world = World::new("ab", deployment(12));
    world["a"].install(deployment(9));
    world["b"].install(deployment(1));
    assert_eq!(world.place(prod().divided().adopting()).settle().copies(), "a=9 b=3");
}

#[test]
fn a_workload_that_is_adopted_late_is_counted_once_at_its_size_then() {
    let rules = prod().divided().adopting();
    let mut world = World::new("a", deployment_without_replicas());
    world["a"].install(deployment(12));
    let mut unreachable = world.clone();
    unreachable.cut("a").place(rules.clone()).settle().restore("a").settle();
    assert_eq!(unreachable.copies(), "a=12");

    world.place(rules.clone().suspended()).settle();
    world["a"].scale(20);
    assert_eq!(world.place(rules).settle().copies(), "a=20");
}

#[test]
fn another_placement_takes_over_in_place() {
    let mut world = World::placed("ab", deployment(2), prod());
    world.add_policy("", "fleet", prod().divided());
    assert_eq!(world.settle().plan().outranked.len(), 1);
    assert!(world.writes.is_empty());

    world.placements.remove(0);
    assert_eq!(world.settle().copies(), "a=1 b=1");
    assert_eq!(world.member_writes(), ["update a", "update b"]);
}

#[test]
fn an_enforced_cluster_placement_beats_any_priority() {
    let mut world = World::new("ab", config_map());
    world.place(only("a").and(json!({"priority": 100})));
    assert_eq!(world.add_policy("", "fleet", only("b").and(json!({"enforced": true}))).settle().copies(), "b");
}

#[test]
fn the_host_a_twin_and_a_member_closed_to_the_namespace_get_nothing() {
    let mut world = World::new("abcd", config_map());
    world["b"].member.link.is_host = true;
    world["b"].install(config_map());
    world["c"].member.link.twin_of = Some("a".into());
    world["d"].member.spec.namespaces = serde_json::from_value(json!({"matchLabels": {"team": "a"}})).unwrap();
    assert_eq!(world.place(prod().adopting()).settle().copies(), "a (b)");
    let reasons: Vec<_> = world.plan().rejected.into_iter().map(|(_, reason)| reason).collect();
    assert_eq!(reasons, [Rejection::Host, Rejection::Twin("a".into()), Rejection::Namespace]);

    world.namespace.as_mut().unwrap().labels = Labels::from([("team".into(), "a".into())]);
    assert_eq!(world.settle().copies(), "a (b) d");
}

#[test]
fn a_renamed_member_keeps_its_copy_and_a_rebuilt_one_is_filled_again() {
    let mut world = World::placed("ab", deployment(6), prod().divided());
    let member = &mut world["a"].member;
    (member.name, member.uid) = ("z".into(), "membership-z".into());
    assert_eq!(world.settle().copies(), "z=3 b=3");
    assert_eq!(world.writes, ["record"]);

    (world["b"].object, world["b"].member.link.id) = (None, "rebuilt".into());
    assert_eq!(world.settle().copies(), "z=3 b=3");
    assert!(world.entry("b").uids.id.is("rebuilt"));
}

#[test]
fn a_member_without_the_kind_gets_its_copy_once_it_has_it() {
    let mut world = World::new("ab", config_map());
    world["b"].view = Some(ObservedCopy::NotServed);
    assert_eq!(world.place(prod()).settle().step("b").status.message, "the member does not serve v1 ConfigMap");
    assert_eq!(world.restore("b").settle().copies(), "a b");
}

#[test]
fn a_cordon_keeps_new_objects_away_unless_it_is_tolerated() {
    let mut world = World::placed("ab", config_map(), only("a"));
    world["a"].cordon();
    world["b"].cordon();
    assert_eq!(world.place(prod()).edit("/data/mode", "fast").settle().member_writes(), ["update a"]);
    world.place(prod().and(json!({"clusters": {"tolerations": [{"operator": "Exists"}]}})));
    assert_eq!(world.settle().copies(), "a b");
}

#[test]
fn nothing_is_written_to_a_suspended_member_or_under_a_suspended_placement() {
    let mut world = World::placed("ab", config_map(), prod());
    world["a"].member.spec.suspend = true;
    world["a"].tamper("/data/mode", "hotfix".into());
    world.edit("/data/mode", "fast").settle();
    assert_eq!((world.member_writes(), world.state("a")), (vec!["update b"], CopyState::Suspended));

    world["a"].member.spec.suspend = false;
    world.join("c");
    world.place(prod().suspended()).settle();
    assert_eq!((world.member_writes(), world.state("c")), (vec!["update b"], CopyState::Suspended));
    assert_eq!(world.place(prod()).settle().member_writes(), ["update b", "update a", "create c"]);
}
