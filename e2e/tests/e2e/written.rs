//! A copy holds what the user wrote, and nothing of the host's own.

use std::time::Duration;

use muster_e2e::*;
use serde_json::json;

use crate::{manifests::*, reports::*};

const PULL: &str = "/spec/template/spec/containers/0/imagePullPolicy";

#[test]
fn the_hosts_defaults_and_allocations_stay_there_however_the_object_was_applied() {
    let fleet = Fleet::builder().members(1).exclusive("hub", Flavour::Hub).start();
    let [hub, a] = fleet.clusters();
    let schema = |more: &str| {
        let spec = format!("{{type: object, properties: {{size: {{type: integer}}, {more}}}}}");
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: widgets.$ID.example.com}},
              spec: {{group: $ID.example.com, scope: Namespaced, names: {{kind: Widget, plural: widgets}}, versions: [{{name: v1,
              served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {spec}}}}}}}}}]}}}}"
        )
    };
    hub.apply(&schema("mode: {type: string, default: fast}"));
    a.apply(&schema(""));
    hub.wait_for_condition("CustomResourceDefinition", "widgets.$ID.example.com", "Established", "True");
    hub.apply(
        "{apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/host},
          metadata: {name: hosts, annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}}",
    );
    let objects = "
        {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: NAME}, spec: {defaultBackend: {service: {name: s, port: {number: 1}}}}}
        {apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: NAME}, spec: {size: 1}}
        {apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {clusterIP: '', ports: [{port: 80}]}}
        {apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {key: value}}";
    let file = |name: &str| {
        let documents = objects.lines().skip(1).map(|line| format!("---\n{}\n", line.trim().replace("NAME", name)));
        fleet.file("objects.yaml", &documents.collect::<String>())
    };
    let admitted = || hub.kubectl(&["create", "--dry-run=server", "-o=yaml", "-f", &file("trial")]).stdout;
    wait_for(|| ["ingressClassName: hosts", "mode: fast"].map(|it| admitted().contains(it)), [true; 2]);
    let kinds = "{apiVersion: networking.k8s.io/v1, kind: Ingress}, {apiVersion: $ID.example.com/v1, kind: Widget}, \
                 {apiVersion: v1, kind: Service}, {apiVersion: v1, kind: Secret}";
    hub.apply(&placement_of("all", kinds, ""));
    for (name, how) in [("client", "--server-side=false"), ("server", "--server-side=true")] {
        hub.kubectl(&["apply", how, "-f", &file(name)]).success();
        assert_eq!(a.wait_present("Ingress", name)["spec"]["ingressClassName"], Value::Null);
        assert_eq!(a.wait_present(WIDGET, name)["spec"], json!({"size": 1}));
        assert_ne!(a.wait_present("Service", name)["spec"]["clusterIP"], hub.field("Service", name, "/spec/clusterIP"));
        assert_eq!(a.wait_present("Secret", name)["data"]["key"], "dmFsdWU=");
    }
    wait_ready(hub, "all");

    // What an Override or the user then writes is copied, though it is what the host had filled in.
    hub.apply(
        "{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {name: class}, spec: {
          resources: [{apiVersion: networking.k8s.io/v1, kind: Ingress, name: client}],
          rules: [{jsonPatch: [{op: replace, path: /spec/ingressClassName, value: hosts}]}]}}",
    );
    hub.apply(
        objects
            .lines()
            .nth(1)
            .unwrap()
            .replace("NAME", "server")
            .replace("spec: {", "spec: {ingressClassName: hosts, ")
            .trim(),
    );
    for name in ["client", "server"] {
        a.wait_for("Ingress", name, "/spec/ingressClassName", "hosts");
    }
    hub.delete("IngressClass", "hosts");
}

#[test]
fn a_default_that_is_changed_in_a_member_is_drift_and_the_selector_that_aks_extends_is_not() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&deployment("web", 0, "web:1"));
    hub.apply(&placement("all", "drift: Report"));
    wait_ready(hub, "all");
    let pull = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "imagePullPolicy": "Never"}]}}}});
    a.kubectl(&["patch", "deployment", "web", "-p", &pull.to_string()]).success();
    let message = wait_for_state(hub, "Deployment", "web", "a", "Drifted");
    assert_contains(&message, "spec.template.spec.containers[0].imagePullPolicy was changed in the member");
    hub.apply(&placement("all", "drift: Repair"));
    a.wait_for("Deployment", "web", PULL, "IfNotPresent");
    a.kubectl(&[
        "patch",
        "deployment",
        "web",
        "-p",
        r#"{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}"#,
    ])
    .success();
    a.wait_for("Deployment", "web", "/spec/strategy/type", "RollingUpdate");

    // Without rules, it is never called.
    let (kind, selector) = ("ValidatingWebhookConfiguration", "/webhooks/0/namespaceSelector");
    hub.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}, metadata: {{name: $ID}}, webhooks: [{{name: a.example.com,
          sideEffects: None, admissionReviewVersions: [v1], clientConfig: {{service: {{namespace: $ID, name: none}}}},
          namespaceSelector: {{matchLabels: {{checked: 'yes'}}}}}}]}}"
    ));
    let webhooks = format!("{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}, name: $ID}}");
    hub.apply(&cluster_placement_of("$ID", &webhooks, ""));
    let own = a.wait_present(kind, "$ID").pointer(selector).cloned().unwrap();
    let exclude = |key: &str| {
        let mut extended = own.clone();
        extended["matchExpressions"] = json!([{"key": key, "operator": "NotIn", "values": ["aks"]}]);
        let patch = json!([{"op": "replace", "path": selector, "value": extended}]).to_string();
        a.kubectl(&["patch", kind, "$ID", "--type=json", "-p", &patch]).success();
        extended
    };
    a.stays(Duration::from_secs(1), kind, "$ID", selector, exclude("kubernetes.azure.com/managedby"));
    exclude("team");
    a.wait_for(kind, "$ID", selector, own);
    wait_ready(hub, "all");
    hub.delete(kind, "$ID");
    a.wait_absent(kind, "$ID");
}
