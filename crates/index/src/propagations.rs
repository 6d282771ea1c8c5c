//! The host's Propagations, and what they say together.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use muster_api::{Displacement, GroupKind, MemberName, ObjectKey, Presence, Propagation, PropagationSpec};
use muster_plan::{
    input::Picks, into_namespaces::is_original, kinds::kind_rules, member::Member, placement::PlacementId,
    removal::RemovalLimit,
};
use muster_runtime::informer::Name;
use parking_lot::RwLock;

use crate::{
    cache::Cache,
    dependencies::{DependencyIndex, count},
};

#[derive(Default)]
pub struct PropagationIndex {
    /// For each Placement: how many of its workloads (`true`) and other objects each member has.
    by_placement: HashMap<PlacementId, BTreeMap<(bool, MemberName), usize>>,
    by_member: BTreeMap<MemberName, usize>,
    /// How many Propagations name each Placement in their `dependsOn`.
    prerequisites: BTreeMap<PlacementId, usize>,
    /// For each namespace: the objects whose replicas are divided (`true`), and those whose replicas are duplicated.
    workloads: HashMap<Arc<str>, BTreeMap<(bool, ObjectKey), usize>>,
    /// For each original: the templates that were last made from it.
    pub(crate) by_original: HashMap<ObjectKey, BTreeMap<ObjectKey, usize>>,
    pub dependencies: DependencyIndex,
}

impl PropagationIndex {
    /// Returns the dependencies and the Placements whose sets of members changed.
    pub fn update(
        &mut self,
        old: Option<&Propagation>,
        new: Option<&Propagation>,
    ) -> (Vec<ObjectKey>, Vec<PlacementId>) {
        let (mut dependencies, mut placements) = (Vec::new(), Vec::new());
        for (propagation, change) in new.map(|new| (new, 1)).into_iter().chain(old.map(|old| (old, -1))) {
            placements.extend(self.add(&propagation.spec, change));
            self.add_workload(&propagation.spec, change);
            self.add_original(&propagation.spec, change);
            propagation.spec.depends_on.iter().for_each(|it| _ = count(&mut self.prerequisites, it.into(), change));
            dependencies.extend(self.dependencies.add(&propagation.spec, change));
        }
        (dependencies, placements)
    }

    fn add_original(&mut self, spec: &PropagationSpec, change: isize) {
        let Some(original) = spec.source.as_ref().map(|source| source.key()).filter(is_original) else { return };
        let templates = self.by_original.entry(original.clone()).or_default();
        count(templates, spec.resource.key(), change);
        if templates.is_empty() {
            self.by_original.remove(&original);
        }
    }

    fn add_workload(&mut self, spec: &PropagationSpec, change: isize) {
        let Some(replicas) = spec.replicas else { return };
        let key = spec.resource.key();
        let namespace = key.namespace.clone();
        let workloads = self.workloads.entry(namespace.clone()).or_default();
        count(workloads, (replicas.divided, key), change);
        if workloads.is_empty() {
            self.workloads.remove(&namespace);
        }
    }

    fn add(&mut self, spec: &PropagationSpec, change: isize) -> Option<PlacementId> {
        let placement = PlacementId::from(spec.placement.as_ref()?);
        let is_workload = spec.replicas.is_some() || kind_rules(&spec.resource.key().kind).pod_spec.is_some();
        let counts = self.by_placement.entry(placement.clone()).or_default();
        let before = counts.len();
        for entry in spec.clusters.iter().filter(|entry| {
            // A drained member at zero replicas, and one whose Job has finished, are only remembered.
            let is_drained = entry.displaced == Some(Displacement::Drain) && entry.replicas == Some(0);
            entry.leaving.is_some() || !(is_drained || entry.outcome.is_some())
        }) {
            // A finished hook follows the workloads, and must not be taken for one of them.
            count(counts, (is_workload && entry.outcome.is_none(), entry.name.clone()), change);
            count(&mut self.by_member, entry.name.clone(), change);
        }
        let after = counts.len();
        if after == 0 {
            self.by_placement.remove(&placement);
        }
        (before != after).then_some(placement)
    }
}

pub struct Propagations<'a> {
    pub(crate) cache: &'a dyn Cache<Propagation>,
    pub(crate) index: &'a RwLock<PropagationIndex>,
}

impl Propagations<'_> {
    pub fn get(&self, key: &ObjectKey) -> Presence<Arc<Propagation>> {
        match self.cache.get(&Name::new("", &key.propagation_name())) {
            Presence::Present(it) if it.spec.resource.key() != *key => {
                Presence::Unknown("its Propagation names another object".into())
            }
            presence => presence,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Arc<Propagation>> + use<> {
        self.cache.list(None).into_iter().map(|(_, propagation)| propagation)
    }

    /// The objects that refer to this one.
    pub fn dependents(&self, dependency: &ObjectKey) -> Vec<ObjectKey> {
        self.index.read().dependencies.users(dependency)
    }

    /// The objects that refer to any of this kind, in one namespace or in all.
    pub fn dependents_of_kind(&self, kind: &GroupKind, namespace: Option<&str>) -> Vec<ObjectKey> {
        self.index.read().dependencies.users_of_kind(kind, namespace)
    }

    /// The dependencies of this Placement's objects, or of any Placement's.
    pub fn dependencies(&self, placement: Option<&PlacementId>) -> BTreeSet<ObjectKey> {
        self.index.read().dependencies.dependencies(placement)
    }

    /// Whether some workload of the namespace is divided.
    pub fn divides_in(&self, namespace: &str) -> bool {
        let index = self.index.read();
        index.workloads.get(namespace).and_then(BTreeMap::last_key_value).is_some_and(|((divided, _), _)| *divided)
    }

    /// The objects of the namespace whose replicas have been spread.
    pub fn workloads_in(&self, namespace: &str) -> Vec<ObjectKey> {
        let index = self.index.read();
        index.workloads.get(namespace).into_iter().flat_map(BTreeMap::keys).map(|(_, key)| key.clone()).collect()
    }

    /// Whether some Propagation has copies that this Placement placed.
    pub fn names_placement(&self, placement: &PlacementId) -> bool {
        self.index.read().by_placement.contains_key(placement)
    }

    pub fn is_prerequisite(&self, placement: &PlacementId) -> bool {
        self.index.read().prerequisites.contains_key(placement)
    }

    /// What the member's removals are held against.
    pub fn removal_limit(&self, member: &Member, removal_limit: usize) -> RemovalLimit {
        let copies = self.index.read().by_member.get(&member.name).copied().unwrap_or(0);
        RemovalLimit { removal_limit, copies, has_tenants: member.spec.impersonate.is_some() }
    }

    /// Where the Placement's objects are.
    pub fn picks(&self, placement: &PlacementId) -> Picks {
        let mut picks = Picks::default();
        for (is_workload, member) in self.index.read().by_placement.get(placement).into_iter().flat_map(BTreeMap::keys)
        {
            (if *is_workload { &mut picks.workloads } else { &mut picks.others }).insert(member.clone());
        }
        picks
    }
}
