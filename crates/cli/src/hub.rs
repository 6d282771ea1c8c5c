//! `muster hub`: what the chart's hub runs beside its API server, to keep Secret data encrypted in etcd.
//!
//! The keys are made here and not by Helm, which would make new ones under Argo CD and drop them in a rollback.

mod in_use;
mod keys;
mod reencrypt;

use anyhow::Result;
use clap::Subcommand;

use crate::host::Target;

/// The group and the plural of each kind that holds Secret data.
const ENCRYPTED: [(&str, &str); 5] = [
    ("", "secrets"),
    (muster_api::GROUP, "bundles"),
    (muster_api::GROUP, "clusterbundles"),
    (muster_api::GROUP, "overrides"),
    (muster_api::GROUP, "clusteroverrides"),
];

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write the API server's EncryptionConfiguration from a Secret in the cluster around the hub, adding a new key to it
    Keys(keys::Args),
    /// Have the hub store its Secret data with the present key, and then wait to be stopped
    Reencrypt(reencrypt::Args),
}

pub async fn run(target: &Target, Args { command }: Args) -> Result<()> {
    match command {
        Command::Keys(args) => keys::run(target, args).await,
        Command::Reencrypt(args) => reencrypt::run(target, args).await,
    }
}
