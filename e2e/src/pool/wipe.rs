//! Undoes a test's work on a leased cluster. The audit log says what it made, so no kind can be overlooked.

use std::{
    collections::{BTreeSet, HashSet},
    error::Error,
    time::Duration,
};

use futures::{StreamExt, stream};
use http::Method;
use muster_sandbox::{ADMIN_USER, Cluster, Flavour, Patch, Rest, RestError};
use serde_json::{Value, json};

use crate::{
    audit::{self, AuditLog, Write},
    given::Given,
    mode::MARK,
};

const DEADLINE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(50);
const DELETES_IN_FLIGHT: usize = 16;
const DEFINITIONS: &str = "customresourcedefinitions";

/// Fails if the cluster cannot be made fit for another test.
pub(super) async fn wipe(cluster: &Cluster, history: &mut AuditLog) -> Result<(), Box<dyn Error>> {
    if !cluster.is_running() {
        return Err("it was left stopped".into());
    }
    cluster.thaw();
    let mut writes = history.read()?;
    if let Some(write) = irreversible(&writes) {
        return Err(format!("`{write:?}` cannot be undone").into());
    }
    let undo = async {
        // A request that was in flight when muster was killed can land while the first round is under way.
        while writes.iter().any(Write::created) {
            remove_created(cluster.rest(), cluster.spec().flavour, &writes).await;
            writes = history.read()?;
        }
        if let Some(nodes) = cluster.nodes() {
            nodes.reset().await?;
            while cluster.rest().get("/api/v1/pods?limit=1").await?["items"] != json!([]) {
                tokio::time::sleep(PAUSE).await;
            }
        }
        Ok(())
    };
    tokio::time::timeout(DEADLINE, undo).await.map_err(|_| "what the test made would not go")?
}

/// The same for a given cluster, whose front has let no irreversible change through.
pub(super) async fn tidy(given: &Given, history: &mut AuditLog) -> Result<(), Box<dyn Error>> {
    let undo = async {
        let mut writes = history.read()?;
        while writes.iter().any(Write::created) {
            // Nothing is known of its controllers, so namespaces are left to them.
            remove_created(&given.rest, Flavour::Full, &writes).await;
            writes = history.read()?;
        }
        // An installed muster writes past the journal.
        for collection in ["/api/v1/namespaces", "/apis/muster.dev/v1alpha1/propagations"] {
            let list = match given.rest.get(collection).await {
                Err(RestError { code: Some(404), .. }) => continue,
                list => list?,
            };
            for name in list["items"].as_array().into_iter().flatten().filter_map(left_by_a_test) {
                match given.rest.send(Method::DELETE, &format!("{collection}/{name}"), &Value::Null).await {
                    Ok(_) | Err(RestError { code: Some(404 | 409), .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    };
    tokio::time::timeout(DEADLINE * 3, undo).await.map_err(|_| "what the test made would not go")?
}

fn left_by_a_test(object: &Value) -> Option<&str> {
    let (metadata, is_marked) =
        (&object["metadata"], |name: &Value| name.as_str().is_some_and(|it| it.starts_with(&*MARK)));
    let is_left = is_marked(&metadata["name"]) || is_marked(&object["spec"]["resource"]["namespace"]);
    metadata["name"].as_str().filter(|_| is_left && metadata["deletionTimestamp"].is_null())
}

/// muster's CRDs, admission policies and namespace stay, as installing them anew would cost every test seconds.
fn is_installation(write: &Write) -> bool {
    let ours = match write.resource.as_str() {
        DEFINITIONS | "validatingadmissionpolicies" | "validatingadmissionpolicybindings" => {
            write.name.ends_with(".muster.dev")
        }
        "namespaces" => write.name == "muster-system",
        _ => false,
    };
    ours && write.user != ADMIN_USER && !write.is_delete()
}

/// The first change to something that was there before the test.
fn irreversible(writes: &[Write]) -> Option<&Write> {
    let made = || writes.iter().filter(|write| write.created() && !is_installation(write));
    let objects: HashSet<_> = made().map(|it| (&it.group, &it.resource, &it.namespace, &it.name)).collect();
    let namespaces: HashSet<_> = made().filter(|it| it.resource == "namespaces").map(|it| &it.name).collect();
    writes.iter().filter(|write| write.succeeded() && !is_installation(write)).find(|it| {
        // The log has no name for an object made with `generateName`, and only Events can safely go by the lot.
        let removable = !it.name.is_empty() || it.resource == "events";
        let ours = removable && objects.contains(&(&it.group, &it.resource, &it.namespace, &it.name));
        !ours && !namespaces.contains(&it.namespace)
    })
}

async fn remove_created(rest: &Rest, flavour: Flavour, writes: &[Write]) {
    // Admission could refuse the other deletions, and a namespace or a CRD must outlast what it holds.
    let round = |write: &Write| match (write.group.as_str(), write.resource.as_str()) {
        ("admissionregistration.k8s.io", _) => 0,
        (_, "namespaces" | DEFINITIONS) => 2,
        _ => 1,
    };
    for current in 0..=2 {
        let made = writes.iter().filter(|write| write.created() && !is_installation(write) && round(write) == current);
        let paths: BTreeSet<_> = made.map(path).collect();
        let remove = |path: String| async move {
            while !matches!(try_remove(rest, flavour, &path).await, Ok(true) | Err(RestError { code: Some(404), .. })) {
                tokio::time::sleep(PAUSE).await;
            }
        };
        stream::iter(paths).for_each_concurrent(DELETES_IN_FLIGHT, remove).await;
    }
}

/// Says whether the object is dealt with.
async fn try_remove(rest: &Rest, flavour: Flavour, path: &str) -> Result<bool, RestError> {
    let options = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
    let object = rest.send(Method::DELETE, path, &options).await?;
    if object["metadata"]["deletionTimestamp"].is_null() {
        return Ok(true);
    }
    // A CRD's finalizer is what clears its objects out of etcd.
    if object["metadata"]["finalizers"].is_array() && object["kind"] != "CustomResourceDefinition" {
        rest.patch(Patch::Merge, path, &json!({"metadata": {"finalizers": null}})).await?;
    }
    match (object["kind"].as_str(), flavour) {
        // Controllers made things there that the log does not show, so the namespace controller must see to it.
        (Some("Namespace"), Flavour::Full) => return Ok(true),
        (Some("Namespace"), _) => finalize(rest, path, &object).await?,
        _ => {}
    }
    rest.get(path).await.map(|_| false)
}

/// Skips the namespace controller, which waits five seconds and then lists every kind.
async fn finalize(rest: &Rest, path: &str, namespace: &Value) -> Result<(), RestError> {
    let metadata = json!({"name": namespace["metadata"]["name"]});
    let body = json!({"metadata": metadata, "spec": {"finalizers": []}, "status": namespace["status"]});
    rest.send(Method::PUT, &format!("{path}/finalize"), &body).await.map(drop)
}

/// The object's path, or its collection's if the log has no name for it.
fn path(write: &Write) -> String {
    audit::path([&write.group, &write.version, &write.namespace, &write.resource, &write.name])
}
