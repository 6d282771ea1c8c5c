//! Finds the PlacementRollout that the user named, and changes it.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use muster_api::{PlacementRef, PlacementRollout, RolloutAction, RolloutSpec, RolloutVerb, Time};
use muster_index::Archive;
use muster_plan::{placement::ResolvedPlacement, rollout::Revision};
use serde::{Deserialize, Serialize};

use crate::{
    caller::Caller,
    host::{Host, HostFlags, spec_patch},
    output::safe,
    question::Asker,
    rights::{Right, user_name},
    settings::NamespaceFlag,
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
    #[command(flatten)]
    pub run: NamespaceFlag,
}

/// A Placement in the asker's namespace, or a ClusterPlacement.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    is_namespaced: bool,
}

impl Named {
    /// `needs` is given muster's own namespace.
    pub async fn connect(self, flags: &HostFlags, needs: impl Fn(&str) -> Right<'_>) -> Result<(Caller, Target)> {
        let rule = "a rollout belongs to a Placement: write placement/NAME or clusterplacement/NAME";
        let (is_namespaced, name) = usage::placement(&self.placement).ok_or_else(|| WrongUsage(rule.into()))?;
        let host = flags.connect().await?;
        let namespace = self.namespace.unwrap_or_else(|| host.default_namespace.clone());
        let settings = self.run.settings(&host).await?;
        let own = settings.members.namespace.clone();
        let caller = Caller::new(host, namespace, settings, is_namespaced.then(|| needs(&own))).await?;
        Ok((caller, Target { name: name.to_owned(), is_namespaced }))
    }
}

impl Target {
    pub fn reference(&self, asker: Asker) -> Result<PlacementRef> {
        let namespace = self.is_namespaced.then_some(asker.namespace);
        let placement = PlacementRef {
            namespace: namespace.unwrap_or_default().into(),
            name: self.name.clone(),
            ..Default::default()
        };
        asker.confine(namespace, &placement).map(|()| placement)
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

/// The content of a revision.
pub async fn load(asker: Asker<'_>, spec: &RolloutSpec, number: u32) -> Result<Arc<Revision>> {
    let namespace = asker.muster_namespace();
    let record = spec
        .revision(number)
        .with_context(|| format!("revision {number} is not kept; see `muster rollout history`"))?;
    let loaded = Archive::new(&asker.host.client, namespace).load(record).await.map_err(|why| anyhow!(safe(&why)))?;
    loaded.map(Arc::new).with_context(|| {
        format!("revision {number} is not in the namespace {namespace}; it is lost, or --muster-namespace is wrong")
    })
}

/// Applies `change` to the rollout as it is at that moment, notes who did so, and returns what `change` gives.
pub async fn steer<T>(
    asker: Asker<'_>,
    placement: &PlacementRef,
    verb: RolloutVerb,
    change: impl Fn(&mut RolloutSpec) -> Result<T, String>,
) -> Result<T> {
    let rollout = stored(asker.host, placement).await?;
    let by = if let Some(team) = asker.team { team.user.to_owned() } else { user_name(asker.host).await? };
    let (mut outcome, mut promoted) = (Err("its rollout has gone".to_owned()), None);
    let patch = |now: &PlacementRollout| {
        let mut spec = now.spec.clone();
        (outcome, promoted) = (change(&mut spec), spec.promoted);
        if spec != now.spec {
            let revision = spec.latest().map_or(0, |latest| latest.number);
            let is_of_stage = matches!(verb, RolloutVerb::Approved | RolloutVerb::Skipped);
            let stage = if is_of_stage { spec.stage.clone() } else { String::new() };
            spec.actions.push(RolloutAction { revision, verb, stage, by: by.clone(), at: Time::now().to_second() });
        }
        outcome.is_ok().then(|| spec_patch(&now.spec, &spec))
    };
    let outcome = match (asker.host.swap(rollout, patch).await?, outcome) {
        (None, Ok(_)) => Err("its rollout has gone".into()),
        (Some(written), Ok(_)) if written.spec.promoted != promoted => {
            Err("the muster in this host is too old for that; upgrade it and its CRDs".into())
        }
        (_, outcome) => outcome,
    };
    outcome.map_err(|why| anyhow!("{}", safe(&format!("{placement}: {why}"))))
}
