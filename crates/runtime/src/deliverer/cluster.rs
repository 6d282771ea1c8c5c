//! The cluster deliverer: many member changes in, one resync out.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Deliverer, Priority};

/// Folds a burst of member changes into one resync.
pub struct ClusterDeliverer<M> {
    settle: Duration,
    changed: Mutex<BTreeSet<M>>,
    resync: Deliverer<()>,
}

impl<M: Ord> ClusterDeliverer<M> {
    /// A burst ends `settle` after its first change, so a member that flaps cannot put the resync off.
    pub fn new(settle: Duration) -> Self {
        Self { settle, changed: Mutex::default(), resync: Deliverer::new() }
    }

    /// Notes that `member` changed.
    pub fn deliver(&self, member: M) {
        let mut changed = self.changed.lock();
        if changed.is_empty() {
            self.resync.deliver_after((), self.settle, Priority::Resync);
        }
        changed.insert(member);
    }

    /// Waits for a burst to end, and returns the members that changed in it. Cancel-safe.
    pub async fn next(&self) -> BTreeSet<M> {
        let _running = self.resync.next().await;
        std::mem::take(&mut self.changed.lock())
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::time::{Instant, advance, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_one_sweep_timed_from_its_first_change() {
        let (changes, start) = (ClusterDeliverer::new(3 * SECOND), Instant::now());
        changes.deliver("a");
        assert!(timeout(2 * SECOND, changes.next()).await.is_err());
        changes.deliver("b");
        changes.deliver("a");
        assert_eq!(changes.next().await, BTreeSet::from(["a", "b"]));
        assert_eq!(start.elapsed(), 3 * SECOND);
        advance(60 * SECOND).await;
        assert_eq!(changes.next().now_or_never(), None);

        changes.deliver("c");
        assert_eq!(changes.next().await, BTreeSet::from(["c"]));
        assert_eq!(start.elapsed(), 66 * SECOND);
    }
}
