//! The watches of the host that are not of templates: each keeps its reverse index, and publishes what changed.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use muster_api::{GroupKind, KindRule, PlacementRollout, Propagation};
use muster_client::Client;
use muster_plan::{
    bundle::ParsedBundle,
    input::Namespace,
    overrides::{OverrideId, OverridePolicy},
    placement::{PlacementId, ResolvedPlacement},
    rules::ParsedRule,
    tenants::{Binding, Role},
};
use muster_runtime::{
    deliverer::{Deliverer, Priority},
    informer::{CacheStatus, Event, Informer, Name, Origin},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::kind::{list_outcome, publish_template};
use crate::{
    change::{Change, Changes},
    feed::{self, Feed},
    identity::{HostIdentity, StoredHostId, host_id_feed},
    policy_cache::id_of,
    rollouts::signature,
    state::{IndexSettings, ReverseIndexes},
};

pub type RbacInformers = ([Informer<Role>; 2], [Informer<Binding>; 2]);

/// Each pair has the namespaced kind first.
pub struct HostWatches {
    pub placements: [Informer<ResolvedPlacement>; 2],
    pub overrides: [Informer<OverridePolicy>; 2],
    pub bundles: [Informer<ParsedBundle>; 2],
    pub propagations: Informer<Propagation>,
    pub rollouts: Informer<PlacementRollout>,
    pub rules: Informer<ParsedRule>,
    pub(super) namespaces: Informer<Namespace>,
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
    host: Client,
    changes: Arc<Changes>,
    indexes: Arc<ReverseIndexes>,
    identity_news: Arc<Notify>,
    /// The identity is made of ids, and not of the federation's name.
    has_ids: bool,
}

/// An object before and after a change. `None` stands for an absent or unreadable one.
type Edit<T> = [Option<Arc<T>>; 2];
type Handler<T> = fn(&Publisher, Name, Edit<T>, Origin);

impl HostWatches {
    pub fn start(host: &Client, settings: &IndexSettings, changes: &Arc<Changes>) -> Self {
        let host_ids = host_id_feed(&settings.federation, &settings.namespace);
        let publisher = Publisher {
            host: host.clone(),
            changes: changes.clone(),
            indexes: Arc::default(),
            identity_news: Arc::default(),
            has_ids: host_ids.is_some(),
        };
        let (for_namespaces, placed_kinds) = (publisher.clone(), Deliverer::new());
        let namespaces = feed::namespaces(move |object| for_namespaces.identity(|it| it.saw_namespace(object)));
        let propagations = publisher.propagation_feed(&placed_kinds);
        Self {
            placements: publisher.watch_twins("Placements", feed::placements(), Publisher::placement),
            overrides: publisher.watch_twins("Overrides", feed::overrides(), Publisher::override_policy),
            bundles: publisher.watch_twins("Bundles", feed::bundles(), Publisher::bundle),
            propagations: publisher.watch("Propagations", propagations, Publisher::propagation),
            rollouts: publisher.watch("PlacementRollouts", Feed::custom::<PlacementRollout>(), Publisher::rollout),
            rules: publisher.watch("KindRules", Feed::custom::<KindRule>(), Publisher::rule),
            namespaces: publisher.watch("Namespaces", namespaces, |it, name, edit, origin| {
                it.if_edited(edit, origin, Change::Namespace(name.name));
            }),
            host_ids: host_ids.map(|feed| publisher.watch_host_ids(feed)),
            admission: OnceLock::new(),
            rbac: OnceLock::new(),
            indexes: publisher.indexes.clone(),
            placed_kinds,
            identity_news: publisher.identity_news.clone(),
            publisher,
        }
    }

    pub(super) fn watch_admission(&self) {
        let handler: Handler<bool> = |it, _, edit, origin| it.if_edited(edit, origin, Change::HostConfiguration);
        let [policies, bindings] = feed::admission();
        self.admission.get_or_init(|| {
            [
                self.publisher.watch("ValidatingAdmissionPolicy objects", policies, handler),
                self.publisher.watch("ValidatingAdmissionPolicyBinding objects", bindings, handler),
            ]
        });
    }

    pub(super) fn watch_rbac(&self) {
        self.rbac.get_or_init(|| {
            let roles = self.publisher.watch_twins("Roles", feed::roles(), Publisher::rbac);
            (roles, self.publisher.watch_twins("RoleBindings", feed::bindings(), Publisher::rbac))
        });
    }
}

impl Publisher {
    fn watch<T: Send + Sync + 'static>(&self, what: &str, feed: Feed<T>, handler: Handler<T>) -> Informer<T> {
        let (publisher, what) = (self.clone(), what.to_owned());
        feed.watch(&self.host, move |event| match event {
            // Nothing says which objects have waited on one that could not be read, and it may have gone.
            Event::Changed { old: None, new: None, origin: Origin::Watch, .. } => {
                publisher.changes.publish(Change::HostConfiguration)
            }
            Event::Changed { name, old, new, origin } => handler(&publisher, name, [old, new], origin),
            Event::Status(status) => publisher.listed(&what, &status),
        })
    }

    fn watch_twins<T: Send + Sync + 'static>(
        &self,
        what: &str,
        [namespaced, cluster_scoped]: [Feed<T>; 2],
        handler: Handler<T>,
    ) -> [Informer<T>; 2] {
        [self.watch(what, namespaced, handler), self.watch(&format!("Cluster{what}"), cluster_scoped, handler)]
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
            (true, Origin::Watch | Origin::Write) => {
                // For these, a missing name or a cycle may have come or gone.
                index.descendants(&id).into_iter().for_each(|it| self.changes.publish(Change::PlacementStatus(it)));
                self.changes.publish(Change::Placement(id));
            }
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
        self.indexes.sequenced.bundle(old.as_deref(), new.as_deref());
        if origin != Origin::Watch {
            return;
        }
        new.iter().for_each(|new| self.changes.publish(Change::Bundle(new.key.clone())));
        let scales = [&old, &new].map(|it| it.as_ref().map_or(&[][..], |it| &it.scales));
        if scales[0] != scales[1] {
            self.changes.publish(Change::BundledCrd);
        }
        let generation = new.as_ref().map(|new| new.generation);
        let was_unreadable = old.is_none() && generation > Some(1);
        if was_unreadable
            || old.as_ref().is_some_and(|old| !old.refused().is_empty() && generation != Some(old.generation))
        {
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
            if new.as_ref().is_none_or(|new| new.spec.orphan_dependents == Some(muster_api::Orphaning::Deleted)) {
                self.indexes.orphaning.write().remove(&key);
            }
            let (dependencies, placements) = self.indexes.propagations.write().update(old.as_deref(), new.as_deref());
            let changes =
                dependencies.into_iter().map(Change::Dependents).chain(placements.into_iter().map(Change::Picks));
            changes.filter(|_| origin != Origin::List).for_each(|change| self.changes.publish(change));
        }
        if origin == Origin::Watch {
            let change = if before == after { Change::PropagationStatus(key) } else { Change::Propagation(key) };
            self.changes.publish(change);
        }
    }

    fn rule(&self, _: Name, edit: Edit<ParsedRule>, origin: Origin) {
        self.if_edited(edit.map(|it| it.and_then(|it| it.rule.clone())), origin, Change::HostConfiguration);
        self.changes.publish(Change::KindRule);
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

    fn watch_host_ids(&self, feed: Feed<StoredHostId>) -> Informer<StoredHostId> {
        let publisher = self.clone();
        feed.watch(&self.host, move |event| {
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
