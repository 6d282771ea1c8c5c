//! Staged changes: what a revision holds, which one each member is on, and how the newest moves through the stages.

mod pipeline;
mod revision;
mod steering;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use muster_api::MemberName;

pub use self::{
    pipeline::{Participant, Vitality, advance, stage_of},
    revision::{Pinned, Revision},
    steering::{approve, begin, lose_good, resume, undo},
};
use crate::policy::PolicyId;

/// The revision that each member of one policy is on.
#[derive(Debug)]
pub struct Staging {
    pub policy: PolicyId,
    /// That of every member that is not listed. `None` before the first has succeeded, or if it was lost.
    pub good: Option<Arc<Revision>>,
    pub members: HashMap<MemberName, Option<Arc<Revision>>>,
    /// Every revision since the oldest that is in use, oldest first, as far as they are at hand.
    pub revisions: Vec<Arc<Revision>>,
    /// Equal for equal assignments.
    pub signature: u64,
}

impl Staging {
    /// Before any revision.
    pub fn empty(policy: PolicyId) -> Self {
        Self { policy, good: None, members: HashMap::new(), revisions: Vec::new(), signature: 0 }
    }

    /// Those that some member may be on.
    pub fn in_use(&self) -> impl Iterator<Item = &Arc<Revision>> {
        self.members.values().flatten().chain(&self.good)
    }

    pub fn revision_of(&self, member: &MemberName) -> Option<&Revision> {
        self.members.get(member).unwrap_or(&self.good).as_deref()
    }
}
