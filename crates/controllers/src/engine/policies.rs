//! The host's Placements and ClusterPlacements, indexed.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{ClusterPlacement, GroupKind, Labels, ObjectKey, Placement, Presence};
use muster_plan::{
    index::Index,
    policy::{Policy, PolicyId},
};
use muster_runtime::{
    client::Client,
    deliverer::Priority,
    informer::{Event, Informer, Name, Origin, Reader, Reading, Source, Standing, Store, typed},
    resource::ApiResource,
};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use super::board::{Board, Reportable, Sweep};

pub struct Policies {
    placements: Informer<Policy>,
    cluster_placements: Informer<Policy>,
    state: Arc<RwLock<State>>,
}

#[derive(Default)]
struct State {
    index: Index<Policy>,
    /// Counts the changes of any policy's spec.
    epoch: u64,
    /// The epoch of each policy's last change.
    changed: HashMap<PolicyId, u64>,
}

/// The policies that matter to one object, at one moment.
pub struct View {
    pub candidates: Vec<Arc<Policy>>,
    pub previous: Presence<Arc<Policy>>,
    pub epoch: u64,
    /// The UIDs of the Placement and the ClusterPlacement CRD.
    pub definitions: [Arc<str>; 2],
}

impl Policies {
    pub fn start(host: &Client, board: &Arc<Board>) -> Self {
        let state = Arc::<RwLock<State>>::default();
        let watch = |resource: ApiResource, reader| {
            let (state, board, what) = (state.clone(), board.clone(), format!("{}s", resource.kind));
            let handler = move |event| match event {
                Event::Changed { name, new, origin, .. } => take(&state, &board, id_of(name), new, origin),
                Event::Standing(standing) => board.host_stands(&what, &standing, Sweep::All),
            };
            Informer::start(host.clone(), Source::known(resource).checking_definition(), reader, Box::new(handler))
        };
        Self {
            placements: watch(ApiResource::of::<Placement>(), converting::<Placement, _>()),
            cluster_placements: watch(ApiResource::of::<ClusterPlacement>(), converting::<ClusterPlacement, _>()),
            state,
        }
    }

    pub fn standings(&self) -> [Standing; 2] {
        [self.placements.standing(), self.cluster_placements.standing()]
    }

    /// The cache that holds this policy, with its status.
    pub fn store(&self, id: &PolicyId) -> &Store<Policy> {
        if id.is_cluster_wide() { &self.cluster_placements } else { &self.placements }
    }

    /// `labels` are the template's, if there is one. `previous` is the policy that its record names.
    pub fn view(
        &self,
        key: &ObjectKey,
        labels: Option<&Labels>,
        previous: Option<&PolicyId>,
    ) -> Result<View, Arc<str>> {
        self.standings().iter().find_map(Standing::doubt).map_or(Ok(()), Err)?;
        let definitions = [&self.placements, &self.cluster_placements].map(|it| it.definition().unwrap_or_default());
        let state = self.state.read();
        let previous = match previous.map(|id| (state.index.get(id), id)) {
            Some((Some(policy), _)) => Presence::Present(policy.clone()),
            // The index is a moment behind the cache, and holds no policy that is unreadable.
            Some((None, id)) => self.store(id).get(&name_of(id)),
            None => Presence::Absent,
        };
        let candidates = labels.map(|labels| state.index.candidates(key, labels)).unwrap_or_default();
        Ok(View { candidates, previous, epoch: state.epoch, definitions })
    }

    /// The policy, and the epoch since which it has had this spec.
    pub fn get(&self, id: &PolicyId) -> Option<(Arc<Policy>, u64)> {
        let state = self.state.read();
        Some((state.index.get(id)?.clone(), *state.changed.get(id)?))
    }

    pub fn all(&self) -> Vec<Arc<Policy>> {
        self.state.read().index.all().cloned().collect()
    }

    /// Whether some policy may select objects of this kind in this namespace.
    pub fn covers(&self, kind: &GroupKind, namespace: &str) -> bool {
        self.state.read().index.covers(kind, namespace)
    }
}

pub fn id_of(name: Name) -> PolicyId {
    PolicyId { namespace: name.namespace, name: name.name }
}

pub fn name_of(id: &PolicyId) -> Name {
    Name { namespace: id.namespace.clone(), name: id.name.clone() }
}

/// Reads each object as a `K`, and keeps what that converts to.
pub fn converting<K: DeserializeOwned + Into<T> + 'static, T>() -> Reader<T> {
    let read = typed::<K>();
    Arc::new(move |object| match read(object) {
        Reading::Keep(object) => Reading::Keep(object.into()),
        Reading::Skip => Reading::Skip,
        Reading::Unreadable(reason) => Reading::Unreadable(reason),
    })
}

fn take(state: &RwLock<State>, board: &Board, id: PolicyId, new: Option<Arc<Policy>>, origin: Origin) {
    let mut state = state.write();
    let spec = |policy: &Arc<Policy>| (policy.uid.clone(), policy.generation);
    if state.index.get(&id).map(spec) == new.as_ref().map(spec) {
        if origin == Origin::Watch {
            board.report(Reportable::Policy(id), Duration::from_secs(1));
        }
        return;
    }
    state.epoch += 1;
    let epoch = state.epoch;
    match new {
        Some(policy) => {
            state.index.insert(policy);
            state.changed.insert(id.clone(), epoch);
        }
        None => {
            state.index.remove(&id);
            state.changed.remove(&id);
        }
    }
    // A list is followed by a sweep of everything.
    if origin != Origin::List {
        board.sweeps.deliver(Sweep::Policy(id), Priority::New);
    }
}
