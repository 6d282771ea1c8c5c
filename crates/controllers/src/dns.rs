//! The `dns` controller: a DNSEndpoint in the host for each placed route that names a host.
//!
//! It reads what sync has reported, one namespace at a time. Sync in turn reads the stored DNSEndpoints, and keeps a
//! member's replicas until its weight has been zero for the TTL.

mod survey;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use dashmap::DashSet;
use futures::FutureExt;
use muster_api::{ObjectKey, Time, labels};
use muster_client::{Preconditions, RequestError, resource::ApiResource};
use muster_index::WatchManager;
use muster_plan::{
    dns::{API_VERSION, Published, addresses_in, is_route},
    output::ObjectVersion,
};
use muster_runtime::{
    backoff::Backoff,
    deliverer::{Deliverer, Priority, run_workers},
    informer::{CacheStatus, Event, Federated, Informer, Name, Reading, Source},
    registry::{Failure, Registration},
    subscribers::Subscriber,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::survey::{Outcome, Survey};
use crate::{context::Context, host_writes::write_backoff, reports::Reported};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "dns",
    about: "Publishes a DNSEndpoint for each placed route, weighted by each member's ready replicas",
    // With more, two namespaces could take one host at the same moment.
    workers: 1,
    on_by_default: false,
    start: |context, _, stop| {
        // Before sync can plan anything.
        context.reports.routing.reset();
        run(context, stop).boxed()
    },
};

/// Lets changes gather, so that pods which become ready together make one write.
const GATHER: Duration = Duration::from_secs(1);

/// A DNSEndpoint in the host.
struct Stored {
    published: Arc<Published>,
    endpoints: Value,
    version: ObjectVersion,
}

/// The namespaces to look at again.
#[derive(Default)]
struct Queue {
    namespaces: Deliverer<Arc<str>>,
    /// Those that have a DNSEndpoint, or should.
    routed: DashSet<Arc<str>>,
}

struct Publisher {
    context: Arc<Context>,
    watches: Arc<WatchManager>,
    queue: Arc<Queue>,
    stored: Informer<Stored>,
    /// The addresses of the members' Gateways, once a route needs them.
    gateways: OnceLock<Arc<Federated<BTreeSet<String>>>>,
    backoff: Backoff<Arc<str>>,
}

async fn run(context: Arc<Context>, stop: CancellationToken) -> Result<(), Failure> {
    let (queue, reports) = (Arc::<Queue>::default(), context.reports.clone());
    reports.changes.subscribe(queue.clone());
    reports.objects().keys().iter().filter(|key| is_route(&key.kind)).for_each(|key| queue.look_at(&key.namespace));
    let source = Source::named(API_VERSION, "DNSEndpoint").labels(&format!(
        "{}={}",
        labels::DNS,
        context.settings.index.federation
    ));
    let read = |object: Value| match Published::read(&object) {
        Some(published) => Reading::Keep(Stored {
            published: published.into(),
            endpoints: object["spec"]["endpoints"].clone(),
            version: ObjectVersion::of(&object),
        }),
        None => Reading::Skip,
    };
    let told = queue.clone();
    let handler = move |event: Event<Stored>| match event {
        Event::Changed { name, old, new, .. } => {
            let [old, new] = [&old, &new].map(|it| it.as_ref().map(|it| &it.published));
            reports.routing.replace(old, new);
            told.routed.insert(name.namespace.clone());
            // A host that it gives up may be another namespace's to take.
            if old.is_some_and(|old| new.is_none_or(|new| new.hosts != old.hosts)) {
                told.look_at_all()
            } else {
                told.look_at(&name.namespace)
            }
        }
        Event::Status(CacheStatus::Listing) => {}
        Event::Status(CacheStatus::Failing { reason, .. }) => {
            tracing::warn!("cannot read the host's DNSEndpoints, so the records stay as they are: {reason}")
        }
        Event::Status(status) => {
            if status == CacheStatus::NotServed {
                tracing::warn!(
                    "no DNS record is published, because the host has no CRD for DNSEndpoint; install that of external-dns"
                );
            }
            reports.routing.listed();
            told.look_at_all();
        }
    };
    let stored = Informer::start(context.host.clone(), source, Arc::new(read), Box::new(handler));
    let (watches, gateways, backoff) = (context.start_watches(), OnceLock::new(), write_backoff());
    let publisher = Arc::new(Publisher { context, watches, queue: queue.clone(), stored, gateways, backoff });
    let worker = publisher.clone();
    tokio::select! {
        outcome = run_workers(queue.namespaces.clone(), 1, stop, move |namespace, _| worker.clone().publish(namespace)) => outcome,
        _ = publisher.backoff.run_collector() => Ok(()),
    }
}

impl Queue {
    fn look_at(&self, namespace: &Arc<str>) {
        self.namespaces.deliver_after(namespace.clone(), GATHER, Priority::New);
    }

    fn look_at_all(&self) {
        Vec::from_iter(self.routed.iter().map(|it| it.clone())).iter().for_each(|namespace| self.look_at(namespace));
    }
}

impl Subscriber<Reported> for Queue {
    fn notify(&self, reported: &Reported) {
        if let Reported::Object { key, .. } | Reported::Forgotten { key, .. } = reported
            && (is_route(&key.kind) || self.routed.contains(&key.namespace))
        {
            self.look_at(&key.namespace);
        }
    }
}

impl Publisher {
    async fn publish(self: Arc<Self>, namespace: Arc<str>) {
        let again = |delay| self.queue.namespaces.deliver_after(namespace.clone(), delay, Priority::Resync);
        let Some(resource) = self.stored.resource().filter(|_| self.stored.status() == CacheStatus::Synced) else {
            self.queue.routed.insert(namespace);
            return;
        };
        let published = Vec::from_iter(self.stored.entries().into_iter().map(|(_, it)| it.published.clone()));
        let (reports, gateways) = (&*self.context.reports, &|| self.gateways());
        let surveyed = self
            .watches
            .read(|index| Survey { index, reports, published: &published, gateways, now: Time::now() }.of(&namespace))
            .await;
        let Ok(Outcome { wanted, wake }) = surveyed else { return again(GATHER) };
        if wanted.is_empty() && published.iter().all(|it| *it.route.namespace != *namespace) {
            self.queue.routed.remove(&namespace);
        } else {
            self.queue.routed.insert(namespace.clone());
        }
        wake.inspect(|wake| again(wake.since(Time::now())));
        for route in
            reports.routing.refused_in(&namespace).iter().filter(|it| wanted.iter().all(|(route, _)| route != *it))
        {
            reports.routing.set_refusal(route, None);
        }
        let mut failure = None;
        for (route, wanted) in wanted {
            let error = self.write(&resource, &route, wanted.as_ref()).await.err();
            let lasts =
                |it: &&RequestError| !it.is_transient() && it.status().is_some_and(|it| it.reason != "Conflict");
            let refusal = error.as_ref().filter(lasts).map(|error| format!("cannot write its DNSEndpoint: {error}"));
            refusal.iter().for_each(|words| tracing::warn!("{route}: {words}"));
            reports.routing.set_refusal(&route, refusal);
            failure = error.or(failure);
        }
        match failure {
            Some(error) => again(self.backoff.fail(namespace.clone(), 0, error.retry_after())),
            None => self.backoff.clear(&namespace),
        }
    }

    /// One of that name that is not muster's is not in the cache, so creating fails and leaves it alone.
    async fn write(
        &self,
        resource: &ApiResource,
        route: &ObjectKey,
        wanted: Option<&Published>,
    ) -> Result<(), RequestError> {
        let (host, name) = (&self.context.host, Name::new(&route.namespace, &Published::name_for(route)));
        let (path, stored) = (resource.object(&name.namespace, &name.name), self.stored.get(&name).present());
        let manifest = wanted.map(|it| it.manifest(&self.context.settings.index.federation));
        let reply = match (stored, manifest) {
            (None, None) => return Ok(()),
            (Some(stored), None) => {
                let (uid, version) = (stored.version.uid(), stored.version.resource_version());
                host.delete(&path, Preconditions { uid: &uid, resource_version: Some(&version) }).await?;
                self.stored.deleted(&name, &version);
                return Ok(());
            }
            (None, Some(manifest)) => {
                host.create(&resource.collection(&name.namespace), manifest.to_string().into()).await?
            }
            (Some(stored), Some(manifest))
                if wanted == Some(&stored.published) && stored.endpoints == manifest["spec"]["endpoints"] =>
            {
                return Ok(());
            }
            (Some(stored), Some(mut patch)) => {
                patch["metadata"]["resourceVersion"] = stored.version.resource_version().into();
                host.patch(&path, muster_client::Patch::Merge, patch.to_string().into()).await?
            }
        };
        self.stored.wrote(&reply);
        Ok(())
    }

    fn gateways(&self) -> Arc<Federated<BTreeSet<String>>> {
        let start = || {
            let (source, queue) = (Source::named("gateway.networking.k8s.io/v1", "Gateway"), self.queue.clone());
            let handler = move |_: &_, event: Event<BTreeSet<String>>| {
                if !matches!(event, Event::Changed { old, new, .. } if old == new) {
                    queue.look_at_all();
                }
            };
            Federated::start(
                &self.context.members.clients,
                source,
                Arc::new(|it| Reading::Keep(addresses_in(&it["status"]))),
                handler,
            )
        };
        self.gateways.get_or_init(start).clone()
    }
}
