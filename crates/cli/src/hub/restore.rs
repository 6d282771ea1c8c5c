//! `muster hub restore`: the second half of the chart's restore Job.

use std::{fs::File, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use muster_api::Time;

use super::{
    durable,
    in_use::Digests,
    quorum::{self, Volume},
    snapshots::KEYS,
};
use crate::{host::HostFlags, output::note, usage};

#[derive(clap::Args)]
pub struct Args {
    /// The hub's namespace
    #[arg(long, value_parser = usage::namespace)]
    namespace: String,
    #[command(flatten)]
    volume: Volume,
    /// The snapshot that was restored
    #[arg(long, value_name = "FILE")]
    snapshot: PathBuf,
    /// The data folder that was made of it, on the same volume
    #[arg(long, value_name = "DIR")]
    restored: PathBuf,
}

pub async fn run(host_flags: &HostFlags, Args { namespace, volume, snapshot, restored }: Args) -> Result<()> {
    let cluster = host_flags.connect().await?;
    let earlier = quorum::read(&cluster, &namespace).await?.unwrap_or_default().max(volume.stamp()?);
    let restored_at = Time::now().max(earlier.after(Duration::from_secs(1)));
    // etcd holds this lock for as long as it runs, and the hub's pod may still be stopping.
    if let Ok(database) = File::open(volume.data().join("member/snap/db")) {
        tokio::task::spawn_blocking(move || database.lock()).await??;
    }
    let keys: Digests = durable::read(&snapshot.with_extension(KEYS))?;
    volume.set_data_aside()?;
    durable::write(&volume.path("keys-in-use.json"), &keys)?;
    volume.set_stamp(restored_at)?;
    quorum::record(&cluster, &namespace, Some(restored_at)).await?;
    durable::rename(&restored, &volume.data()).with_context(|| format!("cannot move {}", restored.display()))?;
    note(format_args!("Restored {}. Clear hub.restore.snapshot to start the hub.", snapshot.display()));
    Ok(())
}
