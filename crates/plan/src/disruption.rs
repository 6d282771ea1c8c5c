//! What a PodDisruptionBudget asks of a member that runs only some of the pods that it selects.
//!
//! The pods that must stay are scaled by the member's share and rounded down, so a budget that would allow an eviction
//! in one cluster allows one in every member.

use std::sync::Arc;

use muster_api::Propagation;
use serde_json::Value;

use crate::json::{number, text};

/// A member's part of the pods that a budget selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodShare {
    pub here: u32,
    /// Those that one cluster would run.
    pub total: u32,
}

/// The one field of a budget's spec that limits evictions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Allowance {
    MinAvailable(u32),
    MaxUnavailable(Value),
}

impl PodShare {
    pub fn of(workloads: &[Arc<Propagation>], member: &str) -> Self {
        let mut share = Self { here: 0, total: 0 };
        for (spec, replicas) in workloads.iter().filter_map(|it| Some((&it.spec, it.spec.replicas?))) {
            let usual = if replicas.divided { 0 } else { replicas.total };
            let here = spec.cluster(member).map_or(0, |entry| entry.replicas.unwrap_or(usual));
            share = Self { here: share.here.saturating_add(here), total: share.total.saturating_add(replicas.total) };
        }
        share
    }

    /// The member's part of the budget with this spec. `None` if the spec is right as it is.
    pub(crate) fn scale(self, spec: &Value) -> Option<Allowance> {
        let total = Some(u64::from(self.total)).filter(|total| *total > 0)?;
        let here = u64::from(self.here).min(total);
        if let Some(min) = number(&spec["minAvailable"]) {
            return Some(Allowance::MinAvailable((u64::from(min) * here / total) as u32));
        }
        if let Some(max) = number(&spec["maxUnavailable"]) {
            let part = (u64::from(max) * here).div_ceil(total).max(max.min(1).into());
            return Some(Allowance::MaxUnavailable(part.into()));
        }
        // Kubernetes rounds either percentage up, so that 75% of 2 pods is both. The other field rounds the other way,
        // and unlike a number it follows an autoscaler.
        let percent: u64 = text(&spec["minAvailable"]).strip_suffix('%')?.parse().ok().filter(|it| *it <= 100)?;
        let allows_one = (percent * total).div_ceil(100) < total;
        allows_one.then(|| Allowance::MaxUnavailable(format!("{}%", 100 - percent).into()))
    }
}
