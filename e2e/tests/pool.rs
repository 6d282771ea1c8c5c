//! A binary of its own, since any other end-to-end test could take a cluster between two of these leases.

use muster_e2e::{Cluster, Flavour, json};

const LITTER: &str = "
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: widgets.example.com}
    spec:
      group: example.com
      scope: Cluster
      names: {kind: Widget, plural: widgets}
      versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
    ---
    {apiVersion: example.com/v1, kind: Widget, metadata: {name: stuck, finalizers: [example.com/never]}}
    ---
    {apiVersion: v1, kind: ConfigMap, metadata: {name: stuck, finalizers: [example.com/never]}}
    ---
    {apiVersion: v1, kind: Secret, metadata: {name: stray, namespace: default}}";

fn identity(cluster: &Cluster) -> String {
    cluster.uid("Namespace", "kube-system")
}

#[test]
fn a_hub_is_reused_with_only_musters_installation_left_until_a_test_spoils_it() {
    let first = Cluster::exclusive("hub", Flavour::Hub);
    let (original, namespace) = (identity(&first), first.namespace().to_owned());
    first.apply(LITTER);
    first.kubectl(&["--kubeconfig", &first.kubeconfig(), "create", "namespace", "muster-system"]).success();
    first.apply("{apiVersion: v1, kind: Secret, metadata: {name: member, namespace: muster-system}}");
    drop(first);

    let second = Cluster::exclusive("hub", Flavour::Hub);
    assert_eq!(identity(&second), original);
    assert!(second.has("Namespace", "muster-system") && !second.has("Namespace", &namespace));
    assert_eq!((second.list("CustomResourceDefinition"), second.list_in("Secret", "")), (vec![], vec![]));
    assert!(!second.has("ConfigMap", &format!("{namespace}/stuck")));
    second.patch("Namespace", "default", json!({"metadata": {"labels": {"spoilt": "yes"}}}));
    drop(second);

    assert_ne!(identity(&Cluster::exclusive("hub", Flavour::Hub)), original);
}

#[test]
fn a_full_cluster_is_reused_with_no_pods_and_all_of_its_room() {
    let first = Cluster::exclusive("a", Flavour::Full);
    let original = identity(&first);
    first.create_namespace();
    first.kubectl(&["create", "deployment", "web", "--image=nginx"]).success();
    first.wait_for("Deployment", "web", "/status/readyReplicas", 1);
    first.set_room(Some(0));
    drop(first);

    let second = Cluster::exclusive("a", Flavour::Full);
    assert_eq!((identity(&second), second.list_in("Pod", "").len()), (original, 0));
    assert_eq!(second.list("Node")[0]["status"]["allocatable"]["pods"], "2k");
}
