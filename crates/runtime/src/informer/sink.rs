//! Where the list-and-watch loop puts what it reads.

use std::sync::Arc;

use muster_client::resource::ApiResource;
use serde::Deserialize;

/// Takes the objects of one kind in one cluster, as JSON. Calls come one at a time, and nothing more is read from the
/// cluster while one waits.
pub trait Sink: Send + Sync {
    /// A list in progress. It is dropped unfinished if the list fails.
    type Listing: Send;

    /// The last that [`Self::set_status`] was given, or else [`CacheStatus::Listing`].
    fn status(&self) -> CacheStatus;

    fn set_status(&self, status: CacheStatus) -> impl Future<Output = ()> + Send;

    fn begin_list(&self, resource: Arc<ApiResource>) -> impl Future<Output = Self::Listing> + Send;

    fn list_item(&self, listing: &mut Self::Listing, head: Head, json: &[u8]) -> impl Future<Output = ()> + Send;

    /// The list is whole: what it did not hold is gone. `definition` is the UID of the kind's CRD, if that is checked.
    fn finish_list(
        &self,
        listing: Self::Listing,
        resource_version: &str,
        definition: Option<Arc<str>>,
    ) -> impl Future<Output = ()> + Send;

    /// An ADDED or MODIFIED event.
    fn observed(&self, head: Head, json: &[u8]) -> impl Future<Output = ()> + Send;

    /// A DELETED event.
    fn vanished(&self, head: Head) -> impl Future<Output = ()> + Send;

    /// What the last list ended with. Only a source that checks definitions needs it.
    fn definition(&self) -> Option<Arc<str>> {
        None
    }

    /// Whether a deletion of this name may be news, and so be worth checking the definition for.
    fn holds(&self, _name: &Name) -> bool {
        true
    }
}

/// Whether the cache can be believed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheStatus {
    /// A list is under way, and nothing has failed.
    Listing,
    /// Listed, and the watch is open.
    Synced,
    /// The cluster does not serve the kind, or its CRD is being deleted.
    NotServed,
    /// `refused` is false if the server could not be reached, was busy, or failed by itself.
    Failing { reason: Arc<str>, refused: bool },
}

impl CacheStatus {
    /// Why the cache cannot be believed, if it cannot.
    pub fn unsynced_reason(&self) -> Option<Arc<str>> {
        match self {
            Self::Synced => None,
            Self::Listing => Some("not listed yet".into()),
            Self::NotServed => Some("the kind is not served".into()),
            Self::Failing { reason, .. } => Some(reason.clone()),
        }
    }
}

/// An object's place within its kind. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Name {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl From<&muster_api::ObjectKey> for Name {
    fn from(key: &muster_api::ObjectKey) -> Self {
        Self { namespace: key.namespace.clone(), name: key.name.clone() }
    }
}

/// The identity and version of an object, readable even when the rest is not.
pub struct Head {
    pub name: Name,
    pub resource_version: String,
}

impl Head {
    pub fn read(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata {
            namespace: String,
            name: String,
            resource_version: String,
        }
        let Object { metadata } = serde_json::from_slice(json).ok()?;
        Some(Self { name: Name::new(&metadata.namespace, &metadata.name), resource_version: metadata.resource_version })
    }
}
