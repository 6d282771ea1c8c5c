use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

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
