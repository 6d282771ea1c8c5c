//! Fills a [`MemoryState`] by listing each thing once, where a running muster would watch it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use muster_api::{
    Bundle, ClusterBundle, ClusterOverride, ClusterPlacement, GroupKind, MemberCluster, MemberName, Override,
    Placement, PlacementRollout,
};
use muster_client::Client;
use muster_runtime::informer::CacheStatus;
use tokio::time::Instant;

use crate::{
    archive::Archive,
    cache::{Cache, Table},
    capacity::{Capacity, SURVEY_TIMEOUT, Survey},
    feed::{self, Feed},
    identity::host_id_feed,
    kind::KindInfo,
    memory::{HostTables, MemoryState},
    missing::Watch,
    policy_cache::id_of,
    rbac,
};

/// A host's list fails by itself when a page is late, so this only ends an endless one.
const HOST_LIST_TIMEOUT: Duration = Duration::from_secs(300);
pub const MEMBER_LIST_TIMEOUT: Duration = Duration::from_secs(20);

/// The clusters to read from. One without a client is taken to be empty.
#[derive(Default)]
pub struct Clusters {
    pub host: Option<Client>,
    /// The members that are ready.
    pub members: BTreeMap<MemberName, Option<Client>>,
}

impl Clusters {
    pub fn member(&self, name: &MemberName) -> Option<&Client> {
        self.members.get(name)?.as_ref()
    }

    async fn list_host<T: Send + Sync + 'static>(&self, feed: Feed<T>) -> Table<T> {
        list(self.host.as_ref(), feed, HOST_LIST_TIMEOUT).await
    }

    async fn list_twins<T: Send + Sync + 'static>(&self, [namespaced, cluster_scoped]: [Feed<T>; 2]) -> [Table<T>; 2] {
        tokio::join!(self.list_host(namespaced), self.list_host(cluster_scoped)).into()
    }

    async fn list_members<T: Send + Sync + 'static>(&self, feed: Feed<T>) -> Vec<(MemberName, Table<T>)> {
        let Feed { source, reader } = feed;
        let feed = || Feed { source: source.clone(), reader: reader.clone() };
        let lists: Vec<_> = self.members.values().map(|it| list(it.as_ref(), feed(), MEMBER_LIST_TIMEOUT)).collect();
        self.members.keys().cloned().zip(join_all(lists).await).collect()
    }
}

async fn list<T: Send + Sync + 'static>(client: Option<&Client>, feed: Feed<T>, limit: Duration) -> Table<T> {
    let Some(client) = client else { return Table::default() };
    feed.list(client, limit).await
}

/// Puts what a list found in its place.
type Insert = Box<dyn FnOnce(&mut MemoryState) + Send>;

impl MemoryState {
    /// Lists the host's objects that every plan reads.
    pub async fn load_host(&mut self, clusters: &Clusters) {
        let ids = host_id_feed(&self.settings.federation, &self.settings.namespace).filter(|_| clusters.host.is_some());
        let (has_ids, indexes) = (ids.is_some(), self.indexes.clone());
        let lists = tokio::join!(
            clusters.list_host(Feed::custom::<MemberCluster>()),
            clusters.list_host(feed::namespaces(move |it| _ = has_ids && indexes.identity.saw_namespace(it))),
            async { Some(clusters.list_host(ids?).await) },
            clusters.list_twins([Feed::custom::<Placement>(), Feed::custom::<ClusterPlacement>()]),
            clusters.list_twins([Feed::custom::<Override>(), Feed::custom::<ClusterOverride>()]),
            clusters.list_twins([Feed::custom::<Bundle>(), Feed::custom::<ClusterBundle>()]),
            clusters.list_host(feed::propagations(|_| ())),
            clusters.list_host(Feed::custom::<PlacementRollout>()),
        );
        let (clusters, namespaces, host_ids, placements, overrides, bundles, propagations, rollouts) = lists;
        self.host =
            HostTables { clusters, namespaces, host_ids, placements, overrides, bundles, propagations, rollouts };
        let (host, indexes) = (&self.host, &self.indexes);
        for (name, placement) in host.placements.iter().flat_map(|table| table.list(None)) {
            indexes.placements.write().update(&id_of(name), Some(placement));
        }
        for (name, policy) in host.overrides.iter().flat_map(|table| table.list(None)) {
            indexes.overrides.write().update(&id_of(name), Some(policy));
        }
        for (_, bundle) in host.bundles.iter().flat_map(|table| table.list(None)) {
            indexes.bundles.write().update(None, Some(&bundle));
        }
        for (_, propagation) in host.propagations.list(None) {
            indexes.propagations.write().update(None, Some(&propagation));
            _ = has_ids && indexes.identity.saw_propagation(&propagation.spec);
        }
        if let Some(ids) = &host.host_ids {
            indexes.identity.saw_status(&ids.status);
            ids.list(None).iter().for_each(|(_, id)| _ = indexes.identity.saw_stored(None, Some(id)));
        }
    }

    /// Lists all of these at once, unless they have been. Returns those that cannot be read, each with the cause. A list
    /// that fails is not among them: its table says so.
    pub async fn load(&mut self, clusters: &Clusters, mut watches: BTreeSet<Watch>) -> BTreeMap<Watch, Arc<str>> {
        // A workload's autoscalers are listed beside its copies, or a member that hangs would be waited for twice.
        let is_scaled = |kind| self.kinds.get(kind).is_some_and(|it| it.info.reader.replicas_at().is_some());
        if self.autoscalers.is_none() && watches.iter().any(|it| matches!(it, Watch::Copies(kind) if is_scaled(kind))) {
            watches.insert(Watch::Autoscalers);
        }
        let (mut lists, mut failures) = (Vec::new(), BTreeMap::new());
        let mut surveyed = BTreeSet::new();
        // Kinds come first in the set's order, so that their templates and copies find them.
        for watch in watches {
            let mut outcome = Ok(());
            match &watch {
                Watch::Kind(kind, copies_version) => {
                    outcome = self.load_kind(clusters, kind, copies_version.as_deref()).await
                }
                Watch::Templates(kind, namespace) => {
                    lists.extend(self.list_templates(clusters, kind, namespace.clone()))
                }
                Watch::Copies(kind) => lists.extend(self.list_copies(clusters, kind)),
                Watch::Autoscalers => lists.push(list_autoscalers(clusters).boxed()),
                Watch::Capacity(members) => surveyed.extend(members.iter().cloned()),
                Watch::Rbac => lists.push(list_rbac(clusters).boxed()),
                Watch::Revisions(placement) => {
                    if let Some(archive) = clusters.host.as_ref().map(|it| Archive::new(it, &self.settings.namespace)) {
                        outcome = self.index().rollouts.load(&archive, placement).await.map(drop);
                    }
                }
            }
            failures.extend(outcome.err().map(|reason| (watch, reason)));
        }
        lists.extend(surveyed.into_iter().map(|member| list_capacity(clusters, member).boxed()));
        join_all(lists).await.into_iter().for_each(|insert| insert(self));
        failures
    }

    async fn load_kind(
        &mut self,
        clusters: &Clusters,
        kind: &GroupKind,
        copies_version: Option<&str>,
    ) -> Result<(), Arc<str>> {
        let (served, federation) = (self.discovery.preferred(&kind.group, &kind.kind), &self.settings.federation);
        let info = match &clusters.host {
            _ if self.kinds.contains_key(kind) => None,
            Some(host) => KindInfo::read(host, kind, served, copies_version, federation).await?,
            None => KindInfo::new(kind, served, copies_version, None, federation),
        };
        self.insert_kind(info);
        Ok(())
    }

    fn list_templates<'a>(
        &mut self,
        clusters: &'a Clusters,
        kind: &GroupKind,
        namespace: Option<Arc<str>>,
    ) -> Option<BoxFuture<'a, Insert>> {
        let tables = self.kind_mut(kind).filter(|it| it.templates.get(namespace.as_deref()).is_none())?;
        let namespace = tables.templates.widen(&tables.info, namespace);
        let (feed, kind) = (tables.info.template_feed(namespace.as_deref())?, kind.clone());
        // The place is taken at once, so that the other lists of this batch see it. A wider one may take it away again.
        tables.templates.0.insert(namespace.clone(), Arc::default());
        Some(
            clusters
                .list_host(feed)
                .map(|table| -> Insert {
                    Box::new(move |state| {
                        let place = state.kind_mut(&kind).and_then(|tables| tables.templates.0.get_mut(&namespace));
                        place.map(|place| std::mem::replace(place, Arc::new(table)));
                    })
                })
                .boxed(),
        )
    }

    fn list_copies<'a>(&mut self, clusters: &'a Clusters, kind: &GroupKind) -> Option<BoxFuture<'a, Insert>> {
        let tables = self.kind_mut(kind).filter(|tables| tables.copies_since.is_none())?;
        tables.copies_since = Some(Instant::now());
        let kind = kind.clone();
        Some(
            clusters
                .list_members(tables.info.copy_feed())
                .map(|copies| -> Insert {
                    let copies = copies.into_iter().map(|(member, table)| (member, Arc::new(table)));
                    Box::new(move |state| _ = state.kind_mut(&kind).map(|tables| tables.copies.extend(copies)))
                })
                .boxed(),
        )
    }
}

async fn list_autoscalers(clusters: &Clusters) -> Insert {
    let tables = clusters.list_members(feed::autoscalers()).await.into_iter();
    let targets = tables.map(|(member, table)| match &table.status {
        CacheStatus::Synced | CacheStatus::NotServed => {
            (member, Ok(table.list(None).iter().map(|(_, entry)| (entry.0.clone(), entry.1)).collect()))
        }
        status => (member, Err(status.clone())),
    });
    Box::new(|state| state.autoscalers = Some(targets.collect()))
}

async fn list_capacity(clusters: &Clusters, member: MemberName) -> Insert {
    let ((pods, nodes, quotas), client) = (feed::capacity(), clusters.member(&member));
    let (pods, nodes, quotas) = tokio::join!(
        list(client, pods, SURVEY_TIMEOUT),
        list(client, nodes, SURVEY_TIMEOUT),
        list(client, quotas, SURVEY_TIMEOUT)
    );
    let survey = Survey::of(&pods, &nodes, &quotas).filter(|_| clusters.members.contains_key(&member));
    Box::new(|state| _ = state.capacity.insert(member, survey.map_or(Capacity::Unknown, Capacity::Known)))
}

async fn list_rbac(clusters: &Clusters) -> Insert {
    let (roles, bindings) = rbac::feeds();
    let tables = tokio::join!(clusters.list_twins(roles), clusters.list_twins(bindings));
    Box::new(|state| state.rbac = Some(tables))
}
