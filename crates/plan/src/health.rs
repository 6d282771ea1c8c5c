//! What a copy's own status says about it.

pub mod cause;
pub(crate) mod condition;
mod convention;
mod summary;
#[cfg(test)]
mod tests;
pub(crate) mod workload;

use serde_json::Value;

use self::condition::Conditions;
pub use self::summary::is_built_in;

/// The most characters in [`Vitals::message`].
const LONGEST_MESSAGE: usize = 240;

/// How far a copy has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It is as its spec says, or its kind has no notion of health.
    Ready,
    /// It ran to a successful end.
    Completed,
    /// It is not ready yet, and may become so unaided.
    Progressing,
    /// Its controller has given up.
    Failed,
}

impl Health {
    /// `Completed` counts as ready.
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready | Self::Completed)
    }
}

/// What is kept in memory of a copy's status. A ready workload allocates nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Vitals {
    /// Never ready or failed on the strength of an earlier generation's status.
    pub health: Health,
    /// Why it is not ready, as one short printable line. Empty when it is ready.
    pub message: Box<str>,
    /// Whether its controller has seen this generation. True where the kind does not say.
    pub observed: bool,
    /// The counts of a workload that keeps pods running; a Job has none.
    pub replicas: Option<Replicas>,
    /// Whether a quota or the like refuses its pods.
    pub refused: bool,
    /// As much of its status, in JSON, as the template's status needs beyond the counts. At most 8 KiB.
    pub status: Option<Box<str>>,
}

/// A workload's pods in one member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replicas {
    /// What the live spec asks for, whoever set it. For a DaemonSet, the nodes that should run it.
    pub desired: u32,
    /// Pods that exist.
    pub current: u32,
    /// Pods that are ready.
    pub ready: u32,
    /// Pods that have been ready for `minReadySeconds`.
    pub available: u32,
    /// Pods of the latest revision that the controller has observed.
    pub updated: u32,
}

impl Replicas {
    /// Whether a pod of the latest revision is certainly ready. Under `OnDelete` or a partition, the old ones may be all.
    pub fn has_ready_update(self) -> bool {
        self.desired > 0 && self.ready > self.current.saturating_sub(self.updated)
    }
}

/// A custom kind's scale subresource, as JSON pointers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScalePaths {
    /// Such as `/spec/replicas`.
    pub spec_replicas: String,
    /// Such as `/status/replicas`.
    pub status_replicas: String,
}

/// Reads a copy as its member returned it. Fields of an unexpected type count as absent.
pub fn judge(group: &str, kind: &str, object: &Value, scale: Option<&ScalePaths>) -> Vitals {
    let (mut verdict, replicas) = match (group, kind) {
        ("apps", "Deployment") => workload::deployment(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workload::replica_set(object),
        ("apps", "StatefulSet") => workload::stateful_set(object),
        ("apps", "DaemonSet") => workload::daemon_set(object),
        ("batch", "Job") => (workload::job(object), None),
        ("", "Pod") => (workload::pod(object), None),
        ("", "PersistentVolumeClaim") => (convention::claim(object), None),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => (convention::definition(object), None),
        ("autoscaling", "HorizontalPodAutoscaler") => (convention::autoscaler(object), None),
        ("policy", "PodDisruptionBudget") => (convention::budget(object), None),
        // Whether these ever get an address depends on add-ons that a member need not have.
        ("", "Service") | ("networking.k8s.io", "Ingress") => (Verdict::Ready, None),
        _ => convention::any(object, scale),
    };
    let observed = verdict != Verdict::Unobserved;
    if object["metadata"]["deletionTimestamp"].is_string() && matches!(verdict, Verdict::Ready) {
        verdict = Verdict::Progressing("it is being deleted".into());
    }
    let refusal = Conditions::of(object).with("ReplicaFailure", "True");
    if let (Some(refusal), Verdict::Progressing(message) | Verdict::Failed(message)) = (refusal, &mut verdict) {
        *message = cause::with_cause(message, &refusal.explain());
    }
    let (health, message) = match &verdict {
        Verdict::Ready => (Health::Ready, ""),
        Verdict::Completed => (Health::Completed, ""),
        Verdict::Unobserved => (Health::Progressing, "its controller has not seen this generation yet"),
        Verdict::Progressing(message) => (Health::Progressing, message.as_str()),
        Verdict::Failed(message) => (Health::Failed, message.as_str()),
    };
    Vitals {
        health,
        message: message.chars().take(LONGEST_MESSAGE).map(|c| if c.is_control() { ' ' } else { c }).collect(),
        observed,
        replicas,
        refused: refusal.is_some(),
        status: summary::summarise(group, kind, &object["status"]),
    }
}

#[derive(PartialEq)]
enum Verdict {
    Ready,
    Completed,
    Unobserved,
    Progressing(String),
    Failed(String),
}

/// A count as Kubernetes holds them: absent means zero, and none exceeds `i32::MAX`.
pub(crate) fn count(value: &Value) -> u32 {
    value.as_u64().map_or(0, |count| count.min(i32::MAX as u64) as u32)
}

/// A generation. Some controllers write theirs as a string.
pub(crate) fn generation(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// Whether `status.observedGeneration` has caught up, for kinds whose controller always writes it.
fn is_observed(object: &Value) -> bool {
    let observed = generation(&object["status"]["observedGeneration"]);
    observed.is_some() && observed >= generation(&object["metadata"]["generation"])
}
