//! Copies, while the way to a member changes or fails.

use muster_e2e::*;

use super::*;

#[test]
fn watches_work_again_after_each_kind_of_rotation() {
    let fleet = Fleet::builder().members(1).unlisted("a").start();
    let [hub, a] = fleet.clusters();
    store(hub, "a", "kubeconfig", &kubeconfig_of(a, "a"));
    place_config_maps(hub);
    spread(hub, "settings", "slow", &[a]);
    let uid = a.uid("ConfigMap", "settings");

    let rotations: [&dyn Fn(); 4] =
        [&|| a.rotate_token(), &|| a.rotate_certificate(), &|| a.proxy().rotate_authority(), &|| {
            a.proxy().rotate_address()
        }];
    for rotate in rotations {
        rotate();
        a.proxy().reset();
        store(hub, "a", "kubeconfig", &kubeconfig_of(a, "a"));
        // A list could show the first drift. Only a watch shows the second.
        for _ in 0..2 {
            a.patch("ConfigMap", "settings", json!({"data": {"mode": "drifted"}}));
            a.wait_for("ConfigMap", "settings", "/data/mode", "slow");
        }
        wait_for_reason(hub, "a", "Ready", "");
    }
    assert_eq!(a.uid("ConfigMap", "settings"), uid);
}

#[test]
fn a_member_that_never_answers_holds_up_no_other_and_gathers_no_backlog() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    place_config_maps(hub);
    spread(hub, "settings", "first", &[a, b]);

    let stuck = b.proxy().hold(Request::is_write);
    (0..20).for_each(|round| spread(hub, "settings", &round.to_string(), &[a]));
    assert_eq!((stuck.hits(), stuck.holding()), (1, 1), "a had every edit before b's first write ran out of time");
    stuck.lift();
    b.wait_for("ConfigMap", "settings", "/data/mode", "19");
    assert_eq!(b.proxy().count(|request| request.is(Verb::Patch, "configmaps") && request.name == "settings"), 3);

    b.proxy().hang();
    fleet.muster.restart();
    spread(hub, "settings", "last", &[a]);
    spread(hub, "new", "last", &[a]);
    let ready = hub.condition("MemberCluster", "b", "Ready");
    assert_eq!(ready["status"], "True", "a did not wait for b to be given up");
    b.proxy().restore();
    b.wait_for("ConfigMap", "settings", "/data/mode", "last");
    b.wait_present("ConfigMap", "new");
}

#[test]
fn the_last_good_discovery_stands_while_a_members_fails() {
    let fleet = Fleet::builder().members(1).start();
    let [hub, a] = fleet.clusters();
    place_config_maps(hub);
    spread(hub, "settings", "slow", &[a]);
    a.proxy().answer(503, |request| request.verb == Verb::Discover);
    a.proxy().reset();
    spread(hub, "settings", "fast", &[a]);
    spread(hub, "new", "fast", &[a]);
    assert_eq!(a.deletes(), []);
}
