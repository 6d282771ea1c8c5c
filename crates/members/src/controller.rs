//! The `members` controller: one monitor for each MemberCluster, and the tasks that enroll new members.

use std::{collections::HashMap, sync::Arc};

use muster_api::MemberName;
use muster_runtime::{pacing::rest_after, registry::Failure};
use tokio::{
    sync::watch,
    task::{Id, JoinSet},
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    claims::Claims,
    context::{Members, Standby},
    enroll, enroll_offers,
    monitor::{self, Shared},
    registry::{name_of, uid_of},
    sources::Sources,
};

/// Matching the monitors reads every member, so edits gather for this many times as long as it last took.
const REST_FACTOR: u32 = 16;

/// The monitor of one MemberCluster.
struct Running {
    uid: String,
    task: tokio::task::AbortHandle,
}

/// Connects to the members ahead of [`run`], which carries on with those connections.
pub fn stand_by(context: &Arc<Members>) {
    let stop = CancellationToken::new();
    let task = AbortOnDropHandle::new(tokio::spawn(monitor_all(context.clone(), stop.clone())));
    *context.standby.lock() = Some(Standby { task, stop });
}

pub async fn run(context: Arc<Members>, stop: CancellationToken) -> Result<(), Failure> {
    if !context.leadership.has_begun() {
        context.leadership.begin();
    }
    let standby = context.standby.lock().take();
    let Some(mut standby) = standby else { return monitor_all(context, stop).await };
    let ended = match stop.run_until_cancelled(&mut standby.task).await {
        Some(ended) => ended,
        None => {
            standby.stop.cancel();
            standby.task.await
        }
    };
    ended.unwrap_or_else(|error| Err(Failure::Restart(error.to_string())))
}

async fn monitor_all(context: Arc<Members>, stop: CancellationToken) -> Result<(), Failure> {
    let mut edits = context.registry.edits();
    let news = watch::Sender::new(());
    let sources = Sources::new(context.clone(), news.clone());
    let shared = Arc::new(Shared {
        context,
        sources,
        claims: Claims::default(),
        arrivals: Default::default(),
        news,
        stop: stop.clone(),
    });
    let mut tasks = JoinSet::new();
    tasks.spawn(enroll::follow(shared.clone()));
    let (mut monitors, mut leads) = (HashMap::<MemberName, Running>::new(), false);
    let outcome = loop {
        let began = Instant::now();
        match_monitors(&shared, &mut monitors, &mut tasks);
        let rest = rest_after(began.elapsed(), REST_FACTOR);
        tokio::select! {
            () = stop.cancelled() => break Ok(()),
            () = shared.context.leadership.begun(), if !leads => {
                leads = true;
                tasks.spawn(enroll::enroll(shared.clone()));
                tasks.spawn(enroll_offers::run(shared.clone()));
            }
            _ = async {
                sleep(rest).await;
                edits.changed().await
            } => {}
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
    let registry = &shared.context.registry;
    for (name, running) in monitors.iter() {
        if registry.member(name).is_none_or(|member| member.uid != running.uid) {
            running.task.abort();
        }
    }
    for (name, cluster) in registry.clusters().entries() {
        let uid = uid_of(&cluster);
        // Which of two new members stands for a cluster is for the leader to say.
        if !shared.context.leadership.has_begun() && cluster.status.as_ref().is_none_or(|it| it.id.is_empty()) {
            continue;
        }
        // The cache is a moment ahead of the registry, which would drop what a monitor told it meanwhile.
        if !monitors.contains_key(&*name.name) && registry.member(&name.name).is_some_and(|member| member.uid == uid) {
            let task = tasks.spawn(monitor::run(shared.clone(), cluster.clone()));
            monitors.insert(name_of(&cluster), Running { uid: uid.to_owned(), task });
        }
    }
}
