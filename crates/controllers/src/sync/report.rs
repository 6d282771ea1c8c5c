//! Reduces a plan to what the statuses and the next plan need of it.

use muster_api::{Propagation, PropagationStatus};
use muster_plan::{
    fleet_status::Spread,
    input::Input,
    inputs_digest::Inputs,
    output::{Plan, Step},
    placement::{PlacementId, Subject},
    report::{Basis, propagation_status},
};

use super::gather::Gathered;
use crate::engine::memo::{Report, Sighting};

/// `record` is the Propagation as it now is, and `last` the status that was last reported.
pub fn report(
    gathered: &Gathered,
    input: &Input,
    plan: &mut Plan,
    record: Option<&Propagation>,
    last: Option<&PropagationStatus>,
) -> Report {
    let template = gathered.source.template.clone().present();
    let digest = template.as_ref().map(|template| template.digest()).unwrap_or_default();
    let generation = record.and_then(|record| record.metadata.generation).unwrap_or_default();
    let former = || record?.spec.placement.as_ref().map(PlacementId::from);
    let conflict = gathered.source.conflict();
    Report {
        status: propagation_status(
            plan,
            Basis {
                digest: &digest,
                inputs: &inputs_digest(gathered, input, plan, record).unwrap_or_default(),
                generation,
                previous: last,
                conflict: conflict.as_deref(),
                missing: &gathered.missing,
                now: input.now,
            },
        ),
        api_version: gathered.api_version().into(),
        template: template.as_ref().map(|template| template.uid.clone()).unwrap_or_default(),
        placement: plan
            .placement
            .clone()
            .or_else(|| gathered.source.winner.as_ref().map(|winner| winner.id.clone()))
            .or_else(former),
        outranked: plan
            .outranked
            .iter()
            .chain(gathered.source.rivals.iter().map(|(_, placement)| placement))
            .cloned()
            .collect(),
        implied: plan.propagation.as_ref().is_some_and(|record| record.implied),
        contested: conflict.is_some(),
        overrides: std::mem::take(&mut plan.overrides).into(),
        governed: plan.placement.is_some(),
        epoch: gathered.source.placements.as_ref().map_or(u64::MAX, |view| view.epoch),
        staging: gathered.staging.as_ref().map(|staging| staging.signature),
        copies: plan.steps.iter().map(sighting).collect(),
        spread: spread(plan),
        verdict: plan.verdict.clone(),
        writing: false,
    }
}

fn inputs_digest(gathered: &Gathered, input: &Input, plan: &Plan, record: Option<&Propagation>) -> Option<String> {
    let needs = input.related.dependents;
    let mut placements =
        input.placements.as_ref().ok()?.candidates.iter().chain(needs.iter().flat_map(|it| &it.placement));
    let (labels, home) = (&input.template.clone().present()?.labels, input.namespace.clone().present());
    let inputs = Inputs {
        template: Subject { key: input.key, labels, home_labels: home.map(|home| &home.labels) },
        holder: input.holder,
        placement: placements.find(|placement| Some(&placement.id) == plan.placement.as_ref())?,
        overrides: input.overrides.as_ref().ok()?.candidates,
        members: &gathered.members,
        dependents: needs,
        propagation: &record?.spec,
    };
    Some(inputs.digest())
}

fn sighting(step: &Step) -> Sighting {
    Sighting {
        copy: step.copy.clone(),
        current: step.current,
        counted: step.counted,
        serves: step.serves,
        behind: step.behind,
        provisional: step.provisional,
    }
}

fn spread(plan: &Plan) -> Spread {
    match plan.propagation.as_ref().and_then(|record| record.replicas).is_some_and(|replicas| replicas.divided) {
        _ if plan.unplaced > 0 => Spread::PartlyDivided { unplaced: plan.unplaced },
        true => Spread::Divided,
        false => Spread::Duplicated,
    }
}
