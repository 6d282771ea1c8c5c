//! What an API server calls a kind, and the URL paths of its objects.
//!
//! The paths are not kube's, which leave the group, version and plural unescaped. Here a member may have chosen them.

use std::borrow::Cow;

use kube::core::{ClusterResourceScope, NamespaceResourceScope};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::pages::{named, with_query};

/// One kind at one version, as an API server serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiResource {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    /// This and the lists below are filled by discovery only.
    pub short_names: Vec<String>,
    pub verbs: Vec<String>,
    /// Bare names, such as `status` and `scale`.
    pub subresources: Vec<String>,
}

/// Whether the objects of a typed kind live in namespaces.
pub trait Scope {
    const NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const NAMESPACED: bool = false;
}

impl ApiResource {
    /// A kind whose plural and scope are known without discovery.
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        let (group, version) = split_api_version(api_version);
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: kind.to_owned(),
            plural: plural.to_owned(),
            namespaced,
            short_names: Vec::new(),
            verbs: Vec::new(),
            subresources: Vec::new(),
        }
    }

    /// The resource of a typed kind.
    pub fn of<K: kube::Resource<DynamicType = (), Scope: Scope>>() -> Self {
        Self::new(&K::api_version(&()), &K::kind(&()), &K::plural(&()), <K::Scope as Scope>::NAMESPACED)
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "Namespace", "namespaces", false)
    }

    /// CustomResourceDefinitions.
    pub fn definitions() -> Self {
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false)
    }

    /// `apps/v1`, or `v1` in the core group.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The URL path of the objects in `namespace`; `""` means all of them. A cluster-scoped kind ignores it.
    pub fn collection(&self, namespace: &str) -> String {
        let root = group_version_path(&self.group, &self.version);
        if self.namespaced && !namespace.is_empty() {
            format!("{root}/namespaces/{}/{}", segment(namespace), segment(&self.plural))
        } else {
            format!("{root}/{}", segment(&self.plural))
        }
    }

    /// The URL path of one object. A name that no object can have gives a path that the server refuses.
    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), segment(name))
    }

    /// The URL of a list of one object, for a reader that may `list` and not `get`.
    pub fn only(&self, namespace: &str, name: &str) -> String {
        with_query(&self.collection(namespace), [("fieldSelector", &*named(name))])
    }

    /// Whether discovery listed `verb` for this kind.
    pub fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|known| known == verb)
    }

    /// Whether discovery listed the subresource `name` for this kind.
    pub fn has_subresource(&self, name: &str) -> bool {
        self.subresources.iter().any(|known| known == name)
    }
}

/// The group and the version of an `apiVersion`.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

pub(crate) fn group_version_path(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", segment(version))
    } else {
        format!("/apis/{}/{}", segment(group), segment(version))
    }
}

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');

/// An API server decodes a path before it routes it, so `a%2Fstatus` would still reach a subresource, and an empty
/// name the whole collection. Those are encoded twice: the server then sees a `%`, which no name may hold.
fn segment(text: &str) -> Cow<'_, str> {
    match text {
        "" => "%25".into(),
        "." | ".." => text.replace('.', "%252E").into(),
        _ if text.contains('/') => utf8_percent_encode(&text.replace('/', "%2F"), ESCAPED).to_string().into(),
        _ => utf8_percent_encode(text, ESCAPED).into(),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{apps::v1::Deployment, core::v1::Namespace};

    use super::*;

    #[test]
    fn paths_follow_the_group_and_the_scope() {
        let (deployments, namespaces) = (ApiResource::of::<Deployment>(), ApiResource::of::<Namespace>());
        assert_eq!(deployments, ApiResource::new("apps/v1", "Deployment", "deployments", true));
        assert_eq!(deployments.api_version(), "apps/v1");
        assert_eq!(deployments.collection(""), "/apis/apps/v1/deployments");
        assert_eq!(deployments.object("shop", "web"), "/apis/apps/v1/namespaces/shop/deployments/web");
        assert_eq!(namespaces.api_version(), "v1");
        assert_eq!(namespaces.object("ignored", "shop"), "/api/v1/namespaces/shop");
    }

    #[test]
    fn a_name_stays_one_segment_after_the_server_has_decoded_it() {
        let resource = ApiResource::new("v1", "Pod", "pods", true);
        for name in ["", ".", "..", "a/status", "../secrets", "a?watch=1", "a#b", "a%2Fb", "a b\n", "é"] {
            let path = resource.object("shop", name);
            assert!(path.parse::<http::Uri>().is_ok_and(|uri| uri.path() == path), "{path}");
            let decoded = percent_encoding::percent_decode_str(&path).decode_utf8().unwrap();
            let last = decoded.strip_prefix("/api/v1/namespaces/shop/pods/").unwrap();
            assert!(!last.contains('/') && !["", ".", ".."].contains(&last), "{name:?} became {last:?}");
        }
    }
}
