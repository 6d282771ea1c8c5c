//! Plans every object, puts what each plan would do into the state, and plans again until nothing changes.
//!
//! A single plan is only the next step: replicas leave once others are ready, and dependencies follow their users.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use futures::{StreamExt, stream};
use muster_api::{GroupKind, MemberName, ObjectKey, Propagation};
use muster_index::{Missing, Watch, kind_of};
use muster_plan::{
    autoscaler::{AutoscalerKind, ScaleTarget},
    history::WriteHistory,
    input::{ExistingObject, MemberObservation, ObservedCopy, RemovalDecision},
    removal::{RemovalBudget, RemovalIntent, RemovalLimit},
};
use muster_runtime::informer::CacheStatus;

use crate::{
    built_in::defined_by,
    proposal::is_definition,
    simulated_write::{CopyAction, DataFate, SimulatedWrite, simulate_removal, simulate_write},
    state::{Planned, PreviewState, Rollouts},
};

/// Far more than the longest chain of plans that wait for each other.
const MOST_ROUNDS: usize = 100;
const AT_ONCE: usize = 32;

pub struct Simulation {
    pub state: PreviewState,
    pub objects: BTreeMap<ObjectKey, SimulatedObject>,
    pub warnings: Vec<String>,
    removal_limit: usize,
    rollouts: Rollouts,
    /// The kinds whose CRDs have been written to each member.
    defined: HashSet<(MemberName, GroupKind)>,
    /// The workloads whose autoscalers have been written to each member, with their maximums.
    ceilings: HashMap<(MemberName, ObjectKey), u32>,
    /// Each with its limit as of before the first removal.
    budgets: HashMap<MemberName, (RemovalBudget, RemovalLimit)>,
}

#[derive(Default)]
pub struct SimulatedObject {
    /// The last plan.
    pub planned: Option<Planned>,
    /// That plan says nothing of any member, until [`Simulation::complete`] has made it again.
    is_abridged: bool,
    /// Members that get the same share it.
    pub writes: BTreeMap<MemberName, Arc<SimulatedWrite>>,
    /// Its Propagation as the host has it.
    pub stored: Option<Arc<Propagation>>,
    pub changes_propagation: bool,
    /// It cannot be planned.
    pub is_abandoned: bool,
    histories: BTreeMap<MemberName, WriteHistory>,
    /// Why what has its name in a member cannot be told.
    uninspectable: BTreeMap<MemberName, Arc<str>>,
}

/// What planning each object once came to.
#[derive(Default)]
struct Round {
    changed: bool,
    to_load: BTreeSet<Watch>,
    /// The objects that wait for something else.
    waiting: Vec<ObjectKey>,
}

impl Simulation {
    /// Plans `keys`, and those dependencies that `is_wanted` accepts.
    pub async fn run(
        state: PreviewState,
        removal_limit: usize,
        rollouts: Rollouts,
        keys: BTreeSet<ObjectKey>,
        is_wanted: impl Fn(&ObjectKey) -> bool,
    ) -> Self {
        let (objects, warnings, defined, ceilings, budgets) = Default::default();
        let mut this = Self { state, objects, warnings, removal_limit, rollouts, defined, ceilings, budgets };
        keys.into_iter().for_each(|key| this.add(key));
        let mut rounds = 0;
        while rounds < MOST_ROUNDS {
            let dependencies = this.state.index().propagations.dependencies(None);
            dependencies.into_iter().filter(&is_wanted).for_each(|key| this.add(key));
            let Round { changed, mut to_load, waiting } = this.round();
            if !to_load.is_empty() {
                // The members are listed last and all at once, so that one that hangs is waited for only once.
                if !to_load.iter().all(Watch::is_of_members) {
                    to_load.retain(|watch| !watch.is_of_members());
                }
                this.state.load(to_load).await;
            } else if changed || this.inspect().await {
                rounds += 1;
            } else if !waiting.is_empty() {
                for key in waiting {
                    this.warnings.push(format!("{key} cannot be planned: {}", this.state.obstacle(&key)));
                    this.objects.entry(key).or_default().is_abandoned = true;
                }
            } else if this.remove().await {
                rounds += 1;
            } else {
                return this;
            }
        }
        this.warnings.push(format!("the plans were still changing after {MOST_ROUNDS} steps, so more may follow"));
        this
    }

    /// What awaits approval is simulated as approved, to show what it would be.
    fn add(&mut self, key: ObjectKey) {
        if self.objects.contains_key(&key) {
            return;
        }
        let stored = self.state.index().propagations.get(&key).present();
        if let Some(mut spec) = stored.as_ref().map(|stored| stored.spec.clone()) {
            spec.clusters.iter_mut().filter_map(|it| it.leaving.as_mut()).for_each(|it| it.approved |= it.held);
            self.state.memory.set_propagation(&key, Some(&spec));
        }
        self.objects.insert(key, SimulatedObject { stored, ..SimulatedObject::default() });
    }

    fn plan(&self, key: &ObjectKey, object: &SimulatedObject) -> Result<Option<Planned>, Missing> {
        self.state.plan(key, self.rollouts, |observation: &mut MemberObservation| {
            let name = &observation.member.name;
            if let (ObservedCopy::Absent(existing), None) =
                (&mut observation.observed, self.state.clusters.member(name))
            {
                *existing = ExistingObject::Nobody;
            }
            object.histories.get(name).inspect(|history| history.complete(observation));
            if let Some(ceiling) = self.ceilings.get(&(name.clone(), key.clone())) {
                (observation.autoscaled, observation.ceiling) = (Some(true), Some(*ceiling));
            }
            if let Some(reason) = object.uninspectable.get(name) {
                observation.observed = ObservedCopy::Failing { reason: reason.clone(), refused: true };
            }
        })
    }

    /// Gives the object its last plan in full. All the objects' at once would take kilobytes for each copy.
    pub fn complete(&self, key: &ObjectKey, object: &mut SimulatedObject) {
        if let Some(Ok(Some(planned))) = object.is_abridged.then(|| self.plan(key, object)) {
            object.planned = Some(planned);
        }
    }

    fn round(&mut self) -> Round {
        let (mut round, mut objects) = (Round::default(), std::mem::take(&mut self.objects));
        for (key, object) in objects.iter_mut().filter(|(_, object)| !object.is_abandoned) {
            let planned = self.plan(key, object);
            let Ok(Some(mut planned)) = planned else {
                match planned {
                    // What has been removed everywhere is known by its last plan.
                    Ok(_) => object.planned.iter_mut().for_each(|planned| planned.plan.steps.clear()),
                    Err(Missing::Watch(watch)) => _ = round.to_load.insert(watch),
                    Err(Missing::Unsynced | Missing::RetrySoon) => round.waiting.push(key.clone()),
                }
                continue;
            };
            if self.state.memory.set_propagation(key, planned.plan.propagation.as_ref()) {
                (object.changes_propagation, round.changed) = (true, true);
            }
            for step in &planned.plan.steps {
                let member = &step.status.name;
                let status = self.state.index().kind(&key.kind).and_then(|kind| Some(kind.copies(member)?.status()));
                if status == Some(CacheStatus::NotServed) && self.defined.contains(&(member.clone(), key.kind.clone()))
                {
                    self.state.memory.set_copies_status(&key.kind, member, CacheStatus::Synced);
                    object.histories.entry(member.clone()).or_default().existing = ExistingObject::Nobody;
                    round.changed = true;
                }
                let Some(desired) = step.action.desired().filter(|_| !planned.is_uninspected(member)) else { continue };
                let manifest = LazyCell::new(|| desired.content.manifest());
                if is_definition(&key.kind) {
                    self.defined.extend(defined_by(&manifest).iter().map(|it| (member.clone(), kind_of(it))));
                }
                let written = simulate_write(&mut self.state, &planned, step, desired, &mut object.writes);
                if let Some((copy, by)) = written.zip(AutoscalerKind::of(&key.kind)) {
                    let ScaleTarget { kind, name, .. } = ScaleTarget::read(by, &manifest);
                    self.ceilings
                        .insert((member.clone(), ObjectKey::new(kind, &key.namespace, &name)), copy.live.ceiling);
                }
                round.changed = true;
            }
            object.is_abridged = planned.abridge();
            object.planned = Some(planned);
        }
        self.objects = objects;
        round
    }

    /// Asks the members what has the names that are to be written. Returns whether there was anything new to ask.
    async fn inspect(&mut self) -> bool {
        let mut asked = Vec::new();
        for planned in self.objects.values().filter_map(|object| object.planned.as_ref()) {
            let steps = planned.plan.steps.iter().filter(|step| planned.needs_inspection(step));
            asked.extend(steps.map(|step| (&planned.snapshot, &step.status.name)));
        }
        // A request takes kilobytes, so each is made only when its turn comes.
        let asking = stream::iter(asked).map(async |(snapshot, member)| {
            (snapshot.key.clone(), member.clone(), self.state.inspect(member, snapshot).await)
        });
        let answers: Vec<_> = asking.buffer_unordered(AT_ONCE).collect().await;
        let mut is_news = false;
        for (key, member, answer) in answers {
            let object = self.objects.entry(key).or_default();
            is_news |= !object.histories.contains_key(&member);
            let history = object.histories.entry(member.clone()).or_default();
            match answer {
                Ok(existing) => history.existing = existing,
                Err(reason) => drop(object.uninspectable.insert(member, reason.into())),
            }
        }
        is_news
    }

    /// Carries out the removals that are due, all at once, as the limit counts them. Returns whether there were any.
    async fn remove(&mut self) -> bool {
        let (index, now) = (self.state.index(), Instant::now());
        for Planned { snapshot, plan, .. } in self.objects.values().filter_map(|object| object.planned.as_ref()) {
            for member in snapshot.members.iter() {
                let start = || {
                    (index.stored_removals(&member.name), index.propagations.removal_limit(member, self.removal_limit))
                };
                let (budget, limit) = self.budgets.entry(member.name.clone()).or_insert_with(start);
                // No time passes here, so a copy that has gone still counts.
                let (old, new) = (budget.intent(&snapshot.key), RemovalIntent::of(plan, &member.name));
                let intent = RemovalIntent {
                    leaving: old.leaving || new.leaving,
                    deselected: old.deselected || new.deselected,
                    ..new
                };
                budget.update(&snapshot.key, intent, *limit, now);
            }
        }
        let mut removed = false;
        for (key, object) in self.objects.iter_mut().filter(|(_, object)| !object.is_abandoned) {
            let Some(planned) = &object.planned else { continue };
            for step in planned.plan.steps.iter().filter(|step| step.action.removes()) {
                let (member, mut write) = (&step.status.name, simulate_removal(&self.state, planned, step).await);
                let history = object.histories.entry(member.clone()).or_default();
                removed = true;
                if let (CopyAction::None, Some(DataFate::Kept(data))) = (write.action, &write.data) {
                    history.holds = Some(data.as_str().into());
                    continue;
                }
                let marked = object.stored.as_ref().and_then(|it| it.spec.cluster(member)?.leaving.as_ref());
                let decision = self.budgets.get_mut(member).map(|(budget, limit)| budget.decide(key, *limit, now));
                let is_majority =
                    decision == Some(RemovalDecision::Majority) && planned.plan.deselected.contains(member);
                let is_over = is_majority || decision == Some(RemovalDecision::Over);
                write.held = step.leaving && marked.map_or(is_over, |it| !it.approved && (it.held || is_over));
                if write.held && is_majority {
                    write.message += "; over half of its copies are deselected";
                }
                match object.writes.remove(member) {
                    Some(earlier) if earlier.action == CopyAction::Create => {}
                    earlier => {
                        write.replicas_before = earlier.map_or(write.replicas_before, |it| it.replicas_before);
                        object.writes.insert(member.clone(), write.into());
                    }
                }
                history.existing = ExistingObject::Nobody;
                self.state.memory.set_copy(member, key, None);
            }
        }
        removed
    }
}
