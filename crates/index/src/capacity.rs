//! One member's pods, nodes and quotas at one moment, arranged for asking how a workload fits.

use std::{collections::HashMap, sync::Arc, time::Duration};

use muster_api::{ObjectKey, Time};
use muster_plan::{
    capacity::{Node, PodShape, Quota, Requests, RuntimeClass, room},
    input::Fit,
    json::{items, text},
};
use muster_runtime::informer::{CacheStatus, Name};
use serde_json::Value;

use crate::cache::Cache;

/// How long a division waits for a member's first survey.
pub const SURVEY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Capacity {
    Unknown,
    /// The first survey is under way, and worth waiting for.
    Listing,
    Known(Arc<Survey>),
}

/// All that is kept of a pod.
#[derive(Debug, PartialEq, Eq)]
pub struct Pod {
    /// The kind and name of its workload, unless it is being deleted.
    workload: Option<(Box<str>, Box<str>)>,
    node: Option<Box<str>>,
    requests: Requests,
    unschedulable_since: Option<Time>,
}

impl Pod {
    pub fn read(pod: &Value) -> Self {
        let metadata = &pod["metadata"];
        let owner = items(&metadata["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
        let workload = owner.filter(|_| metadata["deletionTimestamp"].is_null()).map(|owner| {
            // A Deployment, and what imitates one, names each ReplicaSet after itself and the pods' template.
            let labels = metadata["labels"].as_object().into_iter().flatten();
            let mut hashes = labels.filter(|(key, _)| key.ends_with("pod-template-hash")).map(|(_, hash)| text(hash));
            let name = text(&owner["name"]);
            match hashes.find_map(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
                Some(deployment) => ("Deployment".into(), deployment.into()),
                None => (text(&owner["kind"]).into(), name.into()),
            }
        });
        let is_stuck = |it: &&Value| it["type"] == "PodScheduled" && it["reason"] == "Unschedulable";
        let stuck = items(&pod["status"]["conditions"]).iter().find(is_stuck);
        Self {
            workload,
            node: pod["spec"]["nodeName"].as_str().map(Into::into),
            requests: Requests::of_pod(&pod["spec"]),
            unschedulable_since: stuck.and_then(|it| text(&it["lastTransitionTime"]).parse().ok()).map(Time),
        }
    }
}

pub struct Survey {
    workloads: HashMap<Workload, Fit>,
    /// Each with what its pods request.
    nodes: Vec<(Arc<Node>, Requests)>,
    quotas: HashMap<Arc<str>, Vec<Arc<Quota>>>,
    runtime_classes: HashMap<Arc<str>, Arc<RuntimeClass>>,
}

/// A namespace, a kind and a name.
type Workload = (Arc<str>, Box<str>, Box<str>);
type Entries<T> = Vec<(Name, Arc<T>)>;

impl Survey {
    /// `None` unless the first three are synced. Few pods name a RuntimeClass, so it does without those if it must.
    pub fn of(
        pods: &dyn Cache<Pod>,
        nodes: &dyn Cache<Node>,
        quotas: &dyn Cache<Quota>,
        classes: &dyn Cache<RuntimeClass>,
    ) -> Option<Arc<Self>> {
        let is_synced = [pods.status(), nodes.status(), quotas.status()].iter().all(|it| *it == CacheStatus::Synced);
        (is_synced && classes.status() != CacheStatus::Listing)
            .then(|| Arc::new(Self::new(pods.list(None), nodes.list(None), quotas.list(None), classes.list(None))))
    }

    fn new(pods: Entries<Pod>, nodes: Entries<Node>, quotas: Entries<Quota>, classes: Entries<RuntimeClass>) -> Self {
        let (mut workloads, mut in_use) = (HashMap::<_, Fit>::new(), HashMap::<&str, Requests>::new());
        for (name, pod) in &pods {
            if let Some(node) = &pod.node {
                in_use.entry(node).or_default().add(&pod.requests);
            }
            let Some((kind, workload)) = pod.workload.clone() else { continue };
            let fit = workloads.entry((name.namespace.clone(), kind, workload)).or_default();
            fit.scheduled += u32::from(pod.node.is_some());
            fit.pending += u32::from(pod.node.is_none());
            let waiting = pod.unschedulable_since.filter(|_| pod.node.is_none());
            fit.stuck_since = fit.stuck_since.into_iter().chain(waiting).min();
        }
        let nodes =
            nodes.into_iter().map(|(name, node)| (node, in_use.remove(&*name.name).unwrap_or_default())).collect();
        let mut by_namespace = HashMap::<_, Vec<_>>::new();
        quotas.into_iter().for_each(|(name, quota)| by_namespace.entry(name.namespace).or_default().push(quota));
        let runtime_classes = classes.into_iter().map(|(name, class)| (name.name, class)).collect();
        Self { workloads, nodes, quotas: by_namespace, runtime_classes }
    }

    /// `shape` is `None` for a custom kind that does not show its pods' spec.
    pub fn fit(&self, key: &ObjectKey, shape: Option<&PodShape>) -> Fit {
        // An operator usually runs a custom workload through a built-in one of the same name.
        let through: &[&str] = if key.kind.group.contains('.') { &["Deployment", "StatefulSet"] } else { &[] };
        let mut kinds = std::iter::once(&*key.kind.kind).chain(through.iter().copied());
        let pods = kinds.find_map(|kind| self.workloads.get(&(key.namespace.clone(), kind.into(), (*key.name).into())));
        let fit = pods.cloned().unwrap_or_default();
        let Some(shape) = shape else { return fit };
        let admitted = shape.runtime_class().and_then(|name| self.runtime_classes.get(name)).map(|it| shape.under(it));
        let shape = admitted.as_ref().unwrap_or(shape);
        let on_nodes = room(shape, self.nodes.iter().map(|(node, in_use)| (&**node, in_use)));
        let quotas = self.quotas.get(&key.namespace).into_iter().flatten();
        let quota_free = quotas.filter_map(|quota| quota.room(shape)).min();
        // A quota has counted the pods that wait for a node already.
        let free = quota_free.map(|free| free.saturating_add(fit.pending)).into_iter().chain(on_nodes).min();
        Fit { free, quota_free, ..fit }
    }
}

#[cfg(test)]
mod tests {
    use muster_api::GroupKind;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_is_credited_with_its_pods_and_every_pod_takes_room() {
        let spec = json!({"containers": [{"resources": {"requests": {"cpu": "1"}}}]});
        let pod = |name: &str, owner: &str, node: Option<&str>| {
            let owners = json!([{"kind": "ReplicaSet", "name": owner, "controller": true}]);
            let stuck = json!({"type": "PodScheduled", "reason": "Unschedulable", "lastTransitionTime": "2030-01-01T00:00:00Z"});
            let pod = json!({
                "metadata": {"ownerReferences": owners, "labels": {"pod-template-hash": "5d"}},
                "spec": {"nodeName": node, "containers": spec["containers"]},
                "status": {"conditions": [stuck]},
            });
            (Name::new("shop", name), Arc::new(Pod::read(&pod)))
        };
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let node = Node::read(&json!({"status": {"allocatable": {"cpu": "5", "pods": "99"}, "conditions": ready}}));
        let pods = vec![pod("1", "web-5d", Some("n")), pod("2", "web-5d", None), pod("3", "web-admin-5d", Some("n"))];
        let survey = Survey::new(pods, vec![(Name::new("", "n"), Arc::new(node))], Vec::new(), Vec::new());

        let web = ObjectKey::new(GroupKind::new("apps", "Deployment"), "shop", "web");
        let stuck_since = "2030-01-01T00:00:00Z".parse().ok().map(Time);
        let fit = Fit { scheduled: 1, pending: 1, stuck_since, free: Some(3), ..Fit::default() };
        assert_eq!(survey.fit(&web, Some(&PodShape::read(&spec))), fit);
    }
}
