//! The clusters of the whole suite, started when they are first needed.

#[cfg(test)]
mod tests;
mod wipe;

use std::sync::{Arc, LazyLock, OnceLock};

use http::Method;
use muster_sandbox::{Binaries, Cluster, ClusterSpec, Flavour, Folder, Sandbox};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    audit::AuditLog,
    executor::{block_on, must},
    scope::unique,
    wait::wait_for,
};

/// Holds the service accounts that muster is given. muster leaves `kube-*` namespaces alone unless told otherwise.
pub(crate) const ACCOUNTS_NAMESPACE: &str = "kube-e2e";
/// The shared members' names and regions.
pub(crate) const SHARED: [(&str, &str); 3] = [("a", "eu-west-1"), ("b", "us-east-1"), ("c", "ap-south-1")];
const POOL_REGION: &str = "sa-east-1";

/// Keeps a failure, so that every test shows the cause rather than a poisoned lock.
static SANDBOX: LazyLock<Result<Arc<Sandbox>, muster_sandbox::Error>> =
    LazyLock::new(|| block_on(async { Sandbox::start(Binaries::locate(None).await?, Folder::temporary()?).await }));
static SHARED_CLUSTERS: [OnceLock<Arc<Cluster>>; SHARED.len()] = [const { OnceLock::new() }; SHARED.len()];
static IDLE: Mutex<Vec<Arc<Cluster>>> = Mutex::new(Vec::new());

pub(crate) fn binaries() -> &'static Binaries {
    must(SANDBOX.as_ref()).binaries()
}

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
    pub cluster: Arc<Cluster>,
    /// What happened during the lease. Absent for a shared cluster, where tests keep apart by name instead.
    history: Option<AuditLog>,
}

impl Lease {
    pub fn take(source: Source) -> Self {
        let flavour = match source {
            Source::Shared(index) => {
                let (name, region) = SHARED[index];
                let cluster = SHARED_CLUSTERS[index].get_or_init(|| start(name.into(), Flavour::Full, region));
                return Self { cluster: cluster.clone(), history: None };
            }
            Source::Pooled(flavour) | Source::Fresh(flavour) => flavour,
        };
        let reusable =
            |cluster: &mut Arc<Cluster>| matches!(source, Source::Pooled(_)) && cluster.spec().flavour == flavour;
        let idle = IDLE.lock().extract_if(.., reusable).next();
        let cluster = idle.unwrap_or_else(|| start(unique("pooled"), flavour, POOL_REGION));
        Self { history: Some(AuditLog::follow(cluster.audit_log())), cluster }
    }

    pub fn is_exclusive(&self) -> bool {
        self.history.is_some()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(history) = &mut self.history else { return };
        match block_on(wipe::wipe(&self.cluster, history)) {
            Ok(()) => IDLE.lock().push(self.cluster.clone()),
            Err(reason) => eprintln!("discarding {}: {reason}", self.cluster.spec().name),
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
