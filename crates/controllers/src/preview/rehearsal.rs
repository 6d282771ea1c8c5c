//! Plans every object, supposes each plan carried out and each written copy ready, and plans again until all is still.
//!
//! A single plan is only the next step: replicas leave once others are ready, and dependencies follow their records.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream};
use muster_api::{CopyState, GroupKind, MemberName, ObjectKey, Propagation, PropagationSpec};
use muster_client::resource::ApiResource;
use muster_plan::{
    content::Desired,
    copy::ManagedCopy,
    input::{ExistingObject, MemberObservation, ObservedCopy, RemovalDecision},
    json::items,
    kinds::{Sizing, WHEN_SCALED, deletes_claims, kind_rules},
    leavers::{Limits, Tally},
    member::Member,
    output::{Action, Step},
    template::ScaleTarget,
};
use muster_runtime::informer::{CacheStatus, Name};
use tokio::time::{Instant, sleep};

use super::{
    Change,
    built_in::defined_by,
    reasons,
    settled::settled,
    stage::{GLANCE, Look, Stage},
};
use crate::{
    engine::{Engine, flaws, ledger::Holdings, memo::Notes},
    sync::{
        contents::{self, Contents},
        data,
        gather::Halt,
        sites::holdings,
    },
};

/// Far more than the longest chain of plans that wait for each other.
const MOST_ROUNDS: usize = 100;
const AT_ONCE: usize = 32;

pub struct Rehearsal<'a> {
    stage: &'a Stage,
    pub courses: BTreeMap<ObjectKey, Course>,
    pub warnings: Vec<String>,
    /// The kinds whose CRDs have been written to each member.
    defined: HashSet<(MemberName, GroupKind)>,
    /// The workloads whose autoscalers have been written to each member, with their maximums.
    ceilings: HashMap<(MemberName, ObjectKey), u32>,
    left: HashMap<MemberName, Left>,
}

/// The copies that have counted toward one member's removal limit.
struct Left {
    keys: HashSet<ObjectKey>,
    deselected: HashSet<ObjectKey>,
    tally: Tally,
    unlisted: usize,
    /// As of before the first removal.
    limits: Limits,
}

impl Left {
    fn new(engine: &Engine, member: &Member) -> Self {
        let (recent, unlisted) = engine.board.ledger.lock().recent(&member.name, Instant::now());
        let Holdings { copies, has_tenants } = holdings(engine, member);
        let limits = Limits { removal_limit: engine.settings.removal_limit, copies, has_tenants };
        let mut tally = Tally::default();
        recent.iter().for_each(|key| tally.leaving.add(key));
        Self { keys: recent.into_iter().collect(), deselected: HashSet::new(), tally, unlisted, limits }
    }
}

/// What becomes of one object.
#[derive(Default)]
pub struct Course {
    /// The last plan.
    pub look: Option<Look>,
    pub writes: BTreeMap<MemberName, Write>,
    /// Its Propagation as the host has it.
    pub stored: Option<Arc<Propagation>>,
    pub is_rerecorded: bool,
    notes: Notes,
    /// Why what has its name in a member cannot be told.
    doubts: BTreeMap<MemberName, Arc<str>>,
    /// It cannot be planned.
    pub is_abandoned: bool,
}

/// The sum of the writes to one copy.
pub struct Write {
    pub change: Change,
    /// The last that was applied.
    pub desired: Option<Desired>,
    pub replicas_before: Option<u32>,
    /// What the planner said when it called for it.
    pub message: String,
    pub held: bool,
    pub stopped: bool,
    pub data: Option<DataFate>,
    /// It waits for a rollout to reach the member.
    pub staged: bool,
    /// It has muster's own rights, even in a member that impersonates.
    pub privileged: bool,
}

/// What a write does to claims, volumes or snapshots, each with words for them.
pub enum DataFate {
    Kept(String),
    Destroyed(String),
    /// They cannot be listed, because of this.
    Unknown(String),
}

impl<'a> Rehearsal<'a> {
    /// Plans `keys`, and those dependencies that `is_wanted` accepts.
    pub async fn run(stage: &'a Stage, keys: BTreeSet<ObjectKey>, is_wanted: impl Fn(&ObjectKey) -> bool) -> Self {
        let (defined, ceilings, left) = Default::default();
        let mut rehearsal = Self { stage, courses: BTreeMap::new(), warnings: Vec::new(), defined, ceilings, left };
        keys.into_iter().for_each(|key| rehearsal.enter(key));
        let (mut rounds, mut since) = (0, Instant::now());
        while rounds < MOST_ROUNDS {
            let needed = stage.engine.records.needs().dependencies(None);
            needed.into_iter().filter(&is_wanted).for_each(|key| rehearsal.enter(key));
            let (moved, waits) = rehearsal.round(since).await;
            if moved || rehearsal.inspect().await || (!waits && rehearsal.remove().await) {
                (rounds, since) = (rounds + 1, Instant::now());
            } else if waits {
                stage.listed().await;
                sleep(GLANCE).await;
            } else {
                return rehearsal;
            }
        }
        rehearsal.warnings.push(format!("the plans were still changing after {MOST_ROUNDS} steps, so more may follow"));
        rehearsal
    }

    /// What awaits approval is rehearsed as approved, to show what it would be.
    fn enter(&mut self, key: ObjectKey) {
        if self.courses.contains_key(&key) {
            return;
        }
        let stored = self.stage.engine.records.get(&key).present();
        if let Some(stored) = &stored {
            let mut spec = stored.spec.clone();
            spec.clusters.iter_mut().filter_map(|it| it.leaving.as_mut()).for_each(|it| it.approved |= it.held);
            record(self.stage, &key, Some(stored), Some(&spec));
        }
        self.courses.insert(key, Course { stored, ..Course::default() });
    }

    /// Plans each object once. Returns whether that changed anything, and whether some plan has yet to be made.
    async fn round(&mut self, since: Instant) -> (bool, bool) {
        let (stage, mut moved, mut waits) = (self.stage, false, false);
        for (key, course) in self.courses.iter_mut().filter(|(_, course)| !course.is_abandoned) {
            let adjust = |site: &mut MemberObservation| {
                let name = &site.member.name;
                site.removal = RemovalDecision::Open;
                if let Some(ceiling) = self.ceilings.get(&(name.clone(), key.clone())) {
                    (site.autoscaled, site.ceiling) = (Some(true), Some(*ceiling));
                }
                if let Some(reason) = course.doubts.get(name) {
                    site.observed = ObservedCopy::Failing { reason: reason.clone(), refused: true };
                }
            };
            let look = match stage.look(key, &course.notes, adjust).await {
                Ok(look) => look,
                Err(Halt::Unrelated) => {
                    // What has been removed everywhere is known by its last plan.
                    course.look.iter_mut().for_each(|look| look.plan.steps.clear());
                    continue;
                }
                Err(Halt::Early | Halt::Unsynced) => {
                    let reason = stage.hopeless(key, since);
                    (course.is_abandoned, waits) = (reason.is_some(), true);
                    self.warnings.extend(reason.map(|reason| format!("{key} cannot be planned: {reason}")));
                    continue;
                }
            };
            if record(stage, key, look.gathered.record.as_deref(), look.plan.propagation.as_ref()) {
                (course.is_rerecorded, moved) = (true, true);
            }
            for step in &look.plan.steps {
                let member = &step.status.name;
                let store = look.gathered.kind.copies().informer.member(member);
                if let Some(store) = store.filter(|store| store.status() == CacheStatus::NotServed)
                    && self.defined.contains(&(member.clone(), key.kind.clone()))
                {
                    store.stop_following();
                    course.notes.entry(member.clone()).or_default().existing = ExistingObject::Nobody;
                    moved = true;
                }
                let Some(desired) = step.action.desired().filter(|_| !is_unchecked(&look, step)) else { continue };
                let manifest = desired.content.manifest();
                if key.kind == flaws::kind_of(&ApiResource::definitions()) {
                    self.defined.extend(defined_by(&manifest).iter().map(|it| (member.clone(), flaws::kind_of(it))));
                }
                let written = write(stage, key, &look, step, desired, course);
                if let Some(copy) = written.filter(|_| key.kind.is("autoscaling", "HorizontalPodAutoscaler")) {
                    let ScaleTarget { kind, name, .. } = ScaleTarget::read(&manifest);
                    self.ceilings
                        .insert((member.clone(), ObjectKey::new(kind, &key.namespace, &name)), copy.live.ceiling);
                }
                moved = true;
            }
            course.look = Some(look);
        }
        (moved, waits)
    }

    /// Asks the members what has the names that are to be written. Returns whether there was anything to ask.
    async fn inspect(&mut self) -> bool {
        let mut asked = Vec::new();
        for (key, look) in self.courses.iter().filter_map(|(key, course)| Some((key, course.look.as_ref()?))) {
            for step in look.plan.steps.iter().filter(|step| step.action != Action::None && is_unchecked(look, step)) {
                let (stage, member) = (self.stage, step.status.name.clone());
                asked.push(async move { (key.clone(), stage.inspect(&member, key, &look.gathered).await, member) });
            }
        }
        let answers: Vec<_> = stream::iter(asked).buffer_unordered(AT_ONCE).collect().await;
        let mut is_news = false;
        for (key, answer, member) in answers {
            let Some(course) = self.courses.get_mut(&key) else { continue };
            is_news |= !course.notes.contains_key(&member);
            let note = course.notes.entry(member.clone()).or_default();
            match answer {
                Ok(existing) => note.existing = existing,
                Err(reason) => drop(course.doubts.insert(member, reason.into())),
            }
        }
        is_news
    }

    /// Carries out the removals that are due, all at once, as the limit counts them. Returns whether there were any.
    async fn remove(&mut self) -> bool {
        let engine = &self.stage.engine;
        for (key, look) in self.courses.iter().filter_map(|(key, course)| Some((key, course.look.as_ref()?))) {
            for member in look.gathered.members.iter() {
                let left = self.left.entry(member.name.clone()).or_insert_with(|| Left::new(engine, member));
                if look.plan.step(&member.name).is_some_and(|step| step.leaving) && left.keys.insert(key.clone()) {
                    left.tally.leaving.add(key);
                }
                if look.plan.deselected.contains(&member.name) && left.deselected.insert(key.clone()) {
                    left.tally.deselected.add(key);
                }
            }
        }
        let mut removed = false;
        for (key, course) in &mut self.courses {
            let Some(look) = course.look.as_ref().filter(|_| !course.is_abandoned) else { continue };
            for step in look.plan.steps.iter().filter(|step| step.action.removes()) {
                let member = &step.status.name;
                let leaver = engine.roster.member(member).filter(|_| step.status.state == CopyState::Removing);
                let mut message =
                    leaver.map_or("the Job's TTL has passed".into(), |it| reasons::chosen(engine, key, look, &it));
                let (change, data) = removal(engine, key, step, &mut message).await;
                if let (Change::None, Some(DataFate::Kept(data))) = (change, &data) {
                    course.notes.entry(member.clone()).or_default().holds = Some(data.as_str().into());
                    removed = true;
                    continue;
                }
                let marked = course.stored.as_ref().and_then(|it| it.spec.cluster(member)?.leaving.as_ref());
                let gate = self.left.get(member).map(|left| left.tally.removal(key, left.unlisted, left.limits));
                let is_majority = gate == Some(RemovalDecision::Majority) && look.plan.deselected.contains(member);
                let is_over = is_majority || gate == Some(RemovalDecision::Over);
                let held = step.leaving && marked.map_or(is_over, |it| !it.approved && (it.held || is_over));
                if held && is_majority {
                    message += "; over half of its copies are deselected";
                }
                let stopped = matches!(step.action, Action::Release { stop: true, .. });
                let staged = look.behind.contains(member);
                match course.writes.remove(member) {
                    Some(Write { change: Change::Create, .. }) => {}
                    earlier => {
                        let replicas_before = earlier.map_or(step.status.replicas, |it| it.replicas_before);
                        let write = Write {
                            change,
                            desired: None,
                            replicas_before,
                            message,
                            held,
                            stopped,
                            data,
                            staged,
                            privileged: step.privileged,
                        };
                        course.writes.insert(member.clone(), write);
                    }
                }
                course.notes.entry(member.clone()).or_default().existing = ExistingObject::Nobody;
                look.gathered.kind.copies().informer.member(member).inspect(|store| store.suppose(key.into(), None));
                removed = true;
            }
        }
        removed
    }
}

/// What a removal comes to, by the reads that the lane would make. `Change::None` if the copy would be kept.
async fn removal(engine: &Engine, key: &ObjectKey, step: &Step, message: &mut String) -> (Change, Option<DataFate>) {
    let (target, or_release) = match &step.action {
        Action::Delete(target) => (target, None),
        Action::DeleteKeepingData { target, or_release } => (target, Some(*or_release)),
        _ => return (Change::Release, None),
    };
    let Some(client) = engine.clients.client(&step.status.name) else { return (Change::Release, None) };
    let held = data::held_by(&client, key, &target.uid, false).await;
    let fate = match held.as_deref() {
        _ if kind_rules(&key.kind).is_data => Some(DataFate::Destroyed("its data".into())),
        Err(error) => Some(DataFate::Unknown(error.to_string())),
        Ok([]) => None,
        Ok(held @ [first, rest @ ..]) => {
            let all = if rest.is_empty() { first.to_string() } else { format!("{first} and {} more", rest.len()) };
            match or_release {
                None => Some(DataFate::Destroyed(all)),
                Some(_) if data::can_detach(key, &target.uid, held) => Some(DataFate::Kept(all)),
                Some(true) => return (Change::Release, Some(DataFate::Kept(all))),
                Some(false) => return (Change::None, Some(DataFate::Kept(first.to_string()))),
            }
        }
    };
    if let Ok(Contents::Foreign(what)) = contents::of(&client, key, engine).await {
        *message += &format!("; it holds {what}, which is not muster's");
        return (Change::Release, None);
    }
    (Change::Remove, fate)
}

/// Whether another's object may have the name, unseen.
fn is_unchecked(look: &Look, step: &Step) -> bool {
    matches!(
        look.seen(&step.status.name),
        Ok(ObservedCopy::Absent(ExistingObject::Unchecked | ExistingObject::Suspected))
    )
}

/// Supposes the record stored. Returns whether it differs from the old one.
fn record(stage: &Stage, key: &ObjectKey, old: Option<&Propagation>, new: Option<&PropagationSpec>) -> bool {
    if old.map(|old| &old.spec) == new {
        return false;
    }
    let name = key.propagation_name();
    let record = new.map(|spec| {
        let mut record = old.cloned().unwrap_or_else(|| Propagation::new(&name, PropagationSpec::default()));
        record.metadata.uid.get_or_insert_with(|| "proposed".into());
        *record.metadata.generation.get_or_insert(0) += 1;
        Propagation { spec: spec.clone(), ..record }
    });
    stage.engine.records.store().suppose(Name::new("", &name), record);
    true
}

/// Supposes the copy written and ready.
fn write(
    stage: &Stage,
    key: &ObjectKey,
    look: &Look,
    step: &Step,
    desired: &Desired,
    course: &mut Course,
) -> Option<ManagedCopy> {
    let (engine, member, kind) = (&stage.engine, &step.status.name, &look.gathered.kind);
    let before = match look.seen(member) {
        Ok(ObservedCopy::Managed(copy)) => Some(&copy.live),
        Ok(ObservedCopy::Absent(ExistingObject::Foreign(foreign))) => Some(&foreign.live),
        _ => None,
    };
    let change = match step.action {
        Action::Create(_) => Change::Create,
        Action::Adopt { .. } => Change::Adopt,
        _ => Change::Update,
    };
    let write = course.writes.entry(member.clone()).or_insert_with(|| Write {
        change,
        desired: None,
        replicas_before: before.and_then(|live| live.vitals.replicas).map(|replicas| replicas.desired),
        message: step.status.message.clone(),
        held: false,
        stopped: false,
        data: None,
        staged: false,
        privileged: false,
    });
    if matches!(write.change, Change::Remove | Change::Release) {
        (write.change, write.message) = (change, "it replaces an earlier copy".into());
    }
    (write.desired, write.privileged) = (Some(desired.clone()), step.privileged);
    let had = before.and_then(|live| live.vitals.replicas).map_or(0, |replicas| replicas.desired);
    if kind_rules(&key.kind).sizing == Sizing::Ordinals && desired.replicas.is_some_and(|replicas| replicas < had) {
        let (manifest, claims) = (desired.content.manifest(), "the claims of the replicas that stop".to_owned());
        if !items(&manifest["spec"]["volumeClaimTemplates"]).is_empty() {
            let fate = if deletes_claims(&manifest, WHEN_SCALED) { DataFate::Destroyed } else { DataFate::Kept };
            write.data = Some(fate(claims));
        }
    }
    write.staged |= look.behind.contains(member);
    let record = engine.records.get(key).present();
    let uid = record.as_ref().and_then(|record| record.metadata.uid.as_deref()).unwrap_or_default();
    let copy = settled(&kind.reader, desired.manifest(&engine.settings.federation, uid), desired, before)?;
    kind.copies().informer.member(member)?.suppose(key.into(), Some(copy.clone()));
    Some(copy)
}
