//! Statuses of further progress take turns, so that many rollouts at once cost the host no more than one does.

use std::time::Duration;

use tokio::time::Instant;

/// Between two turns. Whoever is refused asks again after as long.
pub const TURN_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct StatusRateLimiter {
    next: Option<Instant>,
    first: Option<Waiter>,
}

/// The one that has waited longest, of those that were refused.
#[derive(Clone, Copy)]
struct Waiter {
    since: Instant,
    asked: Instant,
}

impl StatusRateLimiter {
    /// Takes the turn for a status that has waited `since`, if one has come and no other has waited longer.
    pub fn take(&mut self, since: Instant, now: Instant) -> bool {
        // One that has stopped asking was written for another reason, or has gone.
        let is_first = self.first.is_none_or(|first| since <= first.since || now > first.asked + 2 * TURN_INTERVAL);
        let is_granted = is_first && self.next.is_none_or(|next| now >= next);
        if is_granted {
            *self = Self { next: Some(now + TURN_INTERVAL), first: None };
        } else if is_first {
            self.first = Some(Waiter { since, asked: now });
        }
        is_granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_go_round_one_in_a_gap_whoever_asks_first() {
        let (mut limiter, start) = (StatusRateLimiter::default(), Instant::now());
        let (mut since, mut served) = ([0, 1, 2, 3].map(|index| start + TURN_INTERVAL / 100 * index), Vec::new());
        for now in (1..=8).map(|round| start + TURN_INTERVAL * round) {
            for (index, since) in since.iter_mut().enumerate() {
                if limiter.take(*since, now) {
                    *since = now;
                    served.push(index);
                }
            }
        }
        assert_eq!(served, [0, 1, 2, 3, 0, 1, 2, 3]);
    }

    #[test]
    fn one_that_stops_asking_loses_its_place() {
        let (mut limiter, start) = (StatusRateLimiter::default(), Instant::now());
        assert_eq!([limiter.take(start, start), limiter.take(start, start)], [true, false]);
        assert_eq!(
            [1, 2, 3].map(|gaps| limiter.take(start + TURN_INTERVAL, start + TURN_INTERVAL * gaps)),
            [false, false, true]
        );
    }
}
