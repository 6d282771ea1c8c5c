//! `muster bundle` against kubectl's reading of the same files, and against what an API server stores.

use kube::CustomResourceExt;
use muster_api::Bundle;
use muster_e2e::*;
use serde_json::{Value, json};

/// A fleet whose hub serves Bundles, in a group of the test's own.
fn fleet() -> Fleet {
    let fleet = Fleet::builder().members(0).build();
    let definition = serde_json::to_string(&Bundle::crd()).unwrap().replace("muster.dev", "$ID.example.com");
    fleet.hub().apply_json(&serde_json::from_str(&definition).unwrap());
    fleet.hub().wait_for_condition("CustomResourceDefinition", "bundles.$ID.example.com", "Established", "True");
    fleet
}

/// Applies what the command printed, and returns the manifests that the hub then holds.
fn apply(fleet: &Fleet, printed: Output, flags: &[&str]) -> Value {
    let file = fleet.file("bundle.yaml", "");
    std::fs::write(&file, printed.success().replacen("muster.dev", &format!("{}.example.com", fleet.id()), 1)).unwrap();
    fleet.hub().kubectl(&[&["apply", "-o=json", "-f", &file], flags].concat()).json()["spec"]["manifests"].take()
}

const ODD: &str = r#"
apiVersion: example.com/v1
kind: Thing
metadata: {name: odd}
spec:
  plain: [yes, No, y, ON, yEs, ~, Null, 0644, 0o17, 0X1f, -0b11, 089, 1_000, +1, 2.0, 1e3, .5, 1., 1.10, 1e999, 1:30,
    2024-01-02, 2024-01-02T03:04:05Z, 1.2.3, 0x, +inf, =, 500m, 9007199254740993, -0, 0_7, _1, 1__0]
  quoted: ["yes", "y", "N", "0644", "0o17", "0X1f", "089", "1_000", "1e3", "1.", ".5", "~", "", " a", "<<", "1:30", "- a"]
  tagged: [!!str 1, !!int "7", !!float 1, !!binary aGk=, !own 1]
  keys: {on: 1, 80: 2, 010: 3, "no": 4, twice: 5, twice: 6}
  base: &base {p: 1, q: 1}
  more: &more {q: 2, r: 2}
  merged: {p: 0, <<: [*base, *more], r: 3}
  closed: [
    a
  ]
  escapes: "\t\x41\u00e9\U0001F600\N \e"
  wrapped: "one
  two"
  folded: >-
    one
    two

      three
  kept: |+
    --- one

  last: |
    no line break"#;

#[test]
fn kubectl_finds_in_the_bundle_what_it_would_have_found_in_the_file() {
    let fleet = fleet();
    // The second has characters that only JSON carries safely.
    for (name, text) in [("odd.yaml", ODD.to_owned()), ("odder.yaml", ODD.replace("\\N", "\\L\\u202e"))] {
        let file = fleet.file(name, "");
        std::fs::write(&file, text).unwrap();
        let by_kubectl = fleet.hub().kubectl(&["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f", &file]);
        assert_eq!(apply(&fleet, fleet.cli(&["bundle", "-f", &file]), &[]), json!([by_kubectl.json()]));
    }
}

#[test]
fn the_largest_bundle_that_is_printed_can_be_stored_in_the_way_that_it_advises() {
    let fleet = fleet();
    // JSON from Go takes six bytes for each `<`.
    let bundle = |name: &str, kib: usize| {
        let data = json!({"page": "<xx".repeat(kib * 128 - 32)});
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "page"}, "data": data});
        (fleet.cli(&["bundle", "--name", name, "-f", &fleet.file("page.json", &settings.to_string())]), settings)
    };
    let (small, settings) = bundle("small", 255);
    assert_eq!(small.stderr, "");
    assert!(apply(&fleet, small, &[]) == json!([settings]));
    assert!(bundle("medium", 256).0.stderr.contains("--server-side"));
    let (large, settings) = bundle("large", 1500);
    assert!(apply(&fleet, large, &["--server-side"]) == json!([settings]));
    bundle("too-large", 1501).0.fails(1, "split the manifests over several Bundles. The largest: ConfigMap page");
}

#[test]
fn a_rendered_chart_is_bundled_without_its_test() {
    let fleet = fleet();
    let chart = fleet.file("charts/none", "").replace("charts/none", "charts/shop");
    fleet.hub().helm(&["create", &chart]).success();
    let rendered = fleet.file("rendered.yaml", &fleet.hub().helm(&["template", "shop", &chart]).success());
    let printed = fleet.cli(&["bundle", "-f", &rendered]);
    assert!(printed.stderr.contains("Pod shop-test-connection: left out"), "{printed:?}");
    let held = apply(&fleet, printed, &[]);
    let kinds: Vec<_> = held.as_array().unwrap().iter().map(|manifest| &manifest["kind"]).collect();
    assert_eq!(kinds, ["ServiceAccount", "Service", "Deployment"]);
    fleet.cli(&["bundle", "-f", "-"]).fails(1, "standard input holds no objects");
}
