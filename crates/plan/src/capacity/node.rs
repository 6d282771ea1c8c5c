//! What is kept in memory of a Node.

use muster_api::{Taint, TaintEffect};
use serde_json::Value;

use super::requests::Requests;
use crate::{
    health::condition,
    json::{items, text},
};

/// What scheduling needs to know of a node. A heartbeat leaves it equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub(super) name: Box<str>,
    pub(super) allocatable: Requests,
    pub(super) labels: Labels,
    pub(super) taints: Box<[Taint]>,
    pub(super) ready: bool,
}

impl Node {
    pub fn read(node: &Value) -> Node {
        Node {
            name: text(&node["metadata"]["name"]).into(),
            allocatable: Requests::read(&node["status"]["allocatable"]),
            labels: Labels::read(&node["metadata"]["labels"]),
            taints: taints(&node["spec"]),
            ready: condition::holds(node, "Ready"),
        }
    }
}

/// Keys and values, sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Labels(pub Box<[(Box<str>, Box<str>)]>);

impl Labels {
    pub fn read(labels: &Value) -> Self {
        let pairs = labels.as_object().into_iter().flatten();
        let mut pairs: Box<[(Box<str>, _)]> =
            pairs.map(|(key, value)| (key.as_str().into(), text(value).into())).collect();
        pairs.sort_unstable();
        Self(pairs)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.binary_search_by(|(other, _)| (**other).cmp(key)).ok().map(|index| &*self.0[index].1)
    }
}

/// Those that keep new pods away.
fn taints(spec: &Value) -> Box<[Taint]> {
    let taint = |key: &str, value: &str, effect: &str| {
        let effect = if effect == "NoExecute" { TaintEffect::NoExecute } else { TaintEffect::NoSchedule };
        Taint { key: key.into(), value: value.into(), effect }
    };
    // The scheduler treats a cordon as this taint, whether or not a controller has added it yet.
    let cordon = (spec["unschedulable"] == true).then(|| taint("node.kubernetes.io/unschedulable", "", "NoSchedule"));
    let given = items(&spec["taints"]).iter().filter(|it| it["effect"] != "PreferNoSchedule");
    given.map(|it| taint(text(&it["key"]), text(&it["value"]), text(&it["effect"]))).chain(cordon).collect()
}
