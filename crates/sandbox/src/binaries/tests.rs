use std::{collections::HashMap, convert::Infallible, sync::Arc};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{Request, Response};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::*;

type Files = Arc<Mutex<HashMap<String, Vec<u8>>>>;

/// A machine with an empty PATH and cache, whose releases come from a server on loopback.
struct Machine {
    home: TempDir,
    sources: Sources,
    files: Files,
}

impl Machine {
    async fn new() -> Self {
        let (home, files) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(release_files())));
        let url = serve(files.clone()).await;
        let releases = Releases { kubernetes: url.clone(), etcd: url, architecture: Some("amd64") };
        let (path, cache) = (vec![home.path().join("path")], Some(home.path().join("cache")));
        Self { home, sources: Sources { dir: None, path, cache, releases }, files }
    }

    /// Written by a shell, because a file that this process has open cannot be run by a child that it forks meanwhile.
    fn program(&self, path: &str, script: &str) {
        let write = r#"mkdir -p "${1%/*}" && printf '#!/bin/sh\n%s\n' "$2" > "$1" && chmod +x "$1""#;
        let mut shell = Command::new("sh");
        assert!(
            shell.args(["-c", write, "sh"]).arg(self.home.path().join(path)).arg(script).status().unwrap().success()
        );
    }

    fn programs(&self, dir: &str) {
        KUBERNETES_PROGRAMS.iter().chain(&["etcd"]).for_each(|name| self.program(&format!("{dir}/{name}"), ""));
    }

    async fn error(&self) -> String {
        self.sources.locate().await.unwrap_err().to_string()
    }
}

fn release_files() -> HashMap<String, Vec<u8>> {
    let mut files = HashMap::new();
    for program in KUBERNETES_PROGRAMS {
        let path = format!("/v1.34.3/bin/linux/amd64/{program}");
        files.insert(format!("{path}.sha256"), format!("{:x}", Sha256::digest(program)).into_bytes());
        files.insert(path, program.into());
    }
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        archive.append_data(&mut header, format!("etcd-v3.4.16-linux-amd64/{name}"), name.as_bytes()).unwrap();
    }
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let (other, ours) = (Sha256::digest("other"), Sha256::digest(&archive));
    let sums = format!("{other:x}  etcd-v3.4.16-linux-arm64.tar.gz\n{ours:x}  etcd-v3.4.16-linux-amd64.tar.gz\n");
    files.insert("/v3.4.16/SHA256SUMS".into(), sums.into_bytes());
    files.insert("/v3.4.16/etcd-v3.4.16-linux-amd64.tar.gz".into(), archive);
    files
}

/// Serves every file behind a redirect, as the real releases are.
async fn serve(files: Files) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let service = service_fn(move |request: Request<_>| {
        let (path, response) = (request.uri().path(), Response::builder());
        let response = match path.strip_prefix("/mirror").map(|path| files.lock().get(path).cloned()) {
            None => response.status(302).header("location", format!("/mirror{path}")).body(Full::default()),
            Some(None) => response.status(404).body(Full::default()),
            Some(Some(file)) => response.body(Full::new(Bytes::from(file))),
        };
        async { Ok::<_, Infallible>(response.unwrap()) }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    url
}

#[tokio::test]
async fn releases_are_downloaded_once_and_then_come_from_the_cache() {
    let machine = Machine::new().await;
    let binaries = machine.sources.locate().await.unwrap();
    assert_eq!(fs::read_to_string(&binaries.etcd).unwrap(), "etcd");
    assert_eq!(fs::read_to_string(&binaries.scheduler).unwrap(), "kube-scheduler");

    machine.files.lock().clear();
    assert_eq!(machine.sources.locate().await.unwrap().etcd, binaries.etcd);
}

#[tokio::test]
async fn a_download_with_the_wrong_checksum_is_discarded_and_the_next_try_starts_afresh() {
    let machine = Machine::new().await;
    for path in ["/v1.34.3/bin/linux/amd64/kube-apiserver", "/v3.4.16/etcd-v3.4.16-linux-amd64.tar.gz"] {
        let good = machine.files.lock().insert(path.into(), b"damaged".into()).unwrap();
        let error = machine.error().await;
        assert!(error.contains(path) && error.contains("not the published"), "{error}");
        let kept = fs::read_dir(machine.home.path().join("cache/kubernetes-1.34.3-etcd-3.4.16/bin")).unwrap();
        assert!(kept.map(|entry| fs::read(entry.unwrap().path()).unwrap()).all(|file| file != b"damaged"));
        machine.files.lock().insert(path.into(), good);
    }
    machine.sources.locate().await.unwrap();
}

#[tokio::test]
async fn a_missing_release_or_checksum_is_named() {
    let machine = Machine::new().await;
    machine.files.lock().insert("/v3.4.16/SHA256SUMS".into(), b"<html>".into());
    assert!(machine.error().await.contains("SHA256SUMS has no checksum for etcd-v3.4.16-linux-amd64.tar.gz"));
    machine.files.lock().remove("/v1.34.3/bin/linux/amd64/kubectl");
    assert!(machine.error().await.contains("/kubectl: the server answered 404"));
}

#[tokio::test]
async fn a_named_folder_beats_path_and_must_be_complete() {
    let mut machine = Machine::new().await;
    machine.programs("path");
    assert_eq!(machine.sources.locate().await.unwrap().etcd, machine.home.path().join("path/etcd"));

    machine.sources.dir = Some(machine.home.path().join("named"));
    machine.program("named/kubectl", "");
    assert!(
        machine.error().await.contains("no executable etcd, kube-apiserver, kube-controller-manager, kube-scheduler;")
    );
    machine.programs("named");
    assert_eq!(machine.sources.locate().await.unwrap().etcd, machine.home.path().join("named/etcd"));
}

#[tokio::test]
async fn a_package_manager_is_preferred_to_downloads_and_its_failure_is_quoted() {
    let machine = Machine::new().await;
    machine.program("path/mamba", r#"echo "cannot solve $9"; exit 1"#);
    assert!(machine.error().await.contains("cannot solve kubernetes-server=1.34.3"));

    machine.programs("packages");
    machine.program("path/mamba", r#"mkdir "$5" && cp -R "${0%/*}/../packages" "$5/bin""#);
    assert!(fs::read_to_string(machine.sources.locate().await.unwrap().etcd).unwrap().starts_with("#!/bin/sh"));
}
