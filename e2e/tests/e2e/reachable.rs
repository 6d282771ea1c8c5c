//! Wanted states that a plain apply cannot reach, or that look unfinished for ever.

use muster_e2e::*;
use serde_json::json;

use crate::{manifests::*, reports::*};

#[test]
fn a_copy_is_recreated_with_its_template_if_the_member_cannot_change_it() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let settings = |mode| config_map("settings", mode) + "\nimmutable: true";
    hub.apply(&settings("old"));
    hub.apply(&placement("all", ""));
    a.wait_present("ConfigMap", "settings");

    // While muster is down, so that it never sees the template absent.
    fleet.muster.kill();
    hub.kubectl(&["replace", "--force", "-f", &fleet.file("new.yaml", &settings("new"))]).success();
    fleet.muster.start();
    let uid = a.wait_for("ConfigMap", "settings", "/data/mode", "new")["metadata"]["uid"].clone();
    wait_ready(hub, "all");

    hub.apply(
        "{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {name: edit},
          spec: {resources: [{apiVersion: v1, kind: ConfigMap}], rules: [{patch: {data: {mode: edited}}}]}}",
    );
    assert_contains(&wait_for_state(hub, "ConfigMap", "settings", "a", "Failed"), "immutable");
    assert_eq!(a.uid("ConfigMap", "settings"), uid);
}

#[test]
fn neither_a_changed_port_nor_a_field_that_an_update_would_keep_stands_in_the_way() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let service = |more: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{{more}ports: [{{name: http, port: 80}}]}}}}"
        )
    };
    hub.apply(&service("clusterIP: None, "));
    hub.apply(&deployment_with("web", 1, "serviceAccountName: default"));
    hub.apply(&placement_of("all", "{apiVersion: v1, kind: Service}, {apiVersion: apps/v1, kind: Deployment}", ""));
    wait_ready(hub, "all");
    let patch = r#"[{"op": "replace", "path": "/spec/ports/0/port", "value": 81}]"#;
    a.kubectl(&["patch", "service", "web", "--type=json", "-p", patch]).success();
    a.wait_for(
        "Service",
        "web",
        "/spec/ports",
        json!([{"name": "http", "port": 80, "protocol": "TCP", "targetPort": 80}]),
    );

    let unset = json!({"serviceAccountName": null, "serviceAccount": null});
    hub.patch("Deployment", "web", json!({"spec": {"template": {"spec": unset}}}));
    a.wait_for("Deployment", "web", "/spec/template/spec/serviceAccountName", Value::Null);

    hub.kubectl(&["delete", "deployment", "web", "--cascade=orphan"]).success();
    a.wait_absent("Deployment", "web");
    let sets = a.list("ReplicaSet");
    assert!(!sets.is_empty() && sets.iter().all(|set| set["metadata"]["ownerReferences"].is_null()), "{sets:?}");

    fleet.muster.kill();
    hub.kubectl(&["replace", "--force", "-f", &fleet.file("new.yaml", &service(""))]).success();
    fleet.muster.start();
    eventually(|| a.field("Service", "web", "/spec/clusterIP"), |address| address.is_string() && address != "None");
}

#[test]
fn a_member_with_an_older_api_a_full_annotation_and_a_claim_that_binds_late_are_all_ready() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    // Or whichever copy came first would be refused once, and so written twice.
    a.create_namespace();
    let definition = |versions: &[&str]| {
        let schema = "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";
        let version = |it: &&str| format!("{{name: {it}, served: true, storage: {}, schema: {schema}}}", *it != "v1");
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.$ID.example.com}},
              spec: {{group: $ID.example.com, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{}]}}}}",
            Vec::from_iter(versions.iter().map(version)).join(", ")
        )
    };
    for (cluster, versions) in [(hub, &["v1beta1", "v1"][..]), (a, &["v1beta1"])] {
        cluster.apply(&definition(versions));
        cluster.wait_for_condition("CustomResourceDefinition", "widgets.$ID.example.com", "Established", "True");
    }
    let older = "$ID.example.com/v1beta1/Widget";
    hub.apply("{apiVersion: $ID.example.com/v1beta1, kind: Widget, metadata: {name: one}, spec: {size: 1}}");
    let annotations = json!({"note": "x".repeat((256 << 10) - "note".len())});
    hub.apply_json(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "full", "annotations": annotations}}),
    );
    hub.apply(&claim("backups").replace("spec: {", "spec: {storageClassName: $ID, "));
    let kinds = "{apiVersion: $ID.example.com/v1beta1, kind: Widget}, {apiVersion: v1, kind: PersistentVolumeClaim}";
    hub.apply(&placement_of("all", &format!("{kinds}, {CONFIG_MAPS}"), ""));

    assert_contains(&wait_for_state(hub, "PersistentVolumeClaim", "backups", "a", "Applied"), "not bound");
    a.apply(
        "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $ID}, provisioner: example.com/late,
          volumeBindingMode: WaitForFirstConsumer}",
    );
    wait_ready(hub, "all");
    assert_eq!(a.field("ConfigMap", "full", "/metadata/annotations"), annotations);
    hub.patch(older, "one", json!({"spec": {"size": 2}}));
    a.wait_for(older, "one", "/spec/size", 2);
    a.patch(older, "one", json!({"spec": {"size": 3}}));
    a.wait_for(older, "one", "/spec/size", 2);

    let scheduled = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "one"}}});
    a.patch("PersistentVolumeClaim", "backups", scheduled);
    wait_for_state(hub, "PersistentVolumeClaim", "backups", "a", "Applied");
    assert_eq!(a.writes_to("configmaps").len(), 1, "{:#?}", a.writes());
    hub.delete("ConfigMap", "full");
    a.wait_absent("ConfigMap", "full");
    a.delete("StorageClass", "$ID");
}

#[test]
fn a_reinstalled_application_takes_back_the_namespace_and_crd_that_were_left_unasked() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let objects = [("Namespace", "$ID-app"), ("CustomResourceDefinition", "widgets.$ID.example.com")];
    let install = |rules: &str| {
        let manifests =
            format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: $ID-app}}\n---\n{}", dedent(WIDGET_DEFINITION));
        let bundled =
            fleet.cli(&["bundle", "--cluster", "--name=$ID", "-f", &fleet.file("app.yaml", &manifests)]).success();
        hub.kubectl(&["apply", "--server-side", "-f", &fleet.file("bundle.yaml", &bundled)]).success();
        hub.apply(&cluster_placement_of(
            "$ID",
            "{apiVersion: muster.dev/v1alpha1, kind: ClusterBundle, name: $ID}",
            rules,
        ));
    };
    let wait_managed = |expected: bool| {
        let is_managed = |(kind, name)| a.field(kind, name, "/metadata/labels/muster.dev~1federation").is_string();
        wait_for(|| objects.map(is_managed), [expected; 2]);
    };
    let uninstall = || {
        hub.delete("ClusterBundle", "$ID");
        wait_managed(false);
    };
    install("");
    wait_managed(true);
    uninstall();
    install("onDelete: Orphan");
    wait_managed(true);
    wait_for_reason(hub, "ClusterPlacement", "$ID", "Ready", "Ready");

    uninstall();
    install("");
    for (kind, name) in objects {
        wait_for_state(hub, kind, &name.replace("$ID", fleet.id()), "a", "Conflict");
    }
}

fn dedent(yaml: &str) -> String {
    yaml.replace("\n    ", "\n")
}
