//! An engine that no controller runs on, and one object's plan from it.

use std::{sync::Arc, time::Duration};

use muster_api::{GROUP, MemberName, ObjectKey, Time};
use muster_client::{Client, decode, discovery::Discovery};
use muster_plan::{
    input::{ExistingObject, Input, MemberObservation, ObservedCapacity, ObservedCopy},
    member::{Member, Reach},
    output::Plan,
};
use muster_runtime::{
    informer::CacheStatus,
    lane::{Slot, Ticket},
};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::PreviewError;
use crate::{
    Context, Settings,
    engine::{Engine, memo::Notes},
    sync::{
        gather::{Gathered, Halt, gather},
        sites::sites,
    },
};

/// How long a member's list is waited for, from when it began.
const MEMBER_PATIENCE: Duration = Duration::from_secs(20);
/// A host's list fails by itself when a page is late, so this only ends an endless one.
const HOST_PATIENCE: Duration = Duration::from_secs(300);
/// Between two looks at caches that are being filled.
pub const GLANCE: Duration = Duration::from_millis(10);

pub struct Stage {
    pub engine: Arc<Engine>,
    /// Plans are made as if every rollout had reached every member.
    pub past_rollouts: bool,
}

/// One object's plan, with what it was made from.
pub struct Look {
    pub gathered: Gathered,
    pub plan: Plan,
    /// The members whose revision has the object otherwise than the host does.
    pub behind: Vec<MemberName>,
    /// What is known of it in each member, in their order. `Err` says why nothing is.
    seen: Vec<Result<ObservedCopy, String>>,
}

/// The kinds that a host with muster in it serves.
pub async fn discover(host: &Client) -> Result<Discovery, PreviewError> {
    let failed = |error| PreviewError::Host { act: "list the kinds".into(), error };
    let discovery = Discovery::fetch(host).await.map_err(failed)?;
    let is_installed = discovery.resources().any(|resource| resource.group == GROUP);
    if is_installed { Ok(discovery) } else { Err(PreviewError::NotInstalled) }
}

impl Stage {
    /// Returns once the caches that every plan reads are filled. `definitions` are CRDs that the host is to have.
    pub async fn set(
        host: &Client,
        settings: Settings,
        discovery: Discovery,
        definitions: &[&Value],
    ) -> Result<Self, PreviewError> {
        let engine = Context::new(host.clone(), settings).engine().clone();
        engine.kinds.suppose(discovery, definitions);
        let statuses = || engine.statuses().into_iter().chain([("MemberClusters", engine.roster.clusters().status())]);
        until(|| statuses().all(|(_, status)| status != CacheStatus::Listing)).await;
        if let Some((what, reason)) = statuses().find_map(|(what, status)| Some((what, status.unsynced_reason()?))) {
            return Err(PreviewError::Unreadable { what: what.into(), reason: reason.to_string() });
        }
        // A running muster goes on writing these.
        engine.records.store().stop_following();
        engine.rollouts.store().stop_following();
        engine.roster.clusters().stop_following();
        Ok(Self { engine, past_rollouts: false })
    }

    /// Waits for the lists of templates that have begun.
    pub async fn listed(&self) {
        until(|| !self.engine.kinds.all_running().iter().any(|kind| kind.is_listing())).await;
    }

    /// Plans as the controller would. `adjust` has the last word on each site. [`Halt::Early`] also stands for a member
    /// that is still being listed.
    pub async fn look(
        &self,
        key: &ObjectKey,
        notes: &Notes,
        adjust: impl Fn(&mut MemberObservation),
    ) -> Result<Look, Halt> {
        let engine = &*self.engine;
        let gathered = gather(engine, key).await?;
        let slots = vec![Slot::Free(Ticket::default()); gathered.members.len()];
        let last = gathered.record.as_ref().and_then(|record| record.status.as_ref());
        let mut sites = sites(engine, key, &gathered, &slots, notes, last);
        let mut is_early = false;
        for site in sites.iter_mut() {
            if let ObservedCopy::Listing { patient } = &mut site.observed {
                *patient = false;
                is_early |= site.member.is_ready() && gathered.kind.copies().started.elapsed() < MEMBER_PATIENCE;
            }
            if site.capacity == ObservedCapacity::Listing {
                engine.pressures.review(&site.member.name);
                is_early = true;
            }
            adjust(site);
        }
        if is_early {
            return Err(Halt::Early);
        }
        let input = gathered.input(engine, key, &sites, &[], Time::now());
        let mut plan = muster_plan::plan(&input);
        let behind = plan.steps.iter().filter(|step| step.behind).map(|step| step.status.name.clone()).collect();
        if self.past_rollouts && input.staging.is_some() {
            plan = muster_plan::plan(&Input { staging: None, ..input });
        }
        let seen = sites.into_iter().map(|site| known(site.member, site.observed)).collect();
        Ok(Look { gathered, plan, behind, seen })
    }

    /// Why an object that could not be planned is not worth waiting for, having waited since `since`.
    pub fn hopeless(&self, key: &ObjectKey, since: Instant) -> Option<String> {
        let store = self.engine.kinds.running(&key.kind).and_then(|kind| kind.templates(&key.namespace));
        let failure = store.map(|store| store.status()).filter(|status| *status != CacheStatus::Listing);
        let late = || (since.elapsed() > MEMBER_PATIENCE * 2).then(|| "what it depends on cannot be read".into());
        failure.and_then(|status| status.unsynced_reason()).or_else(late).map(|reason| reason.to_string())
    }

    /// Where the object is in a member, if there is a cluster there that serves its kind.
    pub fn address(&self, member: &str, key: &ObjectKey, api_version: &str) -> Option<(Client, String)> {
        let member = member.into();
        let mut resource =
            (*self.engine.kinds.running(&key.kind)?.watched_copies()?.member(&member)?.resource()?).clone();
        api_version.rsplit('/').next()?.clone_into(&mut resource.version);
        Some((self.engine.clients.client(&member)?, resource.object(&key.namespace, &key.name)))
    }

    /// What has the object's name in a member that has no copy of it.
    pub async fn inspect(&self, member: &str, key: &ObjectKey, gathered: &Gathered) -> Result<ExistingObject, String> {
        let Some((client, path)) = self.address(member, key, gathered.api_version()) else {
            return Ok(ExistingObject::Nobody);
        };
        let found = client.find(&path).await.and_then(|body| body.map(|body| decode::<Value>(&body)).transpose());
        let found = found.map_err(|error| format!("cannot read it there: {error}"))?;
        let reader = &gathered.kind.reader;
        // One of ours is newer than the list, and the plan is of the time of the list.
        let foreign = found.filter(|object| reader.ours(object).is_none());
        Ok(foreign.map_or(ExistingObject::Nobody, |object| ExistingObject::Foreign(Arc::new(reader.foreign(&object)))))
    }
}

impl Look {
    pub fn seen(&self, member: &str) -> Result<&ObservedCopy, &str> {
        let index = self.gathered.members.iter().position(|it| *it.name == *member).ok_or("it is not a member")?;
        self.seen[index].as_ref().map_err(String::as_str)
    }
}

fn known(member: &Member, seen: ObservedCopy) -> Result<ObservedCopy, String> {
    match (&member.link.reach, seen) {
        (Reach::Down { message, .. }, _) => Err(message.to_string()),
        (_, ObservedCopy::Failing { reason, .. }) => Err(reason.to_string()),
        (_, ObservedCopy::Listing { .. }) => Err(format!("it did not list its copies within {MEMBER_PATIENCE:?}")),
        (_, seen) => Ok(seen),
    }
}

async fn until(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + HOST_PATIENCE;
    while !holds() && Instant::now() < deadline {
        sleep(GLANCE).await;
    }
}
