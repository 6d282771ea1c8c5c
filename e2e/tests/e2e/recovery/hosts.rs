//! Hosts of the default federation: two that share a member, one that is rebuilt, and one that is restored.

use muster_e2e::*;

use super::as_new;
use crate::{cli::assert_row, manifests::*, removal::*, reports::*};

const HOST: &str = "/metadata/annotations/muster.dev~1host";

fn host() -> FleetBuilder {
    Fleet::builder().members(0).flag("--federation=default")
}

fn id(fleet: &Fleet) -> String {
    fleet.hub().uid("Namespace", "kube-system")
}

#[test]
fn a_second_host_leaves_the_firsts_copies_alone_until_it_reclaims_them() {
    let first = host().exclusive("a", Flavour::Full).start();
    let [hub, a] = first.clusters();
    let from_git = |host: &Cluster| {
        host.apply(&config_map("settings", "on"));
        host.apply(&deployment("web", 2, "web:1"));
        host.apply(&wildcard_placement("all", "conflict: Adopt, onDelete: Delete"));
    };
    from_git(hub);
    hub.apply(&config_map("extra", "on"));
    hub.wait_for("Placement", "all", "/status/readyCopies", 3);
    assert_eq!(a.field("Namespace", "$ID", "/metadata/annotations/muster.dev~1created-for"), id(&first));
    let running = (copies(a, "ConfigMap"), copies(a, "Deployment"), pods(a));
    a.forget_writes();
    let changes = || Vec::from_iter(a.writes().into_iter().filter(Write::succeeded));

    let second = host().start();
    second.list_member("a", a);
    from_git(second.hub());
    second.hub().apply(&config_map("settings", "off"));
    let remedy = format!("muster reclaim {}", id(&first));
    assert_contains(&wait_for_state(second.hub(), "ConfigMap", "settings", "a", "Conflict"), &remedy);
    let members = format!("--members={}", second.file("a.yaml", &a.kubeconfig_text("a")));
    assert_contains(&second.cli(&["explain", "deploy/web", &members]).success(), &remedy);
    let edit = second.file("edit.yaml", &config_map("extra", "off"));
    assert_contains(&second.cli(&["plan", "-f", &edit, &members]).success(), &remedy);
    assert_row(&second.cli(&["reclaim", "--dry-run"]).success(), &format!("{} a 3 {}", id(&first), first.id()));
    assert_eq!(second.cli(&["prune", "--include-unplaced"]).success(), "There are no strays to prune.\n");
    assert_row(&second.cli(&["release", "--member=a"]).success(), "Released 0 copies.");
    second.cli(&["resume", "a"]).success();
    second.hub().apply(&cluster_placement_of("$ID", "{apiVersion: v1, kind: Namespace, name: $ID}", ""));
    wait_for_state(second.hub(), "Namespace", first.id(), "a", "Conflict");
    second.settle();
    assert_eq!(changes(), []);

    assert_row(&second.cli(&["reclaim"]).success(), "Reclaimed 3 copies.");
    a.wait_for("ConfigMap", "settings", "/data/mode", "off");
    a.wait_for("Deployment", "web", HOST, id(&second));
    a.wait_for("Namespace", "$ID", HOST, id(&second));
    second.hub().wait_for("MemberCluster", "a", "/status/strays/count", 1);
    assert_contains(&wait_for_state(hub, "Deployment", "web", "a", "Conflict"), &id(&second));
    hub.delete("Placement", "all");
    hub.delete("Deployment", "web");
    first.settle();
    assert_eq!((copies(a, "ConfigMap"), copies(a, "Deployment"), pods(a)), running);
    assert_eq!(changes().len(), 3, "one write each to the two placed copies and the namespace");

    // A Namespace that holds another host's copy is released, where it would wait for one of its own to go.
    hub.apply(&cluster_placement_of("$ID", "{apiVersion: v1, kind: Namespace, name: $ID-both}", "onDelete: Delete"));
    hub.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-both}}");
    a.wait_for("Namespace", "$ID-both", HOST, id(&first));
    let theirs = "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: $ID-both}}";
    second.hub().apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-both}}");
    second.hub().apply(theirs);
    second.hub().apply(&cluster_placement_of("$ID-both", "{apiVersion: v1, kind: ConfigMap, name: theirs}", ""));
    a.wait_present("ConfigMap", "$ID-both/theirs");
    hub.delete("Namespace", "$ID-both");
    wait_released(a, "Namespace", "$ID-both");
    second.muster.kill();
}

#[test]
fn a_host_that_is_restored_while_muster_runs_takes_its_copies_back_and_runs_no_job_again() {
    let (old, a) = (host().start(), Cluster::shared("b"));
    let hub = old.hub();
    old.list_member("a", &a);
    let brief = |name: &str| format!("{}\n          ttlSecondsAfterFinished: 0", job(name));
    let bundled = serde_saphyr::from_str::<Value>(&brief("bundled")).unwrap().to_string();
    hub.apply(&brief("plain"));
    hub.apply(&brief("staged"));
    hub.apply(&bundle("jobs", &[&bundled]));
    hub.apply(&config_map("forgotten", "on"));
    hub.apply(&wildcard_placement("all", ""));
    hub.apply(&placement_of("staged", "{apiVersion: batch/v1, kind: Job, name: staged}", "priority: 1, rollout: {}"));
    hub.apply(&placement_of("bundled", "{apiVersion: muster.dev/v1alpha1, kind: Bundle}", ""));
    for name in ["plain", "staged", "bundled"] {
        wait_for_state(hub, "Job", name, "a", "Completed");
        a.wait_absent("Job", name);
    }
    hub.wait_for("Placement", "staged", "/status/rollout/phase", "Complete");
    a.set_jobs(Jobs::KeepRunning);
    hub.apply(&brief("running"));
    a.wait_for("Job", "running", "/status/active", 1);
    old.muster.kill();
    let running = (a.uid("Job", "running"), pods(&a));
    a.forget_writes();

    let new = host().start();
    let restore = |kind: &str, namespace: &str| {
        for item in hub.list_in(kind, namespace) {
            let name = format!("{namespace}/{}", item["metadata"]["name"].as_str().unwrap());
            new.hub().apply_json(&as_new(&hub.get(kind, &name).unwrap()));
        }
    };
    restore("ConfigMap", "muster-system");
    restore("Secret", "muster-system");
    restore("PlacementRollout", "");
    new.list_member("a", &a);
    eventually(|| new.hub().field("MemberCluster", "a", "/status/strays/count"), |count| *count == 2);
    ["Job", "Bundle", "Placement"].into_iter().for_each(|kind| restore(kind, "$ID"));
    eventually(|| new.hub().condition("Placement", "all", "Synced").to_string(), |it| it.contains("being restored"));
    restore("Propagation", "");

    a.wait_for("Job", "running", HOST, id(&new));
    wait_for(|| new.hub().field("Placement", "staged", "/status/rollout/goodRevision"), 2);
    for name in ["plain", "staged", "bundled"] {
        wait_for_state(new.hub(), "Job", name, "a", "Completed");
    }
    new.hub().wait_for_condition("Job", "plain", "Complete", "True");
    assert_eq!((a.uid("Job", "running"), pods(&a)), running);
    assert_eq!(Vec::from_iter(a.writes().into_iter().map(|write| write.name)), ["running"]);
    new.hub().wait_for("MemberCluster", "a", "/status/strays/count", 1);

    // A backup of muster's kinds alone carries the id too. And a Job that is created anew runs.
    new.muster.kill();
    let stored_id = format!("muster-system/muster-host-{}", id(&old));
    new.hub().delete("ConfigMap", &stored_id);
    new.hub().apply_json(&as_new(&propagation(hub, "ConfigMap", "forgotten")));
    new.hub().delete("Job", "plain");
    new.hub().apply(&brief("plain"));
    new.muster.start();
    new.hub().wait_present("ConfigMap", &stored_id);
    a.wait_present("Job", "plain");
}

#[test]
fn two_hosts_that_join_one_member_get_an_account_each() {
    let (hosts, c) = ([host().start(), host().start()], Cluster::exclusive("c", Flavour::Full));
    let accounts = hosts.each_ref().map(|host| format!("muster-system/muster-default-{}", &id(host)[..8]));
    for host in &hosts {
        host.cli(&["join", "c", "--member-kubeconfig", &c.kubeconfig()]).success();
    }
    let [production, test] = &hosts;
    for host in &hosts {
        host.hub().apply(&placement("all", ""));
    }
    production.hub().apply(&config_map("settings", "on"));
    c.wait_present("ConfigMap", "settings");
    test.hub().apply(&config_map("settings", "off"));
    wait_for_state(test.hub(), "ConfigMap", "settings", "c", "Conflict");

    test.cli(&["unjoin", "c", "--remove"]).success();
    c.wait_absent("ServiceAccount", &accounts[1]);
    assert!(c.has("ServiceAccount", &accounts[0]));
    assert_eq!(c.field("ConfigMap", "settings", "/data/mode"), "on");
    production.hub().apply(&config_map("settings", "edited"));
    c.wait_for("ConfigMap", "settings", "/data/mode", "edited");
}
