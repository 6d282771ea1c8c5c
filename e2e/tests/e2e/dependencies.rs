//! What a pod template refers to follows it.

use muster_e2e::*;

use crate::{manifests::*, reports::*};

fn secret(name: &str) -> String {
    format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}")
}

fn mounting(name: &str, config_map: &str) -> String {
    deployment_with(name, 1, &format!("volumes: [{{name: settings, configMap: {{name: {config_map}}}}}]"))
}

fn only(name: &str, rules: &str) -> String {
    placement_of(name, &format!("{{apiVersion: apps/v1, kind: Deployment, name: {name}}}"), rules)
}

#[test]
fn dependencies_go_first_and_one_that_the_host_lacks_blocks_nothing() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    a.create_namespace();
    ["pull", "tls", "nightly", "unrelated", "local"].iter().for_each(|name| drop(hub.apply(&secret(name))));
    hub.apply(&config_map("settings", "on"));
    hub.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, imagePullSecrets: [{name: pull}]}");
    let volumes = "[{name: a, configMap: {name: settings}}, {name: b, secret: {secretName: absent}}, {name: c, secret: {secretName: local}}]";
    hub.apply(&deployment_with("web", 1, &format!("serviceAccountName: web, volumes: {volumes}")));
    hub.apply(
        "
        apiVersion: batch/v1
        kind: CronJob
        metadata: {name: nightly}
        spec:
          schedule: 0 0 1 1 *
          jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, envFrom: [{secretRef: {name: nightly}}]}]}}}}",
    );
    hub.apply(
        "
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: web}
        spec: {tls: [{secretName: tls}], defaultBackend: {service: {name: web, port: {number: 80}}}}",
    );
    let slow = a.proxy().delay(seconds(1), |request| request.is_write() && request.resource == "secrets");
    let kinds = format!(
        "{DEPLOYMENTS}, {{apiVersion: batch/v1, kind: CronJob}}, {{apiVersion: networking.k8s.io/v1, kind: Ingress}}"
    );
    hub.apply(&placement_of("app", &kinds, "exclude: [{apiVersion: v1, kind: Secret, name: local}]"));
    wait_ready(hub, "app");
    slow.lift();

    let order: Vec<_> = a.writes().iter().map(|write| format!("{}/{}", write.resource, write.name)).collect();
    let place = |what: &str| order.iter().position(|it| it == what).unwrap_or_else(|| panic!("no {what} in {order:?}"));
    for (first, then) in [
        ("secrets/pull", "serviceaccounts/web"),
        ("serviceaccounts/web", "deployments/web"),
        ("configmaps/settings", "deployments/web"),
        ("secrets/nightly", "cronjobs/nightly"),
        ("secrets/tls", "ingresses/web"),
    ] {
        assert!(place(first) < place(then), "{order:?}");
    }
    assert_eq!(order.len(), 8, "{order:?}");
    assert_contains(&wait_for_reason(hub, "Placement", "app", "DependenciesMissing", "NotInHost"), "Secret absent");

    hub.apply(&secret("absent"));
    a.wait_present("Secret", "absent");
    eventually(|| hub.condition("Placement", "app", "DependenciesMissing"), |it| it.is_null());
}

#[test]
fn a_shared_dependency_is_wherever_its_users_are_until_the_last_has_finished_rolling() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    for yaml in [config_map("old", "on"), config_map("new", "on"), mounting("web", "old"), mounting("api", "old")] {
        hub.apply(&yaml);
    }
    hub.apply(&only("web", "clusters: {names: [a, b]}"));
    hub.apply(&only("api", "clusters: {names: [b]}"));
    wait_ready(hub, "web");
    wait_ready(hub, "api");
    assert_eq!([a, b, c].map(|member| member.has("ConfigMap", "old")), [true, true, false]);

    a.set_readiness(Readiness::Never);
    hub.apply(&mounting("web", "new"));
    b.wait_present("ConfigMap", "new");
    a.wait_for("Deployment", "web", "/metadata/generation", 2);
    stays(seconds(4), || a.has("ConfigMap", "old"), true);
    a.set_readiness(Readiness::AtOnce);
    a.wait_absent("ConfigMap", "old");
    assert!(b.has("ConfigMap", "old"));

    // What still refers to it keeps it, whether or not muster goes on looking after that.
    hub.apply(&only("web", "clusters: {names: [a, b]}, dependencies: false"));
    hub.apply(&only("api", "clusters: {names: [b]}, onDelete: Orphan"));
    wait_for_reason(hub, "Placement", "web", "Ready", "Ready");
    wait_for(|| propagation(hub, "ConfigMap", "old")["spec"]["clusters"][0]["orphan"].clone(), true);
    hub.delete("Deployment", "api");
    b.wait_for("ConfigMap", "old", "/metadata/labels", serde_json::Value::Null);
    hub.apply(&config_map("new", "edited"));
    a.stays(seconds(1), "ConfigMap", "new", "/data/mode", "on");
    assert!(b.has("ConfigMap", "old") && b.has("Deployment", "api"));
}

#[test]
fn a_copy_whose_placement_went_stays_though_it_is_a_dependency_only_elsewhere() {
    let fleet = Fleet::start();
    let [hub, _, b] = fleet.clusters();
    for yaml in [config_map("shared", "on"), mounting("web", "shared"), placement_of("own", CONFIG_MAPS, "")] {
        hub.apply(&yaml);
    }
    hub.apply(&only("web", "clusters: {names: [a, ghost]}"));
    b.wait_present("ConfigMap", "shared");
    assert_contains(&wait_for_reason(hub, "Placement", "web", "ClustersMissing", "NotAMember"), "ghost");

    hub.delete("Placement", "own");
    wait_for(|| propagation(hub, "ConfigMap", "shared")["spec"]["implied"].clone(), true);
    stays(seconds(4), || b.has("ConfigMap", "shared"), true);
}

#[test]
fn a_renamed_config_map_stays_until_the_pods_that_mount_it_have_been_replaced() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let app = |name: &str| {
        bundle(
            "app",
            &[&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"), &mounting("web", name)],
        )
    };
    hub.apply(&app("settings-1"));
    hub.apply(&placement("app", ""));
    wait_ready(hub, "app");

    a.set_readiness(Readiness::Never);
    hub.apply(&app("settings-2"));
    eventually(
        || copy_status(hub, "ConfigMap", "settings-1", "a"),
        |it| it["message"].to_string().contains("finish rolling"),
    );
    stays(seconds(2), || a.has("ConfigMap", "settings-1"), true);
    a.set_readiness(Readiness::AtOnce);
    a.wait_absent("ConfigMap", "settings-1");
}
