//! Reads from the reports what one namespace's DNSEndpoints should say.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use muster_api::{CopyState, GroupKind, Labels, MemberName, ObjectKey, Presence, ResourceRef, Time};
use muster_index::{Index, Missing, Watch};
use muster_plan::{
    dns::{Problem, Published, Route, Serving, addresses_in, is_route, publish},
    member::{Member, Outage, Reach},
    output::Verdict,
};
use muster_runtime::informer::{CacheStatus, Federated, Name};
use serde::Deserialize;

use crate::reports::{
    Reports,
    object::{CopyReport, Report},
};

const DEFAULT_TTL: u32 = 60;
/// At a DNSEndpoint whose route is not known to be either there or gone.
const LOOK_AGAIN: std::time::Duration = std::time::Duration::from_secs(5);

pub struct Survey<'a> {
    pub index: &'a Index<'a>,
    pub reports: &'a Reports,
    /// Those of every namespace.
    pub published: &'a [Arc<Published>],
    pub gateways: &'a (dyn Fn() -> Arc<Federated<BTreeSet<String>>> + Sync),
    pub now: Time,
}

#[derive(Default)]
pub struct Outcome {
    /// `None` deletes. A route that is not here keeps its DNSEndpoint as it is.
    pub wanted: Vec<(ObjectKey, Option<Published>)>,
    pub wake: Option<Time>,
}

/// An object, with its last report.
type Reported = (ObjectKey, Arc<Report>);

/// A route that names a host, and what is behind it.
struct Placed {
    own: Reported,
    route: Route,
    /// For each of its Services that muster places: the Service, and the workloads that it selects.
    backends: Vec<(Reported, Vec<Reported>)>,
}

impl Survey<'_> {
    pub fn of(&self, namespace: &str) -> Result<Outcome, Missing> {
        let members = self.index.members().filter(|_| !self.index.is_listing_host()).ok_or(Missing::Unsynced)?;
        let stored = |key: &ObjectKey| self.published.iter().find(|it| it.route.key() == *key).map(|it| &**it);
        let kinds = Vec::from_iter(self.index.kinds().iter().map(|it| it.info().kind.clone()).filter(is_route));
        let mut keys = BTreeSet::from_iter(
            self.published.iter().filter(|it| it.route.namespace == namespace).map(|it| it.route.key()),
        );
        kinds.iter().for_each(|kind| keys.extend(self.reports.objects().keys_of(kind, Some(namespace))));
        let (mut outcome, mut placed) = (Outcome::default(), Vec::new());
        for key in keys {
            let report = self
                .reports
                .get(&key)
                .filter(|it| !it.status.clusters.is_empty() || it.governed || it.verdict == Verdict::Deleted);
            match (report, stored(&key)) {
                (Some(report), Some(_)) if report.verdict == Verdict::Deleted => outcome.wanted.push((key, None)),
                (Some(report), stored) => {
                    let Presence::Present(template) = self.index.placed_template(&key)? else { continue };
                    let mut route = Route::read(&key, &template.content.manifest());
                    if let Some(stored) = stored.filter(|_| route.fault.is_some()) {
                        // A typing mistake takes no name away.
                        route.hosts.extend(stored.hosts.iter().cloned());
                        route.ttl = route.ttl.or(Some(stored.ttl));
                    }
                    if !route.hosts.is_empty() || route.fault.is_some() {
                        placed.push(Placed { backends: self.backends(namespace, &route)?, own: (key, report), route });
                    } else if stored.is_some() {
                        outcome.wanted.push((key, None));
                    }
                }
                (None, Some(stored)) if self.has_gone(&key, stored, &members)? => outcome.wanted.push((key, None)),
                (None, stored) => outcome.wake = outcome.wake.or(stored.map(|_| self.now.after(LOOK_AGAIN))),
            }
        }
        let mut owners = BTreeMap::from_iter(
            self.published.iter().rev().flat_map(|it| it.hosts.iter().map(|host| (&**host, it.route.key()))),
        );
        let going = BTreeSet::from_iter(outcome.wanted.iter().map(|(key, _)| key.clone()));
        let gives_up = |owner: &ObjectKey, host: &str| {
            going.contains(owner) || placed.iter().any(|it| it.own.0 == *owner && !it.route.hosts.contains(host))
        };
        for it in &placed {
            let (key, mut problem) =
                (&it.own.0, it.route.fault.clone().map(|message| Problem { reason: "Invalid".into(), message }));
            let mut hosts = BTreeSet::new();
            for host in &it.route.hosts {
                match owners.entry(host).or_insert_with(|| key.clone()) {
                    owner if owner == key => _ = hosts.insert(host.clone()),
                    owner if owner.namespace == key.namespace && gives_up(owner, host) => {
                        *owner = key.clone();
                        hosts.insert(host.clone());
                    }
                    // It has a part in that one's weights.
                    owner if owner.namespace == key.namespace => {}
                    _ => {
                        problem = Some(Problem {
                            reason: "HostTaken".into(),
                            message: format!("another namespace has the host {host}"),
                        })
                    }
                }
            }
            let sharing = Vec::from_iter(placed.iter().filter(|other| !other.route.hosts.is_disjoint(&hosts)));
            let behind = sharing
                .iter()
                .flat_map(|it| it.objects())
                .map(|(key, _)| [&*key.kind.group, &key.kind.kind, &key.name].map(String::from));
            let (route, ttl) = (ResourceRef::new(&it.own.1.api_version, key), it.route.ttl.unwrap_or(DEFAULT_TTL));
            let wanted = Published { route, hosts, ttl, behind: behind.collect(), problem, ..Published::default() };
            let serving = members
                .iter()
                .filter_map(|member| Some((member.name.clone(), self.serving(member, it, &sharing, stored(key))?)));
            let (wanted, wake) = publish(wanted, &serving.collect(), stored(key), self.now);
            outcome.wake = outcome.wake.into_iter().chain(wake).min();
            outcome.wanted.push((key.clone(), Some(wanted)));
        }
        // A host that passes from one route to another is never without records.
        outcome.wanted.sort_by_key(|(_, wanted)| wanted.is_none());
        Ok(outcome)
    }

    /// Whether nothing is left of a route. In a host that is being restored, its copies show that there is.
    fn has_gone(&self, key: &ObjectKey, stored: &Published, members: &[Arc<Member>]) -> Result<bool, Missing> {
        let Some(kind) = self.index.require_kind(&key.kind, Some(&stored.route.api_version))? else { return Ok(false) };
        kind.copies_since().ok_or_else(|| Watch::Copies(key.kind.clone()))?;
        if !matches!(
            (self.index.propagations.get(key), self.index.placed_template(key)?),
            (Presence::Absent, Presence::Absent)
        ) {
            return Ok(false);
        }
        let mut listed = members.iter().map(|it| &it.name).filter(|name| stored.records.contains_key(*name));
        Ok(listed.all(|name| kind.copies(name).is_some_and(|it| matches!(it.get(&key.into()), Presence::Absent))))
    }

    /// Fails until each has been planned, or a restart would publish weights that leave some out.
    fn backends(&self, namespace: &str, route: &Route) -> Result<Vec<(Reported, Vec<Reported>)>, Missing> {
        let reported = |key: ObjectKey| self.reports.get(&key).map(|report| (key, report)).ok_or(Missing::RetrySoon);
        let mut backends = Vec::new();
        for key in route.services.iter().map(|name| ObjectKey::new(GroupKind::new("", "Service"), namespace, name)) {
            if self.index.propagations.get(&key).present().is_none() {
                continue;
            }
            let service = self.index.placed_template(&key)?.known().map_err(|_| Missing::RetrySoon)?;
            let selector = service
                .and_then(|it| Labels::deserialize(&it.content.manifest()["spec"]["selector"]).ok())
                .unwrap_or_default();
            let mut workloads = Vec::new();
            for workload in self.index.propagations.workloads_in(namespace).into_iter().filter(|_| !selector.is_empty())
            {
                let template = self.index.placed_template(&workload)?.known().map_err(|_| Missing::RetrySoon)?;
                let labels = template.as_ref().and_then(|it| it.pod_labels.as_ref());
                if labels.is_some_and(|labels| selector.iter().all(|(key, value)| labels.get(key) == Some(value))) {
                    workloads.push(reported(workload)?);
                }
            }
            backends.push((reported(key)?, workloads));
        }
        Ok(backends)
    }

    /// `None` if the member has no copy of the route.
    fn serving(
        &self,
        member: &Member,
        own: &Placed,
        sharing: &[&Placed],
        stored: Option<&Published>,
    ) -> Option<Serving> {
        let unreachable_since = if let Reach::Down { since, outage: Outage::Unreachable, .. } = member.link.reach {
            Some(since)
        } else {
            None
        };
        let (name, unknown) = (&member.name, Serving::Unknown { unreachable_since });
        let copies =
            Vec::from_iter(sharing.iter().flat_map(|it| it.objects()).filter_map(|(_, report)| report.copy(name)));
        let is_unread = |(_, report): &Reported| {
            report.status.cluster(name).is_some_and(|it| it.state == CopyState::Unreachable)
                && report.copy(name).is_some_and(|it| it.copy.is_none())
        };
        if !member.is_ready()
            || copies.iter().any(|it| it.provisional || it.unlisted)
            || sharing.iter().flat_map(|it| it.objects()).any(is_unread)
        {
            return Some(unknown);
        }
        let vitals = &own.own.1.copy(name)?.copy.as_ref()?.live.vitals;
        let mut addresses =
            addresses_in(&vitals.status.as_deref().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default());
        // A Gateway must have accepted the route once. Each edit makes it look again, and that takes no record away.
        let is_accepted = vitals.health.is_ready() || stored.is_some_and(|it| it.records.contains_key(name));
        for (namespace, gateway) in own.route.gateways.iter().filter(|_| is_accepted) {
            let gateways = (self.gateways)().member(name);
            match gateways.as_ref().map(|it| (it.get(&Name::new(namespace, gateway)), it.status())) {
                Some((Presence::Present(theirs), _)) => addresses.extend(theirs.iter().cloned()),
                Some((Presence::Absent, _) | (_, CacheStatus::NotServed)) => {}
                _ => return Some(unknown),
            }
        }
        let (ready_replicas, departs) =
            (sharing.iter().map(|it| it.ready_replicas(name)).sum(), copies.iter().any(|it| it.departs));
        Some(Serving::Known { addresses, ready_replicas, departs })
    }
}

impl Placed {
    fn objects(&self) -> impl Iterator<Item = &Reported> {
        [&self.own]
            .into_iter()
            .chain(self.backends.iter().flat_map(|(service, workloads)| [service].into_iter().chain(workloads)))
    }

    /// Zero unless each of its Services that runs anywhere has some. Where muster places nothing behind it, each member that serves has one.
    fn ready_replicas(&self, member: &MemberName) -> u32 {
        let ready = |copy: &CopyReport| Some(copy.copy.as_ref()?.live.vitals.replicas?.ready.min(u16::MAX.into()));
        let count = |workloads: &[Reported], member: &MemberName| {
            workloads.iter().filter_map(|(_, report)| ready(report.copy(member)?)).sum::<u32>()
        };
        let runs = |workloads: &&Vec<Reported>| {
            workloads.iter().flat_map(|(_, it)| &it.status.clusters).any(|it| count(workloads, &it.name) > 0)
        };
        let each = Vec::from_iter(
            self.backends.iter().map(|(_, workloads)| workloads).filter(runs).map(|it| count(it, member)),
        );
        match self.own.1.copy(member).filter(|it| it.copy.is_some()) {
            Some(route) if self.backends.iter().all(|(_, workloads)| workloads.is_empty()) => route.serves.into(),
            Some(_) if !each.contains(&0) => each.iter().sum(),
            _ => 0,
        }
    }
}
