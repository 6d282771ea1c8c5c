//! One propagated kind: its templates in the host, and its copies in the members.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use muster_api::{GroupKind, MemberName, ObjectKey, Presence, labels};
use muster_client::{Client, discovery::Served, resource::ApiResource};
use muster_plan::{
    copy::{CopyReader, ManagedCopy},
    footprint,
    health::ScalePaths,
    template::Template,
};
use muster_runtime::{
    clients::MemberClients,
    deliverer::Priority,
    informer::{CacheStatus, Event, Federated, Informer, Name, Origin, Reading, Source, Store},
};
use parking_lot::RwLock;
use tokio::time::Instant;

use super::{
    board::{Board, Reportable, Sweep},
    identity::HostIdentity,
};

/// With more namespaces than this, one watch of the whole host is cheaper than one for each. Secrets are
/// worth the cost: those of a namespace that needs none are never read.
const MOST_NAMESPACE_WATCHES: usize = 4;

/// How long news of other hosts' copies gathers before a member's status tells it.
const OTHER_HOSTS_DELAY: Duration = Duration::from_secs(2);

/// What every kind needs to start its watches.
pub struct Wiring {
    pub host: Client,
    pub clients: Arc<MemberClients>,
    pub federation: String,
    pub identity: Arc<HostIdentity>,
    pub board: Arc<Board>,
}

pub struct Kind {
    pub kind: GroupKind,
    /// The host's preferred version, or the one that the copies were written in if the host has none.
    pub api_version: Arc<str>,
    pub served: Served,
    pub scale: Option<ScalePaths>,
    pub reader: Arc<CopyReader>,
    wiring: Arc<Wiring>,
    /// By namespace. The empty name is the whole host, and is then the only entry.
    templates: RwLock<HashMap<Arc<str>, Informer<Template>>>,
    copies: OnceLock<Copies>,
}

pub struct Copies {
    pub informer: Arc<Federated<ManagedCopy>>,
    pub started: Instant,
}

impl Kind {
    pub fn new(
        kind: GroupKind,
        api_version: &str,
        served: Served,
        scale: Option<ScalePaths>,
        wiring: Arc<Wiring>,
    ) -> Self {
        Self {
            reader: Arc::new(CopyReader::new(kind.clone(), &wiring.federation, scale.clone())),
            api_version: api_version.into(),
            templates: RwLock::default(),
            copies: OnceLock::new(),
            kind,
            served,
            scale,
            wiring,
        }
    }

    /// The kind as the host serves it.
    pub fn resource(&self) -> Option<&Arc<ApiResource>> {
        if let Served::Yes(resource) = &self.served { Some(resource) } else { None }
    }

    /// The cache that holds this namespace's templates, or with an empty name all. Asking starts it.
    pub fn templates(&self, namespace: &str) -> Option<Arc<Store<Template>>> {
        let resource = self.resource()?;
        let find = |watches: &HashMap<_, Informer<_>>| watches.get("").or(watches.get(namespace)).map(Informer::store);
        if let Some(store) = find(&self.templates.read()) {
            return Some(store);
        }
        let mut watches = self.templates.write();
        if find(&watches).is_none() {
            let has_room = watches.len() < MOST_NAMESPACE_WATCHES || self.kind.is("", "Secret");
            let is_narrow = resource.namespaced && !namespace.is_empty() && has_room;
            if !is_narrow {
                watches.clear();
            }
            let scope: Arc<str> = if is_narrow { namespace } else { "" }.into();
            watches.insert(scope.clone(), self.watch_templates(resource.clone(), scope));
        }
        find(&watches)
    }

    /// The templates that are already watched in this namespace, or with an empty name in any.
    pub fn watched(&self, namespace: &str) -> Vec<(ObjectKey, Arc<Template>)> {
        let watches = self.templates.read();
        let entries =
            watches.values().flat_map(|it| if namespace.is_empty() { it.entries() } else { it.entries_in(namespace) });
        entries.map(|(name, template)| (key_of(&self.kind, name), template)).collect()
    }

    pub fn is_listing(&self) -> bool {
        self.templates.read().values().any(|watch| watch.status() == CacheStatus::Listing)
    }

    pub fn template(&self, key: &ObjectKey) -> Presence<Arc<Template>> {
        match (self.templates(&key.namespace), &self.served) {
            (Some(store), _) => store.get(&key.into()),
            (None, Served::Unknown(reason)) => Presence::Unknown(reason.as_str().into()),
            (None, _) => Presence::Absent,
        }
    }

    /// The watches of the copies. Asking starts them.
    pub fn copies(&self) -> &Copies {
        self.copies.get_or_init(|| Copies { informer: self.watch_copies(), started: Instant::now() })
    }

    pub fn watched_copies(&self) -> Option<&Federated<ManagedCopy>> {
        self.copies.get().map(|copies| &*copies.informer)
    }

    /// Whether some member is known to have a copy of this object.
    pub fn has_copy(&self, key: &ObjectKey) -> bool {
        let stores = self.watched_copies().map(Federated::members).unwrap_or_default();
        stores.iter().any(|(_, store)| store.get(&key.into()).present().is_some())
    }

    fn watch_templates(&self, resource: Arc<ApiResource>, namespace: Arc<str>) -> Informer<Template> {
        let (board, kind, scale) = (self.wiring.board.clone(), self.kind.clone(), self.scale.clone());
        let source = Source::known(resource).in_namespace(&namespace).checking_definition();
        let handler = move |event| match event {
            Event::Changed { name, old, new, origin } if origin != Origin::List => {
                template_changed(&board, key_of(&kind, name), old.as_deref(), new.as_deref(), origin);
            }
            Event::Changed { .. } => {}
            Event::Status(status) => {
                board.host_stands(
                    &format!("{kind} objects"),
                    &status,
                    Sweep::Templates(kind.clone(), namespace.clone()),
                );
            }
        };
        let reader = Arc::new(move |object| Reading::Keep(Template::read(&object, scale.as_ref())));
        Informer::start(self.wiring.host.clone(), source, reader, Box::new(handler))
    }

    fn watch_copies(&self) -> Arc<Federated<ManagedCopy>> {
        let (board, kind, reader) = (self.wiring.board.clone(), self.kind.clone(), self.reader.clone());
        let label = format!("{}={}", labels::FEDERATION, self.wiring.federation);
        let source = Source::named(&self.api_version, &kind.kind).likely(self.resource().cloned()).labels(&label);
        let wiring = self.wiring.clone();
        let handler = move |member: &MemberName, event: Event<ManagedCopy>| match event {
            // A list is followed by a sweep, and a write by its own report.
            Event::Changed { name, old, new, origin: Origin::Watch } => {
                let key = key_of(&kind, name);
                let hosts = [&old, &new].map(|copy| copy.as_ref().map(|copy| copy.host));
                if hosts[0] != hosts[1]
                    && wiring
                        .identity
                        .get()
                        .is_some_and(|it| !hosts.into_iter().flatten().all(|host| it.answers_for(host)))
                {
                    board.report(Reportable::Member(member.clone()), OTHER_HOSTS_DELAY);
                }
                let is_drift = new.is_none_or(|new| {
                    // The watch can tell of a write of ours before its reply does.
                    let is_ours = |old: &ManagedCopy| new.stamp != old.stamp && board.traffic.is_writing(&key);
                    old.is_some_and(|old| old.owned.digest != new.owned.digest && !is_ours(&old))
                });
                if is_drift { board.keys.deliver(key, Priority::Edit) } else { board.take_note(key) }
            }
            Event::Changed { .. } => {}
            Event::Status(status) => {
                if let CacheStatus::Failing { reason, refused: true } = &status {
                    tracing::warn!(%member, "cannot watch the copies of {kind}: {reason}");
                }
                if status != CacheStatus::Listing && wiring.federation == labels::DEFAULT_FEDERATION {
                    board.report(Reportable::Member(member.clone()), Duration::from_millis(200));
                }
                board.sweep(Sweep::Copies(kind.clone(), member.clone()));
            }
        };
        let reader = Arc::new(move |object| {
            let Some(copy) = reader.ours(&object) else { return Reading::Skip };
            let bytes = footprint::of_copy(&copy);
            Reading::Summary(copy, bytes)
        });
        Federated::start(&self.wiring.clients, source, reader, handler)
    }
}

pub fn key_of(kind: &GroupKind, name: Name) -> ObjectKey {
    ObjectKey { kind: kind.clone(), namespace: name.namespace, name: name.name }
}

pub fn template_changed(board: &Board, key: ObjectKey, old: Option<&Template>, new: Option<&Template>, origin: Origin) {
    if old.zip(new).is_some_and(|(old, new)| old.plans_like(new)) {
        if origin == Origin::Watch && new.is_some_and(|new| new.barred.is_none()) {
            board.report(Reportable::Object(key), Duration::from_millis(100));
        }
        return;
    }
    if old.is_some() != new.is_some() && key.kind.group.is_empty() {
        board.sweep(Sweep::Users(key.clone()));
    }
    for target in old.into_iter().chain(new).filter_map(|template| template.scales.as_deref()) {
        board.keys.deliver(ObjectKey::new(target.kind.clone(), &key.namespace, &target.name), Priority::New);
    }
    board.latency.start(&key);
    board.keys.deliver(key, if old.is_some() { Priority::Edit } else { Priority::New });
}
