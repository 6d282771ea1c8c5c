//! Keeps a burst of fleet-wide objects from being planned much faster than it can be written.
//!
//! A queued write takes three times the memory of the copy that it makes. An object counts only until the fastest twentieth
//! of the fleet has written it, so slow members hold nothing up for the others. Each namespace and priority counts alone, since
//! the lanes would not put one behind another either.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
    time::Duration,
};

use muster_api::ObjectKey;
use muster_runtime::deliverer::Priority;
use parking_lot::Mutex;

use super::in_flight::InFlightWrites;

/// About as many writes as may be queued ahead of an object that is planned.
const MOST_WRITES: usize = 20_000;
/// Enough to keep every lane busy, however many there are.
const FEWEST_OBJECTS: usize = 4;
/// In a smaller fleet, an object's queued writes take little more than the object.
const FEWEST_MEMBERS: usize = 100;
/// One member in so many sets the pace.
const FASTEST: usize = 20;
/// How soon an object that was put off asks again.
pub const PUT_OFF: Duration = Duration::from_millis(250);

/// An object that counts until no more than `left` of its writes are.
struct Queued {
    key: ObjectKey,
    left: usize,
    /// How many such objects are enough, in its fleet.
    enough: usize,
    /// Alive while some of its writes may yet be queued.
    admission: Weak<()>,
}

/// An object counts for as long as this is kept, so that others are not let in while its Propagation is being stored.
pub struct Admission {
    _alive: Arc<()>,
}

impl Queued {
    fn counts(&self, in_flight: &InFlightWrites) -> bool {
        self.admission.strong_count() > 0 || in_flight.count(&self.key) > self.left
    }
}

type Flow = VecDeque<Queued>;

#[derive(Default)]
pub struct Backlog(Mutex<HashMap<(Box<str>, Priority), Flow>>);

impl Backlog {
    /// The object has been planned. Beside its writes in flight, `coming` are about to be queued, and `unheard` members have
    /// yet to list their copies.
    pub fn admit(
        &self,
        key: &ObjectKey,
        priority: Priority,
        in_flight: &InFlightWrites,
        coming: usize,
        unheard: usize,
        members: usize,
    ) -> Admission {
        let (writes, alive) = (in_flight.count(key) + coming, Arc::new(()));
        if members >= FEWEST_MEMBERS && writes > 0 && writes + unheard > members / 2 {
            let mut flows = self.0.lock();
            let flow = flows.entry((key.flow().into(), priority)).or_default();
            flow.retain(|it| it.key == *key || it.counts(in_flight));
            let queued = Queued {
                key: key.clone(),
                left: writes - writes.div_ceil(FASTEST),
                enough: FEWEST_OBJECTS.max(MOST_WRITES / members),
                admission: Arc::downgrade(&alive),
            };
            match flow.iter_mut().find(|it| it.key == *key) {
                Some(known) => *known = Queued { left: known.left.max(queued.left), ..queued },
                None => flow.push_back(queued),
            }
        }
        Admission { _alive: alive }
    }

    /// Whether the object's writes could only wait behind enough others. One of those is never put off, since its plan
    /// must withdraw its writes.
    pub fn is_full(&self, key: &ObjectKey, priority: Priority, in_flight: &InFlightWrites) -> bool {
        let mut flows = self.0.lock();
        if flows.is_empty() {
            return false;
        }
        let name = (key.flow().into(), priority);
        let Some(flow) = flows.get_mut(&name) else { return false };
        while flow.pop_front_if(|it| !it.counts(in_flight)).is_some() {}
        let Some(enough) = flow.front().map(|it| it.enough) else { return flows.remove(&name).is_none() };
        // Thousands of objects may ask, so each looks at few. The next looks past this one, which may be stuck.
        flow.rotate_left(1);
        flow.len() >= enough && flow.iter().all(|it| it.key != *key)
    }
}

#[cfg(test)]
mod tests {
    use muster_api::GroupKind;
    use tokio::time::Instant;

    use super::*;

    #[test]
    fn only_what_most_of_the_fleet_has_yet_to_write_holds_up_its_own_namespace_and_priority() {
        let (backlog, in_flight, members) = (Backlog::default(), InFlightWrites::default(), 5000);
        let key =
            |namespace, number: usize| ObjectKey::new(GroupKind::new("", "Secret"), namespace, &number.to_string());
        let queue = |number| {
            let writes = Vec::from_iter((0..members).map(|_| in_flight.begin(&key("shop", number), Instant::now())));
            backlog.admit(&key("shop", number), Priority::New, &in_flight, 0, 0, members);
            writes
        };
        let is_full = |namespace, number, priority| backlog.is_full(&key(namespace, number), priority, &in_flight);
        let mut writes = Vec::from_iter((0..4).map(queue));
        assert!(is_full("shop", 9, Priority::New));
        assert!(
            !is_full("shop", 9, Priority::Edit)
                && !is_full("blog", 9, Priority::New)
                && !is_full("shop", 3, Priority::New)
        );

        // What has overtaken an object that is stuck everywhere does not count.
        writes.drain(1..);
        writes.push(queue(4));
        assert!(!is_full("shop", 9, Priority::New));

        // Nine tenths of the fleet hang.
        writes.extend((5..7).map(queue));
        assert!(is_full("shop", 9, Priority::New));
        writes.iter_mut().for_each(|writes| writes.truncate(members / 10 * 9));
        assert!(!is_full("shop", 9, Priority::New) && backlog.0.lock().is_empty());

        // Propagations are being stored, and then that fails.
        let admit = |number| backlog.admit(&key("shop", number), Priority::New, &in_flight, members, 0, members);
        let storing = Vec::from_iter((10..14).map(admit));
        assert!(is_full("shop", 9, Priority::New));
        drop(storing);
        assert!(!is_full("shop", 9, Priority::New));

        // The first Propagation's write hangs, and the others end.
        let mut storing = Vec::from_iter((20..24).map(admit));
        storing.truncate(1);
        assert_eq!([9, 9].map(|number| is_full("shop", number, Priority::New)), [true, false]);
    }
}
