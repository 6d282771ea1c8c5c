//! The sandbox's clusters behave as real ones do.

mod egress;

use muster_e2e::*;

use crate::manifests::{config_map, deployment, job};

#[test]
fn a_deployment_becomes_available_and_its_pods_go_with_it() {
    let a = Cluster::shared("a");
    a.apply(&deployment("web", 3, "nginx"));
    a.wait_for("Deployment", "web", "/status/availableReplicas", 3);
    assert_eq!(a.field("Node", "a-node-b", "/metadata/labels/topology.kubernetes.io~1zone"), "eu-west-1b");

    a.delete("Deployment", "web");
    wait_for(|| a.list("Pod").len(), 0);
}

#[test]
fn pods_that_are_never_ready_disturb_no_other_namespace_and_recover() {
    let a = Cluster::shared("a");
    a.set_readiness(Readiness::Never);
    a.apply(&deployment("web", 1, "nginx"));
    a.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-other}}");
    a.kubectl(&["-n", "$ID-other", "create", "deployment", "web", "--image=nginx"]).success();

    a.wait_for("Deployment", "$ID-other/web", "/status/readyReplicas", 1);
    eventually(|| a.list("Pod"), |pods| pods.iter().any(|pod| pod["status"]["phase"] == "Running"));
    a.stays(seconds(1), "Deployment", "web", "/status/readyReplicas", Value::Null);

    a.set_readiness(Readiness::After(seconds(2)));
    a.wait_for("Deployment", "web", "/status/readyReplicas", 1);
}

#[test]
fn a_rollout_to_a_broken_image_stalls_and_keeps_the_old_pods() {
    let a = Cluster::shared("a");
    a.apply(&deployment("web", 1, "nginx"));
    a.wait_for("Deployment", "web", "/status/readyReplicas", 1);

    a.apply(&deployment("web", 1, "nginx:broken"));
    a.kubectl(&["rollout", "status", "deployment/web", "--timeout=2s"]).fails(1, "timed out");
    eventually(|| a.kubectl(&["get", "pods"]).success(), |pods| pods.contains("ImagePullBackOff"));
    assert_eq!(a.field("Deployment", "web", "/status/readyReplicas"), 1);
}

#[test]
fn jobs_keep_running_succeed_or_fail_as_told() {
    let a = Cluster::shared("a");
    a.set_jobs(Jobs::KeepRunning);
    a.apply(&job("first"));
    a.wait_for("Job", "first", "/status/ready", 1);

    a.set_jobs(Jobs::Succeed);
    a.wait_for_condition("Job", "first", "Complete", "True");

    a.set_jobs(Jobs::Fail);
    a.apply(&job("second"));
    a.wait_for_condition("Job", "second", "Failed", "True");
}

#[test]
fn a_full_cluster_leaves_pods_unschedulable_until_there_is_room() {
    let small = Cluster::exclusive("small", Flavour::Full);
    small.set_room(Some(3));
    small.apply(&deployment("web", 5, "nginx"));
    let unschedulable = |pod: &&Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    wait_for(|| small.list("Pod").iter().filter(unschedulable).count(), 2);
    small.wait_for("Deployment", "web", "/status/readyReplicas", 3);

    small.set_room(None);
    small.wait_for("Deployment", "web", "/status/readyReplicas", 5);
}

#[test]
fn a_cluster_comes_back_from_a_stop_or_a_freeze_with_its_objects_and_nodes() {
    let cluster = Cluster::exclusive("flaky", Flavour::Full);
    let before = cluster.apply(&config_map("settings", "fast"));
    let probe = || cluster.kubectl(&["get", "--raw=/readyz", "--request-timeout=1s"]);

    cluster.stop();
    probe().fails(1, "refused");
    cluster.start();
    cluster.freeze();
    probe().fails(1, "Unable to connect");
    cluster.thaw();

    assert_eq!(cluster.uid("ConfigMap", "settings"), before["metadata"]["uid"]);
    cluster.apply(&deployment("web", 1, "nginx"));
    cluster.wait_for("Deployment", "web", "/status/readyReplicas", 1);
}

#[test]
fn a_hub_runs_no_workload_and_calls_no_webhook_but_fills_token_secrets() {
    let hub = Cluster::exclusive("hub", Flavour::Hub);
    hub.apply(
        "
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {name: absent}
        webhooks:
          - name: absent.example.com
            admissionReviewVersions: [v1]
            sideEffects: None
            clientConfig: {service: {namespace: $ID, name: absent}}
            rules: [{apiGroups: [apps], apiVersions: [v1], operations: ['*'], resources: [deployments]}]
        ---
        {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}
        ---
        apiVersion: v1
        kind: Secret
        type: kubernetes.io/service-account-token
        metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot}}",
    );
    eventually(|| hub.field("Secret", "robot", "/data/token"), Value::is_string);

    hub.apply(&deployment("web", 1, "nginx"));
    stays(seconds(1), || hub.list("ReplicaSet").len(), 0);
    assert_storage_needs_no_provisioner(|args| hub.kubectl(args), |yaml| drop(hub.apply(yaml)));
}

/// For any hub, in a namespace that nothing is placed from: a claim without a class grows, and a class can be deleted.
pub fn assert_storage_needs_no_provisioner(kubectl: impl Fn(&[&str]) -> Output, apply: impl Fn(&str)) {
    apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
         spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    // What muster writes once the copies are bound.
    kubectl(&["patch", "pvc/data", "--subresource=status", "-p", r#"{"status": {"phase": "Bound"}}"#]).success();
    kubectl(&["patch", "pvc/data", "-p", r#"{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}"#]).success();
    kubectl(&["delete", "pvc/data", "--timeout=60s"]).success();

    if kubectl(&["get", "--raw=/apis/storage.k8s.io/v1"]).success().contains("volumeattributesclasses") {
        apply(
            "{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: fast}, \
             driverName: example.com, parameters: {iops: '500'}}",
        );
        kubectl(&["delete", "volumeattributesclass/fast", "--timeout=60s"]).success();
    }
}

#[test]
fn services_are_dual_stack_and_one_clusters_address_is_refused_by_another() {
    let (a, b) = (Cluster::shared("a"), Cluster::shared("b"));
    let service =
        |spec: Value| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec});
    let in_a = a.apply_json(&service(json!({"ports": [{"port": 80}], "ipFamilyPolicy": "RequireDualStack"})));
    assert_eq!(in_a["spec"]["ipFamilies"], json!(["IPv4", "IPv6"]));

    let leaked = service(json!({"ports": [{"port": 80}], "clusterIP": in_a["spec"]["clusterIP"]}));
    assert_eq!(b.try_apply_json(&leaked).unwrap_err().code, Some(422));
}
