//! How each member's copies of one policy are doing, as their last plans found.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{CopyState, MemberName, ObjectKey};
use muster_plan::{
    health::Health,
    output::Verdict,
    policy::Policy,
    rollout::{Staging, Vitality},
};
use tokio::time::Instant;

use crate::{
    engine::{Engine, board::Reportable, memo::Report},
    sync::selection::selection,
};

/// A refusal may pass, as when an object arrives just ahead of its CRD. One that lasts this long is a failure.
const LASTING: Duration = Duration::from_secs(20);

/// The reports of the policy's objects. `None` until each has been planned with this assignment of revisions.
fn reports(engine: &Engine, policy: &Policy, staging: &Staging) -> Option<Vec<(ObjectKey, Arc<Report>)>> {
    let (selected, (_, epoch)) = (selection(engine, policy).templates, engine.policies.get(&policy.id)?);
    let needed = engine.records.needs().dependencies(Some(&policy.id));
    let memos = engine.board.memos.lock();
    let is_planned = |key| memos.report(key).is_some_and(|report| report.epoch >= epoch);
    let is_awaited = |key| memos.report(key).is_none() && engine.board.keys.is_active(key);
    if !selected.iter().all(|(key, _)| is_planned(key)) || needed.iter().any(is_awaited) {
        return None;
    }
    let own =
        memos.under(&Reportable::Policy(policy.id.clone())).filter_map(|key| Some((key.clone(), memos.report(key)?)));
    let own: Vec<_> = own.collect();
    own.iter().all(|(_, report)| report.staging.is_none_or(|it| it == staging.signature)).then_some(own)
}

/// Whether every copy is as its template says already. `None` while that is not known.
pub fn is_in_place(engine: &Engine, policy: &Policy, staging: &Staging) -> Option<bool> {
    let reports = reports(engine, policy, staging)?;
    let mut copies = reports.iter().flat_map(|(_, report)| &report.copies).peekable();
    if copies.clone().any(|copy| copy.provisional) && staging.revisions.is_empty() {
        return None;
    }
    Some(
        copies.peek().is_some()
            && copies.all(|copy| !copy.behind)
            && reports.iter().all(|(_, it)| it.copies.iter().any(|copy| copy.current)),
    )
}

/// `refusing` carries over from call to call.
pub fn of(
    engine: &Engine,
    policy: &Policy,
    staging: &Staging,
    refusing: &mut HashMap<MemberName, Instant>,
) -> Option<HashMap<MemberName, Vitality>> {
    let mut all = HashMap::<MemberName, Vitality>::new();
    let reports = reports(engine, policy, staging)?;
    let earlier = std::mem::take(refusing);
    for (key, report) in reports {
        for (status, sighting) in report.status.clusters.iter().zip(&report.copies) {
            let why = || format!("{key}: {}", if status.message.is_empty() { "not ready" } else { &status.message });
            let vitality = match (&report.verdict, status.state) {
                (Verdict::Unplaced(_) | Verdict::Unneeded, _) => continue,
                (_, CopyState::Unreachable) => Vitality::Unreachable,
                (_, CopyState::Suspended) => Vitality::Suspended,
                (Verdict::Frozen(_) | Verdict::Waiting, _) => Vitality::Unknown,
                (Verdict::Refused(why), _) => Vitality::Progressing(format!("{key}: {why}")),
                _ if sighting.provisional => Vitality::Unknown,
                // Removals have their own pace, and a member that only has those is not part of the rollout.
                (_, CopyState::Removing | CopyState::Held) => continue,
                (_, CopyState::Ready | CopyState::Completed) => Vitality::Ready,
                (_, CopyState::Failed) => {
                    let since = *refusing
                        .entry(status.name.clone())
                        .or_insert(*earlier.get(&status.name).unwrap_or(&Instant::now()));
                    let has_failed = sighting.current
                        && sighting.copy.as_ref().is_none_or(|it| it.live.vitals.health == Health::Failed);
                    if has_failed || since.elapsed() >= LASTING {
                        Vitality::Failed(why())
                    } else {
                        Vitality::Progressing(why())
                    }
                }
                _ => Vitality::Progressing(why()),
            };
            let worst = all.entry(status.name.clone()).or_insert(Vitality::Ready);
            if severity(&vitality) > severity(worst) {
                *worst = vitality;
            }
        }
    }
    Some(all)
}

fn severity(vitality: &Vitality) -> u8 {
    match vitality {
        Vitality::Ready => 0,
        Vitality::Progressing(_) => 1,
        Vitality::Unknown => 2,
        Vitality::Failed(_) => 3,
        Vitality::Unreachable => 4,
        Vitality::Suspended => 5,
    }
}
