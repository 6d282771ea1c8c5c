//! A divided StatefulSet's ordinals are disjoint, and never shift.

use super::{manifests::*, world::World};
use crate::{json::number, output::Verdict};

pub fn starts(world: &World) -> Vec<u32> {
    world.holders().iter().map(|name| number(&world[name].field("/spec/ordinals/start")).unwrap_or(0)).collect()
}

#[test]
fn each_member_keeps_its_block_through_every_change() {
    let mut world = World::placed("bc", stateful_set(4), prod().divided());
    assert_eq!(starts(&world), [0, 1000]);
    world.join("a");
    assert_eq!(starts(world.scale(9).settle()), [0, 1000, 2000]);
    assert_eq!(starts(world.place(only("ac").divided()).settle()), [1000, 2000]);
    world.propagation = None;
    assert_eq!(starts(world.restart().settle()), [1000, 2000]);
    assert_eq!(starts(world.place(only("ac")).settle()), [1000, 2000]);
    world.assert_quiet();
}

#[test]
fn a_running_copy_keeps_its_ordinals_when_it_is_first_divided() {
    let mut world = World::placed("ab", stateful_set(4), only("b"));
    assert_eq!(starts(world.clone().place(prod().divided()).settle()), [1000, 0]);
    assert_eq!(starts(world.clone().cut("b").place(prod().divided()).settle().restore("b").settle()), [1000, 0]);
    assert_eq!(starts(world.place(only("a").divided()).run(5)), [1000, 0]);
}

#[test]
fn duplicates_with_the_same_ordinals_are_refused_and_left_alone() {
    let mut world = World::placed("ab", stateful_set(4), prod());
    assert!(world.place(prod().divided()).settle().writes.is_empty());
    assert!(matches!(world.plan().verdict, Verdict::Refused(why) if why.contains("same ordinals in a and b")));
    world.assert_quiet();
    assert_eq!(world.place(only("a").divided()).settle().copies(), "a=4");
}

#[test]
fn no_member_outgrows_its_block() {
    let mut world = World::new("ab", stateful_set(2500));
    world.place(prod().divided()).run(0);
    assert_eq!((world.copies().as_str(), world.plan().unplaced), ("a=1000 b=1000", 500));
}
