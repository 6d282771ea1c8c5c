//! The hub that the chart runs.

mod encryption;
mod quorum;

use std::{fs, path::Path, process::Command};

use muster_e2e::*;
use muster_plan::json::{items, text};
use muster_sandbox::{Binaries, Folder, Process, Rest};

use super::{
    SYSTEM, create_restricted_namespace, helm,
    pod::{Pod, Ports, secret},
};
use crate::manifests::*;

fn run_keys_container(pod: &Pod) -> Output {
    run(muster_command().args(pod.words("keys")).arg(pod.account_flag()))
}

/// Starts the containers in the pod's order, each once those that it needs pass their probes, and waits for `reencrypt`
/// to finish. They work and log in `dir`. The last is first to go.
fn start(pod: &Pod, ports: &Ports, authority: &str, dir: &Path) -> [Process; 4] {
    run_keys_container(pod).success();
    let binaries = block_on(Binaries::locate(None)).unwrap();
    let spawn = |container: &str, program: &Path| {
        let words = pod.words(container);
        assert!(program.ends_with(&words[0]), "{words:?}");
        Process::spawn(container, Command::new(program).args(&words[1..]).current_dir(dir), &dir.join(container))
            .unwrap()
    };
    // An etcd that was killed leaves its socket, and the next would not bind it.
    fs::remove_file(dir.join("etcd:0")).ok();
    let etcd = spawn("etcd", &binaries.etcd);
    let probe = items(&pod.container("etcd")["startupProbe"]["exec"]["command"]);
    // Only some of the sandbox's sources have etcdctl. The API server waits for etcd in any case.
    let etcdctl = binaries.etcd.with_file_name(text(&probe[0]));
    if etcdctl.exists() {
        let args = || probe[1..].iter().map(|word| ports.rewrite(text(word)));
        wait_for(|| run(Command::new(&etcdctl).args(args()).current_dir(dir)).code, Some(0));
    }
    let log = dir.join("reencrypt");
    fs::write(&log, "").unwrap();
    let mut reencrypt = Process::spawn("reencrypt", muster_command().args(pod.words("reencrypt")), &log).unwrap();
    let mut api_server = spawn("kube-apiserver", &binaries.api_server);
    let kubelet = block_on(async { Rest::new(&ports.rewrite("https://127.0.0.1:6443"), authority, "") }).unwrap();
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = text(&pod.container("kube-apiserver")[probe]["httpGet"]["path"]);
        block_on(api_server.until(|| async { kubelet.get(path).await.ok() })).unwrap();
    }
    assert_eq!(block_on(kubelet.get("/api/v1/secrets")).unwrap_err().code, Some(403));
    let is_done = || async { fs::read_to_string(&log).unwrap().contains("All Secret data is stored").then_some(()) };
    block_on(reencrypt.until(is_done)).unwrap();
    [spawn("kube-controller-manager", &binaries.controller_manager), reencrypt, api_server, etcd]
}

#[test]
fn the_charts_hub_propagates_and_keeps_its_data_and_credentials_across_upgrades() {
    let (a, cluster) = (Cluster::shared("a"), Cluster::shared("b"));
    let (ports, files) = (Ports::reserve(), Folder::temporary().unwrap());
    let system = create_restricted_namespace(&cluster);
    let write = |name: &str, contents: &str| files.write(name, contents).unwrap().display().to_string();
    let credentials = || secret(&cluster, &system, "muster-hub");
    let mut values = json!({"hub": {"enabled": true}, "args": ["--federation=$ID", "--probe-interval=1s"]});
    // The chart chooses flags by the image's tag, which must be that of the program that runs in its place.
    let manager = block_on(Binaries::locate(None)).unwrap().controller_manager;
    let version = run(Command::new(manager).arg("--version")).success();
    let image = version.trim().replace("Kubernetes ", "registry.k8s.io/kube-controller-manager:");
    values["hub"]["controllerManager"] = json!({"image": image});
    helm(&cluster, "install", &values).success();
    assert!(!cluster.has("ClusterRoleBinding", "muster"));
    cluster.wait_present("Pod", "$ID-system/muster-hub-0");
    let first = credentials();

    let pod = Pod::admit(&cluster, &system, "StatefulSet", "muster-hub", &ports);
    let mut etcd_urls = items(&pod.container("etcd")["command"]).iter().map(text).filter(|it| it.contains("://"));
    assert!(etcd_urls.all(|flag| flag.contains("=http://127.0.0.1:")));
    let hub = start(&pod, &ports, &first["ca.crt"], files.path());
    let muster_pod = Pod::admit(&cluster, &system, "Deployment", "muster", &ports);
    let muster = muster_pod.start_muster();

    let admin = write("admin.yaml", &ports.rewrite_kubeconfig(&first["admin.kubeconfig"]));
    let kubectl = |args: &[&str]| cluster.kubectl(&[&["--kubeconfig", &admin, "-n", "$ID"], args].concat());
    let apply = |yaml: &str| kubectl(&["apply", "-f", &write("manifest.yaml", &format!("---\n{yaml}"))]).success();
    let join = ["join", "a", "--use-credential", "--namespace", &system, "--federation", a.namespace()];
    run(muster_command().args(join).args(["--member-kubeconfig", &a.kubeconfig(), "--kubeconfig", &admin])).success();
    kubectl(&["create", "namespace", "$ID"]).success();
    crate::sandbox::assert_storage_needs_no_provisioner(kubectl, |yaml| drop(apply(yaml)));
    kubectl(&["create", "deployment", "web", "--image=web:1"]).success();
    apply(&wildcard_placement("all", ""));
    kubectl(&["rollout", "status", "deployment/web", "--timeout=60s"]).success();
    a.wait_for("Deployment", "web", "/status/readyReplicas", 1);

    // The way that the manual gives a GitOps tool an account, which needs the controller manager.
    kubectl(&["create", "serviceaccount", "gitops"]).success();
    let metadata = json!({"name": "gitops", "annotations": {"kubernetes.io/service-account.name": "gitops"}});
    let kind = "kubernetes.io/service-account-token";
    apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind}).to_string());
    let read = || kubectl(&["get", "secret/gitops", "--template={{.data.token | base64decode}}"]);
    let token = eventually(read, |output| output.code == Some(0)).success();
    assert_eq!(kubectl(&["get", "replicasets,pods", "-o=name"]).success(), "");

    helm(&cluster, "upgrade", &values).success();
    assert!(credentials() == first, "an upgrade changed the credentials");

    // A new name and a rotated token change those alone.
    values["hub"]["names"] = json!(["hub.example.com", "192.0.2.7"]);
    cluster.patch("Secret", "$ID-system/muster-hub", json!({"data": {"admin.token": null}}));
    helm(&cluster, "upgrade", &values).success();
    let second = credentials();
    let changed: Vec<_> = first.keys().filter(|key| first[*key] != second[*key]).collect();
    assert_eq!(changed, ["admin.kubeconfig", "admin.token", "names", "tls.crt", "tls.key", "tokens.csv"]);
    assert_eq!(muster.terminate(), Some(0));
    drop(hub);
    pod.mount_volumes();
    let _hub = start(&pod, &ports, &first["ca.crt"], files.path());
    kubectl(&["get", "deployment/web"]).fails(1, "logged in");
    write("admin.yaml", &ports.rewrite_kubeconfig(&second["admin.kubeconfig"]));
    for name in ["hub.example.com", "192.0.2.7"] {
        assert!(
            kubectl(&["--tls-server-name", name, "--token", &token, "auth", "whoami"]).success().contains("gitops")
        );
    }

    // Another release, for which the same hub is a separate one, takes the copy over where it is.
    let copy = a.uid("Deployment", "web");
    cluster.helm(&["uninstall", "muster", "--namespace", SYSTEM]).success();
    assert!(credentials() == second && cluster.has("PersistentVolumeClaim", "$ID-system/data-muster-hub-0"));
    let host = json!({"kubeconfigSecret": "muster-hub", "kubeconfigKey": "muster.kubeconfig"});
    helm(&cluster, "install", &json!({"host": host, "args": values["args"]})).success();
    let muster_pod = Pod::admit(&cluster, &system, "Deployment", "muster", &ports);
    let _muster = muster_pod.start_muster();
    kubectl(&["scale", "deployment/web", "--replicas=2"]).success();
    a.wait_for("Deployment", "web", "/spec/replicas", 2);
    assert_eq!(a.uid("Deployment", "web"), copy);
}
