//! muster's objects in the host, kept current by watches.

use std::{sync::Arc, time::Duration};

use muster_api::{MemberCluster, PlacementRollout, Propagation};
use muster_runtime::{
    client::Client,
    informer::{Informer, Reader, Reading, Source, typed},
    resource::ApiResource,
};
use serde::Deserialize;
use tokio::{sync::watch, time::timeout};

use super::grid::Row;

/// How long a request for news may stay open.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

pub struct Fleet {
    pub members: Informer<MemberCluster>,
    pub rows: Informer<Row>,
    pub rollouts: Informer<PlacementRollout>,
    version: watch::Sender<u64>,
}

impl Fleet {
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
        Self {
            members: follow(host, ApiResource::of::<MemberCluster>(), typed(), &version),
            rows: follow(host, ApiResource::of::<Propagation>(), rows, &version),
            rollouts: follow(host, ApiResource::of::<PlacementRollout>(), typed(), &version),
            version,
        }
    }

    /// Waits until there is another version than `seen`, or for long enough, and returns the present one.
    pub async fn news(&self, seen: u64) -> u64 {
        timeout(LONGEST_WAIT, self.version.subscribe().wait_for(|version| *version != seen)).await.ok();
        *self.version.borrow()
    }

    /// Why what it holds may be out of date.
    pub fn doubt(&self) -> Option<Arc<str>> {
        [self.members.standing(), self.rows.standing(), self.rollouts.standing()].iter().find_map(|it| it.doubt())
    }
}
