//! The part of a command that reads or steers muster's cluster-scoped records.
//!
//! A user with the rights for that answers the question in the command itself. A team has only its namespace, so it puts
//! the question in a CommandRequest there, and `muster run` answers it with the same code.

use std::io::{Read, Write};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use muster_api::Propagation;
use muster_index::WatchManager;
use muster_preview::PreviewSettings;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::{
    host::Host,
    output::{safe, say, warn},
};

/// An object in the host holds 1.5 MiB.
const LARGEST_PACKED: usize = 1 << 20;
const LARGEST_UNPACKED: u64 = 256 << 20;

/// It never names a namespace: that is the [`Asker`]'s.
pub trait Question: Serialize + DeserializeOwned {
    /// A CommandRequest's `spec.command`.
    const COMMAND: &str;
    type Answer: Serialize + DeserializeOwned;

    /// The Placement whose rollout it changes.
    fn steers(&self) -> Option<&str> {
        None
    }

    async fn answer(&self, asker: Asker<'_>) -> Result<Self::Answer>;
}

#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub host: &'a Host,
    pub namespace: &'a str,
    pub settings: &'a PreviewSettings,
    /// Present if `host` has muster's rights and not the user's. The answer must then keep to `namespace`.
    pub team: Option<Team<'a>>,
}

#[derive(Clone, Copy)]
pub struct Team<'a> {
    /// The host vouches for it.
    pub user: &'a str,
    pub watches: &'a WatchManager,
    pub clients: &'a muster_runtime::clients::MemberClients,
}

impl Asker<'_> {
    pub fn muster_namespace(&self) -> &str {
        &self.settings.members.namespace
    }

    /// Fails if a team asks about `what`, which is in another namespace than its own, or in none.
    pub fn confine(&self, namespace: Option<&str>, what: &dyn std::fmt::Display) -> Result<()> {
        ensure!(
            self.team.is_none() || namespace == Some(self.namespace),
            "{} is outside the namespace {}; it needs cluster-wide rights, such as those of muster-operator",
            safe(&what.to_string()),
            self.namespace
        );
        Ok(())
    }

    /// All that the asker may see.
    pub async fn propagations(&self) -> Result<Vec<Propagation>> {
        let Some(team) = self.team else { return self.host.list("").await };
        let own =
            team.watches.index().propagations.all().filter(|it| it.spec.resource.key().home() == Some(self.namespace));
        let mut own = Vec::from_iter(own.map(|it| Propagation::clone(&it)));
        own.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        Ok(own)
    }
}

/// The answer of a command that prints something and ends.
#[derive(Default, Serialize, Deserialize)]
pub struct Printed {
    pub text: String,
    pub warnings: Vec<String>,
    pub failure: Option<String>,
}

impl From<String> for Printed {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Printed {
    pub fn print(self) -> Result<()> {
        self.warnings.iter().for_each(|warning| warn(safe(warning)));
        say(self.text)?;
        self.failure.map_or(Ok(()), |why| bail!("{}", safe(&why)))
    }
}

/// An answer as a CommandRequest's status holds it.
pub fn pack(answer: &impl Serialize) -> Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&serde_json::to_vec(answer)?)?;
    let packed = STANDARD.encode(encoder.finish()?);
    ensure!(packed.len() <= LARGEST_PACKED, "the answer is over 1 MiB compressed; ask about one Placement or object");
    Ok(packed)
}

pub fn unpack<T: DeserializeOwned>(packed: &str) -> Result<T> {
    let mut json = Vec::new();
    GzDecoder::new(&*STANDARD.decode(packed)?).take(LARGEST_UNPACKED).read_to_end(&mut json)?;
    serde_json::from_slice(&json).context("check that this command and `muster run` are of the same version")
}

/// For `spec.after`.
pub fn digest(packed: &str) -> String {
    format!("{:x}", Sha256::digest(packed))
}
