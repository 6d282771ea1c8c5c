use proptest::{prelude::*, test_runner::RngSeed};

use super::Spread::Duplicated;
use super::*;

fn shown(entries: Value) -> Value {
    json!({"loadBalancer": {"ingress": entries}})
}

fn at(entries: Value) -> Member {
    holding(json!({}), shown(entries))
}

fn hubs() -> [Hub; 2] {
    [Hub::new("networking.k8s.io/Ingress", json!({})), Hub::new("/Service", json!({"type": "LoadBalancer"}))]
}

#[test]
fn a_member_that_is_unreachable_or_draining_drops_out_but_never_the_last() {
    let (ip, host) = (json!({"ip": "192.0.2.1"}), json!({"hostname": "lb.example.com"}));
    let (a, b) = (at(json!([ip])), at(json!([host])));
    let (cut_off, draining) = (Member { reachable: false, ..a.clone() }, Member { serves: false, ..b.clone() });
    for mut hub in hubs() {
        assert_eq!(hub.report(Duplicated, &[ABSENT, at(json!([]))]), Value::Null);
        assert_eq!(hub.report(Duplicated, &[a.clone(), b.clone(), a.clone()]), shown(json!([host, ip])));
        assert_eq!(hub.report(Duplicated, &[cut_off.clone(), b.clone()]), shown(json!([host])));
        assert_eq!(hub.report(Duplicated, &[a.clone(), draining.clone()]), shown(json!([ip])));
        assert_eq!(hub.report(Duplicated, &[cut_off.clone(), draining.clone()]), Value::Null);
    }
}

#[test]
fn what_the_hub_defaulted_causes_no_write() {
    let mut hub = Hub::new("/Service", json!({"type": "LoadBalancer"}));
    let stored = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1", "ipMode": "VIP"}]}, "conditions": [{}]});
    hub.template["status"] = stored.clone();
    assert_eq!(hub.report(Duplicated, &[at(json!([{"ip": "192.0.2.1", "ipMode": "Proxy"}]))]), stored);
}

#[test]
fn nothing_is_shown_that_the_hub_would_refuse() {
    let odd = at(json!([{"ip": "x"}, {"hostname": "192.0.2.1"}, {"hostname": "A b"}, {}, {"ip": "2001:db8::1"}]));
    let members = [odd];
    for mut hub in hubs() {
        assert_eq!(hub.report(Duplicated, &members), shown(json!([{"ip": "2001:db8::1"}])));
    }
    assert_eq!(Hub::new("/Service", json!({"type": "ClusterIP"})).report(Duplicated, &members), Value::Null);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_addresses_are_the_sorted_union(members in prop::collection::vec(prop::collection::vec(1..6_u8, 1..3), 1..5)) {
        let entries = |ends: &[u8]| Value::from_iter(ends.iter().map(|end| json!({"ip": format!("192.0.2.{end}")})));
        let union: Vec<_> = (1..6).filter(|end| members.concat().contains(end)).collect();
        let members: Vec<_> = members.iter().map(|ends| at(entries(ends))).collect();
        for mut hub in hubs() {
            prop_assert_eq!(hub.report(Duplicated, &members), shown(entries(&union)));
        }
    }
}
