//! A cache of one kind in one cluster, kept by a paged list and a watch.
//!
//! It answers *present*, *absent* or *unknown*. It says *absent* only while its watch is open, and for a custom kind
//! only after it has checked that the object did not go because its CRD did.

mod definition;
mod federated;
mod follow;

mod sink;
mod source;
mod store;

use std::{ops::Deref, sync::Arc};

use muster_client::Client;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

pub use federated::Federated;
pub use follow::follow;
pub use sink::{CacheStatus, Head, Name, Sink};
pub use source::Source;
use store::Names;
pub use store::{Event, Handler, Origin, Reader, Reading, Store};

/// A [`Store`] and the task that fills it. Dropping it ends the watch.
pub struct Informer<T> {
    store: Arc<Store<T>>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + Sync + 'static> Informer<T> {
    pub fn start(client: Client, source: Source, reader: Reader<T>, handler: Handler<T>) -> Self {
        Self::among(None, client, source, reader, handler)
    }

    fn among(names: Option<Names>, client: Client, source: Source, reader: Reader<T>, handler: Handler<T>) -> Self {
        let store = Arc::new(Store::new(reader, handler, client.budget().clone(), names));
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
