//! The third stage: how many replicas each member runs, and what follows from that.

use muster_api::{PropagationSpec, ReplicaMode, ReplicaRecord};

use super::{
    context::{Placed, PlanContext},
    dns, hooks, jobs, moves, recreate, select,
    share_fields::apply_share_fields,
    shares, staged,
    stages::{Assignment, Rendered, Stop},
};
use crate::{kinds::Sizing, output::Verdict, rules::CustomKind, template::Given};

pub struct Assignments<'a> {
    pub members: Vec<Assignment<'a>>,
    /// What the Propagation should say of the total.
    pub replicas: Option<ReplicaRecord>,
    /// The replicas that found no place.
    pub unplaced: u32,
}

pub fn assign<'a>(
    cx: &PlanContext,
    placed: Placed<'a>,
    spec: &PropagationSpec,
    rendered: Vec<Rendered<'a>>,
) -> Result<Assignments<'a>, Stop<'a>> {
    let mut members: Vec<_> = rendered.into_iter().map(Assignment::from).collect();
    let size = |members: &mut [Assignment<'a>]| -> Result<_, Verdict> {
        let (replicas, unplaced) = if cx.is_hook(placed.template) {
            (None, 0)
        } else if cx.kind_rules.sizing == Sizing::Job {
            jobs::share(cx, placed, spec.run_of(&placed.template.uid), members)?
        } else if let Some(count) = staged::count(cx, placed) {
            let (mut replicas, left) = shares::share(cx, placed, count, members)?;
            moves::pace(cx, placed, count, members, &mut replicas, left.over_maximums);
            dns::keep_replicas(cx, members, &mut replicas);
            staged::add_trial_pods(cx, placed, members, replicas);
            (Some(replicas), left.unplaced)
        } else {
            forget_shares(spec, members);
            (None, 0)
        };
        apply_share_fields(cx, placed, members, replicas)?;
        hooks::assign(cx, placed, members)?;
        staged::drop_copies(members);
        recreate::replace_copies(cx, placed, spec, members);
        Ok((replicas, unplaced))
    };
    match size(&mut members) {
        Ok((replicas, unplaced)) => Ok(Assignments { members, replicas, unplaced }),
        Err(verdict) => Err(Stop(verdict, members)),
    }
}

/// Where a custom kind has its count if no rule says otherwise.
fn usual_count<'a>(cx: &PlanContext<'a>) -> &'a str {
    cx.input.custom.and_then(|kind| kind.scale.as_ref()).map_or("/spec/replicas", |scale| &scale.spec_replicas)
}

/// Remembers where the count is. If a rule or a CRD has lost sight of it, each copy would get the template's.
pub fn check_count(cx: &PlanContext, placed: Placed, spec: &mut PropagationSpec) -> Result<(), Verdict> {
    if !cx.kind_rules.is_custom || placed.is_remnant {
        return Ok(());
    }
    let (rules, template) = (&placed.placement.rules, placed.template);
    let (was, now) = (Some(&*spec.replicas_at).filter(|it| !it.is_empty()), template.content.replicas_at.as_deref());
    let was = was.unwrap_or(usual_count(cx));
    let is_lost = match template.count {
        None => !cx.input.custom.is_some_and(CustomKind::is_indivisible),
        Some(count) => {
            count.given == Given::No && now != Some(was) && template.content.manifest().pointer(was).is_some()
        }
    };
    if is_lost
        && spec.replicas.is_some()
        && (rules.replicas.mode != ReplicaMode::Duplicate || rules.clusters.standby.is_some())
    {
        return Err(Verdict::Refused(format!(
            "its replicas were shared out, and nothing says any more that its count is at {was}; say so in a KindRule, \
             or have its Placement duplicate it with no standby"
        )));
    }
    spec.replicas_at = now.filter(|now| *now != usual_count(cx)).unwrap_or_default().into();
    Ok(())
}

/// For a kind that has no count any more.
fn forget_shares(spec: &PropagationSpec, members: &mut [Assignment]) {
    for entry in members.iter_mut().filter(|it| spec.replicas.is_some() && it.is_selected()).map(Assignment::entry_mut)
    {
        (entry.replicas, entry.home_replicas, entry.carried, entry.limit) = (None, None, None, None);
        (entry.overflow, entry.extra) = (0, false);
    }
}

/// Assignments that leave every copy as it is. Of a `stopped` attempt, they keep only what it waits to learn.
pub fn kept<'a>(cx: &PlanContext<'a>, placed: Option<Placed<'a>>, stopped: &[Assignment]) -> Vec<Assignment<'a>> {
    let mut members: Vec<_> = select::undecided(cx, placed).map(|it| Assignment::from(Rendered::from(it))).collect();
    for (member, stopped) in members.iter_mut().zip(stopped) {
        member.wants_capacity = stopped.wants_capacity;
        member.inspects = stopped.is_selected() && stopped.is_uninspected();
    }
    members
}
