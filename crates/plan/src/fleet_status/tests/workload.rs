use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Spread::{Divided, Duplicated, PartlyDivided};
use super::*;
use crate::health::vitals::count;

const KINDS: [&str; 4] = ["apps/Deployment", "apps/ReplicaSet", "apps/StatefulSet", "apps/DaemonSet"];

/// A copy of any of the kinds, with all its pods updated.
fn running(ready: u32, desired: u32) -> Member {
    let status = json!({
        "observedGeneration": 7, "replicas": desired, "updatedReplicas": desired,
        "readyReplicas": ready, "availableReplicas": ready,
        "desiredNumberScheduled": desired, "currentNumberScheduled": desired, "updatedNumberScheduled": desired,
        "numberReady": ready, "numberAvailable": ready,
    });
    holding(json!({"replicas": desired}), status)
}

fn deployment(replicas: u32) -> Hub {
    Hub::new("apps/Deployment", json!({"replicas": replicas, "strategy": {"rollingUpdate": {"maxUnavailable": "25%"}}}))
}

impl Hub {
    fn count(&self, field: &str) -> u32 {
        count(&self.template["status"][field])
    }

    /// Whether `kubectl rollout status` would return with success.
    fn is_rolled_out(&self) -> bool {
        let wanted = count(&self.template["spec"]["replicas"]);
        let counts = match self.kind {
            "apps/Deployment" => {
                let updated = self.count("updatedReplicas");
                updated >= wanted && self.count("replicas") <= updated && self.count("availableReplicas") >= updated
            }
            "apps/StatefulSet" => self.count("readyReplicas") >= wanted && self.count("updatedReplicas") >= wanted,
            "apps/DaemonSet" => {
                self.count("updatedNumberScheduled").min(self.count("numberAvailable"))
                    >= self.count("desiredNumberScheduled")
            }
            _ => return self.satisfies_helm(),
        };
        counts && self.template["metadata"]["generation"] == self.count("observedGeneration")
    }

    /// Whether Helm's `--wait` would return with success.
    fn satisfies_helm(&self) -> bool {
        let all = |fields: &[&str], wanted| fields.iter().all(|field| self.count(field) == wanted);
        let wanted = count(&self.template["spec"]["replicas"]);
        let by_kind = match self.kind {
            "apps/Deployment" => {
                all(&["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"], wanted)
                    && self.condition("Progressing")["reason"] == "NewReplicaSetAvailable"
                    && self.condition("Available")["status"] == "True"
            }
            "apps/ReplicaSet" => {
                all(&["replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas"], wanted)
            }
            "apps/StatefulSet" => all(&["replicas", "currentReplicas", "readyReplicas"], wanted),
            _ => {
                all(&["updatedNumberScheduled", "numberReady", "numberAvailable"], self.count("desiredNumberScheduled"))
            }
        };
        let observed = self.template["status"].get("observedGeneration");
        by_kind
            && self.condition("Reconciling")["status"] != "True"
            && observed.is_none_or(|observed| *observed == self.template["metadata"]["generation"])
    }
}

#[test]
fn a_divided_workload_sums_and_a_duplicated_one_shows_its_worst_member() {
    assert_eq!(deployment(10).report(Divided, &[running(6, 6), running(1, 4)])["readyReplicas"], 7);
    let mut hub = deployment(4);
    assert_eq!(hub.report(Duplicated, &[running(4, 4), running(3, 4)])["readyReplicas"], 3);
    assert_eq!(hub.condition("Progressing")["message"], "b: 3 of 4 replicas are available");
    assert_eq!(hub.condition("Available")["status"], "True");
    hub.report(Duplicated, &[running(4, 4), running(2, 4)]);
    assert_eq!(hub.condition("Available")["status"], "False");
}

#[test]
fn an_autoscaled_fleet_reads_as_the_template_says_and_its_message_tells_the_real_number() {
    for (spread, each) in [(Divided, 1), (Divided, 40), (Duplicated, 1), (Duplicated, 40)] {
        let mut hub = deployment(10);
        assert_eq!(hub.report(spread, &[running(each, each), running(each, each)])["replicas"], 10);
        let message = format!("every member is ready; ready replicas in all: {}", 2 * each);
        assert_eq!(hub.condition("Progressing")["message"], message);
    }
}

#[test]
fn replicas_that_fit_nowhere_are_missing() {
    let mut hub = deployment(10);
    assert_eq!(hub.report(PartlyDivided { unplaced: 6 }, &[running(4, 4)])["readyReplicas"], 4);
    assert_eq!(hub.condition("Progressing")["message"], "6 of its replicas fit in no member");
}

#[test]
fn ready_replicas_never_dip_in_a_move() {
    let mut hub = deployment(10);
    let leaving = |pods| Member { counted: false, ..running(pods, pods) };
    for (members, done) in [
        (vec![running(10, 10)], true),
        (vec![leaving(10), ABSENT], false),
        (vec![running(10, 10), running(0, 5)], false),
        (vec![leaving(7), running(3, 10)], false),
        (vec![leaving(7), running(10, 10)], true),
    ] {
        assert_eq!(hub.report(Divided, &members)["readyReplicas"], 10);
        assert_eq!(hub.is_rolled_out(), done);
        assert_eq!(hub.condition("Available")["lastTransitionTime"], "2026-01-01T12:00:00Z");
    }
}

#[test]
fn the_observed_generation_waits_for_the_member_that_lags() {
    let mut hub = deployment(2);
    let behind = Member { current: false, ..running(2, 2) };
    assert_eq!(hub.report(Duplicated, &[running(2, 2), behind.clone()]).get("observedGeneration"), None);
    assert_eq!(hub.condition("Available")["status"], "False");
    assert_eq!(hub.report(Duplicated, &[running(2, 2), running(0, 2)])["observedGeneration"], 1);
    hub.edit();
    for lagging in [behind, ABSENT, UNREACHABLE, holding(json!({}), json!({"observedGeneration": 6}))] {
        assert_eq!(hub.report(Duplicated, &[running(2, 2), lagging])["observedGeneration"], 1);
    }
    let failed_over = Member { counted: false, ..UNREACHABLE };
    assert_eq!(hub.report(Duplicated, &[running(2, 2), failed_over])["observedGeneration"], 2);
}

#[test]
fn a_scale_up_that_has_not_arrived_shows_the_replicas_that_there_are() {
    for spread in [Divided, Duplicated] {
        assert_eq!(deployment(10).report(spread, &[Member { current: false, ..running(5, 5) }])["readyReplicas"], 5);
    }
}

#[test]
fn an_unreachable_members_replicas_are_not_ready() {
    let mut hub = deployment(10);
    hub.report(Divided, &[running(9, 9), running(1, 1)]);
    assert_eq!(hub.report(Divided, &[running(9, 9), Member { reachable: false, ..running(1, 1) }])["readyReplicas"], 9);
    let available = hub.condition("Available");
    assert_eq!((&available["status"], &available["message"]), (&json!("False"), &json!("b is unreachable")));
    assert_eq!(available["lastTransitionTime"], "2026-01-01T12:01:00Z");
}

#[test]
fn a_members_failure_is_shown_unless_it_is_of_an_earlier_revision() {
    let conditions = json!([
        {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"},
        {"type": "ReplicaFailure", "status": "True"},
    ]);
    let failed = holding(json!({}), json!({"observedGeneration": 7, "conditions": conditions}));
    let mut hub = deployment(1);
    hub.report(Duplicated, &[running(1, 1), failed.clone()]);
    assert_eq!(hub.condition("Progressing")["reason"], "ProgressDeadlineExceeded");
    assert_eq!(hub.condition("ReplicaFailure")["message"], "b refuses to create its pods");
    hub.report(Duplicated, &[running(1, 1), Member { current: false, ..failed }]);
    assert_eq!(hub.condition("Progressing")["reason"], "ReplicaSetUpdated");
}

/// A member, and whether it leaves the fleet healthy.
fn member() -> impl Strategy<Value = (Member, bool)> {
    let mostly = || prop::bool::weighted(0.9);
    let missing = prop_oneof![4 => Just(0), 1 => 1..5u32];
    let desired = prop_oneof![9 => 0..12u32, 1 => Just(i32::MAX as u32)];
    (desired, missing, [mostly(), mostly(), mostly(), mostly()]).prop_map(|(desired, missing, flags)| {
        let [present, reachable, current, counted] = flags;
        let copy = running(desired.saturating_sub(missing), desired).copy.filter(|_| present);
        let ready = present && reachable && current && missing.min(desired) == 0;
        (Member { copy, reachable, current, counted, serves: true }, ready || !counted)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn tools_succeed_exactly_when_the_fleet_is_healthy_and_the_counts_are_valid(
        kind in prop::sample::select(&KINDS[..]),
        wanted in 1..12u32,
        spread in prop::sample::select(vec![Duplicated, Divided, PartlyDivided { unplaced: 1 }]),
        history in prop::collection::vec((prop::collection::vec(member(), 0..4), any::<bool>()), 1..4),
    ) {
        let mut hub = Hub::new(kind, json!({"replicas": wanted}));
        for (members, edited) in history {
            let (members, fine): (Vec<_>, Vec<_>) = members.into_iter().unzip();
            let placed = members.iter().any(|member| member.counted) && !matches!(spread, PartlyDivided { .. });
            let healthy = placed && !fine.contains(&false);
            if edited {
                hub.edit();
            }
            let status = hub.report(spread, &members);
            prop_assert_eq!((hub.is_rolled_out(), hub.satisfies_helm()), (healthy, healthy), "{}", status);
            prop_assert!(!healthy || hub.condition("Available")["status"] == "True");
            prop_assert!(["availableReplicas", "readyReplicas", "replicas"].map(|field| hub.count(field)).is_sorted());
            prop_assert!(hub.count("updatedReplicas").max(hub.count("currentReplicas")) <= hub.count("replicas"));
            prop_assert!(status["replicas"].as_u64() <= Some(i32::MAX as u64));
        }
    }
}
