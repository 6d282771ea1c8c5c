//! An autoscaler's maximum holds for the fleet, and a busy member borrows what the others do not use.

use proptest::{collection::vec, prelude::*};
use serde_json::json;

use super::{manifests::*, properties::config, scaled::Scaled};
use crate::autoscaler::{AutoscalerKind, Demand};

fn halves() -> Scaled {
    Scaled::new("ab", 2, autoscaler(2, 20), prod().divided())
}

fn loans(fleet: &mut Scaled) -> [i32; 2] {
    ["a", "b"].map(|name| fleet.scaler.entry(name).ceiling.as_ref().unwrap().loan)
}

#[test]
fn a_busy_member_borrows_and_gives_back_what_the_lender_needs_or_it_does_not() {
    let mut fleet = halves();
    assert_eq!(fleet.load(&[10, 1]).describe(), "a=10/10 b=1/10");
    fleet.scaler.mark();
    assert_eq!(fleet.load(&[14, 1]).describe(), "a=14/14 b=1/6");
    assert_eq!(fleet.scaler.member_writes(), ["update b", "update a"]);
    assert_eq!(loans(&mut fleet), [4, -4]);
    assert_eq!(fleet.load(&[99, 1]).describe(), "a=18/18 b=1/2");
    fleet.assert_quiet();
    assert_eq!(fleet.load(&[99, 7]).describe(), "a=13/13 b=7/7");
    assert_eq!(fleet.load(&[99, 99]).describe(), "a=10/10 b=10/10");
    assert_eq!(fleet.load(&[3, 15]).describe(), "a=3/5 b=15/15");
    assert_eq!((fleet.load(&[3, 4]).describe(), loans(&mut fleet)), ("a=3/10 b=4/10".into(), [0, 0]));
}

#[test]
fn an_unreachable_member_keeps_its_part_until_it_fails_over() {
    let mut fleet =
        Scaled::new("ab", 2, autoscaler(2, 20), prod().divided().and(json!({"failover": {"after": "60s"}})));
    fleet.workload.cut("b");
    fleet.scaler.cut("b");
    assert_eq!(fleet.load(&[99, 1]).describe(), "a=10/10 b=1/10");
    assert_eq!(fleet.load_for(&[99, 1], 70).describe(), "a=20/20 b=1/10");
}

#[test]
fn a_lower_maximum_is_taken_from_what_is_unused_first() {
    let mut fleet = halves();
    fleet.load(&[15, 1]).scaler.edit("/spec/maxReplicas", 18);
    assert_eq!(fleet.load(&[15, 1]).describe(), "a=15/15 b=1/3");
    fleet.scaler.edit("/spec/maxReplicas", 8);
    assert_eq!(fleet.load(&[15, 1]).describe(), "a=6/6 b=1/2");
}

#[test]
fn a_loan_never_takes_a_member_over_its_own_max() {
    let mut fleet = Scaled::new("ab", 2, autoscaler(2, 20), prod().preferring(json!({"a": {"max": 12}, "b": {}})));
    assert_eq!(fleet.load(&[99, 1]).describe(), "a=12/12 b=1/8");
}

#[test]
fn what_a_limited_autoscaler_wants_follows_from_its_metrics() {
    let wanted = |reason: &str, active: &str, reading: &str| {
        let metric = |part: &str, value| json!([{"type": "External", "external": {part: {"averageValue": value}}}]);
        let conditions = json!([
            {"type": "ScalingActive", "status": active}, {"type": "ScalingLimited", "status": "True", "reason": reason},
        ]);
        let status = json!({"currentReplicas": 3, "desiredReplicas": 3, "conditions": conditions, "currentMetrics": metric("current", reading)});
        Demand::read(
            AutoscalerKind::Horizontal,
            &json!({"spec": {"metrics": metric("target", "10")}, "status": status}),
        )
        .wanted
    };
    assert_eq!(wanted("TooManyReplicas", "True", "26667m"), Some(8));
    assert_eq!(wanted("TooManyReplicas", "True", "nonsense"), Some(4));
    assert_eq!(wanted("TooManyReplicas", "True", "9E"), Some(u32::MAX));
    assert_eq!((wanted("TooFewReplicas", "True", "1"), wanted("TooManyReplicas", "False", "99")), (None, None));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_maximums_never_add_up_to_more_and_no_lender_is_cut_and_it_comes_to_rest(
        max in 6..40u32,
        weights in vec(1..4u32, 3),
        story in vec((vec(1..30u32, 3), vec(any::<u8>(), 1..5), 0..6usize, 0..6usize), 1..5),
    ) {
        let preferences = json!({"a": {"weight": weights[0], "min": 1}, "b": {"weight": weights[1], "min": 1}, "c": {"weight": weights[2], "min": 1}});
        let mut fleet = Scaled::new("abc", 6, autoscaler(3, max), prod().preferring(preferences));
        let slices = fleet.maximums();
        for (loads, crashes, cut, slow) in &story {
            for (at, name) in ["a", "b", "c"].into_iter().enumerate() {
                fleet.scaler[name].slow = at == *slow;
                if at == *cut { fleet.scaler.cut(name) } else { fleet.scaler.restore(name) };
            }
            for writes in crashes {
                let sizes = fleet.autoscale(loads).workload.sizes();
                let was_busy = fleet.scaler.clusters.iter().any(|it| it.is_busy());
                let before = fleet.maximums();
                fleet.scaler.carry_out(*writes);
                let after = fleet.maximums();
                prop_assert!(after.iter().sum::<u32>() <= max, "{before:?} became {after:?}");
                prop_assert!(was_busy || (0..3).all(|at| after[at] >= sizes[at].min(slices[at]).min(before[at])), "{sizes:?} {after:?}");
            }
            fleet.scaler.clusters.iter_mut().for_each(|it| it.forget());
            prop_assert!(fleet.maximums().iter().sum::<u32>() <= max, "{}", fleet.describe());
        }
        let loads = &story.last().unwrap().0;
        fleet.scaler.restore("a").restore("b").restore("c");
        let sizes = fleet.load_for(loads, 5).workload.sizes();
        prop_assert_eq!(fleet.maximums().iter().sum::<u32>(), max);
        prop_assert!((0..3).all(|at| sizes[at] >= loads[at].min(slices[at])), "{}", fleet.describe());
        // What is not run is the lenders' headroom.
        prop_assert!(sizes == *loads || sizes.iter().sum::<u32>() + 2 + max / 10 >= max, "{}", fleet.describe());
        fleet.scaler.mark();
        prop_assert_eq!(&fleet.load_for(loads, 2).scaler.writes, &[""; 0]);
        fleet.scaler.assert_quiet();
    }
}

#[test]
fn a_partial_move_waits_for_the_receiving_members_maximum() {
    let mut fleet = Scaled::new("ab", 4, autoscaler(2, 20), prod().divided());
    assert_eq!(fleet.load(&[16, 2]).describe(), "a=16/16 b=2/4");
    fleet.workload.place(prod().preferring(json!({"a": {}, "b": {"weight": 3}})).rebalanced()).run(0);
    assert_eq!(fleet.workload.sizes(), [16, 2]);
    fleet.show().scaler.run(0);
    assert_eq!(fleet.show().workload.run(0).sizes(), [16, 10]);
    assert_eq!(fleet.load(&[5, 12]).describe(), "a=5/8 b=12/12");
    assert_eq!(fleet.load(&[5, 99]).describe(), "a=5/5 b=15/15");
}

#[test]
fn a_drain_starts_what_ran_however_large_the_template_has_been_scaled() {
    let mut fleet = halves();
    fleet.load(&[2, 1]).workload.scale(12);
    fleet.load(&[2, 1]).workload["b"].pace = 0;
    fleet.workload["a"].drain();
    assert_eq!(fleet.load(&[2, 1]).workload.sizes(), [2, 3]);
}

#[test]
fn a_suspended_member_that_the_propagation_lacks_does_not_hand_its_replicas_on_without_end() {
    // So it is once the host has been restored to before the member had a copy.
    let mut fleet = Scaled::new("abc", 6, autoscaler(6, 12), prod().divided().rebalanced());
    for world in [&mut fleet.workload, &mut fleet.scaler] {
        world["b"].member.spec.suspend = true;
        world.propagation.as_mut().unwrap().spec.clusters.remove(1);
    }
    fleet.scaler["b"].object = None;
    fleet.workload["b"].scale(12);
    for _ in 0..10 {
        fleet.load_for(&fleet.workload.sizes(), 1);
    }
    assert_eq!(fleet.describe(), "a=3/6 b=12/0 c=3/6");
    fleet.assert_quiet();
}
