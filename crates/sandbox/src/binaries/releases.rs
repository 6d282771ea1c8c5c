//! Installs from the Kubernetes and etcd projects' own releases.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File, Permissions},
    io::{self, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use flate2::read::GzDecoder;
use tempfile::NamedTempFile;

use super::download::Downloader;
use crate::Error;

/// The version that is installed when no binaries are found.
pub const KUBERNETES_VERSION: &str = "1.34.3";
/// The etcd that is installed with it.
pub const ETCD_VERSION: &str = "3.4.16";
pub const KUBERNETES_PROGRAMS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// Where the releases are, and which of them fit this machine.
pub(super) struct Releases {
    pub kubernetes: String,
    pub etcd: String,
    /// As the projects name it. They release servers for Linux only.
    pub architecture: Option<&'static str>,
}

impl Releases {
    pub fn official() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            architecture: match (OS, ARCH) {
                ("linux", "x86_64") => Some("amd64"),
                ("linux", "aarch64") => Some("arm64"),
                _ => None,
            },
        }
    }

    /// Puts every program in `bin`. None gets its name there before its checksum has matched.
    pub async fn install(&self, bin: &Path) -> Result<(), Error> {
        let unreleased = || Error::Install { cause: format!("Kubernetes releases no servers for {OS} on {ARCH}") };
        let architecture = self.architecture.ok_or_else(unreleased)?;
        fs::create_dir_all(bin).map_err(Error::at("create", bin))?;
        let downloader = Downloader::new()?;
        let staged = || NamedTempFile::new_in(bin).map_err(Error::at("write in", bin));

        for program in KUBERNETES_PROGRAMS {
            let url = format!("{}/v{KUBERNETES_VERSION}/bin/linux/{architecture}/{program}", self.kubernetes);
            let mut file = staged()?;
            downloader.fetch(&url, &format!("{url}.sha256"), file.as_file_mut()).await?;
            publish(file, &bin.join(program))?;
        }

        let release = format!("{}/v{ETCD_VERSION}", self.etcd);
        let url = format!("{release}/etcd-v{ETCD_VERSION}-linux-{architecture}.tar.gz");
        let (mut archive, mut etcd) = (staged()?, staged()?);
        downloader.fetch(&url, &format!("{release}/SHA256SUMS"), archive.as_file_mut()).await?;
        let unpacked = unpack("etcd", archive.as_file_mut(), etcd.as_file_mut());
        unpacked.map_err(|cause| Error::Install { cause: format!("cannot unpack {url}: {cause}") })?;
        publish(etcd, &bin.join("etcd"))
    }
}

/// Copies one file out of a `.tar.gz`. The archive's own paths are never written to.
fn unpack(name: &str, archive: &mut File, into: &mut File) -> io::Result<()> {
    archive.rewind()?;
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(name) {
            return io::copy(&mut entry, into).map(drop);
        }
    }
    Err(io::Error::other(format!("it holds no {name}")))
}

fn publish(file: NamedTempFile, path: &Path) -> Result<(), Error> {
    fs::set_permissions(&file, Permissions::from_mode(0o755)).map_err(Error::at("write", path))?;
    file.persist(path).map(drop).map_err(|failed| Error::at("write", path)(failed.error))
}
