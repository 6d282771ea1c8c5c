//! Make before break: turns shares into the counts to set now, so that replicas leave one member only as they become
//! ready in another.

use muster_api::{Displacement, Presence, ReplicaRecord};

use super::{
    PlanContext,
    seat::{MemberPlan, Role},
    shares::is_restoring,
};
use crate::template::{Count, Given};

const FAILED_OVER: Option<Displacement> = Some(Displacement::Failover);

pub fn pace(
    frame: &PlanContext,
    count: Count,
    seats: &mut [MemberPlan],
    propagation: &mut ReplicaRecord,
    over_maximums: u32,
) {
    for seat in seats.iter_mut() {
        seat.yields = yields(seat, count, propagation);
    }
    let was = frame.old.and_then(|old| old.replicas).map_or(propagation.total, |was| was.total);
    let lost: u64 = seats.iter().map(|seat| u64::from(seat.before.saturating_sub(seat.share))).sum();
    let gained: u64 = seats.iter().map(|seat| u64::from(seat.share.saturating_sub(seat.before))).sum();
    // A smaller count is the user's wish, and is carried out at once.
    let is_move = if propagation.divided {
        (lost > 0 && gained > 0) || lost > was.saturating_sub(propagation.total).into()
    } else {
        propagation.total > 0 && seats.iter().any(|seat| seat.before > 0 && seat.share == 0 && seat.fixed != Some(0))
    };
    if was != propagation.total {
        seats.iter_mut().for_each(|seat| seat.entry.carried = None);
    }
    if is_move && gained > 0 {
        carry(seats, lost.max(gained));
    }
    // A member that returns from a failover still runs its old share, and gives that up like any other.
    let returns = |seat: &MemberPlan| seat.old.is_some_and(|old| old.displaced == FAILED_OVER) && !is_written_off(seat);
    propagation.moving |= is_move || seats.iter().any(returns);
    seats.iter_mut().filter(|seat| seat.share == 0).for_each(|seat| seat.entry.carried = None);

    let selected = || seats.iter().filter(|seat| seat.is_selected());
    let dependents = selected().map(|seat| u64::from(need(seat)));
    let is_fixed = selected().any(|seat| seat.fixed.is_some() && seat.share > 0);
    let homeless =
        selected().map(|seat| seat.share).fold(if is_fixed { 0 } else { propagation.total }, u32::saturating_sub);
    let required =
        if propagation.divided { dependents.sum() } else { dependents.max().unwrap_or(0) } + u64::from(homeless);
    let ready: u64 = selected().map(|seat| u64::from(arrived(seat))).sum();
    let deficit = u32::try_from(required.saturating_sub(ready)).unwrap_or(u32::MAX);

    let mut uncovered = if propagation.moving { deficit } else { 0 };
    let mut settled = true;
    for seat in seats.iter_mut() {
        seat.deficit = deficit;
        let (need, live) = (need(seat), seat.replicas());
        let is_out = matches!(seat.role, Role::Out(_));
        let is_certain = seat.is_known() && !seat.site.busy;
        let is_replaced = is_written_off(seat) && deficit == 0;
        let may_be_larger =
            if is_certain { live.is_some_and(|l| l.desired > need) } else { seat.recorded && !is_replaced };
        settled &= !(may_be_larger && (propagation.divided || seat.share == 0) && !(is_out && seat.old.is_none()));
        if is_out {
            continue;
        }
        let spare = live
            .filter(|_| propagation.divided || seat.share == 0)
            .map_or(0, |l| l.ready.min(l.desired).saturating_sub(need));
        // No member stays above its maximum for replicas that the maximums rule out.
        let forgone = if seat.role == Role::Active { over_maximums.min(homeless) } else { 0 };
        let kept = spare.min(uncovered.saturating_sub(forgone));
        uncovered -= if is_certain { kept } else { 0 };
        // An autoscaler would undo any step short of zero.
        let starts = must_start(seat) && !(propagation.moving && awaits_ceiling(frame, seat, propagation));
        let leave_alone = seat.yields && live.is_some() && (kept > 0 || (seat.share > 0 && !starts));
        // The autoscaler would take it there anyway. A divided total is within the bounds already.
        let is_own_size = !propagation.divided && kept == 0 && seat.entry.carried.is_none();
        let bounds = frame.input.related.autoscaler_bounds.filter(|_| is_own_size);
        seat.command = (!leave_alone).then_some(bounds.map_or(need + kept, |bounds| bounds.fit(need)));
    }
    propagation.moving &= !settled;
    for seat in seats.iter_mut().filter(|seat| !propagation.moving && seat.site.autoscaled == Some(true)) {
        if seat.command.is_none() && !must_start(seat) {
            seat.entry.carried = None;
        }
    }
}

/// Whether it has failed over and is still away. Nothing can be done about its replicas until it returns.
fn is_written_off(seat: &MemberPlan) -> bool {
    seat.entry.displaced == FAILED_OVER && !seat.is_known()
}

/// Whether its part of a divided autoscaler is still too small for what moves in, and would scale that away again.
fn awaits_ceiling(frame: &PlanContext, seat: &MemberPlan, propagation: &ReplicaRecord) -> bool {
    let is_divided = propagation.divided && matches!(frame.input.related.autoscaler_min, Presence::Present(_));
    is_divided && seat.site.ceiling.is_some_and(|ceiling| ceiling < seat.size())
}

fn yields(seat: &MemberPlan, count: Count, propagation: &ReplicaRecord) -> bool {
    let copy = seat.ours();
    let autoscaled = match seat.site.autoscaled {
        _ if !seat.is_known() => seat.site.last.is_some_and(|last| last.autoscaled),
        Some(autoscaled) => autoscaled,
        None => seat.live().is_some() && !copy.is_some_and(|copy| copy.owns_replicas),
    };
    let adopted = copy.map_or(seat.live().is_some(), |copy| copy.adopted);
    autoscaled
        || (!propagation.divided
            && seat.fixed.is_none()
            && propagation.defaulted
            && (count.given == Given::No || adopted))
}

/// Whether muster must raise a count that it otherwise yields: it stopped the copy itself, or replicas are moving in.
fn must_start(seat: &MemberPlan) -> bool {
    let (stamped, live) = (seat.ours().and_then(|copy| copy.stamp?.replicas), seat.replicas().map_or(0, |l| l.desired));
    (stamped == Some(0) && live == 0)
        || (seat.entry.carried.is_some() && stamped != Some(seat.size()) && live < seat.size())
}

/// The replicas that it should have ready in the end.
fn need(seat: &MemberPlan) -> u32 {
    match seat.replicas() {
        _ if !seat.is_selected() => 0,
        Some(live) if seat.yields && seat.share > 0 && !must_start(seat) => live.desired,
        _ if seat.yields && seat.replicas().is_some() && seat.share == 0 => 0,
        _ => seat.size(),
    }
}

/// A write that is under way may be an earlier plan's, and about to stop what looks ready.
fn arrived(seat: &MemberPlan) -> u32 {
    let observed = !seat.site.busy && seat.live().is_some_and(|live| live.vitals.observed && !live.terminating);
    seat.replicas().filter(|_| observed).map_or(0, |live| live.available.min(live.desired).min(need(seat)))
}

/// The size that its last share really ran at.
fn real_size(seat: &MemberPlan) -> u32 {
    let live = seat.replicas().map(|live| live.desired).or(seat.site.last.and_then(|last| last.replicas));
    let set = seat.entry.carried.unwrap_or(0).max(seat.before);
    if seat.before == 0 { 0 } else { live.filter(|_| seat.yields).unwrap_or(set) }
}

/// Hands on the real size of what moves, where an autoscaler has made that differ from the shares.
fn carry(seats: &mut [MemberPlan], shares_moved: u64) {
    let part =
        |size: u64, part: u32, whole: u64| u32::try_from((size * u64::from(part)).div_ceil(whole)).unwrap_or(u32::MAX);
    let restoring = is_restoring(seats);
    let mut moved = 0;
    for donor in seats.iter_mut().filter(|seat| seat.share < seat.before) {
        let size = real_size(donor);
        let given = part(size.into(), donor.before - donor.share, donor.before.into());
        moved += u64::from(given);
        let left = size.saturating_sub(given);
        donor.entry.carried = Some(left).filter(|left| *left > donor.share && !donor.yields && !restoring);
    }
    for taker in seats.iter_mut().filter(|seat| seat.share > seat.before && (seat.yields || !restoring)) {
        let gain = part(moved.min(u32::MAX.into()), taker.share - taker.before, shares_moved);
        let size = real_size(taker).saturating_add(gain).max(taker.share);
        taker.entry.carried = Some(size).filter(|size| *size > taker.share || (taker.yields && taker.before > 0));
    }
}
