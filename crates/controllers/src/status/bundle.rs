//! The status of a Bundle or ClusterBundle.

use muster_api::{ObjectKey, Time};
use muster_client::RequestError;

use super::replace;
use crate::engine::Engine;

pub async fn write(engine: &Engine, key: &ObjectKey) -> Result<(), RequestError> {
    let store = engine.bundles.store(key.namespace.is_empty());
    let Some((bundle, resource)) = store.get(&key.into()).present().zip(store.resource()) else { return Ok(()) };
    let status = bundle.status(Time::now());
    if bundle.stored_status.as_ref() != Some(&status) {
        let path = resource.object(&key.namespace, &key.name);
        store.wrote(&replace(&engine.host, &path, ("uid", &bundle.uid), &status).await?);
    }
    Ok(())
}
