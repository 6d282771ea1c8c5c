//! The `status` controller: writes what the plans found to Propagations, templates, Placements and MemberClusters.
//!
//! Nothing waits for a status, so each is put off while its object is changing, and written only if it differs.

mod bundle;
mod member;
mod object;
mod other_hosts;
mod overrides;
mod placement;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::FutureExt;
use muster_api::{Condition, CopyState, MemberName, PropagationStatus};
use muster_client::{Client, Patch, RequestError};
use muster_plan::output::Verdict;
use muster_runtime::{
    deliverer::run_workers,
    informer::CacheStatus,
    registry::{Failure, Registration},
};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    Context,
    engine::{
        Engine,
        board::{Reportable, Sweep},
        memo::Report,
    },
};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "status",
    about: "Reports on the copies, in the status of Propagations, Placements and a hub's templates",
    workers: 4,
    on_by_default: true,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

/// From a change in one of a policy's objects to the policy's status.
pub(crate) const POLICY_DELAY: Duration = Duration::from_millis(500);
/// How long mere progress gives way to other writes: in an object's status, and in its policy's.
const BEHIND_BURST: Duration = Duration::from_secs(60);
const POLICY_BEHIND_BURST: Duration = Duration::from_secs(3);

/// How long a status that says this waits for better news.
pub(crate) fn delay(report: &Report, progress_writes: u8, is_burst: bool) -> Duration {
    let (status, mut states) = (&report.status, report.status.clusters.iter().map(|copy| copy.state));
    match &report.verdict {
        _ if report.writing => Duration::from_secs(20),
        Verdict::Frozen(_) | Verdict::Waiting => Duration::from_secs(5),
        _ if status.conditions.holds(Condition::READY) && status.conditions.holds(Condition::SYNCED) => {
            Duration::from_millis(100)
        }
        Verdict::Refused(_) | Verdict::Unplaced(_) => Duration::from_secs(1),
        _ if states.any(|state| state.is_trouble() || state == CopyState::Suspended) => Duration::from_secs(1),
        _ if is_burst => BEHIND_BURST,
        // A long rollout is reported less and less often, and its end at once.
        _ => Duration::from_secs(3 << progress_writes.min(3)),
    }
}

/// Whether all that is asked has been written, and the copies are on their way to being ready.
fn is_progressing(status: &PropagationStatus) -> bool {
    let conditions = &status.conditions;
    conditions.holds(Condition::SYNCED) && conditions.get(Condition::READY).is_some_and(|it| it.reason == "Progressing")
}

/// Whether `new` says no more than that the same rollout has got further.
fn is_further_progress(stored: &PropagationStatus, new: &PropagationStatus) -> bool {
    let outline = |status: &PropagationStatus| {
        let conditions = status.conditions.0.iter().map(|it| (it.kind.clone(), it.observed_generation));
        (
            is_progressing(status),
            status.template_digest.clone(),
            status.inputs_digest.clone(),
            Vec::from_iter(conditions),
        )
    };
    let is_on_course = new.clusters.iter().all(|copy| copy.state == CopyState::Applied || copy.state.is_ready());
    is_progressing(new) && is_on_course && outline(stored) == outline(new) && stored.clusters != new.clusters
}

/// From a plan to its policies' status. Mere progress waits as the object's own status does, for `object_delay`.
pub(crate) fn policy_delay(old: Option<&Report>, new: &Report, object_delay: Duration, is_burst: bool) -> Duration {
    let progress = |report: &Report| is_progressing(&report.status).then_some(report.epoch);
    let goes_on = progress(new).is_some() && progress(new) == old.and_then(progress);
    if goes_on && old.is_some_and(|old| old.overrides == new.overrides && old.outranked == new.outranked) {
        object_delay.max(POLICY_DELAY)
    } else if is_burst && (new.writing || progress(new).is_some()) {
        POLICY_BEHIND_BURST
    } else {
        POLICY_DELAY
    }
}

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let engine = context.engine().clone();
    let board = engine.board.clone();
    board.reporting.store(true, Ordering::Release);
    board.sweep(Sweep::All);
    run_workers(board.statuses.clone(), workers, stop, move |what, _| {
        let engine = engine.clone();
        async move { write(&engine, what).await }
    })
    .await
}

async fn write(engine: &Engine, what: Reportable) {
    let backoff = &engine.board.status_backoff;
    if let Some(wait) = backoff.remaining(&what, 0) {
        return engine.board.report(what, wait);
    }
    let written = match &what {
        Reportable::Object(key) => object::write(engine, key).await,
        Reportable::ResolvedPlacement(id) => placement::write(engine, id).await,
        Reportable::Override(id) => overrides::write(engine, id).await,
        Reportable::Bundle(key) => bundle::write(engine, key).await,
        Reportable::Member(name) => member::write(engine, name).await,
    };
    match written {
        Ok(()) => backoff.clear(&what),
        Err(error) => {
            let wait = backoff.fail(what.clone(), 0, error.retry_after());
            // The first failures are usually races with a change that is about to be planned.
            if wait > Duration::from_secs(1) {
                tracing::warn!("cannot write the status of {what}: {error}");
            }
            engine.board.report(what, wait);
        }
    }
}

/// Whether every object has been planned from lists that are whole, the given member's included.
fn is_settled(engine: &Engine, member: Option<&MemberName>) -> bool {
    let is_listing = engine.kinds.all_running().iter().any(|kind| {
        let copies = kind.watched_copies().zip(member).and_then(|(copies, member)| copies.member(member));
        kind.is_listing() || copies.is_some_and(|store| store.status() == CacheStatus::Listing)
    });
    let can_plan = engine.statuses().iter().all(|(_, status)| *status == CacheStatus::Synced);
    can_plan && engine.kinds.discovery().is_ok() && !is_listing && engine.board.is_idle()
}

/// Replaces the status of the object at `path`, provided that this field of its metadata has this value.
async fn replace(
    host: &Client,
    path: &str,
    (field, value): (&str, &str),
    status: &impl Serialize,
) -> Result<bytes::Bytes, RequestError> {
    let patch = json!([
        {"op": "test", "path": format!("/metadata/{field}"), "value": value},
        {"op": "add", "path": "/status", "value": status},
    ])
    .to_string();
    host.patch(&format!("{path}/status"), Patch::Json, patch.into()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_more_of_the_same_rollout_is_further_progress() {
        let status = |digest: &str, generation: i64, reason: &str, state: &str, ready: u32| -> PropagationStatus {
            let condition = |kind: &str, reason: &str| {
                let holds = if kind == reason { "True" } else { "False" };
                json!({"type": kind, "status": holds, "reason": reason, "message": "",
                       "observedGeneration": generation, "lastTransitionTime": "2026-01-01T00:00:00Z"})
            };
            let status = json!({
                "templateDigest": digest,
                "conditions": [condition("Synced", "Synced"), condition("Ready", reason)],
                "clusters": [{"name": "a", "state": state, "readyReplicas": ready}],
            });
            serde_json::from_value(status).unwrap()
        };
        let stored = status("one", 1, "Progressing", "Applied", 0);
        assert!(is_further_progress(&stored, &status("one", 1, "Progressing", "Applied", 1)));
        for news in [
            stored.clone(),
            status("two", 1, "Progressing", "Applied", 1),
            status("one", 2, "Progressing", "Applied", 1),
            status("one", 1, "Ready", "Ready", 1),
            status("one", 1, "Progressing", "Unreachable", 1),
        ] {
            assert!(!is_further_progress(&stored, &news), "{news:?}");
        }
        assert!(!is_further_progress(&status("one", 1, "Ready", "Ready", 1), &stored));
    }
}
