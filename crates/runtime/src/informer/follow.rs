//! The loop behind an informer: find the kind, list it, watch it, and after a failure resume the watch or list again.

use std::{convert::Infallible, ops::Range, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use muster_client::{
    ApiStatus, Behind, Client, JSON, Lines, MAX_REPLY, RequestError,
    discovery::{self, Discovery, Served},
    intake::Intake,
    page_size::PageSize,
    pages::{METADATA_LIST, Page, with_query},
    resource::{ApiResource, split_api_version},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    definition::{self, CrdIdentity},
    sink::{CacheStatus, Head, Sink},
    source::{KindRef, Source},
};
use crate::{backoff::delays, turnstile::Turn};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// A watch that lasted this long was a success, so the next failure is retried quickly.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
const MAX_PAUSE_AFTER_ENDLESS_LIST: Duration = Duration::from_secs(30);
/// Each watch asks for a random lifetime in this range, so that they do not all end together.
const WATCH_SECONDS: Range<u64> = 300..600;
/// How long after that lifetime muster closes a watch that the server has left open.
const WATCH_GRACE: Duration = Duration::from_secs(30);
/// Keeps a server that closes every watch at once from causing a busy loop.
const MIN_WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A watch that has been broken for longer is not resumed. The cluster may have been restored from a backup meanwhile.
const RESUME_WITHIN: Duration = Duration::from_secs(120);
/// The lifetime of the watch that replays what a broken one has missed. Nothing else marks the end of that.
const CATCH_UP_SECONDS: u64 = 1;

/// Why a list and its watch ended.
enum Interruption {
    /// The watch's version is too old, or it has brought more than a list may. This is no failure.
    Expired,
    /// The list did not end.
    Endless(RequestError),
    NotServed,
    Request(RequestError),
    /// What came is no answer, such as a gateway's page or half an event.
    Unreadable(String),
    Panicked,
}

impl From<RequestError> for Interruption {
    fn from(error: RequestError) -> Self {
        match error.code() {
            Some(410) => Self::Expired,
            _ => Self::Request(error),
        }
    }
}

/// How far a list and the watches after it have got.
struct Position {
    definition: CrdIdentity,
    version: String,
    /// Events count against the limit too, or a server could fill the sink without end. Past it, a new list follows.
    intake: Intake,
    broken_since: Option<Instant>,
}

struct Reflector<S> {
    client: Client,
    source: Source,
    sink: Arc<S>,
    /// The last good answer from discovery. It is used until the cluster answers 404 for it.
    resource: Option<Arc<ApiResource>>,
}

/// Keeps `sink` up to date until the future is dropped. Any failure, a panic included, is retried with backoff.
pub async fn follow<S: Sink>(client: Client, source: Source, sink: Arc<S>) {
    let mut reflector = Reflector { client, source, sink, resource: None };
    let (mut retries, mut position) = (delays(FIRST_RETRY, SLOWEST_RETRY), None);
    loop {
        let started = Instant::now();
        let mut behind = reflector.client.oversight().catch_up.enlist();
        let ended = AssertUnwindSafe(reflector.list_and_watch(&mut position, &mut behind)).catch_unwind().await;
        let Err(cause) = ended.unwrap_or(Err(Interruption::Panicked));
        let is_transient = matches!(&cause, Interruption::Request(error) if error.is_transient());
        position
            .take_if(|at| !is_transient || at.broken_since.get_or_insert_with(Instant::now).elapsed() > RESUME_WITHIN);
        if reflector.sink.status() == CacheStatus::Synced && started.elapsed() > HEALTHY_AFTER {
            retries = delays(FIRST_RETRY, SLOWEST_RETRY);
        }
        let mut delay = retries.next_delay();
        let status = match cause {
            Interruption::Expired => CacheStatus::Listing,
            Interruption::NotServed => CacheStatus::NotServed,
            Interruption::Unreadable(reason) => CacheStatus::Failing { reason: reason.into(), refused: false },
            Interruption::Panicked => {
                CacheStatus::Failing { reason: "reading an object panicked".into(), refused: true }
            }
            Interruption::Endless(error) => {
                // Reading it again at once would keep a core busy for as long as the server likes.
                delay = delay.max(started.elapsed().min(MAX_PAUSE_AFTER_ENDLESS_LIST));
                CacheStatus::Failing { reason: error.to_string().into(), refused: true }
            }
            Interruption::Request(error) => {
                delay = delay.max(error.retry_after().unwrap_or_default());
                reflector.resource.take_if(|_| error.code() == Some(404));
                let refused = !is_transient && error.code().is_some_and(|code| code < 500);
                CacheStatus::Failing { reason: error.to_string().into(), refused }
            }
        };
        reflector.sink.set_status(status).await;
        drop(behind);
        sleep(delay).await;
    }
}

impl<S: Sink> Reflector<S> {
    async fn list_and_watch(
        &mut self,
        position: &mut Option<Position>,
        behind: &mut Option<Behind>,
    ) -> Result<Infallible, Interruption> {
        let lists = self.source.lists.clone();
        let mut turn = lists.turn().await;
        let resource = turn.request(Box::pin(self.locate())).await?;
        let definition = turn.request(Box::pin(self.definition(&resource))).await?;
        let at = match position {
            Some(at)
                if at.definition == definition
                    && turn.request(Box::pin(self.has_reached(&resource, &at.version))).await? =>
            {
                drop(turn);
                self.watch(&resource, at, CATCH_UP_SECONDS, async {}).await?;
                at.broken_since = None;
                at
            }
            _ => {
                *position = None;
                let version = self.list(&resource, &definition, turn).await?;
                position.insert(Position {
                    definition,
                    version,
                    intake: Intake::new(self.source.most),
                    broken_since: None,
                })
            }
        };
        if let Some(watch) = behind.as_ref() {
            tokio::select! {
                ended = self.keep_watching(&resource, at) => return ended,
                () = watch.asked() => {}
            }
            self.watch(&resource, at, CATCH_UP_SECONDS, async {}).await?;
        }
        *behind = None;
        self.keep_watching(&resource, at).await
    }

    async fn keep_watching(&self, resource: &ApiResource, at: &mut Position) -> Result<Infallible, Interruption> {
        loop {
            let opened = Instant::now();
            self.watch(resource, at, fastrand::u64(WATCH_SECONDS), self.sink.set_status(CacheStatus::Synced)).await?;
            sleep_until(opened + MIN_WATCH_INTERVAL).await;
        }
    }

    /// A cluster that was restored is behind the versions that it gave out, and would keep a watch from there silent.
    async fn has_reached(&self, resource: &ApiResource, version: &str) -> Result<bool, Interruption> {
        let body = self.client.get_page(&self.path(resource, &[("limit", "1")]), METADATA_LIST, MAX_REPLY).await?;
        let page: Page<&RawValue> = serde_json::from_slice(&body).map_err(|_| malformed("list"))?;
        let latest = page.metadata.resource_version.and_then(|latest| latest.parse::<u64>().ok());
        Ok(latest.zip(version.parse().ok()).is_some_and(|(latest, version)| latest >= version))
    }

    async fn locate(&mut self) -> Result<Arc<ApiResource>, Interruption> {
        let (api_version, kind) = match (&self.resource, &self.source.kind) {
            (Some(resource), _) | (_, KindRef::Known(resource)) => return Ok(resource.clone()),
            (None, KindRef::Named { api_version, kind }) => (api_version, kind),
        };
        let mut served = discovery::resolve(&self.client, api_version, kind).await;
        // Objects written in this version may still be there under another. Looking once is enough.
        if matches!(served, Served::No) && self.sink.status() != CacheStatus::NotServed {
            served = Discovery::fetch(&self.client).await?.preferred(split_api_version(api_version).0, kind);
        }
        match served {
            Served::Yes(resource) => Ok(self.resource.insert(resource).clone()),
            Served::No => Err(Interruption::NotServed),
            Served::Unknown(reason) => self.source.likely.clone().ok_or(Interruption::Unreadable(reason)),
        }
    }

    async fn definition(&self, resource: &ApiResource) -> Result<CrdIdentity, Interruption> {
        if !self.source.checks_definition {
            return Ok(CrdIdentity::None);
        }
        match definition::read(&self.client, resource).await? {
            CrdIdentity::Terminating => Err(Interruption::NotServed),
            // A deleted CRD's path can answer with an empty list for a moment longer.
            CrdIdentity::None if self.sink.definition().is_some() => Err(Interruption::NotServed),
            definition => Ok(definition),
        }
    }

    async fn confirm(&self, resource: &ApiResource, listed_under: &CrdIdentity) -> Result<(), Interruption> {
        if self.definition(resource).await? == *listed_under { Ok(()) } else { Err(Interruption::Expired) }
    }

    fn path(&self, resource: &ApiResource, parameters: &[(&str, &str)]) -> String {
        let selectors =
            [("labelSelector", &*self.source.label_selector), ("fieldSelector", &*self.source.field_selector)];
        with_query(&resource.collection(&self.source.namespace), selectors.iter().chain(parameters).copied())
    }

    /// Fills the sink, and returns the version to watch from.
    async fn list(
        &self,
        resource: &Arc<ApiResource>,
        definition: &CrdIdentity,
        mut turn: Turn<'_>,
    ) -> Result<String, Interruption> {
        let accept = if self.source.metadata_only { METADATA_LIST } else { JSON };
        let mut listing = self.sink.begin_list(resource.clone()).await;
        let (mut token, mut size, mut intake) = (String::new(), PageSize::FIRST, Intake::new(self.source.most));
        loop {
            size = size.among(self.source.lists.under_way());
            let path = self.path(resource, &[("limit", &size.objects.to_string()), ("continue", &token)]);
            let page = turn.request(Box::pin(self.client.get_page(&path, accept, size.largest()))).await;
            let body = match (page, size.smaller()) {
                (Err(RequestError::TooLarge { limit }), Some(smaller)) => {
                    intake.take(0, limit).map_err(Interruption::Endless)?;
                    size = smaller;
                    continue;
                }
                (body, _) => body?,
            };
            let Page::<&RawValue> { metadata, items } = serde_json::from_slice(&body).map_err(|_| malformed("list"))?;
            let version = metadata.resource_version.ok_or_else(|| malformed("list"))?;
            intake.page(items.len(), body.len(), &metadata.r#continue).map_err(Interruption::Endless)?;
            size = size.after(items.len(), body.len());
            for item in items {
                let json = item.get().as_bytes();
                self.sink.list_item(&mut listing, Head::read(json).ok_or_else(|| malformed("list"))?, json).await;
                self.client.budget().check()?;
                tokio::task::consume_budget().await;
            }
            token = metadata.r#continue;
            if token.is_empty() {
                drop(turn);
                self.confirm(resource, definition).await?;
                let uid = if let CrdIdentity::Uid(uid) = definition { Some(uid.clone()) } else { None };
                self.sink.finish_list(listing, &version, uid).await;
                return Ok(version);
            }
        }
    }

    /// Follows one watch to its end.
    async fn watch(
        &self,
        resource: &ApiResource,
        at: &mut Position,
        seconds: u64,
        once_open: impl Future<Output = ()>,
    ) -> Result<(), Interruption> {
        let (end, lifetime) = (Instant::now() + Duration::from_secs(seconds) + WATCH_GRACE, seconds.to_string());
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &at.version),
            ("timeoutSeconds", &lifetime),
        ];
        let accept = if self.source.metadata_only { definition::METADATA } else { JSON };
        let lines = self.client.watch_as(&self.path(resource, &parameters), accept).await?;
        once_open.await;
        timeout_at(end, self.read_events(lines, resource, at)).await.unwrap_or(Ok(()))?;
        // The server also closes a watch when the kind's CRD changes or goes.
        self.confirm(resource, &at.definition).await
    }

    async fn read_events(
        &self,
        mut lines: Lines,
        resource: &ApiResource,
        at: &mut Position,
    ) -> Result<(), Interruption> {
        #[derive(Deserialize)]
        struct WatchEvent<'a> {
            r#type: Change,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "UPPERCASE")]
        enum Change {
            Added,
            Modified,
            Deleted,
            Bookmark,
            Error,
        }
        let Position { definition, version, intake, .. } = at;
        while let Some(line) = lines.next().await {
            let line = line?;
            intake.take(1, line.len()).map_err(|_| Interruption::Expired)?;
            let event: WatchEvent = serde_json::from_slice(&line).map_err(|_| malformed("watch event"))?;
            let json = event.object.get().as_bytes();
            if let Change::Error = event.r#type {
                self.client.budget().check_parsing(json, usize::MAX)?;
                let status: ApiStatus = serde_json::from_slice(json).map_err(|_| malformed("watch event"))?;
                return Err(RequestError::Api(status).into());
            }
            let head = Head::read(json).ok_or_else(|| malformed("watch event"))?;
            let reached = head.resource_version.clone();
            match event.r#type {
                Change::Added | Change::Modified => self.sink.observed(head, json).await,
                Change::Deleted => {
                    if *definition != CrdIdentity::None && self.sink.holds(&head.name) {
                        self.confirm(resource, definition).await?;
                    }
                    self.sink.vanished(head).await;
                }
                Change::Bookmark | Change::Error => {}
            }
            self.client.budget().check()?;
            *version = reached;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}

fn malformed(what: &str) -> Interruption {
    Interruption::Unreadable(format!("the server sent a malformed {what}"))
}
