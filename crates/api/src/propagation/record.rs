//! What a Propagation's spec says of one member.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::member_list::Entry;
use crate::{Interner, MemberName, Time, is_default};

/// How much of a UID a packed entry keeps. It only has to tell a member from an earlier one of the same name.
const SHORT_UID: usize = 8;

/// One member's part.
// One is in memory for every copy, so what it has in common with others is shared. It derefs to its terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterRecord {
    /// The MemberCluster's name.
    pub name: MemberName,
    #[serde(flatten)]
    pub uids: Arc<MemberUids>,
    /// When the member was selected.
    pub since: Time,
    #[serde(flatten)]
    terms: Arc<Terms>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct MemberUids {
    /// The UID of the member's kube-system namespace. An entry that has been packed keeps its first 8 characters.
    pub id: RecordedUid,
    /// The MemberCluster's UID, or as much of it. An entry does not outlive the MemberCluster that it was made for. It
    /// is empty while an entry from a backup waits for its member.
    pub membership: RecordedUid,
}

/// A UID, or its start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct RecordedUid(Box<str>);

impl RecordedUid {
    pub fn is(&self, uid: &str) -> bool {
        *self.0 == *uid || *self.0 == *Self::start_of(uid)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What is equal for a UID, whether or not it was recorded whole.
    pub fn start(&self) -> &str {
        Self::start_of(&self.0)
    }

    pub fn start_of(uid: &str) -> &str {
        &uid[..uid.floor_char_boundary(SHORT_UID)]
    }
}

impl From<&str> for RecordedUid {
    fn from(uid: &str) -> Self {
        Self(uid.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// The replicas that this member gets. Absent means the template's count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    /// The member's replicas before it was drained or deselected. It gets them back if that is undone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home_replicas: Option<u32>,
    /// The replicas that the member runs instead of its share, because it took over from a copy that an autoscaler had
    /// sized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<u32>,
    /// Why the member's replicas were moved to other members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub displaced: Option<Displacement>,
    /// The most replicas that it proved able to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// How many of its replicas fit in no member, and wait here for more nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overflow: u32,
    /// True if its one replica is beyond the total. It has it so that its autoscaler can take on what others cannot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub extra: bool,
    /// For the autoscaler of a divided workload: the member's part of the maximum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<Box<Ceiling>>,
    /// The first ordinal of its part of a divided StatefulSet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordinal: Option<u32>,
    /// The UID of the Job template that it runs, or for a hook a digest of the revision. A Job runs once for each.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub run: String,
    /// For a hook under a rollout: the number of the revision that `run` names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_revision: u32,
    /// How the Job that `run` names ended in this member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Box<Outcome>>,
    /// True if an object in the member that refers to this copy is orphaned rather than deleted. muster then orphans
    /// this copy too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphan: bool,
    /// True if a Placement once selected this object, which is now placed only as a dependency. The copy stays even
    /// when nothing refers to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kept: bool,
    /// True if it came from a backup, until its copy has been taken back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restored: bool,
    /// Present while its copy is on the way out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaving: Option<Box<Leaving>>,
}

impl ClusterRecord {
    pub fn new(name: MemberName, id: &str, membership: &str, since: Time) -> Self {
        let uids = Arc::new(MemberUids { id: id.into(), membership: membership.into() });
        Self { name, uids, since, terms: Arc::default() }
    }

    /// The same, with its terms changed.
    pub fn with(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(&mut self);
        self
    }

    pub fn uids_mut(&mut self) -> &mut MemberUids {
        Arc::make_mut(&mut self.uids)
    }
}

impl Deref for ClusterRecord {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.terms
    }
}

impl DerefMut for ClusterRecord {
    fn deref_mut(&mut self) -> &mut Terms {
        Arc::make_mut(&mut self.terms)
    }
}

impl Entry for ClusterRecord {
    const ABOUT: &str = "The members that may hold a copy. Each is recorded before anything is written to it. Of over \
                         100 members, it has only the first 100 that are leaving or displaced.";

    fn name(&self) -> &str {
        &self.name
    }

    fn is_notable(&self) -> bool {
        self.leaving.is_some() || self.displaced.is_some()
    }

    fn abridged(&self) -> Self {
        let uids = MemberUids { id: self.uids.id.start().into(), membership: self.uids.membership.start().into() };
        Self { uids: uids.into(), ..self.clone() }
    }

    fn share_alike(entries: &mut [Self]) {
        let mut terms = Interner::default();
        entries.iter_mut().for_each(|entry| terms.share(&mut entry.terms));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Displacement {
    Failover,
    Drain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    /// The replicas that found room.
    pub replicas: u32,
    /// How many replicas the member's nodes and quotas seemed to have room for at that time. The limit lifts when there
    /// is more room.
    pub room: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Ceiling {
    /// The highest maximum that its copy may have now. muster raises this before the copy, and lowers it afterwards.
    pub max: u32,
    /// How many replicas it borrows beyond its own slice of the maximum. A negative number is what it lends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub loan: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// True if the Job completed, false if it failed.
    pub succeeded: bool,
    /// When muster saw it end.
    pub at: Time,
    /// The Job's last status there, as JSON, so that the template's status outlasts the copy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub status: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Leaving {
    /// Why the copy is being removed.
    pub cause: LeaveCause,
    /// When the copy began to leave. The removal delay counts from here.
    pub since: Time,
    /// True if too many copies were leaving the member at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// True if the removal is held because most of the member's copies were deselected, and not because of the removal
    /// limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_as_majority: bool,
    /// True once `muster approve --removals` has let it go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
    /// The UID of the copy to remove, if it is a stray that was not written under this Propagation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub copy: String,
    /// A claim, volume or snapshot that deleting the copy would destroy. The copy is kept instead.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub holds: String,
    /// For the cause Recreated: a digest of the change that the member refused.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub refused: String,
}

impl Leaving {
    pub fn new(cause: LeaveCause, since: Time) -> Self {
        Self {
            cause,
            since,
            held: false,
            held_as_majority: false,
            approved: false,
            copy: String::new(),
            holds: String::new(),
            refused: String::new(),
        }
    }

    /// Whether it waits for `muster approve --removals`.
    pub fn awaits_approval(&self) -> bool {
        self.held && !self.approved
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum LeaveCause {
    TemplateDeleted,
    Deselected,
    Replaced,
    NamespaceDeselected,
    Unreferenced,
    NotInRevision,
    Unjoined,
    Released,
    Pruned,
    Recreated,
}

impl fmt::Display for LeaveCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TemplateDeleted => "the template was deleted",
            Self::Deselected => "the member is no longer selected",
            Self::Replaced => "another member was picked",
            Self::NamespaceDeselected => "intoNamespaces no longer selects the namespace",
            Self::Unreferenced => "nothing that stays there refers to it",
            Self::NotInRevision => "the member's revision does not have it",
            Self::Unjoined => "the member is being unjoined",
            Self::Released => "the copy is being released",
            Self::Pruned => "the stray was pruned",
            Self::Recreated => "the template was recreated with a change that the copy cannot take",
        })
    }
}
