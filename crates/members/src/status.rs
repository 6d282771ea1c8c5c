//! Writes what a monitor found into the MemberCluster's status, when it differs from what is there.

use std::time::Duration;

use muster_api::{Condition, Conditions, MemberCluster, MemberClusterStatus, MemberName, Time};
use muster_client::kubeconfig::Credentials;
use muster_runtime::{backoff::delays, events::Notice, informer::Name};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{
    context::{LastProblem, Members},
    nodes::Nodes,
    readiness::Readiness,
    registry::uid_of,
};

const LONGEST_NOTICE: Duration = Duration::from_secs(14 * 24 * 60 * 60);
/// How long a new member's first status waits for its survey, to be one write instead of two.
const SURVEY_GRACE: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const RECHECK_WRITERS: Duration = Duration::from_millis(50);
/// The wall clock, by which credentials expire, can jump.
const RECHECK_CLOCK: Duration = Duration::from_secs(60);

/// What is known of a member. `None` leaves the stored field as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub readiness: Option<Readiness>,
    id: Option<String>,
    pub version: Option<String>,
    pub nodes: Option<Nodes>,
    pub expiry: Option<Option<Expiry>>,
    /// The first survey of this connection is under way.
    pub surveying: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    at: Time,
    notice: Duration,
}

impl Expiry {
    pub fn of(credentials: &Credentials) -> Option<Self> {
        let at = Time(credentials.expires_at()?).to_second();
        let fifth = credentials.issued_at().map(|issued| at.since(Time(issued)) / 5);
        Some(Self { at, notice: fifth.map_or(LONGEST_NOTICE, |fifth| fifth.min(LONGEST_NOTICE)) })
    }

    /// Zero once the warning is due.
    fn until_warning(self, now: Time) -> Duration {
        self.at.since(now).saturating_sub(self.notice)
    }
}

impl Findings {
    /// What was surveyed under another id is forgotten.
    pub fn identify(&mut self, id: &str) {
        if self.id.as_deref() != Some(id) {
            (self.id, self.version, self.nodes) = (Some(id.to_owned()), None, None);
        }
    }

    /// The status that `cluster` should have. `writing` says that a write to the member may still be under way.
    fn status(&self, cluster: &MemberCluster, writing: bool, now: Time) -> MemberClusterStatus {
        let generation = cluster.metadata.generation.unwrap_or_default();
        let mut status = cluster.status.clone().unwrap_or_default();
        if let Some(id) = self.id.as_ref().filter(|id| **id != status.id) {
            status.id.clone_from(id);
            (status.version, status.regions, status.zones, status.capacity) = Default::default();
        }
        if let Some(version) = &self.version {
            status.version.clone_from(version);
        }
        if let Some(nodes) = &self.nodes {
            status.regions = nodes.regions.iter().cloned().collect();
            status.zones = nodes.zones.iter().cloned().collect();
            status.capacity = nodes.capacity();
        }

        let conditions = &mut status.conditions;
        if let Some(readiness) = &self.readiness {
            // Its time also moves with its reason, since an outage is timed from it.
            conditions.remove(Condition::READY);
            conditions.0.insert(0, readiness.condition(generation));
        }
        let suspended = |holds, reason, message| Condition::new(Condition::SUSPENDED, holds, reason, message, 0, now);
        match (cluster.spec.suspend, writing) {
            (false, _) => conditions.remove(Condition::SUSPENDED),
            (true, true) => conditions.set(suspended(false, "Writing", "writes that had begun are finishing")),
            (true, false) => conditions.set(suspended(true, "Suspended", "nothing is written to it")),
        }
        if let Some(expiry) = self.expiry {
            status.credential_expires = expiry.map(|expiry| expiry.at);
            match expiry.filter(|expiry| expiry.until_warning(now).is_zero()) {
                Some(Expiry { at, .. }) => {
                    let message = format!("its credential runs out at {at}; replace it, or run `muster join` again");
                    conditions.set(Condition::new(Condition::CREDENTIAL_EXPIRING, true, "Expiring", message, 0, now));
                }
                None => conditions.remove(Condition::CREDENTIAL_EXPIRING),
            }
        }
        conditions.0.iter_mut().for_each(|condition| condition.observed_generation = generation);
        status
    }
}

/// The merge patch from `old` to `new`, which leaves out the fields that are alike, and so all that are not ours.
fn difference(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let changed = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key));
    let field = |fields: &serde_json::Map<_, _>, key| fields.get(key).cloned().unwrap_or(Value::Null);
    changed.map(|key| (key.clone(), difference(&field(old, key), &field(new, key)))).collect()
}

/// A new member that is ready is no news.
fn readiness_notice(old: &Conditions, new: &Conditions) -> Option<Notice> {
    let ready = new.get(Condition::READY)?;
    match (old.get(Condition::READY).is_none_or(Condition::holds), ready.holds()) {
        (true, false) => Some(Notice::warning("MemberNotReady", format!("{}: {}", ready.reason, ready.message))),
        (false, true) => Some(Notice::normal("MemberReady", ready.message.clone())),
        _ => None,
    }
}

/// Keeps the status of the MemberCluster with this UID true to the findings.
pub async fn keep(context: &Members, name: &MemberName, uid: &str, mut findings: watch::Receiver<Findings>) {
    let registry = &context.registry;
    let mut edits = registry.edits_of(name);
    let mut retry = delays(FIRST_RETRY, LONGEST_RETRY);
    let (mut problem, mut warning) = (LastProblem::default(), LastProblem::default());
    loop {
        if findings.borrow().surveying {
            timeout(SURVEY_GRACE, findings.wait_for(|findings| !findings.surveying)).await.ok();
        }
        let (found, now) = (findings.borrow_and_update().clone(), Time::now());
        let until_warning = found.expiry.flatten().map(|expiry| expiry.until_warning(now));
        let mut recheck = until_warning.filter(|left| !left.is_zero()).unwrap_or(RECHECK_CLOCK).min(RECHECK_CLOCK);
        // A generation counts as observed only once the registry, which gives leave to write, has its spec.
        let cluster = registry.clusters().get(&Name::new("", name)).present().filter(|cluster| {
            uid_of(cluster) == uid && registry.member(name).is_some_and(|member| member.spec == cluster.spec)
        });
        if let Some(cluster) = cluster {
            let writing = cluster.spec.suspend && registry.is_writing(name);
            if writing {
                recheck = RECHECK_WRITERS;
            }
            let (old, new) = (cluster.status.clone().unwrap_or_default(), found.status(&cluster, writing, now));
            match new.conditions.get(Condition::CREDENTIAL_EXPIRING) {
                Some(due) if warning.is_news(&due.message) => tracing::warn!(member = %name, "{}", due.message),
                _ => {}
            }
            if new != old {
                // The status subresource of a custom kind ignores a UID, but not a version.
                let metadata = json!({"uid": uid, "resourceVersion": cluster.metadata.resource_version});
                let patch = json!({"metadata": metadata, "status": difference(&json!(old), &json!(new))});
                if let Err(error) = context.patch_status(name, patch).await {
                    if !matches!(error.code(), Some(404 | 409)) && problem.is_news(&error) {
                        tracing::warn!(member = %name, "cannot write the MemberCluster's status: {error}");
                    }
                    sleep(retry.next_delay()).await;
                    continue;
                }
                if let Some(notice) = readiness_notice(&old.conditions, &new.conditions) {
                    context.recorder.on_member(&cluster, notice);
                }
            }
            retry = delays(FIRST_RETRY, LONGEST_RETRY);
            problem.clear();
        }
        tokio::select! {
            () = sleep(recheck) => {}
            _ = edits.changed() => {}
            _ = findings.changed() => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({"id": "a", "zones": ["x"], "capacity": {"cpu": "1", "pods": "5"}, "strays": {"count": 1}});
        let new = json!({"id": "b", "capacity": {"cpu": "2", "pods": "5"}, "strays": {"count": 1}, "version": "v1"});
        assert_eq!(
            difference(&old, &new),
            json!({"id": "b", "zones": null, "capacity": {"cpu": "2"}, "version": "v1"})
        );
    }

    #[test]
    fn a_suspension_is_confirmed_only_once_no_write_is_under_way() {
        let cluster =
            serde_json::from_value(json!({"metadata": {"generation": 4}, "spec": {"suspend": true}})).unwrap();
        for writing in [true, false] {
            let conditions = Findings::default().status(&cluster, writing, Time::now()).conditions;
            let suspended = conditions.get(Condition::SUSPENDED).unwrap();
            assert_eq!((suspended.holds(), suspended.observed_generation), (!writing, 4));
        }
    }
}
