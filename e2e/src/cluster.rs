mod backup;
mod credentials;
mod kinds;
mod metrics;
mod objects;
mod server;
mod webhook;

use std::{path::Path, process::Command, sync::Arc};

use muster_sandbox::{Credential, Flavour, Jobs, Nodes, Readiness, Rest};
use parking_lot::Mutex;

pub use self::backup::Backup;
use self::kinds::Kinds;
use crate::{
    audit::{AuditLog, Write},
    command::{Output, binaries, run},
    executor::{block_on, must},
    given::Given,
    mode,
    pool::{self, Lease, Source},
    proxy::Proxy,
    scope::{Scope, unique},
};

/// One test's view of one cluster. Its methods act as the administrator and bypass the proxy, which only muster uses.
///
/// Wherever it takes text, `$ID` stands for the test's id, which is also the name of the test's namespace.
pub struct Cluster {
    // Fields drop in order: the proxy closes before the cluster is wiped, and the test's turn ends last.
    proxy: Proxy,
    lease: Lease,
    name: String,
    /// The service account behind the proxy's kubeconfig.
    account: String,
    credential: Mutex<Credential>,
    kinds: Kinds,
    writes: Mutex<(AuditLog, Vec<Write>)>,
    scope: Arc<Scope>,
}

impl Cluster {
    /// The full cluster `a`, `b` or `c`, which other tests use at the same time.
    #[track_caller]
    pub fn shared(name: &str) -> Self {
        let index = pool::SHARED.iter().position(|(shared, _)| *shared == name);
        Self::new(Scope::current(), name, Source::Shared(index.expect("the shared clusters are a, b and c")))
    }

    /// A cluster for this test alone, wiped after an earlier test if one is to be had.
    pub fn exclusive(name: &str, flavour: Flavour) -> Self {
        Self::new(Scope::current(), name, Source::Pooled(flavour))
    }

    /// A cluster that no test has used, and so lacks even muster's CRDs. It takes seconds to start.
    pub fn fresh(name: &str, flavour: Flavour) -> Self {
        Self::new(Scope::current(), name, Source::Fresh(flavour))
    }

    /// The cluster of this kubeconfig, treated as given clusters are.
    pub fn given(name: &str, kubeconfig: &str) -> Self {
        Self::on(Scope::current(), name, Lease::given(Given::open(kubeconfig.into())))
    }

    pub(crate) fn new(scope: Arc<Scope>, name: &str, source: Source) -> Self {
        Self::on(scope, name, Lease::take(name, source))
    }

    fn on(scope: Arc<Scope>, name: &str, lease: Lease) -> Self {
        let account = unique("muster");
        let credential = Credential::Token(lease.create_account(&account));
        Self {
            proxy: Proxy::start(lease.access(), account.clone()),
            writes: Mutex::new((AuditLog::follow(lease.audit_log()), Vec::new())),
            credential: Mutex::new(credential),
            kinds: Kinds::default(),
            name: name.to_owned(),
            lease,
            account,
            scope,
        }
    }

    /// Its name in this test.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The test's namespace. It is created when the test first applies something to it.
    pub fn namespace(&self) -> &str {
        &self.scope.id
    }

    /// The region label of its nodes.
    pub fn region(&self) -> &str {
        &self.lease.sandboxed().spec().region
    }

    /// The way that muster reaches it.
    #[track_caller]
    pub fn proxy(&self) -> &Proxy {
        mode::require_own_muster();
        &self.proxy
    }

    /// The administrator's client, for what the other methods cannot do. Use it through [`block_on`].
    pub fn rest(&self) -> &Rest {
        self.lease.rest()
    }

    /// The writes that reached the API server through the proxy or with muster's account, oldest first.
    pub fn writes(&self) -> Vec<Write> {
        mode::require_own_muster();
        let (log, writes) = &mut *self.writes.lock();
        let ours = |write: &Write| write.audit_id.starts_with(&self.account) || write.user.ends_with(&self.account);
        writes.extend(must(log.read_through(self.proxy.take_forwarded_writes())).into_iter().filter(ours));
        writes.clone()
    }

    /// Those of [`Cluster::writes`] that went to one resource, such as `deployments`.
    pub fn writes_to(&self, resource: &str) -> Vec<Write> {
        self.writes().into_iter().filter(|write| write.resource == resource).collect()
    }

    /// Those of [`Cluster::writes`] that asked for a deletion.
    pub fn deletes(&self) -> Vec<Write> {
        self.writes().into_iter().filter(Write::is_delete).collect()
    }

    /// Returns [`Cluster::writes`] and starts their count again, with none lost in between.
    pub fn take_writes(&self) -> Vec<Write> {
        let count = self.writes().len();
        self.writes.lock().1.drain(..count).collect()
    }

    /// Starts the count of writes again.
    pub fn forget_writes(&self) {
        let (log, writes) = &mut *self.writes.lock();
        must(log.read_through(self.proxy.take_forwarded_writes()));
        writes.clear();
    }

    /// Sets when Pods in the test's namespace become ready, those that are waiting included.
    #[track_caller]
    pub fn set_readiness(&self, readiness: Readiness) {
        self.nodes().behave_in(self.namespace(), |behaviour| behaviour.readiness = readiness);
    }

    /// Sets how Job Pods in the test's namespace end, those that are running included.
    #[track_caller]
    pub fn set_jobs(&self, jobs: Jobs) {
        self.nodes().behave_in(self.namespace(), |behaviour| behaviour.jobs = jobs);
    }

    /// Gives the nodes of an exclusive cluster room for so many Pods in all; `None` lifts the limit. None is evicted.
    #[track_caller]
    pub fn set_room(&self, pods: Option<u32>) {
        self.alone();
        must(block_on(self.nodes().set_room(pods)));
    }

    /// Kills an exclusive cluster's processes.
    #[track_caller]
    pub fn stop(&self) {
        self.alone().stop();
    }

    /// Starts it again, with its data, and waits until it serves.
    #[track_caller]
    pub fn start(&self) {
        must(block_on(self.alone().start()));
    }

    /// Suspends an exclusive cluster's processes.
    #[track_caller]
    pub fn freeze(&self) {
        self.alone().freeze();
    }

    /// Lets them go on.
    #[track_caller]
    pub fn thaw(&self) {
        self.alone().thaw();
    }

    /// The folder of its kubectl, and of the sandbox's other programs.
    pub fn programs(&self) -> &Path {
        binaries().kubectl.parent().expect("a program is in a folder")
    }

    /// The sandbox's record of what its API servers have dialled.
    #[track_caller]
    pub fn egress_log(&self) -> std::path::PathBuf {
        self.lease.sandboxed().egress_log()
    }

    /// Runs kubectl in the test's namespace.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.run(Command::new(&binaries().kubectl), args)
    }

    /// Runs helm in the test's namespace.
    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Output {
        let helm = binaries().helm.as_ref().expect("this test needs helm on PATH");
        let mut command = Command::new(helm);
        for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(variable, self.scope.path("helm"));
        }
        self.run(command, args)
    }

    #[track_caller]
    pub(crate) fn run(&self, mut command: Command, args: &[&str]) -> Output {
        command.args(args.iter().map(|arg| self.scope.expand(arg)));
        run(command.env("KUBECONFIG", self.admin_kubeconfig()).env("KUBECACHEDIR", self.scope.path("kubectl")))
    }

    #[track_caller]
    fn nodes(&self) -> &Nodes {
        self.lease.sandboxed().nodes().expect("only a full cluster has nodes")
    }

    #[track_caller]
    fn alone(&self) -> &muster_sandbox::Cluster {
        assert!(self.lease.is_exclusive(), "other tests share {}: use its proxy, or an exclusive cluster", self.name);
        self.lease.sandboxed()
    }
}
