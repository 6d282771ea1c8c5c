//! Applies the Overrides, member by member. Where one fails, that copy is not written at all.

use std::sync::Arc;

use muster_api::{ReplicaMode, labels};
use serde_json::Value;

use super::{Placed, PlanContext, seat::MemberPlan, staged::Pin};
use crate::{
    content::Content,
    input::Overrides,
    json::{cut, number, put},
    output::{OverrideOutcome, Verdict},
    overrides::{OverrideId, OverridePolicy, selecting},
    references::references,
    template::{BOUNDS, with_bounds_of},
};

/// Returns what each Override that selects the template did.
pub fn customise<'a>(
    frame: &PlanContext<'a>,
    placed: Placed<'a>,
    seats: &mut [MemberPlan<'a>],
) -> Result<Vec<OverrideOutcome>, Verdict> {
    let overrides = frame.input.overrides.as_ref();
    let overrides = overrides.map_err(|reason| Verdict::Frozen(format!("cannot read the Overrides: {reason}")))?;
    let present =
        selecting(overrides.candidates, frame.subject(placed.template), frame.input.holder, placed.placement.enforced);
    let mut outcomes: Vec<_> = present.iter().map(|it| OverrideOutcome::new(it.id.clone())).collect();
    for seat in seats.iter_mut().filter(|seat| seat.is_selected()) {
        let (mut selecting, mut labels) = (&present, *overrides);
        if let Pin::At(revision, pinned) = seat.pin {
            seat.behind = placed.is_remnant || !pinned.is_like(&frame.input.key.kind, placed.template, &present);
            (seat.content, seat.references) = (Some(seat.base(placed)), Some(pinned.template.references.to_vec()));
            [labels.override_definition, labels.cluster_override_definition] =
                revision.definitions.each_ref().map(String::as_str);
            selecting = &pinned.overrides;
        }
        if !selecting.is_empty() {
            seat.blocked = apply(frame, placed, &labels, selecting, seat, &mut outcomes).err();
        }
        if matches!(seat.pin, Pin::At(..)) && !placed.is_remnant && placed.template.scales.is_some() {
            take_present_bounds(placed, &present, seat);
        }
        // The bounds went with the template, and a revision's may be long out of date.
        if let Some(live) = seat.live().filter(|_| placed.is_remnant && placed.template.scales.is_some()) {
            let bounds = BOUNDS.into_iter().zip([live.floor, live.ceiling].map(Value::from));
            seat.content = seat.content.as_ref().map(|content| content.with(bounds));
        }
        let earlier = seat.ours().and_then(|copy| copy.overrides.as_deref());
        if let Some(lost) = earlier.and_then(|earlier| lost(frame, overrides, selecting, earlier)) {
            seat.blocked = Some(format!(
                "{lost} changed it, and then went with its CRD; apply it again, or remove the copy's annotation {}",
                labels::OVERRIDES
            ));
        }
    }
    Ok(outcomes)
}

/// An autoscaler's bounds are not staged, whether its template or an Override sets them.
fn take_present_bounds(placed: Placed, present: &[Arc<OverridePolicy>], seat: &mut MemberPlan) {
    let (member, mut now) = (seat.site.member, placed.template.content.manifest());
    if present.iter().all(|it| it.apply(&mut now, &member.name, &member.labels).is_ok()) {
        seat.content = seat.content.as_ref().map(|content| with_bounds_of(content, &now));
    }
}

fn apply<'a>(
    frame: &PlanContext,
    placed: Placed<'a>,
    overrides: &Overrides,
    selecting: &[Arc<OverridePolicy>],
    seat: &mut MemberPlan<'a>,
    outcomes: &mut [OverrideOutcome],
) -> Result<(), String> {
    let (template, member) = (seat.template(placed), seat.site.member);
    let replicas_at = template.content.replicas_at.as_deref();
    let mut manifest = seat.base(placed).manifest();
    // A count that no one would write shows whether an Override sets it, even to what the template has.
    const UNSET: u32 = i32::MAX as u32;
    replicas_at.inspect(|pointer| put(&mut manifest, pointer, UNSET.into()));
    let mut applied = Vec::new();
    for override_policy in selecting {
        // One that only an earlier revision has is not there to be told.
        let mut unheard = OverrideOutcome::new(override_policy.id.clone());
        let outcome = outcomes.iter_mut().find(|outcome| outcome.id == override_policy.id).unwrap_or(&mut unheard);
        let changed =
            override_policy.apply_noting(&mut manifest, &member.name, &member.labels, outcome).and_then(|changed| {
                match replicas_at.and_then(|pointer| manifest.pointer(pointer)).map(number) {
                    None | Some(Some(UNSET)) => Ok(changed),
                    Some(None) => Err("it sets the replica count to something other than a whole number".to_owned()),
                    Some(Some(_)) if placed.placement.rules.replicas.mode == ReplicaMode::Duplicate => Ok(changed),
                    Some(Some(_)) => {
                        Err("it sets a replica count that is divided; use replicas.preferences".to_owned())
                    }
                }
            });
        match changed {
            Ok(false) => {}
            Ok(true) => {
                outcome.members.push(member.name.clone());
                applied.push(mark(&override_policy.id, overrides));
            }
            Err(problem) => {
                let message = format!("{}: {problem}", override_policy.id);
                outcome.failures.push((member.name.clone(), problem));
                return Err(message);
            }
        }
    }
    if !applied.is_empty() {
        let count = replicas_at.and_then(|pointer| cut(&mut manifest, pointer));
        seat.fixed = count.as_ref().and_then(number).filter(|count| *count != UNSET);
        seat.references = Some(references(&frame.input.key.kind, &manifest));
        put(
            &mut manifest,
            &format!("/metadata/annotations/{}", labels::OVERRIDES.replace('/', "~1")),
            Value::from(applied.join(",")),
        );
        seat.content = Some(Content::new(&manifest, template.content.replicas_at.clone()));
    }
    Ok(())
}

/// `Override/NAME@` or `ClusterOverride/NAME@`, and then the start of its CRD's UID.
fn mark(id: &OverrideId, overrides: &Overrides) -> String {
    let (kind, definition) = match id.is_cluster_wide() {
        true => ("ClusterOverride", overrides.cluster_override_definition),
        false => ("Override", overrides.override_definition),
    };
    format!("{kind}/{}@{}", id.name, &definition[..definition.floor_char_boundary(8)])
}

/// An Override that the copy was written with, and that is missing only because its CRD is not the same any more.
fn lost(
    frame: &PlanContext,
    overrides: &Overrides,
    selecting: &[Arc<OverridePolicy>],
    earlier: &str,
) -> Option<OverrideId> {
    earlier.split(',').find_map(|written| {
        let (kind, name) = written.split_once('@')?.0.split_once('/')?;
        let namespace = if kind == "Override" { frame.input.key.namespace.clone() } else { "".into() };
        let id = OverrideId::new(namespace, name.into());
        (mark(&id, overrides) != written && selecting.iter().all(|it| it.id != id)).then_some(id)
    })
}
