//! An object is planned again once muster can read what it waited for, or what changed while muster could not.

use muster_e2e::*;

use crate::{
    autoscalers::{IMAGE, SCALED, autoscaler},
    manifests::*,
    reports::*,
};

#[test]
fn a_workload_that_froze_while_the_hosts_autoscalers_could_not_be_read_goes_on_by_itself() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&deployment("web", 2, "app:1"));
    hub.apply(&placement_of("web", SCALED, "replicas: {mode: Divide}"));
    wait_ready(hub, "web");

    let failing = hub.proxy().answer(500, |request| request.resource == "horizontalpodautoscalers");
    eventually(|| (hub.proxy().end_watches(Some(410)), failing.hits()), |(_, hits)| *hits > 0);
    wait_for_reason(hub, "Placement", "web", "Synced", "Frozen");
    hub.apply(&deployment("web", 2, "app:2"));
    eventually(|| hub.list("Propagation")[0].to_string(), |it| it.contains("cannot read the host's autoscalers"));
    stays(seconds(3), || [a, b].map(|member| member.field("Deployment", "web", IMAGE)), ["app:1", "app:1"]);

    failing.lift();
    for member in [a, b] {
        member.wait_for("Deployment", "web", IMAGE, "app:2");
    }
}

/// Makes `change` between the end of the resource's watch and its next list. The host's other watches just resume.
fn while_relisting(hub: &Cluster, resource: &'static str, change: impl FnOnce()) {
    let list = hub.proxy().hold(move |request| request.is(Verb::List, resource));
    let too_old = hub.proxy().answer(410, move |request| request.is(Verb::Watch, resource));
    eventually(|| (hub.proxy().end_watches(None), too_old.hits()), |(_, hits)| *hits > 0);
    list.wait_for_hits(1);
    too_old.lift();
    change();
    list.lift();
}

#[test]
fn a_workload_follows_what_became_of_its_autoscaler_and_its_dependency_between_two_watches() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, _] = fleet.clusters();
    hub.apply(&deployment_with("web", 2, "volumes: [{name: settings, configMap: {name: settings}}]"));
    hub.apply(&autoscaler(2, 10));
    hub.apply(&placement_of("web", SCALED, "replicas: {mode: Divide}"));
    wait_for_reason(hub, "Placement", "web", "DependenciesMissing", "NotInHost");
    wait_ready(hub, "web");
    fleet.settle();

    while_relisting(hub, "configmaps", || drop(hub.apply(&config_map("settings", "on"))));
    eventually(|| hub.condition("Placement", "web", "DependenciesMissing"), |it| it.is_null());
    fleet.settle();

    while_relisting(hub, "horizontalpodautoscalers", || drop(hub.apply(&autoscaler(4, 10))));
    wait_for(|| propagation(hub, "Deployment", "web")["spec"]["replicas"]["total"].take(), 4);
}

#[test]
fn a_dependency_whose_original_cannot_be_read_is_not_reported_missing() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let in_shop =
        |manifest: &str| manifest.replacen("metadata: {name: web", "metadata: {namespace: $ID-shop, name: web", 1);
    let web =
        |replicas| in_shop(&deployment_with("web", replicas, "volumes: [{name: key, secret: {secretName: key}}]"));
    hub.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-shop, labels: {$ID: team}}}");
    hub.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}}");
    let original = "{apiVersion: v1, kind: Secret, namespace: $ID, name: key}";
    hub.apply(&cluster_placement_of("key", original, "intoNamespaces: {matchLabels: {$ID: team}}"));
    a.wait_present("Secret", "$ID-shop/key");
    hub.apply(&web(1));
    hub.apply(&in_shop(&placement_of("web", DEPLOYMENTS, "")));
    a.wait_present("Deployment", "$ID-shop/web");

    let home = hub.namespace().to_owned();
    let failing = hub.proxy().answer(500, move |request| request.resource == "secrets" && request.namespace == home);
    eventually(|| (hub.proxy().end_watches(None), failing.hits()), |(_, hits)| *hits > 1);
    hub.apply(&web(2));
    a.wait_for("Deployment", "$ID-shop/web", "/spec/replicas", 2);
    stays(seconds(3), || hub.condition("Placement", "$ID-shop/web", "DependenciesMissing"), Value::Null);
}

#[test]
fn the_copies_of_a_bundle_that_could_not_be_read_go_when_it_drops_them_or_goes() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let patch = |operation: &str| hub.kubectl(&["patch", "bundle", "app", "--type=json", "-p", operation]).success();
    let spoil = |first: &str| {
        let nested = format!(r#"{}1{}"#, r#"{"a":"#.repeat(130), "}".repeat(130));
        patch(&format!(r#"[{{"op": "add", "path": "/spec/manifests/0/deep", "value": {nested}}}]"#));
        eventually(|| propagation(hub, "Deployment", first).to_string(), |it| it.contains("nested more than 128"));
        fleet.settle();
        assert!(a.has("Deployment", first));
    };
    hub.apply(&bundle("app", &[&deployment_with("web", 0, ""), &deployment_with("db", 0, "")]));
    hub.apply(&placement_of("app", BUNDLES, ""));
    wait_ready(hub, "app");

    spoil("web");
    patch(r#"[{"op": "remove", "path": "/spec/manifests/0"}]"#);
    a.wait_absent("Deployment", "web");

    spoil("db");
    hub.kubectl(&["delete", "bundle", "app"]).success();
    a.wait_absent("Deployment", "db");
}
