//! `muster hub join` and `promote`. A pod with an empty volume joins as a learner, which has no vote until it holds all
//! the data. So a pod that never starts costs the others no quorum.

use std::{collections::HashSet, fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    etcd::{Member, Peers},
    quorum::{self, RECORD, Volume},
};
use crate::{
    host::{Host, HostFlags},
    output::{note, safe},
    usage,
};

const RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The hub's namespace
    #[arg(long, value_parser = usage::namespace)]
    namespace: String,
    #[command(flatten)]
    peers: Peers,
    #[command(flatten)]
    volume: Volume,
    /// Where to write etcd's configuration
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    /// Flags of etcd, each as --NAME=VALUE. It reads none beside a configuration file
    #[arg(last = true)]
    flags: Vec<String>,
}

pub async fn run(host_flags: &HostFlags, Args { namespace, peers, volume, output, flags }: Args) -> Result<()> {
    let (cluster, mut settings) = (host_flags.connect().await?, settings(&flags)?);
    let recorded = quorum::read(&cluster, &namespace).await?;
    if let Some(restored_at) = recorded
        && volume.stamp()? < restored_at
    {
        volume.set_data_aside()?;
        volume.set_stamp(restored_at)?;
    }
    // The record may have been left behind when the volumes moved. Only a hub of three gives data to a later pod.
    if recorded.is_none() && peers.ordinal()? > 0 && volume.has_data()? {
        quorum::record(&cluster, &namespace, None).await?;
    }
    let (own, founds) = (peers.peer_url()?, peers.ordinal()? == 0 && recorded.is_none());
    let others = match volume.has_data()? {
        true => Vec::new(),
        false => patiently(async || enter(&cluster, &namespace, &peers, founds).await).await,
    };
    let members = others.iter().flat_map(|it| it.peer_urls.iter().map(|url| format!("{}={url}", it.id)));
    let fixed = json!({
        "name": peers.pod,
        "data-dir": volume.data(),
        "advertise-client-urls": peers.client_url()?,
        "initial-advertise-peer-urls": own,
        "initial-cluster": Vec::from_iter(members.chain([format!("{}={own}", peers.pod)])).join(","),
        // etcd reads it only while it has no data, and must then not found a cluster unless that was meant.
        "initial-cluster-state": if founds && others.is_empty() { "new" } else { "existing" },
        "client-transport-security": peers.security(),
        "peer-transport-security": peers.security(),
        "enable-grpc-gateway": true,
    });
    fixed.as_object().into_iter().flatten().for_each(|(name, value)| settings[name] = value.clone());
    fs::write(&output, settings.to_string()).with_context(|| format!("cannot write {}", output.display()))
}

fn settings(flags: &[String]) -> Result<Value> {
    let setting = |flag: &String| {
        let Some(flag) = flag.strip_prefix("--") else {
            bail!("{} is no flag of etcd; write --NAME=VALUE", safe(flag))
        };
        let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
        // This one is text even where it is a number of hours.
        let typed = value.parse::<Value>().ok().filter(|_| name != "auto-compaction-retention");
        Ok((name.to_owned(), typed.unwrap_or_else(|| value.into())))
    };
    flags.iter().map(setting).collect()
}

/// Adds this pod as a learner, and returns the other members. There are none if it `founds` the cluster.
async fn enter(cluster: &Host, namespace: &str, peers: &Peers, founds: bool) -> Result<Vec<Member>> {
    let (asked, etcd, mut members) = match peers.ask_others().await? {
        Ok(answer) => answer,
        Err(_) if founds => return Ok(Vec::new()),
        Err(why) => bail!(
            "no other pod's etcd answers ({why}). If the hub had one replica until now, delete the pod muster-hub-0. If \
             all its data is lost, restore a snapshot, or delete the ConfigMap {RECORD} and this pod to start empty"
        ),
    };
    quorum::record(cluster, namespace, None).await?;
    let own = peers.peer_url()?;
    if let [alone] = &mut members[..]
        && !alone.peer_urls.contains(&peers.peer_urls[asked])
    {
        // A hub of one, and one that was just restored, has only a loopback address.
        alone.peer_urls = vec![peers.peer_urls[asked].clone()];
        etcd.call("cluster/member/update", json!({"ID": alone.id, "peerURLs": alone.peer_urls})).await?;
    }
    for former in Vec::from_iter(members.extract_if(.., |it| it.peer_urls == [own])) {
        etcd.call("cluster/member/remove", json!({"ID": former.id})).await?;
    }
    if members.iter().any(|it| it.is_learner) {
        bail!("another pod is still catching up");
    }
    let mut added = etcd.call("cluster/member/add", json!({"peerURLs": [own], "isLearner": true})).await?;
    let members: Vec<Member> = serde_json::from_value(added["members"].take())?;
    Ok(members.into_iter().filter(|it| it.peer_urls != [own]).collect())
}

pub async fn promote(peers: &Peers) -> Result<()> {
    let etcd = peers.connect(peers.ordinal()?).await?;
    let promote = async || {
        let status = etcd.call("maintenance/status", json!({})).await?;
        if status["isLearner"] == true {
            let (_, other, _) = peers.ask_others().await?.map_err(|why| anyhow!(why))?;
            other.call("cluster/member/promote", json!({"ID": status["header"]["member_id"]})).await?;
            note("This pod's etcd has caught up, and has a vote.");
        }
        Ok(())
    };
    patiently(promote).await;
    Ok(())
}

/// Tries until it works, and says each new reason why it did not.
async fn patiently<T>(attempt: impl AsyncFn() -> Result<T>) -> T {
    let mut said = HashSet::new();
    loop {
        match attempt().await.map_err(|error| safe(&format!("{error:#}"))) {
            Ok(done) => return done,
            Err(why) if said.insert(why.clone()) => note(format_args!("Waiting: {why}")),
            Err(_) => {}
        }
        sleep(RETRY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcds_flags_become_settings_of_their_own_type() {
        let flags =
            ["--quota-backend-bytes=8589934592", "--log-level=warn", "--pre-vote", "--auto-compaction-retention=1"];
        let expected = json!({"quota-backend-bytes": 8_u64 << 30, "log-level": "warn", "pre-vote": true, "auto-compaction-retention": "1"});
        assert_eq!(settings(&flags.map(String::from)).unwrap(), expected);
        assert!(settings(&["--log-level".into(), "warn".into()]).unwrap_err().to_string().contains("warn is no flag"));
    }
}
