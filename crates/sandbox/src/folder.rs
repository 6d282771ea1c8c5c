use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Child,
    time::{Duration, Instant},
};

use crate::{Error, process::after_owner};

/// Marks a folder as a sandbox's, and is locked while that runs.
const MARKER: &str = ".muster-sandbox";
const LOCK_POLL: Duration = Duration::from_millis(20);

/// A private folder that is removed when this value is dropped or its owner dies.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    janitor: Child,
}

impl Folder {
    /// Takes `path`, which must be new, empty, or left by a sandbox that no longer runs.
    pub fn claim(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::at("create", path))?;
        let path = path.canonicalize().map_err(Error::at("resolve", path))?;
        let marker = path.join(MARKER);
        let entries = || fs::read_dir(&path).map_err(Error::at("read", &path));
        if !marker.exists() && entries()?.next().is_some() {
            return Err(Error::NotASandbox(path));
        }
        let lock = File::create(&marker).map_err(Error::at("create", &marker))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::InUse(path)),
            Err(TryLockError::Error(cause)) => return Err(Error::at("lock", &marker)(cause)),
        }
        fs::set_permissions(&path, Permissions::from_mode(0o700)).map_err(Error::at("restrict", &path))?;
        for stale in entries()?.flatten().map(|entry| entry.path()).filter(|entry| *entry != marker) {
            fs::remove_file(&stale).or_else(|_| fs::remove_dir_all(&stale)).map_err(Error::at("remove", &stale))?;
        }
        // The janitor holds the lock, so that no new sandbox moves in before it is done. It tries twice because
        // processes that are being killed at the same moment may still be writing.
        let mut janitor = after_owner(r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#);
        let janitor = janitor.arg(&path).stdout(lock).spawn().map_err(Error::at("watch over", &path))?;
        Ok(Self { path, janitor })
    }

    /// A new folder in the system's temporary one.
    pub fn temporary() -> Result<Self, Error> {
        let dir = tempfile::Builder::new().prefix("muster-").tempdir();
        Self::claim(&dir.map_err(Error::at("create a folder in", &std::env::temp_dir()))?.keep())
    }

    /// Waits up to `timeout` for the sandbox in `path` to end, and removes whatever it left.
    pub async fn clear(path: &Path, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        while path.exists() {
            let ended = File::open(path.join(MARKER)).map(|marker| marker.try_lock().is_ok());
            match ended {
                // The janitor lets go of the lock only after its work.
                Ok(true) if !path.exists() => break,
                Ok(true) => return fs::remove_dir_all(path).map_err(Error::at("remove", path)),
                _ if started.elapsed() < timeout => tokio::time::sleep(LOCK_POLL).await,
                Ok(false) => return Err(Error::InUse(path.to_owned())),
                Err(_) => return Err(Error::NotASandbox(path.to_owned())),
            }
        }
        Ok(())
    }

    /// Whether `path` is the folder of a sandbox, running or not.
    pub fn is_at(path: &Path) -> bool {
        path.join(MARKER).exists()
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file below the folder, creating the folders on the way.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<PathBuf, Error> {
        let path = self.path.join(name);
        let parent = path.parent().unwrap_or(&self.path);
        fs::create_dir_all(parent).map_err(Error::at("create", parent))?;
        // Staged in the root and renamed, so that whoever watches the file or its folder never sees half of it.
        let staged = tempfile::NamedTempFile::new_in(&self.path).map_err(Error::at("write in", &self.path))?;
        fs::write(&staged, contents).map_err(Error::at("write", &path))?;
        staged.persist(&path).map_err(|failed| Error::at("write", &path)(failed.error))?;
        Ok(path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes the janitor's pipe, which sets it to work.
        let _ = self.janitor.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_exclusive_and_goes_with_its_owner() {
        let folder = Folder::temporary().unwrap();
        let path = folder.path().to_owned();
        folder.write("deep/file", "x").unwrap();
        assert!(matches!(Folder::claim(&path), Err(Error::InUse(_))));
        assert!(path.join("deep/file").exists());
        drop(folder);
        assert!(!path.exists());
    }

    #[tokio::test]
    async fn someone_elses_files_are_neither_claimed_nor_cleared() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("thesis"), "x").unwrap();
        assert!(matches!(Folder::claim(dir.path()), Err(Error::NotASandbox(_))));
        assert!(matches!(Folder::clear(dir.path(), Duration::ZERO).await, Err(Error::NotASandbox(_))));
        assert!(dir.path().join("thesis").exists());
    }

    #[test]
    fn what_a_power_cut_left_is_swept_away() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(MARKER), "").unwrap();
        fs::create_dir_all(dir.path().join("etcd/member")).unwrap();
        let folder = Folder::claim(dir.path()).unwrap();
        assert!(!folder.path().join("etcd").exists());
    }
}
