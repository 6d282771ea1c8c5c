//! How a Propagation stores its two lists of members. A long list is packed, or a few thousand members would make the
//! object too large for etcd.

use std::io::{self, Read};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, read::GzEncoder};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
    ser,
};
use serde_json::{Value, json};

/// The most entries that stand in plain.
pub const MOST_PLAIN: usize = 100;
/// What a packed list may unpack to.
const MOST_BYTES: u64 = 64 << 20;

pub trait Entry: Clone + Serialize + DeserializeOwned {
    /// The list's description in the schema.
    const ABOUT: &str;
    /// muster works these out again, so packed ones that cannot be read need not keep it from reading the object.
    const IS_DISPOSABLE: bool = false;

    fn name(&self) -> &str;

    /// Whether someone who reads the object would look for it.
    fn is_notable(&self) -> bool;

    /// As it is packed.
    fn abridged(&self) -> Self {
        self.clone()
    }

    /// Has those that say the same hold it once.
    fn share_alike(entries: &mut [Self]);
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", bound = "T: Entry")]
#[schemars(bound = "T: Entry + JsonSchema")]
pub(super) struct MemberList<T> {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(description = T::ABOUT)]
    clusters: Vec<T>,
    /// Of over 100 members: the entries that `clusters` lacks, as a JSON list in gzip and base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    packed_clusters: Option<String>,
}

impl<T: Entry> MemberList<T> {
    fn new(entries: &[T]) -> io::Result<Self> {
        if entries.len() <= MOST_PLAIN {
            return Ok(Self { clusters: entries.to_vec(), packed_clusters: None });
        }
        let (mut clusters, mut rest, mut packed) = (Vec::new(), Vec::new(), Vec::new());
        for entry in entries {
            match entry.is_notable() && clusters.len() < MOST_PLAIN {
                true => clusters.push(entry.clone()),
                false => rest.push(entry.abridged()),
            }
        }
        GzEncoder::new(&*serde_json::to_vec(&rest)?, Compression::default()).read_to_end(&mut packed)?;
        Ok(Self { clusters, packed_clusters: Some(STANDARD.encode(packed)) })
    }

    fn entries(self) -> io::Result<Vec<T>> {
        let mut entries = self.clusters;
        match self.packed_clusters.as_deref().map(unpack::<T>) {
            Some(Ok(packed)) => entries.extend(packed),
            Some(Err(error)) if !T::IS_DISPOSABLE => return Err(error),
            _ => {}
        }
        // muster writes them in order, but nothing makes others keep it. An entry in plain stands for a packed one.
        entries.sort_by(|a, b| a.name().cmp(b.name()));
        entries.dedup_by(|a, b| a.name() == b.name());
        entries.shrink_to_fit();
        T::share_alike(&mut entries);
        Ok(entries)
    }
}

fn unpack<T: Entry>(packed: &str) -> io::Result<Vec<T>> {
    let (packed, mut json) = (STANDARD.decode(packed).map_err(io::Error::other)?, Vec::new());
    GzDecoder::new(&*packed).take(MOST_BYTES).read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}

pub(super) fn serialize<T: Entry, S: Serializer>(entries: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    MemberList::new(entries).map_err(ser::Error::custom)?.serialize(serializer)
}

pub(super) fn deserialize<'de, T: Entry, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let list = MemberList::<T>::deserialize(deserializer)?;
    list.entries().map_err(|error| de::Error::custom(format!("packedClusters cannot be unpacked: {error}")))
}

/// The fields of a merge patch that replaces a list with `entries`.
pub fn patch<T: Entry>(entries: &[T]) -> Option<Value> {
    let MemberList { clusters, packed_clusters } = MemberList::new(entries).ok()?;
    Some(json!({"clusters": clusters, "packedClusters": packed_clusters}))
}

/// `entries` are in order, as they are once read or planned.
pub(super) fn named<'a, T: Entry>(entries: &'a [T], name: &str) -> Option<&'a T> {
    entries.get(entries.binary_search_by(|entry| entry.name().cmp(name)).ok()?)
}
