//! Per member: the copies that are leaving, for the removal limit, and the strays.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use muster_api::{HeldRemovals, LeaveCause, MemberName, ObjectKey, RecentRemoval, RecentRemovals, Stray, Strays, Time};
use muster_plan::{
    input::RemovalDecision,
    leavers::{Limits, Tally},
};
use tokio::time::Instant;

/// How long a removed copy still counts.
const WINDOW: Duration = Duration::from_secs(60);
/// For how long after the host has been told of a removal it may be made, so that one write serves a burst.
const NOTICE: Duration = Duration::from_secs(5);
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
    /// Copies removed within the window, which are not in `leaving`, and when each stops counting.
    removed: HashMap<ObjectKey, Instant>,
    expiries: VecDeque<(Instant, ObjectKey)>,
    /// Removals before the last restart that the host counts but does not list, and when they stop counting.
    unlisted: Option<(usize, Instant)>,
    restored: bool,
    deselected: HashSet<ObjectKey>,
    /// Those of `leaving` and `removed`, and those of `deselected`.
    tally: Tally,
    /// Held while the host is told of removals.
    storing: Arc<tokio::sync::Mutex<()>>,
    /// Each with its cause, and whether it is held as part of a majority.
    held: HashMap<ObjectKey, (LeaveCause, bool)>,
    strays: BTreeMap<ObjectKey, Stray>,
    scanned: bool,
}

struct Departure {
    since: Instant,
    /// When it stops counting. A plan that was made from older caches can still call a removed copy leaving.
    removed: Option<Instant>,
    /// When the host was last told that it is about to be removed.
    stored: Option<Instant>,
}

/// What a plan says of one copy.
#[derive(Default)]
pub struct Entry {
    pub leaving: bool,
    pub deselected: bool,
    pub held: Option<(LeaveCause, bool)>,
    pub stray: Option<Stray>,
}

/// What the limit needs to know of a member.
#[derive(Clone, Copy, Default)]
pub struct Holdings {
    pub copies: usize,
    pub has_tenants: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct News {
    /// The copies that are leaving have just become too many, by this rule.
    pub over: Option<RemovalDecision>,
    /// The member's status is out of date.
    pub status: bool,
}

impl Account {
    fn expire(&mut self, now: Instant) {
        self.unlisted.take_if(|(_, until)| *until <= now);
        while let Some((until, key)) = self.expiries.pop_front_if(|(until, ..)| *until <= now) {
            if self.removed.get(&key) == Some(&until) {
                self.removed.remove(&key);
                self.tally.leaving.remove(&key);
            }
        }
    }

    fn counts(&self, key: &ObjectKey) -> bool {
        self.leaving.contains_key(key) || self.removed.contains_key(key)
    }

    /// `more` copies are supposed to leave too.
    fn gate(
        &self,
        key: &ObjectKey,
        more: usize,
        removal_limit: usize,
        Holdings { copies, has_tenants }: Holdings,
    ) -> RemovalDecision {
        let unlisted = more + self.unlisted.map_or(0, |(count, _)| count);
        self.tally.removal(key, unlisted, Limits { removal_limit, copies, has_tenants })
    }

    fn remove(&mut self, key: &ObjectKey, until: Instant) {
        if !self.counts(key) {
            self.tally.leaving.add(key);
        }
        self.leaving.remove(key);
        self.removed.insert(key.clone(), until);
        self.expiries.insert(self.expiries.partition_point(|(other, ..)| *other <= until), (until, key.clone()));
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

    /// Takes in, once, the removals that an earlier process stored in the host. `clock` is the time at `now`.
    pub fn restore(
        &mut self,
        member: &MemberName,
        stored: impl FnOnce() -> Option<RecentRemovals>,
        now: Instant,
        clock: Time,
    ) {
        let account = self.accounts.entry(member.clone()).or_default();
        if std::mem::replace(&mut account.restored, true) {
            return;
        }
        let Some(RecentRemovals { count, objects }) = stored() else { return };
        // That process's clock may have been ahead.
        let end = |removal: &RecentRemoval| now + removal.until.since(clock).min(WINDOW + NOTICE);
        let unlisted = (count as usize).saturating_sub(objects.len());
        account.unlisted = objects.iter().map(end).min().map(|until| (unlisted, until));
        objects.iter().for_each(|removal| account.remove(&removal.key(), end(removal)));
    }

    /// The limit's word on this copy, were it to leave. Among tenants, no one namespace holds up the others.
    pub fn gate(&mut self, member: &MemberName, key: &ObjectKey, holdings: Holdings, now: Instant) -> RemovalDecision {
        let account = self.accounts.entry(member.clone()).or_default();
        account.expire(now);
        let gate = account.gate(key, usize::from(!account.counts(key)), self.limit, holdings);
        let in_burst = account.last_added.is_some_and(|last| now < last + SETTLE);
        match account.leaving.get(key) {
            _ if gate == RemovalDecision::Over => gate,
            Some(_) if gate == RemovalDecision::Majority && account.deselected.contains(key) => gate,
            _ if self.last_list.is_some_and(|last| now < last + SETTLE) => RemovalDecision::Settling,
            Some(departure) if !in_burst || now >= departure.since + LONGEST_SETTLE => RemovalDecision::Open,
            _ => RemovalDecision::Settling,
        }
    }

    pub fn enter(
        &mut self,
        member: &MemberName,
        key: &ObjectKey,
        entry: Entry,
        holdings: Holdings,
        now: Instant,
    ) -> News {
        let account = self.accounts.entry(member.clone()).or_default();
        account.expire(now);
        // The whole member's count, since a sweep is harmless to a tenant that is excused.
        let overall = |account: &Account| account.gate(key, 0, self.limit, Holdings { has_tenants: false, ..holdings });
        let (before, counted) = (overall(account), account.counts(key));
        if !entry.leaving {
            let removed = account.leaving.remove(key).and_then(|it| it.removed).filter(|until| now < *until);
            account.removed.extend(removed.map(|until| (key.clone(), until)));
        } else if !account.leaving.contains_key(key) {
            let departure = Departure { since: now, removed: account.removed.remove(key), stored: None };
            account.leaving.insert(key.clone(), departure);
            account.last_added = Some(now);
        }
        match (counted, account.counts(key)) {
            (false, true) => account.tally.leaving.add(key),
            (true, false) => account.tally.leaving.remove(key),
            _ => {}
        }
        if entry.deselected && account.deselected.insert(key.clone()) {
            account.tally.deselected.add(key);
            account.last_added = Some(now);
        } else if !entry.deselected && account.deselected.remove(key) {
            account.tally.deselected.remove(key);
        }
        let held = match entry.held {
            Some(why) => account.held.insert(key.clone(), why),
            None => account.held.remove(key),
        };
        let stray = match &entry.stray {
            Some(stray) => account.strays.insert(key.clone(), stray.clone()),
            None => account.strays.remove(key),
        };
        let over = Some(overall(account))
            .filter(|gate| ![RemovalDecision::Open, before].contains(gate) && before != RemovalDecision::Over);
        News { over, status: held != entry.held || stray != entry.stray }
    }

    pub fn is_leaving(&self, member: &MemberName, key: &ObjectKey) -> bool {
        self.accounts.get(member).is_some_and(|account| account.leaving.contains_key(key))
    }

    /// To be held from [`Self::unstored`] to [`Self::stored`], so that a member's removals share one write.
    pub fn storing(&mut self, member: &MemberName) -> Arc<tokio::sync::Mutex<()>> {
        self.accounts.entry(member.clone()).or_default().storing.clone()
    }

    /// What the host must store before this copy is removed, if anything, and the leaving copies that it covers.
    pub fn unstored(
        &mut self,
        member: &MemberName,
        key: &ObjectKey,
        now: Instant,
        clock: Time,
    ) -> Option<(RecentRemovals, Vec<ObjectKey>)> {
        let account = self.accounts.get_mut(member)?;
        account.expire(now);
        if account.leaving.get(key)?.stored.is_some_and(|at| now < at + NOTICE) {
            return None;
        }
        let free = account.leaving.keys().filter(|other| *other == key || !account.held.contains_key(other));
        let free: Vec<_> = free.cloned().collect();
        let mut all: Vec<_> = account.removed.iter().map(|(key, until)| (*until - now, key)).collect();
        all.extend(free.iter().map(|key| (WINDOW + NOTICE, key)));
        all.sort_unstable();
        let listed = all.iter().rev().take(RecentRemovals::LISTED).map(|(left, key)| RecentRemoval {
            group: key.kind.group.to_string(),
            kind: key.kind.kind.to_string(),
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            until: clock.after(Duration::from_millis(left.as_millis() as u64)),
        });
        let count = all.len() + account.unlisted.map_or(0, |(count, _)| count);
        Some((RecentRemovals { count: count as u32, objects: listed.collect() }, free))
    }

    /// The host has stored what [`Self::unstored`] returned at `at`.
    pub fn stored(&mut self, member: &MemberName, keys: &[ObjectKey], at: Instant) {
        let Some(account) = self.accounts.get_mut(member) else { return };
        for key in keys {
            account.leaving.get_mut(key).into_iter().for_each(|departure| departure.stored = Some(at));
        }
    }

    /// A copy that was leaving when its write began has been deleted or released. A watch may have told of it already.
    pub fn removed(&mut self, member: &MemberName, key: &ObjectKey, now: Instant) {
        self.accounts.get_mut(member).into_iter().for_each(|account| account.remove(key, now + WINDOW));
    }

    /// The copies that were removed in the last minute, and how many more there were.
    pub fn recent(&mut self, member: &MemberName, now: Instant) -> (Vec<ObjectKey>, usize) {
        let account = self.accounts.entry(member.clone()).or_default();
        account.expire(now);
        (account.removed.keys().cloned().collect(), account.unlisted.map_or(0, |(count, _)| count))
    }

    pub fn leaving(&self, member: &MemberName) -> Vec<ObjectKey> {
        self.accounts.get(member).into_iter().flat_map(|account| account.leaving.keys().cloned()).collect()
    }

    pub fn held(&self, member: &MemberName) -> Option<HeldRemovals> {
        let held = &self.accounts.get(member).filter(|account| !account.held.is_empty())?.held;
        let mut causes = BTreeMap::<_, u32>::new();
        held.values().for_each(|why| *causes.entry(why).or_default() += 1);
        let share = |count| if causes.len() > 1 { format!(" ({count})") } else { String::new() };
        let rule = |as_majority| if as_majority { " for over half of its copies" } else { "" };
        let causes: Vec<_> = causes
            .iter()
            .map(|((cause, as_majority), count)| format!("{cause}{}{}", rule(*as_majority), share(count)))
            .collect();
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

    const ALONE: Holdings = Holdings { copies: 1_000, has_tenants: false };
    const TENANTS: Holdings = Holdings { has_tenants: true, ..ALONE };

    fn key(index: u64) -> ObjectKey {
        ObjectKey::new(GroupKind::new("", "Secret"), "shop", &index.to_string())
    }

    fn leaving() -> Entry {
        Entry { leaving: true, ..Entry::default() }
    }

    #[test]
    fn a_copy_waits_for_its_burst_to_end_but_not_for_ever() {
        let (mut ledger, a, start) = (Ledger::new(100), "a".into(), Instant::now());
        assert_eq!(ledger.gate(&a, &key(0), ALONE, start), RemovalDecision::Settling);
        for index in 0..=10 {
            ledger.enter(&a, &key(index), leaving(), ALONE, start + SETTLE / 2 * index as u32);
        }
        let now = start + LONGEST_SETTLE;
        assert_eq!(
            [ledger.gate(&a, &key(0), ALONE, now), ledger.gate(&a, &key(1), ALONE, now)],
            [RemovalDecision::Open, RemovalDecision::Settling]
        );
        assert_eq!(ledger.gate(&a, &key(10), ALONE, now + SETTLE), RemovalDecision::Open);
    }

    #[test]
    fn a_removal_counts_whether_a_plan_hears_of_it_early_or_late() {
        let (mut ledger, a, now) = (Ledger::new(2), "a".into(), Instant::now());
        ledger.enter(&a, &key(0), leaving(), ALONE, now);
        ledger.enter(&a, &key(0), Entry::default(), ALONE, now);
        ledger.removed(&a, &key(0), now);

        ledger.enter(&a, &key(1), leaving(), ALONE, now);
        ledger.removed(&a, &key(1), now);
        ledger.enter(&a, &key(1), leaving(), ALONE, now);
        ledger.enter(&a, &key(1), Entry::default(), ALONE, now);

        assert_eq!(
            [ledger.gate(&a, &key(2), ALONE, now), ledger.gate(&a, &key(2), ALONE, now + WINDOW)],
            [RemovalDecision::Over, RemovalDecision::Settling]
        );
    }

    #[test]
    fn among_tenants_one_namespace_holds_only_itself_and_several_still_add_up() {
        let (mut ledger, a, now) = (Ledger::new(3), "a".into(), Instant::now());
        let of = |namespace: &str, index| ObjectKey { namespace: namespace.into(), ..key(index) };
        let over = |ledger: &mut Ledger, at| {
            ["big", "small"].map(|namespace| ledger.gate(&a, &of(namespace, 0), TENANTS, at) == RemovalDecision::Over)
        };
        for key in (0..9).map(|index| of("big", index)).chain((0..3).map(|index| of("small", index))) {
            ledger.enter(&a, &key, leaving(), ALONE, now);
        }
        assert_eq!(
            (over(&mut ledger, now), ledger.gate(&a, &of("small", 0), ALONE, now)),
            ([true, false], RemovalDecision::Over)
        );
        ledger.enter(&a, &of("third", 0), leaving(), ALONE, now);
        assert_eq!(over(&mut ledger, now), [true, true]);

        // What no longer counts is no longer excused either.
        (0..5).for_each(|index| ledger.removed(&a, &of("big", index), now));
        (5..9).for_each(|index| _ = ledger.enter(&a, &of("big", index), Entry::default(), ALONE, now));
        ledger.enter(&a, &of("small", 3), leaving(), ALONE, now);
        assert_eq!(over(&mut ledger, now + WINDOW), [false, true]);
    }

    #[test]
    fn removed_copies_count_for_a_minute_and_reprieved_ones_not_at_all() {
        let (mut ledger, a, now) = (Ledger::new(2), "a".into(), Instant::now());
        for index in 0..2 {
            assert_eq!(ledger.enter(&a, &key(index), leaving(), ALONE, now).over, None);
        }
        ledger.removed(&a, &key(0), now);
        assert_eq!(ledger.gate(&a, &key(2), ALONE, now), RemovalDecision::Over);
        assert_eq!(ledger.gate(&"b".into(), &key(2), ALONE, now), RemovalDecision::Settling);
        assert_eq!(ledger.enter(&a, &key(2), leaving(), ALONE, now).over, Some(RemovalDecision::Over));

        ledger.enter(&a, &key(1), Entry::default(), ALONE, now);
        assert_eq!(
            [ledger.gate(&a, &key(2), ALONE, now + SETTLE), ledger.gate(&a, &key(3), ALONE, now)],
            [RemovalDecision::Open, RemovalDecision::Over]
        );
        assert_eq!(ledger.gate(&a, &key(3), ALONE, now + WINDOW), RemovalDecision::Settling);
    }

    #[test]
    fn one_write_covers_a_burst_and_the_next_process_counts_each_copy_of_it_once() {
        for size in [45, RecentRemovals::LISTED as u64 + 45] {
            let (a, now, clock, limit) = ("a".into(), Instant::now(), Time::now(), size as usize + 1);
            let mut ledger = Ledger::new(limit);
            (0..size).for_each(|index| _ = ledger.enter(&a, &key(index), leaving(), ALONE, now));
            let (stored, keys) = ledger.unstored(&a, &key(0), now, clock).unwrap();
            ledger.stored(&a, &keys, now);
            assert!((0..size).all(|index| ledger.unstored(&a, &key(index), now, clock).is_none()));
            assert!(ledger.unstored(&a, &key(1), now + NOTICE, clock).is_some());

            // It was killed before it had removed one of them.
            let (mut next, unfinished) = (Ledger::new(limit), stored.objects[0].key());
            next.restore(&a, || Some(stored), now, clock);
            next.enter(&a, &unfinished, leaving(), ALONE, now);
            next.enter(&a, &key(size), leaving(), ALONE, now);
            let mut gate = |index, after| next.gate(&a, &key(index), ALONE, now + after);
            assert_eq!([gate(size, SETTLE), gate(size + 1, WINDOW)], [RemovalDecision::Open, RemovalDecision::Over]);
            assert_eq!(gate(size + 1, WINDOW + NOTICE), RemovalDecision::Settling);
        }
    }
}
