//! Where the list-and-watch loop puts what it reads.

use std::sync::Arc;

use muster_client::resource::ApiResource;

use super::store::{CacheStatus, Head, Listing, Name, Store};

/// Takes the objects of one kind in one cluster, as JSON. Calls come one at a time, and nothing more is read from the
/// cluster while one waits.
pub trait Sink: Send + Sync {
    /// A list in progress. It is dropped unfinished if the list fails.
    type Listing: Send;

    /// The last that [`Self::set_status`] was given, or else [`CacheStatus::Listing`].
    fn status(&self) -> CacheStatus;

    fn set_status(&self, status: CacheStatus) -> impl Future<Output = ()> + Send;

    fn begin_list(&self, resource: Arc<ApiResource>) -> impl Future<Output = Self::Listing> + Send;

    fn list_item(&self, listing: &mut Self::Listing, head: Head, json: &[u8]) -> impl Future<Output = ()> + Send;

    /// The list is whole: what it did not hold is gone. `definition` is the UID of the kind's CRD, if that is checked.
    fn finish_list(
        &self,
        listing: Self::Listing,
        resource_version: &str,
        definition: Option<Arc<str>>,
    ) -> impl Future<Output = ()> + Send;

    /// An ADDED or MODIFIED event.
    fn observed(&self, head: Head, json: &[u8]) -> impl Future<Output = ()> + Send;

    /// A DELETED event.
    fn vanished(&self, head: Head) -> impl Future<Output = ()> + Send;

    /// What the last list ended with. Only a source that checks definitions needs it.
    fn definition(&self) -> Option<Arc<str>> {
        None
    }

    /// Whether a deletion of this name may be news, and so be worth checking the definition for.
    fn holds(&self, _name: &Name) -> bool {
        true
    }
}

impl<T: Send + Sync> Sink for Store<T> {
    type Listing = Listing<T>;

    fn status(&self) -> CacheStatus {
        Store::status(self)
    }

    async fn set_status(&self, status: CacheStatus) {
        Store::set_status(self, status);
    }

    async fn begin_list(&self, resource: Arc<ApiResource>) -> Listing<T> {
        Store::begin_list(self, resource)
    }

    async fn list_item(&self, listing: &mut Listing<T>, head: Head, json: &[u8]) {
        Store::list_item(self, listing, head, json);
    }

    async fn finish_list(&self, listing: Listing<T>, resource_version: &str, definition: Option<Arc<str>>) {
        Store::finish_list(self, listing, resource_version, definition);
    }

    async fn observed(&self, head: Head, json: &[u8]) {
        Store::observed(self, head, json);
    }

    async fn vanished(&self, head: Head) {
        Store::vanished(self, head);
    }

    fn definition(&self) -> Option<Arc<str>> {
        Store::definition(self)
    }

    fn holds(&self, name: &Name) -> bool {
        Store::holds(self, name)
    }
}
