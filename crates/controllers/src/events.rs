//! Events, for what `kubectl describe` should show. One that cannot be written is only logged.

use std::time::Duration;

use muster_api::{API_VERSION, Time};
use muster_plan::policy::Policy;
use muster_runtime::{client::Client, resource::ApiResource};
use serde_json::json;

const DEADLINE: Duration = Duration::from_secs(5);

pub async fn on_policy(host: &Client, policy: &Policy, is_warning: bool, reason: &str, message: &str) {
    let id = &policy.id;
    let (kind, home) =
        if id.is_cluster_wide() { ("ClusterPlacement", "default") } else { ("Placement", &*id.namespace) };
    let now = Time::now().to_string();
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": "muster-"},
        "involvedObject": {"apiVersion": API_VERSION, "kind": kind, "namespace": id.namespace, "name": id.name, "uid": policy.uid},
        "type": if is_warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "source": {"component": "muster"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    let path = ApiResource::new("v1", "Event", "events", true).collection(home);
    if let Err(error) = host.with_deadline(DEADLINE).create(&path, event.to_string().into()).await {
        tracing::debug!("cannot write an event about {id}: {error}");
    }
}
