//! A namespace in every cluster: Deployments are written to it, and timed until they reach the members.

use std::{cell::Cell, ops::Range, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, channel::mpsc, future::try_join_all};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    arrivals::Arrivals,
    figure::Latencies,
    manifest::{self, apply, every_deployment},
    rig::Rig,
};

/// The default of `muster run --member-concurrency`.
const MEMBER_CONCURRENCY: usize = 8;
/// Keeps one edit out of the way of the next.
const BETWEEN_EDITS: Duration = Duration::from_millis(25);

/// Who takes a Deployment from the host to the members.
#[derive(Clone, Copy, PartialEq)]
pub enum Carrier {
    /// The benchmark itself: the baseline.
    Direct,
    Muster,
}

pub struct Workload<'a> {
    rig: &'a Rig<'a>,
    pub namespace: String,
    carrier: Carrier,
    /// One for each member that is waited for, from the first.
    arrivals: Vec<Arrivals>,
    /// Deployments are numbered from zero.
    created: usize,
    revision: usize,
}

impl<'a> Workload<'a> {
    pub async fn open(rig: &'a Rig<'a>, namespace: &str, carrier: Carrier) -> Result<Self> {
        for server in rig.members.iter().chain([&rig.host]) {
            apply(&server.client, &manifest::namespace(namespace)).await?;
        }
        let arrivals = try_join_all(rig.members.iter().map(|it| Arrivals::watch(&it.client, namespace))).await?;
        Ok(Self { rig, namespace: namespace.to_owned(), carrier, arrivals, created: 0, revision: 0 })
    }

    /// A workload whose Deployments muster places in every member, and in which a first one has arrived.
    pub async fn placed(rig: &'a Rig<'a>, namespace: &str) -> Result<Self> {
        let mut workload = Self::open(rig, namespace, Carrier::Muster).await?;
        workload.place().await?;
        workload.create(1).await?;
        Ok(workload)
    }

    pub async fn place(&self) -> Result<()> {
        let spec = json!({"resources": [every_deployment()]});
        apply(&self.rig.host.client, &manifest::placement(&self.namespace, "deployments", spec)).await
    }

    /// From now on, waits for the first `members` only.
    pub fn heed(&mut self, members: usize) {
        self.arrivals.truncate(members);
    }

    /// Creates more Deployments. Returns the time from the first write to the last arrival.
    pub async fn create(&mut self, count: usize) -> Result<Duration> {
        let numbers = self.created..self.created + count;
        self.created += count;
        self.deliver(numbers).await
    }

    /// Creates the workload's first Deployments without waiting for any copy.
    pub async fn stage(&mut self, count: usize) -> Result<()> {
        self.created = count;
        self.write(0..count).await
    }

    /// The time from `started` until all that was staged has arrived.
    pub async fn staged_arrive(&mut self, started: Instant) -> Result<Duration> {
        self.arrive(0..self.created, started).await
    }

    /// Changes the image of these Deployments.
    pub async fn update(&mut self, numbers: Range<usize>) -> Result<Duration> {
        self.revision += 1;
        self.deliver(numbers).await
    }

    /// Changes the image of the next Deployment in turn, then pauses.
    pub async fn edit(&mut self) -> Result<Duration> {
        let number = self.revision % self.created;
        let took = self.update(number..number + 1).await?;
        sleep(BETWEEN_EDITS).await;
        Ok(took)
    }

    /// Makes `--edits` edits, one at a time.
    pub async fn edits(&mut self) -> Result<Latencies> {
        let mut latencies = Latencies::default();
        self.edit_into(&mut latencies, self.rig.flags.edits).await.map(|()| latencies)
    }

    pub async fn edit_into(&mut self, latencies: &mut Latencies, edits: usize) -> Result<()> {
        for _ in 0..edits {
            latencies.add(self.edit().await?);
        }
        Ok(())
    }

    async fn deliver(&mut self, numbers: Range<usize>) -> Result<Duration> {
        let started = Instant::now();
        self.write(numbers.clone()).await?;
        self.arrive(numbers, started).await
    }

    async fn arrive(&mut self, numbers: Range<usize>, started: Instant) -> Result<Duration> {
        let times = try_join_all(self.arrivals.iter_mut().map(|it| it.of(numbers.clone(), self.revision))).await?;
        Ok(times.into_iter().max().context("no member is waited for")? - started)
    }

    /// The baseline has a queue for each member, as muster does, so that its writers wait for the host alone.
    async fn write(&self, numbers: Range<usize>) -> Result<()> {
        let deployment = |number| manifest::deployment(&self.namespace, number, self.revision);
        let direct = self.rig.members.iter().filter(|_| self.carrier == Carrier::Direct);
        let (queues, lanes): (Vec<_>, Vec<_>) = direct
            .map(|member| {
                let (queue, numbers) = mpsc::unbounded();
                let copy = move |number| async move { apply(&member.client, &deployment(number)).await };
                (queue, numbers.map(Ok).try_for_each_concurrent(MEMBER_CONCURRENCY, copy))
            })
            .unzip();
        // Owns the queues, so that they close when it ends.
        let to_host = async move {
            let queues = &queues;
            let template = |number| async move {
                apply(&self.rig.host.client, &deployment(number)).await?;
                Ok(queues.iter().try_for_each(|queue| queue.unbounded_send(number))?)
            };
            self.rig.in_parallel(numbers, template).await
        };
        tokio::try_join!(to_host, try_join_all(lanes)).map(drop)
    }
}

/// Does one timed thing after another until the burst is over, and sees the last one through.
pub async fn during(
    burst: impl Future<Output = Result<Duration>>,
    mut timed: impl AsyncFnMut() -> Result<Duration>,
) -> Result<(Latencies, Duration)> {
    let over = Cell::new(false);
    let repeated = async {
        let mut latencies = Latencies::default();
        while !over.get() {
            latencies.add(timed().await?);
        }
        Ok(latencies)
    };
    tokio::try_join!(repeated, async { burst.await.inspect(|_| over.set(true)) })
}
