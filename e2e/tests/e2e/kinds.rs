//! What the adapters make of objects as a real host stores them, and whether a real member takes the result.

use muster_e2e::*;
use muster_plan::template::Template;
use serde_json::{Value, json};

/// An ordinary cluster as the host, and a member with other Service ranges.
fn pair() -> (Cluster, Cluster) {
    let host = Cluster::shared("a");
    host.create_namespace();
    (host, Cluster::shared("b"))
}

fn template(host: &Cluster, kind: &str, name: &str) -> Template {
    Template::read(&host.wait_present(kind, name), None)
}

fn manifest(host: &Cluster, kind: &str, name: &str) -> Value {
    template(host, kind, name).content.manifest()
}

/// Writes the object server-side or client-side, which leave different `managedFields`.
fn write(host: &Cluster, server_side: bool, yaml: &str) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("object.yaml");
    // kubectl 1.30 takes a file that starts with a brace for JSON.
    std::fs::write(&file, format!("---\n{}", yaml.replace("$ID", host.namespace()))).unwrap();
    host.kubectl(&["apply", &format!("--server-side={server_side}"), "-f", file.to_str().unwrap()]).success();
}

fn patch_as(host: &Cluster, manager: &str, object: &str, patch: Value) {
    host.kubectl(&["patch", object, "--field-manager", manager, "-p", &patch.to_string()]).success();
}

#[test]
fn a_service_gets_its_own_allocations_in_the_member_and_keeps_them() {
    let (host, member) = pair();
    for (index, spec) in [
        "type: NodePort, ipFamilyPolicy: RequireDualStack",
        "type: LoadBalancer, externalTrafficPolicy: Local",
        "clusterIP: None",
    ]
    .into_iter()
    .enumerate()
    {
        for server_side in [false, true] {
            let name = format!("web-{index}-{server_side}");
            let service = format!(
                "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{{spec}, ports: [{{port: 80}}]}}}}"
            );
            write(&host, server_side, &service);
            let mut copy = manifest(&host, "Service", &name);
            for allocated in ["clusterIPs", "healthCheckNodePort", "ports/0/nodePort"] {
                assert_eq!(copy.pointer(&format!("/spec/{allocated}")), None, "{name}");
            }
            let created = member.apply_json(&copy)["spec"].take();
            let on_host = host.field("Service", &name, "/spec");
            assert_eq!(created["ipFamilies"], on_host["ipFamilies"], "{name}");
            assert_eq!(created["clusterIP"] == on_host["clusterIP"], spec.ends_with("None"), "{name}");
            copy["metadata"]["labels"] = json!({"edited": "yes"});
            assert_eq!(member.apply_json(&copy)["spec"], created, "{name}");
        }
    }
}

#[test]
fn a_job_can_be_created_and_updated_with_either_kind_of_selector() {
    let (host, member) = pair();
    for (name, selector) in [("plain", ""), ("manual", "manualSelector: true, selector: {matchLabels: {job: manual}},")]
    {
        let pod = format!(
            "{{metadata: {{labels: {{job: {name}}}}}, spec: {{restartPolicy: Never, containers: [{{name: a, image: a}}]}}}}"
        );
        let spec = format!("{{{selector} suspend: true, template: {pod}}}");
        write(&host, false, &format!("{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {spec}}}"));
        let created = member.apply_json(&manifest(&host, "Job", name));
        assert!(!created.to_string().contains(&host.uid("Job", name)));
        host.patch("Job", name, json!({"metadata": {"labels": {"edited": "yes"}}}));
        assert_eq!(member.apply_json(&manifest(&host, "Job", name))["metadata"]["labels"]["edited"], "yes");
    }
}

#[test]
fn repeated_keys_that_only_client_side_apply_takes_are_dropped() {
    let (host, member) = pair();
    let workload = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      imagePullSecrets: [{name: pull}, {name: pull}]
      hostAliases: [{ip: 192.0.2.1, hostnames: [a]}, {ip: 192.0.2.1, hostnames: [b]}]
      containers:
        - name: app
          image: app
          env: [{name: A, value: first}, {name: B, value: b}, {name: A, value: last}]
          ports: [{containerPort: 80}, {containerPort: 80, name: http}]";
    write(&host, false, workload);
    assert!(member.try_apply(workload).unwrap_err().to_string().contains("duplicate entries"));
    let pod = &member.apply_json(&manifest(&host, "Deployment", "web"))["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["env"], json!([{"name": "B", "value": "b"}, {"name": "A", "value": "last"}]));
    assert_eq!(pod["containers"][0]["ports"], json!([{"containerPort": 80, "name": "http", "protocol": "TCP"}]));
    assert_eq!(pod["hostAliases"], json!([{"ip": "192.0.2.1", "hostnames": ["a", "b"]}]));
}

#[test]
fn what_the_hosts_controllers_add_stays_there() {
    let (host, _) = pair();
    for server_side in [false, true] {
        let name = format!("{}-{server_side}", host.namespace());
        let metadata = format!("metadata: {{name: {name}, labels: {{own: a}}}}");
        write(
            &host,
            server_side,
            &format!("{{apiVersion: v1, kind: ServiceAccount, {metadata}, secrets: [{{name: own}}]}}"),
        );
        let added = json!({"metadata": {"labels": {"added": "b"}}, "secrets": [{"name": "token"}]});
        patch_as(&host, "kube-controller-manager", &format!("serviceaccount/{name}"), added);
        let account = manifest(&host, "ServiceAccount", &name);
        assert_eq!(
            (&account["metadata"]["labels"], &account["secrets"]),
            (&json!({"own": "a"}), &json!([{"name": "own"}]))
        );

        // Without rules, these are never called.
        let hook = |name, ca| {
            format!(
                "{{name: {name}.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {{service: {{namespace: $ID, name: none}}, {ca}}}}}"
            )
        };
        let (kind, hooks) =
            ("ValidatingWebhookConfiguration", [hook("own", "caBundle: b3du"), hook("injected", "")].join(","));
        write(
            &host,
            server_side,
            &format!("{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}, {metadata}, webhooks: [{hooks}]}}"),
        );
        let injected =
            json!({"webhooks": [{"name": "injected.example.com", "clientConfig": {"caBundle": "aG9zdA=="}}]});
        patch_as(&host, "certgen", &format!("{kind}/{name}"), injected);
        let copy = manifest(&host, kind, &name);
        let bundles = copy["webhooks"].as_array().unwrap().iter().map(|hook| &hook["clientConfig"]["caBundle"]);
        assert_eq!(Vec::from_iter(bundles.filter_map(Value::as_str)), ["b3du"]);
        host.delete(kind, &name);
    }
}

#[test]
fn what_kubernetes_makes_for_itself_is_no_template() {
    let (host, _) = pair();
    for (kind, name) in [
        ("ClusterRole", "admin"),
        ("ClusterRoleBinding", "cluster-admin"),
        ("PriorityClass", "system-node-critical"),
        ("ConfigMap", "kube-system/kube-apiserver-legacy-service-account-token-tracking"),
        ("ServiceAccount", "default"),
    ] {
        assert!(template(&host, kind, name).barred.is_some(), "{kind} {name}");
    }
    assert_eq!(template(&host, "Namespace", "default").barred, None);
    host.kubectl(&["create", "configmap", "empty"]).success();
    assert_eq!(template(&host, "ConfigMap", "empty").barred, None);
}

#[test]
fn a_key_that_leaves_string_data_leaves_the_copy() {
    let member = Cluster::shared("b");
    for (plain, stored) in
        [(json!({"a": "1", "b": "2"}), json!({"a": "MQ==", "b": "Mg=="})), (json!({"a": "1"}), json!({"a": "MQ=="}))]
    {
        let bundled = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": plain});
        assert_eq!(member.apply_json(&Template::read(&bundled, None).content.manifest())["data"], stored);
    }
}
