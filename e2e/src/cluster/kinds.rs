//! Finds a kind's path by discovery, so that tests can name any kind, custom ones too.

use http::{Request, header::ACCEPT};
use muster_sandbox::Rest;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    executor::{block_on, must},
    wait::{DEADLINE, poll},
};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone)]
pub(super) struct Kind {
    api_version: String,
    name: String,
    plural: String,
    pub namespaced: bool,
}

impl Kind {
    /// The path of the collection. An empty namespace means all of them.
    pub fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scoped = self.namespaced && !namespace.is_empty();
        let scope = if scoped { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

/// The kinds that a cluster served when it was last asked, the preferred ones first.
#[derive(Default)]
pub(super) struct Kinds(Mutex<Vec<Kind>>);

impl Kinds {
    /// Finds `Deployment` or `apps/v1/Deployment`. It waits for a kind that is not served yet, and then fails the
    /// test, so that a misspelt kind is never taken for an absent object.
    #[track_caller]
    pub fn find(&self, rest: &Rest, kind: &str) -> Kind {
        let (api_version, name) = kind.rsplit_once('/').map_or((None, kind), |(version, name)| (Some(version), name));
        let matches = |it: &&Kind| it.name == name && api_version.is_none_or(|version| version == it.api_version);
        let known = || self.0.lock().iter().find(matches).cloned();
        let rediscover = || {
            *self.0.lock() = discover(rest);
            known()
        };
        match known().or_else(|| poll(DEADLINE, rediscover, Option::is_some).ok().flatten()) {
            Some(kind) => kind,
            None => panic!("the cluster served no kind {kind} within {DEADLINE:?}"),
        }
    }
}

fn discover(rest: &Rest) -> Vec<Kind> {
    let mut kinds = Vec::new();
    for root in ["/api", "/apis"] {
        let request = must(Request::get(root).header(ACCEPT, AGGREGATED).body(Vec::new()));
        let answer = block_on(async { tokio::time::timeout(DEADLINE, rest.client().request::<Value>(request)).await });
        for group in items(&must(must(answer))["items"]) {
            for version in items(&group["versions"]) {
                let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                kinds.extend(items(&version["resources"]).map(|resource| Kind {
                    api_version: api_version.trim_start_matches('/').to_owned(),
                    name: text(&resource["responseKind"]["kind"]).to_owned(),
                    plural: text(&resource["resource"]).to_owned(),
                    namespaced: resource["scope"] == "Namespaced",
                }));
            }
        }
    }
    kinds
}

pub(super) fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

pub(super) fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
