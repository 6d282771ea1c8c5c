//! How many more pods of one shape fit in a member, worked out node by node.
//!
//! The answer is an upper bound: pod affinity, topology spread, host ports and volumes are left to the scheduler,
//! whose refusals come back as feedback.

mod constraint;
mod quota;
mod requests;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::constraint::{Labels, NodeFilter, Taint};
pub use self::{quota::Quota, requests::Requests};
use crate::health::condition::Conditions;

/// What scheduling needs to know of a node. A heartbeat leaves it equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    name: Box<str>,
    allocatable: Requests,
    labels: Labels,
    taints: Box<[Taint]>,
    ready: bool,
}

impl Node {
    /// Reads a Node object.
    pub fn read(node: &Value) -> Node {
        Node {
            name: node["metadata"]["name"].as_str().unwrap_or_default().into(),
            allocatable: Requests::read(&node["status"]["allocatable"]),
            labels: Labels::read(&node["metadata"]["labels"]),
            taints: Taint::of_node(node),
            ready: Conditions::of(node).with("Ready", "True").is_some(),
        }
    }

    /// What it offers to pods in all.
    pub fn allocatable(&self) -> &Requests {
        &self.allocatable
    }

    /// The value of one of its labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key)
    }

    /// Whether its Ready condition is true.
    pub fn is_ready(&self) -> bool {
        self.ready
    }
}

/// What a pod needs of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodShape {
    requests: Requests,
    limits: Requests,
    filter: NodeFilter,
}

impl PodShape {
    /// Reads a pod's spec, or a pod template's.
    pub fn read(pod_spec: &Value) -> PodShape {
        PodShape {
            requests: Requests::of_pod(pod_spec),
            limits: Requests::limits_of(pod_spec),
            filter: NodeFilter::read(pod_spec),
        }
    }
}

/// The number of further pods that fit, given each node and what is in use there. `None` if there are no nodes,
/// which says nothing about a member that adds them on demand.
pub fn room<'a>(shape: &PodShape, nodes: impl Iterator<Item = (&'a Node, &'a Requests)>) -> Option<u32> {
    let on_node = |(node, in_use): (&Node, &Requests)| {
        if node.ready && shape.filter.admits(node) { shape.requests.times_within(&node.allocatable, in_use) } else { 0 }
    };
    nodes.map(on_node).reduce(u32::saturating_add)
}

/// The items of a list, or none if it is not one.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
