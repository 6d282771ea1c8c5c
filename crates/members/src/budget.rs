//! What becomes of a member that exceeds its memory budget: it is disconnected, and later read again on trial.

use std::time::Duration;

use muster_client::budget::Budget;
use muster_runtime::backoff::{Delays, delays};
use tokio::time::Instant;

use crate::readiness::{Cause, Reason};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A trial ends when the member's memory has stopped growing for this long.
const STEADY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Within,
    /// Nothing is asked of it.
    Paused {
        until: Instant,
    },
    /// Its watches run, but it is not ready yet, so that its status does not change with every try.
    Trial {
        until: Instant,
        used: usize,
    },
}

pub struct BudgetGuard {
    pub budget: Budget,
    pub phase: Phase,
    pauses: Delays,
    last_excess: Instant,
}

impl BudgetGuard {
    /// `was_over` is what the stored status says.
    pub fn new(limit: usize, was_over: bool, now: Instant) -> Self {
        let phase = if was_over { Phase::Trial { until: now + STEADY, used: 0 } } else { Phase::Within };
        Self { budget: Budget::new(limit), phase, pauses: delays(FIRST_PAUSE, LONGEST_PAUSE), last_excess: now }
    }

    /// When [`Self::review`] is next due, apart from an excess.
    pub fn due(&self) -> Option<Instant> {
        if let Phase::Paused { until } | Phase::Trial { until, .. } = self.phase { Some(until) } else { None }
    }

    /// Moves on to the next phase if it is time. Returns the cause of a new excess.
    pub fn review(&mut self, now: Instant) -> Option<Cause> {
        let used = self.budget.used();
        self.phase = match (self.phase, self.budget.check()) {
            (Phase::Paused { until }, _) if now >= until => {
                self.budget.reopen();
                Phase::Trial { until: now + STEADY, used: 0 }
            }
            (Phase::Within | Phase::Trial { .. }, Err(error)) => {
                if now > std::mem::replace(&mut self.last_excess, now) + 2 * LONGEST_PAUSE {
                    self.pauses = delays(FIRST_PAUSE, LONGEST_PAUSE);
                }
                self.phase = Phase::Paused { until: now + self.pauses.next_delay() };
                let remedy = "if it really holds that much, raise its spec.memoryBudget";
                return Some(Reason::OverBudget.because(format!("{error}; {remedy}")));
            }
            // A busy member's memory goes up and down a little all the time.
            (Phase::Trial { until, used: before }, _) if now >= until => match used <= before + before / 16 {
                true => Phase::Within,
                false => Phase::Trial { until: now + STEADY, used },
            },
            (phase, _) => phase,
        };
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_within_its_budget_again_only_once_it_has_stopped_growing() {
        let mut guard = BudgetGuard::new(1000, false, Instant::now());
        drop(guard.budget.charge(1001));
        assert_eq!(guard.review(Instant::now()).map(|cause| cause.reason), Some(Reason::OverBudget));
        assert_eq!((guard.review(Instant::now()), guard.budget.check().is_err()), (None, true));

        let mut charge = guard.budget.charge(0);
        for used in [0, 300, 600, 610] {
            charge.resize(used).ok();
            assert_eq!(guard.review(guard.due().expect("it was let in while it grew")), None);
        }
        assert_eq!(guard.phase, Phase::Within);
    }
}
