//! The dashboard, in a real browser.

mod failures;

use muster_e2e::*;
use muster_sandbox::{Port, Process};

use crate::{manifests::*, reports::*};

const ARROW_DOWN: &str = "\u{e015}";
const ESCAPE: &str = "\u{e00c}";
const MARKUP: &str = "<img src=x onerror=document.title=1>";

/// The token in the link that `muster dashboard` wrote to this file.
pub fn printed_token(log: &str) -> String {
    let read = || Some(std::fs::read_to_string(log).ok()?.split_once("/?token=")?.1.split_once(' ')?.0.to_owned());
    eventually(read, Option::is_some).unwrap()
}

/// Starts the dashboard on the hub, through its proxy. Returns it with its address and its token.
fn serve(fleet: &Fleet, flags: &[&str]) -> ((Process, Port), String, String) {
    let (port, log, mut command) = (Port::reserve().unwrap(), fleet.file("dashboard.log", ""), muster_command());
    command.args(["dashboard", &format!("--listen={}", port.address()), &format!("--federation={}", fleet.id())]);
    command.args(["--kubeconfig", &fleet.hub().kubeconfig()]).args(flags);
    command.args(fleet.members().iter().map(|member| format!("--members={}", member.kubeconfig())));
    let process = Process::spawn("muster dashboard", &mut command, log.as_ref()).unwrap();
    let url = format!("http://{}/", port.address());
    ((process, port), url, printed_token(&log))
}

/// Fails unless there are such elements, and each lies within the screen's width.
#[track_caller]
fn assert_in_sight(browser: &Browser, selector: &str) {
    let is_seen = "it => { const box = it.getBoundingClientRect(); \
        return box.width > 0 && box.left >= 0 && box.right <= document.documentElement.clientWidth }";
    let seen = browser.read(&format!("[...new Set([...document.querySelectorAll({selector:?})].map({is_seen}))]"));
    assert_eq!(seen, json!([true]), "{selector}");
}

#[test]
fn the_page_follows_the_fleet_by_keyboard_and_keeps_text_as_text() {
    let fleet = Fleet::builder().members(2).flag("--controllers=*,inventory").build();
    let [hub, _, b] = fleet.clusters();
    let inventory = format!("--inventory-db={}", fleet.file("placeholder", "").replace("placeholder", "inventory.db"));
    fleet.muster.set_flags(&[&inventory, "--removal-limit=1"]);
    fleet.muster.start();
    for yaml in [
        deployment("web", 4, "$ID/web:1"),
        job("migrate-the-database-of-orders").replace("image: task", "image: '$ID/web:10'"),
        config_map("settings", "on"),
        config_map("old-1", "on"),
        config_map("old-2", "on"),
    ] {
        hub.apply(&yaml);
    }
    hub.apply(&placement_of("jobs", "{apiVersion: batch/v1, kind: Job}", "priority: 1"));
    hub.apply(&config_map("staged", "on"));
    let staged = "priority: 1, rollout: {stages: [{name: prod, approval: true}]}";
    hub.apply(&placement_of("careful", "{apiVersion: v1, kind: ConfigMap, name: staged}", staged));
    // Last, or it could place `staged` first, and leave nothing to roll out.
    hub.apply(&wildcard_placement("all", "replicas: {mode: Divide}"));
    wait_ready(hub, "all");

    let (_dashboard, url, token) = serve(&fleet, &[&inventory]);
    let status = |method, path: &str, headers: &[(&str, &str)]| {
        http(method, &format!("{url}{path}"), headers, "").map(|it| it.0)
    };
    let bearer = ("authorization", &*format!("Bearer {token}"));
    assert_eq!([status("GET", &format!("?token={token}"), &[]), status("GET", "api/fleet", &[bearer])], [Some(200); 2]);
    for path in ["", "api/fleet", "api/object", "api/explain", "api/inventory"] {
        assert_eq!(status("GET", path, &[]), Some(401), "{path}");
        for wrong in ["", &token[1..], &token.to_lowercase()] {
            assert_eq!(status("GET", &format!("{path}?token={wrong}"), &[]), Some(401), "{path}");
            assert_eq!(status("GET", path, &[("authorization", &format!("Bearer {wrong}"))]), Some(401), "{path}");
        }
    }
    assert_eq!(status("GET", "api/fleet", &[bearer, ("host", "rebound.example.com")]), Some(403));
    assert_eq!(status("GET", "api/fleet", &[bearer, ("sec-fetch-site", "cross-site")]), Some(403));
    assert_eq!(status("POST", "api/fleet", &[bearer]), Some(405));
    fleet.cli(&["dashboard", "--listen=192.0.2.1:8001"]).fails(2, "loopback");

    let browser = Browser::start();
    browser.open(&url);
    browser.wait_for_text("#view", "open the link that `muster dashboard` printed");
    browser.open(&format!("{url}?token={token}"));
    browser.wait_for_text(".totals", "2/2members ready");
    assert_eq!((browser.read("location.href"), browser.cookies()), (json!(url), json!([])));
    browser.reload();
    browser.wait_for_text(".totals", "2/2members ready");
    browser.new_tab();
    browser.open(&url);
    browser.wait_for_text(".totals", "2/2members ready");
    browser.wait_for_text(".grid", "✓ 2/2✓ 2/2");
    browser.wait_for_text(".card", "stage prod waits for `muster approve`");
    let approve = format!("muster approve placement/careful -n {} --revision 1 --kubeconfig /", fleet.id());
    browser.wait_for_text(".command", &approve);

    hub.delete("ConfigMap", "old-1");
    hub.delete("ConfigMap", "old-2");
    browser.wait_for_text(".card", "muster approve --removals a");
    b.apply(&config_map("taken", "own"));
    b.kubectl(&["patch", "configmap", "taken", &format!("--field-manager={MARKUP}"), "-p", r#"{"data":{"a":"b"}}"#])
        .success();
    hub.apply(&config_map("taken", "fleet"));
    browser.wait_for_text(".grid tbody tr:nth-child(-n+3)", MARKUP);
    assert_eq!(browser.read("[document.title, document.images.length]"), json!(["muster", 0]));
    browser.screenshot("fleet.png");

    browser.press("/deployment");
    wait_for(
        || browser.read("[location.hash, document.querySelectorAll('a.object').length]"),
        json!(["#/?q=deployment", 1]),
    );
    browser.press(&format!("{ARROW_DOWN}\n"));
    browser.wait_for_text(".list", "governs it");
    hub.kubectl(&["scale", "deployment/web", "--replicas=6"]).success();
    browser.wait_for_text(".split", "3/3\n3/3");
    let background = || browser.read("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.read("document.getElementById('theme').click()");
    assert_ne!(background(), light);
    browser.screenshot("object.png");

    browser.press(&ESCAPE.repeat(2));
    browser.wait_for_text(".grid", "✓ 3/3✓ 3/3");
    assert_eq!(browser.read("[location.hash, search.value]"), json!(["#/?q=deployment", "deployment"]));
    browser.read("getSelection().selectAllChildren(document.querySelector('a.object'))");
    hub.kubectl(&["scale", "deployment/web", "--replicas=2"]).success();
    browser.wait_for_text(".grid", "✓ 1/1✓ 1/1");
    assert_contains(browser.read("getSelection().toString()").as_str().unwrap(), "/web");

    let search = |words: &str, cells: &str, expected: Value| {
        browser.open(&format!("{url}#/inventory?q={}/web{words}", fleet.id()));
        let found = format!("[...document.querySelectorAll('tbody td:{cells}')].map(it => it.textContent)");
        wait_for(|| browser.read(&found), expected);
    };
    search("+deployment", "first-child", json!(["a", "b"]));
    browser.screenshot("inventory.png");
    search("+deployment+member:b", "first-child", json!(["b"]));
    search("+pod+member:a", "last-child", json!(["10", "1"].map(|tag| format!("{}/web:{tag}", fleet.id()))));
    browser.set_width(390);
    browser.screenshot("inventory-narrow.png");
    assert_in_sight(&browser, "tbody .pill");
    let spills = "[...document.querySelectorAll('td:not(:empty)')].some(it => it.scrollWidth > it.clientWidth || it.offsetWidth < 10)";
    assert_eq!(browser.read(spills), false, "a cell runs into the next");
    let narrowest = "Math.min(...[...document.querySelectorAll('td:nth-child(3)')].map(it => it.offsetWidth))";
    assert!(browser.read(narrowest).as_u64() > Some(150), "the pods' names are squeezed");
    search(":1+pod+member:a", "last-child", json!([format!("{}/web:1", fleet.id())]));
}
