//! A namespaced kind of policy and its cluster-scoped twin, watched and indexed together.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{GroupKind, Labels, ObjectKey, Presence};
use muster_client::{
    Client,
    resource::{ApiResource, Scope},
};
use muster_plan::{
    overrides::{OverrideId, OverridePolicy},
    placement::{PlacementId, ResolvedPlacement},
    selector_index::{Selecting, SelectorIndex},
};
use muster_runtime::{
    deliverer::Priority,
    informer::{CacheStatus, Event, Informer, Name, Origin, Reader, Reading, Source, Store, typed},
};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use super::board::{Board, Reportable, Sweep};

/// What a [`Shelf`] can hold.
pub trait Shelved: Selecting + Send + Sync + 'static {
    /// Its UID and generation.
    fn spec(&self) -> (&str, i64);
    /// What follows a change of its spec.
    fn sweep(id: PlacementId) -> Sweep;
    fn reportable(id: PlacementId) -> Reportable;
    fn is_enforced(&self) -> bool {
        false
    }
}

impl Shelved for ResolvedPlacement {
    fn spec(&self) -> (&str, i64) {
        (&self.uid, self.generation)
    }

    fn sweep(id: PlacementId) -> Sweep {
        Sweep::Placement(id)
    }

    fn reportable(id: PlacementId) -> Reportable {
        Reportable::ResolvedPlacement(id)
    }

    fn is_enforced(&self) -> bool {
        self.enforced
    }
}

impl Shelved for OverridePolicy {
    fn spec(&self) -> (&str, i64) {
        (&self.uid, self.generation)
    }

    fn sweep(id: PlacementId) -> Sweep {
        Sweep::Override(OverrideId(id))
    }

    fn reportable(id: PlacementId) -> Reportable {
        Reportable::Override(OverrideId(id))
    }
}

pub struct Shelf<T> {
    /// The namespaced kind, then the cluster-scoped one.
    informers: [Informer<T>; 2],
    state: Arc<RwLock<State<T>>>,
}

struct State<T> {
    index: SelectorIndex<T>,
    enforced: Vec<Arc<T>>,
    /// Counts the changes of any spec.
    epoch: u64,
    /// The epoch of each one's last change.
    changed: HashMap<PlacementId, u64>,
}

/// Those that may select one object, at one moment.
pub struct View<T> {
    pub candidates: Vec<Arc<T>>,
    pub epoch: u64,
    /// The UIDs of the namespaced kind's CRD, and of the cluster-scoped one's.
    pub definitions: [Arc<str>; 2],
}

impl<T: Shelved> Shelf<T> {
    pub fn start<Namespaced, Cluster>(host: &Client, board: &Arc<Board>) -> Self
    where
        Namespaced: kube::Resource<DynamicType = (), Scope: Scope> + DeserializeOwned + Into<T> + 'static,
        Cluster: kube::Resource<DynamicType = (), Scope: Scope> + DeserializeOwned + Into<T> + 'static,
    {
        let state = State { index: SelectorIndex::default(), enforced: Vec::new(), epoch: 0, changed: HashMap::new() };
        let state = Arc::new(RwLock::new(state));
        let watch = |resource: ApiResource, reader| {
            let (state, board, what) = (state.clone(), board.clone(), format!("{}s", resource.kind));
            let handler = move |event| match event {
                Event::Changed { name, new, origin, .. } => state.write().take(&board, id_of(name), new, origin),
                Event::Status(status) => board.host_stands(&what, &status, Sweep::All),
            };
            Informer::start(host.clone(), Source::known(resource).checking_definition(), reader, Box::new(handler))
        };
        let informers = [
            watch(ApiResource::of::<Namespaced>(), converting::<Namespaced, _>()),
            watch(ApiResource::of::<Cluster>(), converting::<Cluster, _>()),
        ];
        Self { informers, state }
    }

    pub fn statuses(&self) -> [CacheStatus; 2] {
        self.informers.each_ref().map(|informer| informer.status())
    }

    /// The cache that holds this one, with its latest status.
    pub fn store(&self, id: &PlacementId) -> &Store<T> {
        &self.informers[usize::from(id.is_cluster_wide())]
    }

    /// For each name and labels that the object goes by.
    pub fn view<'a>(&self, names: impl IntoIterator<Item = (&'a ObjectKey, &'a Labels)>) -> Result<View<T>, Arc<str>> {
        self.statuses().iter().find_map(CacheStatus::unsynced_reason).map_or(Ok(()), Err)?;
        let definitions = self.informers.each_ref().map(|informer| informer.definition().unwrap_or_default());
        let state = self.state.read();
        let mut candidates: Vec<_> =
            names.into_iter().flat_map(|(key, labels)| state.index.candidates(key, labels)).collect();
        candidates.sort_by(|a, b| a.id().cmp(b.id()));
        candidates.dedup_by(|a, b| a.id() == b.id());
        Ok(View { candidates, epoch: state.epoch, definitions })
    }

    /// As indexed, with the epoch since which it has had this spec.
    pub fn get(&self, id: &PlacementId) -> Option<(Arc<T>, u64)> {
        let state = self.state.read();
        Some((state.index.get(id)?.clone(), *state.changed.get(id)?))
    }

    pub fn presence(&self, id: &PlacementId) -> Presence<Arc<T>> {
        // The index is a moment behind the cache, and holds nothing that is unreadable.
        self.get(id).map_or_else(|| self.store(id).get(&name_of(id)), |(placement, _)| Presence::Present(placement))
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.state.read().index.all().cloned().collect()
    }

    pub fn enforced(&self) -> Vec<Arc<T>> {
        self.state.read().enforced.clone()
    }

    /// Whether one of them may select objects of this kind in this namespace.
    pub fn covers(&self, kind: &GroupKind, namespace: &str) -> bool {
        self.state.read().index.covers(kind, namespace)
    }
}

pub fn id_of(name: Name) -> PlacementId {
    PlacementId { namespace: name.namespace, name: name.name }
}

pub fn name_of(id: &PlacementId) -> Name {
    Name { namespace: id.namespace.clone(), name: id.name.clone() }
}

/// Reads each object as a `K`, and keeps what that converts to.
pub fn converting<K: DeserializeOwned + Into<T> + 'static, T>() -> Reader<T> {
    let read = typed::<K>();
    Arc::new(move |object| match read(object) {
        Reading::Keep(object) | Reading::Summary(object, _) => Reading::Keep(object.into()),
        Reading::Skip => Reading::Skip,
        Reading::Unreadable(reason) => Reading::Unreadable(reason),
    })
}

impl<T: Shelved> State<T> {
    fn take(&mut self, board: &Board, id: PlacementId, new: Option<Arc<T>>, origin: Origin) {
        if self.index.get(&id).map(|old| old.spec()) == new.as_ref().map(|new| new.spec()) {
            if origin == Origin::Watch {
                board.report(T::reportable(id), Duration::from_secs(1));
            }
            return;
        }
        self.epoch += 1;
        self.enforced.retain(|other| *other.id() != id);
        self.enforced.extend(new.clone().filter(|new| new.is_enforced()));
        match new {
            Some(new) => {
                self.index.insert(new);
                self.changed.insert(id.clone(), self.epoch);
            }
            None => {
                self.index.remove(&id);
                self.changed.remove(&id);
            }
        }
        // A list is followed by a sweep of everything.
        if origin != Origin::List {
            board.sweeps.deliver(T::sweep(id), Priority::New);
        }
    }
}
