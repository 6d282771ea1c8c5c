use serde_json::json;

use crate::{template::Template, yaml::tests::object};

#[track_caller]
fn assert_copied(manifest: &str, pointer: &str, expected: &str) {
    let copy = Template::read(&object(manifest), None).content.manifest();
    assert_eq!(copy.pointer(pointer), Some(&object(expected)));
}

#[test]
fn what_a_bundle_only_holds_a_place_for_is_left_to_the_member() {
    let service = "{apiVersion: v1, kind: Service, spec: {clusterIP: '', clusterIPs: [], healthCheckNodePort: 0,
        ports: [{port: 1, nodePort: null}, {port: 2, nodePort: 0}, {port: 3, nodePort: 30003}]}}";
    assert_copied(service, "/spec", "ports: [{port: 1}, {port: 2}, {port: 3, nodePort: 30003}]");
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {volumeName: '', storageClassName: ''}}";
    assert_copied(claim, "/spec", "storageClassName: ''");
    assert_copied(&claim.replace("Name: ''}", "Name: null}"), "/spec", "{}");
    let account = "{apiVersion: v1, kind: ServiceAccount, secrets: [], imagePullSecrets: []}";
    assert_copied(account, "", "{apiVersion: v1, kind: ServiceAccount}");
    let hooks = "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: [
        {clientConfig: {caBundle: Cg==}}, {clientConfig: {caBundle: ''}}, {clientConfig: {caBundle: Y2E=}}]}";
    assert_copied(hooks, "/webhooks", "[{clientConfig: {}}, {clientConfig: {}}, {clientConfig: {caBundle: Y2E=}}]");
}

#[test]
fn a_definition_keeps_its_ca_bundle_unless_an_injector_wrote_it() {
    let definition = |annotations, manager| {
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
            spec: {{conversion: {{webhook: {{clientConfig: {{caBundle: Y2E=}}}}}}}},
            metadata: {{annotations: {annotations}, managedFields: [{}]}}}}",
            json!({"manager": manager, "fieldsV1": {"f:spec": {"f:conversion": {"f:webhook": {"f:clientConfig": {"f:caBundle": {}}}}}}})
        )
    };
    let at = "/spec/conversion/webhook/clientConfig";
    assert_copied(&definition("{}", "kubectl-patch"), at, "caBundle: Y2E=");
    assert_copied(&definition("{}", "operator"), at, "{}");
    assert_copied(&definition("{cert-manager.io/inject-ca-from: a/b}", "kubectl-patch"), at, "{}");
}

#[test]
fn a_repeat_that_has_an_effect_is_kept() {
    let container = "{env: [{name: A, value: a}, {name: A, value: $(A)b}],
        ports: [{containerPort: 1, name: a}, {containerPort: 1, name: b}, {containerPort: 1, protocol: UDP}]}";
    let pod = format!("{{apiVersion: v1, kind: Pod, spec: {{containers: [{container}]}}}}");
    assert_copied(&pod, "/spec/containers/0", container);
}

#[test]
fn only_a_new_pod_template_that_rolls_or_a_pods_new_image_restarts_pods() {
    let restarts = |group, kind, before: &str, after: &str| {
        let [before, after] = [before, after].map(|spec| json!({"spec": object(spec)}));
        (super::rules_for(group, kind).restarts)(&before, &after)
    };
    assert!(restarts("apps", "Deployment", "{template: a}", "{template: b}"));
    for after in ["{template: a, replicas: 2}", "{template: b, paused: true}", "{template: b, replicas: 0}"] {
        assert!(!restarts("apps", "Deployment", "{template: a}", after), "{after}");
    }
    assert!(!restarts("apps", "StatefulSet", "{template: a}", "{template: b, updateStrategy: {type: OnDelete}}"));
    assert!(!restarts("apps", "ReplicaSet", "{template: a}", "{template: b}"));
    assert!(restarts("", "Pod", "containers: [{image: a}]", "containers: [{image: b}]"));
    assert!(!restarts("", "Pod", "containers: [{image: a}]", "containers: [{image: a, stdin: true}]"));
}
