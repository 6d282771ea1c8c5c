//! Reads from the host's caches all that one object's plan is made from.

use std::sync::Arc;

use muster_api::{MemberName, ObjectKey, Presence, Propagation, Time};
use muster_plan::{
    identity::Identity,
    input::{
        Dependent, Input, IntactFields, MemberObservation, Namespace, Overrides, Picks, Placements, Previous, Related,
    },
    member::Member,
    overrides::OverridePolicy,
    placement::{PlacementId, ResolvedPlacement},
    rollout::Staging,
    template::{Bounds, Template},
};
use muster_runtime::informer::CacheStatus;

use super::{
    neighbours::{autoscaling, missing, target_record},
    source::{self, Source},
};
use crate::engine::{Engine, admission::Admission, flaws, kind::Kind, shelf::View};

/// Why an object is not planned now.
#[derive(Debug, PartialEq, Eq)]
pub enum Halt {
    /// Nothing selects it, and muster has no trace of it.
    Unrelated,
    /// A cache is not ready. A sweep follows when it is.
    Unsynced,
    /// It must be tried again shortly.
    Early,
}

pub struct Gathered {
    pub kind: Arc<Kind>,
    pub source: Source,
    pub namespace: Presence<Arc<Namespace>>,
    pub record: Option<Arc<Propagation>>,
    pub members: Arc<[Arc<Member>]>,
    pub overrides: Result<View<OverridePolicy>, Arc<str>>,
    pub staging: Option<Arc<Staging>>,
    /// The dependencies that the host lacks.
    pub missing: Vec<ObjectKey>,
    identity: Arc<Identity>,
    previous: Presence<Arc<ResolvedPlacement>>,
    previous_is_flawed: bool,
    picks: Vec<(PlacementId, Picks)>,
    needs: Vec<Dependent>,
    target: Option<Arc<Propagation>>,
    autoscaler_min: Presence<u32>,
    autoscaler_bounds: Option<Bounds>,
}

pub async fn gather(engine: &Engine, key: &ObjectKey) -> Result<Gathered, Halt> {
    let admission = engine.admission.get();
    if engine.statuses().iter().any(|(_, status)| *status == CacheStatus::Listing)
        || admission.is_some_and(Admission::is_listing)
    {
        return Err(Halt::Unsynced);
    }
    let members = engine.roster.members().ok_or(Halt::Unsynced)?;
    let discovery = engine.kinds.discovery().map_err(|_| Halt::Unsynced)?;
    let record = engine.records.get(key).known().map_err(|_| Halt::Unsynced)?;
    let need = |(member, placement, former, hold): (_, Option<PlacementId>, _, _)| Dependent {
        member,
        former,
        hold,
        placement: placement.and_then(|id| engine.placements.presence(&id).present()),
    };
    let places = engine.records.needs().places(key);
    let needs: Vec<_> = places.into_iter().map(need).collect();
    let bundled = engine.bundles.holding(key).first().and_then(|bundle| bundle.templates.get(key).cloned());
    // An undo can go back to a revision with a template that has since gone, record and all.
    let archived = if record.is_none() { engine.rollouts.holder(key) } else { None };
    let has_trace = || {
        record.is_some() || archived.is_some() || engine.kinds.running(&key.kind).is_some_and(|kind| kind.has_copy(key))
    };
    if needs.is_empty()
        && bundled.is_none()
        && !engine.placements.covers(&key.kind, key.home().unwrap_or_default())
        && !has_trace()
    {
        return Err(Halt::Unrelated);
    }
    let version =
        bundled.as_ref().map(|it| &*it.api_version).or(record.as_ref().map(|it| &*it.spec.resource.api_version));
    let kind = engine.kinds.get(&key.kind, version).await.map_err(|_| Halt::Early)?.ok_or(Halt::Unrelated)?;
    let mut source = source::find(engine, key, &kind, record.as_deref(), &needs)?;
    if source.winner.is_none() && !has_trace() {
        return Err(if matches!(source.template, Presence::Unknown(_)) { Halt::Unsynced } else { Halt::Unrelated });
    }
    let namespace = match key.home().map(|home| (home, engine.namespace(home))) {
        // What a ClusterBundle holds need not have a namespace in the host.
        Some((home, Presence::Absent)) if source.bundle.as_ref().is_some_and(|it| it.key.namespace.is_empty()) => {
            Presence::Present(Arc::new(Namespace::named(home)))
        }
        Some((_, namespace)) => namespace,
        None => Presence::Absent,
    };

    let (winner, template) = (source.winner.clone(), source.template.clone().present());
    let previous = record.as_ref().and_then(|record| record.spec.placement.as_ref()).map(PlacementId::from);
    let previous = previous.or(archived.filter(|_| template.is_none()));
    let previous = previous.map_or(Presence::Absent, |previous| engine.placements.presence(&previous));
    let previous_is_flawed = (previous.clone().present().zip(winner.as_ref())).is_some_and(|(previous, winner)| {
        winner.id != previous.id && flaws::names_unserved_kind(&previous, &discovery)
    });
    let blocked = winner.as_ref().and_then(|winner| flaws::blocks(winner, &key.kind, &discovery));
    if let Some(reason) = blocked.or_else(|| admission.filter(|_| source.placements.is_ok())?.unsynced_reason()) {
        source.placements = Err(reason.into());
    }
    let own = template.as_ref().map(|template| (key, &template.labels));
    let overrides =
        engine.overrides.view(own.into_iter().chain(source.bundle.as_ref().map(|it| (&it.key, &it.labels))));
    let governor = winner.clone().or(previous.clone().present().filter(|_| template.is_none()));
    let staging = match governor.filter(|placement| placement.rules.rollout.is_some()) {
        Some(placement) => Some(engine.rollouts.staging(&placement.id).await.map_err(|_| Halt::Early)?),
        None => None,
    };
    let mut gathered = Gathered {
        staging,
        kind,
        source,
        namespace,
        record,
        members,
        overrides,
        missing: Vec::new(),
        identity: engine.identity.get().ok_or(Halt::Unsynced)?,
        previous,
        previous_is_flawed,
        picks: Vec::new(),
        needs,
        target: None,
        autoscaler_min: Presence::Absent,
        autoscaler_bounds: None,
    };
    let Some((winner, template)) = winner.zip(template) else { return Ok(gathered) };
    gathered.picks.push((winner.id.clone(), engine.records.picks(&winner.id)));
    if winner.rules.dependencies != Some(false) {
        gathered.missing = missing(engine, key, &template).await?;
    }
    if template.count.is_some() {
        let home_labels = gathered.namespace.as_deref().present().map(|namespace| &namespace.labels);
        (gathered.autoscaler_min, gathered.autoscaler_bounds) =
            autoscaling(engine, key, &gathered.source, home_labels).await?;
    }
    gathered.target = target_record(engine, key, &template).await?;
    Ok(gathered)
}

impl Gathered {
    /// The version in which its copies are written.
    pub fn api_version(&self) -> &str {
        self.source.template.as_deref().present().map_or(&self.kind.api_version, |template| &template.api_version)
    }

    /// The same, for a member that may be on another revision.
    pub fn api_version_in(&self, key: &ObjectKey, member: &MemberName) -> &str {
        self.template_in(key, member).map_or(self.api_version(), |template| &template.api_version)
    }

    /// The template that the member's copy is made from.
    pub fn template_in(&self, key: &ObjectKey, member: &MemberName) -> Option<&Template> {
        let pinned = self.staging.as_ref().and_then(|staging| staging.revision_of(member)?.objects.get(key));
        pinned.map(|pinned| &*pinned.template).or(self.source.template.as_deref().present())
    }

    pub fn input<'a>(
        &'a self,
        engine: &'a Engine,
        key: &'a ObjectKey,
        sites: &'a [MemberObservation<'a>],
        intact: &'a [IntactFields],
        now: Time,
    ) -> Input<'a> {
        let placements = self.source.placements.as_ref().map_err(Arc::clone).map(|view| Placements {
            candidates: &view.candidates,
            tenants: self.source.tenants,
            previous: match &self.previous {
                Presence::Present(placement) if self.previous_is_flawed => Previous::Flawed(placement),
                Presence::Present(placement) => Previous::Sound(placement),
                Presence::Absent => Previous::Absent,
                Presence::Unknown(_) => Previous::Unreadable,
            },
            placement_definition: &view.definitions[0],
            cluster_placement_definition: &view.definitions[1],
        });
        let overrides = self.overrides.as_ref().map_err(Arc::clone).map(|view| Overrides {
            candidates: &view.candidates,
            override_definition: &view.definitions[0],
            cluster_override_definition: &view.definitions[1],
        });
        Input {
            key,
            api_version: self.api_version(),
            now,
            own_namespace: &engine.settings.namespace,
            identity: &self.identity,
            removal_delay: engine.settings.removal_delay,
            template: self.source.template.as_deref(),
            holder: self.source.bundle.as_ref().map(|bundle| bundle.holder()),
            definition: self.source.definition(),
            namespace: self.namespace.as_deref(),
            placements,
            overrides,
            staging: self.staging.as_deref(),
            propagation: self.record.as_deref(),
            sites,
            intact,
            related: Related {
                picks: &self.picks,
                target: self.target.as_ref().map(|record| &record.spec),
                autoscaler_min: self.autoscaler_min.clone(),
                autoscaler_bounds: self.autoscaler_bounds,
                dependents: &self.needs,
            },
        }
    }
}
