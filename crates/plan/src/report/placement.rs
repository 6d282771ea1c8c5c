//! A Placement's status, added up from its objects'.

use std::collections::HashSet;

use muster_api::{
    Condition, CopyFailure, CopyState, MemberName, ObjectKey, Phase, PlacementStatus, PropagationStatus, ResourceRef,
    RolloutSummary, Time,
};

use super::{Unmet, and_others, condition, joined, note_unmatched, remark};
use crate::placement::ResolvedPlacement;

const LISTED_FAILURES: usize = 10;

/// Something wrong with a Placement itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    /// Something cannot be read or written for now.
    pub fn frozen(message: impl ToString) -> Self {
        Self { reason: "Frozen", message: message.to_string() }
    }
}

/// Give it the objects in a stable order, since the first in trouble are the ones that it names.
#[derive(Default)]
pub struct Tally {
    status: PlacementStatus,
    clusters: HashSet<MemberName>,
    synced: UnmetObjects,
    ready: UnmetObjects,
    host_runs: Option<String>,
    missing: Option<String>,
    unknown_members: Vec<String>,
    unmatched: Vec<String>,
}

#[derive(Default)]
struct UnmetObjects {
    count: usize,
    /// With whether it passes by itself.
    first: Option<(bool, Unmet)>,
}

impl UnmetObjects {
    fn note(&mut self, key: &ObjectKey, condition: Option<&Condition>) {
        let Some(condition) = condition.filter(|condition| !condition.holds()) else { return };
        self.count += 1;
        let passing =
            ["Pending", "Progressing", "RollingOut", "Moving", "Removing"].contains(&condition.reason.as_str());
        if self.first.as_ref().is_none_or(|(first_passing, _)| *first_passing && !passing) {
            self.first = Some((passing, (condition.reason.clone(), format!("{key}: {}", condition.message))));
        }
    }

    fn summary(self) -> Option<Unmet> {
        let (_, (reason, message)) = self.first?;
        Some((reason, message + &and_others(self.count - 1, "object")))
    }
}

impl Tally {
    /// An object that the Placement governs.
    pub fn governs(&mut self, key: &ObjectKey, api_version: &str, status: &PropagationStatus) {
        self.status.objects += 1;
        if let Some(missing) = status.conditions.get(Condition::DEPENDENCIES_MISSING) {
            self.missing.get_or_insert_with(|| format!("{key}: {}", missing.message));
        }
        self.ready.note(key, status.conditions.get(Condition::READY));
        for copy in status.clusters.iter().filter(|copy| !matches!(copy.state, CopyState::Removing | CopyState::Held)) {
            self.clusters.insert(copy.name.clone());
            self.status.copies += 1;
            self.status.ready_copies += u32::from(copy.state.is_ready());
        }
        self.governed(key, api_version, status);
    }

    /// An object that the Placement governed until it was deleted, and whose copies are not all gone.
    pub fn governed(&mut self, key: &ObjectKey, api_version: &str, status: &PropagationStatus) {
        self.synced.note(key, status.conditions.get(Condition::SYNCED));
        let room = LISTED_FAILURES - self.status.failures.len();
        let failures = status.clusters.iter().filter(|copy| copy.state.is_trouble()).take(room);
        self.status.failures.extend(failures.map(|copy| CopyFailure {
            resource: ResourceRef::new(api_version, key),
            cluster: copy.name.clone(),
            state: copy.state,
            message: copy.message.clone(),
        }));
    }

    /// An object that it selects, but another governs.
    pub fn outranked(&mut self) {
        self.status.outranked += 1;
    }

    /// A workload whose status this field manager writes in the host.
    pub fn runs_in_host(&mut self, key: &ObjectKey, writer: &str) {
        self.host_runs.get_or_insert_with(|| {
            format!(
                "the host runs {key} too, since {writer} writes its status; put workloads in a Bundle, or use a hub"
            )
        });
    }

    /// The names in it that no member has, and whatever else in it matches nothing.
    pub fn unmatched(&mut self, unknown_members: Vec<String>, others: Vec<String>) {
        (self.unknown_members, self.unmatched) = (unknown_members, others);
    }

    pub fn finish(
        self,
        placement: &ResolvedPlacement,
        problems: &[Problem],
        rollout: Option<RolloutSummary>,
        now: Time,
    ) -> PlacementStatus {
        let mut status = self.status;
        let invalid = problems.first().map(|first| {
            let messages: Vec<_> = problems.iter().map(|problem| problem.message.as_str()).collect();
            (first.reason.to_owned(), messages.join("; "))
        });
        let rolling = rollout
            .as_ref()
            .filter(|it| it.phase != Phase::Complete)
            .map(|it| (it.phase.to_string(), it.message.clone()));
        let idle = (status.objects == 0).then(|| match status.outranked {
            0 if placement.into_namespaces.is_some() => {
                ("NoObjects".to_owned(), "it selects no object, or intoNamespaces matches no namespace".to_owned())
            }
            0 => ("NoObjects".to_owned(), "it selects no object".to_owned()),
            _ => ("NoObjects".to_owned(), "another Placement governs every object that it selects".to_owned()),
        });
        let mut conditions = placement.status.as_ref().map(|stored| stored.conditions.clone()).unwrap_or_default();
        let generation = placement.generation;
        let unready = invalid.clone().or(rolling).or(self.ready.summary()).or(idle);
        conditions.set(condition(Condition::SYNCED, invalid.or(self.synced.summary()), generation, now));
        conditions.set(condition(Condition::READY, unready, generation, now));
        remark(&mut conditions, Condition::HOST_RUNS_WORKLOADS, "OrdinaryHost", self.host_runs, generation, now);
        remark(&mut conditions, Condition::DEPENDENCIES_MISSING, "NotInHost", self.missing, generation, now);
        remark(
            &mut conditions,
            Condition::CLUSTERS_MISSING,
            "NotAMember",
            joined(&self.unknown_members),
            generation,
            now,
        );
        note_unmatched(&mut conditions, &self.unmatched, generation, now);
        status.conditions = conditions;
        PlacementStatus { observed_generation: generation, clusters: self.clusters.len() as u32, rollout, ..status }
    }
}
