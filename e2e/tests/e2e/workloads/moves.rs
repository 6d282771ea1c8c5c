use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

#[test]
fn a_member_shrinks_only_as_another_becomes_ready() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let prefer = |member: &str| {
        hub.apply(&placement("web", &format!("replicas: {{mode: Divide, preferences: {{{member}: {{}}}}}}")));
    };
    hub.apply(&deployment("web", 10, "app:1"));
    prefer("a");
    wait_for(|| ready_pods(a).len(), 10);

    // Four of the Pods start, but are slow to be ready, and the others cannot start.
    b.set_readiness(Readiness::Never);
    b.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: pods}, spec: {hard: {pods: '4'}}}");
    b.wait_for("ResourceQuota", "pods", "/status/hard/pods", "4");
    let fewest = fewest_ready(&fleet, || {
        prefer("b");
        wait_for_sizes(&fleet, "a=10 b=10");
        let waits = |copy: &Value| copy["message"] == "keeps its replicas until 10 more are ready elsewhere";
        eventually(|| copy_status(hub, "Deployment", "web", "a"), waits);
        assert_eq!(sizes(&fleet, "Deployment", "web"), "a=10 b=10");

        b.set_readiness(Readiness::AtOnce);
        wait_for_sizes(&fleet, "a=6 b=10");
        sizes_stay(&fleet, "a=6 b=10");

        b.delete("ResourceQuota", "pods");
        // The ReplicaSet's controller backs off from a quota, and a change ends that.
        let replica_set = b.list("ReplicaSet")[0]["metadata"]["name"].take();
        b.patch("ReplicaSet", replica_set.as_str().unwrap(), json!({"metadata": {"labels": {"quota": "lifted"}}}));
        wait_for_sizes(&fleet, "a=0 b=10");
        wait_ready(hub, "web");
    });
    assert_eq!(fewest, 10);
}

#[test]
fn no_replica_is_missing_through_a_drain_and_a_failback_with_restarts_in_the_middle() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    let set_readiness = |readiness| fleet.members().iter().for_each(|member| member.set_readiness(readiness));
    let divide = |rebalance: bool| {
        let replicas = format!("mode: Divide, rebalance: {rebalance}, preferences: {{a: {{weight: 2}}, '*': {{}}}}");
        hub.apply(&placement("web", &format!("replicas: {{{replicas}}}, failover: {{after: 1s}}")));
    };
    // Lets a move start, replaces muster while no new Pod is ready, and lets the move end.
    let interrupt = |during: &str, after: &str| {
        wait_for_sizes(&fleet, during);
        fleet.muster.kill();
        fleet.muster.start();
        sizes_stay(&fleet, during);
        set_readiness(Readiness::After(seconds(1)));
        wait_for_sizes(&fleet, after);
        wait_ready(hub, "web");
    };
    hub.apply(&deployment("web", 8, "app:1"));
    divide(false);
    wait_for(|| [a, b, c].map(|member| ready_pods(member).len()), [4, 2, 2]);

    let fewest = fewest_ready(&fleet, || {
        set_readiness(Readiness::Never);
        fleet.cli(&["drain", "a", "--wait", "--timeout=1s"]).fails(1, "a is not drained");
        interrupt("a=4 b=4 c=4", "a=0 b=4 c=4");
        assert_contains(&fleet.cli(&["drain", "a", "--wait"]).success(), "a is drained");

        fleet.cli(&["uncordon", "a"]).success();
        wait_for_sizes(&fleet, "a=4 b=2 c=2");
        divide(true);
        wait_ready(hub, "web");

        a.proxy().cut();
        wait_for(|| [b, c].map(|member| ready_pods(member).len()), [4, 4]);
        // The outage costs the member its Pods, so it has to start them again before it gets its share back.
        set_readiness(Readiness::Never);
        ready_pods(a).iter().for_each(|pod| a.delete("Pod", pod));
        a.wait_for("Deployment", "web", "/status/readyReplicas", Value::Null);
        a.proxy().restore();
        wait_for_state(hub, "Deployment", "web", "a", "Applied");
        interrupt("a=4 b=4 c=4", "a=4 b=2 c=2");
    });
    assert_eq!(fewest, 8);
    assert_rests(&fleet);
}
