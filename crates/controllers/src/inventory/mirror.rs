//! Passes one kind in one member on to the queue, and keeps none of it.

use std::sync::Arc;

use muster_client::resource::ApiResource;
use muster_inventory::{Change, Feed, FeedState, Served};
use muster_runtime::informer::{CacheStatus, Head, Name, Sink};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::queue::Queue;

/// One member's leave to list. It takes one of the fleet's turns at most, so a slow member leaves the rest to others.
#[derive(Clone)]
pub struct ListPermits {
    member: Arc<Semaphore>,
    clients: Arc<Semaphore>,
}

impl ListPermits {
    pub fn new(clients: Arc<Semaphore>) -> Self {
        Self { member: Arc::new(Semaphore::new(1)), clients }
    }
}

pub struct Mirror {
    feed: Arc<Feed>,
    queue: Queue,
    turns: ListPermits,
    status: Mutex<CacheStatus>,
    /// As the member served the kind at the last list.
    api_version: Mutex<Arc<str>>,
}

impl Mirror {
    pub fn new(feed: Arc<Feed>, queue: Queue, turns: ListPermits) -> Self {
        Self { feed, queue, turns, status: Mutex::new(CacheStatus::Listing), api_version: Mutex::new("".into()) }
    }
}

impl Sink for Mirror {
    type Listing = [Option<OwnedSemaphorePermit>; 2];

    fn status(&self) -> CacheStatus {
        self.status.lock().clone()
    }

    async fn set_status(&self, status: CacheStatus) {
        if std::mem::replace(&mut *self.status.lock(), status.clone()) == status {
            return;
        }
        let Feed { member, kind } = &*self.feed;
        let state = match status {
            CacheStatus::Listing => FeedState::Listing,
            CacheStatus::Synced => FeedState::Synced,
            CacheStatus::NotServed => {
                tracing::info!(%member, %kind, "the inventory finds no such kind");
                FeedState::NotServed
            }
            CacheStatus::Failing { reason, refused } => {
                // A member that cannot be reached is reported once, by its probe.
                if refused {
                    tracing::warn!(%member, %kind, "the inventory is stale: {reason}");
                }
                FeedState::Failing(reason)
            }
        };
        self.queue.push(Change::State(self.feed.clone(), state)).await;
    }

    async fn begin_list(&self, resource: Arc<ApiResource>) -> Self::Listing {
        let ListPermits { member, clients } = self.turns.clone();
        let turns = [member.acquire_owned().await.ok(), clients.acquire_owned().await.ok()];
        *self.api_version.lock() = resource.api_version().into();
        let ApiResource { plural, short_names, namespaced, .. } = Arc::unwrap_or_clone(resource);
        self.queue.push(Change::BeginList(self.feed.clone(), Served { plural, short_names, namespaced })).await;
        turns
    }

    async fn list_item(&self, _: &mut Self::Listing, head: Head, json: &[u8]) {
        self.observed(head, json).await;
    }

    async fn finish_list(&self, _: Self::Listing, _: &str, _: Option<Arc<str>>) {
        self.queue.push(Change::EndList(self.feed.clone())).await;
    }

    async fn observed(&self, head: Head, json: &[u8]) {
        let (Name { namespace, name }, api_version) = (head.name, self.api_version.lock().clone());
        self.queue.push(Change::Put { feed: self.feed.clone(), api_version, namespace, name, json: json.into() }).await;
    }

    async fn vanished(&self, head: Head) {
        let Name { namespace, name } = head.name;
        self.queue.push(Change::Delete { feed: self.feed.clone(), namespace, name }).await;
    }
}
