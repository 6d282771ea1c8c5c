//! The order in which waiting keys are served, shared by the deliverer and the lanes.

use std::collections::BTreeMap;

/// Why a key is waiting. A higher priority is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    arrival: u64,
    /// Keeps two keys apart that inherited the same arrival.
    serial: u64,
}

struct Rank<K> {
    keys: BTreeMap<(u64, u64), K>,
    passed_over: u32,
}

/// Keys by priority, then by arrival.
pub(crate) struct PriorityQueue<K> {
    ranks: [Rank<K>; 3],
    issued: u64,
}

impl<K> PriorityQueue<K> {
    pub fn new() -> Self {
        Self { ranks: std::array::from_fn(|_| Rank { keys: BTreeMap::new(), passed_over: 0 }), issued: 0 }
    }

    /// A new place, with the highest priority and the earliest arrival among itself and those that it `inherits`.
    pub fn issue(&mut self, priority: Priority, inherits: impl IntoIterator<Item = Place>) -> Place {
        self.issued += 1;
        let last = Place { priority, arrival: self.issued, serial: self.issued };
        inherits.into_iter().fold(last, |place, old| Place {
            priority: place.priority.max(old.priority),
            arrival: place.arrival.min(old.arrival),
            serial: place.serial,
        })
    }

    pub fn insert(&mut self, place: Place, key: K) {
        self.ranks[place.priority as usize].keys.insert((place.arrival, place.serial), key);
    }

    pub fn remove(&mut self, place: Place) {
        self.ranks[place.priority as usize].keys.remove(&(place.arrival, place.serial));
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
        self.ranks[served].keys.pop_first().map(|(_, key)| key)
    }
}
