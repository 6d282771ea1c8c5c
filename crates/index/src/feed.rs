//! Which objects a cache holds, and what it keeps of each. Watches and previews read from the same feeds.

use std::{fmt, sync::Arc, time::Duration};

use k8s_openapi::api::{
    admissionregistration::v1 as admission, core::v1 as core, node::v1 as node, rbac::v1 as rbac,
    storage::v1::StorageClass,
};
use muster_api::{
    Bundle, ClusterBundle, ClusterOverride, ClusterPlacement, MemberPool, ObjectKey, Override, Placement, Presence,
    Propagation, PropagationSpec,
    admission::{LABEL, is_enforcing},
    labels,
};
use muster_client::{
    Client,
    budget::footprint,
    resource::{ApiResource, Scope},
};
use muster_plan::{
    autoscaler::{AutoscalerKind, Demand, ScaleTarget},
    bundle::ParsedBundle,
    capacity::{Node, Quota, RuntimeClass},
    input::Namespace,
    json::text,
    overrides::OverridePolicy,
    placement::ResolvedPlacement,
    tenants::{Binding, Role},
};
use muster_runtime::informer::{CacheStatus, Event, Informer, Reader, Reading, Source, typed};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{sync::watch, time::timeout};

use crate::{cache::Table, capacity::Pod};

pub struct Feed<T> {
    pub source: Source,
    pub reader: Reader<T>,
}

impl<T: Send + Sync + 'static> Feed<T> {
    pub fn new(source: Source, reader: impl Fn(Value) -> Reading<T> + Send + Sync + 'static) -> Self {
        Self { source, reader: Arc::new(reader) }
    }

    pub fn watch(self, client: &Client, handler: impl Fn(Event<T>) + Send + Sync + 'static) -> Informer<T> {
        Informer::start(client.clone(), self.source, self.reader, Box::new(handler))
    }

    /// Lists once. The table is still `Listing` if that takes longer than `limit`.
    pub async fn list(self, client: &Client, limit: Duration) -> Table<T> {
        let (sender, mut status) = watch::channel(CacheStatus::Listing);
        let informer = self.watch(client, move |event| {
            if let Event::Status(status) = event {
                sender.send_replace(status);
            }
        });
        timeout(limit, status.wait_for(|status| *status != CacheStatus::Listing)).await.ok();
        Table::from(informer.store())
    }

    /// What a cache would keep of the object.
    pub fn read(&self, object: &Value) -> Presence<Arc<T>> {
        match (self.reader)(object.clone()) {
            Reading::Keep(entry) | Reading::Summary(entry, _) => Presence::Present(Arc::new(entry)),
            Reading::Skip => Presence::Absent,
            Reading::Unreadable(reason) => Presence::Unknown(reason),
        }
    }

    /// One of muster's own kinds, each object converted from a `K`.
    pub fn custom<K>() -> Self
    where
        K: kube::Resource<DynamicType = (), Scope: Scope> + DeserializeOwned + Into<T> + 'static,
    {
        let read = typed::<K>();
        Self::new(Source::known(ApiResource::of::<K>()).checking_definition(), move |object| match read(object) {
            Reading::Keep(object) | Reading::Summary(object, _) => Reading::Keep(object.into()),
            Reading::Skip => Reading::Skip,
            Reading::Unreadable(reason) => Reading::Unreadable(reason),
        })
    }

    /// A built-in kind, of which `T` has the fields that matter.
    fn built_in<K: kube::Resource<DynamicType = (), Scope: Scope>>() -> Self
    where
        T: DeserializeOwned,
    {
        Self { source: Source::known(ApiResource::of::<K>()), reader: typed() }
    }
}

/// This and the next four have the namespaced kind first, and then its cluster-scoped twin.
pub fn placements() -> [Feed<ResolvedPlacement>; 2] {
    [Feed::custom::<Placement>(), Feed::custom::<ClusterPlacement>()]
}

pub fn overrides() -> [Feed<OverridePolicy>; 2] {
    [Feed::custom::<Override>(), Feed::custom::<ClusterOverride>()]
}

pub fn bundles() -> [Feed<ParsedBundle>; 2] {
    [Feed::custom::<Bundle>(), Feed::custom::<ClusterBundle>()]
}

pub fn roles() -> [Feed<Role>; 2] {
    [Feed::built_in::<rbac::Role>(), Feed::built_in::<rbac::ClusterRole>()]
}

pub fn bindings() -> [Feed<Binding>; 2] {
    [Feed::built_in::<rbac::RoleBinding>(), Feed::built_in::<rbac::ClusterRoleBinding>()]
}

/// The host's namespaces. `identity` is shown each, since kube-system's UID is the host's id.
pub fn namespaces(identity: impl Fn(&Value) + Send + Sync + 'static) -> Feed<Namespace> {
    Feed::new(Source::known(ApiResource::namespaces()).metadata_only(), move |object| {
        identity(&object);
        Reading::Keep(Namespace::read(&object))
    })
}

/// `saw` is shown each as soon as its page arrives, long before the list is whole.
pub fn propagations(saw: impl Fn(&PropagationSpec) + Send + Sync + 'static) -> Feed<Propagation> {
    let (Feed { source, reader }, members) = (Feed::custom::<Propagation>(), Mutex::<MemberPool>::default());
    Feed::new(source, move |object| {
        let name = text(&object["metadata"]["name"]).to_owned();
        let mut reading: Reading<Propagation> = reader(object);
        if let Reading::Unreadable(why) = &reading {
            tracing::warn!("cannot read the Propagation {name}, so its object's copies stay as they are: {why}");
        }
        if let Reading::Keep(propagation) = &mut reading {
            saw(&propagation.spec);
            members.lock().share(propagation);
        }
        reading
    })
}

/// muster's admission policies and then their bindings, each as whether it is enforced.
pub fn admission() -> [Feed<bool>; 2] {
    let policies = ApiResource::of::<admission::ValidatingAdmissionPolicy>();
    [policies, ApiResource::of::<admission::ValidatingAdmissionPolicyBinding>()]
        .map(|resource| Feed::new(Source::known(resource).labels(LABEL), |it| Reading::Keep(is_enforcing(&it))))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Autoscaler {
    /// Its maximum, if it is a copy.
    pub ceiling: Option<u32>,
    pub demand: Demand,
}

/// A member's autoscalers of one kind, whoever made them, each with its target.
pub fn autoscalers(by: AutoscalerKind) -> Feed<(ObjectKey, Autoscaler)> {
    Feed::new(Source::named(by.names().0, by.names().1), move |autoscaler| {
        let (ScaleTarget { kind, name, bounds, .. }, metadata) =
            (ScaleTarget::read(by, &autoscaler), &autoscaler["metadata"]);
        let ceiling = metadata["labels"][labels::FEDERATION].is_string().then_some(bounds.max);
        let target = ObjectKey::new(kind, text(&metadata["namespace"]), &name);
        Reading::Keep((target, Autoscaler { ceiling, demand: Demand::read(by, &autoscaler) }))
    })
}

/// A member's StorageClasses, each as whether it binds a claim only once a pod uses it.
pub fn storage_classes() -> Feed<bool> {
    let source = Source::known(ApiResource::of::<StorageClass>());
    Feed::new(source, |class| Reading::Keep(class["volumeBindingMode"] == "WaitForFirstConsumer"))
}

/// A member's running pods, its nodes, its quotas and its RuntimeClasses.
pub fn capacity() -> (Feed<Pod>, Feed<Node>, Feed<Quota>, Feed<RuntimeClass>) {
    fn summaries<T: fmt::Debug + Send + Sync + 'static>(source: Source, read: fn(&Value) -> T) -> Feed<T> {
        Feed::new(source, move |object| {
            let summary = read(&object);
            let bytes = footprint(&summary);
            Reading::Summary(summary, bytes)
        })
    }
    let pods = Source::known(ApiResource::of::<core::Pod>()).fields("status.phase!=Succeeded,status.phase!=Failed");
    (
        summaries(pods, Pod::read),
        summaries(Source::known(ApiResource::of::<core::Node>()), Node::read),
        summaries(Source::known(ApiResource::of::<core::ResourceQuota>()), Quota::read),
        summaries(Source::known(ApiResource::of::<node::RuntimeClass>()), RuntimeClass::read),
    )
}
