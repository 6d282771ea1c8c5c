//! How many more pods a ResourceQuota admits.

use serde_json::Value;

use super::PodShape;
use crate::quantity;

/// What is left of each of a quota's amounts. A quota with scopes counts for nothing: its refusals come as feedback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota(Box<[(Box<str>, u64)]>);

impl Quota {
    pub fn read(quota: &Value) -> Self {
        let (spec, status) = (&quota["spec"], &quota["status"]);
        let scoped = spec.get("scopes").or(spec.get("scopeSelector")).is_some();
        let hard = status["hard"].as_object().filter(|_| !scoped).into_iter().flatten();
        let left = hard.filter_map(|(name, hard)| {
            let amount = if name.ends_with("cpu") { quantity::thousandths } else { quantity::units };
            Some((name.as_str().into(), amount(hard)?.saturating_sub(amount(&status["used"][name]).unwrap_or(0))))
        });
        Self(left.collect())
    }

    /// `None` if it does not bound such pods.
    pub fn room(&self, shape: &PodShape) -> Option<u32> {
        let times = self.0.iter().filter_map(|(name, left)| {
            let requested = name.strip_prefix("requests.").or(name.strip_prefix("count/")).unwrap_or(name);
            let each = match name.strip_prefix("limits.") {
                Some(resource) => shape.limits.get(resource),
                None => shape.requests.get(requested),
            };
            left.checked_div(each)
        });
        times.min().map(|times| times.try_into().unwrap_or(u32::MAX))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn room(spec: Value, hard: Value, used: Value) -> Option<u32> {
        let pod = json!({"containers": [{"resources": {"requests": {"cpu": "250m"}, "limits": {"memory": "1Gi"}}}]});
        Quota::read(&json!({"spec": spec, "status": {"hard": hard, "used": used}})).room(&PodShape::read(&pod))
    }

    #[test]
    fn the_scarcest_amount_decides() {
        assert_eq!(room(json!({}), json!({"pods": "10"}), json!({"pods": "4"})), Some(6));
        assert_eq!(
            room(json!({}), json!({"count/pods": "10", "requests.cpu": "2"}), json!({"requests.cpu": "1"})),
            Some(4)
        );
        assert_eq!(room(json!({}), json!({"limits.memory": "3Gi"}), json!({"limits.memory": "4Gi"})), Some(0));
    }

    #[test]
    fn a_quota_on_something_else_or_with_scopes_is_no_bound() {
        assert_eq!(room(json!({}), json!({"secrets": "0", "limits.cpu": "0"}), json!({})), None);
        assert_eq!(room(json!({"scopes": ["Terminating"]}), json!({"pods": "0"}), json!({})), None);
    }
}
