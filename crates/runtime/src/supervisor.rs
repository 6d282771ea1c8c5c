//! Keeps the controllers running, and stops them within a deadline.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::backoff::Retry;
use crate::registry::{Failure, Selected};

const FIRST_RESTART: Duration = Duration::from_millis(200);
const SLOWEST_RESTART: Duration = Duration::from_secs(10);
/// A controller that ran this long is not in a crash loop, so its backoff starts afresh.
const STEADY: Duration = Duration::from_secs(5);
/// The most characters of a failure that are kept.
const LONGEST_FAILURE: usize = 500;

/// How one controller is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerState {
    /// Its registered name.
    pub name: &'static str,
    /// False while it waits to be restarted, and once it has stopped.
    pub running: bool,
    /// How often it has been started again.
    pub restarts: u64,
    /// Why it last stopped unasked, as one printable line.
    pub last_failure: Option<String>,
}

/// The controllers' states, for `/readyz`. A clone is another handle.
#[derive(Clone, Default)]
pub struct Vitality(Arc<Mutex<BTreeMap<&'static str, ControllerState>>>);

impl Vitality {
    /// Every supervised controller, by name. Empty until [`supervise`] runs.
    pub fn snapshot(&self) -> Vec<ControllerState> {
        self.0.lock().values().cloned().collect()
    }

    fn update(&self, name: &'static str, change: impl FnOnce(&mut ControllerState)) {
        let unstarted = ControllerState { name, running: false, restarts: 0, last_failure: None };
        change(self.0.lock().entry(name).or_insert(unstarted));
    }
}

/// How supervision ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Every controller stopped when it was told to.
    Drained,
    /// These controllers were still running at the deadline, and were aborted.
    DeadlinePassed(Vec<&'static str>),
    /// A controller failed in a way that no restart mends.
    Fatal { controller: &'static str, message: String },
}

/// Runs the controllers until `stop` or a fatal failure, and then gives them `deadline` to finish.
///
/// A controller that ends, fails or panics has its token cancelled, which stops the tasks that it left behind, and
/// is restarted with backoff while the others go on. `stop` itself is never cancelled from here.
pub async fn supervise<C: Send + Sync + 'static>(
    selected: Vec<Selected<C>>,
    context: Arc<C>,
    vitality: Vitality,
    stop: CancellationToken,
    deadline: Duration,
) -> Exit {
    let supervision = Arc::new(Supervision { context, vitality, stop: stop.child_token(), fatal: OnceLock::new() });
    let Supervision { vitality, stop, fatal, .. } = &*supervision;
    selected.iter().for_each(|controller| vitality.update(controller.name, |_| {}));
    let mut tasks: JoinSet<()> = selected.into_iter().map(|one| supervision.clone().keep_running(one)).collect();

    stop.cancelled().await;
    timeout(deadline, async { while tasks.join_next().await.is_some() {} }).await.ok();
    // Aborted tasks are not awaited: one that is stuck outside an await would hold up the exit.
    tasks.abort_all();
    let late: Vec<_> = vitality.snapshot().iter().filter(|state| state.running).map(|state| state.name).collect();
    late.iter().for_each(|name| vitality.update(name, |state| state.running = false));
    match fatal.get() {
        Some(fatal) => fatal.clone(),
        None if late.is_empty() => Exit::Drained,
        None => Exit::DeadlinePassed(late),
    }
}

struct Supervision<C> {
    context: Arc<C>,
    vitality: Vitality,
    stop: CancellationToken,
    /// The first fatal failure, which is the likely cause of any others.
    fatal: OnceLock<Exit>,
}

impl<C> Supervision<C> {
    async fn keep_running(self: Arc<Self>, controller: Selected<C>) {
        let name = controller.name;
        let mut retry = Retry::new(FIRST_RESTART, SLOWEST_RESTART);
        while !self.stop.is_cancelled() {
            let started = Instant::now();
            let failure = match self.run_once(&controller).await {
                Ok(()) if self.stop.is_cancelled() => return,
                Ok(()) => Failure::Restart("ended without being told to".into()),
                Err(failure) => failure,
            };
            let cause = one_line(&failure.to_string());
            self.vitality.update(name, |state| state.last_failure = Some(cause.clone()));
            if let Failure::Fatal(message) = failure {
                self.fatal.get_or_init(|| Exit::Fatal { controller: name, message });
                return self.stop.cancel();
            }
            if self.stop.is_cancelled() {
                return tracing::warn!(controller = name, %cause, "controller failed while stopping");
            }
            if started.elapsed() >= STEADY {
                retry.reset();
            }
            let delay = retry.delay();
            tracing::error!(controller = name, %cause, "controller stopped; restarting it in {delay:.1?}");
            if self.stop.run_until_cancelled(sleep(delay)).await.is_some() {
                self.vitality.update(name, |state| state.restarts += 1);
            }
        }
    }

    async fn run_once(&self, controller: &Selected<C>) -> Result<(), Failure> {
        let token = self.stop.child_token();
        let _cancel_leftovers = token.clone().drop_guard();
        self.vitality.update(controller.name, |state| state.running = true);
        // The constructor is called inside the future, so that a panic in it is caught too.
        let run = async { (controller.start)(self.context.clone(), controller.workers, token).await };
        let ended = AssertUnwindSafe(run).catch_unwind().await;
        self.vitality.update(controller.name, |state| state.running = false);
        ended.unwrap_or_else(|panic| Err(Failure::from_panic(panic)))
    }
}

fn one_line(text: &str) -> String {
    text.chars().take(LONGEST_FAILURE).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
