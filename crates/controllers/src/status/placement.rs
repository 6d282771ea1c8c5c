//! The status of a Placement or ClusterPlacement.

use std::time::Duration;

use muster_api::{Condition, ObjectKey, PlacementStatus, Time};
use muster_client::RequestError;
use muster_plan::{
    kinds::kind_rules,
    output::Verdict,
    placement::{PlacementId, ResolvedPlacement},
    report::Tally,
};
use muster_runtime::informer::CacheStatus;

use super::replace;
use crate::{
    engine::{Engine, board::Reportable, flaws::flaws, shelf::name_of},
    sync::{selection::selection, unmatched},
};

/// How soon a status that is waiting for its objects is tried again, at the latest.
const RETRY: Duration = Duration::from_secs(1);

pub async fn write(engine: &Engine, id: &PlacementId) -> Result<(), RequestError> {
    let store = engine.placements.store(id);
    let (Some(placement), Some((indexed, epoch))) = (store.get(&name_of(id)).present(), engine.placements.get(id))
    else {
        return Ok(());
    };
    let Some(status) = status(engine, &placement, epoch).filter(|_| indexed.generation == placement.generation) else {
        engine.board.report(Reportable::ResolvedPlacement(id.clone()), RETRY);
        return Ok(());
    };
    let Some(resource) = store.resource().filter(|_| placement.status.as_ref() != Some(&status)) else { return Ok(()) };
    let was = placement.status.as_ref().and_then(|stored| stored.conditions.get(Condition::SYNCED));
    if let Some(flawed) =
        status.conditions.get(Condition::SYNCED).filter(|it| ["UnknownKind", "Invalid"].contains(&&*it.reason))
        && was.is_none_or(|was| was.message != flawed.message)
    {
        tracing::warn!("{id}: {}", flawed.message);
    }
    let reply =
        replace(&engine.host, &resource.object(&id.namespace, &id.name), ("uid", &placement.uid), &status).await?;
    store.wrote(&reply);
    Ok(())
}

/// `None` until every object that it selects has been planned under this generation.
fn status(engine: &Engine, placement: &ResolvedPlacement, epoch: u64) -> Option<PlacementStatus> {
    let mut problems = flaws(placement, &*engine.kinds.discovery().ok()?, &engine.settings.namespace);
    let mut can_plan = true;
    for (what, status) in engine.statuses().into_iter().chain([("MemberClusters", engine.roster.clusters().status())]) {
        if status == CacheStatus::Listing {
            return None;
        }
        if let Some(reason) = status.unsynced_reason() {
            can_plan = false;
            problems.push(muster_plan::report::Problem {
                reason: "Frozen",
                message: format!("cannot read the host's {what}: {reason}"),
            });
        }
    }
    if let Some(problem) = engine.rollouts.problems.lock().get(&placement.id).cloned() {
        can_plan = false;
        problems.push(problem);
    }
    let selection = selection(engine, placement);
    let needed = engine.records.needs().dependencies(Some(&placement.id));
    if selection.partial || (can_plan && needed.iter().any(|key| is_unplanned(engine, key))) {
        return None;
    }
    can_plan &= selection.flaws.iter().all(|problem| problem.reason != "Frozen");
    problems.extend(selection.flaws.iter().cloned());

    let memos = engine.board.memos.lock();
    let selected: Vec<_> = selection.templates.iter().map(|(key, _)| memos.report(key)).collect();
    let is_unlisted = |key: &&ObjectKey| selection.templates.binary_search_by(|(other, _)| other.cmp(key)).is_err();
    let others = memos.under(&Reportable::ResolvedPlacement(placement.id.clone())).filter(is_unlisted);
    let others: Vec<_> = others.filter_map(|key| Some((key.clone(), memos.report(key)?))).collect();
    drop(memos);

    let mut tally = Tally::default();
    if let Some(members) = engine.roster.members() {
        let others = unmatched::of_policy(engine, placement, &selection, &members);
        tally.unmatched(muster_plan::unmatched::members(placement, &members), others);
    }
    for ((key, template), report) in selection.templates.iter().zip(selected) {
        let Some(report) = report.filter(|report| report.epoch >= epoch) else {
            if can_plan {
                return None;
            }
            continue;
        };
        if report.placement.as_ref() != Some(&placement.id) {
            tally.outranked();
            if report.contested {
                tally.governed(key, &report.api_version, &report.status);
            }
            continue;
        }
        tally.governs(key, &report.api_version, &report.status);
        if let Some(writer) = template.host.status_writer.as_ref().filter(|_| kind_rules(&key.kind).pod_spec.is_some())
        {
            tally.runs_in_host(key, writer);
        }
    }
    for (key, report) in others {
        match report.verdict {
            Verdict::Deleted | Verdict::Unneeded => tally.governed(&key, &report.api_version, &report.status),
            _ if report.governed && (report.implied || report.staging.is_some()) => {
                tally.governs(&key, &report.api_version, &report.status)
            }
            _ => {}
        }
    }
    let rollout = engine.rollouts.get(&placement.id).present().filter(|_| placement.rules.rollout.is_some());
    Some(tally.finish(placement, &problems, rollout.map(|rollout| (&rollout.spec).into()), Time::now()))
}

fn is_unplanned(engine: &Engine, key: &ObjectKey) -> bool {
    let is_listing = engine.kinds.running(&key.kind).is_some_and(|kind| kind.is_listing());
    engine.board.memos.lock().report(key).is_none() && (is_listing || !engine.board.is_idle())
}
