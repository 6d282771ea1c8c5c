//! A Job runs once per template in each member. Its completions cannot change, so a division is made once and stays.

use std::cmp::Reverse;

use muster_api::{ClusterRecord, Outcome, PropagationSpec, ReplicaMode, ReplicaRecord};

use super::{
    context::{Placed, PlanContext},
    limits,
    stages::{Assignment, Pin, Role, Selection},
    takers::preference,
};
use crate::{
    divide::{ShareClaim, divide},
    health::Health,
    input::ObservedCapacity,
    json::number,
    output::{Rejection, Verdict},
};

/// A template from a backup has a new UID. Maps it to its earlier run, so that the Job does not run again.
pub fn resume(cx: &PlanContext, placed: Placed, spec: &mut PropagationSpec) {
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
    let revisions = cx.input.staging.iter().flat_map(|staging| staging.revisions.iter().rev());
    let mut pinned = revisions.filter_map(|revision| Some(&*revision.objects.get(cx.input.key)?.template.uid));
    let earlier = pinned.find(|pinned| *pinned != uid).map(|pinned| spec.run_of(pinned)).or(newest_first().next());
    if let Some(earlier) = earlier.map(str::to_owned) {
        spec.restored_runs.insert(uid.to_owned(), earlier);
    }
}

/// Forgets the runs of an earlier template of this name, once their copies are gone, and notes how this one's ended.
pub fn restart(cx: &PlanContext, placed: Placed, spec: &PropagationSpec, members: &mut [Selection]) {
    for member in members {
        if let Some(saved) = member.backed_up() {
            let membership = member.entry.uids.membership.clone();
            member.entry = saved.clone();
            member.entry.uids_mut().membership = membership;
            (member.old, member.recorded) = (Some(saved), true);
        }
        if cx.is_hook(member.template(placed)) {
            continue;
        }
        let copy = member.ours().filter(|copy| copy.written_under(cx.propagation_uid()));
        let run = match (member.pin, member.old.filter(|old| !old.run.is_empty())) {
            (Pin::Withheld | Pin::Dropped, Some(old)) => &*old.run,
            _ => spec.run_of(&member.template(placed).uid),
        };
        if member.old.is_some_and(|old| !old.run.is_empty() && old.run != run) {
            member.superseded = copy.is_some() || !member.is_known() || member.observed.busy;
            if member.superseded {
                continue;
            }
            let cluster = member.cluster;
            member.entry = ClusterRecord::new(cluster.name.clone(), &cluster.link.id, &cluster.uid, cx.input.now);
            (member.old, member.recorded) = (None, false);
        }
        member.entry.run = run.to_owned();
        let had_it = member.entry.restored && member.old.is_some() && matches!(member.pin, Pin::Present | Pin::At(..));
        let is_gone = member.is_known() && member.ours().is_none() && !member.is_blocked();
        member.may_have_run = had_it && is_gone && member.entry.outcome.is_none() && placed.template.ttl.is_some();
        note_outcome(cx, member);
    }
}

pub fn note_outcome(cx: &PlanContext, member: &mut Selection) {
    if let Some(vitals) = member.ours().map(|copy| &copy.live.vitals)
        && member.entry.outcome.is_none()
        && matches!(vitals.health, Health::Completed | Health::Failed)
    {
        member.entry.outcome = Some(Box::new(Outcome {
            succeeded: vitals.health == Health::Completed,
            at: cx.input.now,
            status: vitals.status.as_deref().unwrap_or_default().to_owned(),
        }));
    }
}

/// The template's `run` once it has ended in any member, and else nothing.
pub fn ended_run(cx: &PlanContext, run: &str, members: &[Selection]) -> String {
    let ended = members.iter().any(|it| !it.superseded && it.entry.outcome.is_some() && it.entry.run == run);
    if ended || has_ended(cx, run) { run.to_owned() } else { String::new() }
}

fn has_ended(cx: &PlanContext, run: &str) -> bool {
    cx.old.is_some_and(|old| !old.ended_run.is_empty() && old.ended_run == run)
}

/// Returns what to record of a division, and the completions that found no place.
pub fn share(
    cx: &PlanContext,
    placed: Placed,
    run: &str,
    members: &mut [Assignment],
) -> Result<(Option<ReplicaRecord>, u32), Verdict> {
    let started = |it: &Assignment| it.old.is_some() && !it.superseded;
    let was = cx.old_replicas();
    let absent = cx.old_entries().find(|entry| entry.restored && members.iter().all(|it| *it.name() != entry.name));
    if members.iter().any(started) {
        let runs = || members.iter().filter(|it| started(it) && (it.is_selected() || it.entry.outcome.is_some()));
        let finished = runs().next().is_some() && runs().all(|it| it.entry.outcome.is_some());
        for member in members.iter_mut().filter(|it| !it.superseded) {
            member.share = member.entry.replicas.unwrap_or(0);
            // A duplicate that was away while the others ran still gets its turn, unless it was selected afterwards.
            let excluded = was.is_some() || ((finished || absent.is_some()) && member.ours().is_none());
            if !started(member) && excluded && member.is_selected() {
                exclude(member);
            } else if started(member) && was.is_some() && member.entry.outcome.is_none() {
                (member.rendered.selection.role, member.entry_mut().displaced) = (Role::Active, None);
            }
        }
        return Ok((was, 0));
    }
    if let Some(ClusterRecord { name, .. }) = absent {
        return Err(Verdict::Unplaced(format!("the backup has this Job in {name}, which is not a member yet")));
    }
    if has_ended(cx, run) {
        // A member that is joined again may still have its copy.
        for member in members.iter_mut().filter(|it| it.is_selected()) {
            match member.ours() {
                None => exclude(member),
                Some(copy) if was.is_some() => assign(member, copy.live.completions),
                Some(_) => {}
            }
        }
        if members.iter().any(|it| it.is_selected()) {
            return Ok((was, 0));
        }
        let why = "this Job has already run, in members that are no longer joined; create it anew to run it again";
        return Err(Verdict::Unplaced(why.into()));
    }
    let rules = &placed.placement.rules.replicas;
    if rules.mode == ReplicaMode::Duplicate {
        return Ok((None, 0));
    }
    let spec = &placed.template.content.whole()["spec"];
    let refuse =
        |why: &str| Verdict::Refused(format!("this Job cannot be divided: {why}; place it with mode Duplicate"));
    if spec["completionMode"] == "Indexed" {
        return Err(refuse("each member would run the same indexes"));
    }
    let total = number(&spec["completions"]).ok_or_else(|| refuse("without completions, its pods end together"))?;
    if members.iter().any(|it| (it.is_selected() || it.superseded) && it.is_awaited()) {
        return Err(Verdict::Waiting);
    }
    let record = ReplicaRecord { total, divided: true, ..ReplicaRecord::default() };
    if members.iter().any(|it| it.is_selected() && it.ours().is_some()) {
        // The Propagation was lost. The copies say what each member was given.
        for member in members.iter_mut().filter(|it| it.is_selected()) {
            assign(member, member.ours().map_or(0, |copy| copy.live.completions));
        }
        return Ok((Some(record), 0));
    }
    let by_capacity = rules.mode == ReplicaMode::Capacity;
    members.iter_mut().for_each(|it| it.wants_capacity = by_capacity && it.is_selected() && it.is_open());
    if members.iter().any(|it| it.wants_capacity && it.observed.capacity == ObservedCapacity::Listing) {
        return Err(Verdict::Waiting);
    }
    // Completions can wait, so capacity is a weight and not a limit. If no member has any, it is ignored.
    let known: Vec<_> = members.iter().filter(|it| it.wants_capacity).filter_map(limits::capacity).collect();
    let mean = limits::mean(&known);
    let room = |member: &Assignment| {
        if known.iter().any(|room| *room > 0) { limits::capacity(member).unwrap_or(mean) } else { 1 }
    };
    let hold = members.iter().any(|it| it.superseded && it.is_known());
    let mut takers: Vec<_> = members.iter_mut().filter(|it| it.is_selected()).collect();
    let mut claims: Vec<_> = (takers.iter())
        .map(|member| {
            let given = preference(rules, member);
            let max = if member.is_open() && !hold { given.max } else { Some(0) };
            let min = given.min.min(max.unwrap_or(u32::MAX));
            let weight = given.weight.unwrap_or(1).saturating_mul(room(member));
            ShareClaim { min, max, tier: given.tier, ..ShareClaim::new(member.name(), weight) }
        })
        .collect();
    // A member with completions runs at least one pod, so no more members take part than pods may run at once.
    let object = cx.input.key.to_string();
    // Those pods go to the members that would get completions, whichever tier they are in.
    let wanted = divide(&object, total, &claims, true).shares;
    let flat: Vec<_> = (claims.iter().zip(wanted))
        .map(|(claim, share)| match rules.has_tiers() {
            true => ShareClaim { min: share.min(1), max: Some(share), ..ShareClaim::new(claim.member, share) },
            false => *claim,
        })
        .collect();
    let pods = divide(&object, number(&spec["parallelism"]).unwrap_or(1).max(1), &flat, true);
    for (claim, _) in claims.iter_mut().zip(pods.shares).filter(|(_, pods)| *pods == 0) {
        (claim.min, claim.max) = (0, Some(0));
    }
    let division = divide(&object, total, &claims, true);
    let whole = division.unplaced == 0;
    for (member, share) in takers.iter_mut().zip(division.shares) {
        assign(member, if whole { share } else { 0 });
    }
    Ok((whole.then_some(record), if whole { 0 } else { total }))
}

fn assign(member: &mut Assignment, share: u32) {
    (member.share, member.entry_mut().replicas) = (share, Some(share));
    if share == 0 {
        exclude(member);
    }
}

/// The Job runs, or has run, without this member.
fn exclude(member: &mut Assignment) {
    member.rendered.selection.role = Role::Out(Rejection::JobElsewhere);
    member.set_recorded(false);
}
