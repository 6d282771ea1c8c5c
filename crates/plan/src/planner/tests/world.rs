//! A host with one template, its members and a clock, and an engine that does what the plans say.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
    time::Duration,
};

use muster_api::{
    ClusterPlacement, ClusterRecord, CopyState, ObjectKey, Placement, Presence, Propagation, PropagationSpec,
    ReplicaRules, Time,
};
use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Listed, kind},
    manifests::Rules,
};
use crate::{
    autoscaler::Bounds,
    identity::Identity,
    input::{
        CrdIdentity, Input, IntactFields, MemberObservation, Namespace, ObservedCopy, Picks, Placements, Previous,
        Related,
    },
    json::text,
    member::{Outage, Reach},
    output::{Action, Plan, Step},
    placement::{PlacementId, ResolvedPlacement},
    plan,
    rollout::Staging,
    rules::CustomKind,
    template::Template,
};

pub const REMOVAL_DELAY: u64 = 30;
/// More plans or seconds of work than anything here needs to come to rest.
const PATIENCE: usize = 500;

/// What the host fails to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    Templates,
    Namespaces,
    Placements,
    Autoscalers,
    /// The Placement `web` does not fit its schema.
    UnreadablePolicy,
    /// The Placement `web` names a kind that the host does not serve.
    FlawedPolicy,
}

#[derive(Clone)]
pub struct World {
    pub now: Time,
    key: ObjectKey,
    /// The template as it was last applied, even if it has been deleted since.
    manifest: Value,
    pub template: Option<Template>,
    pub definition: CrdIdentity<'static>,
    pub namespace: Option<Namespace>,
    pub placements: Vec<Arc<ResolvedPlacement>>,
    pub placement_definition: &'static str,
    pub identity: Identity,
    pub staging: Option<Arc<Staging>>,
    pub doubt: Option<Doubt>,
    pub picks: Picks,
    /// The digest of what the Placement places, for a hook.
    pub revision: Option<crate::rollout::HookRevision>,
    pub dependents: Vec<crate::input::Dependent>,
    pub target: Option<PropagationSpec>,
    pub guarded: Result<Vec<Arc<Propagation>>, Arc<str>>,
    pub target_rules: Option<ReplicaRules>,
    pub autoscaler: Option<Bounds>,
    pub autoscaler_bounds: Option<Bounds>,
    pub custom: Option<CustomKind>,
    pub propagation: Option<Propagation>,
    pub clusters: Vec<Cluster>,
    /// As `create a` or `record`, since the world was placed.
    pub writes: Vec<String>,
    /// The fewest pods that were ready in the whole fleet at any moment since then.
    pub fewest_ready: u32,
    intact: Vec<IntactFields>,
    uids: u32,
}

impl World {
    /// Members with these one-letter names, and a template that nothing selects.
    pub fn new(members: &str, manifest: Value) -> Self {
        let now = Time::default();
        let metadata = &manifest["metadata"];
        let mut world = Self {
            now: now.after(Duration::from_secs(3600)),
            key: ObjectKey::new(kind(&manifest), text(&metadata["namespace"]), text(&metadata["name"])),
            manifest,
            template: None,
            definition: CrdIdentity::BuiltIn,
            namespace: Some(Namespace::default()),
            placements: Vec::new(),
            placement_definition: "placements-1",
            identity: Identity::default(),
            staging: None,
            doubt: None,
            picks: Picks::default(),
            revision: Some(crate::rollout::Revision::default().for_hooks()),
            dependents: Vec::new(),
            target: None,
            guarded: Ok(Vec::new()),
            target_rules: None,
            autoscaler: None,
            custom: None,
            autoscaler_bounds: None,
            propagation: None,
            clusters: members.chars().map(|name| Cluster::new(&name.to_string(), now)).collect(),
            writes: Vec::new(),
            fewest_ready: 0,
            intact: Vec::new(),
            uids: 0,
        };
        world.create_template();
        world
    }

    /// At rest under these rules.
    pub fn placed(members: &str, manifest: Value, rules: Value) -> Self {
        let mut world = Self::new(members, manifest);
        world.place(rules).settle().mark();
        world
    }

    /// Starts counting writes and ready pods anew.
    pub fn mark(&mut self) {
        self.writes.clear();
        self.fewest_ready = self.ready();
    }

    /// The only place where the planner's input is put together.
    pub fn plan(&self) -> Plan {
        let known = |doubt| if self.doubt == Some(doubt) { Err(Arc::from("the host answered 500")) } else { Ok(()) };
        fn presence<T>(known: Result<(), Arc<str>>, value: Option<T>) -> Presence<T> {
            known.map_or_else(Presence::Unknown, |()| value.map_or(Presence::Absent, Presence::Present))
        }
        let named = self
            .propagation
            .as_ref()
            .and_then(|propagation| propagation.spec.placement.as_ref())
            .map(PlacementId::from);
        let previous =
            match (self.placements.iter().find(|placement| Some(&placement.id) == named.as_ref()), self.doubt) {
                (None, _) => Previous::Absent,
                (Some(_), Some(Doubt::UnreadablePolicy)) => Previous::Unreadable,
                (Some(placement), Some(Doubt::FlawedPolicy)) => Previous::Flawed(placement),
                (Some(placement), _) => Previous::Sound(placement),
            };
        let is_broken = matches!(self.doubt, Some(Doubt::UnreadablePolicy | Doubt::FlawedPolicy));
        let candidates: Vec<_> =
            self.placements.iter().filter(|placement| !is_broken || &*placement.id.name != "web").cloned().collect();
        let picks: Vec<_> = candidates.iter().map(|placement| (placement.id.clone(), self.picks.clone())).collect();
        let members: Vec<_> = (self.clusters.iter())
            .map(|cluster| MemberObservation {
                dns: cluster.dns,
                member: &cluster.member,
                observed: cluster.observed(),
                busy: cluster.is_busy(),
                removal: cluster.removal,
                holds: cluster.found.clone(),
                immutable: cluster.immutable,
                running: cluster.running.clone(),
                awaits_definition: cluster.awaits_definition,
                api_version: None,
                autoscaled: (cluster.view.is_none() && cluster.autoscalers == Listed::Yes)
                    .then_some(cluster.autoscaled),
                hides_autoscalers: cluster.autoscalers == Listed::Never,
                ceiling: cluster.ceiling,
                demand: cluster.demand,
                serves_status: false,
                capacity: cluster.capacity(),
                last: cluster.last.as_ref(),
            })
            .collect();
        plan(&Input {
            key: &self.key,
            api_version: text(&self.manifest["apiVersion"]),
            now: self.now,
            own_namespace: "muster-system",
            identity: &self.identity,
            removal_delay: Duration::from_secs(REMOVAL_DELAY),
            template: presence(known(Doubt::Templates), self.template.as_ref()),
            holder: None,
            staging: self.staging.as_deref(),
            overrides: Ok(Default::default()),
            definition: self.definition,
            custom: self.custom.as_ref(),
            namespace: presence(known(Doubt::Namespaces), self.namespace.as_ref()),
            placements: known(Doubt::Placements)
                .map_err(|why| format!("cannot read the Placements: {why}").into())
                .map(|()| Placements {
                    candidates: &candidates,
                    tenants: crate::tenants::Access::Full,
                    previous,
                    placement_definition: self.placement_definition,
                    cluster_placement_definition: "clusterplacements-1",
                }),
            propagation: self.propagation.as_ref(),
            members: &members,
            intact: &self.intact,
            related: Related {
                orphans: false,
                revision: self.revision.as_ref(),
                dependents: &self.dependents,
                picks: &picks,
                target: self.target.as_ref(),
                guarded: self.guarded.as_deref().map_err(Arc::clone),
                target_rules: self.target_rules.as_ref(),
                autoscaler: presence(known(Doubt::Autoscalers), self.autoscaler),
                autoscaler_bounds: self.autoscaler_bounds,
            },
        })
    }
}

/// The engine.
impl World {
    /// Makes one plan and carries out a part of it: bit 0 of `writes` stands for the record, and the next for each
    /// step. Returns the plan, and whether another might differ.
    pub fn carry_out(&mut self, writes: u8) -> (Plan, bool) {
        let plan = self.plan();
        let mut changed = self.take_steps(&plan, writes, false);
        if writes & 1 == 1
            && plan.propagation.as_ref() != self.propagation.as_ref().map(|propagation| &propagation.spec)
        {
            self.store(plan.propagation.clone(), self.record_uid());
            self.writes.push("record".into());
            // As in the real engine, they follow the record without another plan.
            self.take_steps(&plan, writes, true);
            changed = true;
        }
        if let Some(propagation) = self.propagation.as_mut().filter(|_| plan.steps.iter().all(|step| !step.provisional))
        {
            propagation.status.get_or_insert_default().unplaced_replicas = plan.unplaced;
        }
        self.intact.clone_from(&plan.intact);
        (plan, changed)
    }

    fn record_uid(&self) -> Option<String> {
        self.propagation.as_ref()?.metadata.uid.clone()
    }

    /// Takes the steps that need the record, or the others.
    fn take_steps(&mut self, plan: &Plan, writes: u8, is_stored: bool) -> bool {
        let (uid, mut changed) = (self.record_uid(), false);
        let is_chosen = |index: usize| writes == u8::MAX || writes & (2u8 << index) != 0;
        for (index, step) in plan.steps.iter().enumerate() {
            let cluster = &mut self[&*step.status.name];
            changed |= std::mem::replace(&mut cluster.watched, step.wants_capacity) != step.wants_capacity;
            if !step.provisional {
                cluster.last = Some(step.status.clone());
            }
            let verb = match &step.action {
                Action::None => continue,
                Action::Inspect | Action::Recall => {
                    changed |= !is_stored && cluster.inspect();
                    continue;
                }
                _ if step.needs_propagation != is_stored || cluster.is_busy() || !is_chosen(index) => continue,
                Action::Create(_) => "create",
                Action::Update { .. } => "update",
                Action::Adopt { .. } => "adopt",
                Action::Scale { .. } => "scale",
                Action::Delete(_) | Action::DeleteKeepingData { .. } => "delete",
                Action::Release { .. } => "release",
            };
            assert!(cluster.member.is_ready() && !cluster.member.spec.suspend, "{verb} in {:?}", cluster.member);
            cluster.send(step.action.clone(), uid.as_deref().expect("a write came before the record"));
            self.writes.push(format!("{verb} {}", step.status.name));
            self.fewest_ready = self.fewest_ready.min(self.ready());
            changed = true;
        }
        changed
    }

    /// Without a `uid`, as a new Propagation.
    pub fn store(&mut self, spec: Option<PropagationSpec>, uid: Option<String>) {
        self.uids += 1;
        self.propagation = spec.map(|spec| {
            let mut propagation = Propagation::new("web", spec);
            propagation.metadata.uid = uid.or(Some(format!("record-{}", self.uids)));
            propagation
        });
    }

    /// Plans until there is nothing more to do at this moment.
    fn reconcile(&mut self) -> Plan {
        let rest = (0..PATIENCE / 10).map(|_| self.carry_out(u8::MAX)).find(|(_, changed)| !changed);
        rest.unwrap_or_else(|| panic!("the plans never end: {:?} {:#?}", self.writes, self.propagation)).0
    }

    /// As the real engine does, it plans only when something has changed or a plan has asked to be woken.
    fn run_until(&mut self, end: Option<Time>) -> &mut Self {
        for _ in 0..PATIENCE {
            let wake = self.reconcile().wake;
            assert!(wake.is_none_or(|wake| wake > self.now), "it asks to be woken in the past");
            if end == Some(self.now) {
                return self;
            }
            let next = self.now.after(Duration::from_secs(1));
            let worked = self.clusters.iter_mut().map(|cluster| cluster.tick(next)).filter(|worked| *worked).count();
            self.fewest_ready = self.fewest_ready.min(self.ready());
            match (worked > 0).then_some(next).into_iter().chain(wake).chain(end).min() {
                Some(moment) => self.now = moment,
                None => return self,
            }
        }
        panic!("it never comes to rest: {:?} {:#?}", self.writes, self.propagation)
    }

    pub fn run(&mut self, seconds: u64) -> &mut Self {
        self.run_until(Some(self.now.after(Duration::from_secs(seconds))))
    }

    /// Runs for as long as anything is going to happen.
    pub fn settle(&mut self) -> &mut Self {
        self.run_until(None)
    }

    /// muster starts anew, and hears from the members one after the other, beginning with the one at `first`.
    pub fn restart_from(&mut self, first: usize) -> &mut Self {
        self.propagation = serde_json::from_value(json!(self.propagation)).unwrap();
        self.intact.clear();
        let mut found = Vec::new();
        for cluster in &mut self.clusters {
            cluster.forget();
            let reach = std::mem::replace(&mut cluster.member.link.reach, Reach::Connecting);
            found.push((reach, cluster.view.replace(ObservedCopy::Listing { patient: true })));
        }
        for index in (0..found.len()).map(|turn| (first + turn) % found.len()) {
            self.reconcile();
            (self.clusters[index].member.link.reach, self.clusters[index].view) = found[index].clone();
        }
        self
    }

    pub fn restart(&mut self) -> &mut Self {
        self.restart_from(0)
    }
}

/// What users do, and what befalls them.
impl World {
    /// Creates or edits the Placement `web`.
    pub fn place(&mut self, rules: Value) -> &mut Self {
        self.add_policy(if self.key.namespace.is_empty() { "" } else { "shop" }, "web", rules)
    }

    /// A ClusterPlacement, if `namespace` is empty.
    pub fn add_policy(&mut self, namespace: &str, name: &str, rules: Value) -> &mut Self {
        let resources = json!([{"apiVersion": self.manifest["apiVersion"], "kind": self.manifest["kind"]}]);
        let spec = json!({"resources": resources}).and(rules);
        let object = json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec});
        let placement: ResolvedPlacement = match namespace {
            "" => serde_json::from_value::<ClusterPlacement>(object).unwrap().into(),
            _ => serde_json::from_value::<Placement>(object).unwrap().into(),
        };
        self.placements.retain(|other| other.id != placement.id);
        self.placements.push(placement.into());
        self
    }

    /// With a new UID.
    pub fn create_template(&mut self) -> &mut Self {
        self.uids += 1;
        self.manifest["metadata"]["uid"] = format!("template-{}", self.uids).into();
        self.template = Some(Template::read(&self.manifest, self.custom.as_ref()));
        self
    }

    pub fn delete_template(&mut self) -> &mut Self {
        self.template = None;
        self
    }

    pub fn edit(&mut self, pointer: &str, value: impl Into<Value>) -> &mut Self {
        *self.manifest.pointer_mut(pointer).expect("the template has no such field") = value.into();
        self.template = Some(Template::read(&self.manifest, self.custom.as_ref()));
        self
    }

    pub fn scale(&mut self, replicas: u32) -> &mut Self {
        self.edit("/spec/replicas", replicas)
    }

    pub fn join(&mut self, name: &str) -> &mut Cluster {
        self.clusters.push(Cluster::new(name, self.now));
        &mut self[name]
    }

    /// Deletes the MemberCluster.
    pub fn unjoin(&mut self, name: &str) -> Cluster {
        self.clusters.remove(self.clusters.iter().position(|cluster| &*cluster.member.name == name).unwrap())
    }

    /// muster cannot reach it. Its pods go on running.
    pub fn cut(&mut self, name: &str) -> &mut Self {
        self.lose(name, true)
    }

    pub fn lose(&mut self, name: &str, unreachable: bool) -> &mut Self {
        let outage = if unreachable { Outage::Unreachable } else { Outage::Unusable };
        self[name].member.link.reach = Reach::Down { since: self.now, outage, message: "no answer".into() };
        self[name].view = Some(ObservedCopy::Failing { reason: "no answer".into(), refused: !unreachable });
        self
    }

    pub fn restore(&mut self, name: &str) -> &mut Self {
        if !self[name].member.is_ready() {
            self[name].member.link.reach = Reach::Ready { since: self.now };
        }
        self[name].view = None;
        self
    }

    pub fn entry(&mut self, name: &str) -> &mut ClusterRecord {
        let entries = &mut self.propagation.as_mut().expect("there is no record").spec.clusters;
        entries.iter_mut().find(|entry| &*entry.name == name).expect("the record has no such member")
    }

    pub fn approve(&mut self, name: &str) -> &mut Self {
        self.entry(name).leaving.as_mut().filter(|leaving| leaving.held).expect("nothing is held").approved = true;
        self
    }
}

/// What can be observed.
impl World {
    /// Every member's object with its replicas, as `a=5 b=0`. One that is not ours is in brackets.
    pub fn copies(&self) -> String {
        let describe = |cluster: &Cluster| {
            let (name, object) = (&cluster.member.name, cluster.object.as_ref()?);
            let size = object.replicas.map(|replicas| format!("={replicas}")).unwrap_or_default();
            Some(if object.is_ours { format!("{name}{size}") } else { format!("({name}{size})") })
        };
        self.clusters.iter().filter_map(describe).collect::<Vec<_>>().join(" ")
    }

    /// The members that have an object.
    pub fn holders(&self) -> Vec<String> {
        let holders = self.clusters.iter().filter(|cluster| cluster.object.is_some());
        holders.map(|cluster| cluster.member.name.to_string()).collect()
    }

    pub fn sizes(&self) -> Vec<u32> {
        self.clusters.iter().map(|cluster| cluster.object.as_ref().and_then(|o| o.replicas).unwrap_or(0)).collect()
    }

    pub fn ready(&self) -> u32 {
        self.clusters.iter().map(Cluster::ready).sum()
    }

    pub fn member_writes(&self) -> Vec<&str> {
        self.writes.iter().map(String::as_str).filter(|write| *write != "record").collect()
    }

    pub fn step(&self, name: &str) -> Step {
        self.plan().steps.into_iter().find(|step| &*step.status.name == name).expect("the member has no step")
    }

    pub fn state(&self, name: &str) -> CopyState {
        self.step(name).status.state
    }

    /// Nothing is written a day later, nor after a restart, whichever member answers first.
    #[track_caller]
    pub fn assert_quiet(&self) {
        let mut later = self.clone();
        later.mark();
        later.run(86_400);
        for first in 0..later.clusters.len() {
            later.restart_from(first).settle();
        }
        assert!(later.writes.is_empty(), "{:?} from {:#?}", later.writes, self.propagation.as_ref().map(|r| &r.spec));
    }
}

impl Index<&str> for World {
    type Output = Cluster;

    fn index(&self, name: &str) -> &Cluster {
        self.clusters.iter().find(|cluster| &*cluster.member.name == name).expect("there is no such member")
    }
}

impl IndexMut<&str> for World {
    fn index_mut(&mut self, name: &str) -> &mut Cluster {
        self.clusters.iter_mut().find(|cluster| &*cluster.member.name == name).expect("there is no such member")
    }
}
