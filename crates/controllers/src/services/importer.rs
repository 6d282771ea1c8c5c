//! Brings one member's import of one Service up to date.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use muster_api::{MemberName, Time};
use muster_client::{Client, Patch, Preconditions, RequestError, resource::ApiResource};
use muster_index::{Index, WatchManager};
use muster_plan::{
    member::{Member, Reach},
    services::{Exporter, Holdings, Kind, Next, Offer, Slice, Write, crds, next, offer},
};
use muster_runtime::{
    backoff::{Backoff, delays},
    deliverer::{Deliverer, Priority},
    informer::{CacheStatus, Name, Store},
    lane::Turn,
};
use serde_json::json;
use tokio::time::sleep;

use super::{
    caches::{Caches, News},
    ranges::{ByMember, Ranges},
};
use crate::{context::Context, host_writes::is_overtaken};

/// More than a new import takes, whose objects each need the one before.
const MOST_ROUNDS: usize = 8;
const AT_ONCE: usize = 4;
const FIRST_LOOK: Duration = Duration::from_millis(100);
const SLOWEST_LOOK: Duration = Duration::from_secs(10);

pub struct Importer {
    pub context: Arc<Context>,
    pub watches: Arc<WatchManager>,
    pub caches: Caches,
    pub ranges: Ranges,
    pub backoff: Backoff<(MemberName, Name)>,
    pub queue: Deliverer<News>,
}

type Slices = Vec<(Arc<str>, Arc<Slice>)>;

impl Importer {
    pub async fn import(self: Arc<Self>, member: MemberName, turn: Turn<Name, ()>) {
        let (name, mut refusal) = (turn.key(), None::<String>);
        let again =
            |delay| self.queue.deliver_after(News::Import(member.clone(), name.clone()), delay, Priority::Resync);
        let (key, mut retry_after) = ((member.clone(), name.clone()), None);
        for _ in 0..MOST_ROUNDS {
            // Whatever keeps it from being planned or written is news when it ends.
            let Some(Next { writes, wake }) = self.plan(&member, name, refusal.as_deref()) else { return };
            let Some(client) = self.context.members.clients.client(&member) else { return };
            if let Some(wake) = wake {
                again(wake.since(Time::now()));
            }
            if writes.is_empty() {
                return self.backoff.clear(&key);
            }
            let writing = stream::iter(writes).map(|write| self.write(&client, &member, &turn, write));
            let outcomes: Vec<_> = writing.buffer_unordered(AT_ONCE).collect().await;
            let Some(errors) = outcomes.into_iter().collect::<Option<Vec<_>>>() else { return };
            match errors.into_iter().filter_map(Result::err).min_by_key(is_overtaken) {
                None => {}
                // One more round says so in the import's status.
                Some(error) if refusal.is_none() && !is_overtaken(&error) && !error.is_transient() => {
                    tracing::warn!(%member, "cannot import the Service {}/{}: {error}", name.namespace, name.name);
                    refusal = Some(error.to_string());
                }
                Some(error) => {
                    retry_after = error.retry_after();
                    break;
                }
            }
        }
        again(self.backoff.fail(key, 0, retry_after));
    }

    /// `None` while the member, or the host, cannot be read.
    fn plan(&self, member: &MemberName, name: &Name, refusal: Option<&str>) -> Option<Next> {
        let (index, ranges, Caches { imports, services, namespaces, .. }) =
            (self.watches.index(), self.ranges.get(), &self.caches);
        let (members, identity) = (index.members()?, index.identity().filter(|it| it.unsynced_reason.is_none())?);
        let own = members
            .iter()
            .find(|it| it.name == *member)
            .filter(|it| it.spec.leave != Some(muster_api::Leave::Release))?;
        let unknown = |it: &Member| Offer::Unknown {
            down_since: if let Reach::Down { since, .. } = it.link.reach { Some(since) } else { None },
        };
        let offers = members
            .iter()
            .filter(|it| it.link.twin_of.is_none())
            .map(|it| (it.name.clone(), self.offer(&index, &ranges, it, name).unwrap_or_else(|| unknown(it))));
        let offers = Vec::from_iter(offers);
        if offers.iter().any(|(name, offer)| name == member && matches!(offer, Offer::Unknown { .. }))
            || own.link.twin_of.is_some()
        {
            return None;
        }
        let has_namespace = namespaces.get(member, &Name::new("", &name.namespace)).known().ok()?.is_some();
        let import = imports.get(member, name).known().ok()?;
        let service =
            services.get(member, &Name::new(&name.namespace, &Holdings::service_name(&name.name))).known().ok()?;
        let federation = &index.settings.federation;
        let holdings = Holdings {
            member,
            name: &name.name,
            imports: has_namespace && own.spec.leave.is_none() && admits(&index, own, name)?,
            import: import.as_deref(),
            service: service.as_deref(),
            slices: &self.slices(member, name, true)?,
            api_version: &imports.member(member)?.resource()?.api_version(),
            mark: &identity.created_for(federation),
            is_own_mark: &|mark| match identity.own {
                Some(_) => mark.parse().is_ok_and(|host| identity.answers_for(host)),
                None => mark == federation,
            },
            refusal,
        };
        Some(next(&offers, &holdings, Time::now()))
    }

    fn offer(&self, index: &Index, ranges: &ByMember, member: &Member, name: &Name) -> Option<Offer> {
        let Some(export) = self.caches.exports.get(&member.name, name).known().ok()? else { return Some(Offer::None) };
        let reserved = ranges.iter().filter(|(other, it)| **other != member.name && it.is_declared).map(|(_, it)| it);
        Some(offer(Exporter {
            member: &member.name,
            export,
            service: self.caches.services.get(&member.name, name).known().ok()?.as_deref(),
            slices: &self.slices(&member.name, name, false)?,
            is_admitted: admits(index, member, name)?,
            ranges: ranges.get(&member.name)?,
            reserved: &Vec::from_iter(reserved),
        }))
    }

    fn slices(&self, member: &MemberName, name: &Name, imported: bool) -> Option<Slices> {
        let store = self.caches.slices.member(member).filter(|it| it.status() == CacheStatus::Synced)?;
        let all = store.entries_in(&name.namespace).into_iter();
        let chosen = all.filter(|(_, it)| *it.service == *name.name && it.source.is_some() == imported);
        Some(chosen.map(|(name, slice)| (name.name, slice)).collect())
    }

    /// `None` if the member takes no writes now.
    async fn write(
        &self,
        client: &Client,
        member: &MemberName,
        turn: &Turn<Name, ()>,
        write: Write,
    ) -> Option<Result<(), RequestError>> {
        turn.token().await;
        let _permit = self.context.members.registry.permit(member)?;
        let (Caches { exports, imports, services, slices, .. }, name) = (&self.caches, turn.key());
        let (Write::Put { kind, .. } | Write::Status { kind, .. } | Write::Delete { kind, .. }) = write;
        match kind {
            Kind::Export => send(client, &*exports.member(member)?, name, write).await,
            Kind::Import => send(client, &*imports.member(member)?, name, write).await,
            Kind::Service => send(client, &*services.member(member)?, name, write).await,
            Kind::Slice => send(client, &*slices.member(member)?, name, write).await,
        }
    }

    /// Whenever the member lacks them. It never returns, and never changes a CRD that is there.
    pub async fn install_crds(&self, member: &MemberName) {
        let (mut pauses, mut said) = (delays(FIRST_LOOK, SLOWEST_LOOK), false);
        loop {
            sleep(pauses.next_delay()).await;
            let statuses = [
                self.caches.exports.member(member).map(|it| it.status()),
                self.caches.imports.member(member).map(|it| it.status()),
            ];
            if !statuses.contains(&Some(CacheStatus::NotServed)) {
                continue;
            }
            for (crd, _) in
                crds().into_iter().zip(statuses).filter(|(_, status)| *status == Some(CacheStatus::NotServed))
            {
                let permit = self.context.members.registry.permit(member).filter(|it| it.member.spec.leave.is_none());
                let Some((_permit, client)) = permit.zip(self.context.members.clients.client(member)) else { continue };
                match client.create(&ApiResource::definitions().collection(""), crd.to_string().into()).await {
                    Ok(_) => tracing::info!(%member, "installed the CRD {}", crd["metadata"]["name"]),
                    Err(error) if error.code() == Some(409) || std::mem::replace(&mut said, true) => {}
                    Err(error) => {
                        tracing::warn!(%member, "cannot install the CRD {}: {error}", crd["metadata"]["name"])
                    }
                }
            }
        }
    }
}

/// Whether the member's `spec.namespaces` admits the Service's namespace. `None` while the host cannot say.
fn admits(index: &Index, member: &Member, service: &Name) -> Option<bool> {
    let Some(selector) = &member.spec.namespaces else { return Some(true) };
    Some(index.namespace(&service.namespace).known().ok()?.is_some_and(|it| selector.matches(&it.labels)))
}

/// Makes one write, which holds only if the object is as it was read, and puts the reply in the cache.
async fn send<T>(client: &Client, store: &Store<T>, service: &Name, write: Write) -> Option<Result<(), RequestError>> {
    let (resource, namespace) = (store.resource()?, &*service.namespace);
    let reply = match write {
        Write::Put { name, over, mut object, .. } => {
            (object["apiVersion"], object["kind"]) = (resource.api_version().into(), resource.kind.as_str().into());
            match over {
                Some(over) => {
                    (object["metadata"]["uid"], object["metadata"]["resourceVersion"]) =
                        (over.uid().into(), over.resource_version().into());
                    client.replace(&resource.object(namespace, &name), object.to_string().into()).await
                }
                None => client.create(&resource.collection(namespace), object.to_string().into()).await,
            }
        }
        Write::Status { over, status, .. } => {
            let patch = json!({"metadata": {"resourceVersion": over.resource_version()}, "status": status});
            client
                .patch(
                    &format!("{}/status", resource.object(namespace, &service.name)),
                    Patch::Merge,
                    patch.to_string().into(),
                )
                .await
        }
        Write::Delete { name, over, .. } => {
            let (uid, version) = (over.uid(), over.resource_version());
            let deleted = client
                .delete(
                    &resource.object(namespace, &name),
                    Preconditions { uid: &uid, resource_version: Some(&version) },
                )
                .await;
            return Some(deleted.map(|_| store.deleted(&Name::new(namespace, &name), &version)));
        }
    };
    Some(reply.map(|reply| store.wrote(&reply)))
}
