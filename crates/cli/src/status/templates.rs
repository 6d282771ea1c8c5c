//! The templates as the host holds them now. A status can be older than they are, or not exist yet.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::Result;
use muster_api::{
    Bundle, ClusterBundle, GroupKind, ObjectKey, PlacementRef, Propagation, PropagationSpec, ResourceRef,
};
use muster_client::{
    RequestError, decode,
    discovery::{Discovery, Served},
    pages::Page,
    resource::ApiResource,
};
use muster_plan::{
    bundle::{ParsedBundle, bundle_kind},
    dependency_placement,
    input::{Holder, Namespace},
    inputs_digest::Inputs,
    json::text,
    overrides::{OverrideId, selecting},
    placement::{self, PlacementId, ResolvedPlacement},
    template::Template,
    tenants::{Access, Contest},
};
use serde_json::Value;

use super::{subject::Subject, survey::Survey};
use crate::host::Host;

pub type Templates = BTreeMap<ObjectKey, LiveTemplate>;

pub struct LiveTemplate {
    pub resource: ResourceRef,
    pub digest: String,
    /// The digest of its other inputs. `None` if they cannot be read, or it has no Propagation.
    pub inputs: Option<String>,
    /// Those that select it.
    pub overrides: Vec<OverrideId>,
    /// What governs it, or why nothing does.
    pub placement: Result<PlacementRef, String>,
}

const UNSELECTED: &str = "no Placement selects it";

/// What decides who governs a template, and what becomes of it.
struct Rules<'a> {
    survey: &'a Survey,
    policies: Vec<Arc<ResolvedPlacement>>,
    recorded: HashMap<ObjectKey, &'a PropagationSpec>,
    namespaces: HashMap<String, Namespace>,
    own_namespace: &'a str,
}

/// What becomes of templates that the user may not read, such as Secrets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    /// For a wait, which must never end on the report of an earlier edit.
    Fail,
    /// They are taken to be as muster last reported them.
    Believe,
}

impl Hidden {
    pub fn is_readable(self, host: &Host, resource: &ApiResource, outcome: Result<(), RequestError>) -> Result<bool> {
        match outcome {
            Err(error) if error.code() == Some(403) && self == Self::Believe => Ok(false),
            outcome => outcome.map(|()| true).map_err(|it| host.failure(&format!("read {}", resource.plural), &it)),
        }
    }
}

pub struct Reading {
    /// Every template of the subject and its dependencies, and perhaps others.
    pub templates: Templates,
    pub refusals: Vec<(PlacementRef, String)>,
    pub lacks_namespace: bool,
}

pub async fn read(
    host: &Host,
    subject: &Subject,
    survey: &Survey,
    own_namespace: &str,
    hidden: Hidden,
) -> Result<Reading> {
    let discovery = host.discover().await?;
    let recorded = survey.propagations.iter().map(|it| (it.spec.resource.key(), &it.spec)).collect();
    let policies = survey.policies().into_iter().map(Arc::new).collect();
    let mut rules = Rules { survey, policies, recorded, namespaces: HashMap::new(), own_namespace };
    let namespaces = ApiResource::namespaces();
    each(host, &namespaces, "", Some(subject.namespace()).filter(|name| !name.is_empty()), |object| {
        rules.namespaces.insert(text(&object["metadata"]["name"]).to_owned(), Namespace::read(object));
    })
    .await
    .map_err(|error| host.failure("read namespaces", &error))?;

    let (mut templates, mut unread, mut brought) = (Templates::new(), Vec::new(), Vec::new());
    for (kind, resource, is_own) in kinds(subject, survey, &rules.policies, &discovery) {
        let names = match subject {
            Subject::Object(key) => {
                let keys = survey.dependencies.iter().chain([key]).filter(|key| key.kind == kind);
                keys.map(|key| Some(&*key.name)).collect()
            }
            _ if resource.namespaced || subject.namespace().is_empty() => vec![None],
            _ if kind.is("", "Namespace") => vec![Some(subject.namespace())],
            _ => continue,
        };
        let scale = muster_index::scale_paths(&host.client, &resource).await?;
        let mut take = |object: &Value| {
            let metadata = &object["metadata"];
            let key = ObjectKey::new(kind.clone(), text(&metadata["namespace"]), text(&metadata["name"]));
            let template = Template::read(object, scale.as_ref());
            brought.extend(rules.dependency_placement(&key, &template).map(|placement| (key.clone(), placement)));
            templates.insert(key.clone(), rules.describe(&key, &template, None));
        };
        for name in names {
            let outcome = each(host, &resource, subject.namespace(), name, &mut take).await;
            // Waiting for a workload does not take the right to read its Secrets.
            let hidden = if is_own { hidden } else { Hidden::Believe };
            unread.extend((!hidden.is_readable(host, &resource, outcome)?).then(|| kind.clone()));
        }
    }
    let mut bundles = Vec::new();
    let (narrow, wide) = (ApiResource::of::<Bundle>(), ApiResource::of::<ClusterBundle>());
    let outcome =
        host.visit(&narrow.collection(subject.namespace()), |it: Bundle| bundles.push(ParsedBundle::from(it))).await;
    unread.extend((!hidden.is_readable(host, &narrow, outcome)?).then(|| bundle_kind(false)));
    let outcome = host.visit(&wide.collection(""), |it: ClusterBundle| bundles.push(ParsedBundle::from(it))).await;
    unread.extend((!hidden.is_readable(host, &wide, outcome)?).then(|| bundle_kind(true)));
    let recorded = &rules.recorded;
    let source = |key: &ObjectKey| Some(recorded.get(key)?.source.as_ref()?.key());
    templates.retain(|key, live| source(key).is_none() || live.placement.is_ok());
    let mut refusals = Vec::new();
    for bundle in bundles {
        if let Some(refusal) = bundle.refusal() {
            let home_labels = bundle.key.home().and_then(|home| rules.namespaces.get(home)).map(|home| &home.labels);
            let subject = placement::Subject { key: &bundle.key, labels: &bundle.labels, home_labels };
            let governors = rules.policies.iter().filter(|it| it.selects(subject)).map(|it| it.id.reference(""));
            refusals.extend(governors.map(|placement| (placement, format!("{}: {refusal}", bundle.key))));
        }
        for (key, template) in &bundle.templates {
            let placement = rules.govern(key, template, Some(bundle.holder()));
            let other = templates.get(key).and_then(|other| other.placement.as_ref().ok());
            if let Some(twice) = placement.as_ref().ok().filter(|it| other == Some(it)) {
                refusals
                    .push((twice.clone(), format!("{key} is in {} and elsewhere too; remove one of them", bundle.key)));
            }
            let is_first = placement.is_ok() && templates.get(key).is_none_or(|other| other.placement.is_err());
            if is_first || source(key).as_ref() == Some(&bundle.key) {
                let scale = match discovery.preferred(&key.kind.group, &key.kind.kind) {
                    Served::Yes(resource) => muster_index::scale_paths(&host.client, &resource).await?,
                    Served::No | Served::Unknown(_) => None,
                };
                let template = template.rescaled(scale.as_ref());
                templates.insert(key.clone(), rules.describe(key, &template, Some(bundle.holder())));
            }
        }
    }
    for Propagation { spec, status, .. } in &survey.propagations {
        if unread.contains(&spec.source.as_ref().unwrap_or(&spec.resource).key().kind) {
            let digest = status.as_ref().map(|status| status.template_digest.clone()).unwrap_or_default();
            let placement = spec.placement.clone().map(|it| PlacementRef { definition: String::new(), ..it });
            let placement = placement.ok_or_else(|| UNSELECTED.to_owned());
            let resource = spec.resource.clone();
            templates.insert(
                resource.key(),
                LiveTemplate { resource, digest, inputs: None, overrides: Vec::new(), placement },
            );
        }
    }
    for (key, placement) in brought.into_iter().filter(|(key, _)| source(key).is_none()) {
        if let Some(live) =
            templates.get_mut(&key).filter(|it| it.placement.as_ref().is_err_and(|why| why == UNSELECTED))
        {
            live.placement = Ok(placement);
        }
    }
    // Only the records tell which policy has brought a dependency.
    for (key, spec) in recorded.iter().filter(|(_, spec)| spec.implied) {
        if let Some((live, placement)) = templates.get_mut(key).zip(spec.placement.clone()) {
            live.placement = Ok(PlacementRef { definition: String::new(), ..placement });
        }
    }
    Ok(Reading { templates, refusals, lacks_namespace: !subject.namespace().is_empty() && rules.namespaces.is_empty() })
}

/// Each kind in the version that muster reads it in, since the digest depends on that. The flag is false for a kind
/// that only its dependencies have.
fn kinds(
    subject: &Subject,
    survey: &Survey,
    policies: &[Arc<ResolvedPlacement>],
    discovery: &Discovery,
) -> Vec<(GroupKind, Arc<ApiResource>, bool)> {
    let mut versions = BTreeMap::new();
    match subject {
        Subject::Object(key) => _ = versions.insert(key.kind.clone(), None),
        _ => {
            let relevant = |policy: &&Arc<ResolvedPlacement>| match subject {
                Subject::Placement(placement) => policy.id == placement.into(),
                _ => true,
            };
            let selectors = policies.iter().filter(relevant).flat_map(|policy| &policy.resources);
            let selectors: Vec<_> = selectors.collect();
            let kinds = discovery.resources().map(|it| (GroupKind::new(&it.group, &it.kind), it.namespaced));
            let wanted = kinds.filter(|(kind, namespaced)| {
                muster_plan::kinds::barred(kind).is_none() && selectors.iter().any(|it| it.covers(kind, *namespaced))
            });
            versions.extend(wanted.map(|(kind, _)| (kind, None)));
        }
    }
    let records = survey.propagations.iter().map(|it| (it.spec.resource.key(), it.spec.placement.as_ref()));
    let covered = records.filter(|(key, placement)| subject.covers(key, *placement)).map(|(key, _)| key.kind);
    let own: BTreeSet<_> = covered.chain(versions.keys().cloned()).collect();
    versions.extend(survey.dependencies.iter().map(|key| (key.kind.clone(), None)));
    let recorded = survey.propagations.iter().map(|propagation| &propagation.spec.resource);
    versions.extend(recorded.map(|resource| (resource.key().kind, Some(&resource.api_version))));
    let served = versions.into_iter().filter_map(|(kind, version)| {
        let exact = version.map(|version| discovery.exact(version, &kind.kind)).filter(|it| *it != Served::No);
        match exact.unwrap_or_else(|| discovery.preferred(&kind.group, &kind.kind)) {
            Served::Yes(resource) if resource.allows("list") => Some((kind.clone(), resource, own.contains(&kind))),
            // The Placement's own status says what is wrong with the kind.
            _ => None,
        }
    });
    served.collect()
}

/// Visits the object called `name`, or else all of them.
async fn each(
    host: &Host,
    resource: &ApiResource,
    namespace: &str,
    name: Option<&str>,
    mut visit: impl FnMut(&Value),
) -> Result<(), RequestError> {
    let typed = |mut object: Value| {
        // The items of a list do not say what they are.
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".into(), resource.api_version().into());
            fields.insert("kind".into(), resource.kind.as_str().into());
            visit(&object);
        }
    };
    match name {
        // An operator may list every kind, and get few.
        Some(name) => (host.client.get(&resource.only(namespace, name)).await)
            .and_then(|body| decode::<Page<Value>>(&body))
            .map(|page| page.items.into_iter().for_each(typed)),
        None => host.visit(&resource.collection(namespace), typed).await,
    }
}

impl Rules<'_> {
    fn describe(&self, key: &ObjectKey, template: &Template, holder: Option<Holder>) -> LiveTemplate {
        // What a ClusterBundle holds need not have a namespace in the host.
        let home = key.home().map(|home| self.namespaces.get(home).cloned().unwrap_or_else(|| Namespace::named(home)));
        let subject =
            placement::Subject { key, labels: &template.labels, home_labels: home.as_ref().map(|it| &it.labels) };
        let policy = self.recorded_policy(key).and_then(|id| self.policies.iter().find(|policy| policy.id == id));
        let overrides = self.survey.overrides.as_deref();
        let inputs = || {
            Some(Inputs {
                template: subject,
                holder,
                placement: policy?,
                overrides: overrides?,
                members: self.survey.members.as_deref()?,
                dependents: self.survey.needs.get(key).map_or(&[], Vec::as_slice),
                propagation: self.recorded.get(key)?,
            })
        };
        let selecting = selecting(overrides.unwrap_or_default(), subject, holder, policy.is_some_and(|it| it.enforced));
        LiveTemplate {
            resource: ResourceRef::new(&template.api_version, key),
            digest: template.digest(),
            inputs: inputs().map(|inputs| inputs.digest()),
            overrides: selecting.iter().map(|it| it.id.clone()).collect(),
            placement: self.govern(key, template, holder),
        }
    }

    /// The policy that muster last found to govern it.
    fn recorded_policy(&self, key: &ObjectKey) -> Option<PlacementId> {
        self.recorded.get(key)?.placement.as_ref().map(PlacementId::from)
    }

    /// The policy that brings it along, if something refers to it.
    fn dependency_placement(&self, key: &ObjectKey, template: &Template) -> Option<PlacementRef> {
        let home_labels = key.home().and_then(|home| self.namespaces.get(home)).map(|home| &home.labels);
        let subject = placement::Subject { key, labels: &template.labels, home_labels };
        Some(dependency_placement(self.survey.needs.get(key)?, subject)?.id.reference(""))
    }

    fn govern(&self, key: &ObjectKey, template: &Template, holder: Option<Holder>) -> Result<PlacementRef, String> {
        let is_own = key.home() == Some(self.own_namespace);
        if let Some(reason) = template.barred.or(is_own.then_some("it is in muster's own namespace")) {
            return Err(format!("it is never propagated: {reason}"));
        }
        let home = key.home().and_then(|home| self.namespaces.get(home));
        if template.terminating || home.is_some_and(|home| home.terminating) {
            return Err("it or its namespace is being deleted".into());
        }
        let subject = placement::Subject { key, labels: &template.labels, home_labels: home.map(|home| &home.labels) };
        let contest = Contest { template: subject, holder, candidates: &self.policies };
        // Which of the two it is depends on the host's RBAC, which the user may not be allowed to read.
        let [usual, among_tenants] = [Access::Full, Access::Read].map(|it| contest.ranked(it).first().copied());
        match among_tenants.filter(|policy| self.recorded_policy(key).as_ref() == Some(&policy.id)).or(usual) {
            None => Err(UNSELECTED.into()),
            Some(policy) if policy.rules.release => Err(format!("{} has released it", policy.id)),
            Some(policy) => Ok(policy.id.reference("")),
        }
    }
}
