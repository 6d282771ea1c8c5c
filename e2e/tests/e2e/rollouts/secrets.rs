//! An undo says what it changes, and sends out no old password unasked.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

#[test]
fn an_undo_past_a_rotation_needs_a_choice_and_kept_secrets_survive_a_restart_and_a_rollback() {
    let fleet = Fleet::start();
    let [hub, a, b] = fleet.clusters();
    let secret = |name: &str, password: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{password: {password}}}}}")
    };
    let release = |image: &str, password: &str| {
        let rules = format!("[{{clusters: {{names: [b]}}, patch: {{stringData: {{password: {password}}}}}}}]");
        let spec = format!("{{resources: [{{apiVersion: v1, kind: Secret, name: patched}}], rules: {rules}}}");
        hub.apply(&format!("{{apiVersion: muster.dev/v1alpha1, kind: Override, metadata: {{name: b}}, spec: {spec}}}"));
        hub.apply(&bundle("packed", &[&secret("bundled", password)]));
        hub.apply(&secret("plain", password));
        hub.apply(&deployment("web", 1, image));
    };
    let running = || {
        let secrets = [(a, "plain"), (a, "bundled"), (b, "plain"), (b, "patched")];
        let passwords = secrets.map(|(member, name)| member.field("Secret", name, "/data/password"));
        ([a, b].map(|member| member.field("Deployment", "web", IMAGE)), passwords)
    };
    let state = |image: &str, password: &str| {
        ([image; 2].map(Value::from), [password; 4].map(|it| Value::from(BASE64_STANDARD.encode(it))))
    };
    let words = |text: &str| text.replace(hub.namespace(), "ns").split_whitespace().collect::<Vec<_>>().join(" ");

    hub.apply(&secret("patched", "common"));
    release("web:1", "swordfish");
    hub.apply(&staged(CANARY, "onFailure: Rollback"));
    wait_for_phase(hub, 1, "Complete");
    fleet.muster.kill();
    release("web:2", "hunter2");
    fleet.muster.start();
    wait_for_phase(hub, 2, "Complete");

    let before = hub.list("PlacementRollout");
    let listed = rollout(&fleet, &["undo", "--dry-run", "--secrets=restore"]).success();
    assert_eq!(
        words(&listed),
        "OBJECT CHANGE MEMBERS Secret ns/bundled changed all Secret ns/patched changed b Secret ns/plain changed all \
         Deployment ns/web changed all Every member would go back to revision 1."
    );
    assert_contains(&rollout(&fleet, &["undo", "--dry-run"]).success(), "would be refused");
    rollout(&fleet, &["undo"]).fails(1, "and 2 more have changed since revision 1; pass `--secrets keep`");
    rollout(&fleet, &["undo", "--to-revision=1"]).fails(1, "--secrets restore");
    rollout(&fleet, &["undo", "--muster-namespace=elsewhere"]).fails(1, "cannot be told whether a Secret has changed");
    assert_eq!(hub.list("PlacementRollout"), before);

    fleet.settle();
    fleet.forget_writes();
    assert_contains(&words(&rollout(&fleet, &["undo", "--secrets=keep"]).success()), "Secret ns/patched kept b");
    wait_for(running, state("web:1", "hunter2"));
    fleet.muster.restart();
    hub.apply(&deployment("web", 1, "web:broken"));
    a.wait_for("Deployment", "web", IMAGE, "web:broken");
    hub.apply(&staged(CANARY, "onFailure: Rollback, timeout: 1s"));
    assert_contains(&wait_for_phase(hub, 3, "RolledBack"), "revision 1, with the Secrets that were kept");
    wait_for(running, state("web:1", "hunter2"));
    assert_eq!([a, b].map(|member| member.writes_to("secrets")), [[], []]);

    rollout(&fleet, &["undo", "--to-revision=1", "--secrets=restore"]).success();
    wait_for(running, state("web:1", "swordfish"));
}
