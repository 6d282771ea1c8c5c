//! Which changes of what is stored are worth an event, and in what words.

use std::collections::BTreeMap;

use muster_api::{
    Condition, Conditions, CopyState, Displacement, HeldRemovals, MemberName, Propagation, PropagationSpec,
    PropagationStatus,
};
use muster_plan::report::ignored_count;

/// The most members that a message names.
const NAMED: usize = 5;

pub struct News {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

fn warning(reason: &str, message: String) -> News {
    News { is_warning: true, reason: reason.to_owned(), message }
}

fn normal(reason: &str, message: String) -> News {
    News { is_warning: false, ..warning(reason, message) }
}

/// The copies that have just failed, and those that have just met a conflict.
pub fn of_copies(
    record: &PropagationSpec,
    old: Option<&PropagationStatus>,
    new: &PropagationStatus,
) -> impl Iterator<Item = News> {
    [(CopyState::Failed, "CopyFailed"), (CopyState::Conflict, "CopyConflict")].into_iter().filter_map(
        move |(state, reason)| {
            let was = |member: &MemberName| {
                old.iter().flat_map(|old| &old.clusters).any(|it| it.state == state && it.name == *member)
            };
            let fresh: Vec<_> = new.clusters.iter().filter(|copy| copy.state == state && !was(&copy.name)).collect();
            let (cause, members) = (&fresh.first()?.message, list(fresh.iter().map(|copy| copy.name.to_string()))?);
            Some(warning(reason, format!("{} in {members}: {cause}", record.resource.key())))
        },
    )
}

/// A failover, and replicas that leave some members for others. Scaling is neither.
pub fn of_shares(old: &PropagationSpec, new: &PropagationSpec) -> impl Iterator<Item = News> {
    let has_failed = |displaced| displaced == Some(Displacement::Failover);
    let failed = new.clusters.iter().filter(|entry| {
        has_failed(entry.displaced) && old.cluster(&entry.name).is_some_and(|old| !has_failed(old.displaced))
    });
    let failover = list(failed.map(|entry| entry.name.to_string()))
        .map(|members| warning("FailedOver", format!("{} fails over from {members}", new.resource.key())));
    failover.into_iter().chain(of_move(old, new))
}

/// A new replica count that autoscalers overrule. Zero stops their copies, and the count after it starts them.
pub fn of_scaling(old: &Propagation, new: &PropagationSpec) -> Option<News> {
    let (before, after) = (old.spec.replicas?.total, new.replicas?.total);
    let ignored = ignored_count(new, &old.status.as_ref()?.clusters).filter(|_| before > 0 && before != after)?;
    Some(warning("ReplicasIgnored", format!("{}: {ignored}", new.resource.key())))
}

fn of_move(old: &PropagationSpec, new: &PropagationSpec) -> Option<News> {
    let mut shares = BTreeMap::<&MemberName, [u32; 2]>::new();
    for (when, (record, replicas)) in [(old, old.replicas?), (new, new.replicas?)].into_iter().enumerate() {
        for entry in record.clusters.iter().filter(|entry| entry.leaving.is_none()) {
            shares.entry(&entry.name).or_default()[when] = entry.replicas.unwrap_or(replicas.total);
        }
    }
    let those = |ordering| {
        let changed = shares.iter().filter(|(_, [before, after])| after.cmp(before) == ordering);
        list(changed.map(|(member, [before, after])| format!("{member} ({before} to {after})")))
    };
    let (from, to) = (those(std::cmp::Ordering::Less)?, those(std::cmp::Ordering::Greater)?);
    Some(normal("ReplicasMoved", format!("{}: replicas move from {from} to {to}", new.resource.key())))
}

/// A new member that is ready is no news.
pub fn of_readiness(old: &Conditions, new: &Conditions) -> Option<News> {
    let ready = new.get(Condition::READY)?;
    match (old.get(Condition::READY).is_none_or(Condition::holds), ready.holds()) {
        (true, false) => Some(warning("MemberNotReady", format!("{}: {}", ready.reason, ready.message))),
        (false, true) => Some(normal("MemberReady", ready.message.clone())),
        _ => None,
    }
}

pub fn of_holds(member: &MemberName, old: Option<&HeldRemovals>, new: Option<&HeldRemovals>) -> Option<News> {
    let HeldRemovals { count, message } = new.filter(|_| old.is_none())?;
    Some(warning("RemovalsHeld", format!("{count} held until `muster approve --removals {member}`: {message}")))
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

    fn record(shares: &[u32]) -> PropagationSpec {
        let entry = |(index, share): (usize, &u32)| ClusterRecord {
            replicas: Some(*share),
            ..ClusterRecord::new(format!("m{index}").as_str().into(), "", "", Time::default())
        };
        PropagationSpec {
            resource: from_value(json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})).unwrap(),
            replicas: Some(ReplicaRecord { total: shares.iter().sum(), divided: true, ..ReplicaRecord::default() }),
            clusters: shares.iter().enumerate().map(entry).collect(),
            ..PropagationSpec::default()
        }
    }

    fn messages(news: impl Iterator<Item = News>) -> Vec<String> {
        news.map(|news| news.message).collect()
    }

    #[test]
    fn a_move_and_a_failover_are_told_once_and_scaling_never() {
        let told = |old, new| messages(of_shares(old, new));
        let (even, larger, smaller, mut failed) = (record(&[2, 2]), record(&[3, 2, 1]), record(&[1]), record(&[0, 4]));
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
        let told = |old, new| messages(of_copies(&record(&[]), Some(&old), &new));
        assert_eq!(told(status(1, "x"), status(9, "y")), ["Deployment web in m1, m2, m3, m4, m5 and 3 more: y"]);
        assert_eq!(told(status(2, "x"), status(2, "y")), [""; 0]);
    }
}
