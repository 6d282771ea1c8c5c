//! What a deleted template does to its copies.

use muster_e2e::*;

use super::*;
use crate::{manifests::*, reports::*};

const DEFINITION: &str = "CustomResourceDefinition";

#[test]
fn on_delete_decides_between_deleting_and_releasing() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let policies = [("absent", ""), ("orphan", "onDelete: Orphan"), ("delete", "onDelete: Delete")];
    let objects = |policy: &str| {
        [
            ("ConfigMap", format!("plain-{policy}")),
            ("ConfigMap", format!("adopted-{policy}")),
            ("PersistentVolumeClaim", policy.to_owned()),
            ("PersistentVolume", format!("$ID-{policy}")),
            ("Namespace", format!("$ID-{policy}")),
            (DEFINITION, format!("widgets.$ID-{policy}.example.com")),
        ]
    };
    for (policy, rules) in policies {
        a.apply(&config_map(&format!("adopted-{policy}"), "own"));
        for manifest in [
            config_map(&format!("plain-{policy}"), "fleet"),
            config_map(&format!("adopted-{policy}"), "fleet"),
            claim(policy),
            format!(
                "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $ID-{policy}}}, spec: {{storageClassName: $ID,
                  capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], csi: {{driver: example.com, volumeHandle: disk}}}}}}"
            ),
            format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: $ID-{policy}}}}}"),
            WIDGET_DEFINITION.replace("$ID", &format!("$ID-{policy}")),
        ] {
            hub.apply(&manifest);
        }
        let selectors = objects(policy).map(|(kind, name)| {
            let version = if kind == DEFINITION { "apiextensions.k8s.io/v1" } else { "v1" };
            format!("{{apiVersion: {version}, kind: {kind}, name: {name}}}")
        });
        hub.apply(&cluster_placement_of(policy, &selectors.join(", "), &format!("conflict: Adopt, {rules}")));
    }
    for (policy, _) in policies {
        hub.wait_for("ClusterPlacement", policy, "/status/copies", 6);
        wait_for_reason(hub, "ClusterPlacement", policy, "Synced", "Synced");
    }

    // The Placements go first, as under `kubectl delete -f`, and the mark of an adoption outlasts a restart.
    fleet.muster.restart();
    for (policy, _) in policies {
        hub.delete("ClusterPlacement", policy);
        objects(policy).iter().for_each(|(kind, name)| hub.delete(kind, name));
    }
    for (policy, _) in policies {
        for (kind, name) in objects(policy) {
            if policy == "delete" || name == "plain-absent" {
                a.wait_absent(kind, &name);
            } else {
                wait_released(a, kind, &name);
            }
        }
    }
    wait_for(|| hub.list("Propagation").len(), 0);
    assert_eq!(a.field("ConfigMap", "adopted-absent", "/data/mode"), "fleet");
}

#[test]
fn a_crd_takes_no_copy_along_and_is_never_deleted_over_anothers_object() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let widget = |name: &str| format!("{{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {{name: {name}}}}}");
    let definition = "widgets.$ID.example.com";
    hub.apply(WIDGET_DEFINITION);
    let selector = format!("{{apiVersion: apiextensions.k8s.io/v1, kind: {DEFINITION}, name: {definition}}}");
    hub.apply(&cluster_placement_of("crd", &selector, "onDelete: Delete"));
    hub.apply(&widget("placed"));
    hub.apply(&placement_of("widgets", "{apiVersion: $ID.example.com/v1, kind: Widget}", "onDelete: Delete"));
    wait_ready(hub, "widgets");
    a.apply(&widget("own"));
    let before = [a, b].map(|member| copies(member, WIDGET));

    hub.delete(DEFINITION, definition);
    wait_released(a, DEFINITION, definition);
    let definition = definition.replace("$ID", fleet.id());
    let message = || copy_status(hub, DEFINITION, &definition, "b")["message"].to_string();
    eventually(message, |it| it.contains("it waits for Widget placed to go"));
    eventually(
        || propagation(hub, "Widget", "placed")["status"].to_string(),
        |it| it.contains("no longer has the CRD"),
    );

    // A new CRD of the same name is empty, which says nothing of the objects that the old one held.
    hub.apply(WIDGET_DEFINITION);
    wait_for_state(hub, DEFINITION, &definition, "b", "Ready");
    fleet.muster.restart();
    fleet.settle();
    assert_eq!([a, b].map(|member| copies(member, WIDGET)), before);
    assert!(a.has(WIDGET, "own"));

    hub.apply(&widget("placed").replace("}}", "}, spec: {size: 2}}"));
    assert_eq!(b.wait_for(WIDGET, "placed", "/spec/size", 2)["metadata"]["uid"], before[1]["placed"]);
    hub.delete(WIDGET, "placed");
    b.wait_absent(WIDGET, "placed");
}

#[test]
fn an_adopted_workload_whose_replicas_moved_is_released_at_zero() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    let place_in = |member: &str| {
        let rules = format!("conflict: Adopt, replicas: {{mode: Divide}}, clusters: {{names: [{member}]}}");
        hub.apply(&placement_of("web", DEPLOYMENTS, &rules))
    };
    a.apply(&deployment("web", 2, "web:1"));
    hub.apply(&deployment("web", 2, "web:1"));
    place_in("a");
    wait_ready(hub, "web");

    place_in("b");
    wait_released(a, "Deployment", "web");
    assert_eq!(a.field("Deployment", "web", "/spec/replicas"), 0);
    assert_eq!(b.field("Deployment", "web", "/status/readyReplicas"), 2);
}
