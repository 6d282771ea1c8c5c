//! Dividing replicas among members that are all at hand, or briefly not.

use serde_json::json;

use super::{manifests::*, world::World};

#[test]
fn minimums_come_first_then_weights_up_to_the_maximums() {
    for (preferences, expected, unplaced) in [
        (json!({}), "a=4 b=4 c=4", 0),
        (json!({"a": {"weight": 2}, "*": {}}), "a=6 b=3 c=3", 0),
        (json!({"a": {"min": 8}, "*": {}}), "a=8 b=2 c=2", 0),
        (json!({"a": {"max": 2}, "b": {}}), "a=2 b=10 c=0", 0),
        (json!({"*": {"max": 3}}), "a=3 b=3 c=3", 3),
    ] {
        let world = World::placed("abc", deployment(12), prod().preferring(preferences));
        assert_eq!((world.copies().as_str(), world.plan().unplaced), (expected, unplaced));
        world.assert_quiet();
    }
}

#[test]
fn a_new_member_moves_nothing_without_rebalance_and_is_the_first_to_gain() {
    let mut world = World::placed("ab", deployment(12), prod().divided());
    world.join("c");
    assert_eq!(world.settle().copies(), "a=6 b=6 c=0");
    assert_eq!(world.scale(15).settle().copies(), "a=6 b=6 c=3");
    assert_eq!(world.place(prod().divided().rebalanced()).settle().copies(), "a=5 b=5 c=5");
    assert_eq!(world.fewest_ready, 12);
}

#[test]
fn a_briefly_unreachable_member_keeps_its_share_through_a_scale_up() {
    let mut world =
        World::placed("ab", deployment(5), prod().preferring(json!({"a": {"weight": 3}, "b": {"weight": 2}})));
    assert_eq!(world.cut("a").scale(10).run(60).restore("a").settle().copies(), "a=3 b=7");
    assert_eq!(world.member_writes(), ["update b"]);
}

#[test]
fn a_suspended_member_keeps_its_share_through_everything() {
    let mut world = World::placed("ab", deployment(10), prod().divided());
    world["a"].member.spec.suspend = true;
    world["a"].drain();
    world["a"].set_selected(false);
    assert_eq!(world.cut("a").scale(12).settle().copies(), "a=5 b=7");
    assert_eq!(world.scale(6).settle().copies(), "a=5 b=1");
}

#[test]
fn a_smaller_count_is_carried_out_at_once_even_where_pods_are_not_ready() {
    let mut world = World::new("ab", deployment(10));
    world["b"].pace = 0;
    world.place(prod().divided()).run(10);
    assert_eq!(world.scale(6).run(0).copies(), "a=3 b=3");
    assert_eq!(world.scale(0).run(0).copies(), "a=0 b=0");
}

#[test]
fn maximums_that_allow_fewer_replicas_than_the_template_asks_for_are_obeyed() {
    let mut world = World::placed("ab", deployment(10), only("a").divided());
    world.place(prod().preferring(json!({"*": {"max": 3}}))).settle();
    assert_eq!((world.copies().as_str(), world.plan().unplaced, world.fewest_ready), ("a=3 b=3", 4, 6));
}

#[test]
fn preferences_that_name_no_selected_member_stop_no_pod() {
    let mut world = World::placed("ab", deployment(10), prod().divided());
    world.place(prod().preferring(json!({"misspelt": {}}))).settle();
    assert_eq!((world.copies().as_str(), world.plan().unplaced), ("a=5 b=5", 10));
    world.assert_quiet();
    assert_eq!(world.place(prod().divided()).settle().copies(), "a=5 b=5");
}

#[test]
fn a_rebalance_that_was_asked_for_happens_once() {
    let mut world = World::placed("ab", deployment(12), prod().divided());
    world.join("c");
    let mut spec = world.settle().plan().propagation.unwrap();
    spec.replicas.as_mut().unwrap().rebalance = true;
    world.store(Some(spec), None);
    assert_eq!((world.settle().copies().as_str(), world.fewest_ready), ("a=4 b=4 c=4", 12));
    world.join("d");
    assert_eq!(world.settle().copies(), "a=4 b=4 c=4 d=0");
}

#[test]
fn a_paused_copy_keeps_its_share_through_a_scale_down_a_drain_and_a_deselection() {
    let mut world = World::placed("ab", deployment(4), prod().divided());
    world["a"].tamper("/metadata/annotations/muster.dev~1paused", "true".into());
    world["a"].drain();
    world["a"].set_selected(false);
    assert_eq!(world.scale(3).run(600).copies(), "a=2 b=1");
    assert_eq!(world.state("a"), muster_api::CopyState::Suspended);
    assert_eq!(world.delete_template().run(600).copies(), "a=2");
}

#[test]
fn a_paused_copy_counts_only_while_it_is_not_ready() {
    let mut world = World::placed("ab", deployment(4), prod().divided());
    world["a"].tamper("/metadata/annotations/muster.dev~1paused", "true".into());
    assert!(!world.run(30).step("a").counted);
    world["a"].scale(9);
    assert!(world.step("a").counted);
}
