//! The kinds that the host does not serve, because their CRDs are only in Bundles or in the members.

use anyhow::Result;
use muster_api::{Bundle, ClusterBundle};
use muster_client::discovery::Discovery;
use muster_plan::json::text;
use muster_preview::{assumed, defined_by};

use crate::{host::Forbidden, question::Asker};

/// A kind has the names that its CRD gives it, if a ClusterBundle holds that, and otherwise the regular plural.
pub async fn bundled_kinds(asker: Asker<'_>) -> Result<Discovery> {
    let placed = asker.propagations().await?.into_iter().map(|it| it.spec.resource);
    let mut kinds = Vec::from_iter(placed.map(|it| assumed(&it.api_version, &it.kind, !it.namespace.is_empty())));
    for bundle in readable(asker.host.list::<Bundle>(asker.namespace).await)? {
        kinds.extend(bundle.spec.manifests.iter().map(|it| assumed(text(&it["apiVersion"]), text(&it["kind"]), true)));
    }
    for bundle in readable(asker.host.list::<ClusterBundle>("").await)? {
        let definitions = bundle.spec.manifests.iter().filter(|it| it["kind"] == "CustomResourceDefinition");
        kinds.extend(definitions.flat_map(defined_by));
    }
    Ok(kinds.into_iter().fold(Discovery::default(), Discovery::with))
}

/// A viewer may not read Bundles.
fn readable<T>(listed: Result<Vec<T>>) -> Result<Vec<T>> {
    listed.or_else(|error| if error.is::<Forbidden>() { Ok(Vec::new()) } else { Err(error) })
}
