//! What a team's dashboard shows, which muster puts together for it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use muster_api::{
    Condition, MemberCluster, MemberClusterSpec, MemberClusterStatus, ObjectMeta, Propagation, PropagationSpec,
    PropagationStatus, RolloutSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::problems::Problem;
use crate::question::{Asker, Question};

#[derive(Serialize, Deserialize)]
pub struct Overview;

/// One namespace's part of muster's records.
#[derive(Serialize, Deserialize)]
pub struct Records {
    pub members: Vec<MemberCluster>,
    pub propagations: Vec<Propagation>,
    pub rollouts: Vec<RolloutSpec>,
    pub problems: Vec<Problem>,
}

impl Question for Overview {
    const COMMAND: &str = "dashboard";
    type Answer = Records;

    async fn answer(&self, asker: Asker<'_>) -> Result<Records> {
        let (propagations, namespace) = (asker.propagations().await?, asker.namespace);
        let index = asker.team.context("only muster answers this")?.watches.index();
        let names = BTreeSet::from_iter(propagations.iter().flat_map(|it| &it.spec.clusters).map(|it| &*it.name));
        let members = index.clusters.list(None).into_iter().filter(|(name, _)| names.contains(&*name.name));
        let mut placements = index.placements.all();
        placements.retain(|it| *it.id.namespace == *namespace);
        placements.sort_by(|a, b| a.id.cmp(&b.id));
        let problem = |id| {
            let status = index.placements.stored(id).present()?.status.clone();
            Problem::of(&json!({"metadata": {"namespace": namespace, "name": id.name}, "status": status}))
        };
        Ok(Records {
            members: members.map(|(_, member)| member_for_team(&member)).collect(),
            rollouts: placements
                .iter()
                .filter_map(|it| Some(index.rollouts.get(&it.id).present()?.spec.clone()))
                .collect(),
            problems: placements.iter().filter_map(|it| problem(&it.id)).collect(),
            propagations: propagations.into_iter().map(propagation_for_team).collect(),
        })
    }
}

/// Its name, labels and state, without its address, its size or what others have in it.
fn member_for_team(MemberCluster { metadata, spec, status }: &MemberCluster) -> MemberCluster {
    let mut shown = MemberClusterStatus::default();
    let ready = status.as_ref().and_then(|status| status.conditions.get(Condition::READY));
    shown.conditions.0.extend(ready.map(|ready| Condition { message: String::new(), ..ready.clone() }));
    MemberCluster {
        metadata: ObjectMeta { name: metadata.name.clone(), labels: metadata.labels.clone(), ..Default::default() },
        spec: MemberClusterSpec { suspend: spec.suspend, taints: spec.taints.clone(), ..Default::default() },
        status: Some(shown),
    }
}

/// Without its digests, from which an operator's short Secret could be guessed.
fn propagation_for_team(Propagation { metadata, spec, status }: Propagation) -> Propagation {
    let PropagationSpec { resource, source, implied, placement, replicas, .. } = spec;
    Propagation {
        metadata: ObjectMeta { name: metadata.name, resource_version: metadata.resource_version, ..Default::default() },
        spec: PropagationSpec { resource, source, implied, placement, replicas, ..Default::default() },
        status: status.map(|it| PropagationStatus {
            template_digest: String::new(),
            inputs_digest: String::new(),
            ..it
        }),
    }
}
