//! Exponential, jittered, capped delays: a table of them by key, and a single one for a loop.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::bounds::{FOREVER, after, shrink};

/// An entry outlives its delay by at least this, since the retry may stand in line and then take until its deadline.
const LEAST_IDLE: Duration = Duration::from_secs(120);

/// The delays of one loop.
#[derive(Clone, Debug)]
pub struct Retry {
    first: Duration,
    cap: Duration,
    failures: u32,
}

impl Retry {
    /// Delays double from `first` up to `cap`. Jitter takes up to a quarter off each.
    pub fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap: cap.min(FOREVER), failures: 0 }
    }

    /// Counts a failure, and returns how long to wait.
    pub fn delay(&mut self) -> Duration {
        let full = self.first.saturating_mul(2u32.saturating_pow(self.failures)).min(self.cap);
        self.failures = self.failures.saturating_add(1);
        full.saturating_sub(full.mul_f64(fastrand::f64() / 4.0))
    }

    /// Starts from the first delay again.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// Delays by key. `spec` is a digest of what was tried: something new deserves a try at once.
pub struct Backoff<K> {
    fresh: Retry,
    entries: Mutex<HashMap<K, Entry>>,
}

struct Entry {
    spec: u64,
    failures: u32,
    until: Instant,
}

impl<K: Eq + Hash> Backoff<K> {
    /// Each key's delays are those of a [`Retry`].
    pub fn new(first: Duration, cap: Duration) -> Self {
        Self { fresh: Retry::new(first, cap), entries: Mutex::default() }
    }

    /// Counts a failure, and returns how long to wait: at least the server's `retry_after`, but never over the cap.
    pub fn fail(&self, key: K, spec: u64, retry_after: Option<Duration>) -> Duration {
        let mut entries = self.entries.lock();
        let failures = entries.get(&key).filter(|entry| entry.spec == spec).map_or(0, |entry| entry.failures);
        let mut retry = Retry { failures, ..self.fresh };
        let delay = retry.delay().max(retry_after.unwrap_or_default()).min(retry.cap);
        entries.insert(key, Entry { spec, failures: retry.failures, until: after(delay) });
        delay
    }

    /// How much longer to wait, or `None` if `spec` may be tried now.
    pub fn remaining(&self, key: &K, spec: u64) -> Option<Duration> {
        let until = self.entries.lock().get(key).filter(|entry| entry.spec == spec)?.until;
        Some(until.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero())
    }

    /// Forgets a key's failures, after a success.
    pub fn clear(&self, key: &K) {
        let mut entries = self.entries.lock();
        entries.remove(key);
        shrink(&mut entries);
    }

    /// Forgets every key that `keep` refuses.
    pub fn retain(&self, mut keep: impl FnMut(&K) -> bool) {
        let mut entries = self.entries.lock();
        entries.retain(|key, _| keep(key));
        shrink(&mut entries);
    }

    /// The number of keys with failures on record.
    pub fn len(&self) -> usize {
        self.entries.lock().len()
    }

    /// Whether no failure is on record.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Forgets the keys that have not failed again long after their delay ended.
    pub fn collect(&self) {
        let (now, idle) = (Instant::now(), self.idle());
        let mut entries = self.entries.lock();
        entries.retain(|_, entry| now.saturating_duration_since(entry.until) < idle);
        shrink(&mut entries);
    }

    /// Collects periodically, and never returns.
    pub async fn run_collector(&self) {
        loop {
            sleep(self.idle() / 2).await;
            self.collect();
        }
    }

    fn idle(&self) -> Duration {
        (self.fresh.cap * 2).max(LEAST_IDLE)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[track_caller]
    fn assert_about(delay: Duration, seconds: u32) {
        assert!((SECOND * seconds * 3 / 4..=SECOND * seconds).contains(&delay), "{delay:?} is not about {seconds}s");
    }

    #[test]
    fn delays_double_up_to_the_cap_and_stay_there_until_reset() {
        let mut retry = Retry::new(SECOND, 10 * SECOND);
        for seconds in [1, 2, 4, 8].into_iter().chain([10; 200]) {
            assert_about(retry.delay(), seconds);
        }
        retry.reset();
        assert_about(retry.delay(), 1);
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
        backoff.retain(|key| *key != "a");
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
        assert!(backoff.entries.lock().capacity() <= 64);
        assert_about(backoff.fail(0, 0, None), 60);
    }
}
