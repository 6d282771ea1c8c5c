//! Which nodes a pod may run on: node name, node selector, required node affinity and tolerations.

use muster_api::{TaintEffect, Toleration, TolerationOperator};
use serde::Deserialize;
use serde_json::Value;

use super::node::{Labels, Node};
use crate::json::{items, text};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    /// `None` stands for the node's name, the only field that `matchFields` takes.
    label: Option<Box<str>>,
    operator: Box<str>,
    values: Box<[Box<str>]>,
}

impl Requirement {
    fn of_term(term: &Value) -> Box<[Self]> {
        let read = |label, requirement: &Value| Self {
            label,
            operator: text(&requirement["operator"]).into(),
            values: items(&requirement["values"]).iter().map(|it| text(it).into()).collect(),
        };
        let labels = items(&term["matchExpressions"]).iter().map(|one| read(Some(text(&one["key"]).into()), one));
        labels.chain(items(&term["matchFields"]).iter().map(|one| read(None, one))).collect()
    }

    fn holds(&self, node: &Node) -> bool {
        let actual = self.label.as_ref().map_or(Some(&*node.name), |key| node.labels.get(key));
        let listed = || self.values.iter().any(|value| Some(&**value) == actual);
        let numbers = || Some((actual?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match &*self.operator {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => actual.is_some(),
            "DoesNotExist" => actual.is_none(),
            "Gt" => numbers().is_some_and(|(actual, bound)| actual > bound),
            "Lt" => numbers().is_some_and(|(actual, bound)| actual < bound),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct NodeFilter {
    /// Empty for any node.
    name: Box<str>,
    selector: Vec<(Box<str>, Box<str>)>,
    /// One term must hold in full. An empty term holds nowhere.
    affinity: Option<Box<[Box<[Requirement]>]>>,
    tolerations: Vec<Toleration>,
}

impl NodeFilter {
    pub fn read(pod_spec: &Value) -> Self {
        let required = &pod_spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let terms = || items(&required["nodeSelectorTerms"]).iter().map(Requirement::of_term).collect();
        Self {
            name: text(&pod_spec["nodeName"]).into(),
            selector: Labels::read(&pod_spec["nodeSelector"]).0.into(),
            affinity: required.is_object().then(terms),
            tolerations: items(&pod_spec["tolerations"]).iter().filter_map(toleration).collect(),
        }
    }

    /// Tolerates the `NoSchedule` taints with this key.
    pub fn tolerate(&mut self, key: &str) {
        let (operator, effect) = (TolerationOperator::Exists, Some(TaintEffect::NoSchedule));
        self.tolerations.push(Toleration { key: Some(key.into()), operator, value: String::new(), effect });
    }

    /// Adds the other's node selector and tolerations.
    pub fn merge(&mut self, other: &Self) {
        self.selector.extend_from_slice(&other.selector);
        self.tolerations.extend_from_slice(&other.tolerations);
    }

    pub fn admits(&self, node: &Node) -> bool {
        let holds = |term: &[Requirement]| !term.is_empty() && term.iter().all(|requirement| requirement.holds(node));
        (self.name.is_empty() || self.name == node.name)
            && self.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| holds(term)))
            && node.taints.iter().all(|taint| self.tolerations.iter().any(|toleration| toleration.tolerates(taint)))
    }
}

/// `None` for one of `PreferNoSchedule`, which keeps no pod away. An empty key or effect stands for any.
fn toleration(given: &Value) -> Option<Toleration> {
    let (key, effect) = (text(&given["key"]), &given["effect"]);
    Some(Toleration {
        key: (!key.is_empty()).then(|| key.into()),
        operator: TolerationOperator::deserialize(&given["operator"]).unwrap_or_default(),
        value: text(&given["value"]).into(),
        effect: if text(effect).is_empty() { None } else { Some(TaintEffect::deserialize(effect).ok()?) },
    })
}
