//! Keeps revisions in Secrets in muster's own namespace, compressed, since they may hold Secret data.

use std::{
    io::{Read, Write},
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use muster_api::{ObjectMeta, PlacementRollout, RevisionRecord, labels};
use muster_client::{
    Client, Preconditions, RequestError, decode,
    pages::{METADATA_LIST, Page, with_query},
    resource::ApiResource,
};
use muster_plan::{
    json::{digest, text},
    placement::PlacementId,
    report::Problem,
    rollout::{Revision, TOO_LARGE},
};
use serde_json::{Value, json};

/// A Secret holds 1 MiB.
const PART: usize = 900 << 10;
const MOST_PARTS: usize = 16;
const LARGEST_UNPACKED: usize = 256 << 20;
const KEY: &str = "revision.json.gz";

pub struct Archive {
    host: Client,
    namespace: String,
    secrets: ApiResource,
}

fn owner(placement: &PlacementId) -> String {
    PlacementRollout::name_for(&placement.reference("")).rsplit('-').next().unwrap_or_default().to_owned()
}

impl Archive {
    pub fn new(host: &Client, namespace: &str) -> Self {
        Self { host: host.clone(), namespace: namespace.to_owned(), secrets: ApiResource::of::<Secret>() }
    }

    /// Returns the names of the Secrets. They depend on the content, so that storing it twice does no harm.
    pub async fn store(&self, placement: &PlacementId, revision: &Revision) -> Result<Vec<String>, Problem> {
        let (json, mut encoder) = (revision.encode(), GzEncoder::new(Vec::new(), Compression::default()));
        let packed = encoder.write_all(&json).and_then(|()| encoder.finish()).map_err(Problem::frozen)?;
        if packed.len() > PART * MOST_PARTS || json.len() > LARGEST_UNPACKED {
            let most = (PART * MOST_PARTS) >> 20;
            let message = format!("what it selects is over {most} MiB compressed, {TOO_LARGE}");
            return Err(Problem { reason: "Invalid", message });
        }
        let (owner, content) = (owner(placement), digest(&String::from_utf8_lossy(&json)) as u32);
        let mut names = Vec::new();
        for (index, part) in packed.chunks(PART).enumerate() {
            let name = format!("revision-{owner}-{}-{content:08x}-{index}", revision.number);
            let labels = Some([(labels::REVISION_OF.into(), owner.clone())].into());
            let secret = json!(Secret {
                metadata: ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() },
                type_: Some("muster.dev/revision".into()),
                immutable: Some(true),
                data: Some([(KEY.into(), ByteString(part.to_vec()))].into()),
                string_data: None,
            });
            match self.host.create(&self.secrets.collection(&self.namespace), secret.to_string().into()).await {
                Err(error) if error.code() != Some(409) => {
                    // A refusal may quote what was sent.
                    let why = error
                        .status()
                        .map_or_else(|| error.to_string(), |it| format!("the host answered {} {}", it.code, it.reason));
                    return Err(Problem::frozen(format!(
                        "cannot store revision {} in a Secret in {}: {why}",
                        revision.number, self.namespace
                    )));
                }
                _ => names.push(name),
            }
        }
        Ok(names)
    }

    /// `None` if it is gone or damaged. Its members' copies then stay as they are.
    pub async fn load(&self, record: &RevisionRecord) -> Result<Option<Revision>, Arc<str>> {
        let failed = |error: RequestError| format!("cannot read revision {}: {error}", record.number);
        let mut packed = Vec::new();
        for name in &record.secrets {
            let body = self.host.find(&self.secrets.object(&self.namespace, name)).await.map_err(failed)?;
            let secret = body.map(|body| decode::<Secret>(&body)).transpose().map_err(failed)?;
            packed.extend(secret.and_then(|secret| secret.data?.remove(KEY)).unwrap_or_default().0);
        }
        let mut json = Vec::new();
        let unpacked = GzDecoder::new(&*packed).take(LARGEST_UNPACKED as u64).read_to_end(&mut json);
        let revision = unpacked.ok().and_then(|_| Revision::decode(record.number, &json));
        if revision.is_none() {
            tracing::warn!(secrets = %record.secrets.join(","), "revision {} is missing or damaged", record.number);
        }
        Ok(revision)
    }

    /// Deletes the Placement's Secrets that hold none of these revisions.
    pub async fn prune(&self, placement: &PlacementId, kept: &[RevisionRecord]) -> Result<(), RequestError> {
        let label = format!("{}={}", labels::REVISION_OF, owner(placement));
        let path = with_query(&self.secrets.collection(&self.namespace), [("labelSelector", &*label)]);
        let list: Page<Value> = decode(&self.host.get_as(&path, METADATA_LIST).await?)?;
        for metadata in list.items.iter().map(|secret| &secret["metadata"]) {
            let name = text(&metadata["name"]);
            if kept.iter().all(|revision| revision.secrets.iter().all(|kept| kept != name)) {
                let preconditions = Preconditions { uid: text(&metadata["uid"]), resource_version: None };
                let path = self.secrets.object(&self.namespace, name);
                match self.host.delete(&path, preconditions).await {
                    Err(error) if !error.is_absent(&path) => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
