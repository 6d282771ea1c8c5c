//! The Lease, and where it is kept.

use std::{sync::Arc, time::Duration};

use muster_client::{Client, RequestError, decode, resource::ApiResource, text::printable};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::informer::{CacheStatus, Event, Informer, Reading, Source};

/// As long as an answer can be of use. Giving up sooner would only have a slow host start again.
const DEADLINE: Duration = super::LEAVE;
const LONGEST_HOLDER: usize = 300;

/// A Lease as the server has it, so that what others put on it is kept. The default is one that does not exist yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lease(pub(super) Value);

impl Lease {
    /// Empty if it has none.
    pub(super) fn holder(&self) -> String {
        printable(self.0["spec"]["holderIdentity"].as_str().unwrap_or_default(), LONGEST_HOLDER)
    }

    pub(super) fn term(&self) -> Option<Duration> {
        let seconds = u32::try_from(self.0["spec"]["leaseDurationSeconds"].as_u64()?).ok()?;
        Some(Duration::from_secs(seconds.into()))
    }

    pub(super) fn exists(&self) -> bool {
        self.0["metadata"]["resourceVersion"].is_string()
    }

    pub(super) fn held_by(mut self, identity: &str, term: Duration) -> Self {
        let now = format!("{:.6}", jiff::Timestamp::now());
        if self.holder() != identity {
            let before = self.0["spec"]["leaseTransitions"].as_u64().unwrap_or_default();
            self.0["spec"]["leaseTransitions"] = (before + u64::from(self.exists())).min(i32::MAX as u64).into();
            self.0["spec"]["acquireTime"] = now.as_str().into();
        }
        let spec = &mut self.0["spec"];
        spec["holderIdentity"] = identity.into();
        spec["leaseDurationSeconds"] = term.as_secs().into();
        spec["renewTime"] = now.into();
        self
    }

    pub(super) fn vacated(mut self) -> Self {
        self.0["spec"]["holderIdentity"] = "".into();
        self
    }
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

fn leases() -> ApiResource {
    ApiResource::new("coordination.k8s.io/v1", "Lease", "leases", true)
}

impl HostLease {
    /// Fires `changed` on any change of the Lease, until the result is dropped.
    pub fn watch(&self, changed: Arc<Notify>) -> Informer<()> {
        let source = Source::known(leases()).in_namespace(&self.namespace).metadata_only();
        let source = source.fields(&format!("metadata.name={}", self.name));
        let handler = move |event| match event {
            Event::Status(CacheStatus::Failing { reason, refused: true }) => {
                tracing::warn!("cannot watch the Lease, so a takeover may be two seconds late: {reason}");
            }
            _ => changed.notify_one(),
        };
        Informer::start(self.client.clone(), source, Arc::new(|_| Reading::Keep(())), Box::new(handler))
    }

    async fn create(&self, client: &Client, mut lease: Value) -> Result<bytes::Bytes, RequestError> {
        lease["metadata"] = json!({"name": self.name});
        let (path, body) = (leases().collection(&self.namespace), lease.to_string());
        match client.create(&path, body.clone().into()).await {
            Err(error) if self.creates_namespace && error.is_absent(&self.namespace) => {}
            created => return created,
        }
        let namespace = json!({"metadata": {"name": self.namespace}}).to_string();
        client.create(&ApiResource::namespaces().collection(""), namespace.into()).await?;
        client.create(&path, body.into()).await
    }
}

impl LeaseStore for HostLease {
    async fn read(&self) -> Result<Option<Lease>, RequestError> {
        let found = self.client.with_deadline(DEADLINE).find(&leases().object(&self.namespace, self.name)).await?;
        found.map(|body| parse(&body)).transpose()
    }

    async fn swap(&self, lease: Lease) -> Result<Lease, RequestError> {
        let client = self.client.with_deadline(DEADLINE);
        parse(&match lease.exists() {
            true => client.replace(&leases().object(&self.namespace, self.name), lease.0.to_string().into()).await?,
            false => self.create(&client, lease.0).await?,
        })
    }
}

fn parse(body: &[u8]) -> Result<Lease, RequestError> {
    let lease = Lease(decode(body)?);
    let is_lease = lease.exists() && matches!(lease.0["spec"], Value::Object(_) | Value::Null);
    is_lease.then_some(lease).ok_or_else(|| RequestError::Decode("it is not a Lease".into()))
}
