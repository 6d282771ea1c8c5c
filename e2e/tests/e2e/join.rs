//! `muster join` and `muster unjoin`.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_e2e::*;

use crate::manifests::{deployment, placement};
use crate::members::{
    kubeconfig_of, kubeconfig_with, place_config_maps, spread, store, token_of, wait_for_reason, wait_until_it_is,
};

/// What `join` creates in a member. The first owns the rest.
const ACCOUNT: [(&str, &str); 5] = [
    ("ClusterRole", "muster:$ID"),
    ("ClusterRoleBinding", "muster:$ID"),
    ("ClusterRoleBinding", "muster:$ID:rights"),
    ("ServiceAccount", "muster-system/muster-$ID"),
    ("Secret", "muster-system/muster-$ID"),
];

/// A running muster without members, and the cluster to join. It is always `c`, since `join` leaves a namespace.
fn start() -> (Fleet, Cluster) {
    (Fleet::builder().members(0).start(), Cluster::shared("c"))
}

#[track_caller]
fn join(fleet: &Fleet, name: &str, cluster: &Cluster, flags: &[&str]) -> Output {
    fleet.cli(&[&["join", name, "--federation=$ID", "--member-kubeconfig", &cluster.kubeconfig()], flags].concat())
}

fn account_in(cluster: &Cluster) -> [bool; 5] {
    ACCOUNT.map(|(kind, name)| cluster.has(kind, name))
}

fn stored_token(hub: &Cluster, member: &str) -> String {
    let data = hub.field("Secret", &format!("muster-system/{member}"), "/data/kubeconfig");
    let kubeconfig: Value = serde_json::from_slice(&BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["token"].as_str().unwrap().to_owned()
}

fn may(cluster: &Cluster, token: &str, verb: &str, resource: &str) -> String {
    cluster.kubectl(&["--token", token, "auth", "can-i", verb, resource]).stdout.trim().to_owned()
}

#[test]
fn join_stores_an_account_of_musters_own_and_unjoin_takes_it_all_back() {
    let (fleet, c) = start();
    let hub = fleet.hub();
    let flags = ["--label=region=eu", "--taint=gpu=a100:NoSchedule", "--suspended"];
    let plan = join(&fleet, "eu", &c, &[&flags[..], &["--dry-run"]].concat()).success();
    for words in ["ServiceAccount muster-system/", "for the role cluster-admin", "would create MemberCluster eu"] {
        assert!(plan.contains(words), "{plan}");
    }
    assert_eq!(c.proxy().count(Request::is_write), 0);
    assert!(!hub.has("MemberCluster", "eu") && !hub.has("Secret", "muster-system/eu"));

    let joined = join(&fleet, "eu", &c, &flags);
    let token = stored_token(hub, "eu");
    assert!(token != token_of(&c) && !format!("{joined:?}").contains(&token));
    assert_eq!(joined.success(), "eu is joined and Ready\n");
    assert_eq!((account_in(&c), may(&c, &token, "*", "*")), ([true; 5], "yes".into()));
    let member = hub.get("MemberCluster", "eu").unwrap();
    let taints = json!([{"key": "gpu", "value": "a100", "effect": "NoSchedule"}]);
    assert_eq!(member["spec"], json!({"secretRef": {"name": "eu"}, "suspend": true, "taints": taints}));
    assert_eq!(member["metadata"]["labels"], json!({"region": "eu"}));
    assert_eq!(member["status"]["id"], c.uid("Namespace", "kube-system"));
    assert_eq!(member["status"]["credentialExpires"], Value::Null);

    // From here on, the operator's first credential is revoked.
    c.rotate_token();
    let state = || {
        let generation = hub.field("MemberCluster", "eu", "/metadata/generation");
        (c.proxy().count(Request::is_write), hub.get("Secret", "muster-system/eu"), generation)
    };
    let before = state();
    assert_eq!(join(&fleet, "eu", &c, &[]).success(), "eu is joined and Ready\n");
    assert!(fleet.cli(&["unjoin", "eu", "--dry-run"]).success().contains("would delete ClusterRole muster:"));
    assert!(state() == before, "a second join and a dry run change nothing");

    assert_eq!(fleet.cli(&["unjoin", "eu"]).success(), "eu is unjoined; any copies in it stay as they are\n");
    assert!(!hub.has("MemberCluster", "eu") && !hub.has("Secret", "muster-system/eu"));
    wait_for(|| account_in(&c), [false; 5]);
    fleet.cli(&["unjoin", "eu"]).fails(1, "there is no member eu");
}

#[test]
fn the_token_of_an_earlier_account_is_not_stored() {
    let (fleet, c) = start();
    join(&fleet, "eu", &c, &[]).success();
    let (secret, old) = ("muster-system/muster-$ID", stored_token(fleet.hub(), "eu"));
    // The finalizer stands in for a token controller that is slow to clear up.
    c.patch("Secret", secret, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    c.delete("ServiceAccount", secret);
    join(&fleet, "eu", &c, &["--timeout=1s"]).fails(1, "the member has issued no token");

    c.patch("Secret", secret, json!({"metadata": {"finalizers": null}}));
    join(&fleet, "eu", &c, &[]).success();
    assert!(stored_token(fleet.hub(), "eu") != old, "a new account has a new token");
}

#[test]
fn a_join_that_fails_leaves_no_new_account_and_takes_away_no_old_one() {
    let (fleet, c) = start();
    let hub = fleet.hub();
    let like_rancher = || {
        let own = token_of(&c);
        c.proxy().answer(401, move |request| request.token != own)
    };
    let proxy = like_rancher();
    join(&fleet, "eu", &c, &["--timeout=1h"]).fails(1, "a proxy such as Rancher's");
    assert_eq!(c.proxy().count(|request| request.is_write() && request.name.ends_with("rights")), 0);
    wait_for(|| account_in(&c), [false; 5]);
    proxy.lift();

    // Through the host's proxy, so that the host can refuse the last step.
    let refusal = hub.proxy().answer(403, |request| request.is(Verb::Create, "memberclusters"));
    let (host, member, federation) = (hub.kubeconfig(), c.kubeconfig(), format!("--federation={}", fleet.id()));
    let flags = ["join", "eu", &federation, "--kubeconfig", &host, "--member-kubeconfig", &member];
    run(muster_command().args(flags)).fails(1, "deleted the new account");
    wait_for(|| account_in(&c), [false; 5]);
    refusal.lift();

    join(&fleet, "eu", &c, &[]).success();
    like_rancher();
    join(&fleet, "eu", &c, &["--timeout=1s"]).fails(1, "a proxy such as Rancher's");
    assert_eq!(account_in(&c), [true; 5]);
}

#[test]
fn the_manuals_role_is_enough_to_place_by_capacity() {
    let (fleet, c) = start();
    let hub = fleet.hub();
    c.apply(&include_str!("../../../deploy/member-role.yaml").replace("muster-member", "$ID"));
    join(&fleet, "eu", &c, &["--cluster-role=$ID"]).success();
    hub.apply(&deployment("web", 1, "app:1"));
    hub.apply(&placement("web", "replicas: {mode: Capacity}"));
    hub.wait_for("Deployment", "web", "/status/readyReplicas", 1);
    let is_watched = |resource| c.proxy().count(|request| request.is(Verb::Watch, resource)) > 0;
    wait_for(|| ["pods", "nodes", "resourcequotas"].map(is_watched), [true; 3]);

    // The role must keep up with whatever muster comes to read.
    let token = stored_token(hub, "eu");
    let reads = c.proxy().requests().into_iter().filter(|it| it.token == token && !it.is_write());
    let reads = reads.filter(|it| !it.resource.is_empty() && it.name.is_empty());
    // The search for strays lists every kind by muster's label, and passes over those that it may not.
    let reads = reads.filter(|it| it.verb == Verb::Watch || !it.query.contains("labelSelector=muster"));
    for (verb, resource) in BTreeSet::from_iter(reads.map(|it| (format!("{:?}", it.verb).to_lowercase(), it.resource)))
    {
        assert_eq!(may(&c, &token, &verb, &resource), "yes", "{verb} {resource}");
    }
}

#[test]
fn a_narrower_role_is_kept_by_the_next_join_and_is_enough_to_unjoin() {
    let (fleet, c) = start();
    let hub = fleet.hub();
    join(&fleet, "eu", &c, &["--cluster-role=$ID"]).fails(1, "the member has no ClusterRole");
    assert_eq!(account_in(&c), [false; 5]);
    c.apply(
        "
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: $ID}
        rules: [{apiGroups: [''], resources: [configmaps], verbs: ['*']}]",
    );
    join(&fleet, "eu", &c, &[]).success();
    join(&fleet, "eu", &c, &["--cluster-role=$ID"]).success();
    join(&fleet, "eu", &c, &[]).success();
    let token = stored_token(hub, "eu");
    wait_for(|| [may(&c, &token, "patch", "configmaps"), may(&c, &token, "get", "secrets")], ["yes", "no"]);

    fleet.cli(&["unjoin", "eu"]).success();
    wait_for(|| account_in(&c), [false; 5]);
    assert!(c.has("ClusterRole", "$ID"));
}

#[test]
fn a_given_credential_is_stored_inline_with_a_warning_of_its_end() {
    let (fleet, c) = start();
    let hub = fleet.hub();
    let with = |user| {
        let file = fleet.file("given.yaml", &kubeconfig_with(&c, "c", user).to_string());
        fleet.cli(&["join", "eu", "--use-credential", "--member-kubeconfig", &file])
    };
    with(json!({"exec": {"command": "true", "args": ["x"]}})).fails(1, "this credential cannot be stored");
    let joined = with(json!({"tokenFile": fleet.file("token", &token_of(&c))}));
    assert!(joined.stderr.contains("the stored credential runs out at"), "{joined:?}");
    joined.success();
    assert!(stored_token(hub, "eu") == token_of(&c));

    fleet.cli(&["unjoin", "eu"]).success();
    assert!(!hub.has("Secret", "muster-system/eu"));
    assert_eq!(c.proxy().count(Request::is_write), 0);
}

#[test]
fn join_refuses_before_it_writes_and_leaves_alone_what_it_did_not_make() {
    let (fleet, c) = start();
    let (hub, a) = (fleet.hub(), Cluster::shared("a"));
    store(hub, "by-hand", "kubeconfig", &kubeconfig_of(&c, "c"));
    wait_until_it_is(hub, "by-hand", &c);
    join(&fleet, "EU 1", &a, &[]).fails(2, "such as eu-1");
    join(&fleet, "eu", &a, &["--member-context=b"]).fails(1, "choose one of \"a\"");
    join(&fleet, "eu", &a, &["--namespace=elsewhere"]).fails(1, "the host has no namespace elsewhere");
    join(&fleet, "eu", &c, &[]).fails(1, "this cluster is already the member by-hand");
    join(&fleet, "by-hand", &c, &[]).fails(1, "Secret muster-system/by-hand was not made by `muster join`");
    fleet.cli(&["unjoin", "by-hand"]).success();
    assert!(hub.has("Secret", "muster-system/by-hand"));

    c.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: 'muster:$ID'}}");
    join(&fleet, "eu", &c, &[]).fails(1, "in the member was not made by `muster join`");
    join(&fleet, "eu", &c, &["--use-credential"]).success();
    join(&fleet, "eu", &a, &["--use-credential"]).fails(1, "already stands for another cluster");
    join(&fleet, "eu", &a, &["--use-credential", "--replace"]).success();
    wait_until_it_is(hub, "eu", &a);
    a.proxy().cut();
    join(&fleet, "us", &a, &[]).fails(1, "connection refused; check that the member is up");
    assert_eq!([a.proxy().count(Request::is_write), c.proxy().count(Request::is_write)], [0, 0]);
}

#[test]
fn a_member_that_no_longer_answers_is_unjoined_all_the_same() {
    let (fleet, c) = start();
    let hub = fleet.hub();
    join(&fleet, "eu", &c, &[]).success();
    c.proxy().cut();
    wait_for_reason(hub, "eu", "Unreachable", "");
    let unjoined = fleet.cli(&["unjoin", "eu", "--remove"]);
    for words in ["so its copies stay", &format!("`kubectl delete clusterrole muster:{}` there", fleet.id())] {
        assert!(unjoined.stderr.contains(words), "{unjoined:?}");
    }
    assert_eq!(unjoined.success(), "eu is unjoined; any copies in it stay as they are\n");
    assert!(!hub.has("MemberCluster", "eu") && !hub.has("Secret", "muster-system/eu"));

    // It has only moved: another join takes up the account, and another kubeconfig can delete it.
    c.proxy().rotate_address();
    join(&fleet, "eu", &c, &[]).success();
    c.proxy().rotate_address();

    fleet.cli(&["unjoin", "eu", "--member-kubeconfig", &c.kubeconfig()]).success();
    wait_for(|| account_in(&c), [false; 5]);
}

#[test]
fn unjoin_keeps_the_copies_unless_told_to_remove_them_and_then_minds_the_limit() {
    let (fleet, c) = (Fleet::builder().members(0).flag("--removal-limit=2").start(), Cluster::shared("c"));
    let (hub, names) = (fleet.hub(), ["one", "two", "three"]);
    // The least that a role needs to place ConfigMaps.
    c.apply(
        "
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: $ID}
        rules:
          - {apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]}
          - {apiGroups: [''], resources: [namespaces], verbs: [get, create, patch]}",
    );
    join(&fleet, "eu", &c, &["--cluster-role=$ID"]).success();
    place_config_maps(hub);
    names.iter().for_each(|name| spread(hub, name, "slow", &[&c]));
    c.apply(&crate::manifests::config_map("own", "slow"));
    let uids = || names.map(|name| c.field("ConfigMap", name, "/metadata/uid"));
    let first = uids();

    fleet.cli(&["unjoin", "eu"]).success();
    join(&fleet, "eu", &c, &["--cluster-role=$ID"]).success();
    spread(hub, "one", "fast", &[&c]);
    fleet.cli(&["status", "--wait"]).success();
    let plan = fleet.cli(&["unjoin", "eu", "--remove", "--dry-run"]).success();
    assert_eq!(plan.matches("would remove ConfigMap").count(), 3, "{plan}");
    fleet.cli(&["unjoin", "eu", "--remove"]).fails(1, "the removal of 3 copies from eu is held");
    assert_eq!(uids(), first);

    fleet.cli(&["approve", "--removals", "eu"]).success();
    assert_eq!(
        fleet.cli(&["unjoin", "eu", "--remove"]).success(),
        "eu is unjoined, and its copies are removed or released\n"
    );
    assert_eq!(names.map(|name| (hub.has("ConfigMap", name), c.has("ConfigMap", name))), [(true, false); 3]);
    assert!(c.has("ConfigMap", "own"));
    wait_for(|| account_in(&c), [false; 5]);
}
