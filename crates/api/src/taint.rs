use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Keeps objects away from a member unless their Placement tolerates it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Taint {
    /// The taint's key, which a toleration must name.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// The taint's value, which a toleration with the Equal operator must also give.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// NoSchedule keeps new objects away. NoExecute also moves away the workloads whose replicas are divided, or whose
    /// members were picked by `clusters.count`.
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    NoExecute,
}

/// Lets a Placement use members that carry a matching taint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.operator) && self.operator == 'Exists' ? !has(self.value) : has(self.key)",
    "message": "Equal needs a key; Exists takes no value",
}]))]
pub struct Toleration {
    /// The taint's key. Absent, with Exists, means every key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Equal (the default) compares values; Exists takes any value.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub operator: TolerationOperator,
    /// The taint's value, for Equal.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// The taint's effect. Absent means both effects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<TaintEffect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.operator == TolerationOperator::Exists || self.value == taint.value)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{:?}", self.key, self.effect),
            value => write!(f, "{}={value}:{:?}", self.key, self.effect),
        }
    }
}

impl FromStr for Taint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("{text:?} is not a taint: write KEY[=VALUE]:NoSchedule or KEY[=VALUE]:NoExecute");
        let (pair, effect) = match text.rsplit_once(':') {
            Some((pair, "NoSchedule")) => (pair, TaintEffect::NoSchedule),
            Some((pair, "NoExecute")) => (pair, TaintEffect::NoExecute),
            _ => return Err(wrong()),
        };
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if key.is_empty() {
            return Err(wrong());
        }
        Ok(Self { key: key.to_owned(), value: value.to_owned(), effect })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_toleration_must_match_in_all_that_it_gives() {
        let taint: Taint = "gpu=a100:NoExecute".parse().unwrap();
        for (toleration, expected) in [
            (json!({"key": "gpu", "value": "a100"}), true),
            (json!({"key": "gpu"}), false),
            (json!({"key": "gpu", "operator": "Exists"}), true),
            (json!({"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}), false),
            (json!({"key": "tpu", "operator": "Exists"}), false),
            (json!({"operator": "Exists"}), true),
        ] {
            let parsed: Toleration = serde_json::from_value(toleration.clone()).unwrap();
            assert_eq!(parsed.tolerates(&taint), expected, "{toleration}");
        }
    }

    #[test]
    fn taints_are_written_as_for_kubectl() {
        for text in ["maintenance:NoSchedule", "gpu=a100:NoExecute"] {
            assert_eq!(text.parse::<Taint>().unwrap().to_string(), text);
        }
        for text in ["maintenance", "a:PreferNoSchedule", "=x:NoExecute"] {
            assert!(text.parse::<Taint>().is_err(), "{text}");
        }
    }
}
