//! What one Override did to the copies of one template.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use muster_api::MemberName;

use crate::placement::PlacementId;

/// Names an Override. The namespace is empty for a ClusterOverride.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OverrideId(pub PlacementId);

impl OverrideId {
    pub fn new(namespace: Arc<str>, name: Arc<str>) -> Self {
        Self(PlacementId { namespace, name })
    }
}

impl std::ops::Deref for OverrideId {
    type Target = PlacementId;

    fn deref(&self) -> &PlacementId {
        &self.0
    }
}

impl fmt::Display for OverrideId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "ClusterOverride {}", self.name),
            namespace => write!(f, "Override {namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OverrideOutcome {
    pub id: OverrideId,
    /// The members that one of its rules applies to.
    pub members: Vec<MemberName>,
    /// Those of them whose copy it leaves as it was.
    pub unchanged: Vec<MemberName>,
    pub failures: Vec<(MemberName, String)>,
    /// For each image that those rules name.
    pub images: BTreeMap<String, ImageMatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageMatch {
    /// Some container has the image.
    pub found: bool,
    /// If none has, the images that they have.
    pub others: BTreeSet<String>,
}

impl ImageMatch {
    pub fn add(&mut self, more: &Self) {
        self.found |= more.found;
        if self.found { self.others.clear() } else { self.others.extend(more.others.iter().cloned()) }
    }
}

impl OverrideOutcome {
    pub fn new(id: OverrideId) -> Self {
        Self { id, members: Vec::new(), unchanged: Vec::new(), failures: Vec::new(), images: BTreeMap::new() }
    }
}
