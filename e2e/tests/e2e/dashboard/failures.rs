//! What the pages say when things go wrong.

use super::*;

const LONG: &str = "checkout-service-of-the-shop-in-all-of-europe";

#[test]
fn every_page_tells_of_a_failing_canary_a_broken_placement_a_stopped_muster_and_a_lost_host() {
    let fleet = Fleet::start();
    let hub = fleet.hub();
    let staged = |timeout| {
        let rollout = format!("rollout: {{stages: [{{name: canary, clusters: {{names: [b]}}}}], timeout: {timeout}}}");
        placement_of("app", DEPLOYMENTS, &rollout)
    };
    hub.apply(&deployment(LONG, 1, "web:1"));
    hub.apply(&staged("5m"));
    (0..50).for_each(|index| drop(hub.apply(&config_map(&format!("settings-{index}"), "on"))));
    hub.apply(&placement_of("settings", CONFIG_MAPS, "clusters: {names: [a]}"));
    hub.apply(&placement_of("typo", "{apiVersion: apps/v1, kind: Deploymnet}", ""));
    let ((_dashboard, url, token), browser) = (serve(&fleet, &[]), Browser::start());
    browser.open(&format!("{url}?token={token}"));
    browser.wait_for_text(".totals", "51/51objects ready1in trouble0rollouts");
    browser.wait_for_text(".card.alarm", "Deploymnet");
    browser.wait_for_text("#live", "Live");

    hub.apply(&deployment(LONG, 1, "web:broken"));
    browser.set_width(390);
    let turn_page = || browser.read("(scrollTo(0, 99999), document.querySelector('.note a').click())");
    turn_page();
    browser.wait_for_text(".note", "51–51 of 51");
    turn_page();
    browser.wait_for_text(".note", "1–50 of 51");
    assert_eq!(browser.read("scrollY"), 0);

    browser.open(&format!("{url}#/?q=state:failed"));
    browser.wait_for_text(".why", "Failingb: ");
    browser.wait_for_text(".why", "ImagePullBackOff (container app, image web:broken)");
    browser.read("document.querySelector('a.object').click()");
    browser.wait_for_text("h1", "Failing");
    hub.apply(&staged("1s"));
    browser.wait_for_text("h1", "Halted");
    browser.wait_for_text(".verdict", "failed in stage canary: b was not ready");
    let object = browser.read("location.href");

    assert_in_sight(&browser, ".pill");
    browser.screenshot("object-narrow.png");
    browser.press(ESCAPE);
    browser.wait_for_text(".why", "Halted");
    browser.wait_for_text(".command", "muster rollout undo placement/app -n ");
    assert_in_sight(&browser, ".pill, .copy span, .command");
    browser.read("scrollTo(0, 9999)");
    browser.screenshot("fleet-narrow.png");

    let assert_stale = |why| {
        for page in [&url, &format!("{url}#/inventory"), object.as_str().unwrap()] {
            browser.open(page);
            browser.wait_for_text("#stale:not([hidden])", why);
            browser.wait_for_text("#stale", "This data is ");
            let looks = browser.read("[live.textContent, getComputedStyle(view).filter]");
            assert_eq!(looks, json!(["Out of date", "grayscale(1)"]));
        }
    };
    browser.set_width(1440);
    browser.open(&format!("{url}#/inventory"));
    browser.wait_for_text("#live", "Live");
    assert_eq!(fleet.muster.terminate(), Some(0));
    browser.wait_for_text("#stale", "muster is not running");
    assert_stale("muster is not running");
    browser.wait_for_text("h1", "Halted");
    browser.screenshot("stale.png");

    hub.proxy().answer(403, |request| request.resource == "leases");
    browser.wait_for_text("#live", "Cannot tell if muster is running");
    assert_eq!(browser.read("stale.hidden"), true);
    hub.proxy().cut();
    assert_stale("The host does not answer");
}
