//! A cache of one kind in one cluster, kept by a paged list and a watch.
//!
//! It answers *present*, *absent* or *unknown*. It says *absent* only while its watch is open, and for a custom kind
//! only after it has checked that the object did not go because its CRD did.

mod definition;
mod federated;
mod follow;
mod sink;
mod store;

use std::{ops::Deref, sync::Arc};

use muster_client::{Client, intake::Extent, resource::ApiResource};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

pub use federated::Federated;
pub use follow::follow;
pub use sink::Sink;
pub use store::{CacheStatus, Event, Head, Name, Origin, Reading, Store};

/// Turns an object into the compact entry that the cache keeps.
pub type Reader<T> = Arc<dyn Fn(Value) -> Reading<T> + Send + Sync>;

/// Told of each change, in order. It may read the cache, but must not wait or write to it.
pub type Handler<T> = Box<dyn Fn(Event<T>) + Send + Sync>;

/// Which objects to follow.
#[derive(Clone, Debug)]
pub struct Source {
    kind: Kind,
    likely: Option<Arc<ApiResource>>,
    namespace: String,
    label_selector: String,
    field_selector: String,
    metadata_only: bool,
    checks_definition: bool,
    most: Extent,
    /// Shared by its clones. Each list that is under way holds a weak reference.
    lists: Arc<()>,
}

#[derive(Clone, Debug)]
enum Kind {
    Known(Arc<ApiResource>),
    Named { api_version: String, kind: String },
}

impl Source {
    /// A kind whose path is known.
    pub fn known(resource: impl Into<Arc<ApiResource>>) -> Self {
        Self::new(Kind::Known(resource.into()))
    }

    /// A kind to look up in the cluster, which may serve it in another version, later, or never.
    pub fn named(api_version: &str, kind: &str) -> Self {
        Self::new(Kind::Named { api_version: api_version.to_owned(), kind: kind.to_owned() })
    }

    fn new(kind: Kind) -> Self {
        let none = String::new;
        Self {
            kind,
            likely: None,
            namespace: none(),
            label_selector: none(),
            field_selector: none(),
            metadata_only: false,
            checks_definition: false,
            most: Extent::MOST,
            lists: Arc::default(),
        }
    }

    /// Where to look for a named kind while the cluster's discovery fails.
    pub fn likely(self, resource: Option<Arc<ApiResource>>) -> Self {
        Self { likely: resource, ..self }
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    pub fn labels(self, selector: &str) -> Self {
        Self { label_selector: selector.to_owned(), ..self }
    }

    pub fn fields(self, selector: &str) -> Self {
        Self { field_selector: selector.to_owned(), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    /// Another limit than [`Extent::MOST`], for a list and again for the events that follow it.
    pub fn at_most(self, most: Extent) -> Self {
        Self { most, ..self }
    }

    /// Reads the kind's CRD, if it has one, around each list and before believing each deletion.
    pub fn checking_definition(self) -> Self {
        Self { checks_definition: true, ..self }
    }
}

/// A [`Store`] and the task that fills it. Dropping it ends the watch.
pub struct Informer<T> {
    store: Arc<Store<T>>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + Sync + 'static> Informer<T> {
    pub fn start(client: Client, source: Source, reader: Reader<T>, handler: Handler<T>) -> Self {
        let store = Arc::new(Store::new(reader, handler, client.budget().clone()));
        let task = tokio::spawn(follow(client, source, store.clone()));
        Self { store, _task: AbortOnDropHandle::new(task) }
    }

    /// The cache alone, which does not keep the watch alive. It answers *unknown* once the watch has ended.
    pub fn store(&self) -> Arc<Store<T>> {
        self.store.clone()
    }
}

impl<T> Deref for Informer<T> {
    type Target = Store<T>;

    fn deref(&self) -> &Store<T> {
        &self.store
    }
}

impl<T> Drop for Informer<T> {
    fn drop(&mut self) {
        self.store.close();
    }
}

/// Keeps each object as a `T`, without its field ownership and last applied configuration.
pub fn typed<T: DeserializeOwned>() -> Reader<T> {
    Arc::new(|mut object| {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
            if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
                annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
            }
        }
        // Serde's own words can quote a value.
        T::deserialize(object).map_or_else(|_| Reading::Unreadable("it does not fit its schema".into()), Reading::Keep)
    })
}
