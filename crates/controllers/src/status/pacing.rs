//! How long each object's status waits for better news.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{Condition, CopyState, ObjectKey, PropagationStatus};
use muster_plan::output::Verdict;
use tokio::time::Instant;

use super::rate_limiter::{StatusRateLimiter, TURN_INTERVAL};
use crate::reports::object::Report;

/// From a change in one of a Placement's or an Override's objects to its status.
pub const POLICY_DELAY: Duration = Duration::from_millis(500);
/// How long mere progress gives way to other writes: in an object's status, and in its Placement's.
const BEHIND_BURST: Duration = Duration::from_secs(60);
const POLICY_BEHIND_BURST: Duration = Duration::from_secs(3);
/// How soon a status that gives way to a burst asks whether that is over.
const BURST_POLL: Duration = Duration::from_secs(3);
/// The delays of a status, by what it says.
const WHILE_WRITING: Duration = Duration::from_secs(20);
const WHILE_FROZEN: Duration = Duration::from_secs(5);
const WHEN_READY: Duration = Duration::from_millis(100);
const IN_TROUBLE: Duration = Duration::from_secs(1);
const FIRST_PROGRESS: Duration = Duration::from_secs(3);

/// Empty at rest.
#[derive(Default)]
pub struct Pacing {
    /// The latest report of each object whose stored status may be behind, and since when it may be.
    pending: HashMap<ObjectKey, (Arc<Report>, Instant)>,
    /// How many status writes in a row found the object still on its way, and the template's digest in the last.
    progress_writes: HashMap<ObjectKey, (u8, String)>,
    limiter: StatusRateLimiter,
}

impl Pacing {
    /// Returns how much longer the status should wait.
    pub fn reported(&mut self, key: &ObjectKey, report: &Arc<Report>, now: Instant) -> Duration {
        let since = self.pending.get(key).map_or(now, |(_, since)| *since);
        self.pending.insert(key.clone(), (report.clone(), since));
        self.delay(key, report, false).saturating_sub(now - since)
    }

    /// The pending report, if there is one and its time has come. `Err` is how long it still waits.
    pub fn take(
        &mut self,
        key: &ObjectKey,
        stored: Option<&PropagationStatus>,
        is_burst: bool,
        now: Instant,
    ) -> Result<Option<Arc<Report>>, Duration> {
        let Some((report, since)) = self.pending.get(key) else { return Ok(None) };
        let wait = self.delay(key, report, is_burst).saturating_sub(now - *since);
        if !wait.is_zero() {
            return Err(if is_burst { wait.min(BURST_POLL) } else { wait });
        }
        // One rollout is followed closely, and many at once take turns.
        let can_wait = now - *since < BEHIND_BURST && stored.is_some_and(|it| is_further_progress(it, &report.status));
        if can_wait && !self.limiter.take(*since, now) {
            return Err(TURN_INTERVAL);
        }
        let report = self.pending.remove(key).map(|(report, _)| report);
        if self.pending.is_empty() {
            self.pending = HashMap::new();
        }
        Ok(report)
    }

    pub fn is_pending(&self, key: &ObjectKey) -> bool {
        self.pending.contains_key(key)
    }

    /// The host has this report's status now. `wrote` says that this took a write.
    pub fn stored(&mut self, key: &ObjectKey, report: &Report, wrote: bool) {
        let writes = self.writes_for(key, report).saturating_add(wrote.into());
        self.progress_writes.remove(key);
        if writes > 0 && !report.status.conditions.holds(Condition::READY) {
            self.progress_writes.insert(key.clone(), (writes, report.status.template_digest.clone()));
        }
    }

    pub fn forget(&mut self, key: &ObjectKey) {
        self.pending.remove(key);
        self.progress_writes.remove(key);
    }

    /// An edit starts the count again, since someone is probably waiting to hear of it.
    fn writes_for(&self, key: &ObjectKey, report: &Report) -> u8 {
        let same = self.progress_writes.get(key).filter(|(_, digest)| *digest == report.status.template_digest);
        same.map_or(0, |(writes, _)| *writes)
    }

    fn delay(&self, key: &ObjectKey, report: &Report, is_burst: bool) -> Duration {
        let (conditions, mut states) = (&report.status.conditions, report.status.clusters.iter().map(|it| it.state));
        match &report.verdict {
            _ if report.writing => WHILE_WRITING,
            Verdict::Frozen(_) | Verdict::Waiting => WHILE_FROZEN,
            _ if conditions.holds(Condition::READY) && conditions.holds(Condition::SYNCED) => WHEN_READY,
            Verdict::Refused(_) | Verdict::Unplaced(_) => IN_TROUBLE,
            _ if states.any(|state| state.is_trouble() || state == CopyState::Suspended) => IN_TROUBLE,
            _ if is_burst => BEHIND_BURST,
            // A long rollout is reported less and less often, and its end at once.
            _ => FIRST_PROGRESS * (1 << self.writes_for(key, report).min(3)),
        }
    }
}

/// Whether all that is asked has been written, and the copies are on their way to being ready.
fn is_progressing(status: &PropagationStatus) -> bool {
    let conditions = &status.conditions;
    conditions.holds(Condition::SYNCED) && conditions.get(Condition::READY).is_some_and(|it| it.reason == "Progressing")
}

/// Whether `new` says no more than that the same rollout has got further.
fn is_further_progress(stored: &PropagationStatus, new: &PropagationStatus) -> bool {
    let [old_conditions, new_conditions] =
        [stored, new].map(|status| status.conditions.0.iter().map(|it| (&it.kind, it.observed_generation)));
    let is_same_rollout = stored.template_digest == new.template_digest
        && stored.inputs_digest == new.inputs_digest
        && old_conditions.eq(new_conditions);
    let is_on_course = new.clusters.iter().all(|copy| copy.state == CopyState::Applied || copy.state.is_ready());
    is_progressing(stored) && is_progressing(new) && is_on_course && is_same_rollout && stored.clusters != new.clusters
}

/// From a plan to the status of its Placements and Overrides. Mere progress waits as the object's own status does, for `object_delay`.
pub fn policy_delay(old: Option<&Report>, new: &Report, object_delay: Duration, is_burst: bool) -> Duration {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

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
