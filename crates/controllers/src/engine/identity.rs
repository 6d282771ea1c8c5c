//! The host's id, and those of the hosts that it answers for.
//!
//! Each is the name of a ConfigMap in muster's namespace, so a backup brings the old host's along, whenever it arrives.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use muster_api::{PropagationSpec, Time, labels};
use muster_client::{Client, RequestError, resource::ApiResource};
use muster_plan::{
    identity::{HostId, Identity},
    json::text,
};
use muster_runtime::{
    backoff::Retry,
    informer::{CacheStatus, Event, Informer, Reading, Source},
};
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::timeout};

use super::{
    Engine,
    board::{Board, Reportable, Sweep},
};
use crate::Settings;

const PREFIX: &str = "muster-host-";
/// The label's value for an id that no backup brought. That of the others is the id.
const RECLAIMED: &str = "reclaimed";

fn config_maps() -> ApiResource {
    ApiResource::new("v1", "ConfigMap", "configmaps", true)
}

/// Whether the host has this id stored.
pub async fn is_stored(host: &Client, namespace: &str, id: HostId) -> Result<bool, RequestError> {
    Ok(host.find(&config_maps().object(namespace, &format!("{PREFIX}{id}"))).await?.is_some())
}

/// Makes the host answer for the copies that are marked with `id`.
pub async fn reclaim(host: &Client, namespace: &str, id: HostId) -> Result<(), RequestError> {
    store(host, namespace, id, RECLAIMED).await
}

async fn store(host: &Client, namespace: &str, id: HostId, label: &str) -> Result<(), RequestError> {
    let metadata = json!({"name": format!("{PREFIX}{id}"), "labels": {labels::HOST: label}});
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    match host.create(&config_maps().collection(namespace), body.to_string().into()).await {
        Err(error) if error.code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}

pub struct HostIdentity {
    shared: Arc<Shared>,
    /// Absent where the federation's name is the identity.
    informer: Option<Informer<Entry>>,
}

/// An id, and unless it was reclaimed, when its ConfigMap was created.
type Entry = (HostId, Option<Time>);

struct Shared {
    state: RwLock<State>,
    board: Arc<Board>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    identity: Arc<Identity>,
    stored: BTreeMap<HostId, Option<Time>>,
}

impl Shared {
    fn update(&self, change: impl FnOnce(&mut Identity, &mut BTreeMap<HostId, Option<Time>>)) {
        let mut state = self.state.write();
        let mut identity = (*state.identity).clone();
        change(&mut identity, &mut state.stored);
        identity.restored_at =
            state.stored.iter().filter(|(id, _)| Some(**id) != identity.own).filter_map(|(_, at)| *at).max();
        if identity != *state.identity {
            state.identity = Arc::new(identity);
            self.board.sweep(Sweep::All);
        }
        self.changed.notify_one();
    }
}

impl HostIdentity {
    pub fn start(host: &Client, settings: &Settings, board: &Arc<Board>) -> Arc<Self> {
        let shared = Arc::new(Shared { state: RwLock::default(), board: board.clone(), changed: Notify::new() });
        let told = shared.clone();
        let handler = move |event: Event<Entry>| match event {
            Event::Changed { old, new, .. } => told.update(|identity, stored| {
                if let Some((id, _)) = old.as_deref() {
                    identity.predecessors.remove(id);
                    stored.remove(id);
                }
                identity.predecessors.extend(new.as_deref().map(|(id, _)| id));
                stored.extend(new.as_deref().copied());
            }),
            Event::Status(status) => {
                let failure = status.unsynced_reason().filter(|_| status != CacheStatus::Listing);
                let unsynced_reason = failure.map(|reason| format!("cannot read the host's identity: {reason}").into());
                told.update(|identity, _| identity.unsynced_reason = unsynced_reason);
                told.board.host_stands("identity ConfigMaps", &status, Sweep::All);
            }
        };
        let reader = Arc::new(|object: Value| {
            let metadata = &object["metadata"];
            let created = text(&metadata["creationTimestamp"]).parse().ok().map(Time);
            let created = created.filter(|_| metadata["labels"][labels::HOST] != RECLAIMED);
            let id = text(&metadata["name"]).strip_prefix(PREFIX).and_then(|id| id.parse().ok());
            id.map_or(Reading::Skip, |id| Reading::Keep((id, created)))
        });
        let source =
            Source::known(config_maps()).in_namespace(&settings.namespace).labels(labels::HOST).metadata_only();
        let is_needed = settings.federation == labels::DEFAULT_FEDERATION && !host.is_detached();
        let informer = is_needed.then(|| Informer::start(host.clone(), source, reader, Box::new(handler)));
        Arc::new(Self { shared, informer })
    }

    /// `None` until the host's own id is known.
    pub fn get(&self) -> Option<Arc<Identity>> {
        let identity = self.shared.state.read().identity.clone();
        (self.informer.is_none() || identity.own.is_some()).then_some(identity)
    }

    /// A failure holds up only the copies that name another host.
    pub fn status(&self) -> CacheStatus {
        let status = self.informer.as_ref().map(|informer| informer.status());
        status.filter(|status| *status == CacheStatus::Listing).unwrap_or(CacheStatus::Synced)
    }

    /// Is shown each of the host's namespaces.
    pub fn saw_namespace(&self, namespace: &Value) {
        if self.informer.is_some() && namespace["metadata"]["name"] == "kube-system" {
            self.shared.update(|identity, _| identity.own = text(&namespace["metadata"]["uid"]).parse().ok());
        }
    }

    /// Is shown each Propagation, so that a backup of muster's kinds alone carries the identity too.
    pub fn saw_record(&self, record: &PropagationSpec) {
        let known = self.shared.state.read().identity.clone();
        match record.host.parse() {
            _ if self.informer.is_none() || record.placement.is_none() => {}
            Ok(id) if !known.predecessors.contains(&id) => self.shared.update(|it, _| _ = it.predecessors.insert(id)),
            Err(_) if !known.upgraded => self.shared.update(|identity, _| identity.upgraded = true),
            _ => {}
        }
    }

    /// Stores each id that is not stored yet, and never returns.
    pub async fn keep(&self, engine: &Engine) {
        let mut retry = Retry::new(Duration::from_secs(1), Duration::from_secs(60));
        loop {
            for member in engine.roster.members().iter().flat_map(|members| members.iter()) {
                engine.board.report(Reportable::Member(member.name.clone()), Duration::ZERO);
            }
            if let Err(error) = self.store_missing(engine).await {
                tracing::warn!("cannot store the host's identity in {}: {error}", engine.settings.namespace);
                timeout(retry.delay(), self.shared.changed.notified()).await.ok();
            } else {
                retry.reset();
                self.shared.changed.notified().await;
            }
        }
    }

    async fn store_missing(&self, engine: &Engine) -> Result<(), RequestError> {
        if self.informer.as_ref().is_none_or(|informer| informer.status() != CacheStatus::Synced) {
            return Ok(());
        }
        let missing: BTreeSet<_> = {
            let State { identity, stored } = &*self.shared.state.read();
            identity.own.iter().chain(&identity.predecessors).filter(|id| !stored.contains_key(id)).copied().collect()
        };
        for id in missing {
            store(&engine.host, &engine.settings.namespace, id, &id.to_string()).await?;
        }
        Ok(())
    }
}
