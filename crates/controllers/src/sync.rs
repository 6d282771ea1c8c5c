//! The `sync` controller: plans each object, records the plan in the host, and hands its actions to the lanes.
//!
//! ```text
//! sweep ─► keys ─► gather ─► plan ─► dispatch ─┬─ lanes ─► write
//!                                              └─ record ─► lanes ─► write
//! ```
//!
//! It is the same for every kind. A reconcile waits only on the host, never on a member.

pub(crate) mod contents;
pub(crate) mod data;
mod dispatch;
pub(crate) mod gather;
mod lanes;
mod neighbours;
mod order;
mod reconcile;
mod record;
mod removals;
mod report;
pub(crate) mod rights;
mod scan;
pub(crate) mod selection;
pub(crate) mod sites;
pub(crate) mod source;
pub(crate) mod sweep;
pub(crate) mod unmatched;
mod write;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use muster_runtime::{
    deliverer::run_workers,
    registry::{Failure, Registration},
};
use tokio_util::sync::CancellationToken;

use self::scan::Scanner;
pub(crate) use self::{gather::Halt, lanes::Lanes, record::is_overtaken};
use crate::{
    Context,
    engine::{Engine, admission::Admission, board::Sweep},
};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "sync",
    about: "Places, updates, repairs and removes the copies",
    workers: 16,
    on_by_default: true,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

/// How often the watches that nothing needs any more are ended.
const RETIRE: Duration = Duration::from_secs(120);

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let engine = context.engine().clone();
    engine.admission.get_or_init(|| Admission::start(&engine.host, &engine.board));
    let lanes = Arc::new(Lanes::new(engine.clone()));
    *context.metrics.lanes.lock() = Arc::downgrade(&lanes);
    let _scanner = Scanner::start(&engine);
    let board = &engine.board;
    board.sweep(Sweep::All);

    let (planning, sweeping) = ((engine.clone(), lanes.clone()), engine.clone());
    let keys = run_workers(board.keys.clone(), workers, stop.clone(), move |key, priority| {
        let (engine, lanes) = planning.clone();
        async move {
            reconcile::reconcile(&engine, &lanes, &key, priority).await;
            engine.board.planned(&key);
        }
    });
    let sweeps = run_workers(board.sweeps.clone(), 2, stop, move |sweep, priority| {
        let engine = sweeping.clone();
        async move { sweep::run(&engine, sweep, priority).await }
    });
    let outcome = tokio::select! {
        outcome = async { tokio::try_join!(keys, sweeps) } => outcome.map(drop),
        _ = async { tokio::join!(engine.kinds.follow(), board.collect(), engine.identity.keep(&engine), follow_members(&engine, &lanes), follow_labels(&engine), retire(&engine)) } => Ok(()),
    };
    lanes.drain().await;
    outcome
}

async fn follow_members(engine: &Engine, lanes: &Lanes) {
    loop {
        let changed = engine.roster.changes().next().await;
        lanes.retain(|member| engine.roster.member(member).is_some());
        engine.board.ledger.lock().retain(|member| engine.roster.member(member).is_some());
        sweep::members_changed(engine, changed);
    }
}

async fn follow_labels(engine: &Engine) {
    loop {
        for relabel in engine.roster.relabels().next().await {
            engine.board.sweep(Sweep::Relabel(relabel));
        }
    }
}

async fn retire(engine: &Engine) {
    loop {
        tokio::time::sleep(RETIRE).await;
        sweep::retire(engine);
    }
}
