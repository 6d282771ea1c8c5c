//! The writes to members that are under way, and how fast they are ending.
//!
//! An object is planned again after each write, to report it. While its other writes are still out, that plan is put off
//! a little, so that one plan reports them all.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use muster_api::ObjectKey;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::trigger::Trigger;

/// How long after an object's writes were queued a plan stops waiting for the rest, so that a hung member holds up no
/// other's news for longer.
const GATHER: Duration = Duration::from_millis(250);
/// In a burst the lanes are long, so it waits this long from now, and more for each write, since a plan costs more with
/// each member.
const GATHER_IN_BURST: Duration = Duration::from_millis(500);
const GATHER_EACH: Duration = Duration::from_millis(10);
/// This many writes within one window are a burst.
const BURST: u32 = 50;
const WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct InFlightWrites {
    objects: Arc<DashMap<ObjectKey, ObjectWrites>>,
    pace: Mutex<Pace>,
}

struct ObjectWrites {
    count: u32,
    /// When the last was queued.
    queued: Instant,
    /// A plan has been put off for them.
    gathering: bool,
    /// A plan with this trigger found one of them running, and must be made again when one ends.
    owed: Option<Trigger>,
}

#[derive(Default)]
struct Pace {
    /// When the window began, and the writes in it.
    window: Option<(Instant, u32)>,
    burst_until: Option<Instant>,
}

/// One write, from when it is queued until it ends or is withdrawn.
pub struct InFlightWrite {
    objects: Arc<DashMap<ObjectKey, ObjectWrites>>,
    /// `None` once it has ended.
    key: Option<ObjectKey>,
}

impl InFlightWrites {
    pub fn begin(&self, key: &ObjectKey, now: Instant) -> InFlightWrite {
        let first = ObjectWrites { count: 0, queued: now, gathering: false, owed: None };
        let mut writes = self.objects.entry(key.clone()).or_insert(first);
        (writes.count, writes.queued) = (writes.count + 1, now);
        InFlightWrite { objects: self.objects.clone(), key: Some(key.clone()) }
    }

    pub fn is_writing(&self, key: &ObjectKey) -> bool {
        self.objects.contains_key(key)
    }

    /// Of all objects.
    pub fn total(&self) -> usize {
        Arc::strong_count(&self.objects) - 1
    }

    pub fn count(&self, key: &ObjectKey) -> usize {
        self.objects.get(key).map_or(0, |writes| writes.count as usize)
    }

    /// How long a plan that would only report may wait for the object's other writes. The last of them brings it on.
    pub fn gather(&self, key: &ObjectKey, now: Instant) -> Duration {
        let is_burst = self.is_burst(now);
        self.objects.get_mut(key).map_or(Duration::ZERO, |mut writes| {
            writes.gathering = true;
            match is_burst {
                true => GATHER_IN_BURST + GATHER_EACH * writes.count,
                false => (writes.queued + GATHER).saturating_duration_since(now),
            }
        })
    }

    /// Whether a plan has been put off since this was last asked.
    pub fn stop_gathering(&self, key: &ObjectKey) -> bool {
        self.objects.get_mut(key).is_some_and(|mut writes| std::mem::take(&mut writes.gathering))
    }

    /// Has the next write of the object that ends pass this trigger on. Returns false if none is left.
    pub fn owe(&self, key: &ObjectKey, trigger: Trigger) -> bool {
        self.objects.get_mut(key).map(|mut writes| writes.owed = Some(trigger.or_higher(writes.owed))).is_some()
    }

    /// Counts a write that succeeded. A member that is slow or down so never makes a burst.
    pub fn succeeded(&self, now: Instant) {
        let mut pace = self.pace.lock();
        let (since, writes) = pace.window.filter(|(since, _)| now < *since + WINDOW).unwrap_or((now, 0));
        pace.window = Some((since, writes + 1));
        if writes + 1 >= BURST {
            pace.burst_until = Some(now + WINDOW);
        }
    }

    pub fn is_burst(&self, now: Instant) -> bool {
        self.pace.lock().burst_until.is_some_and(|until| now < until)
    }
}

impl InFlightWrite {
    /// Returns the trigger that is owed, if any.
    pub fn finish(mut self) -> Option<Trigger> {
        let mut owed = None;
        self.end(|writes| owed = writes.owed.take());
        owed
    }

    /// In one step, so that nothing is owed to a write that has already ended.
    fn end(&mut self, last_look: impl FnOnce(&mut ObjectWrites)) {
        let Some(key) = self.key.take() else { return };
        self.objects.remove_if_mut(&key, |_, writes| {
            last_look(writes);
            writes.count -= 1;
            writes.count == 0
        });
    }
}

impl Drop for InFlightWrite {
    fn drop(&mut self) {
        self.end(|_| ());
    }
}

#[cfg(test)]
mod tests {
    use muster_api::GroupKind;

    use super::*;

    #[test]
    fn a_plan_waits_only_while_other_writes_are_out_and_not_long_for_a_hung_one() {
        let (writes, key) = (InFlightWrites::default(), ObjectKey::new(GroupKind::new("", "Secret"), "shop", "key"));
        let now = Instant::now();
        let mut running = vec![writes.begin(&key, now), writes.begin(&key, now)];
        running.pop();
        assert_eq!(writes.total(), 1);
        assert_eq!([now, now + GATHER].map(|now| writes.gather(&key, now)), [GATHER, Duration::ZERO]);
        (0..BURST).for_each(|_| writes.succeeded(now + GATHER));
        assert_eq!(writes.gather(&key, now + GATHER), GATHER_IN_BURST + GATHER_EACH);
        assert_eq!([writes.stop_gathering(&key), writes.stop_gathering(&key)], [true, false]);
        running.pop();
        assert_eq!((writes.gather(&key, now), writes.objects.len()), (Duration::ZERO, 0));
    }

    #[test]
    fn only_quick_writes_are_a_burst_and_it_ends_with_them() {
        let is_burst = |gap: Duration, pause: Duration| {
            let (writes, start) = (InFlightWrites::default(), Instant::now());
            (0..200).for_each(|index| writes.succeeded(start + gap * index));
            writes.is_burst(start + gap * 199 + pause)
        };
        let (quick, slow) = (WINDOW / (2 * BURST), WINDOW / (BURST / 2));
        assert_eq!([is_burst(quick, quick), is_burst(slow, slow), is_burst(quick, WINDOW)], [true, false, false]);
    }
}
