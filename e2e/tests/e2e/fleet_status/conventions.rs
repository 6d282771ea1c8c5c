//! Kinds that run no Pods show their worst member's status.

use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

#[test]
fn a_custom_object_and_a_claim_are_healthy_once_they_are_so_everywhere() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    for cluster in [hub, a, b] {
        cluster.apply(&format!("{WIDGET_DEFINITION}\n          subresources: {{status: {{}}}}"));
    }
    let widget = |size: u32| {
        format!("{{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {{name: gear}}, spec: {{size: {size}}}}}")
    };
    // The Widgets' controller.
    let report = |member: &Cluster, size: u32, conditions: Value| {
        let generation = member.wait_for(WIDGET, "gear", "/spec/size", size)["metadata"]["generation"].take();
        member.patch_status(WIDGET, "gear", json!({"observedGeneration": generation, "conditions": conditions}));
    };
    let ready = |status: &str, why: &str| json!([{"type": "Ready", "status": status, "message": why}]);
    let bind = |member: &Cluster, size: &str| {
        member.apply(&format!(
            "
            apiVersion: v1
            kind: PersistentVolume
            metadata: {{name: $ID}}
            spec:
              capacity: {{storage: {size}}}
              accessModes: [ReadWriteOnce]
              storageClassName: $ID
              hostPath: {{path: /data}}"
        ));
    };
    hub.apply(&widget(1));
    hub.apply(&widget(2));
    hub.apply(
        "
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], storageClassName: $ID, resources: {requests: {storage: 1Gi}}}",
    );
    bind(a, "3Gi");
    hub.apply(&wildcard_placement("all", ""));

    report(a, 2, ready("True", ""));
    report(b, 2, ready("False", "warming up"));
    assert_eq!(hub.wait_for_condition(WIDGET, "gear", "Ready", "False")["message"], "warming up");
    wait_for_state(hub, "PersistentVolumeClaim", "data", "a", "Ready");
    assert_eq!(hub.field("PersistentVolumeClaim", "data", "/status/phase"), "Pending");

    bind(b, "2Gi");
    report(b, 2, ready("True", ""));
    hub.kubectl(&["wait", "--for=condition=Ready", "--timeout=60s", "widgets.$ID.example.com/gear"]).success();
    assert_eq!(hub.field(WIDGET, "gear", "/status/observedGeneration"), 2, "the hub's generation, not a member's");

    hub.apply(&widget(3));
    report(a, 3, ready("True", ""));
    let behind = hub.wait_for_condition(WIDGET, "gear", "Ready", "Unknown");
    assert_eq!(behind["message"], "b has not observed this revision yet");
    report(b, 3, json!([{"type": "Stalled", "status": "True", "message": "too large"}]));
    hub.wait_for_condition(WIDGET, "gear", "Stalled", "True");
    assert_contains(&wait_for_state(hub, "Widget", "gear", "b", "Failed"), "too large");

    let claim = hub.wait_for("PersistentVolumeClaim", "data", "/status/phase", "Bound");
    assert_eq!(claim["status"]["capacity"]["storage"], "2Gi");
    assert_rests(&fleet);
}
