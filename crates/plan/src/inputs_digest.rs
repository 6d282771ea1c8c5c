//! A digest of what people can change about an object's plan, apart from its template.
//!
//! The controller stores it in the Propagation's status, and a command that waits works it out again from the host. A
//! new digest costs a write, so it leaves out whatever cannot alter this object's copies.

#[cfg(test)]
mod tests;

use std::{fmt::Write, sync::Arc};

use muster_api::{ClusterChoice, ClusterRecord, PlacementRules, PropagationSpec, TaintEffect};
use serde_json::json;

use crate::{
    input::{Dependent, Holder},
    json::digest,
    kinds::kind_rules,
    member::Member,
    overrides::{OverridePolicy, selecting},
    placement::{ResolvedPlacement, Subject},
};

pub struct Inputs<'a> {
    pub template: Subject<'a>,
    pub holder: Option<Holder<'a>>,
    /// The one that governs it.
    pub placement: &'a ResolvedPlacement,
    /// At least every one that selects the template.
    pub overrides: &'a [Arc<OverridePolicy>],
    /// Every member, by name. Their links are not read.
    pub members: &'a [Arc<Member>],
    /// Where other objects refer to it.
    pub dependents: &'a [Dependent],
    pub propagation: &'a PropagationSpec,
}

fn is_settled(entry: &ClusterRecord) -> bool {
    entry.leaving.is_none() && entry.displaced.is_none()
}

impl Inputs<'_> {
    /// A stored format: if the same inputs give another digest, an upgrade rewrites every status.
    pub fn digest(&self) -> String {
        let choice = &self.placement.rules.clusters;
        let overrides = selecting(self.overrides, self.template, self.holder, self.placement.enforced);
        let is_picked =
            |it: &&Arc<Member>| self.is_candidate(it) && self.propagation.cluster(&it.name).is_some_and(is_settled);
        let is_full = choice.count.is_some_and(|count| self.members.iter().filter(is_picked).count() >= count as usize);

        let mut all = self.rules();
        for member in self.members {
            let (entry, taint) =
                (self.propagation.cluster(&member.name), self.placement.untolerated(member).map(|it| it.effect));
            let is_needed = self.dependents.iter().any(|need| need.member == member.name);
            let is_open = entry.is_some() || (taint.is_none() && member.spec.leave.is_none());
            let role = match () {
                _ if !member.admits(self.template.home_labels) => None,
                _ if is_open && self.is_standby(member) => Some("standby"),
                _ if is_open && self.is_candidate(member) && (entry.is_some() || !is_full) => Some("selected"),
                _ => is_needed.then_some("needed"),
            };
            if role.is_none() && entry.is_none() {
                continue;
            }
            let _ = write!(all, "\n{} {} {}", member.name, member.uid, role.unwrap_or("out"));
            let flags = [
                (" suspended", member.spec.suspend),
                (" leaving", member.spec.leave.is_some()),
                (" drained", taint == Some(TaintEffect::NoExecute) && self.is_movable()),
                // A cordon only keeps a member from getting a copy, or from getting its work back.
                (" cordoned", taint.is_some() && entry.is_some_and(|entry| !is_settled(entry))),
            ];
            all.extend(flags.into_iter().filter_map(|(word, holds)| holds.then_some(word)));
            if let Some(domain) = choice.spread_by.as_ref().and_then(|key| member.labels.get(key)) {
                let _ = write!(all, " in {domain}");
            }
            overrides.iter().filter(|_| role.is_some()).for_each(|it| it.write_inputs(member, &mut all));
        }
        format!("{:016x}", digest(&all))
    }

    /// The Placement's rules, without those that show in the members' roles, or that change no copy's state.
    fn rules(&self) -> String {
        let given = &self.placement.rules;
        let rules = PlacementRules {
            clusters: ClusterChoice { count: given.clusters.count, ..ClusterChoice::default() },
            replicas: self.propagation.replicas.map(|_| given.replicas.clone()).unwrap_or_default(),
            rollout: given.rollout.as_ref().map(|_| Default::default()),
            dependencies: given.dependencies,
            conflict: given.conflict,
            drift: given.drift,
            suspend: given.suspend,
            ..PlacementRules::default()
        };
        json!(rules).to_string()
    }

    fn is_standby(&self, member: &Member) -> bool {
        !self.propagation.implied && self.placement.rules.clusters.standby.as_ref().is_some_and(|set| member.is_in(set))
    }

    fn is_candidate(&self, member: &Member) -> bool {
        !self.propagation.implied && !self.is_standby(member) && member.is_in(&self.placement.rules.clusters.among)
    }

    /// Whether a drain moves it.
    fn is_movable(&self) -> bool {
        let replicas = self.propagation.replicas;
        let is_workload = replicas.is_some() || kind_rules(&self.template.key.kind).pod_spec.is_some();
        replicas.is_some_and(|it| it.divided) || (is_workload && self.placement.rules.clusters.count.is_some())
    }
}
