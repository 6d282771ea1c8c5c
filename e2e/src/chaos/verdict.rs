//! Judges a fleet at rest against the model.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    features,
    model::{Colour, Fate, Key, Kind, MEMBERS, NAMES, Space, Template, View, World},
    probes::{self, Probes},
    promise::{Finding, Promise},
    seen::Seen,
    site::{Sight, Spot},
};

/// The model's last state, and what the members hold.
pub(super) struct Rest<'a> {
    pub world: &'a World,
    pub sight: &'a Sight,
    /// The members' own objects, those that muster released included.
    pub foreign: &'a BTreeMap<Spot, Seen>,
    /// Copies that may have become strays, because their member was deleted.
    pub strays: &'a BTreeSet<Spot>,
}

impl Rest<'_> {
    /// What muster has yet to do.
    pub fn unfinished(&self) -> Vec<Finding> {
        let leak = |what| Promise::LeaksNothing.broken(format!("{what} answers to no template"));
        let mut findings: Vec<_> = self.sight.unknown.iter().map(leak).collect();
        for member in self.sight.members.iter().filter(|member| !member.is("Ready")) {
            findings.push(Promise::Converges.broken(format!("the member {} is not Ready", member.metadata("name"))));
        }
        Key::all().into_iter().for_each(|key| self.judge(key, &mut findings));
        let probes = Probes { copies: &self.sight.probes, propagations: &self.sight.probed };
        let mut faults = features::excess(probes, |member| self.world.is_active(member));
        // The probes may wait while a member is away.
        if (0..MEMBERS.len()).all(|member| self.world.is_active(member)) {
            faults.extend([probes::faults(self.world, probes), features::faults(self.world, probes)].concat());
        }
        findings.extend(faults.into_iter().map(|detail| Promise::Converges.broken(detail)));
        findings
    }

    fn copy(&self, spot: Spot) -> Option<&Seen> {
        self.sight.objects.get(&spot).filter(|_| !self.foreign.contains_key(&spot))
    }

    /// Whether a member that this must leave still runs a workload that is not placed there. That goes first, or is
    /// kept because nothing selects it, and is judged in its own turn.
    fn waits_for_a_workload(&self, key: Key) -> bool {
        let lingers = |key: Key, member| {
            let view = self.world.view(key);
            view.template.is_some() && view.fate(member) != Fate::Placed && self.copy(Spot { member, key }).is_some()
        };
        let workloads = NAMES.map(|name| Key { kind: Kind::Deployment, name, ..key });
        let waits = |member| lingers(key, member) && workloads.iter().any(|it| lingers(*it, member));
        key.kind != Kind::Deployment && (0..MEMBERS.len()).any(waits)
    }

    /// Whether the copy may wait for ever: its prerequisite is not in the member, or something ahead of it cannot become
    /// ready there, because the member has its own object of that name.
    fn may_wait(&self, Spot { member, key }: Spot) -> bool {
        let view = self.world.view(key);
        let Some((slot, template)) = view.governing_slot().zip(view.template) else { return false };
        let placed_by = |slot| {
            let beside = self.world.templates.iter().filter(move |(other, _)| {
                let view = self.world.view(**other);
                other.space == key.space && view.governing_slot() == Some(slot) && view.fate(member) == Fate::Placed
            });
            beside.map(|(key, it)| (it.wave, self.foreign.contains_key(&Spot { member, key: *key })))
        };
        let lacks_prerequisite = || placed_by(0).next().is_none() || placed_by(0).any(|(_, is_taken)| is_taken);
        placed_by(slot).any(|(wave, is_taken)| wave < template.wave && is_taken)
            || (view.governor().is_some_and(|it| it.depends) && lacks_prerequisite())
    }

    /// A deselected copy may wait for ever on a replacement that cannot come.
    fn lacks_a_replacement(&self, key: Key) -> bool {
        let is_sure =
            |spot: Spot| self.world.is_active(spot.member) && !self.foreign.contains_key(&spot) && !self.may_wait(spot);
        let view = self.world.view(key);
        !view.selected().into_iter().all(|member| is_sure(Spot { member, key })) || view.names_a_stranger()
    }

    /// Whether a member that this must leave also has a copy that a dependent Placement cannot take away.
    fn waits_for_a_dependent(&self, key: Key) -> bool {
        let lingers = |key: Key, member| {
            self.world.view(key).fate(member) == Fate::Removed && self.copy(Spot { member, key }).is_some()
        };
        let is_stuck = |other: &Key| {
            other.space == key.space
                && self.world.view(*other).governor().is_some_and(|it| it.depends)
                && (self.lacks_a_replacement(*other) || self.waits_for_a_workload(*other))
        };
        let mut stuck = self.world.templates.keys().filter(|it| is_stuck(it));
        stuck.any(|other| (0..MEMBERS.len()).any(|member| lingers(key, member) && lingers(*other, member)))
    }

    fn judge(&self, key: Key, findings: &mut Vec<Finding>) {
        let (view, spot) = (self.world.view(key), |member| Spot { member, key });
        let takes_a_copy = |member: usize| self.world.is_active(member) && !self.foreign.contains_key(&spot(member));
        let stuck = self.lacks_a_replacement(key) || self.waits_for_a_workload(key) || self.waits_for_a_dependent(key);
        let suspension = view.members.iter().flatten().any(|member| member.suspended);
        for spot in (0..MEMBERS.len()).filter(|member| takes_a_copy(*member)).map(spot) {
            match (view.fate(spot.member), view.template, self.copy(spot)) {
                (Fate::Placed, ..) if self.may_wait(spot) => {}
                (Fate::Placed, _, None) => findings.push(Promise::Converges.broken(format!("{spot:?} is missing"))),
                (Fate::Placed, Some(template), Some(copy)) => {
                    findings.extend(differences(spot, &view, template, self.world.values[spot.member], copy))
                }
                (Fate::Removed, _, Some(_)) if !stuck && !self.strays.contains(&spot) => {
                    findings.push(Promise::LeaksNothing.broken(format!("{spot:?} should have been removed")));
                }
                _ => {}
            }
        }
        let propagation = self.sight.propagations.get(&key);
        if suspension || stuck {
            return;
        }
        if view.wanted().is_none() && propagation.is_some() {
            findings.push(Promise::LeaksNothing.broken(format!("the Propagation of {key:?} outlived its template")));
        }
        if !view.selected().is_empty() {
            findings.extend(self.misdivided(key, &view));
            if !propagation.is_some_and(|it| it.is("Synced") && it.is("Ready")) {
                let status = propagation.map(|it| it.0["status"].to_string());
                findings.push(Promise::Converges.broken(format!("{key:?} is not reported Ready: {status:?}")));
            }
        }
    }

    /// The shares must add up. Under `rebalance` each is also less than one away from its exact proportion, which
    /// Webster's method guarantees for up to three members.
    fn misdivided(&self, key: Key, view: &View) -> Option<Finding> {
        let division = view.governor()?.division.filter(|_| key.kind == Kind::Deployment)?;
        let total = u64::from(view.template?.replicas);
        let share = |member| Some((self.copy(Spot { member, key })?.replicas(), u64::from(division.weights[member])));
        let shares: Vec<_> = view.selected().into_iter().map(share).collect::<Option<_>>()?;
        let weights: u64 = shares.iter().map(|(_, weight)| weight).sum();
        let fair = shares.iter().all(|(share, weight)| (share * weights).abs_diff(total * weight) < weights);
        let right = shares.iter().map(|(share, _)| share).sum::<u64>() == total && (fair || !division.rebalance);
        let detail = format!("{key:?} has {total} replicas, and (share, weight) {shares:?} under {division:?}");
        (!right).then(|| Promise::Converges.broken(detail))
    }
}

fn differences(spot: Spot, view: &View, template: Template, value: u16, copy: &Seen) -> Vec<Finding> {
    let mut fields =
        vec![spot.key.kind.value(template.value), ("/metadata/labels/colour", template.colour.label().into())];
    if spot.key.kind == Kind::Deployment && view.governor().is_some_and(|it| it.division.is_none()) {
        fields.push(("/spec/replicas", template.replicas.into()));
    }
    if spot.key.kind == Kind::ConfigMap {
        fields.push(("/data/site", value.to_string().into()));
    }
    if spot.key.kind == Kind::Deployment && spot.key.space == Space::Shop {
        let is_blue = view.members[spot.member].is_some_and(|it| it.colour == Colour::Blue);
        fields.push(("/spec/minReadySeconds", is_blue.then_some(1).into()));
    }
    let differs = |(field, expected)| {
        let actual = copy.0.pointer(field).cloned().unwrap_or_default();
        (actual != expected)
            .then(|| Promise::Converges.broken(format!("{spot:?} has {field} = {actual}, not {expected}")))
    };
    fields.into_iter().filter_map(differs).collect()
}
