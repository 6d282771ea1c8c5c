//! Bundles hold templates on a host that would otherwise run them.

use muster_e2e::*;
use serde_json::json;

use crate::{manifests::*, reports::*};

const SETTINGS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: 'on'}}";

#[test]
fn an_ordinary_host_runs_nothing_of_a_bundle_whose_contents_are_templates_like_any_other() {
    let fleet = Fleet::builder().exclusive("hub", Flavour::Full).start();
    let [host, a, b] = fleet.clusters();
    let web = deployment_with("web", 4, "volumes: [{name: key, secret: {secretName: key}}]");
    host.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}}");
    host.apply(&bundle("app", &[&web, SETTINGS]));
    host.apply(
        "
        apiVersion: muster.dev/v1alpha1
        kind: Override
        metadata: {name: tag}
        spec: {resources: [{apiVersion: apps/v1, kind: Deployment}], rules: [{clusters: {names: [b]}, images: [{tag: '2'}]}]}",
    );
    host.apply(&placement_of("app", BUNDLES, "replicas: {mode: Divide}"));
    fleet.cli(&["status", "-n", "$ID", "--wait"]).success();

    for member in [a, b] {
        assert_eq!(member.field("Deployment", "web", "/status/readyReplicas"), 2);
        assert!(member.has("Secret", "key") && member.has("ConfigMap", "settings"));
    }
    assert_eq!(b.field("Deployment", "web", "/spec/template/spec/containers/0/image"), "web:2");
    assert_eq!((host.list("Pod").len(), host.list("Deployment").len()), (0, 0));
    host.wait_for("Bundle", "app", "/status/objects", 2);

    host.apply(&bundle("app", &[&web]));
    a.wait_absent("ConfigMap", "settings");
    host.delete("Bundle", "app");
    a.wait_absent("Deployment", "web");
    a.wait_absent("Secret", "key");
}

#[test]
fn a_default_or_a_members_own_field_that_the_template_excludes_goes_and_no_other() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let web = |spec: &str, container: &str| {
        let web = deployment_with("web", 0, "").replace("replicas: 0", &format!("replicas: 0, {spec}"));
        bundle("app", &[&web.replace("name: app, ", &format!("name: app, {container}"))])
    };
    hub.apply(&web("paused: false", "env: [{name: POD}], "));
    hub.apply(&placement_of("app", BUNDLES, ""));
    let uid = a.wait_present("Deployment", "web")["metadata"]["uid"].clone();
    let theirs = json!({"name": "app", "workingDir": "/srv", "env": [{"name": "POD", "value": "theirs"}]});
    let theirs = json!({"spec": {"template": {"spec": {"containers": [theirs]}}}}).to_string();
    a.kubectl(&["patch", "deployment", "web", "-p", &theirs]).success();

    hub.apply(&web("paused: false", "env: [{name: POD}], imagePullPolicy: Seldom, "));
    assert_contains(&wait_for_state(hub, "Deployment", "web", "a", "Failed"), "Seldom");

    let from = "env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], ";
    let excluding = fleet.file("app.yaml", &web("strategy: {type: Recreate}", from));
    let members = format!("--members={}", a.kubeconfig());
    let planned = fleet.cli(&["plan", "-n", "$ID", "-f", &excluding, "--federation=$ID", &members]).success();
    assert!(planned.contains("rollingUpdate") && !planned.contains("refuses"), "{planned}");

    hub.kubectl(&["apply", "-f", &excluding]).success();
    let copy = a.wait_for("Deployment", "web", "/spec/strategy", json!({"type": "Recreate"}));
    let container = &copy["spec"]["template"]["spec"]["containers"][0];
    assert_eq!((&container["env"][0]["value"], &container["workingDir"]), (&Value::Null, &json!("/srv")));
    assert_eq!(copy["metadata"]["uid"], uid);
    wait_ready(hub, "app");
}

#[test]
fn a_manifest_moves_between_bundles_in_place_and_a_refused_one_removes_nothing() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&bundle("old", &[SETTINGS]));
    hub.apply(&wildcard_placement("all", ""));
    let uid = a.wait_present("ConfigMap", "settings")["metadata"]["uid"].clone();

    hub.apply(&bundle("new", &[&SETTINGS.replace("'on'", "moved")]));
    assert_contains(&wait_for_reason(hub, "Placement", "all", "Synced", "Conflict"), "/new is not used");
    assert_eq!(a.field("ConfigMap", "settings", "/data/mode"), "on");
    hub.apply(&bundle("old", &[]));
    a.wait_for("ConfigMap", "settings", "/data/mode", "moved");

    let foreign = SETTINGS.replace("name: settings", "name: settings, namespace: default");
    hub.apply(&bundle("new", &[&foreign, "{apiVersion: v1, kind: Namespace, metadata: {name: $ID-other}}"]));
    assert_contains(
        &wait_for_reason(hub, "Bundle", "new", "Accepted", "Refused"),
        "a namespace other than the Bundle's",
    );
    assert_contains(&wait_for_reason(hub, "Placement", "all", "Synced", "Invalid"), "manifests[0]");
    assert_eq!(hub.field("Bundle", "new", "/status/refused"), 2);
    a.stays(seconds(2), "ConfigMap", "settings", "/metadata/uid", uid);
    assert!(!a.has("ConfigMap", "default/settings") && !a.has("Namespace", "$ID-other"));

    hub.apply(&bundle("new", &[]));
    a.wait_absent("ConfigMap", "settings");
}

#[test]
fn a_cluster_bundle_holds_kinds_and_namespaces_that_the_host_has_never_heard_of() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let widget = |name: &str| {
        format!("apiVersion: $ID.example.com/v1\nkind: Widget\nmetadata: {{name: {name}, namespace: $ID-tools}}")
    };
    let indented = WIDGET_DEFINITION.replace("\n    ", "\n");
    let file = fleet.file("tools.yaml", &format!("{indented}\n---\n{}", widget("first")));
    let wrapped = fleet.cli(&["bundle", "--cluster", "-f", &file]).success();
    hub.kubectl(&["apply", "-f", &fleet.file("bundle.yaml", &wrapped)]).success();
    hub.apply(
        "
        apiVersion: muster.dev/v1alpha1
        kind: ClusterPlacement
        metadata: {name: tools}
        spec: {resources: [{apiVersion: muster.dev/v1alpha1, kind: ClusterBundle, name: tools}]}",
    );

    wait_for_reason(hub, "ClusterPlacement", "tools", "Ready", "Ready");
    assert!(a.has(WIDGET, "$ID-tools/first"));
    assert!(!hub.has("CustomResourceDefinition", "widgets.$ID.example.com") && !hub.has("Namespace", "$ID-tools"));
    assert_eq!(propagation(hub, "Widget", "first")["spec"]["source"]["kind"], json!("ClusterBundle"));
}

#[test]
fn no_bundle_stands_in_the_way_of_what_is_enforced_or_of_its_dependencies() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&bundle("mine", &[SETTINGS]));
    hub.apply(&bundle("limits", &[&SETTINGS.replace("settings", "limits")]));
    hub.apply(&placement_of("mine", BUNDLES, ""));
    hub.wait_for("Placement", "mine", "/status/readyCopies", 2);
    hub.apply(&bundle(
        "limits",
        &["{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: 987654321}}"],
    ));
    assert_contains(
        &wait_for_reason(hub, "Bundle", "limits", "Accepted", "Refused"),
        "each of a Secret's values, as text",
    );

    let agent = deployment_with("agent", 1, "volumes: [{name: s, configMap: {name: settings}}]");
    [config_map("settings", "admin"), config_map("limits", "admin"), agent]
        .iter()
        .for_each(|yaml| drop(hub.apply(yaml)));
    let enforced = "{apiVersion: apps/v1, kind: Deployment, namespace: $ID}, {apiVersion: v1, kind: ConfigMap, namespace: $ID, name: limits}";
    hub.apply(&cluster_placement_of("platform", enforced, "enforced: true"));
    a.wait_for("ConfigMap", "limits", "/data/mode", "admin");
    a.wait_for("ConfigMap", "settings", "/data/mode", "admin");
}
