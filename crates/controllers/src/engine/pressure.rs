//! Watches a member's pods, nodes and quotas, but only while some workload's division needs them.

mod survey;

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

use muster_api::{MemberName, ObjectKey};
use muster_client::{Client, budget::footprint, resource::ApiResource};
use muster_runtime::{
    clients::{Follower, MemberClients},
    deliverer::Priority,
    informer::{CacheStatus, Event, Handler, Informer, Reading, Source},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use self::survey::Pod;
use super::board::{Board, Sweep};

pub use self::survey::Survey;

/// Most workloads that are short of pods are only starting. The watches wait this long for them.
const HESITATION: Duration = Duration::from_secs(3);
/// How long the watches outlast the need for them.
const LINGER: Duration = Duration::from_secs(60);
/// A burst of pod events makes one survey.
const COALESCE: Duration = Duration::from_millis(500);
/// How long a division waits for the first survey.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Pressures {
    clients: Arc<MemberClients>,
    board: Arc<Board>,
    members: Mutex<HashMap<MemberName, Demand>>,
}

struct Demand {
    keys: HashSet<ObjectKey>,
    /// When `keys` last became empty, or stopped being so.
    since: Instant,
    watches: Option<Arc<Watches>>,
    survey: Option<Arc<Survey>>,
}

struct Watches {
    started: Instant,
    pods: Informer<Pod>,
    nodes: Informer<muster_plan::capacity::Node>,
    quotas: Informer<muster_plan::capacity::Quota>,
}

pub enum Outlook {
    Unknown,
    Listing,
    Known(Arc<Survey>),
}

impl Pressures {
    pub fn start(clients: &Arc<MemberClients>, board: &Arc<Board>) -> Arc<Self> {
        let pressures = Arc::new(Self { clients: clients.clone(), board: board.clone(), members: Mutex::default() });
        clients.subscribe(pressures.clone());
        pressures
    }

    /// With `needed`, the watches start now if they have not.
    pub fn outlook(&self, member: &MemberName, needed: bool) -> Outlook {
        let mut members = self.members.lock();
        if needed {
            self.watch(member, members.entry(member.clone()).or_insert_with(Demand::new));
        }
        let Some(demand) = members.get(member) else { return Outlook::Unknown };
        match (&demand.survey, &demand.watches) {
            (Some(survey), _) => Outlook::Known(survey.clone()),
            (None, Some(watches)) if needed && watches.is_awaited() => Outlook::Listing,
            (None, _) => Outlook::Unknown,
        }
    }

    /// Says whether this workload should be planned again when the member's pods or nodes change.
    pub fn want(&self, member: &MemberName, key: &ObjectKey, wanted: bool) {
        let mut members = self.members.lock();
        if wanted {
            members.entry(member.clone()).or_insert_with(Demand::new);
        }
        let Some(demand) = members.get_mut(member) else { return };
        let changed = if wanted { demand.keys.insert(key.clone()) } else { demand.keys.remove(key) };
        if changed && demand.keys.len() == usize::from(wanted) {
            demand.since = Instant::now();
            self.review_after(member, COALESCE);
        }
    }

    /// Starts or ends the member's watches and surveys them. Returns the workloads to plan again.
    pub fn review(&self, member: &MemberName) -> Vec<ObjectKey> {
        let watches = {
            let mut members = self.members.lock();
            let Some(demand) = members.get_mut(member) else { return Vec::new() };
            let wait = if demand.keys.is_empty() { LINGER } else { HESITATION }.saturating_sub(demand.since.elapsed());
            if !wait.is_zero() {
                self.review_after(member, wait);
            } else if demand.keys.is_empty() {
                members.remove(member);
                return Vec::new();
            } else {
                self.watch(member, demand);
            }
            demand.watches.clone()
        };
        let Some(watches) = watches else { return Vec::new() };
        let survey = watches.survey().map(Arc::new);
        let mut members = self.members.lock();
        let current = |demand: &&mut Demand| demand.watches.as_ref().is_some_and(|now| Arc::ptr_eq(now, &watches));
        let Some(demand) = members.get_mut(member).filter(current) else { return Vec::new() };
        demand.survey = survey;
        demand.keys.iter().cloned().collect()
    }

    fn review_after(&self, member: &MemberName, delay: Duration) {
        self.board.sweeps.deliver_after(Sweep::ObservedCapacity(member.clone()), delay, Priority::Resync);
    }

    fn watch(&self, member: &MemberName, demand: &mut Demand) {
        let Some(client) = self.clients.client(member).filter(|_| demand.watches.is_none()) else { return };
        let source = |kind, plural, namespaced| Source::known(ApiResource::new("v1", kind, plural, namespaced));
        let running = source("Pod", "pods", true).fields("status.phase!=Succeeded,status.phase!=Failed");
        demand.watches = Some(Arc::new(Watches {
            started: Instant::now(),
            pods: self.informer(member, &client, running, Pod::read),
            nodes: self.informer(member, &client, source("Node", "nodes", false), muster_plan::capacity::Node::read),
            quotas: self.informer(
                member,
                &client,
                source("ResourceQuota", "resourcequotas", true),
                muster_plan::capacity::Quota::read,
            ),
        }));
    }

    fn informer<T>(&self, member: &MemberName, client: &Client, source: Source, read: fn(&Value) -> T) -> Informer<T>
    where
        T: Debug + PartialEq + Send + Sync + 'static,
    {
        let (sweeps, member) = (self.board.sweeps.clone(), member.clone());
        let handler: Handler<T> = Box::new(move |event| {
            let delay = match event {
                Event::Changed { old, new, .. } if old == new => return,
                Event::Changed { .. } => COALESCE,
                Event::Status(CacheStatus::Failing { reason, refused: true }) => {
                    tracing::warn!(%member, "cannot tell how much room the member has: {reason}");
                    Duration::ZERO
                }
                Event::Status(_) => Duration::ZERO,
            };
            sweeps.deliver_after(Sweep::ObservedCapacity(member.clone()), delay, Priority::Resync);
        });
        let reader = Arc::new(move |object| {
            let summary = read(&object);
            let bytes = footprint(&summary);
            Reading::Summary(summary, bytes)
        });
        Informer::start(client.clone(), source, reader, handler)
    }
}

impl Follower for Pressures {
    fn follow(self: Arc<Self>, member: &MemberName, _: Option<&Client>) {
        if let Some(demand) = self.members.lock().get_mut(member) {
            (demand.watches, demand.survey) = (None, None);
            self.review_after(member, COALESCE);
        }
    }
}

impl Demand {
    fn new() -> Self {
        Self { keys: HashSet::new(), since: Instant::now(), watches: None, survey: None }
    }
}

impl Watches {
    fn statuses(&self) -> [CacheStatus; 3] {
        [self.pods.status(), self.nodes.status(), self.quotas.status()]
    }

    fn is_awaited(&self) -> bool {
        let is_failing = self.statuses().iter().any(|status| matches!(status, CacheStatus::Failing { .. }));
        !is_failing && self.started.elapsed() < PATIENCE
    }

    fn survey(&self) -> Option<Survey> {
        let is_synced = self.statuses().iter().all(|status| *status == CacheStatus::Synced);
        is_synced.then(|| Survey::new(self.pods.entries(), self.nodes.entries(), self.quotas.entries()))
    }
}
