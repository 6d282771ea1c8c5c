//! The Lease, and where it is kept.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Namespace};
use muster_client::{Client, RequestError, decode, pages::named, resource::ApiResource, text::printable};
use serde_json::json;
use tokio::sync::Notify;

use crate::informer::{CacheStatus, Event, Informer, Reading, Source};

/// How long after a renewal was sent the leader may begin writes. It is also the deadline of each request for the
/// Lease: a later answer is of no use, and giving up sooner would only make a slow host start again.
pub(super) const WRITE_WINDOW: Duration = Duration::from_secs(10);
const LONGEST_HOLDER: usize = 300;

/// Empty if nobody holds the Lease.
pub(super) fn holder(lease: &Lease) -> String {
    printable(lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default(), LONGEST_HOLDER)
}

pub(super) fn duration(lease: &Lease) -> Option<Duration> {
    Some(Duration::from_secs(lease.spec.as_ref()?.lease_duration_seconds?.try_into().ok()?))
}

/// Whether the Lease was read from the server, as opposed to one that is yet to be created.
fn is_stored(lease: &Lease) -> bool {
    lease.metadata.resource_version.is_some()
}

/// Acquires or renews the Lease. Its labels, and whatever else others have put on it, are kept.
pub(super) fn held_by(mut lease: Lease, identity: &str, duration: Duration) -> Lease {
    let (now, changes_hands, is_stored) = (jiff::Timestamp::now(), holder(&lease) != identity, is_stored(&lease));
    let spec = lease.spec.get_or_insert_default();
    if changes_hands {
        spec.lease_transitions = Some(spec.lease_transitions.unwrap_or_default().saturating_add(is_stored.into()));
        spec.acquire_time = Some(now.into());
    }
    spec.holder_identity = Some(identity.into());
    spec.lease_duration_seconds = Some(duration.as_secs().try_into().unwrap_or(i32::MAX));
    spec.renew_time = Some(now.into());
    lease
}

pub(super) fn vacated(mut lease: Lease) -> Lease {
    lease.spec.get_or_insert_default().holder_identity = Some(String::new());
    lease
}

/// Keeps one Lease.
pub trait LeaseStore {
    /// The Lease as it is now, never from a cache.
    fn read(&self) -> impl Future<Output = Result<Option<Lease>, RequestError>>;

    /// Stores `lease` and returns it as stored. It fails with a 409 unless the Lease is still as it was read, or absent.
    fn swap(&self, lease: Lease) -> impl Future<Output = Result<Lease, RequestError>>;
}

/// A Lease in the host.
pub struct HostLease {
    /// It must not be behind the fence.
    pub client: Client,
    pub namespace: String,
    pub name: &'static str,
    /// Whether to create a missing namespace.
    pub creates_namespace: bool,
}

impl HostLease {
    /// Fires `changed` on any change of the Lease, until the result is dropped.
    pub fn watch(&self, changed: Arc<Notify>) -> Informer<()> {
        let source = Source::known(ApiResource::of::<Lease>()).in_namespace(&self.namespace).metadata_only();
        let source = source.fields(&named(self.name));
        let handler = move |event| match event {
            Event::Status(CacheStatus::Failing { reason, refused: true }) => {
                tracing::warn!("cannot watch the Lease, so a takeover may be two seconds late: {reason}");
            }
            _ => changed.notify_one(),
        };
        Informer::start(self.client.clone(), source, Arc::new(|_| Reading::Keep(())), Box::new(handler))
    }

    fn path(&self) -> String {
        ApiResource::of::<Lease>().object(&self.namespace, self.name)
    }

    async fn create(&self, client: &Client, mut lease: Lease) -> Result<Bytes, RequestError> {
        lease.metadata.name = Some(self.name.into());
        let (path, body) = (ApiResource::of::<Lease>().collection(&self.namespace), json!(lease).to_string());
        match client.create(&path, body.clone().into()).await {
            Err(error) if self.creates_namespace && error.is_absent(&self.namespace) => {}
            created => return created,
        }
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(self.namespace.clone());
        client.create(&ApiResource::namespaces().collection(""), json!(namespace).to_string().into()).await?;
        client.create(&path, body.into()).await
    }
}

impl LeaseStore for HostLease {
    async fn read(&self) -> Result<Option<Lease>, RequestError> {
        self.client.with_deadline(WRITE_WINDOW).find(&self.path()).await?.map(|body| parse(&body)).transpose()
    }

    async fn swap(&self, lease: Lease) -> Result<Lease, RequestError> {
        let client = self.client.with_deadline(WRITE_WINDOW);
        parse(&match is_stored(&lease) {
            true => client.replace(&self.path(), json!(lease).to_string().into()).await?,
            false => self.create(&client, lease).await?,
        })
    }
}

fn parse(body: &[u8]) -> Result<Lease, RequestError> {
    Some(decode(body)?).filter(is_stored).ok_or_else(|| RequestError::Decode("it is not a Lease".into()))
}
