//! The spec that the template's Propagation should have.

use muster_api::{
    API_VERSION, ClusterRecord, OnDelete, Orphaning, Presence, PropagationSpec, ResourceRef, member_list::Entry,
};

use super::{
    context::{Placed, PlanContext},
    hosts, jobs, restore, share_fields,
    stages::{Assignment, Decision},
};
use crate::{kinds::Sizing, output::Verdict, tenants::Access};

/// The stored spec, or an empty one for a new template.
pub fn begin(cx: &PlanContext) -> PropagationSpec {
    let new =
        || PropagationSpec { resource: ResourceRef::new(cx.input.api_version, cx.input.key), ..Default::default() };
    PropagationSpec { host: hosts::stamp(cx.input, cx.old), ..cx.old.cloned().unwrap_or_else(new) }
}

/// Notes which Placement governs the template, and where the template comes from.
pub fn note_placement(cx: &PlanContext, placed: Placed, spec: &mut PropagationSpec) {
    let input = cx.input;
    (spec.placement, spec.implied) = (Some(placed.placement.id.reference(placed.definition)), placed.implied);
    spec.resource = ResourceRef::new(&placed.template.api_version, input.key);
    spec.definition = input.definition.uid().into();
    spec.depends_on = placed.placement.prerequisites().filter(|_| !placed.implied).map(|it| it.reference("")).collect();
    if !placed.is_remnant {
        let version = if cx.has_original() { &placed.template.api_version } else { API_VERSION };
        spec.source = input.holder.map(|holder| ResourceRef::new(version, holder.key));
        spec.privileged = placed.placement.vouches_for(cx.subject(placed.template), input.holder);
    }
}

/// Checks that the Placement may place the template. If it may, a restored Propagation is in use again.
pub fn admit(cx: &PlanContext, placed: Placed, spec: &mut PropagationSpec) -> Result<(), Verdict> {
    if placed.placement.rules.release {
        return Err(Verdict::Unplaced(format!("{} has released it", placed.placement.id)));
    }
    if placed.access == Access::None && cx.has_original() {
        return Err(Verdict::Refused(placed.placement.label_refusal(cx.input.key)));
    }
    if placed.access == Access::None && placed.implied {
        let (id, kind) = (&placed.placement.id, &cx.input.key.kind);
        return Err(Verdict::Unplaced(format!(
            "someone who may write {id} may not read {kind} objects, so none follows"
        )));
    }
    if placed.access == Access::None {
        return Err(Verdict::Unplaced(format!(
            "someone who may write {} may not read {} objects, so kind \"*\" does not place them; name the kinds in its \
             resources",
            placed.placement.id, cx.input.key.kind
        )));
    }
    if placed.is_remnant {
        return Ok(());
    }
    let orphans =
        placed.placement.rules.on_delete == Some(OnDelete::Orphan) && spec.on_delete != Some(OnDelete::Orphan);
    spec.orphan_refused = orphans && cx.input.holder.is_some() && placed.access < Access::Write;
    if spec.orphan_refused {
        return Err(Verdict::Refused(format!(
            "someone who may write {} may not write {} objects, so it cannot orphan them; use a ClusterPlacement",
            placed.placement.id, cx.input.key.kind
        )));
    }
    if std::mem::take(&mut spec.restored) && cx.kind_rules.sizing == Sizing::Job {
        jobs::resume(cx, placed, spec);
    }
    Ok(())
}

/// Remembers the Placement's `onDelete`. Only one that governs the template, and says so, makes deletion more likely.
pub fn note_on_delete(cx: &PlanContext, decision: &Decision, spec: &mut PropagationSpec) {
    let Some(placement) = decision.placement else { return };
    let given = placement.rules.on_delete.filter(|given| *given != OnDelete::Orphan || !spec.orphan_refused);
    if decision.plan.placement.is_some() {
        let is_successor = cx.old.and_then(|old| old.placement.as_ref()).is_some_and(|old| placement.id != old.into());
        let was_orphan = spec.on_delete == Some(OnDelete::Orphan) && (is_successor || spec.on_delete_inherited);
        spec.on_delete_inherited = given.is_none() && was_orphan;
        spec.on_delete = given.or(spec.on_delete.filter(|_| was_orphan));
    } else if decision.plan.verdict == Verdict::Deleted
        && (given == Some(OnDelete::Orphan) || spec.on_delete == Some(OnDelete::Delete))
    {
        // It may have been edited while muster was down, or may have stopped selecting the template long ago.
        spec.on_delete = given;
    }
}

/// Adds the members' entries. `None` if the template should have no Propagation.
pub fn finish(
    cx: &PlanContext,
    decision: &Decision,
    mut spec: PropagationSpec,
    members: Vec<Assignment>,
    waiting: Vec<ClusterRecord>,
) -> Option<PropagationSpec> {
    if cx.kind_rules.sizing == Sizing::Ordinals {
        share_fields::remember_ordinals(&members, &mut spec.former_ordinals);
    }
    let replaced = |placed: Placed| {
        let is_new = |it: &Assignment| it.ours().is_some_and(|copy| !copy.predates(&placed.template.uid));
        members.iter().filter(|it| it.recorded).all(is_new)
    };
    spec.orphan_dependents = match (spec.orphan_dependents, decision.placed.filter(|it| !it.is_remnant)) {
        _ if cx.input.related.orphans => Some(Orphaning::Deleted),
        (Some(_), Some(placed)) => (!replaced(placed)).then_some(Orphaning::Replaced),
        (kept, _) => kept,
    };
    spec.clusters.clear();
    spec.clusters.extend(members.into_iter().filter(|it| it.recorded).map(|it| it.rendered.selection.entry));
    restore::finish(cx, waiting, &mut spec);
    ClusterRecord::share_alike(&mut spec.clusters);

    let is_frozen = matches!(decision.plan.verdict, Verdict::Frozen(_)) && cx.old.is_some();
    let has_run =
        matches!(cx.input.template, Presence::Present(template) if spec.run_of(&template.uid) == spec.ended_run);
    let has_run = !spec.ended_run.is_empty() && (has_run || (spec.restored && restore::is_awaited(cx, &spec)));
    let wanted = !spec.clusters.is_empty()
        || (!decision.releases() && (decision.plan.placement.is_some() || is_frozen || has_run));
    // A Propagation without members is worth keeping, but a new one can wait until there is a member to put in it.
    let early = cx.old.is_none() && decision.plan.verdict == Verdict::Waiting;
    (wanted && !early).then_some(spec)
}
