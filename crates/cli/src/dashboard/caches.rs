//! muster's objects in the host, kept current by watches.

use std::{sync::Arc, time::Duration};

use muster_api::{ClusterPlacement, MemberCluster, Placement, PlacementRollout, Propagation};
use muster_client::{Client, resource::ApiResource};
use muster_runtime::informer::{CacheStatus, Informer, Reader, Reading, Source, typed};
use serde::Deserialize;
use tokio::{sync::watch, time::timeout};

use super::{freshness::Freshness, grid::Row, problems::Problem};

/// How long a request for news may stay open.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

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
            Informer::start(
                host.clone(),
                Source::known(resource),
                reader,
                Box::new(move |_| version.send_modify(|it| *it += 1)),
            )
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

    /// Never returns.
    pub async fn follow_freshness(&self, host: &Client, namespace: &str) {
        let failure = || self.statuses().filter(|it| *it != CacheStatus::Listing).find_map(|it| it.unsynced_reason());
        Freshness::follow(&self.freshness, host, namespace, failure, || self.version.send_modify(|it| *it += 1)).await;
    }

    fn statuses(&self) -> impl Iterator<Item = CacheStatus> {
        let placements = self.problems.iter().map(|it| it.status());
        [self.members.status(), self.rows.status(), self.rollouts.status()].into_iter().chain(placements)
    }
}
