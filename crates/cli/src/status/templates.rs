//! The templates as the host holds them now. A status can be older than they are, or not exist yet.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use muster_api::{Bundle, ClusterBundle, GroupKind, ObjectKey, PlacementRef, Propagation, ResourceRef};
use muster_plan::{
    bundle::{Packed, bundle_kind},
    input::{Holder, Namespace},
    json::text,
    policy::{self, Policy, PolicyId},
    template::Template,
    tenants::{Access, Contest},
};
use muster_runtime::{
    client::{RequestError, decode},
    discovery::{Discovery, Served},
    pages::Page,
    resource::ApiResource,
};
use serde_json::Value;

use super::{subject::Subject, survey::Survey};
use crate::host::Host;

pub type Templates = BTreeMap<ObjectKey, LiveTemplate>;

pub struct LiveTemplate {
    pub resource: ResourceRef,
    pub digest: String,
    /// What governs it, or why nothing does.
    pub placement: Result<PlacementRef, String>,
}

/// What decides who governs a template.
struct Rules<'a> {
    policies: Vec<Arc<Policy>>,
    /// The policy that muster last found to govern each template.
    recorded: HashMap<ObjectKey, PolicyId>,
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

/// Every template of the subject, and perhaps others of the same kinds.
pub async fn read(
    host: &Host,
    subject: &Subject,
    survey: &Survey,
    own_namespace: &str,
    hidden: Hidden,
) -> Result<Templates> {
    let is_readable = |resource: &ApiResource, outcome: Result<(), RequestError>| match outcome {
        Err(error) if error.code() == Some(403) && hidden == Hidden::Believe => Ok(false),
        outcome => outcome.map(|()| true).map_err(|error| host.failure(&format!("read {}", resource.plural), &error)),
    };
    let discovery = host.discover().await?;
    let records = survey.propagations.iter().map(|it| &it.spec);
    let recorded = records.filter_map(|it| Some((it.resource.key(), it.placement.as_ref()?.into()))).collect();
    let policies = survey.policies().into_iter().map(Arc::new).collect();
    let mut rules = Rules { policies, recorded, namespaces: HashMap::new(), own_namespace };
    let namespaces = ApiResource::namespaces();
    each(host, &namespaces, "", Some(subject.namespace()).filter(|name| !name.is_empty()), |object| {
        rules.namespaces.insert(text(&object["metadata"]["name"]).to_owned(), Namespace::read(object));
    })
    .await
    .map_err(|error| host.failure("read namespaces", &error))?;

    let (mut templates, mut unread) = (Templates::new(), Vec::new());
    for (kind, resource) in kinds(subject, survey, &rules.policies, &discovery) {
        let name = match subject {
            Subject::Object(key) => Some(&*key.name),
            _ if resource.namespaced || subject.namespace().is_empty() => None,
            _ if kind.is("", "Namespace") => Some(subject.namespace()),
            _ => continue,
        };
        let scale = muster_controllers::scale_paths(&host.client, &resource).await?;
        let outcome = each(host, &resource, subject.namespace(), name, |object| {
            let metadata = &object["metadata"];
            let key = ObjectKey::new(kind.clone(), text(&metadata["namespace"]), text(&metadata["name"]));
            let template = Template::read(object, scale.as_ref());
            let (resource, placement) =
                (ResourceRef::new(&template.api_version, &key), rules.govern(&key, &template, None));
            templates.insert(key, LiveTemplate { resource, digest: template.digest(), placement });
        })
        .await;
        unread.extend((!is_readable(&resource, outcome)?).then_some(kind));
    }
    let mut bundles = Vec::new();
    let (narrow, wide) = (ApiResource::of::<Bundle>(), ApiResource::of::<ClusterBundle>());
    let outcome =
        host.visit(&narrow.collection(subject.namespace()), |it: Bundle| bundles.push(Packed::from(it))).await;
    unread.extend((!is_readable(&narrow, outcome)?).then(|| bundle_kind(false)));
    let outcome = host.visit(&wide.collection(""), |it: ClusterBundle| bundles.push(Packed::from(it))).await;
    unread.extend((!is_readable(&wide, outcome)?).then(|| bundle_kind(true)));
    let recorded: HashMap<_, _> = survey.propagations.iter().map(|it| (it.spec.resource.key(), &it.spec)).collect();
    let source = |key: &ObjectKey| Some(recorded.get(key)?.source.as_ref()?.key());
    templates.retain(|key, live| source(key).is_none() || live.placement.is_ok());
    for bundle in bundles {
        for (key, template) in &bundle.templates {
            let placement = rules.govern(key, template, Some(bundle.holder()));
            let is_first = placement.is_ok() && templates.get(key).is_none_or(|other| other.placement.is_err());
            if is_first || source(key).as_ref() == Some(&bundle.key) {
                let scale = match discovery.preferred(&key.kind.group, &key.kind.kind) {
                    Served::Yes(resource) => muster_controllers::scale_paths(&host.client, &resource).await?,
                    Served::No | Served::Unknown(_) => None,
                };
                let digest = Template::rescaled(template, scale.as_ref()).digest();
                let resource = ResourceRef::new(&template.api_version, key);
                templates.insert(key.clone(), LiveTemplate { resource, digest, placement });
            }
        }
    }
    for Propagation { spec, status, .. } in &survey.propagations {
        if unread.contains(&spec.source.as_ref().unwrap_or(&spec.resource).key().kind) {
            let digest = status.as_ref().map(|status| status.template_digest.clone()).unwrap_or_default();
            let placement = spec.placement.clone().map(|it| PlacementRef { definition: String::new(), ..it });
            let placement = placement.ok_or_else(|| "no Placement selects it".to_owned());
            templates.insert(spec.resource.key(), LiveTemplate { resource: spec.resource.clone(), digest, placement });
        }
    }
    // Only the records tell what is placed as a dependency.
    for (key, spec) in recorded.iter().filter(|(_, spec)| spec.implied) {
        if let Some((live, placement)) = templates.get_mut(key).zip(spec.placement.clone()) {
            live.placement = Ok(PlacementRef { definition: String::new(), ..placement });
        }
    }
    Ok(templates)
}

/// Each kind in the version that muster reads it in, since the digest depends on that.
fn kinds(
    subject: &Subject,
    survey: &Survey,
    policies: &[Arc<Policy>],
    discovery: &Discovery,
) -> BTreeMap<GroupKind, Arc<ApiResource>> {
    let mut versions = BTreeMap::new();
    match subject {
        Subject::Object(key) => _ = versions.insert(key.kind.clone(), None),
        _ => {
            let relevant = |policy: &&Arc<Policy>| match subject {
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
    let recorded = survey.propagations.iter().map(|propagation| &propagation.spec.resource);
    versions.extend(recorded.map(|resource| (resource.key().kind, Some(&resource.api_version))));
    let served = versions.into_iter().filter_map(|(kind, version)| {
        let exact = version.map(|version| discovery.exact(version, &kind.kind)).filter(|it| *it != Served::No);
        match exact.unwrap_or_else(|| discovery.preferred(&kind.group, &kind.kind)) {
            Served::Yes(resource) if resource.allows("list") => Some((kind, resource)),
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
    fn govern(&self, key: &ObjectKey, template: &Template, holder: Option<Holder>) -> Result<PlacementRef, String> {
        let is_own = key.home() == Some(self.own_namespace);
        if let Some(reason) = template.barred.or(is_own.then_some("it is in muster's own namespace")) {
            return Err(format!("it is never propagated: {reason}"));
        }
        let home = key.home().and_then(|home| self.namespaces.get(home));
        if template.terminating || home.is_some_and(|home| home.terminating) {
            return Err("it or its namespace is being deleted".into());
        }
        let subject = policy::Subject { key, labels: &template.labels, home_labels: home.map(|home| &home.labels) };
        let contest = Contest { template: subject, holder, candidates: &self.policies };
        // Which of the two it is depends on the host's RBAC, which the user may not be allowed to read.
        let [usual, among_tenants] = [Access::Full, Access::Read].map(|it| contest.ranked(it).first().copied());
        match among_tenants.filter(|policy| self.recorded.get(key) == Some(&policy.id)).or(usual) {
            None => Err("no Placement selects it".into()),
            Some(policy) if policy.rules.release => Err(format!("{} has released it", policy.id)),
            Some(policy) => Ok(policy.id.reference("")),
        }
    }
}
