//! What the `sync` and `status` controllers share: the caches, the queues, and what is remembered of each object.
//!
//! ```text
//! policies, bundles, records ────┐            ┌─ keys ───── sync: plan, record, lanes
//! kinds: templates and copies ───┼─ board ────┼─ sweeps ─── sync: many keys at once
//! autoscalers, pressure ─────────┘            └─ statuses ─ status
//! ```
//!
//! A watch's handler only posts to the [`Board`]. It all outlives a controller's restart.

pub mod admission;
pub mod archive;
pub mod autoscalers;
pub mod board;
pub mod bundles;
pub mod diagnoses;
pub mod flaws;
pub mod identity;
pub mod kind;
pub mod kinds;
pub mod ledger;
pub mod memo;
pub mod needs;
pub mod pressure;
pub mod rbac;
pub mod records;
pub mod rollouts;
pub mod shelf;
pub mod texts;
pub mod traffic;
pub mod turns;

use std::sync::{Arc, OnceLock};

use muster_api::{ClusterOverride, ClusterPlacement, GroupKind, ObjectKey, Override, Placement, Presence};
use muster_client::{Client, resource::ApiResource};
use muster_plan::{
    copy::{is_ours, provenance},
    input::Namespace,
    json::text,
    overrides::OverridePolicy,
    placement::ResolvedPlacement,
};
use muster_runtime::{
    clients::MemberClients,
    informer::{CacheStatus, Event, Informer, Name, Origin, Reading, Source},
};
use serde_json::Value;
use tokio::time::Instant;

use self::{
    admission::Admission,
    autoscalers::Autoscalers,
    board::{Board, Sweep},
    bundles::Bundles,
    diagnoses::Diagnoses,
    identity::HostIdentity,
    kinds::Kinds,
    pressure::Pressures,
    rbac::Rbac,
    records::Records,
    rollouts::Rollouts,
    shelf::Shelf,
};
use crate::{Context, MemberRegistry, Settings, events::Events};

pub struct Engine {
    pub host: Client,
    pub settings: Settings,
    pub identity: Arc<HostIdentity>,
    pub clients: Arc<MemberClients>,
    pub roster: Arc<MemberRegistry>,
    pub board: Arc<Board>,
    pub events: Arc<Events>,
    pub placements: Shelf<ResolvedPlacement>,
    pub overrides: Shelf<OverridePolicy>,
    pub bundles: Bundles,
    /// Set by the controller that writes to members. A preview writes nothing, and its user may not read these.
    pub admission: OnceLock<Admission>,
    pub rbac: Rbac,
    pub records: Records,
    pub rollouts: Rollouts,
    pub kinds: Kinds,
    pub autoscalers: Autoscalers,
    pub pressures: Arc<Pressures>,
    pub diagnoses: Diagnoses,
    pub started: Instant,
    pub namespaces: Informer<Namespace>,
}

impl Engine {
    pub fn start(context: &Context) -> Arc<Self> {
        let Context { host, settings, clients, roster, .. } = context;
        let board = Arc::new(Board::new(settings.removal_limit));
        let identity = HostIdentity::start(host, settings, &board);
        Arc::new(Self {
            placements: Shelf::start::<Placement, ClusterPlacement>(host, &board),
            overrides: Shelf::start::<Override, ClusterOverride>(host, &board),
            bundles: Bundles::start(host, &board),
            admission: OnceLock::new(),
            rbac: Rbac::new(host, &board),
            records: Records::start(host, &identity, &board),
            rollouts: Rollouts::start(host, &settings.namespace, &board),
            kinds: Kinds::start(host, clients, &settings.federation, &identity, &board),
            autoscalers: Autoscalers::new(clients, &board),
            pressures: Pressures::start(clients, &board),
            diagnoses: Diagnoses::new(clients, &board),
            namespaces: watch_namespaces(host, identity.clone(), &board),
            started: Instant::now(),
            host: host.clone(),
            settings: settings.clone(),
            clients: clients.clone(),
            roster: roster.clone(),
            events: context.events.clone(),
            identity,
            board,
        })
    }

    pub fn namespace(&self, name: &str) -> Presence<Arc<Namespace>> {
        self.namespaces.get(&Name::new("", name))
    }

    /// Whether an object that was read from a member is a copy of this host's.
    pub fn owns(&self, kind: &GroupKind, object: &Value) -> bool {
        let key =
            ObjectKey::new(kind.clone(), text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        is_ours(object, &self.settings.federation)
            && self.identity.get().is_some_and(|identity| {
                let record = self.records.get(&key).present();
                let uid = record.as_ref().and_then(|record| record.metadata.uid.as_deref());
                identity.owns(provenance(object, uid), record.as_ref().map(|record| &record.spec), None)
            })
    }

    /// Whether the first list of some cache of the host, or one after a break, is under way.
    pub fn is_listing(&self) -> bool {
        self.statuses().iter().any(|(_, status)| *status == CacheStatus::Listing)
            || self.kinds.all_running().iter().any(|kind| kind.is_listing())
    }

    /// The caches of the host that every plan reads.
    pub fn statuses(&self) -> [(&'static str, CacheStatus); 10] {
        let [overrides, cluster_overrides] = self.overrides.statuses();
        let [bundles, cluster_bundles] = self.bundles.statuses();
        let [placements, cluster_placements] = self.placements.statuses();
        [
            ("Placements", placements),
            ("ClusterPlacements", cluster_placements),
            ("Overrides", overrides),
            ("ClusterOverrides", cluster_overrides),
            ("Bundles", bundles),
            ("ClusterBundles", cluster_bundles),
            ("Propagations", self.records.store().status()),
            ("PlacementRollouts", self.rollouts.store().status()),
            ("Namespaces", self.namespaces.status()),
            ("identity", self.identity.status()),
        ]
    }
}

fn watch_namespaces(host: &Client, identity: Arc<HostIdentity>, board: &Arc<Board>) -> Informer<Namespace> {
    let board = board.clone();
    let handler = move |event| match event {
        Event::Changed { name, old, new, origin } if origin != Origin::List && old != new => {
            board.sweep(Sweep::Namespace(name.name));
        }
        Event::Changed { .. } => {}
        Event::Status(status) => board.host_stands("Namespaces", &status, Sweep::All),
    };
    let reader = Arc::new(move |object| {
        identity.saw_namespace(&object);
        Reading::Keep(Namespace::read(&object))
    });
    Informer::start(host.clone(), Source::known(ApiResource::namespaces()).metadata_only(), reader, Box::new(handler))
}
