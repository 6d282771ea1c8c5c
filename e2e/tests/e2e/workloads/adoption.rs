use std::path::Path;

use muster_e2e::*;

use crate::{manifests::*, replicas::*, reports::*};

#[test]
fn adopting_what_helm_runs_stops_and_restarts_no_pod() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let uncounted = |name| deployment(name, 1, "app:1").replace("replicas: 1", "");
    let chart = fleet.file("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    fleet.file("web/templates/web.yaml", &deployment("web", 12, "app:1"));
    a.create_namespace();
    a.helm(&["install", "web", Path::new(&chart).parent().unwrap().to_str().unwrap()]).success();
    a.kubectl(&["rollout", "restart", "deploy/web"]).success();
    a.kubectl(&["rollout", "status", "--timeout=60s", "deploy/web"]).success();
    for (member, api, worker) in [(a, 3, 2), (b, 1, 1)] {
        member.apply(&deployment("api", api, "app:1"));
        member.apply(&deployment("worker", worker, "app:1"));
    }
    let pods = || [a, b].map(ready_pods);
    let before = eventually(pods, |[a, b]| (a.len(), b.len()) == (17, 2));

    hub.kubectl(&["apply", "-f", &fleet.file("web.yaml", &uncounted("web"))]).success();
    hub.apply(&deployment("api", 4, "app:1"));
    hub.apply(&uncounted("worker"));
    let named = |name| format!("{{apiVersion: apps/v1, kind: Deployment, name: {name}}}");
    hub.apply(&placement_of("web", &named("web"), "conflict: Adopt, clusters: {names: [a]}"));
    let both = format!("{}, {}", named("api"), named("worker"));
    hub.apply(&placement_of("divided", &both, "conflict: Adopt, replicas: {mode: Divide}"));
    wait_ready(hub, "web");
    wait_ready(hub, "divided");
    assert_eq!(a.field("Deployment", "web", "/metadata/labels/muster.dev~1federation"), fleet.id());
    assert_rests(&fleet);
    assert_eq!(pods(), before);

    hub.kubectl(&["set", "image", "deploy/web", "app=app:2"]).success();
    let copy = a.wait_for("Deployment", "web", "/spec/template/spec/containers/0/image", "app:2");
    assert_eq!(copy["spec"]["replicas"], 12);
    hub.kubectl(&["scale", "deploy/web", "--replicas=3"]).success();
    wait_for_sizes(&fleet, "a=3");
}
