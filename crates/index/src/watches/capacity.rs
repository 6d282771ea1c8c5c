//! Watches a member's pods, nodes and quotas, but only while some workload's division needs them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use muster_api::{MemberName, ObjectKey};
use muster_client::Client;
use muster_plan::capacity::{Node, Quota, RuntimeClass};
use muster_runtime::{
    clients::{Follower, MemberClients},
    deliverer::{Deliverer, Priority},
    informer::{CacheStatus, Event, Informer},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    capacity::{Capacity, Pod, SURVEY_TIMEOUT, Survey},
    change::{Change, Changes},
    feed,
};

/// Most workloads that are short of pods are only starting. The watches wait this long for them.
const START_DELAY: Duration = Duration::from_secs(3);
/// How long the watches outlast the need for them.
const LINGER: Duration = Duration::from_secs(60);
/// A burst of pod events makes one survey.
const COALESCE: Duration = Duration::from_millis(500);

pub struct CapacityWatches {
    clients: Arc<MemberClients>,
    members: Mutex<HashMap<MemberName, Demand>>,
    reviews: Deliverer<MemberName>,
}

struct Demand {
    workloads: HashSet<ObjectKey>,
    /// When `workloads` last became empty, or stopped being so.
    since: Instant,
    informers: Option<Arc<Informers>>,
    survey: Option<Arc<Survey>>,
}

struct Informers {
    started: Instant,
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    quotas: Informer<Quota>,
    classes: Informer<RuntimeClass>,
}

impl CapacityWatches {
    pub fn start(clients: &Arc<MemberClients>) -> Arc<Self> {
        let watches = Arc::new(Self { clients: clients.clone(), members: Mutex::default(), reviews: Deliverer::new() });
        clients.subscribe(watches.clone());
        watches
    }

    /// `None` if the member could be watched, and is not.
    pub fn get(&self, member: &MemberName) -> Option<Capacity> {
        match self.members.lock().get(member).map(|demand| (&demand.survey, &demand.informers)) {
            Some((Some(survey), _)) => Some(Capacity::Known(survey.clone())),
            Some((None, Some(informers))) if informers.is_awaited() => Some(Capacity::Listing),
            Some((None, Some(_))) => Some(Capacity::Unknown),
            _ => self.clients.client(member).is_none().then_some(Capacity::Unknown),
        }
    }

    pub fn watch_now(&self, member: &MemberName) {
        self.watch(member, self.members.lock().entry(member.clone()).or_insert_with(Demand::new));
    }

    pub fn want<'a>(&self, key: &ObjectKey, wanted: impl Iterator<Item = (&'a MemberName, bool)>) {
        let mut members = self.members.lock();
        for (member, wanted) in wanted {
            if wanted {
                members.entry(member.clone()).or_insert_with(Demand::new);
            }
            let Some(demand) = members.get_mut(member) else { continue };
            let changed = if wanted { demand.workloads.insert(key.clone()) } else { demand.workloads.remove(key) };
            if changed && demand.workloads.len() == usize::from(wanted) {
                demand.since = Instant::now();
                self.review_after(member, COALESCE);
            }
        }
    }

    /// Never returns.
    pub async fn run(&self, changes: &Changes) {
        loop {
            let member = self.reviews.next().await;
            self.review(member.key()).into_iter().for_each(|key| changes.publish(Change::Capacity(key)));
        }
    }

    /// Starts or ends the member's watches and surveys them. Returns the workloads to plan again.
    fn review(&self, member: &MemberName) -> Vec<ObjectKey> {
        let informers = {
            let mut members = self.members.lock();
            let Some(demand) = members.get_mut(member) else { return Vec::new() };
            let wait =
                if demand.workloads.is_empty() { LINGER } else { START_DELAY }.saturating_sub(demand.since.elapsed());
            if !wait.is_zero() {
                self.review_after(member, wait);
            } else if demand.workloads.is_empty() {
                members.remove(member);
                return Vec::new();
            } else {
                self.watch(member, demand);
            }
            demand.informers.clone()
        };
        let Some(informers) = informers else { return Vec::new() };
        let survey = Survey::of(&*informers.pods, &*informers.nodes, &*informers.quotas, &*informers.classes);
        let mut members = self.members.lock();
        let current = |demand: &&mut Demand| demand.informers.as_ref().is_some_and(|now| Arc::ptr_eq(now, &informers));
        let Some(demand) = members.get_mut(member).filter(current) else { return Vec::new() };
        demand.survey = survey;
        demand.workloads.iter().cloned().collect()
    }

    fn review_after(&self, member: &MemberName, delay: Duration) {
        self.reviews.deliver_after(member.clone(), delay, Priority::Resync);
    }

    fn watch(&self, member: &MemberName, demand: &mut Demand) {
        let Some(client) = self.clients.client(member).filter(|_| demand.informers.is_none()) else { return };
        let (pods, nodes, quotas, classes) = feed::capacity();
        demand.informers = Some(Arc::new(Informers {
            started: Instant::now(),
            pods: pods.watch(&client, self.handler(member)),
            nodes: nodes.watch(&client, self.handler(member)),
            quotas: quotas.watch(&client, self.handler(member)),
            classes: classes.watch(&client, self.handler(member)),
        }));
    }

    fn handler<T: PartialEq>(&self, member: &MemberName) -> impl Fn(Event<T>) + use<T> {
        let (reviews, member) = (self.reviews.clone(), member.clone());
        move |event| match event {
            Event::Changed { old, new, .. } if old == new => {}
            Event::Changed { .. } => reviews.deliver_after(member.clone(), COALESCE, Priority::Resync),
            Event::Status(status) => {
                if let CacheStatus::Failing { reason, refused: true } = status {
                    tracing::warn!(%member, "cannot read all that tells how much room the member has: {reason}");
                }
                reviews.deliver(member.clone(), Priority::Resync);
            }
        }
    }
}

impl Follower for CapacityWatches {
    fn follow(self: Arc<Self>, member: &MemberName, _: Option<&Client>) {
        if let Some(demand) = self.members.lock().get_mut(member) {
            (demand.informers, demand.survey) = (None, None);
            self.review_after(member, COALESCE);
        }
    }
}

impl Demand {
    fn new() -> Self {
        Self { workloads: HashSet::new(), since: Instant::now(), informers: None, survey: None }
    }
}

impl Informers {
    fn is_awaited(&self) -> bool {
        let statuses = [self.pods.status(), self.nodes.status(), self.quotas.status()];
        !statuses.iter().any(|it| matches!(it, CacheStatus::Failing { .. })) && self.started.elapsed() < SURVEY_TIMEOUT
    }
}
