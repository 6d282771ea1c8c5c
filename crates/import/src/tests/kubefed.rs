use serde_json::json;

use super::*;

const CLUSTER: &str = "{apiVersion: core.kubefed.io/v1beta1, kind: KubeFedCluster, metadata: {name: a}}";

fn federated(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: types.kubefed.io/v1beta1, kind: Federated{kind}, metadata: {{name: {name}, namespace: shop}}, spec: {{{spec}}}}}"
    )
}

fn import(namespace: &str, deployment: &str, more: &str) -> Translation {
    let (namespace, deployment) = (
        federated("Namespace", "shop", &format!("placement: {{{namespace}}}")),
        federated("Deployment", "web", deployment),
    );
    translate(System::KubeFed, &[CLUSTER, &namespace, &deployment, more].join("\n"))
}

#[test]
fn a_list_beats_the_selector_and_the_namespace_narrows_both() {
    let (all, prod) = ("clusterSelector: {}", "clusterSelector: {matchLabels: {env: prod}}");
    let cases = [
        (all, "", "{names: []}"),
        (all, all, "null"),
        (all, "clusters: [], clusterSelector: {}", "{names: []}"),
        ("clusters: [{name: a}, {name: b}]", "clusters: [{name: c}, {name: b}]", "{names: [b]}"),
        ("clusters: [{name: a}]", prod, "{names: [a], selector: {matchLabels: {env: prod}}}"),
        (
            "clusterSelector: {matchLabels: {env: test}}",
            prod,
            "{selector: {matchLabels: {env: prod}, matchExpressions: [{key: env, operator: In, values: [test]}]}}",
        ),
    ];
    for (namespace, own, expected) in cases {
        let result = import(namespace, &format!("placement: {{{own}}}"), "");
        assert_eq!(
            find(&result, "Placement", "deployment-web")["spec"]["clusters"],
            value(&format!("{{it: {expected}}}"))["it"],
            "{own}"
        );
    }
}

#[test]
fn a_scheduling_preference_replaces_what_it_wrote_into_the_object() {
    let overrides = "overrides: [{clusterName: a, clusterOverrides: [{path: /spec/replicas, value: 9}, {path: /spec/paused, value: true}]}]";
    let spec = "{targetKind: FederatedDeployment, totalReplicas: 9, clusters: {a: {weight: 2}, b: {minReplicas: 1}}}";
    let preference = format!(
        "{{apiVersion: scheduling.kubefed.io/v1alpha1, kind: ReplicaSchedulingPreference, metadata: {{name: web, namespace: shop}}, spec: {spec}}}"
    );
    let own = format!(
        "template: {{spec: {{replicas: 1, paused: false}}}}, placement: {{clusters: [{{name: a}}]}}, {overrides}"
    );
    let result = import("clusterSelector: {}", &own, &preference);
    let placement = &find(&result, "Placement", "deployment-web")["spec"];
    assert_eq!(
        (&placement["clusters"]["names"], &find(&result, "Deployment", "web")["spec"]["replicas"]),
        (&json!(["a", "b"]), &json!(9))
    );
    assert_eq!(placement["replicas"], value("{mode: Divide, preferences: {a: {weight: 2}, b: {weight: 0, min: 1}}}"));
    let rule = value("{clusters: {names: [a]}, jsonPatch: [{op: replace, path: /spec/paused, value: true}]}");
    assert_eq!(find(&result, "Override", "deployment-web")["spec"]["rules"], json!([rule]));
}

#[test]
fn nothing_is_guessed() {
    let failing = "overrides: [{clusterName: a, clusterOverrides: [{path: /spec/absent, value: 1}]}]";
    let others = [federated("Widget", "w", ""), federated("Secret", "far", "").replace("shop", "other")].join("\n");
    let result = import("clusterSelector: {}", failing, &others);
    let expected = [
        "FederatedDeployment shop/web spec.overrides[0]",
        "FederatedSecret other/far metadata.namespace",
        "FederatedWidget shop/w kind",
    ];
    assert_eq!(untranslated(&result), expected);
    assert!(find(&result, "Deployment", "web").is_null());
}

#[test]
fn a_partly_disabled_check_of_a_certificate_is_noted() {
    for (disabled, noted) in [("", false), ("'*'", false), ("ValidityPeriod", true)] {
        let cluster = CLUSTER.replace("}}", &format!("}}, spec: {{disabledTLSValidations: [{disabled}]}}}}"));
        let notes = translate(System::KubeFed, &cluster).notes;
        assert_eq!(notes.iter().any(|it| it.field == "spec.disabledTLSValidations"), noted, "{disabled}");
    }
}
