//! The policies by which the host vouches for a user's name, where muster shows or acts on it.

use serde_json::{Value, json};

use super::policy::{constraints, may};
use crate::GROUP;

fn spec(resource: &str, operations: &[&str], rules: &[(&str, &str)]) -> Value {
    let validations =
        rules.iter().map(|(holds, why)| json!({"expression": holds, "reason": "Forbidden", "message": why}));
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": constraints(&[resource], operations),
        "validations": Vec::from_iter(validations),
    })
}

/// Whoever may patch a Placement could also delete its gates, so that is the right to steer its rollout.
pub fn requests() -> Value {
    let may_steer = may("'patch'", &format!("'{GROUP}'"), "'placements'", "object.spec.steers");
    let rules = [
        ("object.spec.user == request.userInfo.username", "spec.user must be your own name"),
        (
            &*format!("!has(object.spec.steers) || {may_steer}"),
            "steering a Placement's rollout needs the right to patch that Placement",
        ),
    ];
    spec("commandrequests", &["CREATE"], &rules)
}

/// muster itself writes other users' names, and is known by its right to write statuses, which no operator has.
/// A cluster administrator has it too, and so can restore a backup.
pub fn rollout_actions() -> Value {
    let [old, new] =
        ["oldObject", "object"].map(|it| format!("({it} != null && has({it}.spec.actions) ? {it}.spec.actions : [])"));
    let is_muster = format!("authorizer.group('{GROUP}').resource('placements').subresource('status').check('patch')");
    let holds = format!(
        "{old}.all(it, it in {new}) && {new}.all(it, it in {old} || it.by == request.userInfo.username) || \
         {is_muster}.allowed()"
    );
    spec(
        "placementrollouts",
        &["CREATE", "UPDATE"],
        &[(&holds, "you may only add to spec.actions, and only in your own name")],
    )
}
