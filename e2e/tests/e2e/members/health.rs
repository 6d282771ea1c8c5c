//! What a member's status says, and when it is written.

use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use muster_e2e::*;

use super::*;

#[test]
fn the_status_describes_the_cluster_and_is_written_only_when_it_changes() {
    let fleet = Fleet::builder().unlisted("b").start();
    let [hub, a, b] = fleet.clusters();
    b.proxy().cut();
    fleet.list_member("b", b);
    let version = a.kubectl(&["get", "--raw=/version"]).json()["gitVersion"].take();
    let status = hub.wait_for("MemberCluster", "a", "/status/version", version)["status"].take();
    let nodes = a.list("Node");
    let zones: Vec<_> = nodes.iter().map(|node| &node["metadata"]["labels"]["topology.kubernetes.io/zone"]).collect();
    assert_eq!(status["id"], a.uid("Namespace", "kube-system"));
    assert_eq!([&status["regions"], &status["zones"]], [&json!([a.region()]), &json!(zones)]);
    assert_eq!(status["capacity"]["nodes"], nodes.len().to_string());
    wait_for_reason(hub, "b", "Unreachable", "connection refused");

    fleet.settle();
    fleet.forget_writes();
    fleet.muster.restart();
    let probes = || a.proxy().count(|request| request.name == "kube-system");
    let before = probes();
    eventually(probes, |count| *count >= before + 4);
    assert_eq!(fleet.writes(), []);
}

#[test]
fn unreachable_is_told_from_unauthorised_and_each_passes_with_its_cause() {
    let fleet = Fleet::builder().members(3).start();
    let [hub, a, b, c] = fleet.clusters();
    a.proxy().cut();
    b.rotate_token();
    c.proxy().answer(403, |_| true);
    wait_for_reason(hub, "a", "Unreachable", &a.proxy().url());
    wait_for_reason(hub, "b", "Unauthorized", "does not accept the credentials");
    wait_for_reason(hub, "c", "Unauthorized", "HTTP 403");

    a.proxy().restore();
    fleet.list_member("b", b);
    c.proxy().rotate_authority();
    wait_for_reason(hub, "a", "Ready", "");
    wait_for_reason(hub, "b", "Ready", "");
    wait_for_reason(hub, "c", "Unauthorized", "unknown authority");
}

#[test]
fn a_credential_that_runs_out_is_announced() {
    let fleet = Fleet::builder().members(1).unlisted("a").start();
    let [hub, a] = fleet.clusters();
    let expired = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1000000000}"#));
    store(hub, "a", "kubeconfig", &kubeconfig_with(a, "a", json!({"token": expired})));
    hub.wait_for("MemberCluster", "a", "/status/credentialExpires", "2001-09-09T01:46:40Z");
    hub.wait_for_condition("MemberCluster", "a", "CredentialExpiring", "True");
    fleet.muster.wait_for_log("its credential runs out at 2001-09-09T01:46:40Z");

    // This one lasts a day, and has most of that left.
    store(hub, "a", "kubeconfig", &kubeconfig_of(a, "a"));
    wait_until_it_is(hub, "a", a);
    let expires: jiff::Timestamp =
        hub.field("MemberCluster", "a", "/status/credentialExpires").as_str().unwrap().parse().unwrap();
    assert!((22..=24).contains(&expires.duration_since(jiff::Timestamp::now()).as_hours()), "{expires}");
    assert_eq!(hub.condition("MemberCluster", "a", "CredentialExpiring"), Value::Null);
}
