//! The `requests` controller: answers the CommandRequests of teams, each for its own namespace alone.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use futures::FutureExt;
use muster_api::{CommandRequest, CommandRequestSpec, CommandRequestStatus, Time};
use muster_client::{Patch, Preconditions, RequestError, resource::ApiResource};
use muster_controllers::Context;
use muster_index::WatchManager;
use muster_preview::PreviewSettings;
use muster_runtime::{
    deliverer::{Deliverer, Priority, run_workers},
    informer::{CacheStatus, Event, Informer, Name, Reading, Source},
    registry::{Failure, Registration},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{runtime::Handle, task::spawn_blocking, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    caller::{ANSWER_TIMEOUT, LONGEST_HOLD},
    dashboard, explain,
    host::Host,
    question::{Asker, Question, Team, digest, pack},
    rollout, status,
};

pub const REGISTRATION: Registration<Context> = Registration {
    name: "requests",
    about: "Runs status, explain, approve, rollout and dashboard for teams that have only their namespace",
    workers: 4,
    on_by_default: true,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

/// How long an answer is kept for a command that has not deleted it.
const KEPT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
/// Each worker rests this long after a request, which bounds the reads that a flood of them can cause.
const REST: Duration = Duration::from_millis(50);
const LONGEST_ERROR: usize = 4096;

/// A CommandRequest without its answer.
struct Pending {
    uid: String,
    resource_version: String,
    created: Time,
    spec: CommandRequestSpec,
    /// muster has begun or answered it.
    is_handled: bool,
    seen: Instant,
}

fn read(object: Value) -> Reading<Pending> {
    let Ok(CommandRequest { metadata, spec, status }) = CommandRequest::deserialize(object) else {
        return Reading::Skip;
    };
    let size = spec.arguments.len();
    let pending = Pending {
        uid: metadata.uid.unwrap_or_default(),
        resource_version: metadata.resource_version.unwrap_or_default(),
        created: metadata.creation_timestamp.map(|it| Time(it.0)).unwrap_or_default(),
        is_handled: status.is_some_and(|it| it.started || it.has_ended()),
        seen: Instant::now(),
        spec,
    };
    Reading::Summary(pending, size)
}

struct Server {
    host: Host,
    settings: PreviewSettings,
    watches: Arc<WatchManager>,
    clients: Arc<muster_runtime::clients::MemberClients>,
    requests: Informer<Pending>,
}

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let (watches, queue) = (context.start_watches(), Deliverer::<Name>::fair(|name| &name.namespace));
    watches.require_admission();
    let changed = queue.clone();
    let handler = move |event| {
        if let Event::Changed { name, new: Some(_), .. } = event {
            changed.deliver(name, Priority::New);
        }
    };
    let source = Source::known(ApiResource::of::<CommandRequest>());
    let own = &context.settings;
    let server = Arc::new(Server {
        host: Host { client: context.host.clone(), default_namespace: String::new(), user: Default::default() },
        settings: PreviewSettings {
            federation: own.index.federation.clone(),
            removal_limit: own.removal_limit,
            members: own.members.clone(),
            proxy: None,
        },
        requests: Informer::start(context.host.clone(), source, Arc::new(read), Box::new(handler)),
        watches,
        clients: context.members.clients.clone(),
    });
    run_workers(queue.clone(), workers, stop, move |name: Name, _| {
        let (server, queue, runtime) = (server.clone(), queue.clone(), Handle::current());
        async move {
            // Rendering a large namespace takes long enough to hold up other tasks.
            let work = spawn_blocking(move || {
                if let Some(delay) = runtime.block_on(server.reconcile(&name)) {
                    queue.deliver_after(name, delay, Priority::Resync);
                }
            });
            if let Err(Ok(panic)) = work.await.map_err(|error| error.try_into_panic()) {
                std::panic::resume_unwind(panic);
            }
            tokio::time::sleep(REST).await;
        }
    })
    .await
}

impl Server {
    /// Returns when to look again.
    async fn reconcile(&self, name: &Name) -> Option<Duration> {
        let request = match self.requests.get(name).known() {
            Ok(request) => request?,
            Err(_) => return Some(RETRY),
        };
        let path = ApiResource::of::<CommandRequest>().object(&name.namespace, &name.name);
        let outcome = match KEPT.saturating_sub(request.seen.elapsed()) {
            _ if !request.is_handled => self.handle(&name.namespace, &path, &request).await,
            Duration::ZERO => {
                let preconditions = Preconditions { uid: &request.uid, resource_version: None };
                self.host.client.delete(&path, preconditions).await.map(|_| None)
            }
            left => Ok(Some(left)),
        };
        outcome.unwrap_or_else(|error| {
            tracing::debug!("cannot write the CommandRequest {}/{}: {error}", name.namespace, name.name);
            Some(RETRY)
        })
    }

    async fn handle(&self, namespace: &str, path: &str, request: &Pending) -> Result<Option<Duration>, RequestError> {
        let (spec, began, index) = (&request.spec, Instant::now(), self.watches.index());
        if index.all_statuses().any(|(_, it)| it == CacheStatus::Listing) && request.seen.elapsed() < ANSWER_TIMEOUT {
            return Ok(Some(RETRY / 4));
        }
        if spec.steers.is_some() {
            let started = CommandRequestStatus { started: true, ..Default::default() };
            self.write(path, ("resourceVersion", &request.resource_version), &started).await?;
        }
        let limit = tokio::time::timeout(ANSWER_TIMEOUT, self.answer(namespace, request)).await;
        let status = match limit.context("muster ran out of time").flatten() {
            Ok(answer) if spec.after == Some(digest(&answer)) && request.seen.elapsed() < LONGEST_HOLD => {
                return Ok(Some(RETRY.max(began.elapsed() * 3)));
            }
            Ok(answer) => CommandRequestStatus { answer, ..Default::default() },
            Err(error) => {
                let mut error = format!("{error:#}");
                error.truncate(error.floor_char_boundary(LONGEST_ERROR));
                CommandRequestStatus { error, ..Default::default() }
            }
        };
        self.write(path, ("uid", &request.uid), &status).await.map(|()| None)
    }

    async fn write(&self, path: &str, test: (&str, &str), status: &CommandRequestStatus) -> Result<(), RequestError> {
        let patch = json!([
            {"op": "test", "path": format!("/metadata/{}", test.0), "value": test.1},
            {"op": "add", "path": "/status", "value": status},
        ]);
        self.requests
            .wrote(&self.host.client.patch(&format!("{path}/status"), Patch::Json, patch.to_string().into()).await?);
        Ok(())
    }

    async fn answer(&self, namespace: &str, Pending { spec, created, .. }: &Pending) -> Result<String> {
        let index = self.watches.index();
        if let Some((what, reason)) = index.all_statuses().find_map(|(what, it)| Some((what, it.unsynced_reason()?))) {
            bail!("muster cannot read the host's {what}: {reason}");
        }
        // Without its policy, the host has checked neither the user's name nor the right to steer.
        index.admission_problem().map_or(Ok(()), |problem| Err(anyhow::anyhow!(problem)))?;
        if spec.steers.is_some() {
            let now = self.host.client.clock().await?.map_or_else(Time::now, Time);
            ensure!(now.since(*created) <= ANSWER_TIMEOUT, "the request is too old to act on; run the command again");
        }
        let team = Some(Team { user: &spec.user, watches: &self.watches, clients: &self.clients });
        let asker = Asker { host: &self.host, namespace, settings: &self.settings, team };
        match spec.command.as_str() {
            status::Status::COMMAND => answer::<status::Status>(spec, asker).await,
            explain::Explain::COMMAND => answer::<explain::Explain>(spec, asker).await,
            rollout::Follow::COMMAND => answer::<rollout::Follow>(spec, asker).await,
            rollout::Order::COMMAND => answer::<rollout::Order>(spec, asker).await,
            dashboard::Overview::COMMAND => answer::<dashboard::Overview>(spec, asker).await,
            _ => bail!("this release of muster does not know that command"),
        }
    }
}

async fn answer<Q: Question>(spec: &CommandRequestSpec, asker: Asker<'_>) -> Result<String> {
    let question: Q = serde_json::from_str(&spec.arguments)
        .context("cannot read the arguments; check that this command and `muster run` are of the same version")?;
    ensure!(question.steers() == spec.steers.as_deref(), "spec.steers must name the Placement that the command steers");
    pack(&question.answer(asker).await?)
}
