//! Too many removals from one member wait for `muster approve`.

use muster_e2e::*;
use nix::sys::signal::Signal;

use super::*;
use crate::{cli::assert_row, manifests::*, reports::*};

fn apply_many(hub: &Cluster, prefix: &str, count: usize) {
    (0..count).for_each(|index| drop(hub.apply(&config_map(&format!("{prefix}-{index}"), "on"))));
}

fn delete_many(hub: &Cluster, prefix: &str, count: usize) {
    (0..count).for_each(|index| hub.delete("ConfigMap", &format!("{prefix}-{index}")));
}

#[test]
fn hundreds_of_deselected_copies_are_held_across_a_restart_until_approved() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    ["a", "b"].iter().for_each(|member| select(hub, member));
    apply_many(hub, "settings", 200);
    hub.apply(&config_map("later", "on"));
    hub.apply(&placement_of("many", CONFIG_MAPS, IN_PROD));
    hub.apply(&placement_of("later", "{apiVersion: v1, kind: ConfigMap, name: later}", "priority: 1"));
    fleet.cli(&["status", "--wait"]).success();

    deselect(hub, "a");
    wait_held(hub, "a", 200);
    wait_for_reason(hub, "Placement", "many", "Synced", "Held");
    assert_row(&fleet.cli(&["clusters"]).success(), "a: 200 removals are held: the member is no longer selected.");

    let remarks = || fleet.cli(&["status"]).success().split_once("\n\n").map(|(_, remarks)| remarks.to_owned());
    eventually(remarks, |it| it.as_ref().is_some_and(|it| it.lines().count() == 1 && it.contains("199 others in a: ")));
    assert_contains(&fleet.cli(&["status", "placement/many"]).success(), "is Ready, but not Synced");

    // Not even a limit that they now fit under lets them go.
    fleet.muster.set_flags(&["--removal-limit=200"]);
    fleet.muster.kill();
    fleet.muster.start();
    let listed = fleet.cli(&["approve", "--removals", "a", "--dry-run"]).success();
    assert_row(&listed, &format!("ConfigMap {} settings-199", fleet.id()));
    assert_row(&listed, "Would approve 200 removals in a");
    fleet.settle();
    assert_eq!((copies(a, "ConfigMap").len(), a.deletes()), (201, vec![]));

    // With muster down, the later removal is sure to be planned together with the approved ones.
    assert_eq!(fleet.muster.terminate(), Some(0));
    assert_row(&fleet.cli(&["approve", "--removals", "a"]).success(), "Approved 200 removals in a.");
    hub.patch("Placement", "later", json!({"spec": {"clusters": {"names": ["b"]}}}));
    fleet.muster.remove_flag("--removal-limit");
    fleet.muster.start();
    wait_for(|| Vec::from_iter(copies(a, "ConfigMap").into_keys()), ["later"]);
    wait_for_state(hub, "ConfigMap", "later", "a", "Held");
    wait_held(hub, "a", 1);

    hub.patch("Placement", "later", json!({"spec": {"clusters": null}}));
    wait_for_state(hub, "ConfigMap", "later", "a", "Ready");
    wait_held(hub, "a", 0);
    assert_eq!((a.deletes().len(), b.deletes().len()), (200, 0));
}

#[test]
fn deleted_templates_count_for_a_minute_unless_on_delete_says_delete() {
    let fleet = Fleet::builder().members(1).flag("--removal-limit=4").start();
    let [hub, a] = fleet.clusters();
    apply_many(hub, "first", 3);
    apply_many(hub, "second", 2);
    (0..6)
        .for_each(|index| drop(hub.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s{index}}}}}"))));
    hub.apply(&placement_of("maps", CONFIG_MAPS, ""));
    hub.apply(&placement_of("secrets", "{apiVersion: v1, kind: Secret}", "onDelete: Delete"));
    fleet.cli(&["status", "--wait"]).success();

    (0..6).for_each(|index| hub.delete("Secret", &format!("s{index}")));
    delete_many(hub, "first", 3);
    wait_for(|| copies(a, "Secret").len() + copies(a, "ConfigMap").len(), 2);
    let left = copies(a, "ConfigMap");

    fleet.muster.signal(Signal::SIGSTOP);
    delete_many(hub, "second", 2);
    fleet.muster.signal(Signal::SIGCONT);
    wait_held(hub, "a", 2);
    assert_contains(&wait_for_state(hub, "ConfigMap", "second-0", "a", "Held"), "muster approve --removals a");

    hub.apply(&config_map("second-0", "back"));
    a.wait_for("ConfigMap", "second-0", "/data/mode", "back");
    wait_held(hub, "a", 1);
    assert_eq!(copies(a, "ConfigMap"), left);
    assert_row(&fleet.cli(&["approve", "--removals", "a"]).success(), "Approved 1 removal in a.");
    a.wait_absent("ConfigMap", "second-1");
    assert_eq!(a.uid("ConfigMap", "second-0"), left["second-0"]);
}

#[test]
fn templates_that_went_while_muster_was_down_are_counted_together() {
    let fleet = Fleet::builder().members(1).flag("--removal-limit=4").start();
    let [hub, a] = fleet.clusters();
    apply_many(hub, "settings", 3);
    (0..3)
        .for_each(|index| drop(hub.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s{index}}}}}"))));
    hub.apply(&placement_of("web", &format!("{CONFIG_MAPS}, {{apiVersion: v1, kind: Secret}}"), ""));
    hub.wait_for("Placement", "web", "/status/readyCopies", 6);

    fleet.muster.kill();
    delete_many(hub, "settings", 3);
    (0..3).for_each(|index| hub.delete("Secret", &format!("s{index}")));
    hub.proxy().delay(seconds(3), |request| request.is(Verb::List, "secrets"));
    fleet.muster.start();

    wait_held(hub, "a", 6);
    assert_eq!(a.deletes(), []);
}

#[test]
fn unjoining_with_remove_is_held_too_and_releases_what_is_kept() {
    let fleet = Fleet::builder().flag("--removal-limit=4").start();
    let [hub, a, b] = fleet.clusters();
    apply_many(hub, "settings", 5);
    hub.apply(&claim("data"));
    hub.apply(&placement_of("web", &format!("{CONFIG_MAPS}, {{apiVersion: v1, kind: PersistentVolumeClaim}}"), ""));
    wait_for_reason(hub, "Placement", "web", "Synced", "Synced");

    fleet.cli(&["unjoin", "a", "--remove"]).fails(1, "run `muster approve --removals a`");
    assert_eq!(a.deletes(), []);
    fleet.cli(&["approve", "--removals", "a"]).success();
    fleet.cli(&["unjoin", "a", "--remove"]).success();

    wait_released(a, "PersistentVolumeClaim", "data");
    assert_eq!((copies(a, "ConfigMap").len(), copies(b, "ConfigMap").len()), (0, 5));
    assert!(!hub.has("MemberCluster", "a"));
}
