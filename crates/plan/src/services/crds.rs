//! The two CRDs, for a member that lacks them.

use serde_json::{Value, json};

pub const API_VERSION: &str = "multicluster.x-k8s.io/v1beta1";

pub fn crds() -> [Value; 2] {
    let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
    let object = |fields: Value| json!({"type": "object", "properties": fields});
    let list = |item: &Value| json!({"type": "array", "items": item});
    let keyed = |key: &str, fields: Value| {
        let item = json!({"type": "object", "required": [key], "properties": fields});
        json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})
    };
    let condition = json!({
        "type": text, "status": text, "reason": text, "message": text,
        "observedGeneration": number, "lastTransitionTime": text,
    });
    let (conditions, texts) = (keyed("type", condition), json!({"type": "object", "additionalProperties": text}));
    let export = json!({
        "spec": object(json!({"exportedLabels": texts, "exportedAnnotations": texts})),
        "status": object(json!({"conditions": conditions})),
    });
    let spec = json!({
        "type": {"type": "string", "enum": ["ClusterSetIP", "Headless"]},
        "ports": list(&object(json!({"name": text, "protocol": text, "appProtocol": text, "port": number}))),
        "ips": list(&text),
        "ipFamilies": list(&text),
        "sessionAffinity": text,
        "sessionAffinityConfig": object(json!({"clientIP": object(json!({"timeoutSeconds": number}))})),
        "internalTrafficPolicy": text,
        "trafficDistribution": text,
    });
    let status = json!({"clusters": keyed("cluster", json!({"cluster": text})), "conditions": conditions});
    let import = json!({"spec": object(spec), "status": object(status)});
    let column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let holds = |name: &str| column(name, &format!(".status.conditions[?(@.type==\"{name}\")].status"));
    let shown = json!([column("Type", ".spec.type"), column("IP", ".spec.ips"), holds("Ready")]);
    [
        crd(
            "ServiceExport",
            ["svcex", "svcexport"],
            &object(export),
            &["Valid", "Ready", "Conflict"].map(holds).into_iter().collect(),
        ),
        crd("ServiceImport", ["svcim", "svcimport"], &object(import), &shown),
    ]
}

fn crd(kind: &str, short_names: [&str; 2], schema: &Value, columns: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    // CoreDNS reads the older one.
    let versions = ["v1alpha1", "v1beta1"].map(|name| {
        json!({
            "name": name, "served": true, "storage": name == "v1beta1", "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": columns,
        })
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.multicluster.x-k8s.io")},
        "spec": {
            "group": "multicluster.x-k8s.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "shortNames": short_names},
            "versions": versions,
        },
    })
}
