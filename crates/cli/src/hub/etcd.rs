//! The hub's three etcd members, which are asked through their JSON gateway.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use muster_client::{Client, decode, x509};
use serde::Deserialize;
use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Peers {
    /// This pod's name, which ends in its ordinal
    #[arg(long, value_name = "NAME")]
    pub pod: String,
    /// Where each pod's etcd takes clients, in the order of their ordinals (repeatable)
    #[arg(long = "client-url", value_name = "URL", required = true)]
    client_urls: Vec<String>,
    /// Where each takes its peers (repeatable)
    #[arg(long = "peer-url", value_name = "URL", required = true)]
    pub peer_urls: Vec<String>,
    /// The folder with ca.crt, tls.crt and tls.key, by which they know each other
    #[arg(long, value_name = "DIR")]
    tls: PathBuf,
}

#[derive(Deserialize)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    pub is_learner: bool,
}

pub struct Etcd(pub Client);

impl Peers {
    pub fn ordinal(&self) -> Result<usize> {
        ensure!(self.client_urls.len() == self.peer_urls.len(), "give --client-url and --peer-url once for each pod");
        let ordinal = self.pod.rsplit('-').next().and_then(|ordinal| ordinal.parse().ok());
        ordinal.filter(|it| *it < self.peer_urls.len()).context("--pod does not end in the ordinal of one of the pods")
    }

    pub fn client_url(&self) -> Result<&str> {
        Ok(&self.client_urls[self.ordinal()?])
    }

    pub fn peer_url(&self) -> Result<&str> {
        Ok(&self.peer_urls[self.ordinal()?])
    }

    /// As etcd's configuration has it.
    pub fn security(&self) -> Value {
        let [authority, certificate, key] = ["ca.crt", "tls.crt", "tls.key"].map(|name| self.tls.join(name));
        json!({"trusted-ca-file": authority, "cert-file": certificate, "key-file": key, "client-cert-auth": true})
    }

    pub async fn connect(&self, ordinal: usize) -> Result<Etcd> {
        let read = |name| {
            let path = self.tls.join(name);
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut config = kube::Config::new(self.client_urls[ordinal].parse()?);
        config.root_cert = Some(x509::certificates(&String::from_utf8(read("ca.crt")?)?));
        config.auth_info.client_certificate_data = Some(STANDARD.encode(read("tls.crt")?));
        config.auth_info.client_key_data = Some(STANDARD.encode(read("tls.key")?).into());
        Ok(Etcd(Client::connect(config).await?.with_deadline(DEADLINE)))
    }

    /// The first other pod that answers, by its ordinal, and the members that it knows. `Err` within says why none did.
    pub async fn ask_others(&self) -> Result<Result<(usize, Etcd, Vec<Member>), String>> {
        let (own, mut silent) = (self.ordinal()?, Vec::new());
        for ordinal in (0..self.client_urls.len()).filter(|ordinal| *ordinal != own) {
            let etcd = self.connect(ordinal).await?;
            match etcd.members().await {
                Ok(members) => return Ok(Ok((ordinal, etcd, members))),
                Err(error) => silent.push(format!("{error:#}")),
            }
        }
        Ok(Err(silent.join("; ")))
    }
}

impl Etcd {
    /// `method` is a path below `/v3`.
    pub async fn call(&self, method: &str, request: Value) -> Result<Value> {
        let reply = self.0.create(&format!("/v3/{method}"), request.to_string().into()).await;
        reply.and_then(|reply| decode(&reply)).map_err(|error| anyhow!("{}: {method}: {error}", self.0.server()))
    }

    pub async fn members(&self) -> Result<Vec<Member>> {
        Ok(serde_json::from_value(self.call("cluster/member/list", json!({})).await?["members"].take())?)
    }
}
