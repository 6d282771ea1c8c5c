//! What is unknown freezes what it affects.

use muster_api::CopyState;

use super::{
    manifests::*,
    world::{Doubt, World},
};
use crate::{
    input::{ObservedCopy, RemovalDecision},
    output::Verdict,
};

#[test]
fn a_member_that_is_cut_off_past_every_timeout_keeps_its_copy_and_is_repaired_on_return() {
    let mut world = World::placed("ab", config_map(), only("a"));
    world.cut("a")["a"].tamper("/data/mode", "fast".into());
    assert_eq!(world.run(86_400).state("a"), CopyState::Unreachable);
    assert_eq!(world.restore("a").settle().writes, ["update a"]);
}

#[test]
fn whatever_the_host_fails_to_tell_freezes_even_a_removal_that_is_due() {
    for doubt in [Doubt::Templates, Doubt::Namespaces, Doubt::Placements, Doubt::Autoscalers, Doubt::UnreadablePolicy] {
        let mut world = World::placed("ab", deployment(4), prod().divided());
        world.place(only("b").divided()).run(10).mark();
        world.doubt = Some(doubt);
        assert!(world.restart().run(3600).writes.is_empty(), "{doubt:?}");
        assert!(matches!(world.plan().verdict, Verdict::Frozen(why) if why.starts_with("cannot read")));
        world.doubt = None;
        assert_eq!(world.settle().copies(), "b=4");
    }
}

#[test]
fn a_lesser_policy_does_not_take_over_from_one_that_is_in_doubt() {
    let mut world = World::placed("ab", config_map(), only("a"));
    world.add_policy("", "fleet", only("b")).doubt = Some(Doubt::FlawedPolicy);
    assert!(world.settle().writes.is_empty());

    world.placements.remove(0);
    (world.doubt, world.placement_definition) = (None, "placements-2");
    assert!(world.settle().writes.is_empty());
    assert!(matches!(world.plan().verdict, Verdict::Frozen(why) if why.contains("went with its CRD")));
    assert_eq!(world.place(prod()).settle().copies(), "a b");
}

#[test]
fn a_member_whose_copies_cannot_be_listed_is_not_taken_for_empty() {
    let mut world = World::placed("ab", config_map(), prod());
    world["a"].view = Some(ObservedCopy::Failing { reason: "403".into(), refused: true });
    assert_eq!(world.settle().state("a"), CopyState::Failed);
    assert_eq!(world.delete_template().settle().member_writes(), ["delete b"]);
    assert_eq!(world.restore("a").settle().copies(), "");
}

#[test]
fn a_silent_member_delays_only_a_division_and_that_not_for_long() {
    let mut world = World::new("ab", deployment(4));
    world["b"].view = Some(ObservedCopy::Listing { patient: true });
    assert_eq!(world.clone().place(prod()).run(0).copies(), "a=4");
    assert_eq!(world.place(prod().divided()).settle().plan().verdict, Verdict::Waiting);
    assert!(world.writes.is_empty());
    world["b"].view = Some(ObservedCopy::Listing { patient: false });
    assert_eq!(world.settle().copies(), "a=4");
}

#[test]
fn a_held_copy_counts_toward_the_limit_while_the_plan_waits() {
    let mut world = World::placed("ab", deployment(4), prod().divided());
    world["a"].removal = RemovalDecision::Over;
    world.place(only("b").divided()).settle().scale(6)["b"].view = Some(ObservedCopy::Listing { patient: true });
    assert_eq!(world.plan().verdict, Verdict::Waiting);
    assert!(world.step("a").leaving);
}
