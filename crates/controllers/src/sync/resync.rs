//! Turns a change that concerns many objects into their keys.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use muster_api::{GroupKind, MemberName, ObjectKey};
use muster_index::{Index, Watch, WatchManager, key_of};
use muster_plan::{
    bundle::{ParsedBundle, is_bundle},
    placement::{PlacementId, ResolvedPlacement},
};
use muster_runtime::informer::CacheStatus;

use super::{
    queues::SyncQueues,
    reconcile::Reconciler,
    state::SyncShared,
    survey::survey,
    trigger::{RETRY_SOON, Resync, Trigger},
};
use crate::reports::{Reports, object::PolicyKey};

/// After a Placement's watches could not be started.
const WATCH_RETRY: Duration = Duration::from_secs(5);

pub async fn resync(reconciler: Arc<Reconciler>, scope: Resync, trigger: Trigger) {
    let Reconciler { context, watches, shared, lanes } = &*reconciler;
    let (index, queues) = (watches.index(), &shared.queues);
    let changed = queues.take_changed(&scope);
    let exists = |member: &MemberName| context.members.registry.member(member).is_some();
    match &scope {
        Resync::All => {
            for placement in index.placements.all() {
                watch(watches, queues, &placement).await;
                if placement.rules.rollout.is_some() {
                    queues.resyncs.deliver(Resync::Placement(placement.id.clone()), trigger);
                }
            }
        }
        Resync::Placement(id) => {
            if let Some((placement, _)) = index.placements.indexed(id) {
                watch(watches, queues, &placement).await;
                if placement.rules.rollout.is_some() {
                    watches.load_revisions(id).await.ok();
                }
            }
        }
        Resync::Turns(id) => {
            if watches.read(|index| survey(index, shared, id, Instant::now())).await.is_err() {
                queues.resyncs.deliver_after(scope, RETRY_SOON, trigger);
            }
            return;
        }
        Resync::Members if !changed.iter().all(exists) => {
            lanes.retain(exists);
            shared.removals.retain(exists);
            shared.reports.retain_members(exists);
        }
        _ => {}
    }
    let keys = keys(&index, shared, &scope, &changed);
    tracing::debug!(?scope, ?changed, ?trigger, objects = HashSet::<_>::from_iter(&keys).len(), "resync");
    let deferred = keys.iter().filter(|key| queues.deferred.contains(*key));
    deferred.for_each(|key| queues.objects.deliver(key.clone(), Trigger::ListEnded));
    keys.into_iter().for_each(|key| queues.objects.deliver(key, trigger));
}

/// Starts the watches of whatever the Placement may select.
async fn watch(watches: &WatchManager, queues: &SyncQueues, placement: &ResolvedPlacement) {
    for watch in watches.index().watches_for(placement) {
        if let Err(reason) = watches.start(watch).await {
            tracing::warn!("{}: {reason}", placement.id);
            queues.resyncs.deliver_after(Resync::Placement(placement.id.clone()), WATCH_RETRY, Trigger::Timer);
        }
    }
}

pub fn keys(index: &Index, shared: &SyncShared, scope: &Resync, changed: &BTreeSet<MemberName>) -> Vec<ObjectKey> {
    let reports = &shared.reports;
    let planned =
        |kind: &GroupKind, namespace: Option<&str>| Vec::from_iter(reports.objects().keys_of(kind, namespace));
    let of_kind = |kind: &GroupKind, namespace: Option<&str>| {
        let templates = index.kind(kind).map(|kind| kind.known_templates(namespace)).unwrap_or_default();
        templates.into_iter().filter(|(_, it)| it.barred.is_none()).map(|(key, _)| key).chain(planned(kind, namespace))
    };
    let bundled = |bundles: Vec<Arc<ParsedBundle>>| {
        bundles.into_iter().flat_map(|it| Vec::from_iter(it.templates.keys().cloned()))
    };
    let governed = |id: &PlacementId| reports.objects().keys_under(&PolicyKey::Placement(id.clone()));
    let sent_from = |kind: Option<&GroupKind>, namespace: Option<&str>| {
        let is_meant = |it: &ObjectKey| {
            kind.is_none_or(|kind| *kind == it.kind) && namespace.is_none_or(|own| *own == *it.namespace)
        };
        Vec::from_iter(index.originals().into_iter().filter(is_meant).flat_map(|it| index.made_from(&it)))
    };
    let mut keys = Vec::new();
    match scope {
        Resync::All => {
            keys = reports.objects().keys();
            keys.extend(bundled(index.bundles.all()).chain(index.propagations.dependencies(None)));
            keys.extend(sent_from(None, None));
            keys.extend(index.propagations.all().map(|propagation| propagation.spec.resource.key()));
            index.kinds().iter().for_each(|kind| keys.extend(of_kind(&kind.info().kind, None).chain(kind.copy_keys())));
        }
        Resync::Known => keys = reports.objects().keys(),
        Resync::Members => {
            let all = reports.objects().keys();
            keys = touched_by(index, shared, changed, all);
        }
        Resync::Governed(id) => keys = governed(id),
        Resync::Placement(id) => {
            keys.extend(governed(id).into_iter().chain(index.propagations.dependencies(Some(id))));
            if let Some((placement, _)) = index.placements.indexed(id) {
                let staging = index.rollouts.loaded(id).filter(|_| placement.rules.rollout.is_some());
                keys.extend(staging.iter().flat_map(|it| it.in_use()).flat_map(|it| it.objects.keys().cloned()));
                keys.extend(index.selection(&placement).templates.into_iter().map(|(key, _)| key));
                if placement.into_namespaces.is_some() {
                    keys.extend(Vec::from_iter(keys.iter().flat_map(|key| index.propagations.dependents(key))));
                }
            }
        }
        Resync::Override(id) => {
            keys = reports.objects().keys_under(&PolicyKey::Override(id.clone()));
            for selector in index.overrides.indexed(id).iter().flat_map(|(policy, _)| &policy.resources) {
                let kinds = index.kinds().into_iter().map(|kind| kind.info().kind.clone());
                for kind in kinds.filter(|kind| is_bundle(&selector.kind) || selector.covers(kind, true)) {
                    keys.extend(planned(&kind, selector.namespace_under(id).filter(|_| !kind.is("", "Namespace"))));
                    keys.extend(sent_from(Some(&kind), selector.namespace_under(id)));
                }
            }
        }
        Resync::Templates(kind, namespace) => {
            // An object whose template went before a start is known only by its Propagation or its copies.
            let propagations = index.propagations.all().filter(|it| it.spec.resource.kind == *kind.kind);
            keys.extend(propagations.map(|it| it.spec.resource.key()));
            index.kind(kind).inspect(|kind| keys.extend(kind.copy_keys()));
            keys.retain(|key| namespace.as_ref().is_none_or(|it| key.namespace == *it));
            keys.splice(..0, of_kind(kind, namespace.as_deref()));
            let sent = sent_from(Some(kind), namespace.as_deref());
            let users = Vec::from_iter(sent.iter().flat_map(|key| index.propagations.dependents(key)));
            keys.extend(sent.into_iter().chain(users));
            // Other kinds' plans read these templates too, and a list tells of no change one by one.
            keys.extend(index.propagations.dependents_of_kind(kind, namespace.as_deref()));
            keys.extend(index.readers_of(kind).iter().flat_map(|reader| planned(reader, namespace.as_deref())));
        }
        Resync::Copies(kind) => {
            let mut names = BTreeSet::new();
            for cache in changed.iter().filter_map(|member| index.kind(kind)?.copies(member)) {
                names.extend(cache.list(None).into_iter().map(|(name, _)| name));
            }
            keys.extend(names.into_iter().map(|name| key_of(kind, name)));
            keys.extend(touched_by(index, shared, changed, planned(kind, None)));
        }
        Resync::Namespace(name) => {
            index.kinds().iter().for_each(|kind| keys.extend(of_kind(&kind.info().kind, Some(name))));
            let itself = Some(GroupKind::new("", "Namespace")).filter(|kind| index.kind(kind).is_some());
            keys.extend(bundled(index.bundles.in_namespace(name)));
            keys.extend(itself.map(|kind| ObjectKey::new(kind, "", name)));
            // What may be sent into it, and what is sent from it, which depends on who may read there.
            keys.extend(
                index.originals().into_iter().map(|original| ObjectKey { namespace: name.clone(), ..original }),
            );
            keys.extend(sent_from(None, Some(name)));
        }
        Resync::Relabel(relabel) => {
            let placements = index.placements.all().into_iter().filter(|it| it.minds(relabel));
            let overrides = index.overrides.all().into_iter().filter(|it| it.minds(relabel));
            let policies = placements
                .map(|it| PolicyKey::Placement(it.id.clone()))
                .chain(overrides.map(|it| PolicyKey::Override(it.id.clone())));
            let objects = reports.objects();
            // An object whose first plan is under way is under no Placement yet, and may have read the old labels.
            keys = shared.queues.objects.running_keys();
            keys.extend(policies.flat_map(|policy| objects.keys_under(&policy)));
        }
        Resync::Turns(_) => {}
        Resync::Original(original) => {
            keys = index.made_from(original);
            // What refers to one of them says whether the host lacks it.
            keys.extend(Vec::from_iter(keys.iter().flat_map(|key| index.propagations.dependents(key))));
        }
        Resync::Dependents(key) => keys = index.propagations.dependents(key),
        Resync::Leaving(member) => keys = shared.removals.budget(member, |budget| budget.leaving()).unwrap_or_default(),
    }
    keys
}

/// Leaves out the objects that are at rest in other members, and that no state of these would bring there.
fn touched_by(
    index: &Index,
    shared: &SyncShared,
    names: &BTreeSet<MemberName>,
    mut keys: Vec<ObjectKey>,
) -> Vec<ObjectKey> {
    let members = index.members().unwrap_or_default();
    let member = |name| members.binary_search_by(|it| it.name.cmp(name)).ok().map(|at| &members[at]);
    // A member can matter to picks, a standby or a rollout without having a copy, and its earlier labels are not known.
    let passes_over = |placement: Arc<ResolvedPlacement>| {
        let choice = &placement.rules.clusters;
        (choice.count.is_none() && choice.standby.is_none() && placement.rules.rollout.is_none())
            && names.iter().all(|name| member(name).is_some_and(|it| !it.is_in(&choice.among)))
    };
    // A plan that is under way may have read the member as it was, and has not been reported yet.
    let running = HashSet::<_>::from_iter(shared.queues.objects.running_keys());
    keys.retain(|key| {
        let report =
            shared.reports.get(key).filter(|it| it.is_at_rest() && names.iter().all(|name| it.copy(name).is_none()));
        let placement = report.and_then(|it| index.placements.get(it.placement.as_ref()?).present());
        !placement.is_some_and(passes_over)
            || running.contains(key)
            || !index.propagations.dependents(key).is_empty()
            || names.iter().any(|name| shared.reports.member(name, |it| it.has_stray(key)))
    });
    keys
}

/// Ends the watches of the kinds that no Placement names and that have no object left.
pub fn retire(watches: &WatchManager, reports: &Reports) {
    let index = watches.index();
    if index.discovery().is_err() {
        return;
    }
    let wanted = index.placements.all().into_iter().flat_map(|placement| index.watches_for(&placement));
    let mut named: HashSet<_> =
        wanted.filter_map(|it| if let Watch::Kind(kind, _) = it { Some(kind) } else { None }).collect();
    named.extend(index.propagations.dependencies(None).into_iter().map(|key| key.kind));
    watches.retire(|kind| {
        named.contains(&kind.info().kind)
            || reports.objects().keys_of(&kind.info().kind, None).next().is_some()
            || kind.copy_caches().iter().any(|cache| cache.status() == CacheStatus::Listing)
    });
}
