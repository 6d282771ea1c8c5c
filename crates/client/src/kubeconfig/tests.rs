use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::*};
use secrecy::ExposeSecret;
use tempfile::{TempDir, tempdir};

use super::*;

/// Its cluster and user have the names that kubeadm gives to all of them.
fn kubeconfig(context: &str, cluster: &str, user: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: '{context}'\n\
         contexts:\n- name: '{context}'\n  context: {{cluster: kubernetes, user: admin}}\n\
         clusters:\n- name: kubernetes\n  cluster: {{{cluster}}}\n\
         users:\n- name: admin\n  user: {{{user}}}\n"
    )
}

fn plain(context: &str, host: &str) -> String {
    kubeconfig(context, &format!("server: 'https://{host}'"), "token: hunter2")
}

fn write(folder: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    path
}

fn list(paths: &[&Path]) -> OsString {
    std::env::join_paths(paths).unwrap()
}

fn servers(found: &MemberFiles) -> Vec<String> {
    let server = |member: &FileMember| member.credentials.as_ref().map_or("broken".into(), Credentials::server);
    found.members.iter().map(|member| format!("{} {}", member.name, server(member))).collect()
}

fn certificate_and_key() -> (String, String) {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.not_after = rcgen::date_time_ymd(2040, 1, 1);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

fn with_files(folder: &TempDir) -> PathBuf {
    let (certificate, key) = certificate_and_key();
    write(folder, "ca.crt", certificate_and_key().0);
    write(folder, "me.crt", certificate);
    write(folder, "me.key", key);
    write(folder, "token", "hunter2\n");
    let user = "client-certificate: me.crt, client-key: ./me.key, tokenFile: token";
    write(folder, "config", kubeconfig("eu", "server: 'https://eu', certificate-authority: ca.crt", user))
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = plain("eu", "eu");
    let expected = from_secret(clean.as_bytes(), &[]).unwrap();
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (way, bytes) in [
        ("BOM", format!("\u{feff}{clean}").into_bytes()),
        ("CRLF", clean.replace('\n', "\r\n").into_bytes()),
        ("comments", format!("# mine\n{}", clean.replace('\n', " # note\n")).into_bytes()),
        ("empty documents", format!("---\n# none\n---\n{clean}---\n---\n").into_bytes()),
        ("newline in the token", clean.replace("hunter2", "\"hunter2\\n\"").into_bytes()),
        ("unset fields", clean.replace("token:", "exec: null, client-key: '', token:").into_bytes()),
        ("JSON", expected.inline_kubeconfig().replace("  ", "\t").into_bytes()),
        ("UTF-16", utf16),
    ] {
        let read = from_secret(&bytes, &[]).unwrap_or_else(|error| panic!("{way}: {error}"));
        assert_eq!(read.fingerprint(), expected.fingerprint(), "{way}");
    }
}

#[test]
fn a_file_is_read_as_leniently_as_kubectl_reads_it() {
    let read = |cluster, user| from_file(&write(&tempdir().unwrap(), "a", kubeconfig("no", cluster, user)), None);
    let strict = read("server: eu, insecure-skip-tls-verify: true", "exec: {command: a}").unwrap();
    let lenient =
        read("server: eu, insecure-skip-tls-verify: Yes, x: 1", "exec: {command: a, x: 1}, x: 1, extensions: 1");
    assert_eq!(lenient.unwrap().inline_kubeconfig(), strict.inline_kubeconfig());
}

#[test]
fn a_byte_that_is_not_utf8_is_refused_with_its_line() {
    let error = from_secret(b"kind: Config\n# caf\xe9\n", &[]).unwrap_err();
    assert!(error.to_string().contains("line 2: this is not UTF-8 text"), "{error}");
}

#[test]
fn an_error_gives_the_file_and_the_cause_and_quotes_no_content() {
    let folder = tempdir().unwrap();
    let clean = plain("eu", "eu");
    for (text, cause) in [
        (clean.replace("hunter2}", "hunter2: x: y}"), "line 12: this is not valid YAML"),
        (clean.replace("hunter2", "[hunter2]"), "line 11: in this entry, `token` must be text"),
        (
            clean.replace("token: hunter2", "as-user-extra: {hunter2: 1}"),
            "`as-user-extra` must be as kubectl writes it",
        ),
        (clean.replace("token: hunter2", "exec: {env: [{hunter2: 1}]}"), "`env` must be as kubectl writes it"),
        (clean.replace("server:", "disable-compression: hunter2, server:"), "`disable-compression` must be true or"),
        (clean.replace("cluster: kubernetes, ", ""), "line 5: in this entry, `cluster` must be given"),
        (clean.replace("hunter2", "hunter2 hunter2"), "`token` must hold one word"),
        (clean.replace("https://", "https://me:hunter2@"), "`server` must be a URL"),
        (clean.replace("https://eu", "https://eu:99999"), "`server` must be a URL"),
        (clean.replace("token", "client-certificate-data"), "`client-certificate-data` is not base64"),
        (clean.replace("token: hunter2", "client-key: gone.key"), "gone.key, which cannot be read: no such file"),
        (clean.replace("user: admin", "user: other"), "its user \"other\" is not defined"),
        (
            clean.replace("user: admin", "user: 'admin '"),
            "\"admin \" is not defined; the users with a name are: \"admin\"",
        ),
        (format!("```yaml\n{clean}```\n"), "line 1: this is not valid YAML"),
        (clean.replace("apiVersion: ", "apiVersion:\u{a0}"), "line 1: this is not a kubeconfig"),
        (clean.replace("current-context: 'eu'", "current-context: us"), "no such context; choose one of \"eu\""),
        (clean.repeat(2), "line 13: a key appears twice"),
        ("hunter2".into(), "line 1: this is not a kubeconfig"),
        ("kind: Secret\ndata: {a: hunter2}".into(), "has no contexts"),
        (String::new(), "has no contexts"),
        (format!("users: {}{}", "[".repeat(100), "]".repeat(100)), "nests deeper than 32"),
        (format!("users: {}", "[".repeat(100_000)), "nests deeper than 32"),
        ("#".repeat(document::MAX_KUBECONFIG + 1), "larger than the limit of 8 MiB"),
    ] {
        let error = from_file(&write(&folder, "mine.yaml", text), None).unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains("mine.yaml") && shown.contains(cause) && !shown.contains("hunter2"), "{cause}: {shown}");
    }
}

#[test]
fn files_that_use_the_same_cluster_name_keep_their_own_servers() {
    let folder = tempdir().unwrap();
    let a = write(&folder, "a", plain("admin@a", "a"));
    let b = write(&folder, "b", format!("{}---\n{}", plain("b", "b"), plain("c", "c")));
    let borrower = write(&folder, "d", "contexts: [{name: d, context: {cluster: kubernetes}}]");
    let found = read_members(&[list(&[&a, &b, &borrower])]);
    assert_eq!(servers(&found), ["admin-a https://a", "b https://b", "c https://c", "d https://a"]);
    assert_eq!(found.problems, []);
    assert_eq!(from_file(&b, Some("c")).unwrap().server(), "https://c");
}

#[test]
fn one_broken_file_or_context_hides_no_other() {
    let folder = tempdir().unwrap();
    write(&folder, "a", "contexts: [");
    let others = "contexts:\n- {name: lost, context: {cluster: gone}}\n- {name: odd, context: 3}\n- {context: {}}\n";
    write(&folder, "b", plain("good", "good").replace("contexts:\n", others));
    let found = read_members(&[folder.path().join("missing").into(), folder.path().into()]);
    assert_eq!(servers(&found), ["lost broken", "odd broken", "good https://good"]);
    let faults: Vec<_> = found.problems.iter().map(|problem| &problem.fault).collect();
    assert!(
        matches!(faults[..], [Fault::Unreadable(_), Fault::Syntax { .. }, Fault::Shape { line: 7, .. }]),
        "{faults:?}"
    );
}

#[test]
fn a_name_defined_twice_in_a_file_is_not_guessed_at() {
    let text = plain("eu", "a").replace("clusters:\n", "clusters:\n- {name: kubernetes, cluster: {server: b}}\n");
    assert!(matches!(from_secret(text.as_bytes(), &[]).unwrap_err().fault, Fault::Ambiguous { line: 9, .. }));
}

#[test]
fn of_two_contexts_with_one_name_the_first_is_kept_and_both_are_named() {
    let folder = tempdir().unwrap();
    let first = write(&folder, "first", plain("eu_1", "a"));
    let second = write(&folder, "second", plain("EU:1", "b"));
    let copy = write(&folder, "arn:aws:copy", plain("eu_1", "a"));
    let found = read_members(&[first.clone().into(), first.into(), copy.into(), second.into()]);
    assert_eq!(servers(&found), ["eu-1 https://a"]);
    let [problem] = &found.problems[..] else { panic!("{:?}", found.problems) };
    assert!(["first", "second", "eu_1", "EU:1"].iter().all(|part| problem.to_string().contains(part)), "{problem}");
}

#[test]
fn a_mounted_secret_is_read_through_its_links_once() {
    let folder = tempdir().unwrap();
    write(&folder, "..2031_01_01/eu", plain("eu", "eu"));
    write(&folder, ".eu.swp", "\0");
    std::os::unix::fs::symlink("..2031_01_01", folder.path().join("..data")).unwrap();
    std::os::unix::fs::symlink("..data/eu", folder.path().join("eu")).unwrap();
    let found = read_members(&[folder.path().into()]);
    assert_eq!((servers(&found), found.problems), (vec!["eu https://eu".to_owned()], vec![]));
}

#[test]
fn the_fingerprint_follows_the_files_beside_a_kubeconfig() {
    let folder = tempdir().unwrap();
    let config = with_files(&folder);
    assert_eq!(read_members(&[folder.path().into()]).problems, []);
    let fingerprint = || from_file(&config, None).unwrap().fingerprint();
    let mut last = fingerprint();
    write(&folder, "token", "rotated");
    assert_eq!(fingerprint(), last, "a running client follows the token file");
    let (certificate, key) = certificate_and_key();
    for (file, contents) in [("ca.crt", &certificate), ("me.crt", &certificate), ("me.key", &key)] {
        write(&folder, file, contents);
        assert_ne!(std::mem::replace(&mut last, fingerprint()), last, "{file}");
    }
}

#[tokio::test]
async fn an_inlined_kubeconfig_is_accepted_from_a_secret_without_its_files() {
    let folder = tempdir().unwrap();
    let original = from_file(&with_files(&folder), None).unwrap();
    drop(folder);
    let stored = from_secret(original.inline_kubeconfig().as_bytes(), &[]).unwrap();
    let config = stored.config().await.unwrap();
    assert_eq!(config.root_cert, original.config().await.unwrap().root_cert);
    assert_eq!(config.auth_info.token.unwrap().expose_secret(), "hunter2");
    assert_eq!(stored.expires_at().unwrap().to_string(), "2040-01-01T00:00:00Z");
    assert_eq!(format!("{stored:?}"), r#"Credentials { context: "eu", server: "https://eu", .. }"#);
}

#[tokio::test]
async fn with_token_keeps_the_cluster_and_nothing_of_the_user() {
    let original = from_file(&with_files(&tempdir().unwrap()), None).unwrap();
    let token = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 4000000000}"#));
    let narrowed = original.with_token(&token);
    let config = narrowed.config().await.unwrap();
    assert_eq!(serde_json::json!(config.auth_info), serde_json::json!({"token": token}));
    assert!(config.root_cert.is_some());
    assert_eq!(narrowed.expires_at().unwrap().as_second(), 4_000_000_000);
}

#[test]
fn a_cluster_api_kubeconfig_is_accepted() {
    let (certificate, key) = certificate_and_key();
    let (certificate, key) = (BASE64_STANDARD.encode(certificate), BASE64_STANDARD.encode(key));
    let cluster = format!("server: 'https://eu:6443', certificate-authority-data: {certificate}");
    let user = format!("client-certificate-data: {certificate}, client-key-data: {key}");
    let text = kubeconfig("eu-admin@eu", &cluster, &user) + "preferences: {}\n";
    assert_eq!(from_secret(text.as_bytes(), &[]).unwrap().server(), "https://eu:6443");
}

#[test]
fn a_secret_that_reaches_outside_itself_is_refused_by_the_fields_name() {
    let allowed = ["own".parse().unwrap()];
    for (cluster, user, field) in [
        ("certificate-authority: ca.crt", "", "`certificate-authority`"),
        ("", "tokenFile: token", "`tokenFile`"),
        ("", "client-certificate: me.crt", "`client-certificate`"),
        ("", "client-key: me.key", "`client-key`"),
        ("", "<<: {tokenFile: token}", "`tokenFile`"),
        ("", "auth-provider: {name: gcp}", "`auth-provider`"),
        ("", "token: a, exec: {command: sh}", "`exec`"),
        ("", "exec: {command: own, env: [{name: A, value: b}]}", "`exec.env`"),
        ("", "newField: 1", "`newField`"),
        ("", "hunter2: 1", "`(an unknown field)`"),
    ] {
        let text = kubeconfig("eu", &format!("server: eu, {cluster}"), user);
        let error = from_secret(text.as_bytes(), &allowed).unwrap_err();
        assert!(matches!(error.fault, Fault::Refused { .. } | Fault::PluginNotAllowed(_)), "{error}");
        assert!(error.to_string().contains(field), "{error}");
    }
}

#[test]
fn the_host_comes_from_the_flag_then_the_list_then_the_home_folder() {
    let folder = tempdir().unwrap();
    let default = write(&folder, ".kube/config", plain("home", "home"));
    let (a, gone) = (write(&folder, "a", plain("a", "a")), folder.path().join("gone"));
    let files = |flag: Option<&PathBuf>, listed: &[&Path]| {
        files::host_files(flag.cloned(), Some(list(listed)), Some(folder.path().to_owned()))
    };
    assert_eq!(files(Some(&gone), &[&a]), Ok(vec![gone.clone()]));
    assert_eq!(files(None, &[&gone, &a]), Ok(vec![a.clone()]));
    assert_eq!(files(None, &[]), Ok(vec![default]));
    assert_eq!(files(None, &[&gone]).unwrap_err().file, Some(gone));

    let chooser = write(&folder, "chooser", "current-context: a");
    assert_eq!(files::from_files(&[chooser, a], None).unwrap().server(), "https://a");
}

#[test]
fn the_environments_proxy_spares_loopback_and_what_no_proxy_lists() {
    let env = |name: &str| match name {
        "https_proxy" => Some("me:pw@proxy:3128".to_owned()),
        "NO_PROXY" => Some("10.0.0.0/8, .internal".to_owned()),
        _ => None,
    };
    let proxy = |server: &str| credentials::ambient_proxy(&server.parse().unwrap(), env).unwrap();
    assert_eq!(proxy("https://eu.example").unwrap(), "http://me:pw@proxy:3128");
    for server in ["https://127.0.0.1:6443", "https://10.1.2.3", "https://eu.internal", "http://eu.example"] {
        assert_eq!(proxy(server), None, "{server}");
    }
}
