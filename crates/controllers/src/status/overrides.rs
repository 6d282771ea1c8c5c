//! The status of an Override or ClusterOverride.

use std::sync::Arc;

use muster_api::{Condition, ObjectKey, OverrideFailure, OverrideStatus, ResourceRef, Time};
use muster_client::RequestError;
use muster_index::{Index, name_of, validation::override_problem};
use muster_plan::{
    output::Verdict,
    overrides::{OverrideId, OverridePolicy},
    report::note_unmatched,
};

use super::writer::{StatusOutcome, StatusWriter, UNSETTLED_RETRY};
use crate::reports::object::{PolicyKey, Report};

const LISTED_FAILURES: usize = 10;

impl StatusWriter {
    pub async fn write_override(&self, id: &OverrideId) -> Result<StatusOutcome, RequestError> {
        let index = self.watches.index();
        let Some(policy) = index.overrides.stored(id).present() else { return Ok(StatusOutcome::Unchanged) };
        let is_indexed =
            index.overrides.indexed(id).is_some_and(|(indexed, _)| indexed.generation == policy.generation);
        if !is_indexed || !self.is_settled(None) {
            return Ok(StatusOutcome::Waits(UNSETTLED_RETRY));
        }
        let reports = self.context.reports.objects().under(&PolicyKey::Override(id.clone()));
        let status = status(&index, &policy, &reports);
        let is_partial = |report: &Report| {
            report.awaits_a_member()
                && (report.verdict == Verdict::Waiting || report.overrides.iter().any(|it| it.id == *id))
        };
        let must_wait = match &policy.status {
            Some(stored) if *stored == status => return Ok(StatusOutcome::Unchanged),
            Some(stored) if stored.observed_generation == policy.generation => self.is_catching_up(is_partial),
            // Helm and `kubectl wait` go on once a new generation is observed, and must then find no earlier status.
            _ => !reports.iter().all(|(key, report)| self.is_stored(key, report)),
        };
        if must_wait {
            return Ok(StatusOutcome::Waits(UNSETTLED_RETRY));
        }
        self.replace_own(&self.watches.host.overrides, name_of(id), &policy.uid, &status).await
    }

    /// Whether the object's statuses are of the report's inputs. That of a template is written first.
    fn is_stored(&self, key: &ObjectKey, report: &Report) -> bool {
        let Some(propagation) = self.watches.index().propagations.get(key).present() else { return true };
        propagation.status.as_ref().is_some_and(|stored| stored.inputs_digest == report.status.inputs_digest)
            || (propagation.omits_inputs_digest() && !self.queue.pacing.lock().is_pending(key))
    }
}

fn status(index: &Index, policy: &OverridePolicy, reports: &[(ObjectKey, Arc<Report>)]) -> OverrideStatus {
    let mut status = OverrideStatus { observed_generation: policy.generation, ..OverrideStatus::default() };
    let mut outcomes = Vec::new();
    for (key, report) in reports {
        for outcome in report.overrides.iter().filter(|outcome| outcome.id == policy.id) {
            outcomes.push((key, outcome));
            status.objects += 1;
            status.copies += outcome.members.len() as u32;
            let failures = outcome.failures.iter().take(LISTED_FAILURES - status.failures.len());
            status.failures.extend(failures.map(|(cluster, message)| OverrideFailure {
                resource: ResourceRef::new(&report.api_version, key),
                cluster: cluster.clone(),
                message: message.clone(),
            }));
        }
    }
    let (holds, reason, message) = match override_problem(policy, index.discovery().ok().as_deref()) {
        Some(problem) => (false, problem.reason, problem.message),
        None if let Some(OverrideFailure { resource, cluster, message }) = status.failures.first() => {
            (false, "Failed", format!("{} is not written to {cluster}: {message}", resource.key()))
        }
        None => (true, Condition::READY, String::new()),
    };
    status.conditions = policy.status.as_ref().map(|stored| stored.conditions.clone()).unwrap_or_default();
    status.conditions.set(Condition::new(Condition::READY, holds, reason, message, policy.generation, Time::now()));
    if let Some(members) = index.members() {
        let unmatched = index.unmatched_in_override(policy, &outcomes, &members);
        note_unmatched(&mut status.conditions, &unmatched, policy.generation, Time::now());
    }
    status
}
