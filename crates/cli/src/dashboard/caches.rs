//! muster's objects in the host, kept current by watches.

use std::{sync::Arc, time::Duration};

use muster_api::{ClusterPlacement, MemberCluster, Placement, PlacementRollout, Propagation};
use muster_client::{Client, resource::ApiResource};
use muster_runtime::informer::{CacheStatus, Informer, Reader, Reading, Source, typed};
use serde::Deserialize;
use tokio::{sync::watch, time::timeout};

use super::{freshness::Freshness, grid::Row, problems::Problem};
use crate::liveness::Liveness;

/// How long a request for news may stay open.
const LONGEST_WAIT: Duration = Duration::from_secs(25);
const FRESHNESS_PERIOD: Duration = Duration::from_secs(2);

pub struct HostCaches {
    pub members: Informer<MemberCluster>,
    pub rows: Informer<Row>,
    pub rollouts: Informer<PlacementRollout>,
    /// Of Placements, and of ClusterPlacements.
    pub problems: [Informer<Problem>; 2],
    pub freshness: watch::Sender<Freshness>,
    version: watch::Sender<u64>,
}

impl HostCaches {
    pub fn watch(host: &Client) -> Self {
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
        Self {
            problems: [ApiResource::of::<Placement>(), ApiResource::of::<ClusterPlacement>()]
                .map(|resource| follow(host, resource, problems.clone(), &version)),
            freshness: watch::Sender::default(),
            members: follow(host, ApiResource::of::<MemberCluster>(), typed(), &version),
            rows: follow(host, ApiResource::of::<Propagation>(), rows, &version),
            rollouts: follow(host, ApiResource::of::<PlacementRollout>(), typed(), &version),
            version,
        }
    }

    /// Waits until there is another version than `seen`, or for long enough, and returns the present one.
    pub async fn news(&self, seen: Option<u64>) -> u64 {
        timeout(LONGEST_WAIT, self.version.subscribe().wait_for(|version| Some(*version) != seen)).await.ok();
        *self.version.borrow()
    }

    /// Why what it holds may be out of date.
    pub fn unsynced_reason(&self) -> Option<Arc<str>> {
        self.statuses().find_map(|it| it.unsynced_reason())
    }

    /// Reads muster's Lease again and again, and never returns.
    pub async fn follow_freshness(&self, host: &Client, namespace: &str) {
        loop {
            let liveness = Liveness::read(host, namespace).await;
            let failure = self.statuses().filter(|it| *it != CacheStatus::Listing).find_map(|it| it.unsynced_reason());
            let now = self.freshness.borrow().after(liveness, failure);
            let before = self.freshness.send_replace(now.clone());
            if (now.problem, now.is_running) != (before.problem, before.is_running) {
                self.version.send_modify(|it| *it += 1);
            }
            tokio::time::sleep(FRESHNESS_PERIOD).await;
        }
    }

    fn statuses(&self) -> impl Iterator<Item = CacheStatus> {
        let placements = self.problems.iter().map(|it| it.status());
        [self.members.status(), self.rows.status(), self.rollouts.status()].into_iter().chain(placements)
    }
}
