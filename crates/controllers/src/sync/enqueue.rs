//! Decides which of a plan's actions go to their lanes now.

use std::cell::OnceCell;

use muster_api::{CopyState, Interner, LeaveCause, MemberName, Orphaning, Propagation, PropagationSpec};
use muster_apply::Write;
use muster_plan::{
    history::{NextWrite, WriteHistory, attempt},
    input::ExistingObject,
    output::{Action, Step},
};
use muster_runtime::lane::{Slot, Ticket};

use super::{in_flight::InFlightWrite, pass::Pass, trigger::Trigger};

/// A write, from when it is queued until it ends or is withdrawn.
pub struct Job {
    pub write: Write,
    pub trigger: Trigger,
    /// It undoes what someone did in the member.
    pub repair: bool,
    /// What that was. It names fields, and never their values.
    pub drift: Option<Box<str>>,
    /// When the change of the template that it carries was seen.
    pub changed: Option<tokio::time::Instant>,
    pub in_flight: InFlightWrite,
}

/// Whether the member's copy leaves because its template was deleted with `--cascade=orphan`.
fn follows_orphaning(spec: &PropagationSpec, member: &MemberName) -> bool {
    use LeaveCause::{NotInRevision, Recreated, TemplateDeleted};
    let cause = spec.cluster(member).and_then(|entry| Some(entry.leaving.as_ref()?.cause));
    matches!(
        (spec.orphan_dependents, cause),
        (Some(_), Some(Recreated)) | (Some(Orphaning::Deleted), Some(TemplateDeleted | NotInRevision))
    )
}

impl Pass<'_> {
    /// The jobs of the steps that `is_due` accepts, each with its place in its lane. `propagation` is as it now is. A step
    /// that is put off says why in its status.
    pub fn enqueue(
        &mut self,
        propagation: Option<&Propagation>,
        is_due: impl Fn(&Step) -> bool,
    ) -> Vec<(Box<Job>, Ticket)> {
        let mut steps = std::mem::take(&mut self.plan.steps);
        let (foundations, mut interner, mut jobs) = (OnceCell::new(), Interner::default(), Vec::new());
        for step in steps.iter_mut().filter(|step| step.action != Action::None && is_due(step)) {
            let may_go = match propagation {
                _ if step.wait.as_ref().is_some_and(|it| it.is_brief()) => false,
                Some(it) => {
                    !self.waits_for_role(step, &it.spec) && !self.waits_for_writes(step, &it.spec, &foundations)
                }
                // A copy names its Propagation.
                None => step.action.desired().is_none(),
            };
            jobs.extend(may_go.then(|| self.job(step, propagation, &mut interner)).flatten());
        }
        self.plan.steps = steps;
        jobs
    }

    /// `None` while the write is backed off, or an earlier one is running.
    fn job(
        &mut self,
        step: &mut Step,
        propagation: Option<&Propagation>,
        interner: &mut Interner<str>,
    ) -> Option<(Box<Job>, Ticket)> {
        let (snapshot, shared, position) = (self.snapshot, self.shared, self.snapshot.position(&step.status.name)?);
        let (key, member) = (&snapshot.key, &snapshot.members[position]);
        let had_copy = self.previous.as_ref().and_then(|it| it.copy(&member.name)).is_some_and(|it| it.copy.is_some());
        // muster itself deletes the Job of a hook between two runs.
        let had_copy = had_copy && !snapshot.template_in(&member.name).is_some_and(|it| it.is_hook(&key.kind));
        let was = self.previous.as_ref().and_then(|it| it.status.cluster(&member.name)).map(|it| it.state);
        let drift = match &step.action {
            Action::Update { .. } if step.repairs_meanwhile() => Some("it was changed there".into()),
            Action::Update { repair: true, .. } => Some(step.status.message.as_str().into()),
            Action::Create(_) if had_copy && was != Some(CopyState::Removing) => Some("it was deleted there".into()),
            _ => None,
        };
        let mut none = WriteHistory::default();
        let history = self.state.histories.get_mut(&member.name).unwrap_or(&mut none);
        let NextWrite { has_failed, repair, not_before } = history.next_write(step, had_copy);
        let inspected = if let ExistingObject::Foreign(it) = &history.existing { Some(it.clone()) } else { None };
        let backoff = shared.write_backoff.remaining(&(key.clone(), member.name.clone()), attempt(&step.action));
        if let Some(pause) = backoff.max(not_before.filter(|at| *at > self.now).map(|at| at - self.now)) {
            self.wake_after(pause);
            return None;
        }
        let Slot::Free(ticket) = self.slots[position] else {
            // A plan that only reports finds the very write that is running, and is owed nothing.
            if self.trigger.expects_write() && !shared.queues.in_flight.owe(key, self.trigger) {
                shared.queues.objects.deliver(key.clone(), self.trigger);
            }
            self.writing |= !has_failed;
            return None;
        };
        self.writing |= !has_failed && !matches!(step.action, Action::Inspect | Action::Recall);
        let write = Write {
            action: step.action.clone(),
            member: member.clone(),
            reader: snapshot.kind.reader.clone(),
            api_version: step.action.desired().and_then(|it| it.api_version.clone()).unwrap_or_else(|| {
                interner.intern(snapshot.template_in(&member.name).map_or(snapshot.api_version(), |it| &it.api_version))
            }),
            propagation_uid: interner.intern(propagation.and_then(|it| it.metadata.uid.as_deref()).unwrap_or_default()),
            namespace: snapshot.namespace.clone().present(),
            privileged: step.privileged,
            orphans: propagation.is_some_and(|it| follows_orphaning(&it.spec, &member.name)),
            inspected,
        };
        let changed = step.action.desired().filter(|_| !repair).and_then(|_| shared.instruments.latency.started(key));
        let in_flight = shared.queues.in_flight.begin(key, tokio::time::Instant::now());
        Some((Box::new(Job { write, trigger: self.trigger, repair, drift, changed, in_flight }), ticket))
    }
}
