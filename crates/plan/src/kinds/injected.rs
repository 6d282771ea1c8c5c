//! Kinds that extend the API server. Most hold a CA bundle, which each cluster's injector may fill in with its own.

use serde_json::{Value, json};

use super::rules::{Authors, BY_NAME, KindRules, PLAIN};
use crate::{
    fields::item_entry,
    health::convention,
    json::{cut, text},
};

pub const DEFINITION: KindRules = KindRules {
    clean: |manifest, authors| clean_spec(manifest, authors, "/spec/conversion/webhook/clientConfig/caBundle"),
    kept: true,
    returns: true,
    health: Some(|it| (convention::definition(it), None)),
    ..PLAIN
};

pub const API_SERVICE: KindRules = KindRules {
    clean: |manifest, authors| clean_spec(manifest, authors, "/spec/caBundle"),
    generated: |service| {
        let managed = service["metadata"]["labels"]["kube-aggregator.kubernetes.io/automanaged"].is_string();
        managed.then_some("the API server generates it")
    },
    health: Some(|it| (convention::api_service(it), None)),
    ..PLAIN
};

pub const WEBHOOKS: KindRules = KindRules {
    clean: clean_webhooks,
    list_keys: &[("/webhooks", BY_NAME), ("/webhooks/matchConditions", BY_NAME)],
    ..PLAIN
};

pub const ADMISSION_POLICY: KindRules =
    KindRules { list_keys: &[("/spec/matchConditions", BY_NAME), ("/spec/variables", BY_NAME)], ..PLAIN };

fn clean_spec(manifest: &mut Value, authors: &Authors, bundle_at: &str) {
    let written = authors.wrote(|it| it.owns_at(bundle_at) && (it.owns_at("/spec/group") || is_by_hand(it.name())));
    let wanted = written && !asks_for_injection(manifest);
    keep_bundle_if(wanted, manifest, bundle_at);
}

fn clean_webhooks(manifest: &mut Value, authors: &Authors) {
    let asks = asks_for_injection(manifest);
    for hook in manifest.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        let written = authors.wrote(|manager| {
            item_entry(&manager.fields()["f:webhooks"], hook).is_some_and(|owned| {
                let wrote_the_rest = owned.get("f:sideEffects").is_some() || is_by_hand(manager.name());
                wrote_the_rest && owned["f:clientConfig"].get("f:caBundle").is_some()
            })
        });
        keep_bundle_if(written && !asks, hook, "/clientConfig/caBundle");
        // These are the defaults. Some providers narrow them, and would take them from an owner again and again.
        for selector in ["namespaceSelector", "objectSelector"] {
            if hook[selector] == json!({}) {
                cut(hook, &format!("/{selector}"));
            }
        }
    }
}

/// Any other manager that wrote the bundle and not what is around it is an injector.
fn is_by_hand(manager: &str) -> bool {
    manager.starts_with("kubectl")
}

fn asks_for_injection(manifest: &Value) -> bool {
    let mut annotations = manifest["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.any(|(key, _)| key.starts_with("cert-manager.io/inject-") || key.ends_with("/inject-cabundle"))
}

/// Manifests hold the place of an injected bundle with nothing, or with a line break in base64.
fn keep_bundle_if(wanted: bool, holder: &mut Value, pointer: &str) {
    if !wanted || holder.pointer(pointer).is_some_and(|bundle| matches!(text(bundle), "" | "Cg==")) {
        cut(holder, pointer);
    }
}
