//! Answers the steps of one Placement that have asked whether it is their turn.

use std::time::{Duration, Instant};

use muster_index::{Index, Missing, SurveyedHost};
use muster_plan::{order::survey::Survey, placement::PlacementId};
use muster_runtime::pacing::rest_after;

use super::{
    state::SyncShared,
    trigger::{Resync, Trigger},
    turns::GATHER,
};

/// `kubectl apply` sends its objects one by one, and an earlier wave may come later in the file.
pub const SETTLE: Duration = Duration::from_millis(500);
/// For so long a kind that has not been listed holds up a new or edited Placement, in which it may have a wave.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// The same after a restart. The Placement's status then tells of any wave that was not added meanwhile.
const LIST_TIMEOUT: Duration = Duration::from_secs(1);
/// After a survey, the next waits this many times as long as it took.
const REST: u32 = 4;
/// Most of what ends a wait is followed by a plan, which asks for a survey. This is for the rest.
const POLL: Duration = Duration::from_secs(2);

pub fn survey(index: &Index, shared: &SyncShared, id: &PlacementId, now: Instant) -> Result<(), Missing> {
    let again = |delay| shared.queues.resyncs.deliver_after(Resync::Turns(id.clone()), delay, Trigger::TurnAsked);
    let mut asks = shared.turns.open(id);
    let Some(oldest) = asks.iter().map(|(_, _, ask)| ask.since).min() else { return Ok(()) };
    let mut young = None;
    if let Some((placement, epoch)) = index.placements.indexed(id) {
        if !shared.is_listed(index, &placement, epoch) {
            let is_known = placement.status.as_ref().is_some_and(|it| it.observed_generation == placement.generation);
            if now < oldest + if is_known { LIST_TIMEOUT } else { FIRST_LIST_TIMEOUT } {
                again(GATHER);
                return Ok(());
            }
            shared.listed.insert(id.clone(), epoch);
        }
        if index.is_sequenced(&placement) {
            young = asks.iter().map(|(_, _, ask)| ask.since + SETTLE).filter(|settled| *settled > now).min();
            asks.retain(|(_, _, ask)| ask.since + SETTLE <= now);
        }
    }

    let (host, started) = (SurveyedHost::new(index), Instant::now());
    let mut survey = Survey::new(&host, id);
    asks.iter_mut().for_each(|(key, member, ask)| ask.wait = survey.wait(key, member, ask.turn.kind));
    drop(survey);
    host.finish()?;

    let rest = rest_after(started.elapsed(), REST);
    let poll = asks.iter().any(|(_, _, ask)| ask.wait.is_some()).then(|| POLL.max(rest * REST));
    shared.turns.answer(&shared.queues, id, asks, Instant::now() + rest);
    young.map(|settled| (settled - now).max(rest).max(GATHER)).into_iter().chain(poll).for_each(again);
    Ok(())
}
