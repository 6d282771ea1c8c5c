//! What an Ingress, a Gateway route or a LoadBalancer Service says of hosts and backends.

use std::{collections::BTreeSet, net::IpAddr};

use muster_api::{GroupKind, ObjectKey, Span};
use serde_json::Value;

use crate::{
    json::{items, text},
    names::is_host,
};

const GATEWAY_API: &str = "gateway.networking.k8s.io";
/// external-dns has had both.
const PREFIXES: [&str; 2] = ["external-dns.kubernetes.io/", "external-dns.alpha.kubernetes.io/"];
const LONGEST_TTL: u64 = 86_400;
const MOST_HOSTS: usize = 50;
const MOST_ADDRESSES: usize = 16;

pub fn is_route(kind: &GroupKind) -> bool {
    match &*kind.group {
        GATEWAY_API => ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"].contains(&&*kind.kind),
        _ => kind.is("networking.k8s.io", "Ingress") || kind.is("", "Service"),
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    pub hosts: BTreeSet<String>,
    pub ttl: Option<u32>,
    /// The Services in its namespace that it sends traffic to.
    pub services: BTreeSet<String>,
    /// The namespace and name of each Gateway whose addresses it has. Without any, it has its own.
    pub gateways: Vec<(String, String)>,
    /// What is wrong with its hosts or its TTL.
    pub fault: Option<String>,
}

impl Route {
    pub fn read(key: &ObjectKey, manifest: &Value) -> Self {
        let (spec, mut route) = (&manifest["spec"], Self::default());
        let annotation = |name: &str| {
            let mut keys = PREFIXES.iter().map(|prefix| format!("{prefix}{name}"));
            keys.find_map(|key| manifest["metadata"]["annotations"][&key].as_str().map(|value| (key, value)))
        };
        let rules = items(&spec["rules"]).iter();
        let named: Vec<_> = match &*key.kind.kind {
            "Service" if spec["type"] != "LoadBalancer" => return route,
            "Service" => {
                route.services.insert(key.name.to_string());
                Vec::new()
            }
            "Ingress" => {
                let backends =
                    rules.clone().flat_map(|rule| items(&rule["http"]["paths"])).map(|path| &path["backend"]);
                route.services.extend(
                    backends
                        .chain([&spec["defaultBackend"]])
                        .filter_map(|it| it["service"]["name"].as_str())
                        .map(Into::into),
                );
                rules.filter_map(|rule| rule["host"].as_str()).collect()
            }
            _ => {
                let is = |reference: &Value, kind: &str| reference["kind"].as_str().unwrap_or(kind) == kind;
                let home = |reference: &Value| reference["namespace"].as_str().unwrap_or(&key.namespace).to_owned();
                let backends = rules.flat_map(|rule| items(&rule["backendRefs"]));
                let backends =
                    backends.filter(|it| is(it, "Service") && home(it) == *key.namespace && it["weight"] != 0);
                route.services.extend(backends.map(|it| text(&it["name"]).into()));
                let parents = items(&spec["parentRefs"]).iter().filter(|it| is(it, "Gateway"));
                route.gateways.extend(parents.map(|it| (home(it), text(&it["name"]).into())));
                if route.gateways.is_empty() {
                    return Self::default();
                }
                items(&spec["hostnames"]).iter().map(text).collect()
            }
        };
        let annotated = annotation("hostname");
        let annotated = annotated.iter().flat_map(|(key, hosts)| hosts.split(',').map(move |host| (&**key, host)));
        for (place, host) in named.into_iter().map(|host| ("spec", host)).chain(annotated) {
            match host.trim().trim_end_matches('.').to_lowercase() {
                host if host.is_empty() => {}
                host if !host.contains('.') || !is_host(host.strip_prefix("*.").unwrap_or(&host)) => {
                    route.fault = Some(format!("{place} names {:?}, which is no host name", shortened(&host)));
                }
                host if route.hosts.len() < MOST_HOSTS || route.hosts.contains(&host) => _ = route.hosts.insert(host),
                _ => route.fault = Some(format!("it names over {MOST_HOSTS} hosts")),
            }
        }
        if let Some((key, ttl)) = annotation("ttl") {
            let seconds = ttl.parse().ok().or_else(|| Some(ttl.parse::<Span>().ok()?.0.as_secs()));
            route.ttl = seconds.filter(|it| (1..=LONGEST_TTL).contains(it)).map(|it| it as u32);
            let fault = || {
                format!("{key} is {:?}; write from 1 to {LONGEST_TTL} seconds, or a time such as 5m", shortened(ttl))
            };
            route.fault = route.fault.or(route.ttl.is_none().then(fault));
        }
        route
    }
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(100)]
}

/// The IP addresses and host names in the status of an Ingress, a Service or a Gateway. A member wrote them.
pub fn addresses_in(status: &Value) -> BTreeSet<String> {
    let of_balancer = items(&status["loadBalancer"]["ingress"]).iter().flat_map(|it| [&it["ip"], &it["hostname"]]);
    let of_gateway =
        items(&status["addresses"]).iter().filter(|it| it["type"] != "NamedAddress").map(|it| &it["value"]);
    let all = of_balancer.chain(of_gateway).map(text).filter(|it| it.parse::<IpAddr>().is_ok() || is_host(it));
    all.take(MOST_ADDRESSES).map(Into::into).collect()
}
