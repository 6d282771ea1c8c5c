//! What the Multi-Cluster Services specification asks, as far as it shows without a running pod.

use muster_e2e::*;
use serde_json::{Value, json};

const EXPORT: &str = "multicluster.x-k8s.io/v1beta1/ServiceExport";
const IMPORT: &str = "multicluster.x-k8s.io/v1beta1/ServiceImport";
const SOURCE: &str = "multicluster.kubernetes.io/source-cluster";

/// The members `a` and `b` have the ranges 10.1.0.0/16 and 10.2.0.0/16.
fn fleet() -> Fleet {
    let builder = Fleet::builder().members(0).fresh("a", Flavour::Bare).fresh("b", Flavour::Bare);
    let fleet = builder.flag("--controllers=*,services").start();
    for (number, member) in (1..).zip(fleet.members()) {
        set_ranges(&fleet, member.name(), &format!("10.{number}.0.0/16"));
        member.create_namespace();
        for plural in ["serviceexports", "serviceimports"] {
            member.wait_for_condition(
                "CustomResourceDefinition",
                &format!("{plural}.multicluster.x-k8s.io"),
                "Established",
                "True",
            );
        }
    }
    fleet
}

fn set_ranges(fleet: &Fleet, member: &str, range: &str) {
    fleet.hub().patch("MemberCluster", member, json!({"spec": {"podRanges": [range]}}));
}

fn service(member: &Cluster, name: &str, spec: &str) {
    member.apply(&format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{{spec}}}}}"));
}

fn export(member: &Cluster, name: &str, spec: &str) {
    member.apply(&format!("{{apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceExport, metadata: {{name: {name}}}, spec: {{{spec}}}}}"));
}

fn endpoints(member: &Cluster, service: &str, addresses: &[&str]) {
    let endpoints =
        addresses.iter().enumerate().map(|(index, it)| json!({"addresses": [it], "hostname": format!("pod-{index}")}));
    member.apply_json(&json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
        "ports": [{"name": "http", "port": 8080}], "endpoints": Value::from_iter(endpoints),
    }));
}

fn offer(member: &Cluster, name: &str, addresses: &[&str]) {
    service(member, name, "ports: [{name: http, port: 80}]");
    endpoints(member, name, addresses);
    export(member, name, "");
}

fn imported(member: &Cluster, name: &str) -> Vec<Value> {
    let slices = member.list("EndpointSlice").into_iter();
    slices.filter(|it| it["metadata"]["labels"]["multicluster.kubernetes.io/service-name"] == name).collect()
}

fn ready(member: &Cluster, name: &str) -> Vec<String> {
    let endpoints =
        imported(member, name).into_iter().flat_map(|it| it["endpoints"].as_array().cloned().unwrap_or_default());
    let mut ready = Vec::from_iter(
        endpoints
            .filter(|it| it["conditions"]["ready"] == true)
            .map(|it| it["addresses"][0].as_str().unwrap().to_owned()),
    );
    ready.sort();
    ready
}

#[track_caller]
fn wait_for_reason(member: &Cluster, name: &str, condition: &str, reason: &str) -> String {
    let found = eventually(|| member.condition(EXPORT, name, condition), |it| it["reason"] == reason);
    found["message"].as_str().unwrap().to_owned()
}

#[test]
fn an_export_yields_an_import_an_address_and_slices_in_every_member() {
    let fleet = fleet();
    let [_, a, b] = fleet.clusters();
    export(a, "web", "exportedLabels: {team: shop}, exportedAnnotations: {note: kept}");
    wait_for_reason(a, "web", "Valid", "NoService");
    let policies = "sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 9}}, internalTrafficPolicy: Local, trafficDistribution: PreferClose";
    service(a, "web", &format!("ports: [{{name: http, port: 80, appProtocol: h2c}}], {policies}"));
    endpoints(a, "web", &["10.1.0.1"]);
    for member in [a, b] {
        member.wait_for_condition(IMPORT, "web", "Ready", "True");
        let (import, slices) = (member.get(IMPORT, "web").unwrap(), imported(member, "web"));
        let labels = &slices[0]["metadata"]["labels"];
        let routed = member.get("Service", labels["kubernetes.io/service-name"].as_str().unwrap()).unwrap();
        let expected = json!({
            "type": "ClusterSetIP", "ips": routed["spec"]["clusterIPs"], "ipFamilies": ["IPv4"],
            "ports": [{"name": "http", "port": 80, "protocol": "TCP", "appProtocol": "h2c"}],
            "sessionAffinity": "ClientIP", "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 9}},
            "internalTrafficPolicy": "Local", "trafficDistribution": "PreferClose",
        });
        assert_eq!((&import["spec"], &import["status"]["clusters"]), (&expected, &json!([{"cluster": "a"}])));
        assert_eq!(
            (&import["metadata"]["labels"]["team"], &import["metadata"]["annotations"]["note"]),
            (&json!("shop"), &json!("kept"))
        );
        assert!(routed["spec"]["selector"].is_null() && routed["spec"]["sessionAffinity"] == "ClientIP");
        assert_eq!(
            (&labels[SOURCE], &labels["endpointslice.kubernetes.io/managed-by"]),
            (&json!("a"), &json!("services.muster.dev"))
        );
        assert_eq!(slices[0]["metadata"]["ownerReferences"][0]["uid"], import["metadata"]["uid"]);
        assert_eq!((ready(member, "web"), &slices[0]["ports"][0]["port"]), (vec!["10.1.0.1".into()], &json!(8080)));
    }
    wait_for_reason(a, "web", "Ready", "Exported");
    wait_for_reason(a, "web", "Conflict", "NoConflicts");
    let address = b.field(IMPORT, "web", "/spec/ips");

    // A younger export that differs adds its endpoints and its other ports, and both exports say so.
    service(b, "web", "ports: [{name: http, port: 81}, {name: admin, port: 90}]");
    endpoints(b, "web", &["10.2.0.1"]);
    export(b, "web", "");
    for member in [a, b] {
        let conflict = member.wait_for_condition(EXPORT, "web", "Conflict", "True");
        assert!(conflict.to_string().contains("PortConflict,SessionAffinityConflict"), "{conflict}");
        wait_for(|| ready(member, "web"), ["10.1.0.1", "10.2.0.1"]);
        assert_eq!(["/spec/ports/0/port", "/spec/ports/1/port"].map(|it| member.field(IMPORT, "web", it)), [80, 90]);
    }

    // One change is one write in each member, and none in the host.
    fleet.settle();
    fleet.forget_writes();
    endpoints(a, "web", &["10.1.0.2"]);
    wait_for(|| ready(b, "web"), ["10.1.0.2", "10.2.0.1"]);
    fleet.muster.restart();
    fleet.settle();
    assert_eq!(
        Vec::from_iter(fleet.writes().iter().map(|(at, it)| format!("{at} {}", it.resource))),
        ["a endpointslices", "b endpointslices"]
    );

    b.delete("EndpointSlice", imported(b, "web")[0]["metadata"]["name"].as_str().unwrap());
    wait_for(|| ready(b, "web").len(), 2);
    a.delete(EXPORT, "web");
    wait_for_reason(b, "web", "Conflict", "NoConflicts");
    b.wait_for(IMPORT, "web", "/spec/ports/0/port", 81);
    assert_eq!(b.field(IMPORT, "web", "/spec/ips"), address);

    // A headless Service has no address, and keeps its pods' names.
    service(a, "db", "clusterIP: None, ports: [{name: http, port: 80}]");
    endpoints(a, "db", &["10.1.0.5"]);
    export(a, "db", "");
    wait_for(|| ready(b, "db"), ["10.1.0.5"]);
    let spec = b.field(IMPORT, "db", "/spec");
    assert_eq!(
        (&spec["type"], &spec["ips"], &imported(b, "db")[0]["endpoints"][0]["hostname"]),
        (&json!("Headless"), &json!([]), &json!("pod-0"))
    );
    service(a, "far", "type: ExternalName, externalName: example.com");
    export(a, "far", "");
    wait_for_reason(a, "far", "Valid", "InvalidServiceType");

    b.delete(EXPORT, "web");
    a.delete("Service", "db");
    wait_for(|| (b.list(IMPORT).len(), b.list("Service").len(), b.list("EndpointSlice").len()), (0, 1, 1));
}

#[test]
fn a_member_is_believed_only_within_its_limits_and_while_it_answers() {
    let fleet = fleet();
    let [hub, a, b] = fleet.clusters();
    offer(a, "web", &["10.1.0.1", "10.2.0.66"]);
    offer(b, "web", &["10.2.0.1"]);
    assert!(wait_for_reason(a, "web", "Ready", "Failed").contains("podRanges"));
    wait_for(|| ready(b, "web"), ["10.1.0.1", "10.2.0.1"]);
    set_ranges(&fleet, "b", "10.0.0.0/8");
    hub.wait_for_condition("MemberCluster", "a", "PodRangesOverlap", "True");
    set_ranges(&fleet, "b", "10.2.0.0/16");
    wait_for(|| hub.condition("MemberCluster", "a", "PodRangesOverlap"), Value::Null);

    hub.patch("MemberCluster", "a", json!({"spec": {"namespaces": {"matchLabels": {"trusted": "yes"}}}}));
    wait_for(|| (ready(b, "web"), ready(a, "web")), (vec!["10.2.0.1".to_owned()], vec![]));
    hub.patch("Namespace", "$ID", json!({"metadata": {"labels": {"trusted": "yes"}}}));
    wait_for(|| ready(b, "web").len(), 2);

    let theirs = "{apiVersion: multicluster.x-k8s.io/v1beta1, kind: ServiceImport, metadata: {name: mesh}, spec: {type: Headless}}";
    let theirs = b.apply(theirs);
    offer(a, "mesh", &["10.1.0.2"]);
    offer(a, "solo", &["10.1.0.3"]);
    wait_for(|| (ready(a, "mesh").len(), ready(b, "solo").len()), (1, 1));

    a.proxy().cut();
    fleet.muster.restart();
    stays(seconds(20), || ready(b, "web").len(), 2);
    wait_for(|| ready(b, "web"), ["10.2.0.1"]);
    assert_eq!(ready(b, "solo"), ["10.1.0.3"]);
    a.proxy().restore();
    wait_for(|| ready(b, "web").len(), 2);
    assert_eq!((b.get(IMPORT, "mesh"), imported(b, "mesh")), (Some(theirs), vec![]));
}
