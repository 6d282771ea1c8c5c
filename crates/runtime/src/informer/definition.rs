//! The CRD behind a kind, read live: a cache could be the very thing that is behind.

use std::sync::Arc;

use muster_client::{Client, RequestError, decode, resource::ApiResource};
use serde::Deserialize;

pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum CrdIdentity {
    /// The kind is built in, or its CRD has gone.
    None,
    Terminating,
    Uid(Arc<str>),
}

pub(super) async fn read(client: &Client, resource: &ApiResource) -> Result<CrdIdentity, RequestError> {
    #[derive(Deserialize)]
    struct Crd {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        uid: String,
        deletion_timestamp: Option<String>,
    }
    // A CRD's group has a dot in it.
    if !resource.group.contains('.') {
        return Ok(CrdIdentity::None);
    }
    let crds = ApiResource::definitions();
    let path = crds.object("", &format!("{}.{}", resource.plural, resource.group));
    match client.get_as(&path, METADATA).await {
        Ok(body) => {
            let Crd { metadata } = decode(&body)?;
            Ok(metadata.deletion_timestamp.map_or(CrdIdentity::Uid(metadata.uid.into()), |_| CrdIdentity::Terminating))
        }
        Err(error) if error.is_absent(&path) => Ok(CrdIdentity::None),
        Err(error) => Err(error),
    }
}
