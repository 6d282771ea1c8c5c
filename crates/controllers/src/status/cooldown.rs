//! How long the status of a Placement or an Override with very many objects rests after each pass.
//!
//! A pass reads every object, and a burst lasts as long as it has objects. At a fixed interval, the passes would
//! together cost the square of their number.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::pacing::POLICY_DELAY;
use crate::reports::object::PolicyKey;

const PER_OBJECT: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Cooldowns(HashMap<PolicyKey, Instant>);

impl Cooldowns {
    /// Begins a pass over so many objects. `Err` is how long it must still wait.
    pub fn begin(&mut self, policy: &PolicyKey, objects: usize, now: Instant) -> Result<(), Duration> {
        self.0.retain(|_, until| *until > now);
        if let Some(until) = self.0.get(policy) {
            return Err(*until - now);
        }
        let rest = PER_OBJECT * u32::try_from(objects).unwrap_or(u32::MAX);
        if rest > POLICY_DELAY {
            self.0.insert(policy.clone(), now + rest);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use muster_plan::placement::PlacementId;

    use super::*;

    fn policy(name: &str) -> PolicyKey {
        PolicyKey::Placement(PlacementId { namespace: "shop".into(), name: name.into() })
    }

    #[test]
    fn a_burst_of_ten_times_the_objects_takes_no_more_passes() {
        // Each object takes 10 ms, and every one asks for a pass.
        let passes = |objects: u32| {
            let (mut cooldowns, start) = (Cooldowns::default(), Instant::now());
            let times = (0..objects).map(|done| start + Duration::from_millis(10) * done);
            times.filter(|now| cooldowns.begin(&policy("all"), objects as usize, *now).is_ok()).count()
        };
        assert_eq!([passes(5_000), passes(50_000)], [50, 50]);
    }

    #[test]
    fn only_a_large_policy_waits_and_it_leaves_no_entry() {
        let (mut cooldowns, start, second) = (Cooldowns::default(), Instant::now(), Duration::from_secs(1));
        assert_eq!(cooldowns.begin(&policy("large"), 15_000, start), Ok(()));
        assert_eq!(cooldowns.begin(&policy("large"), 15_000, start + second), Err(2 * second));
        for now in [start + second, start + second, start + 3 * second] {
            assert_eq!(cooldowns.begin(&policy("small"), 2_500, now), Ok(()));
        }
        assert!(cooldowns.0.is_empty());
    }
}
