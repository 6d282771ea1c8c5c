//! What one member offers the others of one Service, and how much of that is believed.

use std::{net::IpAddr, sync::Arc};

use muster_api::{MemberName, Time};

use super::{
    objects::{Export, Service, Shape},
    ranges::PodRanges,
    slice::{Content, Slice},
};
use crate::names::{is_key, is_label_value};

/// Of one Service in one member. Each is copied to every member.
const MOST_SLICES: usize = 1_000;
const MOST_ENDPOINTS: usize = 50_000;
const MOST_METADATA: usize = 65_536;

/// A member's objects of one name.
pub struct Exporter<'a> {
    pub member: &'a MemberName,
    pub export: Arc<Export>,
    pub service: Option<&'a Service>,
    /// The Service's own, by name.
    pub slices: &'a [(Arc<str>, Arc<Slice>)],
    /// Its `spec.namespaces` admits the namespace.
    pub is_admitted: bool,
    pub ranges: &'a PodRanges,
    /// The ranges that an operator has declared for other members.
    pub reserved: &'a [&'a PodRanges],
}

pub enum Offer {
    /// The member cannot be read. It has been down since then, if it is.
    Unknown {
        down_since: Option<Time>,
    },
    None,
    Made(Box<Exported>),
}

pub struct Exported {
    pub(super) export: Arc<Export>,
    /// `Err` is the reason for which it is not `Valid`, and the message.
    pub(super) shape: Result<Shape, (&'static str, String)>,
    /// The same for labels and annotations, which are left out and cost it no traffic.
    pub(super) bad_metadata: Option<(&'static str, String)>,
    /// Why nothing of it is taken.
    pub(super) refusal: Option<String>,
    /// Some of its addresses are not its own.
    pub(super) has_outsiders: bool,
    pub(super) slices: Vec<(Arc<str>, Content)>,
}

impl Offer {
    /// With the shape of its Service, if it counts.
    pub(super) fn taken(&self) -> Option<(&Exported, &Shape)> {
        let Self::Made(exported) = self else { return None };
        Some((exported, exported.shape.as_ref().ok().filter(|_| exported.refusal.is_none())?))
    }
}

pub fn offer(it: Exporter) -> Offer {
    let endpoints: usize = it.slices.iter().map(|(_, slice)| slice.content.endpoints.len()).sum();
    let refusal = if !it.is_admitted {
        Some(format!("spec.namespaces of the MemberCluster {} does not admit this namespace", it.member))
    } else if !is_label_value(it.member) {
        Some("the member's name must fit in a label, of at most 63 characters".into())
    } else if it.ranges.is_empty() && endpoints > 0 {
        Some(format!("the nodes have no podCIDRs; set spec.podRanges of the MemberCluster {}", it.member))
    } else if it.slices.len() > MOST_SLICES || endpoints > MOST_ENDPOINTS {
        Some(format!("it has over {MOST_SLICES} EndpointSlices or over {MOST_ENDPOINTS} endpoints"))
    } else {
        None
    };
    let is_own = |address: IpAddr| {
        let is_reserved = !it.ranges.is_declared && it.reserved.iter().any(|theirs| theirs.contains(address));
        it.ranges.contains(address) && !is_reserved && is_routable(address)
    };
    let mut slices = Vec::from_iter(
        it.slices.iter().filter(|_| refusal.is_none()).map(|(name, it)| (name.clone(), it.content.clone())),
    );
    for (_, content) in &mut slices {
        content.is_stale = false;
        content.endpoints.retain(|endpoint| is_own(endpoint.address));
    }
    let has_outsiders = slices.iter().map(|(_, it)| it.endpoints.len()).sum::<usize>() < endpoints;
    let mut export = it.export;
    let bad_metadata = metadata_fault(&export).map(|words| ("InvalidMetadata", words));
    if bad_metadata.is_some() {
        export = Export { labels: Default::default(), annotations: Default::default(), ..(*export).clone() }.into();
    }
    Offer::Made(Box::new(Exported {
        shape: validate(it.service),
        export,
        bad_metadata,
        refusal,
        has_outsiders,
        slices,
    }))
}

/// An API server refuses a whole slice for one that is not.
fn is_routable(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address.to_ipv4_mapped().is_some(),
    };
    !(is_link_local || address.is_loopback() || address.is_unspecified() || address.is_multicast())
}

fn validate(service: Option<&Service>) -> Result<Shape, (&'static str, String)> {
    let service = service.ok_or(("NoService", "there is no Service of this name".into()))?;
    if service.is_external_name || service.made.by.is_some() {
        let what = if service.is_external_name { "of the type ExternalName" } else { "itself imported" };
        return Err(("InvalidServiceType", format!("the Service is {what}")));
    }
    Ok(service.shape.clone())
}

fn metadata_fault(export: &Export) -> Option<String> {
    if export.labels.iter().chain(&export.annotations).map(|(key, value)| key.len() + value.len()).sum::<usize>()
        > MOST_METADATA
    {
        return Some(format!("its exported labels and annotations have over {MOST_METADATA} bytes"));
    }
    let is_taken = |key: &str| is_key(key) && !key.starts_with("muster.dev/");
    let label = export
        .labels
        .iter()
        .find(|(key, value)| !is_taken(key) || !is_label_value(value))
        .map(|it| ("exportedLabels", it.0));
    let (field, key) =
        label.or(export.annotations.keys().find(|key| !is_taken(key)).map(|key| ("exportedAnnotations", key)))?;
    let key = &key[..key.floor_char_boundary(100)];
    Some(format!("spec.{field} has {key:?}, whose key or value is not valid, or is muster's own"))
}
