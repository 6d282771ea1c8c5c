//! A Job runs once per template in each member. Its completions cannot change, so a division is made once and stays.

use std::cmp::Reverse;

use muster_api::{ClusterRecord, Outcome, PropagationSpec, ReplicaMode, ReplicaRecord};

use super::{
    Placed, PlanContext, limits,
    seat::{MemberPlan, Role},
    shares::preference,
    staged::Pin,
};
use crate::{
    divide::{Claim, divide},
    health::Health,
    input::ObservedCapacity,
    json::number,
    output::{Rejection, Verdict},
};

/// Has a template that came from a backup, with a new UID, go on with the run that it had there.
pub fn resume(frame: &PlanContext, placed: Placed, spec: &mut PropagationSpec) {
    let uid = &*placed.template.uid;
    let newest_first = || {
        let mut entries: Vec<_> = spec.clusters.iter().collect();
        entries.sort_by_key(|entry| Reverse(entry.since));
        entries.into_iter().map(|entry| &*entry.run).chain([&*spec.ended_run]).filter(|run| !run.is_empty())
    };
    if newest_first().any(|run| run == spec.run_of(uid)) {
        return;
    }
    // Under a rollout the template may be one that no member has had yet.
    let revisions = frame.input.staging.iter().flat_map(|staging| staging.revisions.iter().rev());
    let mut pinned = revisions.filter_map(|revision| Some(&*revision.objects.get(frame.input.key)?.template.uid));
    let earlier = pinned.find(|pinned| *pinned != uid).map(|pinned| spec.run_of(pinned)).or(newest_first().next());
    if let Some(earlier) = earlier.map(str::to_owned) {
        spec.restored_runs.insert(uid.to_owned(), earlier);
    }
}

/// Forgets the runs of an earlier template of this name, once their copies are gone, and notes how this one's ended.
pub fn restart(frame: &PlanContext, placed: Placed, spec: &PropagationSpec, seats: &mut [MemberPlan]) {
    for seat in seats {
        if let Some(saved) = seat.backed_up() {
            seat.entry = ClusterRecord { membership: seat.entry.membership.clone(), ..saved.clone() };
            (seat.old, seat.recorded) = (Some(saved), true);
        }
        let copy = seat.ours().filter(|copy| copy.written_under(frame.record_uid()));
        let run = match (seat.pin, seat.old.filter(|old| !old.run.is_empty())) {
            (Pin::Withheld | Pin::Dropped, Some(old)) => &*old.run,
            _ => spec.run_of(&seat.template(placed).uid),
        };
        if seat.old.is_some_and(|old| !old.run.is_empty() && old.run != run) {
            seat.superseded = copy.is_some() || !seat.is_known() || seat.site.busy;
            if seat.superseded {
                continue;
            }
            let member = seat.site.member;
            seat.entry = ClusterRecord::new(member.name.clone(), &member.link.id, &member.uid, frame.input.now);
            (seat.old, seat.recorded) = (None, false);
        }
        seat.entry.run = run.to_owned();
        let had_it = seat.entry.restored && seat.old.is_some() && matches!(seat.pin, Pin::Present | Pin::At(..));
        let is_gone = seat.is_known() && seat.ours().is_none() && !seat.is_blocked();
        seat.may_have_run = had_it && is_gone && seat.entry.outcome.is_none() && placed.template.ttl.is_some();
        let Some(vitals) = seat.ours().map(|copy| &copy.live.vitals).filter(|_| seat.entry.outcome.is_none()) else {
            continue;
        };
        if matches!(vitals.health, Health::Completed | Health::Failed) {
            seat.entry.outcome = Some(Box::new(Outcome {
                succeeded: vitals.health == Health::Completed,
                at: frame.input.now,
                status: vitals.status.as_deref().unwrap_or_default().to_owned(),
            }));
        }
    }
}

/// The template's `run` once it has ended in any member, and else nothing.
pub fn ended_run(frame: &PlanContext, run: &str, seats: &[MemberPlan]) -> String {
    let ended = seats.iter().any(|seat| !seat.superseded && seat.entry.outcome.is_some() && seat.entry.run == run);
    if ended || has_ended(frame, run) { run.to_owned() } else { String::new() }
}

fn has_ended(frame: &PlanContext, run: &str) -> bool {
    frame.old.is_some_and(|old| !old.ended_run.is_empty() && old.ended_run == run)
}

/// Returns what to record of a division, and the completions that found no place.
pub fn share(
    frame: &PlanContext,
    placed: Placed,
    run: &str,
    seats: &mut [MemberPlan],
) -> Result<(Option<ReplicaRecord>, u32), Verdict> {
    for seat in seats.iter_mut().filter(|seat| seat.may_have_run) {
        let why = "it had started when the backup was taken and its copy is gone, so it may have finished; create the \
                   Job anew to run it again";
        seat.blocked = Some(why.into());
    }
    let started = |seat: &MemberPlan| seat.old.is_some() && !seat.superseded;
    let was = frame.old.and_then(|old| old.replicas);
    let mut restored = frame.old.iter().flat_map(|old| &old.clusters).filter(|entry| entry.restored);
    let absent = restored.find(|entry| seats.iter().all(|seat| *seat.name() != entry.name));
    if seats.iter().any(started) {
        let runs = || seats.iter().filter(|seat| started(seat) && (seat.is_selected() || seat.entry.outcome.is_some()));
        let finished = runs().next().is_some() && runs().all(|seat| seat.entry.outcome.is_some());
        for seat in seats.iter_mut().filter(|seat| !seat.superseded) {
            seat.share = seat.entry.replicas.unwrap_or(0);
            // A duplicate that was away while the others ran still gets its turn, unless it was selected afterwards.
            let excluded = was.is_some() || ((finished || absent.is_some()) && seat.ours().is_none());
            if !started(seat) && excluded && seat.is_selected() {
                (seat.role, seat.recorded) = (Role::Out(Rejection::JobElsewhere), false);
            } else if started(seat) && was.is_some() && seat.entry.outcome.is_none() {
                (seat.role, seat.entry.displaced) = (Role::Active, None);
            }
        }
        return Ok((was, 0));
    }
    if let Some(ClusterRecord { name, .. }) = absent {
        return Err(Verdict::Unplaced(format!("the backup has this Job in {name}, which is not a member yet")));
    }
    if has_ended(frame, run) {
        // A member that is joined again may still have its copy.
        for seat in seats.iter_mut().filter(|seat| seat.is_selected()) {
            match seat.ours() {
                None => (seat.role, seat.recorded) = (Role::Out(Rejection::JobElsewhere), false),
                Some(copy) if was.is_some() => assign(seat, copy.live.completions),
                Some(_) => {}
            }
        }
        let why = "this Job has already run, in members that are no longer joined; create it anew to run it again";
        return if seats.iter().any(MemberPlan::is_selected) {
            Ok((was, 0))
        } else {
            Err(Verdict::Unplaced(why.into()))
        };
    }
    let rules = &placed.placement.rules.replicas;
    if rules.mode == ReplicaMode::Duplicate {
        return Ok((None, 0));
    }
    let spec = &placed.template.content.manifest()["spec"];
    let refuse =
        |why: &str| Verdict::Refused(format!("this Job cannot be divided: {why}; place it with mode Duplicate"));
    if spec["completionMode"] == "Indexed" {
        return Err(refuse("each member would run the same indexes"));
    }
    let total = number(&spec["completions"]).ok_or_else(|| refuse("without completions, its pods end together"))?;
    if seats.iter().any(|seat| (seat.is_selected() || seat.superseded) && seat.is_awaited()) {
        return Err(Verdict::Waiting);
    }
    if seats.iter().any(|seat| seat.is_selected() && seat.ours().is_some()) {
        // The record was lost. The copies say what each member was given.
        for seat in seats.iter_mut().filter(|seat| seat.is_selected()) {
            assign(seat, seat.ours().map_or(0, |copy| copy.live.completions));
        }
        return Ok((Some(divided(total)), 0));
    }
    let by_room = rules.mode == ReplicaMode::Capacity;
    seats.iter_mut().for_each(|seat| seat.wants_capacity = by_room && seat.is_selected() && seat.is_open());
    if seats.iter().any(|seat| seat.wants_capacity && seat.site.capacity == ObservedCapacity::Listing) {
        return Err(Verdict::Waiting);
    }
    // Completions can wait for room, so it sets their weights but no bound, and where there is none it sets nothing.
    let rooms: Vec<_> = seats.iter().filter(|seat| seat.wants_capacity).filter_map(limits::room).collect();
    let usual_room = limits::usual(&rooms);
    let room = |seat: &MemberPlan| {
        if rooms.iter().any(|room| *room > 0) { limits::room(seat).unwrap_or(usual_room) } else { 1 }
    };
    let hold = seats.iter().any(|seat| seat.superseded && seat.is_known());
    let mut takers: Vec<_> = seats.iter_mut().filter(|seat| seat.is_selected()).collect();
    let mut claims: Vec<_> = (takers.iter())
        .map(|seat| {
            let given = preference(rules, seat);
            let max = if seat.is_open() && !hold { given.max } else { Some(0) };
            let min = given.min.min(max.unwrap_or(u32::MAX));
            let weight = given.weight.unwrap_or(1).saturating_mul(room(seat));
            Claim { member: seat.name(), weight, min, max, capacity: None, current: 0 }
        })
        .collect();
    // A member with completions runs at least one pod, so no more members take part than pods may run at once.
    let object = frame.input.key.to_string();
    let pods = divide(&object, number(&spec["parallelism"]).unwrap_or(1).max(1), &claims, true);
    for (claim, _) in claims.iter_mut().zip(pods.shares).filter(|(_, pods)| *pods == 0) {
        (claim.min, claim.max) = (0, Some(0));
    }
    let division = divide(&object, total, &claims, true);
    let whole = division.unplaced == 0;
    for (seat, share) in takers.iter_mut().zip(division.shares) {
        assign(seat, if whole { share } else { 0 });
    }
    Ok((whole.then_some(divided(total)), if whole { 0 } else { total }))
}

fn assign(seat: &mut MemberPlan, share: u32) {
    (seat.share, seat.entry.replicas) = (share, Some(share));
    if share == 0 {
        (seat.role, seat.recorded) = (Role::Out(Rejection::JobElsewhere), false);
    }
}

fn divided(total: u32) -> ReplicaRecord {
    ReplicaRecord { total, divided: true, defaulted: false, moving: false }
}
