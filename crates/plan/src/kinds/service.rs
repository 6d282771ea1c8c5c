use serde_json::Value;

use super::{Authors, KindRules, PLAIN};
use crate::{
    fields::{item_entry, managers},
    json::{cut, cut_if_empty},
};

pub const SERVICE: KindRules = KindRules {
    clean,
    generated: |service| {
        let is_api = service["metadata"]["namespace"] == "default" && service["metadata"]["name"] == "kubernetes";
        is_api.then_some("it is the API server's own Service")
    },
    ..PLAIN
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
