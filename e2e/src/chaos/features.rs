//! Probes of an autoscaler, a KindRule, a hook and a window. They follow the same edits as those in [`super::probes`].

use serde_json::{Value, json};

use super::{
    manifests::API,
    model::{MEMBERS, World},
    probes::{CANARY, PROBED, Probes, REPLICAS, deployment, divided, image, object, placement},
    seen::Seen,
};

/// A divided Deployment, and its autoscaler.
pub(super) const SCALED: &str = "scaled";
pub(super) const BOUNDS: &str = "bounds";
const MOST_REPLICAS: u64 = 12;
/// A divided object of a custom kind, whose count only a KindRule knows of.
pub(super) const RULED: &str = "ruled";
/// A Deployment, and the Job with the same image that must run before it.
pub(super) const HOOKED: &str = "hooked";
pub(super) const HOOK: &str = "migrate";
/// A Deployment whose rollout waits behind the canary for a window that is all but never open.
const WINDOWED: &str = "windowed";

pub(super) fn fixtures() -> Vec<Value> {
    let rule = json!({
        "group": "$ID.example.com",
        "kind": "Widget",
        "health": {"current": "status.phase == 'Serving'"},
        "replicas": {"desired": "/spec/instances", "ready": "/status/serving"},
    });
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": SCALED});
    let bounds = json!({"scaleTargetRef": target, "minReplicas": REPLICAS, "maxReplicas": MOST_REPLICAS});
    let stages = json!([
        {"name": "canary", "clusters": {"names": [MEMBERS[CANARY]]}},
        {"name": "later", "clusters": {"names": MEMBERS}, "window": {"schedule": "0 0 29 2 *", "duration": "1m"}},
    ]);
    let bundle = json!([{"apiVersion": API, "kind": "Bundle", "name": HOOKED}]);
    vec![
        json!({"apiVersion": API, "kind": "KindRule", "metadata": {"name": "widgets"}, "spec": rule}),
        object("$ID.example.com/v1", "Widget", (PROBED, RULED), json!({"spec": {"instances": REPLICAS}})),
        deployment(SCALED, 1),
        object("autoscaling/v2", "HorizontalPodAutoscaler", (PROBED, BOUNDS), json!({"spec": bounds})),
        object(API, "Placement", (PROBED, HOOKED), json!({"spec": {"resources": bundle}})),
        placement(WINDOWED, json!({"rollout": {"stages": stages}})),
    ]
}

/// The Placements of the divided ones, among these members.
pub(super) fn moves(among: [bool; MEMBERS.len()]) -> [Value; 2] {
    let autoscaled = json!([
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": SCALED},
        {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "name": BOUNDS},
    ]);
    [(SCALED, autoscaled), (RULED, json!([{"apiVersion": "$ID.example.com/v1", "kind": "Widget"}]))].map(
        |(name, resources)| {
            let mut spec = divided(among);
            spec["resources"] = resources;
            object(API, "Placement", (PROBED, name), json!({"spec": spec}))
        },
    )
}

/// These have no broken releases.
fn working(release: u16) -> u16 {
    release | 1
}

pub(super) fn release(release: u16) -> [Value; 2] {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": image(working(release))}]});
    let mut hook = object("batch/v1", "Job", (PROBED, HOOK), json!({"spec": {"template": {"spec": pod}}}));
    hook["metadata"]["annotations"] = json!({"muster.dev/hook": "before"});
    let manifests = json!({"spec": {"manifests": [hook, deployment(HOOKED, working(release))]}});
    [object(API, "Bundle", (PROBED, HOOKED), manifests), deployment(WINDOWED, working(release))]
}

/// Outside a move, no member that muster may write to runs more than the autoscaler allows the whole fleet. A move carries
/// all that runs, which can be more once members have been unjoined and joined again.
pub(super) fn excess(probes: Probes, is_active: impl Fn(usize) -> bool) -> Vec<String> {
    let is_moving = probes.propagation(SCALED).is_some_and(|it| it.0["spec"]["replicas"]["moving"] == true);
    let members = probes.holders(SCALED).filter(|member| is_active(*member) && !is_moving);
    let sizes = members.filter_map(|member| Some((MEMBERS[member], probes.copy(member, SCALED)?.replicas())));
    sizes
        .filter(|(_, size)| *size > MOST_REPLICAS)
        .map(|(member, size)| format!("{SCALED} has {size} replicas in {member}"))
        .collect()
}

/// What is not as it should be, once every member is there.
pub(super) fn faults(world: &World, probes: Probes) -> Vec<String> {
    let mut faults = Vec::new();
    let mut expect = |name: &str, what: &str, pointer: &str, total: std::ops::RangeInclusive<u64>| {
        let count = |member| probes.copy(member, name).and_then(|it| it.0.pointer(pointer)?.as_u64()).unwrap_or(0);
        let counts = Vec::from_iter(probes.holders(name).map(|member| (member, count(member))));
        if !total.contains(&counts.iter().map(|it| it.1).sum()) || counts.iter().any(|it| !world.among[it.0]) {
            let (among, propagation) = (world.among, probes.propagation(name).map(|it| it.0.to_string()));
            faults.push(format!("{name} has (member, {what}) {counts:?} among {among:?}, and {propagation:?}"));
        }
    };
    expect(RULED, "share", "/spec/instances", REPLICAS..=REPLICAS);
    expect(SCALED, "size", "/spec/replicas", REPLICAS..=MOST_REPLICAS);
    expect(BOUNDS, "minimum", "/spec/minReplicas", REPLICAS..=REPLICAS);
    expect(BOUNDS, "maximum", "/spec/maxReplicas", MOST_REPLICAS..=MOST_REPLICAS);
    for name in [RULED, SCALED, HOOKED] {
        let propagation = probes.propagation(name);
        if !propagation.is_some_and(|it| it.is("Ready")) {
            faults.push(format!("{name} is not Ready: {:?}", propagation.map(|it| it.0.to_string())));
        }
    }
    let latest = image(working(world.release));
    for (member, name) in (0..MEMBERS.len()).flat_map(|member| [(member, HOOKED), (member, WINDOWED)]) {
        let (found, wanted) =
            (probes.copy(member, name).map(Seen::image), (name == HOOKED || member == CANARY).then_some(&*latest));
        faults
            .extend((found != wanted).then(|| format!("{name} in {} has {found:?}, not {wanted:?}", MEMBERS[member])));
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_beyond_the_autoscalers_maximum_is_an_excess() {
        let copy = |size| Seen(json!({"metadata": {"name": SCALED}, "spec": {"replicas": size}}));
        let copies = [(0, copy(MOST_REPLICAS)), (1, copy(MOST_REPLICAS + 1))];
        let found = |moving: bool, is_active: bool| {
            let clusters = MEMBERS.map(|name| json!({"name": name}));
            let spec = json!({"resource": {"name": SCALED}, "clusters": clusters, "replicas": {"moving": moving}});
            excess(Probes { copies: &copies, propagations: &[Seen(json!({"spec": spec}))] }, |_| is_active)
        };
        assert_eq!(found(false, true), [format!("scaled has 13 replicas in {}", MEMBERS[1])]);
        assert!(found(true, true).is_empty() && found(false, false).is_empty());
    }
}
