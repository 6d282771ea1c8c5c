//! Reads a workload's replicas in the members.

use std::{sync::mpsc, thread, time::Duration};

use muster_e2e::*;

/// What each member's copy asks for, as `a=5 b=0`. A member without a copy is left out.
pub fn sizes(fleet: &Fleet, kind: &str, name: &str) -> String {
    let size = |member: &Cluster| Some(format!("{}={}", member.name(), member.get(kind, name)?["spec"]["replicas"]));
    fleet.members().iter().filter_map(size).collect::<Vec<_>>().join(" ")
}

/// Waits until the copies of the Deployment `web` have these [`sizes`].
#[track_caller]
pub fn wait_for_sizes(fleet: &Fleet, expected: &str) {
    wait_for(|| sizes(fleet, "Deployment", "web"), expected);
}

/// Fails unless they keep them for a second.
#[track_caller]
pub fn sizes_stay(fleet: &Fleet, expected: &str) {
    stays(seconds(1), || sizes(fleet, "Deployment", "web"), expected);
}

/// The names of the test's Pods that are ready and not being deleted, in order.
pub fn ready_pods(member: &Cluster) -> Vec<String> {
    let is_ready = |pod: &Value| {
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
            && pod["metadata"]["deletionTimestamp"].is_null()
    };
    let pods = member.list("Pod").into_iter().filter(is_ready);
    pods.filter_map(|pod| pod["metadata"]["name"].as_str().map(str::to_owned)).collect()
}

/// The fewest Pods that were ready in the whole fleet while `story` ran.
pub fn fewest_ready(fleet: &Fleet, story: impl FnOnce()) -> usize {
    let members = fleet.members();
    let read = || members.iter().map(|member| ready_pods(member).len()).collect::<Vec<_>>();
    // Members are read in turn. With one reading each, a Pod that moves in between could be missed in both.
    let sample = || read().into_iter().zip(read()).map(|(first, second)| first.max(second)).sum::<usize>();
    let mut fewest = sample();
    thread::scope(|threads| {
        let (running, ended) = mpsc::channel::<()>();
        let sampler = threads.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout) {
                fewest = fewest.min(sample());
            }
            fewest.min(sample())
        });
        story();
        drop(running);
        sampler.join().unwrap()
    })
}

/// Sets a workload's replicas through its scale subresource, as an autoscaler does.
#[track_caller]
pub fn scale(cluster: &Cluster, kind: &str, name: &str, replicas: u32) {
    cluster.try_patch(Patch::Merge, kind, name, "/scale", json!({"spec": {"replicas": replicas}})).unwrap();
}

/// Fails unless muster comes to rest, and writes nothing when it is then restarted.
#[track_caller]
pub fn assert_rests(fleet: &Fleet) {
    fleet.settle();
    fleet.forget_writes();
    fleet.muster.restart();
    fleet.assert_quiet(seconds(3));
    assert_eq!(fleet.writes(), []);
}

/// A workload of any kind in the `apps` group, with Pods like those of [`crate::manifests::deployment`].
pub fn workload(kind: &str, name: &str, replicas: u32) -> String {
    crate::manifests::deployment(name, replicas, "app:1").replace("kind: Deployment", &format!("kind: {kind}"))
}

/// The CRD of [`crate::manifests::WIDGET`], with status and scale subresources.
pub fn scalable_widget_definition() -> String {
    let scale = "{specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}";
    format!("{}\n          subresources: {{status: {{}}, scale: {scale}}}", crate::manifests::WIDGET_DEFINITION)
}
