//! Behaviour of the API server on which muster's preconditions rest. Some of it is observed rather than documented.

use http::Method;
use muster_client::{Patch, resource::ApiResource};
use muster_e2e::*;

use crate::{
    client::client,
    manifests::{WIDGET, WIDGET_DEFINITION},
    reports::assert_contains,
};

/// Runs `check` for a built-in kind and a custom one, with a function that applies `settings` with more metadata.
fn for_both_kinds(check: impl Fn(&Cluster, &str, &dyn Fn(Value, &str) -> Result<Value, RestError>)) {
    let a = Cluster::shared("a");
    a.apply(WIDGET_DEFINITION);
    a.create_namespace();
    for kind in ["v1/ConfigMap", WIDGET] {
        let (api_version, name) = kind.rsplit_once('/').unwrap();
        check(&a, kind, &|mut metadata, mode| {
            metadata["name"] = json!("settings");
            a.try_apply_json(
                &json!({"apiVersion": api_version, "kind": name, "metadata": metadata, "data": {"mode": mode}}),
            )
        });
    }
}

#[test]
fn an_apply_with_resource_version_1_only_creates() {
    for_both_kinds(|a, kind, apply| {
        apply(json!({"resourceVersion": "1"}), "first").unwrap();
        assert_eq!(apply(json!({"resourceVersion": "1"}), "second").unwrap_err().code, Some(409), "{kind}");
        assert_eq!(a.field(kind, "settings", "/data/mode"), "first");
    });
}

#[test]
fn an_apply_with_a_uid_only_updates_that_object() {
    for_both_kinds(|a, kind, apply| {
        let uid = json!({"uid": apply(json!({}), "first").unwrap()["metadata"]["uid"]});
        assert_eq!(apply(uid.clone(), "second").unwrap()["data"]["mode"], "second");

        a.delete(kind, "settings");
        assert_eq!(apply(uid.clone(), "gone").unwrap_err().code, Some(409), "{kind}");
        assert!(!a.has(kind, "settings"));

        apply(json!({}), "another").unwrap();
        assert_eq!(apply(uid, "stolen").unwrap_err().code, Some(422), "{kind}");
        assert_eq!(a.field(kind, "settings", "/data/mode"), "another");
    });
}

#[test]
fn an_apply_never_removes_a_field_that_the_same_manager_set_by_post() {
    let a = Cluster::shared("a");
    a.create_namespace();
    let settings =
        |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data});
    let collection = format!("/api/v1/namespaces/{}/configmaps?fieldManager=e2e", a.namespace());
    block_on(a.rest().send(Method::POST, &collection, &settings(json!({"posted": "1"})))).unwrap();

    a.apply_json(&settings(json!({"posted": "1", "applied": "1"})));
    assert_eq!(a.apply_json(&settings(json!({})))["data"], json!({"posted": "1"}));
}

#[test]
fn what_the_server_allocates_has_no_owner_and_what_the_user_wrote_has() {
    // Node ports are not namespaced, so an explicit one could collide on a shared cluster.
    let hub = Cluster::exclusive("hub", Flavour::Hub);
    let service = hub.apply(
        "
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {type: NodePort, ports: [{name: auto, port: 80}, {name: fixed, port: 81, nodePort: 30001}]}",
    );
    assert!(service["spec"]["clusterIP"].is_string() && service["spec"]["ports"][0]["nodePort"].is_number());

    let owned = &service["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"];
    let owns_node_port =
        |port| owned["f:ports"][format!(r#"k:{{"port":{port},"protocol":"TCP"}}"#)]["f:nodePort"].is_object();
    assert_eq!((owned["f:clusterIP"].is_object(), owns_node_port(80), owns_node_port(81)), (false, false, true));
}

/// muster's client turns field validation off for an apply.
#[test]
fn an_apply_with_an_unknown_field_is_refused_without_field_validation() {
    let a = Cluster::shared("a");
    a.apply(
        &WIDGET_DEFINITION.replace("x-kubernetes-preserve-unknown-fields: true", "properties: {data: {type: object}}"),
    );
    a.create_namespace();
    for kind in ["v1/ConfigMap", WIDGET] {
        let (api_version, name) = kind.rsplit_once('/').unwrap();
        let stored = a.apply_json(&json!({"apiVersion": api_version, "kind": name, "metadata": {"name": "settings"}}));
        let api_version = stored["apiVersion"].as_str().unwrap();
        let resource = ApiResource::new(api_version, name, &format!("{}s", name.to_lowercase()), true);
        let body = json!({"apiVersion": api_version, "kind": name, "metadata": {"name": "settings"}, "dtaa": {}});
        let path = resource.object(a.namespace(), "settings");
        let refusal = block_on(client(&a).patch(&path, Patch::Apply, body.to_string().into())).unwrap_err();
        assert_contains(&refusal.to_string(), ".dtaa: field not declared in schema");
    }
}
