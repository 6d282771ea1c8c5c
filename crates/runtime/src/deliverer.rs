//! The delaying deliverer: a queue of keys with due times.

mod cluster;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub use self::cluster::ClusterDeliverer;
pub use self::workers::run_workers;
use crate::bounds::{after, shrink};
pub use crate::priority_queue::Priority;
use crate::priority_queue::{FlowOf, Place, PriorityQueue};

/// A queue with one entry per key, in which the earlier time and the higher priority win. A clone is another handle.
///
/// Due keys are served by priority and then in order of arrival, except that a lower priority gets an occasional
/// turn. A key never runs twice at once: delivered while it runs, it runs again afterwards.
///
/// Each delivery comes with a trigger `T`, which says why the key is queued and gives its priority.
#[derive(Clone)]
pub struct Deliverer<K, T = Priority> {
    shared: Arc<Shared<K, T>>,
}

struct Shared<K, T> {
    state: Mutex<State<K, T>>,
    changed: Notify,
}

/// A due time, and a serial number that keeps equal times in order of delivery.
type Timer = (Instant, u64);

#[derive(Clone, Copy)]
enum Entry<T> {
    Delayed(Timer, T),
    /// In the queue, unless the key is running.
    Due(Place, T),
}

struct State<K, T> {
    entries: HashMap<K, Entry<T>>,
    timers: BTreeMap<Timer, K>,
    timers_set: u64,
    queue: PriorityQueue<K>,
    running: HashSet<K>,
}

/// The trigger with the higher priority, or of two equal ones the one that is due `sooner`.
fn prevailing<T: Copy + Into<Priority>>(sooner: T, later: T) -> T {
    if later.into() > sooner.into() { later } else { sooner }
}

impl<K: Clone + Eq + Hash, T: Copy + Into<Priority>> State<K, T> {
    fn make_due(&mut self, key: K, trigger: T) {
        let (trigger, inherited) = match self.entries.get(&key).copied() {
            None => (trigger, None),
            Some(Entry::Delayed(timer, delayed)) => {
                self.timers.remove(&timer);
                (prevailing(trigger, delayed), None)
            }
            Some(Entry::Due(place, _)) if place.priority >= trigger.into() => return,
            Some(Entry::Due(place, _)) => {
                self.queue.remove(place);
                (trigger, Some(place))
            }
        };
        let place = self.queue.issue(&key, trigger.into(), inherited);
        if !self.running.contains(&key) {
            self.queue.insert(place, key.clone());
        }
        self.entries.insert(key, Entry::Due(place, trigger));
    }

    fn delay(&mut self, key: K, due: Instant, trigger: T) {
        self.timers_set += 1;
        let timer = (due, self.timers_set);
        let (timer, trigger) = match self.entries.get(&key).copied() {
            None => (timer, trigger),
            Some(Entry::Due(..)) => return self.make_due(key, trigger),
            Some(Entry::Delayed(sooner, old)) if sooner < timer => (sooner, prevailing(old, trigger)),
            Some(Entry::Delayed(later, old)) => {
                self.timers.remove(&later);
                (timer, prevailing(trigger, old))
            }
        };
        self.timers.insert(timer, key.clone());
        self.entries.insert(key, Entry::Delayed(timer, trigger));
    }

    fn first_timer(&self) -> Option<Instant> {
        self.timers.first_key_value().map(|((due, _), _)| *due)
    }

    fn fire_timers(&mut self) {
        while self.first_timer().is_some_and(|due| due <= Instant::now())
            && let Some((_, key)) = self.timers.pop_first()
        {
            if let Some(&Entry::Delayed(_, trigger)) = self.entries.get(&key) {
                self.make_due(key, trigger);
            }
        }
    }

    fn start_next(&mut self) -> Option<(K, T)> {
        self.fire_timers();
        let key = self.queue.pop()?;
        let (Entry::Due(_, trigger) | Entry::Delayed(_, trigger)) = self.entries.remove(&key)?;
        shrink(&mut self.entries);
        self.running.insert(key.clone());
        Some((key, trigger))
    }
}

impl<K: Clone + Eq + Hash, T: Copy + Into<Priority>> Deliverer<K, T> {
    pub fn new() -> Self {
        Self::fair(|_| "")
    }

    /// Among the due keys of one priority, the flows take turns.
    pub fn fair(flow_of: FlowOf<K>) -> Self {
        let state = State {
            entries: HashMap::new(),
            timers: BTreeMap::new(),
            timers_set: 0,
            queue: PriorityQueue::new(flow_of),
            running: HashSet::new(),
        };
        Self { shared: Arc::new(Shared { state: Mutex::new(state), changed: Notify::new() }) }
    }

    /// Makes `key` due now.
    pub fn deliver(&self, key: K, trigger: T) {
        let mut state = self.shared.state.lock();
        // Keys whose time has come arrived before this one, even if no consumer has looked since.
        state.fire_timers();
        state.make_due(key, trigger);
        drop(state);
        self.shared.changed.notify_one();
    }

    /// Makes `key` due after `delay`, unless it is due sooner. An earlier run replaces this one, so a run that
    /// still needs the later one asks for it again.
    pub fn deliver_after(&self, key: K, delay: Duration, trigger: T) {
        if delay.is_zero() {
            return self.deliver(key, trigger);
        }
        let due = after(delay);
        let mut state = self.shared.state.lock();
        let is_first = state.first_timer().is_none_or(|first| due < first);
        state.delay(key, due, trigger);
        drop(state);
        if is_first {
            // Every idle consumer sets its alarm, since any one of them may be busy or gone by then.
            self.shared.changed.notify_waiters();
        }
    }

    /// Waits for a due key that is not running, and starts its run. Cancel-safe, for any number of consumers.
    pub async fn next(&self) -> Delivery<K, T> {
        loop {
            let mut changed = pin!(self.shared.changed.notified());
            changed.as_mut().enable();
            let alarm = {
                let mut state = self.shared.state.lock();
                if let Some((key, trigger)) = state.start_next() {
                    return Delivery { shared: self.shared.clone(), key, trigger };
                }
                state.first_timer()
            };
            match alarm {
                Some(alarm) => timeout_at(alarm, changed).await.unwrap_or(()),
                None => changed.await,
            }
        }
    }

    /// The number of keys that wait, due or not.
    pub fn len(&self) -> usize {
        self.shared.state.lock().entries.len()
    }

    /// Whether no key waits. Some may still be running.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of keys whose time has come, and whose run has not begun.
    pub fn due(&self) -> usize {
        let state = self.shared.state.lock();
        state.entries.len() - state.timers.range((Instant::now(), u64::MAX)..).count()
    }

    pub fn is_due(&self, key: &K) -> bool {
        matches!(self.shared.state.lock().entries.get(key), Some(Entry::Due(..)))
    }

    /// Whether this key is due or running.
    pub fn is_active(&self, key: &K) -> bool {
        let state = self.shared.state.lock();
        state.running.contains(key) || matches!(state.entries.get(key), Some(Entry::Due(..)))
    }

    /// Whether no key is due or running. Some may be waiting for their time.
    pub fn is_idle(&self) -> bool {
        let state = self.shared.state.lock();
        state.queue.is_empty() && state.running.is_empty()
    }

    pub fn running_keys(&self) -> Vec<K> {
        self.shared.state.lock().running.iter().cloned().collect()
    }
}

impl<K: Clone + Eq + Hash, T: Copy + Into<Priority>> Default for Deliverer<K, T> {
    fn default() -> Self {
        Self::new()
    }
}

/// One run of a key. Dropping it ends the run.
pub struct Delivery<K: Clone + Eq + Hash, T = Priority> {
    shared: Arc<Shared<K, T>>,
    key: K,
    trigger: T,
}

impl<K: Clone + Eq + Hash, T: Copy> Delivery<K, T> {
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Of the deliveries that this run answers, the one with the highest priority.
    pub fn trigger(&self) -> T {
        self.trigger
    }
}

impl<K: Clone + Eq + Hash, T> Drop for Delivery<K, T> {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.running.remove(&self.key);
        if let Some(&Entry::Due(place, _)) = state.entries.get(&self.key) {
            state.queue.insert(place, self.key.clone());
            drop(state);
            self.shared.changed.notify_one();
        }
    }
}
