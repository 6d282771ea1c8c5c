//! The host or a member fails to answer, or muster itself is killed.

use muster_e2e::*;

use crate::{manifests::*, removal::*, reports::*};

#[test]
fn a_member_cut_off_past_every_timeout_loses_nothing_and_catches_up() {
    let fleet = Fleet::builder().flag("--removal-delay=1s").start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("drifts", "fleet"));
    hub.apply(&config_map("deleted", "fleet"));
    hub.apply(&deployment("web", 2, "web:1"));
    hub.apply(&placement_of(
        "pinned",
        DEPLOYMENTS,
        "clusters: {names: [a]}, replicas: {mode: Divide}, failover: {after: 1s}",
    ));
    hub.apply(&placement_of("everywhere", CONFIG_MAPS, "failover: {after: 1s}"));
    fleet.cli(&["status", "--wait"]).success();
    let (running, uid) = (pods(a), a.uid("ConfigMap", "drifts"));

    a.proxy().cut();
    hub.wait_for_condition("MemberCluster", "a", "Ready", "False");
    a.patch("ConfigMap", "drifts", json!({"data": {"mode": "tampered"}}));
    hub.delete("ConfigMap", "deleted");
    b.wait_absent("ConfigMap", "deleted");
    wait_for_state(hub, "Deployment", "web", "a", "Unreachable");
    fleet.muster.restart();
    stays(seconds(3), || b.has("Deployment", "web"), false);

    a.proxy().restore();
    assert_eq!(a.wait_for("ConfigMap", "drifts", "/data/mode", "fleet")["metadata"]["uid"], uid);
    a.wait_absent("ConfigMap", "deleted");
    fleet.cli(&["status", "--wait"]).success();
    wait_for(|| a.deletes().into_iter().map(|write| write.name).collect::<Vec<_>>(), ["deleted"]);
    assert_eq!(pods(a), running);
}

#[test]
fn host_lists_that_fail_at_start_up_or_later_are_reported_and_delete_nothing() {
    let fleet = Fleet::builder().members(1).flag("--removal-delay=0s").start();
    let [hub, a] = fleet.clusters();
    hub.apply(&config_map("settings", "on"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    wait_ready(hub, "web");
    let fail = |code, resource: &'static str| {
        hub.proxy().answer(code, move |request| request.is(Verb::List, resource) || request.is(Verb::Watch, resource))
    };

    for (resource, kind, code, at_start_up) in [
        ("configmaps", "ConfigMap", 500, true),
        ("configmaps", "ConfigMap", 403, false),
        ("placements", "Placements", 403, true),
        ("clusterplacements", "ClusterPlacements", 500, false),
        ("propagations", "Propagations", 500, true),
        ("namespaces", "Namespaces", 403, true),
        ("memberclusters", "MemberClusters", 500, true),
        ("memberclusters", "MemberClusters", 403, false),
    ] {
        let fault = fail(code, resource);
        if at_start_up {
            fleet.muster.kill();
            fleet.muster.spawn();
        } else {
            hub.proxy().reset();
        }
        fault.wait_for_hits(2);
        // Without the Placements there is no status to put it in.
        let message = match resource {
            "placements" => eventually(|| format!("{:?}", fleet.muster.http_get("/readyz")), |it| it.contains("403")),
            _ => {
                let synced = || hub.condition("Placement", "web", "Synced")["message"].to_string();
                eventually(synced, |it| it.contains(kind) && it.contains(&code.to_string()))
            }
        };
        assert_contains(&message, kind);

        fault.lift();
        let mode = format!("{resource}-{code}");
        hub.apply(&config_map("settings", &mode));
        a.wait_for("ConfigMap", "settings", "/data/mode", mode);
        wait_for_reason(hub, "Placement", "web", "Synced", "Synced");
    }
    assert_eq!((a.deletes(), hub.deletes()), (vec![], vec![]));
}

#[test]
fn one_kinds_slow_list_after_a_restart_deletes_nothing_and_delays_no_other_kind() {
    let fleet = Fleet::builder().members(1).flag("--removal-delay=0s").start();
    let [hub, a] = fleet.clusters();
    hub.apply(&config_map("settings", "on"));
    hub.apply(&deployment("web", 1, "web:1"));
    hub.apply(&placement_of("web", &format!("{CONFIG_MAPS}, {DEPLOYMENTS}"), "onDelete: Delete"));
    hub.wait_for("Placement", "web", "/status/readyCopies", 2);

    fleet.muster.kill();
    let slow = hub.proxy().hold(|request| request.is(Verb::List, "deployments"));
    hub.apply(&config_map("settings", "edited"));
    hub.apply(&deployment("web", 1, "web:2"));
    fleet.muster.spawn();
    a.wait_for("ConfigMap", "settings", "/data/mode", "edited");
    slow.wait_for_hits(1);
    stays(seconds(2), || a.deletes(), []);

    slow.lift();
    a.wait_for("Deployment", "web", "/spec/template/spec/containers/0/image", "web:2");
    assert_eq!((a.deletes(), hub.deletes()), (vec![], vec![]));
}

#[test]
fn a_kill_between_a_creation_and_a_deletion_leaks_nothing_and_a_refusal_is_shown() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    [a, b, c].iter().for_each(|member| member.create_namespace());
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    // muster never hears that a and b have the copy, and c never hears of it at all.
    let unheard = [a, b].map(|member| member.proxy().hold_answers(|request| request.verb == Verb::Patch));
    let unsent = c.proxy().hold(Request::is_write);
    hub.apply(&config_map("brief", "on"));
    unsent.wait_for_hits(1);
    [a, b].iter().for_each(|member| drop(member.wait_present("ConfigMap", "brief")));

    fleet.muster.kill();
    hub.delete("ConfigMap", "brief");
    wait_for(|| unsent.holding(), 0);
    unheard.iter().chain([&unsent]).for_each(Fault::lift);
    let denied = a.proxy().answer(403, |request| request.verb == Verb::Delete);
    fleet.muster.start();

    b.wait_absent("ConfigMap", "brief");
    assert_contains(&wait_for_state(hub, "ConfigMap", "brief", "a", "Failed"), "cannot delete it");
    assert_contains(&wait_for_reason(hub, "Placement", "web", "Synced", "Failed"), "ConfigMap");
    assert_contains(&fleet.cli(&["status"]).success(), "in a: cannot delete it");

    denied.lift();
    wait_for(|| hub.list("Propagation").len(), 0);
    assert_eq!([a, b, c].map(|member| member.has("ConfigMap", "brief")), [false; 3]);
}

#[test]
fn while_a_members_discovery_fails_its_copies_are_still_managed() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let widget =
        |size| format!("{{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {{name: w}}, size: {size}}}");
    [hub, a].iter().for_each(|cluster| drop(cluster.apply(WIDGET_DEFINITION)));
    hub.apply(&widget(1));
    hub.apply(&placement_of("web", "{apiVersion: $ID.example.com/v1, kind: Widget}", ""));
    wait_ready(hub, "web");
    let before = copies(a, WIDGET);

    let broken = a.proxy().answer(503, |request| request.verb == Verb::Discover);
    a.proxy().reset();
    hub.apply(&widget(2));
    a.wait_for(WIDGET, "w", "/size", 2);

    // A new connection, after a restart, an outage or a rotation, has had no good answer.
    fleet.muster.restart();
    hub.apply(&widget(3));
    a.wait_for(WIDGET, "w", "/size", 3);
    broken.wait_for_hits(1);
    assert_eq!((copies(a, WIDGET), a.deletes()), (before, vec![]));

    hub.delete(WIDGET, "w");
    a.wait_absent(WIDGET, "w");
}
