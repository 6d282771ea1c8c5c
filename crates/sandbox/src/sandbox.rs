use std::{
    net::SocketAddr,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{Binaries, Cluster, ClusterSpec, Error, Folder, Port, Process};

/// A folder and one etcd, which its clusters share. Both go when the sandbox and its last cluster are dropped.
pub struct Sandbox {
    // Fields drop in order: etcd must be gone before its ports and its folder are.
    etcd: Process,
    pub(crate) etcd_port: Port,
    _peer_port: Port,
    folder: Folder,
    binaries: Binaries,
    clusters_started: AtomicUsize,
}

impl Sandbox {
    /// Starts etcd in `folder`.
    pub async fn start(binaries: Binaries, folder: Folder) -> Result<Arc<Self>, Error> {
        let (etcd_port, peer_port) = (Port::reserve()?, Port::reserve()?);
        let (client, peer) = (etcd_port.address(), peer_port.address());
        let mut command = Command::new(&binaries.etcd);
        // etcd refuses to start if an ETCD_* variable names a flag that is also given.
        command.env_clear().current_dir(folder.path()).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            // A lone member still waits out an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=200",
            &format!("--listen-client-urls=http://{client}"),
            &format!("--advertise-client-urls=http://{client}"),
            &format!("--listen-peer-urls=http://{peer}"),
            &format!("--initial-advertise-peer-urls=http://{peer}"),
            &format!("--initial-cluster=default=http://{peer}"),
        ]);
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let mut etcd = Process::spawn("etcd", &mut command, &folder.path().join("etcd.log"))?;
        etcd.until(|| async { answers_ok(client, "/health").await.then_some(()) }).await?;
        let clusters_started = AtomicUsize::new(0);
        Ok(Arc::new(Self { etcd, etcd_port, _peer_port: peer_port, folder, binaries, clusters_started }))
    }

    /// Starts a cluster and waits until it serves. Its nodes run on the current tokio runtime.
    pub async fn cluster(self: &Arc<Self>, spec: ClusterSpec) -> Result<Cluster, Error> {
        Cluster::create(self.clone(), self.clusters_started.fetch_add(1, Ordering::Relaxed), spec).await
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
    let mut status = [0; b"HTTP/1.1 200".len()];
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
        stream.read_exact(&mut status).await
    };
    exchange.await.is_ok() && status.ends_with(b" 200")
}
