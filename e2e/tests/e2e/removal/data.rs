//! Moving or deselecting never destroys data. Deleting or scaling down the template still does what it says.

use muster_e2e::*;

use super::*;
use crate::{manifests::*, reports::*};

const CLAIM: &str = "PersistentVolumeClaim";
const SETS: &str = "{apiVersion: apps/v1, kind: StatefulSet}";

/// `db`, whose claims are deleted with it.
fn stateful_set(replicas: u32, when_scaled: &str) -> String {
    format!(
        "
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: {{name: db}}
        spec:
          replicas: {replicas}
          serviceName: db
          podManagementPolicy: Parallel
          persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete, whenScaled: {when_scaled}}}
          selector: {{matchLabels: {{app: db}}}}
          template:
            metadata: {{labels: {{app: db}}}}
            spec: {{containers: [{{name: app, image: 'db:1'}}]}}
          volumeClaimTemplates:
            - metadata: {{name: data}}
              spec: {{accessModes: [ReadWriteOnce], storageClassName: $ID, resources: {{requests: {{storage: 1Gi}}}}}}"
    )
}

fn add_volumes(member: &Cluster, count: usize) {
    for index in 0..count {
        member.apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: $ID-{index}}}, spec: {{storageClassName: $ID,
              capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], hostPath: {{path: /unused}}}}}}"
        ));
    }
}

/// The UIDs, by name, of the claims that are not being deleted.
fn claims(member: &Cluster) -> BTreeMap<String, Value> {
    let kept = member.list(CLAIM).into_iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    kept.map(|it| (it["metadata"]["name"].as_str().unwrap().to_owned(), it["metadata"]["uid"].clone())).collect()
}

fn owners(member: &Cluster) -> usize {
    member.list(CLAIM).iter().filter_map(|it| it["metadata"]["ownerReferences"].as_array().map(Vec::len)).sum()
}

fn plan(fleet: &Fleet, manifest: &str) -> Output {
    let members: Vec<_> = fleet.members().iter().map(Cluster::kubeconfig).collect();
    let (file, members) = (fleet.file("plan.yaml", manifest), format!("--members={}", members.join(":")));
    fleet.cli(&["plan", "-f", &file, &members, "--federation=$ID"])
}

#[test]
fn a_deselected_stateful_set_leaves_its_claims_and_finds_them_on_its_return() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    [a, b].iter().for_each(|member| add_volumes(member, 2));
    let place_in = |members: &str| placement_of("db", SETS, &format!("clusters: {{names: [{members}]}}"));
    hub.apply(&stateful_set(2, "Retain"));
    hub.apply(&place_in("a, b"));
    wait_ready(hub, "db");
    wait_for(|| owners(a), 2);
    // The second claim now has no pod, so the set's controller will not let go of it.
    hub.apply(&stateful_set(1, "Retain"));
    a.wait_absent("Pod", "db-1");
    let before = claims(a);

    assert_contains(&plan(&fleet, &place_in("b")).success(), "keeps PersistentVolumeClaim data-db-0 and 1 more");
    hub.apply(&place_in("b"));
    a.wait_absent("StatefulSet", "db");
    a.wait_absent("Pod", "db-0");
    assert_eq!((claims(a), owners(a)), (before.clone(), 0));

    hub.apply(&place_in("a, b"));
    wait_for(|| owners(a), 1);
    assert_eq!(claims(a), before);
    hub.delete("StatefulSet", "db");
    wait_for(|| [a, b].map(|member| claims(member).contains_key("data-db-0")), [false; 2]);
}

#[test]
fn a_drain_keeps_the_claims_that_scaling_down_deletes() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    [a, b].iter().for_each(|member| add_volumes(member, 2));
    hub.apply(&stateful_set(2, "Delete"));
    hub.apply(&placement_of("db", SETS, "replicas: {mode: Divide}"));
    wait_ready(hub, "db");
    let before = claims(a);
    assert_eq!(before.len(), 1);

    fleet.cli(&["drain", "a", "--wait"]).success();
    wait_for(|| a.list("Pod").len(), 0);
    a.wait_for("StatefulSet", "db", "/spec/persistentVolumeClaimRetentionPolicy/whenScaled", "Delete");
    wait_for(|| claims(b).len(), 2);

    let smaller = stateful_set(1, "Delete");
    assert_contains(&plan(&fleet, &smaller).stderr, "in b, this destroys the claims of the replicas that stop");
    hub.apply(&smaller);
    wait_for(|| claims(b).len(), 1);
    assert_eq!(claims(a), before);
}

#[test]
fn what_owns_or_contains_a_claim_is_kept_on_deselection_and_released_on_unjoining() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    [hub, a, b].iter().for_each(|cluster| drop(cluster.apply(WIDGET_DEFINITION)));
    let place_in = |members: &str| {
        let widgets = "{apiVersion: $ID.example.com/v1, kind: Widget, namespace: $ID}";
        let rules = format!("onDelete: Delete, clusters: {{names: [{members}]}}");
        cluster_placement_of("all", &format!("{widgets}, {{apiVersion: v1, kind: Namespace, name: $ID}}"), &rules)
    };
    for name in ["database", "cache"] {
        hub.apply(&format!("{{apiVersion: $ID.example.com/v1, kind: Widget, metadata: {{name: {name}}}}}"));
    }
    hub.apply(&place_in("a, b"));
    hub.wait_for("ClusterPlacement", "all", "/status/readyCopies", 6);
    // As an operator does, the database owns an object that owns the claim.
    let own = |kind: &str, name: &str, owner: Value| {
        let (api_version, of, metadata) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
        let reference =
            json!({"apiVersion": api_version, "kind": of, "name": metadata["name"], "uid": metadata["uid"]});
        a.patch(kind, name, json!({"metadata": {"ownerReferences": [reference]}}))
    };
    a.apply(&config_map("instance", "on"));
    a.apply(&claim("data"));
    own(CLAIM, "data", own("ConfigMap", "instance", a.wait_present(WIDGET, "database")));
    let before = claims(a);

    assert_contains(&plan(&fleet, &place_in("b")).success(), "keeps PersistentVolumeClaim data");
    hub.apply(&place_in("b"));
    a.wait_absent(WIDGET, "cache");
    for (kind, name) in [("Widget", "database"), ("Namespace", fleet.id())] {
        let message = || copy_status(hub, kind, name, "a")["message"].to_string();
        eventually(message, |it| it.contains("kept, because deleting it would destroy PersistentVolumeClaim data"));
    }
    wait_for_reason(hub, "ClusterPlacement", "all", "Synced", "Synced");

    fleet.cli(&["unjoin", "a", "--remove"]).success();
    wait_released(a, WIDGET, "database");
    wait_released(a, "Namespace", "$ID");
    assert_eq!((claims(a), a.deletes().len()), (before, 1));
}

#[test]
fn a_count_that_goes_with_an_override_takes_no_claim_along() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    add_volumes(a, 2);
    let rules =
        "[{images: [{tag: '2'}]}, {clusters: {selector: {matchLabels: {size: big}}}, patch: {spec: {replicas: 2}}}]";
    hub.apply(&format!(
        "{{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {{name: big}}, spec: {{resources: [{SETS}], rules: {rules}}}}}"
    ));
    let label = |size: &str| hub.patch("MemberCluster", "a", json!({"metadata": {"labels": {"size": size}}}));
    label("big");
    hub.apply(&stateful_set(1, "Delete"));
    hub.apply(&placement_of("db", SETS, ""));
    a.wait_for("StatefulSet", "db", "/status/readyReplicas", 2);
    let before = claims(a);

    label("bgi");
    a.wait_absent("Pod", "db-1");
    a.wait_for("StatefulSet", "db", "/spec/persistentVolumeClaimRetentionPolicy/whenScaled", "Delete");
    stays(seconds(1), || claims(a), before);
}
