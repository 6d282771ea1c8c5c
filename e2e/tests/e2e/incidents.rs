//! What an operator does in an incident, and the traces that it leaves.

use muster_e2e::*;
use serde_json::json;

use crate::{manifests::*, reports::*};

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn wait_for_event(hub: &Cluster, namespace: &str, reason: &str) -> String {
    let find = || hub.list_in("Event", namespace).into_iter().find(|event| event["reason"] == reason);
    eventually(find, Option::is_some).unwrap()["message"].as_str().unwrap().to_owned()
}

#[test]
fn a_hotfix_stays_while_its_copy_is_paused_or_its_member_suspended_and_its_repair_names_no_value() {
    let fleet = Fleet::builder().flag("--removal-limit=7").start();
    let [hub, a, b] = fleet.clusters();
    let cli = |line: &str| fleet.cli(&Vec::from_iter(line.split(' ')));
    let members = format!("--members={}:{}", a.kubeconfig(), b.kubeconfig());
    hub.apply(&deployment("web", 0, "web:1"));
    hub.apply(&config_map("settings", "on"));
    hub.apply(&placement("all", ""));
    wait_ready(hub, "all");

    a.kubectl(&["annotate", "deployment/web", "configmap/settings", "muster.dev/paused=true"]).success();
    a.kubectl(&["set", "image", "deployment/web", "app=web:hotfix"]).success();
    let doomed = fleet.file("settings.yaml", &config_map("settings", "on"));
    assert_contains(&wait_for_state(hub, "ConfigMap", "settings", "a", "Suspended"), "muster.dev/paused");
    assert_contains(&cli(&format!("plan --delete -f {doomed} {members}")).success(), "Copies: 1 to remove; 1 waiting.");
    hub.delete("ConfigMap", "settings");
    hub.apply(&deployment("web", 0, "web:2"));
    b.wait_for("Deployment", "web", IMAGE, "web:2");
    b.wait_absent("ConfigMap", "settings");
    fleet.settle();
    assert_eq!((a.field("Deployment", "web", IMAGE), a.has("ConfigMap", "settings")), (json!("web:hotfix"), true));
    a.kubectl(&["annotate", "deployment/web", "configmap/settings", "muster.dev/paused-"]).success();
    a.wait_for("Deployment", "web", IMAGE, "web:2");
    a.wait_absent("ConfigMap", "settings");

    cli("suspend a nowhere").fails(1, "there is no member nowhere");
    cli("suspend -l=").fails(2, "it is empty");
    assert_eq!(hub.field("MemberCluster", "a", "/spec/suspend"), Value::Null);
    cli("suspend a b").success();
    wait_for_event(hub, "default", "MemberSuspended");
    let hotfix = json!({"spec": {"revisionHistoryLimit": 3, "template": {"spec": {"containers": [{"name": "app", "image": "web:secret"}]}}}});
    a.kubectl(&["patch", "deployment/web", "-p", &hotfix.to_string()]).success();
    let preview = cli(&format!("resume a --dry-run {members}")).success();
    assert!(preview.contains("-       - image: web:secret") && preview.contains("1 to update"), "{preview}");
    assert_contains(&cli("resume a --dry-run").success(), "2 unknown");
    cli("resume -l !none").success();
    let repair = wait_for_event(hub, fleet.id(), "DriftRepaired");
    let fields = "spec.template.spec.containers[0].image and spec.revisionHistoryLimit were changed";
    assert_contains(&repair, &format!("in a: {fields} in the member (last written by kubectl-patch)"));
    fleet.muster.wait_for_log(fields);
    assert!(!fleet.muster.logs().contains("web:secret"));

    let stored = hub.field("Installation", "muster", "/spec");
    assert_eq!((&stored["federation"], &stored["removalLimit"]), (&json!(fleet.id()), &json!(7)));
    let version = cli("version -o json").json();
    assert_eq!((&version["controller"], &version["running"]), (&version["client"], &json!(true)));
}

#[test]
fn replicas_return_after_a_drain_and_reach_a_new_member_by_one_rebalance() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let cli = |line: &str| fleet.cli(&Vec::from_iter(line.split(' ')));
    let ready =
        || [a, b].map(|member| member.field("Deployment", "web", "/status/readyReplicas").as_u64().unwrap_or(0));
    let divided = |preferences| placement("all", &format!("replicas: {{mode: Divide, preferences: {preferences}}}"));
    hub.apply(&deployment("web", 2, "web:1"));
    hub.apply(&config_map("settings", "on"));
    hub.apply(&divided("{a: {}}"));
    cli("status deploy web --wait").success();
    hub.apply(&divided("{'*': {}}"));
    cli("status --wait").success();
    assert_eq!(ready(), [2, 0]);
    cli("rebalance configmap/settings").fails(1, "is not divided");
    assert_contains(&cli("rebalance deploy/web").success(), "b        0        1");
    wait_for(ready, [1, 1]);
    assert_eq!(propagation(hub, "Deployment", "web")["spec"]["replicas"]["rebalance"], Value::Null);

    let drained = cli("drain b --wait");
    assert!(drained.code == Some(0) && !drained.stderr.contains("cannot move"), "{drained:?}");
    cli("uncordon b --wait").success();
    assert_eq!(ready()[1], 1);
    assert_eq!(cli("status --member b -o json").json()["objects"][0]["clusters"].as_array().unwrap().len(), 1);
}
