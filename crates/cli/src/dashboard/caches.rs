//! muster's objects in the host, kept current by watches, or for a team by requests.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use muster_api::{ClusterPlacement, MemberCluster, Placement, PlacementRollout, Propagation, RolloutSpec};
use muster_client::{Client, resource::ApiResource};
use muster_runtime::informer::{CacheStatus, Informer, Reader, Reading, Source, typed};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};

use super::{
    freshness::Freshness,
    grid::Row,
    problems::Problem,
    team::{Overview, Records},
};
use crate::{caller::Caller, liveness::Liveness};

/// How long a request for news may stay open.
const LONGEST_WAIT: Duration = Duration::from_secs(25);
const FRESHNESS_PERIOD: Duration = Duration::from_secs(2);
const REQUEST_PAUSE: Duration = Duration::from_millis(500);

pub struct HostCaches {
    feed: Feed,
    /// The one that watches are narrowed to.
    namespace: Option<String>,
    pub freshness: watch::Sender<Freshness>,
    version: watch::Sender<u64>,
}

enum Feed {
    Watches(Watches),
    Team(Mutex<Records>),
}

struct Watches {
    members: Informer<MemberCluster>,
    rows: Informer<Row>,
    rollouts: Informer<PlacementRollout>,
    /// Of Placements, and of ClusterPlacements.
    problems: [Informer<Problem>; 2],
}

impl HostCaches {
    pub fn watch(host: &Client, namespace: Option<String>) -> Self {
        fn follow<T: Send + Sync + 'static>(
            host: &Client,
            resource: ApiResource,
            reader: Reader<T>,
            version: &watch::Sender<u64>,
        ) -> Informer<T> {
            let version = version.clone();
            let source = Source::known(resource);
            Informer::start(host.clone(), source, reader, Box::new(move |_| version.send_modify(|it| *it += 1)))
        }
        let version = watch::Sender::new(1);
        let rows = Arc::new(|object| {
            Propagation::deserialize(object).map_or(Reading::Skip, |it| Reading::Keep(Row::from(it)))
        });
        let problems: Reader<Problem> = Arc::new(|object| Problem::of(&object).map_or(Reading::Skip, Reading::Keep));
        let watches = Watches {
            problems: [ApiResource::of::<Placement>(), ApiResource::of::<ClusterPlacement>()]
                .map(|resource| follow(host, resource, problems.clone(), &version)),
            members: follow(host, ApiResource::of::<MemberCluster>(), typed(), &version),
            rows: follow(host, ApiResource::of::<Propagation>(), rows, &version),
            rollouts: follow(host, ApiResource::of::<PlacementRollout>(), typed(), &version),
        };
        Self { feed: Feed::Watches(watches), namespace, freshness: watch::Sender::default(), version }
    }

    pub fn of_team(records: Records) -> Self {
        let freshness = watch::Sender::new(Freshness::default().after_request(None));
        Self { feed: Feed::Team(records.into()), namespace: None, freshness, version: watch::Sender::new(1) }
    }

    /// A ClusterPlacement, whose namespace is empty, may govern the objects of any.
    fn shows(&self, namespace: &str) -> bool {
        namespace.is_empty() || self.namespace.as_ref().is_none_or(|only| only == namespace)
    }

    pub fn members(&self) -> Vec<Value> {
        let shown = |MemberCluster { metadata, spec, status }: &MemberCluster| {
            let mut status = status.clone();
            status.iter_mut().flat_map(|it| &mut it.strays).for_each(|strays| strays.objects.clear());
            json!({"name": metadata.name, "labels": metadata.labels, "spec": spec, "status": status})
        };
        match &self.feed {
            Feed::Watches(watches) => watches.members.entries().iter().map(|(_, it)| shown(it)).collect(),
            Feed::Team(records) => records.lock().members.iter().map(shown).collect(),
        }
    }

    pub fn rows(&self) -> Vec<Arc<Row>> {
        match &self.feed {
            Feed::Watches(watches) => {
                let is_shown =
                    |row: &Arc<Row>| self.namespace.is_none() || row.resource.key().home() == self.namespace.as_deref();
                watches.rows.entries().into_iter().map(|(_, row)| row).filter(is_shown).collect()
            }
            Feed::Team(records) => records.lock().propagations.iter().map(|it| Arc::new(it.clone().into())).collect(),
        }
    }

    pub fn rollouts(&self) -> Vec<RolloutSpec> {
        match &self.feed {
            Feed::Watches(watches) => {
                let all = watches.rollouts.entries().into_iter().map(|(_, it)| it.spec.clone());
                all.filter(|it| self.shows(&it.placement.namespace)).collect()
            }
            Feed::Team(records) => records.lock().rollouts.clone(),
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        match &self.feed {
            Feed::Watches(watches) => {
                let all = watches.problems.iter().flat_map(|it| it.entries()).map(|(_, it)| Problem::clone(&it));
                all.filter(|it| self.shows(&it.placement.namespace)).collect()
            }
            Feed::Team(records) => records.lock().problems.clone(),
        }
    }

    pub async fn propagation(&self, caller: &Caller, name: &str) -> Result<Option<Propagation>> {
        let Feed::Team(records) = &self.feed else { return caller.host.get("", name).await };
        Ok(records.lock().propagations.iter().find(|it| it.metadata.name.as_deref() == Some(name)).cloned())
    }

    /// Waits until there is another version than `seen`, or for long enough, and returns the present one.
    pub async fn news(&self, seen: Option<u64>) -> u64 {
        timeout(LONGEST_WAIT, self.version.subscribe().wait_for(|version| Some(*version) != seen)).await.ok();
        *self.version.borrow()
    }

    /// Why what it holds may be out of date.
    pub fn unsynced_reason(&self) -> Option<Arc<str>> {
        self.statuses().iter().find_map(|it| it.unsynced_reason())
    }

    /// Reads muster's Lease, or a team's records, again and again. It never returns.
    pub async fn follow(&self, caller: &Caller) {
        loop {
            let (now, pause) = match &self.feed {
                Feed::Watches(_) => {
                    let liveness = Liveness::read(&caller.host.client, &caller.settings.members.namespace).await;
                    let failing = self.statuses().into_iter().filter(|it| *it != CacheStatus::Listing);
                    let failure = failing.into_iter().find_map(|it| it.unsynced_reason());
                    (self.freshness.borrow().after(liveness, failure), FRESHNESS_PERIOD)
                }
                Feed::Team(records) => {
                    let failure = caller.ask_again(&Overview).await.map(|newer| *records.lock() = newer).err();
                    self.version.send_modify(|it| *it += 1);
                    let pause = if failure.is_some() { FRESHNESS_PERIOD } else { REQUEST_PAUSE };
                    (self.freshness.borrow().after_request(failure.map(|error| format!("{error:#}"))), pause)
                }
            };
            let before = self.freshness.send_replace(now.clone());
            if (now.problem, now.is_running) != (before.problem, before.is_running) {
                self.version.send_modify(|it| *it += 1);
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn statuses(&self) -> Vec<CacheStatus> {
        let Feed::Watches(Watches { members, rows, rollouts, problems }) = &self.feed else { return Vec::new() };
        [members.status(), rows.status(), rollouts.status()]
            .into_iter()
            .chain(problems.iter().map(|it| it.status()))
            .collect()
    }
}
