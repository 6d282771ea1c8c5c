//! Reads what other templates mean for one object's plan: its autoscaler, its target, and its dependencies.

use std::sync::Arc;

use muster_api::{GroupKind, Labels, ObjectKey, Presence, Propagation, ReplicaMode};
use muster_plan::{
    placement::{ResolvedPlacement, Subject},
    template::{Bounds, Template},
};
use muster_runtime::informer::CacheStatus;

use super::{
    gather::Halt,
    source::{self, Source},
};
use crate::engine::{Engine, kind::Kind};

fn divides(placement: &ResolvedPlacement) -> bool {
    placement.rules.replicas.mode != ReplicaMode::Duplicate
}

fn autoscaler_kind() -> GroupKind {
    GroupKind::new("autoscaling", "HorizontalPodAutoscaler")
}

/// The kind, once its templates in this namespace have been listed.
async fn listed(engine: &Engine, kind: &GroupKind, namespace: &str) -> Result<Option<Arc<Kind>>, Halt> {
    let kind = engine.kinds.get(kind, None).await.map_err(|_| Halt::Early)?;
    let store = kind.as_ref().and_then(|kind| kind.templates(namespace));
    if store.is_some_and(|store| store.status() == CacheStatus::Listing) { Err(Halt::Early) } else { Ok(kind) }
}

/// Another object's source, if a policy selects it.
async fn selected(engine: &Engine, key: &ObjectKey) -> Result<Option<Source>, Halt> {
    if !engine.placements.covers(&key.kind, &key.namespace) && engine.bundles.holding(key).is_empty() {
        return Ok(None);
    }
    let Some(kind) = engine.kinds.get(&key.kind, None).await.map_err(|_| Halt::Early)? else { return Ok(None) };
    match source::find(engine, key, &kind, engine.records.get(key).present().as_deref(), &[]) {
        Ok(source) => Ok(Some(source).filter(|source| source.winner.is_some())),
        Err(Halt::Unrelated) => Ok(None),
        Err(Halt::Unsynced | Halt::Early) => Err(Halt::Early),
    }
}

/// An autoscaler's bounds follow its workload's shares, so it waits for those.
pub async fn target_record(
    engine: &Engine,
    key: &ObjectKey,
    autoscaler: &Template,
) -> Result<Option<Arc<Propagation>>, Halt> {
    let Some(target) = &autoscaler.scales else { return Ok(None) };
    let target = ObjectKey::new(target.kind.clone(), &key.namespace, &target.name);
    if let Some(record) = engine.records.get(&target).present() {
        return Ok(Some(record));
    }
    let winner = selected(engine, &target).await?.and_then(|source| source.winner);
    if winner.is_some_and(|winner| divides(&winner) && !winner.rules.release) { Err(Halt::Early) } else { Ok(None) }
}

/// Whether an object is enforced, and whether it is also written with muster's own rights.
fn authority(key: &ObjectKey, source: &Source, home_labels: Option<&Labels>) -> (bool, bool) {
    let Some((winner, template)) = source.winner.as_ref().zip(source.template.as_deref().present()) else {
        return (false, false);
    };
    let subject = Subject { key, labels: &template.labels, home_labels };
    (winner.enforced, winner.vouches_for(subject, source.bundle.as_ref().map(|bundle| bundle.holder())))
}

/// The highest minimum among the placed autoscalers of this workload, and the bounds of one that its own policy places.
/// One with less authority than the workload has no say, or a tenant could resize what is enforced.
pub async fn autoscaling(
    engine: &Engine,
    key: &ObjectKey,
    workload: &Source,
    home_labels: Option<&Labels>,
) -> Result<(Presence<u32>, Option<Bounds>), Halt> {
    if engine.placements.covers(&autoscaler_kind(), &key.namespace) {
        let store =
            listed(engine, &autoscaler_kind(), &key.namespace).await?.and_then(|kind| kind.templates(&key.namespace));
        if let Some(CacheStatus::Failing { reason, .. }) = store.map(|store| store.status()) {
            return Ok((Presence::Unknown(reason), None));
        }
    }
    let (mut least, mut own, needed) = (None, None, authority(key, workload, home_labels));
    let mut autoscalers = autoscalers_of(engine, key);
    autoscalers.sort();
    for autoscaler in autoscalers {
        let has_say = |it: &Source| authority(&autoscaler, it, home_labels) >= needed;
        let Some(source) = selected(engine, &autoscaler).await?.filter(has_say) else { continue };
        let is_own = source.winner.zip(workload.winner.as_ref()).is_some_and(|(one, other)| one.id == other.id);
        let bounds = source.template.present().and_then(|template| Some(template.scales.as_ref()?.bounds));
        (least, own) = (least.max(bounds.map(|bounds| bounds.min)), own.or(bounds.filter(|_| is_own)));
    }
    Ok((least.map_or(Presence::Absent, Presence::Present), own))
}

/// The autoscaler templates that target this workload, among the plain ones and those bundled in its namespace.
pub fn autoscalers_of(engine: &Engine, workload: &ObjectKey) -> Vec<ObjectKey> {
    let kind = autoscaler_kind();
    let mut templates = engine.kinds.running(&kind).map(|kind| kind.watched(&workload.namespace)).unwrap_or_default();
    let bundles = engine.bundles.store(false).entries_in(&workload.namespace).into_iter().map(|(_, bundle)| bundle);
    for bundle in bundles.chain(engine.bundles.holding(workload)) {
        let within = bundle.templates.range(ObjectKey::new(kind.clone(), &workload.namespace, "")..);
        let within = within.take_while(|(key, _)| key.kind == kind && key.namespace == workload.namespace);
        templates.extend(within.map(|(key, template)| (key.clone(), template.clone())));
    }
    let targets = |template: &Template| {
        template.scales.as_ref().is_some_and(|it| it.kind == workload.kind && *it.name == *workload.name)
    };
    templates.into_iter().filter(|(_, template)| targets(template)).map(|(key, _)| key).collect()
}

/// What the template refers to, does not call optional, and has no source in the host that it could come from.
pub async fn missing(engine: &Engine, key: &ObjectKey, template: &Template) -> Result<Vec<ObjectKey>, Halt> {
    let mut missing = Vec::new();
    for reference in &template.references {
        let dependency = reference.key(&key.namespace);
        if engine.bundles.holding(&dependency).is_empty() || selected(engine, &dependency).await?.is_none() {
            let plain = listed(engine, &dependency.kind, &key.namespace).await?.map(|kind| kind.template(&dependency));
            missing.extend((!reference.optional && plain == Some(Presence::Absent)).then_some(dependency));
        }
    }
    Ok(missing)
}
