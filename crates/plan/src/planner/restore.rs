//! A Propagation from a backup. It, its template and its MemberClusters have new UIDs, and they arrive in any order.
//!
//! A backup is older than the members, so where a copy runs, and at what size, is read from them. Only what they cannot
//! tell is taken from its entries: how a Job ended, a StatefulSet's ordinals, and which dependencies are to stay.

use std::time::Duration;

use muster_api::{ClusterRecord, Presence, Propagation, PropagationSpec, Time};

use super::{
    context::{Placed, PlanContext},
    stages::Assignment,
};
use crate::{
    identity::RESTORE_WAIT,
    input::Input,
    kinds::{Sizing, kind_rules},
    output::Verdict,
};

/// For how long after a backup's first object a new Placement may be one of the rest.
const LONGEST_RESTORE: Duration = Duration::from_secs(3600);
/// How long such a Placement's Jobs wait for their Propagations, which a tool that goes by the alphabet brings later.
const JOB_GRACE: Duration = Duration::from_secs(30);

/// The Propagation with its entries marked as restored, if this is the first plan since it came from a backup.
pub fn recognise(input: &Input) -> Option<PropagationSpec> {
    let propagation = input.propagation.filter(|propagation| is_from_backup(input, propagation))?;
    let mut spec =
        PropagationSpec { restored: true, uid: propagation.metadata.uid.clone()?, ..propagation.spec.clone() };
    let is_job = kind_rules(&input.key.kind).sizing == Sizing::Job;
    for entry in spec.clusters.iter_mut().filter(|entry| is_job || !has_member(input, entry)) {
        // A backup is never a reason to delete.
        (entry.restored, entry.uids_mut().membership, entry.leaving) = (true, "".into(), None);
    }
    Some(spec)
}

/// Most Propagations are written once, and cannot hold their own UID. Those tell by the host or the CRD that they name.
fn is_from_backup(input: &Input, propagation: &Propagation) -> bool {
    let spec = &propagation.spec;
    if !spec.uid.is_empty() {
        return propagation.metadata.uid.as_ref() != Some(&spec.uid);
    }
    let other_host = input.identity.own.zip(spec.host.parse().ok()).is_some_and(|(own, host)| own != host);
    let other_crd = (spec.placement.as_ref().zip(input.placements.as_ref().ok()))
        .is_some_and(|(placement, placements)| placement.definition != placements.definition(&placement.namespace));
    other_host || (other_crd && !spec.clusters.iter().any(|entry| has_member(input, entry)))
}

fn has_member(input: &Input, entry: &ClusterRecord) -> bool {
    input.members.iter().any(|it| entry.uids.membership.is(&it.member.uid))
}

/// Whether what the backup remembers may still be needed.
pub fn is_awaited(cx: &PlanContext, spec: &PropagationSpec) -> bool {
    let created = cx.input.propagation.and_then(|propagation| propagation.metadata.creation_timestamp.as_ref());
    let lacks_only_placement = spec.restored && !matches!(cx.input.template, Presence::Absent);
    lacks_only_placement || created.is_none_or(|created| !cx.is_past(Time(created.0).after(RESTORE_WAIT)))
}

/// The entries that no member has taken over, and that stay as they are for a later plan.
pub fn waiting_entries(
    cx: &PlanContext,
    members: &mut [Assignment],
    spec: &PropagationSpec,
    verdict: &Verdict,
) -> Vec<ClusterRecord> {
    for member in members.iter_mut().filter(|it| it.entry.restored) {
        let is_seen = member.is_known() && !member.is_other_hosts();
        member.set_recorded(member.recorded && (is_seen || member.old.is_some() || member.entry.leaving.is_some()));
        let is_taken_back = member.ours().map_or(!member.may_have_run, |copy| copy.written_under(cx.propagation_uid()));
        member.entry_mut().restored = !(is_seen && is_taken_back && *verdict == Verdict::Placed);
    }
    let vouches_for_unmarked = cx.input.identity.own.is_some() && spec.host.is_empty();
    let by_name = std::cell::LazyCell::new(|| {
        std::collections::HashMap::<_, _>::from_iter(members.iter().map(|it| (it.name(), it)))
    });
    let waits = |entry: &&ClusterRecord| {
        // Until the Placements can be read, a backup cannot be told from a member that was unjoined.
        if !entry.restored && cx.input.placements.is_ok() {
            return false;
        }
        let tells = entry.ordinal.is_some() || entry.orphan || entry.kept || !entry.run.is_empty();
        let is_over = *verdict == Verdict::Deleted && !spec.restored;
        let member = by_name.get(&entry.name);
        match member {
            _ if is_over || !(tells || vouches_for_unmarked) => false,
            Some(member) if member.recorded || member.old.is_some() || member.cluster.spec.leave.is_some() => false,
            Some(member) if member.is_selected() || !member.is_known() => true,
            Some(member) if *verdict == Verdict::Placed && !spec.restored && member.is_empty() => false,
            _ => is_awaited(cx, spec),
        }
    };
    cx.old_entries().filter(waits).cloned().collect()
}

/// Adds the waiting entries. A Job's Propagation gains its own UID with its next change, which costs no further write.
pub fn finish(cx: &PlanContext, waiting: Vec<ClusterRecord>, spec: &mut PropagationSpec) {
    if !waiting.is_empty() {
        spec.clusters.extend(waiting);
        spec.clusters.sort_by(|a, b| a.name.cmp(&b.name));
    }
    let can_tell = cx.input.placements.is_ok();
    if cx.kind_rules.sizing == Sizing::Job && can_tell && cx.old.is_some_and(|old| old != spec) {
        cx.propagation_uid().clone_into(&mut spec.uid);
    }
}

/// Keeps a Job from being placed while a part of it may still be on its way.
pub fn check_job<'a>(cx: &PlanContext, placed: Placed<'a>) -> Result<Placed<'a>, Verdict> {
    let came_with_backup =
        |created: &Time| cx.input.identity.restored_at.is_some_and(|at| created.since(at) < LONGEST_RESTORE);
    match (cx.old, placed.placement.created.filter(came_with_backup)) {
        _ if cx.kind_rules.sizing != Sizing::Job => Ok(placed),
        // Its restored revision has it and the host has not, which must not be rolled out as a deletion.
        (Some(old), _) if old.restored && placed.is_remnant => Err(Verdict::Deleted),
        (None, Some(created)) if !cx.is_past(created.after(JOB_GRACE)) => {
            let why = "the host is being restored, and a Propagation that says that this Job has run may still come";
            Err(Verdict::Frozen(why.into()))
        }
        _ => Ok(placed),
    }
}
