//! Gives each cluster that a `--members-from` offers a MemberCluster, and keeps that one's labels in step.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use muster_api::{
    Labels, MemberCluster, MemberName, Presence,
    labels::{COPIED_LABELS, SOURCE},
};
use muster_client::{Client, Patch, RequestError};
use muster_plan::copied_labels::MemberLabels;
use muster_runtime::informer::{CacheStatus, Name};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};

use crate::{
    context::LastProblem,
    credentials::{Lookup, MemberCredentials},
    member_source::{Listing, MemberSource, Offer},
    monitor::Shared,
    probe::probe,
    registry::name_of,
};

/// How long the first round waits for every source, so that the order of the flags decides between them.
const FIRST_LISTS: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
const PROBES_AT_ONCE: usize = 64;

struct Enroller {
    shared: Arc<Shared>,
    /// The cluster that each offer led to, with the fingerprint of the credentials that it had then.
    ids: HashMap<MemberName, ([u8; 32], Option<String>)>,
    /// The member whose cluster an offer led to, with the id that it had then.
    twins: HashMap<MemberName, (MemberName, Option<String>)>,
    /// What was last logged about each offer.
    said: HashMap<MemberName, LastProblem>,
    offered: HashSet<MemberName>,
}

pub async fn run(shared: Arc<Shared>) {
    if shared.context.settings.sources.sources.is_empty() {
        return;
    }
    let (mut edits, mut news) = (shared.context.registry.edits(), shared.news.subscribe());
    let mut secrets = shared.sources.secret_edits.subscribe();
    shared.sources.watched.settled(FIRST_LISTS).await;
    let mut enroller =
        Enroller { shared, ids: HashMap::new(), twins: HashMap::new(), said: HashMap::new(), offered: HashSet::new() };
    loop {
        let is_done = enroller.round().await;
        tokio::select! {
            () = sleep(RETRY), if !is_done => {}
            _ = edits.changed(), if is_done => {}
            _ = news.changed() => {}
            _ = secrets.changed() => {}
        }
    }
}

impl Enroller {
    /// Returns false if something is left to try again.
    async fn round(&mut self) -> bool {
        let shared = self.shared.clone();
        let (context, clusters) = (&shared.context, shared.context.registry.clusters());
        let (Some(files), CacheStatus::Synced) = (shared.sources.files.borrow().clone(), clusters.status()) else {
            return true;
        };
        let listings = Vec::from_iter(shared.sources.watched.listings());
        let (mut offered, mut new, mut is_done) = (HashSet::new(), Vec::new(), true);
        for (source, listing) in &listings {
            let Listing::Read(offers) = listing else { continue };
            for offer in offers.values().filter(|it| !files.members.contains_key(&it.name)) {
                let is_first = offer.joins && offered.insert(offer.name.clone());
                match (clusters.get(&Name::new("", &offer.name)), &offer.credentials) {
                    (Presence::Present(cluster), _) => {
                        context.enrolled.insert(&clusters.definition(), &offer.name);
                        let is_sourced =
                            offer.joins && cluster.spec.secret_ref.is_none() && cluster.spec.tunnel.is_none();
                        match shared.sources.watched.source_of(&cluster).map(|(own, _)| own == *source) {
                            Some(true) if is_sourced => {
                                let outcome = self.relabel(&cluster, source, offer).await;
                                is_done &= self.went_well(&offer.name, outcome);
                            }
                            None if is_sourced && is_first => new.push((*source, offer)),
                            _ => {}
                        }
                    }
                    (Presence::Absent, _)
                        if is_first && !context.enrolled.contains(&clusters.definition(), &offer.name) =>
                    {
                        new.push((*source, offer))
                    }
                    (Presence::Absent, Err(cause)) if !offer.joins && !offered.contains(&offer.name) => {
                        self.say(&offer.name, format!("{source} gives no member yet: {}", cause.message));
                    }
                    _ => {}
                }
            }
        }
        // A member that a user deleted stays away until its cluster has left the sources and come back.
        if listings.iter().all(|(_, listing)| matches!(listing, Listing::Read(_))) {
            let is_listed = |name: &MemberName| {
                listings.iter().any(|(_, it)| matches!(it, Listing::Read(all) if all.contains_key(name)))
            };
            self.offered.difference(&offered).for_each(|name| context.enrolled.forget(name));
            self.ids.retain(|name, _| offered.contains(name));
            self.twins.retain(|name, (first, _)| offered.contains(name) && offered.contains(first));
            self.said.retain(|name, _| is_listed(name));
            self.offered = offered;
        }
        self.create(new).await && is_done
    }

    /// An offer is probed first, so that a cluster which has two names is one member.
    async fn create(&mut self, new: Vec<(&MemberSource, &Offer)>) -> bool {
        let (mut servers, mut probes, mut is_done) = (HashSet::new(), JoinSet::new(), true);
        let turns = Arc::new(Semaphore::new(PROBES_AT_ONCE));
        for (index, (_, offer)) in new.iter().enumerate() {
            let access = offer.credentials.clone().ok();
            let known =
                self.ids.get(&offer.name).filter(|(with, _)| access.as_ref().is_some_and(|it| it.fingerprint == *with));
            let (known, turns) = (known.map(|(_, id)| id.clone()), turns.clone());
            // Of two with one address, the earlier source's goes first.
            if known.is_none() && access.as_ref().is_some_and(|it| !servers.insert(it.credentials.server())) {
                is_done = false;
                continue;
            }
            probes.spawn(async move {
                let _turn = turns.acquire().await;
                (index, if let Some(id) = known { id } else { identify(access).await })
            });
        }
        while let Some(Ok((index, id))) = probes.join_next().await {
            is_done &= self.enroll(new[index].0, new[index].1, id).await;
        }
        is_done
    }

    async fn enroll(&mut self, source: &MemberSource, offer: &Offer, id: Option<String>) -> bool {
        let context = self.shared.context.clone();
        if let Some(cluster) = context.registry.clusters().get(&Name::new("", &offer.name)).present() {
            return self.take_over(&cluster, source, offer, id).await;
        }
        if let Ok(access) = &offer.credentials {
            self.ids.insert(offer.name.clone(), (access.fingerprint, id.clone()));
            let mut members = context.registry.clusters().entries().into_iter();
            if let Some((first, _)) = members.find(|(_, member)| self.is_same(member, access, id.as_deref())) {
                self.say(
                    &offer.name,
                    format!("{source} has it, and it is the same cluster as the member {}", first.name),
                );
                self.twins.insert(offer.name.clone(), (MemberName::from(&*first.name), id));
                return true;
            }
            // Its other name was unjoined, and is still in a source.
            if self.twins.get(&offer.name).is_some_and(|(_, then)| *then == id) {
                return true;
            }
        }
        let MemberLabels { all, copied } = MemberLabels::default().following(&offer.labels);
        let created =
            context.create(json!({"name": offer.name, "labels": all, "annotations": marks(source, &copied)})).await;
        if created.is_ok() {
            tracing::info!(member = %offer.name, "enrolled from {source}");
        }
        self.went_well(&offer.name, created)
    }

    /// A member whose credentials came from elsewhere goes to a source only if that leads to the same cluster.
    async fn take_over(
        &mut self,
        cluster: &MemberCluster,
        source: &MemberSource,
        offer: &Offer,
        id: Option<String>,
    ) -> bool {
        let Some((id, access)) = id.zip(offer.credentials.as_ref().ok()) else { return offer.credentials.is_err() };
        self.ids.insert(offer.name.clone(), (access.fingerprint, Some(id.clone())));
        if cluster.status.as_ref().is_none_or(|status| status.id != id) {
            self.say(
                &offer.name,
                format!("{source} has another cluster of this name, which gets no member until this one is unjoined"),
            );
            return true;
        }
        let outcome = self.relabel(cluster, source, offer).await;
        self.went_well(&offer.name, outcome)
    }

    /// An offer that did not answer has no id, and is known by its address.
    fn is_same(&self, member: &MemberCluster, access: &MemberCredentials, id: Option<&str>) -> bool {
        let Some(id) = id else {
            let server = access.credentials.server();
            return matches!(self.shared.sources.lookup(member), Lookup::Found(it) if it.credentials.server() == server);
        };
        let name = name_of(member);
        match member.status.as_ref().map_or("", |it| &it.id) {
            "" => {
                self.ids.get(&name).is_some_and(|(_, theirs)| theirs.as_deref() == Some(id))
                    || self.shared.context.registry.member(&name).is_some_and(|it| it.link.id == id)
            }
            stored => stored == id,
        }
    }

    async fn relabel(&self, cluster: &MemberCluster, source: &MemberSource, offer: &Offer) -> Result<(), RequestError> {
        let mark = |key: &str| cluster.metadata.annotations.as_ref()?.get(key).map(String::as_str);
        let copied = mark(COPIED_LABELS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let old = MemberLabels { all: cluster.metadata.labels.clone().unwrap_or_default(), copied };
        let new = old.following(&offer.labels);
        if new == old && mark(SOURCE) == Some(source.as_str()) {
            return Ok(());
        }
        let labels = BTreeMap::from_iter(old.all.keys().chain(new.all.keys()).map(|key| (key, new.all.get(key))));
        let metadata = json!({"resourceVersion": cluster.metadata.resource_version, "labels": labels,
            "annotations": marks(source, &new.copied)});
        self.shared.context.patch(&offer.name, Patch::Merge, json!({"metadata": metadata})).await
    }

    fn went_well(&mut self, name: &MemberName, outcome: Result<(), RequestError>) -> bool {
        if let Some(error) = outcome.as_ref().err().filter(|error| error.code() != Some(409)) {
            self.say(name, format!("cannot write its MemberCluster: {error}"));
        }
        outcome.is_ok()
    }

    fn say(&mut self, name: &MemberName, problem: String) {
        if self.said.entry(name.clone()).or_default().is_news(&problem) {
            tracing::warn!(member = %name, "{problem}");
        }
    }
}

fn marks(source: &MemberSource, copied: &Labels) -> Value {
    json!({SOURCE: source.as_str(), COPIED_LABELS: json!(copied).to_string()})
}

async fn identify(access: Option<MemberCredentials>) -> Option<String> {
    let client = Client::connect(access?.credentials.config().await.ok()?).await.ok()?;
    probe(&client, Duration::ZERO).await.ok()
}
