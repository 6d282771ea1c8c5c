//! What the `members` controller works with. It outlives the controller's restarts.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    sync::Arc,
    time::Duration,
};

use muster_api::{MemberCluster, MemberName};
use muster_client::{
    Client, ConnectError, Meter, Oversight, Patch, RequestError, kubeconfig::AllowedPlugin, resource::ApiResource,
};
use muster_runtime::{clients::MemberClients, events::Recorder};
use parking_lot::Mutex;
use serde_json::Value;

use crate::registry::MemberRegistry;

/// The flags of `muster run` that say how to reach the members.
#[derive(Clone, Debug)]
pub struct MemberSettings {
    /// muster's own namespace in the host, which holds the members' Secrets.
    pub namespace: String,
    /// The values of `--members`.
    pub files: Vec<OsString>,
    pub exec_plugins: Vec<AllowedPlugin>,
}

pub struct Members {
    pub registry: Arc<MemberRegistry>,
    /// A client for each ready member.
    pub clients: Arc<MemberClients>,
    pub(crate) host: Client,
    pub(crate) settings: MemberSettings,
    pub(crate) probe_interval: Duration,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) enrolled: Enrolled,
    /// Each outlasts a change of its member's credentials.
    meters: Mutex<HashMap<MemberName, Arc<Meter>>>,
}

impl Members {
    /// Starts watching the host's MemberClusters.
    pub fn new(host: &Client, settings: MemberSettings, probe_interval: Duration, recorder: Arc<Recorder>) -> Self {
        let (registry, host) = (MemberRegistry::start(host, recorder.clone()), host.clone());
        let (clients, enrolled, meters) = Default::default();
        Self { registry, clients, host, settings, probe_interval, recorder, enrolled, meters }
    }

    /// The counts of the requests to each member.
    pub fn meters(&self) -> HashMap<MemberName, Arc<Meter>> {
        self.meters.lock().clone()
    }

    /// Sends a merge patch to the MemberCluster's status, and puts the reply in the cache.
    pub async fn patch_status(&self, member: &MemberName, patch: Value) -> Result<(), RequestError> {
        let path = format!("{}/status", ApiResource::of::<MemberCluster>().object("", member));
        self.registry.clusters().wrote(&self.host.patch(&path, Patch::Merge, patch.to_string().into()).await?);
        Ok(())
    }

    /// A client of the member, behind the same fence as the host's.
    pub(crate) async fn connect(&self, member: &MemberName, config: kube::Config) -> Result<Client, ConnectError> {
        let meter = {
            let mut meters = self.meters.lock();
            meters.retain(|name, meter| Arc::strong_count(meter) > 1 || self.registry.member(name).is_some());
            meters.entry(member.clone()).or_default().clone()
        };
        Client::connect_under(config, Oversight { meter, ..self.host.oversight() }).await
    }
}

/// The contexts that have had a MemberCluster under the present CRD. If one is gone now, a user deleted it.
#[derive(Default)]
pub struct Enrolled(Mutex<(Option<Arc<str>>, HashSet<MemberName>)>);

impl Enrolled {
    pub fn contains(&self, definition: &Option<Arc<str>>, name: &MemberName) -> bool {
        let (under, names) = &*self.0.lock();
        under == definition && names.contains(name)
    }

    pub fn insert(&self, definition: &Option<Arc<str>>, name: &MemberName) {
        let (under, names) = &mut *self.0.lock();
        if under != definition {
            under.clone_from(definition);
            names.clear();
        }
        names.insert(name.clone());
    }
}

/// Remembers the last problem of some repeated job, so that it is logged once.
#[derive(Default)]
pub struct LastProblem(Option<String>);

impl LastProblem {
    pub fn is_news(&mut self, problem: &impl ToString) -> bool {
        let problem = Some(problem.to_string());
        std::mem::replace(&mut self.0, problem) != self.0
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }
}
