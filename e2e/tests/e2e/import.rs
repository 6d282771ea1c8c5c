//! Taking over from Karmada and KubeFed, whose copies are made here with the marks that they leave.

use muster_e2e::*;
use serde_json::Value;

use crate::manifests::{deployment, deployment_with};

/// As Karmada 1.18 leaves them.
const KARMADA: &str = "labels: {karmada.io/managed: 'true', work.karmada.io/permanent-id: w, resourcebinding.karmada.io/permanent-id: r}, \
    annotations: {work.karmada.io/name: web, work.karmada.io/conflict-resolution: abort, resourcetemplate.karmada.io/uid: u, \
    resourcetemplate.karmada.io/managed-labels: karmada.io/managed}";
const KUBEFED: &str = "labels: {kubefed.io/managed: 'true'}";

/// Creates a manifest whose `metadata` is in flow style, as the old system's controller would.
fn copy(fleet: &Fleet, member: &Cluster, marks: &str, manifest: &str) {
    let manager = if marks == KARMADA { "karmada-controller-manager" } else { "controller-manager" };
    let file = fleet.file("copy.yaml", &manifest.replacen("metadata: {", &format!("metadata: {{{marks}, "), 1));
    member.kubectl(&["create", "--field-manager", manager, "-f", &file]).success();
}

fn namespaces(fleet: &Fleet, marks: &str) {
    fleet
        .members()
        .iter()
        .for_each(|it| copy(fleet, it, marks, "{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}"));
}

fn pods(fleet: &Fleet) -> Vec<Value> {
    fleet.members().iter().flat_map(|it| it.list("Pod")).map(|mut it| it["metadata"]["uid"].take()).collect()
}

fn import(fleet: &Fleet, system: &str, file: &str, flags: &[&str]) -> Output {
    let members =
        fleet.members().iter().map(|it| format!("--members={}", fleet.file(it.name(), &it.kubeconfig_text(it.name()))));
    run(muster_command().args(["import", system, "-f", file, "--verify"]).args(members).args(flags))
}

/// Follows the runbook, and checks that the same pods run afterwards in copies that bear no trace of the old system.
fn take_over(fleet: &Fleet, system: &str, manifests: &str, count: usize) {
    let (hub, before) = (fleet.hub(), eventually(|| pods(fleet), |it| it.len() == count));
    hub.kubectl(&["apply", "-f", &fleet.file("imported.yaml", manifests)]).success();
    fleet.settle();
    assert!(fleet.members().iter().all(|it| it.writes().is_empty()));
    let label = format!("import.muster.dev/from={system}");
    for name in hub.kubectl(&["get", "placements,clusterplacements", "-l", &label, "-o", "name"]).success().lines() {
        hub.kubectl(&["patch", name, "--type=merge", "-p", r#"{"spec":{"suspend":false}}"#]).success();
    }
    for member in fleet.members() {
        let copies = || {
            [
                member.list("Deployment"),
                member.list("Secret"),
                member.list("Job"),
                Vec::from_iter(member.get("Namespace", "$ID")),
            ]
            .concat()
        };
        let copies = eventually(copies, |all| {
            all.iter().all(|it| it["metadata"]["labels"]["muster.dev/federation"].is_string())
        });
        let text = Value::from(copies).to_string();
        assert!(
            ![&format!("{system}.io"), "karmada-controller", "\"controller-manager"].iter().any(|it| text.contains(it)),
            "{text}"
        );
    }
    fleet.settle();
    assert_eq!(pods(fleet), before);
}

#[test]
fn karmadas_copies_are_taken_over_where_they_are_and_as_they_are() {
    let fleet = Fleet::builder().members(3).start();
    let [_, a, b, c] = fleet.clusters();
    let web = |replicas| deployment_with("web", replicas, "imagePullSecrets: [{name: key}]");
    namespaces(&fleet, KARMADA);
    // Neither the shares nor the pick are what muster would choose afresh.
    copy(&fleet, a, KARMADA, &web(1).replace("web:1", "eu.example.com/web:1"));
    copy(&fleet, b, KARMADA, &web(3));
    copy(&fleet, c, KARMADA, &deployment_with("one", 1, ""));
    copy(&fleet, a, KARMADA, &deployment_with("two", 1, ""));
    for member in [a, b] {
        copy(&fleet, member, KARMADA, "{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: aHVudGVy}}");
    }
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
    copy(
        &fleet,
        b,
        KARMADA,
        &job.replace("spec: {template: {", "spec: {selector: {}, template: {metadata: {labels: {}}, "),
    );
    let templates = [job.into(), web(4), deployment_with("one", 1, ""), deployment_with("two", 1, "")].join("\n---\n");
    let export = format!("{}---\n{templates}", include_str!("import/karmada.yaml"));
    let verify = |export: &str, flags: &[&str]| {
        import(&fleet, "karmada", &fleet.file("export.yaml", export), &[&["-n", fleet.id()], flags].concat())
    };

    for (from, to, words) in [
        ("eu.example.com", "us.example.com", "web in a: its pods would restart"),
        ("replicas: 4", "replicas: 5", "web in a: it would go from 1 to 2 replicas"),
        ("maxGroups: 1", "maxGroups: 3", "one in b: it would be added"),
        ("clusterNames: [a, b]", "clusterNames: [a]", "web in b: it would be left behind"),
        ("aHVudGVy", "b3RoZXI=", "key in a: it would change at /data/key"),
        ("preemption: Never", "activationPreference: Lazy", "web, spec.activationPreference"),
    ] {
        verify(&export.replace(from, to), &[]).fails(1, words);
    }
    verify(&export.replace("kind: Job, metadata", "kind: CronJob, metadata"), &[])
        .fails(1, "once in b: it would be left behind");
    c.kubectl(&["label", "deployment/one", "karmada.io/managed-"]).success();
    verify(&export, &[]).fails(1, "one in c: muster would adopt it, although");
    c.kubectl(&["label", "--field-manager=karmada-controller-manager", "deployment/one", "karmada.io/managed=true"])
        .success();
    let open = verify(&export, &[]);
    assert!(
        open.stderr.contains("left out: 1 Secret;") && open.stderr.contains("verified: 10 copies"),
        "{}",
        open.stderr
    );
    assert!(!open.success().contains("aHVudGVy"));
    take_over(&fleet, "karmada", &verify(&export, &["--with-secrets"]).success(), 7);
    verify(&export, &[]).success();
}

#[test]
fn kubefeds_copies_are_taken_over_from_a_live_host() {
    let fleet = Fleet::start();
    let ([_, a, b], old) = (fleet.clusters(), Cluster::fresh("old", Flavour::Bare));
    namespaces(&fleet, KUBEFED);
    copy(&fleet, a, KUBEFED, &deployment("web", 1, "web:2"));
    copy(&fleet, b, KUBEFED, &deployment("web", 2, "web:1"));
    let export = fleet.file("export.yaml", include_str!("import/kubefed.yaml"));
    for (group, kind, version) in [
        ("core", "KubeFedCluster", "v1beta1"),
        ("types", "FederatedNamespace", "v1beta1"),
        ("types", "FederatedDeployment", "v1beta1"),
        ("scheduling", "ReplicaSchedulingPreference", "v1alpha1"),
    ] {
        let (plural, schema) = (
            kind.to_lowercase() + "s",
            "{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}",
        );
        let versions = format!("[{{name: {version}, served: true, storage: true, schema: {schema}}}]");
        let spec = format!(
            "{{group: {group}.kubefed.io, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: {versions}}}"
        );
        let name = format!("{plural}.{group}.kubefed.io");
        old.apply(&format!("{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {name}}}, spec: {spec}}}"));
        old.wait_for_condition("CustomResourceDefinition", &name, "Established", "True");
    }
    old.create_namespace();
    old.kubectl(&["create", "namespace", "kube-federation-system"]).success();
    old.kubectl(&["apply", "-n", "", "-f", &export]).success();

    let manifests = import(&fleet, "kubefed", &export, &[]).success();
    assert_eq!(run(muster_command().args(["import", "kubefed", "--from", &old.kubeconfig()])).success(), manifests);
    assert_eq!(old.writes(), []);
    take_over(&fleet, "kubefed", &manifests, 3);
}
