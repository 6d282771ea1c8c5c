//! What keeps a hub of three from splitting in two: a record in the cluster around it, and a stamp on each volume.
//!
//! While the record exists, no pod starts a new etcd cluster. It also says when the hub was last restored, and a volume
//! whose data is from before that gives it up.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use muster_api::Time;
use muster_client::{Patch, resource::ApiResource};
use serde_json::json;

use super::durable;
use crate::{host::Host, output::note};

/// A ConfigMap, and a stored format.
pub const RECORD: &str = "muster-hub-quorum";
const RESTORED_AT: &str = "restoredAt";

/// When the hub was last restored, which is the default for never. `None` if it has only ever had one pod.
pub async fn read(cluster: &Host, namespace: &str) -> Result<Option<Time>> {
    let Some(record) = cluster.get::<ConfigMap>(namespace, RECORD).await? else { return Ok(None) };
    let time = record.data.unwrap_or_default().get(RESTORED_AT).map(|time| time.parse()).transpose();
    Ok(Some(
        time.with_context(|| format!("{RESTORED_AT} of the ConfigMap {RECORD} is no time"))?
            .map(Time)
            .unwrap_or_default(),
    ))
}

/// Creates the record if need be. Without a time, it keeps the one that it has.
pub async fn record(cluster: &Host, namespace: &str, restored_at: Option<Time>) -> Result<()> {
    let mut record = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": RECORD}});
    restored_at.inspect(|time| record["data"] = json!({RESTORED_AT: time}));
    let manager = if restored_at.is_some() { "muster-restore" } else { "muster" };
    let path = format!("{}?fieldManager={manager}", ApiResource::of::<ConfigMap>().object(namespace, RECORD));
    let written = cluster.client.patch(&path, Patch::Apply, record.to_string().into()).await;
    written.map(drop).map_err(|error| cluster.failure(&format!("write the ConfigMap {RECORD}"), &error))
}

#[derive(clap::Args)]
pub struct Volume {
    /// Where etcd's volume is mounted
    #[arg(long = "volume", value_name = "DIR")]
    root: PathBuf,
}

impl Volume {
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    pub fn data(&self) -> PathBuf {
        self.path("data")
    }

    pub fn has_data(&self) -> Result<bool> {
        self.data().join("member/wal").try_exists().context("cannot read etcd's data")
    }

    /// The restore that its data descends from.
    pub fn stamp(&self) -> Result<Time> {
        durable::read(&self.path("restored-at.json"))
    }

    pub fn set_stamp(&self, restored_at: Time) -> Result<()> {
        durable::write(&self.path("restored-at.json"), &restored_at)
    }

    /// The data stays on the volume until the next time.
    pub fn set_data_aside(&self) -> Result<()> {
        let aside = self.path("data-before-restore");
        if self.has_data()? && aside.exists() {
            fs::remove_dir_all(&aside).with_context(|| format!("cannot remove {}", aside.display()))?;
        }
        if self.has_data()? {
            durable::rename(&self.data(), &aside).context("cannot move etcd's data")?;
            note(format_args!("The data from before the restore is in {}.", aside.display()));
        }
        Ok(())
    }
}
