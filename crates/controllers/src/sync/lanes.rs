//! A lane for each member, and the task that lets its jobs out.

use std::{collections::HashMap, sync::Arc, time::Duration};

use dashmap::DashMap;
use futures::FutureExt;
use muster_api::{MemberName, ObjectKey};
use muster_plan::history::UNANSWERED_WRITE_WINDOW;
use muster_runtime::lane::{Lane, Slot, Ticket};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{enqueue::Job, trigger::Trigger, write::Writer};
use crate::instruments::Measured;

/// In a burst, how long a lane that has run dry lets writes gather. A server spends less on several at once.
const BATCH: Duration = Duration::from_millis(200);
/// How long a stop waits for the writes that have begun.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const DRAIN_POLL: Duration = Duration::from_millis(10);

/// While this many writes run in all, a lane runs one at a time. More would only wait for muster's own CPU, until the
/// members' probes timed out behind them. A lane that is longer than the average runs two, or the lanes would drift apart
/// by chance, and the long ones take ever more memory.
const MOST_RUNNING: usize = 1024;

type JobLane = Lane<ObjectKey, Box<Job>>;

pub struct Lanes {
    writer: Arc<Writer>,
    /// Each with the task that drives it.
    lanes: DashMap<MemberName, (JobLane, AbortOnDropHandle<()>)>,
}

impl Lanes {
    pub fn new(writer: Writer) -> Self {
        // Every reconcile walks the whole map, which locks each shard.
        Self { writer: Arc::new(writer), lanes: DashMap::with_shard_amount(2) }
    }

    /// Drops the object's jobs that have not begun, and returns what each lane had of the object.
    pub fn withdraw(&self, key: &ObjectKey) -> HashMap<MemberName, Slot> {
        self.lanes.iter().map(|entry| (entry.key().clone(), entry.0.withdraw(key))).collect()
    }

    pub fn submit(&self, key: &ObjectKey, jobs: Vec<(Box<Job>, Ticket)>) {
        for (job, ticket) in jobs {
            let start = || {
                let lane = Lane::new(self.writer.context.settings.lanes, ObjectKey::flow);
                (lane.clone(), AbortOnDropHandle::new(tokio::spawn(drive(self.writer.clone(), lane))))
            };
            let lane = self.lanes.entry(job.write.member.name.clone()).or_insert_with(start).0.clone();
            let priority = job.trigger.into();
            lane.submit(key.clone(), job, priority, ticket);
        }
    }

    pub fn retain(&self, exists: impl Fn(&MemberName) -> bool) {
        self.lanes.retain(|member, _| exists(member));
    }

    /// Drops the jobs that have not begun, and gives the others a little time to end.
    pub async fn drain(&self) {
        let lanes: Vec<_> = self.lanes.iter().map(|entry| entry.0.clone()).collect();
        lanes.iter().for_each(|lane| drop(lane.clear()));
        let ended = async {
            while lanes.iter().any(|lane| lane.running() > 0) {
                sleep(DRAIN_POLL).await;
            }
        };
        timeout(DRAIN_TIMEOUT, ended).await.ok();
    }
}

impl Measured for Lanes {
    fn queue_depths(&self) -> Vec<(&'static str, usize)> {
        let queues = &self.writer.shared.queues;
        vec![("objects", queues.objects.due()), ("sweeps", queues.resyncs.due())]
    }

    fn backoff_entries(&self) -> usize {
        self.writer.shared.write_backoff.len() + self.writer.shared.propagation_backoff.len()
    }

    fn lane_depth(&self, member: &MemberName) -> usize {
        self.lanes.get(member).map_or(0, |entry| entry.0.len())
    }
}

async fn drive(writer: Arc<Writer>, lane: JobLane) {
    let (queues, mut jobs, mut running) = (&writer.shared.queues, JoinSet::new(), HashMap::new());
    let is_long = || {
        let members = writer.context.members.registry.members();
        members.is_some_and(|members| lane.len() * members.len() > queues.in_flight.total())
    };
    loop {
        let may_start =
            jobs.is_empty() || Arc::strong_count(&writer.running) <= MOST_RUNNING || (jobs.len() == 1 && is_long());
        tokio::select! {
            (turn, job) = lane.next(), if may_start => {
                let write = (turn.key().clone(), job.write.member.name.clone());
                if queues.in_flight.is_burst(Instant::now()) {
                    lane.gather(BATCH);
                }
                let (counted, writing) = (writer.running.clone(), writer.clone().carry_out(turn, job));
                running.insert(jobs.spawn(writing.map(move |()| drop(counted))).id(), write);
            }
            Some(ended) = jobs.join_next_with_id() => {
                let id = ended.as_ref().map_or_else(|error| error.id(), |(id, ())| *id);
                if let Some(((key, member), error)) = running.remove(&id).zip(ended.err()) {
                    tracing::error!(%member, "a write ended early: {error}");
                    queues.objects.deliver_after(key, UNANSWERED_WRITE_WINDOW, Trigger::Timer);
                }
            }
        }
    }
}
