//! Gives each selected member its share of a workload's replicas.

use muster_api::{Displacement, Preference, ReplicaMode, ReplicaRecord};

use super::{
    context::{Placed, PlanContext},
    extras, limits, moves,
    overflow::{self, Taker},
    stages::{Assignment, Role},
    takers::{is_restoring, preference, standby_runs, takes, was_away},
};
use crate::{
    divide::{ShareClaim, divide},
    input::ObservedCapacity,
    kinds::Sizing,
    output::Verdict,
    template::{Count, Given},
};

/// The ordinals that each member of a divided StatefulSet has to itself.
pub const ORDINAL_BLOCK: u32 = 1_000;

/// The replicas that found no place.
#[derive(Clone, Copy, Default)]
pub struct Leftover {
    pub unplaced: u32,
    /// Those of them that the user's own maximums rule out.
    pub over_maximums: u32,
}

pub fn share(
    cx: &PlanContext,
    placed: Placed,
    count: Count,
    members: &mut [Assignment],
) -> Result<(ReplicaRecord, Leftover), Verdict> {
    let was = cx.old_replicas();
    let divided = placed.placement.rules.replicas.mode != ReplicaMode::Duplicate;
    let defaulted = match count.given {
        Given::Yes => false,
        Given::No => true,
        Given::Unsure => was.is_none_or(|was| was.defaulted),
    };
    // Under Divide, an entry without a share has not been part of a division, and counts for what it runs.
    let has_share =
        |it: &Assignment| it.old.is_some_and(|old| old.replicas.is_some()) && was.is_some_and(|w| w.divided);
    for member in members.iter_mut() {
        // Running replicas add to a defaulted total. Without an entry, they would be added again at each plan.
        let joins = divided && member.is_selected() && !has_share(member) && (member.recorded || !defaulted);
        let live = member.replicas().map(|live| live.desired).filter(|_| joins);
        let recorded =
            member.old.zip(was).map(|(old, was)| old.replicas.unwrap_or(if was.divided { 0 } else { was.total }));
        member.before = live.or(recorded).unwrap_or(0);
    }
    let autoscaler = cx.input.related.autoscaler.clone().known();
    let wakes = autoscaler.as_ref().is_ok_and(|it| it.is_some_and(|it| it.wakes));
    // A share of zero keeps a member's copy stopped, which is not what zero replicas mean to such an autoscaler.
    let count = Count { value: count.value.max(wakes.into()), ..count };
    let mut replicas = ReplicaRecord { total: count.value, divided, defaulted, ..was.unwrap_or_default() };
    replicas.rebalance &= divided;
    moves::note_yielding(cx, count, &replicas, members);
    let mut left = Leftover::default();
    let unreadable = |reason| Verdict::Frozen(format!("cannot read the host's autoscalers: {reason}"));
    if divided {
        if defaulted {
            let newcomers = members.iter().filter(|it| !has_share(it)).map(|it| it.before);
            let has_run = members.iter().any(|it| has_share(it) && it.before > 0);
            let base = was.filter(|was| was.divided && (has_run || was.total > count.value)).map_or(0, |was| was.total);
            replicas.total = newcomers.fold(base, u32::saturating_add).max(count.value);
        }
        // Each member that gets part of an autoscaler's minimum needs a running copy for it to act on.
        let autoscaler = autoscaler.map_err(unreadable)?;
        if replicas.total > 0 {
            replicas.total = cx.input.related.autoscaler_bounds.map_or(replicas.total, |it| it.fit(replicas.total));
            replicas.total = replicas.total.max(autoscaler.map_or(0, |it| it.min));
        }
        extras::set_aside(members);
        left = divide_total(cx, placed, &mut replicas, members)?;
        let standby_runs = standby_runs(members);
        extras::give(placed, autoscaler, replicas, members, |it| takes(it, standby_runs));
    } else {
        // Only an autoscaler tells whether zero means stopped.
        if let (Err(reason), 0) = (autoscaler, count.value) {
            return Err(unreadable(reason));
        }
        duplicate(replicas.total, members);
    }
    for member in members.iter_mut() {
        // Without an entry to say that it has given replicas up, it would hand them on again at each plan.
        if !member.recorded {
            member.before = member.before.min(member.share);
        }
        let explicit = divided || member.share != replicas.total || !member.is_selected();
        // A member that has not been looked at keeps its chance to be counted for what it runs.
        let unseen =
            divided && member.share == 0 && !has_share(member) && (!member.is_known() || member.is_uninspected());
        member.entry_mut().replicas = Some(member.share).filter(|_| explicit && (!unseen || member.is_vacated()));
        member.entry_mut().home_replicas.take_if(|_| !divided);
        member.entry_mut().limit.take_if(|_| !divided);
        member.entry_mut().extra &= divided;
        member.entry_mut().overflow = if divided { member.entry.overflow.min(member.share) } else { 0 };
    }
    Ok((replicas, left))
}

fn duplicate(total: u32, members: &mut [Assignment]) {
    let standby_runs = standby_runs(members);
    for member in members {
        let total = member.fixed.unwrap_or(total);
        member.share = match member.role {
            Role::Active | Role::Lost(_) if !standby_runs => total,
            Role::Standby if standby_runs => total,
            _ => 0,
        };
    }
}

fn divide_total(
    cx: &PlanContext,
    placed: Placed,
    replicas: &mut ReplicaRecord,
    members: &mut [Assignment],
) -> Result<Leftover, Verdict> {
    let (rules, total) = (&placed.placement.rules.replicas, replicas.total);
    let by_capacity = rules.mode == ReplicaMode::Capacity;
    let (standby_runs, restoring) = (standby_runs(members), is_restoring(members));
    let takes = |it: &Assignment| takes(it, standby_runs);
    for member in members.iter_mut().filter(|it| takes(it) || (it.role == Role::Standby && it.before > 0)) {
        limits::review(cx, rules, total, member);
    }
    // A member that is selected again stays marked as drained until it can take its share.
    for member in members.iter_mut().filter(|it| it.is_selected() && !it.is_open() && was_away(it)) {
        member.entry_mut().displaced = Some(Displacement::Drain);
    }
    let given: u64 = members.iter().filter(|it| takes(it)).map(|it| u64::from(it.before)).sum();
    let unheard = |member: &Assignment| {
        let is_new = member.old.is_none_or(|old| old.replicas.is_none());
        member.is_awaited()
            || (is_new && member.is_uninspected())
            || (by_capacity && member.is_open() && member.observed.capacity == ObservedCapacity::Listing)
    };
    let is_first = cx.old_replicas().is_none_or(|was| !was.divided);
    let settled = !is_first && given == u64::from(total) && !restoring;
    if members.iter().any(|it| takes(it) && unheard(it)) {
        if !settled {
            return Err(Verdict::Waiting);
        }
        members.iter_mut().filter(|it| takes(it)).for_each(|it| it.share = it.before);
        let reported = cx.input.propagation.and_then(|propagation| propagation.status.as_ref());
        return Ok(Leftover { unplaced: reported.map_or(0, |status| status.unplaced_replicas), over_maximums: 0 });
    }

    let known: Vec<_> =
        members.iter().filter(|it| takes(it) && by_capacity).filter_map(limits::presumed_room).collect();
    let mean = limits::mean(&known);
    let most = (cx.kind_rules.sizing == Sizing::Ordinals).then_some(ORDINAL_BLOCK);
    let claim = |member: &Assignment<'_>, name| {
        let Preference { weight, min, max, tier } = preference(rules, member);
        let room = limits::presumed_room(member).filter(|_| by_capacity);
        let home = member.old.and_then(|old| old.home_replicas).unwrap_or(0);
        let mut claim = ShareClaim {
            member: name,
            weight: weight.unwrap_or(1).saturating_mul(if by_capacity { room.unwrap_or(mean) } else { 1 }),
            min,
            max: max.into_iter().chain(most).min(),
            capacity: room.into_iter().chain(member.entry.limit.map(|limit| limit.replicas)).min(),
            current: if restoring { home } else { member.before },
            tier,
        };
        if member.is_suspended() {
            (claim.min, claim.max, claim.capacity) = (member.before, Some(member.before), None);
        } else if !member.is_open() && !member.observed.awaits_definition {
            let most = if member.is_blocked() { 0 } else { member.before };
            (claim.min, claim.max) = (claim.min.min(most), Some(claim.max.unwrap_or(most).min(most)));
        }
        claim
    };
    let claims: Vec<_> = members.iter().filter(|it| takes(it)).map(|it| claim(it, &**it.name())).collect();
    let object = cx.input.key.to_string();
    let mut division = divide(&object, total, &claims, false);
    let is_asked = std::mem::take(&mut replicas.rebalance);
    if rules.rebalance || is_asked {
        // Free room changes all the time, and replicas should not chase it.
        let slack = if by_capacity && !is_asked { (total / 10).max(1) } else { 0 };
        let ideal = divide(&object, total, &claims, true);
        if ideal.shares.iter().zip(&division.shares).any(|(a, b)| a.abs_diff(*b) > slack) {
            division = ideal;
        }
    }
    members.iter_mut().filter(|it| takes(it)).zip(&division.shares).for_each(|(member, share)| member.share = *share);

    let mut left = division.unplaced;
    members.iter_mut().for_each(|it| it.entry_mut().overflow = 0);
    if left > 0 {
        let takers = members.iter().filter(|it| takes(it)).zip(&claims);
        let takers: Vec<_> = takers.map(|(it, claim)| Taker::new(it, preference(rules, it), claim.max)).collect();
        let parts = overflow::spread(&object, left, &takers);
        for (member, part) in members.iter_mut().filter(|it| takes(it)).zip(parts) {
            (member.share, member.entry_mut().overflow, left) = (member.share + part, part, left - part);
        }
    }
    // Replicas that no member may be sent stay where they are.
    let mut give_back = |member: &mut Assignment| {
        let back = member.before.saturating_sub(member.share).min(left);
        (member.share, left) = (member.share + back, left - back);
    };
    members.iter_mut().filter(|it| matches!(it.role, Role::Lost(_))).for_each(&mut give_back);
    members.iter_mut().filter(|it| it.role == Role::Standby && !standby_runs).for_each(give_back);
    remember_homes(members);
    let maximums = members.iter().filter(|it| takes(it)).map(|it| preference(rules, it).max.unwrap_or(total));
    // Preferences that allow no replica anywhere are more likely a mistake than a wish.
    let over_maximums = match maximums.fold(0, u32::saturating_add) {
        0 => 0,
        allowed => total.saturating_sub(allowed),
    };
    Ok(Leftover { unplaced: division.unplaced, over_maximums })
}

/// Keeps the split from before a drain or a deselection, for as long as that can be undone.
fn remember_homes(members: &mut [Assignment]) {
    let home = |it: &Assignment| it.old.and_then(|old| old.home_replicas);
    let is_away = |member: &Assignment| {
        let drained = member.entry.displaced == Some(Displacement::Drain);
        let deselected = matches!(member.role, Role::Out(_)) && !member.is_empty();
        member.recorded && (drained || deselected) && home(member).unwrap_or(member.before) > 0
    };
    let (wanted, exists) = (members.iter().any(is_away), members.iter().any(|it| home(it).is_some()));
    for member in members {
        member.entry_mut().home_replicas = if exists { home(member) } else { Some(member.before) }.filter(|_| wanted);
    }
}
