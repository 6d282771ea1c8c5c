//! A hook is a Job that runs once in each member for each revision of its Placement.
//!
//! The member's entry names the revision before the Job is created, and has the outcome before the Job is deleted, so
//! no restart repeats a run.

use std::{collections::HashMap, time::Duration};

use muster_api::CopyState;

use super::{
    context::{Placed, PlanContext},
    jobs,
    stages::{Assignment, HookRun, Pin},
};
use crate::{
    copy::ManagedCopy,
    health::Health,
    json::digest,
    output::{Action, Step, Verdict},
    rollout::HookRevision,
};

/// An entry's `run` once its outcome counts for no revision.
const VOID: &str = "void";
/// Nothing tells a hook when another kind can be listed again.
const RETRY: Duration = Duration::from_secs(5);

/// Decides which run each member's hook is on.
pub fn assign(cx: &PlanContext, placed: Placed, members: &mut [Assignment]) -> Result<(), Verdict> {
    let (staging, mut digests) = (cx.input.staging, HashMap::new());
    let newest = staging.and_then(|it| it.revisions.last()).map_or(0, |it| it.number);
    for member in members.iter_mut().filter(|it| it.is_selected() && cx.is_hook(it.template(placed))) {
        let (number, run) = match member.pin {
            Pin::At(revision, _) => {
                // An undo can give a member another revision's Secrets, which makes no new one.
                let whole = || staging.and_then(|it| it.revision(revision.number)).unwrap_or(revision).for_hooks();
                (revision.number, Some(digests.entry(revision.number).or_insert_with(whole).run_in(member.cluster)))
            }
            Pin::Withheld | Pin::Dropped => {
                (staging.and_then(|it| it.revision_of(member.name())).map_or(0, |it| it.number), None)
            }
            Pin::Present => {
                let number = placed.placement.rules.rollout.as_ref().map_or(0, |_| member.entry.run_revision);
                (number, Some(live_revision(cx, placed)?.run_in(member.cluster)))
            }
        };
        let went_back = (number + 1..=newest).contains(&member.entry.run_revision);
        if went_back && run.as_ref() != Some(&member.entry.run) {
            undo(cx, placed, member);
        } else if let Some(run) = run {
            member.hook = Some(follow(cx, placed, member, number, run));
        }
    }
    Ok(())
}

fn live_revision<'a>(cx: &PlanContext<'a>, placed: Placed) -> Result<&'a HookRevision, Verdict> {
    cx.input.related.revision.ok_or_else(|| {
        cx.is_past(cx.input.now.after(RETRY));
        Verdict::Frozen(format!("cannot read every object of {}, so its revision is unknown", placed.placement.id))
    })
}

/// Going back runs no hook. A run that failed is tried again if the member returns to its revision.
fn undo(cx: &PlanContext, placed: Placed, member: &mut Assignment) {
    jobs::note_outcome(cx, &mut member.rendered.selection);
    if has_failed(member) {
        member.entry_mut().run = VOID.into();
        if !placed.is_remnant && matches!(member.pin, Pin::Dropped) {
            member.rendered.selection.pin = Pin::Withheld;
        }
    }
    member.hook = Some(HookRun::Undone);
}

fn follow(cx: &PlanContext, placed: Placed, member: &mut Assignment, number: u32, run: String) -> HookRun {
    let id = digest(&run);
    let is_rebuilt = member.old.is_some_and(|old| !old.uids.id.is_empty() && old.uids.id != member.entry.uids.id);
    // Deleting a failed Job is how to try it again.
    if is_rebuilt || (has_failed(member) && member.is_empty()) {
        member.entry_mut().run = VOID.into();
    }
    if member.entry.run != run {
        if !member.entry.run.is_empty() && !member.is_empty() {
            return HookRun::Replacing(id);
        }
        let entry = member.entry_mut();
        (entry.run, entry.outcome, entry.replicas) = (run, None, None);
    }
    member.entry_mut().run_revision = number;
    let has_succeeded = member.entry.outcome.as_ref().is_some_and(|it| it.succeeded);
    if !has_succeeded && member.ours().is_some_and(|copy| !is_as_written(placed, member, copy)) {
        return HookRun::Replacing(id);
    }
    jobs::note_outcome(cx, &mut member.rendered.selection);
    HookRun::Due(id)
}

fn has_failed(member: &Assignment) -> bool {
    member.entry.outcome.as_ref().is_some_and(|it| !it.succeeded)
}

fn is_as_written(placed: Placed, member: &Assignment, copy: &ManagedCopy) -> bool {
    copy.stamp.is_none_or(|stamp| member.content(placed).has_digest(stamp.content))
}

/// `usual` is the step that any other Job would get.
pub fn step(cx: &PlanContext, placed: Placed, member: &Assignment, run: HookRun, usual: Step) -> Step {
    let completed = |message: &str| Step { current: true, ..member.step(CopyState::Completed, message) };
    let success = member.entry.outcome.as_ref().filter(|it| it.succeeded).zip(member.ours());
    let mut step = match run {
        HookRun::Replacing(_) => return member.unknown().unwrap_or_else(|| replace(placed, member)),
        HookRun::Undone if has_failed(member) => {
            completed(&format!("it failed for revision {}, and going back runs no hook", member.entry.run_revision))
        }
        HookRun::Undone => completed("going back runs no hook"),
        HookRun::Due(_) if success.is_some() => completed(""),
        HookRun::Due(_) if has_failed(member) && usual.status.state == CopyState::Failed => {
            let mut failed = usual;
            failed.status.message += "; to run it again, delete it in the member";
            failed
        }
        HookRun::Due(_) => usual,
    };
    if let Some((outcome, copy)) = success.filter(|(_, copy)| !copy.live.terminating)
        && cx.is_past(outcome.at.after(placed.template.ttl.unwrap_or_default()))
    {
        step.action = Action::Delete(copy.version.clone());
    }
    step
}

/// A migration is not cut short for an edit of something else. An edit of the hook itself may be what it needs to end.
fn replace(placed: Placed, member: &Assignment) -> Step {
    let clearing = member.step(CopyState::Pending, "the Job of its last run is being deleted");
    match (&member.blocked, member.ours().filter(|copy| !copy.live.terminating)) {
        (Some(why), _) => member.step(CopyState::Failed, why),
        (_, Some(copy)) if copy.live.vitals.health == Health::Progressing && is_as_written(placed, member, copy) => {
            member.step(CopyState::Pending, "it runs again once its run for an earlier revision has ended")
        }
        (_, Some(copy)) => Step { action: Action::Delete(copy.version.clone()), ..clearing },
        (_, None) => clearing,
    }
}
