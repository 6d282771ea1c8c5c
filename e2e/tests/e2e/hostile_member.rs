//! A member that answers with too much, or without end.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use muster_client::{MAX_LINE, MAX_REPLY, intake::Extent, resource::ApiResource};
use muster_e2e::*;
use muster_runtime::informer::{CacheStatus, Informer, Source, typed};

use crate::{client::client, manifests::*, reports::*};

static FILLER: [u8; 1 << 16] = [b'x'; 1 << 16];
/// More than the windows and socket buffers between the proxy and muster can hold.
const IN_FLIGHT: usize = 16 << 20;

/// A JSON string that goes on for `size` bytes. `most` is raised to the most that one such reply has given out.
fn filler(size: usize, most: &Arc<AtomicUsize>) -> impl Fn(&Request) -> Reply + use<> {
    let most = most.clone();
    move |_| {
        let most = most.clone();
        let chunks = (1..=size / FILLER.len()).map(move |count| {
            most.fetch_max(count * FILLER.len(), Relaxed);
            &FILLER[..]
        });
        Reply::of(iter::once(&b"\""[..]).chain(chunks))
    }
}

/// An object that no other call returns.
fn novel(padding: usize) -> Value {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    let number = NEXT.fetch_add(1, Relaxed).to_string();
    json!({"metadata": {"name": number, "resourceVersion": number}, "data": {"padding": "x".repeat(padding)}})
}

/// A page that always has a next one.
fn page(objects: usize, padding: usize) -> impl Fn(&Request) -> Reply {
    move |_| {
        let metadata = json!({"resourceVersion": "1", "continue": novel(0)["metadata"]["name"]});
        let items: Vec<_> = iter::repeat_with(|| novel(padding)).take(objects).collect();
        Reply::of(iter::once(json!({"metadata": metadata, "items": items}).to_string()))
    }
}

fn same_page(_: &Request) -> Reply {
    Reply::of(iter::once(r#"{"metadata": {"resourceVersion": "1", "continue": "again"}, "items": []}"#))
}

fn endless_events(_: &Request) -> Reply {
    Reply::of(iter::repeat_with(|| format!("{}\n", json!({"type": "ADDED", "object": novel(0)}))))
}

fn on_config_maps(verb: Verb) -> impl Fn(&Request) -> bool {
    move |request| request.is(verb, "configmaps")
}

#[test]
fn an_oversized_or_endless_reply_is_cut_off_and_harms_no_other_member() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("web", "calm"));
    hub.apply(&placement_of("web", CONFIG_MAPS, ""));
    wait_ready(hub, "web");
    let (uid, pid) = (a.uid("ConfigMap", "web"), fleet.muster.pid());

    // While `a` misbehaves, an edit must reach `b`.
    let edit_during = |fault: &Fault, mode: &str| {
        fault.wait_for_hits(1);
        hub.apply(&config_map("web", mode));
        b.wait_for("ConfigMap", "web", "/data/mode", mode);
    };
    let says = |words: &str| {
        eventually(|| copy_status(hub, "ConfigMap", "web", "a").to_string(), |status| status.contains(words));
    };
    let most = Arc::new(AtomicUsize::new(0));
    let is_cut_off = |fault: Fault, limit: usize| {
        fault.lift();
        wait_for(|| fault.holding(), 0);
        let read = most.swap(0, Relaxed);
        assert!(0 < read && read < limit + IN_FLIGHT, "muster read {read} bytes of one reply");
    };

    let fault = a.proxy().reply(Request::is_write, filler(2 * MAX_REPLY, &most));
    hub.apply(&config_map("web", "edited"));
    edit_during(&fault, "oversized answer to a write");
    is_cut_off(fault, MAX_REPLY);
    a.wait_for("ConfigMap", "web", "/data/mode", "oversized answer to a write");

    let fault = a.proxy().reply(on_config_maps(Verb::Watch), filler(usize::MAX, &most));
    a.proxy().end_watches(None);
    edit_during(&fault, "endless watch line");
    is_cut_off(fault, MAX_LINE);

    let fault = a.proxy().reply(on_config_maps(Verb::List), Reply::gzip_bomb());
    // A watch that opens only after this end would never be followed by a list.
    eventually(|| (a.proxy().end_watches(Some(410)), fault.hits()), |(_, hits)| *hits > 0);
    edit_during(&fault, "gzip bomb");
    says("larger than the limit of 64 MiB");

    let endless = a.proxy().reply(on_config_maps(Verb::List), filler(usize::MAX, &most));
    fault.lift();
    edit_during(&endless, "endless list");
    let fault = a.proxy().reply(on_config_maps(Verb::List), same_page);
    is_cut_off(endless, MAX_REPLY);
    edit_during(&fault, "endless pages");
    says("continued by itself");
    fault.lift();

    // A member whose /readyz answers while a probe is slow counts as busy, and not as down.
    let is_probe = |request: &Request| request.name == "kube-system" || request.path == "/readyz";
    let fault = a.proxy().reply(is_probe, filler(usize::MAX, &most));
    edit_during(&fault, "endless probe");
    hub.wait_for_condition("MemberCluster", "a", "Ready", "False");
    // A member that returns is discovered anew.
    let discovery = Arc::new(AtomicUsize::new(0));
    let next = a.proxy().reply(|request| request.verb == Verb::Discover, filler(usize::MAX, &discovery));
    is_cut_off(fault, MAX_REPLY);
    edit_during(&next, "endless discovery");
    next.lift();
    wait_for(|| next.holding(), 0);
    assert!((1..MAX_REPLY + IN_FLIGHT).contains(&discovery.load(Relaxed)));

    a.wait_for("ConfigMap", "web", "/data/mode", "endless discovery");
    wait_ready(hub, "web");
    assert_eq!((a.uid("ConfigMap", "web"), a.deletes(), b.deletes()), (uid, vec![], vec![]));
    assert!(fleet.muster.is_running() && fleet.muster.pid() == pid);
    endless_objects_are_cut_off(a);
}

/// On the informer that muster runs, with smaller limits: a million objects would take a debug build minutes.
fn endless_objects_are_cut_off(member: &Cluster) {
    let (client, most) = (client(member), Extent { pages: 20, objects: 500, bytes: 1 << 20 });
    let follow = || {
        let source = Source::known(ApiResource::new("v1", "ConfigMap", "configmaps", true));
        let source = source.in_namespace(member.namespace()).at_most(most);
        block_on(async { Informer::<Value>::start(client.clone(), source, typed(), Box::new(drop)) })
    };
    let is_the_informers =
        |verb| move |request: &Request| request.is(verb, "configmaps") && !request.namespace.is_empty();
    for (objects, padding, limit) in [(0, 0, "20 pages"), (200, 0, "500 objects"), (1, 1 << 18, "1 MiB")] {
        let fault = member.proxy().reply(is_the_informers(Verb::List), page(objects, padding));
        let informer = follow();
        let is_cut_off = |it: &CacheStatus| {
            it.unsynced_reason().is_some_and(|it| it.contains(&format!("did not end after {limit}")))
        };
        eventually(|| informer.status(), is_cut_off);
        assert_eq!(informer.entries().len(), 0);
        fault.lift();
    }
    let fault = member.proxy().reply(is_the_informers(Verb::Watch), endless_events);
    let informer = follow();
    fault.wait_for_hits(3);
    assert!(informer.entries().len() <= 2 * most.objects, "{} objects are held", informer.entries().len());
    fault.lift();
    wait_for(|| (informer.status(), informer.entries().len()), (CacheStatus::Synced, member.list("ConfigMap").len()));
}

#[test]
fn an_endless_or_false_list_neither_empties_a_namespace_nor_holds_up_a_command() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&cluster_placement_of("namespace", "{apiVersion: v1, kind: Namespace, name: $ID}", "onDelete: Delete"));
    wait_for_reason(hub, "ClusterPlacement", "namespace", "Ready", "Ready");
    a.apply(&config_map("own", "on"));
    let is_narrow = |request: &Request| request.is(Verb::List, "configmaps") && !request.namespace.is_empty();
    let endless = a.proxy().reply(is_narrow, same_page);

    let members = format!("--members={}:{}", a.kubeconfig(), b.kubeconfig());
    let output = fleet.cli(&["get", "configmaps", &members, "--timeout=1m"]);
    assert_contains(&output.stderr, "continued by itself");

    hub.delete("Namespace", "$ID");
    let status = || copy_status(hub, "Namespace", fleet.id(), "a").to_string();
    eventually(status, |it| it.contains("continued by itself"));
    a.proxy().reply(is_narrow, |_| Reply::of(iter::once("{}")));
    endless.lift();
    eventually(status, |it| it.contains("missing field `items`"));
    assert_eq!((a.deletes(), a.field("Namespace", "$ID", "/status/phase")), (vec![], json!("Active")));
}

#[test]
fn a_member_past_its_memory_budget_is_unknown_and_says_why_until_it_behaves() {
    let fleet = Fleet::builder().flag("--removal-delay=0s").start();
    let [hub, a, b] = fleet.clusters();
    hub.apply(&config_map("web", "calm"));
    hub.apply(&config_map("gone", "calm"));
    hub.apply(&deployment("web", 2, "web:1"));
    hub.apply(&wildcard_placement("all", "replicas: {mode: Divide}, failover: {after: 1s}"));
    hub.wait_for("Placement", "all", "/status/readyCopies", 6);
    hub.patch("MemberCluster", "a", json!({"spec": {"memoryBudget": "8Mi"}}));

    // No one reply is too large, and no list is too long yet. Together they are too much.
    let endless = a.proxy().reply(|request| request.is(Verb::List, "horizontalpodautoscalers"), page(4, 1 << 18));
    eventually(|| (a.proxy().end_watches(Some(410)), endless.hits()), |(_, hits)| *hits > 0);
    let ready = || hub.condition("MemberCluster", "a", "Ready");
    let over = eventually(ready, |ready| ready["reason"] == "OverBudget");
    assert_contains(over["message"].as_str().unwrap(), "memory budget of 8 MiB");

    hub.apply(&config_map("web", "edited"));
    hub.delete("ConfigMap", "gone");
    b.wait_for("ConfigMap", "web", "/data/mode", "edited");
    b.wait_absent("ConfigMap", "gone");
    // It is tried again, and is still too much.
    let hits = endless.hits();
    endless.wait_for_hits(hits + 5);
    assert_eq!((ready(), a.deletes(), b.field("Deployment", "web", "/spec/replicas")), (over, vec![], json!(1)));

    // It could not come back within the same budget unless all its memory had been given back.
    endless.lift();
    a.wait_for("ConfigMap", "web", "/data/mode", "edited");
    a.wait_absent("ConfigMap", "gone");
    hub.wait_for_condition("MemberCluster", "a", "Ready", "True");
}
