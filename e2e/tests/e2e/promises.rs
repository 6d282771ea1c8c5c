//! Members fail alone, muster is quiet at rest, and each write is made once. Writes are counted at the API servers.

use muster_e2e::*;
use serde_json::json;

use crate::{manifests::*, reports::*};

#[test]
fn each_copy_is_one_write_and_a_restart_is_none() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    [a, b, c].iter().for_each(|member| member.create_namespace());
    hub.apply(&wildcard_placement("all", ""));
    wait_for_reason(hub, "Placement", "all", "Ready", "NoObjects");
    (0..10).for_each(|index| drop(hub.apply(&config_map(&format!("settings-{index}"), "on"))));
    hub.apply(&deployment("web", 2, "web:1"));
    hub.wait_for("Placement", "all", "/status/readyCopies", 33);
    fleet.settle();

    for member in [a, b, c] {
        assert_eq!(member.writes().len(), 11, "{:#?}", member.writes());
    }
    let of_settings: Vec<_> = hub.writes().into_iter().filter(|write| write.name.contains("settings-")).collect();
    assert_eq!(of_settings.len(), 20, "a record and a status for each: {of_settings:#?}");

    fleet.forget_writes();
    fleet.muster.restart();
    // Longer than any status is put off for, but for a write that hangs.
    fleet.assert_quiet(seconds(6));
    assert_eq!(fleet.writes(), []);
}

#[test]
fn a_member_that_never_answers_holds_up_neither_the_others_nor_a_start() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("web", "0"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    wait_ready(hub, "web");

    // It passes its probes, so only its own lane can keep it from the others.
    let held = b.proxy().hold(Request::is_write);
    for edit in 1..=30 {
        hub.apply(&config_map(&format!("new-{edit}"), "on"));
        hub.apply(&config_map("web", &edit.to_string()));
        a.wait_for("ConfigMap", "web", "/data/mode", edit.to_string());
    }
    assert_eq!((held.holding(), b.field("ConfigMap", "web", "/data/mode")), (8, json!("0")));

    fleet.muster.kill();
    held.lift();
    b.proxy().hang();
    hub.apply(&config_map("web", "restarted"));
    fleet.muster.start();
    a.wait_for("ConfigMap", "web", "/data/mode", "restarted");
    wait_for_state(hub, "ConfigMap", "web", "b", "Unreachable");

    b.proxy().restore();
    b.wait_for("ConfigMap", "web", "/data/mode", "restarted");
    wait_ready(hub, "web");
}

#[test]
fn a_template_that_went_while_muster_was_down_loses_its_copies() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("gone", "on"));
    hub.apply(&config_map("kept", "on"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    hub.wait_for("Placement", "web", "/status/readyCopies", 4);

    fleet.muster.kill();
    hub.delete("ConfigMap", "gone");
    hub.delete("Placement", "web");
    fleet.muster.start();

    a.wait_absent("ConfigMap", "gone");
    b.wait_absent("ConfigMap", "gone");
    eventually(|| propagation(hub, "ConfigMap", "kept"), |it| it["status"]["conditions"][0]["reason"] == "NotPlaced");
    assert_eq!((a.deletes().len(), b.deletes().len()), (1, 1));
}

#[test]
fn an_object_that_takes_a_copys_place_at_the_last_moment_is_not_touched() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    for name in ["updated", "deleted"] {
        hub.apply(&config_map(name, "fleet"));
        a.wait_present("ConfigMap", name);
    }

    let held = a.proxy().hold(Request::is_write);
    hub.apply(&config_map("created", "fleet"));
    hub.apply(&config_map("updated", "edited"));
    hub.delete("ConfigMap", "deleted");
    held.wait_for_hits(3);
    a.delete("ConfigMap", "updated");
    a.delete("ConfigMap", "deleted");
    let own = ["created", "updated", "deleted"].map(|name| a.apply(&config_map(name, "own")));
    held.lift();

    wait_for_state(hub, "ConfigMap", "created", "a", "Conflict");
    wait_for_state(hub, "ConfigMap", "updated", "a", "Conflict");
    wait_for(|| propagation(hub, "ConfigMap", "deleted"), json!(null));
    assert_eq!(["created", "updated", "deleted"].map(|name| a.get("ConfigMap", name).unwrap()), own);
}

#[test]
fn a_copy_that_loses_its_label_at_the_last_moment_is_not_touched() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let names = ["updated", "deleted"];
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    for name in names {
        hub.apply(&config_map(name, "fleet"));
        a.wait_present("ConfigMap", name);
    }

    let held = a.proxy().hold(Request::is_write);
    hub.apply(&config_map("updated", "edited"));
    hub.delete("ConfigMap", "deleted");
    held.wait_for_hits(2);
    let taken = json!({"metadata": {"labels": {"muster.dev/federation": null}}, "data": {"mode": "own"}});
    let own = names.map(|name| a.patch("ConfigMap", name, taken.clone()));
    held.lift();

    wait_for_state(hub, "ConfigMap", "updated", "a", "Conflict");
    wait_for(|| propagation(hub, "ConfigMap", "deleted"), json!(null));
    assert_eq!(names.map(|name| a.get("ConfigMap", name).unwrap()), own);
}

#[test]
fn a_copy_whose_status_changes_before_every_write_is_still_updated() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    let service = |ports: &str| {
        let ports: Vec<_> = ports.split(' ').map(|port| format!("{{name: p{port}, port: {port}}}")).collect();
        hub.apply(&format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{ports: [{}]}}}}",
            ports.join(",")
        ))
    };
    let ports = || {
        Vec::from_iter(a.field("Service", "web", "/spec/ports").as_array().unwrap().iter().map(|it| it["port"].clone()))
    };
    service("80");
    hub.apply(&placement_of("web", "{apiVersion: v1, kind: Service}", ""));
    wait_ready(hub, "web");

    let writes = || a.proxy().count(Request::is_write);
    let created = writes();

    // Three applies that require a version, a dry run, and the two patches.
    let holds: Vec<_> = (0..6).map(|_| a.proxy().hold(Request::is_write)).collect();
    service("81 82");
    for (index, hold) in holds.iter().enumerate() {
        hold.wait_for_hits(1);
        let busy = json!({"type": "Busy", "status": "True", "reason": "Busy", "message": index.to_string(),
                          "lastTransitionTime": "2030-01-01T00:00:00Z"});
        a.patch_status("Service", "web", json!({"conditions": [busy]}));
        hold.lift();
    }
    wait_for(ports, [81, 82]);
    fleet.settle();
    assert_eq!(writes() - created, 6);
    assert_eq!(a.field("Service", "web", "/status/conditions/0/message"), "5");

    // muster owns the fields as if it had applied them, so it can take one away.
    service("81");
    wait_for(ports, [81]);
}

#[test]
fn a_second_host_of_the_same_federation_is_backed_off_from_and_named() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    hub.apply(&config_map("web", "on"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    a.wait_present("ConfigMap", "web");

    let theirs = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {muster.dev/federation: $ID}, \
                  annotations: {muster.dev/applied: '1', muster.dev/propagation: other}}}";
    let theirs = fleet.file("theirs.yaml", theirs);
    let fight = || {
        a.kubectl(&["apply", "--server-side", "--field-manager=muster", "-f", &theirs]).success();
        copy_status(hub, "ConfigMap", "web", "a")
    };
    let status = eventually(fight, |status| status["state"] == "Drifted");
    assert_contains(status["message"].as_str().unwrap(), "a second host");
}
