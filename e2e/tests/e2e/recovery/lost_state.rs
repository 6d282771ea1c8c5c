//! The host loses muster's objects, or everything.

use muster_e2e::*;

use crate::{cli::assert_row, manifests::*, removal::*, reports::*};

/// Creates an object as a backup tool would: with all that it held, under a new UID.
fn restore(host: &Cluster, saved: &Value) {
    let mut object = saved.clone();
    object["metadata"].as_object_mut().unwrap().retain(|field, _| ["name", "namespace", "labels"].contains(&&**field));
    let status = object.as_object_mut().unwrap().remove("status");
    host.apply_json(&object);
    if let Some(status) = status.filter(|_| object["kind"] == "Propagation") {
        // muster may have deleted it already.
        let name = object["metadata"]["name"].as_str().unwrap();
        let patched = host.try_patch(Patch::Merge, "Propagation", name, "/status", json!({"status": status}));
        assert!(patched.as_ref().err().is_none_or(|error| error.code == Some(404)), "{patched:?}");
    }
}

#[test]
fn deleting_musters_crds_and_namespace_deletes_no_copy_and_a_reinstall_takes_them_back() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    let install = || {
        hub.apply(&placement_of("web", CONFIG_MAPS, "onDelete: Delete"));
        hub.apply(&placement_of("worker", DEPLOYMENTS, "onDelete: Delete, replicas: {mode: Divide}"));
        fleet.cli(&["status", "--wait"]).success();
    };
    hub.apply(&config_map("settings", "on"));
    hub.apply(&deployment("worker", 3, "worker:1"));
    install();
    let state = || [a, b].map(|member| (copies(member, "ConfigMap"), copies(member, "Deployment"), pods(member)));
    let before = state();

    hub.delete("Namespace", "muster-system");
    let crds = fleet.file("crds.yaml", &fleet.cli(&["crds"]).success());
    hub.kubectl(&["delete", "-f", &crds]).success();
    always(seconds(2), state, |now| *now == before);
    assert!(fleet.muster.is_running());

    hub.kubectl(&["apply", "--server-side", "-f", &crds]).success();
    hub.kubectl(&["wait", "--for=condition=Established", "crds", "--all"]).success();
    for member in ["a", "b"] {
        hub.wait_for("MemberCluster", member, "/status/strays/count", 2);
    }
    assert_eq!(fleet.cli(&["prune"]).success(), "There are no strays to prune.\n", "their templates exist");
    hub.apply(&config_map("settings", "edited"));
    install();

    assert_eq!(a.field("ConfigMap", "settings", "/data/mode"), "edited");
    assert_eq!((state(), a.deletes(), b.deletes()), (before, vec![], vec![]));
    hub.wait_for("MemberCluster", "a", "/status/strays", Value::Null);
}

#[test]
fn an_empty_or_half_restored_host_reports_strays_which_only_prune_removes() {
    let fleet = Fleet::builder().members(1).flag("--removal-delay=0s").flag("--removal-limit=2").start();
    let [hub, a] = fleet.clusters();
    for name in ["restored", "lost-1", "lost-2", "lost-3"] {
        hub.apply(&config_map(name, "on"));
    }
    hub.apply(&claim("data"));
    hub.apply(&placement_of("maps", CONFIG_MAPS, "onDelete: Delete"));
    hub.apply(&placement_of("claims", "{apiVersion: v1, kind: PersistentVolumeClaim}", ""));
    wait_for(|| (copies(a, "ConfigMap").len(), copies(a, "PersistentVolumeClaim").len()), (4, 1));
    let before = copies(a, "ConfigMap");
    fleet.muster.kill();

    let host = Cluster::exclusive("new-hub", Flavour::Hub);
    let kubeconfig = format!("--kubeconfig={}", host.kubeconfig());
    let cli = |args: &[&str]| fleet.cli(&[args, &[&kubeconfig]].concat());
    fleet.muster.set_flags(&[&kubeconfig]);
    fleet.muster.start();
    host.wait_for("MemberCluster", "a", "/status/strays/count", 5);
    assert_row(&cli(&["clusters"]).success(), "a has 5 strays.");

    // Propagations first, which then name templates that do not exist.
    fleet.muster.kill();
    host.delete("MemberCluster", "a");
    restore(&host, &hub.get("MemberCluster", "a").unwrap());
    let records = ["restored", "lost-1", "lost-2", "lost-3"].map(|name| propagation(hub, "ConfigMap", name));
    records[..2].iter().for_each(|record| restore(&host, record));
    fleet.muster.start();
    host.wait_for_condition("MemberCluster", "a", "Ready", "True");
    records[2..].iter().for_each(|record| restore(&host, record));
    restore(&host, &hub.get("Placement", "maps").unwrap());
    wait_for(|| host.list("Propagation").len(), 0);
    host.wait_for("MemberCluster", "a", "/status/strays/count", 5);

    host.apply(&config_map("restored", "edited"));
    a.wait_for("ConfigMap", "restored", "/data/mode", "edited");
    host.wait_for("MemberCluster", "a", "/status/strays/count", 4);
    let listed = cli(&["prune", "--dry-run"]).success();
    assert_row(&listed, &format!("a ConfigMap {} lost-1", fleet.id()));
    assert_row(&listed, "Would prune 4 strays");
    assert_eq!(cli(&["prune", "-n", "elsewhere"]).success(), "There are no strays to prune.\n");

    cli(&["prune"]).fails(1, "4 strays are held by the removal limit, until `muster approve --removals a`");
    assert_eq!((copies(a, "ConfigMap"), a.deletes()), (before.clone(), vec![]));
    cli(&["approve", "--removals", "a"]).success();
    wait_released(a, "PersistentVolumeClaim", "data");
    wait_for(|| Vec::from_iter(copies(a, "ConfigMap")), [("restored".to_owned(), before["restored"].clone())]);

    // The copy that was taken back is no stray: its template's deletion removes it.
    host.delete("ConfigMap", "restored");
    a.wait_absent("ConfigMap", "restored");
    fleet.muster.kill();
}

#[test]
fn prune_leaves_what_has_a_template_unless_told_and_release_takes_strays_too() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("lost", "on"));
    hub.apply(&config_map("unplaced", "on"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    hub.wait_for("Placement", "web", "/status/readyCopies", 4);
    fleet.muster.kill();
    hub.delete("Placement", "web");
    hub.delete("ConfigMap", "lost");
    hub.kubectl(&["delete", "propagations", "--all"]).success();
    fleet.muster.start();
    for member in ["a", "b"] {
        hub.wait_for("MemberCluster", member, "/status/strays/count", 2);
    }

    assert_row(&fleet.cli(&["prune", "--member", "a"]).success(), "Pruned 1 stray.");
    assert_eq!(Vec::from_iter(copies(a, "ConfigMap").into_keys()), ["unplaced"]);
    assert_row(&fleet.cli(&["prune", "--member", "a", "--include-unplaced"]).success(), "Pruned 1 stray.");
    assert!(!a.has("ConfigMap", "unplaced"));

    assert_row(&fleet.cli(&["release", "--member", "b"]).success(), "Released 2 copies.");
    assert_eq!(copies(b, "ConfigMap").len(), 0);
    assert!(b.has("ConfigMap", "lost") && b.has("ConfigMap", "unplaced"));
}
