//! What would become of the members if some manifests were applied to the host.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, future::join_all, stream};
use muster_api::{
    CopyState, GROUP, GroupKind, Interner, MemberCluster, MemberName, ObjectKey, Phase, ResourceRef, Time,
};
use muster_client::{Client, discovery::Discovery};
use muster_index::Index;
use muster_plan::{
    kinds::kind_rules,
    member::Member,
    output::{Step, Verdict},
    placement::PlacementId,
    rollout::{closed_window, stage_of},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    built_in::built_in_kinds,
    deletion,
    effect::{self, Effect, ShownManifest},
    error::PreviewError,
    order::{Order, endless_wait},
    proposal::{Proposal, Proposed},
    reach::reach_members,
    reasons::{self, MemberReason},
    scope::Scope,
    simulated_write::{CopyAction, DataFate},
    simulation::{SimulatedObject, Simulation},
    state::{Planned, PreviewSettings, PreviewState, Rollouts, discover},
    warning::{Reason, Warning},
};

const AT_ONCE: usize = 8;

/// What someone is about to do in the host.
pub enum Intent {
    Apply(Vec<Proposed>),
    Delete(Vec<Proposed>),
    /// Resume these members.
    Resume(Vec<MemberCluster>),
    /// Apply these to an empty host, whose members are these clusters.
    Begin(Vec<Proposed>, BTreeMap<MemberName, Client>),
}

#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub objects: Vec<ObjectForecast>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectForecast {
    pub resource: ResourceRef,
    /// The Placement or ClusterPlacement that would govern it.
    pub placement: Option<String>,
    /// Its wave, in words, if that Placement has waves or hooks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<String>,
    /// What must be ready in a member before that Placement changes anything there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// Why it would not simply be placed.
    pub reason: Option<String>,
    pub clusters: Vec<CopyForecast>,
    pub rejected: Vec<MemberReason>,
    pub unplaced_replicas: u32,
    /// What its Placement asks cannot be done.
    #[serde(skip)]
    pub refused: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyForecast {
    pub name: MemberName,
    pub action: CopyAction,
    /// What it would run in the end.
    pub replicas: Option<u32>,
    pub previous_replicas: Option<u32>,
    /// What would be applied, with a Secret's values hidden. An object's copies that are alike share it.
    pub manifest: Option<ShownManifest>,
    pub reason: Arc<str>,
    /// The stage of the rollout in which the change would arrive, if it is staged.
    pub stage: Option<Box<str>>,
    /// When that stage's window opens, in words, if it is closed now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Box<str>>,
    /// Running pods would be replaced.
    pub restarts: bool,
    /// It would wait for `muster approve --removals`.
    pub held: bool,
    /// The claims, volumes or snapshots that would be kept although the member gives the object or its replicas up.
    pub keeps: Option<Box<str>>,
    /// It should change and would not yet, as `reason` says.
    pub waits: bool,
    /// The copy cannot be made, or the member would refuse it.
    pub fails: bool,
    /// The member could not be read, so `replicas` is what muster last reported.
    pub unknown: bool,
    /// For an update or adoption, the member's object before and after, with a Secret's values hidden.
    #[serde(skip)]
    pub states: Option<Box<(Value, Value)>>,
}

impl CopyForecast {
    pub fn may_change(&self) -> bool {
        self.unknown || !matches!(self.action, CopyAction::None | CopyAction::Conflict)
    }
}

/// Without a host, the manifests are all that there is, and every member in them is ready and empty. `namespace` is for
/// those that name none.
pub async fn forecast(
    host: Option<&Client>,
    settings: PreviewSettings,
    namespace: &str,
    intent: Intent,
) -> Result<Forecast, PreviewError> {
    let served = match host {
        Some(host) => discover(host).await?,
        None => built_in_kinds().into_iter().fold(Discovery::default(), Discovery::with),
    };
    let mut given = BTreeMap::new();
    let (deletes, manifests, resumed) = match intent {
        Intent::Begin(manifests, members) => {
            given = members;
            (false, manifests, Vec::new())
        }
        Intent::Apply(manifests) => (false, manifests, Vec::new()),
        Intent::Delete(manifests) => (true, manifests, Vec::new()),
        Intent::Resume(members) => (false, Vec::new(), members),
    };
    let mut proposal = Proposal::read(manifests, &served, namespace, host.is_none())?;
    match host {
        Some(_) if deletes => {}
        Some(host) => proposal.admit(host).await?,
        None if proposal.items.keys().any(|key| key.kind.is(GROUP, "MemberCluster")) => {}
        None => {
            let words = "the files have no MemberCluster, so there is nowhere to place anything; add the members, as \
                         `kubectl get memberclusters -o yaml` prints them";
            return Err(PreviewError::Refused(words.into()));
        }
    }
    let mut state = PreviewState::read(host, &settings, proposal.discovery.clone()).await?;
    if !deletes {
        proposal.insert_into(&mut state).await?;
    }
    // A resumed member gets the revision that it is on, and not the end of a rollout.
    let rollouts = if resumed.is_empty() { Rollouts::Finished } else { Rollouts::AsTheyStand };
    for mut member in resumed {
        (member.spec.suspend, member.spec.leave) = (false, None);
        let name = member.metadata.name.as_deref().unwrap_or_default();
        state.memory.insert(&ObjectKey::new(GroupKind::new(GROUP, "MemberCluster"), "", name), &json!(member));
    }
    proposal.forget_objects();
    let mut warnings = std::mem::take(&mut proposal.warnings);
    // Before a deletion, which takes a Bundle's templates out of the index.
    let scope = Scope::of(&state.index(), &proposal);
    if deletes {
        warnings.extend(deletion::remove_from(&mut state, proposal.items.keys()).await?);
    }
    let unreachable = reach_members(&mut state, &settings, given).await?;
    warnings.extend(unreachable.into_iter().map(|words| Reason::Unknown.says(words)));

    let keys = scope.keys(&mut state, &mut warnings).await?;
    let mut simulation = Simulation::run(state, settings.removal_limit, rollouts, keys, |key| scope.holds(key)).await;
    warnings.extend(simulation.warnings.iter().map(|words| Reason::Unknown.says(words.clone())));
    warnings.extend(scope.unmatched(&simulation).into_iter().map(|words| Reason::Unmatched.says(words)));
    let staged = simulation.objects.values().filter(|it| it.writes.values().any(|write| write.staged));
    let staged: BTreeSet<_> =
        staged.filter_map(|it| Some(&it.planned.as_ref()?.snapshot.staging.as_ref()?.placement)).collect();
    let stalls = staged.into_iter().filter_map(|placement| stalled(&simulation.state.index(), placement));
    warnings.extend(stalls.map(|words| Reason::RolloutStopped.says(words)));
    let mut shown = Vec::from_iter(std::mem::take(&mut simulation.objects));
    shown.retain(|(key, simulated)| rollouts == Rollouts::AsTheyStand || scope.shows(key, simulated));
    let order = Order::of(&simulation.state.index(), shown.iter().filter_map(|(_, it)| it.planned.as_ref()));
    shown.sort_by_cached_key(|(key, it)| order.rank(key, it.planned.as_ref()));
    // Each is dropped once it has been described.
    let objects = stream::iter(shown).map(async |(key, mut it)| {
        simulation.complete(&key, &mut it);
        object(&simulation.state, &proposal, &order, &key, &it).await
    });
    let described: Vec<_> = objects.buffered(AT_ONCE).collect().await;
    let mut objects = Vec::new();
    for (object, remarks) in described.into_iter().flatten() {
        warnings.extend(remarks);
        objects.push(object);
    }
    Ok(Forecast { objects, warnings })
}

/// Why the members may never reach the end state of this Placement's rollout.
fn stalled(index: &Index, placement: &PlacementId) -> Option<String> {
    let state = &index.rollouts.get(placement).present()?.spec;
    match state.phase {
        _ if state.paused => Some(format!("{placement}: its rollout is paused until `muster rollout resume`")),
        Phase::Halted | Phase::RolledBack => Some(format!(
            "{placement}: its last rollout is {}, so it takes a new revision or `muster rollout resume` to get there",
            state.phase
        )),
        _ => None,
    }
}

/// With the warnings that it gives rise to.
async fn object(
    state: &PreviewState,
    proposal: &Proposal,
    order: &Order,
    key: &ObjectKey,
    simulated: &SimulatedObject,
) -> Option<(ObjectForecast, Vec<Warning>)> {
    let Some(planned) = &simulated.planned else {
        let (api_version, barred) = proposal.describe(key).or_else(|| {
            let template = state.index().bundles.template(key)?;
            Some((template.api_version.to_string(), template.barred))
        })?;
        let (resource, reason) = (ResourceRef::new(&api_version, key), Some(reasons::unselected(barred)));
        let object = ObjectForecast { resource, reason, ..ObjectForecast::default() };
        return (!simulated.is_abandoned).then_some((object, Vec::new()));
    };
    let manifests = manifests(simulated, &state.index().settings.federation);
    let copies =
        planned.snapshot.members.iter().map(|it| copy(state, key, simulated, planned, it, manifests.get(&it.name)));
    let mut clusters = Vec::from_iter(join_all(copies).await.into_iter().flatten());
    clusters.shrink_to_fit();
    let mut reasons = Interner::default();
    clusters.iter_mut().for_each(|copy| reasons.share(&mut copy.reason));
    let placement = planned.plan.placement.as_ref().and_then(|id| state.index().placements.get(id).present());
    let object = ObjectForecast {
        resource: ResourceRef::new(planned.snapshot.api_version(), key),
        placement: planned.plan.placement.as_ref().map(ToString::to_string),
        wave: order.position(key, planned).map(|it| it.to_string()),
        depends_on: placement.iter().flat_map(|it| it.prerequisites()).map(|it| it.to_string()).collect(),
        reason: reasons::verdict(&planned.plan),
        clusters,
        rejected: reasons::rejected(&planned.plan),
        unplaced_replicas: planned.plan.unplaced,
        refused: matches!(planned.plan.verdict, Verdict::Refused(_)),
    };
    let missing =
        planned.snapshot.missing.iter().map(|it| format!("it refers to {} {}, which is missing", it.kind, it.name));
    let losses = simulated.writes.iter().filter_map(|(member, write)| match write.data.as_ref()? {
        DataFate::Kept(_) => None,
        DataFate::Destroyed(data) => Some(format!("in {member}, this destroys {data}")),
        DataFate::Unknown(why) => Some(format!("in {member}, cannot tell whether this destroys a claim: {why}")),
    });
    let about = |reason: Reason| move |words| reason.says(format!("{key}: {words}"));
    let remarks = (missing.map(about(Reason::MissingDependency)))
        .chain(planned.snapshot.source.conflict().map(about(Reason::Duplicate)))
        .chain(losses.map(about(Reason::DataLoss)));
    Some((object, remarks.collect()))
}

/// What would be applied in each member.
fn manifests<'a>(simulated: &'a SimulatedObject, federation: &str) -> BTreeMap<&'a MemberName, ShownManifest> {
    let (mut all, mut distinct) = (BTreeMap::new(), Vec::new());
    for (member, desired) in simulated.writes.iter().filter_map(|(member, it)| Some((member, it.desired.as_ref()?))) {
        let at = distinct.iter().position(|(other, _)| *other == desired).unwrap_or_else(|| {
            distinct.push((desired, ShownManifest::new(desired, federation)));
            distinct.len() - 1
        });
        all.insert(member, distinct[at].1.clone());
    }
    all
}

async fn copy(
    state: &PreviewState,
    key: &ObjectKey,
    simulated: &SimulatedObject,
    planned: &Planned,
    member: &Member,
    manifest: Option<&ShownManifest>,
) -> Option<CopyForecast> {
    let name = &member.name;
    let (step, write) = (planned.plan.step(name), simulated.writes.get(name));
    let replicas = step.and_then(|step| step.status.replicas);
    let mut copy = CopyForecast {
        name: name.clone(),
        action: CopyAction::None,
        previous_replicas: replicas,
        manifest: None,
        reason: reasons::chosen(&state.index(), planned, member).into(),
        stage: None,
        window: None,
        restarts: false,
        held: false,
        keeps: None,
        waits: false,
        fails: false,
        unknown: false,
        states: None,
        replicas,
    };
    let Some(write) = write else {
        let Step { status, current, .. } = step?;
        match planned.observed(name) {
            Err(why) => {
                let reports = simulated.stored.as_ref().and_then(|propagation| propagation.status.as_ref());
                let last = reports.and_then(|reports| reports.clusters.iter().find(|it| it.name == *name));
                let last = last.map(|it| format!("; muster last reported it {}", it.state)).unwrap_or_default();
                // A member that is down has a warning of its own.
                let why = if member.is_ready() { format!(": {why}") } else { String::new() };
                (copy.unknown, copy.reason) =
                    (true, format!("{}; the member cannot be read{why}{last}", copy.reason).into());
            }
            Ok(_) => {
                copy.fails = status.state == CopyState::Failed && !current;
                let is_stalled =
                    matches!(status.state, CopyState::Pending | CopyState::Suspended | CopyState::Removing);
                copy.waits = is_stalled && !current;
                copy.action = if status.state == CopyState::Conflict { CopyAction::Conflict } else { CopyAction::None };
                if planned.plan.rejected.iter().any(|(member, _)| member == name) {
                    let entry = planned.plan.propagation.as_ref().and_then(|propagation| propagation.cluster(name));
                    let leaving = entry.and_then(|entry| entry.leaving.as_ref());
                    let holds = leaving.map(|leaving| &*leaving.holds).filter(|holds| !holds.is_empty());
                    copy.keeps = holds.or(kind_rules(&key.kind).is_data.then_some("its data")).map(Into::into);
                }
                if !status.message.is_empty() && !current {
                    copy.reason = status.message.as_str().into();
                }
            }
        }
        return Some(copy);
    };
    let governing = planned.plan.placement.as_ref().and_then(|id| state.index().placements.get(id).present());
    if let Some(wait) = governing.filter(|_| write.takes_turn).and_then(|it| endless_wait(&state.index(), &it, member))
    {
        let replicas = write.replicas_before;
        return Some(CopyForecast {
            waits: true,
            reason: wait.to_string().into(),
            replicas,
            previous_replicas: replicas,
            ..copy
        });
    }
    (copy.action, copy.held, copy.previous_replicas) = (write.action, write.held, write.replicas_before);
    let staging = planned.snapshot.staging.as_ref().filter(|_| write.staged);
    let placement = staging.and_then(|staging| state.index().placements.get(&staging.placement).present());
    // A rollout ends with the last of its Placement's objects, so their deletion is not staged.
    let placement = placement.filter(|it| !state.index().selection(it).templates.is_empty());
    if let Some(rules) = placement.as_ref().and_then(|it| it.rules.rollout.as_ref()) {
        let stage = stage_of(rules, name, &member.labels);
        copy.window = rules
            .stages
            .iter()
            .find(|it| it.name == stage)
            .and_then(|it| closed_window(it, Time::now()))
            .map(Into::into);
        copy.stage = Some(stage.into());
    }
    if !write.message.is_empty() {
        copy.reason = write.message.as_str().into();
    }
    if let Some(DataFate::Kept(data)) = &write.data {
        copy.keeps = Some(data.as_str().into());
    }
    match (&write.desired, write.action) {
        (None, CopyAction::Release) => copy.replicas = if write.stopped { Some(0) } else { write.replicas_before },
        (None, _) => copy.replicas = None,
        (Some(desired), action) => {
            copy.manifest = manifest.cloned();
            if action != CopyAction::Create {
                let Effect { states, restarts, trouble } = effect::effect(state, member, key, desired, write).await;
                (copy.states, copy.restarts, copy.fails) = (states.map(Box::new), restarts, trouble.is_some());
                copy.reason = trouble.map_or(copy.reason, Into::into);
            }
        }
    }
    Some(copy)
}
