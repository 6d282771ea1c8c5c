//! Members from `--members`.

use std::fs;

use muster_e2e::*;

use super::*;

const EKS: &str = "arn:aws:eks:eu-west-1:123456789012:cluster/Shop";
const GKE: &str = "gke_shop_us-east1-b_web";

fn names(hub: &Cluster) -> Vec<String> {
    hub.list("MemberCluster").iter().map(|member| member["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_context_of_a_file_a_list_or_a_folder_becomes_a_member() {
    let fleet = Fleet::builder().members(3).build();
    let [hub, a, b, c] = fleet.clusters();
    let clouds = muster_sandbox::kubeconfig(
        &[(EKS, a), (GKE, b)].map(|(name, cluster)| muster_sandbox::Access { name: name.into(), ..cluster.access() }),
    );
    let clouds = fleet.file("clouds.yaml", &clouds);
    let from_windows = fleet.file("windows.yaml", "");
    fs::write(&from_windows, format!("\u{feff}# mine\n---\n{}", c.kubeconfig_text("admin@c")).replace('\n', "\r\n"))
        .unwrap();
    let broken = fleet.file("folder/broken.yaml", "contexts: [");
    fleet.file("folder/hub.yaml", &hub.kubeconfig_text("hub"));
    let folder = broken.trim_end_matches("/broken.yaml");
    fleet.muster.set_flags(&[&format!("--members={clouds}:{from_windows}"), &format!("--members={folder}")]);
    fleet.muster.start();

    let expected = [
        ("admin-c", c),
        ("arn-aws-eks-eu-west-1-123456789012-cluster-shop", a),
        ("gke-shop-us-east1-b-web", b),
        ("hub", hub),
    ];
    for (name, cluster) in expected {
        wait_until_it_is(hub, name, cluster);
    }
    assert_eq!(names(hub), expected.map(|(name, _)| name));
    fleet.muster.wait_for_log(&format!("{broken}: line "));
    assert_eq!(hub.list_in("Secret", "muster-system"), [] as [Value; 0], "credentials stay in the files");
}

#[test]
fn contexts_come_and_go_without_a_restart_and_the_member_cluster_stays_the_users() {
    let fleet = Fleet::builder().unlisted("b").start();
    let [hub, a, b] = fleet.clusters();
    let mine = hub.apply(
        "
        apiVersion: muster.dev/v1alpha1
        kind: MemberCluster
        metadata: {name: b, labels: {env: prod}}
        spec: {taints: [{key: gpu, effect: NoSchedule}]}",
    );
    wait_for_reason(hub, "b", "NoCredentials", "no context in --members has its name");
    fleet.list_member("b", b);
    wait_until_it_is(hub, "b", b);

    fleet.unlist_member("b");
    wait_for_reason(hub, "b", "NoCredentials", "no context in --members has its name");
    let kept = hub.get("MemberCluster", "b").unwrap();
    for field in ["/metadata/uid", "/metadata/labels", "/spec"] {
        assert_eq!(kept.pointer(field), mine.pointer(field), "{field}");
    }
    assert_eq!(kept["status"]["id"], b.uid("Namespace", "kube-system"));
    wait_until_it_is(hub, "a", a);
    assert_eq!(hub.deletes(), []);
}

#[test]
fn an_exec_plugin_is_asked_again_after_a_refusal_and_a_bad_one_fails_alone() {
    let fleet = Fleet::builder().members(1).build();
    let [hub, a] = fleet.clusters();
    let token = fleet.file("plugins/token", &token_of(a));
    script(&fleet, "plugins/good", &issue("$(cat \"$TOKEN_FILE\")"));
    script(&fleet, "plugins/failing", "echo your session has ended >&2; exit 3");
    // It ends when its output is closed, so it cannot outlive muster.
    script(&fleet, "plugins/stuck", "while echo; do sleep 1; done");
    let flags = ["stuck", "failing", "missing", "good"].map(|name| {
        let exec = json!({"command": format!("plugins/{name}"), "env": [{"name": "TOKEN_FILE", "value": token}]});
        let kubeconfig = kubeconfig_with(a, name, json!({"exec": exec}));
        format!("--members={}", fleet.file(&format!("{name}.yaml"), &kubeconfig.to_string()))
    });
    fleet.muster.set_flags(&flags.each_ref().map(String::as_str));
    fleet.muster.start();

    wait_until_it_is(hub, "good", a);
    wait_for_reason(hub, "failing", "Unauthorized", "failed (exit status: 3): your session has ended");
    wait_for_reason(hub, "missing", "Unauthorized", "plugins/missing was not found");
    a.rotate_token();
    wait_for_reason(hub, "good", "Unauthorized", "401");
    fleet.file("plugins/token", &token_of(a));
    wait_for_reason(hub, "good", "Ready", "");
    wait_for_reason(hub, "stuck", "Unauthorized", "gave no credential in time");
    assert_eq!(fleet.muster.terminate(), Some(0));
}
