//! Words for what a plan decided.

use muster_api::{ClusterRecord, Displacement, LeaveCause, MemberName, ObjectKey, ReplicaMode};
use muster_plan::{
    member::Member,
    output::{Plan, Verdict},
    placement::ResolvedPlacement,
};
use serde::Serialize;

use super::stage::Look;
use crate::engine::Engine;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MemberReason {
    pub name: MemberName,
    pub reason: String,
}

pub fn rejected(plan: &Plan) -> Vec<MemberReason> {
    plan.rejected.iter().map(|(name, why)| MemberReason { name: name.clone(), reason: why.to_string() }).collect()
}

/// Why the object is not simply placed.
pub fn verdict(plan: &Plan) -> Option<String> {
    Some(match &plan.verdict {
        Verdict::Placed => return None,
        Verdict::Waiting => "it waits to hear from every member".into(),
        Verdict::Refused(why) | Verdict::Unplaced(why) | Verdict::Frozen(why) => why.clone(),
        Verdict::Unneeded => "nothing brings it along any more".into(),
        Verdict::Deleted => "its template is gone".into(),
    })
}

/// Why `loser` does not govern what `winner` does.
pub fn outranked(winner: &ResolvedPlacement, loser: &ResolvedPlacement) -> String {
    let (won, lost) = (winner.rules.priority, loser.rules.priority);
    if loser.rank() < winner.rank() && !winner.enforced && !loser.id.is_cluster_wide() {
        "it does not name this kind, which its namespace's tenants may not write".into()
    } else if winner.enforced && !loser.enforced {
        "it is not enforced".into()
    } else if won != lost {
        format!("its priority {lost} is below {won}")
    } else if winner.id.is_cluster_wide() != loser.id.is_cluster_wide() {
        "at the same priority, a Placement beats a ClusterPlacement".into()
    } else {
        "at the same priority, the first name wins".into()
    }
}

/// Why the member has a copy, or is to have one.
pub fn chosen(engine: &Engine, key: &ObjectKey, look: &Look, member: &Member) -> String {
    let record = look.plan.propagation.as_ref();
    let entry = record.and_then(|record| record.cluster(&member.name));
    let rejection = look.plan.rejected.iter().find(|(name, _)| *name == member.name);
    if let Some(leaving) = entry.and_then(|entry| entry.leaving.as_ref()) {
        return match rejection.filter(|_| leaving.cause == LeaveCause::Deselected) {
            Some((_, why)) => format!("{}: {why}", leaving.cause),
            None => leaving.cause.to_string(),
        };
    }
    let placement = look.plan.placement.as_ref().and_then(|id| engine.placements.presence(id).present());
    let Some(placement) = placement.filter(|_| look.plan.verdict == Verdict::Placed && rejection.is_none()) else {
        return "its copy is kept as it is".into();
    };
    let choice = &placement.rules.clusters;
    let fits = choice.among.names(&member.name) && choice.among.selects(&member.labels);
    let on_standby = choice.standby.as_ref().is_some_and(|set| set.names(&member.name) && set.selects(&member.labels));
    if (record.is_some_and(|record| record.implied) || !(fits || on_standby))
        && let Some(user) = user_in(engine, key, &member.name)
    {
        return format!("{} {} refers to it there", user.kind.kind, user.name);
    }
    let selected = match (&choice.among.names, &choice.among.selector) {
        _ if on_standby => return "clusters.standby matches it".into(),
        _ if !fits => return "it keeps its place while it is suspended".into(),
        (Some(_), Some(_)) => "clusters.names lists it, and clusters.selector matches its labels",
        (Some(_), None) => "clusters.names lists it",
        (None, Some(_)) => "clusters.selector matches its labels",
        (None, None) => "every member is selected",
    };
    let picked = choice.count.map(|count| match &choice.spread_by {
        Some(label) => format!(", and it is among the {count} picked across {label}"),
        None => format!(", and it is among the {count} picked"),
    });
    let displaced = match entry.and_then(|entry| entry.displaced) {
        Some(Displacement::Drain) => ", but it is drained",
        Some(Displacement::Failover) => ", but it has failed over",
        None => "",
    };
    format!("{selected}{}{displaced}", picked.unwrap_or_default())
}

fn user_in(engine: &Engine, dependency: &ObjectKey, member: &MemberName) -> Option<ObjectKey> {
    let users = engine.records.needs().users(dependency);
    users.into_iter().find(|user| {
        engine.records.get(user).present().is_some_and(|record| {
            let mut needs = record.spec.dependencies.iter().filter(|it| it.key(&user.namespace) == *dependency);
            record.spec.cluster(member).is_some() && needs.any(|it| it.is_in(member))
        })
    })
}

/// What went into the member's share of divided replicas.
pub fn share(placement: &ResolvedPlacement, entry: &ClusterRecord) -> String {
    let rules = &placement.rules.replicas;
    let mut terms = Vec::new();
    match rules.preferences.get(&*entry.name).or_else(|| rules.preferences.get("*")) {
        None if !rules.preferences.is_empty() => terms.push("not in replicas.preferences".to_owned()),
        given => {
            let given = given.copied().unwrap_or_default();
            let by_room = if rules.mode == ReplicaMode::Capacity { " × its room" } else { "" };
            terms.push(format!("weight {}{by_room}", given.weight.unwrap_or(1)));
            terms.extend((given.min > 0).then(|| format!("min {}", given.min)));
            terms.extend(given.max.map(|max| format!("max {max}")));
        }
    }
    terms.extend(entry.limit.map(|limit| format!("room for {}", limit.replicas)));
    terms.extend(entry.carried.map(|size| format!("took over {size} from an autoscaled copy")));
    terms.join(", ")
}
