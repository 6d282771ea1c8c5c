//! What is remembered of each object between plans. All of it can be worked out again after a restart.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use muster_api::{CopyState, GroupKind, MemberName, ObjectKey, PropagationStatus, Time};
use muster_plan::{
    copy::ManagedCopy,
    fleet_status::Spread,
    input::{ExistingObject, IntactFields},
    output::{OverrideOutcome, Verdict},
    placement::PlacementId,
};
use muster_runtime::deliverer::Priority;
use tokio::time::Instant;

use super::board::Reportable;

/// One for each object that is selected, recorded, or has a copy somewhere.
#[derive(Default)]
pub struct Memos {
    memos: BTreeMap<ObjectKey, Memo>,
    /// The objects that each Placement governs or last governed, and that each Override selects.
    filed: HashMap<Reportable, BTreeSet<ObjectKey>>,
}

#[derive(Default)]
pub struct Memo {
    pub report: Option<Arc<Report>>,
    pub intact: Vec<IntactFields>,
    /// Empty at rest.
    pub notes: Notes,
    /// The priority of an action that had to wait for a running one.
    pub owed: Option<Priority>,
    /// A change of it had to wait for a list. It goes first in the sweep that follows.
    pub held_up: bool,
    /// Since when it has waited for other objects to be written first.
    pub waiting_since: Option<Instant>,
    /// Since when the stored status may be behind the report.
    pub dirty_since: Option<Instant>,
    /// How many status writes in a row found the object still on its way.
    pub progress_writes: u8,
}

pub type Notes = BTreeMap<MemberName, Note>;

/// The outcome of the last plan.
pub struct Report {
    pub verdict: Verdict,
    pub api_version: Arc<str>,
    /// The UID of the template that was planned.
    pub template: Box<str>,
    /// The policy that governs it, or else the one that last did.
    pub placement: Option<PlacementId>,
    pub outranked: Box<[PlacementId]>,
    pub governed: bool,
    /// It is placed only because other objects refer to it.
    pub implied: bool,
    /// It has a second source.
    pub contested: bool,
    pub overrides: Box<[OverrideOutcome]>,
    /// The policies' epoch when it was planned.
    pub epoch: u64,
    /// The signature of the members' revisions that it was planned with.
    pub staging: Option<u64>,
    pub status: PropagationStatus,
    /// In the order of `status.clusters`.
    pub copies: Box<[Sighting]>,
    pub spread: Spread,
    /// Writes for it are queued or running.
    pub writing: bool,
}

pub struct Sighting {
    pub copy: Option<Arc<ManagedCopy>>,
    pub current: bool,
    pub counted: bool,
    pub serves: bool,
    pub behind: bool,
    pub provisional: bool,
}

/// What writing to one member has shown.
#[derive(Clone, Default)]
pub struct Note {
    pub existing: ExistingObject,
    pub failure: Option<Failure>,
    /// A write got no answer, and until then it may still be carried out.
    pub unsure_until: Option<Instant>,
    pub starved_since: Option<Time>,
    pub fight: Option<Fight>,
    /// The data that deleting the copy would destroy, until a plan has recorded that.
    pub holds: Option<Arc<str>>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Failure {
    /// A digest of what was tried.
    pub attempt: u64,
    pub state: CopyState,
    pub message: String,
}

/// Repairs of one copy that did not last.
#[derive(Clone, Copy)]
pub struct Fight {
    rounds: u32,
    repaired: Instant,
    /// The copy has drifted again since.
    pub lost: bool,
}

impl Fight {
    /// Repairs that are made at once, before the other writer is taken for a rival.
    const PATIENT_ROUNDS: u32 = 5;
    /// A repair that lasts this long ends the fight.
    const PEACE: Duration = Duration::from_secs(30);
    const LONGEST_PAUSE: Duration = Duration::from_secs(60);

    pub fn after_repair(earlier: Option<Self>, now: Instant) -> Self {
        Self { rounds: earlier.map_or(1, |fight| fight.rounds.saturating_add(1)), repaired: now, lost: false }
    }

    pub fn is_over(self, now: Instant) -> bool {
        !self.lost && now >= self.repaired + Self::PEACE
    }

    /// When the next repair may be made, if there is a rival.
    pub fn next_repair(self) -> Option<Instant> {
        let doublings = self.rounds.checked_sub(Self::PATIENT_ROUNDS)?.min(8);
        Some(self.repaired + Duration::from_secs(2 << doublings).min(Self::LONGEST_PAUSE))
    }
}

impl Note {
    /// Drops what has run out, and says whether anything is left.
    pub fn age(&mut self, now: Instant) -> bool {
        self.unsure_until.take_if(|until| *until <= now);
        self.fight.take_if(|fight| fight.is_over(now));
        let Self { existing, failure, unsure_until, starved_since, fight, holds } = self;
        !matches!(existing, ExistingObject::Unchecked)
            || failure.is_some()
            || unsure_until.is_some()
            || starved_since.is_some()
            || fight.is_some()
            || holds.is_some()
    }
}

impl Memos {
    pub fn get(&self, key: &ObjectKey) -> Option<&Memo> {
        self.memos.get(key)
    }

    pub fn get_mut(&mut self, key: &ObjectKey) -> Option<&mut Memo> {
        self.memos.get_mut(key)
    }

    pub fn entry(&mut self, key: &ObjectKey) -> &mut Memo {
        self.memos.entry(key.clone()).or_default()
    }

    pub fn report(&self, key: &ObjectKey) -> Option<Arc<Report>> {
        self.memos.get(key)?.report.clone()
    }

    pub fn reports(&self) -> Vec<Arc<Report>> {
        self.memos.values().filter_map(|memo| memo.report.clone()).collect()
    }

    /// Returns the report that it replaces.
    pub fn set_report(&mut self, key: &ObjectKey, report: Arc<Report>) -> Option<Arc<Report>> {
        let old = self.entry(key).report.replace(report.clone());
        if !old.iter().flat_map(|old| old.files()).eq(report.files()) {
            self.unfile(key, old.as_deref());
            report.files().for_each(|file| _ = self.filed.entry(file).or_default().insert(key.clone()));
        }
        old
    }

    /// Returns its last report.
    pub fn remove(&mut self, key: &ObjectKey) -> Option<Arc<Report>> {
        let old = self.memos.remove(key)?.report;
        self.unfile(key, old.as_deref());
        old
    }

    fn unfile(&mut self, key: &ObjectKey, report: Option<&Report>) {
        for file in report.into_iter().flat_map(Report::files) {
            if self.filed.get_mut(&file).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.filed.remove(&file);
            }
        }
    }

    pub fn keys(&self) -> Vec<ObjectKey> {
        self.memos.keys().cloned().collect()
    }

    /// Those of a kind in one namespace, or with an empty name in all.
    pub fn keys_in<'a>(&'a self, kind: &'a GroupKind, namespace: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        let within =
            move |key: &&ObjectKey| key.kind == *kind && (namespace.is_empty() || &*key.namespace == namespace);
        self.memos.range(ObjectKey::new(kind.clone(), namespace, "")..).map(|(key, _)| key).take_while(within)
    }

    pub fn under<'a>(&'a self, placement: &Reportable) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
        self.filed.get(placement).into_iter().flatten()
    }
}

impl Report {
    pub fn sighting(&self, member: &MemberName) -> Option<&Sighting> {
        self.copies.get(self.status.clusters.binary_search_by(|copy| copy.name.cmp(member)).ok()?)
    }

    fn files(&self) -> impl Iterator<Item = Reportable> {
        let overrides = self.overrides.iter().map(|outcome| Reportable::Override(outcome.id.clone()));
        self.placement.clone().map(Reportable::ResolvedPlacement).into_iter().chain(overrides)
    }

    /// The policies whose status it has a part in.
    pub fn audience(&self) -> impl Iterator<Item = Reportable> {
        self.files().chain(self.outranked.iter().cloned().map(Reportable::ResolvedPlacement))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_repairs_are_immediate_and_then_the_pauses_double_up_to_a_minute() {
        let now = Instant::now();
        let fights =
            std::iter::successors(Some(Fight::after_repair(None, now)), |f| Some(Fight::after_repair(Some(*f), now)));
        let pauses: Vec<_> =
            fights.take(11).map(|fight| fight.next_repair().map_or(0, |at| (at - now).as_secs())).collect();
        assert_eq!(pauses, [0, 0, 0, 0, 2, 4, 8, 16, 32, 60, 60]);
    }

    #[test]
    fn a_fight_ends_only_when_a_repair_lasts() {
        let (now, later) = (Instant::now(), Instant::now() + Fight::PEACE);
        assert!(Fight::after_repair(None, now).is_over(later));
        assert!(!Fight { lost: true, ..Fight::after_repair(None, now) }.is_over(later));
    }
}
