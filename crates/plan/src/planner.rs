//! Plans one template.
//!
//! ```text
//! resolve ─► select ─► render ─► assign ─► steps ─► the Propagation
//!            Selection  Rendered  Assignment  Steps
//! ```
//!
//! Each stage takes the value of the one before it and returns its own ([`stages`]). Any stage may stop the plan, and
//! then every copy stays as it is.

mod assign;
mod bounds;
mod context;
mod converge;
mod dependencies;
mod dns;
mod drift;
mod extras;
mod first_status;
mod hooks;
mod hosts;
mod jobs;
mod leave;
mod limits;
mod moves;
mod overflow;
mod propagation;
mod recreate;
mod render;
mod resolve;
mod restore;
mod select;
mod share_fields;
mod shares;
mod staged;
mod stages;
mod steps;
mod takers;
#[cfg(test)]
mod tests;
mod turns;

use muster_api::{MemberName, PropagationSpec};

pub use self::resolve::{Resolution, dependency_placement, resolve_placement, why_outranked};
use self::{
    assign::Assignments,
    context::{Placed, PlanContext},
    stages::{Assignment, Decision, Role, Stop},
    steps::Steps,
};
use crate::{
    input::Input,
    kinds::{Sizing, kind_rules},
    output::{Plan, Rejection, Verdict},
};

pub fn plan(input: &Input) -> Plan {
    let restored = restore::recognise(input);
    let old = restored.as_ref().or(input.propagation.map(|propagation| &propagation.spec));
    let members = hosts::observations(input, old);
    let input = &Input { members: &members, ..input.clone() };
    let cx = &PlanContext { input, kind_rules: kind_rules(&input.key.kind), old, wake: None.into() };

    let mut outranked = Vec::new();
    let mut spec = propagation::begin(cx);
    let resolved = resolve::resolve(cx, &mut outranked).and_then(|placed| restore::check_job(cx, placed));
    let (decision, mut members) = match resolved {
        Ok(placed) => place(cx, placed, &mut spec),
        Err(verdict) => (Decision::new(verdict, resolve::previous(cx)), assign::kept(cx, None, &[])),
    };
    propagation::note_on_delete(cx, &decision, &mut spec);
    let Steps { steps, strays, deselected, intact, waiting, dependencies } =
        steps::steps(cx, &decision, &spec, &mut members);
    spec.dependencies = dependencies;
    let propagation = propagation::finish(cx, &decision, spec, members, waiting);
    Plan { outranked, propagation, steps, strays, deselected, intact, wake: cx.wake.get(), ..decision.plan }
}

/// Decides which members get a copy, with what content, and at what size.
fn place<'a>(
    cx: &PlanContext<'a>,
    placed: Placed<'a>,
    spec: &mut PropagationSpec,
) -> (Decision<'a>, Vec<Assignment<'a>>) {
    propagation::note_placement(cx, placed, spec);
    let mut decision = Decision::new(Verdict::Placed, Some(placed.placement));
    decision.plan.placement = Some(placed.placement.id.clone());
    let mut run_stages = || {
        propagation::admit(cx, placed, spec).map_err(|verdict| Stop(verdict, Vec::new()))?;
        assign::check_count(cx, placed, spec).map_err(|verdict| Stop(verdict, Vec::new()))?;
        let candidates = select::candidates(cx, placed, spec);
        if cx.kind_rules.sizing == Sizing::Job {
            spec.ended_run = jobs::ended_run(cx, spec.run_of(&placed.template.uid), &candidates);
        }
        let selection = select::select(cx, placed, candidates)?;
        let (rendered, overrides) = render::render(cx, placed, selection)?;
        decision.plan.overrides = overrides;
        assign::assign(cx, placed, spec, rendered)
    };
    let members = match run_stages() {
        Ok(Assignments { members, replicas, unplaced }) => {
            (spec.replicas, decision.placed) = (replicas, Some(placed));
            (decision.plan.rejected, decision.plan.unplaced) = (rejected(&members), unplaced);
            members
        }
        Err(Stop(verdict, members)) => {
            (decision.plan.rejected, decision.plan.verdict) = (rejected(&members), verdict);
            assign::kept(cx, Some(placed), &members)
        }
    };
    (decision, members)
}

fn rejected(members: &[Assignment]) -> Vec<(MemberName, Rejection)> {
    let why =
        |it: &Assignment| if let Role::Out(why) = &it.role { Some((it.name().clone(), why.clone())) } else { None };
    members.iter().filter_map(why).collect()
}
