//! A disruption budget beside divided workloads.

use serde_json::{Value, json};

use super::{manifests::*, world::World};
use crate::output::Verdict;

fn budget(spec: Value, workloads: &[&World]) -> World {
    let mut world = World::new("ab", object("policy/v1", "PodDisruptionBudget", spec));
    follow(world.place(prod()), workloads);
    world
}

/// Returns the `minAvailable` of each copy, once that follows the workloads.
fn follow(world: &mut World, workloads: &[&World]) -> [Value; 2] {
    world.guarded = Ok(workloads.iter().map(|it| it.propagation.clone().unwrap().into()).collect());
    world.settle();
    ["a", "b"].map(|name| world[name].field("/spec/minAvailable"))
}

#[test]
fn a_budget_that_allows_an_eviction_allows_one_in_each_member() {
    let workload = World::placed("ab", deployment(8), prod().preferring(json!({"a": {"weight": 3}, "b": {}})));
    let (min, max) = (|it: Value| json!({"minAvailable": it}), |it: Value| json!({"maxUnavailable": it}));
    for (given, expected) in [
        (min(7.into()), [min(5.into()), min(1.into())]),
        (min(8.into()), [min(6.into()), min(2.into())]),
        (max(4.into()), [max(3.into()), max(1.into())]),
        (max(1.into()), [max(1.into()), max(1.into())]),
        (max(0.into()), [max(0.into()), max(0.into())]),
        (max("10%".into()), [max("10%".into()), max("10%".into())]),
        (min("75%".into()), [max("25%".into()), max("25%".into())]),
        (min("90%".into()), [min("90%".into()), min("90%".into())]),
    ] {
        let world = budget(given.clone(), &[&workload]);
        assert_eq!(["a", "b"].map(|name| world[name].field("/spec")), expected, "{given}");
        world.assert_quiet();
    }
}

#[test]
fn a_budget_counts_every_workload_that_it_selects() {
    let divided = World::placed("ab", deployment(4), prod().divided());
    let (duplicated, stopped) =
        (World::placed("ab", deployment(4), only("a")), World::placed("ab", deployment(0), prod().divided()));
    let world = &mut budget(json!({"minAvailable": 7}), &[]);
    assert_eq!(follow(world, &[]), [7, 7]);
    assert_eq!(follow(world, &[&stopped]), [7, 7]);
    assert_eq!(follow(world, &[&divided, &duplicated]), [5, 1]);

    world.guarded = Err("the host answered 500".into());
    world.mark();
    assert!(matches!(world.settle().plan().verdict, Verdict::Frozen(_)) && world.writes.is_empty());
}

#[test]
fn a_budget_rises_as_replicas_are_sent_and_falls_once_they_have_left() {
    let mut workload = World::placed("ab", deployment(4), prod().divided());
    let world = &mut budget(json!({"minAvailable": 3}), &[&workload]);
    assert_eq!(follow(world, &[&workload]), [1, 1]);
    assert_eq!(follow(&mut world.clone(), &[workload.clone().cut("a").settle()])[1], 3);

    workload["a"].drain();
    assert_eq!(follow(world, &[workload.run(0)]), [1, 3]);
    assert_eq!(follow(world, &[workload.settle()]), [0, 3]);
}
