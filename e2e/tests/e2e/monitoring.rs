//! What an operator is told: metrics and events, and the files in `deploy/monitoring` that read them.

use std::collections::BTreeSet;

use muster_e2e::*;
use regex::Regex;

use crate::{manifests::*, reports::*};

fn scrape(muster: &Muster) -> String {
    muster.http_get("/metrics").map(|(_, page)| page).unwrap_or_default()
}

/// The value of one series, written as `/metrics` writes it.
pub fn metric(muster: &Muster, series: &str) -> Option<f64> {
    scrape(muster).lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

/// The reason and message of each event that `kubectl describe` shows for this object, sorted.
fn events(hub: &Cluster, kind: &str, name: &str) -> Vec<String> {
    let uid = hub.uid(kind, name);
    let all = if kind == "Placement" { hub.list("Event") } else { hub.list_in("Event", "default") };
    let text = |event: &Value| format!("{}: {}", event["reason"].as_str().unwrap(), event["message"].as_str().unwrap());
    let mut told: Vec<_> = all.iter().filter(|event| event["involvedObject"]["uid"] == uid).map(text).collect();
    told.sort();
    told
}

#[track_caller]
fn wait_for_events(hub: &Cluster, kind: &str, name: &str, starts: &[&str]) -> Vec<String> {
    let matches = |told: &Vec<String>| {
        let is_like = |(told, start): (&String, &&str)| told.starts_with(&start.replace("$ID", hub.namespace()));
        told.len() == starts.len() && told.iter().zip(starts).all(is_like)
    };
    eventually(|| events(hub, kind, name), matches)
}

#[test]
fn metrics_and_events_follow_a_fleet_through_its_troubles() {
    let fleet = Fleet::builder().flag("--removal-limit=1").start();
    let ([hub, a, b], muster) = (fleet.clusters(), &fleet.muster);
    let reaches =
        |series: &str, value: u32| wait_for(|| (series, metric(muster, series)), (series, Some(value.into())));
    let grows = |series: &str| eventually(|| (series, metric(muster, series)), |(_, value)| *value > Some(0.0)).1;

    hub.apply(&config_map("settings", "slow"));
    hub.apply(&deployment("web", 4, "app:1"));
    let kinds = format!("{CONFIG_MAPS}, {DEPLOYMENTS}, {{apiVersion: v1, kind: Secret}}");
    hub.apply(&placement_of("all", &kinds, "replicas: {mode: Divide}, failover: {after: 1s}"));
    wait_ready(hub, "all");
    reaches("muster_copies{state=\"Ready\"}", 4);
    assert_eq!(hub.writes_to("events"), []);
    let timed = metric(muster, "muster_propagation_latency_seconds_count").unwrap() as u32;
    let slow = b.proxy().delay(seconds(1), Request::is_write);
    hub.apply(&config_map("settings", "fast"));
    reaches("muster_propagation_latency_seconds_count", timed + 2);
    assert!(metric(muster, "muster_propagation_latency_seconds_sum") >= Some(1.0));
    slow.lift();
    grows("muster_member_requests_total{member=\"a\",verb=\"write\"}");
    grows("muster_host_requests_total{verb=\"write\"}");
    grows("muster_tasks");

    // The member refuses a Secret, and has a ConfigMap of its own.
    a.proxy().answer(403, |request| request.is(Verb::Patch, "secrets"));
    a.apply(&config_map("taken", "theirs"));
    hub.apply(&config_map("taken", "ours"));
    hub.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {word: 'injected fault'}}");
    let mut on_placement = vec!["CopyConflict: ConfigMap $ID/taken in a: ", "CopyFailed: Secret $ID/key in a: cannot"];
    let told = wait_for_events(hub, "Placement", "all", &on_placement);
    assert!(!told[1].contains("injected fault"), "the refusal quotes the Secret: {told:?}");
    reaches("muster_copies{state=\"Failed\"}", 1);
    reaches("muster_copies{state=\"Conflict\"}", 1);
    grows("muster_member_request_errors_total{member=\"a\",cause=\"denied\"}");
    reaches("muster_member_request_errors_total{member=\"b\",cause=\"denied\"}", 0);
    grows("muster_backoff_entries");

    b.proxy().cut();
    reaches("muster_member_ready{member=\"b\"}", 0);
    on_placement.push("FailedOver: Deployment $ID/web fails over from b");
    on_placement.push("ReplicasMoved: Deployment $ID/web: replicas move from b (2 to 0) to a (2 to 4)");
    wait_for_events(hub, "Placement", "all", &on_placement);
    grows("muster_member_request_errors_total{member=\"b\",cause=\"unanswered\"}");
    b.proxy().restore();
    reaches("muster_member_ready{member=\"b\"}", 1);
    let mut on_member = vec!["MemberNotReady: Unreachable: ", "MemberReady: "];
    wait_for_events(hub, "MemberCluster", "b", &on_member);

    hub.delete("ConfigMap", "settings");
    hub.delete("Deployment", "web");
    reaches("muster_held_removals{member=\"b\"}", 2);
    on_member.push("RemovalsHeld: 2 held until `muster approve --removals b`");
    wait_for_events(hub, "MemberCluster", "b", &on_member);
    wait_for_events(hub, "MemberCluster", "a", &["RemovalsHeld: "]);

    // A new process finds the same troubles, and tells of none again.
    let written = hub.writes_to("events").len();
    muster.restart();
    reaches("muster_copies{state=\"Failed\"}", 1);
    reaches("muster_held_removals{member=\"b\"}", 2);
    stays(seconds(3), || hub.writes_to("events").len(), written);
    wait_for_events(hub, "Placement", "all", &on_placement);

    let page = scrape(muster);
    assert!(page.ends_with("# EOF\n") && page.contains("member=\"b\"") && !page.contains(fleet.id()), "{page}");
    fleet.unlist_member("b");
    hub.kubectl(&["delete", "membercluster", "b", "--ignore-not-found"]).success();
    eventually(|| scrape(muster), |page| page.contains("member=\"a\"") && !page.contains("member=\"b\""));
}

#[test]
fn the_alerts_the_dashboard_and_the_docs_name_only_what_is_exposed() {
    let fleet = Fleet::builder().members(1).start();
    let (hub, muster) = (fleet.hub(), &fleet.muster);
    hub.apply(&config_map("settings", "on"));
    hub.apply(&placement_of("all", CONFIG_MAPS, "rollout: {}"));
    wait_for(|| metric(muster, "muster_rollouts{phase=\"Complete\"}"), Some(1.0));
    eventually(|| events(hub, "Placement", "all"), |told| told.iter().any(|it| it.starts_with("RolloutComplete: ")));

    let page = scrape(muster);
    let found = |pattern: &str, text: &str| -> BTreeSet<String> {
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
    };
    let alerts = include_str!("../../../deploy/monitoring/alerts.yaml");
    let dashboard: Value = serde_json::from_str(include_str!("../../../deploy/monitoring/grafana.json")).unwrap();
    let dashboard = dashboard.to_string().replace("\\\"", "\"");
    let operations = include_str!("../../../docs/operations.md");
    let troubleshooting = include_str!("../../../docs/troubleshooting.md");

    let families = found(r"# TYPE ([a-z_]+) ", &page);
    let exposed = &found(r"(?m)^([a-z_]+)[ {]", &page) | &families;
    // The values of these labels are fixed words, so a selector with any other matches nothing.
    let selectors = r#"[{,] ?((?:state|phase|cause|verb|queue|outcome)="[^"]*")"#;
    for text in [alerts, &dashboard, operations, troubleshooting] {
        let named = found(r"\b(muster_[a-z_]+)", text);
        assert!(!named.is_empty());
        assert_eq!(&named - &exposed, BTreeSet::new());
        assert_eq!(&found(selectors, text) - &found(selectors, &page), BTreeSet::new());
    }
    assert_eq!(&families - &found(r"(?m)^\| `(muster_[a-z_]+?)(?:_total)?`", operations), BTreeSet::new());
    assert_eq!(found(r"- alert: ([A-Za-z]+)", alerts), found(r"(?m)^\| `(Muster[A-Za-z]+)`", troubleshooting));
}

#[test]
fn a_debug_log_says_what_triggered_each_reconcile_and_what_it_decided() {
    let fleet = Fleet::builder().members(1).flag("--log-level=debug").flag("--log-format=json").start();
    let [hub, a] = fleet.clusters();
    hub.apply(&crate::manifests::config_map("settings", "slow"));
    hub.apply(
        "{apiVersion: muster.dev/v1alpha1, kind: Placement, metadata: {name: all}, spec: {resources: [{kind: '*'}]}}",
    );
    a.wait_present("ConfigMap", "settings");
    fleet.settle();
    hub.apply(&crate::manifests::config_map("settings", "fast"));
    let spans = || {
        let entries = fleet.muster.logs();
        let entries = entries.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.filter(|entry| entry["message"] == "reconciled").map(|entry| entry["span"].clone()).collect::<Vec<_>>()
    };
    for (controller, trigger, decision) in [("sync", "TemplateEdited", "to update"), ("status", "Planned", "Written")] {
        let has = |span: &Value, field: &str, words: &str| span[field].as_str().is_some_and(|it| it.contains(words));
        eventually(spans, |spans| {
            let own = spans.iter().filter(|it| it["controller"] == controller && has(it, "key", "/settings"));
            own.into_iter().any(|span| span["trigger"] == trigger && has(span, "decision", decision))
        });
    }
}
