//! What the chart renders, and what it refuses.

use muster_e2e::*;
use muster_plan::json::items;

use super::{DEPLOY, helm};

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

#[test]
fn the_plain_manifests_and_the_chart_are_of_this_release() {
    let chart = format!("{DEPLOY}/chart");
    let rendered = Cluster::shared("a").helm(&["template", "muster", &chart, "--namespace=muster-system"]).success();
    let rendered = [documents(include_str!("../../../../deploy/namespace.yaml")), documents(&rendered)].concat();
    assert!(documents(include_str!("../../../../deploy/muster.yaml")) == rendered, "run `make manifests`");

    let about = &documents(include_str!("../../../../deploy/chart/Chart.yaml"))[0];
    assert_eq!([&about["version"], &about["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    let rules = items(&rendered.iter().find(|it| it["kind"] == "ClusterRole").unwrap()["rules"]);
    let mut crds: Vec<_> = muster_api::crds().into_iter().map(|crd| crd.metadata.name).collect();
    crds.sort();
    assert_eq!(rules.last().unwrap()["resourceNames"], json!(crds));
    assert_eq!(rules[rules.len() - 2]["resourceNames"], json!(muster_api::admission::NAMES));
}

#[test]
fn values_that_cannot_work_are_refused_by_name() {
    let cluster = Cluster::shared("a");
    let claim = json!({"persistentVolumeClaim": {"claimName": "inventory"}});
    for (values, words) in [
        (json!({"replica": 3}), "replica"),
        (json!({"hub": {"enable": true}}), "enable"),
        (json!({"rbac": {"templates": [{"apiGroups": ["apps"], "resources": ["Deployment"]}]}}), "resources"),
        (json!({"hub": {"enabled": true, "names": ["https://hub.example.com"]}}), "names"),
        (json!({"hub": {"enabled": true}, "host": {"kubeconfigSecret": "hub"}}), "set only one"),
        (json!({"hub": {"enabled": true}, "rbac": {"templates": []}}), "rbac.templates narrows"),
        (json!({"hub": {"existingSecret": "hub", "names": ["hub.example.com"]}}), "hub.names has no effect"),
        (json!({"hub": {"encryption": {"key": 0}}}), "key"),
        (json!({"hub": {"apiServer": {"args": ["--encryption-provider-config=a"]}}}), "sets from hub.encryption"),
        (json!({"hub": {"replicas": 2}}), "replicas"),
        (json!({"hub": {"enabled": true, "snapshots": {"volume": claim}}}), "unless hub.replicas is 3"),
        (json!({"hub": {"restore": {"snapshot": "../etc"}}}), "snapshot"),
        (
            json!({"hub": {"enabled": true, "restore": {"snapshot": "muster-hub-1/20270101T120000Z.db"}}}),
            "only a snapshot of muster-hub-0",
        ),
        (json!({"inventory": {"enabled": true, "volume": claim}}), "set replicas to 1"),
        (json!({"inventory": {"kinds": ["v1/Node"]}}), "without inventory.enabled"),
        (json!({"proxy": {"url": "https://muster.example.com"}}), "without proxy.enabled"),
        (json!({"proxy": {"enabled": true, "service": {"type": "LoadBalancer"}}}), "proxy.url must say"),
        (json!({"args": ["--tunnel-listen=:1"]}), "sets from tunnel.enabled"),
        (json!({"args": ["--leader-elect=false"]}), "args cannot have --leader-elect"),
    ] {
        helm(&cluster, "template", &values).fails(1, words);
    }
}

#[test]
fn with_an_existing_secret_the_hub_renders_the_same_each_time() {
    let cluster = Cluster::shared("a");
    let render = || helm(&cluster, "template", &json!({"hub": {"enabled": true, "existingSecret": "mine"}})).success();
    let rendered = render();
    assert_eq!(rendered, render());
    let names: Vec<_> = rendered.lines().filter_map(|line| line.trim().strip_prefix("secretName: ")).collect();
    assert_eq!(names, ["\"mine\""; 3]);

    // A release that lacks this controller would not start.
    let controller = "volumeattributesclass-protection-controller";
    assert!(rendered.contains(controller));
    for (image, has_it) in
        [("manager:v1.32.0-eks-1@sha256:00", true), ("mirror:1/manager:v1.31.9", false), ("manager", false)]
    {
        let values = json!({"hub": {"enabled": true, "existingSecret": "mine", "controllerManager": {"image": image}}});
        assert_eq!(helm(&cluster, "template", &values).success().contains(controller), has_it, "{image}");
    }
}

#[test]
fn a_restore_into_a_new_cluster_brings_the_claim_that_its_job_mounts() {
    let (snapshots, restore) = (
        json!({"volume": {"nfs": {"server": "backups", "path": "/"}}}),
        json!({"snapshot": "muster-hub-1/20270101T120000Z.db"}),
    );
    let values = json!({"hub": {"enabled": true, "replicas": 3, "snapshots": snapshots, "restore": restore}});
    let rendered = documents(&helm(&Cluster::shared("a"), "template", &values).success());
    let [claim, job, set] = ["PersistentVolumeClaim", "Job", "StatefulSet"]
        .map(|kind| rendered.iter().find(|it| it["kind"] == kind).unwrap());
    assert_eq!(
        job["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"],
        claim["metadata"]["name"]
    );
    assert_eq!(claim["spec"], set["spec"]["volumeClaimTemplates"][0]["spec"]);
}

#[test]
fn three_replicas_are_refused_with_an_existing_secret_that_has_no_certificate_for_etcd() {
    let cluster = Cluster::shared("a");
    cluster.apply("{apiVersion: v1, kind: Secret, metadata: {name: old}, stringData: {ca.crt: x}}");
    let (chart, values) = (format!("{DEPLOY}/chart"), "--set=hub.enabled=true,hub.replicas=3,hub.existingSecret=old");
    cluster
        .helm(&["template", "muster", &chart, "--namespace=$ID", "--dry-run=server", values])
        .fails(1, "lacks etcd-ca.crt");
}
