use std::{
    net::SocketAddr,
    process::Command,
    sync::{Arc, atomic::AtomicUsize},
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};

use crate::{
    Binaries, Error, Folder, Process,
    components::{self, ETCD_SOCKET, ManagerFeatures},
    egress::EgressProxy,
};

const PEER_SOCKET: &str = "peer:0";

/// A folder and one etcd, which its clusters share. Both go when the sandbox and its last cluster are dropped.
pub struct Sandbox {
    // Fields drop in order: etcd must be gone before its folder is.
    etcd: Process,
    _egress: EgressProxy,
    folder: Folder,
    binaries: Binaries,
    pub(crate) manager_features: ManagerFeatures,
    pub(crate) clusters_started: AtomicUsize,
}

impl Sandbox {
    /// Starts etcd in `folder`. The API servers' proxy runs on the current tokio runtime.
    pub async fn start(binaries: Binaries, folder: Folder) -> Result<Arc<Self>, Error> {
        let egress = EgressProxy::start(folder.path())?;
        let mut command = Command::new(&binaries.etcd);
        // etcd refuses to start if an ETCD_* variable names a flag that is also given.
        command.env_clear().envs(components::go_settings()).current_dir(folder.path()).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            // A lone member still waits out an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=200",
            &format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
            &format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
            &format!("--listen-peer-urls=unix://{PEER_SOCKET}"),
            &format!("--initial-advertise-peer-urls=unix://{PEER_SOCKET}"),
            &format!("--initial-cluster=default=unix://{PEER_SOCKET}"),
        ]);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let mut etcd = Process::spawn("etcd", &mut command, &folder.path().join("etcd.log"))?;
        let manager_features = ManagerFeatures::detect(&binaries).await?;
        let socket = folder.path().join(ETCD_SOCKET);
        etcd.until(|| async { is_ok(UnixStream::connect(&socket).await.ok()?, "/health").await.then_some(()) }).await?;
        let clusters_started = AtomicUsize::new(0);
        Ok(Arc::new(Self { etcd, _egress: egress, folder, binaries, manager_features, clusters_started }))
    }

    /// Where the sandbox keeps its data, logs and kubeconfigs.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// etcd's process id.
    pub fn etcd_id(&self) -> u32 {
        self.etcd.id()
    }

    /// The programs that it runs.
    pub fn binaries(&self) -> &Binaries {
        &self.binaries
    }
}

/// Whether a plain HTTP server answers a GET of `path` with 200.
pub async fn answers_ok(address: SocketAddr, path: &str) -> bool {
    let Ok(stream) = TcpStream::connect(address).await else { return false };
    is_ok(stream, path).await
}

async fn is_ok(mut stream: impl AsyncRead + AsyncWrite + Unpin, path: &str) -> bool {
    let mut status = [0; b"HTTP/1.1 200".len()];
    let exchange = async {
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).await?;
        stream.read_exact(&mut status).await
    };
    exchange.await.is_ok() && status.ends_with(b" 200")
}
