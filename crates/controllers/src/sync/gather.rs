//! Reads from the host's caches all that one object's plan is made from.

use std::sync::Arc;

use muster_api::{GroupKind, ObjectKey, Presence, Propagation, ReplicaMode, Time};
use muster_plan::{
    input::{Definition, Input, Intact, Namespace, Picks, Policies, Previous, Related, Site},
    member::Member,
    policy::{Policy, PolicyId, Subject},
    template::Template,
};
use muster_runtime::{discovery::Served, informer::Standing};

use crate::engine::{Engine, flaws, kind::Kind, policies::View};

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
    pub template: Presence<Arc<Template>>,
    pub namespace: Presence<Arc<Namespace>>,
    pub record: Option<Arc<Propagation>>,
    pub members: Arc<[Arc<Member>]>,
    /// The best of the policies that select it.
    pub winner: Option<Arc<Policy>>,
    pub epoch: u64,
    definition: Option<Arc<str>>,
    policies: Result<View, Arc<str>>,
    previous_is_flawed: bool,
    picks: Vec<(PolicyId, Picks)>,
    target: Option<Arc<Propagation>>,
    autoscaler_min: Presence<u32>,
}

pub async fn gather(engine: &Engine, key: &ObjectKey) -> Result<Gathered, Halt> {
    if engine.standings().iter().any(|(_, standing)| *standing == Standing::Listing) {
        return Err(Halt::Unsynced);
    }
    let members = engine.roster.members().ok_or(Halt::Unsynced)?;
    let discovery = engine.kinds.discovery().map_err(|_| Halt::Unsynced)?;
    let record = engine.records.get(key).known().map_err(|_| Halt::Unsynced)?;
    let recorded_version = record.as_ref().map(|record| &*record.spec.resource.api_version);
    let is_covered = || engine.policies.covers(&key.kind, key.home().unwrap_or_default());
    if record.is_none() && !is_covered() && engine.kinds.running(&key.kind).is_none_or(|kind| !kind.has_copy(key)) {
        return Err(Halt::Unrelated);
    }
    let kind = engine.kinds.get(&key.kind, recorded_version).await.map_err(|_| Halt::Early)?.ok_or(Halt::Unrelated)?;
    let store = kind.templates(&key.namespace);
    let template = kind.template(key);
    if matches!(template, Presence::Unknown(_)) && store.as_ref().is_some_and(|it| it.standing() == Standing::Listing) {
        return Err(Halt::Unsynced);
    }
    // After the template, so that an absence is never paired with the CRD of an earlier list.
    let definition = store.and_then(|store| store.definition());
    let namespace = key.home().map_or(Presence::Absent, |home| engine.namespace(home));

    let present = template.clone().present();
    let previous = record.as_ref().and_then(|record| record.spec.placement.as_ref()).map(PolicyId::from);
    let mut policies = engine.policies.view(key, present.as_ref().map(|it| &it.labels), previous.as_ref());
    let winner = policies.as_ref().ok().zip(present.as_ref()).and_then(|(view, it)| winner(engine, view, key, it));
    let is_unknown = matches!(template, Presence::Unknown(_));
    if record.is_none() && winner.is_none() && !kind.has_copy(key) {
        return Err(if is_unknown { Halt::Unsynced } else { Halt::Unrelated });
    }
    let epoch = policies.as_ref().map_or(u64::MAX, |view| view.epoch);
    let previous = policies.as_ref().ok().and_then(|view| view.previous.clone().present());
    let previous_is_flawed = previous.is_some_and(|previous| {
        winner.as_ref().is_some_and(|winner| winner.id != previous.id)
            && flaws::names_unserved_kind(&previous, &discovery)
    });
    if let Some(reason) = winner.as_ref().and_then(|winner| flaws::blocks(winner, &key.kind, &discovery)) {
        policies = Err(reason.into());
    }
    let counting = winner.iter().filter(|winner| winner.rules.clusters.count.is_some());
    let picks = counting.map(|winner| (winner.id.clone(), engine.records.picks(&winner.id))).collect();
    let is_divided = winner.as_ref().is_some_and(|winner| divides(winner));
    let (target, autoscaler_min) = match &present {
        Some(template) if template.scales.is_some() => (target_record(engine, key, template).await?, Presence::Absent),
        Some(template) if template.count.is_some() && is_divided => (None, autoscaler_min(engine, key).await?),
        _ => (None, Presence::Absent),
    };
    Ok(Gathered {
        kind,
        template,
        namespace,
        record,
        members,
        winner,
        epoch,
        definition,
        policies,
        previous_is_flawed,
        picks,
        target,
        autoscaler_min,
    })
}

fn divides(policy: &Policy) -> bool {
    policy.rules.replicas.mode != ReplicaMode::Duplicate
}

fn winner(engine: &Engine, view: &View, key: &ObjectKey, template: &Template) -> Option<Arc<Policy>> {
    let home = key.home().and_then(|home| engine.namespace(home).present());
    let subject = Subject { key, labels: &template.labels, home_labels: home.as_ref().map(|home| &home.labels) };
    let is_barred = template.barred.is_some() || key.home() == Some(&engine.settings.namespace);
    view.candidates
        .iter()
        .filter(|it| !is_barred && it.selects(subject))
        .min_by(|a, b| a.rank().cmp(&b.rank()))
        .cloned()
}

fn governor(engine: &Engine, key: &ObjectKey, template: &Template) -> Option<Arc<Policy>> {
    winner(engine, &engine.policies.view(key, Some(&template.labels), None).ok()?, key, template)
}

pub fn autoscaler_kind() -> GroupKind {
    GroupKind::new("autoscaling", "HorizontalPodAutoscaler")
}

/// The kind, once its templates in this namespace have been listed. `None` if no policy can select any.
async fn neighbours(engine: &Engine, kind: &GroupKind, namespace: &str) -> Result<Option<Arc<Kind>>, Halt> {
    if !engine.policies.covers(kind, namespace) {
        return Ok(None);
    }
    let kind = engine.kinds.get(kind, None).await.map_err(|_| Halt::Early)?;
    let is_listing =
        kind.as_ref().and_then(|it| it.templates(namespace)).is_some_and(|it| it.standing() == Standing::Listing);
    if is_listing { Err(Halt::Early) } else { Ok(kind) }
}

/// An autoscaler's bounds follow its workload's shares, so it waits for those.
async fn target_record(
    engine: &Engine,
    key: &ObjectKey,
    autoscaler: &Template,
) -> Result<Option<Arc<Propagation>>, Halt> {
    let Some(target) = &autoscaler.scales else { return Ok(None) };
    let target = ObjectKey::new(target.kind.clone(), &key.namespace, &target.name);
    let record = engine.records.get(&target).present();
    let template =
        neighbours(engine, &target.kind, &key.namespace).await?.and_then(|kind| kind.template(&target).present());
    let will_be_divided =
        template.and_then(|it| governor(engine, &target, &it)).is_some_and(|it| divides(&it) && !it.rules.release);
    if record.is_none() && will_be_divided { Err(Halt::Early) } else { Ok(record) }
}

async fn autoscaler_min(engine: &Engine, key: &ObjectKey) -> Result<Presence<u32>, Halt> {
    let Some(kind) = neighbours(engine, &autoscaler_kind(), &key.namespace).await? else { return Ok(Presence::Absent) };
    if let Some(Standing::Failing { reason, .. }) = kind.templates(&key.namespace).map(|store| store.standing()) {
        return Ok(Presence::Unknown(reason));
    }
    let placed = autoscalers_of(&kind, key).filter(|(key, template)| governor(engine, key, template).is_some());
    Ok(placed
        .filter_map(|(_, template)| Some(template.scales.as_ref()?.min))
        .max()
        .map_or(Presence::Absent, Presence::Present))
}

/// The templates of `autoscalers` that target this workload.
pub fn autoscalers_of(autoscalers: &Kind, workload: &ObjectKey) -> impl Iterator<Item = (ObjectKey, Arc<Template>)> {
    autoscalers.watched(&workload.namespace).into_iter().filter(|(_, template)| {
        template.scales.as_ref().is_some_and(|target| target.kind == workload.kind && *target.name == *workload.name)
    })
}

impl Gathered {
    pub fn input<'a>(
        &'a self,
        engine: &'a Engine,
        key: &'a ObjectKey,
        sites: &'a [Site<'a>],
        intact: &'a [Intact],
        now: Time,
    ) -> Input<'a> {
        let policies = self.policies.as_ref().map_err(Arc::clone).map(|view| Policies {
            candidates: &view.candidates,
            previous: match &view.previous {
                Presence::Present(policy) if self.previous_is_flawed => Previous::Flawed(policy),
                Presence::Present(policy) => Previous::Sound(policy),
                Presence::Absent => Previous::Absent,
                Presence::Unknown(_) => Previous::Unreadable,
            },
            placement_definition: &view.definitions[0],
            cluster_placement_definition: &view.definitions[1],
        });
        Input {
            key,
            api_version: &self.kind.api_version,
            now,
            own_namespace: &engine.settings.namespace,
            removal_delay: engine.settings.removal_delay,
            template: self.template.as_deref(),
            definition: match (&self.kind.served, &self.definition) {
                (Served::No, _) => Definition::Gone,
                (_, Some(uid)) => Definition::Custom(uid),
                (_, None) => Definition::BuiltIn,
            },
            namespace: self.namespace.as_deref(),
            policies,
            record: self.record.as_deref(),
            sites,
            intact,
            related: Related {
                picks: &self.picks,
                target: self.target.as_ref().map(|record| &record.spec),
                autoscaler_min: self.autoscaler_min.clone(),
            },
        }
    }
}
