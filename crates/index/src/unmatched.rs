//! Finds the names in a Placement or an Override that match nothing, for its status and for `muster plan`.

use std::{cell::LazyCell, sync::Arc};

use muster_api::{ObjectKey, PropagationSpec};
use muster_plan::{
    member::Member,
    output::OverrideOutcome,
    overrides::OverridePolicy,
    placement::{PlacementId, ResolvedPlacement, Selector},
    unmatched,
};

use crate::{index::Index, selection::Selection};

/// The object that the selector names, if it is among these. That saves reading every other name.
fn named<'a>(
    selector: &Selector,
    id: &PlacementId,
    mut keys: impl Iterator<Item = &'a ObjectKey>,
) -> Option<Vec<ObjectKey>> {
    let name = selector.given.objects.name.as_deref()?;
    keys.find(|key| *key.name == *name && selector.could_mean(id, key)).map(|key| vec![key.clone()])
}

impl Index<'_> {
    /// Its objects and stages. [`unmatched::members`] has the rest.
    pub fn unmatched_in_placement(
        &self,
        placement: &ResolvedPlacement,
        selection: &Selection,
        members: &[Arc<Member>],
    ) -> Vec<String> {
        let in_host = |selector: &Selector| {
            let namespace = selector.namespace_under(&placement.id).filter(|_| !selector.kind.is("", "Namespace"));
            let kinds = self.kinds().into_iter().filter(|kind| selector.covers(&kind.info().kind, true));
            let plain = kinds.flat_map(|kind| kind.known_templates(namespace)).map(|(key, _)| key);
            let bundles = self.bundles.all();
            // Only `exclude` looks into a Bundle.
            let held =
                bundles.iter().filter(|_| placement.exclude.contains(selector)).flat_map(|it| it.templates.keys());
            plain.chain(bundles.iter().map(|bundle| &bundle.key).chain(held).cloned()).collect()
        };
        let selected = || selection.templates.iter().map(|(key, _)| key);
        let known =
            |selector: &Selector| named(selector, &placement.id, selected()).unwrap_or_else(|| in_host(selector));
        let mut found = unmatched::stages(placement, members);
        // Unknown is not absent.
        if !selection.is_frozen() {
            let selectors = [&placement.resources[..], &placement.exclude];
            found.extend(unmatched::objects(&placement.id, selectors, "in the host", known));
        }
        found
    }

    /// `outcomes` are the placed objects that it selects, with what it did to each.
    pub fn unmatched_in_override(
        &self,
        policy: &OverridePolicy,
        outcomes: &[(&ObjectKey, &OverrideOutcome)],
        members: &[Arc<Member>],
    ) -> Vec<String> {
        let placed = LazyCell::new(|| {
            let keys = |spec: &PropagationSpec| [Some(spec.resource.key()), spec.source.as_ref().map(|it| it.key())];
            Vec::from_iter(self.propagations.all().flat_map(|it| keys(&it.spec)).flatten())
        });
        let selected = || outcomes.iter().map(|(key, _)| *key);
        let known =
            |selector: &Selector| named(selector, &policy.id, selected()).unwrap_or_else(|| Vec::clone(&placed));
        let mut found = unmatched::objects(&policy.id, [&policy.resources, &policy.exclude], "placed", known);
        found.extend(unmatched::rules(policy, members, outcomes.iter().map(|(_, outcome)| *outcome)));
        found
    }
}
