//! The removal limit of one member: which copies are leaving it, and whether one more may go.

mod count;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::{Duration, Instant},
};

use muster_api::{MemberName, ObjectKey, RecentRemoval, RecentRemovals, Time};

use self::count::RemovalCounts;
pub use self::count::RemovalLimit;
use crate::{input::RemovalDecision, output::Plan};

/// How long a removed copy still counts.
const WINDOW: Duration = Duration::from_secs(60);
/// For how long after the host has been told of a removal it may be made, so that one write serves a burst.
const NOTICE: Duration = Duration::from_secs(5);
/// A burst of removals is taken to have ended after this long without another.
pub const BURST_END: Duration = Duration::from_secs(1);
/// A steady trickle does not keep a copy waiting longer than this.
const LONGEST_BURST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct RemovalBudget {
    leaving: HashMap<ObjectKey, Departure>,
    last_added: Option<Instant>,
    /// Copies removed within the window, which are not in `leaving`, and when each stops counting.
    removed: HashMap<ObjectKey, Instant>,
    expiries: VecDeque<(Instant, ObjectKey)>,
    /// Removals before the last restart that the host counts but does not list, and when they stop counting.
    unlisted: Option<(usize, Instant)>,
    deselected: HashSet<ObjectKey>,
    counts: RemovalCounts,
}

struct Departure {
    since: Instant,
    /// When it stops counting. A plan that was made from older caches can still call a removed copy leaving.
    removed: Option<Instant>,
    /// When the host was last told that it is about to be removed.
    stored: Option<Instant>,
    /// It waits for approval, so the host need not be told of it yet.
    held: bool,
}

/// What a plan says of one copy. The default is a copy that stays.
#[derive(Clone, Copy, Default)]
pub struct RemovalIntent {
    pub leaving: bool,
    pub deselected: bool,
    pub held: bool,
}

impl RemovalIntent {
    pub fn of(plan: &Plan, member: &MemberName) -> Self {
        let leaving = plan.propagation.as_ref().and_then(|it| it.cluster(member)?.leaving.as_ref());
        Self {
            leaving: plan.step(member).is_some_and(|step| step.leaving),
            deselected: plan.deselected.binary_search(member).is_ok(),
            held: leaving.is_some_and(|leaving| leaving.awaits_approval()),
        }
    }
}

impl RemovalBudget {
    /// Starts from the removals that an earlier process stored in the host. `clock` is the time at `now`.
    pub fn restore(stored: Option<&RecentRemovals>, now: Instant, clock: Time) -> Self {
        let mut budget = Self::default();
        let Some(RecentRemovals { count, objects }) = stored else { return budget };
        // That process's clock may have been ahead.
        let end = |removal: &RecentRemoval| now + removal.until.since(clock).min(WINDOW + NOTICE);
        let unlisted = (*count as usize).saturating_sub(objects.len());
        budget.unlisted = objects.iter().map(end).min().map(|until| (unlisted, until));
        objects.iter().for_each(|removal| budget.count_until(&removal.key(), end(removal)));
        budget
    }

    /// Whether this copy may go, were it to leave. A copy is `Settling` until the burst that it is part of has ended.
    pub fn decide(&mut self, key: &ObjectKey, limit: RemovalLimit, now: Instant) -> RemovalDecision {
        self.expire(now);
        let decision = self.check(key, usize::from(!self.counts(key)), limit);
        let in_burst = self.last_added.is_some_and(|last| now < last + BURST_END);
        match self.leaving.get(key) {
            _ if decision == RemovalDecision::Over => decision,
            Some(_) if decision == RemovalDecision::Majority && self.deselected.contains(key) => decision,
            Some(departure) if !in_burst || now >= departure.since + LONGEST_BURST => RemovalDecision::Open,
            _ => RemovalDecision::Settling,
        }
    }

    /// Takes in what a plan says of a copy. Returns the rule by which the leaving copies have just become too many.
    pub fn update(
        &mut self,
        key: &ObjectKey,
        intent: RemovalIntent,
        limit: RemovalLimit,
        now: Instant,
    ) -> Option<RemovalDecision> {
        self.expire(now);
        // The whole member's count, since planning again is harmless to a tenant that is excused.
        let overall = RemovalLimit { has_tenants: false, ..limit };
        let (before, counted) = (self.check(key, 0, overall), self.counts(key));
        if !intent.leaving {
            let removed = self.leaving.remove(key).and_then(|it| it.removed).filter(|until| now < *until);
            self.removed.extend(removed.map(|until| (key.clone(), until)));
        } else if let Some(departure) = self.leaving.get_mut(key) {
            departure.held = intent.held;
        } else {
            let departure =
                Departure { since: now, removed: self.removed.remove(key), stored: None, held: intent.held };
            self.leaving.insert(key.clone(), departure);
            self.last_added = Some(now);
        }
        match (counted, self.counts(key)) {
            (false, true) => self.counts.leaving.add(key),
            (true, false) => self.counts.leaving.remove(key),
            _ => {}
        }
        if intent.deselected && self.deselected.insert(key.clone()) {
            self.counts.deselected.add(key);
            self.last_added = Some(now);
        } else if !intent.deselected && self.deselected.remove(key) {
            self.counts.deselected.remove(key);
        }
        let after = self.check(key, 0, overall);
        (![RemovalDecision::Open, before].contains(&after) && before != RemovalDecision::Over).then_some(after)
    }

    /// What [`Self::update`] was last told of this copy.
    pub fn intent(&self, key: &ObjectKey) -> RemovalIntent {
        let departure = self.leaving.get(key);
        let held = departure.is_some_and(|it| it.held);
        RemovalIntent { leaving: departure.is_some(), deselected: self.deselected.contains(key), held }
    }

    pub fn leaving(&self) -> Vec<ObjectKey> {
        self.leaving.keys().cloned().collect()
    }

    /// What the host must store before this copy is removed, if anything, and the leaving copies that it covers.
    pub fn unstored(&mut self, key: &ObjectKey, now: Instant, clock: Time) -> Option<(RecentRemovals, Vec<ObjectKey>)> {
        self.expire(now);
        if self.leaving.get(key)?.stored.is_some_and(|at| now < at + NOTICE) {
            return None;
        }
        let free = self.leaving.iter().filter(|(other, departure)| *other == key || !departure.held);
        let free: Vec<_> = free.map(|(key, _)| key.clone()).collect();
        let mut all: Vec<_> = self.removed.iter().map(|(key, until)| (*until - now, key)).collect();
        all.extend(free.iter().map(|key| (WINDOW + NOTICE, key)));
        all.sort_unstable();
        let listed = all.iter().rev().take(RecentRemovals::LISTED).map(|(left, key)| RecentRemoval {
            group: key.kind.group.to_string(),
            kind: key.kind.kind.to_string(),
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            until: clock.after(Duration::from_millis(left.as_millis() as u64)),
        });
        let count = all.len() + self.unlisted.map_or(0, |(count, _)| count);
        Some((RecentRemovals { count: count as u32, objects: listed.collect() }, free))
    }

    /// The host has stored what [`Self::unstored`] returned at `at`.
    pub fn stored(&mut self, keys: &[ObjectKey], at: Instant) {
        for key in keys {
            self.leaving.get_mut(key).into_iter().for_each(|departure| departure.stored = Some(at));
        }
    }

    /// A copy that was leaving when its write began has been deleted or released. A watch may have told of it already.
    pub fn removed(&mut self, key: &ObjectKey, now: Instant) {
        self.count_until(key, now + WINDOW);
    }

    fn count_until(&mut self, key: &ObjectKey, until: Instant) {
        if !self.counts(key) {
            self.counts.leaving.add(key);
        }
        self.leaving.remove(key);
        self.removed.insert(key.clone(), until);
        self.expiries.insert(self.expiries.partition_point(|(other, ..)| *other <= until), (until, key.clone()));
    }

    fn expire(&mut self, now: Instant) {
        self.unlisted.take_if(|(_, until)| *until <= now);
        while let Some((until, key)) = self.expiries.pop_front_if(|(until, ..)| *until <= now) {
            if self.removed.get(&key) == Some(&until) {
                self.removed.remove(&key);
                self.counts.leaving.remove(&key);
            }
        }
    }

    fn counts(&self, key: &ObjectKey) -> bool {
        self.leaving.contains_key(key) || self.removed.contains_key(key)
    }

    /// `more` copies are taken to leave too.
    fn check(&self, key: &ObjectKey, more: usize, limit: RemovalLimit) -> RemovalDecision {
        self.counts.removal(key, more + self.unlisted.map_or(0, |(count, _)| count), limit)
    }
}

#[cfg(test)]
mod tests {
    use RemovalDecision::{Open, Over, Settling};
    use muster_api::GroupKind;

    use super::*;

    const LEAVES: RemovalIntent = RemovalIntent { leaving: true, deselected: false, held: false };
    const STAYS: RemovalIntent = RemovalIntent { leaving: false, ..LEAVES };

    fn key(index: u64) -> ObjectKey {
        ObjectKey::new(GroupKind::new("", "Secret"), "shop", &index.to_string())
    }

    fn start(removal_limit: usize) -> (RemovalBudget, RemovalLimit, Instant) {
        (RemovalBudget::default(), RemovalLimit { removal_limit, copies: 1_000, has_tenants: false }, Instant::now())
    }

    #[test]
    fn a_copy_waits_for_its_burst_to_end_but_not_for_ever() {
        let (mut budget, limit, start) = start(100);
        assert_eq!(budget.decide(&key(0), limit, start), Settling);
        (0..=10).for_each(|index| _ = budget.update(&key(index), LEAVES, limit, start + BURST_END / 2 * index as u32));
        let now = start + LONGEST_BURST;
        assert_eq!([0, 1].map(|index| budget.decide(&key(index), limit, now)), [Open, Settling]);
        assert_eq!(budget.decide(&key(10), limit, now + BURST_END), Open);
    }

    #[test]
    fn a_removal_counts_whether_a_plan_hears_of_it_early_or_late() {
        let (mut budget, limit, now) = start(2);
        budget.update(&key(0), LEAVES, limit, now);
        budget.update(&key(0), STAYS, limit, now);
        budget.removed(&key(0), now);

        budget.update(&key(1), LEAVES, limit, now);
        budget.removed(&key(1), now);
        budget.update(&key(1), LEAVES, limit, now);
        budget.update(&key(1), STAYS, limit, now);

        assert_eq!([now, now + WINDOW].map(|at| budget.decide(&key(2), limit, at)), [Over, Settling]);
    }

    #[test]
    fn among_tenants_one_namespace_holds_only_itself_and_several_still_add_up() {
        let (mut budget, limit, now) = start(3);
        let of = |namespace: &str, index| ObjectKey { namespace: namespace.into(), ..key(index) };
        let tenants = RemovalLimit { has_tenants: true, ..limit };
        let over =
            |budget: &mut RemovalBudget, at| ["big", "small"].map(|it| budget.decide(&of(it, 0), tenants, at) == Over);
        for key in (0..9).map(|index| of("big", index)).chain((0..3).map(|index| of("small", index))) {
            budget.update(&key, LEAVES, limit, now);
        }
        assert_eq!((over(&mut budget, now), budget.decide(&of("small", 0), limit, now)), ([true, false], Over));
        budget.update(&of("third", 0), LEAVES, limit, now);
        assert_eq!(over(&mut budget, now), [true, true]);

        // What no longer counts is no longer excused either.
        (0..5).for_each(|index| budget.removed(&of("big", index), now));
        (5..9).for_each(|index| _ = budget.update(&of("big", index), STAYS, limit, now));
        budget.update(&of("small", 3), LEAVES, limit, now);
        assert_eq!(over(&mut budget, now + WINDOW), [false, true]);
    }

    #[test]
    fn removed_copies_count_for_a_minute_and_reprieved_ones_not_at_all() {
        let (mut budget, limit, now) = start(2);
        assert_eq!([0, 1].map(|index| budget.update(&key(index), LEAVES, limit, now)), [None, None]);
        budget.removed(&key(0), now);
        assert_eq!(budget.decide(&key(2), limit, now), Over);
        assert_eq!(budget.update(&key(2), LEAVES, limit, now), Some(Over));

        budget.update(&key(1), STAYS, limit, now);
        assert_eq!([budget.decide(&key(2), limit, now + BURST_END), budget.decide(&key(3), limit, now)], [Open, Over]);
        assert_eq!(budget.decide(&key(3), limit, now + WINDOW), Settling);
    }

    #[test]
    fn one_write_covers_a_burst_and_the_next_process_counts_each_copy_of_it_once() {
        for size in [45, RecentRemovals::LISTED as u64 + 45] {
            let ((mut budget, limit, now), clock) = (start(size as usize + 1), Time::now());
            (0..size).for_each(|index| _ = budget.update(&key(index), LEAVES, limit, now));
            let (stored, keys) = budget.unstored(&key(0), now, clock).unwrap();
            budget.stored(&keys, now);
            assert!((0..size).all(|index| budget.unstored(&key(index), now, clock).is_none()));
            assert!(budget.unstored(&key(1), now + NOTICE, clock).is_some());

            // It was killed before it had removed one of them.
            let mut next = RemovalBudget::restore(Some(&stored), now, clock);
            next.update(&stored.objects[0].key(), LEAVES, limit, now);
            next.update(&key(size), LEAVES, limit, now);
            let mut decide = |index, after| next.decide(&key(index), limit, now + after);
            assert_eq!([decide(size, BURST_END), decide(size + 1, WINDOW)], [Open, Over]);
            assert_eq!(decide(size + 1, WINDOW + NOTICE), Settling);
        }
    }
}
