//! Sync's logic on plain maps. The end-to-end tests cover its watches and its writes.

mod into_namespaces;
mod world;

use std::time::Duration;

use muster_api::{CopyState, GroupKind, ObjectKey};
use muster_index::{Change, CopyChange, Watch};
use muster_plan::{
    history::{UNANSWERED_WRITE_WINDOW, WriteOutcome},
    member::Relabel,
    placement::PlacementId,
    removal::BURST_END,
};
use muster_runtime::informer::CacheStatus;
use serde_json::json;

use self::world::{REMOVAL_LIMIT, World};
use super::{
    resync::keys,
    survey::SETTLE,
    trigger::{Requeue, Resync, Trigger},
};
use crate::reports::member::MemberReport;

const NONE: [&str; 0] = [];

fn failure(state: CopyState, unsure: bool) -> WriteOutcome {
    WriteOutcome::Failed { state, message: "it went wrong".into(), unsure, retry_after: None }
}

/// A world in which both members have the ConfigMap `settings`.
async fn converged() -> (World, ObjectKey) {
    let mut world = World::new().await;
    let key = world.config_map("settings", "slow").await;
    world.converge(&key).await;
    (world, key)
}

async fn deployment_using(world: &mut World, config_map: &str) -> ObjectKey {
    let container = json!({"name": "web", "image": "web:1", "envFrom": [{"configMapRef": {"name": config_map}}]});
    let spec = json!({"replicas": 1, "template": {"spec": {"containers": [container]}}});
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "web"});
    world.apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})).await
}

#[tokio::test]
async fn a_snapshot_names_each_watch_that_it_lacks_and_none_for_an_unselected_object() {
    let mut world = World::new().await;
    let (key, maps) = (deployment_using(&mut world, "absent").await, GroupKind::new("", "ConfigMap"));
    let (snapshot, asked) = world.snapshot(&key).await;
    let expected = [
        Watch::Kind(maps.clone(), None),
        Watch::Templates(maps.clone(), Some("shop".into())),
        Watch::Copies(key.kind.clone()),
    ];
    assert_eq!(
        (asked, snapshot.unwrap().missing),
        (expected.into(), vec![ObjectKey::new(maps.clone(), "shop", "absent")])
    );

    let (snapshot, asked) = world.snapshot(&ObjectKey::new(maps, "elsewhere", "settings")).await;
    assert_eq!((snapshot.is_none(), asked), (true, Vec::new()));
}

#[tokio::test]
async fn a_new_object_is_created_everywhere_and_then_left_alone() {
    let mut world = World::new().await;
    let key = world.config_map("settings", "slow").await;
    let first = world.reconcile(&key, Trigger::TemplateAdded).await;
    assert_eq!((first.writes(), first.wrote_propagation), (vec!["create a".into(), "create b".into()], true));
    assert!(
        first.decision.starts_with("Placed by Placement shop/all, with a new Propagation spec; a Pending, to create"),
        "{}",
        first.decision
    );
    assert!(world.shared.reports.get(&key).unwrap().writing);

    first.jobs.into_iter().for_each(|job| world.finish(&key, job, WriteOutcome::Done));
    let second = world.reconcile(&key, Trigger::WriteEnded).await;
    assert_eq!((second.writes().len(), second.wrote_propagation, second.requeue), (0, false, None));
    assert_eq!([world.reported(&key, "a"), world.reported(&key, "b")], ["Ready", "Ready"]);
    assert!(world.shared.take_state(&key).histories.is_empty() && !world.shared.queues.in_flight.is_writing(&key));
}

#[tokio::test]
async fn an_edit_goes_to_the_members_without_a_write_to_the_host() {
    let (mut world, key) = converged().await;
    world.config_map("settings", "fast").await;
    let edit = world.reconcile(&key, Trigger::TemplateEdited).await;
    assert_eq!((edit.writes(), edit.wrote_propagation), (vec!["update a".into(), "update b".into()], false));
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_is_reported_and_backed_off_but_a_new_edit_is_tried_at_once() {
    let (mut world, key) = converged().await;
    world.config_map("settings", "bad").await;
    let [a, b] = world.reconcile(&key, Trigger::TemplateEdited).await.jobs.try_into().ok().unwrap();
    world.finish(&key, a, failure(CopyState::Failed, false));
    world.finish(&key, b, WriteOutcome::Done);

    let waiting = world.reconcile(&key, Trigger::WriteEnded).await;
    assert_eq!(waiting.writes(), NONE);
    assert_eq!([world.reported(&key, "a"), world.reported(&key, "b")], ["Failed it went wrong", "Ready"]);
    tokio::time::advance(waiting.requeue.unwrap().0).await;
    let retry = world.reconcile(&key, Trigger::Timer).await;
    assert_eq!((retry.writes(), world.reported(&key, "a")), (vec!["update a".into()], "Failed it went wrong".into()));

    retry.jobs.into_iter().for_each(|job| world.finish(&key, job, failure(CopyState::Failed, false)));
    world.config_map("settings", "good").await;
    assert_eq!(world.reconcile(&key, Trigger::TemplateEdited).await.writes(), ["update a", "update b"]);
}

#[tokio::test]
async fn an_edit_that_meets_a_running_write_keeps_its_trigger_and_a_report_does_not() {
    for (trigger, owed) in
        [(Trigger::TemplateEdited, Some(Trigger::TemplateEdited)), (Trigger::CopyStatusChanged, None)]
    {
        let (mut world, key) = converged().await;
        world.config_map("settings", "fast").await;
        let running = world.reconcile(&key, Trigger::TemplateEdited).await.jobs.remove(0);
        world.running = vec!["a"];
        assert_eq!(world.reconcile(&key, trigger).await.writes(), ["update b"]);
        assert_eq!(running.in_flight.finish(), owed);
    }
}

#[tokio::test]
async fn a_workload_goes_after_its_config_map_for_as_long_as_that_is_being_written() {
    let mut world = World::new().await;
    let (settings, web) = (world.config_map("settings", "slow").await, deployment_using(&mut world, "settings").await);
    let landed = world.reconcile(&settings, Trigger::TemplateAdded).await.jobs.remove(0);
    world.finish(&settings, landed, WriteOutcome::Done);
    world.reconcile(&settings, Trigger::WriteEnded).await;

    let first = world.reconcile(&web, Trigger::TemplateAdded).await;
    assert_eq!(first.writes(), ["create a"]);
    assert_eq!(world.reported(&web, "b"), "Pending it goes after ConfigMap shop/settings");
    assert_eq!(first.requeue, None);
    world.now += Duration::from_secs(3600);
    assert_eq!(world.reconcile(&web, Trigger::Timer).await.writes(), ["create a"]);

    let refused = world.reconcile(&settings, Trigger::Timer).await.jobs.remove(0);
    world.finish(&settings, refused, failure(CopyState::Failed, false));
    world.reconcile(&settings, Trigger::WriteEnded).await;
    assert_eq!(world.reconcile(&web, Trigger::Timer).await.writes(), ["create a", "create b"]);
}

#[tokio::test]
async fn objects_that_refer_to_each_other_do_not_wait_for_ever() {
    let mut world = World::new().await;
    let mut keys = Vec::new();
    for (kind, peer) in [("Widget", "Gadget"), ("Gadget", "Widget")] {
        let references = json!([{"path": "/spec/peer", "apiVersion": "example.com/v1", "kind": peer}]);
        let mut rule = json!({"apiVersion": "muster.dev/v1alpha1", "kind": "KindRule", "metadata": {"name": kind}});
        rule["spec"] = json!({"group": "example.com", "kind": kind, "references": references});
        world.apply(rule).await;
        world.place(kind, json!({"resources": [{"apiVersion": "example.com/v1", "kind": kind}]})).await;
        let mut object = json!({"apiVersion": "example.com/v1", "kind": kind, "spec": {"peer": "it"}});
        object["metadata"] = json!({"name": "it", "namespace": "shop", "uid": kind});
        keys.push(world.apply(object).await);
    }
    let mut writes = Vec::new();
    for key in [&keys[0], &keys[1], &keys[0]] {
        writes.push(world.reconcile(key, Trigger::TemplateAdded).await.writes().len());
    }
    assert_eq!(writes, [2, 0, 2]);
}

#[tokio::test]
async fn a_wave_waits_in_each_member_for_an_edit_that_has_not_even_been_planned() {
    let (mut world, settings) = converged().await;
    assert!(world.shared.turns.is_empty());
    let early = |mode: &str| {
        let metadata = json!({"name": "early", "namespace": "shop", "annotations": {"muster.dev/wave": "-1"}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mode": mode}})
    };
    let reconcile = async |world: &mut World, key: &ObjectKey| {
        assert_eq!(world.reconcile(key, Trigger::TemplateEdited).await.writes(), NONE);
        world.now += SETTLE;
        world.survey().await;
        world.reconcile(key, Trigger::TemplateEdited).await
    };
    deployment_using(&mut world, "absent").await;
    let first = world.apply(early("slow")).await;
    reconcile(&mut world, &first).await.jobs.into_iter().for_each(|job| world.finish(&first, job, WriteOutcome::Done));
    world.converge(&first).await;

    world.apply(early("fast")).await;
    world.config_map("settings", "fast").await;
    let reading = reconcile(&mut world, &settings).await;
    assert_eq!(reading.writes(), ["read a", "read b"]);
    let unreadable = || WriteOutcome::Recalled(muster_plan::content::Running::Unreadable);
    reading.jobs.into_iter().for_each(|job| world.finish(&settings, job, unreadable()));
    let waiting = reconcile(&mut world, &settings).await;
    assert_eq!((waiting.writes().len(), waiting.wrote_propagation, waiting.requeue), (0, false, None));
    assert_eq!(world.reported(&settings, "a"), "Pending it waits for wave -1: ConfigMap shop/early is not ready");

    let landed = reconcile(&mut world, &first).await.jobs.remove(0);
    world.finish(&first, landed, WriteOutcome::Done);
    assert_eq!(reconcile(&mut world, &settings).await.writes(), ["update a"]);
    world.converge(&first).await;
    world.survey().await;
    world.converge(&settings).await;
    assert!(world.shared.turns.is_empty());
}

#[tokio::test]
async fn after_a_restart_an_unlisted_kind_holds_up_only_a_placement_that_had_waves() {
    for (waves, writes) in [(0, 2), (2, 0)] {
        let mut world = World::new().await;
        let resources =
            json!([{"apiVersion": "v1", "kind": "ConfigMap"}, {"apiVersion": "apps/v1", "kind": "Deployment"}]);
        let mut placement =
            json!({"apiVersion": "muster.dev/v1alpha1", "kind": "Placement", "status": {"waves": waves}});
        placement["metadata"] = json!({"name": "all", "namespace": "shop"});
        placement["spec"]["resources"] = resources;
        world.apply(placement).await;
        let settings = world.config_map("settings", "slow").await;
        assert_eq!(world.reconcile(&settings, Trigger::Start).await.writes(), NONE);
        world.now += Duration::from_secs(1);
        world.survey().await;
        assert_eq!(world.reconcile(&settings, Trigger::Start).await.writes().len(), writes);
    }
}

#[tokio::test]
async fn nothing_is_created_until_each_kind_that_could_hold_an_earlier_wave_is_listed() {
    let mut world = World::new().await;
    world.shared.listed.clear();
    let settings = world.config_map("settings", "slow").await;
    for is_listed in [false, true] {
        assert_eq!(world.reconcile(&settings, Trigger::TemplateAdded).await.writes(), NONE);
        if is_listed {
            deployment_using(&mut world, "absent").await;
        }
        world.survey().await;
    }
    assert_eq!(world.reconcile(&settings, Trigger::TemplateAdded).await.writes(), ["create a", "create b"]);
}

#[tokio::test]
async fn a_copy_that_is_deleted_again_and_again_is_repaired_less_often() {
    let (mut world, key) = converged().await;
    for _ in 0..5 {
        world.memory.set_copy(&"a".into(), &key, None);
        let repair = world.reconcile(&key, Trigger::CopyDrifted).await.jobs.remove(0);
        assert!(repair.repair);
        world.finish(&key, repair, WriteOutcome::Done);
    }
    world.memory.set_copy(&"a".into(), &key, None);
    let paused = world.reconcile(&key, Trigger::CopyDrifted).await;
    assert_eq!((paused.writes().len(), paused.requeue), (0, Some(Requeue(Duration::from_secs(2), Trigger::Timer))));
    assert!(world.reported(&key, "a").starts_with("Drifted the copy was deleted in the member, again and again"));
    world.now += Duration::from_secs(2);
    assert_eq!(world.reconcile(&key, Trigger::Timer).await.writes(), ["create a"]);
}

#[tokio::test]
async fn a_member_that_cannot_be_listed_holds_up_no_other() {
    let (mut world, key) = converged().await;
    world.memory.set_copies_status(
        &key.kind,
        &"a".into(),
        CacheStatus::Failing { reason: "down".into(), refused: false },
    );
    world.config_map("settings", "fast").await;
    assert_eq!(world.reconcile(&key, Trigger::TemplateEdited).await.writes(), ["update b"]);
    assert!(world.reported(&key, "a").starts_with("Unreachable"));
}

#[tokio::test]
async fn a_deleted_template_is_removed_once_the_burst_has_ended_and_then_forgotten() {
    let (mut world, key) = converged().await;
    world.memory.set_template(&key, None);
    let settling = world.reconcile(&key, Trigger::TemplateEdited).await;
    assert_eq!((settling.writes().len(), settling.requeue.is_some()), (0, true));
    world.now += BURST_END * 60;
    let removal = world.reconcile(&key, Trigger::Timer).await;
    assert_eq!(removal.writes(), ["delete a", "delete b"]);

    removal.jobs.into_iter().for_each(|job| world.finish(&key, job, WriteOutcome::Done));
    world.reconcile(&key, Trigger::WriteEnded).await;
    assert!(
        world.shared.reports.objects().keys().is_empty() && world.memory.index().propagations.all().next().is_none()
    );
}

#[tokio::test]
async fn a_create_without_an_answer_keeps_the_propagation_until_it_can_no_longer_land() {
    let mut world = World::new().await;
    let key = world.config_map("settings", "slow").await;
    let jobs = world.reconcile(&key, Trigger::TemplateAdded).await.jobs;
    jobs.into_iter().for_each(|job| world.finish(&key, job, failure(CopyState::Unreachable, true)));
    world.memory.set_template(&key, None);
    for (later, is_kept) in [(Duration::ZERO, true), (UNANSWERED_WRITE_WINDOW, false)] {
        world.now += later;
        world.reconcile(&key, Trigger::Timer).await;
        assert_eq!(world.memory.index().propagations.get(&key).present().is_some(), is_kept);
    }
}

#[tokio::test]
async fn more_removals_than_the_limit_are_all_held_and_counted_for_each_member() {
    let (mut world, mut all) = (World::new().await, Vec::new());
    for number in 0..=REMOVAL_LIMIT {
        let key = world.config_map(&number.to_string(), "slow").await;
        world.converge(&key).await;
        world.memory.set_template(&key, None);
        world.reconcile(&key, Trigger::TemplateEdited).await;
        all.push(key);
    }
    let scope = Resync::Leaving("a".into());
    assert!(world.shared.queues.resyncs.is_due(&scope));
    world.now += BURST_END * 60;
    for key in keys(&world.memory.index(), &world.shared, &scope, &[].into()) {
        assert_eq!(world.reconcile(&key, Trigger::RemovalLimitReached).await.writes(), NONE);
    }
    assert_eq!(world.shared.reports.member(&"a".into(), MemberReport::held).unwrap().count as usize, all.len());
}

#[tokio::test]
async fn a_copy_with_a_new_stamp_is_drift_unless_a_write_of_ours_is_under_way() {
    for (is_writing, expected) in [(false, Trigger::CopyDrifted), (true, Trigger::CopyStatusChanged)] {
        let (world, key) = converged().await;
        let queues = &world.shared.queues;
        let _write = is_writing.then(|| queues.in_flight.begin(&key, tokio::time::Instant::now()));
        queues.enqueue(&Change::Copy(key, CopyChange::Restamped));
        assert_eq!(queues.objects.next().await.trigger(), expected);
    }
}

#[tokio::test]
async fn a_resync_finds_the_objects_that_a_change_matters_to_and_no_others() {
    let (mut world, settings) = converged().await;
    let resources = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "zonal"}]);
    world
        .place(
            "zonal",
            json!({"resources": resources, "priority": 1, "clusters": {"selector": {"matchLabels": {"zone": "a"}}}}),
        )
        .await;
    let zonal = world.config_map("zonal", "slow").await;
    let found_for = |world: &World, scope, members: &[&str]| {
        let changed = members.iter().map(|name| (*name).into()).collect();
        std::collections::BTreeSet::from_iter(keys(&world.memory.index(), &world.shared, &scope, &changed))
    };
    let found = |world: &World, scope| found_for(world, scope, &[]);
    assert_eq!(
        found(&world, Resync::Placement(PlacementId { namespace: "shop".into(), name: "zonal".into() })),
        [zonal.clone()].into()
    );

    world.converge(&zonal).await;
    let relabel = |label: &str| {
        Resync::Relabel(Relabel {
            member: "b".into(),
            before: [].into(),
            after: [(label.into(), "a".into())].into(),
            values: [].into(),
        })
    };
    assert_eq!([found(&world, relabel("zone")), found(&world, relabel("tier"))], [[zonal.clone()].into(), [].into()]);
    let both = std::collections::BTreeSet::from([settings.clone(), zonal.clone()]);
    for scope in [Resync::Members, Resync::Copies(GroupKind::new("", "ConfigMap"))] {
        let touched = [&["a"][..], &["b"], &["gone"], &["b", "gone"]].map(|it| found_for(&world, scope.clone(), it));
        assert_eq!(touched, [both.clone(), [settings.clone()].into(), both.clone(), both.clone()]);
    }
    // Other labels may come with the change.
    let metadata = json!({"name": "b", "uid": "b", "labels": {"zone": "a"}});
    world
        .apply(json!({"apiVersion": "muster.dev/v1alpha1", "kind": "MemberCluster", "metadata": metadata, "spec": {}}))
        .await;
    world.memory.link_members(|_| Default::default());
    assert_eq!(found_for(&world, Resync::Members, &["b"]), both);
    assert_eq!(
        [found(&world, Resync::All), found(&world, Resync::Namespace("elsewhere".into()))],
        [[settings, zonal].into(), [].into()]
    );
}
