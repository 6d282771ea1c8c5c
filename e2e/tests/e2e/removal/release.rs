//! `muster release`: the way out.

use muster_e2e::*;

use super::*;
use crate::{cli::assert_row, manifests::*, reports::*};

#[test]
fn kubectl_and_helm_take_released_copies_over_without_a_conflict_or_a_restart() {
    let fleet = Fleet::builder().flag("--removal-limit=1").start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("settings", "fleet"));
    hub.apply(&deployment("web", 2, "web:1"));
    hub.apply(&placement_of("web", &format!("{CONFIG_MAPS}, {DEPLOYMENTS}"), ""));
    hub.wait_for("Placement", "web", "/status/readyCopies", 4);
    let running = [a, b].map(pods);
    // Values that differ from muster's, since equal ones never conflict.
    fleet.file("chart/templates/settings.yaml", &config_map("settings", "local"));
    let web = fleet.file("chart/templates/web.yaml", &deployment("web", 3, "web:1"));
    let chart =
        fleet.file("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}").replace("/Chart.yaml", "");
    let templates = format!("{chart}/templates");
    a.kubectl(&["apply", "--server-side", "-f", &web]).fails(1, "conflict with \"muster\"");

    let listed = fleet.cli(&["release", "--member", "a", "--dry-run"]).success();
    assert_row(&listed, &format!("a Deployment {} web", fleet.id()));
    assert_eq!(hub.field("MemberCluster", "a", "/spec/leave"), Value::Null);
    assert_row(&fleet.cli(&["release", "--member", "a"]).success(), "Released 2 copies.");
    a.kubectl(&["apply", "--server-side", "-f", &templates]).success();
    assert_eq!(copies(b, "Deployment").len(), 1);

    assert_row(&fleet.cli(&["release", "--placement", "web"]).success(), "Released 2 copies.");
    let status = || fleet.cli(&["status", "placement/web"]).success();
    eventually(status, |text| text.contains("it has released its copies"));
    b.helm(&["install", "web", &chart, "--take-ownership"]).success();

    hub.delete("ConfigMap", "settings");
    hub.delete("Deployment", "web");
    fleet.settle();
    for (member, running) in [a, b].into_iter().zip(running) {
        wait_released(member, "Deployment", "web");
        member.wait_for("Deployment", "web", "/status/readyReplicas", 3);
        let now = pods(member);
        assert!(running.len() == 2 && running.iter().all(|pod| now.contains(pod)), "{running:?} became {now:?}");
        assert_eq!((member.field("ConfigMap", "settings", "/data/mode"), member.deletes()), (json!("local"), vec![]));
    }
    assert_eq!(hub.list("Propagation"), [Value::Null; 0]);
}

#[test]
fn a_release_waits_for_a_member_that_is_away_and_only_adoption_undoes_it() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("settings", "fleet"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    wait_ready(hub, "web");
    b.proxy().cut();
    hub.wait_for_condition("MemberCluster", "b", "Ready", "False");

    fleet.cli(&["release", "--all"]).fails(1, "1 because b is not Ready");
    assert_eq!([a, b].map(|member| copies(member, "ConfigMap").len()), [0, 1]);
    b.proxy().restore();
    wait_released(b, "ConfigMap", "settings");

    hub.apply(&config_map("settings", "edited"));
    fleet.cli(&["resume", "a"]).success();
    wait_for_state(hub, "ConfigMap", "settings", "a", "Conflict");
    hub.apply(&placement_of("web", CONFIG_MAPS, "conflict: Adopt"));
    a.wait_for("ConfigMap", "settings", "/data/mode", "edited");
    wait_ready(hub, "web");
    assert_eq!(b.field("ConfigMap", "settings", "/data/mode"), "fleet");
}
