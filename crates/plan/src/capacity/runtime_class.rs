//! What is kept in memory of a RuntimeClass.

use serde_json::Value;

use super::{constraint::NodeFilter, requests::Requests};

/// What admission adds to each pod that names the class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeClass {
    pub(super) overhead: Requests,
    pub(super) scheduling: NodeFilter,
}

impl RuntimeClass {
    pub fn read(class: &Value) -> Self {
        // `scheduling` has a node selector and tolerations, under the same names as a pod's spec.
        Self {
            overhead: Requests::read(&class["overhead"]["podFixed"]),
            scheduling: NodeFilter::read(&class["scheduling"]),
        }
    }
}
