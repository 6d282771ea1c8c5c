//! Finds the PlacementRollout that the user named, and changes it.

use anyhow::{Context, Result, anyhow, ensure};
use muster_api::{PlacementRef, PlacementRollout, RolloutSpec};
use muster_plan::placement::ResolvedPlacement;

use crate::{
    host::{Host, spec_patch},
    output::safe,
    usage::{self, WrongUsage},
};

#[derive(clap::Args)]
pub struct Named {
    /// NAME or placement/NAME for a Placement, or clusterplacement/NAME
    #[arg(value_name = "PLACEMENT")]
    pub placement: String,
    /// The Placement's namespace [default: the context's]
    #[arg(short, long, value_parser = usage::namespace)]
    pub namespace: Option<String>,
}

impl Named {
    pub fn reference(&self, host: &Host) -> Result<PlacementRef> {
        let rule = "a rollout belongs to a Placement: write placement/NAME or clusterplacement/NAME";
        let (namespaced, name) = usage::placement(&self.placement).ok_or_else(|| WrongUsage(rule.into()))?;
        let namespace = self.namespace.clone().unwrap_or_else(|| host.default_namespace.clone());
        let namespace = if namespaced { namespace } else { String::new() };
        Ok(PlacementRef { namespace, name: name.to_owned(), ..Default::default() })
    }
}

/// Fails unless the Placement exists and has a rollout.
pub async fn read_placement(host: &Host, placement: &PlacementRef) -> Result<ResolvedPlacement> {
    let name = safe(&placement.to_string());
    let found = host.placement(placement).await?.with_context(|| format!("{name} does not exist in the host"))?;
    ensure!(found.rules.rollout.is_some(), "{name} has no spec.rollout, so its changes go to all members at once");
    Ok(found)
}

pub async fn stored(host: &Host, placement: &PlacementRef) -> Result<PlacementRollout> {
    read_placement(host, placement).await?;
    let stored = host.get("", &PlacementRollout::name_for(placement)).await?;
    let name = safe(&placement.to_string());
    stored.with_context(|| format!("{name} has no revision yet; check that it selects something, and that muster runs"))
}

/// Applies `change` to the rollout as it is at that moment, and returns what it gives.
pub async fn steer<T>(
    host: &Host,
    placement: &PlacementRef,
    change: impl Fn(&mut RolloutSpec) -> Result<T, String>,
) -> Result<T> {
    let mut outcome = Err("its rollout has gone".to_owned());
    let patch = |now: &PlacementRollout| {
        let mut spec = now.spec.clone();
        outcome = change(&mut spec);
        outcome.is_ok().then(|| spec_patch(&now.spec, &spec))
    };
    let written = host.swap(stored(host, placement).await?, patch).await?;
    let outcome = outcome.and_then(|done| written.map(|_| done).ok_or_else(|| "its rollout has gone".into()));
    outcome.map_err(|why| anyhow!("{}", safe(&format!("{placement}: {why}"))))
}
