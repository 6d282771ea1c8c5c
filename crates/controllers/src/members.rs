//! The `members` controller: finds each MemberCluster's credentials, probes it, and says who is ready.
//!
//! ```text
//! --members files ─┐                          ┌─ roster and fleet
//!                  ├─ sources ─ monitor ──────┤
//! Secrets ─────────┘          (one a member)  └─ findings ─ status
//! ```

mod budget;
mod claims;
mod files;
mod monitor;
mod probe;
mod sources;
mod status;
mod survey;
mod verdict;

use std::{collections::HashMap, sync::Arc};

use futures::FutureExt;
use muster_api::{MemberCluster, MemberName};
use muster_runtime::registry::{Failure, Registration};
use tokio::{
    sync::watch,
    task::{Id, JoinSet},
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::files::Enrolled;
use self::{claims::Claims, sources::Sources};
pub use self::{claims::duplicate_message, probe::cluster_id, sources::kubeconfig_in};
use crate::Context;

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "members",
    about: "Reads the members' credentials, probes each member, and writes its status",
    // Each member has a task of its own instead.
    workers: 1,
    on_by_default: true,
    start: |context, _, stop| run(context, stop).boxed(),
};

/// What the monitors of one run of the controller share.
struct Shared {
    context: Arc<Context>,
    sources: Sources,
    claims: Claims,
    /// Fires when credentials or claims may have changed.
    news: watch::Sender<()>,
    stop: CancellationToken,
}

/// The monitor of one MemberCluster.
struct Running {
    uid: String,
    task: tokio::task::AbortHandle,
}

async fn run(context: Arc<Context>, stop: CancellationToken) -> Result<(), Failure> {
    let mut edits = context.roster.edits();
    let news = watch::Sender::new(());
    let sources = Sources::new(context.clone(), news.clone());
    let shared = Arc::new(Shared { context, sources, claims: Claims::default(), news, stop: stop.clone() });
    let mut tasks = JoinSet::new();
    tasks.spawn(files::follow(shared.clone()));
    tasks.spawn(files::enrol(shared.clone()));
    let mut monitors: HashMap<MemberName, Running> = HashMap::new();
    let outcome = loop {
        match_monitors(&shared, &mut monitors, &mut tasks);
        tokio::select! {
            () = stop.cancelled() => break Ok(()),
            _ = edits.changed() => {}
            Some(ended) = tasks.join_next_with_id() => {
                let id: Id = match ended {
                    Ok((id, ())) => id,
                    Err(error) if error.is_cancelled() => error.id(),
                    Err(error) => break Err(Failure::Restart(error.to_string())),
                };
                monitors.retain(|_, running| running.task.id() != id);
            }
        }
    };
    tasks.shutdown().await;
    outcome
}

/// A name's next monitor starts only after its last one has ended, and so has disconnected.
fn match_monitors(shared: &Arc<Shared>, monitors: &mut HashMap<MemberName, Running>, tasks: &mut JoinSet<()>) {
    let roster = &shared.context.roster;
    for (name, running) in monitors.iter() {
        if roster.member(name).is_none_or(|member| member.uid != running.uid) {
            running.task.abort();
        }
    }
    for (name, cluster) in roster.clusters().entries() {
        let uid = uid_of(&cluster);
        // The cache is a moment ahead of the roster, which would drop what a monitor told it meanwhile.
        if !monitors.contains_key(&*name.name) && roster.member(&name.name).is_some_and(|member| member.uid == uid) {
            let task = tasks.spawn(monitor::run(shared.clone(), cluster.clone()));
            monitors.insert(name_of(&cluster), Running { uid: uid.to_owned(), task });
        }
    }
}

fn name_of(cluster: &MemberCluster) -> MemberName {
    cluster.metadata.name.as_deref().unwrap_or_default().into()
}

fn uid_of(cluster: &MemberCluster) -> &str {
    cluster.metadata.uid.as_deref().unwrap_or_default()
}

/// Remembers the last problem of some repeated job, so that it is logged once.
#[derive(Default)]
struct LastProblem(Option<String>);

impl LastProblem {
    fn is_news(&mut self, problem: &impl ToString) -> bool {
        let problem = Some(problem.to_string());
        std::mem::replace(&mut self.0, problem) != self.0
    }

    fn clear(&mut self) {
        self.0 = None;
    }
}
