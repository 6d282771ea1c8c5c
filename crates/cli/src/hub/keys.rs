//! `muster hub keys`. It adds keys to their Secret, and never changes or removes one.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::Secret;
use muster_client::{Patch, resource::ApiResource};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    in_use::{Digests, KeysInUse},
    quorum,
};
use crate::{
    host::{HostFlags, find},
    output::note,
    usage,
};

/// The group and the plural of each kind that holds Secret data.
pub const ENCRYPTED: [(&str, &str); 5] = [
    ("", "secrets"),
    (muster_api::GROUP, "bundles"),
    (muster_api::GROUP, "clusterbundles"),
    (muster_api::GROUP, "overrides"),
    (muster_api::GROUP, "clusteroverrides"),
];
/// What the secretbox provider takes.
const KEY_BYTES: usize = 32;

/// Each key's name, and the key in base64, as both a Secret and an EncryptionConfiguration have it.
type Keys = BTreeMap<String, String>;

#[derive(clap::Args)]
pub struct Args {
    /// The Secret that holds the keys. It is created if need be
    #[arg(long, value_name = "NAME")]
    secret: String,
    /// Its namespace
    #[arg(long, value_parser = usage::namespace)]
    namespace: String,
    #[command(flatten)]
    in_use: KeysInUse,
    /// For a hub of several API servers: the key that comes next, which each must be able to read before one uses it
    #[arg(long, value_name = "NAME")]
    next_key: Option<String>,
    /// Where to write the EncryptionConfiguration
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

pub async fn run(
    host_flags: &HostFlags,
    Args { secret: name, namespace, in_use, next_key, output }: Args,
) -> Result<()> {
    let cluster = host_flags.connect().await?;
    let path = ApiResource::of::<Secret>().object(&namespace, &name);
    let what = format!("the Secret {namespace}/{name}");
    let found = find::<Secret>(&cluster.client, &path).await;
    let secret = found.map_err(|error| cluster.failure(&format!("read {what}"), &error))?;
    let data = secret.iter().flat_map(|secret| &secret.data).flatten();
    let mut keys: Keys = data.map(|(name, key)| (name.clone(), STANDARD.encode(&key.0))).collect();
    let mut needed = in_use.read()?;
    check(&keys, &needed).with_context(|| format!("{what} does not fit the hub's volume"))?;

    let missing = Vec::from_iter(in_use.present.iter().chain(&next_key).filter(|name| !keys.contains_key(*name)));
    if let Some(present) = in_use.present.as_ref().filter(|it| next_key.is_some() && missing.contains(it)) {
        let is_alone = quorum::read(&cluster, &namespace).await?.is_none();
        ensure!(
            is_alone,
            "the hub's other API servers could not read {present}; raise hub.encryption.key by one at a time"
        );
    }
    if !missing.is_empty() {
        for name in &missing {
            let mut key = [0; KEY_BYTES];
            getrandom::fill(&mut key).map_err(|error| anyhow!("cannot make a key: {error}"))?;
            keys.insert(name.to_string(), STANDARD.encode(key));
        }
        let added = Vec::from_iter(missing.iter().map(|name| name.as_str())).join(" and ");
        // An apply can create under a role that names one Secret. No object has version 1, so that only creates.
        let version = secret.map_or(Some("1".into()), |secret| secret.metadata.resource_version);
        let metadata = json!({"name": name, "resourceVersion": version});
        let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": keys});
        if let Err(error) = cluster.client.patch(&path, Patch::Apply, manifest.to_string().into()).await {
            // A refusal may quote what was sent.
            let why = error.status().map_or_else(|| error.to_string(), |it| format!("{} {}", it.code, it.reason));
            bail!("cannot add {added} to {what}: {why}");
        }
        note(format_args!("Added {added} to {what}. Back it up: the hub's Secrets cannot be read without it."));
    }
    if let Some(present) = &in_use.present {
        needed.insert(present.clone(), digest(&keys[present]));
        in_use.write(&needed)?;
    }
    let configuration = configuration(&keys, in_use.present.as_deref()).to_string();
    fs::write(&output, configuration).with_context(|| format!("cannot write {}", output.display()))
}

fn digest(key: &str) -> String {
    format!("{:x}", Sha256::digest(key))
}

fn check(keys: &Keys, needed: &Digests) -> Result<()> {
    for (name, expected) in needed {
        let fault = match keys.get(name) {
            Some(key) if digest(key) == *expected => continue,
            Some(_) => "has another key of that name",
            None => "lacks it",
        };
        bail!("the data is encrypted with {name}, and the Secret {fault}; restore the Secret from its backup");
    }
    match keys.iter().find(|(_, key)| !STANDARD.decode(key).is_ok_and(|key| key.len() == KEY_BYTES)) {
        Some((name, _)) => bail!("{name} is not a key of {KEY_BYTES} bytes; remove it from the Secret"),
        None => Ok(()),
    }
}

/// The API server writes with the first provider and its first key, and reads with any.
fn configuration(keys: &Keys, present: Option<&str>) -> Value {
    let mut keys: Vec<_> = keys.iter().collect();
    keys.sort_by_key(|(name, _)| Some(name.as_str()) != present);
    let keys: Vec<_> = keys.into_iter().map(|(name, key)| json!({"name": name, "secret": key})).collect();
    let mut providers = vec![json!({"identity": {}})];
    if !keys.is_empty() {
        providers.insert(usize::from(present.is_none()), json!({"secretbox": {"keys": keys}}));
    }
    let resources = ENCRYPTED.map(|(group, plural)| format!("{plural}.{group}").trim_end_matches('.').to_owned());
    json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": resources, "providers": providers}],
    })
}

#[cfg(test)]
mod tests {
    use muster_plan::json::text;

    use super::*;

    fn keys(numbers: &[u8]) -> Keys {
        numbers.iter().map(|number| (format!("key-{number}"), STANDARD.encode([*number; KEY_BYTES]))).collect()
    }

    #[test]
    fn the_present_key_writes_and_every_key_reads() {
        let order = |keys: &Keys, present| {
            let providers = configuration(keys, present)["resources"][0]["providers"].take();
            let names = providers.as_array().unwrap().iter().flat_map(|it| match it["secretbox"]["keys"].as_array() {
                Some(keys) => keys.iter().map(|key| text(&key["name"])).collect(),
                None => vec!["identity"],
            });
            names.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(order(&keys(&[1, 2, 3]), Some("key-2")), "key-2 key-1 key-3 identity");
        assert_eq!(order(&keys(&[1, 2]), None), "identity key-1 key-2");
        assert_eq!(order(&keys(&[]), None), "identity");
    }

    #[test]
    fn a_key_that_the_data_needs_is_never_made_again() {
        let needed = Digests::from([("key-1".into(), digest(&keys(&[1])["key-1"]))]);
        let fault = |keys: Keys| check(&keys, &needed).unwrap_err().to_string();
        check(&keys(&[1, 2]), &needed).unwrap();
        assert!(fault(keys(&[2])).contains("key-1, and the Secret lacks it"));
        assert!(fault([("key-1".into(), keys(&[2])["key-2"].clone())].into()).contains("has another key"));
        assert!(
            fault(keys(&[1]).into_iter().chain([("note".into(), "aGk=".into())]).collect()).contains("note is not")
        );
    }
}
