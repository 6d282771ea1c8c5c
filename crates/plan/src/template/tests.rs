use super::*;

fn manifest(object: Value) -> Value {
    Template::read(&object, None).content.manifest()
}

fn by(manager: &str, operation: &str, fields: Value) -> Value {
    json!({"manager": manager, "operation": operation, "fieldsV1": fields})
}

#[test]
fn a_copy_loses_the_hosts_tracking_metadata_and_keeps_the_users() {
    let copy = manifest(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1"}, "metadata": {
        "name": "c", "namespace": "n", "uid": "u", "finalizers": ["x"],
        "labels": {"app": "web", "app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "r", LAST_APPLIED: "{}"},
    }}));
    assert_eq!(copy["metadata"], json!({"name": "c", "namespace": "n", "labels": {"app": "web"}}));
}

#[test]
fn a_service_keeps_what_was_written_and_drops_what_was_allocated() {
    let written = json!({"f:spec": {"f:ports": {
        r#"k:{"port":80,"protocol":"TCP"}"#: {"f:nodePort": {}},
        r#"k:{"port":81,"protocol":"TCP"}"#: {"f:port": {}},
    }}});
    let port = |port: u32| json!({"port": port, "protocol": "TCP", "nodePort": 30000 + port});
    let copy = manifest(json!({"apiVersion": "v1", "kind": "Service",
        "metadata": {"name": "s", "managedFields": [by("kubectl", "Apply", written)]},
        "spec": {"clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ipFamilies": ["IPv4"], "ports": [port(80), port(81)]},
    }));
    assert_eq!(copy["spec"], json!({"ports": [port(80), {"port": 81, "protocol": "TCP"}]}));
}

#[test]
fn a_defaulted_replica_count_is_told_from_a_written_one() {
    let owns = || json!({"f:spec": {"f:replicas": {}}});
    for (replicas, manager, last_applied, expected) in [
        (3, by("helm", "Update", owns()), "", Given::Yes),
        (1, by("helm", "Apply", owns()), "", Given::Yes),
        (1, by("helm", "Apply", json!({"f:spec": {}})), "", Given::No),
        (1, by("kubectl-client-side-apply", "Update", owns()), r#"{"spec":{}}"#, Given::No),
        (1, by("kubectl-client-side-apply", "Update", owns()), r#"{"spec":{"replicas":1}}"#, Given::Yes),
        (1, by("kubectl-create", "Update", owns()), "", Given::Unsure),
    ] {
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": replicas},
            "metadata": {"managedFields": [manager], "annotations": {LAST_APPLIED: last_applied}}});
        assert_eq!(Template::read(&object, None).count.unwrap().given, expected, "{object}");
    }
}

#[test]
fn what_a_cluster_makes_for_itself_is_no_template_and_its_data_is_not_kept() {
    for object in [
        json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "data": {"release": "eA=="}}),
        json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token"}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kube-root-ca.crt"}}),
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"ownerReferences": [{"controller": true}]}}),
        json!({"apiVersion": "muster.dev/v1alpha1", "kind": "Placement"}),
    ] {
        let template = Template::read(&object, None);
        assert!(template.barred.is_some(), "{object}");
        assert_eq!(template.content.manifest(), Value::Null);
    }
}

#[test]
fn a_replica_count_that_is_no_whole_number_is_not_taken_for_one_replica() {
    let read = |replicas| {
        Template::read(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": replicas}}), None)
    };
    for wrong in [json!("9"), json!(-1), json!(1.5)] {
        assert_eq!(read(wrong).barred, Some("its replica count is not a whole number, without quotes"));
    }
    assert_eq!([json!(9), json!(null)].map(|right| read(right).barred), [None, None]);
}

#[test]
fn an_object_is_derived_if_whoever_wrote_it_also_gave_it_its_owner() {
    let (body, owner) = (json!({"f:spec": {}}), json!({"f:metadata": {"f:ownerReferences": {}}}));
    let both = json!({"f:spec": {}, "f:metadata": {"f:ownerReferences": {}}});
    for (managers, expected) in [
        (vec![by("cilium-agent", "Update", both)], true),
        (vec![by("kubectl", "Apply", body), by("operator", "Update", owner)], false),
    ] {
        let object = json!({"apiVersion": "cilium.io/v2", "kind": "CiliumEndpoint", "spec": {},
            "metadata": {"managedFields": managers, "ownerReferences": [{"kind": "Pod"}]}});
        assert_eq!(Template::read(&object, None).is_derived, expected, "{object}");
    }
}
