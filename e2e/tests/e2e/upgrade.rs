//! Today's build takes over a fleet that format 1 left behind.

mod fixtures;

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_e2e::*;

use self::fixtures::{Loader, inventory, objects};
use crate::{cli::assert_row, members::kubeconfig_with, removal::wait_held, reports::*};

const NAMESPACE: &str = "format-1";
const IMAGE: &str = "/spec/template/spec/containers/0/image";
const HOST: &str = "/metadata/annotations/muster.dev~1host";

/// `listed` is member-1, from `--members`, and `joined` is member-2.
fn load(fleet: &Fleet, listed: &Cluster, joined: &Cluster) {
    let (hub, mut loader) = (fleet.hub(), Loader::default());
    let members = [(listed, objects("member-1.jsonl")), (joined, objects("member-2.jsonl"))];
    for (member, objects) in &members {
        loader.identify(&objects[0], &member.uid("Namespace", "kube-system"));
    }
    joined.apply("{apiVersion: v1, kind: Namespace, metadata: {name: muster-system}}");
    objects("account.jsonl").iter().for_each(|object| loader.load(joined, object));

    let crds = objects("crds.jsonl");
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(crds.iter().map(crate::recovery::as_new))});
    let file = fleet.file("crds.json", &list.to_string());
    hub.kubectl(&["apply", "--server-side", "--field-manager=muster", "-f", &file]).success();
    hub.kubectl(&["wait", "--for=condition=Established", "-f", &file]).success();
    for crd in &crds {
        loader.identify(crd, &hub.uid("CustomResourceDefinition", crd["metadata"]["name"].as_str().unwrap()));
    }
    objects("host.jsonl").iter().for_each(|object| loader.load(hub, object));
    for (member, objects) in &members {
        objects[1..].iter().for_each(|object| loader.load(member, object));
    }

    fleet.list_member("member-1", listed);
    let token = eventually(|| joined.field("Secret", "muster-system/muster-default", "/data/token"), Value::is_string);
    let token = String::from_utf8(BASE64_STANDARD.decode(token.as_str().unwrap()).unwrap()).unwrap();
    let kubeconfig = kubeconfig_with(joined, "member-2", json!({"token": token})).to_string();
    hub.patch("Secret", "muster-system/member-2", json!({"stringData": {"kubeconfig": kubeconfig}}));
}

fn pods(member: &Cluster, app: &str) -> Vec<Value> {
    let pods = member.list_in("Pod", NAMESPACE).into_iter().filter(|pod| pod["metadata"]["labels"]["app"] == app);
    pods.map(|pod| pod["metadata"]["uid"].clone()).collect()
}

#[test]
fn what_format_1_stored_is_taken_over_without_a_write_to_any_copy() {
    let fleet = Fleet::builder().members(0).fresh("hub", Flavour::Hub).flag("--federation=default").build();
    let (hub, one, two) = (fleet.hub(), &Cluster::shared("a"), &Cluster::shared("c"));
    load(&fleet, one, two);
    for member in [one, two] {
        member.wait_for("Deployment", "format-1/web", "/status/availableReplicas", 2);
        member.wait_for("StatefulSet", "format-1/db", "/status/availableReplicas", 1);
        member.forget_writes();
    }
    let db = fleet.file("fleet.db", "");
    fs::write(&db, inventory()).unwrap();
    let sql = "SELECT cluster, image FROM images WHERE namespace = 'format-1' AND kind = 'Deployment' ORDER BY 1";
    let images = || fleet.cli(&["query", sql, "--inventory-db", &db]).success();
    assert_row(&images(), "member-2 web:1");
    let specs = || {
        let stored = [hub.list("Propagation"), hub.list("PlacementRollout")].concat();
        let mut specs = Vec::from_iter(stored.into_iter().map(|object| object["spec"].clone()));
        // A rollout at its gate comes to say what an approval ships.
        for spec in &mut specs {
            spec.as_object_mut().unwrap().retain(|field, _| field != "message" && field != "changes");
        }
        specs
    };
    let lasting_pods = || [pods(one, "web"), pods(one, "db"), pods(two, "db")];
    let before = (specs(), lasting_pods(), pods(two, "web"));
    let crd = || hub.field("CustomResourceDefinition", "propagations.muster.dev", "/spec");
    let old_crd = crd();

    fleet.muster.set_flags(&["--controllers=*,inventory", &format!("--inventory-db={db}")]);
    fleet.muster.start();
    for member in ["member-1", "member-2"] {
        hub.wait_for("MemberCluster", member, "/status/otherHosts", json!([]));
        assert_eq!(hub.field("MemberCluster", member, "/status/strays"), Value::Null);
    }
    fleet.settle();
    assert_ne!(crd(), old_crd);
    assert_eq!((one.writes(), two.writes()), (vec![], vec![]));
    assert_eq!((specs(), lasting_pods(), pods(two, "web")), before);
    assert_eq!(hub.list("PlacementRollout")[0]["spec"]["changes"], "Deployment web changed from web:1 to web:2");
    wait_held(hub, "member-1", 3);
    wait_ready(hub, "format-1/divided");
    wait_for_reason(hub, "ClusterPlacement", "format-1", "Ready", "Ready");
    assert_eq!(copy_status(hub, "Job", "migrate", "member-2")["state"], "Completed");

    // The rollout goes on from its gate, and the one copy that it writes gains the host's mark.
    assert_contains(&fleet.cli(&["approve", "staged", "-n", NAMESPACE]).success(), "stage prod for revision 2");
    fleet.cli(&["rollout", "status", "staged", "-n", NAMESPACE, "--timeout=60s"]).success();
    assert_eq!(two.field("Deployment", "format-1/web", IMAGE), "web:2");
    assert_eq!(two.field("Deployment", "format-1/web", HOST), hub.uid("Namespace", "kube-system"));
    assert_eq!(
        (one.writes(), Vec::from_iter(two.writes().into_iter().map(|it| it.name))),
        (vec![], vec!["web".into()])
    );
    wait_for(|| images().contains("web:1"), false);
    assert!(!fs::exists(format!("{db}.aside")).unwrap());

    fleet.cli(&["approve", "--removals", "member-1"]).success();
    wait_for(|| one.deletes().len(), 3);
    assert!(!one.has("ConfigMap", "format-1/held-1") && two.has("ConfigMap", "format-1/held-1"));

    assert_eq!(lasting_pods(), before.1);

    // The member keeps the account that format 1 made.
    let joins = ["join", "member-2", "--dry-run", "--member-kubeconfig", &two.kubeconfig()];
    assert!(!fleet.cli(&joins).success().contains("would create"));
    // It is not deleted while the member has a copy of another host of format 1, which may use it too.
    let theirs = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: format-1, \
                  labels: {muster.dev/federation: default}, annotations: {muster.dev/propagation: other}}}";
    two.kubectl(&["apply", "--server-side", "--field-manager=muster", "-f", &fleet.file("theirs.yaml", theirs)])
        .success();
    hub.wait_for("MemberCluster", "member-2", "/status/otherHosts/0/id", "unmarked");
    assert_contains(&fleet.cli(&["unjoin", "member-2", "--dry-run"]).stderr, "the account stays");
    two.delete("ConfigMap", "format-1/theirs");
    hub.wait_for("MemberCluster", "member-2", "/status/otherHosts", json!([]));
    fleet.cli(&["unjoin", "member-2"]).success();
    two.wait_absent("ServiceAccount", "muster-system/muster-default");
}
