//! The clusters of one scenario.

use std::{
    iter,
    path::{Path, PathBuf},
    slice,
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use muster_client::{Client, kubeconfig::host_config};
use muster_sandbox::{Access, Binaries, Cluster, ClusterSpec, Flavour, Folder, Sandbox, kubeconfig};
use tokio::time::{Instant, sleep};

use crate::{
    flags::Flags,
    manifest::{self, apply},
    stand_in::{self, StandIn},
    writes::Writes,
};

/// How long anything may take that has no pace of its own to be judged by.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(600);
/// An API server that is starved while it starts gives up.
const STARTING_AT_ONCE: usize = 3;
/// Outlasts the first status of what a scenario sets up.
const LULL: Duration = Duration::from_secs(5);
/// Reading an API server's metrics is work for it.
const BETWEEN_COUNTS: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub enum Members {
    Real(Flavour),
    Simulated,
}

pub struct Rig<'a> {
    pub flags: &'a Flags,
    pub host: Server,
    /// The real ones.
    pub members: Vec<Server>,
    pub stand_ins: Vec<StandIn>,
    /// The process id of the etcd that they share.
    pub etcd: u32,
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
    pub async fn start(flags: &'a Flags, members: Members, log: PathBuf) -> Result<Self> {
        let (flavours, stand_ins) = match members {
            Members::Real(flavour) => (vec![flavour; flags.members], Vec::new()),
            Members::Simulated => (Vec::new(), stand_in::start(flags.members).await?),
        };
        let sandbox = &Sandbox::start(Binaries::locate(None).await?, Folder::temporary()?).await?;
        let members = (1..).map(|number| format!("member-{number}")).zip(flavours);
        let starts = iter::once(("hub".to_owned(), Flavour::Hub)).chain(members).map(|(name, flavour)| async move {
            let file = format!("{name}.yaml");
            let cluster = sandbox.cluster(ClusterSpec { name, flavour, region: "local".into(), audit: false }).await?;
            let kubeconfig = sandbox.folder().write(file, kubeconfig(slice::from_ref(cluster.access())))?;
            anyhow::Ok(Server { client: connect(&kubeconfig).await?, cluster, kubeconfig })
        });
        let mut members: Vec<_> = stream::iter(starts).buffered(STARTING_AT_ONCE).try_collect().await?;
        Ok(Self { flags, host: members.remove(0), members, stand_ins, etcd: sandbox.etcd_id(), log })
    }

    /// Adds a member through a Secret, as `muster join` does. muster must have made its namespace.
    pub async fn join(&self, member: &Access) -> Result<()> {
        for object in manifest::membership(member) {
            apply(&self.host.client, &object).await?;
        }
        Ok(())
    }

    /// The copies of that many templates.
    pub fn copies(&self, templates: usize) -> f64 {
        (templates * self.flags.members) as f64
    }

    /// Waits until muster has been quiet for so long that it has no write left to make.
    pub async fn quiet(&self) -> Result<Served> {
        self.still_for(self.flags.quiet()).await
    }

    /// Waits for a short pause in the writes, which is enough wherever they are not being counted.
    pub async fn lull(&self) -> Result<Served> {
        self.still_for(self.flags.quiet().min(LULL)).await
    }

    async fn still_for(&self, period: Duration) -> Result<Served> {
        let (mut last, started) = (self.served().await?, Instant::now());
        let mut changed = started;
        while changed.elapsed() < period {
            sleep((period / 2).min(BETWEEN_COUNTS)).await;
            let now = self.served().await?;
            if now != last {
                let Served { host, members } = now.since(&last);
                ensure!(
                    started.elapsed() < STEP_TIMEOUT,
                    "the writes never end: {host} in the host, {members} in members"
                );
                (last, changed) = (now, Instant::now());
            }
        }
        Ok(last)
    }

    pub async fn served(&self) -> Result<Served> {
        let bare = self.members.iter().filter(|member| member.cluster.spec().flavour == Flavour::Bare);
        let mut members = try_join_all(bare.map(|member| Writes::read(&member.client))).await?;
        members.push(Writes::of_deployments(self.stand_ins.iter().map(|it| it.member.writes.load(Relaxed)).sum()));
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

pub async fn connect(kubeconfig: &Path) -> Result<Client> {
    let mut config = host_config(Some(kubeconfig), None).await?;
    config.proxy_url = None;
    Ok(Client::connect(config).await?)
}
