//! What a team does not see of the ClusterPlacements and ClusterOverrides that act on its objects. Their statuses count
//! and name the objects of every namespace.

use muster_api::{Condition, Conditions, PlacementStatus, RolloutSummary};

pub const MESSAGE: &str = "an operator can see the details";

pub fn conditions(conditions: &mut Conditions) {
    conditions.0.retain(|it| [Condition::SYNCED, Condition::READY].contains(&&*it.kind));
    conditions.0.iter_mut().for_each(|it| it.message = MESSAGE.into());
}

pub fn placement(status: &mut PlacementStatus) {
    let PlacementStatus { observed_generation, conditions: mut own, rollout, .. } = std::mem::take(status);
    conditions(&mut own);
    let rollout = rollout.map(|it| RolloutSummary { changes: String::new(), message: MESSAGE.into(), ..it });
    *status = PlacementStatus { observed_generation, conditions: own, rollout, ..PlacementStatus::default() };
}
