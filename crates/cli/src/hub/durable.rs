//! Files on the hub's volume that must outlast a power cut.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

/// The default if there is no such file.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let value = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)),
    };
    value.with_context(|| format!("cannot read {}", path.display()))
}

/// Whatever happens, the file is either the old one or the new one.
pub fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let replace = || {
        let staged = path.with_extension("new");
        let mut file = File::create(&staged)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        file.sync_all()?;
        rename(&staged, path)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    File::open(std::path::absolute(to)?.parent().ok_or(ErrorKind::NotFound)?)?.sync_all()
}
