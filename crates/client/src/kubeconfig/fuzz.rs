//! Fuzz tests of kubeconfigs, and of the credentials in them. Nothing here is connected to.

use base64::{Engine, prelude::*};
use serde_json::{Value, json};

use super::*;

const TOKEN: &str = "hunter2hunter2";

fn kubeconfig(user: Value) -> Value {
    let cluster = json!({"server": "https://eu.example.com:6443/k8s", "proxy-url": "http://proxy.example.com:3128",
        "tls-server-name": "eu", "extensions": [{"name": "a", "extension": {"client-key": "/key", "tokenFile": "/token"}}]});
    json!({"apiVersion": "v1", "kind": "Config", "current-context": "eu",
        "contexts": [{"name": "eu", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}],
        "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}]})
}

fn is_accepted(data: &[u8]) -> bool {
    let read = from_secret(data, &["aws=/opt/aws".parse().unwrap()]);
    let config = match read.as_ref().map(Credentials::to_config) {
        Ok(Ok(config)) => config,
        Ok(Err(_)) => return false,
        Err(error) => {
            let words = error.to_string();
            assert!(words.len() < 4000 && !words.contains(char::is_control), "{words}");
            return false;
        }
    };
    let user = config.auth_info;
    assert!(user.token_file.is_none() && user.auth_provider.is_none());
    assert!(user.client_certificate.is_none() && user.client_key.is_none());
    assert!(user.exec.is_none_or(|exec| exec.command.as_deref() == Some("/opt/aws") && exec.env.is_none()));
    true
}

#[test]
fn a_secret_yields_only_inline_credentials() {
    let args = ["eks", "get-token", "--cluster-name", "eu", "--region=eu-west-1"];
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "aws", "args": args, "env": null});
    let users = [json!({"token": TOKEN, "as": "a", "as-groups": ["b"], "tokenFile": ""}), json!({"exec": exec})];
    muster_fuzz::json(&users.map(kubeconfig), |config| is_accepted(config.to_string().as_bytes()));
}

#[test]
fn a_kubeconfig_is_read_or_refused_in_one_line_in_any_encoding() {
    let yaml = format!(
        "clusters:\n- name: c\n  cluster: &c {{server: 'https://eu'}}\ncontexts:\n- name: eu\n  \
         context: {{cluster: c, user: u}}\nusers:\n- name: u\n  user:\n    token: {TOKEN} # note\n"
    );
    let utf16 = Vec::from_iter(format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes));
    muster_fuzz::bytes(&[yaml.into_bytes(), utf16], is_accepted);
}

#[test]
fn a_certificates_expiry_is_a_time_that_it_holds() {
    // The shape of a certificate as far as it is read, since a real one would differ from run to run.
    let element = |tag: u8, parts: &[&[u8]]| [&[tag, 0x81, parts.concat().len() as u8], &parts.concat()[..]].concat();
    let validity = element(0x30, &[&element(0x17, &[b"250102030405Z"]), &element(0x18, &[b"20600304050607Z"])]);
    let signed = element(0x30, &[b"\xA0\x03\x02\x01\x02", b"\x02\x01\x07", b"\x30\x00", b"\x30\x00", &validity]);
    muster_fuzz::bytes(&[element(0x30, &[&signed])], |der| {
        let Some(validity) = expiry::of_certificate(der) else { return false };
        let written = validity.until.strftime("%y%m%d%H%M").to_string();
        assert!(der.windows(written.len()).any(|it| it == written.as_bytes()), "{validity:?}");
        true
    });
}

#[test]
fn a_tokens_expiry_is_its_claim() {
    muster_fuzz::text(&[r#"{"iat": 1800000000, "exp": 1900000000, "sub": "a"}"#], |claims| {
        let token = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims));
        let Some(validity) = expiry::of_token(&token) else { return false };
        let claimed = serde_json::from_str::<Value>(claims).unwrap()["exp"].as_f64().unwrap();
        assert_eq!(validity.until.as_second() as f64, claimed.trunc());
        true
    });
}

#[test]
fn a_members_name_is_its_own_name() {
    muster_fuzz::text(&["arn:aws:eks:eu-west-1:123:cluster/shop", "kubernetes-admin@Prod.example"], |context| {
        let name = member_name(context);
        assert!(name.len() <= 63 && member_name(&name) == name, "{name}");
        true
    });
}
