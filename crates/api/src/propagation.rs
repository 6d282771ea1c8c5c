pub mod member_list;
mod record;
mod status;

use std::{collections::BTreeMap, fmt};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::member_list::{MemberList, named};
pub use self::{
    record::{
        Ceiling, ClusterRecord, Displacement, LeaveCause, Leaving, Limit, MemberUids, Outcome, RecordedUid, Terms,
    },
    status::{ClusterStatus, CopyStanding, CopyState, PropagationStatus},
};
use crate::{GroupKind, Interner, MemberName, ObjectKey, ResourceRef, is_default};

/// What muster must remember about one template, even across a crash. muster writes it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "muster.dev",
    version = "v1alpha1",
    kind = "Propagation",
    status = "PropagationStatus",
    category = "muster",
    doc = "muster's record of where one template's copies are. It lasts until the last copy is gone.",
    printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".spec.resource.kind"}"#,
    printcolumn = r#"{"name":"In","type":"string","jsonPath":".spec.resource.namespace"}"#,
    printcolumn = r#"{"name":"Object","type":"string","jsonPath":".spec.resource.name"}"#,
    printcolumn = r#"{"name":"Synced","type":"string","jsonPath":".status.conditions[?(@.type==\"Synced\")].status"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PropagationSpec {
    /// The template.
    pub resource: ResourceRef,
    /// The Bundle or ClusterBundle that holds the template, if one does. Under `intoNamespaces`, the object in another
    /// namespace that it is made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ResourceRef>,
    /// True if it is placed only because other objects refer to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub implied: bool,
    /// True if an enforced ClusterPlacement last placed it as the operator's own. Its copies are then written and
    /// removed with muster's rights, even in a member with spec.impersonate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub privileged: bool,
    /// What its copies refer to in their namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<DependencyRecord>,
    /// The UID of the CRD that defined the kind of the template, or of its Bundle. If the template vanishes along with
    /// that CRD, muster keeps the copies.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub definition: String,
    /// The Placement or ClusterPlacement that last governed the template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<PlacementRef>,
    /// The `dependsOn` of the Placement in `placement`, kept in case that Placement is deleted before the copies are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<PlacementRef>,
    /// The `onDelete` of the Placement in `placement`, kept in case that Placement is deleted before the copies are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_delete: Option<OnDelete>,
    /// True if `onDelete` is an Orphan that an earlier Placement set. It holds until a later Placement sets `onDelete`
    /// itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_delete_inherited: bool,
    /// True if muster ignores the Placement's `onDelete: Orphan`, because the Placement's author may not write this
    /// kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphan_refused: bool,
    /// Present if the template was deleted with `--cascade=orphan`. muster then deletes its copies in the same way, so
    /// what they own stays. Replaced means that there is a new template, for which some copy may need recreating.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphan_dependents: Option<Orphaning>,
    /// The replicas that were last spread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<ReplicaRecord>,
    /// Where a KindRule said that their count is, unless that is the kind's usual place.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub replicas_at: String,
    /// The UID of the Job template that has ended in some member. It is remembered after that member has gone.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ended_run: String,
    /// The first ordinal that each member had before it left a divided StatefulSet. Its claims are named by it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub former_ordinals: BTreeMap<String, u32>,
    /// For a Job template that was restored from a backup: each UID that it got, with the one that it ran under.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub restored_runs: BTreeMap<String, String>,
    /// The id of the host that placed the template, under the default federation. A host that is restored from a backup
    /// treats that host's copies as its own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub host: String,
    /// This Propagation's own UID, if it is a Job's or was restored. Any other value shows that it came from a backup.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// True from when it came from a backup until its template is placed again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: bool,
    #[serde(flatten, with = "member_list")]
    #[schemars(with = "MemberList<ClusterRecord>")]
    pub clusters: Vec<ClusterRecord>,
}

impl Propagation {
    /// Annotation by which a command that waits asks for `status.inputsDigest`. muster does not rewrite a status only to
    /// add that, or an upgrade would write to every object.
    pub const AWAITED: &str = "muster.dev/awaited";

    /// Whether its status has no `inputsDigest`, and nobody has asked for one.
    pub fn omits_inputs_digest(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.inputs_digest.is_empty())
            && !self.metadata.annotations.as_ref().is_some_and(|it| it.contains_key(Self::AWAITED))
    }
}

impl PropagationSpec {
    /// What `run` and `endedRun` call the Job template with this UID.
    pub fn run_of<'a>(&'a self, template: &'a str) -> &'a str {
        self.restored_runs.get(template).map_or(template, String::as_str)
    }

    pub fn cluster(&self, name: &str) -> Option<&ClusterRecord> {
        named(&self.clusters, name)
    }
}

/// The members' names and UIDs, which every Propagation repeats.
#[derive(Default)]
pub struct MemberPool {
    names: Interner<String>,
    uids: Interner<MemberUids>,
}

impl MemberPool {
    pub fn share(&mut self, propagation: &mut Propagation) {
        for entry in &mut propagation.spec.clusters {
            self.names.share(&mut entry.name.0);
            self.uids.share(&mut entry.uids);
        }
        let statuses = propagation.status.iter_mut().flat_map(|it| &mut it.clusters);
        statuses.for_each(|it| self.names.share(&mut it.name.0));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DependencyRecord {
    /// Its API group. Absent for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Where a KindRule found its name. It stays a dependency while the name is there, even if the rule goes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// True if only an earlier version of the template refers to it, and the copies are still being updated from that
    /// version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub former: bool,
    /// The members whose copy refers to it. Absent means all that are recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<MemberName>,
}

impl DependencyRecord {
    pub fn is_in(&self, member: &MemberName) -> bool {
        self.clusters.is_empty() || self.clusters.contains(member)
    }

    /// `namespace` is that of the object that refers to it.
    pub fn key(&self, namespace: &str) -> ObjectKey {
        ObjectKey::new(GroupKind::new(&self.group, &self.kind), namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PlacementRef {
    /// The Placement's namespace. Absent for a ClusterPlacement.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The UID of the Placement's CRD. If the Placement vanishes along with that CRD, muster does not treat it as
    /// deleted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub definition: String,
}

impl fmt::Display for PlacementRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "ClusterPlacement {}", self.name),
            namespace => write!(f, "Placement {namespace}/{}", self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaRecord {
    /// The count that was spread.
    pub total: u32,
    /// True if it was divided, not duplicated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub divided: bool,
    /// True if the template gave no count of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaulted: bool,
    /// True from when replicas start moving between members until the last has arrived.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moving: bool,
    /// True from `muster rebalance` until muster has divided the replicas by their weights again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rebalance: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Orphaning {
    Deleted,
    Replaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDelete {
    Delete,
    Orphan,
}

#[cfg(test)]
mod tests;
