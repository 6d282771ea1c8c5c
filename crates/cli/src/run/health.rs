//! What `/readyz` answers.

use std::sync::Arc;

use axum::http::StatusCode;
use muster_controllers::Context;
use muster_runtime::supervisor::{ControllerState, Liveness};
use parking_lot::Mutex;

use crate::output::safe;

/// How far start-up has come, and after it how the controllers are doing.
#[derive(Default)]
pub struct Readiness {
    phase: Mutex<Phase>,
    pub(super) controllers: Liveness,
}

#[derive(Clone, Default)]
enum Phase {
    #[default]
    Starting,
    Waiting(String),
    /// Behind this leader.
    Standby(String),
    Running(Arc<Context>),
}

impl Readiness {
    /// Records what start-up waits for.
    pub fn waits_for(&self, what: &str) {
        *self.phase.lock() = Phase::Waiting(what.to_owned());
    }

    /// Records that another replica leads.
    pub fn stands_by(&self, leader: &str) {
        *self.phase.lock() = Phase::Standby(leader.to_owned());
    }

    /// Ends start-up, and returns the handle for the supervisor to report through.
    pub fn running(&self, context: Arc<Context>) -> Liveness {
        *self.phase.lock() = Phase::Running(context);
        self.controllers.clone()
    }

    /// `None` until the controllers run.
    pub(super) fn context(&self) -> Option<Arc<Context>> {
        if let Phase::Running(context) = &*self.phase.lock() { Some(context.clone()) } else { None }
    }

    pub(super) fn answer(&self) -> (StatusCode, String) {
        let phase = self.phase.lock().clone();
        let unsynced = match phase {
            Phase::Starting => vec!["starting".into()],
            Phase::Waiting(what) => vec![format!("waiting for {what}")],
            // Ready, or a rolling update would wait for ever for its new pod.
            Phase::Standby(leader) => return (StatusCode::OK, format!("ready\nstanding by: {leader} leads\n")),
            Phase::Running(context) => context.unready_reasons(),
        };
        readyz(&self.controllers.snapshot(), &unsynced)
    }
}

fn readyz(controllers: &[ControllerState], unsynced: &[String]) -> (StatusCode, String) {
    let ready = unsynced.is_empty() && !controllers.is_empty() && controllers.iter().all(|state| state.running);
    let mut body = String::from(if ready { "ready\n" } else { "not ready\n" });
    for ControllerState { name, running, restarts, last_failure } in controllers {
        let state = if *running { "running" } else { "stopped" };
        let failure = last_failure.as_ref().map(|cause| format!(", last failure: {cause}")).unwrap_or_default();
        body += &format!("controller {name}: {state}, restarts: {restarts}{failure}\n");
    }
    body.extend(unsynced.iter().map(|why| format!("doubt: {}\n", safe(why))));
    (if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_needs_every_controller_and_every_cache() {
        let sync =
            |running| [ControllerState { name: "sync".into(), running, restarts: 2, last_failure: Some("x".into()) }];
        let body = "ready\ncontroller sync: running, restarts: 2, last failure: x\n";
        assert_eq!(readyz(&sync(true), &[]), (StatusCode::OK, body.into()));
        assert_eq!(readyz(&sync(false), &[]).0, StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(readyz(&[], &[]).0, StatusCode::SERVICE_UNAVAILABLE);
        let (code, body) = readyz(&sync(true), &["Placements: 403".into()]);
        assert_eq!((code, body.lines().last()), (StatusCode::SERVICE_UNAVAILABLE, Some("doubt: Placements: 403")));
    }
}
