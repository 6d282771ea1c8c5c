//! The `ingress-uid` controller, for members that share one Google load balancer.
//!
//! It records one uid in the host, and only then gives it to each member that has a `kube-system/ingress-uid`
//! ConfigMap. It creates that ConfigMap in no member.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use muster_api::{MemberName, Presence};
use muster_client::{Patch, RequestError, resource::ApiResource};
use muster_plan::{
    ingress_uid::{Holder, Uids, first_uid, provider_uid},
    json::text,
    member::{Member, Reach},
};
use muster_runtime::{
    backoff::{Delays, delays},
    informer::{CacheStatus, Event, Federated, Informer, Name, Reader, Reading, Source},
    registry::{Failure, Registration},
};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::context::Context;

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "ingress-uid",
    about: "Keeps kube-system/ingress-uid in step across members that share one Google load balancer",
    // Each member's write runs on its own instead.
    workers: 1,
    on_by_default: false,
    start: |context, _, stop| run(context, stop).boxed(),
};

/// The ConfigMap's name, in the members' kube-system and in muster's namespace in the host.
const NAME: &str = "ingress-uid";
const SYSTEM: &str = "kube-system";

/// How long the choice of the first uid waits for members that have not been heard from.
const FIRST_UID_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

struct ConfigMap {
    uids: Uids,
    object_uid: String,
    resource_version: String,
}

/// Where a write goes.
#[derive(Clone, PartialEq, Eq, Hash)]
enum WriteTarget {
    Host,
    Member(MemberName),
}

struct Controller {
    context: Arc<Context>,
    record: Informer<ConfigMap>,
    in_members: Arc<Federated<ConfigMap>>,
}

/// `Ok(false)` if the member turned out to take no writes just now.
type Write = BoxFuture<'static, Result<bool, RequestError>>;

async fn run(context: Arc<Context>, stop: CancellationToken) -> Result<(), Failure> {
    let mut edits = context.members.registry.edits();
    let news = Arc::new(Notify::new());
    let controller = Controller::start(context, &news);
    let first_uid_deadline = Instant::now() + FIRST_UID_TIMEOUT;
    // A target stays busy through the pause after its write, so each has one write at a time and delays no other.
    let (mut busy, mut writes) = (HashSet::new(), FuturesUnordered::new());
    let mut retries: HashMap<WriteTarget, Delays> = HashMap::new();
    loop {
        let may_wait = Instant::now() < first_uid_deadline;
        let needed = controller.needed(may_wait);
        retries.retain(|target, _| busy.contains(target) || needed.iter().any(|(other, _)| other == target));
        for (target, write) in needed.into_iter().filter(|(target, _)| busy.insert(target.clone())) {
            let first = || delays(FIRST_PAUSE, LONGEST_PAUSE);
            let pause = retries.entry(target.clone()).or_insert_with(first).next_delay();
            writes.push(attempt(target, write, pause));
        }
        tokio::select! {
            () = stop.cancelled() => return Ok(()),
            () = news.notified() => {}
            _ = edits.changed() => {}
            () = sleep_until(first_uid_deadline), if may_wait => {}
            Some(target) = writes.next() => { busy.remove(&target); }
        }
    }
}

/// The pause follows a success too, so that a rival who undoes each write is answered ever more slowly.
async fn attempt(target: WriteTarget, write: Write, pause: Duration) -> WriteTarget {
    let place = match &target {
        WriteTarget::Host => "the host",
        WriteTarget::Member(name) => name,
    };
    let outcome = write.await;
    match &outcome {
        Ok(true) => tracing::info!("wrote the ingress uid to {place}"),
        Err(error) if error.code() != Some(409) => tracing::warn!("cannot write the ingress uid to {place}: {error}"),
        Ok(false) | Err(_) => {}
    }
    sleep(pause.max(outcome.err().and_then(|error| error.retry_after()).unwrap_or_default())).await;
    target
}

impl Controller {
    fn start(context: Arc<Context>, news: &Arc<Notify>) -> Self {
        let source =
            |namespace| Source::known(resource()).in_namespace(namespace).fields(&format!("metadata.name={NAME}"));
        let reader: Reader<ConfigMap> = Arc::new(|object| Reading::Keep(ConfigMap::read(&object)));
        let (from_host, from_members) = (news.clone(), news.clone());
        let on_host = Box::new(move |_| from_host.notify_one());
        let on_member = move |_: &MemberName, _: Event<ConfigMap>| from_members.notify_one();
        let in_host = source(&context.settings.index.namespace);
        let record = Informer::start(context.host.clone(), in_host, reader.clone(), on_host);
        let in_members = Federated::start(&context.members.clients, source(SYSTEM), reader, on_member);
        Self { context, record, in_members }
    }

    /// The writes that would bring the fleet in step. None starts until it is polled.
    fn needed(&self, may_wait: bool) -> Vec<(WriteTarget, Write)> {
        let record = self.record.get(&Name::new(&self.context.settings.index.namespace, NAME)).known();
        let (Some(members), Ok(record)) = (self.context.members.registry.members(), record) else { return Vec::new() };
        let members: Vec<_> = members.iter().filter(|member| member.spec.leave.is_none()).collect();
        let held =
            members.iter().filter_map(|member| match self.in_members.get(&member.name, &Name::new(SYSTEM, NAME)) {
                Presence::Present(map) if !member.link.id.is_empty() => Some((*member, map)),
                _ => None,
            });
        let held: Vec<_> = held.collect();
        let holders: Vec<_> = (held.iter())
            .map(|(member, map)| Holder { id: &member.link.id, suspended: member.spec.suspend, uids: &map.uids })
            .collect();
        let Some(uid) = record.as_ref().map(|record| &record.uids.uid).filter(|uid| !uid.is_empty()) else {
            let waits = may_wait && members.iter().any(|member| self.is_awaited(member));
            let first = first_uid(&holders).filter(|_| !waits);
            return Vec::from_iter(first.map(|uid| (WriteTarget::Host, self.record_uid(uid, record.as_deref()))));
        };
        let writable = held.iter().zip(&holders).filter(|(_, holder)| !holder.suspended);
        let writes = writable.filter_map(|((member, map), holder)| {
            let provider_uid = provider_uid(*holder, &holders);
            let patch = map.patch(json!({"uid": uid, "provider-uid": provider_uid}));
            (map.uids.uid != *uid || map.uids.provider_uid != provider_uid)
                .then(|| (WriteTarget::Member(member.name.clone()), self.write_member(member.name.clone(), patch)))
        });
        writes.collect()
    }

    fn is_awaited(&self, member: &Member) -> bool {
        match member.link.reach {
            Reach::Connecting => true,
            Reach::Ready { .. } => {
                self.in_members.member(&member.name).is_none_or(|it| it.status() == CacheStatus::Listing)
            }
            Reach::Down { .. } => false,
        }
    }

    fn record_uid(&self, uid: &str, record: Option<&ConfigMap>) -> Write {
        let (context, store) = (self.context.clone(), self.record.store());
        let data = json!({"uid": uid});
        let patch = record.map(|record| record.patch(data.clone()));
        Box::pin(async move {
            let (host, namespace) = (&context.host, &context.settings.index.namespace);
            let new = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data});
            store.wrote(&match patch {
                Some(patch) => host.patch(&resource().object(namespace, NAME), Patch::Merge, patch.into()).await?,
                None => host.create(&resource().collection(namespace), new.to_string().into()).await?,
            });
            Ok(true)
        })
    }

    fn write_member(&self, name: MemberName, patch: String) -> Write {
        let (context, store) = (self.context.clone(), self.in_members.member(&name));
        Box::pin(async move {
            let (Some(_permit), Some(client), Some(store)) =
                (context.members.registry.permit(&name), context.members.clients.client(&name), store)
            else {
                return Ok(false);
            };
            store.wrote(&client.patch(&resource().object(SYSTEM, NAME), Patch::Merge, patch.into()).await?);
            Ok(true)
        })
    }
}

impl ConfigMap {
    fn read(object: &Value) -> Self {
        let field = |section: &str, name: &str| text(&object[section][name]).to_owned();
        Self {
            uids: Uids {
                uid: field("data", "uid"),
                provider_uid: field("data", "provider-uid"),
                created: field("metadata", "creationTimestamp"),
            },
            object_uid: field("metadata", "uid"),
            resource_version: field("metadata", "resourceVersion"),
        }
    }

    /// A merge patch that holds only if the ConfigMap is still as it was read.
    fn patch(&self, data: Value) -> String {
        json!({"metadata": {"uid": self.object_uid, "resourceVersion": self.resource_version}, "data": data})
            .to_string()
    }
}

fn resource() -> ApiResource {
    ApiResource::new("v1", "ConfigMap", "configmaps", true)
}
