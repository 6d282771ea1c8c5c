//! The kinds that keep pods running.

use serde_json::Value;

use super::rules::{Diagnosed, KindRules, Sizing, WORKLOAD, made_by_kubernetes};
use crate::{
    fleet_status::{stand_in, workload as status},
    health::workload as health,
    json::{cut_untouched, number, text},
};

const ROLLING: KindRules = KindRules { restarts, settle, diagnosed: Diagnosed::ByPodsAndEvents, ..WORKLOAD };

pub const DEPLOYMENT: KindRules = KindRules {
    sizing: Sizing::Replicas,
    fails_over: true,
    health: Some(health::deployment),
    diagnosed: Diagnosed::ByPods,
    hub_status: |fleet| Some(status::deployment(fleet)),
    ..ROLLING
};

pub const REPLICATION_CONTROLLER: KindRules = KindRules {
    sizing: Sizing::Replicas,
    health: Some(health::replica_set),
    hub_status: |fleet| Some(status::replica_set(fleet)),
    ..WORKLOAD
};

pub const REPLICA_SET: KindRules = KindRules {
    generated: |set| if stand_in::is_one(set) { Some("muster made it for Helm") } else { made_by_kubernetes(set) },
    fails_over: true,
    diagnosed: Diagnosed::ByPods,
    ..REPLICATION_CONTROLLER
};

pub const STATEFUL_SET: KindRules = KindRules {
    sizing: Sizing::Ordinals,
    health: Some(health::stateful_set),
    hub_status: |fleet| Some(status::stateful_set(fleet)),
    ..ROLLING
};

pub const DAEMON_SET: KindRules =
    KindRules { health: Some(health::daemon_set), hub_status: |fleet| Some(status::daemon_set(fleet)), ..ROLLING };

fn restarts(before: &Value, after: &Value) -> bool {
    let (old, new) = (&before["spec"], &after["spec"]);
    let rolls = new["paused"] != true && new["updateStrategy"]["type"] != "OnDelete";
    rolls && old["template"] != new["template"] && [old, new].iter().all(|it| number(&it["replicas"]) != Some(0))
}

fn settle(before: &Value, after: &mut Value) {
    for strategy in ["strategy", "updateStrategy"] {
        if matches!(text(&after["spec"][strategy]["type"]), "Recreate" | "OnDelete") {
            cut_untouched(before, after, &format!("/spec/{strategy}/rollingUpdate"));
        }
    }
}
