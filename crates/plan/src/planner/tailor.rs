//! The fields, other than the replica count, that differ from member to member because of the shares.

use std::collections::BTreeMap;

use muster_api::ReplicaRecord;

use super::{
    Placed, PlanContext,
    seat::{MemberPlan, Role},
    shares::standby_runs,
};
use crate::{
    divide::{Claim, divide},
    json::number,
    kinds::{Sizing, WHEN_SCALED, deletes_claims},
    output::Verdict,
};

/// The ordinals that each member of a divided StatefulSet has to itself.
pub const ORDINAL_BLOCK: u32 = 1_000;

pub fn tailor(
    frame: &PlanContext,
    placed: Placed,
    seats: &mut [MemberPlan],
    replicas: Option<ReplicaRecord>,
) -> Result<(), Verdict> {
    let divided = replicas.is_some_and(|replicas| replicas.divided);
    match frame.kind_rules.sizing {
        Sizing::Ordinals => {
            ordinals(frame, placed, seats, divided)?;
            let moving = replicas.is_some_and(|replicas| replicas.moving);
            seats.iter_mut().filter(|seat| seat.is_selected()).for_each(|seat| retain_claims(placed, seat, moving));
        }
        Sizing::Job if divided => parallelism(frame, placed, seats),
        Sizing::Autoscaler => bounds(frame, placed, seats),
        Sizing::None if frame.input.key.kind.is("batch", "CronJob") && !standby_runs(seats) => {
            for seat in seats.iter_mut().filter(|seat| seat.role == Role::Standby) {
                seat.tailor(placed, [("/spec/suspend", true.into())]);
            }
        }
        Sizing::None | Sizing::Replicas | Sizing::Job => {}
    }
    Ok(())
}

/// A member's first ordinal is chosen once. Changing it would replace every pod, and part each from its volume.
fn ordinals(frame: &PlanContext, placed: Placed, seats: &mut [MemberPlan], divided: bool) -> Result<(), Verdict> {
    let base = number(&placed.template.content.manifest()["spec"]["ordinals"]["start"]).unwrap_or(0);
    let saved = |seat: &MemberPlan| seat.backed_up().and_then(|entry| entry.ordinal);
    let lacks_block = |seat: &MemberPlan| (divided || saved(seat).is_some()) && seat.entry.ordinal.is_none();
    for seat in seats.iter_mut().filter(|seat| seat.is_selected() && lacks_block(seat)) {
        // A copy that cannot be seen may be running at the template's ordinals.
        let unseen = seat.old.is_some() && !seat.is_known() && seat.before > 0;
        let running = seat.live().filter(|live| live.vitals.replicas.is_some_and(|r| r.desired > 0));
        seat.entry.ordinal = running.map(|live| live.ordinal).or(unseen.then_some(base));
    }
    let mut taken: Vec<_> =
        seats.iter().filter(|s| s.recorded).filter_map(|s| Some((s.entry.ordinal?, s.name()))).collect();
    taken.sort();
    if let Some([(_, one), (_, other)]) = taken.windows(2).find(|pair| divided && pair[1].0 - pair[0].0 < ORDINAL_BLOCK)
    {
        return Err(Verdict::Refused(format!(
            "this StatefulSet cannot be divided: it already runs with the same ordinals in {one} and {other}, and \
             renumbering would replace its pods; place it in one member first, and then divide it"
        )));
    }
    // A copy that is on its way out still has pods with its ordinals.
    let running = seats.iter().filter(|seat| seat.replicas().is_some_and(|replicas| replicas.desired > 0));
    let running = running.filter_map(|seat| Some(seat.live()?.ordinal));
    let mut taken: Vec<_> = taken.into_iter().map(|(start, _)| start).chain(running).collect();
    // A member of a restored host may have volumes of its block, whether or not it can be seen or runs a pod.
    let restored = frame.old.iter().flat_map(|old| &old.clusters).filter(|entry| entry.restored);
    let reserved: Vec<_> = restored.filter_map(|entry| entry.ordinal).collect();
    let is_clear = |start: u32, others: &[u32]| others.iter().all(|other| other.abs_diff(start) >= ORDINAL_BLOCK);
    for seat in seats.iter_mut().filter(|seat| seat.is_selected() && seat.recorded) {
        if lacks_block(seat) && seat.is_known() && !seat.is_uninspected() {
            let mut blocks = (0..).map(|block: u32| base.saturating_add(block.saturating_mul(ORDINAL_BLOCK)));
            let former = frame.old.map(|old| &old.former_ordinals);
            let is_awaited = |start: u32| former.is_some_and(|former| former.values().any(|other| *other == start));
            let is_free = |start: u32| is_clear(start, &taken) && is_clear(start, &reserved) && !is_awaited(start);
            let own = saved(seat).or_else(|| former?.get(&**seat.name()).copied());
            seat.entry.ordinal = (own.filter(|start| !divided || is_clear(*start, &taken)))
                .or_else(|| blocks.find(|start| is_free(*start) || *start == u32::MAX));
            taken.extend(seat.entry.ordinal);
        }
        if let Some(start) = seat.entry.ordinal.filter(|start| *start != base) {
            seat.tailor(placed, [("/spec/ordinals/start", start.into())]);
        }
    }
    Ok(())
}

/// A member that has left gets its ordinals back when it returns, and with them its claims.
pub fn remember_ordinals(seats: &[MemberPlan], former: &mut BTreeMap<String, u32>) {
    former.retain(|member, _| seats.iter().any(|seat| **seat.name() == **member));
    for (seat, start) in seats.iter().filter_map(|seat| Some((seat, seat.entry.ordinal?))) {
        if seat.recorded {
            former.remove(&**seat.name());
        } else {
            former.insert(seat.name().to_string(), start);
        }
    }
}

/// `whenScaled: Delete` is for the replicas that the user scales away. From the write that moves some elsewhere until
/// their pods have gone, the copy says `Retain`.
fn retain_claims(placed: Placed, seat: &mut MemberPlan, moving: bool) {
    let content = seat.content.as_ref().unwrap_or(&placed.template.content);
    let is_giving_up = seat.live().zip(seat.replicas()).is_some_and(|(live, replicas)| {
        // A copy that was not written from the plain content may have been written from this one.
        let changed = seat.ours().filter(|copy| copy.stamp.is_none_or(|stamp| stamp.content != content.digest));
        let is_unasked = moving || seat.role == Role::Standby || changed.is_some_and(|copy| copy.overrides.is_some());
        let is_shrinking = !live.vitals.observed || replicas.current > replicas.desired;
        (is_unasked && seat.command.is_some_and(|count| count < replicas.desired))
            || (changed.is_some() && is_shrinking)
    });
    // A count that an Override sets can go with a label or an undo. That then shows as a change of the content.
    if (is_giving_up || seat.fixed.is_some()) && deletes_claims(&content.manifest(), WHEN_SCALED) {
        seat.content = Some(content.with([(WHEN_SCALED, "Retain".into())]));
    }
}

/// Splits `total` as the shares are split, giving each member that has a share at least its `least`.
fn in_proportion(frame: &PlanContext, total: u32, shares: &[(&str, u32)], least: impl Fn(usize) -> u32) -> Vec<u32> {
    let claims: Vec<_> = (shares.iter().enumerate())
        .map(|(index, (member, share))| Claim {
            member,
            weight: *share,
            min: if *share > 0 { least(index) } else { 0 },
            max: (*share == 0).then_some(0),
            capacity: None,
            current: 0,
        })
        .collect();
    let parts = divide(&frame.input.key.to_string(), total, &claims, true).shares;
    parts.into_iter().enumerate().map(|(index, part)| part.max(least(index))).collect()
}

fn parallelism(frame: &PlanContext, placed: Placed, seats: &mut [MemberPlan]) {
    let total = number(&placed.template.content.manifest()["spec"]["parallelism"]).unwrap_or(1);
    let shares: Vec<_> = seats.iter().map(|seat| (&**seat.name(), seat.share)).collect();
    let parts = in_proportion(frame, total, &shares, |_| total.min(1));
    for (seat, pods) in seats.iter_mut().zip(parts).filter(|(seat, _)| seat.is_selected()) {
        let fields = [("/spec/completions", seat.share.into()), ("/spec/parallelism", pods.into())];
        seat.tailor(placed, fields);
    }
}

/// An autoscaler's bounds are divided as its workload is. One whose workload is at zero replicas does nothing.
fn bounds(frame: &PlanContext, placed: Placed, seats: &mut [MemberPlan]) {
    let Some(target) = frame.input.related.target else { return };
    let Some(replicas) = target.replicas.filter(|replicas| replicas.divided) else { return };
    let spec = &placed.template.content.manifest()["spec"];
    let (min, max) = (number(&spec["minReplicas"]).unwrap_or(1), number(&spec["maxReplicas"]).unwrap_or(1));
    let share = |seat: &MemberPlan| target.cluster(seat.name()).and_then(|entry| entry.replicas).unwrap_or(0);
    let shares: Vec<_> = seats.iter().map(|seat| (&**seat.name(), share(seat))).collect();
    let mins = in_proportion(frame, min, &shares, |_| min.min(1));
    let maxes = in_proportion(frame, max, &shares, |index| mins[index].max(1));
    for ((seat, min), max) in seats.iter_mut().zip(mins).zip(maxes).filter(|((seat, _), _)| seat.is_selected()) {
        // What moves in waits until it fits.
        let arriving = target.cluster(seat.name()).and_then(|entry| entry.carried.max(entry.replicas));
        let max = arriving.filter(|_| replicas.moving).map_or(max, |size| max.max(size));
        seat.tailor(placed, [("/spec/minReplicas", min.into()), ("/spec/maxReplicas", max.into())]);
        if replicas.moving && seat.live().is_some_and(|live| live.ceiling > max) {
            seat.held_back = Some("its maximum is lowered once the workload's replicas have moved");
        }
    }
}
