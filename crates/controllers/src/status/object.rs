//! The status of one object's Propagation, and on a hub that of its template.

use std::time::Duration;

use muster_api::{Condition, CopyState, ObjectKey, Propagation, PropagationStatus, Time};
use muster_client::RequestError;
use muster_plan::{
    fleet_status::{CopyStatus, for_older_host, template_status, withdrawn_status},
    health::{Health, Vitals},
    output::Verdict,
    report::as_stored,
};
use serde_json::Value;
use tokio::time::Instant;

use super::{BEHIND_BURST, delay, is_further_progress, replace};
use crate::{
    engine::{Engine, board::Reportable, memo::Report, turns},
    events,
};

/// How soon a status that gives way to a burst asks whether it is over.
const LOOK_AGAIN: Duration = Duration::from_secs(3);

pub async fn write(engine: &Engine, key: &ObjectKey) -> Result<(), RequestError> {
    let (record, now) = (engine.records.get(key).present(), Instant::now());
    let report = {
        let mut memos = engine.board.memos.lock();
        let Some(memo) = memos.get_mut(key) else { return Ok(()) };
        let Some(report) = memo.report.clone() else { return Ok(()) };
        let stored = record.as_ref().and_then(|record| record.status.as_ref());
        let is_burst = engine.board.traffic.is_burst(now);
        let wait = memo.dirty_since.and_then(|since| {
            let waited = now - since;
            let wait = delay(&report, memo.progress_writes, is_burst).saturating_sub(waited);
            if !wait.is_zero() {
                return Some(if is_burst { wait.min(LOOK_AGAIN) } else { wait });
            }
            // One rollout is followed closely, and many at once take turns.
            let can_wait = waited < BEHIND_BURST && stored.is_some_and(|it| is_further_progress(it, &report.status));
            (can_wait && !engine.board.turns.lock().take(since, now)).then_some(turns::GAP)
        });
        if let Some(wait) = wait {
            engine.board.report(Reportable::Object(key.clone()), wait);
            return Ok(());
        }
        memo.dirty_since = None;
        report
    };
    let on_template = template(engine, key, &report, record.as_deref()).await;
    let Some(record) = record else { return on_template.map(drop) };
    let wrote = propagation(engine, &report, &record).await? | on_template?;
    if let Some(memo) = engine.board.memos.lock().get_mut(key) {
        let settled = report.status.conditions.holds(Condition::READY);
        memo.progress_writes = if settled { 0 } else { memo.progress_writes.saturating_add(wrote.into()) };
    }
    Ok(())
}

/// Returns whether it wrote.
async fn propagation(engine: &Engine, report: &Report, record: &Propagation) -> Result<bool, RequestError> {
    let (stored, metadata) = (record.status.as_ref(), &record.metadata);
    let conditions = as_stored(&report.status.conditions, stored.map(|stored| &stored.conditions));
    // A record that has changed since the plan is about to be planned again.
    let is_current = conditions.0.iter().all(|condition| Some(condition.observed_generation) == metadata.generation);
    let status = PropagationStatus { conditions, ..report.status.clone() };
    let is_same = |stored: &PropagationStatus| match record.omits_inputs_digest() {
        true => *stored == PropagationStatus { inputs_digest: String::new(), ..status.clone() },
        false => *stored == status,
    };
    if !is_current || stored.is_some_and(is_same) {
        return Ok(false);
    }
    let path = engine.records.resource.object("", metadata.name.as_deref().unwrap_or_default());
    let reply = replace(&engine.host, &path, ("uid", metadata.uid.as_deref().unwrap_or_default()), &status).await?;
    engine.records.store().wrote(&reply);
    events::on_template(engine, &record.spec, events::of_copies(&record.spec, stored, &status));
    Ok(true)
}

/// Returns whether it wrote.
async fn template(
    engine: &Engine,
    key: &ObjectKey,
    report: &Report,
    record: Option<&Propagation>,
) -> Result<bool, RequestError> {
    let Some(kind) = engine.kinds.running(&key.kind).filter(|_| record.is_none_or(|it| it.spec.source.is_none()))
    else {
        return Ok(false);
    };
    let Some(resource) = kind.resource().filter(|resource| resource.has_subresource("status")) else {
        return Ok(false);
    };
    let Some(template) = kind.template(key).present() else { return Ok(false) };
    let is_planned = template.uid == report.template && template.digest() == report.status.template_digest;
    if !is_planned || template.host.status_writer.is_some() {
        return Ok(false);
    }
    let on_host = template.on_host();
    let status = match (&report.verdict, record) {
        (Verdict::Placed, Some(record)) => from_copies(key, report, record, &on_host),
        (Verdict::Unplaced(why) | Verdict::Refused(why), _) if !is_blank(&on_host) => {
            withdrawn_status(&key.kind.group, &key.kind.kind, &on_host, why, Time::now().0)
        }
        _ => None,
    };
    let Some(status) = status.filter(|status| *status != on_host["status"]) else { return Ok(false) };
    let path = resource.object(&key.namespace, &key.name);
    let version = ("resourceVersion", &*template.host.resource_version);
    let reply = match replace(&engine.host, &path, version, &status).await {
        Err(error) if let Some(older) = error.status().and_then(|it| for_older_host(&status, &it.message)) => {
            replace(&engine.host, &path, version, &older).await?
        }
        reply => reply?,
    };
    kind.templates(&key.namespace).inspect(|store| store.wrote(&reply));
    Ok(true)
}

fn is_blank(template: &Value) -> bool {
    template["status"].as_object().is_none_or(|status| status.values().all(|value| *value == 0))
}

/// `None` while there is nothing to say.
fn from_copies(key: &ObjectKey, report: &Report, record: &Propagation, on_host: &Value) -> Option<Value> {
    // A finished Job's copy may be gone.
    let finished = |member: &str| -> Option<Vitals> {
        let outcome = record.spec.cluster(member)?.outcome.as_ref()?;
        let (health, message) =
            if outcome.succeeded { (Health::Completed, "") } else { (Health::Failed, "the Job failed") };
        let status = Some(outcome.status.as_str().into());
        Some(Vitals { health, message: message.into(), observed: true, replicas: None, refused: false, status })
    };
    let statuses = &report.status.clusters;
    let outcomes: Vec<_> = statuses.iter().map(|status| finished(&status.name)).collect();
    let copies: Vec<_> = (statuses.iter().zip(&report.copies).zip(&outcomes))
        .map(|((status, sighting), outcome)| CopyStatus {
            member: &status.name,
            vitals: sighting.copy.as_ref().map(|copy| &copy.live.vitals).or(outcome.as_ref()),
            reachable: status.state != CopyState::Unreachable && !sighting.provisional,
            current: sighting.current && !sighting.behind,
            counted: sighting.counted,
            serves: sighting.serves,
        })
        .collect();
    let is_unheard =
        statuses.iter().zip(&report.copies).any(|(it, seen)| seen.provisional && it.state != CopyState::Pending);
    if is_unheard || (is_blank(on_host) && !copies.iter().any(|copy| copy.vitals.is_some_and(|vitals| vitals.observed)))
    {
        return None;
    }
    template_status(&key.kind.group, &key.kind.kind, on_host, report.spread, &copies, Time::now().0)
}
