//! The clusters of the whole suite, started when they are first needed.

mod wipe;

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock, OnceLock},
};

use http::Method;
use muster_sandbox::{Access, Cluster, ClusterSpec, Flavour, Folder, Rest, Sandbox};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    audit::AuditLog,
    command::binaries,
    executor::{block_on, must},
    given::Given,
    mode,
    scope::unique,
    wait::wait_for,
};

/// Holds the service accounts that muster is given. muster leaves `kube-*` namespaces alone unless told otherwise.
const ACCOUNTS_NAMESPACE: &str = "kube-e2e";
/// The shared members' names and regions.
pub(crate) const SHARED: [(&str, &str); 3] = [("a", "eu-west-1"), ("b", "us-east-1"), ("c", "ap-south-1")];
const POOL_REGION: &str = "sa-east-1";

/// It keeps a failure, so that every test shows the cause rather than a poisoned lock.
static SANDBOX: LazyLock<Result<Arc<Sandbox>, muster_sandbox::Error>> =
    LazyLock::new(|| block_on(Sandbox::start(binaries().clone(), Folder::temporary()?)));
static SHARED_CLUSTERS: [OnceLock<Arc<Cluster>>; SHARED.len()] = [const { OnceLock::new() }; SHARED.len()];
static IDLE: Mutex<Vec<Arc<Cluster>>> = Mutex::new(Vec::new());

/// Where a test's cluster comes from.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// An index into [`SHARED`].
    Shared(usize),
    Pooled(Flavour),
    Fresh(Flavour),
}

/// One test's use of a cluster. Unless that is shared, dropping this wipes it for the next test, or discards it.
pub(crate) struct Lease {
    ground: Ground,
    /// What happened during the lease. Absent for a shared cluster, where tests keep apart by name instead.
    history: Option<AuditLog>,
}

enum Ground {
    Sandbox(Arc<Cluster>),
    Given(Box<Given>),
}

impl Lease {
    pub fn given(given: Given) -> Self {
        Self { history: Some(AuditLog::follow(given.journal.clone())), ground: Ground::Given(Box::new(given)) }
    }

    pub fn take(name: &str, source: Source) -> Self {
        if mode::is_given() {
            return Self::given(match source {
                Source::Pooled(Flavour::Hub) if name == "hub" => Given::host(),
                Source::Shared(index) => Given::member(name, index),
                Source::Pooled(_) | Source::Fresh(_) => mode::lacks("a cluster to itself"),
            });
        }
        // Before the sandbox's lock is taken, which a failure in here would poison.
        binaries();
        let flavour = match source {
            Source::Shared(index) => {
                let (name, region) = SHARED[index];
                let cluster = SHARED_CLUSTERS[index].get_or_init(|| start(name.into(), Flavour::Full, region));
                return Self { ground: Ground::Sandbox(cluster.clone()), history: None };
            }
            Source::Pooled(flavour) | Source::Fresh(flavour) => flavour,
        };
        let reusable =
            |cluster: &mut Arc<Cluster>| matches!(source, Source::Pooled(_)) && cluster.spec().flavour == flavour;
        let idle = IDLE.lock().extract_if(.., reusable).next();
        let cluster = idle.unwrap_or_else(|| start(unique("pooled"), flavour, POOL_REGION));
        Self { history: Some(AuditLog::follow(cluster.audit_log())), ground: Ground::Sandbox(cluster) }
    }

    pub fn is_exclusive(&self) -> bool {
        self.history.is_some()
    }

    /// The processes and the simulated nodes.
    #[track_caller]
    pub fn sandboxed(&self) -> &Cluster {
        match &self.ground {
            Ground::Sandbox(cluster) => cluster,
            Ground::Given(_) => mode::lacks("the sandbox's control of nodes and processes"),
        }
    }

    /// The administrator's client.
    pub fn rest(&self) -> &Rest {
        match &self.ground {
            Ground::Sandbox(cluster) => cluster.rest(),
            Ground::Given(given) => &given.rest,
        }
    }

    /// The administrator's way in.
    pub fn access(&self) -> &Access {
        match &self.ground {
            Ground::Sandbox(cluster) => cluster.access(),
            Ground::Given(given) => &given.access,
        }
    }

    /// Where a muster that the test did not start finds the cluster.
    pub fn outside(&self) -> &Access {
        match &self.ground {
            Ground::Sandbox(cluster) => cluster.access(),
            Ground::Given(given) => &given.outside,
        }
    }

    pub fn audit_log(&self) -> PathBuf {
        match &self.ground {
            Ground::Sandbox(cluster) => cluster.audit_log(),
            Ground::Given(given) => given.journal.clone(),
        }
    }

    /// Creates a service account that has all rights, and returns a token for it.
    pub fn create_account(&self, name: &str) -> String {
        must(block_on(self.rest().send(Method::POST, &self.accounts(), &json!({"metadata": {"name": name}}))));
        self.token(name)
    }

    /// A new token for such an account.
    pub fn token(&self, account: &str) -> String {
        let (path, request) =
            (format!("{}/{account}/token", self.accounts()), json!({"spec": {"expirationSeconds": 86_400}}));
        let answer = must(block_on(self.rest().send(Method::POST, &path, &request)));
        answer["status"]["token"].as_str().expect("a TokenRequest answers with a token").to_owned()
    }

    fn accounts(&self) -> String {
        let namespace = match &self.ground {
            Ground::Sandbox(_) => ACCOUNTS_NAMESPACE,
            Ground::Given(given) => &given.accounts.namespace,
        };
        format!("/api/v1/namespaces/{namespace}/serviceaccounts")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(history) = &mut self.history else { return };
        match &self.ground {
            Ground::Sandbox(cluster) => match block_on(wipe::wipe(cluster, history)) {
                Ok(()) => IDLE.lock().push(cluster.clone()),
                Err(reason) => eprintln!("discarding {}: {reason}", cluster.spec().name),
            },
            Ground::Given(given) => {
                let outcome = block_on(wipe::tidy(given, history)).map_err(|reason| reason.to_string());
                assert!(
                    outcome.is_ok() || std::thread::panicking(),
                    "cannot tidy {}: {outcome:?}",
                    given.outside.server
                );
            }
        }
    }
}

fn start(name: String, flavour: Flavour, region: &str) -> Arc<Cluster> {
    let spec = ClusterSpec { name, flavour, region: region.into(), audit: true };
    let cluster = must(block_on(must(SANDBOX.as_ref()).cluster(spec)));
    let post = |path, body| must(block_on(cluster.rest().send(Method::POST, path, &body)));
    let group = format!("system:serviceaccounts:{ACCOUNTS_NAMESPACE}");
    post("/api/v1/namespaces", json!({"metadata": {"name": ACCOUNTS_NAMESPACE}}));
    let binding = json!({
        "metadata": {"name": "system:e2e"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": group}],
    });
    post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding);
    // The authoriser learns of the binding through a watch.
    let review = json!({"spec": {"groups": [group], "resourceAttributes": {"verb": "*", "resource": "*"}}});
    wait_for(
        || post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review.clone())["status"]["allowed"].take(),
        true,
    );
    Arc::new(cluster)
}
