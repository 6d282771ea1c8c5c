//! Counts one server's requests, at one atomic add for each.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::RequestError;

const VERBS: [&str; 2] = ["read", "write"];
const CAUSES: [&str; 5] = ["unanswered", "denied", "throttled", "rejected", "server"];

/// The requests that have ended, by verb and then by cause of failure. The last cause is none.
#[derive(Default)]
pub struct Meter([[AtomicU64; CAUSES.len() + 1]; VERBS.len()]);

impl Meter {
    pub(crate) fn count(&self, is_write: bool, error: Option<&RequestError>) {
        let cause = match error.map(RequestError::code) {
            // An absent object, a lost race and an expired watch are answers that muster expects.
            None | Some(Some(404 | 409 | 410)) => CAUSES.len(),
            Some(None) => 0,
            Some(Some(401 | 403)) => 1,
            Some(Some(429)) => 2,
            Some(Some(..500)) => 3,
            Some(Some(_)) => 4,
        };
        self.0[usize::from(is_write)][cause].fetch_add(1, Relaxed);
    }

    /// All requests, by verb. Opening a watch is a read.
    pub fn requests(&self) -> impl Iterator<Item = (&'static str, u64)> {
        VERBS.into_iter().zip(self.0.iter().map(|counts| counts.iter().map(|count| count.load(Relaxed)).sum()))
    }

    /// The requests that failed, by cause.
    pub fn errors(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let total = |cause: usize| self.0.iter().map(|counts| counts[cause].load(Relaxed)).sum();
        CAUSES.into_iter().zip((0..CAUSES.len()).map(total))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ApiStatus;

    #[test]
    fn each_failure_has_one_cause_and_an_expected_refusal_has_none() {
        let meter = Meter::default();
        for code in [401, 403, 404, 409, 410, 400, 413, 422, 429, 500, 502, 503, 504] {
            meter.count(true, Some(&RequestError::Api(ApiStatus { code, ..ApiStatus::default() })));
        }
        meter.count(false, Some(&RequestError::Unreachable("connection refused".into())));
        meter.count(false, None);
        assert_eq!(meter.requests().collect::<Vec<_>>(), [("read", 2), ("write", 13)]);
        assert_eq!(
            meter.errors().collect::<Vec<_>>(),
            [("unanswered", 1), ("denied", 2), ("throttled", 1), ("rejected", 3), ("server", 4)]
        );
    }
}
