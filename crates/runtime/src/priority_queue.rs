//! The order in which waiting keys are served, shared by the deliverer and the lanes.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::Bound::{Excluded, Unbounded},
};

/// Says whose a key is, as by its namespace. Flows take turns, so a long queue in one delays no other.
pub type FlowOf<K> = fn(&K) -> &str;

/// Why a key is waiting. A higher priority is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Start-up, or a pass over everything.
    Resync,
    /// An object that has just appeared.
    New,
    /// A change that somebody is probably waiting for.
    Edit,
}

/// How often the keys of one priority are passed over before one of them is served regardless.
pub(crate) const MAX_PASSED_OVER: u32 = 16;

/// A key's position. It stays valid while the key is out of the queue, so that the key can return to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub priority: Priority,
    pub flow: u64,
    arrival: u64,
    /// Keeps two keys apart that inherited the same arrival.
    serial: u64,
}

impl Place {
    fn order(self) -> (u64, u64, u64) {
        (self.flow, self.arrival, self.serial)
    }
}

struct Rank<K> {
    keys: BTreeMap<(u64, u64, u64), K>,
    last_flow: u64,
    passed_over: u32,
}

/// Keys by priority, then one from each flow in turn, and within a flow by arrival.
pub(crate) struct PriorityQueue<K> {
    ranks: [Rank<K>; 3],
    flow_of: FlowOf<K>,
    issued: u64,
}

impl<K> PriorityQueue<K> {
    pub fn new(flow_of: FlowOf<K>) -> Self {
        let ranks = std::array::from_fn(|_| Rank { keys: BTreeMap::new(), last_flow: 0, passed_over: 0 });
        Self { ranks, flow_of, issued: 0 }
    }

    /// A new place, with the highest priority and the earliest arrival among itself and those that it `inherits`.
    pub fn issue(&mut self, key: &K, priority: Priority, inherits: impl IntoIterator<Item = Place>) -> Place {
        self.issued += 1;
        let flow = BuildHasherDefault::<DefaultHasher>::new().hash_one((self.flow_of)(key));
        let last = Place { priority, flow, arrival: self.issued, serial: self.issued };
        inherits.into_iter().fold(last, |place, old| Place {
            priority: place.priority.max(old.priority),
            arrival: place.arrival.min(old.arrival),
            ..place
        })
    }

    pub fn insert(&mut self, place: Place, key: K) {
        self.ranks[place.priority as usize].keys.insert(place.order(), key);
    }

    pub fn remove(&mut self, place: Place) {
        self.ranks[place.priority as usize].keys.remove(&place.order());
    }

    pub fn is_empty(&self) -> bool {
        self.ranks.iter().all(|rank| rank.keys.is_empty())
    }

    pub fn has(&self, priority: Priority) -> bool {
        !self.ranks[priority as usize].keys.is_empty()
    }

    pub fn pop(&mut self) -> Option<K> {
        let starved = self.ranks.iter().position(|rank| !rank.keys.is_empty() && rank.passed_over >= MAX_PASSED_OVER);
        let served = starved.or_else(|| self.ranks.iter().rposition(|rank| !rank.keys.is_empty()))?;
        for (index, rank) in self.ranks.iter_mut().enumerate() {
            if index == served || rank.keys.is_empty() {
                rank.passed_over = 0;
            } else if index < served {
                rank.passed_over += 1;
            }
        }
        let Rank { keys, last_flow, .. } = &mut self.ranks[served];
        let later = keys.range((Excluded((*last_flow, u64::MAX, u64::MAX)), Unbounded)).next();
        let order = *later.or(keys.first_key_value())?.0;
        *last_flow = order.0;
        keys.remove(&order)
    }
}
