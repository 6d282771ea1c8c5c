//! A plan, reduced to what the statuses and the next plan need of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    sync::Arc,
};

use muster_api::{
    ClusterStatus, CopyState, GroupKind, MemberName, ObjectKey, Presence, Propagation, PropagationStatus, Time,
};
use muster_index::Snapshot;
use muster_plan::{
    copy::ManagedCopy,
    dns,
    fleet_status::Spread,
    order::{position::Position, turn::Wait},
    output::{OverrideOutcome, Plan, Step, Verdict},
    overrides::OverrideId,
    placement::PlacementId,
    report::{Basis, propagation_status},
};

pub struct Report {
    pub verdict: Verdict,
    pub api_version: Arc<str>,
    /// The UID of the template that was planned.
    pub template: Box<str>,
    /// That template's wave or hook, which the digests in `status` leave out.
    pub position: Position,
    /// The Placement that governs it, or else the one that last did.
    pub placement: Option<PlacementId>,
    pub outranked: Box<[PlacementId]>,
    pub governed: bool,
    /// It is placed only because other objects refer to it.
    pub implied: bool,
    /// It has a second source.
    pub contested: bool,
    pub overrides: Box<[OverrideOutcome]>,
    /// The Placements' epoch when it was planned. `None` if they could not be read.
    pub epoch: Option<u64>,
    /// The Placement whose revisions it was planned with, and the signature of which member is on which.
    pub staging: Option<(PlacementId, u64)>,
    pub status: PropagationStatus,
    /// In the order of `status.clusters`.
    pub copies: Box<[CopyReport]>,
    pub spread: Spread,
    /// Writes for it are queued or running.
    pub writing: bool,
}

/// These fields mean what they do in a [`Step`].
pub struct CopyReport {
    pub copy: Option<Arc<ManagedCopy>>,
    pub current: bool,
    pub counted: bool,
    pub serves: bool,
    pub departs: bool,
    pub behind: bool,
    pub provisional: bool,
    pub unlisted: bool,
    pub arriving: bool,
    pub wait: Option<Box<Wait>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PolicyKey {
    Placement(PlacementId),
    Override(OverrideId),
}

impl Report {
    /// `propagation` is as it now is, and `last` the status that was last reported.
    pub fn new(
        snapshot: &Snapshot,
        plan: Plan,
        propagation: Option<&Propagation>,
        last: Option<&PropagationStatus>,
        dns: Presence<&dns::Problem>,
        now: Time,
    ) -> Self {
        let (source, conflict) = (&snapshot.source, snapshot.source.conflict());
        let template = source.template.as_deref().present();
        let basis = Basis {
            digest: &snapshot.template_digest(last),
            inputs: &snapshot.inputs_digest(&plan, propagation).unwrap_or_default(),
            generation: propagation.and_then(|it| it.metadata.generation).unwrap_or_default(),
            previous: last,
            conflict: conflict.as_deref(),
            missing: &snapshot.missing,
            dns,
            now,
        };
        let expected = || source.winner.as_ref().map(|winner| winner.id.clone());
        let former = || propagation?.spec.placement.as_ref().map(PlacementId::from);
        let copy = |step: Step| {
            let arriving = step.is_arriving();
            let Step { copy, current, counted, serves, departs, behind, provisional, unlisted, wait, .. } = step;
            CopyReport { copy, current, counted, serves, departs, behind, provisional, unlisted, arriving, wait }
        };
        Self {
            status: propagation_status(&plan, basis),
            api_version: snapshot.api_version().into(),
            template: template.map(|template| template.uid.clone()).unwrap_or_default(),
            position: template.map(|template| template.position).unwrap_or_default(),
            governed: plan.placement.is_some(),
            placement: plan.placement.or_else(expected).or_else(former),
            outranked: plan.outranked.into_iter().chain(source.rivals.iter().map(|(_, it)| it.clone())).collect(),
            implied: plan.propagation.as_ref().is_some_and(|spec| spec.implied),
            contested: conflict.is_some(),
            overrides: plan.overrides.into(),
            epoch: source.placements.as_ref().ok().map(|candidates| candidates.epoch),
            staging: snapshot.staging.as_ref().map(|it| (it.placement.clone(), it.signature)),
            spread: match plan.propagation.and_then(|spec| spec.replicas).is_some_and(|it| it.divided) {
                _ if plan.unplaced > 0 => Spread::PartlyDivided { unplaced: plan.unplaced },
                true => Spread::Divided,
                false if snapshot.guarded.as_ref().is_ok_and(|guarded| !guarded.is_empty()) => Spread::Divided,
                false => Spread::Duplicated,
            },
            // Not from the steps' own iterator, which would reuse their far larger allocation.
            copies: { plan.steps }.drain(..).map(copy).collect(),
            verdict: plan.verdict,
            writing: false,
        }
    }

    pub fn copy(&self, member: &MemberName) -> Option<&CopyReport> {
        self.copies.get(self.status.clusters.binary_search_by(|copy| copy.name.cmp(member)).ok()?)
    }

    /// Whether it knows of the Placements' changes up to `epoch`. One that is frozen for want of them does not wait.
    pub fn is_as_of(&self, epoch: u64) -> bool {
        self.epoch.is_none_or(|own| own >= epoch)
    }

    /// Whether the plan will be another once a member has been heard from.
    pub fn awaits_a_member(&self) -> bool {
        self.verdict == Verdict::Waiting || self.copies.iter().any(|copy| copy.provisional)
    }

    /// Whether a Placement has placed it, and each copy is as it should be or only waits for its pods.
    pub fn is_at_rest(&self) -> bool {
        let is_written = |it: &ClusterStatus| it.state.is_ready() || it.state == CopyState::Applied;
        (self.verdict == Verdict::Placed && self.governed && !self.implied)
            && !self.awaits_a_member()
            && self.status.clusters.iter().all(is_written)
    }

    /// The Placement that governs it, and the Overrides that select it.
    fn policies(&self) -> impl Iterator<Item = PolicyKey> {
        let overrides = self.overrides.iter().map(|outcome| PolicyKey::Override(outcome.id.clone()));
        self.placement.clone().map(PolicyKey::Placement).into_iter().chain(overrides)
    }

    /// The Placements and Overrides whose status it has a part in.
    pub fn audience(&self) -> impl Iterator<Item = PolicyKey> {
        self.policies().chain(self.outranked.iter().cloned().map(PolicyKey::Placement))
    }
}

/// An entry for each object that is selected, has a Propagation or has a copy, from when it is first planned.
#[derive(Default)]
pub struct ObjectReports {
    reports: BTreeMap<ObjectKey, Option<Arc<Report>>>,
    by_policy: HashMap<PolicyKey, BTreeSet<ObjectKey>>,
    /// How many reports have each policy in their audience.
    audiences: HashMap<PolicyKey, usize>,
}

impl ObjectReports {
    pub fn get(&self, key: &ObjectKey) -> Option<Arc<Report>> {
        self.reports.get(key)?.clone()
    }

    pub fn all(&self) -> impl Iterator<Item = (&ObjectKey, &Arc<Report>)> {
        self.reports.iter().filter_map(|(key, report)| Some((key, report.as_ref()?)))
    }

    pub fn keys(&self) -> Vec<ObjectKey> {
        self.reports.keys().cloned().collect()
    }

    /// Those of a kind, in one namespace or in all.
    pub fn keys_of<'a>(&'a self, kind: &'a GroupKind, namespace: Option<&'a str>) -> impl Iterator<Item = ObjectKey> {
        let within = move |key: &&ObjectKey| key.kind == *kind && namespace.is_none_or(|it| *it == *key.namespace);
        let first = ObjectKey::new(kind.clone(), namespace.unwrap_or_default(), "");
        self.reports.range(first..).map(|(key, _)| key).take_while(within).cloned()
    }

    /// The objects that a Placement governs or last governed, or that an Override selects.
    pub fn keys_under(&self, policy: &PolicyKey) -> Vec<ObjectKey> {
        self.by_policy.get(policy).into_iter().flatten().cloned().collect()
    }

    /// How many objects have a part in its status, with those on which a Placement is outranked.
    pub fn count_audience(&self, policy: &PolicyKey) -> usize {
        self.audiences.get(policy).copied().unwrap_or_default()
    }

    pub fn under(&self, policy: &PolicyKey) -> Vec<(ObjectKey, Arc<Report>)> {
        self.keys_under(policy).into_iter().filter_map(|key| self.get(&key).map(|report| (key, report))).collect()
    }

    pub(super) fn track(&mut self, key: &ObjectKey) {
        self.reports.entry(key.clone()).or_default();
    }

    pub(super) fn insert(&mut self, key: &ObjectKey, report: Arc<Report>) -> Option<Arc<Report>> {
        let old = self.reports.insert(key.clone(), Some(report.clone())).flatten();
        if !old.iter().flat_map(|old| old.policies()).eq(report.policies())
            || old.as_ref().is_none_or(|old| old.outranked != report.outranked)
        {
            self.unlink(key, old.as_deref());
            report.policies().for_each(|policy| _ = self.by_policy.entry(policy).or_default().insert(key.clone()));
            report.audience().for_each(|policy| *self.audiences.entry(policy).or_default() += 1);
        }
        old
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) -> Option<Arc<Report>> {
        let old = self.reports.remove(key)?;
        self.unlink(key, old.as_deref());
        old
    }

    fn unlink(&mut self, key: &ObjectKey, report: Option<&Report>) {
        for policy in report.into_iter().flat_map(Report::policies) {
            if self.by_policy.get_mut(&policy).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.by_policy.remove(&policy);
            }
        }
        for policy in report.into_iter().flat_map(Report::audience) {
            if let Entry::Occupied(mut count) = self.audiences.entry(policy) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Report {
        pub fn blank() -> Self {
            Self {
                verdict: Verdict::Placed,
                api_version: "v1".into(),
                template: Box::default(),
                position: Position::default(),
                placement: None,
                outranked: Box::default(),
                governed: true,
                implied: false,
                contested: false,
                overrides: Box::default(),
                epoch: None,
                staging: None,
                status: PropagationStatus::default(),
                copies: Box::default(),
                spread: Spread::Duplicated,
                writing: false,
            }
        }
    }

    fn id(name: &str) -> PlacementId {
        PlacementId { namespace: "shop".into(), name: name.into() }
    }

    fn report(governs: &str, outranked: &[&str]) -> Arc<Report> {
        let outranked = outranked.iter().copied().map(id).collect();
        Arc::new(Report { placement: Some(id(governs)), outranked, ..Report::blank() })
    }

    #[test]
    fn a_placement_counts_the_objects_on_which_it_is_outranked() {
        let [web, db] = ["web", "db"].map(|name| ObjectKey::new(GroupKind::new("", "ConfigMap"), "shop", name));
        let counts = |reports: &ObjectReports| {
            ["high", "low"].map(|name| reports.count_audience(&PolicyKey::Placement(id(name))))
        };
        let mut reports = ObjectReports::default();
        reports.insert(&web, report("high", &[]));
        reports.insert(&db, report("high", &["low"]));
        assert_eq!(counts(&reports), [2, 1]);
        reports.insert(&web, report("high", &["low"]));
        reports.insert(&web, report("high", &["low"]));
        assert_eq!(counts(&reports), [2, 2]);
        reports.insert(&db, report("low", &[]));
        assert_eq!(counts(&reports), [1, 2]);
        reports.remove(&web);
        reports.remove(&db);
        assert!(reports.audiences.is_empty());
    }
}
