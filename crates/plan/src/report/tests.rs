use muster_api::{GroupKind, ObjectKey, Placement};

use muster_api::CopyStanding;

use super::*;
use crate::{output::Action, placement::ResolvedPlacement};

fn step(member: &str, state: CopyState, message: &str) -> Step {
    let (replicas, ready_replicas, message) = (None, None, message.to_owned());
    Step {
        departs: false,
        status: ClusterStatus::new(
            member.into(),
            CopyStanding { state, replicas, ready_replicas, autoscaled: false, message },
        ),
        action: Action::None,
        needs_propagation: false,
        current: false,
        counted: state != CopyState::Removing,
        serves: false,
        behind: false,
        provisional: false,
        unlisted: false,
        leaving: false,
        wants_capacity: false,
        starved: false,
        privileged: false,
        copy: None,
        turn: None,
        meanwhile: None,
        wait: None,
    }
}

fn status(steps: Vec<Step>, digest: &str, previous: Option<&PropagationStatus>) -> PropagationStatus {
    let plan = Plan { steps, ..Plan::new(Verdict::Placed) };
    propagation_status(
        &plan,
        Basis {
            digest,
            inputs: "",
            generation: 1,
            previous,
            conflict: None,
            missing: &[],
            dns: Presence::Absent,
            now: Time::default(),
        },
    )
}

fn read(conditions: &Conditions, kind: &str) -> String {
    conditions.get(kind).map(|it| format!("{}: {}", it.reason, it.message)).unwrap()
}

#[test]
fn a_ready_copy_that_is_behind_is_rolling_out_whatever_ails_a_member_that_does_not_count() {
    let behind = Step { behind: true, ..step("a", CopyState::Ready, "") };
    let idle = Step { counted: false, ..step("b", CopyState::Unreachable, "no answer") };
    let status = status(vec![behind, idle], "1", None);
    assert_eq!(read(&status.conditions, "Ready"), "RollingOut: the rollout has not brought this content to a");
    assert_eq!(read(&status.conditions, "Synced"), "Unreachable: b: no answer");
}

#[test]
fn trouble_is_named_ahead_of_progress() {
    let status = status(vec![step("a", CopyState::Applied, ""), step("b", CopyState::Failed, "denied")], "1", None);
    assert_eq!(read(&status.conditions, "Synced"), "Failed: b: denied");
    assert_eq!(read(&status.conditions, "Ready"), "Failed: b: denied (and 1 other member)");
}

#[test]
fn a_leaving_copy_keeps_an_object_from_being_synced_but_not_from_being_ready() {
    let status = status(vec![step("a", CopyState::Ready, ""), step("b", CopyState::Removing, "deselected")], "1", None);
    assert_eq!(read(&status.conditions, "Synced"), "Removing: b: deselected");
    assert!(status.conditions.holds("Ready"));
}

#[test]
fn a_member_not_yet_heard_from_keeps_its_report_unless_the_template_changed() {
    let before = status(vec![step("a", CopyState::Ready, "")], "1", None);
    let unheard = || vec![Step { provisional: true, ..step("a", CopyState::Pending, "") }];
    assert_eq!(status(unheard(), "1", Some(&before)), before);
    assert_eq!(read(&status(unheard(), "2", Some(&before)).conditions, "Ready"), "Pending: a: pending");
}

#[test]
fn an_earlier_report_is_never_passed_off_as_one_of_other_inputs() {
    let unheard = Plan {
        steps: vec![Step { provisional: true, ..step("a", CopyState::Pending, "") }],
        ..Plan::new(Verdict::Placed)
    };
    for (earlier, expected) in [("new", ("new", true)), ("old", ("new", false)), ("", ("", true))] {
        let before = PropagationStatus {
            inputs_digest: earlier.into(),
            ..status(vec![step("a", CopyState::Ready, "")], "1", None)
        };
        let (previous, now) = (Some(&before), Time::default());
        let basis = Basis {
            digest: "1",
            inputs: "new",
            generation: 1,
            previous,
            conflict: None,
            missing: &[],
            dns: Presence::Absent,
            now,
        };
        let after = propagation_status(&unheard, basis);
        assert_eq!((&*after.inputs_digest, after.conditions.holds("Ready")), expected);
    }
}

#[test]
fn a_placement_counts_copies_and_lists_ten_failures() {
    let mut tally = Tally::default();
    for index in 0..12 {
        let copies = vec![step("a", CopyState::Ready, ""), step("b", CopyState::Conflict, "taken")];
        let key = ObjectKey::new(GroupKind::new("", "Secret"), "shop", &format!("s{index}"));
        tally.governs(&key, "v1", &status(copies, "1", None));
    }
    let status =
        tally.finish(&ResolvedPlacement::from(Placement::new("all", Default::default())), &[], None, Time::default());
    assert_eq!((status.objects, status.clusters, status.copies, status.ready_copies), (12, 2, 24, 12));
    assert_eq!(status.failures.len(), 10);
    assert_eq!(read(&status.conditions, "Ready"), "Conflict: Secret shop/s0: b: taken (and 11 other objects)");
}
