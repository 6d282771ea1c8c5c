//! Writes a Propagation's spec, never over a change that the plan did not see.

use std::sync::Arc;

use muster_api::{ObjectKey, Propagation, PropagationSpec};
use muster_client::{Patch, Preconditions, RequestError, decode};
use muster_runtime::informer::Name;
use serde_json::json;

use crate::{engine::Engine, events};

/// Returns the record as it now is.
pub async fn store(
    engine: &Engine,
    key: &ObjectKey,
    old: Option<&Propagation>,
    new: Option<&PropagationSpec>,
) -> Result<Option<Arc<Propagation>>, RequestError> {
    let (records, name) = (&engine.records, key.propagation_name());
    let path = records.resource.object("", &name);
    let reply = match (old.map(|old| &old.metadata), new) {
        (None, None) => return Ok(None),
        (None, Some(spec)) => {
            let body = json!(Propagation::new(&name, spec.clone())).to_string();
            engine.host.create(&records.resource.collection(""), body.into()).await?
        }
        (Some(old), Some(spec)) => {
            // The generation, and not the version, which every write of the status would change.
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": old.uid},
                {"op": "test", "path": "/metadata/generation", "value": old.generation},
                {"op": "replace", "path": "/spec", "value": spec},
            ])
            .to_string();
            engine.host.patch(&path, Patch::Json, patch.into()).await?
        }
        (Some(old), None) => {
            let (uid, version) = (old.uid.as_deref().unwrap_or_default(), old.resource_version.as_deref());
            match engine.host.delete(&path, Preconditions { uid, resource_version: version }).await {
                Err(error) if !error.is_absent(&path) => return Err(error),
                _ => records.store().deleted(&Name::new("", &name), version.unwrap_or_default()),
            }
            return Ok(None);
        }
    };
    records.store().wrote(&reply);
    if let Some((old, new)) = old.zip(new) {
        events::on_template(engine, new, events::of_shares(&old.spec, new).chain(events::of_scaling(old, new)));
    }
    decode(&reply).map(|record| Some(Arc::new(record)))
}

/// Whether the write lost a race, which the next plan settles.
pub fn is_overtaken(error: &RequestError) -> bool {
    // A patch whose test fails is refused as invalid, without the causes that a real refusal lists.
    error.status().is_some_and(|status| {
        matches!(status.code, 404 | 409)
            || (status.code == 422 && status.causes.iter().all(|cause| cause.field.is_empty()))
    })
}
