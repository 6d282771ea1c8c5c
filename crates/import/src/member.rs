//! A MemberCluster, and the old system's credentials for it.

use base64::{Engine, prelude::BASE64_STANDARD};
use muster_api::Labels;
use serde_json::{Value, json};

use crate::translation::Translation;

/// How the old system reaches a member.
pub struct Access<'a> {
    pub server: &'a str,
    pub proxy: &'a str,
    /// In base64, as is the token.
    pub authority: Option<&'a str>,
    pub token: Option<&'a str>,
    pub is_unverified: bool,
}

pub fn add_member(out: &mut Translation, name: &str, labels: &Labels, taints: &[Value], access: Access) {
    let mut member = json!({"apiVersion": "muster.dev/v1alpha1", "kind": "MemberCluster", "metadata": {"name": name}});
    if !labels.is_empty() {
        member["metadata"]["labels"] = json!(labels);
    }
    if !taints.is_empty() {
        member["spec"] = json!({"taints": taints});
    }
    out.add(member, false);
    let Some(token) = access.token.and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok()) else {
        return;
    };
    let mut cluster = json!({"server": if access.server.contains("://") { access.server.into() } else { format!("https://{}", access.server) }});
    match access.authority {
        _ if access.is_unverified => cluster["insecure-skip-tls-verify"] = true.into(),
        Some(authority) => cluster["certificate-authority-data"] = authority.into(),
        None => {}
    }
    if !access.proxy.is_empty() {
        cluster["proxy-url"] = access.proxy.into();
    }
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token.trim()}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    });
    let data = json!({"kubeconfig": BASE64_STANDARD.encode(kubeconfig.to_string())});
    out.credentials.insert(
        name.into(),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("imported-{name}")}, "data": data}),
    );
}
