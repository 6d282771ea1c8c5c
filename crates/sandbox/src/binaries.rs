//! Finds the programs that a sandbox runs, installing them if need be.

mod download;
mod releases;
#[cfg(test)]
mod tests;

use std::{
    env,
    fs::{self, File, TryLockError},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

pub use self::releases::{ETCD_VERSION, KUBERNETES_VERSION};
use self::releases::{KUBERNETES_PROGRAMS, Releases};
use crate::{Error, Process};

/// The environment variable that names a folder of binaries.
pub const BIN_DIR_VARIABLE: &str = "MUSTER_SANDBOX_BIN";
const PACKAGE_MANAGERS: [&str; 3] = ["micromamba", "mamba", "conda"];
const LOCK_POLL: Duration = Duration::from_millis(100);

/// The absolute paths of a sandbox's programs.
#[derive(Clone, Debug)]
pub struct Binaries {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
    pub kubectl: PathBuf,
    /// A sandbox runs without it.
    pub helm: Option<PathBuf>,
}

impl Binaries {
    /// Takes the binaries from `dir`, else from the folder in [`BIN_DIR_VARIABLE`], else from PATH, else from the
    /// user's cache, where they are installed on first use. Progress goes to standard error.
    pub async fn locate(dir: Option<&Path>) -> Result<Self, Error> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let sources = Sources {
            dir: dir.map(Path::to_owned).or_else(|| variable(BIN_DIR_VARIABLE)),
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            cache: cache.map(|cache| cache.join("muster")),
            releases: Releases::official(),
        };
        sources.locate().await
    }

    /// Fails with the names of what `dirs` lack.
    fn within(dirs: &[PathBuf]) -> Result<Self, String> {
        let mut missing = Vec::new();
        let mut require = |name| {
            find(dirs, name).unwrap_or_else(|| {
                missing.push(name);
                PathBuf::new()
            })
        };
        let etcd = require("etcd");
        let [api_server, controller_manager, scheduler, kubectl] = KUBERNETES_PROGRAMS.map(require);
        if !missing.is_empty() {
            return Err(missing.join(", "));
        }
        Ok(Self { etcd, api_server, controller_manager, scheduler, kubectl, helm: find(dirs, "helm") })
    }
}

/// Everywhere that binaries can come from, in order of preference.
struct Sources {
    dir: Option<PathBuf>,
    path: Vec<PathBuf>,
    cache: Option<PathBuf>,
    releases: Releases,
}

impl Sources {
    async fn locate(&self) -> Result<Binaries, Error> {
        let dir = match (&self.dir, Binaries::within(&self.path)) {
            (Some(dir), _) => dir.clone(),
            (None, Ok(on_path)) => return Ok(on_path),
            (None, Err(_)) => self.install().await?,
        };
        let found = Binaries::within(std::slice::from_ref(&dir));
        let found = found.map_err(|missing| Error::MissingBinaries { dir, missing })?;
        Ok(Binaries { helm: found.helm.or_else(|| find(&self.path, "helm")), ..found })
    }

    /// Fills the cache unless it is complete, and returns its folder of binaries.
    async fn install(&self) -> Result<PathBuf, Error> {
        let no_cache = || Error::Install { cause: "there is no cache to install into: HOME is not set".into() };
        let cache = self.cache.as_ref().ok_or_else(no_cache)?;
        let prefix = cache.join(format!("kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}"));
        let (bin, complete) = (prefix.join("bin"), prefix.join(".complete"));
        fs::create_dir_all(cache).map_err(Error::at("create", cache))?;
        let _lock = lock(&cache.join("install.lock")).await?;
        if complete.exists() && Binaries::within(std::slice::from_ref(&bin)).is_ok() {
            return Ok(bin);
        }
        if prefix.exists() {
            fs::remove_dir_all(&prefix).map_err(Error::at("remove the unfinished", &prefix))?;
        }
        eprintln!("Installing Kubernetes {KUBERNETES_VERSION} and etcd {ETCD_VERSION} in {}", prefix.display());
        match PACKAGE_MANAGERS.iter().find_map(|name| find(&self.path, name)) {
            Some(manager) => install_packages(&manager, &prefix, &cache.join("install.log")).await?,
            None => self.releases.install(&bin).await?,
        }
        fs::write(&complete, "").map_err(Error::at("write", &complete))?;
        Ok(bin)
    }
}

async fn install_packages(manager: &Path, prefix: &Path, log: &Path) -> Result<(), Error> {
    let mut command = Command::new(manager);
    command.args(["create", "-y", "-q", "-p"]).arg(prefix).args(["-c", "conda-forge", "--override-channels"]).args([
        &format!("kubernetes-server={KUBERNETES_VERSION}"),
        &format!("kubernetes-client={KUBERNETES_VERSION}"),
        &format!("etcd={ETCD_VERSION}"),
        "kubernetes-helm",
    ]);
    fs::write(log, "").map_err(Error::at("write", log))?;
    let mut process = Process::spawn(&manager.display().to_string(), &mut command, log)?;
    if process.wait().await.success() {
        return Ok(());
    }
    process.check().map_err(|failure| Error::Install { cause: failure.to_string() })
}

/// Waits for any other installation. It polls, so that Ctrl-C can end the wait.
async fn lock(path: &Path) -> Result<File, Error> {
    let file = File::create(path).map_err(Error::at("create", path))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::Error(cause)) => return Err(Error::at("lock", path)(cause)),
        }
    }
}

fn find(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    let executable =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    dirs.iter().filter_map(|dir| std::path::absolute(dir.join(name)).ok()).find(executable)
}
