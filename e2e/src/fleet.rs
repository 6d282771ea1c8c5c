use std::{fs, panic, sync::Arc, thread, time::Duration};

use muster_sandbox::Flavour;
use serde_json::json;

use crate::{
    audit::Write,
    cluster::Cluster,
    command::{Output, muster_command},
    executor::must,
    mode,
    muster::Muster,
    pool::{SHARED, Source},
    scope::{Scope, unindent, unique},
    wait::{DEADLINE, poll},
};

/// How long muster must write nothing to count as settled.
const LULL: Duration = Duration::from_secs(2);

/// One test's host, members and muster.
pub struct Fleet {
    /// Runs as a federation of its own, and reaches every cluster through that cluster's proxy.
    pub muster: Muster,
    /// The host first.
    clusters: Vec<Cluster>,
    /// The folder that `--members` names, among the test's files.
    members: String,
    scope: Arc<Scope>,
}

/// The choices behind a [`Fleet`]. By default: a hub, and the shared members `a` and `b`.
#[must_use]
pub struct FleetBuilder {
    clusters: Vec<(String, Source)>,
    unlisted: Vec<String>,
    flags: Vec<String>,
}

impl Fleet {
    /// The default fleet, with muster running and its members Ready.
    #[track_caller]
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// For any other fleet.
    pub fn builder() -> FleetBuilder {
        let clusters = vec![("hub".to_owned(), Source::Pooled(Flavour::Hub))];
        FleetBuilder { clusters, unlisted: Vec::new(), flags: Vec::new() }.members(2)
    }

    /// The host and then the members, as many as the pattern has: `let [hub, a, b] = fleet.clusters();`.
    #[track_caller]
    pub fn clusters<const N: usize>(&self) -> [&Cluster; N] {
        assert!(N <= self.clusters.len(), "the fleet has only {} clusters", self.clusters.len());
        std::array::from_fn(|index| &self.clusters[index])
    }

    /// The host, in which the test's namespace exists.
    pub fn hub(&self) -> &Cluster {
        &self.clusters[0]
    }

    /// The clusters other than the host.
    pub fn members(&self) -> &[Cluster] {
        &self.clusters[1..]
    }

    /// What `$ID` stands for: the name of the test's namespace, and of its federation.
    pub fn id(&self) -> &str {
        &self.scope.id
    }

    /// Writes, or rewrites, a kubeconfig in the `--members` folder, with `cluster` as the context `name`.
    /// An installed muster has no such folder, and gets a Secret and a MemberCluster.
    pub fn list_member(&self, name: &str, cluster: &Cluster) {
        let Some(namespace) = mode::installed() else {
            self.scope.write(&self.member_file(name), &cluster.kubeconfig_text(name));
            return;
        };
        let secret = format!("$ID-{name}");
        self.hub().apply_json(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": secret, "namespace": namespace},
            "stringData": {"kubeconfig": cluster.outside_kubeconfig_text()},
        }));
        self.hub().apply_json(&json!({
            "apiVersion": "muster.dev/v1alpha1",
            "kind": "MemberCluster",
            "metadata": {"name": name},
            "spec": {"secretRef": {"name": secret}},
        }));
    }

    /// Removes that kubeconfig.
    #[track_caller]
    pub fn unlist_member(&self, name: &str) {
        must(fs::remove_file(self.scope.path(&self.member_file(name))));
    }

    /// Runs a muster command against the host, as its administrator, in the test's namespace.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Output {
        self.hub().run(muster_command(), args)
    }

    /// Writes a file of the test's, unindented and with `$ID` replaced, and returns its path.
    pub fn file(&self, name: &str, contents: &str) -> String {
        self.scope.write(name, &self.scope.expand(&unindent(contents))).display().to_string()
    }

    /// Waits until muster has written nothing anywhere for two seconds.
    #[track_caller]
    pub fn settle(&self) {
        if let Err(writes) = poll(DEADLINE, || self.writes_within(LULL), Vec::is_empty) {
            panic!("muster was still writing after {DEADLINE:?}: {writes:#?}");
        }
    }

    /// Fails if muster writes anything but a Lease, to any cluster, during `period`.
    #[track_caller]
    pub fn assert_quiet(&self, period: Duration) {
        let writes = self.writes_within(period);
        assert!(writes.is_empty(), "muster should have been quiet for {period:?}, but wrote {writes:#?}");
    }

    /// Everything but Leases that muster has written, with the name of the cluster.
    pub fn writes(&self) -> Vec<(&str, Write)> {
        self.clusters.iter().flat_map(writes_but_leases).collect()
    }

    /// Starts every cluster's count of writes again.
    pub fn forget_writes(&self) {
        self.clusters.iter().for_each(Cluster::forget_writes);
    }

    /// The first writes to arrive during `period`; none if it passes quietly.
    fn writes_within(&self, period: Duration) -> Vec<(&str, Write)> {
        let before: Vec<_> = self.clusters.iter().map(|cluster| writes_but_leases(cluster).count()).collect();
        let since = || {
            let counted = self.clusters.iter().zip(&before);
            counted.flat_map(|(cluster, count)| writes_but_leases(cluster).skip(*count)).collect::<Vec<_>>()
        };
        poll(period, since, |writes| !writes.is_empty()).unwrap_or_default()
    }

    fn member_file(&self, name: &str) -> String {
        format!("{}/{}.yaml", self.members, name.replace('/', "_"))
    }
}

fn writes_but_leases(cluster: &Cluster) -> impl Iterator<Item = (&str, Write)> {
    cluster.writes().into_iter().filter(|write| write.resource != "leases").map(|write| (cluster.name(), write))
}

impl FleetBuilder {
    /// Has the first `count` of the shared members `a`, `b` and `c`, in place of all members so far.
    pub fn members(mut self, count: usize) -> Self {
        self.clusters.truncate(1);
        let shared = SHARED[..count].iter().enumerate();
        self.clusters.extend(shared.map(|(index, (name, _))| (name.to_string(), Source::Shared(index))));
        self
    }

    /// Makes `hub`, a member or an added member an [exclusive](Cluster::exclusive) cluster of this flavour.
    pub fn exclusive(self, name: &str, flavour: Flavour) -> Self {
        self.with(name, Source::Pooled(flavour))
    }

    /// Makes it a [fresh](Cluster::fresh) one.
    pub fn fresh(self, name: &str, flavour: Flavour) -> Self {
        self.with(name, Source::Fresh(flavour))
    }

    /// Leaves a member out of the `--members` folder, for the test to join.
    pub fn unlisted(mut self, name: &str) -> Self {
        self.unlisted.push(name.to_owned());
        self
    }

    /// Adds a flag of `muster run`, as `--name=value`, or overrides the harness's.
    pub fn flag(mut self, flag: &str) -> Self {
        mode::require_own_muster();
        self.flags.push(flag.to_owned());
        self
    }

    /// Readies the clusters, and leaves it to the test to start muster.
    #[track_caller]
    pub fn build(&self) -> Fleet {
        let scope = Scope::current();
        let clusters: Vec<_> = thread::scope(|threads| {
            let start = |(name, source): &(String, Source)| {
                let (scope, name, source) = (scope.clone(), name.clone(), *source);
                threads.spawn(move || Cluster::new(scope, &name, source))
            };
            let starting: Vec<_> = self.clusters.iter().map(start).collect();
            starting
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
                .collect()
        });
        let members = unique("members");
        must(fs::create_dir_all(scope.path(&members)));
        let muster = Muster::new(&[
            &format!("--kubeconfig={}", clusters[0].kubeconfig()),
            &format!("--federation={}", scope.id),
            "--probe-interval=1s",
            "--removal-delay=2s",
            &format!("--members={}", scope.path(&members).display()),
        ]);
        let flags: Vec<_> = self.flags.iter().map(|flag| scope.expand(flag)).collect();
        muster.set_flags(&flags.iter().map(String::as_str).collect::<Vec<_>>());
        let fleet = Fleet { muster, clusters, members, scope };
        fleet.hub().create_namespace();
        self.listed(&fleet).for_each(|member| fleet.list_member(member.name(), member));
        fleet
    }

    /// Also starts muster, and waits until the listed members are Ready.
    #[track_caller]
    pub fn start(&self) -> Fleet {
        let fleet = self.build();
        if mode::installed().is_none() {
            fleet.muster.start();
        }
        for member in self.listed(&fleet) {
            fleet.hub().wait_for_condition("MemberCluster", member.name(), "Ready", "True");
        }
        fleet
    }

    fn listed<'a>(&self, fleet: &'a Fleet) -> impl Iterator<Item = &'a Cluster> {
        fleet.members().iter().filter(|member| !self.unlisted.iter().any(|name| name == member.name()))
    }

    fn with(mut self, name: &str, source: Source) -> Self {
        match self.clusters.iter_mut().find(|(existing, _)| existing == name) {
            Some(cluster) => cluster.1 = source,
            None => self.clusters.push((name.to_owned(), source)),
        }
        self
    }
}
