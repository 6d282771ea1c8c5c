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
fn neither_a_new_token_nor_a_broken_connection_lists_the_copies_again() {
    let fleet = Fleet::builder().members(1).unlisted("a").flag("--probe-interval=1h").start();
    let [hub, a] = fleet.clusters();
    store(hub, "a", "kubeconfig", &kubeconfig_of(a, "a"));
    place_config_maps(hub);
    spread(hub, "settings", "slow", &[a]);
    let lists = || a.proxy().count(|it| it.is(Verb::List, "configmaps") && it.query.contains("limit=250"));
    let before = lists();
    assert_ne!(before, 0);

    a.rotate_token();
    store(hub, "a", "kubeconfig", &kubeconfig_of(a, "a"));
    spread(hub, "settings", "fast", &[a]);
    a.proxy().cut();
    a.patch("ConfigMap", "settings", json!({"data": {"mode": "drifted"}}));
    a.proxy().restore();
    a.wait_for("ConfigMap", "settings", "/data/mode", "fast");
    assert_eq!(lists(), before);
}

#[test]
fn a_member_that_never_answers_holds_up_no_other_and_gathers_no_backlog() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    place_config_maps(hub);
    spread(hub, "settings", "first", &[a, b]);

    let before = b.proxy().count(Request::is_write);
    let stuck = b.proxy().hold(Request::is_write);
    (0..10).for_each(|round| spread(hub, "settings", &round.to_string(), &[a]));
    stuck.wait_for_hits(1);
    stuck.lift();
    b.wait_for("ConfigMap", "settings", "/data/mode", "9");
    assert_eq!(b.proxy().count(Request::is_write) - before, 2, "the write that was stuck, and then the latest");

    // With probes this far apart b is never given up, so whatever waited for it would wait for ever.
    b.proxy().hang();
    fleet.muster.set_flags(&["--probe-interval=1h"]);
    fleet.muster.restart();
    spread(hub, "settings", "last", &[a]);
    spread(hub, "new", "last", &[a]);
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
