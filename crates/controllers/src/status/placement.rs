//! The status of a Placement or ClusterPlacement.

use std::time::Duration;

use muster_api::{Condition, ObjectKey, PlacementStatus, Time};
use muster_plan::{
    kinds::adapter,
    output::Verdict,
    policy::{Policy, PolicyId},
    report::Tally,
};
use muster_runtime::{client::RequestError, informer::Standing};

use super::replace;
use crate::{
    engine::{Engine, board::Reportable, flaws::flaws, shelf::name_of},
    sync::{selection::selection, unmatched},
};

/// How soon a status that is waiting for its objects is tried again, at the latest.
const RETRY: Duration = Duration::from_secs(1);

pub async fn write(engine: &Engine, id: &PolicyId) -> Result<(), RequestError> {
    let store = engine.policies.store(id);
    let (Some(policy), Some((indexed, epoch))) = (store.get(&name_of(id)).present(), engine.policies.get(id)) else {
        return Ok(());
    };
    let Some(status) = status(engine, &policy, epoch).filter(|_| indexed.generation == policy.generation) else {
        engine.board.report(Reportable::Policy(id.clone()), RETRY);
        return Ok(());
    };
    let Some(resource) = store.resource().filter(|_| policy.status.as_ref() != Some(&status)) else { return Ok(()) };
    let was = policy.status.as_ref().and_then(|stored| stored.conditions.get(Condition::SYNCED));
    if let Some(flawed) =
        status.conditions.get(Condition::SYNCED).filter(|it| ["UnknownKind", "Invalid"].contains(&&*it.reason))
        && was.is_none_or(|was| was.message != flawed.message)
    {
        tracing::warn!("{id}: {}", flawed.message);
    }
    let reply = replace(&engine.host, &resource.object(&id.namespace, &id.name), ("uid", &policy.uid), &status).await?;
    store.wrote(&reply);
    Ok(())
}

/// `None` until every object that it selects has been planned under this generation.
fn status(engine: &Engine, policy: &Policy, epoch: u64) -> Option<PlacementStatus> {
    let mut problems = flaws(policy, &*engine.kinds.discovery().ok()?, &engine.settings.namespace);
    let mut can_plan = true;
    for (what, standing) in
        engine.standings().into_iter().chain([("MemberClusters", engine.roster.clusters().standing())])
    {
        if standing == Standing::Listing {
            return None;
        }
        if let Some(reason) = standing.doubt() {
            can_plan = false;
            problems.push(muster_plan::report::Flaw {
                reason: "Frozen",
                message: format!("cannot read the host's {what}: {reason}"),
            });
        }
    }
    if let Some(problem) = engine.rollouts.problems.lock().get(&policy.id).cloned() {
        can_plan = false;
        problems.push(problem);
    }
    let selection = selection(engine, policy);
    let needed = engine.records.needs().dependencies(Some(&policy.id));
    if selection.partial || (can_plan && needed.iter().any(|key| is_unplanned(engine, key))) {
        return None;
    }
    can_plan &= selection.flaws.iter().all(|flaw| flaw.reason != "Frozen");
    problems.extend(selection.flaws.iter().cloned());

    let memos = engine.board.memos.lock();
    let selected: Vec<_> = selection.templates.iter().map(|(key, _)| memos.report(key)).collect();
    let is_unlisted = |key: &&ObjectKey| selection.templates.binary_search_by(|(other, _)| other.cmp(key)).is_err();
    let others = memos.under(&Reportable::Policy(policy.id.clone())).filter(is_unlisted);
    let others: Vec<_> = others.filter_map(|key| Some((key.clone(), memos.report(key)?))).collect();
    drop(memos);

    let mut tally = Tally::default();
    if let Some(members) = engine.roster.members() {
        let others = unmatched::of_policy(engine, policy, &selection, &members);
        tally.unmatched(muster_plan::unmatched::members(policy, &members), others);
    }
    for ((key, template), report) in selection.templates.iter().zip(selected) {
        let Some(report) = report.filter(|report| report.epoch >= epoch) else {
            if can_plan {
                return None;
            }
            continue;
        };
        if report.policy.as_ref() != Some(&policy.id) {
            tally.outranked();
            if report.contested {
                tally.governed(key, &report.api_version, &report.status);
            }
            continue;
        }
        tally.governs(key, &report.api_version, &report.status);
        if let Some(writer) = template.host.status_writer.as_ref().filter(|_| adapter(&key.kind).pod_spec.is_some()) {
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
    let rollout = engine.rollouts.get(&policy.id).present().filter(|_| policy.rules.rollout.is_some());
    Some(tally.finish(policy, &problems, rollout.map(|rollout| (&rollout.spec).into()), Time::now()))
}

fn is_unplanned(engine: &Engine, key: &ObjectKey) -> bool {
    let is_listing = engine.kinds.running(&key.kind).is_some_and(|kind| kind.is_listing());
    engine.board.memos.lock().report(key).is_none() && (is_listing || !engine.board.is_idle())
}
