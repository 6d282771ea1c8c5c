//! Gives each selected member its share of a workload's replicas.

use muster_api::{Displacement, Preference, ReplicaMode, ReplicaRecord, ReplicaRules};

use super::{
    Placed, PlanContext, limits,
    seat::{MemberPlan, Role},
    tailor::ORDINAL_BLOCK,
};
use crate::{
    divide::{Claim, divide},
    input::ObservedCapacity,
    kinds::Sizing,
    output::Verdict,
    template::{Count, Given},
};

/// The replicas that found no place.
#[derive(Clone, Copy, Default)]
pub struct Left {
    pub unplaced: u32,
    /// Those of them that the user's own maximums rule out.
    pub over_maximums: u32,
}

pub fn share(
    frame: &PlanContext,
    placed: Placed,
    count: Count,
    seats: &mut [MemberPlan],
) -> Result<(ReplicaRecord, Left), Verdict> {
    let was = frame.old.and_then(|old| old.replicas);
    let divided = placed.placement.rules.replicas.mode != ReplicaMode::Duplicate;
    let defaulted = match count.given {
        Given::Yes => false,
        Given::No => true,
        Given::Unsure => was.is_none_or(|was| was.defaulted),
    };
    // Under Divide, an entry without a share has not been part of a division, and counts for what it runs.
    let has_share =
        |seat: &MemberPlan| seat.old.is_some_and(|old| old.replicas.is_some()) && was.is_some_and(|w| w.divided);
    for seat in seats.iter_mut() {
        // Where it adds to the total, it must do so only once, and that takes an entry.
        let joins = divided && seat.is_selected() && !has_share(seat) && (seat.recorded || !defaulted);
        let live = seat.replicas().map(|live| live.desired).filter(|_| joins);
        let recorded =
            seat.old.zip(was).map(|(old, was)| old.replicas.unwrap_or(if was.divided { 0 } else { was.total }));
        seat.before = live.or(recorded).unwrap_or(0);
    }
    let mut propagation =
        ReplicaRecord { total: count.value, divided, defaulted, moving: was.is_some_and(|was| was.moving) };
    let mut left = Left::default();
    if divided {
        if defaulted {
            let newcomers = seats.iter().filter(|seat| !has_share(seat)).map(|seat| seat.before);
            let has_run = seats.iter().any(|seat| has_share(seat) && seat.before > 0);
            let base = was.filter(|was| was.divided && (has_run || was.total > count.value)).map_or(0, |was| was.total);
            propagation.total = newcomers.fold(base, u32::saturating_add).max(count.value);
        }
        // Each member that gets part of an autoscaler's minimum needs a running copy for it to act on.
        let least = frame.input.related.autoscaler_min.clone().known();
        let least = least.map_err(|reason| Verdict::Frozen(format!("cannot read the host's autoscalers: {reason}")))?;
        if propagation.total > 0 {
            propagation.total =
                frame.input.related.autoscaler_bounds.map_or(propagation.total, |it| it.fit(propagation.total));
            propagation.total = propagation.total.max(least.unwrap_or(0));
        }
        left = divide_total(frame, placed, propagation.total, seats)?;
    } else {
        duplicate(propagation.total, seats);
    }
    for seat in seats.iter_mut() {
        let explicit = divided || seat.share != propagation.total || !seat.is_selected();
        // A member that has not been looked at keeps its chance to be counted for what it runs.
        let unseen = divided && seat.share == 0 && !has_share(seat) && (!seat.is_known() || seat.is_uninspected());
        seat.entry.replicas = Some(seat.share).filter(|_| explicit && (!unseen || seat.is_vacated()));
        seat.entry.home_replicas.take_if(|_| !divided);
        seat.entry.limit.take_if(|_| !divided);
    }
    Ok((propagation, left))
}

/// Whether every other member has failed over and a standby can take their work, or it has and none can take it back.
pub fn standby_runs(seats: &[MemberPlan]) -> bool {
    let can_run = |seat: &MemberPlan| seat.role == Role::Standby && (seat.is_open() || seat.before > 0);
    let starts = seats.iter().all(|seat| seat.role != Role::Active)
        && seats.iter().any(|seat| seat.role == Role::Lost(Displacement::Failover))
        && seats.iter().any(can_run);
    let goes_on = seats.iter().any(|seat| seat.role == Role::Standby && seat.before > 0)
        && !seats.iter().any(|seat| seat.role == Role::Active && (seat.is_open() || seat.before > 0));
    starts || goes_on
}

fn duplicate(total: u32, seats: &mut [MemberPlan]) {
    let standby_runs = standby_runs(seats);
    for seat in seats {
        let total = seat.fixed.unwrap_or(total);
        seat.share = match seat.role {
            Role::Active | Role::Lost(_) if !standby_runs => total,
            Role::Standby if standby_runs => total,
            _ => 0,
        };
    }
}

pub fn preference(rules: &ReplicaRules, seat: &MemberPlan) -> Preference {
    match rules.preferences.get(&**seat.name()).or_else(|| rules.preferences.get("*")) {
        Some(preference) => *preference,
        None if rules.preferences.is_empty() || seat.role == Role::Standby => Preference::default(),
        None => Preference { weight: Some(0), min: 0, max: Some(0) },
    }
}

/// Whether its share went elsewhere by a drain or a deselection.
fn was_away(seat: &MemberPlan) -> bool {
    seat.old.is_some_and(|old| {
        old.home_replicas.is_some_and(|home| home > 0)
            && (old.displaced == Some(Displacement::Drain) || old.leaving.is_some())
    })
}

/// Whether a member that was away is back, and can take its share again.
pub fn is_restoring(seats: &[MemberPlan]) -> bool {
    seats.iter().any(|seat| seat.role == Role::Active && seat.is_open() && was_away(seat))
}

fn divide_total(frame: &PlanContext, placed: Placed, total: u32, seats: &mut [MemberPlan]) -> Result<Left, Verdict> {
    let rules = &placed.placement.rules.replicas;
    let by_room = rules.mode == ReplicaMode::Capacity;
    let (standby_runs, restoring) = (standby_runs(seats), is_restoring(seats));
    let takes = |seat: &MemberPlan| seat.role == Role::Active || (seat.role == Role::Standby && standby_runs);
    for seat in seats.iter_mut().filter(|seat| takes(seat) || (seat.role == Role::Standby && seat.before > 0)) {
        limits::review(frame, rules, total, seat);
    }
    // One that is wanted again but cannot take its share yet is as good as still drained.
    for seat in seats.iter_mut().filter(|seat| seat.is_selected() && !seat.is_open() && was_away(seat)) {
        seat.entry.displaced = Some(Displacement::Drain);
    }
    let given: u64 = seats.iter().filter(|seat| takes(seat)).map(|seat| u64::from(seat.before)).sum();
    let unheard = |seat: &MemberPlan| {
        let is_new = seat.old.is_none_or(|old| old.replicas.is_none());
        seat.is_awaited()
            || (is_new && seat.is_uninspected())
            || (by_room && seat.is_open() && seat.site.capacity == ObservedCapacity::Listing)
    };
    let is_first = frame.old.is_none_or(|old| old.replicas.is_none_or(|was| !was.divided));
    let settled = !is_first && given == u64::from(total) && !restoring;
    if seats.iter().any(|seat| takes(seat) && unheard(seat)) {
        if !settled {
            return Err(Verdict::Waiting);
        }
        seats.iter_mut().filter(|seat| takes(seat)).for_each(|seat| seat.share = seat.before);
        let reported = frame.input.propagation.and_then(|propagation| propagation.status.as_ref());
        return Ok(Left { unplaced: reported.map_or(0, |status| status.unplaced_replicas), over_maximums: 0 });
    }

    let rooms: Vec<_> = seats.iter().filter(|seat| takes(seat) && by_room).filter_map(limits::room).collect();
    let usual_room = limits::usual(&rooms);
    let most = (frame.kind_rules.sizing == Sizing::Ordinals).then_some(ORDINAL_BLOCK);
    let claim = |seat: &MemberPlan<'_>, member| {
        let Preference { weight, min, max } = preference(rules, seat);
        let room = limits::room(seat).filter(|_| by_room);
        let home = seat.old.and_then(|old| old.home_replicas).unwrap_or(0);
        let mut claim = Claim {
            member,
            weight: weight.unwrap_or(1).saturating_mul(if by_room { room.unwrap_or(usual_room) } else { 1 }),
            min,
            max: max.into_iter().chain(most).min(),
            capacity: room.into_iter().chain(seat.entry.limit.map(|limit| limit.replicas)).min(),
            current: if restoring { home } else { seat.before },
        };
        if seat.is_suspended() {
            (claim.min, claim.max, claim.capacity) = (seat.before, Some(seat.before), None);
        } else if !seat.is_open() {
            let most = if seat.is_blocked() { 0 } else { seat.before };
            (claim.min, claim.max) = (claim.min.min(most), Some(claim.max.unwrap_or(most).min(most)));
        }
        claim
    };
    let claims: Vec<_> = seats.iter().filter(|seat| takes(seat)).map(|seat| claim(seat, &**seat.name())).collect();
    let object = frame.input.key.to_string();
    let mut division = divide(&object, total, &claims, false);
    if rules.rebalance {
        // Free room changes all the time, and replicas should not chase it.
        let slack = if by_room { (total / 10).max(1) } else { 0 };
        let ideal = divide(&object, total, &claims, true);
        if ideal.shares.iter().zip(&division.shares).any(|(a, b)| a.abs_diff(*b) > slack) {
            division = ideal;
        }
    }
    seats.iter_mut().filter(|seat| takes(seat)).zip(&division.shares).for_each(|(seat, share)| seat.share = *share);

    // Replicas with nowhere to go stay where they are: running in a drained member, or waiting for room in a full one.
    let mut left = division.unplaced;
    let mut give_back = |seat: &mut MemberPlan, most: u32| {
        let back = seat.before.min(most).saturating_sub(seat.share).min(left);
        (seat.share, left) = (seat.share + back, left - back);
    };
    seats.iter_mut().filter(|seat| matches!(seat.role, Role::Lost(_))).for_each(|seat| give_back(seat, total));
    seats.iter_mut().filter(|seat| seat.role == Role::Standby && !standby_runs).for_each(|seat| give_back(seat, total));
    for seat in seats.iter_mut().filter(|seat| takes(seat) && !seat.is_blocked()) {
        give_back(seat, preference(rules, seat).max.unwrap_or(total));
    }
    remember_homes(seats);
    let maximums = seats.iter().filter(|seat| takes(seat)).map(|seat| preference(rules, seat).max.unwrap_or(total));
    // Preferences that allow no replica anywhere are more likely a mistake than a wish.
    let over_maximums = match maximums.fold(0, u32::saturating_add) {
        0 => 0,
        allowed => total.saturating_sub(allowed),
    };
    Ok(Left { unplaced: division.unplaced, over_maximums })
}

/// Keeps the split from before a drain or a deselection, for as long as that can be undone.
fn remember_homes(seats: &mut [MemberPlan]) {
    let home = |seat: &MemberPlan| seat.old.and_then(|old| old.home_replicas);
    let is_away = |seat: &MemberPlan| {
        let drained = seat.entry.displaced == Some(Displacement::Drain);
        let deselected = matches!(seat.role, Role::Out(_)) && !seat.is_empty();
        seat.recorded && (drained || deselected) && home(seat).unwrap_or(seat.before) > 0
    };
    let (wanted, exists) = (seats.iter().any(is_away), seats.iter().any(|seat| home(seat).is_some()));
    for seat in seats {
        seat.entry.home_replicas = if exists { home(seat) } else { Some(seat.before) }.filter(|_| wanted);
    }
}
