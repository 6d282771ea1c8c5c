//! A member's lane: the latest job for each key, let out at the pace that the member is allowed.

mod bucket;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use self::bucket::Bucket;
use crate::bounds::shrink;
use crate::priority_queue::{FlowOf, Place, Priority, PriorityQueue};

/// How fast a lane may write to its member.
#[derive(Clone, Copy, Debug)]
pub struct LaneLimits {
    /// Tokens per second. Zero means no limit.
    pub qps: f64,
    /// Tokens that can be saved up; at least one.
    pub burst: u32,
    /// Jobs that may run at once; at least one.
    pub concurrency: usize,
}

/// A withdrawn job's place in the queue, for its replacement to take. The default is no place.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket(Option<Place>);

/// What [`Lane::withdraw`] found.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    /// No job of the key is running, and none will until one is submitted.
    Free(Ticket),
    /// A job of the key is running, and its [`Turn::finish`] will say that it was superseded.
    Running,
}

/// Jobs for one member, ordered as in a [`Deliverer`](crate::deliverer::Deliverer). A clone is another handle.
///
/// Only [`Lane::next`] waits, so a slow member never blocks the workers that submit jobs.
pub struct Lane<K, J> {
    shared: Arc<Shared<K, J>>,
}

struct Shared<K, J> {
    concurrency: usize,
    state: Mutex<State<K, J>>,
    changed: Notify,
}

struct State<K, J> {
    /// A queued job's key is in `queue`, unless that key is running.
    queued: HashMap<K, (Place, J)>,
    queue: PriorityQueue<K>,
    /// Whether each running job has been superseded.
    running: HashMap<K, bool>,
    bucket: Bucket,
    /// Until then, only an edit starts a job.
    gathers_until: Option<Instant>,
    /// The flows that submitted jobs in this gathering, and in the one before. Any other is no part of the burst.
    gathered: [HashSet<u64>; 2],
}

impl<K: Clone + Eq + Hash, J> State<K, J> {
    fn dequeue(&mut self, key: &K) -> Option<(Place, J)> {
        let (place, job) = self.queued.remove(key)?;
        self.queue.remove(place);
        shrink(&mut self.queued);
        Some((place, job))
    }

    /// Marks the key's running job, and says whether there is one.
    fn supersede(&mut self, key: &K) -> bool {
        self.running.get_mut(key).map(|superseded| *superseded = true).is_some()
    }

    /// Starts the best job, or else says how long it is until a token, if that is all that is missing.
    fn start_next(&mut self, concurrency: usize) -> Result<(K, J), Option<Duration>> {
        if self.running.len() >= concurrency || self.queue.is_empty() {
            return Err(None);
        }
        let now = Instant::now();
        let gathering = self.gathers_until.filter(|_| !self.queue.has(Priority::Edit));
        let wait = self.bucket.wait(now).max(gathering.map_or(Duration::ZERO, |until| until.duration_since(now)));
        if !wait.is_zero() {
            return Err(Some(wait));
        }
        let key = self.queue.pop().ok_or(None)?;
        let (_, job) = self.dequeue(&key).ok_or(None)?;
        self.bucket.take(now);
        self.running.insert(key.clone(), false);
        Ok((key, job))
    }
}

impl<K: Clone + Eq + Hash, J> Lane<K, J> {
    /// An empty lane with a full bucket.
    pub fn new(limits: LaneLimits, flow_of: FlowOf<K>) -> Self {
        let bucket = Bucket::new(limits.qps, limits.burst);
        let state = Mutex::new(State {
            queued: HashMap::new(),
            queue: PriorityQueue::new(flow_of),
            running: HashMap::new(),
            bucket,
            gathers_until: None,
            gathered: Default::default(),
        });
        Self { shared: Arc::new(Shared { concurrency: limits.concurrency.max(1), state, changed: Notify::new() }) }
    }

    /// Drops the key's queued job, if any, and marks its running job, if any, as superseded.
    pub fn withdraw(&self, key: &K) -> Slot {
        let mut state = self.shared.state.lock();
        let withdrawn = state.dequeue(key);
        let is_running = state.supersede(key);
        // A job's destructor must not run under the lock.
        drop(state);
        if is_running { Slot::Running } else { Slot::Free(Ticket(withdrawn.map(|(place, _)| place))) }
    }

    /// Queues `job` instead of the key's queued one, in the best of that one's place, the ticket's and a new one.
    /// A running job of the key is superseded, and `job` waits for it to end.
    pub fn submit(&self, key: K, job: J, priority: Priority, ticket: Ticket) {
        let mut state = self.shared.state.lock();
        let replaced = state.dequeue(&key);
        let place = state.queue.issue(&key, priority, replaced.iter().map(|(place, _)| *place).chain(ticket.0));
        if state.gathers_until.is_some_and(|until| until > Instant::now())
            && state.gathered[0].insert(place.flow)
            && !state.gathered[1].is_empty()
            && !state.gathered[1].contains(&place.flow)
        {
            state.gathers_until = None;
        }
        if !state.supersede(&key) {
            state.queue.insert(place, key.clone());
        }
        state.queued.insert(key, (place, job));
        drop(state);
        self.shared.changed.notify_waiters();
    }

    /// Waits for a job, a free slot and a token, and only then picks the best job. Cancel-safe.
    pub async fn next(&self) -> (Turn<K, J>, J) {
        loop {
            let changed = pin!(self.shared.changed.notified());
            let wait = match self.shared.state.lock().start_next(self.shared.concurrency) {
                Ok((key, job)) => return (Turn { shared: self.shared.clone(), key, ended: false }, job),
                Err(wait) => wait,
            };
            match wait {
                Some(wait) => timeout(wait, changed).await.unwrap_or(()),
                None => changed.await,
            }
        }
    }

    /// If no job is queued, lets those of the next `pause` gather and start together. Edits do not wait, and a
    /// job from another flow than the burst's ends the pause.
    pub fn gather(&self, pause: Duration) {
        let (mut state, now) = (self.shared.state.lock(), Instant::now());
        if state.queued.is_empty() && state.gathers_until.is_none_or(|until| until <= now) {
            state.gathers_until = Some(now + pause);
            state.gathered = [HashSet::new(), std::mem::take(&mut state.gathered[0])];
        }
    }

    /// Drops every queued job, and returns their keys in no particular order. Running jobs go on.
    pub fn clear(&self) -> Vec<K> {
        let mut state = self.shared.state.lock();
        let queued = std::mem::take(&mut state.queued);
        queued.values().for_each(|(place, _)| state.queue.remove(*place));
        drop(state);
        queued.into_keys().collect()
    }

    /// The number of queued jobs.
    pub fn len(&self) -> usize {
        self.shared.state.lock().queued.len()
    }

    /// Whether no job is queued. Some may still be running.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn running(&self) -> usize {
        self.shared.state.lock().running.len()
    }
}

impl<K, J> Clone for Lane<K, J> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone() }
    }
}

/// A running job's slot, which comes with one token. Dropping it frees the slot.
pub struct Turn<K: Clone + Eq + Hash, J> {
    shared: Arc<Shared<K, J>>,
    key: K,
    ended: bool,
}

impl<K: Clone + Eq + Hash, J> Turn<K, J> {
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Waits for one more token, for a further request. It goes ahead of the jobs that have not started.
    pub async fn token(&self) {
        let wait = self.shared.state.lock().bucket.take(Instant::now());
        if !wait.is_zero() {
            sleep(wait).await;
        }
    }

    /// Frees the slot, and says whether the job was superseded while it ran.
    pub fn finish(mut self) -> bool {
        self.end()
    }

    fn end(&mut self) -> bool {
        self.ended = true;
        let mut state = self.shared.state.lock();
        let superseded = state.running.remove(&self.key) == Some(true);
        if let Some(&(place, _)) = state.queued.get(&self.key) {
            state.queue.insert(place, self.key.clone());
        }
        drop(state);
        self.shared.changed.notify_waiters();
        superseded
    }
}

impl<K: Clone + Eq + Hash, J> Drop for Turn<K, J> {
    fn drop(&mut self) {
        if !self.ended {
            self.end();
        }
    }
}
