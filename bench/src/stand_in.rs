//! Simulated members, for sizes at which real API servers do not fit. Each has its own port on loopback, and speaks TLS
//! and HTTP/2 as a real one does. They validate nothing and take no time, so they measure muster and the host alone.

mod api;
mod deployment;
mod member;
mod store;

use std::{
    convert::Infallible,
    fs,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use muster_sandbox::{Access, Credential};
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::sleep,
};
use tokio_rustls::TlsAcceptor;

use self::deployment::Bodies;
pub use self::{deployment::BROKEN_IMAGE, member::Member};

/// As many as kube-apiserver allows by default.
const STREAMS_PER_CONNECTION: u32 = 100;
/// The descriptors that the benchmark needs for everything else.
const SPARE_FILES: usize = 200;
const ACCEPT_RETRY: Duration = Duration::from_secs(1);

pub struct StandIn {
    pub access: Access,
    pub member: Arc<Member>,
    listening: JoinHandle<()>,
}

/// Starts that many, named `simulated-1` and so on.
pub async fn start(count: usize) -> Result<Vec<StandIn>> {
    let limits = fs::read_to_string("/proc/self/limits").context("cannot read /proc; the benchmark needs Linux")?;
    // A listener and a connection each. muster inherits the limit, and needs half as many.
    let (limit, needed) = (open_files(&limits).unwrap_or(usize::MAX), 2 * count + SPARE_FILES);
    ensure!(limit >= needed, "{count} members need {needed} open files, and the limit is {limit}; raise `ulimit -n`");

    let identity = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = config.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key.into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (tls, bodies) = (TlsAcceptor::from(Arc::new(config)), Arc::<Bodies>::default());

    let mut stand_ins = Vec::new();
    for number in 1..=count {
        let listener = TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).await?;
        let access = Access {
            name: format!("simulated-{number}"),
            server: format!("https://{}", listener.local_addr()?),
            authority: identity.cert.pem(),
            // As long as a service account's, since muster keeps it.
            credential: Credential::Token(format!("{number:0>1000}")),
            namespace: "default".into(),
        };
        let member = Arc::new(Member { number, bodies: bodies.clone(), ..Default::default() });
        stand_ins.push(StandIn {
            access,
            listening: tokio::spawn(listen(listener, tls.clone(), member.clone())),
            member,
        });
    }
    Ok(stand_ins)
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

async fn listen(listener: TcpListener, tls: TlsAcceptor, member: Arc<Member>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(stream, tls.clone(), member.clone()))),
            Err(error) => {
                eprintln!("simulated-{} cannot accept a connection: {error}", member.number);
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn serve(stream: TcpStream, tls: TlsAcceptor, member: Arc<Member>) -> Result<()> {
    member.connections.fetch_add(1, Relaxed);
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(tls.accept(stream).await?);
    let service = service_fn(move |request| {
        let member = member.clone();
        async move { Ok::<_, Infallible>(api::answer(member, request).await) }
    });
    let mut server = http2::Builder::new(TokioExecutor::new());
    Ok(server.max_concurrent_streams(STREAMS_PER_CONNECTION).serve_connection(stream, service).await?)
}

/// The soft limit, unless there is none.
fn open_files(limits: &str) -> Option<usize> {
    limits.lines().find_map(|line| line.strip_prefix("Max open files"))?.split_whitespace().next()?.parse().ok()
}

#[expect(deprecated, reason = "ring lacks post-quantum algorithms, but is the one provider that muster links")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[cfg(test)]
mod tests {
    use muster_client::{Patch, decode};
    use muster_sandbox::{Folder, kubeconfig};
    use serde_json::{Value, json};

    use super::*;
    use crate::{manifest, rig::connect};

    #[tokio::test]
    async fn a_stand_in_holds_writes_to_their_preconditions_and_lists_and_watches_what_it_took() {
        let (stand_ins, folder) = (start(1).await.unwrap(), Folder::temporary().unwrap());
        let file = folder.write("member", kubeconfig(&[stand_ins[0].access.clone()])).unwrap();
        let (client, member) = (connect(&file).await.unwrap(), &stand_ins[0].member);
        let apply = async |number, revision, field: &str, value: Value| {
            let mut object = manifest::deployment("shop", number, revision);
            object["metadata"][field] = value;
            let path = format!("{}/app-{number}", manifest::deployments("shop"));
            let reply = client.patch(&path, Patch::Apply, object.to_string().into()).await;
            reply.map(|reply| decode::<Value>(&reply).unwrap()).map_err(|error| error.code())
        };
        let list = async |token: &str| -> Value {
            decode(&client.get(&format!("{}?limit=2&continue={token}", manifest::deployments(""))).await.unwrap())
                .unwrap()
        };
        for number in 0..3 {
            apply(number, 0, "resourceVersion", json!("1")).await.unwrap();
        }
        assert_eq!(apply(0, 1, "resourceVersion", json!("1")).await, Err(Some(409)));
        assert_eq!(apply(0, 1, "uid", json!("another")).await, Err(Some(422)));

        let first = list("").await;
        let last = list(first["metadata"]["continue"].as_str().unwrap()).await;
        assert_eq!([&first["items"][1], &last["items"][0]].map(|it| &it["metadata"]["name"]), ["app-1", "app-2"]);
        assert_eq!(last["metadata"]["continue"], "");

        let version = last["metadata"]["resourceVersion"].as_str().unwrap();
        let watch = format!("{}?watch=true&resourceVersion={version}", manifest::deployments(""));
        let mut lines = client.watch(&watch).await.unwrap();
        let updated = apply(0, 1, "uid", first["items"][0]["metadata"]["uid"].clone()).await.unwrap();
        let mut next = async || decode::<Value>(&lines.next().await.unwrap().unwrap()).unwrap();
        assert_eq!(next().await, json!({"type": "MODIFIED", "object": updated}));
        assert_eq!(next().await["object"]["status"]["observedGeneration"], 2);
        assert_eq!([member.copies(), member.writes.load(Relaxed), member.connections.load(Relaxed)], [3, 6, 1]);
    }

    #[test]
    fn the_limit_on_open_files_is_the_soft_one() {
        assert_eq!(open_files("Max processes  9  9  processes\nMax open files   1024   524288   files"), Some(1024));
    }
}
