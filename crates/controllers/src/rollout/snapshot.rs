//! What a policy places now: the makings of a revision.

use std::sync::Arc;

use muster_api::{ObjectKey, Presence};
use muster_plan::{
    input::Dependent,
    overrides::selecting,
    placement::{ResolvedPlacement, Subject},
    rollout::{Pinned, Revision, Staging},
    tenants::Access,
};
use muster_runtime::informer::CacheStatus;

use crate::{
    engine::Engine,
    sync::{Halt, selection::selection, source},
};

/// The templates that the policy governs, what those refer to, and the Overrides of each. `None` while any is unknown.
pub async fn take(engine: &Engine, placement: &Arc<ResolvedPlacement>) -> Option<Revision> {
    let selection = selection(engine, placement);
    if selection.partial || selection.flaws.iter().any(|problem| problem.reason == "Frozen") {
        return None;
    }
    let mut revision = Revision {
        definitions: engine.overrides.view([]).ok()?.definitions.map(|uid| uid.to_string()),
        ..Revision::default()
    };
    let mut keys: Vec<_> = selection.templates.into_iter().map(|(key, _)| (key, false)).collect();
    let need = [Dependent { member: "".into(), placement: Some(placement.clone()), former: false, hold: None }];
    while let Some((key, is_referred)) = keys.pop() {
        if revision.objects.contains_key(&key) {
            continue;
        }
        let version =
            engine.bundles.holding(&key).first().and_then(|it| Some(it.templates.get(&key)?.api_version.clone()));
        let Some(kind) = engine.kinds.get(&key.kind, version.as_deref()).await.ok()? else { continue };
        let needs = if is_referred { &need[..] } else { &[] };
        let source = match source::find(engine, &key, &kind, engine.records.get(&key).present().as_deref(), needs) {
            Ok(source) => source,
            Err(Halt::Unrelated) => continue,
            Err(Halt::Unsynced | Halt::Early) => return None,
        };
        let template = match &source.template {
            _ if source.placements.is_err() => return None,
            _ if source.access == Access::None => continue,
            Presence::Present(template) if source.winner.as_ref().is_some_and(|winner| winner.id == placement.id) => {
                template.clone()
            }
            Presence::Present(_) | Presence::Absent => continue,
            Presence::Unknown(_) => return None,
        };
        let holder = source.bundle.as_ref().map(|bundle| bundle.holder());
        let names = [(&key, &template.labels)].into_iter().chain(holder.map(|holder| (holder.key, holder.labels)));
        let home = key.home().and_then(|home| engine.namespace(home).present());
        let subject =
            Subject { key: &key, labels: &template.labels, home_labels: home.as_ref().map(|home| &home.labels) };
        let overrides = selecting(&engine.overrides.view(names).ok()?.candidates, subject, holder, placement.enforced);
        keys.extend(template.references.iter().map(|reference| (reference.key(&key.namespace), true)));
        let privileged = placement.vouches_for(subject, holder);
        revision.objects.insert(key, Pinned { template, overrides, introduced: false, privileged });
    }
    Some(revision)
}

pub fn mark_introduced(engine: &Engine, staging: &Staging, revision: &mut Revision) {
    let is_unproven = |other: &&Arc<Revision>| staging.good.as_ref().is_none_or(|good| other.number > good.number);
    for (key, pinned) in &mut revision.objects {
        let earlier = staging.revisions.iter().filter(is_unproven).find_map(|other| other.objects.get(key));
        pinned.introduced = earlier.map_or_else(|| is_nowhere(engine, key), |earlier| earlier.introduced);
    }
}

/// Whether every member that is recorded for it is known to have no copy.
fn is_nowhere(engine: &Engine, key: &ObjectKey) -> bool {
    let (Some(kind), Ok(record)) = (engine.kinds.running(&key.kind), engine.records.get(key).known()) else {
        return false;
    };
    let is_known = |member| {
        kind.watched_copies()
            .and_then(|it| it.member(member))
            .is_some_and(|it| matches!(it.status(), CacheStatus::Synced | CacheStatus::NotServed))
    };
    !kind.has_copy(key) && record.iter().flat_map(|record| &record.spec.clusters).all(|entry| is_known(&entry.name))
}
