//! What the user asked about.

use std::{fmt, str::FromStr};

use anyhow::{Result, bail};
use muster_api::{GROUP, GroupKind, ObjectKey, PlacementRef};

use crate::{host::Host, output::safe};

/// `KIND/NAME`, as it was typed.
#[derive(Clone)]
pub struct Reference {
    kind: String,
    name: String,
}

impl FromStr for Reference {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((kind, name)) if !kind.is_empty() && !name.is_empty() && !name.contains('/') => {
                Ok(Self { kind: kind.to_owned(), name: name.to_owned() })
            }
            _ => Err("write KIND/NAME, such as deployment/web, and give the namespace with -n"),
        }
    }
}

pub enum Scope {
    Everything,
    Namespace(String),
    /// A Placement or a ClusterPlacement, and what it governs.
    Placement(PlacementRef),
    /// One template.
    Object(ObjectKey),
}

impl Scope {
    /// Reads the kind as kubectl would.
    pub async fn find(host: &Host, Reference { kind, name }: &Reference, namespace: &str) -> Result<Self> {
        let discovery = host.discover().await?;
        if discovery.resources().all(|resource| resource.group != GROUP) {
            return Err(host.not_installed());
        }
        // Other multi-cluster products have kinds called Placement too.
        let ours = discovery.lookup(&format!("{kind}.{GROUP}"));
        let Some(resource) = ours.or_else(|| discovery.lookup(kind)) else {
            let hint = match (discovery.suggest(kind), discovery.stale().next()) {
                (Some(near), _) => format!("did you mean {}?", near.kind),
                (None, Some(down)) => format!("it may be in {down}, whose server does not answer"),
                (None, None) => "`kubectl api-resources` lists the kinds".to_owned(),
            };
            bail!("the host has no kind called \"{}\"; {hint}", safe(kind));
        };
        let namespace = if resource.namespaced { namespace } else { "" };
        match (resource.group.as_str(), resource.kind.as_str()) {
            (GROUP, "Placement" | "ClusterPlacement") => Ok(Self::Placement(PlacementRef {
                namespace: namespace.into(),
                name: name.clone(),
                ..Default::default()
            })),
            (GROUP, kind) => bail!("a {kind} is not a template; `muster status -A` and `muster clusters` show what is"),
            (group, kind) => Ok(Self::Object(ObjectKey::new(GroupKind::new(group, kind), namespace, name))),
        }
    }

    /// The one namespace whose Placements can matter, unless those of all can.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Everything => None,
            Self::Namespace(namespace) => Some(namespace),
            Self::Placement(placement) => Some(&*placement.namespace).filter(|namespace| !namespace.is_empty()),
            Self::Object(key) => key.home(),
        }
    }

    /// Whether it includes the template `key`, which `placement` governs.
    pub fn covers(&self, key: &ObjectKey, placement: Option<&PlacementRef>) -> bool {
        match self {
            Self::Everything => true,
            Self::Namespace(namespace) => key.home() == Some(namespace),
            Self::Placement(ours) => placement.is_some_and(|placement| same(placement, ours)),
            Self::Object(ours) => key == ours,
        }
    }

    /// Whether it includes all that `placement` governs.
    pub fn owns(&self, placement: &PlacementRef) -> bool {
        match self {
            Self::Everything => true,
            Self::Namespace(namespace) => placement.namespace == *namespace,
            Self::Placement(ours) => same(placement, ours),
            Self::Object(..) => false,
        }
    }
}

/// Whether both name one Placement.
pub fn same(a: &PlacementRef, b: &PlacementRef) -> bool {
    a.namespace == b.namespace && a.name == b.name
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("this host"),
            Self::Namespace(namespace) => write!(f, "namespace {namespace}"),
            Self::Placement(placement) => placement.fmt(f),
            Self::Object(key) => key.fmt(f),
        }
    }
}
