//! Make before break, through Placement edits and drains.

use serde_json::json;

use super::{manifests::*, world::World};

#[test]
fn a_member_shrinks_only_as_the_other_becomes_ready() {
    let mut world = World::placed("ab", deployment(10), prod().preferring(json!({"a": {}})));
    world["b"].pace = 0;
    assert_eq!(world.place(prod().preferring(json!({"b": {}}))).run(3600).copies(), "a=10 b=10");
    assert_eq!(world.step("a").status.message, "keeps its replicas until 10 more are ready elsewhere");
    world["b"].pace = 1;
    assert_eq!(world.run(4).restart().copies(), "a=6 b=10");
    assert_eq!(world.settle().copies(), "a=0 b=10");
    assert_eq!(world.fewest_ready, 10);
    world.assert_quiet();
}

#[test]
fn replicas_that_are_sent_to_an_unreachable_member_stay_until_it_has_them() {
    let mut world = World::placed("ab", deployment(10), prod().preferring(json!({"a": {}})));
    assert_eq!(world.cut("b").place(prod().preferring(json!({"b": {}}))).run(60).copies(), "a=10 b=0");
    assert_eq!(world.restore("b").settle().copies(), "a=0 b=10");
    assert_eq!(world.fewest_ready, 10);
}

#[test]
fn undoing_a_move_does_not_count_on_replicas_that_a_write_under_way_will_stop() {
    let mut world = World::placed("ab", deployment(4), prod().preferring(json!({"a": {}})));
    (world["a"].slow, world["b"].pace) = (true, 4);
    world.place(prod().preferring(json!({"b": {}}))).run(10).place(prod().preferring(json!({"a": {}}))).run(10);
    world["a"].slow = false;
    assert_eq!(world.settle().copies(), "a=4 b=0");
    assert_eq!(world.fewest_ready, 4);
}

#[test]
fn switching_between_duplicate_and_divide_keeps_the_count_ready() {
    let mut world = World::placed("abc", deployment(6), only("ab"));
    assert_eq!(world.place(only("bc").divided().rebalanced()).settle().copies(), "b=3 c=3");
    assert_eq!(world.place(only("ac")).settle().copies(), "a=6 c=6");
    assert_eq!(world.fewest_ready, 6);
}

fn uneven() -> World {
    let mut world = World::placed("abc", deployment(12), prod().preferring(json!({"a": {"min": 8}, "*": {}})));
    assert_eq!(world.place(prod().divided()).settle().copies(), "a=8 b=2 c=2");
    world
}

#[test]
fn a_drain_moves_the_replicas_and_uncordon_restores_the_split() {
    let mut world = uneven();
    world["a"].cordon();
    assert_eq!(world.settle().copies(), "a=8 b=2 c=2");
    world["a"].drain();
    assert_eq!(world.settle().copies(), "a=0 b=6 c=6");
    world.assert_quiet();
    world["b"].drain();
    assert_eq!(world.settle().copies(), "a=0 b=0 c=12");
    world["a"].uncordon();
    world.settle()["b"].uncordon();
    assert_eq!(world.settle().copies(), "a=8 b=2 c=2");
    assert_eq!(world.fewest_ready, 12);
    world.assert_quiet();
}

#[test]
fn the_split_is_restored_although_the_member_was_away_when_it_was_uncordoned() {
    let mut drained = uneven();
    drained["a"].drain();
    drained.settle()["a"].uncordon();
    for first in 0..3 {
        assert_eq!(drained.clone().restart_from(first).settle().copies(), "a=8 b=2 c=2");
    }
    for seconds in [60, 3600] {
        assert_eq!(drained.clone().cut("a").run(seconds).restore("a").settle().copies(), "a=8 b=2 c=2");
    }
    drained["a"].member.spec.suspend = true;
    assert_eq!(drained.settle().copies(), "a=0 b=6 c=6");
    drained["a"].member.spec.suspend = false;
    assert_eq!(drained.settle().copies(), "a=8 b=2 c=2");
}

#[test]
fn a_drain_leaves_what_has_nowhere_to_go() {
    let mut world = World::placed("ab", deployment(10), prod().preferring(json!({"a": {}, "b": {"max": 7}})));
    world["a"].drain();
    assert_eq!(world.settle().copies(), "a=3 b=7");
    assert_eq!(world.step("a").status.message, "drained, but no other member can take its work");
    world.assert_quiet();

    let mut duplicated = World::placed("ab", deployment(10), prod());
    duplicated["a"].drain();
    assert!(duplicated.settle().writes.is_empty());
}
