//! The names in a Placement or an Override that match nothing, each with the real name that is most like it.
//!
//! They are remarks and not failures: what is named may be still to come.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use muster_api::{ClusterSet, ObjectKey};

use crate::{
    member::Member,
    output::{ImageMatch, OverrideOutcome},
    overrides::OverridePolicy,
    placement::{PlacementId, ResolvedPlacement, Selector},
    rollout::stage_of,
};

/// The share of their letters that two names must have in common for one to be suggested for the other.
const ALIKE: f64 = 0.5;
/// The same for an `exclude`, which often names what does not exist, on purpose.
const MISSPELT: f64 = 0.75;

fn nearest<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>, least: f64) -> Option<T> {
    // The comparison is quadratic, and a name in a selector may be of any length.
    let known = known.into_iter().filter(|name| typed.len() <= 2 * name.as_ref().len());
    let typed = typed.to_lowercase();
    let scored =
        known.map(|name| (strsim::normalized_damerau_levenshtein(&typed, &name.as_ref().to_lowercase()), name));
    let best = scored.filter(|(score, _)| *score >= least);
    best.min_by(|(a, one), (b, other)| b.total_cmp(a).then_with(|| one.as_ref().cmp(other.as_ref()))).map(|it| it.1)
}

fn suggestion<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> String {
    nearest(typed, known, ALIKE).map(|name| format!(" (did you mean {}?)", name.as_ref())).unwrap_or_default()
}

fn unknown_member(field: &str, name: &str, members: &[Arc<Member>]) -> Option<String> {
    let names = || members.iter().map(|member| &*member.name);
    let words = || format!("{field} names {name}, which is not a member{}", suggestion(name, names()));
    names().all(|other| other != name).then(words)
}

fn unknown_members(field: &str, set: &ClusterSet, members: &[Arc<Member>]) -> Vec<String> {
    set.names.iter().flatten().filter_map(|name| unknown_member(field, name, members)).collect()
}

/// The names in the set that no member has, or else that it matches no member.
fn in_set(field: &str, set: &ClusterSet, members: &[Arc<Member>]) -> Vec<String> {
    let mut found = unknown_members(field, set, members);
    if found.is_empty() && !members.iter().any(|it| it.is_in(set)) {
        let real: BTreeSet<_> = members.iter().flat_map(|it| &it.labels).map(|(k, v)| format!("{k}={v}")).collect();
        let listed = set.selector.iter().flat_map(|it| &it.match_expressions);
        let listed = listed.flat_map(|it| it.values.iter().map(|value| (&it.key, value)));
        let asked = set.selector.iter().flat_map(|it| &it.match_labels).chain(listed);
        let absent = asked.map(|(key, value)| format!("{key}={value}")).find(|label| !real.contains(label));
        let why = absent.map(|label| format!(": none has the label {label}{}", suggestion(&label, &real)));
        found.push(format!("{field} matches no member{}", why.unwrap_or_default()));
    }
    found
}

/// The names in a Placement's `clusters` and `replicas.preferences` that no member has.
pub fn members(placement: &ResolvedPlacement, members: &[Arc<Member>]) -> Vec<String> {
    let rules = &placement.rules;
    let mut found = unknown_members("clusters", &rules.clusters.among, members);
    found.extend(rules.clusters.standby.iter().flat_map(|set| unknown_members("clusters.standby", set, members)));
    let preferred = rules.replicas.preferences.keys().filter(|name| &***name != "*");
    found.extend(preferred.filter_map(|name| unknown_member("replicas.preferences", name, members)));
    found
}

/// The stages that name an unknown member, or that no selected member is in.
pub fn stages(placement: &ResolvedPlacement, members: &[Arc<Member>]) -> Vec<String> {
    let Some(rollout) = &placement.rules.rollout else { return Vec::new() };
    let selected = members.iter().filter(|it| placement.sets().any(|set| it.is_in(set)));
    let filled: BTreeSet<_> = selected.map(|it| stage_of(rollout, &it.name, &it.labels)).collect();
    let mut all = Vec::new();
    for stage in &rollout.stages {
        let name = &stage.name;
        let found = in_set(&format!("stage {name}: clusters"), &stage.clusters, members);
        if found.is_empty() && !filled.contains(name.as_str()) {
            all.push(format!("stage {name} is empty: its members are in an earlier stage, or are not selected"));
        }
        all.extend(found);
    }
    all
}

/// The entries of `resources` and `exclude` whose `name` no object has. `known` gives at least the objects that one
/// could mean, and `noun` says which those are.
pub fn objects(
    id: &PlacementId,
    [resources, exclude]: [&[Selector]; 2],
    noun: &str,
    known: impl Fn(&Selector) -> Vec<ObjectKey>,
) -> Vec<String> {
    let fields = [("resources", resources, ALIKE), ("exclude", exclude, MISSPELT)];
    let entries =
        fields.into_iter().flat_map(|(field, list, least)| list.iter().enumerate().map(move |it| (field, it, least)));
    let remarks = entries.filter_map(|(field, (index, selector), least)| {
        let name = selector.given.objects.name.as_deref()?;
        let mut keys = known(selector);
        keys.retain(|key| selector.could_mean(id, key));
        if keys.iter().any(|key| *key.name == *name) {
            return None;
        }
        let near = nearest(name, keys.iter().map(|key| &*key.name), least);
        let hint = near.map(|name| format!(" (did you mean {name}?)")).or((field == "resources").then(String::new))?;
        let kind = if selector.is_wildcard() { "object" } else { &selector.kind.kind };
        Some(format!("{field}[{index}] names {kind} {name}, which is not {noun}{hint}"))
    });
    remarks.collect()
}

/// The members and images in an Override's rules that match nothing. `outcomes` are what it did to each of its objects.
pub fn rules<'a>(
    policy: &OverridePolicy,
    members: &[Arc<Member>],
    outcomes: impl IntoIterator<Item = &'a OverrideOutcome>,
) -> Vec<String> {
    let mut images = BTreeMap::<&str, ImageMatch>::new();
    for (name, outcome) in outcomes.into_iter().flat_map(|outcome| &outcome.images) {
        images.entry(name).or_default().add(outcome);
    }
    let mut all = Vec::new();
    for (index, (clusters, names)) in policy.rule_targets().enumerate() {
        if *clusters != ClusterSet::default() {
            all.extend(in_set(&format!("rules[{index}].clusters"), clusters, members));
        }
        for name in names {
            if let Some(ImageMatch { found: false, others }) = images.get(name) {
                let hint = suggestion(name, others);
                all.push(format!("rules[{index}].images names {name}, which no container has{hint}"));
            }
        }
    }
    all
}
