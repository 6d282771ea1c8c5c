//! Make before break: turns shares into the counts to set now, so that replicas leave one member only as they become
//! ready in another.

use muster_api::ReplicaRecord;

use super::{
    Frame,
    seat::{Role, Seat},
    shares::is_restoring,
};
use crate::template::{Count, Given};

pub fn pace(frame: &Frame, count: Count, seats: &mut [Seat], record: &mut ReplicaRecord, unplaced: u32) {
    for seat in seats.iter_mut() {
        seat.yields = yields(seat, count, record);
    }
    let resized = frame.old.and_then(|old| old.replicas).is_some_and(|was| was.total != record.total);
    let lost: u64 = seats.iter().map(|seat| u64::from(seat.before.saturating_sub(seat.share))).sum();
    let gained: u64 = seats.iter().map(|seat| u64::from(seat.share.saturating_sub(seat.before))).sum();
    // A smaller count or a lower maximum is the user's wish, and is carried out at once.
    let is_move = lost > 0 && (gained > 0 || (!resized && unplaced == 0));
    if is_move && !resized && gained > 0 {
        carry(seats, lost.max(gained));
    }
    record.moving |= is_move;
    for seat in seats.iter_mut() {
        seat.entry.carried.take_if(|_| seat.share == 0 || (resized && !is_move));
    }

    let selected = || seats.iter().filter(|seat| seat.is_selected());
    let needs = selected().map(|seat| u64::from(need(seat)));
    let required = if record.divided {
        let homeless = u64::from(record.total).saturating_sub(selected().map(|seat| u64::from(seat.share)).sum());
        needs.sum::<u64>() + homeless
    } else {
        needs.max().unwrap_or(0)
    };
    let ready: u64 = selected().map(|seat| u64::from(arrived(seat))).sum();
    let deficit = u32::try_from(required.saturating_sub(ready)).unwrap_or(u32::MAX);

    let mut uncovered = if record.moving { deficit } else { 0 };
    let mut settled = true;
    for seat in seats.iter_mut() {
        seat.deficit = deficit;
        let (need, live) = (need(seat), seat.replicas());
        let is_out = matches!(seat.role, Role::Out(_));
        let may_be_larger = if seat.is_known() { live.is_some_and(|l| l.desired > need) } else { seat.recorded };
        settled &= !(may_be_larger && (record.divided || seat.share == 0) && !(is_out && seat.old.is_none()));
        if is_out {
            continue;
        }
        let spare = live
            .filter(|_| record.divided || seat.share == 0)
            .map_or(0, |l| l.ready.min(l.desired).saturating_sub(need));
        let kept = spare.min(uncovered);
        uncovered -= kept;
        // An autoscaler would undo any step short of zero.
        let leave_alone = seat.yields && live.is_some() && (kept > 0 || (seat.share > 0 && !must_start(seat)));
        seat.command = (!leave_alone).then_some(need + kept);
    }
    record.moving &= !settled;
    for seat in seats.iter_mut().filter(|seat| !record.moving && seat.site.autoscaled == Some(true)) {
        if seat.command.is_none() {
            seat.entry.carried = None;
        }
    }
}

fn yields(seat: &Seat, count: Count, record: &ReplicaRecord) -> bool {
    let copy = seat.ours();
    let autoscaled = match seat.site.autoscaled {
        _ if !seat.is_known() => seat.site.last.is_some_and(|last| last.autoscaled),
        Some(autoscaled) => autoscaled,
        None => seat.live().is_some() && !copy.is_some_and(|copy| copy.owns_replicas),
    };
    let adopted = copy.map_or(seat.live().is_some(), |copy| copy.adopted);
    autoscaled || (!record.divided && record.defaulted && (count.given == Given::No || adopted))
}

/// Whether muster must raise a count that it otherwise yields: it stopped the copy itself, or replicas are moving in.
fn must_start(seat: &Seat) -> bool {
    let (stamped, live) = (seat.ours().and_then(|copy| copy.stamp?.replicas), seat.replicas().map_or(0, |l| l.desired));
    (stamped == Some(0) && live == 0) || seat.entry.carried.is_some_and(|size| stamped != Some(size) && live < size)
}

/// The replicas that it should have ready in the end.
fn need(seat: &Seat) -> u32 {
    let size = seat.entry.carried.unwrap_or(seat.share);
    match seat.replicas() {
        _ if !seat.is_selected() => 0,
        Some(live) if seat.yields && seat.share > 0 && !must_start(seat) => live.desired,
        _ if seat.yields && seat.replicas().is_some() && seat.share == 0 => 0,
        _ => size,
    }
}

fn arrived(seat: &Seat) -> u32 {
    let observed = seat.live().is_some_and(|live| live.vitals.observed && !live.terminating);
    seat.replicas().filter(|_| observed).map_or(0, |live| live.available.min(live.desired).min(need(seat)))
}

/// The size that its last share really ran at.
fn real_size(seat: &Seat) -> u32 {
    let live = seat.replicas().map(|live| live.desired).or(seat.site.last.and_then(|last| last.replicas));
    let set = seat.old.and_then(|old| old.carried).unwrap_or(seat.before);
    if seat.before == 0 { 0 } else { live.filter(|_| seat.yields).unwrap_or(set) }
}

/// Hands on the real size of what moves, where an autoscaler has made that differ from the shares.
fn carry(seats: &mut [Seat], shares_moved: u64) {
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
