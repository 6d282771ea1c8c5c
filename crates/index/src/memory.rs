//! A cluster state in plain maps, for previews and unit tests. Nothing changes in it but by a call.

use std::{collections::HashMap, sync::Arc};

use muster_api::{
    GROUP, GroupKind, KindRule, MemberCluster, MemberName, ObjectKey, PlacementRollout, Presence, Propagation,
    PropagationSpec,
};
use muster_client::discovery::{Discovery, Served};
use muster_members::member_of;
use muster_plan::{
    autoscaler::AutoscalerKind,
    bundle::ParsedBundle,
    copy::ManagedCopy,
    input::Namespace,
    json::text,
    member::{Link, Member},
    overrides::OverridePolicy,
    placement::ResolvedPlacement,
    rules::ParsedRule,
    template::Template,
    tenants::{Binding, Role},
};
use muster_runtime::informer::{CacheStatus, Name};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    cache::{Cache, Table, Twins, holds_for},
    capacity::Capacity,
    feed::{self, Autoscaler, Feed},
    identity::StoredHostId,
    index::Index,
    kind::{ByNamespace, KindInfo, KindState},
    policy_cache::id_of,
    rbac::Rbac,
    state::{ClusterState, HostState, IndexSettings, ReverseIndexes},
};

pub struct MemoryState {
    pub(crate) settings: IndexSettings,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) indexes: Arc<ReverseIndexes>,
    pub(crate) host: HostTables,
    pub(crate) kinds: HashMap<GroupKind, Arc<KindTables>>,
    pub(crate) rbac: Option<RbacTables>,
    pub(crate) autoscalers: HashMap<AutoscalerKind, HashMap<MemberName, MemberAutoscalers>>,
    pub(crate) storage_classes: Option<HashMap<MemberName, Table<bool>>>,
    pub(crate) capacity: HashMap<MemberName, Capacity>,
    members: Arc<[Arc<Member>]>,
    /// What `set_copy` was last given. A preview mostly gives the next member the same.
    last_copy: Option<Arc<ManagedCopy>>,
}

pub type RbacTables = ([Table<Role>; 2], [Table<Binding>; 2]);
/// By target. `Err` is the status of a list that cannot say.
pub type MemberAutoscalers = Result<HashMap<ObjectKey, Autoscaler>, CacheStatus>;

#[derive(Default)]
pub struct HostTables {
    pub clusters: Table<MemberCluster>,
    pub namespaces: Table<Namespace>,
    pub host_ids: Option<Table<StoredHostId>>,
    pub placements: [Table<ResolvedPlacement>; 2],
    pub overrides: [Table<OverridePolicy>; 2],
    pub bundles: [Table<ParsedBundle>; 2],
    pub propagations: Table<Propagation>,
    pub rollouts: Table<PlacementRollout>,
    pub rules: Table<ParsedRule>,
}

#[derive(Clone)]
pub struct KindTables {
    pub info: Arc<KindInfo>,
    pub templates: ByNamespace<Arc<Table<Template>>>,
    pub copies_since: Option<Instant>,
    pub copies: HashMap<MemberName, Arc<Table<ManagedCopy>>>,
}

impl MemoryState {
    /// A host that serves these kinds, and has no objects.
    pub fn new(settings: IndexSettings, discovery: Discovery) -> Self {
        let (discovery, (indexes, host, kinds, capacity, members)) = (Arc::new(discovery), Default::default());
        Self {
            settings,
            discovery,
            indexes,
            host,
            kinds,
            rbac: None,
            autoscalers: HashMap::new(),
            storage_classes: None,
            capacity,
            members,
            last_copy: None,
        }
    }

    pub fn index(&self) -> Index<'_> {
        Index::new(self)
    }

    /// Makes the host serve the kind as this CRD defines it. `is_new` says that it has no such objects to list.
    pub fn insert_crd(&mut self, crd: &Value, is_new: bool) {
        let kind = GroupKind::new(text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
        let Served::Yes(resource) = self.discovery.preferred(&kind.group, &kind.kind) else { return };
        self.insert_kind(KindInfo::new(&kind, Served::Yes(resource), None, crd, &self.settings.federation));
        if let Some(tables) = self.kind_mut(&kind).filter(|_| is_new) {
            tables.templates.0.insert(None, Arc::default());
        }
    }

    /// Puts an object in the host, in place of any with its key. A template's kind must have been loaded, and that must
    /// come after the KindRules and ClusterBundles that speak of it.
    pub fn insert(&mut self, key: &ObjectKey, object: &Value) {
        self.set(key, Some(object));
    }

    /// Takes an object out of the host, on the same terms.
    pub fn remove(&mut self, key: &ObjectKey) {
        self.set(key, None);
    }

    fn set(&mut self, key: &ObjectKey, object: Option<&Value>) {
        fn read<T: Send + Sync + 'static>(feed: &Feed<T>, object: Option<&Value>) -> Presence<Arc<T>> {
            object.map_or(Presence::Absent, |object| feed.read(object))
        }
        let (name, wide, host) = (Name::from(key), usize::from(key.namespace.is_empty()), &mut self.host);
        match (&*key.kind.group, &*key.kind.kind) {
            (GROUP, "Placement" | "ClusterPlacement") => {
                let new = read(&feed::placements()[wide], object);
                self.indexes.placements.write().update(&id_of(name.clone()), new.clone().present());
                host.placements[wide].insert(name, new);
            }
            (GROUP, "Override" | "ClusterOverride") => {
                let new = read(&feed::overrides()[wide], object);
                self.indexes.overrides.write().update(&id_of(name.clone()), new.clone().present());
                host.overrides[wide].insert(name, new);
            }
            (GROUP, "Bundle" | "ClusterBundle") => {
                let new = read(&feed::bundles()[wide], object);
                let old = host.bundles[wide].insert(name, new.clone());
                self.indexes.sequenced.bundle(old.as_deref(), new.as_deref().present());
                self.indexes.bundles.write().update(old.as_ref(), new.present().as_ref());
            }
            (GROUP, "KindRule") => drop(host.rules.insert(name, read(&Feed::custom::<KindRule>(), object))),
            (GROUP, "MemberCluster") => {
                drop(host.clusters.insert(name, read(&Feed::custom::<MemberCluster>(), object)))
            }
            (group, kind) => {
                if (group, kind) == ("", "Namespace") {
                    host.namespaces.insert(name, presence(object.map(Namespace::read)));
                }
                self.set_template(key, object);
            }
        }
    }

    pub fn insert_namespace(&mut self, name: &str, namespace: Namespace) {
        self.host.namespaces.insert(Name::new("", name), Presence::Present(Arc::new(namespace)));
    }

    /// Does nothing unless the kind's templates have been loaded.
    pub fn set_template(&mut self, key: &ObjectKey, object: Option<&Value>) {
        let indexes = self.indexes.clone();
        let Some(KindTables { info, templates, .. }) = self.kind_mut(&key.kind) else { return };
        let template = presence(object.map(|object| Template::read(object, info.custom.as_ref())));
        let mut tables = templates.0.iter_mut().filter(|(it, _)| it.as_ref().is_none_or(|it| *it == key.namespace));
        let old = tables.next().and_then(|(_, table)| Arc::make_mut(table).insert(key.into(), template.clone()));
        indexes.sequenced.template(key, old.as_deref(), template.as_deref().present());
    }

    /// Stores this spec as the object's Propagation, or deletes that. Returns whether the spec differs from the old one.
    pub fn set_propagation(&mut self, key: &ObjectKey, spec: Option<&PropagationSpec>) -> bool {
        let name = Name::new("", &key.propagation_name());
        let old = self.host.propagations.get(&name).present();
        if old.as_ref().map(|old| &old.spec) == spec {
            return false;
        }
        let new = spec.map(|spec| Self::next_propagation(key, old.as_deref(), spec));
        self.indexes.propagations.write().update(old.as_deref(), new.as_ref());
        self.host.propagations.insert(name, presence(new));
        true
    }

    /// The Propagation that a host would hold after storing this spec.
    pub fn next_propagation(key: &ObjectKey, old: Option<&Propagation>, spec: &PropagationSpec) -> Propagation {
        let mut new = old.cloned().unwrap_or_else(|| Propagation::new(&key.propagation_name(), Default::default()));
        new.metadata.uid.get_or_insert_with(|| "proposed".into());
        *new.metadata.generation.get_or_insert(0) += i64::from(new.spec != *spec);
        Propagation { spec: spec.clone(), ..new }
    }

    /// Does nothing unless the kind's copies have been loaded from the member.
    pub fn set_copy(&mut self, member: &MemberName, key: &ObjectKey, copy: Option<ManagedCopy>) {
        if self.last_copy.as_deref() != copy.as_ref() {
            self.last_copy = copy.map(Arc::new);
        }
        let entry = self.last_copy.clone().map_or(Presence::Absent, Presence::Present);
        self.copies_mut(&key.kind, member).map(|table| table.insert(key.into(), entry));
    }

    /// For a member that has come to serve the kind, or whose list fails.
    pub fn set_copies_status(&mut self, kind: &GroupKind, member: &MemberName, status: CacheStatus) {
        self.copies_mut(kind, member).into_iter().for_each(|table| table.status = status.clone());
    }

    /// Makes a member of each MemberCluster, with what probing it found.
    pub fn link_members(&mut self, link: impl Fn(&MemberCluster) -> Link) {
        let clusters = self.host.clusters.list(None).into_iter();
        self.members = clusters.map(|(_, cluster)| Arc::new(member_of(&cluster, link(&cluster)))).collect();
    }

    pub(crate) fn insert_kind(&mut self, info: Option<KindInfo>) {
        let Some(info) = info.map(|info| info.under(self.index().declared(&info.kind))) else { return };
        let (kind, templates) = (info.kind.clone(), ByNamespace(HashMap::new()));
        self.kinds.insert(kind, Arc::new(KindTables { info, templates, copies_since: None, copies: HashMap::new() }));
    }

    pub(crate) fn kind_mut(&mut self, kind: &GroupKind) -> Option<&mut KindTables> {
        self.kinds.get_mut(kind).map(Arc::make_mut)
    }

    fn copies_mut(&mut self, kind: &GroupKind, member: &MemberName) -> Option<&mut Table<ManagedCopy>> {
        self.kind_mut(kind)?.copies.get_mut(member).map(Arc::make_mut)
    }
}

fn presence<T>(value: Option<T>) -> Presence<Arc<T>> {
    value.map_or(Presence::Absent, |value| Presence::Present(Arc::new(value)))
}

fn twins<T: Send + Sync>([namespaced, cluster_scoped]: &[Table<T>; 2]) -> Twins<'_, T> {
    [namespaced, cluster_scoped]
}

impl ClusterState for MemoryState {
    fn host(&self) -> HostState<'_> {
        HostState {
            settings: &self.settings,
            indexes: &self.indexes,
            clusters: &self.host.clusters,
            namespaces: &self.host.namespaces,
            host_ids: self.host.host_ids.as_ref().map(|table| table as _),
            placements: twins(&self.host.placements),
            overrides: twins(&self.host.overrides),
            bundles: twins(&self.host.bundles),
            propagations: &self.host.propagations,
            rollouts: &self.host.rollouts,
            rules: &self.host.rules,
        }
    }

    fn members(&self) -> Option<Arc<[Arc<Member>]>> {
        Some(self.members.clone())
    }

    fn discovery(&self) -> Result<Arc<Discovery>, Arc<str>> {
        Ok(self.discovery.clone())
    }

    fn admission(&self) -> Option<[&dyn Cache<bool>; 2]> {
        None
    }

    fn rbac(&self) -> Option<Rbac<'_>> {
        self.rbac.as_ref().map(|(roles, bindings)| Rbac { roles: twins(roles), bindings: twins(bindings) })
    }

    fn kind(&self, kind: &GroupKind) -> Option<Arc<dyn KindState>> {
        Some(self.kinds.get(kind)?.clone())
    }

    fn kinds(&self) -> Vec<Arc<dyn KindState>> {
        self.kinds.values().map(|kind| kind.clone() as _).collect()
    }

    fn autoscaler(
        &self,
        kind: AutoscalerKind,
        member: &MemberName,
        key: &ObjectKey,
    ) -> Option<Result<Option<Autoscaler>, CacheStatus>> {
        let targets = self.autoscalers.get(&kind)?.get(member).map_or(Err(&CacheStatus::Listing), Result::as_ref);
        Some(targets.map(|targets| targets.get(key).copied()).map_err(CacheStatus::clone))
    }

    fn binds_late(&self, member: &MemberName, class: &str) -> Option<Result<bool, CacheStatus>> {
        Some(holds_for(self.storage_classes.as_ref()?.get(member).map(|table| table as _), class))
    }

    fn capacity(&self, member: &MemberName) -> Option<Capacity> {
        self.capacity.get(member).cloned()
    }
}

impl KindState for KindTables {
    fn info(&self) -> &Arc<KindInfo> {
        &self.info
    }

    fn templates(&self, namespace: Option<&str>) -> Option<Arc<dyn Cache<Template>>> {
        Some(self.templates.get(namespace)?.clone())
    }

    fn template_caches(&self) -> Vec<Arc<dyn Cache<Template>>> {
        self.templates.0.values().map(|table| table.clone() as _).collect()
    }

    fn copies_since(&self) -> Option<Instant> {
        self.copies_since
    }

    fn copies(&self, member: &MemberName) -> Option<Arc<dyn Cache<ManagedCopy>>> {
        Some(self.copies.get(member)?.clone())
    }

    fn copy_caches(&self) -> Vec<Arc<dyn Cache<ManagedCopy>>> {
        self.copies.values().map(|table| table.clone() as _).collect()
    }
}
