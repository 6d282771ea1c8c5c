//! A mutating admission webhook on loopback, such as a service mesh or a registry mirror installs.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_rustls::TlsAcceptor;

use super::Cluster;
use crate::{
    executor::{RUNTIME, block_on, must},
    tls::Authority,
    wait::wait_for,
};

/// Serves until it is dropped. From then on the cluster ignores it.
pub struct Webhook(JoinHandle<()>);

impl Drop for Webhook {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Cluster {
    /// Has `change` applied to the spec of each such object that is written in the test's namespace.
    pub fn mutate(&self, group: &str, resource: &str, change: fn(&mut Value)) -> Webhook {
        let authority = Authority::generate();
        let acceptor = TlsAcceptor::from(Arc::new(authority.server_config(&authority, false)));
        let listener = must(block_on(TcpListener::bind("127.0.0.1:0")));
        let address = must(listener.local_addr());
        let called = Arc::new(AtomicBool::new(false));
        let heard = called.clone();
        let server = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (acceptor, heard) = (acceptor.clone(), heard.clone());
                tokio::spawn(async move {
                    let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
                    heard.store(true, Ordering::Relaxed);
                    http1::Builder::new().serve_connection(stream, service_fn(|it| review(it, change))).await.ok()
                });
            }
        });
        let rule = |group, resource| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
        self.create_namespace();
        self.apply_json(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": self.namespace()},
            "webhooks": [{
                "name": "mutate.example.com",
                "clientConfig": {"url": format!("https://{address}"), "caBundle": STANDARD.encode(authority.pem())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace()}},
                "rules": [rule(group, resource), rule("", "configmaps")],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "failurePolicy": "Ignore",
            }],
        }));
        let probe = || {
            self.kubectl(&["create", "configmap", "probe", "--dry-run=server"]).success();
            called.load(Ordering::Relaxed)
        };
        wait_for(probe, true);
        Webhook(server)
    }
}

async fn review(request: Request<Incoming>, change: fn(&mut Value)) -> Result<Response<Full<Bytes>>, Infallible> {
    let mut review: Value = must(serde_json::from_slice(&must(request.collect().await).to_bytes()));
    let (mut object, uid) = (review["request"]["object"].take(), review["request"]["uid"].take());
    let mut response = json!({"uid": uid, "allowed": true});
    if object["spec"].is_object() {
        change(&mut object["spec"]);
        let patch = json!([{"op": "replace", "path": "/spec", "value": object["spec"]}]);
        (response["patchType"], response["patch"]) = ("JSONPatch".into(), STANDARD.encode(patch.to_string()).into());
    }
    let review = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
    Ok(must(Response::builder().header("content-type", "application/json").body(review.to_string().into())))
}
