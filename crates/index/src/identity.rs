//! The host's id, and those of the hosts that it answers for.
//!
//! Each is the name of a ConfigMap in muster's namespace, so a backup brings the old host's along, whenever it arrives.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::ConfigMap;
use muster_api::{PropagationSpec, Time, labels};
use muster_client::{Client, RequestError, resource::ApiResource};
use muster_plan::{
    identity::{HostId, Identity},
    json::text,
};
use muster_runtime::informer::{CacheStatus, Reading, Source};
use parking_lot::RwLock;
use serde_json::{Value, json};

use crate::feed::Feed;

const PREFIX: &str = "muster-host-";
/// The label's value for an id that no backup brought. That of the others is the id.
const RECLAIMED: &str = "reclaimed";

/// An id, and unless it was reclaimed, when its ConfigMap was created.
pub type StoredHostId = (HostId, Option<Time>);
type StoredHostIds = BTreeMap<HostId, Option<Time>>;

pub async fn is_host_id_stored(host: &Client, namespace: &str, id: HostId) -> Result<bool, RequestError> {
    Ok(host.find(&ApiResource::of::<ConfigMap>().object(namespace, &format!("{PREFIX}{id}"))).await?.is_some())
}

/// Makes the host answer for the copies that are marked with `id`.
pub async fn reclaim_host_id(host: &Client, namespace: &str, id: HostId) -> Result<(), RequestError> {
    store_host_id(host, namespace, id, RECLAIMED).await
}

pub async fn store_host_id(host: &Client, namespace: &str, id: HostId, label: &str) -> Result<(), RequestError> {
    let metadata = json!({"name": format!("{PREFIX}{id}"), "labels": {labels::HOST: label}});
    let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    match host.create(&ApiResource::of::<ConfigMap>().collection(namespace), body.to_string().into()).await {
        Err(error) if error.code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}

/// `None` under a chosen federation name, which is then the whole identity.
pub fn host_id_feed(federation: &str, namespace: &str) -> Option<Feed<StoredHostId>> {
    let source = Source::known(ApiResource::of::<ConfigMap>()).in_namespace(namespace).labels(labels::HOST);
    let feed = Feed::new(source.metadata_only(), |object| {
        let metadata = &object["metadata"];
        let created = text(&metadata["creationTimestamp"]).parse().ok().map(Time);
        let created = created.filter(|_| metadata["labels"][labels::HOST] != RECLAIMED);
        let id = text(&metadata["name"]).strip_prefix(PREFIX).and_then(|id| id.parse().ok());
        id.map_or(Reading::Skip, |id| Reading::Keep((id, created)))
    });
    (federation == labels::DEFAULT_FEDERATION).then_some(feed)
}

/// Each method that takes something in returns whether the identity changed.
#[derive(Default)]
pub struct HostIdentity(RwLock<(Arc<Identity>, StoredHostIds)>);

impl HostIdentity {
    pub fn get(&self) -> Arc<Identity> {
        self.0.read().0.clone()
    }

    /// The ids that have no ConfigMap yet.
    pub fn unstored(&self) -> BTreeSet<HostId> {
        let (identity, stored) = &*self.0.read();
        identity.own.iter().chain(&identity.predecessors).filter(|id| !stored.contains_key(id)).copied().collect()
    }

    pub fn saw_stored(&self, old: Option<&StoredHostId>, new: Option<&StoredHostId>) -> bool {
        self.update(|identity, stored| {
            if let Some((id, _)) = old {
                identity.predecessors.remove(id);
                stored.remove(id);
            }
            identity.predecessors.extend(new.map(|(id, _)| id));
            stored.extend(new.copied());
        })
    }

    /// Takes in the status of the cache of ConfigMaps.
    pub fn saw_status(&self, status: &CacheStatus) -> bool {
        let failure = status.unsynced_reason().filter(|_| *status != CacheStatus::Listing);
        let reason = failure.map(|reason| format!("cannot read the host's identity: {reason}").into());
        self.update(|identity, _| identity.unsynced_reason = reason)
    }

    pub fn saw_namespace(&self, namespace: &Value) -> bool {
        let metadata = &namespace["metadata"];
        metadata["name"] == "kube-system"
            && self.update(|identity, _| identity.own = text(&metadata["uid"]).parse().ok())
    }

    /// Propagations name their host, so that a backup of muster's kinds alone carries the identity too.
    pub fn saw_propagation(&self, spec: &PropagationSpec) -> bool {
        let known = self.get();
        match spec.host.parse() {
            _ if spec.placement.is_none() => false,
            Ok(id) => !known.predecessors.contains(&id) && self.update(|it, _| _ = it.predecessors.insert(id)),
            Err(_) => !known.upgraded && self.update(|identity, _| identity.upgraded = true),
        }
    }

    fn update(&self, change: impl FnOnce(&mut Identity, &mut StoredHostIds)) -> bool {
        let (current, stored) = &mut *self.0.write();
        let mut identity = Identity::clone(current);
        change(&mut identity, stored);
        identity.restored_at =
            stored.iter().filter(|(id, _)| Some(**id) != identity.own).filter_map(|(_, at)| *at).max();
        *std::mem::replace(current, Arc::new(identity)) != **current
    }
}
