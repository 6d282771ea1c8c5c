//! Judges what was read. A status counts only if it describes the template and the Placement as they are now.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{
    ClusterStatus, Condition, Conditions, CopyState, Phase, PlacementRef, Propagation, ResourceRef, RolloutSummary,
};
use muster_plan::{overrides::OverridePolicy, placement::ResolvedPlacement, report::ignored_count};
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
    /// What those refer to, where that is not among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<ObjectReport>,
    pub placements: Vec<PlacementReport>,
    /// What matches nothing or has no effect. None of it keeps anything from being ready.
    pub remarks: Vec<String>,
    /// Present if muster is not running. No status proves anything then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    /// An Override that muster has yet to look at.
    #[serde(skip)]
    unread_override: Option<String>,
    /// One that cannot work as it is written.
    #[serde(skip)]
    broken_override: Option<String>,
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
    #[serde(skip)]
    synced: bool,
    /// Why it is not synced.
    #[serde(skip)]
    lag: String,
    /// Only an edit can make it ready.
    #[serde(skip)]
    is_stuck: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutSummary>,
    /// Whether `--wait` waits for it. It does not for trouble with objects that were not asked about.
    #[serde(skip)]
    awaited: bool,
    /// Why its rollout has ended without success, if no edit is on its way to mend that.
    #[serde(skip)]
    dead_rollout: Option<String>,
}

const NOT_OBSERVED: &str = "NotObserved";
const NOT_PLACED: &str = "NotPlaced";
const NO_TEMPLATE: &str = "NoTemplate";
/// The reasons that only an edit clears.
const MISTAKES: [&str; 2] = ["Invalid", "UnknownKind"];

impl Report {
    pub fn new(subject: &Subject, survey: &Survey) -> Self {
        let (policies, by_name) = (survey.policies(), matches!(subject, Subject::Object(_)));
        let (mut objects, mut dependencies, mut remarks) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for propagation in &survey.propagations {
            let key = propagation.spec.resource.key();
            let mut object = ObjectReport::recorded(propagation, survey.templates.get(&key), &policies);
            if !subject.covers(&key, object.placement.as_ref()) {
                object.awaited = object.is_undelivered() || object.is_suspended(propagation);
                dependencies.insert(key, object);
                continue;
            }
            // Its Placement's status says the same, but later.
            object.awaited |= !object.synced && object.placement.as_ref().is_some_and(|it| subject.owns(it));
            object.awaited |= object.is_suspended(propagation);
            object.awaited &= by_name || object.reason != NOT_PLACED;
            remarks.extend(ignored_count(&propagation.spec, &object.clusters).map(|words| format!("{key}: {words}")));
            objects.insert(key, object);
        }
        for (key, template) in &survey.templates {
            let placement = template.placement.as_ref().ok();
            if subject.covers(key, placement) && (by_name || placement.is_some()) {
                dependencies.remove(key);
                objects.entry(key.clone()).or_insert_with(|| ObjectReport::unrecorded(template));
            } else if placement.is_some() && survey.dependencies.contains(key) && !objects.contains_key(key) {
                dependencies.entry(key.clone()).or_insert_with(|| ObjectReport::unrecorded(template));
            }
        }
        let shown = objects.keys().filter_map(|key| survey.templates.get(key));
        let selecting: BTreeSet<_> = shown.flat_map(|template| &template.overrides).collect();
        let mut objects: Vec<_> = objects.into_values().collect();
        objects.sort_by_cached_key(|object| {
            let trouble = object.clusters.iter().any(|copy| copy.state.is_trouble());
            (!trouble, object.ready, object.resource.namespace.clone(), object.resource.kind.clone())
        });

        let governors: BTreeSet<_> =
            objects.iter().flat_map(|it| &it.placement).map(|it| (&it.namespace, &it.name)).collect();
        let governs = |it: &PlacementRef| governors.contains(&(&it.namespace, &it.name));
        let mut placements = Vec::new();
        for policy in &policies {
            let report = PlacementReport::new(policy, subject, survey);
            if subject.owns(&report.placement) || governs(&report.placement) {
                let stored = policy.status.iter().flat_map(|status| unmatched(&status.conditions, policy.generation));
                remarks.extend(stored.map(|words| format!("{}: {words}", policy.id)));
                placements.push(report);
            }
        }
        let is_shown = |it: &OverridePolicy| match subject {
            Subject::Everything => true,
            Subject::Namespace(namespace) if **namespace == *it.id.namespace => true,
            _ => selecting.contains(&it.id),
        };
        let (mut unread_override, mut broken_override) = (None, None);
        for it in survey.overrides.iter().flatten().filter(|it| is_shown(it)) {
            let Some(status) = it.status.as_ref().filter(|status| status.observed_generation == it.generation) else {
                unread_override = Some(format!("{}: muster has not yet handled its latest edit", it.id));
                continue;
            };
            let mistake = status.conditions.get(Condition::READY).filter(|it| MISTAKES.contains(&&*it.reason));
            let mut notes: Vec<&str> = mistake.iter().map(|it| &*it.message).collect();
            notes.extend(unmatched(&status.conditions, it.generation).map(String::as_str));
            notes.extend((notes.is_empty() && status.objects == 0).then_some("it selects no placed object"));
            remarks.extend(notes.iter().map(|words| format!("{}: {words}", it.id)));
            broken_override = broken_override.or(mistake.map(|mistake| format!("{}: {}", it.id, mistake.message)));
        }
        let dependencies = dependencies.into_values().collect();
        Self { objects, dependencies, placements, remarks, stale: None, unread_override, broken_override }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.placements.is_empty()
    }

    pub fn is_observed(&self) -> bool {
        self.all_objects().all(|object| object.reason != NOT_OBSERVED)
    }

    fn all_objects(&self) -> impl Iterator<Item = &ObjectReport> {
        self.objects.iter().chain(&self.dependencies)
    }

    /// Why no wait can succeed, unless someone edits something or steers a rollout.
    pub fn dead_end(&self) -> Option<String> {
        if !self.is_observed() || self.placements.iter().any(|it| it.reason == NOT_OBSERVED) {
            return None;
        }
        let awaited = || self.all_objects().filter(|object| object.awaited);
        let of_placement = self.placements.iter().find_map(|it| {
            let holds_back =
                || awaited().any(|object| !object.synced && object.placement.as_ref() == Some(&it.placement));
            let mistake = (it.awaited && MISTAKES.contains(&it.reason.as_str())).then_some(&it.message);
            let why = it.dead_rollout.as_ref().filter(|_| it.awaited || holds_back()).or(mistake)?;
            Some(format!("{}: {why}", it.placement))
        });
        let of_object = || awaited().find(|it| it.is_stuck).map(|it| format!("{}: {}", it.resource.key(), it.holdup()));
        of_placement.or_else(of_object).or_else(|| self.broken_override.clone()).map(|why| safe(&why))
    }

    /// What keeps it all from being ready, in one line.
    pub fn awaited(&self) -> Option<String> {
        let Some(object) = self.all_objects().find(|object| object.awaited) else {
            let placement = self.placements.iter().find(|placement| placement.awaited);
            let placement =
                placement.map(|it| format!("{}: {}", it.placement, it.dead_rollout.as_ref().unwrap_or(&it.message)));
            let others = [&self.unread_override, &self.broken_override, &self.stale];
            return placement.as_ref().or(others.into_iter().find_map(Option::as_ref)).map(|why| safe(why));
        };
        let ready = self.objects.iter().filter(|object| object.ready).count();
        let progress = match self.objects.len() {
            1 => String::new(),
            all => format!("{ready} of {all} objects are ready; "),
        };
        let governor = self.placements.iter().find(|it| object.placement.as_ref() == Some(&it.placement));
        let stop = governor.filter(|_| object.reason == "RollingOut").and_then(PlacementReport::stopped_rollout);
        Some(safe(&format!("{progress}{}: {}", object.resource.key(), stop.unwrap_or_else(|| object.holdup()))))
    }
}

impl ObjectReport {
    fn recorded(propagation: &Propagation, template: Option<&LiveTemplate>, policies: &[ResolvedPlacement]) -> Self {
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
                && (is_blocked || spec.cluster(&copy.name).is_some_and(|it| it.outcome.is_some()))
        };
        let is_stuck = reason == "Refused" || (reason != NO_TEMPLATE && status.clusters.iter().any(is_final));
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
        Self {
            resource,
            placement,
            ready,
            reason,
            message,
            unplaced_replicas,
            clusters,
            awaited: !ready,
            synced,
            lag,
            is_stuck,
        }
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
            synced: false,
            lag: String::new(),
            is_stuck: false,
        }
    }

    /// Whether the copies' states say why it is not ready, so that its own message would only repeat them.
    pub fn copies_explain(&self) -> bool {
        let judged_here = [NOT_OBSERVED, NOT_PLACED, NO_TEMPLATE].contains(&self.reason.as_str());
        !judged_here && self.unplaced_replicas == 0 && self.clusters.iter().any(|copy| !copy.state.is_ready())
    }

    /// Whether muster has yet to write a copy. A dependency need be no more than written: a claim may stay unbound where
    /// its workload has no replicas, and a member may have its own Secret.
    fn is_undelivered(&self) -> bool {
        let is_unwritten = |copy: &ClusterStatus| matches!(copy.state, CopyState::Pending | CopyState::Failed);
        match self.reason.as_str() {
            NOT_PLACED | NO_TEMPLATE => false,
            NOT_OBSERVED | "RollingOut" => true,
            _ => !self.synced && self.clusters.iter().any(is_unwritten),
        }
    }

    /// Whether a suspension keeps a change from a member that should have it. `Ready` leaves such members out.
    fn is_suspended(&self, propagation: &Propagation) -> bool {
        let stays = |copy: &ClusterStatus| propagation.spec.cluster(&copy.name).is_some_and(|it| it.leaving.is_none());
        !self.synced && self.clusters.iter().any(|copy| copy.state == CopyState::Suspended && stays(copy))
    }

    fn holdup(&self) -> String {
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

impl PlacementReport {
    fn new(policy: &ResolvedPlacement, subject: &Subject, survey: &Survey) -> Self {
        let (placement, status) = (policy.id.reference(""), policy.status.clone().unwrap_or_default());
        let (current, owned) = (is_observed(policy), subject.owns(&placement) && !policy.rules.release);
        let (synced, ready) = (status.conditions.get(Condition::SYNCED), status.conditions.get(Condition::READY));
        let refusal = survey.refusals.iter().find(|(it, _)| same(it, &placement)).map(|(_, why)| why.as_str());
        let holds = |it: Option<&Condition>| current && refusal.is_none() && it.is_some_and(Condition::holds);
        let (reason, message) = match if holds(synced) { ready } else { synced } {
            Some(stored) if let Some(why) = refusal.filter(|_| stored.holds()) => ("Invalid", why),
            Some(_) if current && policy.rules.release && status.copies == 0 => {
                ("Released", "it has released its copies, and places none until its spec.release is unset")
            }
            Some(condition) if current => (condition.reason.as_str(), condition.message.as_str()),
            _ => (NOT_OBSERVED, "muster has not yet handled its latest edit"),
        };
        let rollout = survey.rollouts.iter().map(|it| &it.spec).find(|it| same(&it.placement, &placement));
        let failed = rollout.filter(|it| matches!(it.phase, Phase::Halted | Phase::RolledBack) && !it.settling);
        Self {
            dead_rollout: failed.map(|it| format!("its rollout is {}: {}", it.phase, it.message)),
            rollout: status.rollout.clone(),
            placement,
            synced: holds(synced),
            ready: holds(ready),
            reason: reason.to_owned(),
            message: message.to_owned(),
            objects: status.objects,
            copies: status.copies,
            ready_copies: status.ready_copies,
            awaited: !current || (owned && !(holds(synced) && holds(ready) && failed.is_none())),
        }
    }

    /// Why its rollout stands still, by its status, which a team may read.
    pub fn stopped_rollout(&self) -> Option<String> {
        let it = self.rollout.as_ref()?;
        matches!(
            it.phase,
            Phase::Halted | Phase::RolledBack | Phase::AwaitingApproval | Phase::Unproven | Phase::Paused
        )
        .then(|| format!("its rollout is {}: {}", it.phase, it.message))
    }
}

fn has_other_inputs(propagation: &Propagation, live: &LiveTemplate) -> bool {
    let both = live.inputs.as_ref().zip(propagation.status.as_ref());
    !propagation.omits_inputs_digest() && both.is_some_and(|(now, stored)| *now != stored.inputs_digest)
}

fn unmatched(conditions: &Conditions, generation: i64) -> impl Iterator<Item = &String> {
    let remarks = [Condition::CLUSTERS_MISSING, Condition::UNMATCHED, Condition::DEPENDENCIES_MISSING]
        .into_iter()
        .filter_map(|kind| conditions.get(kind));
    remarks.filter(move |it| it.observed_generation == generation).map(|it| &it.message)
}

/// Whether its status describes its spec as it is now.
fn is_observed(policy: &ResolvedPlacement) -> bool {
    policy.status.as_ref().is_some_and(|status| status.observed_generation == policy.generation)
}

/// A copy's state, with its replicas as ready/wanted if it has any.
pub fn state(copy: &ClusterStatus) -> String {
    match copy.replicas {
        Some(wanted) => format!("{} {}/{wanted}", copy.state, copy.ready_replicas.unwrap_or(0)),
        None => copy.state.to_string(),
    }
}
