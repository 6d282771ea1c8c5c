//! What a new revision, and each command, does to a rollout.

use std::collections::BTreeMap;

use muster_api::{Phase, RevisionOutcome, RevisionRecord, RolloutAction, RolloutSpec};

/// Revisions that are kept, besides those that a member is on.
const HISTORY: usize = 10;
const MOST_ACTIONS: usize = 100;

/// Starts on a new revision. `in_place` says that every member has its content already.
pub fn begin(state: &mut RolloutSpec, revision: RevisionRecord, in_place: bool) {
    if let Some(last) = state.revisions.last_mut() {
        last.outcome.get_or_insert(RevisionOutcome::Superseded);
    }
    // Going back to what is known to be good needs no stages.
    let is_good = state.good.and_then(|good| state.revision(good)).is_some_and(|good| good.digest == revision.digest);
    // With other Secrets than its own, the good revision's content is not what the members run.
    let is_good = is_good && state.kept_secrets.is_empty();
    state.revisions.push(revision);
    state.approved.clear();
    restart(state);
    if is_good || in_place {
        complete(state);
    }
    let mut excess = state.revisions.len().saturating_sub(HISTORY);
    let in_use: Vec<_> = state.in_use().collect();
    state.revisions.retain(|revision| {
        let goes = excess > 0 && !in_use.contains(&revision.number);
        excess -= usize::from(goes);
        !goes
    });
}

/// Drops the actions on revisions that are no longer kept, and the oldest of too many.
pub fn trim_actions(state: &mut RolloutSpec) {
    let oldest = state.revisions.first().map_or(0, |oldest| oldest.number);
    state.actions.retain(|RolloutAction { revision, .. }| *revision >= oldest);
    state.actions.drain(..state.actions.len().saturating_sub(MOST_ACTIONS));
}

/// Members that an earlier attempt changed stay as they are until their stage comes.
fn restart(state: &mut RolloutSpec) {
    state.members.retain(|member| member.revision.is_some());
    state.members.iter_mut().for_each(|member| (member.task, member.relapses) = (None, 0));
    state.passed.clear();
    state.skipped.clear();
    leave_stages(state, Phase::Progressing, "starting".into());
}

fn leave_stages(state: &mut RolloutSpec, phase: Phase, message: String) {
    (state.phase, state.message, state.stage, state.stage_since, state.soak_since) =
        (phase, message, String::new(), None, None);
    state.changes.clear();
    state.promoted = None;
    state.members.iter_mut().for_each(|member| member.on_trial = false);
}

/// Applies to the newest revision, and returns its number.
fn set_outcome(state: &mut RolloutSpec, outcome: Option<RevisionOutcome>) -> u32 {
    state.revisions.last_mut().map_or(0, |latest| {
        latest.outcome = outcome;
        latest.number
    })
}

pub(super) fn complete(state: &mut RolloutSpec) {
    let number = set_outcome(state, Some(RevisionOutcome::Succeeded));
    state.good = Some(number);
    state.kept_secrets.clear();
    state.members.clear();
    state.passed.clear();
    state.skipped.clear();
    leave_stages(state, Phase::Complete, format!("revision {number} is rolled out"));
}

pub(super) fn fail(state: &mut RolloutSpec, why: &str, rolls_back: bool) {
    let number = set_outcome(state, Some(RevisionOutcome::Failed));
    let failed = format!("revision {number} failed in stage {}: {why}", state.stage);
    let (phase, message) = match state.good.filter(|_| rolls_back) {
        Some(good) => {
            state.members.clear();
            (Phase::RolledBack, format!("{failed}; {}", back_on(state, good)))
        }
        None if rolls_back => (Phase::Halted, format!("{failed}; there is no earlier revision to go back to")),
        None => (Phase::Halted, failed),
    };
    leave_stages(state, phase, message);
}

/// The good revision cannot be read any more, so nothing can go back to it.
pub fn lose_good(state: &mut RolloutSpec) {
    state.kept_secrets.clear();
    if let Some(good) = state.good.take().filter(|_| state.phase == Phase::RolledBack) {
        let why = format!("the Secrets of revision {good} are lost, so the copies stay as they are");
        leave_stages(state, Phase::Halted, why);
    }
}

/// Opens the stage that waits, and returns its name.
pub fn approve(state: &mut RolloutSpec) -> Result<String, String> {
    if state.phase != Phase::AwaitingApproval {
        return Err(format!("no stage waits for approval: {}", state.message));
    }
    if !state.approved.contains(&state.stage) {
        state.approved.push(state.stage.clone());
    }
    Ok(state.stage.clone())
}

/// Lets the stage pass in which no member can prove the revision, and returns its name.
pub fn skip_stage(state: &mut RolloutSpec) -> Result<String, String> {
    if state.phase != Phase::Unproven {
        return Err(format!("only a stage that is Unproven can be skipped: {}", state.message));
    }
    if !state.skipped.contains(&state.stage) {
        state.skipped.push(state.stage.clone());
    }
    Ok(state.stage.clone())
}

/// Sends revision `number` to every member at once, if it is the newest. It ends a pause, and tries a revision that has
/// failed again.
pub fn promote(state: &mut RolloutSpec, number: u32) -> Result<(), String> {
    let newest = state.latest().map_or(0, |latest| latest.number);
    match state.phase {
        _ if newest != number => return Err(format!("the newest revision is {newest}")),
        Phase::Complete => return Err(format!("there is nothing to promote: {}", state.message)),
        Phase::Halted | Phase::RolledBack => {
            set_outcome(state, None);
            restart(state);
        }
        _ => {}
    }
    (state.promoted, state.paused) = (Some(number), false);
    Ok(())
}

/// Ends a pause. A revision that failed or was undone is tried again from the first stage.
pub fn resume(state: &mut RolloutSpec) {
    if !std::mem::take(&mut state.paused) && matches!(state.phase, Phase::Halted | Phase::RolledBack) {
        set_outcome(state, None);
        restart(state);
    }
}

/// The revision that an undo goes back to.
pub(super) fn undo_target(state: &RolloutSpec, to: Option<u32>) -> Result<u32, String> {
    let succeeded = |revision: &&RevisionRecord| revision.outcome == Some(RevisionOutcome::Succeeded);
    let good_digest = state.good.and_then(|good| state.revision(good)).map(|good| &good.digest);
    let earlier = |it: &&RevisionRecord| Some(it.number) < state.good && Some(&it.digest) != good_digest;
    Ok(match to {
        Some(number) if state.revision(number).filter(succeeded).is_some() => number,
        Some(number) => return Err(format!("revision {number} is not one that is kept and has succeeded")),
        None if state.phase.is_at_rest() => {
            state.revisions.iter().filter(succeeded).rfind(earlier).ok_or("no earlier revision has succeeded")?.number
        }
        None => state.good.ok_or("no revision has succeeded yet")?,
    })
}

pub(super) fn go_back(state: &mut RolloutSpec, number: u32, kept_secrets: BTreeMap<String, u32>) {
    let failed = state.latest().and_then(|latest| latest.outcome).filter(|outcome| *outcome == RevisionOutcome::Failed);
    let latest = set_outcome(state, failed.or(Some(RevisionOutcome::Undone)));
    (state.good, state.kept_secrets) = (Some(number), kept_secrets);
    state.members.clear();
    leave_stages(state, Phase::RolledBack, format!("revision {latest} was undone; {}", back_on(state, number)));
}

fn back_on(state: &RolloutSpec, good: u32) -> String {
    let secrets = if state.kept_secrets.is_empty() { "" } else { ", with the Secrets that were kept" };
    format!("every member is back on revision {good}{secrets}")
}
