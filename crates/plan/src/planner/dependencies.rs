//! What a template's copies need beside them, and for a dependency, where it is needed.

use std::collections::BTreeMap;

use muster_api::{DependencyRecord, MemberName, OnDelete};

use super::{Placed, PlanContext, seat::MemberPlan, staged::Pin};
use crate::{
    input::Hold,
    output::Step,
    placement::{ResolvedPlacement, Subject},
};

/// What the objects that refer to a template ask of one member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wanted {
    #[default]
    No,
    /// Something there refers to it, but does not bring it along. A copy stays as it is.
    Kept,
    Follows,
}

/// Whether the dependencies of this policy's objects include this one.
pub fn brings(placement: &ResolvedPlacement, subject: Subject) -> bool {
    placement.rules.dependencies != Some(false)
        && !placement.rules.release
        && !placement.exclude.iter().any(|selector| selector.matches(subject))
}

/// `subject` is the template, if there is one. Under `exclusive`, no one else's policy adds a member.
pub fn mark_needs(frame: &PlanContext, subject: Option<Subject>, exclusive: bool, seats: &mut [MemberPlan]) {
    for seat in seats {
        let name = seat.name();
        let mut dependents = frame.input.related.dependents.iter().filter(|need| need.member == *name).peekable();
        if dependents.peek().is_none() {
            continue;
        }
        seat.lingers = dependents.clone().any(|need| need.former);
        // What refers to it may be handed over, still running, and must not lose it then.
        let mut orphan = false;
        for placement in dependents.map(|need| need.placement.as_deref()) {
            let follows =
                placement.zip(subject).is_some_and(|(it, subject)| brings(it, subject) && (it.enforced || !exclusive));
            seat.wanted = seat.wanted.max(if follows { Wanted::Follows } else { Wanted::Kept });
            orphan |= placement
                .map_or(seat.entry.orphan, |it| it.rules.release || it.rules.on_delete == Some(OnDelete::Orphan));
        }
        seat.entry.orphan = orphan;
    }
}

/// The hold on the copies that refer to it in this member, if all of them have one. It then leaves with them, so that
/// one approval lists and covers both.
pub fn hold_on_users(frame: &PlanContext, seat: &MemberPlan) -> Option<Hold> {
    let dependents = frame.input.related.dependents.iter().filter(|need| need.member == *seat.name());
    dependents.map(|need| need.hold).min().flatten().filter(|_| !seat.entry.kept)
}

/// A copy that no Placement selects any more is kept, even if it lives on as a dependency elsewhere. `implied` is `None`
/// if nothing places the template.
pub fn mark_kept(frame: &PlanContext, implied: Option<bool>, seats: &mut [MemberPlan]) {
    for seat in seats {
        let was_selected = frame.old.is_some_and(|old| !old.implied) && seat.is_incumbent();
        seat.entry.kept = implied.map_or(seat.entry.kept, |implied| implied && (seat.entry.kept || was_selected));
        if seat.entry.kept {
            seat.wanted = seat.wanted.max(Wanted::Kept);
        }
    }
}

/// A copy goes on needing what its earlier content referred to, until it has rolled over to the present one.
pub fn propagation(
    frame: &PlanContext,
    placed: Option<Placed>,
    seats: &[MemberPlan],
    steps: &[Option<Step>],
) -> Vec<DependencyRecord> {
    let old = frame.old.map_or(&[][..], |old| &old.dependencies);
    let mut needed = BTreeMap::<(String, String, bool), Vec<MemberName>>::new();
    let mut recorded = 0;
    for (seat, step) in seats.iter().zip(steps).filter(|(seat, _)| seat.recorded) {
        recorded += 1;
        let placed = placed.filter(|_| {
            seat.is_selected()
                && seat.blocked.is_none()
                && (seat.is_empty() || step.as_ref().is_none_or(|it| !it.behind || matches!(seat.pin, Pin::At(..))))
        });
        let is_withheld = seat.is_empty() && matches!(seat.pin, Pin::Withheld | Pin::Dropped);
        let references = placed
            .filter(|_| !is_withheld)
            .map_or(&[][..], |it| seat.references.as_deref().unwrap_or(&it.template.references));
        let present = references.iter().map(|it| (it.kind.kind().kind.to_string(), it.name.to_string(), false));
        let mut earlier: Vec<_> = old
            .iter()
            .filter(|it| seat.old.is_some() && it.is_in(seat.name()))
            .map(|it| (it.kind.clone(), it.name.clone(), it.former))
            .collect();
        let present: Vec<_> = match placed.is_some_and(|it| it.placement.rules.dependencies == Some(false)) {
            true => present.filter(|it| earlier.contains(it)).collect(),
            false => present.collect(),
        };
        if placed.is_some() && (seat.is_empty() || step.as_ref().is_some_and(|step| step.current && step.is_ready())) {
            earlier.clear();
        }
        earlier.retain(|old| present.iter().all(|new| (&new.0, &new.1) != (&old.0, &old.1)));
        earlier.iter_mut().for_each(|(_, _, former)| *former |= placed.is_some());
        present.into_iter().chain(earlier).for_each(|it| needed.entry(it).or_default().push(seat.name().clone()));
    }
    let records = needed.into_iter().map(|((kind, name, former), clusters)| DependencyRecord {
        kind,
        name,
        former,
        clusters: if clusters.len() == recorded { Vec::new() } else { clusters },
    });
    records.collect()
}
