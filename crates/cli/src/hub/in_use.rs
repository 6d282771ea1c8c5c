//! A file on etcd's volume that names the keys which its data may be encrypted with. It travels with every snapshot of
//! the volume, so that a hub never starts with keys that do not fit.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};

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
        let digests = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Digests::new()),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
        };
        digests.with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// After a power cut, the file is either the old one or the new one.
    pub fn write(&self, digests: &Digests) -> Result<()> {
        let replace = || {
            let staged = self.path.with_extension("new");
            let mut file = File::create(&staged)?;
            file.write_all(&serde_json::to_vec(digests)?)?;
            file.sync_all()?;
            fs::rename(staged, &self.path)?;
            File::open(std::path::absolute(&self.path)?.parent().ok_or(ErrorKind::NotFound)?)?.sync_all()
        };
        let replaced: io::Result<()> = replace();
        replaced.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
