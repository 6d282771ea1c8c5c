//! A file on etcd's volume that names the keys which its data may be encrypted with. It travels with every snapshot of
//! the volume, so that a hub never starts with keys that do not fit.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;

use super::durable;

/// Each key's name, and its SHA-256 digest. A stored format.
pub type Digests = BTreeMap<String, String>;

#[derive(clap::Args)]
pub struct KeysInUse {
    /// The file on etcd's volume that says which keys its data needs
    #[arg(long = "keys-in-use", value_name = "FILE")]
    path: PathBuf,
    /// The name of the key to encrypt with [default: none, which decrypts]
    #[arg(long = "key", value_name = "NAME")]
    pub present: Option<String>,
}

impl KeysInUse {
    /// Empty for a new volume, and for one that was never encrypted.
    pub fn read(&self) -> Result<Digests> {
        durable::read(&self.path)
    }

    pub fn write(&self, digests: &Digests) -> Result<()> {
        durable::write(&self.path, digests)
    }
}
