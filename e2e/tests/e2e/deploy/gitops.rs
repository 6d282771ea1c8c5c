//! Flux's health checks, evaluated on the statuses that muster writes.

use kube_cel::cel::{self, Context, Program};
use muster_e2e::*;
use muster_plan::json::{items, text};

use crate::manifests::*;

/// Flux tries `failed` before `current`, and goes on waiting while one cannot be evaluated.
fn health(object: &Value) -> &'static str {
    let patch: Value = serde_saphyr::from_str(include_str!("../../../../deploy/gitops/flux.yaml")).unwrap();
    let is_for_it = |check: &&Value| ["apiVersion", "kind"].iter().all(|field| check[field] == object[field]);
    let check = items(&patch["spec"]["healthCheckExprs"]).iter().find(is_for_it).unwrap();
    let mut context = Context::default();
    for (field, value) in object.as_object().unwrap() {
        context.add_variable(field, value).unwrap();
    }
    let holds =
        |name: &&str| Program::compile(text(&check[name])).unwrap().execute(&context) == Ok(cel::Value::Bool(true));
    ["failed", "current"].into_iter().find(holds).unwrap_or("waiting")
}

#[test]
fn the_health_checks_tell_ready_from_failed_and_from_not_yet_reported() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let wait = |kind, name, expected: &str| wait_for(|| health(&hub.get(kind, name).unwrap()), expected);
    let overriding = |kind: &str| {
        let rules = "[{patch: {metadata: {labels: {site: a}}}}]";
        let spec = format!("{{resources: [{{apiVersion: apps/v1, kind: {kind}}}], rules: {rules}}}");
        format!("{{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {{name: site}}, spec: {spec}}}")
    };
    a.set_readiness(Readiness::Never);
    hub.apply(&bundle("web", &[&deployment_with("web", 1, "")]));
    hub.apply(&overriding("Deployment"));
    assert_eq!(health(&hub.apply(&wildcard_placement("all", ""))), "waiting");
    for (kind, name) in [("MemberCluster", "a"), ("Bundle", "web"), ("Override", "site")] {
        wait(kind, name, "current");
    }
    hub.wait_for_condition("Placement", "all", "Ready", "False");
    wait("Placement", "all", "waiting");
    a.set_readiness(Readiness::AtOnce);
    wait("Placement", "all", "current");

    // What an apply returns still has the status of the generation before.
    assert_eq!(health(&hub.apply(&placement_of("all", "{apiVersion: apps/v1, kind: Deploymnet}", ""))), "waiting");
    hub.apply(&overriding("Deploymnet"));
    hub.apply(&bundle("web", &["{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: other}}"]));
    for (kind, name) in [("Placement", "all"), ("Bundle", "web"), ("Override", "site")] {
        wait(kind, name, "failed");
    }
}
