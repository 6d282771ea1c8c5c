//! Downloads a file and checks it against its published checksum.

use std::{io::Write, time::Duration};

use bytes::Bytes;
use http::{Uri, header::LOCATION};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use crate::Error;

/// How long a server may send nothing.
const STALL: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;
const MAX_CHECKSUMS_BYTES: u64 = 64 << 10;
const MAX_FILE_BYTES: u64 = 1 << 30;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Downloader {
    client: Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
}

impl Downloader {
    pub fn new() -> Result<Self, Error> {
        #[expect(deprecated, reason = "ring lacks post-quantum algorithms, but is the one provider that muster links")]
        let provider = rustls::crypto::ring::default_provider();
        let connector = HttpsConnectorBuilder::new().with_provider_and_native_roots(provider);
        let connector = connector.map_err(|cause| Error::Install { cause: format!("cannot set up TLS: {cause}") })?;
        Ok(Self {
            client: Client::builder(TokioExecutor::new()).build(connector.https_or_http().enable_http1().build()),
        })
    }

    /// Writes `url` to `file`, and fails unless its SHA-256 is the one that `checksums_url` gives for it.
    pub async fn fetch(&self, url: &str, checksums_url: &str, file: &mut (impl Write + Send)) -> Result<(), Error> {
        let name = url.rsplit('/').next().unwrap_or(url);
        let mut checksums = Vec::new();
        let listed = self.copy(checksums_url, &mut checksums, MAX_CHECKSUMS_BYTES, &ProgressBar::hidden()).await;
        listed.map_err(|cause| failure(checksums_url, &cause))?;
        let unlisted = || Error::Install { cause: format!("{checksums_url} has no checksum for {name}") };
        let expected = checksum_of(name, &String::from_utf8_lossy(&checksums)).ok_or_else(unlisted)?;

        let style = ProgressStyle::with_template("{msg:36} {wide_bar} {bytes}/{total_bytes}");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let bar = bar.with_message(name.to_owned()).with_finish(ProgressFinish::Abandon);
        let actual = self.copy(url, file, MAX_FILE_BYTES, &bar).await.map_err(|cause| failure(url, &cause))?;
        if actual != expected {
            let cause = format!("{url} has the checksum {actual}, not the published {expected}, and was discarded");
            return Err(Error::Install { cause });
        }
        Ok(())
    }

    /// Returns the SHA-256 of what it wrote.
    async fn copy(&self, url: &str, to: &mut impl Write, limit: u64, bar: &ProgressBar) -> Result<String, Cause> {
        let mut body = self.open(url.parse()?).await?;
        if let Some(length) = body.size_hint().exact() {
            bar.set_length(length);
        }
        let (mut digest, mut written) = (Sha256::new(), 0);
        while let Some(frame) = timeout(STALL, body.frame()).await? {
            let Ok(data) = frame?.into_data() else { continue };
            written += data.len() as u64;
            if written > limit {
                return Err(format!("it is larger than {limit} bytes").into());
            }
            digest.update(&data);
            to.write_all(&data)?;
            bar.set_position(written);
        }
        Ok(format!("{:x}", digest.finalize()))
    }

    async fn open(&self, mut url: Uri) -> Result<Incoming, Cause> {
        for _ in 0..=MAX_REDIRECTS {
            let response = timeout(STALL, self.client.get(url.clone())).await??;
            match (response.status(), response.headers().get(LOCATION)) {
                (status, _) if status.is_success() => return Ok(response.into_body()),
                (status, Some(location)) if status.is_redirection() => url = redirect(&url, location.to_str()?)?,
                (status, _) => return Err(format!("the server answered {status}").into()),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times").into())
    }
}

fn redirect(from: &Uri, location: &str) -> Result<Uri, Cause> {
    let mut to = location.parse::<Uri>()?.into_parts();
    if to.scheme.is_none() {
        (to.scheme, to.authority) = (from.scheme().cloned(), from.authority().cloned());
    }
    let to = Uri::from_parts(to)?;
    if from.scheme_str() == Some("https") && to.scheme_str() != Some("https") {
        return Err("it redirects away from HTTPS".into());
    }
    Ok(to)
}

/// Reads `sha256sum`'s format, or a lone checksum.
fn checksum_of(name: &str, checksums: &str) -> Option<String> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64 && sum.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        words.next().is_none_or(|file| file.trim_start_matches('*') == name).then(|| sum.to_ascii_lowercase())
    })
}

fn failure(url: &str, cause: &Cause) -> Error {
    let chain = std::iter::successors(Some(&**cause as &dyn std::error::Error), |cause| cause.source());
    let causes: Vec<_> = chain.map(ToString::to_string).collect();
    Error::Install { cause: format!("cannot download {url}: {}", causes.join(": ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_change_the_host_but_not_leave_https() {
        let from = Uri::from_static("https://one.invalid/a");
        assert_eq!(redirect(&from, "/b").unwrap(), "https://one.invalid/b");
        assert_eq!(redirect(&from, "https://two.invalid/b?c").unwrap(), "https://two.invalid/b?c");
        assert!(redirect(&from, "http://two.invalid/b").is_err());
    }
}
