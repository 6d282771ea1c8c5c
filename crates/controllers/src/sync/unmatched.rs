//! Finds what a Placement or an Override names in vain, for its status and for `muster plan`.

use std::{cell::LazyCell, sync::Arc};

use muster_api::ObjectKey;
use muster_plan::{
    member::Member,
    output::OverrideOutcome,
    overrides::OverridePolicy,
    placement::{PlacementId, ResolvedPlacement, Selector},
    unmatched,
};

use super::selection::Selection;
use crate::engine::Engine;

/// The object that the selector names, if it is among these. That saves reading every other name.
fn named<'a>(
    selector: &Selector,
    id: &PlacementId,
    mut keys: impl Iterator<Item = &'a ObjectKey>,
) -> Option<Vec<ObjectKey>> {
    let name = selector.given.objects.name.as_deref()?;
    keys.find(|key| *key.name == *name && selector.could_mean(id, key)).map(|key| vec![key.clone()])
}

/// Its objects and stages. [`unmatched::members`] has the rest.
pub fn of_policy(
    engine: &Engine,
    placement: &ResolvedPlacement,
    selection: &Selection,
    members: &[Arc<Member>],
) -> Vec<String> {
    let in_host = |selector: &Selector| {
        let namespace = selector.namespace_under(&placement.id).filter(|_| !selector.kind.is("", "Namespace"));
        let kinds = engine.kinds.all_running().into_iter().filter(|kind| selector.covers(&kind.kind, true));
        let plain = kinds.flat_map(|kind| kind.watched(namespace.unwrap_or(""))).map(|(key, _)| key);
        let bundles = engine.bundles.all();
        // Only `exclude` looks into a Bundle.
        let packed = bundles.iter().filter(|_| placement.exclude.contains(selector)).flat_map(|it| it.templates.keys());
        plain.chain(bundles.iter().map(|bundle| &bundle.key).chain(packed).cloned()).collect()
    };
    let known = |selector: &Selector| {
        named(selector, &placement.id, selection.templates.iter().map(|(key, _)| key))
            .unwrap_or_else(|| in_host(selector))
    };
    let mut found = unmatched::stages(placement, members);
    // Unknown is not absent.
    if selection.flaws.iter().all(|problem| problem.reason != "Frozen") {
        found.extend(unmatched::objects(
            &placement.id,
            [&placement.resources, &placement.exclude],
            "in the host",
            known,
        ));
    }
    found
}

/// `outcomes` are the placed objects that it selects, with what it did to each.
pub fn of_override(
    engine: &Engine,
    override_policy: &OverridePolicy,
    outcomes: &[(&ObjectKey, &OverrideOutcome)],
    members: &[Arc<Member>],
) -> Vec<String> {
    let placed = LazyCell::new(|| {
        let records = engine.records.store().entries();
        let resources = records.iter().flat_map(|(_, it)| [&it.spec.resource].into_iter().chain(&it.spec.source));
        Vec::from_iter(resources.map(|resource| resource.key()))
    });
    let known = |selector: &Selector| {
        named(selector, &override_policy.id, outcomes.iter().map(|(key, _)| *key))
            .unwrap_or_else(|| Vec::clone(&placed))
    };
    let mut found = unmatched::objects(
        &override_policy.id,
        [&override_policy.resources, &override_policy.exclude],
        "placed",
        known,
    );
    found.extend(unmatched::rules(override_policy, members, outcomes.iter().map(|(_, outcome)| *outcome)));
    found
}
