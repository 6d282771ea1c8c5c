//! The `rollout` controller: takes a revision when a staged Placement's objects have changed, and moves it on.
//!
//! It writes only to the host: which revision each member is on. The `sync` controller carries that out.

mod health;
mod origin;
mod pacing;
mod review;

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use futures::FutureExt;
use muster_index::{Change, WatchManager};
use muster_plan::placement::PlacementId;
use muster_runtime::{
    deliverer::{Deliverer, Priority, run_workers},
    registry::{Failure, Registration},
    subscribers::Subscriber,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{
    pacing::{AFTER_PLAN, interval, is_urgent},
    review::{RETRY_SOON, Reviewer},
};
use crate::{
    context::Context,
    instruments::{Measured, Reason, decided, reconcile_span},
    reports::{
        Reported,
        object::{PolicyKey, Report},
    },
};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "rollout",
    about: "Takes revisions, and moves them through the stages of the Placements that have a rollout",
    workers: 2,
    on_by_default: true,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

/// Lets the plans that follow a change come first.
const AFTER_CHANGE: Duration = Duration::from_millis(200);
const AFTER_PROBLEM: Duration = Duration::from_secs(4);

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let watches = context.start_watches();
    let queue = context.kept.get_or_init(|| {
        let queue = Arc::new(RolloutQueue {
            keys: Deliverer::fair(|id| &id.namespace),
            watches: watches.clone(),
            intervals: DashMap::new(),
        });
        watches.changes.subscribe(queue.clone());
        context.reports.changes.subscribe(queue.clone());
        context.instruments.register(queue.clone());
        queue
    });
    queue.add_staged(Duration::ZERO, "Start");
    watches.index().rollouts.all().for_each(|it| queue.add(&(&it.spec.placement).into(), Duration::ZERO, "Start"));

    let reviewer = Arc::new(Reviewer { context, watches, states: Default::default() });
    run_workers(queue.keys.clone(), workers, stop, move |id: PlacementId, Reason(trigger, _)| {
        let span = reconcile_span("rollout", &id, &format_args!("{trigger}"));
        reconcile(reviewer.clone(), queue.clone(), id).instrument(span)
    })
    .await
}

async fn reconcile(reviewer: Arc<Reviewer>, queue: Arc<RolloutQueue>, id: PlacementId) {
    let mut state = reviewer.states.remove(&id).map(|(_, state)| state).unwrap_or_default();
    let interval = interval(reviewer.context.reports.objects().count_audience(&PolicyKey::Placement(id.clone())));
    let outcome = reviewer.review(&id, &mut state, interval).await;
    decided(|| reviewer.describe(&id, &outcome));
    if reviewer.context.reports.set_rollout_problem(&id, outcome.as_ref().err())
        && let Err(problem) = &outcome
    {
        tracing::warn!("{id}: {}", problem.message);
    }
    if let Some(delay) = outcome.unwrap_or(Some(AFTER_PROBLEM)) {
        queue.add(&id, delay, "Timer");
        queue.intervals.insert(id.clone(), interval);
        reviewer.states.insert(id, state);
    } else {
        queue.intervals.remove(&id);
    }
}

struct RolloutQueue {
    keys: Deliverer<PlacementId, Reason>,
    watches: Arc<WatchManager>,
    /// Of the rollouts that have a review ahead of them.
    intervals: DashMap<PlacementId, Duration>,
}

impl RolloutQueue {
    fn add(&self, id: &PlacementId, delay: Duration, trigger: &'static str) {
        self.keys.deliver_after(id.clone(), delay, Reason(trigger, Priority::New));
    }

    fn delay_after_plan(&self, id: &PlacementId, old: Option<&Report>, new: &Report) -> Duration {
        let Some(interval) = self.intervals.get(id).map(|it| *it) else { return AFTER_PLAN };
        let rollout = self.watches.index().rollouts.get(id).present();
        if is_urgent(rollout.as_ref().map(|it| &it.spec), old, new) { AFTER_PLAN } else { interval }
    }

    fn add_staged(&self, delay: Duration, trigger: &'static str) {
        let placements = self.watches.index().placements.all().into_iter();
        placements.filter(|it| it.rules.rollout.is_some()).for_each(|it| self.add(&it.id, delay, trigger));
    }
}

impl Subscriber<Change> for RolloutQueue {
    fn notify(&self, change: &Change) {
        match change {
            Change::Placement(id) => self.add(id, AFTER_CHANGE, "PlacementChanged"),
            Change::Rollout { placement, .. } => self.add(placement, Duration::ZERO, "RolloutChanged"),
            Change::HostListed { .. } | Change::HostConfiguration | Change::Identity => {
                self.add_staged(AFTER_CHANGE, "HostChanged")
            }
            // One whose rules match no member is part of a revision, and yet changes no report.
            Change::Override(_) => self.add_staged(AFTER_CHANGE, "OverrideChanged"),
            Change::Members(_) => self.add_staged(AFTER_CHANGE, "MembersChanged"),
            _ => {}
        }
    }
}

impl Subscriber<Reported> for RolloutQueue {
    fn notify(&self, reported: &Reported) {
        let staged = |report: &Report| report.staging.as_ref().map(|(placement, _)| placement.clone());
        let (id, delay, trigger) = match reported {
            Reported::Object { old, new, .. } => match staged(new) {
                Some(id) => {
                    let delay = self.delay_after_plan(&id, old.as_deref(), new);
                    (Some(id), delay, "ObjectPlanned")
                }
                None => (old.as_deref().and_then(staged), AFTER_PLAN, "ObjectPlanned"),
            },
            Reported::Forgotten { old, .. } => (staged(old), RETRY_SOON, "ObjectGone"),
            Reported::Member(_) | Reported::RolloutProblem(_) => return,
        };
        id.iter().for_each(|id| self.add(id, delay, trigger));
    }
}

impl Measured for RolloutQueue {
    fn queue_depths(&self) -> Vec<(&'static str, usize)> {
        vec![("rollouts", self.keys.due())]
    }
}
