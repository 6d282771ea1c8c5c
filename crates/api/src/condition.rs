use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's name, such as Ready.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether the condition holds.
    pub status: ConditionStatus,
    /// The cause, in one word.
    pub reason: String,
    /// The cause, for people.
    #[serde(default)]
    pub message: String,
    /// The object's `metadata.generation` when muster worked this condition out.
    #[serde(default)]
    pub observed_generation: i64,
    /// When the status last changed.
    pub last_transition_time: Time,
}

impl Condition {
    /// Everything selected is applied wherever it should be.
    pub const SYNCED: &str = "Synced";
    /// A member answers, or copies are healthy.
    pub const READY: &str = "Ready";
    /// Every manifest of a Bundle is a template, or a KindRule is in force.
    pub const ACCEPTED: &str = "Accepted";
    /// Nothing is being written to a member, or will be.
    pub const SUSPENDED: &str = "Suspended";
    /// An object refers to something that the host does not have.
    pub const DEPENDENCIES_MISSING: &str = "DependenciesMissing";
    /// A Placement names a cluster that is not a member.
    pub const CLUSTERS_MISSING: &str = "ClustersMissing";
    /// A Placement or an Override names a stage, an object, a member or an image that matches nothing.
    pub const UNMATCHED: &str = "Unmatched";
    /// The host's own controllers run a selected workload too.
    pub const HOST_RUNS_WORKLOADS: &str = "HostRunsWorkloads";
    /// A member's credential runs out soon.
    pub const CREDENTIAL_EXPIRING: &str = "CredentialExpiring";
    /// A member's pods may have the addresses of another member's.
    pub const POD_RANGES_OVERLAP: &str = "PodRangesOverlap";
    /// Some of the DNS records that a route asks for are not published.
    pub const DNS_FAILED: &str = "DNSFailed";

    pub fn new(kind: &str, holds: bool, reason: &str, message: impl Into<String>, generation: i64, now: Time) -> Self {
        Self {
            kind: kind.to_owned(),
            status: if holds { ConditionStatus::True } else { ConditionStatus::False },
            reason: reason.to_owned(),
            message: message.into(),
            observed_generation: generation,
            last_transition_time: now.to_second(),
        }
    }

    pub fn holds(&self) -> bool {
        self.status == ConditionStatus::True
    }
}

/// At most one condition of each type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(Condition::holds)
    }

    /// Replaces the condition of that type. The transition time moves only if the status does.
    pub fn set(&mut self, mut new: Condition) {
        match self.0.iter_mut().find(|old| old.kind == new.kind) {
            Some(old) => {
                if old.status == new.status {
                    new.last_transition_time = old.last_transition_time;
                }
                *old = new;
            }
            None => self.0.push(new),
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |seconds| Time::default().after(Duration::from_secs(seconds));
        let mut conditions = Conditions::default();
        conditions.set(Condition::new("Ready", false, "A", "", 1, at(1)));
        conditions.set(Condition::new("Ready", false, "B", "", 2, at(2)));
        assert_eq!(conditions.0, [Condition::new("Ready", false, "B", "", 2, at(1))]);
        conditions.set(Condition::new("Ready", true, "C", "", 2, at(3)));
        assert_eq!(conditions.0, [Condition::new("Ready", true, "C", "", 2, at(3))]);
    }
}
