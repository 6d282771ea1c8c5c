//! Nodes without a kubelet. The real scheduler binds Pods to them; a task here then reports what a kubelet would.

mod kubelet;
mod pod;

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::{ClusterSpec, Error, KUBERNETES_VERSION, Patch, Rest};

/// One node in each.
const ZONES: [&str; 2] = ["a", "b"];
const PODS_PER_NODE: u32 = 2000;

/// When a Pod that is not ready yet becomes so. One that is ready stays ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    #[default]
    AtOnce,
    /// This long after it was bound.
    After(Duration),
    Never,
}

/// What becomes of a ready Pod that is meant to end, as a Job's is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Jobs {
    #[default]
    Succeed,
    Fail,
    KeepRunning,
}

/// How the nodes treat Pods. Whatever this says, a Pod with `broken` in an image's name never starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    pub readiness: Readiness,
    pub jobs: Jobs,
}

#[derive(Default)]
struct Behaviours {
    fallback: Behaviour,
    by_namespace: HashMap<String, Behaviour>,
}

impl Behaviours {
    fn of(&self, namespace: &str) -> Behaviour {
        self.by_namespace.get(namespace).copied().unwrap_or(self.fallback)
    }
}

/// The simulated nodes of a full cluster.
pub struct Nodes {
    rest: Rest,
    names: Vec<String>,
    behaviours: Arc<Mutex<Behaviours>>,
    kubelet: JoinHandle<()>,
}

impl Nodes {
    pub(crate) async fn start(rest: Rest, cluster: &ClusterSpec) -> Result<Self, Error> {
        let mut names = Vec::new();
        for zone in ZONES {
            let name = format!("{}-node-{zone}", cluster.name);
            rest.send(Method::POST, "/api/v1/nodes", &node(&name, &cluster.region, zone)).await?;
            names.push(name);
        }
        let behaviours = Arc::<Mutex<Behaviours>>::default();
        let kubelet = tokio::spawn(kubelet::run(rest.clone(), behaviours.clone()));
        Ok(Self { rest, names, behaviours, kubelet })
    }

    /// Sets the behaviour for every namespace that has none of its own.
    pub fn behave(&self, behaviour: Behaviour) {
        self.behaviours.lock().fallback = behaviour;
    }

    /// Changes the behaviour for one namespace. Pods that are waiting there follow it too.
    pub fn behave_in(&self, namespace: &str, change: impl FnOnce(&mut Behaviour)) {
        let mut behaviours = self.behaviours.lock();
        let mut behaviour = behaviours.of(namespace);
        change(&mut behaviour);
        behaviours.by_namespace.insert(namespace.to_owned(), behaviour);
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
        *self.behaviours.lock() = Behaviours::default();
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
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated", "lastTransitionTime": now()}],
            "nodeInfo": {
                "kubeletVersion": format!("v{KUBERNETES_VERSION}"),
                "operatingSystem": "linux",
                "architecture": "amd64",
            },
        },
    })
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
