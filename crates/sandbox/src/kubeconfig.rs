use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

/// What a client proves itself with.
#[derive(Clone)]
pub enum Credential {
    Token(String),
    /// Both in PEM.
    Certificate {
        certificate: String,
        key: String,
    },
}

/// How to reach one cluster: a context of a kubeconfig.
#[derive(Clone)]
pub struct Access {
    /// The name of the context, and of its cluster and user.
    pub name: String,
    pub server: String,
    /// The certificates to trust, in PEM.
    pub authority: String,
    pub credential: Credential,
    pub namespace: String,
}

/// A kubeconfig with everything inline and the first context current. It is JSON, which every reader of YAML takes.
pub fn kubeconfig(contexts: &[Access]) -> String {
    let section = |key: &str, body: fn(&Access) -> Value| -> Vec<Value> {
        contexts.iter().map(|access| json!({"name": access.name, key: body(access)})).collect()
    };
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": contexts.first().map(|access| &access.name),
        "clusters": section("cluster", |access| {
            json!({"server": access.server, "certificate-authority-data": STANDARD.encode(&access.authority)})
        }),
        "users": section("user", |access| match &access.credential {
            Credential::Token(token) => json!({"token": token}),
            Credential::Certificate { certificate, key } => {
                json!({"client-certificate-data": STANDARD.encode(certificate), "client-key-data": STANDARD.encode(key)})
            }
        }),
        "contexts": section("context", |access| {
            json!({"cluster": access.name, "user": access.name, "namespace": access.namespace})
        }),
    });
    format!("{config:#}\n")
}
