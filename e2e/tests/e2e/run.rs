//! `muster run` as a process: what it says when it cannot start, its health, and how it ends.

use std::net::TcpListener;

use muster_e2e::*;
use nix::sys::signal::Signal;

fn start_with(flags: &[&str]) -> Output {
    run(muster_command().args(["run", "--listen=127.0.0.1:0"]).args(flags))
}

#[track_caller]
fn wait_for_readyz(muster: &Muster, code: u16, words: &str) {
    let says = |(status, body): &(u16, String)| *status == code && body.contains(words);
    eventually(|| muster.http_get("/readyz"), |answer| answer.as_ref().is_some_and(says));
}

#[test]
fn a_wrong_flag_exits_with_2_and_says_what_would_be_right() {
    for (flag, words) in [
        ("--controllers=*,membres", "unknown controller \"membres\"; the known ones are members"),
        ("--workers=membres=2", "unknown controller \"membres\""),
        ("--workers=members=0", "write NAME=N"),
        ("--controllers=members,-members", "both on and off"),
        ("--probe-interval=0s", "longer than zero"),
        ("--removal-delay=soon", "30s"),
        ("--allow-exec-plugin=/usr/bin/aws", "NAME=PATH"),
        ("--members=", "--members is empty"),
    ] {
        start_with(&[flag]).fails(2, words);
    }
}

#[test]
fn what_keeps_it_from_starting_exits_with_1_and_names_the_cause() {
    let fleet = Fleet::builder().members(0).build();
    let hub = fleet.hub();
    let (good, broken) = (hub.kubeconfig(), fleet.file("broken.yaml", "users:\n- user: {token: hunter2: x: y}"));
    let missing = format!("{broken}.missing");
    let with_host = |flags: &[&str]| start_with(&[&["--kubeconfig", &good], flags].concat());

    start_with(&["--kubeconfig", &missing]).fails(1, &format!("{missing}: cannot be read: no such file"));
    let refused = start_with(&["--kubeconfig", &broken]);
    assert!(!refused.stderr.contains("hunter2"), "{refused:?}");
    refused.fails(1, &format!("{broken}: line 2: this is not valid YAML"));
    with_host(&["--context=hbu"]).fails(1, "no such context; choose one of \"hub\"");
    with_host(&["--members", &missing]).fails(1, &format!("--members {missing}: no such file or folder"));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen={}", taken.local_addr().unwrap());
    run(muster_command().args(["run", "--kubeconfig", &good, &listen]))
        .fails(1, "choose another address with --listen");

    let fault = hub.proxy().answer(403, |request| request.resource == "customresourcedefinitions");
    with_host(&[]).fails(1, "pass --install-crds=false");
    fault.lift();
    hub.proxy().answer(404, |request| request.path.starts_with("/apis/muster.dev"));
    with_host(&["--install-crds=false"]).fails(1, "muster is not installed in this host");
    hub.rotate_token();
    with_host(&[]).fails(1, "does not accept the credentials");
    hub.proxy().cut();
    with_host(&[]).fails(1, &format!("cannot reach the host at {}: connection refused", hub.proxy().url()));
}

#[test]
fn readyz_follows_the_host_while_healthz_stays_up() {
    let fleet = Fleet::builder().members(0).build();
    let (hub, muster) = (fleet.hub(), &fleet.muster);
    let healthy = Some((200, "ok\n".to_owned()));
    let installing = hub.proxy().answer(500, |request| request.resource == "customresourcedefinitions");
    muster.spawn();
    wait_for_readyz(muster, 503, "waiting for the host, to read CustomResourceDefinition");
    assert_eq!(muster.http_get("/healthz"), healthy);
    installing.lift();
    wait_for_readyz(muster, 200, "controller members: running, restarts: 0");

    hub.proxy().cut();
    wait_for_readyz(muster, 503, "doubt: MemberClusters: ");
    assert_eq!(muster.http_get("/healthz"), healthy);
    hub.proxy().restore();
    wait_for_readyz(muster, 200, "controller members: running, restarts: 0");
}

#[test]
fn a_signal_exits_with_0_whatever_muster_is_waiting_for() {
    let fleet = Fleet::builder().members(1).build();
    let [hub, a] = fleet.clusters();
    let first_answer = hub.proxy().hold(|_| true);
    fleet.muster.spawn();
    first_answer.wait_for_hits(1);
    assert_eq!(fleet.muster.terminate(), Some(0));
    first_answer.lift();

    let probe = a.proxy().hold(|_| true);
    fleet.muster.start();
    probe.wait_for_hits(1);
    hub.proxy().hang();
    fleet.muster.signal(Signal::SIGINT);
    assert_eq!(fleet.muster.wait_exit(), Some(0));
    assert!(fleet.muster.logs().trim_end().ends_with("stopped"), "every controller stops before the deadline");
}
