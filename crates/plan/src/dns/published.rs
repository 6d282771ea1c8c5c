//! A DNSEndpoint as muster writes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use muster_api::{GroupKind, MemberName, ObjectKey, ResourceRef, Time, labels};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{items, text};

pub const API_VERSION: &str = "externaldns.k8s.io/v1alpha1";
const WEIGHT: &str = "aws/weight";

/// Whether DNS may still send traffic to a copy's member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DnsHold {
    #[default]
    None,
    /// Its weight is zero, and resolvers may remember another until then.
    Until(Time),
    /// It has a weight, or the records cannot be read.
    Weighted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

/// One member's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// IP addresses, or one host name.
    pub targets: BTreeSet<String>,
    pub weight: u8,
}

/// The serialised fields are its annotation, and a stored format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    pub route: ResourceRef,
    /// The hosts that are its own, and so its namespace's.
    pub hosts: BTreeSet<String>,
    pub ttl: u32,
    /// If the TTL has been lowered: when the last resolver has heard of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longer_ttl_until: Option<Time>,
    /// The group, kind and name of each route, Service and workload that serves those hosts.
    pub behind: BTreeSet<[String; 3]>,
    /// For a member that has lost its weight: when the last resolver has heard of that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub withdrawn: BTreeMap<MemberName, Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    #[serde(skip)]
    pub records: BTreeMap<MemberName, Record>,
    /// An external-dns has read it at some time.
    #[serde(skip)]
    pub is_read: bool,
}

impl Published {
    /// `None` for a DNSEndpoint that is not muster's.
    pub fn read(object: &Value) -> Option<Self> {
        let mut published: Self = serde_json::from_str(text(&object["metadata"]["annotations"][labels::DNS])).ok()?;
        published.is_read = object["status"]["observedGeneration"].as_i64() > Some(0);
        for endpoint in items(&object["spec"]["endpoints"]).iter().filter(|it| it["setIdentifier"].is_string()) {
            let record = published.records.entry(text(&endpoint["setIdentifier"]).into()).or_default();
            record.targets.extend(items(&endpoint["targets"]).iter().map(|it| text(it).to_owned()));
            let weight = items(&endpoint["providerSpecific"]).iter().find(|it| it["name"] == WEIGHT);
            record.weight = weight.and_then(|it| text(&it["value"]).parse().ok()).unwrap_or(1);
        }
        let key = published.route.key();
        (object["metadata"]["name"] == Self::name_for(&key) && object["metadata"]["namespace"] == *key.namespace)
            .then_some(published)
    }

    pub fn name_for(route: &ObjectKey) -> String {
        let name = format!("{}-{}", route.kind.kind.to_lowercase(), route.name);
        if name.len() <= 253 { name } else { route.propagation_name() }
    }

    /// Its `spec.endpoints`.
    pub fn endpoints(&self) -> Value {
        let of_host = |host| {
            self.records.iter().flat_map(move |(member, record)| {
                ["A", "AAAA", "CNAME"].into_iter().filter_map(move |kind| {
                    let targets = Vec::from_iter(record.targets.iter().filter(|it| record_type(it) == kind));
                    let weight = json!([{"name": WEIGHT, "value": record.weight.to_string()}]);
                    (!targets.is_empty()).then(|| {
                        json!({
                            "dnsName": host, "recordType": kind, "targets": targets, "recordTTL": self.ttl,
                            "setIdentifier": member, "providerSpecific": weight,
                        })
                    })
                })
            })
        };
        self.hosts.iter().flat_map(of_host).collect()
    }

    pub fn manifest(&self, federation: &str) -> Value {
        let (labels, annotations) = (json!({labels::DNS: federation}), json!({labels::DNS: json!(self).to_string()}));
        let metadata = json!({"name": Self::name_for(&self.route.key()), "labels": labels, "annotations": annotations});
        json!({"apiVersion": API_VERSION, "kind": "DNSEndpoint", "metadata": metadata, "spec": {"endpoints": self.endpoints()}})
    }

    pub fn objects_behind(&self) -> impl Iterator<Item = ObjectKey> {
        self.behind
            .iter()
            .map(|[group, kind, name]| ObjectKey::new(GroupKind::new(group, kind), &self.route.namespace, name))
    }

    pub fn hold(&self, member: &MemberName) -> DnsHold {
        match self.records.get(member) {
            Some(record) if record.weight > 0 => DnsHold::Weighted,
            _ => self.withdrawn.get(member).copied().map_or(DnsHold::None, DnsHold::Until),
        }
    }

    /// For `muster explain`.
    pub fn describe(&self, now: Time) -> Vec<String> {
        let hosts = Vec::from_iter(self.hosts.iter().map(String::as_str)).join(", ");
        let records = self.records.iter().map(|(member, Record { targets, weight })| {
            let until = self.withdrawn.get(member).filter(|until| now < **until);
            let until = until.map(|until| format!("; resolvers may remember more until {until}")).unwrap_or_default();
            let targets = Vec::from_iter(targets.iter().map(String::as_str)).join(", ");
            format!("DNS for {hosts}: {member} has the weight {weight}, at {targets}{until}")
        });
        let empty = (self.records.is_empty() && !hosts.is_empty())
            .then(|| format!("DNS for {hosts}: no member has an address yet"));
        let problem = self.problem.iter().map(|it| {
            format!("DNS of {} {} has failed; {}: {}", self.route.kind, self.route.name, it.reason, it.message)
        });
        records.chain(empty).chain(problem).collect()
    }
}

pub(super) fn record_type(target: &str) -> &'static str {
    match target.parse() {
        Ok(IpAddr::V4(_)) => "A",
        Ok(IpAddr::V6(_)) => "AAAA",
        Err(_) => "CNAME",
    }
}
