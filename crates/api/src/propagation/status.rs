//! How a template's copies are doing.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::member_list::{self, Entry, MemberList, named};
use crate::{Conditions, Interner, MemberName, is_default};

/// How the copies are doing. It can be thrown away: muster works it out again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PropagationStatus {
    /// Synced: every copy is as the template says. Ready: every copy is also healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// A digest of the template's content that this status describes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub template_digest: String,
    /// A digest of the other inputs that this status describes: the Placement's rules, the members that matter to it,
    /// and their Overrides.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub inputs_digest: String,
    /// Replicas that no member has room for.
    #[serde(skip_serializing_if = "is_default")]
    pub unplaced_replicas: u32,
    #[serde(flatten, with = "member_list")]
    #[schemars(with = "MemberList<ClusterStatus>")]
    pub clusters: Vec<ClusterStatus>,
}

impl PropagationStatus {
    pub fn cluster(&self, name: &str) -> Option<&ClusterStatus> {
        named(&self.clusters, name)
    }
}

// It derefs to its standing, which it shares with the copies that are doing alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStatus {
    /// The MemberCluster's name.
    pub name: MemberName,
    #[serde(flatten)]
    standing: Arc<CopyStanding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CopyStanding {
    /// How the copy is doing.
    pub state: CopyState,
    /// The replicas that the copy asks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// The replicas that are ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<u32>,
    /// True if an autoscaler in the member decides the replicas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaled: bool,
    /// Why it is in that state.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl CopyStanding {
    /// Without replicas.
    pub fn new(state: CopyState, message: impl Into<String>) -> Self {
        Self { state, replicas: None, ready_replicas: None, autoscaled: false, message: message.into() }
    }
}

impl ClusterStatus {
    pub fn new(name: MemberName, standing: CopyStanding) -> Self {
        Self { name, standing: standing.into() }
    }
}

impl Deref for ClusterStatus {
    type Target = CopyStanding;

    fn deref(&self) -> &CopyStanding {
        &self.standing
    }
}

impl DerefMut for ClusterStatus {
    fn deref_mut(&mut self) -> &mut CopyStanding {
        Arc::make_mut(&mut self.standing)
    }
}

impl Entry for ClusterStatus {
    const ABOUT: &str = "Each member that has or should have a copy. Of over 100 members, it has only the first 100 whose \
                         copy is neither Ready nor Completed.";
    const IS_DISPOSABLE: bool = true;

    fn name(&self) -> &str {
        &self.name
    }

    fn is_notable(&self) -> bool {
        !self.state.is_ready()
    }

    fn share_alike(entries: &mut [Self]) {
        let mut standings = Interner::default();
        entries.iter_mut().for_each(|entry| standings.share(&mut entry.standing));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum CopyState {
    Pending,
    Applied,
    Ready,
    Completed,
    Failed,
    Conflict,
    Drifted,
    Unreachable,
    Suspended,
    Removing,
    Held,
}

impl CopyState {
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready | Self::Completed)
    }

    /// Whether it stays so until something outside muster changes.
    pub fn is_trouble(self) -> bool {
        matches!(self, Self::Failed | Self::Conflict | Self::Drifted | Self::Unreachable | Self::Held)
    }
}

impl fmt::Display for CopyState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
