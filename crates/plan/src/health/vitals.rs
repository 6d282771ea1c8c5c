//! What is kept of a copy's health.

use std::fmt;

use serde_json::Value;

/// Stands between what a copy's status says and what its pods say.
pub(super) const SEPARATOR: &str = "; cause: ";

/// How far a copy has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Health {
    /// It is as its spec says, or its kind has no notion of health.
    Ready,
    /// It ran to a successful end.
    Completed,
    /// It is not ready yet, and may become so unaided.
    Progressing,
    /// Its controller has given up.
    Failed,
    /// Its kind's rule cannot tell.
    Unknown,
}

impl Health {
    /// `Completed` counts as ready.
    pub fn is_ready(self) -> bool {
        matches!(self, Self::Ready | Self::Completed)
    }
}

/// What is kept in memory of a copy's status. A ready workload allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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

/// A kind's own reading of a copy's status.
#[derive(Debug, PartialEq)]
pub(crate) enum Judgement {
    Ready,
    Completed,
    Unobserved,
    Progressing(String),
    Failed(String),
    Unknown(String),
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
pub(crate) fn is_observed(object: &Value) -> bool {
    let observed = generation(&object["status"]["observedGeneration"]);
    observed.is_some() && observed >= generation(&object["metadata"]["generation"])
}

/// Whether a copy's message names trouble with its pods.
pub fn has_cause(message: &str) -> bool {
    message.contains(SEPARATOR)
}

/// `message`, with this cause in place of any that it has.
pub fn with_cause(message: &str, cause: &impl fmt::Display) -> String {
    format!("{}{SEPARATOR}{cause}", message.split_once(SEPARATOR).map_or(message, |(own, _)| own))
}
