//! The status of an Override or ClusterOverride.

use std::{sync::Arc, time::Duration};

use muster_api::{Condition, ObjectKey, OverrideFailure, OverrideStatus, ResourceRef, Time};
use muster_client::RequestError;
use muster_plan::{
    overrides::{OverrideId, OverridePolicy},
    report::note_unmatched,
};

use super::{is_settled, replace};
use crate::{
    engine::{Engine, board::Reportable, flaws, memo::Report, shelf::name_of},
    sync::unmatched,
};

const LISTED_FAILURES: usize = 10;
const RETRY: Duration = Duration::from_millis(300);

pub async fn write(engine: &Engine, id: &OverrideId) -> Result<(), RequestError> {
    let store = engine.overrides.store(id);
    let Some((override_policy, resource)) = store.get(&name_of(id)).present().zip(store.resource()) else {
        return Ok(());
    };
    let is_indexed =
        engine.overrides.get(id).is_some_and(|(indexed, _)| indexed.generation == override_policy.generation);
    let is_settled = is_indexed && is_settled(engine, None);
    let reports = if is_settled { reports(engine, id) } else { Vec::new() };
    // Helm and `kubectl wait` go on once a new generation is observed, and must then find no earlier status.
    let is_new =
        override_policy.status.as_ref().is_none_or(|stored| stored.observed_generation != override_policy.generation);
    if !is_settled || (is_new && !reports.iter().all(|(key, report)| is_stored(engine, key, report))) {
        engine.board.report(Reportable::Override(id.clone()), RETRY);
        return Ok(());
    }
    let status = status(engine, &override_policy, &reports);
    if override_policy.status.as_ref() != Some(&status) {
        let path = resource.object(&id.namespace, &id.name);
        store.wrote(&replace(&engine.host, &path, ("uid", &override_policy.uid), &status).await?);
    }
    Ok(())
}

fn reports(engine: &Engine, id: &OverrideId) -> Vec<(ObjectKey, Arc<Report>)> {
    let memos = engine.board.memos.lock();
    memos.under(&Reportable::Override(id.clone())).filter_map(|key| Some((key.clone(), memos.report(key)?))).collect()
}

/// Whether the object's statuses are of the report's inputs. That of a template is written first.
fn is_stored(engine: &Engine, key: &ObjectKey, report: &Report) -> bool {
    let Some(record) = engine.records.get(key).present() else { return true };
    let is_written = || engine.board.memos.lock().get(key).is_none_or(|memo| memo.dirty_since.is_none());
    record.status.as_ref().is_some_and(|stored| stored.inputs_digest == report.status.inputs_digest)
        || (record.omits_inputs_digest() && is_written())
}

fn status(engine: &Engine, override_policy: &OverridePolicy, reports: &[(ObjectKey, Arc<Report>)]) -> OverrideStatus {
    let mut status = OverrideStatus { observed_generation: override_policy.generation, ..OverrideStatus::default() };
    let mut outcomes = Vec::new();
    for (key, report) in reports {
        for outcome in report.overrides.iter().filter(|outcome| outcome.id == override_policy.id) {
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
    let misspelt = engine.kinds.discovery().ok().and_then(|discovery| {
        let selector = override_policy
            .resources
            .iter()
            .chain(&override_policy.exclude)
            .find(|it| flaws::is_misspelt(it, &discovery))?;
        Some(flaws::unknown_kind(selector, &discovery))
    });
    let (holds, reason, message) = match (override_policy.problem(), misspelt, status.failures.first()) {
        (Some(problem), ..) => (false, "Invalid", problem.to_owned()),
        (_, Some(problem), _) => (false, problem.reason, problem.message),
        (.., Some(first)) => (
            false,
            "Failed",
            format!("{} is not written to {}: {}", first.resource.key(), first.cluster, first.message),
        ),
        _ => (true, Condition::READY, String::new()),
    };
    status.conditions = override_policy.status.as_ref().map(|stored| stored.conditions.clone()).unwrap_or_default();
    status.conditions.set(Condition::new(
        Condition::READY,
        holds,
        reason,
        message,
        override_policy.generation,
        Time::now(),
    ));
    if let Some(members) = engine.roster.members() {
        let unmatched = unmatched::of_override(engine, override_policy, &outcomes, &members);
        note_unmatched(&mut status.conditions, &unmatched, override_policy.generation, Time::now());
    }
    status
}
