//! Fuzz tests of discovery documents, and of the kinds that users type.

use serde_json::{Value, json};

use super::*;

fn aggregated() -> Value {
    let resource = json!({"resource": "deployments", "singularResource": "deployment", "shortNames": ["deploy"],
        "responseKind": {"kind": "Deployment"}, "scope": "Namespaced", "verbs": ["list"],
        "subresources": [{"subresource": "scale"}]});
    let versions = json!([{"version": "v1", "resources": [resource]}, {"version": "v2", "freshness": "Stale"}]);
    json!({"kind": "APIGroupDiscoveryList", "items": [{"metadata": {"name": "apps"}, "versions": versions}]})
}

#[test]
fn discovery_lists_only_what_it_can_find_again() {
    let listed = json!({"kind": "APIResourceList", "resources": [
        {"name": "pods", "singularName": "pod", "kind": "Pod", "namespaced": true, "verbs": ["list"]},
        {"name": "pods/status", "kind": "Pod"},
    ]});
    muster_fuzz::json(&[aggregated(), listed], |document| {
        let body = document.to_string().into_bytes();
        let read = wire::aggregated(&body).or_else(|_| wire::resource_list("", "v1", &body).map(|it| vec![it]));
        let Ok(discovery) = read.map(|versions| Discovery { versions }) else { return false };
        for resource in discovery.resources() {
            assert_ne!(discovery.preferred(&resource.group, &resource.kind), Served::No);
            // Whatever the server calls things, a path has its segments and no query.
            let path = resource.object("shop", "web");
            let segments = 4 + usize::from(!resource.group.is_empty()) + 2 * usize::from(resource.namespaced);
            assert!(path.matches('/').count() == segments && !path.contains(['?', '#']), "{path}");
        }
        true
    });
}

#[test]
fn a_typed_kind_finds_only_what_it_names() {
    let discovery = Discovery { versions: wire::aggregated(aggregated().to_string().as_bytes()).unwrap() };
    muster_fuzz::text(&["deploy", "Deployment", "deployments.apps", "deployments.v1.apps"], |typed| {
        assert!(discovery.suggest(typed).is_none() || typed.len() >= 3);
        let (name, is_found) = (typed.split('.').next().unwrap().to_lowercase(), discovery.lookup(typed).is_some());
        assert!(!is_found || ["deploy", "deployment", "deployments"].contains(&&*name));
        is_found
    });
}
