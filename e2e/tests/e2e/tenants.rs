//! What a namespace's owner can and cannot make muster do. `docs/security.md` lists the claims.

mod admission;
mod bounds;
mod claims;
mod guide;
mod operators;
mod roles;
mod user;

use muster_e2e::*;

use crate::{manifests::*, removal::wait_released, reports::*};

const RBAC: &str = "rbac.authorization.k8s.io";

fn account(cluster: &Cluster) -> String {
    format!("system:serviceaccount:{}:tenant", cluster.namespace())
}

/// A fleet whose member `a` has `spec.impersonate` from the start.
fn start(builder: FleetBuilder) -> Fleet {
    let fleet = builder.start();
    fleet.hub().patch("MemberCluster", "a", json!({"spec": {"impersonate": {"serviceAccountName": "tenant"}}}));
    wait_for_reason(fleet.hub(), "MemberCluster", "a", "Ready", "Ready");
    fleet
}

/// In flow style. It gives the ClusterRole to the namespace's account.
fn binding(name: &str, role: &str) -> String {
    format!(
        "{{apiVersion: {RBAC}/v1, kind: RoleBinding, metadata: {{name: {name}, namespace: $ID}}, \
         roleRef: {{apiGroup: {RBAC}, kind: ClusterRole, name: {role}}}, \
         subjects: [{{kind: ServiceAccount, name: tenant, namespace: $ID}}]}}"
    )
}

fn settings(name: &str, mode: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: $ID}}, data: {{mode: {mode}}}}}")
}

fn cluster_bundle(name: &str, manifests: &[&str]) -> String {
    bundle(name, manifests).replacen("kind: Bundle", "kind: ClusterBundle", 1)
}

const CLUSTER_BUNDLES: &str = "{apiVersion: muster.dev/v1alpha1, kind: ClusterBundle}";

fn override_of(resources: &str, patch: &str) -> String {
    let spec = format!("{{resources: [{resources}], rules: [{{patch: {patch}}}]}}");
    format!("{{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {{name: mine}}, spec: {spec}}}")
}

/// Gives the account `role` in the member, or with `None` takes it away, and waits until the authoriser knows.
fn grant(member: &Cluster, role: Option<&str>) {
    match role {
        Some(role) => drop(member.apply(&binding("tenant", role))),
        None => member.delete("RoleBinding", "tenant"),
    }
    let may = || member.kubectl(&["auth", "can-i", "patch", "configmaps", "--as", &account(member)]).code == Some(0);
    wait_for(may, role.is_some());
}

/// Waits until member `a` has refused this to the namespace's account, and returns its words.
#[track_caller]
fn wait_refused(hub: &Cluster, kind: &str, name: &str, verb: &str) -> String {
    let message = wait_for_state(hub, kind, name, "a", "Failed");
    assert_contains(&message, &format!("cannot {verb} it: "));
    assert_contains(&message, &account(hub));
    message
}

#[test]
fn no_bundle_override_or_template_borrows_musters_rights() {
    let fleet = start(Fleet::builder());
    let [hub, a, b] = fleet.clusters();
    grant(a, Some("admin"));
    hub.apply(&override_of(
        &format!("{{apiVersion: {RBAC}/v1, kind: RoleBinding, name: readers}}"),
        "{roleRef: {name: cluster-admin}}",
    ));
    hub.wait_for_condition("Override", "mine", "Ready", "True");
    hub.apply(&bundle("own", &[&binding("bundled", "cluster-admin"), &settings("allowed", "fine")]));
    hub.apply(&wildcard_placement("own", ""));
    // The operator's manifest, under a policy that leaves the tenant a say.
    hub.apply(&cluster_bundle("base", &[&binding("readers", "view")]));
    let quotas = "{apiVersion: v1, kind: ResourceQuota, namespace: $ID, name: more}";
    hub.apply(&cluster_placement_of("base", &format!("{CLUSTER_BUNDLES}, {quotas}"), "priority: 1"));
    hub.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: more}, spec: {hard: {pods: '99'}}}");

    a.wait_present("ConfigMap", "allowed");
    for name in ["bundled", "readers"] {
        assert_contains(&wait_refused(hub, "RoleBinding", name, "create"), "permissions not currently held");
        assert!(!a.has("RoleBinding", name));
        // A member that does not ask for impersonation takes it.
        b.wait_for("RoleBinding", name, "/roleRef/name", "cluster-admin");
    }
    assert_contains(&wait_refused(hub, "ResourceQuota", "more", "create"), "cannot patch resource");
    assert_contains(&wait_for_reason(hub, "Placement", "own", "Synced", "Failed"), "RoleBinding");
    assert_eq!(hub.condition("MemberCluster", "a", "Ready")["status"], "True");

    hub.delete("Override", "mine");
    a.wait_for("RoleBinding", "readers", "/roleRef/name", "view");
}

#[test]
fn every_kind_of_write_is_the_accounts_and_goes_through_once_it_has_the_right() {
    let fleet = start(Fleet::builder().members(1));
    let [hub, a] = fleet.clusters();
    grant(a, Some("edit"));
    for name in ["edited", "deleted", "abandoned", "released"] {
        hub.apply(&config_map(name, "old"));
    }
    hub.apply(&deployment("web", 0, "web:1"));
    let named = |name| format!("{{apiVersion: v1, kind: ConfigMap, name: {name}}}");
    hub.apply(&placement_of("leaving", &named("released"), "priority: 1"));
    hub.apply(&placement_of("gone", &named("abandoned"), "priority: 1"));
    hub.apply(&wildcard_placement("all", &format!("conflict: Adopt, exclude: [{}]", named("abandoned"))));
    fleet.cli(&["status", "--wait"]).success();
    a.apply(&config_map("adopted", "local"));

    grant(a, None);
    a.forget_writes();
    let proposal = fleet.file("edited.yaml", &config_map("edited", "new"));
    let members = format!("--members={}", a.kubeconfig());
    let plan = || fleet.cli(&["plan", "-f", &proposal, &members, "--federation=$ID", "-o", "json"]).json();
    let foreseen = &plan()["objects"][0]["clusters"][0];
    assert_eq!(foreseen["fails"], true, "{foreseen}");
    assert_contains(foreseen["reason"].as_str().unwrap(), &account(a));

    for name in ["created", "edited", "adopted"] {
        hub.apply(&config_map(name, "new"));
    }
    hub.apply(&deployment("web", 1, "web:1"));
    hub.patch("Placement", "leaving", json!({"spec": {"release": true}}));
    hub.delete("Placement", "gone");
    hub.delete("ConfigMap", "abandoned");
    hub.delete("ConfigMap", "deleted");
    wait_refused(hub, "Deployment", "web", "update");
    let verbs = ["create", "update", "adopt", "release", "delete", "delete"];
    for (name, verb) in ["created", "edited", "adopted", "released", "deleted", "abandoned"].into_iter().zip(verbs) {
        wait_refused(hub, "ConfigMap", name, verb);
    }
    assert_eq!(Vec::from_iter(a.writes().into_iter().filter(|write| write.code != 403)), []);

    grant(a, Some("edit"));
    for name in ["created", "edited", "adopted"] {
        a.wait_for("ConfigMap", name, "/data/mode", "new");
    }
    a.wait_for("Deployment", "web", "/spec/replicas", 1);
    wait_released(a, "ConfigMap", "released");
    a.wait_absent("ConfigMap", "deleted");
    a.wait_absent("ConfigMap", "abandoned");
}
