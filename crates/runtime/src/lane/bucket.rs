//! A token bucket, kept as the time at which it will be full again.

use std::time::Duration;

use tokio::time::Instant;

use crate::bounds::FOREVER;

pub(super) struct Bucket {
    /// The time in which one token grows back.
    interval: Duration,
    /// How long before the bucket is full it holds its first token.
    lead: Duration,
    full_at: Instant,
}

impl Bucket {
    pub fn new(qps: f64, burst: u32) -> Self {
        let seconds = if qps > 0.0 { qps.recip() } else { 0.0 };
        let interval = Duration::from_secs_f64(seconds.min(FOREVER.as_secs_f64()));
        Self { interval, lead: interval.saturating_mul(burst.saturating_sub(1)), full_at: Instant::now() }
    }

    /// How long it is until there is a token.
    pub fn wait(&self, now: Instant) -> Duration {
        self.full_at.saturating_duration_since(now).saturating_sub(self.lead)
    }

    /// Takes a token, on credit if need be, and returns how long to wait before using it.
    pub fn take(&mut self, now: Instant) -> Duration {
        let wait = self.wait(now);
        self.full_at = self.full_at.max(now) + self.interval;
        wait
    }
}
