use muster_e2e::*;
use muster_preview::built_in_kinds;

use super::{actions, assert_says, file};
use crate::manifests::*;

/// With no kubeconfig at all.
fn offline(path: &str, flags: &[&str]) -> Output {
    run(muster_command().args(["plan", "--offline", "-f", path]).args(flags))
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "muster.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
fn an_offline_plan_needs_only_files() {
    let fleet = Fleet::builder().members(0).build();
    let member = |name: &str, env: &str| {
        format!(
            "{{apiVersion: muster.dev/v1alpha1, kind: MemberCluster, metadata: {{name: {name}, labels: {{env: {env}}}}}}}"
        )
    };
    let members = [member("eu", "prod"), member("us", "prod"), member("lab", "test")].join(", ");
    let members = format!("{{apiVersion: v1, kind: List, items: [{members}]}}");
    let rules = "clusters: {selector: {matchLabels: {env: prod}}}, replicas: {mode: Divide, preferences: {eu: {weight: 2}, us: {}}}";
    let scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: \
        {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 3, maxReplicas: 30}}";
    let site = "{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {name: site}, spec: {resources: \
        [{apiVersion: v1, kind: ConfigMap}], rules: [{patch: {data: {site: '${cluster.name}'}}}]}}";
    let manifests = [
        &members,
        &wildcard_placement("shop", rules),
        &deployment("web", 9, "web:1"),
        &bundle("extra", &["{apiVersion: v1, kind: ConfigMap, metadata: {name: packed}}"]),
        "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g}}",
        scaler,
        site,
    ];
    let path = file(&fleet, &manifests);

    let plan = offline(&path, &["-o", "json"]).json();
    assert_eq!(
        actions(&plan),
        [
            "ConfigMap/packed eu Create",
            "ConfigMap/packed us Create",
            "Deployment/web eu Create 6",
            "Deployment/web us Create 3",
            "HorizontalPodAutoscaler/web eu Create",
            "HorizontalPodAutoscaler/web us Create",
            "Gadget/g eu Create",
            "Gadget/g us Create",
        ]
    );
    let manifest = |object: usize| &plan["objects"][object]["clusters"][1]["manifest"];
    assert_eq!([&manifest(0)["data"]["site"], &manifest(2)["spec"]["maxReplicas"]], [&json!("us"), &json!(10)]);
    let rejected = json!([{"name": "lab", "reason": "clusters.selector does not match its labels"}]);
    assert_eq!(plan["objects"][1]["rejected"], rejected);
    assert_says(&plan["warnings"].to_string(), &["no CRD for Gadget.example.com"]);
    assert_says(&offline(&path, &[]).success(), &["as in eu, but:", "+ replicas: 3", "Copies: 8 to create."]);

    offline(&file(&fleet, &manifests[1..]), &[]).fails(1, "the files have no MemberCluster");
    let misspelt = placement_of("p", "{apiVersion: apps/v1, kind: Deploymnet}", "");
    offline(&file(&fleet, &[&members, &misspelt]), &["--strict"]).fails(1, "did you mean Deployment");
    let old = deployment("web", 1, "web:1").replace("apps/v1", "extensions/v1beta1");
    offline(&file(&fleet, &[&members, &old]), &[]).fails(1, "did you mean Deployment in apps/v1");
    let (web, everywhere) = (deployment("web", 1, "web:1"), placement_of("p", DEPLOYMENTS, ""));
    let quoted = crate::overrides::override_of("Override", "o", DEPLOYMENTS, "{patch: {spec: {minReadySeconds: '4'}}}");
    offline(&file(&fleet, &[&members, &web, &everywhere, &quoted]), &["--strict"])
        .fails(1, "spec.minReadySeconds: must be a whole number");
}

#[test]
fn offline_refuses_just_what_an_api_server_does_and_knows_its_kinds() {
    let fleet = Fleet::builder().members(0).start();
    let hub = fleet.hub();
    fleet.muster.terminate();

    let maps = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    let placement = |mut spec: Value| {
        spec.as_object_mut().unwrap().entry("resources").or_insert(maps.clone());
        object("Placement", "tried", spec)
    };
    let clusters = |choice| placement(json!({"clusters": choice}));
    let requirement = |it| clusters(json!({"selector": {"matchExpressions": [it]}}));
    let preference = |it| placement(json!({"replicas": {"mode": "Divide", "preferences": {"a": it}}}));
    let rule = |rule| object("Override", "tried", json!({"resources": maps, "rules": [rule]}));
    let member = |spec| object("MemberCluster", "tried", spec);
    let bundled = |manifest| object("Bundle", "tried", json!({"manifests": [manifest]}));
    let with = |field: &str, value| {
        let mut object = placement(json!({}));
        object["metadata"][field] = value;
        object
    };
    // Each with the field that is at fault, if one is.
    let cases = [
        (placement(json!({"priority": i32::MAX, "onDelete": "Orphan", "failover": {"after": "1h30m"}})), ""),
        (placement(json!({"clusters": null, "suspend": null})), ""),
        (placement(json!({"resources": []})), "spec.resources"),
        (placement(json!({"resources": [{"apiVersion": "v1"}]})), "spec.resources[0].kind"),
        (placement(json!({"resources": [{"kind": "Secret"}]})), "spec.resources[0]"),
        (placement(json!({"resources": [{"kind": "*"}]})), ""),
        (placement(json!({"resources": [{"kind": "*", "name": ""}]})), "spec.resources[0].name"),
        (placement(json!({"cluster": {}})), "spec.cluster"),
        (placement(json!({"enforced": true})), "spec.enforced"),
        (object("ClusterPlacement", "tried", json!({"resources": maps, "enforced": true})), ""),
        (placement(json!({"onDelete": "Keep"})), "spec.onDelete"),
        (placement(json!({"suspend": "true"})), "spec.suspend"),
        (placement(json!({"priority": 1_u64 << 31})), "spec.priority"),
        (placement(json!({"priority": 1.5})), "spec.priority"),
        (placement(json!({"failover": {"after": "5 minutes"}})), "spec.failover.after"),
        (placement(json!({"failover": {"enabled": false, "after": "5m"}})), "spec.failover"),
        (placement(json!({"failover": {"enabled": true, "after": "5m"}})), ""),
        (placement(json!({"replicas": {"preferences": {"a": {}}}})), "spec.replicas"),
        (preference(json!({"min": 2, "max": 2})), ""),
        (preference(json!({"min": 3, "max": 2})), "spec.replicas.preferences"),
        (preference(json!({"weight": -1})), "spec.replicas.preferences.a.weight"),
        (clusters(json!({"count": 0})), "spec.clusters.count"),
        (clusters(json!({"names": "a"})), "spec.clusters.names"),
        (clusters(json!({"names": [null]})), "spec.clusters.names[0]"),
        (clusters(json!({"spreadBy": "zone"})), "spec.clusters"),
        (clusters(json!({"spreadBy": "zone", "count": 2})), ""),
        (clusters(json!({"standby": {}})), "spec.clusters.standby"),
        (clusters(json!({"tolerations": [{"operator": "Exists", "value": "x"}]})), "spec.clusters.tolerations[0]"),
        (clusters(json!({"tolerations": [{"operator": "Exists"}, {"key": "k"}]})), ""),
        (clusters(json!({"tolerations": vec![json!({"key": "k"}); 65]})), "spec.clusters.tolerations"),
        (clusters(json!({"selector": {"matchLabels": {"tier": 1}}})), "spec.clusters.selector.matchLabels.tier"),
        (
            requirement(json!({"key": "k", "operator": "In", "values": []})),
            "spec.clusters.selector.matchExpressions[0]",
        ),
        (requirement(json!({"key": "k", "operator": "In", "values": ["v"]})), ""),
        (rule(json!({"patch": {"any": {"thing": null}}})), ""),
        (rule(json!({"jsonPatch": [{"op": "move", "path": "/a"}]})), "spec.rules[0].jsonPatch[0]"),
        (rule(json!({"jsonPatch": [{"op": "move", "path": "/a", "from": "/b"}]})), ""),
        (rule(json!({"jsonPatch": [{"op": "add", "path": "a", "value": 1}]})), "spec.rules[0].jsonPatch[0].path"),
        (rule(json!({"images": [{"name": "nginx"}]})), "spec.rules[0].images[0]"),
        (placement(json!({"rollout": {"stages": [{"name": "a"}, {"name": "b", "soak": "1m"}]}})), ""),
        (placement(json!({"rollout": {"stages": [{"name": "a"}, {"name": "a"}]}})), "spec.rollout.stages"),
        (member(Value::Null), ""),
        (member(json!({"taints": [{"key": "k", "effect": "PreferNoSchedule"}]})), "spec.taints[0].effect"),
        (member(json!({"secretRef": {"name": "s", "namespace": "other"}})), "spec.secretRef.namespace"),
        (bundled(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "any": 1})), ""),
        (bundled(json!({"apiVersion": "v1", "metadata": {"name": "m"}})), "spec.manifests[0].kind"),
        (object("Placement", "tried", Value::Null), "spec"),
        (with("name", json!("Not_Valid")), "metadata.name"),
        (with("label", json!({})), "metadata.label"),
        (with("labels", json!({"a": "two words"})), "metadata.labels.a"),
        (with("labels", json!({"example.com/A_b": ""})), ""),
    ];
    let (client, kinds) = (crate::client::client(hub), built_in_kinds());
    for (case, field) in &cases {
        let kind = kinds.iter().find(|kind| case["kind"] == kind.kind).unwrap();
        let path = format!("{}?dryRun=All&fieldValidation=Strict", kind.collection(fleet.id()));
        let verdict = block_on(client.create(&path, case.to_string().into())).map(drop);
        assert_eq!(verdict.is_ok(), field.is_empty(), "the server says {verdict:?} of {case}");
    }
    let (good, bad): (Vec<_>, Vec<_>) = cases.iter().partition(|(_, field)| field.is_empty());
    let check = |cases: &[&(Value, &str)]| {
        offline(&fleet.file("cases.json", &cases.iter().map(|(case, _)| format!("{case}\n")).collect::<String>()), &[])
    };
    check(&good).success();
    let refused = check(&bad);
    for (number, (case, field)) in (1..).zip(&bad) {
        let (place, field) = (format!("cases.json, document {number},"), format!(": {field}"));
        let is_named = refused.stderr.lines().any(|line| line.contains(&place) && line.contains(&field));
        assert!(is_named && refused.code == Some(1), "{case} gave {refused:?}");
    }

    let served = block_on(muster_client::discovery::Discovery::fetch(&client)).unwrap();
    let address = |kind: &muster_client::resource::ApiResource| (kind.kind.clone(), kind.collection("namespace"));
    let known: Vec<_> = kinds.iter().map(address).collect();
    let stored = served.resources().filter(|kind| kind.allows("watch") && !kind.group.ends_with("example.com"));
    let (lacking, found): (Vec<_>, Vec<_>) = stored.map(|kind| address(kind)).partition(|kind| !known.contains(kind));
    assert!(lacking.is_empty() && found.len() > 50, "{lacking:?}");
}
