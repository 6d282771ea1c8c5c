//! The watches of one propagated kind: its templates in the host, and its copies in the members.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use muster_api::{MemberName, ObjectKey, Orphaning, Propagation};
use muster_client::Client;
use muster_plan::{copy::ManagedCopy, template::Template};
use muster_runtime::{
    clients::MemberClients,
    informer::{CacheStatus, Event, Federated, Informer, Name, Origin, Store},
};
use parking_lot::RwLock;
use tokio::time::Instant;

use crate::{
    cache::Cache,
    change::{Change, Changes, CopyChange},
    feed::Feed,
    kind::{ByNamespace, KindInfo, KindState, key_of},
    state::ReverseIndexes,
};

pub struct KindWatches {
    info: Arc<KindInfo>,
    templates: RwLock<ByNamespace<Informer<Template>>>,
    copies: OnceLock<(Arc<Federated<ManagedCopy>>, Instant)>,
}

impl KindWatches {
    pub fn new(info: Arc<KindInfo>) -> Arc<Self> {
        Arc::new(Self { info, templates: RwLock::new(ByNamespace(HashMap::new())), copies: OnceLock::new() })
    }

    pub fn template_store(&self, namespace: Option<&str>) -> Option<Arc<Store<Template>>> {
        self.templates.read().get(namespace).map(Informer::store)
    }

    pub fn copy_store(&self, member: &MemberName) -> Option<Arc<Store<ManagedCopy>>> {
        self.copies.get()?.0.member(member)
    }

    pub fn watch_templates(
        &self,
        host: &Client,
        namespace: Option<Arc<str>>,
        (indexes, propagations): (Arc<ReverseIndexes>, Arc<Store<Propagation>>),
        changes: &Arc<Changes>,
    ) {
        let mut watches = self.templates.write();
        if watches.get(namespace.as_deref()).is_some() {
            return;
        }
        let namespace = watches.widen(&self.info, namespace);
        let Some(feed) = self.info.template_feed(namespace.as_deref()) else { return };
        let (changes, kind, watched) = (changes.clone(), self.info.kind.clone(), namespace.clone());
        let is_news = move |key: &ObjectKey| {
            propagations
                .get(&Name::new("", &key.propagation_name()))
                .present()
                .is_some_and(|it| it.spec.orphan_dependents != Some(Orphaning::Deleted))
        };
        let informer = feed.watch(host, move |event| match event {
            Event::Changed { name, old, new, origin } => {
                let key = key_of(&kind, name);
                indexes.sequenced.template(&key, old.as_deref(), new.as_deref());
                if origin == Origin::List {
                    return;
                }
                if new.as_ref().is_some_and(|it| it.orphans) && is_news(&key) {
                    indexes.orphaning.write().insert(key.clone());
                }
                if !old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.plans_like(new))
                    && indexes.is_original(&key)
                {
                    changes.publish(Change::Original(key.clone()));
                }
                publish_template(&changes, key, old.as_deref(), new.as_deref(), origin);
            }
            Event::Status(status) => {
                if let Some(synced) = list_outcome(&format!("{kind} objects"), &status) {
                    changes.publish(Change::TemplatesListed { kind: kind.clone(), namespace: watched.clone(), synced });
                }
            }
        });
        watches.0.insert(namespace, informer);
    }

    pub fn watch_copies(&self, clients: &MemberClients, indexes: &Arc<ReverseIndexes>, changes: &Arc<Changes>) {
        let (changes, indexes, kind) = (changes.clone(), indexes.clone(), self.info.kind.clone());
        let handler = move |member: &MemberName, event: Event<ManagedCopy>| match event {
            // A write is reported by whoever made it.
            Event::Changed { origin: Origin::List | Origin::Write, .. } => {}
            Event::Changed { name, old, new, .. } => {
                let hosts = [&old, &new].map(|copy| copy.as_ref().map(|copy| copy.host));
                if hosts[0] != hosts[1] && !hosts.into_iter().flatten().all(|it| indexes.identity.get().answers_for(it))
                {
                    changes.publish(Change::OtherHostsCopy(member.clone()));
                }
                changes.publish(Change::Copy(key_of(&kind, name), copy_change(old.as_deref(), new.as_deref())));
            }
            Event::Status(status) => {
                if let CacheStatus::Failing { reason, refused: true } = &status {
                    tracing::warn!(%member, "cannot watch the copies of {kind}: {reason}");
                }
                changes.publish(Change::CopiesListed { kind: kind.clone(), member: member.clone(), status });
            }
        };
        let Feed { source, reader } = self.info.copy_feed();
        self.copies.get_or_init(|| (Federated::start(clients, source, reader, handler), Instant::now()));
    }
}

impl KindState for KindWatches {
    fn info(&self) -> &Arc<KindInfo> {
        &self.info
    }

    fn templates(&self, namespace: Option<&str>) -> Option<Arc<dyn Cache<Template>>> {
        Some(self.template_store(namespace)?)
    }

    fn template_caches(&self) -> Vec<Arc<dyn Cache<Template>>> {
        self.templates.read().0.values().map(|informer| informer.store() as _).collect()
    }

    fn copies_since(&self) -> Option<Instant> {
        self.copies.get().map(|(_, since)| *since)
    }

    fn copies(&self, member: &MemberName) -> Option<Arc<dyn Cache<ManagedCopy>>> {
        Some(self.copy_store(member)?)
    }

    fn copy_caches(&self) -> Vec<Arc<dyn Cache<ManagedCopy>>> {
        self.copies.get().into_iter().flat_map(|(copies, _)| copies.members()).map(|(_, store)| store as _).collect()
    }
}

fn copy_change(old: Option<&ManagedCopy>, new: Option<&ManagedCopy>) -> CopyChange {
    let Some(new) = new else { return CopyChange::Drifted };
    let differs = |old: &&ManagedCopy| {
        old.owned.digest != new.owned.digest || old.rival_fields != new.rival_fields || old.paused != new.paused
    };
    match old.filter(differs) {
        Some(old) if old.stamp == new.stamp => CopyChange::Drifted,
        Some(_) => CopyChange::Restamped,
        None => CopyChange::Status,
    }
}

/// Whether a list of the host's `what` succeeded. `None` while it is under way.
pub fn list_outcome(what: &str, status: &CacheStatus) -> Option<bool> {
    if let CacheStatus::Failing { reason, .. } = status {
        tracing::warn!("cannot read the host's {what}, so what depends on them stays as it is: {reason}");
    }
    (*status != CacheStatus::Listing).then_some(*status == CacheStatus::Synced)
}

pub fn publish_template(
    changes: &Changes,
    key: ObjectKey,
    old: Option<&Template>,
    new: Option<&Template>,
    origin: Origin,
) {
    if old.zip(new).is_some_and(|(old, new)| old.plans_like(new)) {
        if origin == Origin::Watch && new.is_some_and(|new| new.barred.is_none()) {
            changes.publish(Change::TemplateStatus(key));
        }
        return;
    }
    for target in old.into_iter().chain(new).filter_map(|template| template.scales.as_deref()) {
        changes.publish(Change::Autoscaler(ObjectKey::new(target.kind.clone(), &key.namespace, &target.name)));
    }
    changes.publish(match (old, new) {
        (None, _) => Change::TemplateAdded(key),
        (Some(_), Some(_)) => Change::TemplateEdited(key),
        (Some(_), None) => Change::TemplateRemoved(key),
    });
}
