//! All that one object's plan is made from, read from the caches at one moment.

use std::sync::Arc;

use muster_api::{Labels, MemberName, ObjectKey, Presence, Propagation, PropagationStatus, Time};
use muster_plan::{
    autoscaler::Bounds,
    identity::Identity,
    input::{
        Dependent, Input, IntactFields, MemberObservation, Namespace, Overrides, Picks, Placements, Previous, Related,
    },
    inputs_digest::Inputs,
    member::Member,
    output::Plan,
    overrides::OverridePolicy,
    placement::{PlacementId, ResolvedPlacement, Subject},
    rollout::Staging,
    template::Template,
};

use crate::{
    index::Index,
    kind::KindInfo,
    live_revision::hook_revision,
    missing::Missing,
    observe::CachedMember,
    policy_cache::Candidates,
    related::Guarded,
    source::TemplateSource,
    state::IndexSettings,
    validation::{blocks, names_unserved_kind},
};

pub struct Snapshot {
    pub key: ObjectKey,
    pub kind: Arc<KindInfo>,
    pub source: TemplateSource,
    pub namespace: Presence<Arc<Namespace>>,
    pub propagation: Option<Arc<Propagation>>,
    pub members: Arc<[Arc<Member>]>,
    pub staging: Option<Arc<Staging>>,
    /// The dependencies that the host lacks.
    pub missing: Vec<ObjectKey>,
    /// For a disruption budget: the workloads that it selects, if any of them is divided.
    pub guarded: Guarded,
    /// For a hook: the digest of what its Placement places now, if all of that can be read.
    pub revision: Option<muster_plan::rollout::HookRevision>,
    /// In the order of `members`.
    cached: Vec<CachedMember>,
    overrides: Result<Candidates<OverridePolicy>, Arc<str>>,
    identity: Arc<Identity>,
    /// The Placement that the Propagation names.
    previous: Presence<Arc<ResolvedPlacement>>,
    previous_is_flawed: bool,
    orphans: bool,
    picks: Vec<(PlacementId, Picks)>,
    dependents: Vec<Dependent>,
    target: Option<Arc<Propagation>>,
    target_placement: Option<Arc<ResolvedPlacement>>,
    autoscaler: Presence<Bounds>,
    autoscaler_bounds: Option<Bounds>,
}

impl Index<'_> {
    /// `None` if nothing selects the object, and muster has no trace of it.
    pub fn snapshot(&self, key: &ObjectKey) -> Result<Option<Snapshot>, Missing> {
        if self.is_listing_host() {
            return Err(Missing::Unsynced);
        }
        let members = self.members().ok_or(Missing::Unsynced)?;
        let discovery = self.discovery().map_err(|_| Missing::Unsynced)?;
        let propagation = self.propagations.get(key).known().map_err(|_| Missing::Unsynced)?;
        let (mut dependents, bundled) = (self.dependents(key), self.bundles.template(key));
        // An undo can go back to a revision with a template that has since gone, Propagation and all.
        let archived = if propagation.is_none() { self.rollouts.holder(key) } else { None };
        let has_trace =
            || propagation.is_some() || archived.is_some() || self.kind(&key.kind).is_some_and(|it| it.has_copy(key));
        let may_be_selected =
            || self.placements.covers(&key.kind, key.home().unwrap_or_default()) || !self.originals_of(key).is_empty();
        if dependents.is_empty() && bundled.is_none() && !may_be_selected() && !has_trace() {
            return Ok(None);
        }
        let stored = propagation.as_ref().map(|it| &it.spec);
        let version = bundled.as_ref().map(|it| &*it.api_version).or(stored.map(|it| &*it.resource.api_version));
        let Some(kind) = self.require_kind(&key.kind, version)? else { return Ok(None) };
        let Some(mut source) = self.source(key, &*kind, propagation.as_deref(), &dependents)? else { return Ok(None) };
        if source.winner.is_none() && !has_trace() {
            return if matches!(source.template, Presence::Unknown(_)) { Err(Missing::Unsynced) } else { Ok(None) };
        }
        if source.original.is_some() {
            // A team must not take another's object to further members, or keep it, by referring to it.
            dependents.clear();
        }
        let namespace = match key.home().map(|home| (home, self.namespace(home))) {
            // What a ClusterBundle holds need not have a namespace in the host.
            Some((home, Presence::Absent)) if source.bundle.as_ref().is_some_and(|it| it.key.namespace.is_empty()) => {
                Presence::Present(Arc::new(Namespace::named(home)))
            }
            Some((_, namespace)) => namespace,
            None => Presence::Absent,
        };

        let (winner, template) = (source.winner.clone(), source.template.clone().present());
        let previous = stored.and_then(|it| it.placement.as_ref()).map(PlacementId::from);
        let previous = previous.or(archived.filter(|_| template.is_none()));
        let previous = previous.map_or(Presence::Absent, |previous| self.placements.get(&previous));
        let previous_is_flawed = (previous.clone().present().zip(winner.as_ref()))
            .is_some_and(|(previous, winner)| winner.id != previous.id && names_unserved_kind(&previous, &discovery));
        let blocked = winner
            .as_ref()
            .and_then(|winner| blocks(winner, &key.kind, &discovery))
            .or_else(|| self.rules_problem(&key.kind));
        if let Some(reason) = blocked.or_else(|| source.placements.as_ref().ok().and_then(|_| self.admission_problem()))
        {
            source.placements = Err(reason.into());
        }
        let own = template.as_ref().map(|template| (key, &template.labels));
        let overrides = self.overrides.candidates(own.into_iter().chain(source.holder().map(|it| (it.key, it.labels))));
        let governing = winner.clone().or(previous.clone().present().filter(|_| template.is_none()));
        let staged = governing.filter(|placement| placement.rules.rollout.is_some());
        let mut snapshot = Snapshot {
            key: key.clone(),
            kind: kind.info().clone(),
            staging: staged.map(|placement| self.rollouts.staging(&placement.id)).transpose()?,
            identity: self.identity().ok_or(Missing::Unsynced)?,
            source,
            namespace,
            propagation,
            members,
            overrides,
            previous,
            previous_is_flawed,
            orphans: self.state.host().indexes.orphaning.read().contains(key),
            dependents,
            missing: Vec::new(),
            cached: Vec::new(),
            picks: Vec::new(),
            target: None,
            guarded: Ok(Vec::new()),
            target_placement: None,
            autoscaler: Presence::Absent,
            revision: None,
            autoscaler_bounds: None,
        };
        if let Some((winner, template)) = winner.zip(template) {
            snapshot.picks.push((winner.id.clone(), self.propagations.picks(&winner.id)));
            if winner.rules.dependencies != Some(false) {
                snapshot.missing = self.missing_dependencies(key, &template)?;
            }
            if template.count.is_some() {
                (snapshot.autoscaler, snapshot.autoscaler_bounds) =
                    self.autoscaling(key, &snapshot.source, snapshot.home_labels())?;
            }
            snapshot.target = self.scale_target(key, &template)?;
            let spreading = snapshot.target.as_ref().and_then(|it| it.spec.placement.as_ref());
            snapshot.target_placement = spreading.and_then(|it| self.placements.get(&it.into()).present());
            if template.is_hook(&key.kind) {
                snapshot.revision = hook_revision(self, &winner)?;
            }
        }
        snapshot.guarded = self.guarded(key, &snapshot.source, snapshot.home_labels())?;
        snapshot.cached = self.observe(key, &*kind, &snapshot.source, &snapshot.members)?;
        Ok(Some(snapshot))
    }

    fn dependents(&self, key: &ObjectKey) -> Vec<Dependent> {
        let places = self.propagations.index.read().dependencies.places(key);
        let dependents = places.into_iter().map(|(member, placement, former, hold)| Dependent {
            member,
            former,
            hold,
            placement: placement.and_then(|id| self.placements.get(&id).present()),
        });
        dependents.collect()
    }
}

impl Snapshot {
    /// The version in which its copies are written.
    pub fn api_version(&self) -> &str {
        self.source.template.as_deref().present().map_or(&self.kind.api_version, |template| &template.api_version)
    }

    /// The template that the member's copy is made from, which may be a revision's.
    pub fn template_in(&self, member: &MemberName) -> Option<&Template> {
        let pinned = self.staging.as_ref().and_then(|staging| staging.revision_of(member)?.objects.get(&self.key));
        pinned.map(|pinned| &*pinned.template).or(self.source.template.as_deref().present())
    }

    /// Empty without a template. The one in `last` stays for as long as it stands for the same.
    pub fn template_digest(&self, last: Option<&PropagationStatus>) -> String {
        let Some(template) = self.source.template.as_deref().present() else { return String::new() };
        let stored = last.map(|it| &it.template_digest).filter(|stored| template.has_digest(stored));
        stored.cloned().unwrap_or_else(|| template.digest())
    }

    /// Whether it is a workload with a placed autoscaler, whose plan reads this one's sizes and rules.
    pub fn has_autoscaler(&self) -> bool {
        matches!(self.autoscaler, Presence::Present(_))
    }

    pub fn home_labels(&self) -> Option<&Labels> {
        self.namespace.as_deref().present().map(|namespace| &namespace.labels)
    }

    /// Drops what it holds for each member.
    pub fn forget_members(&mut self) {
        (self.members, self.cached, self.picks, self.dependents) = Default::default();
    }

    /// The member's place in `members`.
    pub fn position(&self, member: &MemberName) -> Option<usize> {
        self.members.binary_search_by(|it| it.name.cmp(member)).ok()
    }

    /// What the caches show in each member. `last` is the status that was last reported. The caller adds what only it
    /// knows: its writes and its removal budget.
    pub fn observations<'a>(&'a self, last: Option<&'a PropagationStatus>) -> Vec<MemberObservation<'a>> {
        let members = self.members.iter().zip(&self.cached);
        members
            .map(|(member, cached)| cached.observation(member, last.and_then(|it| it.cluster(&member.name))))
            .collect()
    }

    pub fn input<'a>(
        &'a self,
        settings: &'a IndexSettings,
        observations: &'a [MemberObservation<'a>],
        intact: &'a [IntactFields],
        now: Time,
    ) -> Input<'a> {
        let placements = self.source.placements.as_ref().map_err(Arc::clone).map(|candidates| Placements {
            candidates: &candidates.policies,
            tenants: self.source.tenants,
            previous: match &self.previous {
                Presence::Present(placement) if self.previous_is_flawed => Previous::Flawed(placement),
                Presence::Present(placement) => Previous::Sound(placement),
                Presence::Absent => Previous::Absent,
                Presence::Unknown(_) => Previous::Unreadable,
            },
            placement_definition: &candidates.crds[0],
            cluster_placement_definition: &candidates.crds[1],
        });
        let overrides = self.overrides.as_ref().map_err(Arc::clone).map(|candidates| Overrides {
            candidates: &candidates.policies,
            override_definition: &candidates.crds[0],
            cluster_override_definition: &candidates.crds[1],
        });
        Input {
            key: &self.key,
            api_version: self.api_version(),
            now,
            own_namespace: &settings.namespace,
            identity: &self.identity,
            removal_delay: settings.removal_delay,
            template: self.source.template.as_deref(),
            holder: self.source.holder(),
            definition: self.source.crd(),
            custom: self.kind.custom.as_ref(),
            namespace: self.namespace.as_deref(),
            placements,
            overrides,
            staging: self.staging.as_deref(),
            propagation: self.propagation.as_deref(),
            members: observations,
            intact,
            related: Related {
                picks: &self.picks,
                target: self.target.as_ref().map(|propagation| &propagation.spec),
                guarded: self.guarded.as_deref().map_err(Arc::clone),
                target_rules: self.target_placement.as_ref().map(|it| &it.rules.replicas),
                autoscaler: self.autoscaler.clone(),
                autoscaler_bounds: self.autoscaler_bounds,
                orphans: self.orphans,
                revision: self.revision.as_ref(),
                dependents: &self.dependents,
            },
        }
    }

    /// A digest of what the plan was made from, apart from the template. `propagation` is as it now is.
    pub fn inputs_digest(&self, plan: &Plan, propagation: Option<&Propagation>) -> Option<String> {
        let brought = self.dependents.iter().flat_map(|dependent| &dependent.placement);
        let mut placements = self.source.placements.as_ref().ok()?.policies.iter().chain(brought);
        let labels = &self.source.template.as_deref().present()?.labels;
        let inputs = Inputs {
            template: Subject { key: &self.key, labels, home_labels: self.home_labels() },
            holder: self.source.holder(),
            placement: placements.find(|placement| Some(&placement.id) == plan.placement.as_ref())?,
            overrides: &self.overrides.as_ref().ok()?.policies,
            members: &self.members,
            dependents: &self.dependents,
            propagation: &propagation?.spec,
        };
        Some(inputs.digest())
    }
}
