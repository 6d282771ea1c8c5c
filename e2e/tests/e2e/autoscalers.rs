//! An autoscaler in a member decides its copy's size.
//!
//! Without metrics, a real autoscaler only enforces its bounds. Within them, these tests scale for it.

mod fleet_wide;

use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

const AUTOSCALER: &str = "autoscaling/v2/HorizontalPodAutoscaler";
pub const SCALED: &str =
    "{apiVersion: apps/v1, kind: Deployment}, {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}";
pub const IMAGE: &str = "/spec/template/spec/containers/0/image";

pub fn autoscaler(min: u32, max: u32) -> String {
    format!(
        "
        apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {{name: web}}
        spec:
          scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}
          minReplicas: {min}
          maxReplicas: {max}"
    )
}

fn wait_autoscaled(hub: &Cluster, member: &str) {
    eventually(|| copy_status(hub, "Deployment", "web", member), |copy| copy["autoscaled"] == true);
}

#[test]
fn an_autoscaled_count_survives_an_edit_and_is_carried_through_a_drain() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&deployment("web", 2, "app:1"));
    hub.apply(&placement("web", "clusters: {names: [a]}"));
    wait_for_sizes(&fleet, "a=2");
    a.apply(&autoscaler(5, 50));
    wait_for_sizes(&fleet, "a=5");

    let generation = a.field("Deployment", "web", "/metadata/generation").as_u64().unwrap();
    hub.apply(&deployment("web", 2, "app:2"));
    a.wait_for("Deployment", "web", IMAGE, "app:2");
    hub.kubectl(&["rollout", "status", "--timeout=60s", "deploy/web"]).success();
    let copy = a.get("Deployment", "web").unwrap();
    assert_eq!([&copy["spec"]["replicas"], &copy["metadata"]["generation"]], [5, generation + 1]);

    scale(a, "Deployment", "web", 40);
    hub.apply(&placement("web", "clusters: {count: 1}"));
    wait_for(|| ready_pods(a).len(), 40);
    wait_ready(hub, "web");
    let fewest = fewest_ready(&fleet, || {
        fleet.cli(&["drain", "a"]).success();
        assert_eq!(b.wait_present("Deployment", "web")["spec"]["replicas"], 40);
        fleet.cli(&["drain", "a", "--wait"]).success();
        wait_for_sizes(&fleet, "b=40");
    });
    assert_eq!(fewest, 40);
    assert_rests(&fleet);
}

#[test]
fn a_placed_autoscaler_is_divided_and_makes_room_before_replicas_move_in() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let bounds = || {
        [a, b].map(|member| {
            let spec = member.field(AUTOSCALER, "web", "/spec");
            format!("{}..{}", spec["minReplicas"], spec["maxReplicas"])
        })
    };
    hub.apply(&deployment("web", 1, "app:1"));
    hub.apply(&autoscaler(4, 20));
    hub.apply(&placement_of("web", SCALED, "replicas: {mode: Divide, preferences: {a: {weight: 3}, b: {weight: 1}}}"));
    wait_for(bounds, ["3..15", "1..5"]);
    wait_for_sizes(&fleet, "a=3 b=1");
    for (member, replicas) in [(a, 9), (b, 2)] {
        wait_autoscaled(hub, member.name());
        scale(member, "Deployment", "web", replicas);
    }
    wait_for(|| [a, b].map(|member| ready_pods(member).len()), [9, 2]);

    let fewest = fewest_ready(&fleet, || {
        let held = b.proxy().hold(|request| request.is(Verb::Patch, "horizontalpodautoscalers"));
        fleet.cli(&["drain", "a"]).success();
        held.wait_for_hits(1);
        sizes_stay(&fleet, "a=9 b=2");
        held.lift();
        wait_for_sizes(&fleet, "a=0 b=11");
        wait_for(bounds, ["1..1", "4..20"]);
    });
    assert_eq!(fewest, 11);

    fleet.cli(&["uncordon", "a"]).success();
    wait_for(bounds, ["3..15", "1..5"]);
    // An autoscaler that has read the old size overwrites a newer one, so it must go first.
    b.wait_for("Deployment", "web", "/spec/replicas", 5);
    scale(b, "Deployment", "web", 2);
    for (member, replicas) in [(a, 9), (b, 2)] {
        member.wait_for(AUTOSCALER, "web", "/status/currentReplicas", replicas);
        wait_for(|| ready_pods(member).len(), replicas);
    }

    // The hub has no autoscaling controller, so this is a member's word.
    hub.wait_for_condition(AUTOSCALER, "web", "AbleToScale", "True");
    wait_ready(hub, "web");
    assert_rests(&fleet);
}

#[test]
fn an_autoscalers_bounds_are_never_staged_and_overrule_the_templates_count() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&deployment("web", 20, "app:1"));
    hub.apply(&autoscaler(1, 2));
    hub.apply(&placement_of("web", SCALED, "rollout: {}"));
    assert_eq!(a.wait_present("Deployment", "web")["spec"]["replicas"], 2);
    fleet.cli(&["status", "--wait"]).success();
    wait_autoscaled(hub, "a");

    hub.apply(&placement_of("web", SCALED, "rollout: {stages: [{name: all, approval: true}]}"));
    hub.apply(&autoscaler(3, 4));
    scale(hub, "Deployment", "web", 30);
    a.wait_for(AUTOSCALER, "web", "/spec/maxReplicas", 4);
    let words = "its replica count has no effect in a";
    assert_contains(&fleet.cli(&["status", "--wait"]).success(), words);
    let members = format!("--members={}", fleet.file("a", &a.kubeconfig_text("a")));
    assert_contains(&fleet.cli(&["explain", "deploy/web", &members, "--federation=$ID"]).success(), words);
    eventually(|| hub.list("v1/Event"), |events| events.iter().any(|event| event["reason"] == "ReplicasIgnored"));
    let rollout = &hub.list("PlacementRollout")[0]["spec"];
    assert_eq!((rollout["revisions"].as_array().unwrap().len(), &rollout["settling"]), (1, &Value::Null));

    let higher = "{patch: {spec: {maxReplicas: 9}}}";
    hub.apply(&crate::overrides::override_of(
        "Override",
        "higher",
        "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}",
        higher,
    ));
    a.wait_for(AUTOSCALER, "web", "/spec/maxReplicas", 9);
}
