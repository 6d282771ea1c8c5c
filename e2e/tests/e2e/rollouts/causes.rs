//! A failure names its cause.

use super::*;

const CANNOT_PULL: &str = "cause: ImagePullBackOff (container app, image web:broken)";

#[test]
fn a_timeout_waits_for_the_pods_to_be_read_and_their_reason_outlasts_the_rollback() {
    let fleet = Fleet::start();
    let [hub, a, _] = fleet.clusters();
    // The search for strays lists every kind, in all namespaces.
    let is_pods = |request: &Request| request.resource == "pods" && request.path.contains("/namespaces/");
    let refusing = a.proxy().answer(403, is_pods);
    hub.apply(&deployment("web", 2, "web:1"));
    hub.apply(&staged(CANARY, "onFailure: Rollback"));
    wait_for_phase(hub, 1, "Complete");

    hub.apply(&deployment("web", 2, "web:broken"));
    eventually(|| json!(a.list("Pod")).to_string(), |pods| pods.contains("ImagePullBackOff"));
    refusing.wait_for_hits(1);
    eventually(|| wait_for_state(hub, "Deployment", "web", "a", "Applied"), |it| it == "1 of 2 replicas are updated");

    // The next process finds the time up before it has read any pod.
    fleet.muster.kill();
    refusing.lift();
    a.proxy().delay(seconds(1), is_pods);
    hub.apply(&staged(CANARY, "onFailure: Rollback, timeout: 1s"));
    fleet.muster.start();
    wait_for_phase(hub, 2, "RolledBack");
    a.wait_for("Deployment", "web", IMAGE, "web:1");
    rollout(&fleet, &["status"]).fails(1, CANNOT_PULL);
    assert_contains(&fleet.cli(&["status"]).success(), CANNOT_PULL);
    eventually(|| json!(hub.list("Event")).to_string(), |events| events.contains(CANNOT_PULL));
    let reads = a.proxy().requests().into_iter().filter(is_pods);
    reads.for_each(|it| assert!(it.verb == Verb::List && it.query.contains("labelSelector=app%3Dweb"), "{it:?}"));
}

#[test]
fn each_kind_of_workload_says_why_it_is_late_and_a_restart_writes_nothing() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let of_kind = |kind: &str, yaml: String| yaml.replace("Deployment", kind).replace("replicas: 1, ", "");
    let quota = "{hard: {pods: '0'}, scopes: [Terminating]}";
    a.apply(&format!("{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: no-tasks}}, spec: {quota}}}"));
    a.wait_for("ResourceQuota", "no-tasks", "/status/used/pods", "0");
    hub.apply(&job("task").replace("restartPolicy: Never", "restartPolicy: Never, activeDeadlineSeconds: 600"));
    hub.apply(&of_kind("StatefulSet", deployment_with("db", 1, "nodeSelector: {pool: none}")));
    hub.apply(&of_kind("DaemonSet", deployment_with("agent", 1, "").replace("web:1", "web:broken")));
    hub.apply(&placement_of("app", &[WORKLOADS, JOBS].join(", "), ""));
    for (kind, name, words) in [
        ("Job", "task", ["cause: FailedCreate (image task)", "exceeded quota: no-tasks"]),
        ("StatefulSet", "db", ["cause: Unschedulable (image web:1)", "node affinity/selector"]),
        ("DaemonSet", "agent", [CANNOT_PULL, "replicas are available"]),
    ] {
        eventually(|| wait_for_state(hub, kind, name, "a", "Applied"), |it| words.iter().all(|part| it.contains(part)));
    }
    fleet.settle();
    fleet.muster.restart();
    fleet.assert_quiet(seconds(5));
}

#[test]
fn a_revision_that_is_too_large_says_so_and_a_smaller_one_goes_out() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&config_map("web", "one"));
    hub.apply(&staged(CANARY, ""));
    wait_for_phase(hub, 1, "Complete");

    fleet.muster.kill();
    // Random letters and digits shrink to three quarters, even when they repeat: gzip looks back only 32 KiB.
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..1_040_000).map(|_| random.alphanumeric()).collect();
    let names: Vec<_> = (0..20).map(|index| format!("noise-{index}")).collect();
    for name in &names {
        hub.apply_json(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": noise}}),
        );
    }
    fleet.muster.start();
    assert_contains(&wait_for_reason(hub, "Placement", "app", "Ready", "Invalid"), "over 14 MiB compressed");
    rollout(&fleet, &["status"]).fails(1, "over 14 MiB compressed");
    assert!(!a.has("ConfigMap", "noise-0"));

    names.iter().for_each(|name| hub.delete("ConfigMap", name));
    hub.apply(&config_map("web", "two"));
    a.wait_for("ConfigMap", "web", "/data/mode", "two");
    wait_ready(hub, "app");
}
