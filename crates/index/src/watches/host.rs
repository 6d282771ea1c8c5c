//! The watches of the host that are not of templates: each keeps its reverse index, and publishes what changed.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use muster_api::{
    Bundle, ClusterBundle, ClusterOverride, ClusterPlacement, GroupKind, MemberCluster, Override, Placement,
    PlacementRollout, Propagation,
};
use muster_client::Client;
use muster_plan::{
    bundle::ParsedBundle,
    input::Namespace,
    overrides::{OverrideId, OverridePolicy},
    placement::{PlacementId, ResolvedPlacement},
    tenants::{Binding, Role},
};
use muster_runtime::{
    deliverer::{Deliverer, Priority},
    informer::{CacheStatus, Event, Informer, Name, Origin, Store},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::kind::{list_outcome, publish_template};
use crate::{
    cache::Twins,
    change::{Change, Changes},
    feed::{self, Feed},
    identity::{HostIdentity, StoredHostId, host_id_feed},
    policy_cache::id_of,
    rbac,
    rollouts::signature,
    state::{HostState, IndexSettings, ReverseIndexes},
};

pub type RbacInformers = ([Informer<Role>; 2], [Informer<Binding>; 2]);

/// Each pair has the namespaced kind first.
pub struct HostWatches {
    pub placements: [Informer<ResolvedPlacement>; 2],
    pub overrides: [Informer<OverridePolicy>; 2],
    pub bundles: [Informer<ParsedBundle>; 2],
    pub propagations: Informer<Propagation>,
    pub rollouts: Informer<PlacementRollout>,
    namespaces: Informer<Namespace>,
    pub(super) host_ids: Option<Informer<StoredHostId>>,
    pub(super) admission: OnceLock<[Informer<bool>; 2]>,
    pub(super) rbac: OnceLock<RbacInformers>,
    pub(super) indexes: Arc<ReverseIndexes>,
    /// The kinds that Propagations say have copies, each with its API version.
    pub(super) placed_kinds: Deliverer<(GroupKind, Arc<str>)>,
    /// There may be an id to store.
    pub(super) identity_news: Arc<Notify>,
    publisher: Publisher,
}

/// What each handler holds.
#[derive(Clone)]
struct Publisher {
    changes: Arc<Changes>,
    indexes: Arc<ReverseIndexes>,
    identity_news: Arc<Notify>,
    /// The identity is made of ids, and not of the federation's name.
    has_ids: bool,
}

/// An object before and after a change. `None` stands for an absent or unreadable one.
type Edit<T> = [Option<Arc<T>>; 2];

impl HostWatches {
    pub fn start(host: &Client, settings: &IndexSettings, changes: &Arc<Changes>) -> Self {
        let host_ids = host_id_feed(&settings.federation, &settings.namespace);
        let (indexes, identity_news) = (Arc::<ReverseIndexes>::default(), Arc::<Notify>::default());
        let publisher = Publisher {
            changes: changes.clone(),
            indexes: indexes.clone(),
            identity_news: identity_news.clone(),
            has_ids: host_ids.is_some(),
        };
        let (for_namespaces, placed_kinds) = (publisher.clone(), Deliverer::new());
        let namespaces = feed::namespaces(move |object| for_namespaces.identity(|it| it.saw_namespace(object)));
        Self {
            placements: [
                publisher.watch(host, "Placements", Feed::custom::<Placement>(), Publisher::placement),
                publisher.watch(host, "ClusterPlacements", Feed::custom::<ClusterPlacement>(), Publisher::placement),
            ],
            overrides: [
                publisher.watch(host, "Overrides", Feed::custom::<Override>(), Publisher::override_policy),
                publisher.watch(
                    host,
                    "ClusterOverrides",
                    Feed::custom::<ClusterOverride>(),
                    Publisher::override_policy,
                ),
            ],
            bundles: [
                publisher.watch(host, "Bundles", Feed::custom::<Bundle>(), Publisher::bundle),
                publisher.watch(host, "ClusterBundles", Feed::custom::<ClusterBundle>(), Publisher::bundle),
            ],
            propagations: publisher.watch(
                host,
                "Propagations",
                publisher.propagation_feed(&placed_kinds),
                Publisher::propagation,
            ),
            rollouts: publisher.watch(
                host,
                "PlacementRollouts",
                Feed::custom::<PlacementRollout>(),
                Publisher::rollout,
            ),
            namespaces: publisher.watch(host, "Namespaces", namespaces, |it, name, edit, origin| {
                it.if_edited(edit, origin, Change::Namespace(name.name));
            }),
            host_ids: host_ids.map(|feed| publisher.watch_host_ids(host, feed)),
            admission: OnceLock::new(),
            rbac: OnceLock::new(),
            indexes,
            placed_kinds,
            identity_news,
            publisher,
        }
    }

    pub(super) fn watch_admission(&self, host: &Client) {
        let watch = |what, feed| {
            self.publisher
                .watch(host, what, feed, |it, _, edit, origin| it.if_edited(edit, origin, Change::HostConfiguration))
        };
        let [policies, bindings] = feed::admission();
        self.admission.get_or_init(|| {
            [
                watch("ValidatingAdmissionPolicy objects", policies),
                watch("ValidatingAdmissionPolicyBinding objects", bindings),
            ]
        });
    }

    pub(super) fn watch_rbac(&self, host: &Client) {
        let (([roles, cluster_roles], [bindings, cluster_bindings]), it) = (rbac::feeds(), &self.publisher);
        self.rbac.get_or_init(|| {
            let roles = [("Roles", roles), ("ClusterRoles", cluster_roles)];
            let bindings = [("RoleBindings", bindings), ("ClusterRoleBindings", cluster_bindings)];
            (
                roles.map(|(what, feed)| it.watch(host, what, feed, Publisher::rbac)),
                bindings.map(|(what, feed)| it.watch(host, what, feed, Publisher::rbac)),
            )
        });
    }

    pub(super) fn state<'a>(
        &'a self,
        settings: &'a IndexSettings,
        clusters: &'a Store<MemberCluster>,
    ) -> HostState<'a> {
        HostState {
            settings,
            clusters,
            indexes: &self.indexes,
            namespaces: &*self.namespaces,
            host_ids: self.host_ids.as_deref().map(|store| store as _),
            placements: caches(&self.placements),
            overrides: caches(&self.overrides),
            bundles: caches(&self.bundles),
            propagations: &*self.propagations,
            rollouts: &*self.rollouts,
        }
    }
}

pub fn caches<T: Send + Sync>(informers: &[Informer<T>; 2]) -> Twins<'_, T> {
    [&*informers[0], &*informers[1]]
}

impl Publisher {
    fn watch<T: Send + Sync + 'static>(
        &self,
        host: &Client,
        what: &'static str,
        feed: Feed<T>,
        handler: fn(&Self, Name, Edit<T>, Origin),
    ) -> Informer<T> {
        let publisher = self.clone();
        feed.watch(host, move |event| match event {
            Event::Changed { name, old, new, origin } => handler(&publisher, name, [old, new], origin),
            Event::Status(status) => publisher.listed(what, &status),
        })
    }

    fn listed(&self, what: &str, status: &CacheStatus) {
        if let Some(synced) = list_outcome(what, status) {
            self.changes.publish(Change::HostListed { synced });
        }
    }

    fn if_edited<T: PartialEq>(&self, [old, new]: Edit<T>, origin: Origin, change: Change) {
        if origin != Origin::List && old != new {
            self.changes.publish(change);
        }
    }

    fn rbac<T: PartialEq>(&self, name: Name, edit: Edit<T>, origin: Origin) {
        let change = if name.namespace.is_empty() { Change::ClusterRbac } else { Change::Namespace(name.namespace) };
        self.if_edited(edit, origin, change);
    }

    fn placement(&self, name: Name, [_, new]: Edit<ResolvedPlacement>, origin: Origin) {
        let (id, mut index) = (id_of(name), self.indexes.placements.write());
        match (index.update(&id, new), origin) {
            (true, Origin::Watch | Origin::Write) => self.changes.publish(Change::Placement(id)),
            (false, Origin::Watch) => self.changes.publish(Change::PlacementStatus(id)),
            _ => {}
        }
    }

    fn override_policy(&self, name: Name, [_, new]: Edit<OverridePolicy>, origin: Origin) {
        let (id, mut index) = (OverrideId(id_of(name)), self.indexes.overrides.write());
        match (index.update(&id, new), origin) {
            (true, Origin::Watch | Origin::Write) => self.changes.publish(Change::Override(id)),
            (false, Origin::Watch) => self.changes.publish(Change::OverrideStatus(id)),
            _ => {}
        }
    }

    fn bundle(&self, _: Name, [old, new]: Edit<ParsedBundle>, origin: Origin) {
        let mut index = self.indexes.bundles.write();
        index.update(old.as_ref(), new.as_ref());
        if origin != Origin::Watch {
            return;
        }
        new.iter().for_each(|new| self.changes.publish(Change::Bundle(new.key.clone())));
        let generation = new.as_ref().map(|new| new.generation);
        if old.as_ref().is_some_and(|old| !old.refused().is_empty() && generation != Some(old.generation)) {
            self.changes.publish(Change::RefusedBundle);
        }
        let relabelled = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.labels != new.labels);
        for key in old.iter().chain(&new).flat_map(|bundle| bundle.templates.keys()) {
            let [old, new] = [&old, &new].map(|bundle| Some(&**bundle.as_ref()?.templates.get(key)?));
            publish_template(&self.changes, key.clone(), old.filter(|_| !relabelled), new, Origin::Write);
        }
    }

    fn propagation(&self, _: Name, [old, new]: Edit<Propagation>, origin: Origin) {
        let Some(key) = new.as_ref().or(old.as_ref()).map(|it| it.spec.resource.key()) else { return };
        let [before, after] = [&old, &new].map(|it| it.as_ref().map(|it| (&it.metadata.uid, it.metadata.generation)));
        if before != after {
            let (dependencies, placements) = self.indexes.propagations.write().update(old.as_deref(), new.as_deref());
            let changes =
                dependencies.into_iter().map(Change::Dependents).chain(placements.into_iter().map(Change::Picks));
            changes.filter(|_| origin != Origin::List).for_each(|change| self.changes.publish(change));
        }
        if origin == Origin::Watch {
            self.changes.publish(if before == after {
                Change::PropagationStatus(key)
            } else {
                Change::Propagation(key)
            });
        }
    }

    fn rollout(&self, _: Name, edit: Edit<PlacementRollout>, origin: Origin) {
        let Some(placement) = edit.iter().flatten().last().map(|it| PlacementId::from(&it.spec.placement)) else {
            return;
        };
        let [old, new] = edit.map(|rollout| rollout.map(|rollout| signature(&rollout.spec)));
        self.changes.publish(Change::Rollout { placement, moved: old != new && origin != Origin::List });
    }

    fn identity(&self, update: impl FnOnce(&HostIdentity) -> bool) {
        if self.has_ids && update(&self.indexes.identity) {
            self.changes.publish(Change::Identity);
            self.identity_news.notify_one();
        }
    }

    fn watch_host_ids(&self, host: &Client, feed: Feed<StoredHostId>) -> Informer<StoredHostId> {
        let publisher = self.clone();
        feed.watch(host, move |event| {
            match event {
                Event::Changed { old, new, .. } => {
                    publisher.identity(|it| it.saw_stored(old.as_deref(), new.as_deref()))
                }
                Event::Status(status) => {
                    publisher.identity(|it| it.saw_status(&status));
                    publisher.listed("identity ConfigMaps", &status);
                }
            }
            publisher.identity_news.notify_one();
        })
    }

    fn propagation_feed(&self, placed_kinds: &Deliverer<(GroupKind, Arc<str>)>) -> Feed<Propagation> {
        let (publisher, placed_kinds, known) = (self.clone(), placed_kinds.clone(), Mutex::new(HashSet::new()));
        feed::propagations(move |spec| {
            publisher.identity(|it| it.saw_propagation(spec));
            let kind = GroupKind::of(&spec.resource.api_version, &spec.resource.kind);
            if !spec.clusters.is_empty() && known.lock().insert(kind.clone()) {
                placed_kinds.deliver((kind, spec.resource.api_version.as_str().into()), Priority::Resync);
            }
        })
    }
}
