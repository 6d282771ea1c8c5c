//! The `ingress-uid` controller. It works in kube-system, so each member is the test's own.

use muster_e2e::*;
use serde_json::{Value, json};

const IN_MEMBER: &str = "kube-system/ingress-uid";
const IN_HOST: &str = "$ID/ingress-uid";

/// As Google's controller leaves it.
fn give(member: &Cluster, data: Value) {
    let metadata = json!({"name": "ingress-uid", "namespace": "kube-system"});
    member.apply_json(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
}

fn wait_for_uid(cluster: &Cluster, name: &str, uid: &str) -> Value {
    cluster.wait_for("ConfigMap", name, "/data/uid", uid)["data"].take()
}

fn suspend(hub: &Cluster, member: &str, suspend: bool) {
    hub.patch("MemberCluster", member, json!({"spec": {"suspend": suspend}}));
}

#[test]
fn members_share_one_uid_and_keep_their_own_provider_uids() {
    let builder = Fleet::builder().members(0).exclusive("a", Flavour::Bare).exclusive("b", Flavour::Bare);
    let fleet = builder.flag("--namespace=$ID").build();
    let [hub, a, b] = fleet.clusters();
    give(a, json!({"uid": "first", "provider-uid": "cloned", "other": "kept"}));
    fleet.muster.start();
    hub.wait_for_condition("MemberCluster", "a", "Ready", "True");
    always(seconds(1), || hub.has("ConfigMap", IN_HOST), |recorded| !recorded);

    fleet.muster.set_flags(&["--controllers=*,ingress-uid"]);
    fleet.muster.restart();
    wait_for_uid(hub, IN_HOST, "first");
    always(seconds(1), || b.has("ConfigMap", IN_MEMBER), |created| !created);

    // A ConfigMap that comes later is brought in step, and so is one that is changed.
    give(b, json!({"uid": "second", "provider-uid": "cloned"}));
    let in_b = wait_for_uid(b, IN_MEMBER, "first");
    let provider_uids = || [a, b].map(|member| member.field("ConfigMap", IN_MEMBER, "/data/provider-uid"));
    let distinct = eventually(provider_uids, |[one, other]| one != other);
    assert!(distinct.contains(&json!("cloned")) && distinct.iter().all(Value::is_string));
    b.patch("ConfigMap", IN_MEMBER, json!({"data": {"uid": "third"}}));
    assert_eq!(wait_for_uid(b, IN_MEMBER, "first"), in_b);

    // The host's record rules, and neither a suspended member nor one that holds a write back delays another.
    suspend(hub, "a", true);
    hub.wait_for_condition("MemberCluster", "a", "Suspended", "True");
    hub.patch("ConfigMap", IN_HOST, json!({"data": {"uid": "chosen"}}));
    wait_for_uid(b, IN_MEMBER, "chosen");
    a.stays(seconds(1), "ConfigMap", IN_MEMBER, "/data/uid", "first");
    let held = a.proxy().hold(Request::is_write);
    suspend(hub, "a", false);
    held.wait_for_hits(1);
    hub.patch("ConfigMap", IN_HOST, json!({"data": {"uid": "last"}}));
    wait_for_uid(b, IN_MEMBER, "last");
    held.lift();
    assert_eq!(wait_for_uid(a, IN_MEMBER, "last")["other"], "kept");

    // A lost record is made again from the members, and a restart writes no ConfigMap.
    hub.delete("ConfigMap", IN_HOST);
    wait_for_uid(hub, IN_HOST, "last");
    fleet.settle();
    fleet.forget_writes();
    fleet.muster.restart();
    fleet.settle();
    assert_eq!([hub, a, b].map(|cluster| cluster.writes_to("configmaps").len()), [0; 3]);
    assert_eq!(provider_uids(), distinct);
}
