//! Members from Secrets.

use std::{fs, path::Path};

use muster_e2e::*;

use super::*;

#[test]
fn a_member_follows_its_secret_and_no_credential_is_shown() {
    let fleet = Fleet::builder().unlisted("a").unlisted("b").flag("--log-level=trace").start();
    let [hub, a, b] = fleet.clusters();
    let tokens = [token_of(a), token_of(b)];
    hub.apply(
        "{apiVersion: muster.dev/v1alpha1, kind: MemberCluster, metadata: {name: a}, spec: {secretRef: {name: a}}}",
    );
    wait_for_reason(hub, "a", "NoCredentials", "Secret muster-system/a does not exist");
    store(hub, "a", "config", &kubeconfig_of(a, "a"));
    wait_for_reason(hub, "a", "InvalidCredentials", "no key `kubeconfig`, nor `value`");
    store(hub, "a", "kubeconfig", &kubeconfig_with(a, "a", json!({"token": [token_of(a)]})));
    wait_for_reason(hub, "a", "InvalidCredentials", "`token` must be text");
    let mut shown = hub.get("MemberCluster", "a").unwrap().to_string();
    store(hub, "a", "kubeconfig", &kubeconfig_with(a, "a", json!({"token": token_of(a) + "\n"})));
    wait_until_it_is(hub, "a", a);

    // As Cluster API writes it: a client certificate, under `value`.
    b.rotate_certificate();
    store(hub, "b", "value", &kubeconfig_of(b, "b-admin@b"));
    wait_until_it_is(hub, "b", b);
    b.rotate_certificate();
    store(hub, "b", "value", &kubeconfig_of(b, "b-admin@b"));
    let probes = b.proxy().count(|request| request.name == "kube-system");
    hub.delete("Secret", "muster-system/a");
    wait_for_reason(hub, "a", "NoCredentials", "does not exist");
    // Three refusals of the old certificate would have made it not Ready by the fourth probe.
    eventually(|| b.proxy().count(|request| request.name == "kube-system"), |count| *count >= probes + 4);
    assert_eq!(hub.condition("MemberCluster", "b", "Ready")["status"], "True");

    shown += &fleet.muster.logs();
    let key = kubeconfig_of(b, "b")["users"][0]["user"]["client-key-data"].as_str().unwrap().to_owned();
    for secret in tokens.iter().chain([&key]) {
        assert!(!shown.contains(&secret[secret.len() - 80..][..30]), "a credential is in {shown}");
    }
}

#[test]
fn a_secret_that_names_a_program_or_a_file_is_refused_by_the_fields_name() {
    let fleet = Fleet::builder().members(1).unlisted("a").start();
    let [hub, a] = fleet.clusters();
    let token = fleet.file("token", &token_of(a));
    let ran = format!("{token}.ran");
    let plugin = script(&fleet, "plugin", &format!("touch '{ran}'\n{}", issue(&token_of(a))));
    let users = [
        ("exec", json!({"command": plugin})),
        ("auth-provider", json!({"name": "gcp", "config": {"cmd-path": plugin}})),
        ("tokenFile", json!(token)),
        ("client-certificate", json!(token)),
        ("client-key", json!(token)),
    ];
    let mut refused = Vec::from(users.map(|(field, value)| (field, kubeconfig_with(a, "a", json!({field: value})))));
    let mut by_path = kubeconfig_of(a, "a");
    by_path["clusters"][0]["cluster"]["certificate-authority"] = json!(token);
    refused.push(("certificate-authority", by_path));

    for (field, kubeconfig) in &refused {
        store(hub, &field.to_lowercase(), "kubeconfig", kubeconfig);
    }
    for (field, _) in &refused {
        wait_for_reason(hub, &field.to_lowercase(), "InvalidCredentials", &format!("`{field}`"));
    }
    assert_eq!((Path::new(&ran).exists(), a.proxy().connections()), (false, 0));
    store(hub, "exec", "kubeconfig", &kubeconfig_of(a, "a"));
    wait_until_it_is(hub, "exec", a);
}

#[test]
fn an_allowed_plugin_is_the_operators_program_whatever_the_secret_says() {
    let fleet = Fleet::builder().members(1).unlisted("a").build();
    let [hub, a] = fleet.clusters();
    let calls = fleet.file("calls", "");
    let program = |name: &str| {
        script(&fleet, &format!("{name}/aws"), &format!("echo {name} \"$@\" >> '{calls}'\n{}", issue(&token_of(a))))
    };
    let (operators, other) = (program("operators"), program("other"));
    fleet.muster.set_flags(&[&format!("--allow-exec-plugin=aws={operators}")]);
    fleet.muster.start();

    let store_exec = |exec| store(hub, "eks", "kubeconfig", &kubeconfig_with(a, "a", json!({"exec": exec})));
    let args = ["eks", "get-token", "--cluster-name", "shop"];
    store_exec(json!({"command": "aws", "args": args, "env": [{"name": "AWS_PROFILE", "value": "other"}]}));
    wait_for_reason(hub, "eks", "InvalidCredentials", "`exec.env` is not accepted");
    store_exec(json!({"command": "aws", "args": ["configure", "list"]}));
    wait_for_reason(hub, "eks", "InvalidCredentials", "`exec.args` is not accepted");
    store_exec(json!({"command": other, "args": args}));
    wait_until_it_is(hub, "eks", a);
    assert_eq!(fs::read_to_string(&calls).unwrap(), "operators eks get-token --cluster-name shop\n");
}
