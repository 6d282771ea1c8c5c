//! Reads discovery documents. A reply of any other kind is an error, so that it is never taken for an empty one.
//!
//! kube's type for an aggregated resource refuses `verbs: null`, which is how Go writes a list that was never set.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::core::discovery::v2::GroupVersionKind;
use serde::Deserialize;

use crate::{RequestError, decode, resource::ApiResource};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct GroupVersion {
    pub group: String,
    pub version: String,
    /// `None` while the server that backs this version does not answer.
    pub kinds: Option<Vec<Kind>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Kind {
    pub singular: String,
    pub resource: Arc<ApiResource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    kind: String,
    items: Option<Vec<Group>>,
    resources: Option<Vec<APIResource>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Aggregated>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Aggregated {
    resource: String,
    singular_resource: String,
    response_kind: Option<GroupVersionKind>,
    scope: String,
    verbs: Option<Vec<String>>,
    short_names: Vec<String>,
    subresources: Vec<Subresource>,
}

#[derive(Deserialize)]
struct Subresource {
    subresource: String,
}

fn read(body: &[u8], kind: &str, remedy: &str) -> Result<Document, RequestError> {
    let document: Document = decode(body)?;
    if document.kind == kind { Ok(document) } else { Err(RequestError::Decode(format!("it is no {kind}; {remedy}"))) }
}

/// A DNS name and a DNS label.
const LONGEST_GROUP_VERSION: usize = 253 + 63;
const CHECK_URL: &str = "check that the URL is an API server's";

pub(super) fn expect_core(body: &[u8]) -> Result<(), RequestError> {
    read(body, "APIVersions", CHECK_URL).map(drop)
}

pub(super) fn aggregated(body: &[u8]) -> Result<Vec<GroupVersion>, RequestError> {
    let document = read(body, "APIGroupDiscoveryList", "aggregated discovery needs Kubernetes 1.27 or later")?;
    let mut known = Vec::new();
    for Group { metadata: Named { name: group }, versions } in document.items.unwrap_or_default() {
        for Version { version, freshness, resources } in versions {
            // Each kind gets a copy of both.
            if group.len() + version.len() > LONGEST_GROUP_VERSION {
                return Err(RequestError::Decode("a group or a version has too long a name".into()));
            }
            let kinds = resources.into_iter().filter_map(|found| {
                let resource = ApiResource {
                    group: group.clone(),
                    version: version.clone(),
                    // An entry that only groups subresources has no kind.
                    kind: found.response_kind?.kind.filter(|kind| !kind.is_empty())?,
                    plural: found.resource,
                    namespaced: found.scope == "Namespaced",
                    short_names: found.short_names,
                    verbs: found.verbs.unwrap_or_default(),
                    subresources: found.subresources.into_iter().map(|found| found.subresource).collect(),
                };
                Some((found.singular_resource, resource))
            });
            let kinds = (freshness != "Stale").then(|| in_order(kinds));
            known.push(GroupVersion { group: group.clone(), version, kinds });
        }
    }
    Ok(known)
}

pub(super) fn resource_list(group: &str, version: &str, body: &[u8]) -> Result<GroupVersion, RequestError> {
    let listed = read(body, "APIResourceList", CHECK_URL)?.resources.unwrap_or_default();
    let mut subresources = std::collections::HashMap::<&str, Vec<String>>::new();
    for (parent, name) in listed.iter().filter_map(|found| found.name.split_once('/')) {
        subresources.entry(parent).or_default().push(name.to_owned());
    }
    let kinds = listed.iter().filter(|found| !found.name.contains('/')).map(|found| {
        let resource = ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: found.kind.clone(),
            plural: found.name.clone(),
            namespaced: found.namespaced,
            short_names: found.short_names.clone().unwrap_or_default(),
            verbs: found.verbs.clone(),
            subresources: subresources.remove(found.name.as_str()).unwrap_or_default(),
        };
        (found.singular_name.clone(), resource)
    });
    Ok(GroupVersion { group: group.to_owned(), version: version.to_owned(), kinds: Some(in_order(kinds)) })
}

/// Sorts, so that two servers which list the same things in another order compare equal.
fn in_order(found: impl Iterator<Item = (String, ApiResource)>) -> Vec<Kind> {
    let mut kinds: Vec<_> = found
        .map(|(singular, mut resource)| {
            resource.verbs.sort();
            resource.subresources.sort();
            Kind { singular, resource: Arc::new(resource) }
        })
        .collect();
    kinds.sort_by(|a, b| a.resource.plural.cmp(&b.resource.plural));
    kinds
}
