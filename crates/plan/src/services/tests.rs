use std::{collections::BTreeMap, sync::Arc, time::Duration};

use muster_api::{MemberName, Time, labels};
use serde_json::{Value, json};

use super::{merge::merge, *};

fn at(second: u64) -> Time {
    Time::default().after(Duration::from_secs(second))
}

fn ranges(text: &str) -> PodRanges {
    PodRanges::declared(&Vec::from_iter(text.split_whitespace().map(String::from)))
}

fn of_node(range: &str) -> PodRanges {
    PodRanges::of_node(&json!({"spec": {"podCIDRs": [range]}}))
}

/// What one member has of the Service `web`.
struct Site {
    export: Value,
    service: Value,
    addresses: Vec<String>,
    ranges: PodRanges,
    reserved: PodRanges,
}

impl Site {
    fn new(number: u8) -> Self {
        Self {
            export: json!({"metadata": {"creationTimestamp": at(number.into())}}),
            service: json!({"spec": {"ports": [{"name": "http", "port": 80, "protocol": "TCP"}], "ipFamilies": ["IPv4"], "sessionAffinity": "None"}}),
            addresses: vec![format!("10.{number}.0.1")],
            ranges: ranges(&format!("10.{number}.0.0/16")),
            reserved: PodRanges::default(),
        }
    }

    fn offer(&self, name: &str) -> (MemberName, Offer) {
        let slice = |(index, address): (usize, &String)| {
            let metadata = json!({"labels": {"kubernetes.io/service-name": "web"}});
            let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": [{"addresses": [address], "nodeName": "node"}]});
            (Arc::from(format!("web-{index}")), Arc::new(Slice::read(&slice).unwrap()))
        };
        let exporter = Exporter {
            member: &name.into(),
            export: Export::read(&self.export).unwrap().into(),
            service: Some(&Service::read(&self.service).unwrap()),
            slices: &Vec::from_iter(self.addresses.iter().enumerate().map(slice)),
            is_admitted: true,
            ranges: &self.ranges,
            reserved: &[&self.reserved],
        };
        (name.into(), offer(exporter))
    }

    fn taken(&self) -> Vec<String> {
        let (_, offer) = self.offer("a");
        let slices = offer.taken().into_iter().flat_map(|(it, _)| &it.slices);
        slices.flat_map(|(_, it)| &it.endpoints).map(|it| it.address.to_string()).collect()
    }
}

fn unread(name: &str, down_since: Option<u64>) -> (MemberName, Offer) {
    (name.into(), Offer::Unknown { down_since: down_since.map(at) })
}

/// The objects of a member that only imports, by kind and name.
#[derive(Default)]
struct Importer(BTreeMap<(String, String), Value>);

impl Importer {
    fn of(&self, kind: Kind) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter().filter(move |((it, _), _)| *it == format!("{kind:?}")).map(|((_, name), object)| (name, object))
    }

    /// Returns how many writes that took.
    fn settle(&mut self, offers: &[(MemberName, Offer)], second: u64) -> usize {
        let slices = Vec::from_iter(
            self.of(Kind::Slice).map(|(name, it)| (Arc::from(&**name), Arc::new(Slice::read(it).unwrap()))),
        );
        let import = self.of(Kind::Import).find_map(|(_, it)| Import::read(it));
        let service = self.of(Kind::Service).find_map(|(_, it)| Service::read(it));
        let here = Holdings {
            member: &"z".into(),
            name: "web",
            imports: true,
            import: import.as_ref(),
            service: service.as_ref(),
            slices: &slices,
            api_version: API_VERSION,
            mark: "host",
            is_own_mark: &|mark| mark == "host",
            refusal: None,
        };
        let writes = next(offers, &here, at(second)).writes;
        let count = writes.len();
        writes.into_iter().for_each(|write| self.make(write));
        if count == 0 { 0 } else { count + self.settle(offers, second) }
    }

    fn make(&mut self, write: Write) {
        match write {
            Write::Put { kind, name, mut object, .. } => {
                let owned = json!({"f:metadata": {"f:labels": {format!("f:{}", labels::IMPORTED_BY): {}}}});
                object["metadata"]["managedFields"] = json!([{"manager": labels::MANAGER, "fieldsV1": owned}]);
                object["metadata"]["uid"] = name.as_str().into();
                if kind == Kind::Service {
                    object["spec"]["clusterIPs"] = json!(["10.96.0.9"]);
                }
                let stored = self.0.entry((format!("{kind:?}"), name)).or_default();
                object["status"] = stored["status"].take();
                *stored = object;
            }
            Write::Status { kind, status, .. } => {
                self.0.get_mut(&(format!("{kind:?}"), "web".into())).unwrap()["status"] = status
            }
            Write::Delete { kind, name, .. } => _ = self.0.remove(&(format!("{kind:?}"), name)),
        }
    }

    fn ready(&self) -> Vec<&str> {
        let endpoints = self.of(Kind::Slice).flat_map(|(_, it)| it["endpoints"].as_array().unwrap());
        let mut ready = Vec::from_iter(
            endpoints.filter(|it| it["conditions"]["ready"] == true).map(|it| it["addresses"][0].as_str().unwrap()),
        );
        ready.sort();
        ready
    }
}

#[test]
fn a_change_costs_one_write_and_an_import_goes_with_its_last_export() {
    let (mut a, b, mut here) = (Site::new(1), Site::new(2), Importer::default());
    a.addresses = (1..=50).map(|it| format!("10.1.0.{it}")).collect();
    here.settle(&[a.offer("a"), b.offer("b")], 0);
    assert_eq!(here.ready().len(), 51);
    assert!(here.of(Kind::Slice).all(|(_, it)| it["endpoints"][0]["nodeName"].is_null()));
    a.addresses[7] = "10.1.1.1".into();
    assert_eq!(here.settle(&[a.offer("a"), b.offer("b")], 1), 1);
    here.settle(&[("a".into(), Offer::None), b.offer("b")], 2);
    assert_eq!(here.ready(), ["10.2.0.1"]);
    here.settle(&[("a".into(), Offer::None)], 3);
    assert!(here.0.is_empty());
}

#[test]
fn a_lost_members_endpoints_stop_being_ready_after_a_delay_unless_they_are_the_last() {
    let (a, b, mut here) = (Site::new(1), Site::new(2), Importer::default());
    here.settle(&[a.offer("a"), b.offer("b")], 0);
    // As after a restart.
    assert_eq!(here.settle(&[unread("a", None), unread("b", None)], 900), 0);
    assert_eq!(here.settle(&[unread("a", Some(1000)), b.offer("b")], 1029), 0);
    here.settle(&[unread("a", Some(1000)), b.offer("b")], 1030);
    assert_eq!(here.ready(), ["10.2.0.1"]);
    here.settle(&[unread("a", Some(1000)), ("b".into(), Offer::None)], 1031);
    assert_eq!(here.ready(), ["10.1.0.1"]);
}

#[test]
fn only_a_members_own_routable_addresses_are_taken() {
    let mut site = Site::new(1);
    site.addresses = ["10.1.0.1", "10.1.200.1", "10.2.0.1", "169.254.1.1", "127.0.0.1"].map(String::from).into();
    assert_eq!(site.taken(), ["10.1.0.1", "10.1.200.1"]);
    site.ranges = ranges("0.0.0.0/0");
    assert_eq!(site.taken(), ["10.1.0.1", "10.1.200.1", "10.2.0.1"]);
    // A member's own word yields to an operator's, and no node has a range this wide.
    (site.ranges, site.reserved) = (of_node("10.1.0.0/16"), ranges("10.1.128.0/17"));
    assert_eq!(site.taken(), ["10.1.0.1"]);
    site.ranges = of_node("10.0.0.0/8");
    assert!(site.taken().is_empty());
}

#[test]
fn overlaps_name_both_ranges() {
    let (names, all) =
        (["a", "b", "c"].map(MemberName::from), ["10.0.0.0/16 fd00::/64", "10.1.0.0/16", "10.0.3.0/24"].map(ranges));
    let all = Vec::from_iter(names.iter().zip(&all));
    let found = Vec::from_iter(all.iter().map(|(name, own)| overlaps(name, own, &all).unwrap_or_default()));
    assert_eq!(found, ["10.0.0.0/16 overlaps 10.0.3.0/24 of c", "", "10.0.3.0/24 overlaps 10.0.0.0/16 of a"]);
}

#[test]
fn each_difference_is_its_own_conflict_and_the_oldest_export_wins() {
    let differences = [
        ("TypeConflict", "clusterIP", json!("None")),
        ("SessionAffinityConflict", "sessionAffinity", json!("ClientIP")),
        ("SessionAffinityConfigConflict", "sessionAffinityConfig", json!({"clientIP": {"timeoutSeconds": 5}})),
        ("InternalTrafficPolicyConflict", "internalTrafficPolicy", json!("Local")),
        ("TrafficDistributionConflict", "trafficDistribution", json!("PreferClose")),
        ("IPFamilyConflict", "ipFamilies", json!(["IPv6"])),
        ("PortConflict", "ports", json!([{"name": "http", "port": 81, "protocol": "TCP"}])),
        ("LabelsConflict", "exportedLabels", json!({"team": "shop"})),
        ("AnnotationsConflict", "exportedAnnotations", json!({"note": "new"})),
    ];
    let alone = merge(&[Site::new(1).offer("b")], None, &[]).unwrap();
    for (reason, field, value) in differences {
        let mut younger = Site::new(2);
        let object = if field.starts_with("exported") { &mut younger.export } else { &mut younger.service };
        object["spec"][field] = value;
        let set = merge(&[younger.offer("a"), Site::new(1).offer("b")], None, &[]).unwrap();
        assert_eq!(set.conflicts, Some(vec![reason]));
        assert_eq!((&set.shape, &set.labels, &set.annotations), (&alone.shape, &alone.labels, &alone.annotations));
    }
}

#[test]
fn ports_are_united_where_neither_name_nor_number_clashes() {
    let mut younger = Site::new(2);
    let port = |name: &str, port: u16| json!({"name": name, "port": port, "protocol": "TCP"});
    younger.service["spec"]["ports"] = json!([port("http", 8080), port("web", 80), port("metrics", 9090)]);
    let set = merge(&[Site::new(1).offer("a"), younger.offer("b")], None, &[]).unwrap();
    assert_eq!(json!(set.shape.ports), json!([port("http", 80), port("metrics", 9090)]));
}

#[test]
fn bad_metadata_is_left_out_and_costs_no_endpoint() {
    for labels in [json!({"a": "not a value"}), json!({labels::IMPORTED_BY: "other"}), json!({"a".repeat(70_000): ""})]
    {
        let mut site = Site::new(1);
        site.export["spec"]["exportedLabels"] = labels;
        let (_, Offer::Made(exported)) = site.offer("a") else { panic!() };
        assert!(exported.bad_metadata.is_some() && exported.export.labels.is_empty());
        assert_eq!(site.taken(), ["10.1.0.1"]);
    }
}

#[test]
fn an_import_that_is_not_ours_is_left_alone() {
    for (by, manager) in [("host", "cilium-operator"), ("another-host", labels::MANAGER), ("host", "kubectl")] {
        let mut here = Importer::default();
        let owned = json!({"f:metadata": {"f:labels": {format!("f:{}", labels::IMPORTED_BY): {}}}});
        let metadata =
            json!({"labels": {labels::IMPORTED_BY: by}, "managedFields": [{"manager": manager, "fieldsV1": owned}]});
        here.0.insert(("Import".into(), "web".into()), json!({"metadata": metadata}));
        assert_eq!(here.settle(&[Site::new(1).offer("a")], 0) + here.settle(&[], 0), 0, "{manager}");
    }
}
