//! Judges what was read. A status counts only if it describes the template and the Placement as they are now.

mod object;
mod placement;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{Condition, Conditions, CopyState, PlacementRef};
use muster_plan::{overrides::OverridePolicy, report::ignored_count};
use serde::Serialize;

use self::object::{NOT_OBSERVED, NOT_PLACED};
pub use self::{
    object::{ObjectReport, state},
    placement::PlacementReport,
};
use super::{scope::Scope, survey::Survey};
use crate::output::safe;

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
    /// An Override or a Bundle that cannot work as it is written.
    #[serde(skip)]
    broken: Option<String>,
}

/// The reasons that only an edit clears.
const MISTAKES: [&str; 4] = ["Invalid", "UnknownKind", "PrerequisiteMissing", "PrerequisiteCycle"];

impl Report {
    pub fn new(scope: &Scope, survey: &Survey) -> Self {
        let by_name = matches!(scope, Scope::Object(_) | Scope::Bundle(_));
        let (mut objects, mut dependencies, mut remarks) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for propagation in &survey.propagations {
            let key = propagation.spec.resource.key();
            let mut object = ObjectReport::recorded(propagation, survey);
            if !scope.covers_recorded(&propagation.spec) {
                object.awaited = object.is_undelivered() || object.is_suspended(propagation);
                dependencies.insert(key, object);
                continue;
            }
            // Its Placement's status says the same, but later.
            object.awaited |= !object.synced && object.placement.as_ref().is_some_and(|it| scope.owns(it));
            object.awaited |= object.is_suspended(propagation);
            object.awaited &= by_name || object.reason != NOT_PLACED;
            let dns = propagation.status.as_ref().and_then(|it| it.conditions.get(Condition::DNS_FAILED));
            remarks.extend(dns.map(|it| format!("{key}: DNS has failed: {}", it.message)));
            remarks.extend(ignored_count(&propagation.spec, &object.clusters).map(|words| format!("{key}: {words}")));
            objects.insert(key, object);
        }
        for (key, template) in &survey.templates {
            let placement = template.placement.as_ref().ok();
            if scope.covers(key, placement, template.bundle.as_ref()) && (by_name || placement.is_some()) {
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
        for resolved in &survey.placements {
            let report = PlacementReport::new(resolved, scope, survey);
            if scope.owns(&report.placement) || governs(&report.placement) {
                let stored =
                    resolved.status.iter().flat_map(|status| unmatched(&status.conditions, resolved.generation));
                remarks.extend(stored.map(|words| format!("{}: {words}", resolved.id)));
                placements.push(report);
            }
        }
        let is_shown = |it: &OverridePolicy| match scope {
            Scope::Everything => true,
            Scope::Namespace(namespace) if **namespace == *it.id.namespace => true,
            _ => selecting.contains(&it.id),
        };
        let (mut unread_override, mut broken) = (None, survey.own_refusal.clone());
        remarks.extend(broken.clone());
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
            broken = broken.or(mistake.map(|mistake| format!("{}: {}", it.id, mistake.message)));
        }
        let dependencies = dependencies.into_values().collect();
        Self { objects, dependencies, placements, remarks, stale: None, unread_override, broken }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.placements.is_empty() && self.broken.is_none()
    }

    /// Leaves only the copies in these members, and with `drops_others` only the objects that have such copies.
    pub fn narrow(&mut self, members: &[String], drops_others: bool) {
        for objects in [&mut self.objects, &mut self.dependencies] {
            objects
                .iter_mut()
                .for_each(|it| it.clusters.retain(|copy| members.iter().any(|name| **name == *copy.name)));
            objects.retain(|it| !drops_others || !it.clusters.is_empty());
        }
    }

    /// A line for each object that may still be on its way to one of these members.
    pub fn arrivals(&self, members: &[String]) -> Vec<String> {
        let is_late = |object: &&ObjectReport| {
            let mut copies = object.clusters.iter().filter(|copy| members.iter().any(|name| **name == *copy.name));
            let is_coming = |state| match state {
                // It may wait at a gate, for a change that has nothing to do with the member.
                CopyState::Pending => object.reason != "RollingOut",
                CopyState::Applied | CopyState::Failed | CopyState::Conflict | CopyState::Unreachable => true,
                _ => false,
            };
            object.reason == NOT_OBSERVED
                || (object.awaited && copies.any(|it| is_coming(it.state) || object.reason == "Moving"))
        };
        self.all_objects().filter(is_late).map(|it| format!("{}: {}", it.resource.key(), it.holdup())).collect()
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
        of_placement.or_else(of_object).or_else(|| self.broken.clone()).map(|why| safe(&why))
    }

    /// What keeps it all from being ready, in one line.
    pub fn awaited(&self) -> Option<String> {
        let Some(object) = self.all_objects().find(|object| object.awaited) else {
            let placement = self.placements.iter().find(|placement| placement.awaited);
            let placement =
                placement.map(|it| format!("{}: {}", it.placement, it.dead_rollout.as_ref().unwrap_or(&it.message)));
            let others = [&self.unread_override, &self.broken, &self.stale];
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

fn unmatched(conditions: &Conditions, generation: i64) -> impl Iterator<Item = &String> {
    let remarks = [Condition::CLUSTERS_MISSING, Condition::UNMATCHED, Condition::DEPENDENCIES_MISSING]
        .into_iter()
        .filter_map(|kind| conditions.get(kind));
    remarks.filter(move |it| it.observed_generation == generation).map(|it| &it.message)
}
