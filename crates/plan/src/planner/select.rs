//! Decides which members are selected, and which of them should give up their work.

use std::time::Duration;

use muster_api::{ConflictPolicy, Displacement, LeaveCause, ReplicaMode, Taint, TaintEffect};

use super::{
    Placed, PlanContext,
    dependencies::{Wanted, hold_on_users},
    seat::{MemberPlan, Role},
};
use crate::{
    kinds::Sizing,
    member::Reach,
    output::{Rejection, Step, Verdict},
    pick::{Candidate, pick},
    tenants::Access,
};

const FAILOVER_AFTER: Duration = Duration::from_secs(300);
/// When it is muster that was cut off, the members return one by one. The first must not be given the others' work.
const RETURN_GRACE: Duration = Duration::from_secs(30);

pub fn select(frame: &PlanContext, placed: Placed, seats: &mut [MemberPlan]) -> Result<(), Verdict> {
    let rules = &placed.placement.rules;
    // The host lets only someone who may write every kind give Adopt to `kind: "*"`.
    let may_adopt = placed.access >= Access::Write || (frame.input.holder.is_none() && !placed.is_remnant);
    for seat in seats.iter_mut() {
        seat.adopts =
            (rules.conflict == ConflictPolicy::Adopt && may_adopt) || (placed.is_remnant && seat.was_released());
        seat.role = role(frame, placed, seat);
    }
    let has_own = seats.iter().any(|seat| seat.role == Role::Active);
    if !has_own && seats.iter().all(|seat| seat.wanted != Wanted::Follows) {
        let but = if seats.iter().any(|seat| seat.role == Role::Standby) { " but its standby" } else { "" };
        return Err(Verdict::Unplaced(format!("{} selects no member{but}", placed.placement.id)));
    }
    for seat in seats.iter_mut().filter(|seat| seat.is_suspended() && seat.is_incumbent()) {
        if matches!(&seat.role, Role::Out(rejection) if *rejection != Rejection::Leaving) {
            seat.role = Role::Active;
        }
    }
    mark_lost(frame, placed, seats);
    if let Some(count) = rules.clusters.count.filter(|_| has_own) {
        keep_picks(frame, placed, count as usize, seats)?;
    }
    // Under a policy that selects no member, a copy is kept when nothing refers to it any more.
    let may_leave = has_own || placed.implied;
    seats.iter_mut().filter(|seat| !may_leave || hold_on_users(frame, seat).is_none()).for_each(follow);
    for seat in seats.iter_mut().filter(|seat| seat.is_selected()) {
        let member = seat.site.member;
        seat.recorded |= member.is_ready() && !seat.is_suspended() && !rules.suspend;
        seat.entry.leaving = None;
        if seat.is_vacated() {
            seat.entry.replicas = None;
        }
        seat.entry.displaced = if let Role::Lost(cause) = seat.role { Some(cause) } else { None };
        if member.is_ready() && *seat.entry.id != member.link.id {
            seat.entry.id = member.link.id.as_str().into();
        }
    }
    Ok(())
}

/// A dependency goes, and stays, wherever something refers to it, if the member admits it at all.
fn follow(seat: &mut MemberPlan) {
    use Rejection::{Labels, NotNamed, NotNeeded, NotPicked, Tainted};
    if matches!(seat.role, Role::Out(NotNamed | Labels | Tainted(_) | NotPicked | NotNeeded)) {
        match seat.wanted {
            Wanted::Follows => seat.role = Role::Active,
            Wanted::Kept if seat.old.is_some() => seat.role = Role::Kept,
            Wanted::Kept | Wanted::No => {}
        }
    }
}

fn role(frame: &PlanContext, placed: Placed, seat: &MemberPlan) -> Role {
    let (member, choice) = (seat.site.member, &placed.placement.rules.clusters);
    let home = frame.input.namespace.clone().present().filter(|_| frame.input.key.home().is_some());
    let admitted = home.zip(member.spec.namespaces.as_ref()).is_none_or(|(home, only)| only.matches(&home.labels));
    let standby = choice.standby.as_ref().is_some_and(|set| set.names(&member.name) && set.selects(&member.labels));
    let is_there = seat.old.is_some() || seat.ours().is_some();
    Role::Out(match (&member.link.twin_of, untolerated(placed, seat)) {
        _ if member.spec.leave.is_some() => Rejection::Leaving,
        _ if member.link.is_host => Rejection::Host,
        (Some(other), _) if seat.old.is_none() => Rejection::Twin(other.clone()),
        _ if !admitted => Rejection::Namespace,
        _ if placed.implied => Rejection::NotNeeded,
        _ if !standby && !choice.among.names(&member.name) => Rejection::NotNamed,
        _ if !standby && !choice.among.selects(&member.labels) => Rejection::Labels,
        (_, Some(taint)) if !is_there => Rejection::Tainted(taint.clone()),
        _ if standby && frame.kind_rules.sizing == Sizing::Job => Rejection::JobInStandby,
        _ => return if standby { Role::Standby } else { Role::Active },
    })
}

/// The strongest taint that the policy does not tolerate.
fn untolerated<'a>(placed: Placed, seat: &MemberPlan<'a>) -> Option<&'a Taint> {
    let tolerations = &placed.placement.rules.clusters.tolerations;
    let taints = seat.site.member.spec.taints.iter();
    taints.filter(|taint| !tolerations.iter().any(|t| t.tolerates(taint))).max_by_key(|taint| taint.effect)
}

/// Traffic goes to the members that are not being drained, and to those on standby only while none of them can take it.
pub fn direct_traffic(placed: Placed, seats: &[MemberPlan], steps: &mut [Option<Step>]) {
    let takes = |seat: &MemberPlan, role: &Role| {
        seat.role == *role && untolerated(placed, seat).is_none_or(|taint| taint.effect != TaintEffect::NoExecute)
    };
    let is_up = |seat: &MemberPlan| !matches!(seat.site.member.link.reach, Reach::Down { .. });
    let role =
        if seats.iter().any(|seat| takes(seat, &Role::Active) && is_up(seat)) { Role::Active } else { Role::Standby };
    for (seat, step) in seats.iter().zip(steps) {
        step.iter_mut().for_each(|step| step.serves = takes(seat, &role));
    }
}

fn failover_after(frame: &PlanContext, placed: Placed) -> Option<Duration> {
    let kind = &frame.input.key.kind;
    match placed.placement.rules.failover {
        Some(failover) if failover.enabled == Some(false) => None,
        Some(failover) => Some(failover.after.map_or(FAILOVER_AFTER, |after| after.0)),
        None => {
            let stateless =
                (kind.is("apps", "Deployment") || kind.is("apps", "ReplicaSet")) && !placed.template.mounts_claim;
            stateless.then_some(FAILOVER_AFTER)
        }
    }
}

fn mark_lost(frame: &PlanContext, placed: Placed, seats: &mut [MemberPlan]) {
    let rules = &placed.placement.rules;
    let divided = rules.replicas.mode != ReplicaMode::Duplicate && placed.template.count.is_some();
    let movable = divided || (rules.clusters.count.is_some() && frame.is_workload(placed.template));
    // A duplicate that is everywhere already has nowhere to go.
    let can_fail_over = divided || rules.clusters.count.is_some() || rules.clusters.standby.is_some();
    let after = failover_after(frame, placed).filter(|_| can_fail_over);
    let steady_since = (seats.iter().filter(|seat| seat.is_selected() && seat.is_open()))
        .filter_map(|seat| if let Reach::Ready { since } = seat.site.member.link.reach { Some(since) } else { None })
        .min();
    for seat in seats.iter_mut().filter(|seat| seat.role == Role::Active && !seat.is_suspended()) {
        let was_failed = seat.old.is_some_and(|old| old.displaced == Some(Displacement::Failover));
        let failed = after.is_some_and(|after| match &seat.site.member.link.reach {
            _ if was_failed => !seat.is_known(),
            Reach::Down { since, unreachable: true, .. } => {
                frame.is_past(since.after(after))
                    && steady_since.is_some_and(|steady| frame.is_past(steady.after(after.min(RETURN_GRACE))))
            }
            _ => false,
        });
        if movable && untolerated(placed, seat).is_some_and(|taint| taint.effect == TaintEffect::NoExecute) {
            seat.role = Role::Lost(Displacement::Drain);
        } else if failed {
            seat.role = Role::Lost(Displacement::Failover);
        }
    }
}

/// Narrows the selection to `count` members. The objects of one policy pick alike, so that they stay together.
fn keep_picks(frame: &PlanContext, placed: Placed, count: usize, seats: &mut [MemberPlan]) -> Result<(), Verdict> {
    let rules = &placed.placement.rules;
    let related = frame.input.related.picks.iter().find(|(id, _)| *id == placed.placement.id).map(|(_, picks)| picks);
    let mut pool: Vec<_> = seats.iter_mut().filter(|seat| matches!(seat.role, Role::Active | Role::Lost(_))).collect();
    let in_use = |picks: &&std::collections::BTreeSet<_>| pool.iter().any(|seat| picks.contains(seat.name()));
    let workloads = related.map(|picks| &picks.workloads).filter(in_use);
    let others = related.map(|picks| &picks.others).filter(in_use);
    if let Some(workloads) = workloads.filter(|_| !frame.is_workload(placed.template)) {
        pool.iter_mut().filter(|seat| !workloads.contains(seat.name())).for_each(|seat| unpick(seat));
        return Ok(());
    }

    let may_return = |seat: &MemberPlan| {
        seat.old.is_some_and(|old| match (old.displaced, &old.leaving) {
            (Some(Displacement::Drain), _) => untolerated(placed, seat).is_none(),
            (Some(Displacement::Failover), _) => rules.replicas.rebalance,
            (None, leaving) => leaving.as_ref().is_some_and(|leaving| leaving.cause == LeaveCause::Deselected),
        })
    };
    let returns = |seat: &MemberPlan| may_return(seat) && seat.is_open();
    let holds = |seat: &MemberPlan| seat.is_incumbent() || (seat.old.is_none() && seat.ours().is_some());
    let active = |index: &usize| pool[*index].role == Role::Active;
    let mut holders: Vec<_> =
        (0..pool.len()).filter(active).filter(|i| holds(pool[*i]) && !returns(pool[*i])).collect();
    let returning: Vec<_> = (0..pool.len()).filter(active).filter(|i| returns(pool[*i])).collect();
    if !returning.is_empty() {
        holders.sort_by_key(|i| pool[*i].entry.since);
        holders.truncate(count.saturating_sub(returning.len()));
        holders.extend(returning);
    }
    let matters =
        |seat: &MemberPlan| !holds(seat) && (holders.len() < count || (seat.role == Role::Active && may_return(seat)));
    if pool.iter().any(|seat| seat.is_awaited() && matters(seat)) {
        return Err(Verdict::Waiting);
    }
    if let Some(companions) = workloads.or(others).filter(|_| holders.is_empty()) {
        holders = (0..pool.len())
            .filter(active)
            .filter(|i| companions.contains(pool[*i].name()) && pool[*i].is_open())
            .collect();
    }
    let can_start = |seat: &MemberPlan| seat.is_open() && untolerated(placed, seat).is_none();
    let eligible: Vec<_> =
        (0..pool.len()).filter(active).filter(|i| holders.contains(i) || can_start(pool[*i])).collect();
    let candidates: Vec<_> = (eligible.iter())
        .map(|i| Candidate {
            member: pool[*i].name(),
            domain: rules
                .clusters
                .spread_by
                .as_ref()
                .and_then(|key| pool[*i].site.member.labels.get(key))
                .map(|v| &**v),
            picked: holders.contains(i),
        })
        .collect();
    let chosen = pick(&placed.placement.id.to_string(), count, &candidates);
    let mut picks: Vec<_> = eligible.into_iter().zip(chosen).filter_map(|(i, chosen)| chosen.then_some(i)).collect();
    // With nowhere to go, nothing changes.
    let stuck: Vec<_> = (0..pool.len()).filter(|i| !active(i) && holds(pool[*i])).collect();
    picks.extend(stuck.into_iter().take(count.saturating_sub(picks.len())));
    pool.iter_mut().enumerate().filter(|(i, _)| !picks.contains(i)).for_each(|(_, seat)| unpick(seat));
    if picks.is_empty() {
        return Err(Verdict::Unplaced(format!("no member that {} selects can take it now", placed.placement.id)));
    }
    Ok(())
}

fn unpick(seat: &mut MemberPlan) {
    if seat.is_suspended() && seat.is_incumbent() {
        return;
    }
    // Only a member that had a place has one to go back to.
    if let Role::Lost(cause) = seat.role
        && seat.is_incumbent()
    {
        seat.entry.displaced = Some(cause);
    }
    seat.role = Role::Out(Rejection::NotPicked);
}
