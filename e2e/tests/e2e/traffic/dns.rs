//! Weighted records, beginning with the manual's example.

use std::time::Instant;

use muster_e2e::*;
use serde_json::{Value, json};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/examples/traffic");
const RECORDS: &str = "externaldns.k8s.io/v1alpha1/DNSEndpoint";

fn weights(hub: &Cluster, name: &str) -> String {
    let records = hub.field(RECORDS, name, "/spec/endpoints");
    let word = |it: &Value| format!("{}={}", it["setIdentifier"], it["providerSpecific"][0]["value"]).replace('"', "");
    Vec::from_iter(records.as_array().into_iter().flatten().map(word)).join(" ")
}

#[test]
fn weights_follow_the_replicas_and_a_drain_waits_for_the_ttl() {
    let builder =
        Fleet::builder().members(0).fresh("hub", Flavour::Hub).fresh("a", Flavour::Full).fresh("b", Flavour::Full);
    let fleet = builder.flag("--controllers=*,services,dns").start();
    let [hub, a, b] = fleet.clusters();
    hub.kubectl(&["apply", "-f", EXAMPLE]).success();
    for (member, address) in [(a, "192.0.2.1"), (b, "192.0.2.2")] {
        member.wait_present("Service", "store/web");
        member.patch_status("Service", "store/web", json!({"loadBalancer": {"ingress": [{"ip": address}]}}));
    }
    let weights = || weights(hub, "store/service-web");
    wait_for(weights, "a=3 b=3");
    let members = [a, b].map(|it| format!("--members={}", it.kubeconfig()));
    let explain = || fleet.cli(&["explain", "service/web", "-n", "store", &members[0], &members[1]]).success();
    eventually(explain, |it| {
        it.contains("a has the weight 3, at 192.0.2.1") && it.contains("b imports it at") && it.contains("from a, b")
    });

    // Another namespace cannot have the host, and a mistake in an annotation takes no record away.
    let annotations = "{external-dns.alpha.kubernetes.io/hostname: STORE.example.com}";
    let rival = format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: rival, annotations: {annotations}}}, spec: {{type: LoadBalancer, ports: [{{port: 80}}]}}}}"
    );
    hub.apply(&rival);
    hub.apply(&crate::manifests::placement_of("rival", "{apiVersion: v1, kind: Service}", ""));
    let explain_rival = || fleet.cli(&["explain", "service/rival"]).success();
    eventually(explain_rival, |it| it.contains("another namespace has the host store.example.com"));
    eventually(
        || Value::from(hub.list("Propagation")).to_string(),
        |it| it.contains("DNSFailed") && it.contains("HostTaken"),
    );
    hub.delete("Service", "rival");
    hub.wait_absent(RECORDS, "service-rival");
    // A DNSEndpoint that is someone else's stays so, and the route says why it has none.
    let theirs =
        hub.apply("{apiVersion: externaldns.k8s.io/v1alpha1, kind: DNSEndpoint, metadata: {name: service-rival}}");
    hub.apply(&rival);
    eventually(|| fleet.cli(&["status", "service/rival"]).stdout, |it| it.contains("cannot write its DNSEndpoint"));
    hub.delete("Service", "rival");
    assert_eq!(hub.get(RECORDS, "service-rival"), Some(theirs));
    hub.patch(
        "Service",
        "store/web",
        json!({"metadata": {"annotations": {"external-dns.alpha.kubernetes.io/ttl": "soon"}}}),
    );
    eventually(explain, |it| it.contains("ttl is \"soon\""));

    fleet.settle();
    fleet.forget_writes();
    fleet.muster.restart();
    fleet.settle();
    assert_eq!((weights(), fleet.writes()), ("a=3 b=3".into(), vec![]));

    let replicas = || a.field("Deployment", "store/web", "/spec/replicas");
    fleet.cli(&["drain", "a"]).success();
    wait_for(weights, "a=0 b=6");
    let withdrawn = Instant::now();
    fleet.muster.restart();
    stays(seconds(8).saturating_sub(withdrawn.elapsed()), replicas, 3);
    wait_for(replicas, 0);

    hub.delete("Service", "store/web");
    hub.wait_absent(RECORDS, "store/service-web");
}
