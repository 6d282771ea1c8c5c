//! What the `services` controller watches in each member, and what each change is news of.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::api::{core::v1 as core, discovery::v1::EndpointSlice};
use muster_api::MemberName;
use muster_client::{budget::footprint, intake::Extent, resource::ApiResource};
use muster_plan::services::{API_VERSION, Export, Import, PodRanges, Service, Slice};
use muster_runtime::{
    clients::MemberClients,
    deliverer::{Deliverer, Priority},
    informer::{Event, Federated, Name, Origin, Reading, Source},
};
use serde_json::Value;

/// Each export of one member costs writes in every other.
const MOST_EXPORTS: usize = 5_000;
/// What someone has changed of an import is put right after this, so that a rival is not answered at full speed.
const REPAIR_DELAY: Duration = Duration::from_secs(1);
const FLEET_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum News {
    Export(Name),
    /// A member's own Service, or its endpoints. Most are not exported.
    Backend(MemberName, Name),
    /// What one member has imported of a Service.
    Import(MemberName, Name),
    Namespace(Arc<str>),
    /// The members, their ranges, or what can be read of them.
    Fleet,
}

impl News {
    pub fn flow(&self) -> &str {
        match self {
            Self::Export(name) | Self::Backend(_, name) | Self::Import(_, name) => &name.namespace,
            Self::Namespace(namespace) => namespace,
            Self::Fleet => "",
        }
    }
}

pub struct Caches {
    pub exports: Arc<Federated<Export>>,
    pub imports: Arc<Federated<Import>>,
    pub services: Arc<Federated<Service>>,
    pub slices: Arc<Federated<Slice>>,
    pub nodes: Arc<Federated<PodRanges>>,
    /// Those that are not being deleted.
    pub namespaces: Arc<Federated<()>>,
}

impl Caches {
    pub fn start(clients: &MemberClients, queue: &Deliverer<News>) -> Self {
        let watcher = Watcher { clients, queue };
        let exports =
            Source::named(API_VERSION, "ServiceExport").at_most(Extent { objects: MOST_EXPORTS, ..Extent::MOST });
        let of_slice = |member, name: &Name, slice: &Slice| {
            let service = Name::new(&name.namespace, &slice.service);
            if slice.source.is_some() { News::Import(member, service) } else { News::Backend(member, service) }
        };
        let of_service = |member, name: &Name, service: &Service| match &service.imported_as {
            Some(import) => News::Import(member, Name::new(&name.namespace, import)),
            None => News::Backend(member, name.clone()),
        };
        let slices = |it: &Value| {
            Slice::read(it).map_or(Reading::Skip, |slice| {
                let bytes = slice.bytes();
                Reading::Summary(slice, bytes)
            })
        };
        let nodes = |it: &Value| summary(Some(PodRanges::of_node(it)));
        let namespaces = |it: &Value| {
            if it["metadata"]["deletionTimestamp"].is_null() { Reading::Summary((), 0) } else { Reading::Skip }
        };
        Self {
            exports: watcher.watch(exports, |it| summary(Export::read(it)), |_, name, _| News::Export(name.clone())),
            imports: watcher.watch(
                Source::named(API_VERSION, "ServiceImport"),
                |it| summary(Import::read(it)),
                |member, name, _| News::Import(member, name.clone()),
            ),
            services: watcher.watch(
                Source::known(ApiResource::of::<core::Service>()),
                |it| summary(Service::read(it)),
                of_service,
            ),
            slices: watcher.watch(Source::known(ApiResource::of::<EndpointSlice>()), slices, of_slice),
            nodes: watcher.watch(Source::known(ApiResource::of::<core::Node>()), nodes, |_, _, _| News::Fleet),
            namespaces: watcher.watch(
                Source::known(ApiResource::namespaces()).metadata_only(),
                namespaces,
                |_, name, ()| News::Namespace(name.name.clone()),
            ),
        }
    }

    /// The Services that some member exports or has imported, in one namespace or in all.
    pub fn names(&self, namespace: Option<&str>) -> BTreeSet<Name> {
        fn within<T: Send + Sync + 'static>(all: &Federated<T>, namespace: Option<&str>) -> Vec<(Name, Arc<T>)> {
            let stores = all.members().into_iter();
            stores.flat_map(|(_, store)| namespace.map_or_else(|| store.entries(), |it| store.entries_in(it))).collect()
        }
        let mut names = BTreeSet::from_iter(within(&self.exports, namespace).into_iter().map(|(name, _)| name));
        names.extend(
            within(&self.imports, namespace).into_iter().filter(|(_, it)| it.made.by.is_some()).map(|(name, _)| name),
        );
        names
    }
}

fn summary<T: std::fmt::Debug>(read: Option<T>) -> Reading<T> {
    let Some(summary) = read else { return Reading::Unreadable("it does not fit its schema".into()) };
    let bytes = footprint(&summary);
    Reading::Summary(summary, bytes)
}

struct Watcher<'a> {
    clients: &'a MemberClients,
    queue: &'a Deliverer<News>,
}

impl Watcher<'_> {
    fn watch<T: PartialEq + Send + Sync + 'static>(
        &self,
        source: Source,
        read: fn(&Value) -> Reading<T>,
        news_of: fn(MemberName, &Name, &T) -> News,
    ) -> Arc<Federated<T>> {
        let queue = self.queue.clone();
        let handler = move |member: &MemberName, event: Event<T>| match event {
            Event::Status(_) => queue.deliver_after(News::Fleet, FLEET_DELAY, Priority::Resync),
            Event::Changed { name, old, new, origin: Origin::Watch } if old != new => {
                for news in old.iter().chain(&new).map(|it| news_of(member.clone(), &name, it)) {
                    match news {
                        News::Import(..) | News::Fleet => queue.deliver_after(news, REPAIR_DELAY, Priority::Resync),
                        _ => queue.deliver(news, Priority::Edit),
                    }
                }
            }
            Event::Changed { .. } => {}
        };
        Federated::start(self.clients, source, Arc::new(move |object| read(&object)), handler)
    }
}
