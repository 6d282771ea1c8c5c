//! The `sync` controller: plans each object, stores the plan in its Propagation, and hands the writes to the lanes.
//!
//! ```text
//! Change ─► queues ─► reconcile: snapshot, plan, persist, enqueue, publish ─► Reports
//!             ▲                                              │
//!             └─────────────── WriteResult ◄─ lanes ◄────────┘
//! ```
//!
//! It is the same for every kind. A reconcile waits only on the host, never on a member.

mod backlog;
mod enqueue;
mod hooks;
mod in_flight;
mod lanes;
mod order;
mod pass;
mod persist;
mod queues;
mod reconcile;
mod removals;
mod resync;
mod scan;
mod state;
mod survey;
#[cfg(test)]
mod tests;
mod trigger;
mod turns;
mod write;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use muster_api::ObjectKey;
use muster_runtime::{
    deliverer::run_workers,
    registry::{Failure, Registration},
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{
    lanes::Lanes,
    reconcile::Reconciler,
    resync::{resync, retire},
    scan::Scanner,
    state::SyncShared,
    trigger::{Resync, Trigger},
    write::Writer,
};
use crate::{context::Context, instruments::reconcile_span};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "sync",
    about: "Places, updates, repairs and removes the copies",
    workers: 16,
    on_by_default: true,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

const RESYNC_WORKERS: usize = 2;
/// How often the watches that nothing needs any more are ended.
const RETIRE_INTERVAL: Duration = Duration::from_secs(120);

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let watches = context.start_watches();
    let Context { reports, diagnoses, instruments, .. } = &*context;
    // Kept, or a key that always panics would be first in the queue again after each restart.
    let shared = context.kept.get_or_init(|| {
        let shared = Arc::new(SyncShared::new(reports, diagnoses, instruments, context.settings.removal_limit));
        watches.changes.subscribe(shared.clone());
        diagnoses.changes.subscribe(shared.queues.clone());
        reports.routing.changes.subscribe(shared.queues.clone());
        reports.follow(shared.queues.clone());
        shared
    });
    let lanes = Arc::new(Lanes::new(Writer {
        running: Arc::default(),
        context: context.clone(),
        watches: watches.clone(),
        shared: shared.clone(),
    }));
    let queues = &shared.queues;
    instruments.register(lanes.clone());
    watches.require_admission();
    queues.resyncs.deliver(Resync::All, Trigger::Start);
    let _scanner = Scanner::start(&context, &watches);

    let reconciler = Arc::new(Reconciler {
        context: context.clone(),
        watches: watches.clone(),
        shared: shared.clone(),
        lanes: lanes.clone(),
    });
    let resyncer = reconciler.clone();
    let objects = run_workers(queues.objects.clone(), workers, stop.clone(), move |key: ObjectKey, trigger| {
        let span = reconcile_span("sync", &key, &trigger);
        reconciler.clone().reconcile(key, trigger).instrument(span)
    });
    let resyncs = run_workers(queues.resyncs.clone(), RESYNC_WORKERS, stop, move |scope, trigger| {
        resync(resyncer.clone(), scope, trigger)
    });
    let retiring = async {
        loop {
            sleep(RETIRE_INTERVAL).await;
            retire(&watches, reports);
        }
    };
    let (writes, propagations) = (shared.write_backoff.run_collector(), shared.propagation_backoff.run_collector());
    let outcome = tokio::select! {
        outcome = async { tokio::try_join!(objects, resyncs) } => outcome.map(drop),
        _ = async { tokio::join!(watches.run(), writes, propagations, retiring) } => Ok(()),
    };
    lanes.drain().await;
    outcome
}
