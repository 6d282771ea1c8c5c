//! The claims, volumes and snapshots that deleting a copy in a member would destroy.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use muster_api::{GroupKind, ObjectKey};
use muster_client::{
    Client, RequestError,
    budget::{Charge, footprint},
    discovery::{self, Served},
    pages::Pages,
    resource::ApiResource,
};
use muster_plan::health::is_built_in;
use serde::Deserialize;

const PAGE: usize = 250;
/// A longer chain of owners than any operator makes.
const MOST_OWNERS: usize = 6;

pub struct Data {
    pub resource: ApiResource,
    pub metadata: Metadata,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    uid: String,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    api_version: String,
    kind: String,
    pub uid: String,
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The name comes from the member, and is stored in the host.
        write!(f, "{} {:.253}", self.resource.kind, self.metadata.name.escape_debug().to_string())
    }
}

/// Whether muster can part such a copy from its data, and then delete it. An operator may do anything when its object
/// goes, so that is kept whole.
pub fn can_detach(key: &ObjectKey, uid: &str, data: &[Data]) -> bool {
    let is_owned = |data: &Data| data.metadata.owner_references.iter().any(|owner| owner.uid == uid);
    key.kind.is("apps", "StatefulSet") && data.iter().all(is_owned)
}

/// What the copy with this UID owns, directly or through other objects, or as a Namespace contains. `expected`
/// says that its spec asks for claims to be deleted with it.
pub async fn held_by(client: &Client, key: &ObjectKey, uid: &str, expected: bool) -> Result<Vec<Data>, RequestError> {
    let (namespace, is_namespace) = (key.home().unwrap_or_default(), key.kind.is("", "Namespace"));
    let snapshots = "snapshot.storage.k8s.io/v1";
    let kinds = [
        ApiResource::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true),
        ApiResource::new(snapshots, "VolumeSnapshot", "volumesnapshots", true),
        ApiResource::new("v1", "PersistentVolume", "persistentvolumes", false),
        ApiResource::new(snapshots, "VolumeSnapshotContent", "volumesnapshotcontents", false),
    ];
    let is_custom = !is_built_in(&key.kind.group);
    // A narrow role need not be able to list claims for the sake of a kind that Kubernetes never makes their owner.
    let is_likely = expected || is_namespace || is_custom;
    let mut owners = Owners { client, namespace, listed: HashSet::new(), of: HashMap::new(), charges: Vec::new() };
    let mut held = Vec::new();
    for resource in kinds.into_iter().filter(|resource| resource.namespaced || namespace.is_empty()) {
        let is_claim = resource.kind == "PersistentVolumeClaim";
        let objects = match owners.list(&resource).await {
            Err(error) if error.code() == Some(404) && !resource.group.is_empty() => continue,
            Err(error) if error.code() == Some(403) && !(is_claim && is_likely) => continue,
            objects => objects?,
        };
        for metadata in objects {
            if is_namespace || owners.lead_to(uid, metadata.owner_references.clone(), is_custom).await? {
                held.push(Data { resource: resource.clone(), metadata });
            }
        }
    }
    Ok(held)
}

/// The owners of the objects of each kind that has been asked about.
struct Owners<'a> {
    client: &'a Client,
    namespace: &'a str,
    listed: HashSet<GroupKind>,
    /// By UID.
    of: HashMap<String, Vec<Owner>>,
    charges: Vec<Charge>,
}

impl Owners<'_> {
    async fn list(&mut self, resource: &ApiResource) -> Result<Vec<Metadata>, RequestError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        let collection = resource.collection(if resource.namespaced { self.namespace } else { "" });
        let (mut all, mut pages) = (Vec::new(), Pages::new(self.client, &collection, PAGE).metadata_only(true));
        while let Some(page) = pages.next::<Object>().await? {
            let page: Vec<_> = page.into_iter().map(|object| object.metadata).collect();
            self.charges.push(self.client.budget().charge(footprint(&page)));
            all.extend(page);
        }
        Ok(all)
    }

    /// Whether the object with this UID is among `owners`, or theirs. Unless `strict`, a kind that may not be listed
    /// ends the search there.
    async fn lead_to(&mut self, uid: &str, mut owners: Vec<Owner>, strict: bool) -> Result<bool, RequestError> {
        let mut seen = HashSet::new();
        for _ in 0..MOST_OWNERS {
            // A pod's claim is an ephemeral volume, or one that is being scaled away.
            owners
                .retain(|owner| !(owner.api_version == "v1" && owner.kind == "Pod") && seen.insert(owner.uid.clone()));
            if owners.iter().any(|owner| owner.uid == uid) {
                return Ok(true);
            }
            for owner in &owners {
                match self.read(owner).await {
                    Err(error) if error.code() == Some(403) && !strict => {}
                    read => read?,
                }
            }
            owners = owners.iter().filter_map(|owner| self.of.get(&owner.uid)).flatten().cloned().collect();
        }
        Ok(false)
    }

    /// Lists the kind of this owner, once.
    async fn read(&mut self, owner: &Owner) -> Result<(), RequestError> {
        if !self.listed.insert(GroupKind::of(&owner.api_version, &owner.kind)) {
            return Ok(());
        }
        let objects = match discovery::resolve(self.client, &owner.api_version, &owner.kind).await {
            Served::Yes(resource) => self.list(&resource).await?,
            Served::No => Vec::new(),
            Served::Unknown(reason) => return Err(RequestError::Unreachable(reason)),
        };
        self.of.extend(objects.into_iter().map(|object| (object.uid, object.owner_references)));
        Ok(())
    }
}
