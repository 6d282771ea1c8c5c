//! Free room, and what pods that find none tell.

use serde_json::{Value, json};

use super::{manifests::*, world::World};

fn by_room(rooms: [Option<u32>; 2], replicas: u32) -> World {
    let mut world = World::new("ab", deployment(replicas));
    (world["a"].room, world["b"].room) = rooms.into();
    world.place(prod().and(json!({"replicas": {"mode": "Capacity"}}))).settle().mark();
    world
}

#[test]
fn weights_follow_free_room_and_a_member_without_nodes_counts_as_usual() {
    for (rooms, expected, unplaced) in
        [([Some(30), Some(10)], "a=9 b=3", 0), ([Some(30), None], "a=6 b=6", 0), ([Some(5), Some(0)], "a=9 b=3", 7)]
    {
        let world = by_room(rooms, 12);
        assert_eq!((world.copies().as_str(), world.plan().unplaced), (expected, unplaced));
        world.assert_quiet();
    }
}

#[test]
fn replicas_do_not_chase_free_room_but_unplaced_ones_take_it() {
    let mut world = by_room([Some(5), Some(3)], 12);
    world["b"].room = Some(7);
    assert_eq!(world.settle().copies(), "a=5 b=7");
    world["a"].room = Some(100);
    assert_eq!(world.settle().copies(), "a=5 b=7");
}

fn by_capacity(preferences: Value) -> Value {
    prod().preferring(preferences).and(json!({"replicas": {"mode": "Capacity"}}))
}

#[test]
fn replicas_that_fit_nowhere_are_sent_by_weight_within_maximums_and_quotas() {
    let mut world = World::new("abcde", deployment(12));
    world.clusters.iter_mut().for_each(|cluster| cluster.room = Some(0));
    (world["e"].quota, world["e"].shows_quota) = (Some(0), true);
    world.place(by_capacity(json!({"a": {"weight": 4}, "c": {"weight": 9, "max": 2}, "d": {"weight": 0}, "*": {}})));
    assert_eq!((world.run(0).copies().as_str(), world.plan().unplaced), ("a=8 b=2 c=2 d=0 e=0", 12));
    assert_eq!(world.settle().copies(), "a=8 b=2 c=2 d=0 e=0");
    world.assert_quiet();
}

#[test]
fn waiting_replicas_find_the_one_member_that_adds_nodes() {
    for rules in [prod().divided(), by_capacity(json!({}))] {
        for (grower, replicas, delay) in [("a", 5, 30), ("b", 5, 30), ("a", 14, 30), ("b", 14, 200), ("a", 14, 200)] {
            let mut world = World::new("ab", deployment(replicas));
            (world["a"].room, world["b"].room) = (Some(2), Some(2));
            world.place(rules.clone());
            for _ in 0..12 {
                let asked = world.run(delay)[grower].object.as_ref().and_then(|object| object.replicas);
                world[grower].room = world[grower].room.max(asked);
            }
            assert_eq!((world.settle().ready(), world.plan().unplaced), (replicas, 0), "{grower} {delay} {rules}");
            world.assert_quiet();
        }
    }
}

#[test]
fn a_failover_into_a_full_member_leaves_pods_waiting_there() {
    let mut world = by_room([Some(5), Some(5)], 10);
    assert_eq!(world.cut("a").settle().copies(), "a=5 b=10");
    assert_eq!((world.plan().unplaced, world.entry("b").overflow), (5, 5));
    world.assert_quiet();
    assert_eq!(world.clone().restore("a").settle().copies(), "a=5 b=5");
    world["b"].room = Some(10);
    assert_eq!((world.settle()["b"].ready(), world.plan().unplaced, world.entry("b").overflow), (10, 0, 0));
}

#[test]
fn a_dip_in_a_full_members_room_moves_nothing_until_a_pod_has_waited() {
    let mut world = by_room([Some(5), Some(5)], 10);
    // A terminating pod holds the place of its replacement.
    (world["a"].room, world["b"].room) = (Some(4), Some(6));
    world.run(30)["a"].room = Some(5);
    assert_eq!(world.settle().writes, [""; 0]);
    world["a"].room = Some(4);
    assert_eq!(world.settle().copies(), "a=4 b=6");
}

#[test]
fn replicas_that_stay_unschedulable_move_and_return_with_the_room() {
    let mut world = World::new("ab", deployment(10));
    world["a"].room = Some(2);
    let rules = prod().divided().rebalanced().and(json!({"replicas": {"unschedulableAfter": "20s"}}));
    assert_eq!(world.place(rules).run(20).copies(), "a=5 b=5");
    assert_eq!(world.run(1).copies(), "a=2 b=8");
    assert_eq!(world.settle().step("a").status.message, "has room for only 2 replicas");
    world.assert_quiet();

    world.mark();
    world["a"].room = Some(4);
    assert_eq!(world.settle().copies(), "a=4 b=6");
    world["a"].room = Some(50);
    assert_eq!(world.settle().copies(), "a=5 b=5");
    assert_eq!((world.fewest_ready, world.entry("a").limit), (10, None));
}

#[test]
fn a_quota_that_free_room_does_not_show_causes_no_oscillation() {
    let mut world = World::new("ab", deployment(10));
    (world["a"].room, world["a"].quota) = (Some(50), Some(2));
    assert_eq!(world.place(prod().divided().rebalanced()).settle().copies(), "a=2 b=8");
    world.assert_quiet();
    world.mark();
    for room in [40, 50, 45, 50] {
        world["a"].room = Some(room);
        world.settle();
    }
    assert!(world.writes.is_empty(), "{:?}", world.writes);
}

#[test]
fn replicas_wait_where_they_are_when_every_member_is_full() {
    let mut world = World::new("ab", deployment(10));
    (world["a"].room, world["b"].room) = (Some(2), Some(3));
    world.place(prod().divided()).settle();
    assert_eq!((world.copies().as_str(), world.plan().unplaced), ("a=5 b=5", 5));
    world.assert_quiet();
    world["b"].room = Some(20);
    assert_eq!(world.settle().copies(), "a=2 b=8");
}

#[test]
fn a_drain_into_a_member_that_fills_up_keeps_the_rest_running() {
    let mut world = World::placed("ab", deployment(10), prod().divided());
    world["b"].room = Some(7);
    world["a"].drain();
    world.settle();
    assert_eq!((world["a"].ready(), world["b"].ready(), world.fewest_ready), (3, 7, 10));
    assert_eq!(world.copies(), "a=3 b=10");
    world.assert_quiet();
    world["b"].room = Some(10);
    assert_eq!((world.settle().copies().as_str(), world.fewest_ready), ("a=0 b=10", 10));
}

#[test]
fn pods_are_watched_only_while_a_divided_copy_is_short_of_them() {
    let mut world = World::new("a", deployment(10));
    assert!(!world.clone().place(prod()).run(1)["a"].watched);
    assert!(world.place(prod().divided()).run(1)["a"].watched);
    assert!(!world.settle()["a"].watched);
}

#[test]
fn a_restart_neither_fills_a_full_member_nor_forgets_what_is_unplaced() {
    let mut world = World::new("ab", deployment(4));
    world["a"].room = Some(0);
    world.place(prod().preferring(json!({"*": {"min": 1}})).and(json!({"replicas": {"mode": "Capacity"}})));
    assert_eq!(world.settle().copies(), "a=0 b=4");
    world.assert_quiet();

    world["b"].room = Some(3);
    assert_eq!(world.settle().plan().unplaced, 1);
    assert_eq!(world.restart().plan().unplaced, 1);
}
