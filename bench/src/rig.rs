//! The clusters of one scenario.

use std::{iter, path::PathBuf, slice, time::Duration};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use muster_runtime::{client::Client, kubeconfig::host_config};
use muster_sandbox::{Binaries, Cluster, ClusterSpec, Flavour, Folder, Sandbox, kubeconfig};
use tokio::time::{Instant, sleep};

use crate::{flags::Flags, writes::Writes};

/// How long anything may take that has no pace of its own to be judged by.
pub const PATIENCE: Duration = Duration::from_secs(600);
/// An API server that is starved while it starts gives up.
const STARTING_AT_ONCE: usize = 3;
/// Outlasts the first status of what a scenario sets up.
const LULL: Duration = Duration::from_secs(5);

pub struct Rig<'a> {
    pub flags: &'a Flags,
    pub host: Server,
    pub members: Vec<Server>,
    /// Where muster's output goes.
    pub log: PathBuf,
}

pub struct Server {
    pub cluster: Cluster,
    pub client: Client,
    pub kubeconfig: PathBuf,
}

/// The writes that the API servers have served.
#[derive(Clone, PartialEq)]
pub struct Served {
    pub host: Writes,
    /// Over all members. Those with controllers write for themselves, and are left out.
    pub members: Writes,
}

impl Served {
    pub fn since(&self, earlier: &Self) -> Self {
        Self { host: self.host.since(&earlier.host), members: self.members.since(&earlier.members) }
    }
}

impl<'a> Rig<'a> {
    pub async fn start(flags: &'a Flags, members: Flavour, log: PathBuf) -> Result<Self> {
        let sandbox = &Sandbox::start(Binaries::locate(None).await?, Folder::temporary()?).await?;
        let members = (1..=flags.members).map(|number| (format!("member-{number}"), members));
        let starts = iter::once(("hub".to_owned(), Flavour::Hub)).chain(members).map(|(name, flavour)| async move {
            let file = format!("{name}.yaml");
            let cluster = sandbox.cluster(ClusterSpec { name, flavour, region: "local".into(), audit: false }).await?;
            let kubeconfig = sandbox.folder().write(file, kubeconfig(slice::from_ref(cluster.access())))?;
            let mut config = host_config(Some(&kubeconfig), None).await?;
            config.proxy_url = None;
            anyhow::Ok(Server { client: Client::connect(config).await?, cluster, kubeconfig })
        });
        let mut members: Vec<_> = stream::iter(starts).buffered(STARTING_AT_ONCE).try_collect().await?;
        Ok(Self { flags, host: members.remove(0), members, log })
    }

    /// The copies of that many templates.
    pub fn copies(&self, templates: usize) -> f64 {
        (templates * self.members.len()) as f64
    }

    /// Waits until muster has been quiet for so long that it has no write left to make.
    pub async fn quiet(&self) -> Result<Served> {
        self.still_for(self.flags.quiet()).await
    }

    /// Waits for a short pause in the writes, which is enough between setting up and measuring.
    pub async fn lull(&self) -> Result<Served> {
        self.still_for(self.flags.quiet().min(LULL)).await
    }

    async fn still_for(&self, period: Duration) -> Result<Served> {
        let (mut last, started) = (self.served().await?, Instant::now());
        let mut changed = started;
        while changed.elapsed() < period {
            sleep(period / 5).await;
            let now = self.served().await?;
            if now != last {
                let Served { host, members } = now.since(&last);
                ensure!(started.elapsed() < PATIENCE, "the writes never end: {host} in the host, {members} in members");
                (last, changed) = (now, Instant::now());
            }
        }
        Ok(last)
    }

    async fn served(&self) -> Result<Served> {
        let bare = self.members.iter().filter(|member| member.cluster.spec().flavour == Flavour::Bare);
        let members = try_join_all(bare.map(|member| Writes::read(&member.client))).await?;
        Ok(Served { host: Writes::read(&self.host.client).await?, members: members.into_iter().sum() })
    }

    /// Runs `write` for every number, with as many in flight as there are writers.
    pub async fn in_parallel<F: Future<Output = Result<()>>>(
        &self,
        numbers: impl Iterator<Item = usize>,
        write: impl Fn(usize) -> F,
    ) -> Result<()> {
        stream::iter(numbers).map(Ok).try_for_each_concurrent(self.flags.writers, write).await
    }
}
