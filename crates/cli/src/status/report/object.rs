//! How one template's copies are doing.

use muster_api::{ClusterStatus, Condition, CopyStanding, CopyState, PlacementRef, Propagation, ResourceRef};
use muster_plan::order::position::BadAnnotation;
use muster_plan::placement::ResolvedPlacement;
use serde::Serialize;

use crate::{
    output::count,
    status::{
        scope::same,
        survey::{LiveTemplate, Survey, without_definition},
    },
};

pub const NOT_OBSERVED: &str = "NotObserved";
pub const NOT_PLACED: &str = "NotPlaced";
const NO_TEMPLATE: &str = "NoTemplate";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReport {
    pub resource: ResourceRef,
    pub placement: Option<PlacementRef>,
    pub ready: bool,
    pub reason: String,
    pub message: String,
    pub unplaced_replicas: u32,
    pub clusters: Vec<ClusterStatus>,
    /// Whether `--wait` waits for it. It does not for copies that are merely kept, unless they were asked about.
    #[serde(skip)]
    pub awaited: bool,
    #[serde(skip)]
    pub synced: bool,
    /// Why it is not synced.
    #[serde(skip)]
    lag: String,
    /// Only an edit can make it ready.
    #[serde(skip)]
    pub is_stuck: bool,
}

impl ObjectReport {
    pub fn recorded(propagation: &Propagation, survey: &Survey) -> Self {
        let (spec, status) = (&propagation.spec, propagation.status.clone().unwrap_or_default());
        let template = survey.templates.get(&spec.resource.key());
        let placement = spec.placement.as_ref().map(without_definition);
        let unobserved = |what: &str| (false, NOT_OBSERVED.to_owned(), format!("muster has not yet handled {what}"));
        let edited =
            |placement: &PlacementRef| survey.placements.iter().any(|it| it.id == placement.into() && !is_observed(it));
        let (ready, reason, message) = match (template, status.conditions.get(Condition::READY), &placement) {
            (None, ..) => (false, NO_TEMPLATE.into(), "the template does not exist in the host".into()),
            (Some(LiveTemplate { placement: Err(why_not), .. }), ..) => {
                (false, NOT_PLACED.into(), format!("{why_not}; its copies are kept as they are"))
            }
            (Some(LiveTemplate { placement: Ok(now), .. }), _, was)
                if !was.as_ref().is_some_and(|was| same(was, now)) =>
            {
                unobserved(&format!("its move to {now}"))
            }
            (_, None, _) => unobserved("it"),
            (Some(live), ..) if !live.digests.contains(&status.template_digest) => unobserved("its latest edit"),
            (_, _, Some(placement)) if edited(placement) => unobserved(&format!("the latest edit of {placement}")),
            (_, Some(ready), _) if Some(ready.observed_generation) != propagation.metadata.generation => {
                unobserved("the latest change of its members")
            }
            // A frozen plan has not read its inputs, and says so.
            (Some(live), Some(ready), _) if ready.reason != "Frozen" && has_other_inputs(propagation, live) => {
                unobserved("the latest change of its Overrides, members or dependencies")
            }
            (_, Some(ready), _) => (ready.holds(), ready.reason.clone(), ready.message.clone()),
        };

        let synced = reason != NOT_OBSERVED && status.conditions.holds(Condition::SYNCED);
        let lag = status.conditions.get(Condition::SYNCED).map(|it| it.message.clone()).unwrap_or_default();
        // A Job runs once, and an Override fails in the same way each time.
        let is_final = |copy: &ClusterStatus| {
            let is_blocked =
                template.iter().flat_map(|it| &it.overrides).any(|id| copy.message.starts_with(&format!("{id}:")));
            copy.state == CopyState::Failed
                && (is_blocked
                    || [BadAnnotation::Wave, BadAnnotation::Hook].iter().any(|it| copy.message == it.to_string())
                    || spec.cluster(&copy.name).is_some_and(|it| it.outcome.is_some()))
        };
        let is_stuck = reason == "Refused" || (reason != NO_TEMPLATE && status.clusters.iter().any(is_final));
        let mut clusters = status.clusters;
        for entry in &spec.clusters {
            if clusters.iter().all(|copy| copy.name != entry.name) {
                // A member that is deselected after its Job has run is only remembered.
                let has_run = entry.outcome.as_ref().is_some_and(|it| it.succeeded);
                let state = if has_run { CopyState::Completed } else { CopyState::Pending };
                clusters.push(ClusterStatus::new(entry.name.clone(), CopyStanding::new(state, "")));
            }
        }
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            resource: spec.resource.clone(),
            placement,
            ready,
            reason,
            message,
            unplaced_replicas: status.unplaced_replicas,
            clusters,
            awaited: !ready,
            synced,
            lag,
            is_stuck,
        }
    }

    pub fn unrecorded(template: &LiveTemplate) -> Self {
        let (reason, message) = match &template.placement {
            Ok(placement) => (NOT_OBSERVED, format!("{placement} selects it, and muster has not yet handled it")),
            Err(why_not) => (NOT_PLACED, why_not.clone()),
        };
        let (resource, placement) = (template.resource.clone(), template.placement.clone().ok());
        Self { resource, placement, reason: reason.into(), message, awaited: true, ..Self::default() }
    }

    /// Whether the copies' states say why it is not ready, so that its own message would only repeat them.
    pub fn copies_explain(&self) -> bool {
        let judged_here = [NOT_OBSERVED, NOT_PLACED, NO_TEMPLATE].contains(&self.reason.as_str());
        !judged_here && self.unplaced_replicas == 0 && self.clusters.iter().any(|copy| !copy.state.is_ready())
    }

    /// Whether muster has yet to write a copy. A dependency need be no more than written: a claim may stay unbound where
    /// its workload has no replicas, and a member may have its own Secret.
    pub fn is_undelivered(&self) -> bool {
        let is_unwritten = |copy: &ClusterStatus| matches!(copy.state, CopyState::Pending | CopyState::Failed);
        match self.reason.as_str() {
            NOT_PLACED | NO_TEMPLATE => false,
            NOT_OBSERVED | "RollingOut" => true,
            _ => !self.synced && self.clusters.iter().any(is_unwritten),
        }
    }

    /// Whether a suspension keeps a change from a member that should have it. `Ready` leaves such members out.
    pub fn is_suspended(&self, propagation: &Propagation) -> bool {
        let stays = |copy: &ClusterStatus| propagation.spec.cluster(&copy.name).is_some_and(|it| it.leaving.is_none());
        !self.synced && self.clusters.iter().any(|copy| copy.state == CopyState::Suspended && stays(copy))
    }

    pub fn holdup(&self) -> String {
        const NAMED: usize = 4;
        if !self.copies_explain() {
            return if self.ready { &self.lag } else { &self.message }.clone();
        }
        let mut late: Vec<_> = self.clusters.iter().filter(|copy| !copy.state.is_ready()).collect();
        late.sort_by_key(|copy| !copy.state.is_trouble());
        let describe = |copy: &&ClusterStatus| match copy.message.as_str() {
            "" => format!("{} is {}", copy.name, state(copy)),
            message => format!("{} is {} ({message})", copy.name, state(copy)),
        };
        let mut parts: Vec<_> = late.iter().take(NAMED).map(describe).collect();
        parts.extend((late.len() > NAMED).then(|| format!("and {}", count(late.len() - NAMED, "other", "others"))));
        parts.join(", ")
    }
}

fn has_other_inputs(propagation: &Propagation, live: &LiveTemplate) -> bool {
    let both = live.inputs.as_ref().zip(propagation.status.as_ref());
    !propagation.omits_inputs_digest() && both.is_some_and(|(now, stored)| *now != stored.inputs_digest)
}

/// Whether its status describes its spec as it is now.
pub fn is_observed(placement: &ResolvedPlacement) -> bool {
    placement.status.as_ref().is_some_and(|status| status.observed_generation == placement.generation)
}

/// A copy's state, with its replicas as ready/wanted if it has any.
pub fn state(copy: &ClusterStatus) -> String {
    match copy.replicas {
        Some(wanted) => format!("{} {}/{wanted}", copy.state, copy.ready_replicas.unwrap_or(0)),
        None => copy.state.to_string(),
    }
}
