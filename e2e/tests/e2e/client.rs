//! The client and the informer, against the ways in which API servers and the paths to them fail.

use std::{
    io::{self, BufRead, BufReader, Write as _},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::Duration,
};

use http::Version;
use muster_api::Presence;
use muster_client::{
    Client, Lines, RequestError, decode,
    discovery::{Discovery, Served},
    kubeconfig::from_secret,
};
use muster_e2e::*;
use muster_runtime::informer::{CacheStatus, Informer, Name, Source, typed};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use crate::{manifests::config_map, members::kubeconfig_of};

/// A client for the cluster, with these fields added to its kubeconfig's `cluster`.
fn client_with(cluster: &Cluster, fields: &[(&str, &str)]) -> Client {
    let mut kubeconfig = kubeconfig_of(cluster, "any");
    for (field, value) in fields {
        kubeconfig["clusters"][0]["cluster"][field] = json!(value);
    }
    let credentials = from_secret(kubeconfig.to_string().as_bytes(), &[]).unwrap();
    block_on(async { Client::connect(credentials.config().await.unwrap()).await.unwrap() })
}

pub fn client(cluster: &Cluster) -> Client {
    client_with(cluster, &[])
}

fn config_maps(cluster: &Cluster) -> String {
    format!("/api/v1/namespaces/{}/configmaps", cluster.namespace())
}

/// From version 0, because a watch without one first waits seconds for the server's cache to be current.
fn watch(cluster: &Cluster, client: &Client) -> Lines {
    block_on(
        client.watch(&format!(
            "{}?watch=true&resourceVersion=0&fieldSelector=metadata.name=settings",
            config_maps(cluster)
        )),
    )
    .unwrap()
}

fn next_mode(watch: &mut Lines) -> Value {
    let line = block_on(async { timeout(seconds(60), watch.next()).await }).unwrap().unwrap().unwrap();
    decode::<Value>(&line).unwrap()["object"]["data"]["mode"].take()
}

#[test]
fn a_request_is_sent_once_and_ends_at_its_deadline() {
    let a = Cluster::shared("a");
    let client = client(&a);
    for code in [429, 503, 504] {
        let fault = a.proxy().answer(code, |_| true);
        assert_eq!(block_on(client.get("/version")).unwrap_err().code(), Some(code));
        assert_eq!(fault.hits(), 1);
        fault.lift();
    }
    let (fault, deadline) = (a.proxy().hold(|_| true), Duration::from_millis(200));
    assert_eq!(block_on(client.with_deadline(deadline).get("/version")), Err(RequestError::Timeout(deadline)));
    wait_for(|| fault.holding(), 0);
    fault.lift();
    block_on(client.get("/version")).unwrap();
    assert_eq!(a.proxy().connections(), 1);
}

#[test]
fn watches_share_a_connection_up_to_the_stream_limit_and_work_without_http2() {
    let a = Cluster::shared("a");
    a.apply(&config_map("settings", "slow"));
    let client = client(&a);
    let mut watches: Vec<_> = (0..20).map(|_| watch(&a, &client)).collect();
    assert_eq!(a.proxy().connections(), 1);
    // The proxy allows 100 streams on a connection.
    watches.extend((20..110).map(|_| watch(&a, &client)));
    block_on(client.get("/version")).unwrap();
    assert!(watches.iter_mut().all(|watch| next_mode(watch) == "slow"));
    assert_eq!(a.proxy().connections(), 2);
    assert_eq!(a.proxy().count(|it| it.version != Version::HTTP_2 || !it.user_agent.starts_with("muster/")), 0);
    drop(watches);

    a.proxy().refuse_http2();
    let over_http1 = || a.proxy().count(|request| request.version == Version::HTTP_11) > 0;
    wait_for(|| block_on(client.get("/version")).is_ok() && over_http1(), true);
    let mut watch = watch(&a, &client);
    assert_eq!(next_mode(&mut watch), "slow");
    block_on(client.get("/version")).unwrap();
    a.apply(&config_map("settings", "fast"));
    assert_eq!(next_mode(&mut watch), "fast");
}

#[test]
fn pings_end_a_watch_whose_server_has_fallen_silent() {
    let a = Cluster::shared("a");
    let client = client(&a);
    let own = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut watch = own.block_on(client.watch(&format!("{}?watch=true&resourceVersion=0", config_maps(&a)))).unwrap();
    a.proxy().hang();
    own.block_on(async {
        // No more bytes will come, so the clock can skip ahead without overtaking any.
        tokio::time::pause();
        let ended = timeout(seconds(30), watch.next()).await;
        assert!(matches!(ended, Ok(Some(Err(RequestError::Unreachable(_))))), "{ended:?}");
    });
}

#[test]
fn the_certificate_is_checked_against_tls_server_name() {
    let a = Cluster::shared("a");
    let ask = |name| block_on(client_with(&a, &[("tls-server-name", name)]).get("/version"));
    ask("localhost").unwrap();
    assert!(matches!(ask("other.example"), Err(RequestError::Tls(cause)) if cause.contains("for another name")));
}

/// Carries one CONNECT tunnel to `server`. Returns its request line, and how many bytes came back through it.
fn tunnel(listener: &TcpListener, server: &str) -> io::Result<(String, u64)> {
    let ((mut near, _), mut far) = (listener.accept()?, TcpStream::connect(server)?);
    let mut from_near = BufReader::new(near.try_clone()?);
    let head: Vec<_> = (&mut from_near).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut to_far = far.try_clone()?;
    thread::spawn(move || (io::copy(&mut from_near, &mut to_far), to_far.shutdown(Shutdown::Both)));
    let (mut carried, mut buffer) = (0, [0; 4096]);
    while let Ok(count @ 1..) = io::Read::read(&mut far, &mut buffer) {
        carried += count as u64;
        near.write_all(&buffer[..count]).ok();
    }
    Ok((head[0].clone(), carried))
}

#[test]
fn a_large_reply_comes_compressed_through_the_kubeconfigs_proxy() {
    let a = Cluster::shared("a");
    let mode = "x".repeat(500_000);
    a.apply_json(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "big"}, "data": {"mode": mode}}),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, server) = (format!("http://{}", listener.local_addr().unwrap()), a.proxy().url().replace("https://", ""));
    let expected = format!("CONNECT {server} HTTP/1.1");
    let tunnel = thread::spawn(move || tunnel(&listener, &server).unwrap());

    let reply = block_on(client_with(&a, &[("proxy-url", &url)]).get(&a.path("ConfigMap", "big"))).unwrap();
    assert!(decode::<Value>(&reply).unwrap()["data"]["mode"] == mode);
    wait_for(|| tunnel.is_finished(), true);
    let (request, carried) = tunnel.join().unwrap();
    assert_eq!(request, expected);
    assert!(carried < 50_000, "{carried} bytes crossed the proxy");
}

#[derive(Debug, PartialEq, Deserialize)]
struct Settings {
    data: Data,
}

#[derive(Debug, PartialEq, Deserialize)]
struct Data {
    mode: String,
}

fn follow_settings(cluster: &Cluster) -> Informer<Settings> {
    let (client, source) = (client(cluster), Source::named("v1", "ConfigMap").in_namespace(cluster.namespace()));
    block_on(async { Informer::start(client, source, typed(), Box::new(drop)) })
}

#[test]
fn an_informer_knows_nothing_during_an_outage_and_sees_what_went_meanwhile() {
    let a = Cluster::shared("a");
    a.apply(&config_map("stays", "slow"));
    a.apply(&config_map("goes", "slow"));
    a.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: odd}}");
    let informer = follow_settings(&a);
    let mode = |name| informer.get(&Name::new(a.namespace(), name)).map(|settings| settings.data.mode.clone());
    wait_for(|| informer.status(), CacheStatus::Synced);
    assert_eq!([mode("goes"), mode("never")], [Presence::Present("slow".into()), Presence::Absent]);
    assert_eq!(mode("odd"), Presence::Unknown(Arc::from("it does not fit its schema")), "and it spoils no other");

    a.proxy().cut();
    eventually(|| mode("never"), |known| matches!(known, Presence::Unknown(_)));
    a.delete("ConfigMap", "goes");
    a.apply(&config_map("stays", "fast"));
    a.proxy().restore();
    // It is believed again only once it has caught up.
    wait_for(|| informer.status(), CacheStatus::Synced);
    assert_eq!([mode("stays"), mode("goes")], [Presence::Present("fast".into()), Presence::Absent]);
}

#[test]
fn an_informer_backs_off_from_failing_lists_and_lists_again_when_its_watch_is_too_old() {
    let a = Cluster::shared("a");
    let failing = a.proxy().answer(500, |request| request.verb == Verb::List);
    let too_old = a.proxy().answer(410, |request| request.verb == Verb::Watch);
    let started = Instant::now();
    let informer = follow_settings(&a);
    failing.wait_for_hits(4);
    // 100, 200 and 400 ms. Jitter only adds to each.
    assert!(started.elapsed() >= Duration::from_millis(700));
    drop(informer);

    failing.lift();
    let informer = follow_settings(&a);
    too_old.wait_for_hits(1);
    too_old.lift();
    wait_for(|| informer.status(), CacheStatus::Synced);
    assert!(a.proxy().count(|request| request.verb == Verb::List) >= failing.hits() + 2);
}

#[test]
fn a_group_whose_server_is_down_is_unknown_and_not_empty() {
    let hub = Cluster::exclusive("hub", Flavour::Hub);
    hub.apply(
        "
        apiVersion: apiregistration.k8s.io/v1
        kind: APIService
        metadata: {name: v1.down.example.com}
        spec:
          {group: down.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
           service: {namespace: $ID, name: missing}}",
    );
    let client = client(&hub);
    let served = |group| block_on(Discovery::fetch(&client)).unwrap().preferred(group, "Widget");
    eventually(|| served("down.example.com"), |served| matches!(served, Served::Unknown(_)));
    assert_eq!(served("never.example.com"), Served::No);
}
