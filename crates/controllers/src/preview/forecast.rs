//! What would become of the members if some manifests were applied to the host.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, future::join_all, stream};
use muster_api::{CopyState, GROUP, GroupKind, MemberName, ObjectKey, Phase, ResourceRef};
use muster_client::{Client, discovery::Discovery};
use muster_plan::{
    bundle::is_bundle, kinds::kind_rules, member::Member, output::Step, placement::PlacementId, rollout::stage_of,
};
use serde::Serialize;
use serde_json::Value;

use super::{
    PreviewError,
    built_in::built_in_kinds,
    effect::{self, Effect},
    proposal::{Proposal, Proposed},
    reach,
    reasons::{self, MemberReason},
    rehearsal::{Course, DataFate, Rehearsal},
    stage::{Look, Stage, discover},
};
use crate::{
    Settings,
    engine::{Engine, flaws, shelf::id_of},
    sync::{selection::selection, sweep, unmatched},
};

const AT_ONCE: usize = 8;

#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub objects: Vec<ObjectForecast>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectForecast {
    pub resource: ResourceRef,
    /// The Placement or ClusterPlacement that would govern it.
    pub placement: Option<String>,
    /// Why it would not simply be placed.
    pub reason: Option<String>,
    pub clusters: Vec<CopyForecast>,
    pub rejected: Vec<MemberReason>,
    pub unplaced_replicas: u32,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyForecast {
    pub name: MemberName,
    pub action: Change,
    /// What it would run in the end.
    pub replicas: Option<u32>,
    pub previous_replicas: Option<u32>,
    /// What would be applied, with a Secret's values hidden.
    pub manifest: Option<Value>,
    pub reason: String,
    /// The stage of the rollout in which the change would arrive, if it is staged.
    pub stage: Option<String>,
    /// Running pods would be replaced.
    pub restarts: bool,
    /// It would wait for `muster approve --removals`.
    pub held: bool,
    /// The claims, volumes or snapshots that would be kept although the member gives the object or its replicas up.
    pub keeps: Option<String>,
    /// It should change and would not yet, as `reason` says.
    pub waits: bool,
    /// The copy cannot be made, or the member would refuse it.
    pub fails: bool,
    /// The member could not be read, so `replicas` is what muster last reported.
    pub unknown: bool,
    /// For an update or adoption, the member's object before and after, with a Secret's values hidden.
    #[serde(skip)]
    pub states: Option<(Value, Value)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Change {
    Create,
    Update,
    Adopt,
    Conflict,
    Remove,
    Release,
    None,
}

impl CopyForecast {
    pub fn may_change(&self) -> bool {
        self.unknown || !matches!(self.action, Change::None | Change::Conflict)
    }
}

/// Without a host, the manifests are all that there is, and every member in them is ready and empty. `namespace` is for
/// those that name none.
pub async fn forecast(
    host: Option<&Client>,
    settings: Settings,
    namespace: &str,
    manifests: Vec<Proposed>,
) -> Result<Forecast, PreviewError> {
    let served = match host {
        Some(host) => discover(host).await?,
        None => built_in_kinds().into_iter().fold(Discovery::default(), Discovery::with),
    };
    let mut proposal = Proposal::read(manifests, &served, namespace, host.is_none())?;
    match host {
        Some(host) => proposal.admit(host).await?,
        None if proposal.items.keys().any(|key| key.kind.is(GROUP, "MemberCluster")) => {}
        None => {
            let words = "the files have no MemberCluster, so there is nowhere to place anything; add the members, as \
                         `kubectl get memberclusters -o yaml` prints them";
            return Err(PreviewError::Refused(words.into()));
        }
    }
    let host = host.cloned().unwrap_or_else(Client::detached);
    let settings = Settings { removal_delay: Default::default(), ..settings };
    let stage = Stage::set(&host, settings, proposal.discovery.clone(), &proposal.definitions()).await?;
    let stage = Stage { past_rollouts: true, ..stage };
    proposal.lay(&stage).await?;
    let mut warnings = std::mem::take(&mut proposal.warnings);
    warnings.extend(reach::members(&stage.engine).await?);

    let scope = Scope::of(&stage.engine, &proposal);
    let keys = scope.keys(&stage, &mut warnings).await?;
    let rehearsal = Rehearsal::run(&stage, keys, |key| scope.holds(key)).await;
    warnings.extend(rehearsal.warnings.iter().cloned());
    warnings.extend(scope.unmatched(&stage.engine, &rehearsal));
    let staged = rehearsal.courses.values().filter(|course| course.writes.values().any(|write| write.staged));
    let staged: BTreeSet<_> =
        staged.filter_map(|it| Some(&it.look.as_ref()?.gathered.staging.as_ref()?.placement)).collect();
    warnings.extend(staged.into_iter().filter_map(|placement| stalled(&stage.engine, placement)));
    let courses = rehearsal.courses.iter().filter(|(key, course)| scope.shows(key, course));
    let objects = stream::iter(courses).map(|(key, course)| object(&stage, &scope, key, course));
    let described: Vec<_> = objects.buffered(AT_ONCE).collect().await;
    let mut objects = Vec::new();
    for (object, remarks) in described.into_iter().flatten() {
        warnings.extend(remarks);
        objects.push(object);
    }
    Ok(Forecast { objects, warnings })
}

/// Why the members may never reach the end state of this policy's rollout.
fn stalled(engine: &Engine, placement: &PlacementId) -> Option<String> {
    let state = &engine.rollouts.get(placement).present()?.spec;
    match state.phase {
        _ if state.paused => Some(format!("{placement}: its rollout is paused until `muster rollout resume`")),
        Phase::Halted | Phase::RolledBack => Some(format!(
            "{placement}: its last rollout is {}, so it takes a new revision or `muster rollout resume` to get there",
            state.phase
        )),
        _ => None,
    }
}

/// What the manifests can have an effect on.
struct Scope<'a> {
    proposal: &'a Proposal,
    /// The templates in the files, or in their Bundles.
    named: BTreeSet<ObjectKey>,
    /// `None` if that is not bound to some namespaces.
    namespaces: Option<BTreeSet<&'a str>>,
}

impl<'a> Scope<'a> {
    fn of(engine: &Engine, proposal: &'a Proposal) -> Self {
        let keys = || proposal.items.keys();
        let bundles = keys().filter(|key| is_bundle(&key.kind));
        let bundles =
            bundles.filter_map(|key| engine.bundles.store(key.namespace.is_empty()).get(&key.into()).present());
        let mut named: BTreeSet<_> = keys().filter(|key| &*key.kind.group != GROUP).cloned().collect();
        bundles.for_each(|bundle| named.extend(bundle.templates.keys().cloned()));
        Self { proposal, named, namespaces: keys().map(ObjectKey::home).collect() }
    }

    fn holds(&self, key: &ObjectKey) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| key.home().is_some_and(|home| namespaces.contains(home)))
    }

    fn proposes(&self, kind: &str, id: &PlacementId) -> bool {
        let kind = if id.is_cluster_wide() { format!("Cluster{kind}") } else { kind.to_owned() };
        self.proposal.items.contains_key(&ObjectKey::new(GroupKind::new(GROUP, &kind), &id.namespace, &id.name))
    }

    /// The objects to plan. Those that are leaving anywhere count toward the removal limit.
    async fn keys(&self, stage: &Stage, warnings: &mut Vec<String>) -> Result<BTreeSet<ObjectKey>, PreviewError> {
        let (engine, discovery) = (&stage.engine, &self.proposal.discovery);
        let mut placements = engine.placements.all();
        placements.retain(|it| {
            it.id.is_cluster_wide() || self.namespaces.as_ref().is_none_or(|all| all.contains(&*it.id.namespace))
        });
        placements.sort_by(|a, b| a.id.cmp(&b.id));
        for placement in &placements {
            sweep::watch(engine, placement).await;
            if placement.rules.rollout.is_some() {
                let unreadable = |reason: Arc<str>| PreviewError::Unreadable {
                    what: format!("revisions of {}", placement.id),
                    reason: reason.to_string(),
                };
                engine.rollouts.staging(&placement.id).await.map_err(unreadable)?;
            }
        }
        stage.listed().await;
        let mut keys = self.named.clone();
        for placement in &placements {
            let mut selection = selection(engine, placement);
            keys.extend(selection.templates.into_iter().map(|(key, _)| key).filter(|key| self.holds(key)));
            if self.proposes("Placement", &placement.id) {
                selection.flaws.extend(flaws::flaws(placement, discovery, &engine.settings.namespace));
            } else {
                selection.flaws.retain(|problem| problem.reason == "Frozen");
            }
            warnings.extend(selection.flaws.iter().map(|problem| format!("{}: {}", placement.id, problem.message)));
        }
        for (_, record) in engine.records.store().entries() {
            let (key, is_leaving) =
                (record.spec.resource.key(), record.spec.clusters.iter().any(|it| it.leaving.is_some()));
            keys.extend((is_leaving || self.holds(&key)).then_some(key));
        }
        for key in self.proposal.items.keys().filter(|key| &*key.kind.group == GROUP) {
            let problem = if is_bundle(&key.kind) {
                engine.bundles.store(key.namespace.is_empty()).get(&key.into()).present().and_then(|it| it.refusal())
            } else if key.kind.kind.ends_with("Override") {
                engine.overrides.presence(&id_of(key.into())).present().and_then(|it| {
                    let misspelt = it.resources.iter().chain(&it.exclude).find(|it| flaws::is_misspelt(it, discovery));
                    it.problem().map(str::to_owned).or(misspelt.map(|it| flaws::unknown_kind(it, discovery).message))
                })
            } else {
                None
            };
            warnings.extend(problem.map(|problem| format!("{key}: {problem}")));
        }
        let mut seen = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(keys)
    }

    /// What the Placements and Overrides in the files name in vain.
    fn unmatched(&self, engine: &Engine, rehearsal: &Rehearsal) -> Vec<String> {
        let Some(members) = engine.roster.members() else { return Vec::new() };
        let mut all = Vec::new();
        for key in self.proposal.items.keys().filter(|key| &*key.kind.group == GROUP) {
            let (id, mut found) = (id_of(key.into()), Vec::new());
            if key.kind.kind.ends_with("Placement")
                && let Some(placement) = engine.placements.presence(&id).present()
            {
                found = muster_plan::unmatched::members(&placement, &members);
                found.extend(unmatched::of_policy(engine, &placement, &selection(engine, &placement), &members));
            } else if key.kind.kind.ends_with("Override")
                && let Some(override_policy) = engine.overrides.presence(&id).present()
            {
                let looks = rehearsal.courses.iter().filter_map(|(key, course)| Some((key, course.look.as_ref()?)));
                let outcomes = looks.flat_map(|(key, look)| look.plan.overrides.iter().map(move |it| (key, it)));
                let outcomes: Vec<_> = outcomes.filter(|(_, outcome)| outcome.id == override_policy.id).collect();
                found = unmatched::of_override(engine, &override_policy, &outcomes, &members);
            }
            let title = ObjectKey::new(GroupKind::new("", &key.kind.kind), &key.namespace, &key.name);
            all.extend(found.iter().map(|words| format!("{title}: {words}")));
        }
        all
    }

    /// An object is shown if the files speak of it, or if something would happen to it.
    fn shows(&self, key: &ObjectKey, course: &Course) -> bool {
        let is_touched = course.look.as_ref().is_some_and(|Look { plan, .. }| {
            let before =
                course.stored.as_ref().and_then(|record| record.spec.placement.as_ref()).map(PlacementId::from);
            plan.placement.iter().chain(&before).any(|id| self.proposes("Placement", id))
                || plan.overrides.iter().any(|it| self.proposes("Override", &it.id))
        });
        self.named.contains(key)
            || (self.holds(key) && (is_touched || course.is_rerecorded || !course.writes.is_empty()))
    }
}

/// With the warnings that it gives rise to.
async fn object(
    stage: &Stage,
    scope: &Scope<'_>,
    key: &ObjectKey,
    course: &Course,
) -> Option<(ObjectForecast, Vec<String>)> {
    let Some(look) = &course.look else {
        let (api_version, barred) = scope.proposal.describe(key).or_else(|| {
            let template = stage.engine.bundles.holding(key).first()?.templates.get(key)?.clone();
            Some((template.api_version.to_string(), template.barred))
        })?;
        let reason = barred.map_or("no Placement selects it".into(), |why| format!("it is never propagated: {why}"));
        let object = ObjectForecast {
            resource: ResourceRef::new(&api_version, key),
            placement: None,
            reason: Some(reason),
            clusters: Vec::new(),
            rejected: Vec::new(),
            unplaced_replicas: 0,
        };
        return (!course.is_abandoned).then_some((object, Vec::new()));
    };
    let copies = join_all(look.gathered.members.iter().map(|member| copy(stage, key, course, look, member))).await;
    let object = ObjectForecast {
        resource: ResourceRef::new(look.gathered.api_version(), key),
        placement: look.plan.placement.as_ref().map(ToString::to_string),
        reason: reasons::verdict(&look.plan),
        clusters: copies.into_iter().flatten().collect(),
        rejected: reasons::rejected(&look.plan),
        unplaced_replicas: look.plan.unplaced,
    };
    let missing =
        look.gathered.missing.iter().map(|it| format!("it refers to {} {}, which is missing", it.kind, it.name));
    let losses = course.writes.iter().filter_map(|(member, write)| match write.data.as_ref()? {
        DataFate::Kept(_) => None,
        DataFate::Destroyed(data) => Some(format!("in {member}, this destroys {data}")),
        DataFate::Unknown(why) => Some(format!("in {member}, cannot tell whether this destroys a claim: {why}")),
    });
    let remarks = missing.chain(look.gathered.source.conflict()).chain(losses).map(|words| format!("{key}: {words}"));
    Some((object, remarks.collect()))
}

async fn copy(
    stage: &Stage,
    key: &ObjectKey,
    course: &Course,
    look: &Look,
    member: &Arc<Member>,
) -> Option<CopyForecast> {
    let name = &member.name;
    let (step, write) = (look.plan.steps.iter().find(|step| step.status.name == *name), course.writes.get(name));
    let replicas = step.and_then(|step| step.status.replicas);
    let mut copy = CopyForecast {
        name: name.clone(),
        action: Change::None,
        previous_replicas: replicas,
        manifest: None,
        reason: reasons::chosen(&stage.engine, key, look, member),
        stage: None,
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
        match look.seen(name) {
            Err(why) => {
                let reports = course.stored.as_ref().and_then(|record| record.status.as_ref());
                let last = reports.and_then(|reports| reports.clusters.iter().find(|it| it.name == *name));
                let last = last.map(|it| format!("; muster last reported it {}", it.state)).unwrap_or_default();
                // A member that is down has a warning of its own.
                let why = if member.is_ready() { format!(": {why}") } else { String::new() };
                (copy.unknown, copy.reason) = (true, format!("{}; the member cannot be read{why}{last}", copy.reason));
            }
            Ok(_) => {
                copy.fails = status.state == CopyState::Failed && !current;
                let is_stalled =
                    matches!(status.state, CopyState::Pending | CopyState::Suspended | CopyState::Removing);
                copy.waits = is_stalled && !current;
                copy.action = if status.state == CopyState::Conflict { Change::Conflict } else { Change::None };
                if look.plan.rejected.iter().any(|(member, _)| member == name) {
                    let leaving =
                        look.plan.propagation.as_ref().and_then(|record| record.cluster(name)?.leaving.as_ref());
                    let holds = leaving.map(|leaving| leaving.holds.clone()).filter(|holds| !holds.is_empty());
                    copy.keeps = holds.or(kind_rules(&key.kind).is_data.then(|| "its data".into()));
                }
                if !status.message.is_empty() && !current {
                    copy.reason.clone_from(&status.message);
                }
            }
        }
        return Some(copy);
    };
    (copy.action, copy.held, copy.previous_replicas) = (write.change, write.held, write.replicas_before);
    let staging = look.gathered.staging.as_ref().filter(|_| write.staged);
    let placement = staging.and_then(|staging| stage.engine.placements.presence(&staging.placement).present());
    copy.stage = placement.and_then(|it| Some(stage_of(it.rules.rollout.as_ref()?, name, &member.labels).to_owned()));
    if !write.message.is_empty() {
        copy.reason.clone_from(&write.message);
    }
    if let Some(DataFate::Kept(data)) = &write.data {
        copy.keeps = Some(data.clone());
    }
    match (&write.desired, write.change) {
        (None, Change::Release) => copy.replicas = if write.stopped { Some(0) } else { write.replicas_before },
        (None, _) => copy.replicas = None,
        (Some(desired), change) => {
            copy.manifest = Some(effect::manifest(desired, &stage.engine.settings.federation));
            if change != Change::Create {
                let Effect { states, restarts, trouble } = effect::effect(stage, member, key, desired, write).await;
                (copy.states, copy.restarts, copy.fails) = (states, restarts, trouble.is_some());
                copy.reason = trouble.unwrap_or(copy.reason);
            }
        }
    }
    Some(copy)
}
