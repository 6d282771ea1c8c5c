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
    engine::{Engine, board::Reportable, flaws::flaws, policies::name_of},
    sync::sweep::selection,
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
    let selection = selection(engine, policy);
    if selection.partial {
        return None;
    }
    can_plan &= selection.flaws.iter().all(|flaw| flaw.reason != "Frozen");
    problems.extend(selection.flaws);

    let memos = engine.board.memos.lock();
    let selected: Vec<_> = selection.templates.iter().map(|(key, _)| memos.report(key)).collect();
    let former = memos.under(&policy.id).filter_map(|key| Some((key, memos.report(key)?)));
    let deleted: Vec<(ObjectKey, _)> =
        former.filter(|(_, it)| it.verdict == Verdict::Deleted).map(|(key, it)| (key.clone(), it)).collect();
    drop(memos);

    let mut tally = Tally::default();
    for ((key, template), report) in selection.templates.iter().zip(selected) {
        let Some(report) = report.filter(|report| report.epoch >= epoch && report.template == template.uid) else {
            if can_plan {
                return None;
            }
            continue;
        };
        if report.policy.as_ref() != Some(&policy.id) {
            tally.outranked();
            continue;
        }
        tally.governs(key, &report.api_version, &report.status);
        if let Some(writer) = template.host.status_writer.as_ref().filter(|_| adapter(&key.kind).pod_spec.is_some()) {
            tally.runs_in_host(key, writer);
        }
    }
    deleted.iter().for_each(|(key, report)| tally.governed(key, &report.api_version, &report.status));
    Some(tally.finish(policy, &problems, Time::now()))
}
