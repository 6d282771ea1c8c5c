//! Judges what was read. A status counts only if it describes the template and the Placement as they are now.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{ClusterStatus, Condition, CopyState, PlacementRef, Propagation, ResourceRef};
use muster_plan::policy::Policy;
use serde::Serialize;

use super::{
    subject::{Subject, same},
    survey::Survey,
    templates::LiveTemplate,
};
use crate::output::{count, safe};

/// What `-o` prints.
#[derive(Serialize)]
pub struct Report {
    /// Trouble first, then what is under way, then what is ready.
    pub objects: Vec<ObjectReport>,
    pub placements: Vec<PlacementReport>,
}

#[derive(Serialize)]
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
    awaited: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlacementReport {
    #[serde(flatten)]
    pub placement: PlacementRef,
    pub synced: bool,
    pub ready: bool,
    pub reason: String,
    pub message: String,
    pub objects: u32,
    pub copies: u32,
    pub ready_copies: u32,
    /// Whether `--wait` waits for it. It does not for trouble with objects that were not asked about.
    #[serde(skip)]
    awaited: bool,
}

const NOT_OBSERVED: &str = "NotObserved";
const NOT_PLACED: &str = "NotPlaced";
const NO_TEMPLATE: &str = "NoTemplate";

impl Report {
    pub fn new(subject: &Subject, survey: &Survey) -> Self {
        let (policies, by_name) = (survey.policies(), matches!(subject, Subject::Object(_)));
        let mut objects = BTreeMap::new();
        for propagation in &survey.propagations {
            let key = propagation.spec.resource.key();
            let mut object = ObjectReport::recorded(propagation, survey.templates.get(&key), &policies);
            object.awaited &= by_name || object.reason != NOT_PLACED;
            objects.insert(key, object);
        }
        for (key, template) in &survey.templates {
            if by_name || template.placement.as_ref().is_ok_and(|placement| subject.covers(key, Some(placement))) {
                objects.entry(key.clone()).or_insert_with(|| ObjectReport::unrecorded(template));
            }
        }
        let mut objects: Vec<_> = objects.into_values().collect();
        objects.sort_by_cached_key(|object| {
            let trouble = object.clusters.iter().any(|copy| copy.state.is_trouble());
            (!trouble, object.ready, object.resource.namespace.clone(), object.resource.kind.clone())
        });

        let governors: BTreeSet<_> =
            objects.iter().flat_map(|it| &it.placement).map(|it| (&it.namespace, &it.name)).collect();
        let governs = |it: &PlacementRef| governors.contains(&(&it.namespace, &it.name));
        let placements = policies.iter().map(|policy| PlacementReport::new(policy, subject));
        let placements = placements.filter(|it| subject.owns(&it.placement) || governs(&it.placement)).collect();
        Self { objects, placements }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.placements.is_empty()
    }

    pub fn is_observed(&self) -> bool {
        self.objects.iter().all(|object| object.reason != NOT_OBSERVED)
    }

    /// What keeps it all from being ready, in one line.
    pub fn awaited(&self) -> Option<String> {
        let Some(object) = self.objects.iter().find(|object| object.awaited) else {
            let it = self.placements.iter().find(|placement| placement.awaited)?;
            return Some(safe(&format!("{}: {}", it.placement, it.message)));
        };
        let ready = self.objects.iter().filter(|object| object.ready).count();
        let progress = match self.objects.len() {
            1 => String::new(),
            all => format!("{ready} of {all} objects are ready; "),
        };
        Some(safe(&format!("{progress}{}: {}", object.resource.key(), object.holdup())))
    }
}

impl ObjectReport {
    fn recorded(propagation: &Propagation, template: Option<&LiveTemplate>, policies: &[Policy]) -> Self {
        let (spec, status) = (&propagation.spec, propagation.status.clone().unwrap_or_default());
        let placement = spec.placement.clone().map(|it| PlacementRef { definition: String::new(), ..it });
        let unobserved = |what: &str| (false, NOT_OBSERVED.to_owned(), format!("muster has not yet handled {what}"));
        let edited = |placement: &PlacementRef| policies.iter().any(|it| it.id == placement.into() && !is_observed(it));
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
            (Some(live), ..) if live.digest != status.template_digest => unobserved("its latest edit"),
            (_, _, Some(placement)) if edited(placement) => unobserved(&format!("the latest edit of {placement}")),
            (_, Some(ready), _) if Some(ready.observed_generation) != propagation.metadata.generation => {
                unobserved("the latest change of its members")
            }
            (_, Some(ready), _) => (ready.holds(), ready.reason.clone(), ready.message.clone()),
        };

        let mut clusters = status.clusters;
        for entry in &spec.clusters {
            if clusters.iter().all(|copy| copy.name != entry.name) {
                let (name, state, message) = (entry.name.clone(), CopyState::Pending, String::new());
                clusters.push(ClusterStatus {
                    name,
                    state,
                    replicas: None,
                    ready_replicas: None,
                    autoscaled: false,
                    message,
                });
            }
        }
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        let (resource, unplaced_replicas) = (spec.resource.clone(), status.unplaced_replicas);
        Self { resource, placement, ready, reason, message, unplaced_replicas, clusters, awaited: !ready }
    }

    fn unrecorded(template: &LiveTemplate) -> Self {
        let (reason, message) = match &template.placement {
            Ok(placement) => (NOT_OBSERVED, format!("{placement} selects it, and muster has not yet handled it")),
            Err(why_not) => (NOT_PLACED, why_not.clone()),
        };
        let (resource, placement) = (template.resource.clone(), template.placement.clone().ok());
        Self {
            resource,
            placement,
            ready: false,
            reason: reason.into(),
            message,
            unplaced_replicas: 0,
            clusters: vec![],
            awaited: true,
        }
    }

    /// Whether the copies' states say why it is not ready, so that its own message would only repeat them.
    pub fn copies_explain(&self) -> bool {
        let judged_here = [NOT_OBSERVED, NOT_PLACED, NO_TEMPLATE].contains(&self.reason.as_str());
        !judged_here && self.unplaced_replicas == 0 && self.clusters.iter().any(|copy| !copy.state.is_ready())
    }

    fn holdup(&self) -> String {
        const NAMED: usize = 4;
        if !self.copies_explain() {
            return self.message.clone();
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

impl PlacementReport {
    fn new(policy: &Policy, subject: &Subject) -> Self {
        let (placement, status) = (policy.id.reference(""), policy.status.clone().unwrap_or_default());
        let (current, owned) = (is_observed(policy), subject.owns(&placement) && !policy.rules.release);
        let (synced, ready) = (status.conditions.get(Condition::SYNCED), status.conditions.get(Condition::READY));
        let holds = |condition: Option<&Condition>| current && condition.is_some_and(Condition::holds);
        let (reason, message) = match if holds(synced) { ready } else { synced } {
            Some(_) if current && policy.rules.release && status.copies == 0 => {
                ("Released", "it has released its copies, and places none until its spec.release is unset")
            }
            Some(condition) if current => (condition.reason.as_str(), condition.message.as_str()),
            _ => (NOT_OBSERVED, "muster has not yet handled its latest edit"),
        };
        Self {
            placement,
            synced: holds(synced),
            ready: holds(ready),
            reason: reason.to_owned(),
            message: message.to_owned(),
            objects: status.objects,
            copies: status.copies,
            ready_copies: status.ready_copies,
            awaited: !current || (owned && !(holds(synced) && holds(ready))),
        }
    }
}

/// Whether its status describes its spec as it is now.
fn is_observed(policy: &Policy) -> bool {
    policy.status.as_ref().is_some_and(|status| status.observed_generation == policy.generation)
}

/// A copy's state, with its replicas as ready/wanted if it has any.
pub fn state(copy: &ClusterStatus) -> String {
    match copy.replicas {
        Some(wanted) => format!("{} {}/{wanted}", copy.state, copy.ready_replicas.unwrap_or(0)),
        None => copy.state.to_string(),
    }
}
