use serde_json::Value;

use super::rules::{Authors, KindRules, ListKeys, PLAIN};
use crate::{
    fields::{item_entry, managers},
    fleet_status::traffic,
    health::{summary, vitals::Judgement},
    json::{cut, cut_if_empty, cut_untouched, each_kept, items, text},
    references::found::Dependency,
};

const ADDRESSED: KindRules = KindRules {
    // Whether a copy ever gets an address depends on add-ons that a member need not have.
    health: Some(|_| (Judgement::Ready, None)),
    status_summary: |it| it["loadBalancer"]["ingress"].as_array().and_then(|_| summary::fields(it, &["loadBalancer"])),
    ..PLAIN
};

pub const SERVICE: KindRules = KindRules {
    clean,
    derived: &["spec/ports/*/targetPort"],
    filled_on_creation: Some("/spec/clusterIP"),
    address_at: Some("/spec/clusterIP"),
    generated: |service| {
        let is_api = service["metadata"]["namespace"] == "default" && service["metadata"]["name"] == "kubernetes";
        is_api.then_some("it is the API server's own Service")
    },
    list_keys: &[("/spec/ports", ListKeys { first: "port", second: Some(("protocol", "TCP")) })],
    settle,
    hub_status: traffic::service,
    ..ADDRESSED
};

pub const INGRESS: KindRules = KindRules {
    references: |it, found| {
        items(&it["spec"]["tls"]).iter().for_each(|tls| found.add(Dependency::Secret, tls, "secretName"))
    },
    filled_on_creation: Some("/spec/ingressClassName"),
    resets_defaults: false,
    hub_status: traffic::addresses,
    ..ADDRESSED
};

pub const ENDPOINTS: KindRules = KindRules {
    generated: |endpoints| managers(endpoints).any(|m| m.is_system()).then_some("a controller generates it"),
    ..PLAIN
};

fn clean(manifest: &mut Value, authors: &Authors) {
    if manifest["spec"]["clusterIP"] != "None" {
        authors.keep_if_written(manifest, &["/spec/clusterIP"]);
    }
    let allocated = ["/spec/clusterIPs", "/spec/ipFamilies", "/spec/ipFamilyPolicy", "/spec/healthCheckNodePort"];
    authors.keep_if_written(manifest, &allocated);
    cut_if_empty(manifest, &["/spec/clusterIP"]);
    cut_if_empty(manifest, &allocated);
    for port in manifest.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
        let written = authors.wrote(|manager| {
            item_entry(&manager.fields()["f:spec"]["f:ports"], port)
                .is_some_and(|port| port.get("f:nodePort").is_some())
        });
        if !written {
            cut(port, "/nodePort");
        }
        cut_if_empty(port, &["/nodePort"]);
    }
}

fn settle(before: &Value, after: &mut Value) {
    let kind = text(&after["spec"]["type"]).to_owned();
    if kind == "LoadBalancer" || before["spec"]["type"] == after["spec"]["type"] {
        return;
    }
    for field in
        ["allocateLoadBalancerNodePorts", "healthCheckNodePort", "loadBalancerClass", "loadBalancerSourceRanges"]
    {
        cut_untouched(before, after, &format!("/spec/{field}"));
    }
    if kind != "NodePort" {
        if items(&after["spec"]["externalIPs"]).is_empty() {
            cut_untouched(before, after, "/spec/externalTrafficPolicy");
        }
        each_kept(&before["spec"], &mut after["spec"], "ports", "port", |was, port| {
            cut_untouched(was, port, "/nodePort")
        });
    }
}
