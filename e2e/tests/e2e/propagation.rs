//! The main job: an object appears, changes, heals and disappears in every selected member.

use muster_e2e::*;
use serde_json::{Value, json};

use crate::{manifests::*, reports::*};

const KINDS: [&str; 7] = ["ConfigMap", "Secret", "Deployment", "ReplicaSet", "DaemonSet", "Ingress", WIDGET];

fn apply_one_of_each(hub: &Cluster, labels: &str) {
    let pods = |app: &str| {
        format!(
            "selector: {{matchLabels: {{app: {app}}}}}, template: {{metadata: {{labels: {{app: {app}}}}}, spec: {{containers: [{{name: app, image: app}}]}}}}"
        )
    };
    for (api_version, kind, body) in [
        ("v1", "ConfigMap", "data: {a: b}".to_owned()),
        ("v1", "Secret", "stringData: {password: swordfish}".to_owned()),
        ("apps/v1", "Deployment", format!("spec: {{{}}}", pods("deployment"))),
        ("apps/v1", "ReplicaSet", format!("spec: {{{}}}", pods("replicas"))),
        ("apps/v1", "DaemonSet", format!("spec: {{{}}}", pods("daemons"))),
        (
            "networking.k8s.io/v1",
            "Ingress",
            "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}".to_owned(),
        ),
        ("$ID.example.com/v1", "Widget", "spec: {size: 3}".to_owned()),
    ] {
        hub.apply(&format!(
            "apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: web, labels: {{{labels}}}}}\n{body}"
        ));
    }
}

#[test]
fn objects_of_any_kind_appear_change_heal_and_disappear() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&wildcard_placement("all", ""));
    for cluster in [hub, a, b] {
        cluster.apply(WIDGET_DEFINITION);
    }
    apply_one_of_each(hub, "tier: front, gone: soon");
    let each =
        |check: &dyn Fn(&Cluster, &str)| KINDS.iter().for_each(|kind| [a, b].iter().for_each(|it| check(it, kind)));
    each(&|member, kind| drop(member.wait_for(kind, "web", "/metadata/labels/muster.dev~1federation", fleet.id())));
    wait_ready(hub, "all");
    hub.wait_for("Placement", "all", "/status/readyCopies", 14);
    assert_eq!(a.field("Secret", "web", "/data/password"), "c3dvcmRmaXNo");
    assert!(!a.has("ServiceAccount", "default") || a.field("ServiceAccount", "default", "/metadata/labels").is_null());

    apply_one_of_each(hub, "tier: back");
    each(&|member, kind| {
        assert_eq!(
            member.wait_for(kind, "web", "/metadata/labels/tier", "back")["metadata"]["labels"].get("gone"),
            None
        );
    });

    for kind in KINDS {
        a.patch(kind, "web", json!({"metadata": {"labels": {"tier": "tampered", "local": "note"}}}));
        let uid = b.uid(kind, "web");
        b.delete(kind, "web");
        assert_eq!(a.wait_for(kind, "web", "/metadata/labels/tier", "back")["metadata"]["labels"]["local"], "note");
        eventually(|| b.field(kind, "web", "/metadata/uid"), |new| new.is_string() && *new != *uid);
    }

    // Nothing hangs on muster: it has left no mark on a template.
    for kind in KINDS {
        let metadata = &hub.get(kind, "web").unwrap()["metadata"];
        assert_eq!((&metadata["labels"], &metadata["finalizers"]), (&json!({"tier": "back"}), &Value::Null));
        assert!(!metadata["annotations"].to_string().contains("muster"), "{metadata}");
        hub.delete(kind, "web");
    }
    each(&|member, kind| member.wait_absent(kind, "web"));
    wait_for(|| hub.list("Propagation").len(), 0);
    wait_for_reason(hub, "Placement", "all", "Ready", "NoObjects");
    assert!(!fleet.muster.logs().contains("c3dvcmRmaXNo") && !fleet.muster.logs().contains("swordfish"));
}

#[test]
fn an_object_that_is_not_ours_is_left_alone_until_it_is_to_be_adopted() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    a.create_namespace();
    // A controller could have copied the label onto it.
    a.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {muster.dev/federation: $ID}}, data: {mode: own, old: key}}");
    let own = a.get("ConfigMap", "web");
    hub.apply(&config_map("web", "fleet"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));

    b.wait_for("ConfigMap", "web", "/data/mode", "fleet");
    assert_contains(&wait_for_state(hub, "ConfigMap", "web", "a", "Conflict"), "conflict: Adopt");
    wait_for_reason(hub, "Placement", "web", "Synced", "Conflict");
    assert_eq!(hub.field("Placement", "web", "/status/failures/0/cluster"), "a");
    fleet.forget_writes();
    fleet.muster.restart();
    hub.delete("ConfigMap", "web");
    b.wait_absent("ConfigMap", "web");
    wait_for(|| hub.list("Propagation").len(), 0);
    assert_eq!((a.get("ConfigMap", "web"), a.writes()), (own.clone(), vec![]));

    hub.apply(&placement_of("web", CONFIG_MAPS, "conflict: Adopt"));
    hub.apply(&config_map("web", "fleet"));
    let adopted = a.wait_for("ConfigMap", "web", "/data", json!({"mode": "fleet"}));
    assert_eq!(adopted["metadata"]["uid"], own.unwrap()["metadata"]["uid"]);
}

#[test]
fn drift_can_be_reported_and_a_placement_suspended() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("web", "fleet"));
    hub.apply(&placement_of("web", CONFIG_MAPS, "drift: Report"));
    wait_ready(hub, "web");
    a.patch("ConfigMap", "web", json!({"data": {"mode": "hotfix"}}));
    assert_contains(&wait_for_state(hub, "ConfigMap", "web", "a", "Drifted"), "data.mode");
    assert_eq!(a.field("ConfigMap", "web", "/data/mode"), "hotfix");

    hub.apply(&placement_of("web", CONFIG_MAPS, "suspend: true"));
    wait_for_state(hub, "ConfigMap", "web", "b", "Suspended");
    hub.apply(&config_map("web", "next"));
    wait_for_reason(hub, "Placement", "web", "Synced", "Suspended");
    b.stays(seconds(1), "ConfigMap", "web", "/data/mode", "fleet");

    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    a.wait_for("ConfigMap", "web", "/data/mode", "next");
    b.wait_for("ConfigMap", "web", "/data/mode", "next");
}

#[test]
fn a_member_that_joins_or_is_relabelled_gets_its_objects() {
    let fleet = Fleet::builder().unlisted("b").start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("everywhere", "on"));
    hub.apply(&config_map("prod", "on"));
    hub.apply(&placement_of("everywhere", "{apiVersion: v1, kind: ConfigMap, name: everywhere}", ""));
    let in_prod = "clusters: {selector: {matchLabels: {env: prod}}}";
    hub.apply(&placement_of("prod", "{apiVersion: v1, kind: ConfigMap, name: prod}", in_prod));
    a.wait_present("ConfigMap", "everywhere");
    assert_contains(&wait_for_reason(hub, "Placement", "prod", "Ready", "NotPlaced"), "selects no member");

    fleet.list_member("b", b);
    b.wait_present("ConfigMap", "everywhere");
    hub.patch("MemberCluster", "b", json!({"metadata": {"labels": {"env": "prod"}}}));
    b.wait_present("ConfigMap", "prod");
    assert!(!a.has("ConfigMap", "prod"));
}

#[test]
fn precedence_exclusion_and_namespace_selectors_decide_who_governs() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.patch("Namespace", "$ID", json!({"metadata": {"labels": {"team": fleet.id()}}}));
    let cluster_placement = |rules: &str| {
        hub.apply(&format!(
            "
            apiVersion: muster.dev/v1alpha1
            kind: ClusterPlacement
            metadata: {{name: platform}}
            spec:
              resources:
                - {{apiVersion: v1, kind: ConfigMap, namespaceSelector: {{matchLabels: {{team: $ID}}}}}}
                - {{apiVersion: v1, kind: Namespace, name: $ID}}
              exclude: [{{apiVersion: v1, kind: ConfigMap, name: local}}]
              clusters: {{names: [a]}}
              {rules}"
        ))
    };
    hub.apply(&config_map("web", "on"));
    hub.apply(&config_map("local", "on"));
    cluster_placement("");
    a.wait_present("ConfigMap", "web");
    a.wait_for("Namespace", "$ID", "/metadata/labels/muster.dev~1federation", fleet.id());
    assert_eq!(a.field("Namespace", "$ID", "/metadata/labels/team"), fleet.id());
    let uid = a.uid("ConfigMap", "web");
    let governor = || propagation(hub, "ConfigMap", "web")["spec"]["placement"]["name"].clone();

    hub.apply(&placement_of("team", "{apiVersion: v1, kind: ConfigMap, name: web}", ""));
    b.wait_present("ConfigMap", "web");
    hub.wait_for("ClusterPlacement", "platform", "/status/outranked", 1);
    cluster_placement("priority: 1");
    wait_for(governor, "platform");
    hub.apply(&placement_of("team", "{apiVersion: v1, kind: ConfigMap, name: web}", "priority: 2"));
    wait_for(governor, "team");
    cluster_placement("enforced: true");
    b.wait_absent("ConfigMap", "web");

    assert_eq!((governor(), a.uid("ConfigMap", "web")), (json!("platform"), uid));
    assert!(!a.has("ConfigMap", "local"));
}

#[test]
fn a_misspelt_kind_and_a_members_refusal_are_named_and_stop_nothing_else() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let denied = a.proxy().answer(403, |request| request.is_write() && request.name == "web");
    hub.apply(&config_map("web", "on"));
    hub.apply(&config_map("other", "on"));
    hub.apply("{apiVersion: v1, kind: Secret, metadata: {name: local}}");
    hub.apply(&placement_of("typo", "{apiVersion: apps/v1, kind: Deploymnet}", ""));
    hub.apply(&placement_of("scope", "{apiVersion: v1, kind: Namespace}", ""));
    hub.apply(&placement_of(
        "leaky",
        "{apiVersion: v1, kind: Secret}",
        "exclude: [{apiVersion: v1, kind: Secrets, name: local}]",
    ));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));

    assert_contains(
        &wait_for_reason(hub, "Placement", "typo", "Synced", "UnknownKind"),
        "did you mean Deployment in apps/v1?",
    );
    assert_contains(&wait_for_reason(hub, "Placement", "scope", "Synced", "Invalid"), "needs a ClusterPlacement");
    assert_contains(&wait_for_reason(hub, "Placement", "leaky", "Synced", "UnknownKind"), "did you mean Secret");
    assert_contains(&wait_for_reason(hub, "Placement", "web", "Synced", "Failed"), "ConfigMap");
    assert_contains(&wait_for_state(hub, "ConfigMap", "web", "a", "Failed"), "cannot create it");
    assert!(b.has("ConfigMap", "web") && a.has("ConfigMap", "other") && !b.has("Secret", "local"));
    assert_contains(
        &hub.try_apply(&placement_of("bare", "{kind: Secret}", "")).unwrap_err().to_string(),
        "apiVersion is required",
    );

    denied.lift();
    wait_ready(hub, "web");
}
