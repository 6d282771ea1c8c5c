//! Kubeconfigs from Secrets, of which only inline fields are accepted.

use kube::config::{AuthInfo, Cluster};
use serde_json::Value;

use super::{
    AllowedPlugin, Credentials, Fault, KubeconfigError,
    document::{self, Resolved},
    entry::is_set,
    plugin,
};

/// `extensions` are tools' own notes. They are accepted and dropped.
const CLUSTER: &[&str] = &[
    "server",
    "certificate-authority-data",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
    "extensions",
];
const USER: &[&str] = &[
    "token",
    "client-certificate-data",
    "client-key-data",
    "username",
    "password",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
    "exec",
    "extensions",
];
const EXEC: &[&str] = &["apiVersion", "command", "args", "installHint", "interactiveMode", "provideClusterInfo"];

/// The current context, or the only one, of the kubeconfig in a Secret. Nothing is read from disk, and nothing is run.
pub fn from_secret(data: &[u8], allowed: &[AllowedPlugin]) -> Result<Credentials, KubeconfigError> {
    let documents = document::parse(data, None).map_err(|fault| fault.at(None, None))?;
    let context = document::choose(&documents, None)?;
    let order = document::own_first(&documents, context);
    build(context, document::resolve(&order, context)?, allowed).map_err(|fault| fault.at(None, Some(context)))
}

fn build(context: &str, resolved: Resolved<'_>, allowed: &[AllowedPlugin]) -> Result<Credentials, Fault> {
    let (entry, _) = resolved.cluster;
    admit(&entry.body, "", CLUSTER)?;
    let cluster = Cluster { extensions: None, ..entry.cluster()? };
    let mut user = AuthInfo::default();
    if let Some((entry, _)) = resolved.user {
        admit(&entry.body, "", USER)?;
        user = entry.user()?;
        user.exec = user.exec.map(|exec| plugin::admit(exec, allowed)).transpose()?;
        admit(&entry.body["exec"], "exec.", EXEC)?;
    }
    Credentials::new(context, resolved.namespace, cluster, user)
}

fn admit(body: &Value, prefix: &str, accepted: &[&str]) -> Result<(), Fault> {
    let mut set = body.as_object().into_iter().flatten().filter(|(_, value)| is_set(value));
    let Some((field, _)) = set.find(|(field, _)| !accepted.contains(&field.as_str())) else { return Ok(()) };
    let remedy = match field.as_str() {
        "certificate-authority" | "client-certificate" | "client-key" => {
            "inline the file, as `kubectl config view --minify --flatten` does"
        }
        "tokenFile" => "put the token itself in `token`",
        "auth-provider" => "use a token or a client certificate",
        "env" => "set the variables in muster's own environment",
        _ => "remove it",
    };
    // An editing mistake can turn a credential into a key, so only a key that looks like a field name is quoted.
    let is_a_name = field.len() <= 32 && field.chars().all(|c| c.is_ascii_alphabetic() || c == '-' || c == '_');
    Err(Fault::Refused { field: format!("{prefix}{}", if is_a_name { field } else { "(an unknown field)" }), remedy })
}
