//! Nodes without a kubelet. The real scheduler binds Pods to them; a task here then reports what a kubelet would.

mod kubelet;
mod pod;

use std::net::Ipv4Addr;

use http::Method;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

pub use self::pod::{Behaviour, Jobs, Readiness};
use self::{
    kubelet::{Behaviours, now},
    pod::{NODE_PREFIX, Ranges},
};
use crate::{ClusterSpec, Error, KUBERNETES_VERSION, Patch, Rest, node_api};

/// One node in each.
const ZONES: [&str; 2] = ["a", "b"];
const PODS_PER_NODE: u32 = 2000;

/// The simulated nodes of a full cluster.
pub struct Nodes {
    rest: Rest,
    names: Vec<String>,
    behaviours: Behaviours,
    kubelet: JoinHandle<()>,
}

impl Nodes {
    pub(crate) async fn start(rest: Rest, cluster: &ClusterSpec, ordinal: usize) -> Result<Self, Error> {
        let mut names = Vec::new();
        let mut ranges = Ranges::new();
        for (index, zone) in ZONES.into_iter().enumerate() {
            let name = format!("{}-node-{zone}", cluster.name);
            // Each node has a range of its own in 100.64.0.0/10.
            let range = Ipv4Addr::new(100, 64 + (ordinal % 64) as u8, 128 * index as u8, 0);
            let mut node = node(&name, &cluster.region, zone);
            node["spec"] = json!({"podCIDRs": [format!("{range}/{NODE_PREFIX}")]});
            rest.send(Method::POST, "/api/v1/nodes", &node).await?;
            ranges.insert(name.clone(), range);
            names.push(name);
        }
        let behaviours = Behaviours::default();
        let kubelet = tokio::spawn(kubelet::run(rest.clone(), behaviours.clone(), ranges));
        Ok(Self { rest, names, behaviours, kubelet })
    }

    /// Changes the behaviour for one namespace. Pods that are waiting there follow it too.
    pub fn behave_in(&self, namespace: &str, change: impl FnOnce(&mut Behaviour)) {
        change(self.behaviours.lock().entry(namespace.to_owned()).or_default());
    }

    /// Gives the nodes room for this many Pods between them; `None` lifts the limit. Pods that run are never evicted,
    /// so `Some(0)` makes the cluster full as it stands.
    pub async fn set_room(&self, pods: Option<u32>) -> Result<(), Error> {
        for (index, name) in (0..).zip(&self.names) {
            let share = pods.map_or(PODS_PER_NODE, |pods| pods.saturating_add(index) / ZONES.len() as u32);
            let room = json!({"pods": share.to_string()});
            let status = json!({"status": {"capacity": room, "allocatable": room}});
            self.rest.patch(Patch::Merge, &format!("/api/v1/nodes/{name}/status"), &status).await?;
        }
        Ok(())
    }

    /// Restores the behaviour and the room that the nodes started with.
    pub async fn reset(&self) -> Result<(), Error> {
        self.behaviours.lock().clear();
        self.set_room(None).await
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        self.kubelet.abort();
    }
}

fn node(name: &str, region: &str, zone: &str) -> Value {
    let resources =
        json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": PODS_PER_NODE.to_string()});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "topology.kubernetes.io/region": region,
            "topology.kubernetes.io/zone": format!("{region}{zone}"),
        }},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "addresses": [{"type": "InternalIP", "address": node_api::ADDRESS.ip()}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": node_api::ADDRESS.port()}},
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated", "lastTransitionTime": now()}],
            "nodeInfo": {
                "kubeletVersion": format!("v{KUBERNETES_VERSION}"),
                "operatingSystem": "linux",
                "architecture": "amd64",
            },
        },
    })
}
