use std::time::Duration;

use muster_api::{GroupKind, MemberName, ObjectKey, ResourceRef, Time};
use serde_json::{Value, json};

use super::*;

fn at(second: u64) -> Time {
    Time::default().after(Duration::from_secs(second))
}

fn key(group: &str, kind: &str) -> ObjectKey {
    ObjectKey::new(GroupKind::new(group, kind), "shop", "web")
}

fn serving(addresses: &str, ready_replicas: u32) -> Serving {
    Serving::Known {
        addresses: addresses.split_whitespace().map(String::from).collect(),
        ready_replicas,
        departs: false,
    }
}

fn lost(since: u64) -> Serving {
    Serving::Unknown { unreachable_since: Some(at(since)) }
}

/// For the members `a`, `b` and so on, as it is read back from the host.
fn stored(members: &[Serving], before: Option<&Published>, second: u64) -> Published {
    let route = ResourceRef::new("networking.k8s.io/v1", &key("networking.k8s.io", "Ingress"));
    let wanted = Published { route, hosts: ["shop.example.com".into()].into(), ttl: 20, ..Published::default() };
    let members = ('a'..).map(|name| MemberName::from(&*name.to_string())).zip(members.iter().cloned()).collect();
    let (published, _) = publish(wanted, &members, before, at(second));
    let mut object = published.manifest("default");
    object["metadata"]["namespace"] = "shop".into();
    assert!(crate::template::Template::read(&object, None).barred.is_some(), "a Placement of every kind would copy it");
    assert_eq!(Published::read(&object), Some(Published { is_read: false, ..published.clone() }));
    published
}

fn weights(published: &Published) -> String {
    Vec::from_iter(published.records.iter().map(|(member, it)| format!("{member}={}", it.weight))).join(" ")
}

#[test]
fn each_member_has_a_record_of_each_type_with_its_own_identifier() {
    let published = stored(
        &[serving("192.0.2.1 2001:db8::1 dropped.example.com", 3), serving("x.elb.amazonaws.com", 1), serving("", 5)],
        None,
        0,
    );
    let record = |kind: &str, target: &str, member: &str, weight: &str| {
        json!({
            "dnsName": "shop.example.com", "recordType": kind, "targets": [target], "recordTTL": 20,
            "setIdentifier": member, "providerSpecific": [{"name": "aws/weight", "value": weight}],
        })
    };
    let expected = [
        record("A", "192.0.2.1", "a", "3"),
        record("AAAA", "2001:db8::1", "a", "3"),
        record("CNAME", "x.elb.amazonaws.com", "b", "1"),
    ];
    assert_eq!(published.endpoints(), json!(expected));
}

#[test]
fn large_counts_are_scaled_to_255_and_a_small_one_never_to_zero() {
    let members =
        [serving("192.0.2.1", 1020), serving("192.0.2.2", 340), serving("192.0.2.3", 1), serving("192.0.2.4", 0)];
    assert_eq!(weights(&stored(&members, None, 0)), "a=255 b=85 c=1 d=0");
}

#[test]
fn a_member_is_held_for_the_ttl_after_it_loses_its_weight_and_longer_if_external_dns_must_notice() {
    let (a, both) = (MemberName::from("a"), stored(&[serving("192.0.2.1", 2), serving("192.0.2.2", 2)], None, 0));
    let drained = [serving("192.0.2.1", 0), serving("192.0.2.2", 4)];
    assert_eq!(both.hold(&a), DnsHold::Weighted);
    let withdrawn = stored(&drained, Some(&both), 100);
    assert_eq!(withdrawn.hold(&a), DnsHold::Until(at(120)));
    assert_eq!(stored(&drained, Some(&withdrawn), 500), withdrawn);
    let lowered = stored(&[serving("192.0.2.1", 2)], Some(&Published { ttl: 900, ..both.clone() }), 0);
    assert_eq!(stored(&drained, Some(&lowered), 100).hold(&a), DnsHold::Until(at(900)));
    assert_eq!(stored(&drained, Some(&Published { is_read: true, ..both }), 100).hold(&a), DnsHold::Until(at(180)));
}

#[test]
fn an_unreachable_member_loses_its_record_after_a_delay_but_never_the_last() {
    let both = stored(&[serving("192.0.2.1", 2), serving("192.0.2.2", 3)], None, 0);
    assert_eq!(weights(&stored(&[lost(0), serving("192.0.2.2", 3)], Some(&both), 29)), "a=2 b=3");
    let one = stored(&[lost(0), serving("192.0.2.2", 3)], Some(&both), 30);
    assert_eq!(weights(&one), "b=3");
    assert_eq!(weights(&stored(&[lost(0), lost(40)], Some(&one), 900)), "b=3");
    assert_eq!(weights(&stored(&[lost(0), serving("192.0.2.2", 0)], Some(&both), 900)), "a=2 b=0");
}

#[test]
fn what_route_53_would_refuse_is_left_out_and_named() {
    let mixed = stored(&[serving("192.0.2.1", 1), serving("lb.example.net", 9), serving("192.0.2.3", 1)], None, 0);
    assert_eq!((weights(&mixed), mixed.problem.unwrap().reason), ("a=1 c=1".into(), "MixedTargets".into()));
    let many = stored(&vec![serving("192.0.2.1", 1); 101], None, 0);
    assert_eq!((many.records.len(), many.problem.unwrap().reason), (100, "TooManyMembers".into()));
}

#[test]
fn each_kind_of_route_names_its_hosts_and_services() {
    let read = |group, kind, manifest: Value| {
        let route = Route::read(&key(group, kind), &manifest);
        json!([route.hosts, route.services, route.gateways, route.ttl, route.fault])
    };
    let annotations = json!({"external-dns.alpha.kubernetes.io/hostname": "A.example.com., *.example.com", "external-dns.kubernetes.io/ttl": "2m"});
    let service = |kind: &str| json!({"metadata": {"annotations": annotations}, "spec": {"type": kind}});
    assert_eq!(
        read("", "Service", service("LoadBalancer")),
        json!([["*.example.com", "a.example.com"], ["web"], [], 120, null])
    );
    assert_eq!(read("", "Service", service("ClusterIP")), json!([[], [], [], null, null]));
    let rules = json!([{"host": "b.example.com", "http": {"paths": [{"backend": {"service": {"name": "api"}}}]}}]);
    assert_eq!(
        read("networking.k8s.io", "Ingress", json!({"spec": {"rules": rules}})),
        json!([["b.example.com"], ["api"], [], null, null])
    );
    let backends = json!([{"name": "api"}, {"name": "old", "weight": 0}, {"name": "far", "namespace": "other"}]);
    let spec = json!({"hostnames": ["c.example.com"], "parentRefs": [{"name": "edge", "namespace": "infra"}], "rules": [{"backendRefs": backends}]});
    assert_eq!(
        read("gateway.networking.k8s.io", "HTTPRoute", json!({"spec": spec})),
        json!([["c.example.com"], ["api"], [["infra", "edge"]], null, null])
    );
}

#[test]
fn a_bad_annotation_is_named() {
    for (name, value) in
        [("hostname", "not a host"), ("hostname", "192.0.2.1"), ("ttl", "soon"), ("ttl", "0"), ("ttl", "999h")]
    {
        let annotation = format!("external-dns.kubernetes.io/{name}");
        let manifest = json!({"metadata": {"annotations": {&annotation: value}}, "spec": {"type": "LoadBalancer"}});
        let fault = Route::read(&key("", "Service"), &manifest).fault.unwrap();
        assert!(fault.contains(&annotation) && fault.contains(value), "{fault}");
    }
}

#[test]
fn a_member_that_departs_keeps_its_weight_until_another_can_be_reached() {
    let departing = || Serving::Known { addresses: ["192.0.2.1".into()].into(), ready_replicas: 2, departs: true };
    assert_eq!(weights(&stored(&[departing(), serving("", 4)], None, 0)), "a=2");
    assert_eq!(weights(&stored(&[departing(), serving("192.0.2.2", 4)], None, 0)), "a=0 b=4");
    assert_eq!(weights(&stored(&[departing(), departing()], None, 0)), "a=0 b=0");
}
