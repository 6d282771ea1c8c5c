//! An EndpointSlice: a member's own, or one that was imported.

use std::net::IpAddr;

use muster_api::labels;
use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::{IMPORT_NAME, Made, Port};
use crate::json::{items, text};

/// The label by which kube-proxy finds a Service's slices.
pub(super) const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub(super) const SOURCE_CLUSTER: &str = "multicluster.kubernetes.io/source-cluster";

#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub made: Made,
    /// Its Service, or if it was imported, its ServiceImport.
    pub service: Box<str>,
    /// The member that it was imported from.
    pub source: Option<Box<str>>,
    /// The Service for which kube-proxy routes it.
    pub(super) routed_as: Box<str>,
    pub(super) content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Content {
    pub is_ipv6: bool,
    pub ports: Vec<Port>,
    pub endpoints: Vec<Endpoint>,
    pub is_stale: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Endpoint {
    /// kube-proxy reads only an endpoint's first.
    pub address: IpAddr,
    pub ready: bool,
    serving: bool,
    terminating: bool,
    hostname: Option<Box<str>>,
    pub node: Option<Box<str>>,
    zone: Option<Box<str>>,
    for_zone: Option<Box<str>>,
}

impl Slice {
    /// `None` for one that belongs to no Service, or holds no IP addresses.
    pub fn read(object: &Value) -> Option<Self> {
        let label = |name: &str| object["metadata"]["labels"][name].as_str().map(Box::<str>::from);
        let is_ipv6 = ["IPv4", "IPv6"].iter().position(|it| object["addressType"] == *it)? == 1;
        let endpoints =
            items(&object["endpoints"]).iter().filter_map(Endpoint::read).filter(|it| it.address.is_ipv6() == is_ipv6);
        let source = label(SOURCE_CLUSTER);
        Some(Self {
            made: Made::read(object),
            service: label(if source.is_some() { IMPORT_NAME } else { SERVICE_NAME })?,
            routed_as: label(SERVICE_NAME).unwrap_or_default(),
            source,
            content: Content {
                is_ipv6,
                ports: Vec::deserialize(&object["ports"]).unwrap_or_default(),
                endpoints: endpoints.collect(),
                is_stale: object["metadata"]["annotations"][labels::STALE] == "true",
            },
        })
    }

    /// Roughly what it takes in memory.
    pub fn bytes(&self) -> usize {
        let texts = |it: &Endpoint| {
            [&it.hostname, &it.node, &it.zone, &it.for_zone].into_iter().flatten().map(|it| it.len()).sum::<usize>()
        };
        let endpoints = self.content.endpoints.iter().map(|it| size_of_val(it) + texts(it));
        let ports = self.content.ports.iter().map(|it| {
            size_of_val(it) + it.name.len() + it.protocol.len() + it.app_protocol.as_ref().map_or(0, String::len)
        });
        size_of::<Self>() + self.service.len() + endpoints.chain(ports).sum::<usize>()
    }
}

impl Content {
    /// Whether any endpoint was ready when its member was last heard from.
    pub fn was_ready(&self) -> bool {
        self.endpoints.iter().any(|it| if self.is_stale { it.serving } else { it.ready })
    }

    /// A stale endpoint is terminating, and serves if it was ready. kube-proxy then takes it only for want of any other.
    pub fn with_staleness(&self, is_stale: bool) -> Self {
        let mut content = Self { is_stale, ..self.clone() };
        for endpoint in content.endpoints.iter_mut().filter(|_| is_stale != self.is_stale) {
            let was_ready = if self.is_stale { endpoint.serving } else { endpoint.ready };
            (endpoint.ready, endpoint.serving, endpoint.terminating) = (was_ready && !is_stale, was_ready, is_stale);
        }
        content
    }

    pub fn manifest(&self, metadata: Value) -> Value {
        let endpoints = self.endpoints.iter().map(|it| {
            json!({
                "addresses": [it.address],
                "conditions": {"ready": it.ready, "serving": it.serving, "terminating": it.terminating},
                "hostname": it.hostname,
                "nodeName": it.node,
                "zone": it.zone,
                "hints": it.for_zone.as_ref().map(|zone| json!({"forZones": [{"name": zone}]})),
            })
        });
        json!({
            "metadata": metadata,
            "addressType": if self.is_ipv6 { "IPv6" } else { "IPv4" },
            "ports": self.ports,
            "endpoints": Value::from_iter(endpoints),
        })
    }
}

impl Endpoint {
    fn read(endpoint: &Value) -> Option<Self> {
        let (is, word) =
            (|name: &str| endpoint["conditions"][name].as_bool(), |it: &Value| it.as_str().map(Into::into));
        let ready = is("ready").unwrap_or(true);
        Some(Self {
            address: text(&endpoint["addresses"][0]).parse().ok()?,
            ready,
            serving: is("serving").unwrap_or(ready),
            terminating: is("terminating").unwrap_or(false),
            hostname: word(&endpoint["hostname"]),
            node: word(&endpoint["nodeName"]),
            zone: word(&endpoint["zone"]),
            for_zone: word(&endpoint["hints"]["forZones"][0]["name"]),
        })
    }
}
