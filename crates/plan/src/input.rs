//! Everything that one template's plan is made from.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use muster_api::{
    ClusterStatus, Labels, Leaving, MemberName, ObjectKey, Presence, Propagation, PropagationSpec, ReplicaRules, Time,
};
use serde_json::Value;

pub use crate::placement::Holder;
use crate::{
    autoscaler::{Bounds, Demand},
    content::Running,
    copy::{Foreign, ManagedCopy},
    dns::DnsHold,
    identity::Identity,
    member::Member,
    overrides::OverridePolicy,
    placement::{PlacementId, ResolvedPlacement},
    rollout::{HookRevision, Staging},
    rules::CustomKind,
    template::Template,
    tenants::Access,
    tracking::is_tracking,
};

#[derive(Clone)]
pub struct Input<'a> {
    pub key: &'a ObjectKey,
    /// The version in which the kind is read.
    pub api_version: &'a str,
    pub now: Time,
    pub own_namespace: &'a str,
    pub identity: &'a Identity,
    pub removal_delay: Duration,
    pub template: Presence<&'a Template>,
    /// The Bundle that holds the template, or its original. Placements select that in its place.
    pub holder: Option<Holder<'a>>,
    /// Of a bundled template, the Bundle's.
    pub definition: CrdIdentity<'a>,
    pub custom: Option<&'a CustomKind>,
    /// The host namespace that is the key's home. Absent for most cluster-scoped objects.
    pub namespace: Presence<&'a Namespace>,
    /// `Err` says why the Placements cannot be relied on.
    pub placements: Result<Placements<'a>, Arc<str>>,
    /// `Err` while they cannot be read.
    pub overrides: Result<Overrides<'a>, Arc<str>>,
    /// The members' revisions, if its Placement has a rollout.
    pub staging: Option<&'a Staging>,
    /// Nothing is planned while the Propagations cannot be read, so `None` means that there is none.
    pub propagation: Option<&'a Propagation>,
    /// Every member, by name.
    pub members: &'a [MemberObservation<'a>],
    /// Field sets that are known to hold all of a content.
    pub intact: &'a [IntactFields],
    pub related: Related<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct Overrides<'a> {
    /// At least every one that selects the template.
    pub candidates: &'a [Arc<OverridePolicy>],
    /// The UIDs of the two CRDs.
    pub override_definition: &'a str,
    pub cluster_override_definition: &'a str,
}

/// What defines the template's kind in the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrdIdentity<'a> {
    BuiltIn,
    /// The CRD with this UID.
    Custom(&'a str),
    Gone,
}

impl<'a> CrdIdentity<'a> {
    /// As a Propagation stores it: empty without a CRD.
    pub(crate) fn uid(self) -> &'a str {
        if let Self::Custom(uid) = self { uid } else { "" }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub labels: Labels,
    pub terminating: bool,
}

impl Namespace {
    pub fn read(object: &Value) -> Self {
        Self { labels: crate::json::labels(object), terminating: object["metadata"]["deletionTimestamp"].is_string() }
    }

    /// One that has nothing but its name.
    pub fn named(name: &str) -> Self {
        Self { labels: [("kubernetes.io/metadata.name".to_owned(), name.to_owned())].into(), terminating: false }
    }

    /// The labels that a member's namespace of this name is created with.
    pub fn portable_labels(&self) -> Labels {
        self.labels.clone().into_iter().filter(|(key, value)| !is_tracking(key, &value.as_str().into())).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Placements<'a> {
    /// At least every Placement that selects the template.
    pub candidates: &'a [Arc<ResolvedPlacement>],
    /// What the tenants of its namespace may do with its kind, where that matters.
    pub tenants: Access,
    /// The Placement that the Propagation names.
    pub previous: Previous<'a>,
    /// The UIDs of the two CRDs.
    pub placement_definition: &'a str,
    pub cluster_placement_definition: &'a str,
}

impl<'a> Placements<'a> {
    /// The UID of the CRD that defines a Placement in this namespace, which is empty for a ClusterPlacement.
    pub(crate) fn definition(&self, namespace: &str) -> &'a str {
        if namespace.is_empty() { self.cluster_placement_definition } else { self.placement_definition }
    }
}

#[derive(Clone, Copy)]
pub enum Previous<'a> {
    Absent,
    Sound(&'a ResolvedPlacement),
    /// It names a kind that the host does not serve, so it may not select what its author meant.
    Flawed(&'a ResolvedPlacement),
    Unreadable,
}

/// One member, and what is known of this object there.
#[derive(Clone)]
pub struct MemberObservation<'a> {
    pub member: &'a Member,
    pub observed: ObservedCopy,
    /// A write is under way, so `observed` may be about to change.
    pub busy: bool,
    pub removal: RemovalDecision,
    /// The claim, volume or snapshot that deleting the copy was found to destroy.
    pub holds: Option<Arc<str>>,
    /// The digest of content that the member takes in a new object, and refuses as a change of the copy.
    pub immutable: Option<u64>,
    pub running: Running,
    /// The member does not serve the kind yet, and its CRD is placed there.
    pub awaits_definition: bool,
    /// The version to write, if the member lacks the template's and has one that differs from it only in name.
    pub api_version: Option<Arc<str>>,
    /// Whether an autoscaler there targets the copy. `None` if they cannot be read.
    pub autoscaled: Option<bool>,
    /// The member refuses to show them, which waiting will not change.
    pub hides_autoscalers: bool,
    /// That autoscaler's maximum, if it is a copy too.
    pub ceiling: Option<u32>,
    /// What the autoscaler there asks for: the copy's, or for an autoscaler that of its workload.
    pub demand: Demand,
    /// The member's kind has a status subresource. It matters only for a copy without a status.
    pub serves_status: bool,
    pub capacity: ObservedCapacity,
    pub dns: DnsHold,
    /// The last report on this copy.
    pub last: Option<&'a ClusterStatus>,
}

#[derive(Clone, Debug)]
pub enum ObservedCopy {
    /// The first list is under way. `patient` turns false once it has taken too long to wait for.
    Listing {
        patient: bool,
    },
    /// The copies cannot be listed. `refused` is false if the member did not answer, or was busy.
    Failing {
        reason: Arc<str>,
        refused: bool,
    },
    NotServed,
    /// There is no copy of ours.
    Absent(ExistingObject),
    Managed(Arc<ManagedCopy>),
}

/// What else has the copy's name. The watch shows only our copies, so this comes from asking.
#[derive(Clone, Debug, Default)]
pub enum ExistingObject {
    #[default]
    Unchecked,
    /// The stored status reports a conflict.
    Suspected,
    Nobody,
    Foreign(Arc<Foreign>),
}

/// The removal limit's word on taking this copy from this member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovalDecision {
    Open,
    /// It may be the start of a burst that is not counted yet.
    Settling,
    /// A deselection takes most of the member's copies. Those that leave for another cause may go.
    Majority,
    Over,
}

/// What a member's pods, nodes and quotas say of this workload.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ObservedCapacity {
    #[default]
    Unknown,
    /// They are being listed, and that is worth waiting for.
    Listing,
    Known(Fit),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fit {
    /// Its pods that are on a node.
    pub scheduled: u32,
    /// Its pods that are on none yet.
    pub pending: u32,
    /// Since when the longest-waiting of its pods has been unschedulable.
    pub stuck_since: Option<Time>,
    /// Since when its controller has been unable to create pods.
    pub starved_since: Option<Time>,
    /// How many more of its pods fit. `None` in a member without nodes.
    pub free: Option<u32>,
    /// How many more of its pods the quotas admit. `None` if no quota bounds them.
    pub quota_free: Option<u32>,
}

/// A content, and a field set that holds all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntactFields {
    pub content: u64,
    pub owned: u64,
}

/// What other templates and their Propagations mean for this one.
#[derive(Clone)]
pub struct Related<'a> {
    /// For the Placement that is expected to govern it: where its objects are.
    pub picks: &'a [(PlacementId, Picks)],
    /// For an autoscaler: the Propagation of the workload that it scales.
    pub target: Option<&'a PropagationSpec>,
    /// How that workload's Placement spreads it.
    pub target_rules: Option<&'a ReplicaRules>,
    /// For a workload: of the placed autoscalers that target it, the bounds of the one with the highest minimum.
    pub autoscaler: Presence<Bounds>,
    /// For a workload: the bounds of an autoscaler that its own Placement places, and that so goes wherever it goes.
    pub autoscaler_bounds: Option<Bounds>,
    /// For a disruption budget: the Propagations of the workloads whose pods it selects, if any of them is divided.
    pub guarded: Result<&'a [Arc<Propagation>], Arc<str>>,
    /// The template has just been deleted with `--cascade=orphan`.
    pub orphans: bool,
    /// For a hook: what its Placement places now, if all of that can be read.
    pub revision: Option<&'a HookRevision>,
    /// For a dependency: where the copies that refer to it are.
    pub dependents: &'a [Dependent],
}

#[derive(Clone, Debug)]
pub struct Dependent {
    pub member: MemberName,
    /// The Placement of the object that refers to it, if that still exists.
    pub placement: Option<Arc<ResolvedPlacement>>,
    /// Only that object's earlier content does.
    pub former: bool,
    /// Set if that object's copy is leaving, and the removal limit has held it.
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    AwaitsApproval,
    Approved,
}

impl Hold {
    pub fn of(leaving: &Leaving) -> Option<Self> {
        match leaving.approved {
            // It is kept for its data.
            _ if !leaving.holds.is_empty() => None,
            true => Some(Self::Approved),
            false => leaving.held.then_some(Self::AwaitsApproval),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Picks {
    pub workloads: BTreeSet<MemberName>,
    pub others: BTreeSet<MemberName>,
}
