//! Keeps work whose cost grows with the fleet to a share of the time.

use std::time::Duration;

/// The clock goes on while the process is frozen or swapped out, and such a stall must not be multiplied.
pub(crate) const LONGEST_REST: Duration = Duration::from_secs(1);

/// How long to stand back after work that took this long.
pub fn rest_after(took: Duration, factor: u32) -> Duration {
    LONGEST_REST.min(took * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rest_grows_with_the_work_but_not_with_a_stall() {
        let rests = [2, 20, 30_000].map(|took| rest_after(Duration::from_millis(took), 16).as_millis());
        assert_eq!(rests, [32, 320, 1000]);
    }
}
