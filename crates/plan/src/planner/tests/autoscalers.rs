//! Autoscalers in members decide their copies' sizes, and one that is placed is divided with its workload.

use serde_json::{Value, json};

use super::{cluster::Listed, manifests::*, world::World};
use crate::autoscaler::Bounds;

fn autoscale(world: &mut World, name: &str, replicas: u32) {
    world[name].autoscaled = true;
    world[name].scale(replicas);
    world.settle().mark();
}

#[test]
fn an_edit_never_resets_an_autoscaled_count() {
    for rules in [prod(), prod().divided()] {
        let mut world = World::placed("a", deployment(2), rules);
        world["a"].autoscaled = true;
        assert_eq!(world.edit(IMAGE, "web:2").settle().copies(), "a=2");
        autoscale(&mut world, "a", 9);
        world.assert_quiet();
        assert_eq!(world.edit(IMAGE, "web:3").scale(3).settle().copies(), "a=9");
        assert_eq!(world["a"].field(IMAGE), "web:3");

        world["a"].autoscaled = false;
        assert_eq!(world.settle().copies(), "a=3");
    }
}

#[test]
fn a_new_copy_starts_within_the_bounds_of_the_autoscaler_that_comes_with_it() {
    for (rules, count, expected) in
        [(prod(), 20, "a=6 b=6"), (prod(), 1, "a=2 b=2"), (prod(), 0, "a=0 b=0"), (prod().divided(), 20, "a=3 b=3")]
    {
        let mut world = World::new("ab", deployment(count));
        world.autoscaler_bounds = Some(Bounds { min: 2, max: 6, wakes: false, is_shared: false });
        assert_eq!(world.place(rules).settle().copies(), expected);
        world.assert_quiet();
    }
}

#[test]
fn scaling_the_template_to_zero_and_back_stops_and_starts_an_autoscaled_copy() {
    let mut world = World::placed("a", deployment(2), prod());
    autoscale(&mut world, "a", 9);
    assert_eq!(world.scale(0).settle().copies(), "a=0");
    assert_eq!(world.scale(2).settle().copies(), "a=2");
}

#[test]
fn drift_is_not_handed_on_as_an_autoscaled_size_while_the_autoscalers_cannot_be_listed() {
    let drained = |autoscaled, listed| {
        let mut world = World::placed("ab", deployment(4), prod().divided());
        world["a"].autoscaled = autoscaled;
        world.settle()["a"].autoscalers = listed;
        world["a"].scale(11);
        world.settle()["a"].drain();
        world.settle()["a"].autoscalers = Listed::Yes;
        world.settle().copies()
    };
    assert_eq!(drained(false, Listed::NotNow), "a=0 b=4");
    assert_eq!(drained(true, Listed::NotNow), "a=0 b=13");
    // Where muster may never look, too many replicas are safer than too few.
    assert_eq!(drained(false, Listed::Never), "a=0 b=13");
}

#[test]
fn the_replacement_for_a_drained_member_starts_at_its_real_size() {
    for (rules, expected) in [(count(1), "b=40"), (prod().divided(), "a=0 b=40")] {
        for autoscaled in [false, true] {
            let mut world = World::placed("a", deployment(2), rules.clone());
            world.join("b").autoscaled = autoscaled;
            autoscale(&mut world, "a", 40);
            world["a"].drain();
            assert_eq!(world.run(0).copies(), "a=40 b=40");
            assert_eq!(world.run(3).restart().settle().copies(), expected);
            world.assert_quiet();

            world["a"].uncordon();
            assert_eq!(world.settle().sizes(), [40, 0]);
            assert_eq!(world.fewest_ready, 40);
            world.assert_quiet();
        }
    }
}

#[test]
fn what_moves_in_is_added_to_what_an_autoscaler_already_runs() {
    let mut world = World::placed("ab", deployment(2), prod().divided());
    autoscale(&mut world, "a", 10);
    autoscale(&mut world, "b", 6);
    world["a"].drain();
    assert_eq!(world.settle().copies(), "a=0 b=16");
    assert_eq!(world.fewest_ready, 16);
    autoscale(&mut world, "b", 4);
    assert_eq!(world.copies(), "a=0 b=4");
}

#[test]
fn what_moves_in_waits_until_the_divided_autoscaler_there_allows_it() {
    let mut world = World::placed("ab", deployment(2), prod().divided());
    world.autoscaler = Some(Bounds { min: 2, max: 12, wakes: false, is_shared: false });
    for (name, replicas) in [("a", 10), ("b", 6)] {
        world[name].ceiling = Some(10);
        autoscale(&mut world, name, replicas);
    }
    world["a"].drain();
    assert_eq!(world.settle().restart().settle().copies(), "a=10 b=6");

    // The maximum makes room even where the user has just lowered it.
    let mut scaler = World::new("ab", autoscaler(2, 12));
    scaler.target = world.propagation.clone().map(|propagation| propagation.spec);
    assert_eq!(bounds(scaler.place(prod().divided()).settle(), "b"), [16, 16]);
    world["b"].ceiling = Some(16);
    assert_eq!(world.settle().copies(), "a=0 b=16");
    assert_eq!(world.fewest_ready, 16);
    scaler.target = world.propagation.map(|propagation| propagation.spec);
    assert_eq!(bounds(scaler.settle(), "b"), [2, 12]);
}

#[test]
fn a_failover_replaces_the_size_that_was_last_seen() {
    let mut world = World::placed("ab", deployment(2), prod().divided());
    autoscale(&mut world, "a", 10);
    assert_eq!(world.cut("a").run(60).restart().settle().copies(), "a=10 b=11");
    assert_eq!(world.restore("a").settle().copies(), "a=0 b=11");
}

#[test]
fn a_move_carries_the_real_size_although_the_template_was_scaled_with_it() {
    let mut world = World::placed("ab", deployment(2), only("a").divided());
    autoscale(&mut world, "a", 40);
    assert_eq!(world.place(only("b").divided()).scale(3).settle().copies(), "b=40");
}

#[test]
fn a_carried_size_never_keeps_a_member_below_its_share() {
    let mut world =
        World::placed("abc", deployment(12), prod().preferring(json!({"a": {"max": 1}, "b": {"max": 1}, "c": {}})));
    autoscale(&mut world, "a", 3);
    world.place(prod().preferring(json!({"b": {}, "c": {"max": 10, "weight": 100}})));
    assert_eq!(world.settle().copies(), "a=0 b=4 c=10");
    world.unjoin("c");
    assert!(world.settle()["b"].ready() >= 12);
}

fn bounds(world: &World, name: &str) -> [Value; 2] {
    ["/spec/minReplicas", "/spec/maxReplicas"].map(|pointer| world[name].field(pointer))
}

#[test]
fn an_autoscalers_bounds_are_divided_and_lowered_only_once_the_replicas_have_moved() {
    let rules = prod().preferring(json!({"a": {"weight": 3}, "b": {}}));
    let mut workload = World::new("ab", deployment(1));
    workload.autoscaler = Some(Bounds { min: 4, max: 20, wakes: false, is_shared: false });
    assert_eq!(workload.place(rules.clone()).settle().copies(), "a=3 b=1");
    let spec = |workload: &mut World| workload.propagation.clone().map(|propagation| propagation.spec);

    let mut world = World::new("ab", autoscaler(4, 20));
    world.target = spec(&mut workload);
    world.place(rules).settle();
    assert_eq!([bounds(&world, "a"), bounds(&world, "b")], [[3, 15], [1, 5]]);
    world.assert_quiet();

    workload["a"].drain();
    world.target = spec(workload.run(0));
    world.settle();
    assert_eq!([bounds(&world, "a"), bounds(&world, "b")], [[3, 15], [4, 20]]);
    world.target = spec(workload.settle());
    assert_eq!(bounds(world.settle(), "a"), [1, 1]);
}

#[test]
fn the_autoscaler_of_a_duplicated_workload_is_copied_whole() {
    let mut world = World::new("ab", autoscaler(4, 20));
    world.target = World::placed("ab", deployment(4), prod()).propagation.map(|propagation| propagation.spec);
    assert_eq!(bounds(world.place(prod()).settle(), "b"), [4, 20]);
}
