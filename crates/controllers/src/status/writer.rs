//! What the writers of each kind of status share.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use muster_api::{MemberName, Propagation};
use muster_client::{Patch, RequestError};
use muster_index::WatchManager;
use muster_runtime::informer::{CacheStatus, Informer, Name};
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

use super::queue::StatusQueue;
use crate::{context::Context, reports::object::Report};

/// How soon a status that waits for every object to be planned is tried again.
pub const UNSETTLED_RETRY: Duration = Duration::from_millis(300);
/// The longest that [`StatusWriter::is_catching_up`] holds a status back.
const STARTUP: Duration = Duration::from_secs(30);

pub struct StatusWriter {
    pub context: Arc<Context>,
    pub watches: Arc<WatchManager>,
    pub queue: Arc<StatusQueue>,
    pub started: Instant,
}

#[derive(Debug)]
pub enum StatusOutcome {
    Written,
    Unchanged,
    Waits(Duration),
}

impl StatusWriter {
    /// Whether every object has been planned from lists that are whole, the given member's included.
    pub fn is_settled(&self, member: Option<&MemberName>) -> bool {
        let (index, reports) = (self.watches.index(), &self.context.reports);
        let is_listing = index.kinds().iter().any(|kind| {
            let copies = member.and_then(|member| kind.copies(member));
            kind.is_listing() || copies.is_some_and(|cache| cache.status() == CacheStatus::Listing)
        });
        let can_plan = index.all_statuses().all(|(_, status)| status == CacheStatus::Synced);
        can_plan && index.discovery().is_ok() && !is_listing && reports.is_idle()
    }

    /// Whether muster has just started, and some object with a Propagation has no report yet, or one that `is_partial`.
    /// A sum of the reports would then replace a right status with a wrong one for a moment. [`Self::is_settled`] cannot
    /// tell: sync's queues are also empty just as a list ends, and while an object waits to be retried.
    pub fn is_catching_up(&self, is_partial: impl Fn(&Report) -> bool) -> bool {
        let is_unplanned =
            |it: Arc<Propagation>| self.context.reports.get(&it.spec.resource.key()).is_none_or(|it| is_partial(&it));
        self.started.elapsed() < STARTUP && self.watches.index().propagations.all().any(is_unplanned)
    }

    /// Replaces the status of the object at `path`, provided that this field of its metadata has this value.
    pub async fn replace(
        &self,
        path: &str,
        (field, value): (&str, &str),
        status: &impl Serialize,
    ) -> Result<Bytes, RequestError> {
        let patch = json!([
            {"op": "test", "path": format!("/metadata/{field}"), "value": value},
            {"op": "add", "path": "/status", "value": status},
        ])
        .to_string();
        self.context.host.patch(&format!("{path}/status"), Patch::Json, patch.into()).await
    }

    /// Replaces the status of an object of muster's own kinds, and puts the reply in the cache that holds it.
    pub async fn replace_own<T>(
        &self,
        caches: &[Informer<T>; 2],
        name: Name,
        uid: &str,
        status: &impl Serialize,
    ) -> Result<StatusOutcome, RequestError> {
        let cache = &caches[usize::from(name.namespace.is_empty())];
        let Some(resource) = cache.resource() else { return Ok(StatusOutcome::Unchanged) };
        cache.wrote(&self.replace(&resource.object(&name.namespace, &name.name), ("uid", uid), status).await?);
        Ok(StatusOutcome::Written)
    }
}
