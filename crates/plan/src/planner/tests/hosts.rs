//! Hosts of the default federation that share members.

use muster_api::{CopyState, Leave};
use serde_json::Value;

use super::{manifests::*, world::World};
use crate::{identity::HostId, output::Action};

pub const MARK: &str = "/metadata/annotations/muster.dev~1host";

pub fn id(digit: u8) -> HostId {
    format!("0000000{digit}-0000-0000-0000-000000000000").parse().unwrap()
}

/// At rest under host 1. Unless `marked`, it placed the copies in format 1 and was then upgraded.
pub fn first_host(manifest: Value, rules: Value, marked: bool) -> World {
    let mut world = World::new("ab", manifest);
    world.identity.own = marked.then(|| id(1));
    world.place(rules).settle().mark();
    world.identity.own = Some(id(1));
    world
}

/// Host 2, with the same members, template and Placement, and no Propagation.
fn second_host(first: &World) -> World {
    let mut world = first.clone();
    (world.identity.own, world.propagation) = (Some(id(2)), None);
    world.clusters.iter_mut().for_each(|cluster| cluster.last = None);
    world.create_template().restart();
    world
}

#[test]
fn another_hosts_copy_is_a_conflict_that_nothing_touches_and_no_stray() {
    for (marked, owner) in [(true, id(1)), (false, HostId::UNMARKED)] {
        let mut world = second_host(&first_host(config_map(), prod(), marked));
        let step = world.place(prod().adopting().on_delete("Delete")).settle().step("a");
        assert_eq!((step.status.state, step.action), (CopyState::Conflict, Action::None));
        assert!(step.status.message.contains(&format!("muster reclaim {owner}")));
        world.assert_quiet();

        for leave in [None, Some(Leave::Remove), Some(Leave::Release)] {
            let mut world = world.clone();
            world["a"].member.spec.leave = leave;
            world.settle().delete_template().settle();
            assert!(world.member_writes().is_empty() && world.plan().strays.is_empty() && world.propagation.is_none());
        }
    }
}

#[test]
fn reclaimed_copies_keep_their_sizes_and_the_old_host_gives_way() {
    for (marked, owner) in [(true, id(1)), (false, HostId::UNMARKED)] {
        let mut old = first_host(deployment(10), only("a").divided(), marked);
        assert_eq!(old.place(prod().divided()).scale(12).settle().copies(), "a=10 b=2");
        let mut new = second_host(&old);
        new.settle().assert_quiet();
        new.identity.predecessors.extend([owner, id(1)]);
        new.mark();
        assert_eq!(new.settle().member_writes(), ["update a", "update b"]);
        assert_eq!((new.copies(), new["a"].field(MARK)), ("a=10 b=2".into(), id(2).to_string().into()));
        new.assert_quiet();

        old.clusters.clone_from(&new.clusters);
        old.mark();
        assert!(old.settle().member_writes().is_empty());
        assert_eq!(old.state("a"), CopyState::Conflict);
    }
}

#[test]
fn an_upgrade_writes_nothing_and_a_copy_gains_its_mark_with_its_next_edit() {
    let mut world = first_host(config_map(), prod(), false);
    world.assert_quiet();
    assert_eq!((world.state("a"), world["a"].field(MARK)), (CopyState::Ready, Value::Null));
    assert_eq!(world.clone().delete_template().settle().copies(), "");
    assert_eq!(world.edit("/data/mode", "fast").settle().writes, ["update a", "update b"]);
    assert_eq!(world["a"].field(MARK), id(1).to_string());
}

#[test]
fn a_copy_whose_annotations_were_removed_is_repaired_by_the_host_that_placed_it() {
    let mut world = first_host(config_map(), prod(), true);
    let mut other = second_host(&world);
    other.settle();
    for world in [&mut world, &mut other] {
        world["a"].tamper("/metadata/annotations", serde_json::json!({}));
    }
    assert_eq!(world.settle().member_writes(), ["update a"]);
    assert!(other.settle().member_writes().is_empty());
}

#[test]
fn while_the_identity_cannot_be_read_a_predecessors_copy_is_unknown() {
    let mut world = second_host(&first_host(config_map(), prod(), true));
    world.identity.unsynced_reason = Some("the host answered 500".into());
    assert!(world.settle().step("a").status.message.contains("the host answered 500"));
    assert!(world.member_writes().is_empty());
}
