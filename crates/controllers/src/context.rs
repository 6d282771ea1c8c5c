use std::{
    ffi::OsString,
    sync::{Arc, OnceLock},
    time::Duration,
};

use muster_api::MemberName;
use muster_client::{Client, ConnectError, Oversight, kubeconfig::AllowedPlugin};
use muster_runtime::{clients::MemberClients, lane::LaneLimits};

use crate::{MemberRegistry, engine::Engine, events::Events, inventory::InventorySettings, metrics};

/// The flags of `muster run` that the controllers read.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The value of the label on every copy.
    pub federation: String,
    /// muster's own namespace in the host.
    pub namespace: String,
    /// The values of `--members`.
    pub member_files: Vec<OsString>,
    pub exec_plugins: Vec<AllowedPlugin>,
    pub probe_interval: Duration,
    pub removal_delay: Duration,
    pub removal_limit: usize,
    pub lanes: LaneLimits,
    pub inventory: Option<InventorySettings>,
}

/// What the controllers share. It outlives their restarts.
pub struct Context {
    pub host: Client,
    pub settings: Settings,
    /// A client for each ready member.
    pub clients: Arc<MemberClients>,
    pub roster: Arc<MemberRegistry>,
    pub(crate) enrolled: crate::members::Enrolled,
    pub(crate) events: Arc<Events>,
    pub(crate) metrics: metrics::Sources,
    engine: OnceLock<Arc<Engine>>,
}

impl Context {
    /// Starts watching the host's MemberClusters. All else starts with the controller that first needs it.
    pub fn new(host: Client, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            roster: MemberRegistry::start(&host),
            clients: Arc::default(),
            enrolled: Default::default(),
            events: Events::start(&host),
            metrics: Default::default(),
            engine: OnceLock::new(),
            host,
            settings,
        })
    }

    /// Why the host's objects cannot be read yet, or any more. Empty when muster is ready.
    pub fn doubts(&self) -> Vec<String> {
        let engine = self.engine.get();
        let statuses = engine.into_iter().flat_map(|engine| engine.statuses());
        let caches = [("MemberClusters", self.roster.clusters().status())].into_iter().chain(statuses);
        let discovery = engine.map(|engine| ("discovery", engine.kinds.discovery().err()));
        let doubts = caches.map(|(what, status)| (what, status.unsynced_reason())).chain(discovery);
        let admission = engine.and_then(|engine| engine.admission.get());
        let doubts =
            doubts.chain(admission.map(|admission| ("admission", admission.unsynced_reason().map(Into::into))));
        doubts.filter_map(|(what, unsynced_reason)| Some(format!("{what}: {}", unsynced_reason?))).collect()
    }

    /// A client of the member, behind the same fence as the host's.
    pub(crate) async fn connect(&self, member: &MemberName, config: kube::Config) -> Result<Client, ConnectError> {
        let meter = self.metrics.meter(member, &self.roster);
        Client::connect_under(config, Oversight { meter, ..self.host.oversight() }).await
    }

    pub(crate) fn started_engine(&self) -> Option<&Arc<Engine>> {
        self.engine.get()
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        self.engine.get_or_init(|| Engine::start(self))
    }
}
