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

use crate::backoff::delays;
use crate::registry::{Failure, Registration};

const FIRST_RESTART: Duration = Duration::from_millis(100);
const SLOWEST_RESTART: Duration = Duration::from_secs(10);
/// A controller that ran this long is not in a crash loop, so its backoff starts afresh.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);
/// The most characters of a failure that are kept.
const LONGEST_FAILURE: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerState {
    /// Its registered name, or for a part of a controller `controller/part`.
    pub name: String,
    /// False while it waits to be restarted, and once it has stopped.
    pub running: bool,
    pub restarts: u64,
    /// Why it last stopped unasked, as one printable line.
    pub last_failure: Option<String>,
}

/// The controllers' states, for `/readyz`. A clone is another handle.
#[derive(Clone, Default)]
pub struct Liveness(Arc<Mutex<BTreeMap<String, ControllerState>>>);

impl Liveness {
    /// Every supervised controller, by name. Empty until [`supervise`] runs.
    pub fn snapshot(&self) -> Vec<ControllerState> {
        self.0.lock().values().cloned().collect()
    }

    fn update(&self, name: &str, change: impl FnOnce(&mut ControllerState)) {
        let unstarted = ControllerState { name: name.into(), running: false, restarts: 0, last_failure: None };
        change(self.0.lock().entry(name.into()).or_insert(unstarted));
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
    selected: Vec<Registration<C>>,
    context: Arc<C>,
    liveness: Liveness,
    stop: CancellationToken,
    deadline: Duration,
) -> Exit {
    let (stop, fatal) = (stop.child_token(), Arc::new(OnceLock::new()));
    let names: Vec<_> = selected.iter().map(|controller| controller.name).collect();
    names.iter().for_each(|name| liveness.update(name, |_| {}));
    let run = |Registration { name, workers, start, .. }| {
        let supervision =
            Supervision { controller: name, liveness: liveness.clone(), stop: stop.clone(), fatal: fatal.clone() };
        let (context, parent) = (context.clone(), supervision.clone());
        let start = move |token| PARENT.scope(parent.clone(), start(context.clone(), workers, token));
        supervision.keep_running(name.into(), start)
    };
    let mut tasks: JoinSet<()> = selected.into_iter().map(run).collect();

    stop.cancelled().await;
    timeout(deadline, async { while tasks.join_next().await.is_some() {} }).await.ok();
    // Aborted tasks are not awaited: one that is stuck outside an await would hold up the exit.
    let states = liveness.snapshot();
    tasks.abort_all();
    let is_late = |name: &&str| states.iter().any(|state| state.running && state.name == *name);
    let late: Vec<_> = names.into_iter().filter(is_late).collect();
    states.iter().for_each(|state| liveness.update(&state.name, |state| state.running = false));
    match fatal.get() {
        Some(fatal) => fatal.clone(),
        None if late.is_empty() => Exit::Drained,
        None => Exit::DeadlinePassed(late),
    }
}

/// Keeps one part of the calling controller running until the future is dropped or everything stops. The part is
/// restarted, counted and shown on its own, as `controller/part`.
///
/// # Panics
/// Unless it is called from a controller's own task. The future may then run anywhere.
pub fn part<F, S>(name: &str, start: S) -> impl Future<Output = ()> + use<F, S>
where
    F: Future<Output = Result<(), Failure>>,
    S: FnMut(CancellationToken) -> F,
{
    let parent = PARENT.get();
    let name = format!("{}/{name}", parent.controller);
    parent.keep_running(name, start)
}

tokio::task_local! {
    /// That of the controller that a task belongs to.
    static PARENT: Supervision;
}

#[derive(Clone)]
struct Supervision {
    controller: &'static str,
    liveness: Liveness,
    stop: CancellationToken,
    /// The first fatal failure, which is the likely cause of any others.
    fatal: Arc<OnceLock<Exit>>,
}

/// Shows something as running for as long as it lives.
struct Running<'a>(&'a Liveness, &'a str);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.update(self.1, |state| state.running = false);
    }
}

impl Supervision {
    async fn keep_running<F: Future<Output = Result<(), Failure>>>(
        self,
        name: String,
        mut start: impl FnMut(CancellationToken) -> F,
    ) {
        let mut restarts = delays(FIRST_RESTART, SLOWEST_RESTART);
        while !self.stop.is_cancelled() {
            let started = Instant::now();
            let failure = match self.run_once(&name, &mut start).await {
                Ok(()) if self.stop.is_cancelled() => return,
                Ok(()) => Failure::Restart("ended without being told to".into()),
                Err(failure) => failure,
            };
            let cause = one_line(&failure.to_string());
            self.liveness.update(&name, |state| state.last_failure = Some(cause.clone()));
            if let Failure::Fatal(message) = failure {
                self.fatal.get_or_init(|| Exit::Fatal { controller: self.controller, message });
                return self.stop.cancel();
            }
            if self.stop.is_cancelled() {
                return tracing::warn!(controller = name, %cause, "controller failed while stopping");
            }
            if started.elapsed() >= HEALTHY_AFTER {
                restarts = delays(FIRST_RESTART, SLOWEST_RESTART);
            }
            let delay = restarts.next_delay();
            tracing::error!(controller = name, %cause, "controller stopped; restarting it in {delay:.1?}");
            if self.stop.run_until_cancelled(sleep(delay)).await.is_some() {
                self.liveness.update(&name, |state| state.restarts += 1);
            }
        }
    }

    async fn run_once<F: Future<Output = Result<(), Failure>>>(
        &self,
        name: &str,
        start: impl FnOnce(CancellationToken) -> F,
    ) -> Result<(), Failure> {
        let token = self.stop.child_token();
        let _cancel_leftovers = token.clone().drop_guard();
        self.liveness.update(name, |state| state.running = true);
        let _running = Running(&self.liveness, name);
        // The constructor is called inside the future, so that a panic in it is caught too.
        let ended = AssertUnwindSafe(async { start(token).await }).catch_unwind().await;
        ended.unwrap_or_else(|panic| Err(Failure::from_panic(panic)))
    }
}

fn one_line(text: &str) -> String {
    text.chars().take(LONGEST_FAILURE).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
