//! The fault proxy, as kubectl meets it.

use std::thread;

use http::Version;
use muster_e2e::*;

use crate::manifests::config_map;

/// kubectl, with muster's way into the cluster.
pub fn through(cluster: &Cluster, args: &[&str]) -> Output {
    with_kubeconfig(cluster, &cluster.kubeconfig(), args)
}

fn with_kubeconfig(cluster: &Cluster, kubeconfig: &str, args: &[&str]) -> Output {
    cluster.kubectl(&[&["--kubeconfig", kubeconfig, "-n", "$ID"], args].concat())
}

const LIST: &[&str] = &["get", "--raw=/api/v1/namespaces/$ID/configmaps"];

#[test]
fn watches_stream_over_both_http_versions() {
    let a = Cluster::shared("a");
    for (round, version) in [(1, Version::HTTP_2), (2, Version::HTTP_11)] {
        a.apply(&config_map("settings", "slow"));
        let watch = |request: &Request| request.is(Verb::Watch, "configmaps") && request.version == version;
        thread::scope(|threads| {
            threads
                .spawn(|| through(&a, &["wait", "configmap/settings", "--for=jsonpath={.data.mode}=fast"]).success());
            eventually(|| a.proxy().requests(), |requests| requests.iter().any(watch));
            a.apply(&config_map("settings", "fast"));
        });
        assert!(a.proxy().connections() >= round);
        a.proxy().refuse_http2();
    }
}

#[test]
fn a_cut_refuses_and_a_hang_never_answers_until_the_proxy_is_restored() {
    let a = Cluster::shared("a");
    a.proxy().cut();
    through(&a, LIST).fails(1, "refused");
    a.apply(&config_map("bypasses-the-proxy", "yes"));

    a.proxy().restore();
    a.proxy().hang();
    through(&a, &[LIST, &["--request-timeout=1s"]].concat()).fails(1, "Unable to connect");
    assert!(a.proxy().connections() > 0 && a.proxy().requests().is_empty());

    a.proxy().restore();
    assert!(through(&a, LIST).success().contains("bypasses-the-proxy"));
}

#[test]
fn a_reset_ends_an_open_watch() {
    let a = Cluster::shared("a");
    thread::scope(|threads| {
        let watch = threads.spawn(|| through(&a, &["get", "--raw=/api/v1/namespaces/$ID/secrets?watch=true"]));
        a.apply("{apiVersion: v1, kind: Secret, metadata: {name: first}}");
        wait_for(|| a.proxy().count(|request| request.verb == Verb::Watch), 1);
        // A client that had no answer yet may try again, so go on until it has ended.
        let reset = || {
            a.proxy().reset();
            watch.is_finished()
        };
        wait_for(reset, true);
        assert_eq!(watch.join().unwrap().code, Some(1));
    });
}

#[test]
fn only_matching_requests_get_the_injected_answer() {
    let a = Cluster::shared("a");
    a.apply(&config_map("settings", "fast"));
    let fault = a.proxy().answer(403, |request| request.is(Verb::List, "configmaps"));
    through(&a, LIST).fails(1, "(Forbidden): injected fault 403");
    through(&a, &["get", "configmap", "settings"]).success();
    assert_eq!(fault.hits(), 1);

    fault.lift();
    through(&a, LIST).success();
}

#[test]
fn a_held_or_delayed_write_lands_when_let_go_and_one_whose_answer_is_held_lands_at_once() {
    let a = Cluster::shared("a");
    a.create_namespace();
    let faults: [(&str, &dyn Fn() -> Fault, bool); 3] = [
        ("held", &|| a.proxy().hold(Request::is_write), false),
        ("delayed", &|| a.proxy().delay(seconds(600), Request::is_write), false),
        ("unanswered", &|| a.proxy().hold_answers(Request::is_write), true),
    ];
    for (name, inject, lands_early) in faults {
        let fault = inject();
        thread::scope(|threads| {
            let create = threads.spawn(|| through(&a, &["create", "configmap", name]).success());
            fault.wait_for_hits(1);
            stays(seconds(1) / 2, || (a.has("ConfigMap", name), create.is_finished()), (lands_early, false));
            fault.lift();
        });
        assert!(a.has("ConfigMap", name));
    }
}

#[test]
fn a_held_write_whose_client_has_gone_never_lands() {
    let a = Cluster::shared("a");
    a.create_namespace();
    for _http_version in [2, 1] {
        let fault = a.proxy().hold(Request::is_write);
        let create = ["create", "configmap", "abandoned", "--request-timeout=1s"];
        eventually(|| (through(&a, &create), fault.hits()), |(_, hits)| *hits > 0);
        wait_for(|| fault.holding(), 0);
        fault.lift();
        stays(seconds(1) / 2, || a.has("ConfigMap", "abandoned"), false);
        a.proxy().refuse_http2();
    }
}

#[test]
fn each_rotation_shuts_out_the_old_kubeconfig_and_lets_in_the_new() {
    let fleet = Fleet::builder().members(1).build();
    let [_, a] = fleet.clusters();
    let rotations: [(&dyn Fn(), &str); 5] = [
        (&|| a.rotate_token(), "Unauthorized"),
        (&|| a.rotate_certificate(), "Unauthorized"),
        (&|| a.rotate_certificate(), "Unauthorized"),
        (&|| a.proxy().rotate_authority(), "unknown authority"),
        (&|| a.proxy().rotate_address(), "refused"),
    ];
    for (rotate, complaint) in rotations {
        let old = fleet.file("old.yaml", &a.kubeconfig_text("a"));
        rotate();
        with_kubeconfig(a, &old, LIST).fails(1, complaint);
        through(a, LIST).success();
    }
}

#[test]
fn a_rebuilt_cluster_answers_to_the_old_kubeconfig_with_a_new_identity() {
    let (a, b) = (Cluster::shared("a"), Cluster::shared("b"));
    let kubeconfig = a.kubeconfig();
    let identity = || with_kubeconfig(&a, &kubeconfig, &["get", "--raw=/api/v1/namespaces/kube-system"]).json();
    assert_eq!(identity()["metadata"]["uid"], a.uid("Namespace", "kube-system"));

    a.rebuild_as(&b);
    assert_eq!(identity()["metadata"]["uid"], b.uid("Namespace", "kube-system"));
}
