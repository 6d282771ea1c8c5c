use muster_e2e::*;

use super::{actions, assert_says, file, preview};
use crate::manifests::*;

fn plan(fleet: &Fleet, path: &str, flags: &[&str]) -> Output {
    preview(fleet, &[&["plan", "-f", path], flags].concat())
}

/// Whether `actual` has every field of `planned`, and its lists no other items.
fn holds(actual: &Value, planned: &Value) -> bool {
    match planned {
        Value::Object(fields) => fields.iter().all(|(name, value)| holds(&actual[name], value)),
        Value::Array(list) => actual.as_array().is_some_and(|all| {
            all.len() == list.len() && all.iter().zip(list).all(|(actual, planned)| holds(actual, planned))
        }),
        _ => actual == planned || (planned.as_str().is_some_and(|it| it.starts_with("(hidden")) && actual.is_string()),
    }
}

/// Plans the file, applies it with kubectl, and checks the members against the plan, which it returns.
#[track_caller]
fn plan_and_apply(fleet: &Fleet, path: &str) -> Value {
    fleet.forget_writes();
    let planned = plan(fleet, path, &["-o", "json"]).json();
    let copies = planned["objects"].as_array().unwrap().iter().flat_map(|object| {
        let text = |field: &str| object["resource"][field].as_str().unwrap_or_default();
        let kind = format!("{}/{}", text("apiVersion"), text("kind"));
        object["clusters"].as_array().unwrap().iter().map(move |copy| {
            let member = fleet.members().iter().find(|member| copy["name"] == member.name()).unwrap();
            (member, kind.clone(), text("name"), copy, member.get(&kind, text("name")))
        })
    });
    let copies: Vec<_> = copies.collect();
    fleet.members().iter().for_each(|member| assert_eq!(member.writes(), []));

    // kubectl applies one object after another, and a running muster would act on the states between.
    fleet.muster.terminate();
    fleet.hub().kubectl(&["apply", "-f", path]).success();
    fleet.muster.start();
    let is_ours = |object: &Value| object["metadata"]["labels"]["muster.dev/federation"] == fleet.id();
    for (member, kind, name, copy, before) in &copies {
        let action = copy["action"].as_str().unwrap();
        let after = eventually(
            || member.get(kind, name),
            |after| match (action, after) {
                ("Remove", after) => before.is_some() && after.is_none(),
                (_, None) => false,
                ("Release" | "Conflict", Some(after)) => !is_ours(after),
                ("None", Some(after)) => is_ours(after),
                (_, Some(after)) => holds(after, &copy["manifest"]) && after["spec"]["replicas"] == copy["replicas"],
            },
        );
        assert_eq!(before.is_none(), action == "Create", "{kind} {name}: {copy}");
        if let Some((before, after)) = before.as_ref().zip(after) {
            assert_eq!(before["metadata"]["uid"], after["metadata"]["uid"]);
            assert_eq!(before["spec"]["template"] != after["spec"]["template"], copy["restarts"] == true, "{copy}");
        }
    }
    fleet.settle();
    for member in fleet.members() {
        let changed = copies.iter().filter(|(other, _, _, copy, _)| {
            other.name() == member.name() && copy["action"] != "None" && copy["action"] != "Conflict"
        });
        let expected: std::collections::BTreeSet<_> = changed.map(|(_, _, name, ..)| name.to_string()).collect();
        let writes = member.writes().into_iter().filter(|write| write.succeeded() && write.resource != "namespaces");
        assert_eq!(
            writes.map(|write| write.name).collect::<std::collections::BTreeSet<_>>(),
            expected,
            "in {}",
            member.name()
        );
    }
    assert_says(&plan(fleet, path, &["--exit-code"]).success(), &["No copy would change."]);
    planned
}

fn secret(password: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{user: admin, password: {password}}}}}"
    )
}

fn web(replicas: u32, settings: &str, pod: &str) -> String {
    let volumes = format!("{{name: c, configMap: {{name: {settings}}}}}, {{name: s, secret: {{secretName: login}}}}");
    deployment_with("web", replicas, &format!("volumes: [{volumes}], {pod}"))
}

#[test]
fn the_members_end_up_exactly_as_the_plan_said() {
    let fleet = Fleet::builder().members(3).start();
    let [_, a, _, c] = fleet.clusters();
    let divided = |rules: &str| placement_of("web", DEPLOYMENTS, &format!("replicas: {{mode: Divide}}, {rules}"));
    c.apply(&deployment("web", 1, "theirs"));

    let first = [
        config_map("one", "1"),
        secret("swordfish"),
        web(4, "one", "hostname: old"),
        divided("clusters: {names: [a, b]}"),
    ];
    let path = file(&fleet, &first.each_ref().map(String::as_str));
    assert_eq!(plan(&fleet, &path, &["--exit-code"]).code, Some(3));
    assert_eq!(
        actions(&plan_and_apply(&fleet, &path)),
        [
            "ConfigMap/one a Create",
            "ConfigMap/one b Create",
            "Secret/login a Create",
            "Secret/login b Create",
            "Deployment/web a Create 2",
            "Deployment/web b Create 2",
        ]
    );

    // A dropped field, a new dependency, a new password, a move and an adoption, all at once.
    let rules = "clusters: {names: [a, c]}, conflict: Adopt";
    let second = [config_map("two", "2"), secret("marlin-99"), web(6, "two", ""), divided(rules)];
    let path = file(&fleet, &second.each_ref().map(String::as_str));
    let text = plan(&fleet, &path, &[]).success();
    assert_says(&text, &["a update replicas 2 → 3; pods restart", "- hostname: old", "+ password: (hidden, new)"]);
    let planned = plan_and_apply(&fleet, &path);
    for hidden in ["swordfish", "c3dvcmRmaXNo", "marlin-99", "bWFybGluLTk5", "YWRtaW4", "\x1b"] {
        assert!(!text.contains(hidden) && !planned.to_string().contains(hidden), "{hidden:?} is in {text}{planned}");
    }
    assert_eq!(
        actions(&planned),
        [
            "ConfigMap/one a Remove",
            "ConfigMap/one b Remove",
            "ConfigMap/two a Create",
            "ConfigMap/two c Create",
            "Secret/login a Update",
            "Secret/login b Remove",
            "Secret/login c Create",
            "Deployment/web a Update 3 restarts",
            "Deployment/web b Remove",
            "Deployment/web c Adopt 3 restarts",
        ]
    );
    assert_eq!(a.field("Deployment", "web", "/spec/template/spec/hostname"), Value::Null);
}

#[test]
fn held_removals_conflicts_refusals_and_unreachable_members_are_foreseen() {
    let fleet = Fleet::builder().flag("--removal-limit=2").start();
    let [hub, a, b] = fleet.clusters();
    let label = |env: &str| {
        format!(
            "{{apiVersion: muster.dev/v1alpha1, kind: MemberCluster, metadata: {{name: b, labels: {{env: {env}}}}}}}"
        )
    };
    hub.apply(&label("prod"));
    hub.apply(&label("prod").replace("name: b", "name: a"));
    hub.apply(&wildcard_placement("all", "clusters: {selector: {matchLabels: {env: prod}}}"));
    hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {mode: '1', dropped: '1'}}");
    hub.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: z}, data: {mode: '1'}, immutable: true}");
    hub.apply(&deployment("web", 2, "web:1"));
    fleet.cli(&["status", "--wait"]).success();
    a.apply(&config_map("taken", "theirs"));
    let planned = |manifests: &[&str], flags: &[&str]| plan(&fleet, &file(&fleet, manifests), flags);
    let acts = |manifests: &[&str], flag| actions(&planned(manifests, &["-o", "json", flag]).json());

    let relabelled = label("test");
    let leaving = |held| ["ConfigMap/x", "ConfigMap/z", "Deployment/web"].map(|name| format!("{name} b Remove{held}"));
    let in_b = |flag| Vec::from_iter(acts(&[&relabelled], flag).into_iter().filter(|line| line.contains(" b ")));
    assert_eq!(in_b("--removal-limit=3"), leaving(""));
    assert_eq!(in_b("--removal-limit=2"), leaving(" held"));

    let patch = "{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {name: o}, spec: {resources: \
        [{apiVersion: v1, kind: ConfigMap, name: z}], rules: [{clusters: {names: [a]}, patch: {data: {mode: '2'}}}]}}";
    let troubled = [&config_map("taken", "ours"), patch];
    let expected =
        ["ConfigMap/taken a Conflict", "ConfigMap/taken b Create", "ConfigMap/z a Update fails", "ConfigMap/z b None"];
    assert_eq!(acts(&troubled, "--namespace=$ID"), expected);
    planned(&troubled, &["--strict"]).fails(1, "2 problems");
    assert_says(&planned(&[&config_map("x", "1")], &[]).success(), &["- dropped:", "b update", "as in a"]);
    planned(&[&deployment("web", 2, "web:1").replace("replicas", "replica")], &[])
        .fails(1, "proposed.yaml, document 1");

    let misshapen = planned(&[&secret("47114711")], &[]);
    assert!(!misshapen.stderr.contains("47114711"), "{misshapen:?}");
    misshapen.fails(1, "each of a Secret's values, as text");

    // Neither the namespace nor the kind is anywhere yet.
    let widget = "{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: w, namespace: $ID-new}}";
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: s, namespace: $ID-new}, spec: {ports: [{port: 80}]}}";
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: widgets.$ID.example.com}";
    let policy =
        cluster_placement_of("$ID", &format!("{{kind: '*', namespace: $ID-new}}, {crd}"), "clusters: {names: [a]}");
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: $ID-new}}";
    let fresh = planned(&[namespace, WIDGET_DEFINITION, widget, service, &policy], &["-o", "json", "--strict"]).json();
    let mut created = actions(&fresh);
    created.sort();
    let definition = format!("CustomResourceDefinition/widgets.{}.example.com a Create", fleet.id());
    assert_eq!(created, [&definition, "Service/s a Create", "Widget/w a Create"]);
    let spec = &fresh["objects"][1]["clusters"][0]["manifest"]["spec"];
    assert_eq!(*spec, json!({"ports": [{"port": 80, "protocol": "TCP", "targetPort": 80}]}), "{fresh}");
    assert!(!hub.has("Namespace", "$ID-new"));

    hub.apply(&relabelled);
    hub.wait_for("MemberCluster", "b", "/status/heldRemovals/count", 3);
    assert_eq!(in_b("--removal-limit=50"), leaving(" held"));
    hub.apply(&label("prod"));
    fleet.cli(&["status", "--wait"]).success();

    fleet.muster.terminate();
    b.proxy().cut();
    let blind = planned(&[&deployment("web", 2, "web:1")], &["-o", "json", "--exit-code"]);
    assert_eq!(blind.code, Some(3), "{blind:?}");
    assert_says(&blind.stderr, &["warning: b cannot be reached"]);
    let lines = actions(&serde_json::from_str(&blind.stdout).unwrap());
    assert_eq!(lines, ["Deployment/web a None 2", "Deployment/web b None 2 unknown"]);
}

#[test]
fn a_staged_change_is_shown_at_its_end_with_each_members_stage() {
    let fleet = Fleet::start();
    let [hub, a, _] = fleet.clusters();
    let maps = |names: &[&str]| {
        let maps = names.iter().map(|name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"));
        bundle("maps", &[&maps.collect::<Vec<_>>().join(", ")])
    };
    let stages = "[{name: canary, clusters: {names: [a]}}, {name: prod, approval: true}]";
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&maps(&["kept", "old"]));
    hub.apply(&placement("all", ""));
    fleet.cli(&["status", "--wait"]).success();
    hub.apply(&placement("all", &format!("rollout: {{stages: {stages}}}")));
    hub.wait_for("Placement", "all", "/status/rollout/phase", "Complete");
    let planned = |manifest: &str| actions(&plan(&fleet, &file(&fleet, &[manifest]), &["-o", "json"]).json());

    assert_eq!(planned(&deployment("web", 2, "web:1")), ["Deployment/web a Update 2", "Deployment/web b Update 2"]);
    assert_eq!(planned(&maps(&["kept"]))[2..], ["ConfigMap/old a Remove in canary", "ConfigMap/old b Remove in prod"]);
    let newer = deployment("web", 1, "web:2");
    let in_prod = "Deployment/web b Update 1 restarts in prod";
    assert_eq!(planned(&newer), ["Deployment/web a Update 1 restarts in canary", in_prod]);

    hub.apply(&newer);
    a.wait_for("Deployment", "web", "/spec/template/spec/containers/0/image", "web:2");
    hub.wait_for("Placement", "all", "/status/rollout/phase", "AwaitingApproval");
    assert_eq!(planned(&newer), ["Deployment/web a None 1", in_prod]);
    assert_says(&preview(&fleet, &["explain", "deploy/web"]).success(), &["its rollout is AwaitingApproval"]);
}
