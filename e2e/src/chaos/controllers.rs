//! Stands in for the members' controllers and nodes, which would cost more than all the rest. Since nothing becomes
//! ready without it, it can tell what was ready when.

use std::{collections::HashSet, sync::Arc, time::Duration};

use muster_sandbox::{Patch, Rest};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    features::{BOUNDS, HOOK, SCALED},
    ledger::Ledger,
    probes,
    seen::Seen,
};

const READY_WITHIN: Duration = Duration::from_millis(400);

/// Reports each of muster's Deployments as rolled out. What fails, because the member is down or the object has
/// changed, is done later. `probed` is the namespace of the probes.
pub(super) async fn make_ready(member: usize, rest: Rest, probed: String, ledger: Arc<Mutex<Ledger>>) {
    let mut known = HashSet::new();
    loop {
        tokio::time::sleep(READY_WITHIN).await;
        let Ok(list) = rest.get("/apis/apps/v1/deployments").await else { continue };
        let all = list["items"].as_array().into_iter().flatten().cloned().map(Seen);
        let (probes, mut due): (Vec<_>, Vec<_>) =
            all.filter(Seen::is_copy).partition(|it| it.metadata("namespace") == probed);
        // A probe takes a turn longer, so that what does not wait for it shows.
        let is_due = |it: &Seen| known.contains(it.metadata("resourceVersion")) && !probes::is_broken(it.image());
        ledger.lock().record(member, &probes, is_due);
        due.extend(probes.iter().filter(|it| is_due(it)).cloned());
        known = probes.iter().map(|it| it.metadata("resourceVersion").to_owned()).collect();
        finish_hook(member, &rest, &probed, &ledger).await;
        if let Some(scaled) = probes.iter().find(|it| it.metadata("name") == SCALED && it.replicas() > 0) {
            keep_within_bounds(&rest, &probed, scaled).await;
        }
        for deployment in due.iter().filter(|it| !it.is_observed()) {
            let metadata = &deployment.0["metadata"];
            let mut status = json!({"observedGeneration": metadata["generation"], "conditions": [
                {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            ]});
            for count in ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"] {
                status[count] = deployment.replicas().into();
            }
            let (namespace, name) = (deployment.metadata("namespace"), deployment.metadata("name"));
            let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}/status");
            patch(&rest, &path, deployment, json!({"status": status})).await;
        }
    }
}

/// Changes nothing if the object has changed since it was seen.
async fn patch(rest: &Rest, path: &str, seen: &Seen, mut change: Value) {
    change["metadata"] = json!({"resourceVersion": seen.metadata("resourceVersion")});
    let _ = rest.patch(Patch::Merge, path, &change).await;
}

async fn finish_hook(member: usize, rest: &Rest, probed: &str, ledger: &Mutex<Ledger>) {
    let path = format!("/apis/batch/v1/namespaces/{probed}/jobs/{HOOK}/status");
    let Some(job) = rest.get(&path).await.ok().map(Seen).filter(|it| !it.is("Complete")) else { return };
    ledger.lock().migrated[member].insert(job.image().to_owned());
    let (at, conditions) = (
        job.metadata("creationTimestamp"),
        ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"})),
    );
    let status = json!({"startTime": at, "completionTime": at, "succeeded": 1, "conditions": conditions});
    patch(rest, &path, &job, json!({"status": status})).await;
}

/// Does what an autoscaler without metrics does.
async fn keep_within_bounds(rest: &Rest, probed: &str, deployment: &Seen) {
    let path = format!("/apis/autoscaling/v2/namespaces/{probed}/horizontalpodautoscalers/{BOUNDS}");
    let Ok(autoscaler) = rest.get(&path).await else { return };
    let [min, max] = ["minReplicas", "maxReplicas"].map(|it| autoscaler["spec"][it].as_u64().unwrap_or(1));
    if !(min..=max).contains(&deployment.replicas()) {
        let path = format!("/apis/apps/v1/namespaces/{probed}/deployments/{SCALED}/scale");
        patch(rest, &path, deployment, json!({"spec": {"replicas": deployment.replicas().clamp(min, max)}})).await;
    }
}

/// The controller of the custom kind, which no member has.
pub(super) async fn serve_widgets(rest: Rest, path: String) {
    loop {
        tokio::time::sleep(READY_WITHIN).await;
        let Some(widget) = rest.get(&path).await.ok().map(Seen).filter(|it| !it.is_observed()) else { continue };
        let (generation, serving) = (&widget.0["metadata"]["generation"], &widget.0["spec"]["instances"]);
        let status = json!({"observedGeneration": generation, "serving": serving, "phase": "Serving"});
        patch(&rest, &format!("{path}/status"), &widget, json!({"status": status})).await;
    }
}
