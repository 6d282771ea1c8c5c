//! Lists what a policy selects, whoever governs it.

use std::sync::Arc;

use muster_api::ObjectKey;
use muster_plan::{
    bundle::bundle_kind,
    input::Holder,
    placement::{ResolvedPlacement, Subject},
    report::Problem,
    template::Template,
};
use muster_runtime::informer::{CacheStatus, Name};

use crate::engine::{Engine, flaws, kind::key_of};

#[derive(Default)]
pub struct Selection {
    /// In order, and without those that are never propagated.
    pub templates: Vec<(ObjectKey, Arc<Template>)>,
    /// Some kind is still being listed.
    pub partial: bool,
    pub flaws: Vec<Problem>,
}

pub fn selection(engine: &Engine, placement: &ResolvedPlacement) -> Selection {
    let mut selection = Selection::default();
    let Ok(discovery) = engine.kinds.discovery() else { return Selection { partial: true, ..selection } };
    for selector in &placement.resources {
        for resource in flaws::kinds_of(selector, &placement.id, &discovery) {
            let kind = flaws::kind_of(&resource);
            let namespace = selector.namespace_under(&placement.id).filter(|_| resource.namespaced).unwrap_or("");
            let Some(store) = engine.kinds.running(&kind).and_then(|kind| kind.templates(namespace)) else {
                selection.partial = true;
                continue;
            };
            match store.status() {
                CacheStatus::Listing => selection.partial = true,
                CacheStatus::Failing { reason, .. } => {
                    let message = format!("cannot read the host's {kind} objects: {reason}");
                    selection.flaws.push(Problem { reason: "Frozen", message });
                }
                CacheStatus::Synced | CacheStatus::NotServed => {}
            }
            let name = selector.given.objects.name.as_deref();
            let entries = match name.filter(|_| !namespace.is_empty() || !resource.namespaced) {
                Some(name) => Vec::from_iter(
                    store.get(&Name::new(namespace, name)).present().map(|it| (Name::new(namespace, name), it)),
                ),
                None if namespace.is_empty() => store.entries(),
                None => store.entries_in(namespace),
            };
            for (key, template) in entries.into_iter().map(|(name, template)| (key_of(&kind, name), template)) {
                match template.barred {
                    _ if !selects(engine, placement, &key, &template, None) => {}
                    None => selection.templates.push((key, template)),
                    Some(why) if name == Some(&key.name) => {
                        selection
                            .flaws
                            .push(Problem { reason: "Invalid", message: format!("{key} is never propagated: {why}") });
                    }
                    Some(_) => {}
                }
            }
        }
    }
    add_bundled(engine, placement, &mut selection);
    selection.templates.sort_by(|(a, _), (b, _)| a.cmp(b));
    selection.templates.dedup_by(|(a, _), (b, _)| a == b);
    selection.flaws.dedup();
    selection
}

fn add_bundled(engine: &Engine, placement: &ResolvedPlacement, selection: &mut Selection) {
    let is_named = |wide: &bool| placement.resources.iter().any(|selector| selector.covers(&bundle_kind(*wide), !wide));
    for store in [false, true].into_iter().filter(is_named).map(|wide| engine.bundles.store(wide)) {
        let bundles =
            if placement.id.is_cluster_wide() { store.entries() } else { store.entries_in(&placement.id.namespace) };
        for (_, bundle) in bundles {
            let home = bundle.key.home().and_then(|home| engine.namespace(home).present());
            if !placement.selects(Subject {
                key: &bundle.key,
                labels: &bundle.labels,
                home_labels: home.as_ref().map(|it| &it.labels),
            }) {
                continue;
            }
            selection.flaws.extend(
                bundle.refusal().map(|why| Problem { reason: "Invalid", message: format!("{}: {why}", bundle.key) }),
            );
            let taken = bundle
                .templates
                .iter()
                .filter(|(key, it)| it.barred.is_none() && selects(engine, placement, key, it, Some(bundle.holder())));
            selection.templates.extend(taken.map(|(key, template)| (key.clone(), template.clone())));
        }
    }
}

fn selects(
    engine: &Engine,
    placement: &ResolvedPlacement,
    key: &ObjectKey,
    template: &Template,
    holder: Option<Holder>,
) -> bool {
    let home = key.home().and_then(|home| engine.namespace(home).present());
    key.home() != Some(&engine.settings.namespace)
        && placement.takes(
            Subject { key, labels: &template.labels, home_labels: home.as_ref().map(|home| &home.labels) },
            holder,
        )
}
