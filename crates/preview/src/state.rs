//! The plain maps that a preview plans from, and the clusters that they are filled from.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use muster_api::{GROUP, GroupKind, MemberName, ObjectKey, Time};
use muster_client::{Client, decode, discovery::Discovery};
use muster_index::{Clusters, Index, IndexSettings, MEMBER_LIST_TIMEOUT, MemoryState, Missing, Snapshot, Watch};
use muster_members::MemberSettings;
use muster_plan::{
    input::{ExistingObject, Input, MemberObservation, ObservedCopy},
    member::{Member, Reach},
    output::{Action, Plan, Step},
};
use serde_json::Value;

use crate::error::PreviewError;

/// The settings of `muster run` that a preview must share.
#[derive(Clone, Debug)]
pub struct PreviewSettings {
    pub federation: String,
    pub removal_limit: usize,
    pub members: MemberSettings,
    /// A client of muster's proxy with the user's own credential, if there is a proxy.
    pub proxy: Option<muster_client::Client>,
}

pub struct PreviewState {
    pub memory: MemoryState,
    pub clusters: Clusters,
    /// What could not be loaded, with the cause.
    pub unreadable: BTreeMap<Watch, Arc<str>>,
}

/// One object's plan, with what it was made from.
pub struct Planned {
    pub snapshot: Snapshot,
    pub plan: Plan,
    /// The members whose revision has the object otherwise than the host does.
    pub behind: Vec<MemberName>,
    /// What is known of it in each member, in their order. `Err` says why nothing is.
    observed: Vec<Result<ObservedCopy, String>>,
}

/// Which revision a plan takes each member to be on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rollouts {
    AsTheyStand,
    Finished,
}

/// The kinds that a host with muster in it serves.
pub async fn discover(host: &Client) -> Result<Discovery, PreviewError> {
    let failed = |error| PreviewError::Host { act: "list the kinds".into(), error };
    let discovery = Discovery::fetch(host).await.map_err(failed)?;
    let is_installed = discovery.resources().any(|resource| resource.group == GROUP);
    if is_installed { Ok(discovery) } else { Err(PreviewError::NotInstalled) }
}

impl PreviewState {
    /// Lists what every plan reads. Without a host, there is nothing.
    pub async fn read(
        host: Option<&Client>,
        settings: &PreviewSettings,
        discovery: Discovery,
    ) -> Result<Self, PreviewError> {
        let (federation, namespace) = (settings.federation.clone(), settings.members.namespace.clone());
        let mut memory =
            MemoryState::new(IndexSettings { federation, namespace, removal_delay: Duration::ZERO }, discovery);
        let clusters = Clusters { host: host.cloned(), ..Clusters::default() };
        memory.load_host(&clusters).await;
        let unreadable =
            memory.index().all_statuses().find_map(|(what, status)| Some((what, status.unsynced_reason()?)));
        match unreadable {
            Some((what, reason)) => Err(PreviewError::unreadable(what, reason)),
            None => Ok(Self { memory, clusters, unreadable: BTreeMap::new() }),
        }
    }

    pub fn index(&self) -> Index<'_> {
        self.memory.index()
    }

    pub async fn load(&mut self, watches: BTreeSet<Watch>) {
        self.unreadable.extend(self.memory.load(&self.clusters, watches).await);
    }

    /// Fails unless all the templates of these kinds can be listed.
    pub async fn load_templates(&mut self, kinds: &BTreeSet<GroupKind>) -> Result<(), PreviewError> {
        // Each kind is listed in the whole host, since a list of one namespace could later give way to that.
        let watches =
            kinds.iter().flat_map(|kind| [Watch::Kind(kind.clone(), None), Watch::Templates(kind.clone(), None)]);
        self.load(watches.collect()).await;
        for kind in kinds {
            if let Some(reason) = self.unreadable.get(&Watch::Kind(kind.clone(), None)) {
                return Err(PreviewError::unreadable(kind, reason));
            }
            if let Some(reason) = self.index().kind(kind).and_then(|it| it.templates(None)?.status().unsynced_reason())
            {
                return Err(PreviewError::unreadable(format!("{kind} objects"), reason));
            }
        }
        Ok(())
    }

    /// Why an object cannot be planned, once there is nothing left to load for it.
    pub fn obstacle(&self, key: &ObjectKey) -> String {
        let cache = self.index().kind(&key.kind).and_then(|kind| kind.templates(Some(&key.namespace)));
        let reason = cache.and_then(|it| it.status().unsynced_reason());
        reason.as_deref().unwrap_or("what it depends on cannot be read").into()
    }

    /// Plans as the controller would, with every removal allowed. `complete` adds what the caller knows of each member.
    pub fn plan(
        &self,
        key: &ObjectKey,
        rollouts: Rollouts,
        complete: impl Fn(&mut MemberObservation),
    ) -> Result<Option<Planned>, Missing> {
        match Planned::new(&self.index(), key, rollouts, complete) {
            Err(Missing::Watch(watch)) if self.unreadable.contains_key(&watch) => Err(Missing::Unsynced),
            planned => planned,
        }
    }

    /// Where the object is in a member, if there is a cluster there that serves its kind.
    pub fn address(&self, member: &MemberName, key: &ObjectKey, api_version: &str) -> Option<(&Client, String)> {
        let mut resource = (*self.index().kind(&key.kind)?.copies(member)?.resource()?).clone();
        api_version.rsplit('/').next()?.clone_into(&mut resource.version);
        Some((self.clusters.member(member)?, resource.object(&key.namespace, &key.name)))
    }

    /// What has the object's name in a member that has no copy of it.
    pub async fn inspect(&self, member: &MemberName, snapshot: &Snapshot) -> Result<ExistingObject, String> {
        let Some((client, path)) = self.address(member, &snapshot.key, snapshot.api_version()) else {
            return Ok(ExistingObject::Nobody);
        };
        let found = client.find(&path).await.and_then(|body| body.map(|body| decode::<Value>(&body)).transpose());
        let found = found.map_err(|error| format!("cannot read it there: {error}"))?;
        let reader = &snapshot.kind.reader;
        // One of ours is newer than the list, and the plan is of the time of the list.
        let foreign = found.filter(|object| reader.ours(object).is_none());
        Ok(foreign.map_or(ExistingObject::Nobody, |object| ExistingObject::Foreign(Arc::new(reader.foreign(&object)))))
    }
}

impl Planned {
    pub fn new(
        index: &Index,
        key: &ObjectKey,
        rollouts: Rollouts,
        complete: impl Fn(&mut MemberObservation),
    ) -> Result<Option<Self>, Missing> {
        let Some(snapshot) = index.snapshot(key)? else { return Ok(None) };
        let mut observations = snapshot.observations(snapshot.propagation.as_ref().and_then(|it| it.status.as_ref()));
        for observation in &mut observations {
            if let ObservedCopy::Listing { patient } = &mut observation.observed {
                *patient = false;
            }
            complete(observation);
        }
        let input = snapshot.input(index.settings, &observations, &[], Time::now());
        let mut plan = muster_plan::plan(&input);
        let behind = plan.steps.iter().filter(|step| step.behind).map(|step| step.status.name.clone()).collect();
        if rollouts == Rollouts::Finished && input.staging.is_some() {
            plan = muster_plan::plan(&Input { staging: None, ..input });
        }
        let observed = observations.into_iter().map(|it| known(it.member, it.observed)).collect();
        Ok(Some(Self { snapshot, plan, behind, observed }))
    }

    /// Drops all that it holds for each member, unless a later step of a simulation needs that. Returns whether it did.
    pub fn abridge(&mut self) -> bool {
        let is_needed = |step: &Step| step.leaving || step.action.removes() || self.needs_inspection(step);
        let mut entries = self.plan.propagation.iter().flat_map(|it| &it.clusters);
        // Without a Propagation, there may be no further plan to complete it from.
        if self.plan.propagation.is_none()
            || self.plan.steps.iter().any(is_needed)
            || !self.plan.deselected.is_empty()
            || entries.any(|it| it.leaving.is_some())
        {
            return false;
        }
        (self.plan.steps, self.plan.rejected, self.plan.propagation, self.observed, self.behind) = Default::default();
        self.snapshot.forget_members();
        true
    }

    pub fn needs_inspection(&self, step: &Step) -> bool {
        step.action != Action::None && self.is_uninspected(&step.status.name)
    }

    pub fn observed(&self, member: &MemberName) -> Result<&ObservedCopy, &str> {
        self.observed[self.snapshot.position(member).ok_or("it is not a member")?].as_ref().map_err(String::as_str)
    }

    /// Whether another's object may have the name in this member, unseen.
    pub fn is_uninspected(&self, member: &MemberName) -> bool {
        matches!(self.observed(member), Ok(ObservedCopy::Absent(ExistingObject::Unchecked | ExistingObject::Suspected)))
    }
}

fn known(member: &Member, observed: ObservedCopy) -> Result<ObservedCopy, String> {
    match (&member.link.reach, observed) {
        (Reach::Down { message, .. }, _) => Err(message.to_string()),
        (_, ObservedCopy::Failing { reason, .. }) => Err(reason.to_string()),
        (_, ObservedCopy::Listing { .. }) => Err(format!("it did not list its copies within {MEMBER_LIST_TIMEOUT:?}")),
        (_, observed) => Ok(observed),
    }
}
