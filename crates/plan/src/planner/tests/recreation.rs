//! A change that a member refuses as immutable.

use muster_api::CopyState;
use serde_json::{Value, json};

use super::{manifests::*, world::World};
use crate::{input::RemovalDecision, output::Action};

const FIXED: &str = "/spec/fixed";

fn placed(mut manifest: Value, rules: Value) -> World {
    manifest["spec"]["fixed"] = "old".into();
    let mut world = World::placed("ab", manifest, rules);
    world.clusters.iter_mut().for_each(|it| it.fixed = Some(FIXED));
    world
}

/// Lets a few plans meet the refusal. Such a world never comes to rest.
fn is_stuck(world: &mut World) -> bool {
    (0..5).for_each(|_| drop(world.carry_out(u8::MAX)));
    matches!(world.step("a").action, Action::Update { .. }) && world["a"].created == 1
}

#[test]
fn the_copies_of_a_recreated_template_are_recreated_and_keep_their_shares() {
    let mut world = placed(deployment(4), json!({"replicas": {"mode": "Divide"}}));
    world.edit(FIXED, "new").create_template().settle();
    assert_eq!((world.copies().as_str(), world["a"].created, world["b"].field(FIXED)), ("a=2 b=2", 2, "new".into()));
    world.assert_quiet();
}

#[test]
fn they_are_held_at_the_removal_limit_even_across_a_restart_and_until_the_change_is_taken_back() {
    let mut world = placed(config_map(), prod());
    world.clusters.iter_mut().for_each(|it| it.removal = RemovalDecision::Over);
    world.edit(FIXED, "new").create_template().settle().restart().settle();
    assert_eq!((world.state("a"), world["a"].created), (CopyState::Held, 1));
    assert!(world.step("a").counted);
    world.approve("a").settle();
    assert_eq!((world["a"].field(FIXED), world["b"].field(FIXED)), ("new".into(), "old".into()));

    world["a"].fixed = None;
    world.edit(FIXED, "old").settle();
    assert_eq!((world.state("b"), world["b"].created), (CopyState::Ready, 1));
}

#[test]
fn no_copy_is_recreated_for_an_edit_or_if_its_templates_deletion_would_spare_it() {
    let mut world = placed(config_map(), prod());
    assert!(is_stuck(world.edit(FIXED, "new")));
    let mut world = placed(config_map(), prod());
    assert!(is_stuck(world.create_template().settle().edit(FIXED, "new")));
    for (manifest, rules) in [(claim(), json!({"onDelete": "Delete"})), (config_map(), json!({"onDelete": "Orphan"}))] {
        assert!(is_stuck(placed(manifest, rules).edit(FIXED, "new").create_template()));
    }
}
