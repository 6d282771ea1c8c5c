//! One reading of the host, as plain values.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use muster_api::{ObjectKey, PlacementRef, PlacementRollout, Propagation, ResourceRef};
use muster_plan::{
    input::Dependent,
    member::Member,
    overrides::{OverrideId, OverridePolicy},
    placement::ResolvedPlacement,
};

use super::scope::Scope;

#[derive(Default)]
pub struct Survey {
    /// The Placements and ClusterPlacements that could govern the scope.
    pub placements: Vec<Arc<ResolvedPlacement>>,
    /// Those of the scope and of its dependencies.
    pub propagations: Vec<Propagation>,
    /// What the scope's copies refer to.
    pub dependencies: BTreeSet<ObjectKey>,
    /// Where each object is referred to, by the scope or by anything else.
    pub needs: HashMap<ObjectKey, Vec<Dependent>>,
    /// `None` if the user may not read them, as for the next field.
    pub overrides: Option<Vec<Arc<OverridePolicy>>>,
    /// By name.
    pub members: Option<Vec<Arc<Member>>>,
    pub rollouts: Vec<PlacementRollout>,
    /// Every template of the scope and its dependencies, and perhaps others.
    pub templates: Templates,
    /// What is wrong with the Bundles that each Placement takes templates from, which its status says only later.
    pub refusals: Vec<(PlacementRef, String)>,
    /// What is wrong with the Bundle that is the scope.
    pub own_refusal: Option<String>,
    /// The scope's namespace is not in the host.
    pub lacks_namespace: bool,
}

pub type Templates = BTreeMap<ObjectKey, LiveTemplate>;

pub struct LiveTemplate {
    pub resource: ResourceRef,
    /// The Bundle that holds it.
    pub bundle: Option<ObjectKey>,
    /// Each digest that a status may have for it.
    pub digests: Vec<String>,
    /// The digest of its other inputs. `None` if they cannot be read, or it has no Propagation.
    pub inputs: Option<String>,
    /// Those that select it.
    pub overrides: Vec<OverrideId>,
    /// What governs it, or why nothing does.
    pub placement: Result<PlacementRef, String>,
}

impl Survey {
    /// Keeps the Propagations that concern the scope, and notes what they all refer to.
    pub fn keep_propagations(&mut self, scope: &Scope, mut all: Vec<Propagation>) {
        let by_id: HashMap<_, _> = self.placements.iter().map(|it| (it.id.clone(), it.clone())).collect();
        let is_covered = |it: &Propagation| scope.covers_recorded(&it.spec);
        for user @ Propagation { spec, .. } in &all {
            let resolved = spec.placement.as_ref().and_then(|placement| by_id.get(&placement.into()));
            for dependency in &spec.dependencies {
                let (key, former) = (dependency.key(&spec.resource.namespace), dependency.former);
                self.dependencies.extend((is_covered(user) && !former).then(|| key.clone()));
                let entries = spec.clusters.iter().filter(|entry| dependency.is_in(&entry.name));
                let needs = entries.map(|entry| Dependent {
                    member: entry.name.clone(),
                    placement: resolved.cloned(),
                    former,
                    hold: None,
                });
                self.needs.entry(key).or_default().extend(needs);
            }
        }
        all.retain(|it| is_covered(it) || self.dependencies.contains(&it.spec.resource.key()));
        self.propagations = all;
    }
}

/// The reference as it is printed and compared: without the UID of the Placement's CRD.
pub fn without_definition(placement: &PlacementRef) -> PlacementRef {
    PlacementRef { definition: String::new(), ..placement.clone() }
}
