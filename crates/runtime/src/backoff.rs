//! Exponential, jittered, capped delays: a series of them for one loop, and a table of them by key.

use std::hash::Hash;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use dashmap::DashMap;
use tokio::time::{Instant, sleep};

use crate::bounds::{FOREVER, after};

/// An entry outlives its delay by at least this, since the retry may wait in a queue and then run until its deadline.
const MIN_IDLE: Duration = Duration::from_secs(120);

/// An endless policy for [`backon::Retryable`]. Jitter adds up to a whole delay, so the delays stop doubling at half
/// of `cap`, and none is longer than `cap`.
pub fn exponential(first: Duration, cap: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(cap / 2).with_jitter().without_max_times()
}

/// Delays that double from `first`. Jitter adds up to as much again to each, which is then clamped to `cap`.
pub fn delays(first: Duration, cap: Duration) -> Delays {
    let cap = cap.min(FOREVER);
    Delays { unclamped: exponential(first, cap).with_max_delay(cap).build(), cap }
}

/// The endless series that [`delays`] returns.
#[derive(Debug)]
pub struct Delays {
    unclamped: ExponentialBackoff,
    cap: Duration,
}

impl Delays {
    /// As [`Iterator::next`], without the `Option`.
    pub fn next_delay(&mut self) -> Duration {
        self.unclamped.next().map_or(self.cap, |delay| delay.min(self.cap))
    }
}

impl Iterator for Delays {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(self.next_delay())
    }
}

/// Delays by key. `spec` is a digest of what was tried: a key whose spec has changed may be tried at once.
pub struct Backoff<K> {
    first: Duration,
    cap: Duration,
    entries: DashMap<K, Entry>,
}

struct Entry {
    spec: u64,
    /// A count takes far less memory than a [`Delays`] for each key would.
    failures: u8,
    until: Instant,
}

impl<K: Eq + Hash> Backoff<K> {
    /// Each key gets the series that [`delays`] gives.
    pub fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap: cap.min(FOREVER), entries: DashMap::new() }
    }

    /// Counts a failure, and returns how long to wait: at least the server's `retry_after`, but never over the cap.
    pub fn fail(&self, key: K, spec: u64, retry_after: Option<Duration>) -> Duration {
        let mut entry = self.entries.entry(key).or_insert_with(|| Entry { spec, failures: 0, until: Instant::now() });
        let failures = if entry.spec == spec { entry.failures } else { 0 };
        let delay =
            delays(self.first, self.cap).nth(failures.into()).max(retry_after).unwrap_or_default().min(self.cap);
        *entry = Entry { spec, failures: failures.saturating_add(1), until: after(delay) };
        delay
    }

    /// How much longer to wait, or `None` if `spec` may be tried now.
    pub fn remaining(&self, key: &K, spec: u64) -> Option<Duration> {
        let until = self.entries.get(key).filter(|entry| entry.spec == spec)?.until;
        Some(until.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero())
    }

    /// Forgets a key's failures, after a success.
    pub fn clear(&self, key: &K) {
        self.entries.remove(key);
    }

    /// The number of keys with failures on record.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Periodically forgets the keys that have not failed again long after their delay ended, and frees their memory.
    /// It never returns.
    pub async fn run_collector(&self) {
        let idle = (self.cap * 2).max(MIN_IDLE);
        loop {
            sleep(idle / 2).await;
            let now = Instant::now();
            self.entries.retain(|_, entry| now.saturating_duration_since(entry.until) < idle);
            self.entries.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[track_caller]
    fn assert_about(delay: Duration, seconds: u32) {
        assert!((SECOND * seconds..=SECOND * seconds * 2).contains(&delay), "{delay:?} is not {seconds}s and jitter");
    }

    #[test]
    fn delays_double_up_to_the_cap_and_stay_there() {
        let (mut series, cap) = (delays(SECOND, 10 * SECOND), 10 * SECOND);
        for seconds in [1, 2, 4, 8].into_iter().chain([10; 200]) {
            let delay = series.next().unwrap();
            assert_about(delay, seconds);
            assert!(delay <= cap);
        }
        assert_eq!(exponential(SECOND, cap).build().take(200).filter(|delay| *delay <= cap).count(), 200);
    }

    #[tokio::test(start_paused = true)]
    async fn keys_that_fail_together_do_not_return_together() {
        let backoff = Backoff::new(SECOND, 60 * SECOND);
        let delays: std::collections::HashSet<_> = (0..100).map(|key| backoff.fail(key, 0, None)).collect();
        assert!(delays.len() > 50);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_waits_out_its_delay_unless_its_spec_is_new() {
        let backoff = Backoff::new(SECOND, 60 * SECOND);
        backoff.fail("a", 1, None);
        let delay = backoff.fail("a", 1, None);
        assert_about(delay, 2);
        assert_eq!(backoff.remaining(&"a", 1), Some(delay));
        assert_eq!((backoff.remaining(&"a", 2), backoff.remaining(&"b", 1)), (None, None));
        advance(delay).await;
        assert_eq!(backoff.remaining(&"a", 1), None);
        assert_about(backoff.fail("a", 1, None), 4);
        assert_about(backoff.fail("a", 2, None), 1);
        backoff.clear(&"a");
        assert_about(backoff.fail("a", 2, None), 1);
        backoff.clear(&"a");
        assert!(backoff.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_honoured_up_to_the_cap() {
        let backoff = Backoff::new(SECOND, 60 * SECOND);
        assert_eq!(backoff.fail("a", 0, Some(7 * SECOND)), 7 * SECOND);
        assert_eq!(backoff.fail("a", 0, Some(Duration::MAX)), 60 * SECOND);
        assert_about(backoff.fail("a", 0, Some(Duration::ZERO)), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn the_collector_drops_idle_keys_and_keeps_failing_ones() {
        let backoff = Backoff::new(SECOND, 60 * SECOND);
        for key in 0..10_000 {
            backoff.fail(key, 0, None);
        }
        let failing = async {
            loop {
                sleep(backoff.fail(0, 0, None)).await;
            }
        };
        timeout(600 * SECOND, futures::future::join(backoff.run_collector(), failing)).await.ok();
        assert_eq!(backoff.len(), 1);
        assert!(backoff.entries.capacity() <= 64);
        assert_eq!(backoff.fail(0, 0, None), 60 * SECOND);
    }
}
