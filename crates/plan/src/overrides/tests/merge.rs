use super::*;

fn patched(manifest: &Value, patch: &str) -> Value {
    try_rules(&format!("- patch: {patch}"), manifest).unwrap()
}

#[track_caller]
fn assert_spec(api_version: &str, kind: &str, [spec, patch, expected]: [&str; 3]) {
    let manifest = of_kind(api_version, kind, &format!("spec: {spec}"));
    assert_eq!(patched(&manifest, &format!("{{spec: {patch}}}"))["spec"], object(expected));
}

/// In a Pod, in two kinds of workload, and in a custom kind.
#[track_caller]
fn assert_pod(parts: [&str; 3]) {
    for (api_version, kind, around) in [
        ("v1", "Pod", "POD"),
        ("apps/v1", "DaemonSet", "{template: {spec: POD}}"),
        ("batch/v1", "CronJob", "{jobTemplate: {spec: {template: {spec: POD}}}}"),
        ("example.com/v1", "Thing", "{workers: {a/b: POD}}"),
    ] {
        assert_spec(api_version, kind, parts.map(|pod| around.replace("POD", pod)).each_ref().map(String::as_str));
    }
}

#[track_caller]
fn assert_container(parts: [&str; 3]) {
    let pods = parts.map(|fields| format!("{{containers: [{{name: app, {fields}}}]}}"));
    assert_pod(pods.each_ref().map(String::as_str));
}

#[test]
fn containers_merge_by_name_and_new_ones_go_last() {
    assert_pod([
        "{containers: [{name: a, image: a, args: [p, q], tty: true}, {name: b}, {name: c}], tolerations: [{key: k}]}",
        "{containers: [{name: d, tty: null}, {name: b, $patch: delete}, {name: a, args: [r], tty: null}], tolerations: [{key: l}]}",
        "{containers: [{name: a, image: a, args: [r]}, {name: c}, {name: d}], tolerations: [{key: l}]}",
    ]);
}

#[test]
fn env_and_mounts_merge_by_their_keys() {
    assert_container([
        "env: [{name: A, value: a}, {name: B, value: b}], volumeMounts: [{mountPath: /a, name: v}, {mountPath: /b, name: v}]",
        "env: [{name: C, value: c}, {name: A, value: z}, {name: Q, $patch: delete}], volumeMounts: [{mountPath: /b, name: w}]",
        "env: [{name: A, value: z}, {name: B, value: b}, {name: C, value: c}], volumeMounts: [{mountPath: /a, name: v}, {mountPath: /b, name: w}]",
    ]);
}

#[test]
fn ports_merge_by_number_and_protocol() {
    assert_container([
        "ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}, {containerPort: 69, protocol: UDP}]",
        "ports: [{containerPort: 53, name: tcp}, {containerPort: 69, name: tftp}]",
        "ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, name: tcp}, {containerPort: 69, protocol: UDP, name: tftp}]",
    ]);
    let quic = ["{ports: [{port: 443}]}", "{ports: [{port: 443, protocol: UDP}]}"];
    assert_spec("v1", "Service", [quic[0], quic[1], "{ports: [{port: 443}, {port: 443, protocol: UDP}]}"]);
}

#[test]
fn a_directive_replaces_or_deletes_a_list_or_a_map() {
    assert_container([
        "env: [{name: A}], resources: {limits: {cpu: 1}}, securityContext: {runAsUser: 1}",
        "env: [{$patch: replace}, {name: B}], resources: {$patch: replace, requests: {cpu: 2}}, securityContext: {$patch: delete}",
        "env: [{name: B}], resources: {requests: {cpu: 2}}",
    ]);
}

#[test]
fn a_patch_in_a_string_keeps_its_nulls() {
    assert_eq!(patched(&settings(), "'data: {own: null, mode: 0644}'")["data"], json!({"mode": 420}));
}

#[test]
fn a_new_source_or_handler_displaces_the_old() {
    assert_container([
        "env: [{name: A, value: a}, {name: B, valueFrom: {fieldRef: {}}}], livenessProbe: {exec: {}, periodSeconds: 3}",
        "env: [{name: A, valueFrom: {secretKeyRef: {}}}, {name: B, valueFrom: {secretKeyRef: {}}}], livenessProbe: {grpc: {}}",
        "env: [{name: A, valueFrom: {secretKeyRef: {}}}, {name: B, valueFrom: {secretKeyRef: {}}}], livenessProbe: {grpc: {}, periodSeconds: 3}",
    ]);
    assert_pod([
        "{containers: [{name: a}], volumes: [{name: v, emptyDir: {}}], serviceAccount: a, serviceAccountName: a}",
        "{volumes: [{name: v, hostPath: {path: /v}}], serviceAccountName: b}",
        "{containers: [{name: a}], volumes: [{name: v, hostPath: {path: /v}}], serviceAccountName: b}",
    ]);
}

#[test]
fn a_new_type_drops_the_defaults_of_the_old() {
    let recreate = "{strategy: {type: Recreate}}";
    assert_spec("apps/v1", "Deployment", ["{strategy: {type: RollingUpdate, rollingUpdate: {}}}", recreate, recreate]);
    let balanced = "{type: LoadBalancer, allocateLoadBalancerNodePorts: true, externalTrafficPolicy: Local, ports: [{port: 1, nodePort: 30001}]}";
    let on_nodes = "{type: NodePort, externalTrafficPolicy: Local, ports: [{port: 1, nodePort: 30001}]}";
    assert_spec("v1", "Service", [balanced, "{type: NodePort}", on_nodes]);
    assert_spec("v1", "Service", [balanced, "{type: ClusterIP}", "{type: ClusterIP, ports: [{port: 1}]}"]);
}

#[test]
fn a_custom_kinds_other_lists_are_replaced() {
    let new = "{env: [{name: B}], pod: {containers: [{image: b}]}}";
    assert_spec("example.com/v1", "Thing", ["{env: [{name: A}], pod: {containers: [{image: a}]}}", new, new]);
}

#[test]
fn an_item_that_cannot_be_matched_is_refused() {
    let pod = of_kind("v1", "Pod", "spec: {containers: [{name: app}]}");
    let refusal = |spec: &str| try_rules(&format!("- patch: {{spec: {spec}}}"), &pod).unwrap_err();
    assert!(refusal("{containers: [{image: a}]}").contains("/spec/containers needs its name"));
    assert!(refusal("{tolerations: [{key: a, $patch: delete}]}").contains("give the whole list"));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn env_merges_as_a_map_would_and_once_is_enough(
        old in prop::collection::btree_map("[A-E]", "[ab]", 0..5),
        changes in prop::collection::btree_map("[A-E]", prop::option::of("[cd]"), 0..5),
    ) {
        let variable = |name, value: Option<&String>| match value {
            Some(value) => json!({"name": name, "value": value}),
            None => json!({"name": name, "$patch": "delete"}),
        };
        let body = |env: Vec<Value>| json!({"spec": {"containers": [{"name": "app", "env": env}]}}).to_string();
        let pod = of_kind("v1", "Pod", &body(old.iter().map(|(name, value)| variable(name, Some(value))).collect()));
        let patch = body(changes.iter().map(|(name, value)| variable(name, value.as_ref())).collect());
        let names = old.keys().chain(changes.keys().filter(|name| !old.contains_key(*name)));
        let value_of = |name| changes.get(name).map_or(old.get(name), Option::as_ref);
        let expected = names.filter_map(|name| Some(variable(name, Some(value_of(name)?))));
        let once = patched(&pod, &patch);
        prop_assert_eq!(&once, &of_kind("v1", "Pod", &body(expected.collect())));
        prop_assert_eq!(patched(&once, &patch), once);
    }
}
