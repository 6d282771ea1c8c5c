//! The `status` controller: writes what the plans found to Propagations, templates, Placements and MemberClusters.
//!
//! Nothing waits for a status, so each is put off while its object is changing, and written only if it differs.

mod bundle;
mod cooldown;
mod member;
mod object;
mod other_hosts;
mod overrides;
mod pacing;
mod placement;
mod queue;
mod rate_limiter;
mod rules;
mod stand_in;
mod writer;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use muster_runtime::{
    deliverer::run_workers,
    registry::{Failure, Registration},
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{
    queue::{StatusKey, StatusQueue},
    writer::{StatusOutcome, StatusWriter},
};
use crate::{
    context::Context,
    instruments::{Reason, decided, reconcile_span},
    reports::object::PolicyKey,
};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "status",
    about: "Reports on the copies, in the status of Propagations, Placements and a hub's templates",
    workers: 4,
    on_by_default: true,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

/// The first failures are usually races with a change that is about to be planned, so only a longer backoff is logged.
const QUIET_BACKOFF: Duration = Duration::from_secs(1);

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let watches = context.start_watches();
    let queue = context.kept.get_or_init(|| StatusQueue::start(&context, &watches));
    let writer = Arc::new(StatusWriter { context, watches, queue: queue.clone(), started: Instant::now() });
    let workers = run_workers(queue.keys.clone(), workers, stop, move |key: StatusKey, Reason(trigger, _)| {
        let span = reconcile_span("status", &key, &format_args!("{trigger}"));
        reconcile(writer.clone(), key).instrument(span)
    });
    tokio::select! {
        outcome = workers => outcome,
        () = queue.backoff.run_collector() => Ok(()),
    }
}

async fn reconcile(writer: Arc<StatusWriter>, key: StatusKey) {
    let (queue, backoff) = (&writer.queue, &writer.queue.backoff);
    if let Some(wait) = backoff.remaining(&key, 0) {
        decided(|| format!("backs off for {wait:?}"));
        return queue.add(key, wait, "Retry");
    }
    if let StatusKey::Policy(policy) = &key {
        let objects = writer.context.reports.objects().count_audience(policy);
        let begun = queue.cooldowns.lock().begin(policy, objects, Instant::now());
        if let Err(wait) = begun {
            decided(|| format!("has {objects} objects, so it rests for {wait:?}"));
            return queue.add(key, wait, "Timer");
        }
    }
    let outcome = match &key {
        StatusKey::Object(key) => writer.write_object(key).await,
        StatusKey::Policy(PolicyKey::Placement(id)) => writer.write_placement(id).await,
        StatusKey::Policy(PolicyKey::Override(id)) => writer.write_override(id).await,
        StatusKey::Bundle(key) => writer.write_bundle(key).await,
        StatusKey::KindRules => writer.write_rules().await,
        StatusKey::Member(name) => writer.write_member(name).await,
    };
    decided(|| outcome.as_ref().map_or_else(|error| format!("failed: {error}"), |outcome| format!("{outcome:?}")));
    match outcome {
        Ok(outcome) => {
            backoff.clear(&key);
            if let StatusOutcome::Waits(wait) = outcome {
                queue.add(key, wait, "Timer");
            }
        }
        Err(error) => {
            let wait = backoff.fail(key.clone(), 0, error.retry_after());
            if wait > QUIET_BACKOFF {
                tracing::warn!("cannot write the status of {key}: {error}");
            }
            queue.add(key, wait, "Retry");
        }
    }
}
