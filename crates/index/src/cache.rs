//! One kind's objects in one cluster, whether a watch keeps them current or they are a plain map.

use std::{collections::BTreeMap, sync::Arc};

use muster_api::Presence;
use muster_client::resource::ApiResource;
use muster_runtime::informer::{CacheStatus, Name, Store};

pub trait Cache<T>: Send + Sync {
    /// *Unknown* unless the cache is synced.
    fn get(&self, name: &Name) -> Presence<Arc<T>>;
    fn status(&self) -> CacheStatus;
    /// The last known entries of one namespace or of all, whatever the status.
    fn list(&self, namespace: Option<&str>) -> Vec<(Name, Arc<T>)>;
    /// The kind as the cluster last served it.
    fn resource(&self) -> Option<Arc<ApiResource>>;
    /// The UID of the kind's CRD at the last list, if that is checked and there is one.
    fn crd(&self) -> Option<Arc<str>>;
}

impl<T: Send + Sync> Cache<T> for Store<T> {
    fn get(&self, name: &Name) -> Presence<Arc<T>> {
        Store::get(self, name)
    }

    fn status(&self) -> CacheStatus {
        Store::status(self)
    }

    fn list(&self, namespace: Option<&str>) -> Vec<(Name, Arc<T>)> {
        namespace.map_or_else(|| self.entries(), |namespace| self.entries_in(namespace))
    }

    fn resource(&self) -> Option<Arc<ApiResource>> {
        Store::resource(self)
    }

    fn crd(&self) -> Option<Arc<str>> {
        self.definition()
    }
}

/// A plain map. The default is that of a cluster without such objects.
#[derive(Clone)]
pub struct Table<T> {
    pub status: CacheStatus,
    entries: BTreeMap<Name, Presence<Arc<T>>>,
    resource: Option<Arc<ApiResource>>,
    crd: Option<Arc<str>>,
    /// The cache that it was listed into, whose entries count against the cluster's memory budget while it lives.
    _charged: Option<Arc<Store<T>>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { status: CacheStatus::Synced, entries: BTreeMap::new(), resource: None, crd: None, _charged: None }
    }
}

impl<T> From<Arc<Store<T>>> for Table<T> {
    fn from(store: Arc<Store<T>>) -> Self {
        Self {
            status: store.status(),
            entries: store.contents(),
            resource: store.resource(),
            crd: store.definition(),
            _charged: Some(store),
        }
    }
}

impl<T> Table<T> {
    /// Returns the entry that it replaces.
    pub fn insert(&mut self, name: Name, entry: Presence<Arc<T>>) -> Option<Arc<T>> {
        self.entries.insert(name, entry)?.present()
    }
}

impl<T: Send + Sync> Cache<T> for Table<T> {
    fn get(&self, name: &Name) -> Presence<Arc<T>> {
        let entry = || self.entries.get(name).cloned().unwrap_or(Presence::Absent);
        self.status.unsynced_reason().map_or_else(entry, Presence::Unknown)
    }

    fn status(&self) -> CacheStatus {
        self.status.clone()
    }

    fn list(&self, namespace: Option<&str>) -> Vec<(Name, Arc<T>)> {
        let from = self.entries.range(Name::new(namespace.unwrap_or_default(), "")..);
        let within = from.take_while(|(name, _)| namespace.is_none_or(|it| *it == *name.namespace));
        within.filter_map(|(name, entry)| Some((name.clone(), entry.clone().present()?))).collect()
    }

    fn resource(&self) -> Option<Arc<ApiResource>> {
        self.resource.clone()
    }

    fn crd(&self) -> Option<Arc<str>> {
        self.crd.clone()
    }
}

/// Whether a cache of cluster-scoped objects has `true` for this name. `Err` is the status of one that cannot say.
pub(crate) fn holds_for(cache: Option<&dyn Cache<bool>>, name: &str) -> Result<bool, CacheStatus> {
    let cache = cache.ok_or(CacheStatus::Listing)?;
    Ok(cache.get(&Name::new("", name)).known().map_err(|_| cache.status())?.is_some_and(|it| *it))
}

/// A namespaced kind, and then its cluster-scoped twin.
pub type Twins<'a, T> = [&'a dyn Cache<T>; 2];
