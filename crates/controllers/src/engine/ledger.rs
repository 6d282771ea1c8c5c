//! Per member: the copies that are leaving, for the removal limit, and the strays.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use muster_api::{HeldRemovals, LeaveCause, MemberName, ObjectKey, Stray, Strays};
use muster_plan::{input::Gate, leavers::Leavers};
use tokio::time::Instant;

/// How long a removed copy still counts.
const WINDOW: Duration = Duration::from_secs(60);
/// A burst of removals is taken to have ended after this long without another.
pub const SETTLE: Duration = Duration::from_secs(1);
/// A steady trickle does not keep a copy waiting longer than this.
const LONGEST_SETTLE: Duration = Duration::from_secs(5);

pub struct Ledger {
    limit: usize,
    accounts: HashMap<MemberName, Account>,
    last_list: Option<Instant>,
}

#[derive(Default)]
struct Account {
    leaving: HashMap<ObjectKey, Departure>,
    last_added: Option<Instant>,
    /// Copies removed within the window, which are not in `leaving`.
    removed: HashMap<ObjectKey, Instant>,
    /// Those of `leaving` and of `removed`.
    leavers: Leavers,
    removals: VecDeque<(Instant, ObjectKey)>,
    held: HashMap<ObjectKey, LeaveCause>,
    strays: BTreeMap<ObjectKey, Stray>,
    scanned: bool,
}

struct Departure {
    since: Instant,
    /// A plan that was made from older caches can still call a copy leaving once it has been removed.
    removed: Option<Instant>,
}

/// What a plan says of one copy.
#[derive(Default)]
pub struct Entry {
    pub leaving: bool,
    pub held: Option<LeaveCause>,
    pub stray: Option<Stray>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct News {
    /// The copies that are leaving have just become too many.
    pub over: bool,
    /// The member's status is out of date.
    pub status: bool,
}

impl Account {
    fn count(&mut self, now: Instant) -> usize {
        while let Some((at, key)) = self.removals.pop_front_if(|(at, _)| *at + WINDOW <= now) {
            if self.removed.get(&key) == Some(&at) {
                self.removed.remove(&key);
                self.leavers.remove(&key);
            }
        }
        self.leaving.len() + self.removed.len()
    }

    fn counts(&self, key: &ObjectKey) -> bool {
        self.leaving.contains_key(key) || self.removed.contains_key(key)
    }
}

impl Ledger {
    pub fn new(limit: usize) -> Self {
        Self { limit, accounts: HashMap::new(), last_list: None }
    }

    /// A list of the host has ended, and the deletions that it shows are yet to be planned.
    pub fn listed(&mut self, now: Instant) {
        self.last_list = Some(now);
    }

    /// The limit's word on this copy, were it to leave. Among tenants, no one namespace holds up the others.
    pub fn gate(&mut self, member: &MemberName, key: &ObjectKey, has_tenants: bool, now: Instant) -> Gate {
        let account = self.accounts.entry(member.clone()).or_default();
        let (count, since) = (account.count(now), account.leaving.get(key).map(|it| it.since));
        let in_burst = account.last_added.is_some_and(|last| now < last + SETTLE);
        let count = count + usize::from(!account.counts(key));
        match since {
            _ if count > self.limit && (!has_tenants || count - account.leavers.excused(key) > self.limit) => {
                Gate::Over
            }
            _ if self.last_list.is_some_and(|last| now < last + SETTLE) => Gate::Settling,
            Some(since) if !in_burst || now >= since + LONGEST_SETTLE => Gate::Open,
            _ => Gate::Settling,
        }
    }

    pub fn enter(&mut self, member: &MemberName, key: &ObjectKey, entry: Entry, now: Instant) -> News {
        let account = self.accounts.entry(member.clone()).or_default();
        let (was_over, counted) = (account.count(now) > self.limit, account.counts(key));
        if !entry.leaving {
            let removed = account.leaving.remove(key).and_then(|it| it.removed).filter(|at| now < *at + WINDOW);
            account.removed.extend(removed.map(|at| (key.clone(), at)));
        } else if !account.leaving.contains_key(key) {
            account.leaving.insert(key.clone(), Departure { since: now, removed: account.removed.remove(key) });
            account.last_added = Some(now);
        }
        match (counted, account.counts(key)) {
            (false, true) => account.leavers.add(key),
            (true, false) => account.leavers.remove(key),
            _ => {}
        }
        let held = match entry.held {
            Some(cause) => account.held.insert(key.clone(), cause),
            None => account.held.remove(key),
        };
        let stray = match &entry.stray {
            Some(stray) => account.strays.insert(key.clone(), stray.clone()),
            None => account.strays.remove(key),
        };
        News { over: !was_over && account.count(now) > self.limit, status: held != entry.held || stray != entry.stray }
    }

    pub fn is_leaving(&self, member: &MemberName, key: &ObjectKey) -> bool {
        self.accounts.get(member).is_some_and(|account| account.leaving.contains_key(key))
    }

    /// A copy that was leaving when its write began has been deleted or released. A watch may have told of it already.
    pub fn removed(&mut self, member: &MemberName, key: &ObjectKey, now: Instant) {
        if let Some(account) = self.accounts.get_mut(member) {
            if !account.counts(key) {
                account.leavers.add(key);
            }
            account.leaving.remove(key);
            account.removed.insert(key.clone(), now);
            account.removals.push_back((now, key.clone()));
        }
    }

    pub fn leaving(&self, member: &MemberName) -> Vec<ObjectKey> {
        self.accounts.get(member).into_iter().flat_map(|account| account.leaving.keys().cloned()).collect()
    }

    pub fn held(&self, member: &MemberName) -> Option<HeldRemovals> {
        let held = &self.accounts.get(member).filter(|account| !account.held.is_empty())?.held;
        let mut causes = BTreeMap::<_, u32>::new();
        held.values().for_each(|cause| *causes.entry(cause).or_default() += 1);
        let share = |count| if causes.len() > 1 { format!(" ({count})") } else { String::new() };
        let causes: Vec<_> = causes.iter().map(|(cause, count)| format!("{cause}{}", share(count))).collect();
        Some(HeldRemovals { count: held.len() as u32, message: causes.join(", ") })
    }

    /// Says whether the member has been searched for copies of every kind since it was connected.
    pub fn set_scanned(&mut self, member: &MemberName, scanned: bool) {
        self.accounts.entry(member.clone()).or_default().scanned = scanned;
    }

    pub fn is_scanned(&self, member: &MemberName) -> bool {
        self.accounts.get(member).is_some_and(|account| account.scanned)
    }

    pub fn strays(&self, member: &MemberName) -> Option<Strays> {
        let strays = &self.accounts.get(member).filter(|account| !account.strays.is_empty())?.strays;
        Some(Strays { count: strays.len() as u32, objects: strays.values().take(Strays::LISTED).cloned().collect() })
    }

    pub fn retain(&mut self, exists: impl Fn(&MemberName) -> bool) {
        self.accounts.retain(|member, _| exists(member));
    }
}

#[cfg(test)]
mod tests {
    use muster_api::GroupKind;

    use super::*;

    fn key(index: u64) -> ObjectKey {
        ObjectKey::new(GroupKind::new("", "Secret"), "shop", &index.to_string())
    }

    fn leaving() -> Entry {
        Entry { leaving: true, ..Entry::default() }
    }

    #[test]
    fn a_copy_waits_for_its_burst_to_end_but_not_for_ever() {
        let (mut ledger, a, start) = (Ledger::new(100), "a".into(), Instant::now());
        assert_eq!(ledger.gate(&a, &key(0), false, start), Gate::Settling);
        for index in 0..=10 {
            ledger.enter(&a, &key(index), leaving(), start + SETTLE / 2 * index as u32);
        }
        let now = start + LONGEST_SETTLE;
        assert_eq!(
            [ledger.gate(&a, &key(0), false, now), ledger.gate(&a, &key(1), false, now)],
            [Gate::Open, Gate::Settling]
        );
        assert_eq!(ledger.gate(&a, &key(10), false, now + SETTLE), Gate::Open);
    }

    #[test]
    fn a_removal_counts_whether_a_plan_hears_of_it_early_or_late() {
        let (mut ledger, a, now) = (Ledger::new(2), "a".into(), Instant::now());
        ledger.enter(&a, &key(0), leaving(), now);
        ledger.enter(&a, &key(0), Entry::default(), now);
        ledger.removed(&a, &key(0), now);

        ledger.enter(&a, &key(1), leaving(), now);
        ledger.removed(&a, &key(1), now);
        ledger.enter(&a, &key(1), leaving(), now);
        ledger.enter(&a, &key(1), Entry::default(), now);

        assert_eq!(
            [ledger.gate(&a, &key(2), false, now), ledger.gate(&a, &key(2), false, now + WINDOW)],
            [Gate::Over, Gate::Settling]
        );
    }

    #[test]
    fn among_tenants_one_namespace_holds_only_itself_and_several_still_add_up() {
        let (mut ledger, a, now) = (Ledger::new(3), "a".into(), Instant::now());
        let of = |namespace: &str, index| ObjectKey { namespace: namespace.into(), ..key(index) };
        let over = |ledger: &mut Ledger, at| {
            ["big", "small"].map(|namespace| ledger.gate(&a, &of(namespace, 0), true, at) == Gate::Over)
        };
        for key in (0..9).map(|index| of("big", index)).chain((0..3).map(|index| of("small", index))) {
            ledger.enter(&a, &key, leaving(), now);
        }
        assert_eq!((over(&mut ledger, now), ledger.gate(&a, &of("small", 0), false, now)), ([true, false], Gate::Over));
        ledger.enter(&a, &of("third", 0), leaving(), now);
        assert_eq!(over(&mut ledger, now), [true, true]);

        // What no longer counts is no longer excused either.
        (0..5).for_each(|index| ledger.removed(&a, &of("big", index), now));
        (5..9).for_each(|index| _ = ledger.enter(&a, &of("big", index), Entry::default(), now));
        ledger.enter(&a, &of("small", 3), leaving(), now);
        assert_eq!(over(&mut ledger, now + WINDOW), [false, true]);
    }

    #[test]
    fn removed_copies_count_for_a_minute_and_reprieved_ones_not_at_all() {
        let (mut ledger, a, now) = (Ledger::new(2), "a".into(), Instant::now());
        for index in 0..2 {
            assert!(!ledger.enter(&a, &key(index), leaving(), now).over);
        }
        ledger.removed(&a, &key(0), now);
        assert_eq!(ledger.gate(&a, &key(2), false, now), Gate::Over);
        assert_eq!(ledger.gate(&"b".into(), &key(2), false, now), Gate::Settling);
        assert!(ledger.enter(&a, &key(2), leaving(), now).over);

        ledger.enter(&a, &key(1), Entry::default(), now);
        assert_eq!(
            [ledger.gate(&a, &key(2), false, now + SETTLE), ledger.gate(&a, &key(3), false, now)],
            [Gate::Open, Gate::Over]
        );
        assert_eq!(ledger.gate(&a, &key(3), false, now + WINDOW), Gate::Settling);
    }
}
