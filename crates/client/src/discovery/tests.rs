use serde_json::{Value, json};

use super::*;

fn kind(kind: &str, short_names: &[&str]) -> Value {
    let singular = kind.to_lowercase();
    json!({"resource": format!("{singular}s"), "singularResource": singular, "responseKind": {"kind": kind},
        "scope": "Namespaced", "shortNames": short_names})
}

fn discovery(metrics: Value) -> Discovery {
    let group = |name: &str, versions: Value| json!({"metadata": {"name": name}, "versions": versions});
    let body = json!({"kind": "APIGroupDiscoveryList", "items": [
        group("", json!([{"version": "v1", "resources": [kind("Pod", &["po"]), kind("Event", &["widget"])]}])),
        group("apps", json!([{"version": "v1", "resources": [kind("Deployment", &["deploy"])]}])),
        group("example.dev", json!([
            {"version": "v2", "resources": [kind("Widget", &[]), kind("Event", &[]), {"resource": "bare"}]},
            {"version": "v1", "resources": [kind("Widget", &[]), kind("Gadget", &[])]},
        ])),
        group("metrics.k8s.io", json!([metrics])),
    ]});
    Discovery { versions: wire::aggregated(body.to_string().as_bytes()).unwrap() }
}

fn healthy() -> Discovery {
    discovery(json!({"version": "v1", "freshness": "Current", "resources": [kind("Sample", &[])]}))
}

fn with_stale_metrics() -> Discovery {
    discovery(json!({"version": "v1", "freshness": "Stale"}))
}

fn name(resource: Option<Arc<ApiResource>>) -> String {
    resource.map(|found| format!("{} {}", found.api_version(), found.kind)).unwrap_or_default()
}

#[test]
fn each_kind_is_preferred_at_the_best_version_that_has_it() {
    let known = healthy();
    assert_eq!(known.preferred("example.dev", "Widget"), known.exact("example.dev/v2", "Widget"));
    assert!(matches!(known.preferred("example.dev", "Gadget"), Served::Yes(found) if found.version == "v1"));
    assert_eq!(known.exact("example.dev/v2", "Gadget"), Served::No);
    let example = known.resources().filter(|found| found.group == "example.dev");
    let names: Vec<_> = example.map(|found| name(Some(found.clone()))).collect();
    assert_eq!(names, ["example.dev/v2 Event", "example.dev/v2 Widget", "example.dev/v1 Gadget"]);
}

#[test]
fn a_stale_group_is_unknown_until_an_older_answer_fills_it_in() {
    let stale = with_stale_metrics();
    assert!(matches!(stale.preferred("metrics.k8s.io", "Sample"), Served::Unknown(_)));
    assert!(matches!(stale.exact("metrics.k8s.io/v1", "Sample"), Served::Unknown(_)));
    assert_eq!(stale.stale().collect::<Vec<_>>(), ["metrics.k8s.io/v1"]);
    assert_eq!(stale.clone().keep_known(&stale), stale);
    assert_eq!(stale.keep_known(&healthy()), healthy());
}

#[test]
fn a_kind_that_a_healthy_group_dropped_is_not_kept() {
    let emptied = discovery(json!({"version": "v1", "freshness": "Current"})).keep_known(&healthy());
    assert_eq!(emptied.preferred("metrics.k8s.io", "Sample"), Served::No);
}

#[test]
fn kinds_are_looked_up_as_kubectl_does() {
    let known = healthy();
    for typed in ["deploy", "deployments", "Deployment", "deployments.apps", "deploy.apps", "deployment.v1.apps"] {
        assert_eq!(name(known.lookup(typed)), "apps/v1 Deployment", "{typed}");
    }
    assert_eq!(name(known.lookup("events")), "v1 Event");
    assert_eq!(name(known.lookup("events.example")), "example.dev/v2 Event");
    assert_eq!(name(known.lookup("widget")), "example.dev/v2 Widget", "a real name beats a short one");
    assert_eq!(name(known.lookup("widgets.v1.example.dev")), "example.dev/v1 Widget");
    assert_eq!(known.lookup("deployments.batch"), None);
}

#[test]
fn a_slip_gets_a_suggestion_and_another_word_does_not() {
    let known = healthy();
    for typed in ["Deployment", "Deploymnet", "deploymnt", "Deployments"] {
        assert_eq!(name(known.suggest(typed)), "apps/v1 Deployment", "{typed}");
    }
    assert_eq!(name(known.suggest("Pdo")), "v1 Pod");
    assert_eq!(known.suggest("Job"), None);
    assert_eq!(known.suggest(""), None);
}

#[test]
fn a_subresource_is_not_mistaken_for_its_kind() {
    let body = json!({"kind": "APIResourceList", "resources": [
        {"name": "ingresses/status", "kind": "Ingress"},
        {"name": "ingresses", "kind": "Ingress", "namespaced": true, "verbs": ["watch"]},
    ]});
    let known = wire::resource_list("networking.k8s.io", "v1", body.to_string().as_bytes()).unwrap();
    let Served::Yes(found) = known.serves("Ingress") else { panic!("Ingress is listed") };
    assert_eq!(found.plural, "ingresses");
    assert!(found.has_subresource("status") && found.allows("watch"));
}

#[test]
fn a_reply_of_another_kind_is_an_error_and_not_an_empty_server() {
    for body in ["{}", r#"{"kind": "APIGroupList", "groups": []}"#, "<html>"] {
        assert!(wire::aggregated(body.as_bytes()).is_err(), "{body}");
        assert!(wire::resource_list("apps", "v1", body.as_bytes()).is_err(), "{body}");
    }
}
