//! The loop behind an informer: find the kind, list it, watch it, and start again after any failure.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use muster_client::{
    ApiStatus, Client, JSON, Lines, MAX_REPLY, RequestError,
    discovery::{self, Discovery, Served},
    intake::Intake,
    pages::{METADATA_LIST, Page, with_query},
    resource::{ApiResource, split_api_version},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{
    Kind, Source,
    definition::{self, Definition},
    sink::Sink,
    store::{CacheStatus, Head},
};
use crate::backoff::delays;

const PAGE: usize = 250;
/// The objects that the lists of one source ask for at a time, over all members. At a start they all come at once, and
/// full pages from a large fleet would take more memory than the caches do.
const ALL_PAGES: usize = 8_000;
const SMALLEST_SHARE: usize = 25;
/// By how much a page that is too large for one reply is made smaller.
const SHRINK: usize = 10;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(8);
/// A watch that lasted this long was a success, so the next failure is retried quickly.
const STEADY: Duration = Duration::from_secs(10);

enum Break {
    /// The watch's version is too old, or it has brought more than a list may. Nothing need be wrong.
    Expired,
    /// The list did not end.
    Endless(RequestError),
    NotServed,
    Request(RequestError),
    Other(String),
}

impl From<RequestError> for Break {
    fn from(error: RequestError) -> Self {
        match error.code() {
            Some(410) => Self::Expired,
            _ => Self::Request(error),
        }
    }
}

struct Follower<S> {
    client: Client,
    source: Source,
    sink: Arc<S>,
    /// The last good answer from discovery. It stands until the cluster answers 404 for it.
    resource: Option<Arc<ApiResource>>,
}

/// Keeps `sink` up to date until the future is dropped. Any failure, a panic included, is retried with backoff.
pub async fn follow<S: Sink>(client: Client, source: Source, sink: Arc<S>) {
    let mut follower = Follower { client, source, sink, resource: None };
    let mut retries = delays(FIRST_RETRY, SLOWEST_RETRY);
    loop {
        let started = Instant::now();
        let ended = AssertUnwindSafe(follower.follow()).catch_unwind().await;
        if follower.sink.status() == CacheStatus::Synced && started.elapsed() > STEADY {
            retries = delays(FIRST_RETRY, SLOWEST_RETRY);
        }
        let mut delay = retries.next_delay();
        let status = match ended.unwrap_or_else(|_| Break::Other("reading an object panicked".into())) {
            Break::Expired => CacheStatus::Listing,
            Break::NotServed => CacheStatus::NotServed,
            Break::Other(reason) => CacheStatus::Failing { reason: reason.into(), refused: true },
            Break::Endless(error) => {
                // Reading it again at once would keep a core busy for as long as the server likes.
                delay = delay.max(started.elapsed().min(Duration::from_secs(30)));
                CacheStatus::Failing { reason: error.to_string().into(), refused: true }
            }
            Break::Request(error) => {
                delay = delay.max(error.retry_after().unwrap_or_default());
                follower.resource.take_if(|_| error.code() == Some(404));
                CacheStatus::Failing { reason: error.to_string().into(), refused: error.code().is_some() }
            }
        };
        follower.sink.stand(status).await;
        sleep(delay).await;
    }
}

impl<S: Sink> Follower<S> {
    async fn follow(&mut self) -> Break {
        match self.list_and_watch().await {
            Ok(never) => match never {},
            Err(cause) => cause,
        }
    }

    async fn list_and_watch(&mut self) -> Result<std::convert::Infallible, Break> {
        let resource = self.locate().await?;
        let definition = self.definition(&resource).await?;
        let mut version = self.list(&resource, &definition).await?;
        // Only a list sweeps the sink, so one must come before events can have filled it without end.
        let mut intake = Intake::new(self.source.most);
        loop {
            let opened = Instant::now();
            let lifetime = fastrand::u64(300..600);
            let lines = self.open_watch(&resource, &version, lifetime).await?;
            self.sink.stand(CacheStatus::Synced).await;
            let events = self.read_events(lines, &resource, &definition, &mut version, &mut intake);
            // A server that overstays the lifetime that it was given just gets a new watch.
            timeout_at(opened + Duration::from_secs(lifetime + 30), events).await.unwrap_or(Ok(()))?;
            // The server also closes a watch when the kind's CRD changes or goes.
            self.confirm(&resource, &definition).await?;
            sleep_until(opened + Duration::from_secs(1)).await;
        }
    }

    async fn locate(&mut self) -> Result<Arc<ApiResource>, Break> {
        let (api_version, kind) = match (&self.resource, &self.source.kind) {
            (Some(resource), _) | (_, Kind::Known(resource)) => return Ok(resource.clone()),
            (None, Kind::Named { api_version, kind }) => (api_version, kind),
        };
        let mut served = discovery::resolve(&self.client, api_version, kind).await;
        // Objects written in this version may still be there under another. Looking once is enough.
        if matches!(served, Served::No) && self.sink.status() != CacheStatus::NotServed {
            served = Discovery::fetch(&self.client).await?.preferred(split_api_version(api_version).0, kind);
        }
        match served {
            Served::Yes(resource) => Ok(self.resource.insert(resource).clone()),
            Served::No => Err(Break::NotServed),
            Served::Unknown(reason) => self.source.likely.clone().ok_or(Break::Other(reason)),
        }
    }

    async fn definition(&self, resource: &ApiResource) -> Result<Definition, Break> {
        if !self.source.checks_definition {
            return Ok(Definition::None);
        }
        match definition::read(&self.client, resource).await? {
            Definition::Terminating => Err(Break::NotServed),
            // A deleted CRD's path can answer with an empty list for a moment longer.
            Definition::None if self.sink.definition().is_some() => Err(Break::NotServed),
            definition => Ok(definition),
        }
    }

    async fn confirm(&self, resource: &ApiResource, listed_under: &Definition) -> Result<(), Break> {
        if self.definition(resource).await? == *listed_under { Ok(()) } else { Err(Break::Expired) }
    }

    fn path(&self, resource: &ApiResource, parameters: &[(&str, &str)]) -> String {
        let selectors =
            [("labelSelector", &*self.source.label_selector), ("fieldSelector", &*self.source.field_selector)];
        with_query(&resource.collection(&self.source.namespace), selectors.iter().chain(parameters).copied())
    }

    /// Fills the sink, and returns the version to watch from.
    async fn list(&self, resource: &Arc<ApiResource>, definition: &Definition) -> Result<String, Break> {
        let accept = if self.source.metadata_only { METADATA_LIST } else { JSON };
        let mut listing = self.sink.begin_list(resource.clone()).await;
        let (mut token, mut limit, mut intake) = (String::new(), PAGE, Intake::new(self.source.most));
        let under_way = Arc::downgrade(&self.source.lists);
        loop {
            limit = limit.min((ALL_PAGES / under_way.weak_count()).max(SMALLEST_SHARE));
            let path = self.path(resource, &[("limit", &limit.to_string()), ("continue", &token)]);
            let body = match self.client.get_page(&path, accept).await {
                // A few large objects in one namespace must not keep the kind from being read in all.
                Err(RequestError::TooLarge { .. }) if limit > SHRINK => {
                    intake.take(0, MAX_REPLY).map_err(Break::Endless)?;
                    limit /= SHRINK;
                    continue;
                }
                body => body?,
            };
            if body.len() < MAX_REPLY / 4 / SHRINK {
                limit = PAGE.min(limit * SHRINK);
            }
            let Page::<&RawValue> { metadata, items } = serde_json::from_slice(&body).map_err(|_| malformed("list"))?;
            let version = metadata.resource_version.ok_or_else(|| malformed("list"))?;
            intake.page(items.len(), body.len(), &metadata.r#continue).map_err(Break::Endless)?;
            for item in items {
                let json = item.get().as_bytes();
                self.sink.list_item(&mut listing, Head::read(json).ok_or_else(|| malformed("list"))?, json).await;
                self.client.budget().check()?;
                tokio::task::consume_budget().await;
            }
            token = metadata.r#continue;
            if token.is_empty() {
                self.confirm(resource, definition).await?;
                let uid = if let Definition::Uid(uid) = definition { Some(uid.clone()) } else { None };
                self.sink.finish_list(listing, &version, uid).await;
                return Ok(version);
            }
        }
    }

    async fn open_watch(&self, resource: &ApiResource, version: &str, lifetime: u64) -> Result<Lines, RequestError> {
        let lifetime = lifetime.to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &lifetime),
        ];
        let accept = if self.source.metadata_only { definition::METADATA } else { JSON };
        self.client.watch_as(&self.path(resource, &parameters), accept).await
    }

    async fn read_events(
        &self,
        mut lines: Lines,
        resource: &ApiResource,
        definition: &Definition,
        version: &mut String,
        intake: &mut Intake,
    ) -> Result<(), Break> {
        #[derive(Deserialize)]
        struct Line<'a> {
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
        while let Some(line) = lines.next().await {
            let line = line?;
            intake.take(1, line.len()).map_err(|_| Break::Expired)?;
            let event: Line = serde_json::from_slice(&line).map_err(|_| malformed("watch event"))?;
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
                    if *definition != Definition::None && self.sink.holds(&head.name) {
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

fn malformed(what: &str) -> Break {
    Break::Other(format!("the server sent a malformed {what}"))
}
