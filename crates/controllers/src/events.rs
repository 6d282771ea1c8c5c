//! Which changes are worth a Kubernetes Event, and in what words.
//!
//! Each tells of a difference between what the host held and what muster has just stored there, so there is none at
//! rest or after a restart, and none says more than a status does.

use std::collections::BTreeMap;

use muster_api::{
    API_VERSION, CopyState, Displacement, HeldRemovals, MemberName, Propagation, PropagationSpec, PropagationStatus,
    ResourceRef,
};
use muster_index::Index;
use muster_plan::{placement::ResolvedPlacement, report::ignored_count};
use muster_runtime::events::{Notice, Recorder};

/// The most members that a message names.
const NAMED: usize = 5;

pub fn on_placement(recorder: &Recorder, placement: &ResolvedPlacement, notice: Notice) {
    let ResolvedPlacement { id, uid, .. } = placement;
    let kind = if id.is_cluster_wide() { "ClusterPlacement" } else { "Placement" };
    recorder.on_object([API_VERSION, kind, &id.namespace, &id.name, uid], notice);
}

/// Tells of a template on the Placement that governs it, or without one on the template itself.
pub fn on_template(recorder: &Recorder, index: &Index, spec: &PropagationSpec, notices: impl Iterator<Item = Notice>) {
    let ResourceRef { api_version, kind, namespace, name } = &spec.resource;
    for notice in notices {
        match spec.placement.as_ref().and_then(|it| index.placements.indexed(&it.into())) {
            Some((placement, _)) => on_placement(recorder, &placement, notice),
            None => recorder.on_object([api_version, kind, namespace, name, ""], notice),
        }
    }
}

/// The copies that have just failed, and those that have just met a conflict.
pub fn of_copies(
    propagation: &PropagationSpec,
    old: Option<&PropagationStatus>,
    new: &PropagationStatus,
) -> impl Iterator<Item = Notice> {
    let reasons = [(CopyState::Failed, "CopyFailed"), (CopyState::Conflict, "CopyConflict")];
    reasons.into_iter().filter_map(move |(state, reason)| {
        let was = |member: &MemberName| old.and_then(|old| old.cluster(member)).is_some_and(|it| it.state == state);
        let fresh: Vec<_> = new.clusters.iter().filter(|copy| copy.state == state && !was(&copy.name)).collect();
        let (cause, members) = (&fresh.first()?.message, list(fresh.iter().map(|copy| copy.name.to_string()))?);
        Some(Notice::warning(reason, format!("{} in {members}: {cause}", propagation.resource.key())))
    })
}

/// A failover, and replicas that leave some members for others. Scaling is neither.
pub fn of_shares(old: &PropagationSpec, new: &PropagationSpec) -> impl Iterator<Item = Notice> {
    let has_failed = |displaced| displaced == Some(Displacement::Failover);
    let failed = new.clusters.iter().filter(|entry| {
        has_failed(entry.displaced) && old.cluster(&entry.name).is_some_and(|old| !has_failed(old.displaced))
    });
    let failover = list(failed.map(|entry| entry.name.to_string()))
        .map(|members| Notice::warning("FailedOver", format!("{} fails over from {members}", new.resource.key())));
    failover.into_iter().chain(of_move(old, new))
}

/// A new replica count that autoscalers overrule. Zero stops their copies, and the count after it starts them.
pub fn of_scaling(old: &Propagation, new: &PropagationSpec) -> Option<Notice> {
    let (before, after) = (old.spec.replicas?.total, new.replicas?.total);
    let ignored = ignored_count(new, &old.status.as_ref()?.clusters).filter(|_| before > 0 && before != after)?;
    Some(Notice::warning("ReplicasIgnored", format!("{}: {ignored}", new.resource.key())))
}

fn of_move(old: &PropagationSpec, new: &PropagationSpec) -> Option<Notice> {
    let mut shares = BTreeMap::<&MemberName, [u32; 2]>::new();
    for (when, (propagation, replicas)) in [(old, old.replicas?), (new, new.replicas?)].into_iter().enumerate() {
        for entry in propagation.clusters.iter().filter(|entry| entry.leaving.is_none()) {
            shares.entry(&entry.name).or_default()[when] = entry.replicas.unwrap_or(replicas.total);
        }
    }
    let those = |ordering| {
        let changed = shares.iter().filter(|(_, [before, after])| after.cmp(before) == ordering);
        list(changed.map(|(member, [before, after])| format!("{member} ({before} to {after})")))
    };
    let (from, to) = (those(std::cmp::Ordering::Less)?, those(std::cmp::Ordering::Greater)?);
    Some(Notice::normal("ReplicasMoved", format!("{}: replicas move from {from} to {to}", new.resource.key())))
}

pub fn of_holds(member: &MemberName, old: Option<&HeldRemovals>, new: Option<&HeldRemovals>) -> Option<Notice> {
    let HeldRemovals { count, message } = new.filter(|_| old.is_none())?;
    Some(Notice::warning("RemovalsHeld", format!("{count} held until `muster approve --removals {member}`: {message}")))
}

/// `None` if there is nothing to list.
fn list(mut items: impl Iterator<Item = String>) -> Option<String> {
    let named = items.by_ref().take(NAMED).reduce(|list, item| format!("{list}, {item}"))?;
    Some(match items.count() {
        0 => named,
        others => format!("{named} and {others} more"),
    })
}

#[cfg(test)]
mod tests {
    use muster_api::{ClusterRecord, ReplicaRecord, Time};
    use serde_json::{from_value, json};

    use super::*;

    fn propagation(shares: &[u32]) -> PropagationSpec {
        let entry = |(index, share): (usize, &u32)| {
            ClusterRecord::new(format!("m{index}").as_str().into(), "", "", Time::default())
                .with(|it| it.replicas = Some(*share))
        };
        PropagationSpec {
            resource: from_value(json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})).unwrap(),
            replicas: Some(ReplicaRecord { total: shares.iter().sum(), divided: true, ..ReplicaRecord::default() }),
            clusters: shares.iter().enumerate().map(entry).collect(),
            ..PropagationSpec::default()
        }
    }

    fn messages(news: impl Iterator<Item = Notice>) -> Vec<String> {
        news.map(|news| news.message).collect()
    }

    #[test]
    fn a_move_and_a_failover_are_told_once_and_scaling_never() {
        let told = |old, new| messages(of_shares(old, new));
        let (even, larger, smaller, mut failed) =
            (propagation(&[2, 2]), propagation(&[3, 2, 1]), propagation(&[1]), propagation(&[0, 4]));
        failed.clusters[0].displaced = Some(Displacement::Failover);
        assert_eq!(
            told(&even, &failed),
            ["Deployment web fails over from m0", "Deployment web: replicas move from m0 (2 to 0) to m1 (2 to 4)"]
        );
        assert_eq!([told(&failed, &failed), told(&even, &larger), told(&even, &smaller)].concat(), [""; 0]);
    }

    #[test]
    fn copies_that_fail_together_make_one_short_event_and_a_new_message_makes_none() {
        let status = |failed: usize, message: &str| -> PropagationStatus {
            let copy = |index| json!({"name": format!("m{index}"), "state": "Failed", "message": message});
            from_value(json!({"clusters": (0..failed).map(copy).collect::<Vec<_>>()})).unwrap()
        };
        let told = |old, new| messages(of_copies(&propagation(&[]), Some(&old), &new));
        assert_eq!(told(status(1, "x"), status(9, "y")), ["Deployment web in m1, m2, m3, m4, m5 and 3 more: y"]);
        assert_eq!(told(status(2, "x"), status(2, "y")), [""; 0]);
    }
}
