//! How many more pods of one shape fit in a member, worked out node by node.
//!
//! The answer is an upper bound: pod affinity, topology spread, host ports and volumes are left to the scheduler,
//! whose refusals come back as feedback.

mod constraint;
mod node;
mod quota;
mod requests;
mod runtime_class;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::constraint::NodeFilter;
pub use self::{node::Node, quota::Quota, requests::Requests, runtime_class::RuntimeClass};

/// What a pod needs of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodShape {
    requests: Requests,
    limits: Requests,
    filter: NodeFilter,
    runtime_class: Option<Box<str>>,
}

impl PodShape {
    /// Reads a pod's spec, or a pod template's.
    pub fn read(pod_spec: &Value) -> PodShape {
        let (requests, mut filter) = (Requests::of_pod(pod_spec), NodeFilter::read(pod_spec));
        // As the ExtendedResourceToleration admission plugin does. Where that is off, the scheduler's refusal tells.
        requests.extended().for_each(|resource| filter.tolerate(resource));
        let runtime_class = pod_spec["runtimeClassName"].as_str().map(Into::into);
        PodShape { requests, limits: Requests::limits_of(pod_spec), filter, runtime_class }
    }

    /// The name of its RuntimeClass.
    pub fn runtime_class(&self) -> Option<&str> {
        self.runtime_class.as_deref()
    }

    /// With what a member's admission adds to a pod of this class.
    pub fn under(&self, class: &RuntimeClass) -> PodShape {
        let mut shape = self.clone();
        shape.requests.add(&class.overhead);
        shape.filter.merge(&class.scheduling);
        shape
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
