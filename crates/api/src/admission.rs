//! The admission policies by which the host refuses a Bundle, Override or Placement that would do in a member what
//! its author may not do in the host.
//!
//! A policy works out the *rights* that an object needs, as `verb resource.group name`, and asks the host's authorizer
//! for each. [`needs`] says which those are, and [`policy`] how they are asked for.

mod names;
mod needs;
mod policy;

use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use serde_json::{Value, json};

pub use self::policy::MOST_RIGHTS;

/// The label on each policy and binding.
pub const LABEL: &str = "muster.dev/admission";

/// The name of each policy, which is also that of its binding.
pub const NAMES: [&str; 8] = [
    "bundles.muster.dev",
    "bundle-removals.muster.dev",
    "bundle-roles.muster.dev",
    "overrides.muster.dev",
    "placements.muster.dev",
    "cluster-kinds.muster.dev",
    "requests.muster.dev",
    "rollout-actions.muster.dev",
];

/// Each policy and then its binding, as `muster run` installs them.
pub fn manifests() -> Vec<Value> {
    let specs = [
        needs::bundles().spec(),
        needs::bundle_removals().spec(),
        needs::bundle_roles().spec(),
        needs::overrides().spec(),
        needs::placements().spec(),
        policy::operators_only(),
        names::requests(),
        names::rollout_actions(),
    ];
    let both = NAMES.into_iter().zip(specs).flat_map(|(name, spec)| {
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [manifest::<ValidatingAdmissionPolicy>(name, spec), manifest::<ValidatingAdmissionPolicyBinding>(name, binding)]
    });
    both.collect()
}

fn manifest<K: k8s_openapi::Resource>(name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "labels": {LABEL: "true"}});
    json!({"apiVersion": K::API_VERSION, "kind": K::KIND, "metadata": metadata, "spec": spec})
}

/// Whether a policy or a binding in the host refuses anything. Its other fields are not compared, since a later release
/// or a cloud's own admission may have changed them.
pub fn is_enforcing(object: &Value) -> bool {
    let spec = &object["spec"];
    match spec["validationActions"].as_array() {
        Some(actions) => actions.contains(&json!("Deny")) && spec["policyName"] == object["metadata"]["name"],
        None => spec["failurePolicy"] == "Fail",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_that_ignores_errors_and_a_binding_that_only_warns_enforce_nothing() {
        let all = manifests();
        assert!(all.iter().all(is_enforcing));
        for (index, field, value) in [
            (0, "failurePolicy", json!("Ignore")),
            (1, "validationActions", json!(["Warn"])),
            (1, "policyName", json!("x")),
        ] {
            let mut weakened = all[index].clone();
            weakened["spec"][field] = value;
            assert!(!is_enforcing(&weakened), "{field}");
        }
    }
}
