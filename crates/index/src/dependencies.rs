//! For each dependency: which objects refer to it, in which members, and under which Placements.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{GroupKind, MemberName, ObjectKey, PropagationSpec};
use muster_plan::{input::Hold, placement::PlacementId};

/// A member, the Placement of what refers to the dependency there, whether only its earlier content does, and its hold.
pub type Place = (MemberName, Option<PlacementId>, bool, Option<Hold>);

#[derive(Default)]
pub struct DependencyIndex(BTreeMap<ObjectKey, Uses>);

#[derive(Default)]
struct Uses {
    users: BTreeMap<ObjectKey, usize>,
    places: BTreeMap<Place, usize>,
}

/// Adds to a count, which is dropped at zero. Returns whether the key came or went.
pub fn count<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K, change: isize) -> bool {
    let old = counts.remove(&key).unwrap_or(0);
    let new = old.saturating_add_signed(change);
    counts.extend((new > 0).then_some((key, new)));
    (old == 0) != (new == 0)
}

impl DependencyIndex {
    /// Counts a Propagation in, or with a negative change out. Returns the dependencies whose places changed.
    pub fn add(&mut self, spec: &PropagationSpec, change: isize) -> Vec<ObjectKey> {
        let (user, placement) = (spec.resource.key(), spec.placement.as_ref().map(PlacementId::from));
        let mut changed = Vec::new();
        for dependency in &spec.dependencies {
            let key = dependency.key(&user.namespace);
            let uses = self.0.entry(key.clone()).or_default();
            count(&mut uses.users, user.clone(), change);
            let entries = spec.clusters.iter().filter(|entry| dependency.is_in(&entry.name));
            let moved = entries
                .filter(|entry| {
                    let hold = entry.leaving.as_deref().and_then(Hold::of);
                    count(&mut uses.places, (entry.name.clone(), placement.clone(), dependency.former, hold), change)
                })
                .count();
            if uses.users.is_empty() {
                self.0.remove(&key);
            }
            changed.extend((moved > 0).then_some(key));
        }
        changed
    }

    pub fn places(&self, dependency: &ObjectKey) -> Vec<Place> {
        self.0.get(dependency).into_iter().flat_map(|uses| uses.places.keys().cloned()).collect()
    }

    pub fn users(&self, dependency: &ObjectKey) -> Vec<ObjectKey> {
        self.0.get(dependency).into_iter().flat_map(|uses| uses.users.keys().cloned()).collect()
    }

    pub fn users_of_kind(&self, kind: &GroupKind, namespace: Option<&str>) -> Vec<ObjectKey> {
        let from = self.0.range(ObjectKey::new(kind.clone(), namespace.unwrap_or_default(), "")..);
        let within = from.take_while(|(key, _)| key.kind == *kind && namespace.is_none_or(|it| *it == *key.namespace));
        within.flat_map(|(_, uses)| uses.users.keys().cloned()).collect()
    }

    /// The dependencies of this Placement's objects, or of any Placement's.
    pub fn dependencies(&self, placement: Option<&PlacementId>) -> BTreeSet<ObjectKey> {
        let is_under =
            |uses: &Uses| placement.is_none() || uses.places.keys().any(|(_, other, ..)| other.as_ref() == placement);
        self.0.iter().filter(|(_, uses)| is_under(uses)).map(|(key, _)| key.clone()).collect()
    }
}
