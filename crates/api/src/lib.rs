//! The `muster.dev/v1alpha1` API: the kinds that users write and read, and the names that identify things.
//!
//! Types, and what the host enforces for them. This crate depends on no other muster crate.

pub mod admission;
mod bundle;
mod condition;
mod crds;
#[cfg(test)]
mod fuzz;
mod installation;
mod interner;
mod key;
mod kind_rule;
pub mod labels;
mod member;
mod overrides;
mod placement;
mod prerequisite;
mod presence;
mod propagation;
mod replicas;
mod request;
pub mod rights;
mod rollout;
mod selector;
mod taint;
mod time;
mod tunnel;

pub use bundle::{Bundle, BundleFailure, BundleSpec, BundleStatus, ClusterBundle, ClusterBundleSpec};
pub use condition::{Condition, ConditionStatus, Conditions};
pub use crds::crds;
pub use installation::{Installation, InstallationSpec, ProxyAddress};
pub use interner::Interner;
pub use key::{GroupKind, MemberName, ObjectKey, ResourceRef};
pub use kind_rule::{HealthRule, KindRule, KindRuleSpec, KindRuleStatus, ReferenceRule, ReplicaPaths};
pub use kube::core::ObjectMeta;
pub use member::{
    HeldRemovals, Impersonate, Leave, MemberCluster, MemberClusterSpec, MemberClusterStatus, OtherHost, RecentRemoval,
    RecentRemovals, SecretRef, Stray, Strays,
};
pub use overrides::{
    ClusterOverride, ClusterOverrideSpec, ImageChange, Override, OverrideFailure, OverrideRule, OverrideSpec,
    OverrideStatus, PatchStep, PatchVerb,
};
pub use placement::{
    ClusterChoice, ClusterPlacement, ClusterPlacementSpec, ClusterResourceSelector, ConflictPolicy, CopyFailure,
    DriftPolicy, Placement, PlacementRules, PlacementSpec, PlacementStatus, ResourceSelector,
};
pub use prerequisite::{PlacementKind, Prerequisite};
pub use presence::Presence;
pub use propagation::{
    Ceiling, ClusterRecord, ClusterStatus, CopyStanding, CopyState, DependencyRecord, Displacement, LeaveCause,
    Leaving, Limit, MemberPool, MemberUids, OnDelete, Orphaning, Outcome, PlacementRef, Propagation, PropagationSpec,
    PropagationStatus, RecordedUid, ReplicaRecord, Terms, member_list,
};
pub use replicas::{Failover, Preference, ReplicaMode, ReplicaRules};
pub use request::{CommandRequest, CommandRequestSpec, CommandRequestStatus};
pub use rollout::{
    OnFailure, Phase, PlacementRollout, RevisionOutcome, RevisionRecord, RolloutAction, RolloutMember, RolloutRules,
    RolloutSpec, RolloutSummary, RolloutVerb, Stage, Task, Window,
};
pub use selector::{ClusterSet, LabelSelector, Labels, Operator, Requirement};
pub use taint::{Taint, TaintEffect, Toleration, TolerationOperator};
pub use time::{Span, Time};
pub use tunnel::{JoinToken, Tunnel};

/// The API group of muster's kinds.
pub const GROUP: &str = "muster.dev";

/// Their `apiVersion`.
pub const API_VERSION: &str = "muster.dev/v1alpha1";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
