//! The addresses that an Ingress or a LoadBalancer Service shows: those of every member that takes traffic.

use std::{collections::BTreeSet, net::IpAddr};

use serde_json::{Value, json};

use super::fleet::Fleet;
use crate::{
    json::{items, put, text},
    names::is_host,
};

pub(crate) fn service(fleet: &Fleet) -> Option<Value> {
    // The API server refuses addresses on any other type.
    addresses(fleet).filter(|_| fleet.template["spec"]["type"] == "LoadBalancer")
}

/// `None` while no member offers an address, so that the last ones stay: without any, DNS records would be deleted.
pub(crate) fn addresses(fleet: &Fleet) -> Option<Value> {
    let statuses: Vec<_> = fleet.copies.iter().filter(|copy| copy.serves).filter_map(|copy| copy.status()).collect();
    let union: BTreeSet<_> = statuses.iter().flat_map(entries).map(address).filter(|it| *it != ("", "")).collect();
    let shown: Vec<_> = union.into_iter().map(|wanted| entry(wanted, fleet.previous())).collect();
    let mut status = fleet.previous().clone();
    (!shown.is_empty()).then(|| {
        put(&mut status, "/loadBalancer/ingress", shown.into());
        status
    })
}

fn entries(status: &Value) -> &[Value] {
    items(&status["loadBalancer"]["ingress"])
}

/// The IP and the host name. One that the hub would refuse is left empty, or it would hold back every member's.
fn address(entry: &Value) -> (&str, &str) {
    let (ip, host) = (text(&entry["ip"]), text(&entry["hostname"]));
    (if ip.parse::<IpAddr>().is_ok() { ip } else { "" }, if is_host(host) { host } else { "" })
}

/// An entry that the hub has already is kept as it is there, with whatever its version of Kubernetes defaulted.
fn entry((ip, hostname): (&str, &str), previous: &Value) -> Value {
    let stored = entries(previous).iter().find(|entry| address(entry) == (ip, hostname));
    stored.cloned().unwrap_or_else(|| match (ip, hostname) {
        (_, "") => json!({"ip": ip}),
        ("", _) => json!({"hostname": hostname}),
        _ => json!({"ip": ip, "hostname": hostname}),
    })
}
