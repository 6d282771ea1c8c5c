//! How many more pods of one shape fit in a member, worked out node by node.
//!
//! The answer is an upper bound: pod affinity, topology spread, host ports and volumes are left to the scheduler,
//! whose refusals come back as feedback.

mod constraint;
mod node;
mod quota;
mod requests;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::constraint::NodeFilter;
pub use self::{node::Node, quota::Quota, requests::Requests};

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
