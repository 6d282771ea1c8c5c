//! Stands in for a kubelet: gives a pod its volumes, and moves its paths and addresses to this machine.

use std::{
    collections::BTreeMap,
    fs,
    net::SocketAddr,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Method;
use muster_e2e::*;
use muster_plan::json::{items, text};
use muster_sandbox::{Access, Credential, Folder, Port, kubeconfig};

/// The loopback ports that stand for those in the chart.
pub struct Ports {
    own: BTreeMap<u16, SocketAddr>,
    /// For a pod of a hub of three: each pod's ports for etcd.
    peers: Vec<BTreeMap<u16, SocketAddr>>,
    _reserved: Vec<Port>,
}

impl Ports {
    pub fn reserve() -> Self {
        Self::of([6443, 8443, 8444])
    }

    fn of(numbers: [u16; 3]) -> Self {
        let reserved = Vec::from(numbers.map(|_| Port::reserve().unwrap()));
        Self {
            own: numbers.into_iter().zip(reserved.iter().map(Port::address)).collect(),
            peers: Vec::new(),
            _reserved: reserved,
        }
    }

    pub fn of_quorum() -> [Self; 3] {
        let pods = [(); 3].map(|()| Self::of([6443, 2380, 2381]));
        let peers = Vec::from_iter(pods.iter().map(|it| it.own.clone()));
        pods.map(|pod| Self { peers: peers.clone(), ..pod })
    }

    /// For a pod that reaches the hub through a Service at this address.
    pub fn behind(service: SocketAddr) -> Self {
        Self { own: [(6443, service)].into(), peers: Vec::new(), _reserved: Vec::new() }
    }

    pub fn api_server(&self) -> SocketAddr {
        self.own[&6443]
    }

    /// In the chart, only its pod reaches etcd without TLS. Here that is by sockets in its working folder, which is private.
    pub fn rewrite(&self, word: &str) -> String {
        let word = word
            .replace("http://127.0.0.1:2379", "unix://etcd:0")
            .replace("http://127.0.0.1:2380", "unix://peer:0")
            .replace("0.0.0.0", "127.0.0.1");
        let of_peer = word.split_once("://muster-hub-").and_then(|(flag, host)| {
            let ports = self.peers.get(host[..1].parse::<usize>().ok()?)?;
            Some(format!("{flag}://{}", ports[&host.rsplit(':').next()?.parse().ok()?]))
        });
        let own = self.own.iter().find_map(|(number, address)| {
            Some(format!("{}{}", word.strip_suffix(&number.to_string())?, address.port()))
        });
        of_peer.or(own).unwrap_or(word)
    }

    /// The certificate must still be good for the name that the kubeconfig had.
    pub fn rewrite_kubeconfig(&self, contents: &str) -> String {
        let mut config: Value = serde_saphyr::from_str(contents).unwrap();
        let cluster = &mut config["clusters"][0]["cluster"];
        let server = text(&cluster["server"]).to_owned();
        let (name, port) = server.strip_prefix("https://").and_then(|rest| rest.rsplit_once(':')).unwrap();
        cluster["server"] = json!(self.rewrite(&format!("https://127.0.0.1:{port}")));
        cluster["tls-server-name"] = json!(name);
        config.to_string()
    }
}

/// A Secret's keys and their text.
pub fn secret(cluster: &Cluster, namespace: &str, name: &str) -> BTreeMap<String, String> {
    let data = cluster.field("Secret", &format!("{namespace}/{name}"), "/data");
    let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
    data.as_object().expect(name).iter().map(|(key, value)| (key.clone(), decode(value))).collect()
}

pub struct Pod<'a> {
    pub spec: Value,
    /// What `$(POD_NAME)` stands for.
    pub name: String,
    cluster: &'a Cluster,
    namespace: String,
    ports: &'a Ports,
    /// Has a folder for each volume.
    folder: Folder,
}

impl<'a> Pod<'a> {
    /// A pod of this workload, which the namespace's Pod security level must admit.
    pub fn admit(cluster: &'a Cluster, namespace: &str, kind: &str, name: &str, ports: &'a Ports) -> Self {
        let workload = cluster.field(kind, &format!("{namespace}/{name}"), "/spec");
        let mut pod = workload["template"].clone();
        pod["metadata"] = json!({"generateName": "trial-"});
        for claim in items(&workload["volumeClaimTemplates"]).iter().map(|claim| &claim["metadata"]["name"]) {
            let volume = json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
            pod["spec"]["volumes"].as_array_mut().unwrap().push(volume);
        }
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        let create = |pod: &Value| block_on(cluster.rest().send(Method::POST, &path, pod));
        let spec = eventually(|| create(&pod), Result::is_ok).unwrap()["spec"].take();
        pod["spec"]["securityContext"] = json!({});
        assert!(create(&pod).unwrap_err().message.contains("restricted"), "the level is not enforced");

        let pod = Self {
            spec,
            name: format!("{name}-0"),
            cluster,
            namespace: namespace.into(),
            ports,
            folder: Folder::temporary().unwrap(),
        };
        pod.mount_volumes();
        pod
    }

    /// The pod that takes this one's place after an upgrade, with the same volumes.
    pub fn replace(&mut self, kind: &str, name: &str) {
        self.spec = Self::admit(self.cluster, &self.namespace, kind, name, self.ports).spec;
        self.mount_volumes();
    }

    pub fn volume(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The flag that stands for the token of the pod's service account.
    pub fn account_flag(&self) -> String {
        let account = text(&self.spec["serviceAccountName"]);
        let token = self.cluster.kubectl(&["create", "token", account, "-n", &self.namespace]).success();
        let access = Access { credential: Credential::Token(token.trim().into()), ..self.cluster.access() };
        format!("--kubeconfig={}", self.folder.write("account.yaml", kubeconfig(&[access])).unwrap().display())
    }

    /// Fills the volumes with what their Secrets hold now, as links into a hidden folder.
    pub fn mount_volumes(&self) {
        for volume in items(&self.spec["volumes"]) {
            let folder = self.volume(text(&volume["name"]));
            fs::create_dir_all(&folder).unwrap();
            let Some(name) = volume["secret"]["secretName"].as_str() else { continue };
            let mut files = secret(self.cluster, &self.namespace, name);
            if let Some(chosen) = volume["secret"]["items"].as_array() {
                files = chosen.iter().map(|it| (text(&it["path"]).into(), files[text(&it["key"])].clone())).collect();
            }
            for (name, contents) in files {
                let contents = if name == "kubeconfig" { self.ports.rewrite_kubeconfig(&contents) } else { contents };
                let hidden = Path::new("..data").join(&name);
                self.folder.write(folder.join(&hidden), contents).unwrap();
                if !folder.join(&name).exists() {
                    symlink(hidden, folder.join(name)).unwrap();
                }
            }
        }
    }

    pub fn container(&self, name: &str) -> &Value {
        let mut all = items(&self.spec["initContainers"]).iter().chain(items(&self.spec["containers"]));
        all.find(|container| container["name"] == name).expect(name)
    }

    /// A container's command and arguments.
    pub fn words(&self, container: &str) -> Vec<String> {
        let container = self.container(container);
        let local = |word: &str| {
            let word = &word.replace("$(POD_NAME)", &self.name);
            let (flag, value) = word.split_at(word.rfind('=').map_or(0, |at| at + 1));
            let mounted = items(&container["volumeMounts"]).iter().find_map(|mount| {
                let within = Path::new(value).strip_prefix(text(&mount["mountPath"])).ok()?;
                Some(self.folder.path().join(text(&mount["name"])).join(within))
            });
            mounted.map_or_else(|| self.ports.rewrite(word), |path| format!("{flag}{}", path.display()))
        };
        items(&container["command"]).iter().chain(items(&container["args"])).map(text).map(local).collect()
    }

    /// Runs the init containers, and gives the pod's muster, not yet started. It reaches the cluster through the proxy.
    pub fn muster(&self) -> Muster {
        for init in items(&self.spec["initContainers"]) {
            let words = self.words(text(&init["name"]));
            run(std::process::Command::new(&words[0]).args(&words[1..])).success();
        }
        let words = self.words("muster");
        assert_eq!(words[0], "run");
        let listen = format!("--listen=127.0.0.1:{}", self.container("muster")["ports"][0]["containerPort"]);
        assert!(words.contains(&listen), "{words:?}");
        let muster = Muster::new(&words[1..].iter().filter(|it| **it != listen).map(|it| &**it).collect::<Vec<_>>());
        if self.spec["automountServiceAccountToken"] == true {
            muster.set_flags(&[&self.account_flag()]);
        }
        muster
    }

    /// Starts the pod's muster, and waits until it passes the pod's probes.
    pub fn start_muster(&self) -> Muster {
        let muster = self.muster();
        muster.start();
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = text(&self.container("muster")[probe]["httpGet"]["path"]);
            wait_for(|| muster.http_get(path).map(|(status, _)| status), Some(200));
        }
        muster
    }
}
