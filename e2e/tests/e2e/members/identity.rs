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
