//! Keeps one object's troubles from crowding out the events of all others.

use std::{collections::HashMap, hash::Hash, time::Duration};

use tokio::time::Instant;

const BURST: u32 = 10;
const REFILL: Duration = Duration::from_secs(30);
const MOST_KEYS: usize = 4096;

/// For each key, when its allowance will be whole again.
#[derive(Default)]
pub struct Limit<K>(HashMap<K, Instant>);

impl<K: Eq + Hash> Limit<K> {
    /// Takes one from the key's allowance, if there is one to take.
    pub fn allows(&mut self, key: K, now: Instant) -> bool {
        // Forgetting errs on the side of telling, and the queue still bounds the whole.
        if self.0.len() >= MOST_KEYS {
            self.0 = HashMap::new();
        }
        let whole = self.0.entry(key).or_insert(now);
        let next = now.max(*whole) + REFILL;
        let is_allowed = next <= now + REFILL * BURST;
        if is_allowed {
            *whole = next;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_gets_a_burst_and_then_a_trickle_and_the_table_is_bounded() {
        let (mut limit, start) = (Limit::default(), Instant::now());
        let mut allowed = |key, now| (0..100).filter(|_| limit.allows(key, now)).count();
        assert_eq!([allowed(0, start), allowed(1, start)], [10, 10]);
        assert_eq!([allowed(0, start + REFILL * 2), allowed(0, start + REFILL * 99)], [2, 10]);
        assert!((2..MOST_KEYS * 3).all(|key| limit.allows(key, start) && limit.0.len() <= MOST_KEYS));
    }
}
