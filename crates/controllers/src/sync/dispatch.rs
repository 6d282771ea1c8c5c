//! Decides when each of a plan's actions goes to its lane, and lays what earlier tries showed over its step.

use std::{sync::OnceLock, time::Duration};

use muster_api::{CopyState, MemberName, ObjectKey, Propagation};
use muster_plan::output::{Action, Step};
use muster_runtime::{deliverer::Priority, lane::Slot};
use tokio::time::Instant;

use super::{
    gather::Gathered,
    lanes::{Job, Lanes},
    order,
};
use crate::engine::{Engine, memo::Report, texts::Texts};

pub struct Dispatcher<'a> {
    pub engine: &'a Engine,
    pub lanes: &'a Lanes,
    pub key: &'a ObjectKey,
    pub gathered: &'a Gathered,
    pub slots: &'a [Slot],
    pub priority: Priority,
    pub previous: Option<&'a Report>,
    /// When the object should be planned again.
    pub wake: Option<Duration>,
    pub writing: bool,
    /// An action waits for another object.
    pub waits: bool,
    /// It has not waited too long already.
    pub may_wait: bool,
    /// What goes ahead of any first copy, once that has been asked.
    pub groundwork: OnceLock<Vec<ObjectKey>>,
    /// Shared by the object's jobs.
    pub texts: Texts,
}

impl Dispatcher<'_> {
    pub fn wake_after(&mut self, delay: Duration) {
        self.wake = Some(self.wake.map_or(delay, |wake| wake.min(delay)));
    }

    /// `record` is the Propagation as it now is.
    pub fn dispatch(&mut self, step: &mut Step, record: Option<&Propagation>) {
        let Ok(index) = self.gathered.members.binary_search_by(|member| member.name.cmp(&step.status.name)) else {
            return;
        };
        let (member, board) = (&self.gathered.members[index], &self.engine.board);
        if step.action == Action::None || (record.is_none() && step.action.desired().is_some()) {
            return;
        }
        if let Some(record) = record.filter(|_| step.action.desired().is_some())
            && let Some(role) = order::own_role(self.engine, self.key, self.gathered, &record.spec, &member.name)
        {
            // First, so that a plan of the Role that ends meanwhile is not missed.
            board.wait_for(&role, self.key, self.priority);
            if !order::is_in_place(self.engine, &role, &record.spec, &member.name) {
                step.status.message = format!("it goes after {role}, which must be placed there from the same source");
                return;
            }
        }
        if let Some(ahead) = record.and_then(|record| self.awaited(step, record)) {
            step.status.message = format!("it goes after {ahead}");
            board.wait_for(&ahead, self.key, self.priority);
            self.waits = true;
            return self.wake_after(Duration::from_millis(250));
        }
        let mut memos = board.memos.lock();
        let memo = memos.entry(self.key);
        let mut note = memo.notes.get_mut(&member.name);
        let attempt = super::write::attempt(&step.action);
        let failure = note.as_ref().and_then(|note| note.failure.as_ref()).filter(|failure| failure.attempt == attempt);
        let has_failed = failure.is_some();
        if let Some(failure) = failure {
            (step.status.state, step.provisional) = (failure.state, false);
            step.status.message.clone_from(&failure.message);
        }
        let fight = note.as_mut().and_then(|note| note.fight.as_mut());
        let repair = match &step.action {
            Action::Update { repair, .. } => *repair,
            Action::Create(_) => fight.is_some() || self.had_copy(&member.name),
            _ => false,
        };
        let mut pause = board.member_backoff.remaining(&(self.key.clone(), member.name.clone()), attempt);
        if let Some(fight) = fight.filter(|_| repair) {
            fight.lost = true;
            if let Some(next) = fight.next_repair().filter(|_| !has_failed) {
                let what =
                    if step.copy.is_some() { &step.status.message } else { "the copy was deleted in the member" };
                let message = format!("{what}, again and again, so it is repaired less and less often");
                (step.status.state, step.status.message) = (CopyState::Drifted, message);
                pause = pause.max(next.checked_duration_since(Instant::now()));
            }
        }
        let ticket = match (pause, self.slots[index]) {
            (Some(pause), _) => return self.wake_after(pause),
            (None, Slot::Running) => {
                // A plan that only reports finds the very write that is running, and owes nothing.
                memo.owed = memo.owed.max(Some(self.priority).filter(|priority| *priority > Priority::Resync));
                self.writing |= !has_failed;
                return;
            }
            (None, Slot::Free(ticket)) => ticket,
        };
        drop(memos);
        self.writing |= !has_failed && step.action != Action::Inspect;
        let job = Job {
            kind: self.gathered.kind.clone(),
            action: step.action.clone(),
            changed: step.action.desired().filter(|_| !repair).and_then(|_| board.latency.started(self.key)),
            api_version: self.texts.share(self.gathered.api_version_in(self.key, &member.name)),
            record: self.texts.share(record.and_then(|record| record.metadata.uid.as_deref()).unwrap_or_default()),
            member: member.clone(),
            namespace: self.gathered.namespace.clone().present(),
            priority: self.priority,
            repair,
            privileged: step.privileged,
            flight: board.traffic.depart(self.key, Instant::now()),
        };
        self.lanes.submit(&member.name, self.key.clone(), job, ticket);
    }

    /// An object that should reach the member first, and has not yet.
    fn awaited(&self, step: &Step, record: &Propagation) -> Option<ObjectKey> {
        let is_first = match &step.action {
            _ if !self.may_wait => return None,
            Action::Create(_) => true,
            Action::Adopt { .. } => false,
            Action::Update { desired, .. } if step.copy.as_ref()?.stamp?.content != desired.stamp.content => false,
            _ => return None,
        };
        let find = || order::groundwork(self.engine, self.key, self.gathered);
        let groundwork = is_first.then(|| self.groundwork.get_or_init(find)).into_iter().flatten();
        let mut ahead = groundwork.cloned().chain(order::dependencies(&record.spec, &step.status.name));
        ahead.find(|key| order::is_pending(self.engine, key, &step.status.name))
    }

    fn had_copy(&self, member: &MemberName) -> bool {
        self.previous.and_then(|report| report.sighting(member)).is_some_and(|sighting| sighting.copy.is_some())
    }
}
