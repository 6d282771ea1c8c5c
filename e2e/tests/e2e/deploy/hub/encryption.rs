//! What the hub's etcd holds of Secret data.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

const KEYS: &str = "$ID-system/muster-hub-encryption";

/// One object of each kind that can hold Secret data. Each has the word in it.
fn holders(name: &str, word: &str) -> String {
    let secret =
        |metadata| format!("{{apiVersion: v1, kind: Secret, metadata: {metadata}, stringData: {{key: {word}}}}}");
    let manifests = format!("{{manifests: [{}]}}", secret("{name: inner, namespace: default}".to_owned()));
    let rules = format!("{{resources: [{{kind: '*'}}], rules: [{{patch: {{stringData: {{key: {word}}}}}}}]}}");
    let kinds =
        [("Bundle", &manifests), ("ClusterBundle", &manifests), ("Override", &rules), ("ClusterOverride", &rules)];
    let own = kinds.map(|(kind, spec)| {
        format!("{{apiVersion: muster.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n---\n")
    });
    // kubectl 1.30 takes a file that starts with a brace for JSON.
    format!("---\n{}{}", own.concat(), secret(format!("{{name: {name}}}, immutable: true")))
}

/// Each value in etcd, by its key.
fn stored(dir: &Path) -> BTreeMap<String, String> {
    let range = json!({"key": BASE64_STANDARD.encode("/registry/"), "range_end": BASE64_STANDARD.encode("/registry0")});
    let (range, mut reply) = (range.to_string(), String::new());
    let mut etcd = UnixStream::connect(dir.join("etcd:0")).unwrap();
    write!(etcd, "POST /v3/kv/range HTTP/1.0\r\nContent-Length: {}\r\n\r\n{range}", range.len()).unwrap();
    etcd.read_to_string(&mut reply).unwrap();
    let reply: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).expect(&reply);
    let decode = |value| String::from_utf8_lossy(&BASE64_STANDARD.decode(text(value)).unwrap()).into_owned();
    items(&reply["kvs"]).iter().map(|entry| (decode(&entry["key"]), decode(&entry["value"]))).collect()
}

#[track_caller]
fn assert_encrypted(dir: &Path, key: &str, objects: usize) {
    let stored = stored(dir);
    let plain: Vec<_> = stored.iter().filter(|(_, value)| value.contains("swordfish")).map(|it| it.0).collect();
    let prefix = format!("k8s:enc:secretbox:v1:{key}:");
    assert_eq!((plain, stored.values().filter(|value| value.starts_with(&prefix)).count()), (vec![], objects));
}

#[test]
fn an_upgrade_encrypts_what_is_stored_and_no_rotation_or_rollback_loses_a_key() {
    let (cluster, ports, files) = (Cluster::shared("b"), Ports::reserve(), Folder::temporary().unwrap());
    let (system, dir) = (create_restricted_namespace(&cluster), files.path());
    let write = |name: &str, contents: &str| files.write(name, contents).unwrap().display().to_string();

    // As under Argo CD, the chart can look nothing up and makes no credentials.
    let rendered = helm(&cluster, "template", &json!({"hub": {"enabled": true}})).success();
    let rendered: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    cluster.apply_json(rendered.iter().find(|it| it["kind"] == "Secret").unwrap());
    let credentials = secret(&cluster, &system, "muster-hub");
    let values =
        |encryption| json!({"hub": {"enabled": true, "existingSecret": "muster-hub", "encryption": encryption}});
    let admin = write("admin.yaml", &ports.rewrite_kubeconfig(&credentials["admin.kubeconfig"]));
    let kubectl = |args: &[&str]| cluster.kubectl(&[&["--kubeconfig", &admin, "-n", "default"], args].concat());
    let create = |yaml: &str| kubectl(&["create", "-f", &write("manifest.yaml", yaml)]).success();
    let restart = |pod: &mut Pod, hub| {
        drop::<[Process; 4]>(hub);
        pod.replace("StatefulSet", "muster-hub");
        start(pod, &ports, &credentials["ca.crt"], dir)
    };

    helm(&cluster, "install", &values(json!({"enabled": false}))).success();
    let mut pod = Pod::admit(&cluster, &system, "StatefulSet", "muster-hub", &ports);
    let hub = start(&pod, &ports, &credentials["ca.crt"], dir);
    create(&run(muster_command().arg("crds")).success());
    kubectl(&["wait", "--for=condition=Established", "crds", "--all"]).success();
    create(&holders("old", "swordfish"));
    let plain = || stored(dir).values().filter(|value| value.contains("swordfish")).count();
    assert_eq!(plain(), 5);

    helm(&cluster, "upgrade", &values(json!({}))).success();
    let hub = restart(&mut pod, hub);
    assert_encrypted(dir, "key-1", 5);
    create(&holders("new", "swordfish-hunter2"));
    let on_disk = |word: &str| run(Command::new("grep").args(["-rqF", word]).arg(pod.volume("data"))).code;
    assert_eq!([on_disk("/registry/secrets/default/new"), on_disk("hunter2")], [Some(0), Some(1)]);
    let first = cluster.field("Secret", KEYS, "/data/key-1");
    assert_eq!(on_disk(text(&first)), Some(1));
    let may = |verb, secret| {
        let account = "--as=system:serviceaccount:$ID-system:muster-hub";
        cluster.kubectl(&["auth", "can-i", verb, secret, "-n", SYSTEM, account]).stdout.starts_with("yes")
    };
    assert_eq!([may("get", "secret/muster-hub"), may("create", "secrets"), may("list", "secrets")], [false; 3]);

    helm(&cluster, "upgrade", &values(json!({"key": 2}))).success();
    let hub = restart(&mut pod, hub);
    assert_encrypted(dir, "key-2", 10);
    let keys = cluster.field("Secret", KEYS, "/data");
    assert_eq!(keys["key-1"], first);

    // The old key may go. A new one is never made in place of one that the data needs.
    cluster.patch("Secret", KEYS, json!({"data": {"key-1": null}}));
    run_keys_container(&pod).success();
    cluster.delete("Secret", KEYS);
    run_keys_container(&pod).fails(1, "encrypted with key-2, and the Secret lacks it");
    assert!(!cluster.has("Secret", KEYS));
    let metadata = json!({"name": "muster-hub-encryption", "namespace": system});
    cluster.apply_json(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": keys}));

    // Back to before any key was made.
    cluster.helm(&["rollback", "muster", "1", "--namespace", SYSTEM]).success();
    let _hub = restart(&mut pod, hub);
    assert_eq!(plain(), 10);
    cluster.helm(&["uninstall", "muster", "--namespace", SYSTEM]).success();
    assert_eq!(cluster.field("Secret", KEYS, "/data"), keys);
}
