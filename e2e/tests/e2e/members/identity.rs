//! A member is known by the UID of its kube-system namespace.

use muster_e2e::*;

use super::*;

#[test]
fn a_second_name_for_a_cluster_is_refused_until_the_first_has_gone() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    // It sorts first, and reaches the cluster at another address.
    let direct = serde_json::from_str(&fs::read_to_string(a.admin_kubeconfig()).unwrap()).unwrap();
    store(hub, "0-twin", "kubeconfig", &direct);
    wait_for_reason(hub, "0-twin", "Duplicate", "the same cluster as the member a");

    // After a restart, the twin is the one that answers.
    a.proxy().hang();
    fleet.muster.restart();
    eventually(|| fleet.muster.logs().matches("the same cluster as the member a").count(), |count| *count >= 2);
    wait_for_reason(hub, "0-twin", "Duplicate", "");

    hub.delete("MemberCluster", "a");
    wait_until_it_is(hub, "0-twin", a);
}

#[test]
fn a_renamed_member_keeps_its_copies_and_a_rebuilt_one_is_filled_again() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    place_config_maps(hub);
    spread(hub, "settings", "slow", &[a, b]);
    let uid = a.uid("ConfigMap", "settings");

    fleet.list_member("renamed", a);
    fleet.unlist_member("a");
    wait_for_reason(hub, "a", "NoCredentials", "");
    wait_for_reason(hub, "renamed", "Duplicate", "");
    fleet.cli(&["unjoin", "a"]).success();
    spread(hub, "settings", "fast", &[a, b]);

    let rebuilt = Cluster::shared("c");
    b.rebuild_as(&rebuilt);
    wait_until_it_is(hub, "b", &rebuilt);
    rebuilt.wait_for("ConfigMap", "settings", "/data/mode", "fast");
    // This outlasts the removal delay.
    a.stays(seconds(3), "ConfigMap", "settings", "/metadata/uid", uid);
    assert_eq!([a.deletes(), b.deletes()], [[], []]);

    hub.delete("ConfigMap", "settings");
    a.wait_absent("ConfigMap", "settings");
    rebuilt.wait_absent("ConfigMap", "settings");
}

#[test]
fn the_host_as_a_member_never_has_its_templates_taken_for_copies() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    fleet.list_member("itself", hub);
    wait_for_reason(hub, "itself", "Ready", "it is the host itself");
    // As if it had been exported from a member: with muster's label.
    let template = hub.apply(
        "
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: exported, labels: {muster.dev/federation: $ID}}",
    );
    place_config_maps(hub);
    hub.patch("Placement", "settings", json!({"spec": {"conflict": "Adopt", "onDelete": "Delete"}}));
    spread(hub, "settings", "slow", &[a]);

    fleet.cli(&["prune", "--include-unplaced"]).success();
    fleet.cli(&["unjoin", "itself", "--remove"]).success();
    spread(hub, "settings", "fast", &[a]);
    assert_eq!(hub.get("ConfigMap", "exported"), Some(template));
    assert_eq!(hub.proxy().count(|request| request.is_write() && request.resource == "configmaps"), 0);
}
