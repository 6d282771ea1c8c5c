//! Each member's [`RemovalBudget`], and its copy in the host, which lets the count outlive the process.

use std::{sync::Arc, time::Instant};

use dashmap::DashMap;
use muster_api::{MemberName, ObjectKey, Time};
use muster_client::RequestError;
use muster_index::Index;
use muster_members::Members;
use muster_plan::{
    input::RemovalDecision,
    member::Member,
    removal::{BURST_END, RemovalBudget, RemovalIntent, RemovalLimit},
};
use parking_lot::Mutex;
use serde_json::json;

pub struct Removals {
    limit: usize,
    members: DashMap<MemberName, MemberRemovals>,
    /// When a list of the host last ended. The deletions that it shows are yet to be planned.
    listed: Mutex<Instant>,
}

struct MemberRemovals {
    budget: RemovalBudget,
    /// Held while the host is told of removals, so that a member's removals share one write.
    storing: Arc<tokio::sync::Mutex<()>>,
}

impl Removals {
    pub fn new(limit: usize) -> Self {
        Self { limit, members: DashMap::new(), listed: Mutex::new(Instant::now()) }
    }

    pub fn listed(&self) {
        *self.listed.lock() = Instant::now();
    }

    /// Whether the copy may go, were it to leave.
    pub fn decide(&self, index: &Index, member: &Member, key: &ObjectKey, now: Instant) -> RemovalDecision {
        match self.with(index, member, |budget, limit| budget.decide(key, limit, now)) {
            // While the host is being listed, it is not yet known how many copies are leaving.
            RemovalDecision::Open if now < *self.listed.lock() + BURST_END || index.is_listing_templates() => {
                RemovalDecision::Settling
            }
            decision => decision,
        }
    }

    /// Returns whether the leaving copies have just become too many.
    pub fn update(&self, index: &Index, member: &Member, key: &ObjectKey, intent: RemovalIntent) -> bool {
        let many = match self.with(index, member, |budget, limit| budget.update(key, intent, limit, Instant::now())) {
            None => return false,
            Some(RemovalDecision::Majority) => "over half of its copies are deselected",
            Some(_) => "more copies are leaving than --removal-limit allows",
        };
        let member = &member.name;
        tracing::warn!(%member, "{many}; they are held until `muster approve --removals {member}`");
        true
    }

    /// `None` for a member that no plan has seen.
    pub fn budget<T>(&self, member: &MemberName, access: impl FnOnce(&mut RemovalBudget) -> T) -> Option<T> {
        self.members.get_mut(member).map(|mut it| access(&mut it.budget))
    }

    pub fn retain(&self, exists: impl Fn(&MemberName) -> bool) {
        self.members.retain(|member, _| exists(member));
    }

    /// Returns once the host counts this removal. One that is exempt from the limit costs no write.
    pub async fn announce(&self, members: &Members, member: &MemberName, key: &ObjectKey) -> Result<(), RequestError> {
        let Some(storing) = self.members.get(member).map(|it| it.storing.clone()) else { return Ok(()) };
        let _storing = storing.lock().await;
        let now = Instant::now();
        let Some((removals, keys)) = self.budget(member, |it| it.unstored(key, now, Time::now())).flatten() else {
            return Ok(());
        };
        members.patch_status(member, json!({"status": {"recentRemovals": removals}})).await?;
        self.budget(member, |budget| budget.stored(&keys, now));
        Ok(())
    }

    fn with<T>(&self, index: &Index, member: &Member, access: impl FnOnce(&mut RemovalBudget, RemovalLimit) -> T) -> T {
        let limit = index.propagations.removal_limit(member, self.limit);
        let restore = || MemberRemovals { budget: index.stored_removals(&member.name), storing: Arc::default() };
        access(&mut self.members.entry(member.name.clone()).or_insert_with(restore).budget, limit)
    }
}
