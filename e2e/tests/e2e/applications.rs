//! Applications as people have them, in members that have their own ideas.

use muster_e2e::*;
use serde_json::{Value, json};

use crate::{manifests::*, reports::*};

const CLAIMS: &str = "{apiVersion: v1, kind: PersistentVolumeClaim}";
const SERVICES: &str = "{apiVersion: v1, kind: Service}";

#[test]
fn a_new_chart_installs_upgrades_and_uninstalls_through_the_hub() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&wildcard_placement("all", ""));
    let chart = fleet.file("placeholder", "").replace("placeholder", "web");
    hub.helm(&["create", &chart]).success();

    hub.helm(&["install", "web", &chart, "--wait", "--timeout=60s"]).success();
    for member in [a, b] {
        assert_eq!(member.field("Deployment", "web", "/status/readyReplicas"), 1);
        assert!(member.has("Service", "web") && member.has("ServiceAccount", "web"));
        assert_eq!(member.list("Secret"), [] as [Value; 0], "the release's record stays in the hub");
    }
    hub.helm(&["upgrade", "web", &chart, "--wait", "--timeout=60s", "--set=image.tag=next,replicaCount=2"]).success();
    assert_eq!(b.field("Deployment", "web", "/status/updatedReplicas"), 2);
    assert_eq!(b.field("Deployment", "web", "/spec/template/spec/containers/0/image"), "nginx:next");

    // Helm 3's waiter. It must wait for the last member.
    let upgrade = |tag: &str, timeout| hub.helm(&["upgrade", "web", &chart, "--wait=legacy", timeout, "--set", tag]);
    upgrade("image.tag=legacy", "--timeout=60s").success();
    assert_eq!(b.field("Deployment", "web", "/status/updatedReplicas"), 1);
    assert_eq!(b.field("Deployment", "web", "/spec/template/spec/containers/0/image"), "nginx:legacy");
    assert_eq!(hub.list("ReplicaSet")[0]["spec"]["replicas"], 0);
    hub.apply(
        "{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {name: slow}, spec: {resources: [{apiVersion: apps/v1,
          kind: Deployment}], rules: [{clusters: {names: [b]}, patch: {spec: {minReadySeconds: 600}}}]}}",
    );
    upgrade("image.tag=slow", "--timeout=3s").fails(1, "deadline exceeded");
    a.wait_for("Deployment", "web", "/spec/template/spec/containers/0/image", "nginx:slow");
    wait_for(|| hub.list("ReplicaSet").len(), 0);

    hub.helm(&["uninstall", "web", "--wait"]).success();
    wait_for(|| hub.list("Propagation").len(), 0);
    assert!(["Deployment", "Service", "ServiceAccount"].iter().all(|kind| !a.has(kind, "web") && !b.has(kind, "web")));
}

#[test]
fn what_a_member_adds_is_left_alone_and_a_rival_is_backed_off_from() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let account = |labels: &str| {
        format!(
            "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: web, labels: {{{labels}}}}}, imagePullSecrets: [{{name: fleet}}]}}"
        )
    };
    let odd = "del\u{7f} next\u{85}line \u{2028}  end";
    hub.apply_json(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "text"}}));
    hub.patch("ConfigMap", "text", json!({"data": {"odd": odd}}));
    for yaml in
        [deployment("web", 1, "web:1"), account(""), config_map("fought", "fleet"), wildcard_placement("all", "")]
    {
        hub.apply(&yaml);
    }
    wait_ready(hub, "all");
    assert_eq!(a.field("ConfigMap", "text", "/data/odd"), odd);

    let both = json!([{"name": "fleet"}, {"name": "local"}]);
    a.patch("ServiceAccount", "web", json!({"imagePullSecrets": both, "secrets": [{"name": "token"}]}));
    a.kubectl(&["rollout", "restart", "deployment/web"]).success();
    a.kubectl(&["rollout", "status", "deployment/web"]).success();
    fleet.settle();
    assert_eq!(a.writes().iter().filter(|write| write.succeeded() && !write.created()).count(), 0);
    hub.apply(&account("edited: 'yes'"));
    assert_eq!(a.wait_for("ServiceAccount", "web", "/metadata/labels/edited", "yes")["imagePullSecrets"], both);

    let tamper = || {
        a.kubectl(&["patch", "configmap", "fought", "--field-manager=rival", "-p", r#"{"data":{"mode":"rival"}}"#])
            .success()
    };
    let message = eventually(
        || {
            tamper();
            copy_status(hub, "ConfigMap", "fought", "a")
        },
        |status| status["state"] == "Drifted",
    );
    assert_contains(message["message"].as_str().unwrap(), "last written by rival");
    let repairs = a.writes().iter().filter(|write| write.name == "fought").count();
    assert!((6..=10).contains(&repairs), "{repairs}");
}

#[test]
fn admission_that_adds_a_sidecar_and_rewrites_the_image_causes_no_writes() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let _webhook = a.mutate("apps", "deployments", |spec| {
        let containers = spec["template"]["spec"]["containers"].as_array_mut().unwrap();
        containers.truncate(1);
        containers[0]["image"] =
            format!("mirror/{}", containers[0]["image"].as_str().unwrap().trim_start_matches("mirror/")).into();
        containers.push(json!({"name": "sidecar", "image": "proxy"}));
    });
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&placement("all", ""));
    wait_ready(hub, "all");
    hub.apply(&deployment("web", 1, "web:2"));
    let copy = a.wait_for("Deployment", "web", "/spec/template/spec/containers/0/image", "mirror/web:2");
    assert_eq!(copy["spec"]["template"]["spec"]["containers"][1]["name"], "sidecar");

    fleet.cli(&["status", "-n", "$ID", "--wait"]).success();
    fleet.settle();
    fleet.muster.restart();
    fleet.assert_quiet(seconds(2));
    assert_eq!(a.writes_to("deployments").iter().filter(|write| write.succeeded()).count(), 2);
}

#[test]
fn an_edit_that_a_member_refuses_as_immutable_fails_in_its_words_and_a_bound_claim_is_resized() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    for cluster in [hub, a] {
        cluster.create_namespace();
        cluster.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $ID}, provisioner: example.com/disk, allowVolumeExpansion: true}");
    }
    let claim = |size: &str| {
        let spec = format!(
            "{{storageClassName: $ID, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}"
        );
        format!("{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {spec}}}")
    };
    // What the volume controller does when it binds a claim.
    let bind = |cluster: &Cluster| {
        let volume = format!("$ID-{}", cluster.name());
        let patch = format!(
            r#"{{"metadata":{{"annotations":{{"pv.kubernetes.io/bind-completed":"yes"}}}},"spec":{{"volumeName":"{volume}"}}}}"#
        );
        cluster.apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {volume}}}, spec: {{storageClassName: $ID, accessModes: [ReadWriteOnce], \
             capacity: {{storage: 1Gi}}, hostPath: {{path: /data}}, claimRef: {{namespace: $ID, name: data, uid: {}}}}}}}",
            cluster.uid("PersistentVolumeClaim", "data")
        ));
        cluster.kubectl(&["patch", "pvc", "data", "--field-manager=kube-controller-manager", "-p", &patch]).success();
        let bound = r#"{"status":{"phase":"Bound","capacity":{"storage":"1Gi"},"accessModes":["ReadWriteOnce"]}}"#;
        cluster
            .kubectl(&[
                "patch",
                "pvc",
                "data",
                "--subresource=status",
                "--field-manager=kube-controller-manager",
                "-p",
                bound,
            ])
            .success();
    };
    hub.apply(&claim("1Gi"));
    bind(hub);
    hub.apply(&config_map("frozen", "old"));
    hub.apply(&placement_of("all", &[CONFIG_MAPS, CLAIMS].join(", "), ""));
    let uid = a.wait_present("PersistentVolumeClaim", "data")["metadata"]["uid"].clone();
    bind(a);
    hub.apply(&claim("2Gi"));
    let resized = a.wait_for("PersistentVolumeClaim", "data", "/spec/resources/requests/storage", "2Gi");
    assert_eq!(
        (&resized["metadata"]["uid"], &resized["spec"]["volumeName"]),
        (&uid, &json!(format!("{}-a", fleet.id())))
    );

    a.wait_present("ConfigMap", "frozen");
    a.patch("ConfigMap", "frozen", json!({"immutable": true}));
    hub.apply(&config_map("frozen", "new"));
    assert_contains(&wait_for_state(hub, "ConfigMap", "frozen", "a", "Failed"), "field is immutable");
    assert_eq!((a.field("ConfigMap", "frozen", "/data/mode"), a.deletes()), (json!("old"), vec![]));
}

#[test]
fn a_member_without_a_crd_gets_it_and_then_its_objects() {
    let fleet = Fleet::builder().unlisted("b").start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(WIDGET_DEFINITION);
    hub.apply("{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {name: web}}");
    hub.apply(&wildcard_placement("all", ""));
    assert_contains(&wait_for_state(hub, "Widget", "web", "a", "Failed"), "does not serve");

    hub.apply(
        "
        apiVersion: muster.dev/v1alpha1
        kind: ClusterPlacement
        metadata: {name: definitions}
        spec: {resources: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: widgets.$ID.example.com}]}",
    );
    fleet.list_member("b", b);
    hub.wait_for("Placement", "all", "/status/readyCopies", 2);
    assert!(a.has(WIDGET, "web") && b.has(WIDGET, "web"));
}

#[test]
fn the_hub_shows_the_addresses_of_the_members_that_take_traffic() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
    );
    hub.apply("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}");
    hub.apply(&placement_of("all", &[SERVICES, "{apiVersion: networking.k8s.io/v1, kind: Ingress}"].join(", "), ""));
    wait_ready(hub, "all");
    let kinds = ["Service", "Ingress"];
    for (member, ip) in [(a, "192.0.2.2"), (b, "192.0.2.1")] {
        kinds.iter().for_each(|kind| {
            drop(member.patch_status(kind, "web", json!({"loadBalancer": {"ingress": [{"ip": ip}]}})))
        });
    }
    let shown = || {
        kinds.map(|kind| {
            let entries = hub.field(kind, "web", "/status/loadBalancer/ingress");
            entries.as_array().into_iter().flatten().filter_map(|it| it["ip"].as_str()).collect::<Vec<_>>().join(" ")
        })
    };
    wait_for(shown, ["192.0.2.1 192.0.2.2"; 2]);

    fleet.cli(&["drain", "a"]).success();
    wait_for(shown, ["192.0.2.1"; 2]);
    fleet.cli(&["uncordon", "a"]).success();
    b.proxy().cut();
    wait_for(shown, ["192.0.2.2"; 2]);
    a.proxy().cut();
    wait_for_state(hub, "Ingress", "web", "a", "Unreachable");
    stays(seconds(1), shown, ["192.0.2.2"; 2]);
}

#[test]
fn a_deselected_member_keeps_its_service_and_its_traffic_while_its_pods_wait_for_their_replacements() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    b.create_namespace();
    b.set_readiness(Readiness::Never);
    hub.apply(&deployment("web", 2, "web:1"));
    hub.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
    );
    hub.apply(&placement_of(
        "all",
        &[DEPLOYMENTS, SERVICES].join(", "),
        "clusters: {names: [a]}, replicas: {mode: Divide}",
    ));
    wait_ready(hub, "all");
    a.patch_status("Service", "web", json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}));

    hub.apply(&placement_of(
        "all",
        &[DEPLOYMENTS, SERVICES].join(", "),
        "clusters: {names: [b]}, replicas: {mode: Divide}",
    ));
    b.wait_present("Service", "web");
    b.patch_status("Service", "web", json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.2"}]}}));
    eventually(
        || copy_status(hub, "Service", "web", "a"),
        |it| it["message"].to_string().contains("waits for the workloads"),
    );
    hub.wait_for("Service", "web", "/status/loadBalancer/ingress/1/ip", "192.0.2.2");

    b.set_readiness(Readiness::AtOnce);
    a.wait_absent("Service", "web");
    let deleted: Vec<_> = a.deletes().into_iter().filter(Write::succeeded).map(|write| write.resource).collect();
    assert_eq!(deleted, ["deployments", "services"]);
    hub.wait_for("Service", "web", "/status/loadBalancer/ingress/0/ip", "192.0.2.2");
}
