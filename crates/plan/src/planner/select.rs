//! The first stage: decides which members are selected, and which of them should give up their work.

use std::{collections::BTreeMap, time::Duration};

use muster_api::{ConflictPolicy, Displacement, LeaveCause, PropagationSpec, ReplicaMode, TaintEffect, Time};

use super::{
    context::{Placed, PlanContext},
    dependencies::{hold_on_users, note_needs},
    jobs, staged,
    stages::{Assignment, Role, Selection, Stop, Wanted},
};
use crate::{
    kinds::Sizing,
    member::{Outage, Reach},
    output::{Rejection, Step, Verdict},
    pick::{Candidate, pick},
    tenants::Access,
    tunnel::lost_alone_since,
};

const FAILOVER_AFTER: Duration = Duration::from_secs(300);
/// When it is muster that was cut off, the members return one by one. The first must not be given the others' work.
const RETURN_GRACE: Duration = Duration::from_secs(30);

/// Every member, with what the objects that refer to the template need of it.
pub fn undecided<'a>(cx: &PlanContext<'a>, placed: Option<Placed<'a>>) -> impl Iterator<Item = Selection<'a>> {
    cx.input.members.iter().map(move |observed| note_needs(cx, placed, Selection::new(cx, observed)))
}

/// Every member, with its revision and, for a Job, its run.
pub fn candidates<'a>(cx: &PlanContext<'a>, placed: Placed<'a>, spec: &PropagationSpec) -> Vec<Selection<'a>> {
    let pinned = undecided(cx, Some(placed)).map(|it| Selection { pin: staged::pin(cx, placed, it.name()), ..it });
    let mut members: Vec<_> = pinned.collect();
    if cx.kind_rules.sizing == Sizing::Job {
        jobs::restart(cx, placed, spec, &mut members);
    }
    members
}

pub fn select<'a>(
    cx: &PlanContext,
    placed: Placed,
    mut members: Vec<Selection<'a>>,
) -> Result<Vec<Selection<'a>>, Stop<'a>> {
    match give_roles(cx, placed, &mut members) {
        Ok(()) => Ok(members),
        Err(verdict) => Err(Stop::new(verdict, members)),
    }
}

fn give_roles(cx: &PlanContext, placed: Placed, members: &mut [Selection]) -> Result<(), Verdict> {
    let rules = &placed.placement.rules;
    // The host lets only someone who may write every kind give Adopt to `kind: "*"`.
    let may_adopt = placed.access >= Access::Write || (cx.input.holder.is_none() && !placed.is_remnant);
    for member in members.iter_mut() {
        member.adopts =
            (rules.conflict == ConflictPolicy::Adopt && may_adopt) || (placed.is_remnant && member.was_released());
        member.role = role(cx, placed, member);
    }
    let has_own = members.iter().any(|it| it.role == Role::Active);
    if !has_own && members.iter().all(|it| it.wanted != Wanted::Follows) {
        let but = if members.iter().any(|it| it.role == Role::Standby) { " but its standby" } else { "" };
        return Err(Verdict::Unplaced(format!("{} selects no member{but}", placed.placement.id)));
    }
    for member in members.iter_mut().filter(|it| it.is_suspended() && it.is_incumbent()) {
        if matches!(&member.role, Role::Out(rejection) if *rejection != Rejection::Leaving) {
            member.role = Role::Active;
        }
    }
    mark_lost(cx, placed, members);
    if let Some(count) = rules.clusters.count.filter(|_| has_own) {
        keep_picks(cx, placed, count as usize, members)?;
    }
    // Under a Placement that selects no member, a copy is kept when nothing refers to it any more.
    let may_leave = has_own || placed.implied;
    members.iter_mut().filter(|it| !may_leave || hold_on_users(cx, it).is_none()).for_each(follow);
    for member in members.iter_mut().filter(|it| it.is_selected()) {
        let cluster = member.cluster;
        member.recorded |= cluster.is_ready() && !member.is_suspended() && !rules.suspend;
        member.entry.leaving = None;
        if member.is_vacated() {
            member.entry.replicas = None;
        }
        member.entry.displaced = if let Role::Lost(cause) = member.role { Some(cause) } else { None };
        if cluster.is_ready() && !member.entry.uids.id.is(&cluster.link.id) {
            member.entry.uids_mut().id = cluster.link.id.as_str().into();
        }
    }
    Ok(())
}

/// A dependency goes, and stays, wherever something refers to it, if the member admits it at all.
fn follow(member: &mut Selection) {
    use Rejection::{Labels, NotNamed, NotNeeded, NotPicked, Tainted};
    if matches!(member.role, Role::Out(NotNamed | Labels | Tainted(_) | NotPicked | NotNeeded)) {
        match member.wanted {
            Wanted::Follows => member.role = Role::Active,
            Wanted::Kept if member.old.is_some() => member.role = Role::Kept,
            Wanted::Kept | Wanted::No => {}
        }
    }
}

fn role(cx: &PlanContext, placed: Placed, member: &Selection) -> Role {
    let (cluster, choice) = (member.cluster, &placed.placement.rules.clusters);
    let admitted = cluster.admits(cx.subject(placed.template).home_labels.filter(|_| cx.input.key.home().is_some()));
    let standby = choice.standby.as_ref().is_some_and(|set| cluster.is_in(set));
    let is_there = member.old.is_some() || member.ours().is_some();
    Role::Out(match (&cluster.link.twin_of, member.untolerated(placed)) {
        _ if cluster.spec.leave.is_some() => Rejection::Leaving,
        _ if cluster.link.is_host => Rejection::Host,
        (Some(other), _) if member.old.is_none() => Rejection::Twin(other.clone()),
        _ if !admitted => Rejection::Namespace,
        _ if placed.implied => Rejection::NotNeeded,
        _ if !standby && !choice.among.names(&cluster.name) => Rejection::NotNamed,
        _ if !standby && !choice.among.selects(&cluster.labels) => Rejection::Labels,
        (_, Some(taint)) if !is_there => Rejection::Tainted(taint.clone()),
        _ if standby && cx.kind_rules.sizing == Sizing::Job => Rejection::JobInStandby,
        _ => return if standby { Role::Standby } else { Role::Active },
    })
}

/// Traffic goes to the members that are not being drained, and to those on standby only while none of them can take it.
pub fn direct_traffic(placed: Placed, members: &[Assignment], steps: &mut [Option<Step>]) {
    let takes = |member: &Selection, role: &Role| {
        member.role == *role && member.untolerated(placed).is_none_or(|taint| taint.effect != TaintEffect::NoExecute)
    };
    let is_up = |member: &Selection| !matches!(member.cluster.link.reach, Reach::Down { .. });
    let role =
        if members.iter().any(|it| takes(it, &Role::Active) && is_up(it)) { Role::Active } else { Role::Standby };
    for (member, step) in members.iter().zip(steps) {
        step.iter_mut().for_each(|step| step.serves = takes(member, &role));
    }
}

fn failover_after(cx: &PlanContext, placed: Placed) -> Option<Duration> {
    match placed.placement.rules.failover {
        Some(failover) if failover.enabled == Some(false) => None,
        Some(failover) => Some(failover.after.map_or(FAILOVER_AFTER, |after| after.0)),
        None => (cx.kind_rules.fails_over && !placed.template.mounts_claim).then_some(FAILOVER_AFTER),
    }
}

fn mark_lost(cx: &PlanContext, placed: Placed, members: &mut [Selection]) {
    let rules = &placed.placement.rules;
    let divided = rules.replicas.mode != ReplicaMode::Duplicate && placed.template.count.is_some();
    let movable = divided || (rules.clusters.count.is_some() && cx.is_workload(placed.template));
    // A duplicate that is everywhere already has nowhere to go.
    let can_fail_over = divided || rules.clusters.count.is_some() || rules.clusters.standby.is_some();
    let after = failover_after(cx, placed).filter(|_| can_fail_over);
    let steady_since = (members.iter().filter(|it| it.is_selected() && it.is_usable()))
        .filter_map(|it| if let Reach::Ready { since } = it.cluster.link.reach { Some(since) } else { None })
        .min();
    let has_lasted = |since: Time, after: Duration| {
        cx.is_past(since.after(after))
            && steady_since.is_some_and(|steady| cx.is_past(steady.after(after.min(RETURN_GRACE))))
    };
    let mut lost_alone = BTreeMap::new();
    for member in members.iter_mut().filter(|it| it.role == Role::Active && !it.is_suspended()) {
        let was_failed = member.old.is_some_and(|old| old.displaced == Some(Displacement::Failover));
        let failed = after.is_some_and(|after| match member.cluster.link.reach {
            _ if was_failed => !member.is_known(),
            Reach::Down { since, outage: Outage::Unreachable, .. } => has_lasted(since, after),
            Reach::Down { since, outage: Outage::Disconnected { settles }, .. } if rules.failover.is_some() => {
                let all = cx.input.members.iter().map(|it| it.member);
                let alone = lost_alone.entry(since).or_insert_with(|| lost_alone_since(since, all));
                alone.is_some_and(|since| has_lasted(since, after.max(settles)))
            }
            _ => false,
        });
        if movable && member.untolerated(placed).is_some_and(|taint| taint.effect == TaintEffect::NoExecute) {
            member.role = Role::Lost(Displacement::Drain);
        } else if failed {
            member.role = Role::Lost(Displacement::Failover);
        }
    }
}

/// Narrows the selection to `count` members. The objects of one Placement pick alike, so that they stay together.
fn keep_picks(cx: &PlanContext, placed: Placed, count: usize, members: &mut [Selection]) -> Result<(), Verdict> {
    let rules = &placed.placement.rules;
    let related = cx.input.related.picks.iter().find(|(id, _)| *id == placed.placement.id).map(|(_, picks)| picks);
    let mut pool: Vec<_> = members.iter_mut().filter(|it| matches!(it.role, Role::Active | Role::Lost(_))).collect();
    let in_use = |picks: &&std::collections::BTreeSet<_>| pool.iter().any(|it| picks.contains(it.name()));
    let workloads = related.map(|picks| &picks.workloads).filter(in_use);
    let others = related.map(|picks| &picks.others).filter(in_use);
    if let Some(workloads) = workloads.filter(|_| !cx.is_workload(placed.template) || cx.is_hook(placed.template)) {
        pool.iter_mut().filter(|it| !workloads.contains(it.name())).for_each(|it| unpick(it));
        return Ok(());
    }

    let may_return = |member: &Selection| {
        member.old.is_some_and(|old| match (old.displaced, &old.leaving) {
            (Some(Displacement::Drain), _) => member.untolerated(placed).is_none(),
            (Some(Displacement::Failover), _) => rules.replicas.rebalance,
            (None, leaving) => leaving.as_ref().is_some_and(|leaving| leaving.cause == LeaveCause::Deselected),
        })
    };
    let returns = |it: &Selection| may_return(it) && it.is_usable();
    // An adoption starts from the members that have the object.
    let is_first = pool.iter().all(|it| it.old.is_none());
    if is_first && pool.iter().any(|it| it.is_uninspected()) {
        return Err(Verdict::Waiting);
    }
    let has_it = |it: &Selection| it.ours().is_some() || (is_first && it.live().is_some());
    let holds = |it: &Selection| it.is_incumbent() || (it.old.is_none() && has_it(it));
    let active = |index: &usize| pool[*index].role == Role::Active;
    let mut holders: Vec<_> =
        (0..pool.len()).filter(active).filter(|i| holds(pool[*i]) && !returns(pool[*i])).collect();
    let returning: Vec<_> = (0..pool.len()).filter(active).filter(|i| returns(pool[*i])).collect();
    if !returning.is_empty() {
        holders.sort_by_key(|i| pool[*i].entry.since);
        holders.truncate(count.saturating_sub(returning.len()));
        holders.extend(returning);
    }
    let matters = |member: &Selection| {
        !holds(member) && (holders.len() < count || (member.role == Role::Active && may_return(member)))
    };
    if pool.iter().any(|it| it.is_awaited() && matters(it)) {
        return Err(Verdict::Waiting);
    }
    if let Some(companions) = workloads.or(others).filter(|_| holders.is_empty()) {
        let joins = |i: &usize| companions.contains(pool[*i].name()) && pool[*i].is_usable();
        holders = (0..pool.len()).filter(active).filter(joins).collect();
    }
    let can_start = |it: &Selection| it.is_usable() && it.untolerated(placed).is_none();
    let eligible: Vec<_> =
        (0..pool.len()).filter(active).filter(|i| holders.contains(i) || can_start(pool[*i])).collect();
    let domain = |i: usize| {
        rules.clusters.spread_by.as_ref().and_then(|key| pool[i].cluster.labels.get(key)).map(String::as_str)
    };
    let candidate = |i: &usize| Candidate { member: pool[*i].name(), domain: domain(*i), picked: holders.contains(i) };
    let candidates: Vec<_> = eligible.iter().map(candidate).collect();
    let chosen = pick(&placed.placement.id.to_string(), count, &candidates);
    let mut picks: Vec<_> = eligible.into_iter().zip(chosen).filter_map(|(i, chosen)| chosen.then_some(i)).collect();
    // With nowhere to go, nothing changes.
    let stuck: Vec<_> = (0..pool.len()).filter(|i| !active(i) && holds(pool[*i])).collect();
    picks.extend(stuck.into_iter().take(count.saturating_sub(picks.len())));
    pool.iter_mut().enumerate().filter(|(i, _)| !picks.contains(i)).for_each(|(_, member)| unpick(member));
    if picks.is_empty() {
        return Err(Verdict::Unplaced(format!("no member that {} selects can take it now", placed.placement.id)));
    }
    Ok(())
}

fn unpick(member: &mut Selection) {
    if member.is_suspended() && member.is_incumbent() {
        return;
    }
    // Only a member that had a place has one to go back to.
    if let Role::Lost(cause) = member.role
        && member.is_incumbent()
    {
        member.entry.displaced = Some(cause);
    }
    member.role = Role::Out(Rejection::NotPicked);
}
