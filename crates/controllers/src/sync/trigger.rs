//! Why an object is planned, and the changes that concern many objects.

use std::{sync::Arc, time::Duration};

use muster_api::{GroupKind, MemberName, ObjectKey};
use muster_plan::{member::Relabel, overrides::OverrideId, placement::PlacementId};
use muster_runtime::deliverer::Priority;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    TemplateEdited,
    CopyDrifted,
    RolloutMoved,
    TemplateAdded,
    OriginalChanged,
    PlacementChanged,
    OverrideChanged,
    PropagationChanged,
    DependentsMoved,
    AutoscalerChanged,
    /// A change had to wait for a list, which has ended.
    ListEnded,
    /// A step waits to hear whether it is its turn.
    TurnAsked,
    /// An object with this priority must be written after this one.
    Awaited(Priority),
    Start,
    HostChanged,
    MembersChanged,
    NamespaceChanged,
    CacheChanged,
    CapacityChanged,
    /// Another object that the plan reads, such as a dependency or one under the same Placement.
    RelatedChanged,
    RemovalLimitReached,
    CopyStatusChanged,
    PodsRead,
    WriteEnded,
    Timer,
}

impl From<Trigger> for Priority {
    fn from(trigger: Trigger) -> Self {
        use Trigger::*;
        match trigger {
            TemplateEdited | CopyDrifted | RolloutMoved => Self::Edit,
            // Not as edits, or many that wait for one slow member would hold up fresh edits to the others.
            ListEnded | TurnAsked => Self::New,
            TemplateAdded | OriginalChanged | PlacementChanged | OverrideChanged | PropagationChanged
            | DependentsMoved | AutoscalerChanged => Self::New,
            Awaited(priority) => priority,
            Start | HostChanged | MembersChanged | NamespaceChanged | CacheChanged | CapacityChanged
            | RelatedChanged | RemovalLimitReached => Self::Resync,
            CopyStatusChanged | PodsRead | WriteEnded | Timer => Self::Resync,
        }
    }
}

impl Trigger {
    /// Whether it is expected to call for a write. Such a trigger is kept if the plan has to wait, for a list or for a
    /// running write. The others only report, or concern so many objects that none should go first.
    pub fn expects_write(self) -> bool {
        Priority::from(self) > Priority::Resync
    }

    /// The one with the higher priority.
    pub fn or_higher(self, other: Option<Self>) -> Self {
        other.filter(|other| Priority::from(*other) > self.into()).unwrap_or(self)
    }
}

/// Many objects to plan again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Resync {
    /// Every Placement's templates, every Propagation and every copy.
    All,
    /// Every object that has been planned.
    Known,
    /// The objects to which the members that have changed matter. What is kept for one that has gone is dropped first.
    Members,
    Placement(PlacementId),
    Override(OverrideId),
    /// The objects that a Placement governs.
    Governed(PlacementId),
    /// The objects of a kind, in one namespace or in all.
    Templates(GroupKind, Option<Arc<str>>),
    /// The objects of a kind that matter in the members whose caches have changed.
    Copies(GroupKind),
    Namespace(Arc<str>),
    /// The objects to which this change of a member's labels matters.
    Relabel(Relabel),
    /// The templates that `intoNamespaces` makes from this object.
    Original(ObjectKey),
    /// The objects that refer to this one.
    Dependents(ObjectKey),
    Leaving(MemberName),
    /// The Placement's objects whose turn has come. A survey finds them.
    Turns(PlacementId),
}

impl Resync {
    /// The one namespace that it concerns, or "".
    pub fn flow(&self) -> &str {
        match self {
            Self::Placement(id) | Self::Governed(id) | Self::Turns(id) => &id.namespace,
            Self::Override(id) => &id.namespace,
            Self::Templates(_, Some(namespace)) | Self::Namespace(namespace) => namespace,
            Self::Dependents(key) | Self::Original(key) => key.flow(),
            _ => "",
        }
    }
}

/// When to plan an object again, and why.
#[derive(Debug, PartialEq, Eq)]
pub struct Requeue(pub Duration, pub Trigger);

/// For an object that waits for something that sends no event.
pub const RETRY_SOON: Duration = Duration::from_millis(250);
