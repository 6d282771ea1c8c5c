//! Asks the host what it would store for a manifest: its defaults, its admission, and who would own which field.

use muster_client::{Client, Patch, RequestError, decode, pages::with_query, resource::ApiResource};
use muster_plan::{
    authorship::CLIENT_SIDE_APPLY,
    bundle::is_built_in_namespaced,
    fields::{Manager, managers},
    json::{cut, cut_keys, put, text},
};
use serde_json::Value;

use crate::merge::{owned_part, three_way};

const LAST_APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

pub struct Admitted {
    pub object: Value,
    /// The host has it already, and just so.
    pub unchanged: bool,
}

pub async fn admit(host: &Client, resource: &ApiResource, manifest: &Value) -> Result<Admitted, RequestError> {
    let path = resource.object(text(&manifest["metadata"]["namespace"]), text(&manifest["metadata"]["name"]));
    // A controller, muster among them, may write the object between the read and the dry run.
    let mut tries = 1..5;
    loop {
        let Some(live) = host.find(&path).await? else {
            return Ok(Admitted { object: create(host, resource, manifest).await?, unchanged: false });
        };
        let live: Value = decode(&live)?;
        match update(host, resource, &path, &live, manifest).await {
            Err(error) if error.code() == Some(409) && tries.next().is_some() => {}
            outcome => return outcome.map(|object| Admitted { unchanged: body(&object) == body(&live), object }),
        }
    }
}

fn dry(path: &str, manager: &str) -> String {
    with_query(path, [("dryRun", "All"), ("fieldValidation", "Strict"), ("fieldManager", manager)])
}

async fn apply(host: &Client, path: &str, manager: &str, manifest: &Value) -> Result<Value, RequestError> {
    decode(&host.patch(&dry(path, manager), Patch::Apply, manifest.to_string().into()).await?)
}

/// Nothing is admitted to a namespace that does not exist yet, so one that always does stands in for it.
async fn create(host: &Client, resource: &ApiResource, manifest: &Value) -> Result<Value, RequestError> {
    let (namespace, name) = (text(&manifest["metadata"]["namespace"]), text(&manifest["metadata"]["name"]));
    let lacking = match apply(host, &resource.object(namespace, name), "kubectl", manifest).await {
        Err(error) if resource.namespaced && error.status().is_some_and(|it| it.details_kind == "namespaces") => error,
        outcome => return outcome,
    };
    for stand_in in ["default", "kube-public"] {
        let path = resource.object(stand_in, name);
        if host.find(&path).await?.is_none() {
            let mut moved = manifest.clone();
            moved["metadata"]["namespace"] = stand_in.into();
            let mut object = apply(host, &path, "kubectl", &moved).await?;
            object["metadata"]["namespace"] = namespace.into();
            return Ok(object);
        }
    }
    Err(lacking)
}

/// Applies in the way that the object was applied before, since that decides which fields a manifest can drop.
async fn update(
    host: &Client,
    resource: &ApiResource,
    path: &str,
    live: &Value,
    manifest: &Value,
) -> Result<Value, RequestError> {
    let authors = || managers(live).filter(|manager| manager.subresource().is_empty() && !manager.is_system());
    let main =
        authors().max_by_key(|manager| (manager.name() == CLIENT_SIDE_APPLY, manager.fields().to_string().len()));
    let annotated = live.pointer(LAST_APPLIED).and_then(|last| serde_json::from_str(text(last)).ok());
    let last = match main {
        Some(manager) if manager.applied() => return apply(host, path, manager.name(), manifest).await,
        // Helm 3 keeps the last manifest in its release, and owns just that and its defaults.
        Some(manager) if manager.name() == "helm" => owned_part(live, manager.fields()),
        _ => annotated.unwrap_or_default(),
    };
    let is_built_in = is_built_in_namespaced(&resource.group, &resource.kind).is_some();
    let mut merged = three_way(live, &last, manifest, is_built_in);
    if live.pointer(LAST_APPLIED).is_some() {
        put(&mut merged, LAST_APPLIED, manifest.to_string().into());
    }
    let manager = main.map(Manager::name).filter(|name| *name == "helm").unwrap_or(CLIENT_SIDE_APPLY);
    decode(&host.replace(&dry(path, manager), merged.to_string().into()).await?)
}

/// Without its status, and without what a cluster or kubectl notes in its metadata.
pub fn body(object: &Value) -> Value {
    let mut object = object.clone();
    cut(&mut object, "/status");
    for field in ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"] {
        cut(&mut object, &format!("/metadata/{field}"));
    }
    cut_keys(&mut object, "/metadata/annotations", |key, _| key.ends_with("/last-applied-configuration"));
    object
}
