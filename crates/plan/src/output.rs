//! A template's plan: what its Propagation says, what to do in each member, and why.

use std::sync::Arc;

use muster_api::{ClusterStatus, CopyState, MemberName, PropagationSpec, Stray, Taint, Time};

use crate::{
    content::Desired,
    copy::ManagedCopy,
    input::IntactFields,
    obstacles::Obstacle,
    order::turn::{Turn, TurnKind, Wait},
    placement::PlacementId,
};
pub use crate::{
    object_version::ObjectVersion,
    overrides::outcome::{ImageMatch, OverrideOutcome},
};

/// Why a template on its way out is frozen.
pub const TERMINATING: &str = "it or its namespace is being deleted";

#[derive(Clone, Debug)]
pub struct Plan {
    pub verdict: Verdict,
    /// The Placement that governs the template now.
    pub placement: Option<PlacementId>,
    /// The others that select it, best first.
    pub outranked: Vec<PlacementId>,
    /// What the Propagation should say. `None` if there should be none.
    pub propagation: Option<PropagationSpec>,
    /// The members that have or should have a copy, by name.
    pub steps: Vec<Step>,
    pub rejected: Vec<(MemberName, Rejection)>,
    pub strays: Vec<(MemberName, Stray)>,
    /// The members in which a deselection takes the copy, now or once what refers to it has gone.
    pub deselected: Vec<MemberName>,
    /// Each Override that selects the template, in the order in which they apply.
    pub overrides: Vec<OverrideOutcome>,
    /// Replicas that no member has room for.
    pub unplaced: u32,
    /// When the same input would give another plan.
    pub wake: Option<Time>,
    /// The field sets that were found to hold all of their content.
    pub intact: Vec<IntactFields>,
}

impl Plan {
    pub fn step(&self, member: &MemberName) -> Option<&Step> {
        self.steps.get(self.steps.binary_search_by(|step| step.status.name.cmp(member)).ok()?)
    }

    /// A plan that does nothing.
    pub fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            placement: None,
            outranked: Vec::new(),
            propagation: None,
            steps: Vec::new(),
            rejected: Vec::new(),
            strays: Vec::new(),
            deselected: Vec::new(),
            overrides: Vec::new(),
            unplaced: 0,
            wake: None,
            intact: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Placed,
    /// It is selected, but its first division needs word from a member.
    Waiting,
    /// It is selected, but what its Placement asks cannot be done safely. The copies stay as they are.
    Refused(String),
    /// Nothing sends it anywhere. The copies stay as they are.
    Unplaced(String),
    /// Something that the plan needs is unknown. The copies stay as they are.
    Frozen(String),
    /// It was placed as a dependency, and nothing brings it along any more.
    Unneeded,
    /// `intoNamespaces` sent it into its namespace, and no longer selects that.
    Withdrawn,
    Deleted,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub status: ClusterStatus,
    pub action: Action,
    /// No namespace's owner has a say in the action, so it has muster's rights even in a member that impersonates.
    pub privileged: bool,
    /// The action must wait until the Propagation is stored.
    pub needs_propagation: bool,
    /// The copy is as the template says.
    pub current: bool,
    /// The template is not ready unless this copy is.
    pub counted: bool,
    /// A rollout keeps the member from what the template says. `current` is then about its revision.
    pub behind: bool,
    /// Traffic should go to this member.
    pub serves: bool,
    /// Nothing but DNS keeps the copy or its replicas here any more, so the member should lose its weight.
    pub departs: bool,
    /// The member has not been heard from yet, so an earlier report is better than this one.
    pub provisional: bool,
    /// The member's copies cannot be listed, so its state says nothing of this one.
    pub unlisted: bool,
    /// It counts toward the member's removal limit.
    pub leaving: bool,
    /// The member's pods, nodes and quotas should be watched for it.
    pub wants_capacity: bool,
    /// Its controller seems unable to create pods.
    pub starved: bool,
    pub copy: Option<Arc<ManagedCopy>>,
    /// Set if it may have to wait for other objects.
    pub turn: Option<Turn>,
    /// What is done in place of the action if it does.
    pub meanwhile: Option<Box<Action>>,
    /// What it was found to wait for.
    pub wait: Option<Box<Wait>>,
}

impl Step {
    /// A brief wait keeps the action, which must not be carried out yet. Any other leaves only what never waits.
    pub fn hold(&mut self, wait: Wait) {
        let kind = self.turn.map(|turn| turn.kind);
        if matches!(kind, Some(TurnKind::Remove | TurnKind::Drop)) {
            self.status.message += &format!("; {wait}");
        } else {
            (self.status.state, self.status.message) = (CopyState::Pending, wait.to_string());
        }
        if !wait.is_brief() {
            self.action = self.meanwhile.take().map_or(Action::None, |action| *action);
        }
        self.wait = Some(wait.into());
    }

    /// Whether it writes the content that the copy has had so far.
    pub fn repairs_meanwhile(&self) -> bool {
        self.wait.as_ref().is_some_and(|it| !it.is_brief()) && self.action.desired().is_some()
    }

    /// Whether the copy is about to be written, unless the member refuses it.
    pub fn is_arriving(&self) -> bool {
        let is_first_look = self.action == Action::Inspect && self.status.message.is_empty();
        let is_under_way = self.provisional || is_first_look || self.action.desired().is_some();
        self.status.state == CopyState::Pending && self.wait.as_ref().map_or(is_under_way, |wait| wait.is_brief())
    }

    pub fn is_ready(&self) -> bool {
        let healthy = self.copy.as_ref().is_some_and(|copy| copy.live.vitals.health.is_ready());
        self.status.state.is_ready() || (self.status.state == CopyState::Suspended && self.current && healthy)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    None,
    /// Read the object of that name, which the watch would not show if it is not ours.
    Inspect,
    /// Read what the copy was written with, to repair it by while a new content waits.
    Recall,
    Create(Desired),
    /// `exact` says that it repeats the live replica count, which must not have changed. `repair` is set where it undoes drift.
    Update {
        desired: Desired,
        target: ObjectVersion,
        exact: bool,
        repair: bool,
        /// Fields that the template leaves to their defaults, and that someone has set. They are removed.
        reset: Box<[Obstacle]>,
        /// If the member refuses the change, it is asked whether it would take a new object instead.
        may_recreate: bool,
    },
    Adopt {
        desired: Desired,
        target: ObjectVersion,
    },
    /// Sets only the replica count, while a new content waits for its turn.
    Scale {
        target: ObjectVersion,
        replicas: u32,
    },
    /// It takes along what it owns.
    Delete(ObjectVersion),
    /// Deletes it without destroying a claim, volume or snapshot. If that cannot be done it is left as it is, or with
    /// `or_release` released.
    DeleteKeepingData {
        target: ObjectVersion,
        or_release: bool,
    },
    /// `stop` scales it to zero first. `unasked` says that it would be deleted, were that not dangerous.
    Release {
        target: ObjectVersion,
        stop: bool,
        unasked: bool,
    },
}

impl Action {
    pub fn removes(&self) -> bool {
        matches!(self, Self::Delete(_) | Self::DeleteKeepingData { .. } | Self::Release { .. })
    }

    pub fn desired(&self) -> Option<&Desired> {
        match self {
            Self::Create(desired) | Self::Update { desired, .. } | Self::Adopt { desired, .. } => Some(desired),
            Self::None
            | Self::Inspect
            | Self::Recall
            | Self::Scale { .. }
            | Self::Delete(_)
            | Self::DeleteKeepingData { .. }
            | Self::Release { .. } => None,
        }
    }
}

/// Why a member gets no copy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("it is being unjoined or released")]
    Leaving,
    #[error("it is the host, where the copy would be the template itself")]
    Host,
    #[error("it is the same cluster as {0}")]
    Twin(MemberName),
    #[error("its spec.namespaces does not admit this namespace")]
    Namespace,
    #[error("clusters.names does not list it")]
    NotNamed,
    #[error("clusters.selector does not match its labels")]
    Labels,
    #[error("its taint {0} is not tolerated")]
    Tainted(Taint),
    #[error("clusters.count is met by other members")]
    NotPicked,
    #[error("nothing there refers to it")]
    NotNeeded,
    #[error("it is on standby, and a Job cannot wait at zero replicas")]
    JobInStandby,
    #[error("the Job has finished, or its completions went to other members")]
    JobElsewhere,
}
