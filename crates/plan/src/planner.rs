//! Plans one template.
//!
//! ```text
//! govern ─► select ─► customise ─► shares ─► moves ─► tailor ─► converge, leave or keep, for each member
//! ```
//!
//! Each stage fills in part of a [`MemberPlan`] per member. Any stage may stop the plan, and then every copy stays as it is.

mod converge;
mod customise;
mod dependencies;
mod first_status;
mod hosts;
mod jobs;
mod leave;
mod limits;
mod moves;
mod resolve;
mod restore;
mod seat;
mod select;
mod shares;
mod staged;
mod tailor;
#[cfg(test)]
mod tests;

use std::cell::Cell;

use muster_api::{Leave, LeaveCause, OnDelete, Presence, PropagationSpec, ResourceRef, Time};

pub use self::resolve::{Resolution, resolve_placement, why_outranked};
use self::{
    dependencies::Wanted,
    resolve::Governance,
    seat::{MemberPlan, Role},
};
use crate::{
    input::{CrdIdentity, Input},
    kinds::{KindRules, Sizing, kind_rules},
    output::{OverrideOutcome, Plan, Rejection, Step, Verdict},
    placement::{ResolvedPlacement, Subject},
    template::Template,
    tenants::Access,
};

/// What every stage reads.
struct PlanContext<'a> {
    input: &'a Input<'a>,
    kind_rules: &'static KindRules,
    old: Option<&'a PropagationSpec>,
    wake: Cell<Option<Time>>,
}

/// A template with the policy that governs it.
#[derive(Clone, Copy)]
struct Placed<'a> {
    template: &'a Template,
    placement: &'a ResolvedPlacement,
    /// What the policy's author is known to be allowed to do with it.
    access: Access,
    /// The policy does not select the template, but something that refers to it.
    implied: bool,
    /// The template was deleted, and is one that some member's revision still has.
    is_remnant: bool,
}

impl<'a> PlanContext<'a> {
    fn subject(&self, template: &'a Template) -> Subject<'a> {
        let home_labels = self.input.namespace.clone().present().map(|namespace| &namespace.labels);
        Subject { key: self.input.key, labels: &template.labels, home_labels }
    }

    /// Whether `moment` has come. If not, the plan asks to be made again then.
    fn is_past(&self, moment: Time) -> bool {
        if moment > self.input.now {
            self.wake.set(Some(self.wake.get().map_or(moment, |wake| wake.min(moment))));
        }
        moment <= self.input.now
    }

    fn record_uid(&self) -> &str {
        self.input.propagation.and_then(|propagation| propagation.metadata.uid.as_deref()).unwrap_or("none")
    }

    fn is_workload(&self, template: &Template) -> bool {
        self.kind_rules.pod_spec.is_some() || template.count.is_some()
    }
}

pub fn plan(input: &Input) -> Plan {
    let restored = restore::recognise(input);
    let old = restored.as_ref().or(input.propagation.map(|propagation| &propagation.spec));
    let sites = hosts::sites(input, old);
    let input = &Input { sites: &sites, ..input.clone() };
    let frame = PlanContext { input, kind_rules: kind_rules(&input.key.kind), old, wake: Cell::new(None) };
    let (governance, outranked) = resolve::govern(&frame);
    let governance = restore::governance(&frame, governance);
    let mut spec = old.cloned().unwrap_or_else(|| PropagationSpec {
        resource: ResourceRef::new(input.api_version, input.key),
        ..Default::default()
    });
    spec.host = hosts::stamp(input, old);
    let mut sites: Vec<_> = input.sites.iter().collect();
    sites.sort_by_key(|site| &site.member.name);
    let exclusive = matches!(governance, Governance::Placed(placed, _) if placed.placement.enforced);
    let template = match &governance {
        Governance::Placed(placed, _) => Some(placed.template),
        _ => input.template.clone().present(),
    };
    let implied = if let Governance::Placed(placed, _) = &governance { Some(placed.implied) } else { None };
    let fresh_seats = || {
        let mut seats: Vec<_> = sites.iter().map(|site| MemberPlan::new(&frame, site)).collect();
        dependencies::mark_needs(&frame, template.map(|it| frame.subject(it)), exclusive, &mut seats);
        dependencies::mark_kept(&frame, implied, &mut seats);
        seats
    };
    let mut seats = fresh_seats();
    let mut plan = Plan { outranked, ..Plan::new(Verdict::Placed) };

    let mut placed = None;
    let placement;
    match governance {
        Governance::Kept(verdict, previous) => (plan.verdict, placement) = (verdict, previous),
        Governance::Deleted(previous) => (plan.verdict, placement) = (Verdict::Deleted, previous),
        Governance::Placed(governed, reference) => {
            (plan.placement, placement) = (Some(governed.placement.id.clone()), Some(governed.placement));
            spec.placement = Some(reference);
            spec.resource = ResourceRef::new(&governed.template.api_version, input.key);
            spec.definition = if let CrdIdentity::Custom(uid) = input.definition { uid.into() } else { String::new() };
            if !governed.is_remnant {
                spec.source = input.holder.map(|holder| ResourceRef::new(muster_api::API_VERSION, holder.key));
                spec.privileged = governed.placement.vouches_for(frame.subject(governed.template), input.holder);
            }
            spec.implied = governed.implied;
            let outcome = place(&frame, governed, &mut seats, &mut spec, &mut plan.overrides);
            plan.rejected = seats.iter().filter_map(|seat| Some((seat.name().clone(), seat.rejection()?))).collect();
            match outcome {
                Ok(unplaced) => (plan.unplaced, placed) = (unplaced, Some(governed)),
                Err(verdict) => {
                    let undone = std::mem::replace(&mut seats, fresh_seats());
                    for (seat, undone) in seats.iter_mut().zip(undone) {
                        seat.wants_capacity = undone.wants_capacity;
                        seat.inspects = undone.is_selected() && undone.is_uninspected();
                    }
                    plan.verdict = verdict;
                    spec.replicas = old.and_then(|old| old.replicas);
                }
            }
        }
    }
    if let Some(placement) = placement {
        leave::note_on_delete(&frame, placement, &plan, &mut spec);
    }

    let terms = leave::Terms {
        on_delete: spec.on_delete,
        suspended: placement.is_some_and(|placement| placement.rules.suspend),
        divided: spec.replicas.is_some_and(|replicas| replicas.divided),
    };
    let causes: Vec<_> = seats.iter().map(|seat| cause(seat, &plan.verdict, placement)).collect();
    // Those that stay come first, since a copy leaves only once they are ready.
    let mut steps: Vec<_> = (seats.iter_mut().zip(&causes))
        .map(|(seat, cause)| match placed {
            _ if cause.is_some() => None,
            Some(placed) if seat.is_selected() => {
                Some(first_status::hold(&frame, seat, converge::step(&frame, placed, seat, &mut plan.intact)))
            }
            _ => leave::keep(seat, &plan.verdict),
        })
        .collect();
    if let Some(placed) = placed {
        select::direct_traffic(placed, &seats, &mut steps);
    }
    let awaited = leave::Awaited::new(&frame, &seats, &steps, terms, placement);
    for ((seat, cause), step) in seats.iter_mut().zip(&causes).zip(&mut steps) {
        if let Some(cause) = *cause {
            *step = leave::leave(&frame, seat, cause, terms, &awaited);
        }
    }

    hosts::leave_unrecorded(&frame, &mut seats);
    let mut waiting = restore::waiting_entries(&frame, &mut seats, &spec, &plan.verdict);
    waiting.retain(|_| !placement.is_some_and(|placement| placement.rules.release));
    spec.dependencies = dependencies::propagation(&frame, placed, &seats, &steps);
    // A dependency goes ahead of the copy that refers to it, and it is the record that calls for it.
    let needs_more = old.is_none_or(|old| old.dependencies != spec.dependencies);
    if frame.kind_rules.sizing == Sizing::Ordinals {
        tailor::remember_ordinals(&seats, &mut spec.former_ordinals);
    }
    spec.clusters.clear();
    for (seat, step) in seats.into_iter().zip(steps) {
        plan.strays.extend(leave::stray(&frame, &seat, &plan.verdict).map(|stray| (seat.name().clone(), stray)));
        if let Some(mut step) = step {
            step.needs_propagation = needs_more || seat.stored != Some(&seat.entry);
            step.wants_capacity = seat.wants_capacity;
            step.privileged = is_privileged(&seat, &step, spec.privileged);
            plan.deselected.extend(leave::is_deselected(&frame, placed, &seat, &step).then(|| seat.name().clone()));
            plan.steps.push(step);
        }
        spec.clusters.extend(seat.recorded.then_some(seat.entry));
    }
    restore::finish(&frame, waiting, &mut spec);
    let is_frozen = matches!(plan.verdict, Verdict::Frozen(_));
    let has_run = matches!(input.template, Presence::Present(template) if spec.run_of(&template.uid) == spec.ended_run);
    let has_run = !spec.ended_run.is_empty() && (has_run || (spec.restored && restore::is_awaited(&frame, &spec)));
    let wanted = !spec.clusters.is_empty() || plan.placement.is_some() || (is_frozen && old.is_some()) || has_run;
    // A record without members is worth keeping, but the first one can wait until there is a member to put in it.
    let early = old.is_none() && plan.verdict == Verdict::Waiting;
    plan.propagation = (wanted && !early && (!placement.is_some_and(|p| p.rules.release) || !spec.clusters.is_empty()))
        .then_some(spec);
    plan.wake = frame.wake.get();
    plan
}

/// Decides who is selected and at what size. Returns the replicas that found no place.
fn place<'a>(
    frame: &PlanContext<'a>,
    placed: Placed<'a>,
    seats: &mut [MemberPlan<'a>],
    spec: &mut PropagationSpec,
    overrides: &mut Vec<OverrideOutcome>,
) -> Result<u32, Verdict> {
    if placed.placement.rules.release {
        return Err(Verdict::Unplaced(format!("{} has released it", placed.placement.id)));
    }
    if placed.access == Access::None {
        return Err(Verdict::Unplaced(format!(
            "someone who may write {} may not read {} objects, so kind \"*\" does not place them; name the kinds in its \
             resources",
            placed.placement.id, frame.input.key.kind
        )));
    }
    if !placed.is_remnant {
        let orphans =
            placed.placement.rules.on_delete == Some(OnDelete::Orphan) && spec.on_delete != Some(OnDelete::Orphan);
        spec.orphan_refused = orphans && frame.input.holder.is_some() && placed.access < Access::Write;
    }
    if spec.orphan_refused && !placed.is_remnant {
        return Err(Verdict::Refused(format!(
            "someone who may write {} may not write {} objects, so it cannot orphan them; use a ClusterPlacement",
            placed.placement.id, frame.input.key.kind
        )));
    }
    staged::pin(frame, placed, seats);
    let resumes = spec.restored && !placed.is_remnant;
    spec.restored &= !resumes;
    if frame.kind_rules.sizing == Sizing::Job {
        if resumes {
            jobs::resume(frame, placed, spec);
        }
        jobs::restart(frame, placed, spec, seats);
        spec.ended_run = jobs::ended_run(frame, spec.run_of(&placed.template.uid), seats);
    }
    select::select(frame, placed, seats)?;
    *overrides = customise::customise(frame, placed, seats)?;
    let mut unplaced = 0;
    if frame.kind_rules.sizing == Sizing::Job {
        (spec.replicas, unplaced) = jobs::share(frame, placed, spec.run_of(&placed.template.uid), seats)?;
    } else if let Some(count) = staged::count(frame, placed) {
        let (mut propagation, left) = shares::share(frame, placed, count, seats)?;
        moves::pace(frame, count, seats, &mut propagation, left.over_maximums);
        staged::add_trial_pods(frame, placed, seats, propagation);
        (spec.replicas, unplaced) = (Some(propagation), left.unplaced);
    }
    tailor::tailor(frame, placed, seats, spec.replicas)?;
    staged::drop_copies(seats);
    Ok(unplaced)
}

/// `vouched` is what the record says of the present template, or of the last one.
fn is_privileged(seat: &MemberPlan, step: &Step, vouched: bool) -> bool {
    match seat.pin {
        // An earlier revision may hold what a tenant wrote.
        staged::Pin::At(_, pinned) if step.action.desired().is_some() => pinned.privileged || (vouched && !seat.behind),
        // Only an operator can prune or empty a member, and a tenant that has lost its rights must not hold that up.
        _ if step.action.removes() => {
            let pruned = seat.entry.leaving.as_ref().is_some_and(|leaving| leaving.cause == LeaveCause::Pruned);
            vouched || pruned || seat.site.member.spec.leave.is_some()
        }
        _ => vouched,
    }
}

/// Why the member's copy should go, if it should. No cause ever comes from something unknown.
fn cause(seat: &MemberPlan, verdict: &Verdict, placement: Option<&ResolvedPlacement>) -> Option<LeaveCause> {
    let pruned = seat.old.and_then(|old| old.leaving.as_ref()).is_some_and(|old| old.cause == LeaveCause::Pruned);
    let undecided = matches!(verdict, Verdict::Frozen(_) | Verdict::Waiting);
    match (seat.site.member.spec.leave, &seat.role) {
        (Some(Leave::Release), _) => Some(LeaveCause::Released),
        _ if placement.is_some_and(|placement| placement.rules.release) && seat.old.is_some() => {
            Some(LeaveCause::Released)
        }
        // Even a removal that was asked for needs to know its replacement, and its onDelete.
        _ if undecided => None,
        (Some(Leave::Remove), _) => Some(LeaveCause::Unjoined),
        _ if seat.superseded && matches!(seat.pin, staged::Pin::Dropped) => Some(LeaveCause::NotInRevision),
        _ if seat.superseded => Some(LeaveCause::TemplateDeleted),
        _ if seat.old.is_none() || seat.is_selected() => None,
        _ if pruned => Some(LeaveCause::Pruned),
        _ if *verdict == Verdict::Deleted => Some(LeaveCause::TemplateDeleted),
        _ if seat.wanted != Wanted::No && seat.role == Role::Kept => None,
        _ if *verdict == Verdict::Unneeded => Some(LeaveCause::Unreferenced),
        (_, Role::Out(Rejection::NotNeeded)) => Some(LeaveCause::Unreferenced),
        (_, Role::Out(Rejection::NotPicked)) => Some(LeaveCause::Replaced),
        (_, Role::Out(_)) => Some(LeaveCause::Deselected),
        _ => None,
    }
}
