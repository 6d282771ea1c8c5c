use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MemberName;

pub type Labels = BTreeMap<String, String>;

/// Matches labels as a Kubernetes label selector does. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Each of these labels must have this value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    /// Each of these requirements must hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
}]))]
pub struct Requirement {
    /// The label's key.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// How the label relates to the values.
    pub operator: Operator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(labels.get(&requirement.key)))
    }
}

impl Requirement {
    fn holds(&self, value: Option<&String>) -> bool {
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterSet {
    /// Only these members. An empty list means none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub names: Option<Vec<MemberName>>,
    /// Only members with these labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

impl ClusterSet {
    pub fn contains(&self, member: &MemberName, labels: &Labels) -> bool {
        self.names(member) && self.selects(labels)
    }

    pub fn names(&self, member: &MemberName) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(member))
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_operator_matches_as_in_kubernetes() {
        let labels = Labels::from([("env".into(), "prod".into())]);
        for (key, operator, values, expected) in [
            ("env", "In", vec!["prod", "dev"], true),
            ("env", "In", vec!["dev"], false),
            ("env", "NotIn", vec!["prod"], false),
            ("zone", "NotIn", vec!["a"], true),
            ("env", "Exists", vec![], true),
            ("env", "DoesNotExist", vec![], false),
            ("zone", "DoesNotExist", vec![], true),
        ] {
            let selector = json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
            let selector: LabelSelector = serde_json::from_value(selector).unwrap();
            assert_eq!(selector.matches(&labels), expected, "{key} {operator} {values:?}");
        }
        assert!(LabelSelector::default().matches(&labels));
    }
}
