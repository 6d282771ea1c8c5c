//! What the watches tell the controllers. Each controller maps these to its own queue.

use std::{collections::BTreeSet, sync::Arc};

use muster_api::{GroupKind, MemberName, ObjectKey};
use muster_members::MemberChange;
use muster_plan::{overrides::OverrideId, placement::PlacementId};
use muster_runtime::{informer::CacheStatus, subscribers::Subscribers};

/// It is published after the index shows it. The objects of a list are not told one by one.
///
/// A subscriber may read the index, except when it is told of a Placement, an Override, a Bundle or a template: the
/// publisher then holds that index's lock, so that nobody sees the change before the work for it is queued.
#[derive(Debug)]
pub enum Change {
    TemplateAdded(ObjectKey),
    TemplateEdited(ObjectKey),
    TemplateRemoved(ObjectKey),
    /// Something changed that no plan reads, such as the template's status.
    TemplateStatus(ObjectKey),
    /// A list of a kind's templates, in one namespace or in all, has ended or failed.
    TemplatesListed {
        kind: GroupKind,
        namespace: Option<Arc<str>>,
        synced: bool,
    },
    /// An object that `intoNamespaces` sends was added, edited or removed.
    Original(ObjectKey),
    Bundle(ObjectKey),
    /// A Bundle that was unreadable, or had a refused manifest, was edited or deleted. What that kept in place is not
    /// known by key.
    RefusedBundle,
    /// The scale subresource of a CRD in a ClusterBundle.
    BundledCrd,
    Placement(PlacementId),
    PlacementStatus(PlacementId),
    Override(OverrideId),
    OverrideStatus(OverrideId),
    /// Someone other than this process wrote the Propagation's spec.
    Propagation(ObjectKey),
    PropagationStatus(ObjectKey),
    /// What refers to this object is in other members now.
    Dependents(ObjectKey),
    /// The Placement's objects are in other members now.
    Picks(PlacementId),
    /// The PlacementRollout changed. `moved` says that a member is on another revision.
    Rollout {
        placement: PlacementId,
        moved: bool,
    },
    /// The namespace's labels, roles or bindings.
    Namespace(Arc<str>),
    /// A ClusterRole or a ClusterRoleBinding.
    ClusterRbac,
    /// A list of something that every plan reads has ended or failed.
    HostListed {
        synced: bool,
    },
    /// A KindRule, or its status.
    KindRule,
    /// The kinds that the host serves, the rules for them, or its admission policies.
    HostConfiguration,
    /// The hosts that this one answers for.
    Identity,
    Members(BTreeSet<MemberChange>),
    Copy(ObjectKey, CopyChange),
    /// A copy of another host came to this member, or went.
    OtherHostsCopy(MemberName),
    /// The cache of a kind's copies in a member has this status now.
    CopiesListed {
        kind: GroupKind,
        member: MemberName,
        status: CacheStatus,
    },
    /// An autoscaler of this workload, in the host or in a member.
    Autoscaler(ObjectKey),
    AutoscalersListed,
    /// A member's StorageClasses, or what is known of them.
    StorageClasses(MemberName),
    /// The pods, nodes or quotas of a member in which this workload is short of pods.
    Capacity(ObjectKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyChange {
    /// It was deleted, or the owners of its fields have changed.
    Drifted,
    /// It has another stamp, as after a write of muster's. The watch can tell of one before its reply does.
    Restamped,
    /// It appeared, or the same managers own the same fields.
    Status,
}

pub type Changes = Subscribers<Change>;
