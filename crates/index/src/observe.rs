//! Reads from the members' caches what is known of one object in each.

use std::{cell::LazyCell, sync::Arc, time::Duration};

use muster_api::{ClusterStatus, CopyState, ObjectKey, Presence, ReplicaMode, Time};
use muster_plan::{
    autoscaler::{AutoscalerKind, Demand},
    capacity::PodShape,
    copy::ManagedCopy,
    input::{ExistingObject, MemberObservation, ObservedCapacity, ObservedCopy, RemovalDecision},
    kinds::{Sizing, kind_rules},
    member::{Member, Reach},
};
use muster_runtime::informer::CacheStatus;

use crate::{
    cache::Cache,
    capacity::Capacity,
    feed::Autoscaler,
    index::Index,
    kind::KindState,
    missing::{Missing, Watch},
    source::TemplateSource,
};

/// How long a first division waits for a member that has not been heard from.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// What the caches show of one object in one member.
pub struct CachedMember {
    copy: ObservedCopy,
    serves_status: bool,
    awaits_definition: bool,
    api_version: Option<Arc<str>>,
    /// `None` if the member's autoscalers cannot be read.
    autoscaler: Option<Option<Autoscaler>>,
    hides_autoscalers: bool,
    demand: Demand,
    capacity: ObservedCapacity,
}

impl CachedMember {
    pub fn observation<'a>(&self, member: &'a Member, last: Option<&'a ClusterStatus>) -> MemberObservation<'a> {
        let had_conflict = last.is_some_and(|last| last.state == CopyState::Conflict);
        MemberObservation {
            member,
            observed: match &self.copy {
                ObservedCopy::Absent(_) if had_conflict => ObservedCopy::Absent(ExistingObject::Suspected),
                copy => copy.clone(),
            },
            serves_status: self.serves_status,
            awaits_definition: self.awaits_definition,
            autoscaled: self.autoscaler.map(|autoscaler| autoscaler.is_some()),
            hides_autoscalers: self.hides_autoscalers,
            ceiling: self.autoscaler.flatten().and_then(|autoscaler| autoscaler.ceiling),
            demand: self.demand,
            capacity: self.capacity.clone(),
            last,
            busy: false,
            dns: Default::default(),
            removal: RemovalDecision::Open,
            holds: None,
            immutable: None,
            running: Default::default(),
            api_version: self.api_version.clone(),
        }
    }
}

impl Index<'_> {
    pub(crate) fn observe(
        &self,
        key: &ObjectKey,
        kind: &(dyn KindState + 'static),
        source: &TemplateSource,
        members: &[Arc<Member>],
    ) -> Result<Vec<CachedMember>, Missing> {
        let since = kind.copies_since().ok_or_else(|| Watch::Copies(key.kind.clone()))?;
        let (rules, is_scaled) = (kind_rules(&key.kind), kind.info().reader.replicas_at().is_some());
        let placement = source.winner.as_ref().filter(|_| is_scaled || rules.sizing == Sizing::Job);
        let dividing = placement.map(|it| &it.rules).filter(|it| it.replicas.mode != ReplicaMode::Duplicate);
        let template = source.template.as_deref().present();
        let target = template.and_then(|it| it.scales.as_ref());
        let target = target.map(|it| ObjectKey::new(it.kind.clone(), &key.namespace, &it.name));
        let shape = LazyCell::new(|| {
            let manifest = template?.content.manifest();
            manifest.pointer(rules.pod_spec.unwrap_or("/spec/template/spec")).map(PodShape::read)
        });
        let definition = LazyCell::new(|| self.propagations.get(&self.definition_of(&key.kind)).present());
        let (mut all, mut unwatched) = (Vec::with_capacity(members.len()), Vec::new());
        for member in members {
            let listing = || {
                let is_new = matches!(member.link.reach, Reach::Ready { since } if Time::now().since(since) < FIRST_LIST_TIMEOUT);
                ObservedCopy::Listing { patient: is_new || since.elapsed() < FIRST_LIST_TIMEOUT }
            };
            let cache = kind.copies(&member.name);
            let mut copy = cache.as_deref().and_then(|cache| observed(cache, key)).unwrap_or_else(listing);
            let autoscaler = if is_scaled { self.autoscaler(member, key, &copy)? } else { Ok(None) };
            if autoscaler == Err(CacheStatus::Listing)
                && matches!(copy, ObservedCopy::Managed(_) | ObservedCopy::Absent(_))
            {
                copy = listing();
            }
            if let ObservedCopy::Managed(claim) = &copy
                && let Some(class) = &claim.live.unused_class
            {
                match self.state.binds_late(&member.name, class).ok_or(Watch::StorageClasses)? {
                    Ok(true) => copy = ObservedCopy::Managed(Arc::new(claim.awaiting_consumer())),
                    Err(CacheStatus::Listing) => copy = listing(),
                    Ok(false) | Err(_) => {}
                }
            }
            let needs_capacity = dividing
                .is_some_and(|it| it.replicas.mode == ReplicaMode::Capacity && member.is_in(&it.clusters.among));
            let capacity = match dividing.and_then(|_| self.state.capacity(&member.name)) {
                Some(Capacity::Known(survey)) => ObservedCapacity::Known(survey.fit(key, shape.as_ref())),
                Some(Capacity::Listing) if needs_capacity => ObservedCapacity::Listing,
                capacity => {
                    unwatched.extend((needs_capacity && capacity.is_none()).then(|| member.name.clone()));
                    ObservedCapacity::Unknown
                }
            };
            let is_unreported = matches!(&copy, ObservedCopy::Managed(copy) if copy.live.unreported_since.is_some());
            let served = cache.and_then(|it| it.resource());
            let serves_status = is_unreported && served.as_ref().is_some_and(|it| it.has_subresource("status"));
            let api_version = served.zip(template).and_then(|(it, template)| kind.info().alias(template, &it));
            let hides_autoscalers = matches!(autoscaler, Err(CacheStatus::Failing { refused: true, .. }));
            let autoscaler = autoscaler.ok();
            let demand = match &target {
                Some(target) => self.demand_on(member, target)?,
                None => autoscaler.flatten().map(|it| it.demand).unwrap_or_default(),
            };
            let awaits_definition = dividing.is_some()
                && matches!(copy, ObservedCopy::NotServed)
                && member.is_ready()
                && definition
                    .as_ref()
                    .and_then(|it| it.spec.cluster(&member.name))
                    .is_some_and(|it| it.leaving.is_none());
            all.push(CachedMember {
                copy,
                serves_status,
                awaits_definition,
                api_version,
                autoscaler,
                hides_autoscalers,
                demand,
                capacity,
            });
        }
        if unwatched.is_empty() { Ok(all) } else { Err(Watch::Capacity(unwatched).into()) }
    }

    /// The member's autoscaler of this workload. `Err` within is the status of a cache that cannot say.
    fn autoscaler(
        &self,
        member: &Member,
        key: &ObjectKey,
        copy: &ObservedCopy,
    ) -> Result<Result<Option<Autoscaler>, CacheStatus>, Watch> {
        let of_kind = |kind| self.state.autoscaler(kind, &member.name, key).ok_or(Watch::Autoscalers(kind));
        // A paused ScaledObject has no HorizontalPodAutoscaler. Most fleets have no KEDA, and are not asked for it
        // until one is placed, or someone else has set a count.
        let may_be_paused = || {
            matches!(copy, ObservedCopy::Managed(it) if !it.owns_replicas && it.stamp.is_some_and(|it| it.replicas.is_some()))
                || self.kind(&AutoscalerKind::ScaledObject.group_kind()).is_some()
        };
        match of_kind(AutoscalerKind::Horizontal)? {
            Ok(None) if may_be_paused() => of_kind(AutoscalerKind::ScaledObject),
            found => Ok(found),
        }
    }

    /// For an autoscaler: how its workload is doing in the member.
    fn demand_on(&self, member: &Member, workload: &ObjectKey) -> Result<Demand, Watch> {
        let copies = self.kind(&workload.kind).and_then(|kind| kind.copies(&member.name));
        let copy = copies.and_then(|copies| copies.get(&workload.into()).present());
        let Some(runs) = copy.and_then(|it| it.live.vitals.replicas) else { return Ok(Demand::default()) };
        let kind = AutoscalerKind::Horizontal;
        Ok(match self.state.autoscaler(kind, &member.name, workload).ok_or(Watch::Autoscalers(kind))? {
            Ok(found) => Demand { runs: Some(runs.desired), ..found.map(|it| it.demand).unwrap_or_default() },
            // It may be held back, and must not be taken for idle.
            Err(_) => Demand::default(),
        })
    }
}

/// `None` while the cache is being listed.
fn observed(cache: &dyn Cache<ManagedCopy>, key: &ObjectKey) -> Option<ObservedCopy> {
    Some(match cache.get(&key.into()) {
        Presence::Present(copy) => ObservedCopy::Managed(copy),
        Presence::Absent => ObservedCopy::Absent(ExistingObject::Unchecked),
        Presence::Unknown(reason) => match cache.status() {
            CacheStatus::NotServed => ObservedCopy::NotServed,
            CacheStatus::Failing { reason, refused } => ObservedCopy::Failing { reason, refused },
            // Asked again, since the list may have ended in between. If not, this one object is unreadable.
            CacheStatus::Synced if matches!(cache.get(&key.into()), Presence::Unknown(_)) => {
                ObservedCopy::Failing { reason, refused: true }
            }
            CacheStatus::Listing | CacheStatus::Synced => return None,
        },
    })
}
