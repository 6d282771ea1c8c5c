//! Waiting on conditions. A failure shows the last value that was read.

use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long, so it is set for the slowest machine.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const PAUSE_AFTER_SLOW_READ: Duration = Duration::from_millis(500);

/// Short for `Duration::from_secs`.
pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Reads until the value is accepted, and returns it.
#[track_caller]
pub fn eventually<T: Debug>(read: impl FnMut() -> T, accept: impl FnMut(&T) -> bool) -> T {
    match poll(DEADLINE, read, accept) {
        Ok(value) => value,
        Err(last) => panic!("the condition did not hold within {DEADLINE:?}; the last value was {last:#?}"),
    }
}

/// Reads until the value equals `expected`.
#[track_caller]
pub fn wait_for<T: Debug + PartialEq<E>, E: Debug>(read: impl FnMut() -> T, expected: E) {
    if let Err(last) = poll(DEADLINE, read, |value| *value == expected) {
        panic!("waited {DEADLINE:?} for {expected:?}; the last value was {last:#?}");
    }
}

/// Reads throughout `period`, and fails on the first value that is not accepted.
#[track_caller]
pub fn always<T: Debug>(period: Duration, read: impl FnMut() -> T, mut accept: impl FnMut(&T) -> bool) {
    if let Ok(value) = poll(period, read, |value| !accept(value)) {
        panic!("the condition should have held for {period:?}, but the value became {value:#?}");
    }
}

/// Reads throughout `period`, and fails on the first value other than `expected`.
#[track_caller]
pub fn stays<T: Debug + PartialEq<E>, E: Debug>(period: Duration, read: impl FnMut() -> T, expected: E) {
    if let Ok(value) = poll(period, read, |value| *value != expected) {
        panic!("the value should have stayed {expected:?} for {period:?}, but became {value:#?}");
    }
}

/// The first accepted value, or the last one read once `limit` has passed.
pub(crate) fn poll<T>(
    limit: Duration,
    mut read: impl FnMut() -> T,
    mut accept: impl FnMut(&T) -> bool,
) -> Result<T, T> {
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        let (asked, value) = (Instant::now(), read());
        if accept(&value) {
            return Ok(value);
        }
        if asked - started >= limit {
            return Err(value);
        }
        // A costly read, such as a long list or a command, must leave CPU time for what the test is waiting for.
        thread::sleep(pause.max(asked.elapsed().min(PAUSE_AFTER_SLOW_READ)));
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "should have stayed 0 for 60s, but became 1")]
    fn a_value_that_does_not_stay_is_shown() {
        let mut values = [0, 0, 1].into_iter();
        stays(seconds(60), || values.next().unwrap(), 0);
    }

    #[test]
    fn a_wait_that_runs_out_keeps_the_last_value() {
        assert_eq!(poll(Duration::ZERO, || 7, |_| false), Err(7));
    }
}
