//! What an API server dials goes through the sandbox's proxy. Every address here is a listener of the test's own, so
//! nothing would leave the machine even without the proxy. Its unit test has the addresses that it refuses.

use std::{fs, net::TcpListener};

use muster_e2e::*;
use muster_sandbox::Port;

use crate::{manifests::config_map, reports::assert_contains};

/// Hangs up on whoever calls.
struct Listener {
    socket: TcpListener,
    port: u16,
    calls: usize,
    _reservation: Port,
}

impl Listener {
    fn new() -> Self {
        let reservation = Port::reserve().unwrap();
        let socket = TcpListener::bind(reservation.address()).unwrap();
        socket.set_nonblocking(true).unwrap();
        Self { socket, port: reservation.address().port(), calls: 0, _reservation: reservation }
    }

    fn calls(&mut self) -> usize {
        self.calls += self.socket.incoming().map_while(Result::ok).count();
        self.calls
    }
}

/// It is called for the ConfigMap of its name, and the API server gives it up after a second.
fn webhook(kind: &str, name: &str, client: Value) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": name},
        "webhooks": [{
            "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 1,
            "clientConfig": client,
            "matchConditions": [{"name": "own", "expression": format!("object.metadata.name == '{name}'")}],
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
        }],
    })
}

#[test]
fn webhooks_conversions_and_api_services_are_dialled_only_through_the_proxy() {
    let cluster = Cluster::fresh("bare", Flavour::Bare);
    let mut listeners = [(); 4].map(|()| Listener::new());
    let [by_url, by_service, conversion, aggregated] = listeners.each_ref().map(|listener| listener.port);
    let service = |port| json!({"namespace": cluster.namespace(), "name": "local", "port": port});
    cluster.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: local}, spec: {type: ExternalName, externalName: localhost}}",
    );
    cluster.apply_json(&webhook("Mutating", "url", json!({"url": format!("https://127.0.0.1:{by_url}")})));
    cluster.apply_json(&webhook("Validating", "service", json!({"service": service(by_service)})));
    let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object"}}});
    cluster.apply_json(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version("v1"), version("v2")],
            "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service(conversion)}}},
        },
    }));
    cluster.apply_json(&json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.far.example.com"},
        "spec": {"group": "far.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": service(aggregated)},
    }));

    let widget = json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": "one"}});
    let create_widget = || {
        let creating = cluster.rest().send(http::Method::POST, "/apis/example.com/v2/widgets?dryRun=All", &widget);
        block_on(async { tokio::time::timeout(seconds(1), creating).await.ok() })
    };
    let provoke = || {
        ["url", "service"].iter().for_each(|name| drop(cluster.try_apply(&config_map(name, "on"))));
        create_widget();
        listeners.each_mut().map(Listener::calls)
    };
    let calls = eventually(provoke, |calls| !calls.contains(&0));
    // The proxy writes its line before it connects, so a call that went around it would be one too many.
    let log = fs::read_to_string(cluster.egress_log()).unwrap();
    for (listener, calls) in listeners.iter().zip(calls) {
        let port = format!(":{}", listener.port);
        let allowed = log.lines().filter(|line| line.starts_with("allowed ") && line.ends_with(&port)).count();
        assert!(allowed >= calls, "{calls} calls to {port}, and the proxy saw only these:\n{log}");
    }

    // This is 127.0.0.1 too, in a notation that the proxy does not let through.
    let mut shunned = Listener::new();
    let url = format!("https://[::ffff:127.0.0.1]:{}", shunned.port);
    cluster.apply_json(&webhook("Validating", "refused", json!({"url": url})));
    let refusal = eventually(|| cluster.try_apply(&config_map("refused", "on")), Result::is_err).unwrap_err();
    assert_contains(&refusal.message, "The sandbox connects only to loopback");
    assert_eq!(shunned.calls(), 0);
}
