//! Reads from the members' caches what is known of one object in each.

use std::{cell::LazyCell, time::Duration};

use muster_api::{CopyState, ObjectKey, Presence, PropagationStatus, ReplicaMode, Time};
use muster_plan::{
    capacity::PodShape,
    input::{ExistingObject, Fit, MemberObservation, ObservedCapacity, ObservedCopy, RemovalDecision},
    kinds::{Sizing, kind_rules},
    member::{Member, Reach},
};
use muster_runtime::{
    informer::{CacheStatus, Name},
    lane::Slot,
};
use tokio::time::Instant;

use super::gather::Gathered;
use crate::engine::{
    Engine,
    ledger::Holdings,
    memo::{Note, Notes},
    pressure::Outlook,
};

/// How long a first division waits for a member that has not been heard from.
const PATIENCE: Duration = Duration::from_secs(5);

/// `slots` is in the order of the members, and so is the result.
pub fn sites<'a>(
    engine: &Engine,
    key: &ObjectKey,
    gathered: &'a Gathered,
    slots: &[Slot],
    notes: &Notes,
    last: Option<&'a PropagationStatus>,
) -> Vec<MemberObservation<'a>> {
    let template = gathered.source.template.clone().present();
    let is_scaled = gathered.kind.reader.replicas_at().is_some();
    let mode = gathered
        .source
        .winner
        .as_ref()
        .filter(|_| is_scaled || kind_rules(&key.kind).sizing == Sizing::Job)
        .map_or(ReplicaMode::Duplicate, |it| it.rules.replicas.mode);
    let shape = LazyCell::new(|| {
        let at = kind_rules(&key.kind).pod_spec.unwrap_or("/spec/template/spec");
        template.as_ref()?.content.manifest().pointer(at).map(PodShape::read)
    });
    let (now, clock) = (Instant::now(), Time::now());
    let site = |(member, slot): (&'a std::sync::Arc<Member>, &Slot)| {
        let note = notes.get(&member.name);
        let last = last.and_then(|status| status.cluster(&member.name));
        let mut seen = seen(engine, key, gathered, member, note);
        if let ObservedCopy::Absent(existing @ ExistingObject::Unchecked) = &mut seen
            && last.is_some_and(|last| last.state == CopyState::Conflict)
        {
            *existing = ExistingObject::Suspected;
        }
        let autoscaled = if is_scaled { engine.autoscalers.target(&member.name, key) } else { Ok(None) };
        if autoscaled == Err(CacheStatus::Listing) && matches!(seen, ObservedCopy::Managed(_) | ObservedCopy::Absent(_))
        {
            seen = listing(engine, gathered, member);
        }
        let by_room = mode == ReplicaMode::Capacity
            && gathered.source.winner.as_ref().is_some_and(|winner| {
                winner.rules.clusters.among.names(&member.name) && winner.rules.clusters.among.selects(&member.labels)
            });
        let outlook = if mode == ReplicaMode::Duplicate {
            Outlook::Unknown
        } else {
            engine.pressures.outlook(&member.name, by_room)
        };
        let resource = || gathered.kind.copies().informer.member(&member.name)?.resource();
        let is_unreported = matches!(&seen, ObservedCopy::Managed(copy) if copy.live.unreported_since.is_some());
        MemberObservation {
            serves_status: is_unreported && resource().is_some_and(|resource| resource.has_subresource("status")),
            member,
            observed: seen,
            busy: matches!(slot, Slot::Running) || note.is_some_and(|note| note.unsure_until.is_some()),
            removal: gate(engine, member, key, now, clock),
            holds: note.and_then(|note| note.holds.clone()),
            autoscaled: autoscaled.as_ref().ok().map(Option::is_some),
            ceiling: autoscaled.ok().flatten().and_then(|autoscaler| autoscaler.ceiling),
            capacity: match outlook {
                Outlook::Unknown => ObservedCapacity::Unknown,
                Outlook::Listing => ObservedCapacity::Listing,
                Outlook::Known(survey) => {
                    let starved_since = note.and_then(|note| note.starved_since);
                    ObservedCapacity::Known(Fit { starved_since, ..survey.fit(key, shape.as_ref()) })
                }
            },
            last,
        }
    };
    gathered.members.iter().zip(slots).map(site).collect()
}

pub fn holdings(engine: &Engine, member: &Member) -> Holdings {
    Holdings { copies: engine.records.copies_in(&member.name), has_tenants: member.spec.impersonate.is_some() }
}

/// While the host is being listed, it is not yet known how many copies are leaving.
fn gate(engine: &Engine, member: &Member, key: &ObjectKey, now: Instant, clock: Time) -> RemovalDecision {
    let stored = || {
        let cluster = engine.roster.clusters().get(&Name::new("", &member.name)).present()?;
        cluster.status.as_ref()?.recent_removals.clone()
    };
    let holdings = holdings(engine, member);
    let gate = {
        let mut ledger = engine.board.ledger.lock();
        ledger.restore(&member.name, stored, now, clock);
        ledger.gate(&member.name, key, holdings, now)
    };
    let is_early = gate == RemovalDecision::Open && engine.kinds.all_running().iter().any(|kind| kind.is_listing());
    if is_early { RemovalDecision::Settling } else { gate }
}

fn seen(engine: &Engine, key: &ObjectKey, gathered: &Gathered, member: &Member, note: Option<&Note>) -> ObservedCopy {
    let Some(store) = gathered.kind.copies().informer.member(&member.name) else {
        return listing(engine, gathered, member);
    };
    match store.get(&key.into()) {
        Presence::Present(copy) => ObservedCopy::Managed(copy),
        Presence::Absent => ObservedCopy::Absent(note.map(|note| note.existing.clone()).unwrap_or_default()),
        Presence::Unknown(reason) => match store.status() {
            CacheStatus::NotServed => ObservedCopy::NotServed,
            CacheStatus::Failing { reason, refused } => ObservedCopy::Failing { reason, refused },
            CacheStatus::Synced if matches!(store.get(&key.into()), Presence::Unknown(_)) => {
                ObservedCopy::Failing { reason, refused: true }
            }
            CacheStatus::Listing | CacheStatus::Synced => listing(engine, gathered, member),
        },
    }
}

fn listing(engine: &Engine, gathered: &Gathered, member: &Member) -> ObservedCopy {
    let is_new = matches!(member.link.reach, Reach::Ready { since } if Time::now().since(since) < PATIENCE);
    ObservedCopy::Listing { patient: is_new || gathered.kind.copies().started.max(engine.started).elapsed() < PATIENCE }
}
