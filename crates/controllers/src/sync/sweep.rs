//! Turns a change that concerns many objects into their keys.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use muster_api::{GroupKind, MemberName, ObjectKey};
use muster_plan::{
    bundle::is_bundle,
    member::Relabel,
    overrides::OverrideId,
    placement::{PlacementId, ResolvedPlacement},
};
use muster_runtime::{deliverer::Priority, informer::CacheStatus};

use super::selection::selection;
use crate::engine::{
    Engine,
    board::{Reportable, Sweep},
    flaws,
    kind::key_of,
};

/// Lets the plans that follow a change come before the status that sums them up.
const POLICY_STATUS: Duration = Duration::from_millis(200);
const AWAIT_DISCOVERY: Duration = Duration::from_millis(100);

pub async fn run(engine: &Engine, sweep: Sweep, priority: Priority) {
    let board = &engine.board;
    let keys = match &sweep {
        Sweep::All => everything(engine).await,
        Sweep::Known => board.memos.lock().keys(),
        Sweep::Placement(id) => of_policy(engine, id).await,
        Sweep::Picks(id) => board.memos.lock().under(&Reportable::ResolvedPlacement(id.clone())).cloned().collect(),
        Sweep::Templates(kind, namespace) => {
            let waiting = |placement: &Arc<ResolvedPlacement>| {
                placement.resources.iter().any(|it| {
                    it.covers(kind, true)
                        && (namespace.is_empty() || it.namespace_under(&placement.id) == Some(namespace))
                })
            };
            for placement in engine.placements.all().into_iter().filter(waiting) {
                board.report(Reportable::ResolvedPlacement(placement.id.clone()), POLICY_STATUS);
            }
            [of_kind(engine, kind, namespace), traces(engine, kind, namespace)].concat()
        }
        Sweep::Copies(kind, member) => {
            let store = engine.kinds.running(kind).and_then(|kind| kind.watched_copies()?.member(member));
            let copies = store.iter().flat_map(|store| store.entries()).map(|(name, _)| key_of(kind, name));
            let mut keys: Vec<_> = copies.collect();
            keys.extend(board.memos.lock().keys_in(kind, "").cloned());
            keys
        }
        Sweep::Recorded(..) if engine.kinds.discovery().is_err() => {
            return board.sweeps.deliver_after(sweep, AWAIT_DISCOVERY, priority);
        }
        Sweep::Recorded(kind, version) => {
            // If it cannot be started now, the first plan of such an object says why.
            engine.kinds.get(kind, Some(version)).await.ok().flatten().inspect(|kind| _ = kind.copies());
            return;
        }
        Sweep::Namespace(namespace) => {
            let within = engine.kinds.all_running().into_iter().flat_map(|kind| of_kind(engine, &kind.kind, namespace));
            let itself = engine.kinds.running(&GroupKind::new("", "Namespace"));
            let bundles = engine.bundles.store(false).entries_in(namespace);
            let bundled = bundles.iter().flat_map(|(_, bundle)| bundle.templates.keys().cloned());
            within.chain(bundled).chain(itself.map(|kind| ObjectKey::new(kind.kind.clone(), "", namespace))).collect()
        }
        Sweep::Relabel(relabel) => of_relabel(engine, relabel),
        Sweep::Override(id) => of_override(engine, id),
        Sweep::Users(key) => engine.records.needs().users(key),
        Sweep::Leaving(member) => board.ledger.lock().leaving(member),
        Sweep::ObservedCapacity(member) => engine.pressures.review(member),
    };
    let held_up: Vec<_> = {
        let memos = board.memos.lock();
        keys.iter().filter(|key| memos.get(key).is_some_and(|memo| memo.held_up)).cloned().collect()
    };
    // Not as edits, or many that wait for one slow member would hold up fresh edits to the others.
    held_up.into_iter().for_each(|key| board.keys.deliver(key, Priority::New));
    keys.into_iter().for_each(|key| board.keys.deliver(key, priority));
}

pub fn members_changed(engine: &Engine, members: BTreeSet<MemberName>) {
    engine.board.sweep(if members.contains("") { Sweep::All } else { Sweep::Known });
    review_names(engine);
    for member in members {
        engine.board.report(Reportable::Member(member), Duration::from_secs(1));
    }
}

/// A member can be what a name or a selector lacked, or be more like it than any other, even where nothing is placed.
fn review_names(engine: &Engine) {
    let names_any = |it: &Arc<ResolvedPlacement>| it.rules.rollout.is_some() || it.named_members().next().is_some();
    let placements =
        engine.placements.all().into_iter().filter(names_any).map(|it| Reportable::ResolvedPlacement(it.id.clone()));
    let overrides = engine.overrides.all().into_iter().map(|it| Reportable::Override(it.id.clone()));
    placements.chain(overrides).for_each(|what| engine.board.report(what, POLICY_STATUS));
}

/// Ends the watches of the kinds that no policy names and that have no object left.
pub fn retire(engine: &Engine) {
    let (placements, Ok(discovery)) = (engine.placements.all(), engine.kinds.discovery()) else { return };
    let selectors =
        placements.iter().flat_map(|placement| placement.resources.iter().map(move |it| (it, &placement.id)));
    let mut named: HashSet<_> = selectors
        .flat_map(|(it, placement)| flaws::kinds_of(it, placement, &discovery))
        .map(|it| flaws::kind_of(&it))
        .collect();
    named.extend(engine.records.needs().dependencies(None).into_iter().map(|key| key.kind));
    engine.kinds.retain(|kind| {
        let stores = kind.watched_copies().map(|copies| copies.members()).unwrap_or_default();
        named.contains(&kind.kind)
            || engine.board.memos.lock().keys_in(&kind.kind, "").next().is_some()
            || stores.iter().any(|(_, store)| store.status() == CacheStatus::Listing)
    });
}

async fn everything(engine: &Engine) -> Vec<ObjectKey> {
    for placement in engine.placements.all() {
        watch(engine, &placement).await;
        engine.board.report(Reportable::ResolvedPlacement(placement.id.clone()), POLICY_STATUS);
        if placement.rules.rollout.is_some() {
            engine.board.sweep(Sweep::Placement(placement.id.clone()));
        }
    }
    for override_policy in engine.overrides.all() {
        engine.board.report(Reportable::Override(override_policy.id.clone()), POLICY_STATUS);
    }
    let mut keys = engine.board.memos.lock().keys();
    for bundle in engine.bundles.all() {
        engine.board.report(Reportable::Bundle(bundle.key.clone()), POLICY_STATUS);
        keys.extend(bundle.templates.keys().cloned());
    }
    keys.extend(engine.records.needs().dependencies(None));
    keys.extend(engine.records.store().entries().iter().map(|(_, record)| record.spec.resource.key()));
    for kind in engine.kinds.all_running() {
        keys.extend(of_kind(engine, &kind.kind, ""));
        let stores = kind.watched_copies().map(|copies| copies.members()).unwrap_or_default();
        keys.extend(stores.iter().flat_map(|(_, store)| store.entries()).map(|(name, _)| key_of(&kind.kind, name)));
    }
    keys
}

/// The objects that have a record or a copy. One whose template went before a start is known by nothing else.
fn traces(engine: &Engine, kind: &GroupKind, namespace: &str) -> Vec<ObjectKey> {
    let records = engine.records.store().entries().into_iter().filter(|(_, it)| it.spec.resource.kind == *kind.kind);
    let stores = engine.kinds.running(kind).and_then(|kind| Some(kind.watched_copies()?.members()));
    let copies = stores.iter().flatten().flat_map(|(_, store)| store.entries()).map(|(name, _)| key_of(kind, name));
    let keys = records.map(|(_, record)| record.spec.resource.key()).chain(copies);
    keys.filter(|key| namespace.is_empty() || *key.namespace == *namespace).collect()
}

fn of_kind(engine: &Engine, kind: &GroupKind, namespace: &str) -> Vec<ObjectKey> {
    let templates = engine.kinds.running(kind).map(|kind| kind.watched(namespace)).unwrap_or_default();
    let mut keys: Vec<_> = templates.into_iter().filter(|(_, it)| it.barred.is_none()).map(|(key, _)| key).collect();
    keys.extend(engine.board.memos.lock().keys_in(kind, namespace).cloned());
    keys
}

async fn of_policy(engine: &Engine, id: &PlacementId) -> Vec<ObjectKey> {
    let mut keys: Vec<_> =
        engine.board.memos.lock().under(&Reportable::ResolvedPlacement(id.clone())).cloned().collect();
    keys.extend(engine.records.needs().dependencies(Some(id)));
    engine.board.review_rollout(id, POLICY_STATUS);
    if let Some((placement, _)) = engine.placements.get(id) {
        watch(engine, &placement).await;
        if placement.rules.rollout.is_some()
            && let Ok(staging) = engine.rollouts.staging(id).await
        {
            keys.extend(staging.in_use().flat_map(|revision| revision.objects.keys().cloned()));
        }
        keys.extend(selection(engine, &placement).templates.into_iter().map(|(key, _)| key));
        engine.board.report(Reportable::ResolvedPlacement(id.clone()), POLICY_STATUS);
    }
    keys
}

fn of_relabel(engine: &Engine, relabel: &Relabel) -> Vec<ObjectKey> {
    review_names(engine);
    let (placements, overrides) = (engine.placements.all(), engine.overrides.all());
    let placements =
        placements.iter().filter(|it| it.minds(relabel)).map(|it| Reportable::ResolvedPlacement(it.id.clone()));
    let overrides = overrides.iter().filter(|it| it.minds(relabel)).map(|it| Reportable::Override(it.id.clone()));
    let memos = engine.board.memos.lock();
    // An object whose first plan is under way is filed under nothing yet, and may have read the old labels.
    let mut keys = engine.board.keys.running_keys();
    keys.extend(placements.chain(overrides).flat_map(|file| memos.under(&file).cloned()));
    keys
}

fn of_override(engine: &Engine, id: &OverrideId) -> Vec<ObjectKey> {
    let reportable = Reportable::Override(id.clone());
    let (override_policy, kinds) = (engine.overrides.get(id), engine.kinds.all_running());
    let memos = engine.board.memos.lock();
    let mut keys: Vec<_> = memos.under(&reportable).cloned().collect();
    for selector in override_policy.iter().flat_map(|(override_policy, _)| &override_policy.resources) {
        for kind in
            kinds.iter().map(|kind| &kind.kind).filter(|kind| is_bundle(&selector.kind) || selector.covers(kind, true))
        {
            let namespace = selector.namespace_under(id).filter(|_| !kind.is("", "Namespace"));
            keys.extend(memos.keys_in(kind, namespace.unwrap_or("")).cloned());
        }
    }
    engine.board.report(reportable, POLICY_STATUS);
    keys
}

/// Starts the watches of whatever the policy may select.
pub async fn watch(engine: &Engine, placement: &ResolvedPlacement) {
    let Ok(discovery) = engine.kinds.discovery() else { return };
    for selector in &placement.resources {
        for resource in flaws::kinds_of(selector, &placement.id, &discovery) {
            match engine.kinds.get(&flaws::kind_of(&resource), None).await {
                Ok(kind) => {
                    drop(kind.map(|kind| kind.templates(selector.namespace_under(&placement.id).unwrap_or(""))))
                }
                Err(reason) => {
                    tracing::warn!("{}: {reason}", placement.id);
                    engine.board.sweeps.deliver_after(
                        Sweep::Placement(placement.id.clone()),
                        Duration::from_secs(5),
                        Priority::Resync,
                    );
                }
            }
        }
    }
}
