use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conditions, GroupKind, LabelSelector, ObjectKey, ResourceRef, Taint, Time, Tunnel, is_default};

/// How muster reaches a member, and what may be placed there.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "muster.dev",
    version = "v1alpha1",
    kind = "MemberCluster",
    status = "MemberClusterStatus",
    category = "muster",
    derive = "PartialEq",
    doc = "A cluster that receives copies. Placements select it by its name and labels.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Suspended","type":"boolean","jsonPath":".spec.suspend"}"#,
    printcolumn = r#"{"name":"Held","type":"integer","jsonPath":".status.heldRemovals.count"}"#,
    printcolumn = r#"{"name":"Strays","type":"integer","jsonPath":".status.strays.count"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.secretRef) || !has(self.tunnel)",
    "message": "a member is reached by secretRef or by tunnel, not both",
}]))]
pub struct MemberClusterSpec {
    /// A Secret in muster's namespace with a kubeconfig under `kubeconfig`, or under `value` as Cluster API writes it.
    /// Absent for a member that comes from `--members` or `--members-from`, or has a tunnel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// Present if an agent in the member dials muster. `muster join --tunnel` sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tunnel: Option<Tunnel>,
    /// While true, muster writes nothing to the member. The member keeps its replicas, and muster does not fail it
    /// over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// Each taint keeps objects out of this member, unless their Placement lists it in `clusters.tolerations`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub taints: Vec<Taint>,
    /// The host namespaces that may place objects here. Absent means all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<LabelSelector>,
    /// Write each namespace's copies as a service account of that namespace, so that the member's RBAC decides what
    /// they may be. Absent means with muster's own rights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impersonate: Option<Impersonate>,
    /// Place nothing here, and empty the member of copies: Remove them, or Release them running and unchanged.
    /// `muster unjoin --remove` and `muster release` set it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leave: Option<Leave>,
    /// The most memory that muster spends on what this member sends, such as 512Mi or 2Gi. Past it, the member is not
    /// Ready. The default is 256Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[1-9][0-9]{0,4}[MG]i$"))]
    pub memory_budget: Option<String>,
    /// For the `services` controller: the ranges that this member's endpoints must be in to be exported, such as
    /// 10.8.0.0/14. Absent means its nodes' podCIDRs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("maxItems" = 64, "items" = {"type": "string", "maxLength": 43, "format": "cidr"}))]
    pub pod_ranges: Vec<String>,
    /// Texts that an Override can put in this member's copies, as ${cluster.values.KEY}. Whoever may write an Override
    /// can read them, so keep secrets out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = 256,
        "additionalProperties" = {"type": "string", "maxLength": 16384},
        "x-kubernetes-validations" = [{
            "rule": "self.all(key, key.matches('^[-A-Za-z0-9_./]{1,253}$'))",
            "message": "a key has 1 to 253 letters, digits, '-', '_', '.' or '/'",
        }],
    ))]
    pub values: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Impersonate {
    /// The account's name, the same in every namespace. It needs a RoleBinding there, and need not exist itself.
    #[schemars(length(min = 1, max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub service_account_name: String,
}

impl Impersonate {
    /// The user name that an API server knows this namespace's account by.
    pub fn user_in(&self, namespace: &str) -> String {
        format!("system:serviceaccount:{namespace}:{}", self.service_account_name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Leave {
    Remove,
    Release,
}

/// What muster last saw of the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberClusterStatus {
    /// Ready: the member answers and accepts muster's credentials. Suspended: nothing is written to it any more.
    /// CredentialExpiring: its credential runs out soon. PodRangesOverlap: its pods may have another member's addresses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The UID of the member's kube-system namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The member's Kubernetes version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The regions that its nodes are labelled with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<String>,
    /// The zones that its nodes are labelled with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<String>,
    /// What its nodes offer to pods in all: `nodes`, `cpu`, `memory` and `pods`. Absent without nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capacity: BTreeMap<String, String>,
    /// When the credential stops working, if it says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_expires: Option<Time>,
    /// Copies that no Propagation accounts for. They are kept until `muster prune`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strays: Option<Strays>,
    /// Other hosts of the default federation that have copies here. Absent until muster has searched the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_hosts: Option<Vec<OtherHost>>,
    /// Removals that wait for `muster approve --removals`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_removals: Option<HeldRemovals>,
    /// The last removals, stored before they are made, so that the removal limit still counts them after a restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recent_removals: Option<RecentRemovals>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecentRemovals {
    /// How many there are.
    pub count: u32,
    /// The latest 200 removals. Earlier ones count toward the limit for as long as all of these do.
    #[serde(default)]
    pub objects: Vec<RecentRemoval>,
}

impl RecentRemovals {
    pub const LISTED: usize = 200;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecentRemoval {
    /// The object's API group. Absent for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// The object's namespace. Absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// When this removal stops counting toward the removal limit.
    pub until: Time,
}

impl RecentRemoval {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(GroupKind::new(&self.group, &self.kind), &self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Strays {
    /// How many there are.
    pub count: u32,
    /// The first 500 of them.
    #[serde(default)]
    pub objects: Vec<Stray>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OtherHost {
    /// The UID of its kube-system namespace, or `unmarked` for copies that name no host. `muster reclaim` takes it.
    pub id: String,
    /// How many copies it has here.
    pub copies: u32,
    /// The first five namespaces that they are in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
}

impl Strays {
    /// The most that a status lists, which keeps it far below the size that the API can store.
    pub const LISTED: usize = 500;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stray {
    /// Which object.
    pub resource: ResourceRef,
    /// The copy's UID in the member.
    pub uid: String,
    /// True if the host has a template of that name, which nothing places in this member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_template: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HeldRemovals {
    /// How many there are.
    pub count: u32,
    /// Why these copies are leaving.
    pub message: String,
}
