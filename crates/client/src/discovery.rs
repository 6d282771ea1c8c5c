//! Which kinds an API server serves. A group whose server is down is unknown, never empty.

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
mod wire;

use std::sync::Arc;

use kube::core::discovery::v2::ACCEPT_AGGREGATED_DISCOVERY_V2 as AGGREGATED;

use self::wire::{GroupVersion, Kind};
use crate::{
    Client, RequestError,
    resource::{ApiResource, group_version_path, split_api_version},
    text::printable,
};

/// Whether a server serves a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Served {
    Yes(Arc<ApiResource>),
    No,
    /// It cannot be told now, for the reason given.
    Unknown(String),
}

/// Everything that a server served at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Discovery {
    /// In the server's order of preference: by group, the core group first, and within a group by version.
    versions: Vec<GroupVersion>,
}

impl GroupVersion {
    fn serves(&self, kind: &str) -> Served {
        let Some(kinds) = &self.kinds else {
            let name = printable(&format!("{}/{}", self.group, self.version), 300);
            return Served::Unknown(format!("the server behind {name} does not answer; check its APIService"));
        };
        let found = kinds.iter().find(|known| known.resource.kind == kind);
        found.map_or(Served::No, |known| Served::Yes(known.resource.clone()))
    }
}

impl Discovery {
    /// Reads aggregated discovery, which takes two requests however many groups there are.
    pub async fn fetch(client: &Client) -> Result<Discovery, RequestError> {
        let (core, named) = tokio::try_join!(client.get_as("/api", AGGREGATED), client.get_as("/apis", AGGREGATED))?;
        let mut versions = wire::aggregated(&core)?;
        versions.extend(wire::aggregated(&named)?);
        Ok(Discovery { versions })
    }

    /// Fills in what is stale here with what `older` knew.
    pub fn keep_known(mut self, older: &Discovery) -> Discovery {
        for stale in self.versions.iter_mut().filter(|version| version.kinds.is_none()) {
            stale.kinds = older.version(&stale.group, &stale.version).and_then(|known| known.kinds.clone());
        }
        self
    }

    /// The same, if the server also served `resource`. A version that is new to its group is the least preferred.
    pub fn with(mut self, resource: ApiResource) -> Discovery {
        let is_its = |known: &GroupVersion| known.group == resource.group && known.version == resource.version;
        let index = self.versions.iter().position(is_its).unwrap_or_else(|| {
            let (group, version) = (resource.group.clone(), resource.version.clone());
            self.versions.push(GroupVersion { group, version, kinds: None });
            self.versions.len() - 1
        });
        let kinds = self.versions[index].kinds.get_or_insert_default();
        kinds.retain(|known| known.resource.kind != resource.kind);
        kinds.push(Kind { singular: resource.kind.to_ascii_lowercase(), resource: Arc::new(resource) });
        self
    }

    /// The best version that serves `kind`. Unknown if a better one might.
    pub fn preferred(&self, group: &str, kind: &str) -> Served {
        let mut answers = self.versions.iter().filter(|known| known.group == group).map(|known| known.serves(kind));
        answers.find(|answer| *answer != Served::No).unwrap_or(Served::No)
    }

    pub fn has_other_versions(&self, resource: &ApiResource) -> bool {
        let mut others = self.versions.iter().filter(|it| it.group == resource.group && it.version != resource.version);
        others.any(|it| matches!(it.serves(&resource.kind), Served::Yes(_)))
    }

    /// `kind` at exactly this version.
    pub fn exact(&self, api_version: &str, kind: &str) -> Served {
        let (group, version) = split_api_version(api_version);
        self.version(group, version).map_or(Served::No, |known| known.serves(kind))
    }

    /// The kind that a user means, as kubectl reads it: `deploy`, `Deployment`, `deployments.apps` or
    /// `deployments.v1.apps`, in any case.
    pub fn lookup(&self, typed: &str) -> Option<Arc<ApiResource>> {
        let typed = typed.to_ascii_lowercase();
        let (name, qualifier) = typed.split_once('.').unwrap_or((&typed, ""));
        let versioned = qualifier.split_once('.').unwrap_or((qualifier, ""));
        let scopes: [&dyn Fn(&ApiResource) -> bool; 3] = [
            &|resource| qualifier.is_empty() || resource.group == qualifier,
            &|resource| (resource.version.as_str(), resource.group.as_str()) == versioned,
            &|resource| resource.group.starts_with(qualifier),
        ];
        scopes.iter().find_map(|within| {
            let candidates = || self.kinds().filter(|kind| within(&kind.resource));
            let named = |Kind { singular, resource }: &&Kind| {
                resource.plural == name || singular == name || resource.kind.eq_ignore_ascii_case(name)
            };
            let abbreviated = |kind: &&Kind| kind.resource.short_names.iter().any(|short| short == name);
            candidates().find(named).or_else(|| candidates().find(abbreviated)).map(|kind| kind.resource.clone())
        })
    }

    /// Every known kind, once, at its preferred version.
    pub fn resources(&self) -> impl Iterator<Item = &Arc<ApiResource>> {
        let mut seen = std::collections::HashSet::new();
        self.kinds().map(|kind| &kind.resource).filter(move |&resource| seen.insert((&resource.group, &resource.kind)))
    }

    /// The group versions, such as `metrics.k8s.io/v1beta1`, whose kinds are unknown and so not among `resources`.
    pub fn stale(&self) -> impl Iterator<Item = String> {
        let stale = self.versions.iter().filter(|known| known.kinds.is_none());
        stale.map(|known| format!("{}/{}", known.group, known.version))
    }

    /// What was probably meant by a `kind` that was not found: the same kind in another group, else the nearest spelling.
    pub fn suggest(&self, kind: &str) -> Option<Arc<ApiResource>> {
        let same = self.resources().find(|resource| resource.kind == kind).cloned();
        same.or_else(|| self.lookup(kind).filter(|_| !kind.is_empty())).or_else(|| {
            let near = self.resources().filter_map(|resource| {
                let typos = [&resource.kind, &resource.plural].into_iter().filter_map(|to| typos(kind, to));
                Some((typos.min()?, resource))
            });
            near.min_by_key(|(typos, _)| *typos).map(|(_, resource)| resource.clone())
        })
    }

    fn version(&self, group: &str, version: &str) -> Option<&GroupVersion> {
        self.versions.iter().find(|known| known.group == group && known.version == version)
    }

    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.versions.iter().flat_map(|version| version.kinds.iter().flatten())
    }
}

/// The edits that turn `typed` into `known`, ignoring case, if they are few enough to be typing mistakes.
fn typos(typed: &str, known: &str) -> Option<usize> {
    let tolerated = (known.len() / 4).clamp(1, 3);
    let edits = || strsim::osa_distance(&typed.to_ascii_lowercase(), &known.to_ascii_lowercase());
    (typed.len().abs_diff(known.len()) <= tolerated).then(edits).filter(|edits| *edits <= tolerated)
}

/// Asks a server about one kind, by reading only its group version.
pub async fn resolve(client: &Client, api_version: &str, kind: &str) -> Served {
    let (group, version) = split_api_version(api_version);
    let answer = match client.get(&group_version_path(group, version)).await {
        Ok(body) => wire::resource_list(group, version, &body).map(|known| known.serves(kind)),
        // A gateway that has lost its cluster also says 404, so believe it only of a server that still has a core API.
        Err(error) if error.code() == Some(404) => {
            client.get("/api").await.and_then(|body| wire::expect_core(&body)).map(|()| Served::No)
        }
        Err(error) => Err(error),
    };
    answer.unwrap_or_else(|error| Served::Unknown(error.to_string()))
}
