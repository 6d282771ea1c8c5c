use muster_api::GroupKind;
use muster_plan::overrides::apply_rules;
use serde_json::{Value, json};

use super::*;

const CLUSTERS: &str = "
    {apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: a, labels: {env: prod}}, spec: {region: eu}}
    {apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: b, labels: {env: prod}}, spec: {region: us}}
    {apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: c}, spec: {region: us}}";
const DEPLOYMENTS: &str = "{apiVersion: apps/v1, kind: Deployment}";
const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, name: web}";

fn deployment(name: &str, metadata: &str, pod: &str) -> String {
    let spec = format!(
        "{{replicas: 3, template: {{spec: {{containers: [{{name: app, image: 'ghcr.io/web:1', args: [a, b]}}], {pod}}}}}}}"
    );
    format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, {metadata}}}, spec: {spec}}}")
}

fn policy(kind: &str, name: &str, selectors: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: policy.karmada.io/v1alpha1, kind: {kind}Policy, metadata: {{name: {name}}}, spec: {{resourceSelectors: [{selectors}], {spec}}}}}"
    )
}

fn import(lines: &[String]) -> Translation {
    translate(System::Karmada, &format!("{CLUSTERS}\n{}", lines.join("\n")))
}

#[test]
fn each_way_to_choose_and_divide_has_its_placement() {
    let divided = "replicaScheduling: {replicaSchedulingType: Divided";
    let cases = [
        ("clusterAffinity: {clusterNames: [b, a, c], exclude: [c]}".into(), "clusters: {names: [a, b]}"),
        (
            "clusterAffinity: {exclude: [c]}".into(),
            "clusters: {selector: {matchExpressions: [{key: cluster.muster.dev/name, operator: NotIn, values: [c]}]}}",
        ),
        (
            "spreadConstraints: [{spreadByField: region, minGroups: 2}, {maxGroups: 2}]".into(),
            "clusters: {count: 2, spreadBy: cluster.muster.dev/region}",
        ),
        ("clusterAffinities: [{clusterNames: [a]}, {clusterNames: [b]}]".into(), "clusters: {names: [a], standby: {names: [b]}}"),
        (
            format!("clusterAffinities: [{{clusterNames: [a]}}, {{labelSelector: {{matchLabels: {{env: prod}}}}}}], {divided}}}"),
            "clusters: {names: [a, b]}, replicas: {mode: Divide, preferences: {a: {}, b: {tier: 1}}}",
        ),
        // Karmada ignores the spread under static weights.
        (format!("spreadConstraints: [{{maxGroups: 1}}], {divided}}}"), "replicas: {mode: Divide}"),
        (format!("{divided}, weightPreference: {{dynamicWeight: AvailableReplicas}}}}"), "replicas: {mode: Capacity}"),
        (
            format!("{divided}, weightPreference: {{staticWeightList: [{{targetCluster: {{clusterNames: [a, b]}}, weight: 2}}, {{targetCluster: {{clusterNames: [a]}}, weight: 1}}]}}}}"),
            "clusters: {names: [a, b]}, replicas: {mode: Divide, preferences: {a: {weight: 2}, b: {weight: 2}}}",
        ),
        (
            "clusterTolerations: [{key: gpu, operator: Exists}, {key: cluster.karmada.io/unreachable, effect: NoExecute, tolerationSeconds: 60}]".into(),
            "clusters: {tolerations: [{key: gpu, operator: Exists}]}, failover: {after: 60s}",
        ),
    ];
    for (theirs, ours) in cases {
        let result = import(&[policy("Propagation", "web", WEB, &format!("placement: {{{theirs}}}"))]);
        let expected =
            value(&format!("{{resources: [{WEB}], dependencies: false, suspend: true, conflict: Adopt, {ours}}}"));
        assert_eq!(
            (&find(&result, "Placement", "web")["spec"], untranslated(&result)),
            (&expected, vec![]),
            "{theirs}"
        );
    }
}

#[test]
fn what_has_no_equivalent_is_named_and_its_objects_fall_to_no_other_policy() {
    let cases = [
        ("activationPreference: Lazy", "spec.activationPreference"),
        ("failover: {application: {purgeMode: Never}}", "spec.failover.application"),
        ("suspension: {dispatchingOnClusters: {clusterNames: [a]}}", "spec.suspension.dispatchingOnClusters"),
        ("invented: 1", "spec.invented"),
        (
            "placement: {clusterTolerations: [{key: cluster.karmada.io/unreachable}, {key: cluster.karmada.io/not-ready, tolerationSeconds: 30}]}",
            "spec.placement.clusterTolerations",
        ),
        ("priority: high", "spec.priority"),
        ("placement: {spreadConstraints: [{spreadByField: zone}]}", "spec.placement.spreadConstraints[0]"),
        (
            "placement: {replicaScheduling: {replicaDivisionPreference: Aggregated}}",
            "spec.placement.replicaScheduling.replicaDivisionPreference",
        ),
    ];
    for (spec, field) in cases {
        let result = import(&[
            deployment("web", "", ""),
            policy("Propagation", "web", WEB, spec),
            policy("Propagation", "all", DEPLOYMENTS, ""),
        ]);
        assert_eq!(untranslated(&result), [format!("PropagationPolicy default/web {field}")]);
        assert!(find(&result, "Placement", "web").is_null() && find(&result, "Deployment", "web").is_null());
        assert_eq!(find(&result, "Placement", "all")["spec"]["exclude"], json!([value(WEB)]));
    }
    let refusal = |lines: &[String], namespace| {
        System::Karmada
            .translate(objects(&format!("{CLUSTERS}\n{}", lines.join("\n"))), namespace)
            .unwrap_err()
            .to_string()
    };
    assert!(
        refusal(&[deployment("web", "", ""), deployment("web", "", "hostPID: true")], None)
            .contains("default/web is given twice")
    );
    assert!(refusal(&[], Some("shpo")).contains("namespace shpo"));
    let future = objects(&format!("{CLUSTERS}\n{}", policy("Propagation", "web", WEB, "").replace("v1alpha1", "v2")));
    assert!(System::Karmada.translate(future, None).unwrap_err().to_string().contains("policy.karmada.io/v2"));
}

#[test]
fn a_name_beats_a_kind_and_the_policy_that_has_claimed_an_object_beats_both() {
    let policies = [policy("Propagation", "all", DEPLOYMENTS, ""), policy("Propagation", "web", WEB, "")];
    let specs = |metadata: &str| {
        let result = import(&[&policies[..], &[deployment("web", metadata, "")]].concat());
        assert_eq!(find(&result, "Deployment", "web")["metadata"], json!({"name": "web", "namespace": "default"}));
        json!(["all", "web"].map(|name| {
            ["priority", "exclude"].map(|field| find(&result, "Placement", name)["spec"][field].clone())
        }))
    };
    assert_eq!(specs(""), json!([[null, null], [2, null]]));
    let claimed =
        "annotations: {propagationpolicy.karmada.io/name: all, propagationpolicy.karmada.io/namespace: default}";
    assert_eq!(specs(claimed), json!([[null, null], [2, [value(WEB)]]]));
}

#[test]
fn dependencies_come_along_only_if_karmada_sends_them() {
    let others = "{apiVersion: v1, kind: Secret, metadata: {name: key}}\n{apiVersion: v1, kind: Secret, metadata: {name: unused}}";
    for (sends, expected) in [(true, vec!["key"]), (false, vec![])] {
        let web = deployment("web", "", "imagePullSecrets: [{name: key}]");
        let result =
            import(&[web, others.into(), policy("Propagation", "web", WEB, &format!("propagateDeps: {sends}"))]);
        assert_eq!(
            Vec::from_iter(result.printed().filter(|it| it.is_secret).map(|it| &it.manifest["metadata"]["name"])),
            expected
        );
    }
}

/// The Deployment as the Overrides make it in every member, and whether it needed one of its own.
fn overridden(pod: &str, policies: &[(&str, &str)]) -> (Value, bool) {
    let policies = policies
        .iter()
        .map(|(kind, it)| policy(kind, "change", WEB, &format!("overrideRules: [{{overriders: {{{it}}}}}]")));
    let result =
        import(&Vec::from_iter(policies.chain([deployment("web", "", pod), policy("Propagation", "web", WEB, "")])));
    assert_eq!(untranslated(&result), [""; 0]);
    let overrides = result
        .printed()
        .map(|it| &it.manifest)
        .filter(|it| it["spec"]["rules"].is_array() && it["spec"]["exclude"].is_null());
    let rules = overrides
        .flat_map(|it| it["spec"]["rules"].as_array().unwrap())
        .map(|it| serde_json::from_value(it.clone()).unwrap());
    let copy = apply_rules(&GroupKind::new("apps", "Deployment"), find(&result, "Deployment", "web"), rules.collect())
        .unwrap();
    (copy, !find(&result, "Override", "imported-deployment-web").is_null())
}

#[test]
fn overrides_give_karmadas_result_where_the_two_would_differ() {
    let (mirror, init) = (
        "imageOverrider: [{component: Registry, operator: replace, value: 'mirror:5000'}]",
        "initContainers: [{name: init, image: init}]",
    );
    let (image, args) = ("/spec/template/spec/containers/0/image", "/spec/template/spec/containers/0/args");
    let cases = [
        ("", mirror, image, json!("mirror:5000/web:1"), false),
        (init, mirror, "/spec/template/spec/initContainers/0/image", json!("init"), true),
        ("", "imageOverrider: [{component: Tag, operator: add, value: -eu}]", image, json!("ghcr.io/web:1-eu"), true),
        ("", "imageOverrider: [{component: Registry, operator: remove}]", image, json!("web:1"), true),
        (
            "",
            "argsOverrider: [{containerName: app, operator: remove, value: [a]}, {containerName: app, operator: add, value: [c]}]",
            args,
            json!(["b", "c"]),
            true,
        ),
        ("", "labelsOverrider: [{operator: replace, value: {absent: x}}]", "/metadata/labels", Value::Null, false),
        (
            "",
            "annotationsOverrider: [{operator: add, value: {a: '$${cluster.name} ${cluster.x}'}}]",
            "/metadata/annotations/a",
            json!("$${cluster.name} ${cluster.x}"),
            false,
        ),
        ("", "plaintext: [{path: /spec/replicas, operator: replace, value: 5}]", "/spec/replicas", json!(5), false),
    ];
    for (pod, overriders, pointer, expected, is_own) in cases {
        let (copy, own) = overridden(pod, &[("Override", overriders)]);
        assert_eq!((copy.pointer(pointer).unwrap_or(&Value::Null), own), (&expected, is_own), "{overriders}");
    }
    // Karmada applies a cluster's policies first, and muster last.
    let set = |count: u8| format!("plaintext: [{{path: /spec/replicas, operator: replace, value: {count}}}]");
    assert_eq!(overridden("", &[("ClusterOverride", &set(1)), ("Override", &set(2))]).0["spec"]["replicas"], 2);
}

#[test]
fn what_an_override_sets_in_a_secret_is_secret() {
    let both = format!("{WEB}, {{apiVersion: v1, kind: Secret}}");
    let change = "overrideRules: [{overriders: {plaintext: [{path: /data/key, operator: replace, value: aHVudGVy}]}}]";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: c2VjcmV0}}".into();
    let result = import(&[secret, policy("Propagation", "web", &both, ""), policy("Override", "key", &both, change)]);
    let open = Vec::from_iter(result.printed().filter(|it| !it.is_secret).map(|it| &it.manifest));
    let open = format!("{open:?} {:?} {:?}", result.notes, result.untranslated);
    assert!(!open.contains("aHVudGVy") && !open.contains("c2VjcmV0"), "{open}");
    assert!(find(&result, "Override", "imported-secret-key").to_string().contains("aHVudGVy"));
}

#[test]
fn an_override_of_both_secrets_and_config_maps_is_printed_for_the_config_maps() {
    let kinds = "{apiVersion: v1, kind: ConfigMap}, {apiVersion: v1, kind: Secret}";
    let change = "overrideRules: [{overriders: {plaintext: [{path: /data/env, operator: replace, value: prod}]}}]";
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {env: dev}}".into();
    let result = import(&[map, policy("Propagation", "all", kinds, ""), policy("Override", "env", kinds, change)]);
    assert!(
        result.printed().all(|it| !it.is_secret) && !find(&result, "Override", "imported-configmap-site").is_null()
    );
}

#[test]
fn a_field_override_is_taken_from_the_work_and_a_member_without_one_gets_nothing() {
    let kind = "{apiVersion: v1, kind: ConfigMap}";
    let map = |text: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: site, namespace: default}}, data: {{file: {text}}}}}"
        )
    };
    let rule = |member: &str| {
        format!(
            "{{targetCluster: {{clusterNames: [{member}]}}, overriders: {{fieldOverrider: [{{fieldPath: /data/file}}]}}}}"
        )
    };
    let work = format!(
        "{{apiVersion: work.karmada.io/v1alpha1, kind: Work, metadata: {{name: w, namespace: karmada-es-a}}, spec: {{workload: {{manifests: [{}]}}}}}}",
        map("new")
    );
    let given = [
        map("old"),
        policy("Propagation", "all", kind, ""),
        policy("Override", "file", kind, &format!("overrideRules: [{}, {}]", rule("a"), rule("b"))),
        work,
    ];
    assert_eq!(untranslated(&import(&given[..3])), ["ConfigMap default/site"]);
    let result = import(&given);
    let rules = find(&result, "Override", "imported-configmap-site")["spec"]["rules"].as_array().unwrap();
    let copy = |rule: &Value| {
        apply_rules(
            &GroupKind::new("", "ConfigMap"),
            &value(&map("old")),
            vec![serde_json::from_value(rule.clone()).unwrap()],
        )
        .ok()
    };
    assert_eq!(Vec::from_iter(rules.iter().map(copy)), [Some(value(&map("new"))), None]);
}

#[test]
fn a_name_that_is_taken_and_a_selector_of_karmadas_labels_are_untranslated() {
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}".into();
    let by_label = "{apiVersion: apps/v1, kind: Deployment, labelSelector: {matchLabels: {x.karmada.io/y: z}}}";
    let result = import(&[
        namespace,
        policy("ClusterPropagation", "namespace-shop", WEB, ""),
        policy("Propagation", "web", by_label, ""),
    ]);
    assert_eq!(
        untranslated(&result),
        [
            "ClusterPlacement namespace-shop metadata.name",
            "PropagationPolicy default/web spec.resourceSelectors[0].labelSelector"
        ]
    );
}

#[test]
fn a_clusters_single_zone_is_kept_and_its_proxy_headers_are_noted() {
    let result = import(&["{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: d}, spec: {zone: z1, proxyHeader: {key: hush}}}".into()]);
    assert_eq!(find(&result, "MemberCluster", "d")["metadata"]["labels"]["cluster.muster.dev/zone"], "z1");
    assert_eq!(Vec::from_iter(result.notes.iter().map(|it| &*it.field)), ["spec.proxyHeader"]);
    assert!(!format!("{result:?}").contains("hush"));
}
