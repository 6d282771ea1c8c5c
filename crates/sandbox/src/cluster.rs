use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, atomic::Ordering},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Access, ClusterSpec, Credential, Error, Flavour, Nodes, Port, Process, Rest, Sandbox, authority::ClientAuthority,
    components, egress, kubeconfig,
};

/// The user behind [`Cluster::access`] and [`Cluster::rest`].
pub const ADMIN_USER: &str = "admin";
/// The user of the controller manager, the scheduler and the nodes.
const COMPONENT_USER: &str = "system:sandbox";

/// A running control plane. Dropping it kills its processes.
pub struct Cluster {
    nodes: Option<Nodes>,
    /// The API server first. Empty while the cluster is stopped.
    processes: Mutex<Vec<Process>>,
    rest: Rest,
    access: Access,
    clients: ClientAuthority,
    launcher: Launcher,
}

impl Sandbox {
    /// Starts a cluster and waits until it serves. Its nodes run on the current tokio runtime.
    pub async fn cluster(self: &Arc<Self>, spec: ClusterSpec) -> Result<Cluster, Error> {
        let ordinal = self.clusters_started.fetch_add(1, Ordering::Relaxed);
        let launcher = Launcher { port: Port::reserve()?, sandbox: self.clone(), ordinal, spec };
        let (admin_token, component_token) = (random_token()?, random_token()?);
        let user = |token, name| format!("{token},{name},{name},system:masters\n");
        launcher.write(components::TOKENS, user(&admin_token, ADMIN_USER) + &user(&component_token, COMPONENT_USER))?;
        launcher.write(components::AUDIT_POLICY, audit_policy())?;
        let egress_socket = format!("{}/{}", components::SANDBOX, egress::SOCKET);
        launcher.write(components::EGRESS_SELECTOR, egress::selector_configuration(&egress_socket))?;

        let clients = ClientAuthority::generate()?;
        launcher.write(components::CLIENT_AUTHORITY, clients.pem())?;

        let mut api_server = launcher.api_server()?;
        // The key is written after the certificates, so they are whole once it exists.
        let (key, certificates) = (launcher.file(components::KEY), launcher.file(components::CERTIFICATES));
        let read = || async { key.exists().then(|| fs::read_to_string(&certificates).ok()).flatten() };
        let authority = api_server.until(read).await?;
        let server = format!("https://{}", launcher.port.address());
        let rest = Rest::new(&server, &authority, &admin_token)?;
        let component_rest = Rest::new(&server, &authority, &component_token)?;
        let name = launcher.spec.name.clone();
        let credential = Credential::Token(admin_token);
        let access = Access { name, server, authority, credential, namespace: "default".into() };
        let component_access = Access { credential: Credential::Token(component_token), ..access.clone() };
        launcher.write(components::KUBECONFIG, kubeconfig(&[component_access]))?;

        let processes = Mutex::new(launcher.complete(api_server, &rest).await?);
        let nodes = match launcher.spec.flavour {
            Flavour::Full => Some(Nodes::start(component_rest, &launcher.spec, launcher.ordinal).await?),
            Flavour::Hub | Flavour::Bare => None,
        };
        Ok(Cluster { nodes, processes, rest, access, clients, launcher })
    }
}

impl Cluster {
    /// What the cluster was started as.
    pub fn spec(&self) -> &ClusterSpec {
        &self.launcher.spec
    }

    /// The administrator's way in.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// A client certificate, which only a hub accepts.
    pub fn client_certificate(&self, user: &str, group: &str) -> Result<Credential, Error> {
        Ok(self.clients.issue(user, group)?)
    }

    /// The administrator's client.
    pub fn rest(&self) -> &Rest {
        &self.rest
    }

    /// The simulated nodes, which only a full cluster has.
    pub fn nodes(&self) -> Option<&Nodes> {
        self.nodes.as_ref()
    }

    /// The audit log, one JSON event a line, if [`ClusterSpec::audit`] is set.
    pub fn audit_log(&self) -> PathBuf {
        self.launcher.file(components::AUDIT_LOG)
    }

    /// The log that the sandbox's API servers share: `allowed` or `refused`, and the address, for each dial.
    pub fn egress_log(&self) -> PathBuf {
        self.launcher.sandbox.folder().path().join(egress::LOG)
    }

    /// Whether the cluster has been started and all of its processes are alive, frozen or not.
    pub fn is_running(&self) -> bool {
        let mut processes = self.processes.lock();
        !processes.is_empty() && processes.iter_mut().all(|process| process.exit_status().is_none())
    }

    /// The ids of its processes, the API server's first.
    pub fn process_ids(&self) -> Vec<u32> {
        self.processes.lock().iter().map(Process::id).collect()
    }

    /// Kills the cluster's processes. Its data and its address are kept.
    pub fn stop(&self) {
        self.processes.lock().clear();
    }

    /// Starts the cluster again, unless it is running, and waits until it serves.
    pub async fn start(&self) -> Result<(), Error> {
        if !self.is_running() {
            self.stop();
            let processes = self.launcher.complete(self.launcher.api_server()?, &self.rest).await?;
            *self.processes.lock() = processes;
        }
        Ok(())
    }

    /// Suspends the cluster's processes: connections are accepted and never answered.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    /// The socket of the sandbox's etcd, and the start of this cluster's keys there.
    pub fn storage(&self) -> (PathBuf, String) {
        let Launcher { sandbox, ordinal, .. } = &self.launcher;
        (sandbox.folder().path().join(components::ETCD_SOCKET), format!("/cluster-{ordinal}/"))
    }

    /// Undoes [`Cluster::freeze`].
    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn signal(&self, signal: Signal) {
        self.processes.lock().iter_mut().for_each(|process| process.signal(signal));
    }
}

/// What stays the same from one start of a cluster to the next.
struct Launcher {
    port: Port,
    sandbox: Arc<Sandbox>,
    ordinal: usize,
    spec: ClusterSpec,
}

impl Launcher {
    fn dir(&self) -> PathBuf {
        self.sandbox.folder().path().join("clusters").join(&self.spec.name)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    fn write(&self, name: &str, contents: String) -> Result<(), Error> {
        self.sandbox.folder().write(self.file(name), contents).map(drop)
    }

    fn spawn(&self, program: &str, mut command: Command) -> Result<Process, Error> {
        let name = format!("{}'s {program}", self.spec.name);
        // Inside a pod, the inherited KUBERNETES_* variables would lead the components to the cluster around it.
        command.env_clear().envs(components::go_settings()).current_dir(self.dir());
        Process::spawn(&name, &mut command, &self.file(&format!("{program}.log")))
    }

    fn api_server(&self) -> Result<Process, Error> {
        let command = components::api_server(self.sandbox.binaries(), &self.spec, self.ordinal, self.port.address());
        self.spawn("kube-apiserver", command)
    }

    /// Waits for the API server, then starts the rest of the control plane.
    async fn complete(&self, mut api_server: Process, rest: &Rest) -> Result<Vec<Process>, Error> {
        for path in ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"] {
            api_server.until(|| async { rest.get(path).await.ok() }).await?;
        }
        let (binaries, flavour) = (self.sandbox.binaries(), self.spec.flavour);
        let mut processes = vec![api_server];
        if let Some(command) = components::scheduler(binaries, flavour) {
            processes.push(self.spawn("kube-scheduler", command)?);
        }
        if let Some(command) = components::controller_manager(binaries, flavour, self.sandbox.manager_features) {
            let mut manager = self.spawn("kube-controller-manager", command)?;
            // It serves no health endpoint here, so look for its work: this role is empty until it is aggregated.
            let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/view";
            manager.until(|| async { rest.get(role).await.ok().filter(|role| role["rules"].is_array()) }).await?;
            processes.push(manager);
        }
        processes.iter_mut().try_for_each(Process::check)?;
        Ok(processes)
    }
}

fn audit_policy() -> String {
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": [COMPONENT_USER, "system:apiserver"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ],
    });
    policy.to_string()
}

fn random_token() -> Result<String, Error> {
    let (source, mut bytes) = (Path::new("/dev/urandom"), [0; 24]);
    File::open(source).and_then(|mut file| file.read_exact(&mut bytes)).map_err(Error::at("read", source))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}
