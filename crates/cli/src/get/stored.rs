//! Answers from the inventory.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use muster_inventory::{Error, Filter, Inventory};

use super::listing::{Listing, check_clusters};
use crate::output::safe;

pub fn unreadable(path: &Path, error: Error) -> anyhow::Error {
    anyhow!("cannot read {}: {error}", path.display())
}

pub(super) fn list(path: &Path, typed: &str, filter: &Filter) -> Result<Listing> {
    let failed = |error| unreadable(path, error);
    let inventory = Inventory::open(path).map_err(failed)?;
    let kinds = inventory.kinds().map_err(failed)?;
    if kinds.is_empty() {
        bail!("the inventory has no members yet; see `muster clusters`");
    }
    check_clusters(&filter.clusters, &inventory.clusters().map_err(failed)?)?;
    let Some(known) = kinds.iter().find(|known| known.answers_to(typed)) else {
        let held = kinds.iter().map(|known| &*known.kind.kind).collect::<Vec<_>>().join(", ");
        bail!(
            "the inventory has no kind {}, only {held}; add it with `muster run --inventory-kinds`, or leave out \
             --inventory-db to ask the members",
            safe(typed)
        );
    };
    let namespace = filter.namespace.clone().filter(|_| known.namespaced);
    let mut gaps = inventory.gaps(Some(&known.kind)).map_err(failed)?;
    gaps.retain(|gap| filter.clusters.is_empty() || filter.clusters.contains(&gap.cluster));
    let objects = inventory.find(&known.kind, &Filter { namespace, ..filter.clone() }).map_err(failed)?;
    Ok(Listing { objects, gaps, namespaced: known.namespaced })
}
