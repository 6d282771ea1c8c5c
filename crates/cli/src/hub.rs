//! `muster hub`: what the chart's hub runs beside etcd and its API server, to keep Secret data encrypted, and with three
//! replicas to form a quorum and take snapshots.
//!
//! The keys are made here and not by Helm, which would make new ones under Argo CD and drop them in a rollback.

mod durable;
mod etcd;
mod in_use;
mod join;
mod keys;
mod quorum;
mod reencrypt;
mod restore;
mod snapshots;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::host::HostFlags;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the API server's EncryptionConfiguration from a Secret in the cluster around the hub, adding a new key to it
    Keys(keys::Args),
    /// Have the hub store its Secret data with the present key, and then wait to be stopped
    Reencrypt(reencrypt::Args),
    /// Write etcd's configuration, having added this pod to the others' quorum if its volume is empty
    Join(join::Args),
    /// Give this pod's etcd its vote, once it has caught up
    Promote(etcd::Peers),
    /// Save snapshots of this pod's etcd until stopped
    Snapshots(snapshots::Args),
    /// Put what etcdutl has restored in place of this volume's data, and have the other pods give up theirs
    Restore(restore::Args),
}

pub async fn run(host_flags: &HostFlags, command: Command) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let is_daemon = matches!(command, Command::Reencrypt(_) | Command::Snapshots(_));
    let work = async {
        match command {
            Command::Keys(args) => keys::run(host_flags, args).await,
            Command::Reencrypt(args) => reencrypt::run(host_flags, &args).await,
            Command::Join(args) => join::run(host_flags, args).await,
            Command::Promote(peers) => join::promote(&peers).await,
            Command::Snapshots(args) => snapshots::run(args).await,
            Command::Restore(args) => restore::run(host_flags, args).await,
        }
    };
    tokio::select! {
        ended = work => ended,
        _ = terminate.recv() => is_daemon.then_some(()).ok_or_else(|| anyhow::anyhow!("it was stopped")),
    }
}
