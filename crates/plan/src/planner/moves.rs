//! Make before break: turns shares into the counts to set now, so that replicas leave one member only as they become
//! ready in another.

use muster_api::{Displacement, Presence, ReplicaRecord};

use super::{
    context::{Placed, PlanContext},
    stages::{Assignment, Pin, Role},
    takers::is_restoring,
};
use crate::{
    divide::{ShareClaim, divide},
    template::{Count, Given},
};

const FAILED_OVER: Option<Displacement> = Some(Displacement::Failover);

/// Notes in which members someone else decides the size.
pub fn note_yielding(cx: &PlanContext, count: Count, replicas: &ReplicaRecord, members: &mut [Assignment]) {
    let placed = cx.input.related.autoscaler.clone().present();
    for member in members {
        member.wakes = placed.is_some_and(|bounds| bounds.wakes) || member.observed.demand.wakes;
        member.has_autoscaler = placed.is_some() && member.observed.ceiling.is_some();
        // While the autoscalers cannot be read, a count that is not muster's may be an autoscaler's, or else drift.
        let is_suspect = member.is_known()
            && member.observed.autoscaled.is_none()
            && member.live().is_some()
            && !member.ours().is_some_and(|copy| copy.owns_replicas);
        member.is_sized_there = member.wakes
            || member.is_autoscaled()
            || (is_suspect && member.observed.hides_autoscalers)
            || has_no_count(member, count, replicas);
        member.yields = member.is_sized_there || is_suspect;
    }
}

pub fn pace(
    cx: &PlanContext,
    placed: Placed,
    count: Count,
    members: &mut [Assignment],
    replicas: &mut ReplicaRecord,
    over_maximums: u32,
) {
    let was = cx.old_replicas().map_or(replicas.total, |was| was.total);
    let lost: u64 = members.iter().map(|it| u64::from(it.before.saturating_sub(it.share))).sum();
    let gained: u64 = members.iter().map(|it| u64::from(it.gain())).sum();
    // A smaller count is the user's wish, and is carried out at once.
    let is_move = if replicas.divided {
        (lost > 0 && gained > 0) || lost > was.saturating_sub(replicas.total).into()
    } else {
        replicas.total > 0 && members.iter().any(|it| it.before > 0 && it.share == 0 && it.fixed != Some(0))
    };
    if was != replicas.total {
        members.iter_mut().for_each(|it| it.entry_mut().carried = None);
    }
    let is_autoscaled = replicas.divided && matches!(cx.input.related.autoscaler, Presence::Present(_));
    if is_move && (gained > 0 || is_autoscaled) {
        // Under a placed autoscaler, a smaller count takes no replicas away.
        let arriving = if is_autoscaled { (1, 1) } else { (gained, lost.max(gained)) };
        carry(&cx.input.key.to_string(), members, arriving);
    }
    // A member that returns from a failover still runs its old share, and gives that up like any other.
    let returns = |it: &Assignment| it.old.is_some_and(|old| old.displaced == FAILED_OVER) && !is_written_off(it);
    replicas.moving |=
        is_move || members.iter().any(returns) || (replicas.divided && is_record_behind(placed, members));
    members.iter_mut().filter(|it| it.share == 0).for_each(|it| it.entry_mut().carried = None);
    members.iter_mut().for_each(|it| it.holds_arrivals = it.has_autoscaler && replicas.moving);

    let selected = || members.iter().filter(|it| it.is_selected());
    let needs = selected().map(|it| u64::from(need(it)));
    let is_fixed = selected().any(|it| it.fixed.is_some() && it.share > 0);
    let homeless = selected().map(|it| it.share).fold(if is_fixed { 0 } else { replicas.total }, u32::saturating_sub);
    let required = if replicas.divided { needs.sum() } else { needs.max().unwrap_or(0) } + u64::from(homeless);
    let ready: u64 = selected().map(|it| u64::from(arrived(it))).sum();
    let deficit = u32::try_from(required.saturating_sub(ready)).unwrap_or(u32::MAX);

    let mut uncovered = if replicas.moving { deficit } else { 0 };
    let mut settled = true;
    for member in members.iter_mut() {
        member.deficit = deficit;
        let (need, live) = (need(member), member.replicas());
        let is_out = matches!(member.role, Role::Out(_));
        let is_certain = member.is_known() && !member.observed.busy;
        let is_replaced = is_written_off(member) && deficit == 0;
        let may_be_larger =
            if is_certain { live.is_some_and(|l| l.desired > need) } else { member.recorded && !is_replaced };
        settled &= !(may_be_larger && (replicas.divided || member.share == 0) && !(is_out && member.old.is_none()));
        settled &= !(member.holds_arrivals && member.is_open() && member.share > 0 && must_start(member));
        if is_out {
            continue;
        }
        let spare = live
            .filter(|_| replicas.divided || member.share == 0)
            .map_or(0, |l| l.ready.min(l.desired).saturating_sub(need));
        // No member stays above its maximum for replicas that the maximums rule out.
        let forgone = if member.role == Role::Active { over_maximums.min(homeless) } else { 0 };
        let kept = spare.min(uncovered.saturating_sub(forgone));
        uncovered -= if is_certain { kept } else { 0 };
        // An autoscaler would undo any step short of zero.
        let starts = must_start(member) && !(replicas.moving && awaits_ceiling(cx, member, replicas));
        let may_run = member.share > 0 || (member.wakes && replicas.total == 0 && member.role == Role::Active);
        let leave_alone = member.yields && live.is_some() && (kept > 0 || (may_run && !starts));
        let starts_empty = member.wakes && live.is_none() && member.entry.carried.is_none();
        let need = if starts_empty && (count.value == 0 || member.entry.extra || replicas.moving) { 0 } else { need };
        // The autoscaler would take it there anyway. A divided total is within the bounds already.
        let is_own_size = !replicas.divided && kept == 0 && member.entry.carried.is_none();
        let bounds = cx.input.related.autoscaler_bounds.filter(|_| is_own_size);
        member.command = (!leave_alone).then_some(bounds.map_or(need + kept, |bounds| bounds.fit(need)));
    }
    replicas.moving &= !settled;
    for member in members.iter_mut().filter(|it| !replicas.moving && it.observed.autoscaled == Some(true)) {
        if member.command.is_none() && !must_start(member) {
            member.entry_mut().carried = None;
        }
    }
}

/// Whether muster has itself given one member more than its recorded share, and another less, or cannot tell. A host
/// that was restored from a snapshot does not remember that move, and undoing it is one too.
fn is_record_behind(placed: Placed, members: &[Assignment]) -> bool {
    let stamped = |it: &Assignment| it.ours().and_then(|copy| copy.stamp?.replicas).unwrap_or(0);
    let steady = || members.iter().filter(|it| it.recorded && it.share == it.before && !it.yields);
    let mut writable = steady().filter(|it| !it.is_suspended());
    let short = || steady().filter(|it| stamped(it) < it.size());
    // Raising a member that has less takes that sign away, so it is noted while another has yet to answer.
    let awaits_its_stage = |it: &Assignment| matches!(it.pin, Pin::Withheld) && it.ours().is_none();
    let is_raised = !placed.placement.rules.suspend && short().any(|it| it.is_open() && !awaits_its_stage(it));
    let is_short = short().next().is_some();
    writable.any(|it| if it.is_known() { is_short && stamped(it) > it.size() } else { is_raised })
}

/// Whether it has failed over and is still away. Nothing can be done about its replicas until it returns.
fn is_written_off(member: &Assignment) -> bool {
    member.entry.displaced == FAILED_OVER && !member.is_known()
}

/// Whether its part of a divided autoscaler is still too small for what moves in, and would scale that away again.
fn awaits_ceiling(cx: &PlanContext, member: &Assignment, replicas: &ReplicaRecord) -> bool {
    let is_divided = replicas.divided && matches!(cx.input.related.autoscaler, Presence::Present(_));
    is_divided && member.observed.ceiling.is_some_and(|ceiling| ceiling < member.size())
}

/// Whether the template leaves its count to the member.
fn has_no_count(member: &Assignment, count: Count, replicas: &ReplicaRecord) -> bool {
    let adopted = member.ours().map_or(member.live().is_some(), |copy| copy.adopted);
    !replicas.divided && member.fixed.is_none() && replicas.defaulted && (count.given == Given::No || adopted)
}

/// Whether muster must raise a count that it otherwise yields: it stopped the copy itself, or replicas are moving in.
fn must_start(member: &Assignment) -> bool {
    let (stamped, live) =
        (member.ours().and_then(|copy| copy.stamp?.replicas), member.replicas().map_or(0, |l| l.desired));
    (stamped == Some(0) && live == 0 && !member.wakes)
        || (member.entry.carried.is_some()
            && (stamped != Some(member.size()) || member.holds_arrivals)
            && live < member.size())
}

/// The replicas that it should have ready in the end.
fn need(member: &Assignment) -> u32 {
    match member.replicas() {
        _ if !member.is_selected() => 0,
        Some(live) if member.yields && member.share > 0 && !must_start(member) => live.desired,
        Some(_) if member.yields && member.share == 0 => 0,
        _ => member.size(),
    }
}

/// A write that is under way may be an earlier plan's, and about to stop what looks ready.
fn arrived(member: &Assignment) -> u32 {
    let observed = !member.observed.busy && member.live().is_some_and(|live| live.vitals.observed && !live.terminating);
    member.replicas().filter(|_| observed).map_or(0, |live| live.available.min(live.desired).min(need(member)))
}

/// Hands on the real size of what moves, where an autoscaler has made that differ from the shares. `arriving` is the
/// fraction of it that is still wanted.
fn carry(object: &str, members: &mut [Assignment], arriving: (u64, u64)) {
    let part = |size: u32, (part, whole): (u64, u64)| {
        u32::try_from((u64::from(size) * part).div_ceil(whole)).unwrap_or(u32::MAX)
    };
    let restoring = is_restoring(members);
    let mut moved = 0;
    for donor in members.iter_mut().filter(|it| it.share < it.before) {
        let size = donor.real_size();
        let given = part(size, ((donor.before - donor.share).into(), donor.before.into()));
        moved = given.saturating_add(moved);
        let left = size.saturating_sub(given);
        donor.entry_mut().carried = Some(left).filter(|left| *left > donor.share && !donor.yields && !restoring);
    }
    // They go where the shares went, and what a cap refuses there goes to any member that runs.
    let claims: Vec<_> = (members.iter())
        .map(|it| match it.gain() {
            0 if it.share == 0 || it.share < it.before => ShareClaim { max: Some(0), ..ShareClaim::new(it.name(), 0) },
            0 => ShareClaim { max: Some(it.room()), tier: u32::MAX, ..ShareClaim::new(it.name(), it.share) },
            gain => ShareClaim {
                max: Some(it.cap.saturating_sub(it.real_size())),
                tier: it.tier,
                ..ShareClaim::new(it.name(), gain)
            },
        })
        .collect();
    let parts = divide(object, part(moved, arriving), &claims, true).shares;
    for (taker, part) in members.iter_mut().zip(parts).filter(|(it, _)| it.yields || !restoring) {
        if part > 0 || (taker.gain() > 0 && !taker.wakes) {
            // To a placed autoscaler, a share is only a proportion.
            let is_free = taker.wakes || taker.has_autoscaler;
            let size = taker.real_size().saturating_add(part).max(if is_free { 1 } else { taker.share });
            let differs = size > taker.share || is_free || (taker.yields && taker.before > 0);
            taker.entry_mut().carried = differs.then_some(size);
        }
    }
}
