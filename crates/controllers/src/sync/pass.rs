//! The steps of a reconcile that need no cluster: planning from a snapshot, and publishing the outcome.

use std::{
    cell::OnceCell,
    sync::Arc,
    time::{Duration, Instant},
};

use muster_api::{GroupKind, ObjectKey, Propagation, PropagationStatus, Time};
use muster_apply::verb;
use muster_index::{Index, Snapshot, Watch};
use muster_plan::{
    input::{MemberObservation, RemovalDecision},
    output::{Action, Plan, Step, Verdict},
    removal::BURST_END,
};
use muster_runtime::lane::Slot;

use super::{
    state::{SyncShared, SyncState},
    trigger::{RETRY_SOON, Requeue, Trigger},
};
use crate::reports::object::Report;

pub struct Pass<'a> {
    pub shared: &'a SyncShared,
    pub index: &'a Index<'a>,
    pub snapshot: &'a Snapshot,
    pub state: &'a mut SyncState,
    pub trigger: Trigger,
    /// What each member's lane had of the object, in the order of the snapshot's members.
    pub slots: Vec<Slot>,
    pub previous: Option<Arc<Report>>,
    pub plan: Plan,
    pub now: Instant,
    /// Writes are queued or running.
    pub writing: bool,
    /// A write waits for muster to write another object, or to find whether it must wait.
    pub waits: bool,
    /// What a write that was put off needs.
    pub needed_watch: Option<Watch>,
    /// The key of its kind's CRD, once a step has needed it.
    pub crd: OnceCell<ObjectKey>,
    clock: Time,
    wake: Option<Duration>,
}

impl<'a> Pass<'a> {
    pub fn plan(
        shared: &'a SyncShared,
        index: &'a Index<'a>,
        snapshot: &'a Snapshot,
        state: &'a mut SyncState,
        trigger: Trigger,
        slots: Vec<Slot>,
        now: Instant,
    ) -> Self {
        let (key, clock, previous) = (&snapshot.key, Time::now(), shared.reports.get(&snapshot.key));
        state.histories.retain(|member, history| history.expire(now) && snapshot.position(member).is_some());
        let last = last_status(snapshot, previous.as_deref());
        let mut observations = snapshot.observations(last);
        let routed = shared.reports.routing.of(key);
        for (observation, slot) in observations.iter_mut().zip(&slots) {
            observation.busy = matches!(slot, Slot::Running);
            observation.dns = routed.hold(&observation.member.name);
            observation.removal = shared.removals.decide(index, observation.member, key, now);
            state.histories.get(&observation.member.name).inspect(|history| history.complete(observation));
        }
        let mut plan = muster_plan::plan(&snapshot.input(index.settings, &observations, &state.intact, clock));
        shared.account(index, key, &snapshot.members, Some(&plan));
        shared.diagnoses.explain(key, &mut plan.steps, last);

        let is_settling = |it: &MemberObservation| {
            it.removal == RemovalDecision::Settling && plan.step(&it.member.name).is_some_and(|step| step.leaving)
        };
        let wakes = [
            plan.wake.map(|wake| wake.since(clock)),
            (plan.verdict == Verdict::Waiting).then_some(RETRY_SOON),
            observations.iter().any(is_settling).then_some(BURST_END / 2),
            state.histories.values().filter_map(|it| it.unsure_until).min().map(|until| until - now),
        ];
        let wake = wakes.into_iter().flatten().min();
        let mut pass = Self {
            shared,
            index,
            snapshot,
            state,
            trigger,
            slots,
            previous,
            plan,
            now,
            clock,
            wake,
            writing: false,
            waits: false,
            needed_watch: None,
            crd: OnceCell::new(),
        };
        pass.take_turns();
        pass
    }

    pub fn changes_propagation(&self) -> bool {
        self.plan.propagation.as_ref() != self.snapshot.propagation.as_ref().map(|stored| &stored.spec)
    }

    pub fn last_status(&self) -> Option<&PropagationStatus> {
        last_status(self.snapshot, self.previous.as_deref())
    }

    pub fn wake_after(&mut self, delay: Duration) {
        self.wake = Some(self.wake.map_or(delay, |wake| wake.min(delay)));
    }

    /// The verdict, and each member with its state and any action, for a debug log.
    pub fn describe(&self) -> String {
        let mut words = format!("{:?}", self.plan.verdict);
        words.extend(self.plan.placement.iter().map(|placement| format!(" by {placement}")));
        words.extend(self.changes_propagation().then_some(", with a new Propagation spec"));
        for Step { status, action, behind, .. } in &self.plan.steps {
            words += &format!("; {} {}", status.name, status.state);
            words.extend(behind.then_some(", held back by the rollout"));
            words.extend((*action != Action::None).then(|| format!(", to {}", verb(action))));
            words.extend((!status.message.is_empty()).then(|| format!(" ({})", status.message)));
        }
        words
    }

    /// Keeps what the next plan needs, and reports the rest. `propagation` is as it now is.
    pub fn publish(self, propagation: Option<&Propagation>) -> Option<Requeue> {
        let Self { shared, index, snapshot, state, plan, previous, now, clock, writing, waits, .. } = self;
        let (key, queues) = (&snapshot.key, &shared.queues);
        let requeue = self.wake.map(|delay| Requeue(delay, if waits { self.trigger } else { Trigger::Timer }));
        let is_busy = self.slots.iter().any(|slot| matches!(slot, Slot::Running))
            || state.histories.values().any(|it| it.unsure_until.is_some());
        let has_copy = || index.kind(&key.kind).is_some_and(|kind| kind.has_copy(key));
        let is_unplaced = propagation.is_none() && snapshot.source.winner.is_none();
        if changes_budgets(index, snapshot, propagation, previous.as_deref(), &plan) {
            let kind = GroupKind::new("policy", "PodDisruptionBudget");
            let budgets = Vec::from_iter(shared.reports.objects().keys_of(&kind, Some(&key.namespace)));
            budgets.into_iter().for_each(|budget| queues.objects.deliver(budget, Trigger::RelatedChanged));
        }
        if is_unplaced && plan.strays.is_empty() && !is_busy && !has_copy() {
            shared.forget(index, key, state);
            return requeue;
        }

        if !plan.intact.is_empty() {
            state.intact.clone_from(&plan.intact);
        }
        for step in plan.steps.iter().filter(|step| step.starved) {
            state.histories.entry(step.status.name.clone()).or_default();
        }
        state.histories.retain(|member, history| {
            history.planned(plan.step(member), &plan.verdict, clock);
            history.expire(now)
        });
        if plan.steps.iter().all(|step| !step.provisional) {
            queues.deferred.remove(key);
        }
        if !writing && !waits && plan.verdict != Verdict::Waiting {
            shared.instruments.latency.end(key, || queues.objects.is_due(key));
        }

        let (last, routed) = (last_status(snapshot, previous.as_deref()), shared.reports.routing.of(key));
        let report = Report::new(snapshot, plan, propagation, last, routed.problem(key), clock);
        let former =
            previous.as_ref().and_then(|it| it.placement.as_ref()).filter(|it| Some(*it) != report.placement.as_ref());
        former.inspect(|id| shared.planned_under(index, id, key, None));
        let revision = snapshot.revision.as_ref().map(|it| &*it.digest).filter(|_| snapshot.staging.is_none());
        report.placement.as_ref().inspect(|id| shared.planned_under(index, id, key, revision));
        let is_newly_governed = previous.is_none_or(|previous| previous.governed != report.governed);
        shared.reports.publish(key, Arc::new(Report { writing: writing || waits, ..report }));
        let is_divided = propagation.is_some_and(|it| it.spec.replicas.is_some_and(|it| it.divided));
        if is_divided && snapshot.has_autoscaler() {
            index.autoscalers_of(key).into_iter().for_each(|it| queues.objects.deliver(it, Trigger::RelatedChanged));
        }
        let scales = snapshot.source.template.as_deref().present().and_then(|it| it.scales.as_ref());
        if let Some(target) = scales.filter(|_| is_newly_governed) {
            let target = ObjectKey::new(target.kind.clone(), &key.namespace, &target.name);
            queues.objects.deliver(target, Trigger::RelatedChanged);
        }
        requeue
    }
}

/// Whether this is a workload whose shares or pod labels may have changed, in a namespace where budgets follow those.
fn changes_budgets(
    index: &Index,
    snapshot: &Snapshot,
    propagation: Option<&Propagation>,
    previous: Option<&Report>,
    plan: &Plan,
) -> bool {
    let [old, new] = [snapshot.propagation.as_deref(), propagation].map(|it| it.map(|it| &it.spec));
    let Some(replicas) = old.and_then(|it| it.replicas).or(new.and_then(|it| it.replicas)) else { return false };
    (replicas.divided || index.propagations.divides_in(&snapshot.key.namespace))
        && (old != new
            || previous.is_none_or(|it| {
                it.verdict != plan.verdict || it.status.template_digest != snapshot.template_digest(Some(&it.status))
            }))
}

fn last_status<'a>(snapshot: &'a Snapshot, previous: Option<&'a Report>) -> Option<&'a PropagationStatus> {
    previous.map(|report| &report.status).or_else(|| snapshot.propagation.as_ref()?.status.as_ref())
}
