//! A lane for each member, and the tasks that carry its jobs out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{CopyState, MemberName, ObjectKey};
use muster_plan::{
    input::{ExistingObject, Namespace},
    member::Member,
    output::Action,
};
use muster_runtime::{
    deliverer::Priority,
    lane::{Lane, Slot, Ticket, Turn},
};
use parking_lot::RwLock;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::write::{self, Outcome};
use crate::engine::{
    Engine,
    kind::Kind,
    memo::{Failure, Fight},
    traffic::Flight,
};

/// An API server gives a request up after a minute, of which the client waits half.
const UNSURE: Duration = Duration::from_secs(30);
/// In a burst, how long a lane that has run dry lets writes gather. A server spends less on several at once.
const BATCH: Duration = Duration::from_millis(200);
/// How long a stop waits for the writes that have begun.
const DRAIN: Duration = Duration::from_secs(5);

/// One action on one object in one member.
pub struct Job {
    pub kind: Arc<Kind>,
    pub action: Action,
    /// When the change of the template that it carries was seen.
    pub changed: Option<Instant>,
    /// The version that the manifest is in.
    pub api_version: Arc<str>,
    /// The UID of the Propagation that the copy is written under.
    pub record: Arc<str>,
    /// The member as it was when the action was planned.
    pub member: Arc<Member>,
    pub namespace: Option<Arc<Namespace>>,
    pub priority: Priority,
    /// It undoes what someone did in the member.
    pub repair: bool,
    /// It has muster's own rights, even in a member that impersonates.
    pub privileged: bool,
    pub flight: Flight,
}

/// A lane, and the task that drives it.
type Driven = (Lane<ObjectKey, Box<Job>>, AbortOnDropHandle<()>);

pub struct Lanes {
    engine: Arc<Engine>,
    lanes: RwLock<HashMap<MemberName, Driven>>,
}

/// What each lane had of one object.
pub struct Withdrawn(HashMap<MemberName, Slot>);

impl Withdrawn {
    pub fn slot(&self, member: &MemberName) -> Slot {
        self.0.get(member).copied().unwrap_or(Slot::Free(Ticket::default()))
    }
}

impl Lanes {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, lanes: RwLock::default() }
    }

    pub fn withdraw(&self, key: &ObjectKey) -> Withdrawn {
        Withdrawn(self.lanes.read().iter().map(|(member, (lane, _))| (member.clone(), lane.withdraw(key))).collect())
    }

    pub fn submit(&self, member: &MemberName, key: ObjectKey, job: Job, ticket: Ticket) {
        let known = self.lanes.read().get(member).map(|(lane, _)| lane.clone());
        let lane = known.unwrap_or_else(|| {
            let start = || {
                let lane = Lane::new(self.engine.settings.lanes);
                (lane.clone(), AbortOnDropHandle::new(tokio::spawn(drive(self.engine.clone(), member.clone(), lane))))
            };
            self.lanes.write().entry(member.clone()).or_insert_with(start).0.clone()
        });
        let priority = job.priority;
        lane.submit(key, Box::new(job), priority, ticket);
    }

    /// The member's jobs that have not begun.
    pub fn depth(&self, member: &MemberName) -> usize {
        self.lanes.read().get(member).map_or(0, |(lane, _)| lane.len())
    }

    pub fn retain(&self, exists: impl Fn(&MemberName) -> bool) {
        self.lanes.write().retain(|member, _| exists(member));
    }

    /// Drops the jobs that have not begun, and gives the others a little time to end.
    pub async fn drain(&self) {
        let lanes: Vec<_> = self.lanes.read().values().map(|(lane, _)| lane.clone()).collect();
        lanes.iter().for_each(|lane| drop(lane.clear()));
        let ended = async {
            while lanes.iter().any(|lane| lane.running() > 0) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(DRAIN, ended).await.ok();
    }
}

async fn drive(engine: Arc<Engine>, member: MemberName, lane: Lane<ObjectKey, Box<Job>>) {
    let (mut jobs, mut keys) = (JoinSet::new(), HashMap::new());
    loop {
        tokio::select! {
            (turn, job) = lane.next() => {
                let key = turn.key().clone();
                if engine.board.traffic.is_burst(Instant::now()) {
                    lane.gather(BATCH);
                }
                keys.insert(jobs.spawn(carry_out(engine.clone(), member.clone(), turn, job)).id(), key);
            }
            Some(ended) = jobs.join_next_with_id() => match ended {
                Ok((id, ())) => drop(keys.remove(&id)),
                Err(error) => {
                    tracing::error!(%member, "a write ended early: {error}");
                    let retry = |key| engine.board.keys.deliver_after(key, UNSURE, Priority::Resync);
                    keys.remove(&error.id()).into_iter().for_each(retry);
                }
            },
        }
    }
}

async fn carry_out(engine: Arc<Engine>, member: MemberName, turn: Turn<ObjectKey, Box<Job>>, job: Box<Job>) {
    let (board, key) = (&engine.board, turn.key().clone());
    let is_counted = job.action.removes() && board.ledger.lock().is_leaving(&member, &key);
    let outcome = write::carry_out(&engine, &member, &turn, &job).await;
    let (attempt, backoff_key, now) = (write::attempt(&job.action), (key.clone(), member.clone()), Instant::now());
    let mut delay = Duration::ZERO;
    let mut memos = board.memos.lock();
    let memo = memos.entry(&key);
    let owed = memo.owed.take();
    let is_done = matches!(outcome, Outcome::Done);
    let note = memo.notes.entry(member.clone()).or_default();
    match outcome {
        Outcome::Done => {
            (note.failure, note.existing) = (None, ExistingObject::Unchecked);
            note.fight = job.repair.then(|| Fight::after_repair(note.fight, now));
            board.member_backoff.clear(&backoff_key);
            job.changed.inspect(|changed| board.latency.arrived(*changed));
            board.traffic.wrote(now);
            if is_counted {
                board.ledger.lock().removed(&member, &key, now);
            }
        }
        Outcome::Found(existing) => {
            if matches!(existing, ExistingObject::Foreign(_)) {
                // Nothing tells when it goes, so it is looked at again, less and less often.
                board.member_backoff.fail(backoff_key, write::attempt(&Action::Inspect), None);
            }
            (note.failure, note.existing) = (None, existing);
        }
        Outcome::Holds(data) => (note.failure, note.holds) = (None, Some(data.into())),
        // Whatever stopped it is about to cause a sweep.
        Outcome::Skipped => delay = Duration::from_secs(1),
        Outcome::Failed { state, message, unsure, retry_after } => {
            let failure = Failure { attempt, state, message };
            if note.failure.as_ref() != Some(&failure) && state == CopyState::Failed {
                tracing::warn!(%member, "{key}: {}", failure.message);
            }
            note.failure = Some(failure);
            note.unsure_until = note.unsure_until.max(unsure.then(|| now + UNSURE));
            board.member_backoff.fail(backoff_key, attempt, retry_after);
        }
    }
    drop(memos);
    if turn.finish() {
        delay = Duration::ZERO;
    }
    drop(job.flight);
    if is_done && owed.is_none() && board.memos.lock().get(&key).is_none_or(|memo| memo.owed.is_none()) {
        return board.take_note(key);
    }
    let priority = owed.unwrap_or(Priority::Resync);
    // What only looked is followed by the write that it was for.
    board.keys.deliver_after(
        key,
        delay,
        if job.action == Action::Inspect { priority.max(job.priority) } else { priority },
    );
}
