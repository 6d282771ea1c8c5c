//! One reconcile of one object, from top to bottom.

use std::{collections::HashMap, sync::Arc, time::Instant};

use muster_api::{MemberName, ObjectKey};
use muster_index::{Missing, Snapshot, WatchManager};
use muster_plan::{
    member::Member,
    output::{Action, Plan, Step, Verdict},
};
use muster_runtime::lane::{Slot, Ticket};

use super::{
    backlog::PUT_OFF,
    lanes::Lanes,
    pass::Pass,
    persist::{NotPersisted, persist},
    state::{SyncShared, SyncState},
    trigger::{RETRY_SOON, Requeue, Trigger},
};
use crate::{context::Context, instruments::decided};

pub struct Reconciler {
    pub context: Arc<Context>,
    pub watches: Arc<WatchManager>,
    pub shared: Arc<SyncShared>,
    pub lanes: Arc<Lanes>,
}

impl Reconciler {
    pub async fn reconcile(self: Arc<Self>, key: ObjectKey, trigger: Trigger) {
        let queues = &self.shared.queues;
        if queues.backlog.is_full(&key, trigger.into(), &queues.in_flight) {
            decided(|| "waits: most members have enough to write".into());
            return queues.objects.deliver_after(key, PUT_OFF, trigger);
        }
        // First, so that nothing of an earlier plan is carried out, and no write ends unseen after the caches are read.
        let withdrawn = self.lanes.withdraw(&key);
        let mut state = self.shared.take_state(&key);
        // Before the snapshot, so that the resync after a change that the snapshot misses finds this object.
        self.shared.reports.track(&key);
        if trigger.expects_write() {
            self.shared.queues.deferred.insert(key.clone());
        }
        let requeue = match self.watches.read(|index| index.snapshot(&key)).await {
            Ok(Some(snapshot)) => self.carry_out(&snapshot, trigger, &withdrawn, &mut state).await,
            Ok(None) => {
                decided(|| "nothing selects it, and it has no copy".into());
                let index = self.watches.index();
                if self.shared.reports.get(&key).is_some() {
                    self.want_capacity(&key, &index.members().unwrap_or_default(), None);
                }
                self.shared.forget(&index, &key, &mut state);
                None
            }
            Err(missing) => {
                decided(|| format!("waits: {missing:?}"));
                (missing != Missing::Unsynced).then_some(Requeue(RETRY_SOON, trigger))
            }
        };
        self.shared.put_state(&key, state);
        self.shared.queues.planned(key, requeue);
    }

    /// Returns when to run again.
    async fn carry_out(
        &self,
        snapshot: &Snapshot,
        trigger: Trigger,
        withdrawn: &HashMap<MemberName, Slot>,
        state: &mut SyncState,
    ) -> Option<Requeue> {
        let (index, key) = (self.watches.index(), &snapshot.key);
        let slot = |member| withdrawn.get(member).copied().unwrap_or(Slot::Free(Ticket::default()));
        let slots = snapshot.members.iter().map(|member| slot(&member.name)).collect();
        let mut pass = Pass::plan(&self.shared, &index, snapshot, state, trigger, slots, Instant::now());
        self.want_capacity(key, &snapshot.members, Some(&pass.plan));

        // An edit of what a member has already goes out at once. A new member is in the Propagation first.
        let (mut propagation, changes) = (snapshot.propagation.clone(), pass.changes_propagation());
        let needs_it = |step: &Step| changes && step.needs_propagation && step.action != Action::Inspect;
        self.lanes.submit(key, pass.enqueue(propagation.as_deref(), |step| !needs_it(step)));
        let (queues, steps) = (&self.shared.queues, &pass.plan.steps);
        let coming = steps.iter().filter(|step| needs_it(step) && step.action != Action::None).count();
        let unheard = steps.iter().filter(|step| step.provisional).count();
        let admission =
            queues.backlog.admit(key, trigger.into(), &queues.in_flight, coming, unheard, snapshot.members.len());
        if changes {
            match persist(&self.context, &self.watches, &self.shared, snapshot, &pass.plan).await {
                Ok(stored) => {
                    propagation = stored;
                    self.lanes.submit(key, pass.enqueue(propagation.as_deref(), needs_it));
                }
                Err(NotPersisted::Overtaken(delay)) => {
                    decided(|| "waits: its Propagation or template changed meanwhile".into());
                    return Some(Requeue(delay, trigger));
                }
                Err(NotPersisted::Failed(delay, reason)) => {
                    pass.wake_after(delay);
                    pass.plan.verdict = Verdict::Frozen(reason);
                }
            }
        }
        drop(admission);

        if let Some(watch) = pass.needed_watch.take() {
            self.watches.start(watch).await.ok();
        }
        decided(|| pass.describe());
        pass.publish(propagation.as_deref())
    }

    fn want_capacity(&self, key: &ObjectKey, members: &[Arc<Member>], plan: Option<&Plan>) {
        let wants = |member| plan.and_then(|plan| plan.step(member)).is_some_and(|step| step.wants_capacity);
        self.watches.want_capacity(key, members.iter().map(|member| (&member.name, wants(&member.name))));
    }
}
