//! Failover, failback and standby members.

use muster_api::CopyState;
use serde_json::json;

use super::{manifests::*, world::World};
use crate::output::Verdict;

#[test]
fn a_share_starts_elsewhere_after_five_minutes_and_goes_home_only_under_rebalance() {
    for (rules, expected) in [(prod().divided(), "a=0 b=10"), (prod().divided().rebalanced(), "a=5 b=5")] {
        let mut world = World::placed("ab", deployment(10), rules);
        assert_eq!(world.cut("a").run(299).copies(), "a=5 b=5");
        assert_eq!(world.run(1).copies(), "a=5 b=10");
        assert!(!world.settle().step("a").counted);
        world.assert_quiet();
        assert_eq!(world.restore("a").settle().copies(), expected);
        assert_eq!(world.fewest_ready, 10);
        world.assert_quiet();
    }
}

#[test]
fn a_member_that_returns_early_keeps_its_pods_until_the_replacements_are_ready() {
    let mut world = World::placed("ab", deployment(10), prod().divided());
    world["b"].pace = 0;
    assert_eq!(world.cut("a").run(310).restore("a").run(10).copies(), "a=5 b=10");
    world["b"].pace = 1;
    assert_eq!(world.settle().copies(), "a=0 b=10");
    assert_eq!(world.fewest_ready, 10);
}

#[test]
fn a_failback_to_a_member_that_lost_its_pods_waits_for_them() {
    let mut world = World::placed("ab", deployment(10), prod().divided().rebalanced());
    world.cut("a")["a"].object = None;
    world.settle().mark();
    assert_eq!(world.restore("a").settle().copies(), "a=5 b=5");
    assert_eq!(world.fewest_ready, 10);
}

#[test]
fn only_stateless_workloads_fail_over_unasked() {
    let volumes = json!({"spec": {"template": {"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "d"}}]}}}});
    for (manifest, failover, expected) in [
        (deployment(4), json!({"enabled": false}), "a=2 b=2"),
        (deployment(4).and(volumes), json!(null), "a=2 b=2"),
        (stateful_set(4), json!(null), "a=2 b=2"),
        (stateful_set(4), json!({"after": "10s"}), "a=2 b=4"),
    ] {
        let mut world = World::placed("ab", manifest, prod().divided().and(json!({"failover": failover})));
        assert_eq!(world.cut("a").settle().copies(), expected, "{failover}");
    }
}

#[test]
fn bad_credentials_fail_nothing_over() {
    let mut world = World::placed("ab", deployment(4), prod().divided());
    assert!(world.lose("a", false).settle().writes.is_empty());
}

#[test]
fn with_nowhere_to_go_nothing_changes_and_the_template_is_not_ready() {
    for rules in [prod(), prod().divided(), count(1)] {
        let mut world = World::placed("a", deployment(4), rules);
        let step = world.cut("a").settle().step("a");
        assert!(step.counted && !step.is_ready());
        assert_eq!((step.status.state, step.status.ready_replicas), (CopyState::Unreachable, Some(0)));
        assert!(world.restore("a").settle().writes.is_empty());
    }
}

#[test]
fn when_muster_itself_was_cut_off_the_first_member_back_is_not_given_everything() {
    let mut world = World::placed("ab", deployment(10), prod().divided());
    world.cut("a").cut("b").run(3600).restore("a").run(20).restore("b").settle();
    assert!(world.writes.is_empty(), "{:?}", world.writes);
}

#[test]
fn a_standby_runs_only_while_every_other_member_has_failed_over() {
    for (rules, size) in [(only("ab"), 4), (only("ab").divided().rebalanced(), 2)] {
        let mut world = World::placed("abs", deployment(4), rules.standby("s"));
        assert_eq!(world.sizes(), [size, size, 0]);
        assert_eq!(world.cut("a").settle().sizes(), [size, 4, 0]);
        assert_eq!(world.cut("b").settle().sizes(), [size, 4, 4]);
        world.assert_quiet();

        (world["a"].object, world["b"].object, world["a"].pace) = (None, None, 0);
        world.mark();
        assert_eq!(world.restore("a").run(30).sizes(), [4, 0, 4]);
        world["a"].pace = 1;
        assert_eq!(world.settle().restore("b").settle().sizes(), [size, size, 0]);
        assert_eq!(world.fewest_ready, 4);
    }
}

#[test]
fn a_standby_goes_on_running_for_a_member_that_never_answered() {
    let mut world = World::new("as", deployment(4));
    assert_eq!(world.cut("a").place(only("a").standby("s")).settle().copies(), "s=4");
    world.assert_quiet();
    assert_eq!(world.restore("a").settle().copies(), "a=4 s=0");
}

#[test]
fn an_idle_standby_is_no_replacement() {
    let mut world = World::placed("as", deployment(4), prod().standby("s"));
    world["a"].set_selected(false);
    assert_eq!(world.settle().copies(), "a=4 s=0");
    assert!(matches!(world.plan().verdict, Verdict::Unplaced(_)));

    world["a"].set_selected(true);
    world.join("b").pace = 0;
    world.run(600)["a"].set_selected(false);
    assert_eq!(world.settle().copies(), "a=4 s=0 b=4");
}

#[test]
fn a_running_standby_is_not_stopped_when_the_failed_member_is_unjoined() {
    let mut world = World::placed("as", deployment(4), prod().standby("s"));
    world.cut("a").settle().unjoin("a");
    assert_eq!(world.settle().copies(), "s=4");
}

#[test]
fn a_standby_gets_all_else_in_full_but_runs_no_job() {
    let rules = only("a").standby("s").and(json!({"failover": {"after": "1m"}}));
    assert_eq!(World::placed("as", config_map(), rules.clone()).copies(), "a s");
    assert_eq!(World::placed("as", job(json!({})), rules.clone()).copies(), "a");

    let mut world = World::placed("as", cron_job(), rules);
    assert_eq!(world["s"].field("/spec/suspend"), true);
    assert_eq!(world.cut("a").settle()["s"].field("/spec/suspend"), json!(null));
    world.assert_quiet();
    assert_eq!(world.restore("a").settle()["s"].field("/spec/suspend"), true);
}

#[test]
fn a_member_that_has_failed_over_is_no_replacement() {
    let mut world = World::placed("abs", deployment(4), only("ab").divided());
    world["s"].cordon();
    world.cut("a").settle().place(only("a").standby("s"));
    assert_eq!(world.settle().copies(), "a=2 b=4");
    assert_eq!(world.restore("a").settle().copies(), "a=4");
}

#[test]
fn a_failover_is_over_once_the_replicas_are_ready_elsewhere() {
    for rules in [prod().divided(), count(1).divided(), count(1)] {
        let mut world = World::placed("a", deployment(6), rules);
        world.join("b");
        assert_eq!(world.cut("a").settle().copies(), "a=6 b=6");
        assert!(
            world.propagation.as_ref().and_then(|propagation| propagation.spec.replicas).is_some_and(|it| !it.moving)
        );
        world.assert_quiet();
    }
}
