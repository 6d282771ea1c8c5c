//! Carries out one job with the `apply` crate, and posts its result to the object's worker.

use std::{sync::Arc, time::Duration};

use muster_api::{GroupKind, MemberName, ObjectKey};
use muster_apply::{Destination, apply};
use muster_client::RequestError;
use muster_index::WatchManager;
use muster_members::WritePermit;
use muster_plan::{
    copy::ManagedCopy,
    history::{WriteOutcome, WriteResult, attempt},
    identity::Identity,
    member::Member,
    output::Action,
};
use muster_runtime::{
    events::Notice,
    informer::{CacheStatus, Store},
    lane::Turn,
};
use serde_json::Value;
use tokio::time::Instant;

use super::{enqueue::Job, state::SyncShared, trigger::Trigger};
use crate::{context::Context, events::on_template};

/// Whatever made a member refuse writes is about to cause a resync, so this is only a fallback.
const AFTER_SKIP: Duration = Duration::from_secs(1);

pub struct Writer {
    pub context: Arc<Context>,
    pub watches: Arc<WatchManager>,
    pub shared: Arc<SyncShared>,
    /// Each write that runs holds a clone.
    pub running: Arc<()>,
}

impl Writer {
    pub async fn carry_out(self: Arc<Self>, turn: Turn<ObjectKey, Box<Job>>, job: Box<Job>) {
        let (key, member, shared) = (turn.key().clone(), &job.write.member.name, &self.shared);
        let is_counted =
            job.write.action.removes() && shared.removals.budget(member, |it| it.intent(&key).leaving) == Some(true);
        let destination = LaneDestination { writer: &self, member, turn: &turn };
        let served = destination.store().filter(|it| it.status() == CacheStatus::Synced).and_then(|it| it.resource());
        let outcome = match self.context.members.clients.client(member).zip(served) {
            Some((client, served)) => apply(client, served, &key, &job.write, &destination).await,
            None => WriteOutcome::Skipped,
        };
        let (now, is_done, is_skipped) =
            (Instant::now(), matches!(outcome, WriteOutcome::Done), matches!(outcome, WriteOutcome::Skipped));
        if is_done {
            job.changed.inspect(|changed| shared.instruments.latency.arrived(*changed));
            shared.queues.in_flight.succeeded(now);
            job.drift.as_deref().inspect(|drift| self.tell_of_repair(&key, member, drift));
            is_counted.then(|| shared.removals.budget(member, |budget| budget.removed(&key, now.into_std())));
        }
        let result =
            WriteResult { attempt: attempt(&job.write.action), repair: job.repair, outcome, at: now.into_std() };
        shared.post(&key, member, result);
        let was_superseded = turn.finish();
        let owed = job.in_flight.finish();
        if is_done && owed.is_none() {
            return shared.queues.report_later(&key, Trigger::WriteEnded);
        }
        // What only looked is followed by the write that it was for.
        let trigger =
            Trigger::WriteEnded.or_higher(owed).or_higher((job.write.action == Action::Inspect).then_some(job.trigger));
        let delay = if is_skipped && !was_superseded { AFTER_SKIP } else { Duration::ZERO };
        shared.queues.objects.deliver_after(key, delay, trigger);
    }

    fn tell_of_repair(&self, key: &ObjectKey, member: &MemberName, drift: &str) {
        tracing::info!(%member, "repaired {key}: {drift}");
        let (index, notice) =
            (self.watches.index(), Notice::normal("DriftRepaired", format!("{key} in {member}: {drift}")));
        if let Some(propagation) = index.propagations.get(key).present() {
            on_template(&self.context.recorder, &index, &propagation.spec, std::iter::once(notice));
        }
    }
}

struct LaneDestination<'a> {
    writer: &'a Writer,
    member: &'a MemberName,
    turn: &'a Turn<ObjectKey, Box<Job>>,
}

impl LaneDestination<'_> {
    /// The cache of the moment, which may be a newer one than the action was planned from.
    fn store(&self) -> Option<Arc<Store<ManagedCopy>>> {
        self.writer.watches.copy_store(&self.turn.key().kind, self.member)
    }
}

impl Destination for LaneDestination<'_> {
    type Permit = WritePermit;

    fn permit(&self) -> Option<(WritePermit, Arc<Member>)> {
        let permit = self.writer.context.members.registry.permit(self.member)?;
        let member = permit.member.clone();
        Some((permit, member))
    }

    async fn token(&self) {
        self.turn.token().await;
    }

    async fn announce_removal(&self) -> Result<(), RequestError> {
        self.writer.shared.removals.announce(&self.writer.context.members, self.member, self.turn.key()).await
    }

    fn federation(&self) -> &str {
        &self.writer.context.settings.index.federation
    }

    fn identity(&self) -> Option<Arc<Identity>> {
        self.writer.watches.index().identity()
    }

    fn owns(&self, kind: &GroupKind, object: &Value) -> bool {
        self.writer.watches.index().owns(kind, object)
    }

    fn cached(&self) -> Option<Arc<ManagedCopy>> {
        self.store()?.get(&self.turn.key().into()).present()
    }

    fn observed(&self, object: &[u8]) {
        self.store().inspect(|store| store.wrote(object));
    }

    fn deleted(&self, resource_version: &str) {
        self.store().inspect(|store| store.deleted(&self.turn.key().into(), resource_version));
    }
}
