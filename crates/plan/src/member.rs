//! A member as the planner sees it.

use std::sync::Arc;

use muster_api::{Labels, MemberClusterSpec, MemberName, Time};

/// What the user said of a member, with what muster found out about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: MemberName,
    /// The MemberCluster's UID.
    pub uid: String,
    pub labels: Labels,
    pub spec: MemberClusterSpec,
    pub link: Link,
}

/// What probing a member found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub reach: Reach,
    /// The UID of its kube-system namespace. Never empty while it is ready.
    pub id: String,
    /// It is the host itself, where a copy would be its own template.
    pub is_host: bool,
    /// It is the same cluster as this other member, which came first.
    pub twin_of: Option<MemberName>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// This process has not heard from it yet, whatever its status says.
    #[default]
    Connecting,
    Ready {
        since: Time,
    },
    /// `unreachable` is false where only the credentials are at fault: its workloads still run, so nothing fails over.
    Down {
        since: Time,
        unreachable: bool,
        message: Arc<str>,
    },
}

impl Member {
    pub fn is_ready(&self) -> bool {
        matches!(self.link.reach, Reach::Ready { .. })
    }
}
