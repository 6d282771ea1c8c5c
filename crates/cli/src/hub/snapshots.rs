//! `muster hub snapshots`. Each pod saves its own, so that one is left whichever volume is lost.

use std::{
    fs::{self, File},
    io::Write,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use muster_api::{Span, Time};
use muster_plan::json::text;
use nix::sys::statvfs::statvfs;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::{
    durable,
    etcd::{Etcd, Peers},
    in_use::Digests,
    quorum::Volume,
};
use crate::output::{note, warn};

const NAME: &str = "%Y%m%dT%H%M%SZ.db";
/// Beside each snapshot, in place of `db`: the keys that it needs.
pub const KEYS: &str = "keys.json";
const RETRY: Duration = Duration::from_secs(30);
/// The snapshot itself, etcd's growth, and a restore each take up to the database's size.
const ROOM: u64 = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    peers: Peers,
    #[command(flatten)]
    volume: Volume,
    /// Snapshots go in a folder below this one that is named after the pod
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// The time between two
    #[arg(long, value_name = "DURATION")]
    every: Span,
    /// How many to keep
    #[arg(long, value_name = "N")]
    keep: NonZeroUsize,
}

pub async fn run(Args { peers, volume, into, every, keep }: Args) -> Result<()> {
    let (etcd, folder) = (peers.connect(peers.ordinal()?).await?, into.join(&peers.pod));
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    loop {
        // By the last one's name, so that a pod that keeps restarting does not replace the older ones.
        let last = saved(&folder)?.pop().map(|(time, _)| time).unwrap_or_default();
        sleep(last.after(every.0).since(Time::now()).min(every.0)).await;
        match save(&etcd, &volume, &folder, keep.get()).await {
            Ok(path) => note(format_args!("Saved {}.", path.display())),
            Err(error) => {
                warn(format_args!("no snapshot was saved: {error:#}"));
                sleep(RETRY.min(every.0)).await;
            }
        }
    }
}

/// The oldest first.
fn saved(folder: &Path) -> Result<Vec<(Time, PathBuf)>> {
    let taken = |path: &Path| {
        let time = jiff::civil::DateTime::strptime(NAME, path.file_name()?.to_str()?).ok()?;
        jiff::tz::Offset::UTC.to_timestamp(time).ok().map(Time)
    };
    let entries = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut all = Vec::from_iter(entries.flatten().filter_map(|it| Some((taken(&it.path())?, it.path()))));
    all.sort();
    Ok(all)
}

async fn save(etcd: &Etcd, volume: &Volume, folder: &Path, keep: usize) -> Result<PathBuf> {
    // Only a member of a quorum answers this, so one that is cut off saves no stale data over its good snapshots.
    etcd.call("kv/range", json!({"key": STANDARD.encode("/")})).await?;
    let size: u64 = text(&etcd.call("maintenance/status", json!({})).await?["dbSize"]).parse()?;
    let has_room =
        || statvfs(folder).map(|it| it.blocks_available() as u128 * it.fragment_size() as u128 > (ROOM * size).into());
    let staged = folder.join("partial");
    let mut file = File::create(&staged)?;
    while !has_room()? {
        ensure!(drop_oldest(folder, 1)?, "the volume lacks room for {ROOM} times etcd's {size} bytes");
    }
    let keys: Digests = durable::read(&volume.path("keys-in-use.json"))?;
    download(etcd, &mut file).await?;
    let path = folder.join(Time::now().0.strftime(NAME).to_string());
    durable::write(&path.with_extension(KEYS), &keys)?;
    durable::rename(&staged, &path)?;
    while drop_oldest(folder, keep)? {}
    Ok(path)
}

/// Returns whether there were more than `keep`.
fn drop_oldest(folder: &Path, keep: usize) -> Result<bool> {
    let all = saved(folder)?;
    let Some((_, oldest)) = all.first().filter(|_| all.len() > keep) else { return Ok(false) };
    fs::remove_file(oldest)?;
    fs::remove_file(oldest.with_extension(KEYS)).ok();
    Ok(true)
}

/// etcd sends the database in pieces, and last its SHA-256 digest, which a restore needs too.
async fn download(etcd: &Etcd, file: &mut File) -> Result<()> {
    let mut lines = etcd.0.stream("/v3/maintenance/snapshot", "{}".into()).await?;
    let (mut digest, mut last) = (Sha256::new(), Vec::new());
    while let Some(line) = lines.next().await {
        digest.update(&last);
        last = STANDARD.decode(text(&serde_json::from_slice::<Value>(&line?)?["result"]["blob"]))?;
        file.write_all(&last)?;
    }
    ensure!(*digest.finalize() == *last, "etcd did not send all of it");
    Ok(file.sync_all()?)
}
