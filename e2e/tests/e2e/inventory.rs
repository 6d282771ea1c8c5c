//! The inventory controller, `muster get` and `muster query`.

use std::{fs, path::Path};

use muster_e2e::*;

use crate::manifests::{config_map, deployment, placement_of};

const PASSWORD: &str = "correct-horse-battery";

/// A fleet whose members have the test's namespace, and the path of its inventory.
fn start(kinds: &str) -> (Fleet, String) {
    let fleet = Fleet::builder().build();
    let db = fleet.file("fleet.db", "");
    fleet.members().iter().for_each(Cluster::create_namespace);
    let (file, kinds) = (format!("--inventory-db={db}"), format!("--inventory-kinds={kinds}"));
    fleet.muster.set_flags(&["--controllers=*,inventory", &file, &kinds]);
    fleet.muster.start();
    (fleet, db)
}

/// `muster get` in the test's namespace, from the inventory if there is one and else from the members.
fn get(fleet: &Fleet, db: Option<&str>, words: &str) -> Output {
    let source = match db {
        Some(db) => vec![format!("--inventory-db={db}")],
        None => (fleet.members().iter())
            .map(|it| format!("--members={}", fleet.file(it.name(), &it.kubeconfig_text(it.name()))))
            .collect(),
    };
    let words = ["get"].into_iter().chain(words.split(' ')).chain(source.iter().map(String::as_str));
    fleet.cli(&words.collect::<Vec<_>>())
}

/// The table, with single spaces and without its AGE column.
fn lines(output: Output) -> Vec<String> {
    let age = output.stdout.split_whitespace().position(|heading| heading == "AGE");
    let line = |line: &str| {
        let cells = line.split_whitespace().enumerate().filter(|(index, _)| Some(*index) != age);
        cells.map(|(_, cell)| cell).collect::<Vec<_>>().join(" ")
    };
    output.stdout.lines().map(line).collect()
}

/// Each ConfigMap of the test's as `member/name`, with a `?` if it is stale.
fn settings(fleet: &Fleet, db: &str) -> Vec<String> {
    let sql = "SELECT cluster || '/' || name || iif(stale, '?', '') FROM objects
        WHERE kind = 'ConfigMap' AND namespace = '$ID' AND name != 'kube-root-ca.crt' ORDER BY 1";
    lines(fleet.cli(&["query", sql, "--inventory-db", db])).into_iter().skip(1).collect()
}

#[test]
fn the_inventory_and_the_members_give_the_same_answers_and_no_secrets() {
    let (fleet, db) = start("v1/Secret");
    let [_, a, b] = fleet.clusters();
    let with_password = format!("name: app, env: [{{name: KEY, value: {PASSWORD}}}],");
    let secret = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: key}}\nstringData: {{key: {PASSWORD}}}");
    // Client-side apply repeats each manifest in an annotation.
    for manifest in [deployment("web", 0, "web:1").replace("name: app,", &with_password), secret] {
        a.kubectl(&["apply", "-f", &fleet.file("manifest.yaml", &manifest)]).success();
    }
    b.apply(&deployment("web", 0, "web:2"));
    b.apply(&deployment("worker", 0, "worker:1"));
    b.patch("Deployment", "worker", json!({"metadata": {"labels": {"test": fleet.id()}}}));

    let (head, id) = ("NAME READY UP-TO-DATE AVAILABLE", fleet.id());
    for (words, expected) in [
        ("deploy web -o wide", format!("CLUSTER {head} IMAGES|a web 0/0 0 0 web:1|b web 0/0 0 0 web:2")),
        ("deployments.apps -A -l test=$ID", format!("CLUSTER NAMESPACE {head}|b {id} worker 0/0 0 0")),
        ("Deployment --cluster b -n $ID -l !test", format!("CLUSTER {head}|b web 0/0 0 0")),
        ("ns/$ID", format!("CLUSTER NAME STATUS|a {id} Active|b {id} Active")),
        ("secrets", "CLUSTER NAME|a key".to_owned()),
    ] {
        wait_for(|| lines(get(&fleet, Some(&db), words)).join("|"), expected.clone());
        assert_eq!(lines(get(&fleet, None, words)).join("|"), expected);
    }
    for source in [Some(&*db), None] {
        let web = &get(&fleet, source, "deploy web -o json").json()["items"][0];
        assert_eq!((&web["cluster"], &web["object"]["kind"]), (&json!("a"), &json!("Deployment")));
        assert_eq!(web["object"]["spec"]["template"]["spec"]["containers"][0]["env"], json!([{"name": "KEY"}]));
        let secret = &get(&fleet, source, "secret key -o json").json()["items"][0]["object"];
        assert_eq!((&secret["kind"], &secret["data"]), (&json!("Secret"), &Value::Null));
        assert!(!format!("{web}{secret}").contains(PASSWORD));
        get(&fleet, source, "deploy nothing").fails(1, "found no deploy named nothing in namespace");
        get(&fleet, source, "deploy --cluster z").fails(1, "there is no member z; the members are: a, b");
    }
    let (_, ready) = fleet.muster.http_get("/readyz").unwrap();
    assert!(ready.contains("controller inventory/Secret: running, restarts: 0"), "{ready}");
    assert_eq!(ready.matches("controller inventory/").count(), 12, "{ready}");
    get(&fleet, Some(&db), "jobs").fails(1, "--inventory-kinds");
    get(&fleet, None, "deploymnets").fails(1, "did you mean deployments?");

    let images = "SELECT cluster, image FROM images WHERE namespace = '$ID' AND name = 'web' ORDER BY 1";
    let expected = json!([{"cluster": "a", "image": "web:1"}, {"cluster": "b", "image": "web:2"}]);
    assert_eq!(fleet.cli(&["query", images, "--inventory-db", &db, "-o", "json"]).json(), expected);
    fleet.cli(&["query", "DELETE FROM labels", "--inventory-db", &db]).fails(1, "read-only");

    fleet.muster.kill();
    let stored = [db.clone(), format!("{db}-wal")].map(|file| fs::read(file).unwrap()).concat();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("worker:1") && !stored.contains(PASSWORD));
}

#[test]
fn rows_outlast_an_outage_and_a_crash_and_go_when_their_objects_or_members_do() {
    let (fleet, db) = start("v1/ConfigMap");
    let [_, a, b] = fleet.clusters();
    for (member, name) in [(a, "one"), (a, "two"), (a, "watched"), (b, "one"), (b, "two")] {
        member.apply(&config_map(name, "on"));
    }
    wait_for(|| settings(&fleet, &db), ["a/one", "a/two", "a/watched", "b/one", "b/two"]);
    a.delete("ConfigMap", "watched");

    b.proxy().cut();
    wait_for(|| settings(&fleet, &db), ["a/one", "a/two", "b/one?", "b/two?"]);
    b.delete("ConfigMap", "one");
    let stored = get(&fleet, Some(&db), "cm one");
    assert!(stored.stderr.contains("the inventory of b has been stale for"), "{stored:?}");
    assert_eq!((stored.code, &lines(stored)[..2]), (Some(0), &["CLUSTER NAME STALE".into(), "a one -".into()][..]));
    let asked = get(&fleet, None, "cm one");
    assert!(asked.stderr.contains("1 member did not answer:\n  b: "), "{asked:?}");
    assert_eq!((asked.code, lines(asked)), (Some(1), vec!["CLUSTER NAME".into(), "a one".into()]));
    b.proxy().restore();
    wait_for(|| settings(&fleet, &db), ["a/one", "a/two", "b/two"]);

    fleet.muster.kill();
    assert_eq!(settings(&fleet, &db).len(), 3);
    a.delete("ConfigMap", "two");
    fleet.muster.start();
    wait_for(|| settings(&fleet, &db), ["a/one", "b/two"]);
    assert!(!Path::new(&format!("{db}.aside")).exists());

    assert_eq!(fleet.muster.terminate(), Some(0));
    assert_eq!(settings(&fleet, &db), ["a/one?", "b/two?"]);
    let mut bytes = fs::read(&db).unwrap();
    bytes[100..].fill(7);
    fs::write(&db, &bytes).unwrap();
    get(&fleet, Some(&db), "cm").fails(1, "damaged");
    fleet.muster.start();
    wait_for(|| settings(&fleet, &db), ["a/one", "b/two"]);
    assert!(fs::read(format!("{db}.aside")).unwrap() == bytes);

    fleet.unlist_member("b");
    fleet.hub().delete("MemberCluster", "b");
    wait_for(|| settings(&fleet, &db), ["a/one"]);
}

#[test]
fn a_kind_that_is_refused_or_missing_holds_up_neither_the_others_nor_propagation() {
    let (fleet, db) = start("v1/ConfigMap,nowhere.example/v1/Thing");
    let [hub, a, _] = fleet.clusters();
    let refusal = a.proxy().answer(403, |request| request.resource == "pods");
    fleet.muster.restart();
    hub.apply(&config_map("placed", "on"));
    hub.apply(&placement_of("settings", "{apiVersion: v1, kind: ConfigMap, name: placed}", ""));
    wait_for(|| settings(&fleet, &db), ["a/placed", "b/placed"]);

    let sql = "SELECT cluster, kind, state FROM feeds WHERE state != 'Synced' ORDER BY 1, 2";
    let odd = || lines(fleet.cli(&["query", sql, "--inventory-db", &db]))[1..].join("|");
    wait_for(odd, "a Pod Failing|a Thing NotServed|b Thing NotServed");
    refusal.lift();
    wait_for(odd, "a Thing NotServed|b Thing NotServed");
}

#[test]
fn a_deployment_whose_new_pods_never_start_is_not_healthy() {
    let (fleet, db) = start("v1/ConfigMap");
    let [_, a, _] = fleet.clusters();
    let sql = "SELECT status, healthy FROM objects WHERE kind = 'Deployment' AND namespace = '$ID'";
    let health = || lines(fleet.cli(&["query", sql, "--inventory-db", &db]))[1..].join("|");
    a.apply(&deployment("web", 1, "web:1"));
    wait_for(health, "1/1 ready 1");
    a.apply(&deployment("web", 1, "web:broken"));
    wait_for(health, "1/1 ready, updating 0");
}

#[test]
fn flags_that_cannot_work_are_refused_before_any_cluster_is_asked() {
    let folder = tempfile::tempdir().unwrap();
    for (words, code, message) in [
        ("run --controllers=*,inventory", 2, "needs --inventory-db"),
        ("run --inventory-db=x.db", 2, "--controllers='*,inventory'"),
        ("run --controllers=inventory --inventory-db=x.db", 2, "needs the members controller"),
        ("run --controllers=*,inventory --inventory-db=no/x.db", 1, "folder that exists"),
        ("run --inventory-db=x.db --inventory-kinds=jobs", 2, "batch/v1/Job"),
        ("get pods -l a=b=c", 2, "key=value"),
        ("get pods,", 2, "give kinds"),
        ("get pods -A --inventory-db=x.db", 1, "there is no such file"),
    ] {
        let mut command = muster_command();
        run(command.current_dir(&folder).args(words.split(' ')).arg("--kubeconfig=none")).fails(code, message);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}
