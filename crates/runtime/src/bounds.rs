//! Keeps the queues' tables and times within bounds.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use tokio::time::Instant;

/// The longest delay. A longer one could overflow an `Instant`.
pub(crate) const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The time when `delay` will have passed.
pub(crate) fn after(delay: Duration) -> Instant {
    Instant::now() + delay.min(FOREVER)
}

/// Gives back the memory of a table that a burst has left mostly empty, at a constant amortised cost per removal.
pub(crate) fn shrink<K: Eq + Hash, V>(table: &mut HashMap<K, V>) {
    if table.capacity() > 64 && table.len() < table.capacity() / 8 {
        table.shrink_to(table.len() * 2);
    }
}
