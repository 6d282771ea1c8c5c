use muster_inventory::redact;
use serde_json::json;

#[test]
fn values_go_at_any_depth_and_names_stay() {
    let from = json!({"name": "B", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}});
    let mut object = json!({
        "metadata": {"labels": {"env": "prod"}, "managedFields": [], "annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": "hidden",
            "kapp.k14s.io/original": r#"{"env":[{"value":"hidden"}]}"#,
            "owner": "shop"}},
        "spec": {
            "jobTemplate": {"initContainers": [{"env": [{"name": "A", "value": "hidden"}, from]}]},
            "values": {"extraEnv": {"C": "hidden"}, "environment": ["D=hidden"]},
            "manifests": [{"kind": "Secret", "metadata": {"name": "db", "annotations": {"a": "hidden"}},
                "data": {"url": "hidden"}, "stringData": {"url": "hidden"}}]},
    });
    redact(&mut object);
    let expected = json!({
        "metadata": {"labels": {"env": "prod"}, "annotations": {"owner": "shop"}},
        "spec": {
            "jobTemplate": {"initContainers": [{"env": [{"name": "A"}, from]}]},
            "values": {"extraEnv": {"C": null}, "environment": ["D"]},
            "manifests": [{"kind": "Secret", "metadata": {"name": "db"}}]},
    });
    assert_eq!(object, expected);
}
