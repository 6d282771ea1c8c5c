//! The kinds that the host serves, and those among them that are being propagated.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::GroupKind;
use muster_client::{
    Client, RequestError, decode,
    discovery::{Discovery, Served},
    resource::ApiResource,
};
use muster_plan::{
    health::ScalePaths,
    json::{items, text},
};
use muster_runtime::{
    backoff::Retry,
    clients::MemberClients,
    informer::{Informer, Reading, Source},
};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::{
    sync::{Mutex, Notify},
    time::{sleep, timeout},
};

use super::{
    board::{Board, Sweep},
    identity::HostIdentity,
    kind::{Kind, Wiring},
};

/// An APIService can come or go without any CRD changing.
const REFETCH: Duration = Duration::from_secs(30);
/// Discovery lags a little behind a CRD.
const FOLLOW_UP: Duration = Duration::from_secs(1);

pub struct Kinds {
    wiring: Arc<Wiring>,
    /// The last good answer, or why there has been none.
    discovery: RwLock<Result<Arc<Discovery>, Arc<str>>>,
    running: RwLock<HashMap<GroupKind, Arc<Kind>>>,
    /// Held while a kind is started or replaced, so that none is started from an answer that has been overtaken.
    changing: Mutex<()>,
    definitions_changed: Arc<Notify>,
    _definitions: Informer<()>,
}

impl Kinds {
    pub fn start(
        host: &Client,
        clients: &Arc<MemberClients>,
        federation: &str,
        identity: &Arc<HostIdentity>,
        board: &Arc<Board>,
    ) -> Self {
        let definitions_changed = Arc::<Notify>::default();
        let changed = definitions_changed.clone();
        let (source, reader) =
            (Source::known(ApiResource::definitions()).metadata_only(), Arc::new(|_| Reading::Keep(())));
        Self {
            _definitions: Informer::start(host.clone(), source, reader, Box::new(move |_| changed.notify_one())),
            wiring: Arc::new(Wiring {
                host: host.clone(),
                clients: clients.clone(),
                federation: federation.into(),
                identity: identity.clone(),
                board: board.clone(),
            }),
            discovery: RwLock::new(Err("not read yet".into())),
            running: RwLock::default(),
            changing: Mutex::default(),
            definitions_changed,
        }
    }

    pub fn discovery(&self) -> Result<Arc<Discovery>, Arc<str>> {
        self.discovery.read().clone()
    }

    pub fn running(&self, kind: &GroupKind) -> Option<Arc<Kind>> {
        self.running.read().get(kind).cloned()
    }

    pub fn all_running(&self) -> Vec<Arc<Kind>> {
        self.running.read().values().cloned().collect()
    }

    /// Starts the kind if need be. One that the host does not serve is started only given the version of its copies.
    pub async fn get(&self, kind: &GroupKind, copies_version: Option<&str>) -> Result<Option<Arc<Kind>>, Arc<str>> {
        if let Some(running) = self.running(kind) {
            return Ok(Some(running));
        }
        let _changing = self.changing.lock().await;
        if let Some(running) = self.running(kind) {
            return Ok(Some(running));
        }
        let served = self.discovery()?.preferred(&kind.group, &kind.kind);
        let started = match (&served, copies_version) {
            (Served::Yes(resource), _) => self.build(kind, &resource.api_version(), served.clone()).await?,
            (_, Some(version)) => self.build(kind, version, served).await?,
            (_, None) => return Ok(None),
        };
        self.running.write().insert(kind.clone(), started.clone());
        Ok(Some(started))
    }

    /// For an engine that does not [`follow`](Self::follow): the host serves these kinds, and has these CRDs.
    pub fn suppose(&self, discovery: Discovery, definitions: &[&Value]) {
        for definition in definitions {
            let spec = &definition["spec"];
            let kind = GroupKind::new(text(&spec["group"]), text(&spec["names"]["kind"]));
            if let Served::Yes(resource) = discovery.preferred(&kind.group, &kind.kind) {
                let (version, scale) = (resource.api_version(), scale_in(definition, &resource.version));
                let started = Kind::new(kind.clone(), &version, Served::Yes(resource), scale, self.wiring.clone());
                self.running.write().insert(kind, Arc::new(started));
            }
        }
        *self.discovery.write() = Ok(Arc::new(discovery));
    }

    /// Ends the watches of the kinds that `is_needed` refuses.
    pub fn retain(&self, is_needed: impl Fn(&Kind) -> bool) {
        let idle: Vec<_> = self.all_running().into_iter().filter(|kind| !is_needed(kind)).collect();
        for kind in idle {
            self.running.write().remove(&kind.kind);
            // Whatever began to need it meanwhile starts it again.
            self.wiring.board.sweep(Sweep::All);
        }
    }

    /// Keeps discovery current, and never returns.
    pub async fn follow(&self) {
        let mut retry = Retry::new(Duration::from_millis(200), Duration::from_secs(8));
        let mut pause = REFETCH;
        loop {
            if let Err(reason) = self.refetch().await {
                let mut discovery = self.discovery.write();
                if discovery.as_ref().is_err_and(|last| *last != reason) {
                    tracing::warn!("cannot read which kinds the host serves: {reason}");
                    *discovery = Err(reason);
                }
                pause = retry.delay();
            } else {
                retry.reset();
            }
            let changed = timeout(pause, self.definitions_changed.notified()).await.is_ok();
            pause = if changed { FOLLOW_UP } else { REFETCH };
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn refetch(&self) -> Result<(), Arc<str>> {
        let fetched = Discovery::fetch(&self.wiring.host).await.map_err(|error| error.to_string())?;
        let _changing = self.changing.lock().await;
        let old = self.discovery().ok();
        let discovery = Arc::new(match &old {
            Some(old) => fetched.keep_known(old),
            None => fetched,
        });
        if old.as_ref() != Some(&discovery) {
            *self.discovery.write() = Ok(discovery.clone());
            self.wiring.board.sweep(Sweep::All);
        }
        for old in self.all_running() {
            let served = discovery.preferred(&old.kind.group, &old.kind.kind);
            let version =
                if let Served::Yes(resource) = &served { resource.api_version() } else { old.api_version.to_string() };
            let new = self.build(&old.kind, &version, served).await?;
            if (&new.served, &new.scale) != (&old.served, &old.scale) {
                self.running.write().insert(old.kind.clone(), new);
                self.wiring.board.sweep(Sweep::All);
            }
        }
        Ok(())
    }

    async fn build(&self, kind: &GroupKind, api_version: &str, served: Served) -> Result<Arc<Kind>, Arc<str>> {
        let scale = match &served {
            Served::Yes(resource) => scale_paths(&self.wiring.host, resource).await,
            Served::No | Served::Unknown(_) => Ok(None),
        };
        let scale = scale.map_err(|error| format!("cannot read the CRD of {kind}: {error}"))?;
        Ok(Arc::new(Kind::new(kind.clone(), api_version, served, scale, self.wiring.clone())))
    }
}

/// Where a custom kind keeps its replica counts, if it has a scale subresource.
pub async fn scale_paths(host: &Client, resource: &ApiResource) -> Result<Option<ScalePaths>, RequestError> {
    if !resource.has_subresource("scale") || !resource.group.contains('.') {
        return Ok(None);
    }
    let path = ApiResource::definitions().object("", &format!("{}.{}", resource.plural, resource.group));
    let Some(body) = host.find(&path).await? else { return Ok(None) };
    Ok(scale_in(&decode(&body)?, &resource.version))
}

fn scale_in(definition: &Value, version: &str) -> Option<ScalePaths> {
    let version = items(&definition["spec"]["versions"]).iter().find(|it| it["name"] == version);
    let pointer = |field: &str| Some(version?["subresources"]["scale"][field].as_str()?.replace('.', "/"));
    let paths = pointer("specReplicasPath").zip(pointer("statusReplicasPath"));
    paths.map(|(spec_replicas, status_replicas)| ScalePaths { spec_replicas, status_replicas })
}
