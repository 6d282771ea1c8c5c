//! `muster hub`: what the chart's hub runs beside its API server, to keep Secret data encrypted in etcd.
//!
//! The keys are made here and not by Helm, which would make new ones under Argo CD and drop them in a rollback.

mod in_use;
mod keys;
mod reencrypt;

use anyhow::Result;

use crate::host::HostFlags;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the API server's EncryptionConfiguration from a Secret in the cluster around the hub, adding a new key to it
    Keys(keys::Args),
    /// Have the hub store its Secret data with the present key, and then wait to be stopped
    Reencrypt(in_use::KeysInUse),
}

pub async fn run(host_flags: &HostFlags, command: Command) -> Result<()> {
    match command {
        Command::Keys(args) => keys::run(host_flags, args).await,
        Command::Reencrypt(in_use) => reencrypt::run(host_flags, &in_use).await,
    }
}
