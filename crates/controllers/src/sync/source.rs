//! Finds an object's template: a plain object in the host, or a manifest in a Bundle.

use std::sync::Arc;

use kube::core::GroupVersionKind;
use muster_api::{ObjectKey, Presence, Propagation};
use muster_client::discovery::Served;
use muster_plan::{
    bundle::ParsedBundle,
    dependency_placement,
    input::{CrdIdentity, Dependent},
    placement::{PlacementId, ResolvedPlacement, Subject},
    template::Template,
    tenants::{Access, Contest},
};
use muster_runtime::informer::CacheStatus;

use super::gather::Halt;
use crate::engine::{Engine, kind::Kind, shelf::View};

pub struct Source {
    pub template: Presence<Arc<Template>>,
    pub bundle: Option<Arc<ParsedBundle>>,
    pub placements: Result<View<ResolvedPlacement>, Arc<str>>,
    /// The policy that is expected to govern it.
    pub winner: Option<Arc<ResolvedPlacement>>,
    /// What the tenants of its namespace may do with its kind, where that matters.
    pub tenants: Access,
    /// What the winner's author is known to be allowed to do with it.
    pub access: Access,
    /// The other sources that a policy selects, in words, each with that policy.
    pub rivals: Vec<(String, PlacementId)>,
    implied: bool,
    /// The UID of the CRD of its kind, or of its Bundle's. `Err` if the host no longer has it.
    definition: Result<Option<Arc<str>>, ()>,
}

impl Source {
    fn new(
        engine: &Engine,
        key: &ObjectKey,
        kind: &Kind,
        template: Presence<Arc<Template>>,
        bundle: Option<Arc<ParsedBundle>>,
        needs: &[Dependent],
    ) -> Result<Self, Halt> {
        let present = template.clone().present();
        let name = match &bundle {
            Some(bundle) => Some((&bundle.key, &bundle.labels)),
            None => present.as_ref().map(|template| (key, &template.labels)),
        };
        let mut placements =
            engine.placements.view(name).map_err(|why| format!("cannot read the Placements: {why}").into());
        let (mut winner, mut implied, mut tenants, mut access) = (None, false, Access::Full, Access::Full);
        if let (Ok(view), Some(template)) = (&placements, &present)
            && template.barred.is_none()
            && key.home() != Some(&engine.settings.namespace)
        {
            let home = key.home().and_then(|home| engine.namespace(home).present());
            let subject =
                Subject { key, labels: &template.labels, home_labels: home.as_ref().map(|home| &home.labels) };
            let holder = bundle.as_ref().map(|it| it.holder());
            let contest = Contest { template: subject, holder, candidates: &view.candidates };
            let mut unsynced_reason = None;
            if contest.depends_on_tenants() {
                match engine.rbac.least_access(&key.namespace, &key.kind.group, &plural(kind)) {
                    Ok(least) => tenants = least,
                    Err(CacheStatus::Listing) => return Err(Halt::Unsynced),
                    Err(status) => (tenants, unsynced_reason) = (Access::None, status.unsynced_reason()),
                }
            }
            let direct = contest.ranked(tenants).first().copied();
            let brought = dependency_placement(needs, subject)
                .filter(|it| bundle.is_none() && direct.is_none_or(|direct| it.enforced && !direct.enforced));
            (winner, implied) = (brought.or(direct).cloned(), brought.is_some());
            access = winner.as_ref().map_or(access, |winner| contest.access(winner, tenants));
            if let Some(reason) = unsynced_reason {
                placements = Err(format!("cannot read the host's roles and bindings: {reason}").into());
            }
        }
        Ok(Self {
            template,
            bundle,
            placements,
            winner,
            tenants,
            access,
            rivals: Vec::new(),
            implied,
            definition: Ok(None),
        })
    }

    pub fn definition(&self) -> CrdIdentity<'_> {
        match &self.definition {
            Ok(Some(uid)) => CrdIdentity::Custom(uid),
            Ok(None) => CrdIdentity::BuiltIn,
            Err(()) => CrdIdentity::Gone,
        }
    }

    fn describe(&self) -> String {
        self.bundle.as_ref().map_or_else(|| "an object in the host".to_owned(), |bundle| bundle.key.to_string())
    }

    /// Why it has more than one source, if it has.
    pub fn conflict(&self) -> Option<String> {
        let (rival, _) = self.rivals.first()?;
        Some(format!("it comes from {}, so the one from {rival} is not used; remove one of them", self.describe()))
    }
}

/// Of the sources that a policy selects, an enforced one wins, and then the one that is already in use. With none
/// selected, the recorded one still says whether the template exists.
pub fn find(
    engine: &Engine,
    key: &ObjectKey,
    kind: &Kind,
    record: Option<&Propagation>,
    needs: &[Dependent],
) -> Result<Source, Halt> {
    let recorded = record.and_then(|record| record.spec.source.as_ref()).map(|source| source.key());
    let holders = engine.bundles.holding(key);
    let sources = holders.iter().map(|bundle| bundled(engine, key, kind, &bundle.key, needs));
    let mut sources = sources.collect::<Result<Vec<_>, _>>()?;
    sources.retain(|source| source.winner.is_some());
    let may_be_plain = !needs.is_empty() || engine.placements.covers(&key.kind, key.home().unwrap_or_default());
    let was_plain = recorded.is_none() && (record.is_some() || sources.is_empty());
    let plain = (may_be_plain || was_plain).then(|| plain(engine, key, kind, needs)).transpose()?;
    let (selected, unselected) = match plain {
        Some(plain) if plain.winner.is_some() => (Some(plain), None),
        plain => (None, plain),
    };
    sources.extend(selected);
    let fallback = match &recorded {
        Some(bundle) => Some(bundled(engine, key, kind, bundle, needs)?),
        None => unselected,
    };
    let is_enforced = |source: &Source| source.winner.as_ref().is_some_and(|winner| winner.enforced);
    sources.sort_by_key(|source| {
        let bundle = source.bundle.as_ref().map(|bundle| bundle.key.clone());
        // An enforced policy can also select what a tenant wrote, which must not displace the operator's.
        let is_operators = is_enforced(source) && bundle.as_ref().is_some_and(|bundle| bundle.namespace.is_empty());
        (!is_enforced(source), !is_operators, source.implied, record.is_none() || bundle != recorded, bundle)
    });
    let mut sources = sources.into_iter();
    match (sources.next(), fallback) {
        // A source that cannot be read may still be the one in use.
        (best, Some(fallback))
            if best.as_ref().is_none_or(|best| {
                !is_enforced(best) && record.is_some() && matches!(fallback.template, Presence::Unknown(_))
            }) =>
        {
            let unsynced_reason = engine.bundles.statuses().iter().find_map(CacheStatus::unsynced_reason);
            match (&fallback.template, unsynced_reason) {
                (Presence::Absent, Some(reason)) => Ok(Source { template: Presence::Unknown(reason), ..fallback }),
                _ => Ok(fallback),
            }
        }
        (Some(best), _) => {
            let rivals = sources.filter(|it| !it.implied).filter_map(|it| Some((it.describe(), it.winner?.id.clone())));
            Ok(Source { rivals: rivals.collect(), ..best })
        }
        (None, _) => Err(Halt::Unrelated),
    }
}

fn plain(engine: &Engine, key: &ObjectKey, kind: &Kind, needs: &[Dependent]) -> Result<Source, Halt> {
    let store = kind.templates(&key.namespace);
    let template = kind.template(key);
    if matches!(template, Presence::Unknown(_)) && store.as_ref().is_some_and(|it| it.status() == CacheStatus::Listing)
    {
        return Err(Halt::Unsynced);
    }
    // After the template, so that an absence is never paired with the CRD of an earlier list.
    let definition = if kind.served == Served::No { Err(()) } else { Ok(store.and_then(|store| store.definition())) };
    Ok(Source { definition, ..Source::new(engine, key, kind, template, None, needs)? })
}

fn bundled(
    engine: &Engine,
    key: &ObjectKey,
    kind: &Kind,
    bundle: &ObjectKey,
    needs: &[Dependent],
) -> Result<Source, Halt> {
    let store = engine.bundles.store(bundle.namespace.is_empty());
    let (template, bundle) = match store.get(&bundle.into()) {
        Presence::Present(bundle) => (bundle.template(key), Some(bundle)),
        Presence::Absent => (Presence::Absent, None),
        Presence::Unknown(reason) => (Presence::Unknown(reason), None),
    };
    let template = template.map(|template| template.rescaled(kind.scale.as_ref()));
    Ok(Source { definition: Ok(store.definition()), ..Source::new(engine, key, kind, template, bundle, needs)? })
}

/// What RBAC calls the kind. For one that only Bundles hold, that is its regular plural.
fn plural(kind: &Kind) -> String {
    let regular = || kube::core::ApiResource::from_gvk(&GroupVersionKind::gvk("", "", &kind.kind.kind)).plural;
    kind.resource().map_or_else(regular, |resource| resource.plural.clone())
}
