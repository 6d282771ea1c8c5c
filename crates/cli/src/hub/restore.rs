//! `muster hub restore`: the second half of the chart's restore Job.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, bail};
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
    /// The Helm revision that asks for it
    #[arg(long)]
    revision: u32,
}

/// Each restore that has ended on the volume, as its revision and snapshot. A stored format.
const DONE: &str = "restores.json";

pub async fn run(host_flags: &HostFlags, Args { namespace, volume, snapshot, restored, revision }: Args) -> Result<()> {
    let (mut done, this): (Vec<_>, _) = (durable::read(&volume.path(DONE))?, (revision, snapshot.clone()));
    // `helm rollback` makes the Job again, and the revision of a restore is the first that it would go back to.
    if done.contains(&this) {
        fs::remove_dir_all(&restored).with_context(|| format!("cannot remove {}", restored.display()))?;
        bail!(
            "revision {revision} has restored {} before, so the hub's data stays as it is; clear hub.restore.snapshot to start the hub",
            snapshot.display()
        );
    }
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
    done.push(this);
    durable::write(&volume.path(DONE), &done)?;
    note(format_args!("Restored {}. Clear hub.restore.snapshot to start the hub.", snapshot.display()));
    Ok(())
}
