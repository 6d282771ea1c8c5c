//! A Job runs once for each template.

use muster_api::CopyState;
use serde_json::{Value, json};

use super::{manifests::*, world::World};
use crate::{input::ObservedCopy, output::Verdict};

fn runs(world: &World) -> Vec<u32> {
    world.clusters.iter().map(|cluster| cluster.created).collect()
}

fn parts(world: &World) -> Vec<[Value; 2]> {
    let part = |name: &String| ["/spec/completions", "/spec/parallelism"].map(|pointer| world[name].field(pointer));
    world.holders().iter().map(part).collect()
}

#[test]
fn a_job_with_no_ttl_left_is_deleted_after_its_outcome_is_recorded_and_never_runs_again() {
    let mut world = World::placed("ab", job(json!({"ttlSecondsAfterFinished": 0})), only("a"));
    assert_eq!(world["a"].field("/spec/ttlSecondsAfterFinished"), json!(null));
    world["a"].end_job("Complete");
    assert_eq!(world.restart().settle().writes, ["record", "delete a"]);
    assert_eq!(world.state("a"), CopyState::Completed);
    for rules in [prod(), only("b"), only("z"), count(1), prod().divided(), only("a")] {
        assert_eq!(runs(world.place(rules).settle()), [1, 0]);
        world.assert_quiet();
    }
    assert_eq!(runs(world.create_template().settle()), [2, 0]);
}

#[test]
fn a_finished_job_is_remembered_after_every_member_that_ran_it_has_gone() {
    for rules in [prod(), prod().divided()] {
        let mut world = World::placed("a", job(json!({"completions": 2})), rules.clone());
        world["a"].end_job("Complete");
        let mut gone = world.settle().unjoin("a");
        world.placements.clear();
        world.settle().join("b");
        assert_eq!(runs(world.place(rules).settle()), [0]);
        assert!(matches!(world.plan().verdict, Verdict::Unplaced(why) if why.contains("already run")));
        world.assert_quiet();

        gone.member.uid = "joined-again".into();
        world.clusters.push(gone);
        assert_eq!(runs(world.settle()), [0, 1]);
        assert_eq!(world.state("a"), CopyState::Completed);
        world.unjoin("a");
        assert_eq!(runs(world.create_template().settle()), [1]);
    }
}

#[test]
fn a_finished_job_stays_for_its_ttl_and_its_failure_is_remembered() {
    let mut world = World::placed("a", job(json!({"ttlSecondsAfterFinished": 100})), prod());
    world["a"].end_job("Failed");
    assert_eq!(world.run(99).copies(), "a");
    world["a"].view = Some(ObservedCopy::Listing { patient: true });
    assert!(world.step("a").provisional, "a restart would replace the copy's own words");
    world["a"].view = None;
    assert_eq!(world.run(1).copies(), "");
    assert_eq!(world.state("a"), CopyState::Failed);
    assert!(world.delete_template().settle().propagation.is_none());
}

#[test]
fn a_template_that_was_recreated_unseen_replaces_the_old_run_in_each_member() {
    let mut world = World::placed("ab", job(json!({})), prod());
    world["a"].end_job("Complete");
    assert_eq!(runs(world.settle().cut("b").create_template().settle()), [2, 1]);
    assert_eq!(world.state("a"), CopyState::Applied);
    assert_eq!(runs(world.restore("b").settle()), [2, 2]);
}

#[test]
fn a_job_is_not_run_again_by_a_restored_host() {
    let mut world = World::placed("ab", job(json!({"completions": 6, "parallelism": 2})), prod().divided());
    let (backup, before) = (world.propagation.take().map(|propagation| propagation.spec), parts(&world));
    for propagation in [backup, None] {
        world.create_template().store(propagation, None);
        assert_eq!(runs(world.restart().settle()), [1, 1]);
        assert_eq!(parts(&world), before);
    }
}

#[test]
fn completions_and_parallelism_are_divided_once() {
    let manifest = job(json!({"completions": 12, "parallelism": 4}));
    let mut world = World::placed("ab", manifest, prod().preferring(json!({"a": {"weight": 3}, "*": {}})));
    assert_eq!(parts(&world), [[9, 3], [3, 1]]);
    world.join("c");
    world["a"].drain();
    assert!(world.place(only("ac").divided().rebalanced()).settle().member_writes().is_empty());
    world.assert_quiet();

    world["b"].end_job("Complete");
    assert_eq!(world.settle().member_writes(), ["delete b"]);
    world.assert_quiet();
}

#[test]
fn under_capacity_completions_follow_free_room_and_wait_where_there_is_none() {
    for (rooms, expected) in [([30, 10], vec![[9, 3], [3, 1]]), ([1, 0], vec![[12, 4]]), ([0, 0], vec![[6, 2], [6, 2]])]
    {
        let mut world = World::new("ab", job(json!({"completions": 12, "parallelism": 4})));
        (world["a"].room, world["b"].room) = rooms.map(Some).into();
        world.place(prod().and(json!({"replicas": {"mode": "Capacity"}}))).settle();
        assert_eq!(parts(&world), expected);
        world.assert_quiet();
    }
}

#[test]
fn a_recreated_job_is_divided_among_all_members_again() {
    let mut world = World::placed("ab", job(json!({"completions": 6, "parallelism": 2})), prod().divided());
    assert_eq!(runs(world.create_template().restart().settle()), [2, 2]);
    assert_eq!(parts(&world), [[3, 1], [3, 1]]);
}

#[test]
fn no_more_members_take_part_than_pods_may_run_at_once() {
    let world = World::placed("abc", job(json!({"completions": 6})), prod().divided());
    assert_eq!(parts(&world), [[6, 1]]);
    world.assert_quiet();
}

#[test]
fn what_cannot_be_divided_safely_is_refused() {
    for (spec, words) in [
        (json!({"completions": 4, "completionMode": "Indexed"}), "same indexes"),
        (json!({"parallelism": 4}), "without completions"),
    ] {
        let world = World::placed("ab", job(spec), prod().divided());
        assert_eq!(world.copies(), "");
        assert!(matches!(world.plan().verdict, Verdict::Refused(why) if why.contains(words)));
    }
}
