//! What a new revision, and each command, does to a rollout.

use muster_api::{Phase, RevisionOutcome, RevisionRecord, RolloutSpec};

/// Revisions that are kept, besides those that a member is on.
const HISTORY: usize = 10;

/// Starts on a new revision. `in_place` says that every member has its content already.
pub fn begin(state: &mut RolloutSpec, revision: RevisionRecord, in_place: bool) {
    if let Some(last) = state.revisions.last_mut() {
        last.outcome.get_or_insert(RevisionOutcome::Superseded);
    }
    // Going back to what is known to be good needs no stages.
    let is_good = state.good.and_then(|good| state.revision(good)).is_some_and(|good| good.digest == revision.digest);
    state.revisions.push(revision);
    state.approved.clear();
    restart(state);
    if is_good || in_place {
        complete(state);
    }
    let mut excess = state.revisions.len().saturating_sub(HISTORY);
    let in_use: Vec<_> = state.members.iter().filter_map(|member| member.revision).chain(state.good).collect();
    state.revisions.retain(|revision| {
        let goes = excess > 0 && !in_use.contains(&revision.number);
        excess -= usize::from(goes);
        !goes
    });
}

/// Members that an earlier attempt changed stay as they are until their stage comes.
fn restart(state: &mut RolloutSpec) {
    state.members.retain(|member| member.revision.is_some());
    state.members.iter_mut().for_each(|member| (member.task, member.relapses) = (None, 0));
    state.passed.clear();
    stand(state, Phase::Progressing, "starting".into());
}

/// Leaves the stages.
fn stand(state: &mut RolloutSpec, phase: Phase, message: String) {
    (state.phase, state.message, state.stage, state.stage_since, state.soak_since) =
        (phase, message, String::new(), None, None);
}

fn close(state: &mut RolloutSpec, outcome: Option<RevisionOutcome>) -> u32 {
    state.revisions.last_mut().map_or(0, |latest| {
        latest.outcome = outcome;
        latest.number
    })
}

pub(super) fn complete(state: &mut RolloutSpec) {
    let number = close(state, Some(RevisionOutcome::Succeeded));
    state.good = Some(number);
    state.members.clear();
    state.passed.clear();
    stand(state, Phase::Complete, format!("revision {number} is rolled out"));
}

pub(super) fn fail(state: &mut RolloutSpec, why: &str, rolls_back: bool) {
    let number = close(state, Some(RevisionOutcome::Failed));
    let failed = format!("revision {number} failed in stage {}: {why}", state.stage);
    match state.good.filter(|_| rolls_back) {
        Some(good) => {
            state.members.clear();
            stand(state, Phase::RolledBack, format!("{failed}; every member is back on revision {good}"));
        }
        None if rolls_back => {
            stand(state, Phase::Halted, format!("{failed}; there is no earlier revision to go back to"))
        }
        None => stand(state, Phase::Halted, failed),
    }
}

/// The good revision cannot be read any more, so nothing can go back to it.
pub fn lose_good(state: &mut RolloutSpec) {
    if let Some(good) = state.good.take().filter(|_| state.phase == Phase::RolledBack) {
        stand(state, Phase::Halted, format!("the Secrets of revision {good} are lost, so the copies stay as they are"));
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

/// Ends a pause. A revision that failed or was undone is tried again from the first stage.
pub fn resume(state: &mut RolloutSpec) {
    if !std::mem::take(&mut state.paused) && matches!(state.phase, Phase::Halted | Phase::RolledBack) {
        close(state, None);
        restart(state);
    }
}

/// Puts every member on a revision that succeeded, at once, and returns its number. Without `to` that is the good one,
/// or if they are all on it, the one before.
pub fn undo(state: &mut RolloutSpec, to: Option<u32>) -> Result<u32, String> {
    let is_at_rest = matches!(state.phase, Phase::Complete | Phase::RolledBack);
    let succeeded = |revision: &&RevisionRecord| revision.outcome == Some(RevisionOutcome::Succeeded);
    let good_digest = state.good.and_then(|good| state.revision(good)).map(|good| &good.digest);
    let earlier = |it: &&RevisionRecord| Some(it.number) < state.good && Some(&it.digest) != good_digest;
    let number = match to {
        Some(number) if state.revision(number).filter(succeeded).is_some() => number,
        Some(number) => return Err(format!("revision {number} is not one that is kept and has succeeded")),
        None if is_at_rest => {
            state.revisions.iter().filter(succeeded).rfind(earlier).ok_or("no earlier revision has succeeded")?.number
        }
        None => state.good.ok_or("no revision has succeeded yet")?,
    };
    if is_at_rest && Some(number) == state.good {
        return Err(format!("every member is on revision {number} already"));
    }
    let failed = state.latest().and_then(|latest| latest.outcome).filter(|outcome| *outcome == RevisionOutcome::Failed);
    let latest = close(state, failed.or(Some(RevisionOutcome::Undone)));
    state.good = Some(number);
    state.members.clear();
    stand(state, Phase::RolledBack, format!("revision {latest} was undone; every member is back on revision {number}"));
    Ok(number)
}
