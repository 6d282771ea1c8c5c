//! Reads what other templates mean for one object's plan: its autoscaler, its target, the workloads that it
//! guards, and its dependencies.

use std::sync::Arc;

use muster_api::{GroupKind, Labels, ObjectKey, Presence, Propagation, ReplicaMode};
use muster_plan::{
    autoscaler::{AutoscalerKind, Bounds, ScaleTarget},
    kinds::{Sizing, kind_rules},
    placement::Subject,
    template::{Template, replicas_at},
};
use muster_runtime::informer::CacheStatus;

use crate::{cache::Cache, index::Index, kind::KindInfo, missing::Missing, source::TemplateSource};

/// The Propagations of the workloads that a disruption budget selects, or why they cannot be told.
pub type Guarded = Result<Vec<Arc<Propagation>>, Arc<str>>;

impl Index<'_> {
    /// The kinds whose plans read this kind's templates in their namespace, other than as dependencies: workloads read
    /// autoscalers, and disruption budgets read workloads.
    pub fn readers_of(&self, kind: &GroupKind) -> Vec<GroupKind> {
        let is_workload = |it: &KindInfo| replicas_at(&it.kind, it.custom.as_ref()).is_some();
        let is_autoscaler = AutoscalerKind::of(kind).is_some();
        let is_guarded = self.kind(kind).is_some_and(|it| is_workload(it.info()));
        let reads = |it: &KindInfo| {
            (is_autoscaler && is_workload(it)) || (is_guarded && kind_rules(&it.kind).sizing == Sizing::Budget)
        };
        self.kinds().iter().map(|it| it.info()).filter(|it| reads(it)).map(|it| it.kind.clone()).collect()
    }

    /// An autoscaler's bounds follow its workload's shares, so it waits for those.
    pub(crate) fn scale_target(
        &self,
        key: &ObjectKey,
        autoscaler: &Template,
    ) -> Result<Option<Arc<Propagation>>, Missing> {
        let Some(target) = &autoscaler.scales else { return Ok(None) };
        let target = ObjectKey::new(target.kind.clone(), &key.namespace, &target.name);
        if let Some(propagation) = self.propagations.get(&target).present() {
            return Ok(Some(propagation));
        }
        let winner = self.selected(&target)?.and_then(|source| source.winner);
        let is_divided = winner.is_some_and(|it| it.rules.replicas.mode != ReplicaMode::Duplicate && !it.rules.release);
        if is_divided { Err(Missing::RetrySoon) } else { Ok(None) }
    }

    /// The bounds of this workload's placed autoscaler with the highest minimum, and of one that its own Placement
    /// places. One with less authority than the workload has no say, or a tenant could resize what is enforced.
    pub(crate) fn autoscaling(
        &self,
        key: &ObjectKey,
        workload: &TemplateSource,
        home_labels: Option<&Labels>,
    ) -> Result<(Presence<Bounds>, Option<Bounds>), Missing> {
        for kind in AutoscalerKind::ALL.map(AutoscalerKind::group_kind) {
            if self.placements.covers(&kind, &key.namespace)
                && let Some(CacheStatus::Failing { reason, .. }) = self.listed(&kind, key)?.map(|it| it.status())
            {
                return Ok((Presence::Unknown(reason), None));
            }
        }
        let (mut least, mut own, needed) = (None, None, authority(key, workload, home_labels));
        let mut autoscalers = self.autoscalers_of(key);
        autoscalers.sort();
        for autoscaler in autoscalers {
            let has_say = |it: &TemplateSource| authority(&autoscaler, it, home_labels) >= needed;
            let Some(source) = self.selected(&autoscaler)?.filter(has_say) else { continue };
            let is_own = source.winner.zip(workload.winner.as_ref()).is_some_and(|(one, other)| one.id == other.id);
            let bounds = source.template.present().and_then(|template| Some(template.scales.as_ref()?.bounds));
            least = [least, bounds].into_iter().flatten().max_by_key(|it: &Bounds| it.min);
            own = own.or(bounds.filter(|_| is_own));
        }
        Ok((least.map_or(Presence::Absent, Presence::Present), own))
    }

    /// The placed workloads whose pods this disruption budget selects, or none unless one of them is divided. Those with
    /// less authority than the budget count only if it selects no others, or a tenant could weaken what is enforced.
    pub(crate) fn guarded(
        &self,
        key: &ObjectKey,
        budget: &TemplateSource,
        home_labels: Option<&Labels>,
    ) -> Result<Guarded, Missing> {
        let selector = budget.template.as_deref().present().and_then(|template| template.guards.as_deref());
        let Some(selector) = selector.filter(|_| self.propagations.divides_in(&key.namespace)) else {
            return Ok(Ok(Vec::new()));
        };
        let (needed, mut peers, mut lesser) = (authority(key, budget, home_labels), Vec::new(), Vec::new());
        for workload in self.propagations.workloads_in(&key.namespace) {
            let Some(propagation) = self.propagations.get(&workload).present() else { continue };
            let Some(kind) = self.require_kind(&workload.kind, None)? else { continue };
            let source = match self.source(&workload, &*kind, Some(&propagation), &[]) {
                Err(Missing::Unsynced) => return Err(Missing::RetrySoon),
                source => source?,
            };
            let Some(source) = source else { continue };
            match &source.template {
                Presence::Unknown(reason) => return Ok(Err(reason.clone())),
                Presence::Present(it) if it.pod_labels.as_ref().is_some_and(|labels| selector.matches(labels)) => {
                    let is_peer = authority(&workload, &source, home_labels) >= needed;
                    if is_peer { &mut peers } else { &mut lesser }.push(propagation);
                }
                Presence::Present(_) | Presence::Absent => {}
            }
        }
        let guarded = if peers.is_empty() { lesser } else { peers };
        let is_divided = guarded.iter().any(|it| it.spec.replicas.is_some_and(|replicas| replicas.divided));
        Ok(Ok(if is_divided { guarded } else { Vec::new() }))
    }

    /// The template of an object that has a Propagation, whether or not a Placement still selects it.
    pub fn placed_template(&self, key: &ObjectKey) -> Result<Presence<Arc<Template>>, Missing> {
        let propagation = self.propagations.get(key).known().map_err(|_| Missing::Unsynced)?;
        let Some(kind) = self.require_kind(&key.kind, propagation.as_ref().map(|it| &*it.spec.resource.api_version))?
        else {
            return Ok(Presence::Absent);
        };
        Ok(self.source(key, &*kind, propagation.as_deref(), &[])?.map_or(Presence::Absent, |source| source.template))
    }

    /// The autoscaler templates that target this workload, among the plain ones and those bundled in its namespace.
    pub fn autoscalers_of(&self, workload: &ObjectKey) -> Vec<ObjectKey> {
        AutoscalerKind::ALL.into_iter().flat_map(|kind| self.targeting(kind.group_kind(), workload)).collect()
    }

    fn targeting(&self, kind: GroupKind, workload: &ObjectKey) -> Vec<ObjectKey> {
        let namespace = &workload.namespace;
        let mut templates = self.kind(&kind).map(|kind| kind.known_templates(Some(namespace))).unwrap_or_default();
        for bundle in self.bundles.in_namespace(namespace).into_iter().chain(self.bundles.holding(workload)) {
            let within = bundle.templates.range(ObjectKey::new(kind.clone(), namespace, "")..);
            let within = within.take_while(|(key, _)| key.kind == kind && key.namespace == *namespace);
            templates.extend(within.map(|(key, template)| (key.clone(), template.clone())));
        }
        let targets = |it: &ScaleTarget| it.kind == workload.kind && *it.name == *workload.name;
        templates.into_iter().filter(|(_, it)| it.scales.as_deref().is_some_and(targets)).map(|(key, _)| key).collect()
    }

    /// What the template refers to, does not call optional, and has no source in the host that it could come from.
    pub(crate) fn missing_dependencies(&self, key: &ObjectKey, template: &Template) -> Result<Vec<ObjectKey>, Missing> {
        let mut missing = Vec::new();
        for reference in &template.references {
            let dependency = reference.key(&key.namespace);
            let is_held = self.bundles.template(&dependency).is_some() || !self.originals_of(&dependency).is_empty();
            let may_bring = |it: TemplateSource| it.winner.is_some() || matches!(it.template, Presence::Unknown(_));
            if !is_held || !self.source_of(&dependency)?.is_some_and(may_bring) {
                let plain = self.listed(&dependency.kind, key)?.map(|cache| cache.get(&(&dependency).into()));
                missing.extend((!reference.optional && plain == Some(Presence::Absent)).then_some(dependency));
            }
        }
        Ok(missing)
    }

    /// The templates of a kind in the namespace of `beside`, once they have been listed.
    fn listed(&self, kind: &GroupKind, beside: &ObjectKey) -> Result<Option<Arc<dyn Cache<Template>>>, Missing> {
        let Some(kind) = self.require_kind(kind, None)? else { return Ok(None) };
        match kind.templates_beside(beside)? {
            Some(cache) if cache.status() == CacheStatus::Listing => Err(Missing::RetrySoon),
            cache => Ok(cache),
        }
    }

    /// Another object's source, if a Placement selects it.
    fn selected(&self, key: &ObjectKey) -> Result<Option<TemplateSource>, Missing> {
        Ok(self.source_of(key)?.filter(|source| source.winner.is_some()))
    }

    fn source_of(&self, key: &ObjectKey) -> Result<Option<TemplateSource>, Missing> {
        if !self.placements.covers(&key.kind, &key.namespace)
            && self.bundles.template(key).is_none()
            && self.originals_of(key).is_empty()
        {
            return Ok(None);
        }
        let Some(kind) = self.require_kind(&key.kind, None)? else { return Ok(None) };
        match self.source(key, &*kind, self.propagations.get(key).present().as_deref(), &[]) {
            // The change that ends the wait is about the other object.
            Err(Missing::Unsynced) => Err(Missing::RetrySoon),
            source => source,
        }
    }
}

/// Whether an object is enforced, and whether it is also written with muster's own rights.
fn authority(key: &ObjectKey, source: &TemplateSource, home_labels: Option<&Labels>) -> (bool, bool) {
    let Some((winner, template)) = source.winner.as_ref().zip(source.template.as_deref().present()) else {
        return (false, false);
    };
    (winner.enforced, winner.vouches_for(Subject { key, labels: &template.labels, home_labels }, source.holder()))
}
