use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::{Refusal::*, *};
use crate::{json::items, yaml::tests::object};

fn unpacked(namespace: Option<&str>, manifests: &str) -> Vec<Item> {
    unpack(namespace, items(&object(manifests)), is_built_in_namespaced)
}

fn outcomes(namespace: Option<&str>, manifests: &str) -> Vec<Result<String, Refusal>> {
    let items = unpacked(namespace, manifests).into_iter();
    items.map(|item| item.manifest.map(|_| item.resource.key().to_string())).collect()
}

const MIXED: &str = "
  - {apiVersion: v1, kind: Secret, metadata: {name: a}}
  - {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: shop}}
  - {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: bank}}
  - {apiVersion: example.com/v1, kind: Thing, metadata: {name: a, namespace: shop}}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: things.example.com, namespace: shop}
    spec: {group: example.com, names: {kind: Thing}, scope: Cluster}";

#[test]
fn a_bundle_holds_only_objects_of_its_own_namespace() {
    let expected =
        [Ok("Secret shop/a".into()), Err(Duplicate), Err(ForeignNamespace), Err(UnknownKind), Err(ClusterScoped)];
    assert_eq!(outcomes(Some("shop"), MIXED), expected);
}

#[test]
fn a_cluster_bundle_holds_anything_and_knows_the_kinds_that_it_defines() {
    let placed = ["Secret shop/a", "Secret bank/a", "Thing a", "CustomResourceDefinition things.example.com"];
    let expected: Vec<_> = [Err(NoNamespace)].into_iter().chain(placed.map(|key| Ok(key.into()))).collect();
    assert_eq!(outcomes(None, MIXED), expected);
    assert_eq!(unpacked(None, MIXED)[3].manifest.as_ref().unwrap()["metadata"], json!({"name": "a"}));
}

#[test]
fn a_binding_was_checked_only_if_its_bundle_has_no_role_of_that_name() {
    const RBAC: &str = "apiVersion: rbac.authorization.k8s.io/v1";
    let binding = format!("{{{RBAC}, kind: RoleBinding, metadata: {{name: b}}, roleRef: {{kind: Role, name: r}}}}");
    let key = |kind, name| ObjectKey::new(GroupKind::new("rbac.authorization.k8s.io", kind), "shop", name);
    for (beside, role, checked) in [
        ("name: other", "r", true),
        ("name: r", "r", false),
        ("name: r, namespace: bank", "r", false),
        ("name: x", "earlier", false),
    ] {
        let manifests = format!("[{binding}, {{{RBAC}, kind: Role, metadata: {{{beside}}}}}]");
        let bundle = object(&format!("{{metadata: {{name: app, namespace: shop}}, spec: {{manifests: {manifests}}}}}"));
        let packed = ParsedBundle::from(serde_json::from_value::<muster_api::Bundle>(bundle).unwrap());
        assert_eq!(packed.was_checked_for_bind(&key("RoleBinding", "b"), &key("Role", role)), checked, "{beside}");
    }
}

#[test]
fn a_malformed_manifest_is_refused_alone() {
    for (manifest, refusal) in [
        ("7", Lacks("apiVersion")),
        ("{apiVersion: v1, metadata: {name: a}}", Lacks("kind")),
        ("{apiVersion: v1, kind: Pod, metadata: {generateName: a-}}", Lacks("metadata.name")),
        ("{apiVersion: v1, kind: Pod, metadata: {name: a/status}}", Invalid("metadata.name")),
        ("{apiVersion: a/b/v1, kind: Pod, metadata: {name: a}}", Invalid("apiVersion")),
        ("{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: 1}}", Lacks("metadata.namespace")),
        ("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {v: 1}}}", Lacks("the value of each label")),
        (
            "{apiVersion: muster.dev/v1alpha1, kind: Bundle, metadata: {name: a}}",
            Barred("it is one of muster's own kinds"),
        ),
    ] {
        let manifests = format!("[{manifest}, {{apiVersion: v1, kind: Pod, metadata: {{name: b}}}}]");
        assert_eq!(outcomes(Some("shop"), &manifests), [Err(refusal), Ok("Pod shop/b".into())]);
    }
}

#[test]
fn lists_are_opened_at_any_depth() {
    let manifests = "
      - {apiVersion: v1, kind: List, items: null}
      - apiVersion: v1
        kind: List
        items:
          - {apiVersion: v1, kind: PodList, items: [{metadata: {name: a}}, {metadata: {name: b}}]}
          - {apiVersion: example.com/v1, kind: AllowList, metadata: {name: c}, items: [d]}";
    let found = unpacked(Some("shop"), manifests).into_iter().map(|item| (item.index, item.resource.key().to_string()));
    assert_eq!(Vec::from_iter(found), ["Pod shop/a", "Pod shop/b", "AllowList shop/c"].map(|key| (1, key.into())));
}

#[test]
fn an_exported_manifest_loses_its_clusters_bookkeeping() {
    let exported = "[{apiVersion: v1, kind: Secret, data: {a: hunter2}, status: {}, metadata: {name: a, uid: u, managedFields: []}}]";
    let items = unpacked(Some("shop"), exported);
    let expected = object("{apiVersion: v1, kind: Secret, data: {a: hunter2}, metadata: {name: a, namespace: shop}}");
    assert_eq!(items[0].manifest, Ok(expected));
    assert!(!format!("{items:?}").contains("hunter2"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_bundle_gives_each_object_of_its_namespace_once_and_nothing_else(
        objects in prop::collection::vec(("Pod|Namespace|Node|", "|shop|bank", "[ab]?"), 0..12),
    ) {
        let manifests: Vec<_> = (objects.iter())
            .map(|(kind, space, name)| json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": space, "name": name}}))
            .collect();
        let items = unpack(Some("shop"), &manifests, is_built_in_namespaced);
        prop_assert_eq!(items.len(), objects.len());
        let mut given: Vec<_> = items.into_iter().filter_map(|item| item.manifest.ok()).collect();
        given.sort_by_key(Value::to_string);
        let is_held = |wanted: &&str| objects.iter().any(|(kind, space, name)| kind == "Pod" && space != "bank" && name == wanted);
        let pod = |name| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": name}});
        prop_assert_eq!(given, Vec::from_iter(["a", "b"].into_iter().filter(is_held).map(pod)));
    }
}
