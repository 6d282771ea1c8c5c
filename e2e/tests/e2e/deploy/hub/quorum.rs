//! A hub of three pods.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use http::Method;
use parking_lot::Mutex;

use super::*;

/// One of the StatefulSet's pods, with the folder that it works and logs in.
struct HubPod<'a> {
    pod: Pod<'a>,
    ports: &'a Ports,
    folder: Folder,
    running: Vec<Process>,
}

impl HubPod<'_> {
    fn spawn(&self, container: &str) -> Process {
        let (words, binaries) = (self.pod.words(container), block_on(Binaries::locate(None)).unwrap());
        let mut command = match words[0].as_str() {
            "hub" => muster_command(),
            program => Command::new(binaries.etcd.with_file_name(program)),
        };
        command.args(&words[usize::from(words[0] != "hub")..]).current_dir(self.folder.path());
        if items(&self.pod.container(container)["volumeMounts"]).iter().any(|it| it["name"] == "account") {
            command.env("KUBECONFIG", self.pod.account_flag().trim_start_matches("--kubeconfig="));
        }
        Process::spawn(container, &mut command, &self.folder.path().join(container)).unwrap()
    }

    fn log(&self, container: &str) -> String {
        fs::read_to_string(self.folder.path().join(container)).unwrap_or_default()
    }

    /// Starts its containers as a kubelet would, but for those that are `skipped`, and waits until it is ready.
    fn start(&mut self, authority: &str, skipped: &[&str]) {
        self.kill();
        self.pod.replace("StatefulSet", "muster-hub");
        fs::remove_file(self.folder.path().join("etcd:0")).ok();
        fs::remove_file(self.folder.path().join("reencrypt")).ok();
        let (inits, mains) = (items(&self.pod.spec["initContainers"]), items(&self.pod.spec["containers"]));
        let mut api_server = 0;
        for container in inits.iter().chain(mains).filter(|it| !skipped.contains(&text(&it["name"]))) {
            let (name, mut process) = (text(&container["name"]), self.spawn(text(&container["name"])));
            if inits.contains(container) && container["restartPolicy"] != "Always" {
                eventually(|| (process.exit_status(), self.log(name), self.log("etcd").len()), |it| it.0.is_some());
                assert!(process.exit_status().unwrap().success(), "{}", self.log(name));
            } else {
                api_server = if name == "kube-apiserver" { self.running.len() } else { api_server };
                self.running.push(process);
            }
        }
        let kubelet = client(self.ports.api_server(), authority, "");
        block_on(self.running[api_server].until(|| async { kubelet.get("/readyz").await.ok() })).unwrap();
    }

    /// As when its node fails.
    fn kill(&mut self) {
        self.running.clear();
    }

    fn snapshots(&self) -> BTreeSet<PathBuf> {
        let files = fs::read_dir(self.pod.volume("data").join("snapshots").join(&self.pod.name)).into_iter().flatten();
        files.map(|it| it.unwrap().path()).filter(|it| it.extension().is_some_and(|it| it == "db")).collect()
    }
}

fn client(address: std::net::SocketAddr, authority: &str, token: &str) -> Rest {
    block_on(async { Rest::new(&format!("https://{address}"), authority, token) }).unwrap()
}

/// Starting one takes a core for a second or two, and one is enough.
const MANAGER: &[&str] = &["kube-controller-manager"];

#[test]
fn a_hub_grows_to_three_survives_the_loss_of_each_pod_under_load_and_is_restored_from_a_snapshot() {
    let (a, cluster, ports) = (Cluster::shared("a"), Cluster::shared("b"), Ports::of_quorum());
    let (system, service) =
        (create_restricted_namespace(&cluster), Relay::among(ports.iter().map(Ports::api_server).collect()));
    let manager = block_on(Binaries::locate(None)).unwrap().controller_manager;
    let image = run(Command::new(manager).arg("--version")).success().trim().replace("Kubernetes ", "manager:");
    let mut values =
        json!({"hub": {"enabled": true, "controllerManager": {"image": image}}, "args": ["--federation=$ID"]});
    helm(&cluster, "install", &values).success();
    let credentials = secret(&cluster, &system, "muster-hub");
    let (authority, token) = (&credentials["ca.crt"], &credentials["admin.token"]);
    let mut pods = [0, 1, 2].map(|ordinal| {
        let mut pod = Pod::admit(&cluster, &system, "StatefulSet", "muster-hub", &ports[ordinal]);
        pod.name = format!("muster-hub-{ordinal}");
        HubPod { pod, ports: &ports[ordinal], folder: Folder::temporary().unwrap(), running: Vec::new() }
    });
    pods[0].start(authority, MANAGER);

    let behind = Ports::behind(service.address);
    let muster_pod = Pod::admit(&cluster, &system, "Deployment", "muster", &behind);
    let muster = muster_pod.start_muster();
    let files = Folder::temporary().unwrap();
    let admin = files.write("admin.yaml", behind.rewrite_kubeconfig(&credentials["admin.kubeconfig"])).unwrap();
    let admin = format!("--kubeconfig={}", admin.display());
    let kubectl = |args: &[&str]| cluster.kubectl(&[&[&*admin, "-n", "$ID"], args].concat());
    let join = ["join", "a", "--use-credential", "--namespace", &system, "--federation", a.namespace()];
    run(muster_command().args(join).args(["--member-kubeconfig", &a.kubeconfig(), &admin])).success();
    kubectl(&["create", "namespace", "$ID"]).success();
    let placement = files
        .write("placement.yaml", format!("---\n{}", placement_of("all", "{apiVersion: v1, kind: Secret}", "")))
        .unwrap();
    kubectl(&["apply", "-f", &placement.display().to_string()]).success();

    // Secrets, since every API server must be able to decrypt what another has written.
    let (collection, hub) =
        (format!("/api/v1/namespaces/{}/secrets", a.namespace()), client(service.address, authority, token));
    let create =
        |name: &str| block_on(hub.send(Method::POST, &collection, &json!({"metadata": {"name": name}}))).is_ok();
    let names = |rest: &Rest| -> BTreeSet<String> {
        let list = block_on(rest.get(&collection)).unwrap_or_default();
        items(&list["items"]).iter().map(|it| text(&it["metadata"]["name"]).into()).collect()
    };
    let (acknowledged, is_over) = (Mutex::new(BTreeSet::new()), AtomicBool::new(false));
    let goes_on = || {
        let before = acknowledged.lock().len();
        eventually(|| acknowledged.lock().len(), |now| *now > before + 2);
    };
    thread::scope(|threads| {
        let _stop = Stop(&is_over);
        threads.spawn(|| {
            for name in (0..).map(|number| format!("load-{number}")).take_while(|_| !is_over.load(Relaxed)) {
                create(&name).then(|| acknowledged.lock().insert(name));
                thread::sleep(Duration::from_millis(300));
            }
        });
        goes_on();

        (values["hub"]["replicas"], values["hub"]["snapshots"]) = (json!(3), json!({"every": "3s", "keep": 2}));
        assert!(helm(&cluster, "upgrade", &values).success().contains("delete pod muster-hub-0"));
        let mut waiting = {
            pods[1].pod.replace("StatefulSet", "muster-hub");
            pods[1].spawn("join")
        };
        eventually(|| pods[1].log("join"), |log| log.contains("delete the pod muster-hub-0"));
        assert!(waiting.exit_status().is_none());
        drop(waiting);
        pods.iter_mut().for_each(|pod| pod.start(authority, MANAGER));
        helm(&cluster, "upgrade", &json!({"hub": {"enabled": true}})).fails(1, "would have no quorum");

        // Each is lost in turn, and comes back with the next key. The first also loses its volume.
        cluster.delete("ConfigMap", "$ID-system/muster-hub-quorum");
        values["hub"]["encryption"] = json!({"key": 2});
        helm(&cluster, "upgrade", &values).success();
        for ordinal in [2, 1, 0] {
            assert!(!pods[2].log("reencrypt").contains("key-2"), "another API server still writes with key-1");
            pods[ordinal].kill();
            goes_on();
            if ordinal == 0 {
                assert!(cluster.has("ConfigMap", "$ID-system/muster-hub-quorum"), "the others record it again");
                fs::remove_dir_all(pods[0].pod.volume("data")).unwrap();
                fs::create_dir(pods[0].pod.volume("data")).unwrap();
            }
            pods[ordinal].start(authority, if ordinal == 0 { &[] } else { MANAGER });
        }
        eventually(|| pods[2].log("reencrypt"), |log| log.contains("encrypted with key-2"));
    });
    let acknowledged = acknowledged.into_inner();
    // muster exits if the hub is away for longer than its Lease, and a kubelet starts it again.
    let revive = || (!muster.is_running()).then(|| muster.spawn());
    for rest in ports.iter().map(|it| client(it.api_server(), authority, token)).chain([a.rest().clone()]) {
        wait_for(|| (revive(), acknowledged.difference(&names(&rest)).count()).1, 0);
    }
    eventually(
        || kubectl(&["get", "lease/kube-controller-manager", "-n", "kube-system"]).code,
        |code| *code == Some(0),
    );
    values["hub"]["encryption"] = json!({"key": 4});
    helm(&cluster, "upgrade", &values).success();
    let skipping = Pod::admit(&cluster, &system, "StatefulSet", "muster-hub", &ports[0]);
    run_keys_container(&skipping).fails(1, "raise hub.encryption.key by one at a time");
    values["hub"]["encryption"] = json!({"key": 2});

    // The second pod's snapshot is restored, from before one more Secret.
    let older = pods[1].snapshots();
    let newer = eventually(|| pods[1].snapshots(), |now| now.is_disjoint(&older) && now.len() == 2);
    pods[1].kill();
    eventually(|| create("late"), |created| *created);
    let uid = eventually(|| (revive(), a.field("Secret", "late", "/metadata/uid")).1, |uid| uid.is_string());
    pods.iter_mut().for_each(HubPod::kill);
    let snapshot = format!("muster-hub-1/{}", newer.last().unwrap().file_name().unwrap().display());
    values["hub"]["restore"] = json!({"snapshot": snapshot});
    helm(&cluster, "upgrade", &values).success();
    assert_eq!(cluster.field("StatefulSet", "$ID-system/muster-hub", "/spec/replicas"), 0);
    let job = &cluster.list_in("Job", &system)[0];
    assert_eq!(
        job["spec"]["template"]["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"],
        "data-muster-hub-1"
    );
    pods[1].pod.replace("Job", text(&job["metadata"]["name"]));
    restore_with_etcds_tool(&pods[1]);
    assert!(block_on(pods[1].spawn("restore").wait()).success(), "{}", pods[1].log("restore"));
    // As after `helm rollback`, which makes the same Job again.
    let written_since = pods[1].pod.volume("data").join("data/written-since");
    fs::write(&written_since, "").unwrap();
    restore_with_etcds_tool(&pods[1]);
    assert!(!block_on(pods[1].spawn("restore").wait()).success());
    assert!(pods[1].log("restore").contains("the hub's data stays as it is"), "{}", pods[1].log("restore"));
    fs::remove_file(written_since).unwrap();
    values["hub"]["restore"] = json!({});
    helm(&cluster, "upgrade", &values).success();

    // The first pod neither keeps its later data nor starts an empty hub.
    pods[0].pod.replace("StatefulSet", "muster-hub");
    let waiting = pods[0].spawn("join");
    eventually(
        || pods[0].log("join"),
        |log| log.contains("data-before-restore") && log.contains("no other pod's etcd answers"),
    );
    drop(waiting);
    [1, 0].into_iter().for_each(|ordinal| pods[ordinal].start(authority, MANAGER));
    let restored = names(&client(ports[0].api_server(), authority, token));
    assert!(restored.is_superset(&acknowledged) && !restored.contains("late"), "{restored:?}");

    // Without the newer flags, the revision has gone back, and muster's watches would be silent.
    if muster.is_running() {
        muster.terminate();
    }
    muster.start();
    eventually(|| create("after"), |created| *created);
    a.wait_present("Secret", "after");
    assert_eq!(a.field("Secret", "late", "/metadata/uid"), uid, "a restore is no reason to delete");
}

/// The sandbox's etcd is older than etcdutl, and than the flags that move its revision on.
fn restore_with_etcds_tool(pod: &HubPod) {
    let words = pod.pod.words("etcdutl");
    let words = words[1..].iter().filter(|it| !it.starts_with("--bump-revision") && *it != "--mark-compacted");
    let etcdctl = block_on(Binaries::locate(None)).unwrap().etcd.with_file_name("etcdctl");
    run(Command::new(etcdctl).args(words)).success();
}

/// Ends the load, even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
