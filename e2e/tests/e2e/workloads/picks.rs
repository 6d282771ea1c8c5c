use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

#[test]
fn picks_are_spread_stay_together_and_are_replaced_when_one_fails() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    for (member, site) in [("a", "north"), ("b", "north"), ("c", "south")] {
        hub.patch("MemberCluster", member, json!({"metadata": {"labels": {"site": site}}}));
    }
    hub.apply(&deployment("web", 2, "app:1"));
    hub.apply(&config_map("settings", "on"));
    hub.apply(&placement("web", "clusters: {count: 2, spreadBy: site}, failover: {after: 1s}"));
    hub.wait_for("Placement", "web", "/status/readyCopies", 4);
    let holders = |kind, name| [a, b, c].map(|member| member.has(kind, name));
    let picked = holders("Deployment", "web");
    assert!(picked[0] != picked[1] && picked[2], "{picked:?}");
    assert_eq!(holders("ConfigMap", "settings"), picked);
    assert_rests(&fleet);

    let (failed, spare) = if picked[0] { (a, b) } else { (b, a) };
    failed.proxy().cut();
    spare.wait_for("Deployment", "web", "/status/readyReplicas", 2);
    spare.wait_present("ConfigMap", "settings");

    failed.proxy().restore();
    let replaced = [picked[1], picked[0], true];
    wait_for(|| [holders("Deployment", "web"), holders("ConfigMap", "settings")], [replaced; 2]);
    wait_ready(hub, "web");
    assert_eq!([spare.deletes(), c.deletes()], [[], []]);
}
