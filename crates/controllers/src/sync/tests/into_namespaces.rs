//! The ConfigMap `platform/pull`, sent into other namespaces.

use muster_api::Condition;
use muster_plan::input::Namespace;
use serde_json::Value;

use super::*;

fn pull(namespace: &str) -> ObjectKey {
    ObjectKey::new(GroupKind::new("", "ConfigMap"), namespace, "pull")
}

fn label(world: &mut World, name: &str, is_team: bool) {
    let mut namespace = Namespace::named(name);
    namespace.labels.extend(is_team.then(|| ("team".into(), "true".into())));
    world.memory.insert_namespace(name, namespace);
}

async fn send(world: &mut World, mut spec: Value) {
    spec["resources"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "platform", "name": "pull"}]);
    spec["intoNamespaces"] = json!({"matchLabels": {"team": "true"}});
    let metadata = json!({"name": "pull", "uid": spec.to_string()});
    world.apply(json!({"apiVersion": "muster.dev/v1alpha1", "kind": "ClusterPlacement", "metadata": metadata, "spec": spec})).await;
}

/// `shop` and `blog` have their copies.
async fn sent(spec: Value) -> World {
    let mut world = World::new().await;
    ["platform", "shop", "blog"].iter().for_each(|name| label(&mut world, name, true));
    let metadata = json!({"name": "pull", "namespace": "platform", "uid": "original"});
    world.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mode": "sent"}})).await;
    send(&mut world, spec).await;
    for name in ["shop", "blog"] {
        world.converge(&pull(name)).await;
    }
    world
}

/// The writes of a plan that is made once a burst of removals would have been counted.
async fn later(world: &mut World, key: &ObjectKey) -> Vec<String> {
    world.reconcile(key, Trigger::Timer).await;
    world.now += BURST_END * 2;
    world.reconcile(key, Trigger::Timer).await.writes()
}

fn synced(world: &World, key: &ObjectKey) -> String {
    let report = world.shared.reports.get(key).unwrap();
    let Condition { reason, message, .. } = report.status.conditions.get(Condition::SYNCED).unwrap();
    format!("{reason} {message}").trim_end().to_owned()
}

#[tokio::test]
async fn each_change_is_turned_into_the_keys_in_other_namespaces() {
    let mut world = sent(json!({})).await;
    assert!(world.snapshot(&pull("platform")).await.0.is_none());
    label(&mut world, "new", true);
    label(&mut world, "blog", false);
    let namespaces = |scope| {
        let all = keys(&world.memory.index(), &world.shared, &scope, &[].into())
            .into_iter()
            .map(|key| key.namespace.to_string());
        Vec::from_iter(std::collections::BTreeSet::from_iter(all)).join(" ")
    };
    assert_eq!(namespaces(Resync::Original(pull("platform"))), "blog new shop");
    assert_eq!(
        namespaces(Resync::Placement(PlacementId { namespace: "".into(), name: "pull".into() })),
        "blog new shop"
    );
    assert_eq!(namespaces(Resync::Namespace("new".into())), "new");
    assert_eq!(namespaces(Resync::Templates(pull("").kind, Some("platform".into()))), "blog new platform shop");
}

#[tokio::test]
async fn a_deselected_or_deleted_namespace_loses_its_copies_whatever_refers_to_them() {
    let mut world = sent(json!({"clusters": {"names": ["a"]}})).await;
    let web = deployment_using(&mut world, "pull").await;
    world.converge(&web).await;
    assert_eq!(world.snapshot(&web).await.0.unwrap().missing, []);
    assert_eq!(later(&mut world, &pull("shop")).await, NONE, "it does not follow the Deployment to b");

    label(&mut world, "shop", false);
    world.memory.remove(&ObjectKey::new(GroupKind::new("", "Namespace"), "", "blog"));
    for key in ["shop", "blog"].map(pull) {
        assert_eq!(later(&mut world, &key).await, ["delete a"]);
        assert_eq!(world.reported(&key, "a"), "Removing intoNamespaces no longer selects the namespace");
    }
}

#[tokio::test]
async fn too_many_deselected_namespaces_are_held() {
    let mut world = sent(json!({})).await;
    let names = Vec::from_iter((0..=REMOVAL_LIMIT).map(|number| format!("team-{number}")));
    for name in &names {
        label(&mut world, name, true);
        world.converge(&pull(name)).await;
    }
    for name in &names {
        label(&mut world, name, false);
        assert_eq!(world.reconcile(&pull(name), Trigger::NamespaceChanged).await.writes(), NONE);
    }
    assert_eq!(later(&mut world, &pull(&names[0])).await, NONE);
    assert!(world.reported(&pull(&names[0]), "a").starts_with("Held"));
}

#[tokio::test]
async fn the_copies_outlast_their_cluster_placement_but_not_their_original() {
    let mut world = sent(json!({})).await;
    world.memory.remove(&ObjectKey::new(GroupKind::new("muster.dev", "ClusterPlacement"), "", "pull"));
    assert_eq!(later(&mut world, &pull("blog")).await, NONE);
    assert_eq!(synced(&world, &pull("blog")), "NotPlaced no Placement selects it");
    world.memory.remove(&pull("platform"));
    assert_eq!(later(&mut world, &pull("blog")).await, ["delete a", "delete b"]);
}

#[tokio::test]
async fn a_namespaces_own_object_wins_with_a_conflict_unless_the_other_is_enforced() {
    let mut world = sent(json!({})).await;
    let key = world.config_map("pull", "own").await;
    let written = async |world: &mut World| {
        let jobs = world.reconcile(&key, Trigger::TemplateEdited).await.jobs;
        let mode = jobs[0].write.action.desired().unwrap().content.manifest()["data"]["mode"].take();
        let is_privileged = jobs[0].write.privileged;
        jobs.into_iter().for_each(|job| world.finish(&key, job, WriteOutcome::Done));
        world.converge(&key).await;
        (mode, is_privileged)
    };
    assert_eq!(written(&mut world).await, (json!("own"), false));
    assert_eq!(
        synced(&world, &key),
        "Conflict it comes from an object in the host, so the one from the intoNamespaces of ClusterPlacement pull is \
         not used; remove one of them"
    );
    send(&mut world, json!({"enforced": true})).await;
    assert_eq!(written(&mut world).await, (json!("sent"), true));
    assert_eq!(synced(&world, &key), "Synced");
}
