//! Overrides and ClusterOverrides in one form: what each selects, and what it makes of a copy.
//!
//! No message holds a value from an object or a patch, since either may be a Secret's.

mod guard;
mod images;
mod merge;
pub(crate) mod outcome;
mod rule;
mod settle;
#[cfg(test)]
mod tests;
mod values;
mod variables;

use std::{
    fmt::{self, Write},
    sync::Arc,
};

use muster_api::{ClusterOverride, ClusterSet, GroupKind, Override, OverrideRule, OverrideStatus};
use serde_json::{Value, json};

pub use self::{outcome::OverrideId, values::PinnedValues};

/// What rules without variables make of a manifest.
pub fn apply_rules(
    kind: &muster_api::GroupKind,
    manifest: &serde_json::Value,
    rules: Vec<muster_api::OverrideRule>,
) -> Result<serde_json::Value, String> {
    let apply = |manifest, rule| {
        rule::Rule::read(rule)?.apply(kind, &manifest, variables::Variables::Any, &mut Default::default())
    };
    rules.into_iter().try_fold(manifest.clone(), apply)
}

use self::{outcome::OverrideOutcome, rule::Rule, variables::Variables};
use crate::{
    json::{cut, digest, put, text},
    member::{Member, Relabel},
    placement::{Holder, PlacementId, Selector, Subject},
    selector_index::Selecting,
};

impl Selecting for OverridePolicy {
    fn id(&self) -> &PlacementId {
        &self.id
    }

    fn selectors(&self) -> &[Selector] {
        &self.resources
    }
}

/// An Override or a ClusterOverride. `Debug` leaves out its rules.
#[derive(Clone, PartialEq)]
pub struct OverridePolicy {
    pub id: OverrideId,
    pub uid: String,
    pub generation: i64,
    pub resources: Vec<Selector>,
    pub exclude: Vec<Selector>,
    pub status: Option<OverrideStatus>,
    /// Empty, unless it is a revision's.
    pub values: PinnedValues,
    rules: Result<Vec<Rule>, String>,
    /// Its kind, name and spec, as JSON.
    json: Box<str>,
    digest: u64,
}

impl OverridePolicy {
    /// From what [`Self::manifest`] gives.
    pub fn read(mut manifest: Value) -> Option<Self> {
        manifest.as_object_mut()?.insert("apiVersion".into(), muster_api::API_VERSION.into());
        let values = cut(&mut manifest, "/values").map(serde_json::from_value).transpose().ok()?.unwrap_or_default();
        let policy = match text(&manifest["kind"]) {
            "Override" => Self::from(serde_json::from_value::<Override>(manifest).ok()?),
            _ => Self::from(serde_json::from_value::<ClusterOverride>(manifest).ok()?),
        };
        Some(Self { values, ..policy })
    }

    /// Its kind, name and spec, and any values that it has pinned.
    pub fn manifest(&self) -> Value {
        let mut manifest = serde_json::from_str(&self.json).unwrap_or_default();
        if !self.values.is_empty() {
            put(&mut manifest, "/values", json!(self.values));
        }
        manifest
    }

    /// The same, holding the values that it uses in these members. `None` if it holds just those already.
    pub fn pinning(&self, members: &[&Member]) -> Option<Self> {
        let rules = self.rules.iter().flatten().filter(|rule| !rule.value_keys.is_empty());
        let uses = rules.flat_map(|rule| {
            let members = members.iter().filter(|member| member.is_in(&rule.clusters));
            members.flat_map(|member| rule.value_keys.iter().map(move |key| (*member, key)))
        });
        let values = self.values.renewed(uses);
        (values != self.values).then(|| Self { values, ..self.clone() })
    }

    pub fn uses_values(&self) -> bool {
        self.rules.iter().flatten().any(|rule| !rule.value_keys.is_empty())
    }

    /// The values that it uses in the member.
    pub fn values_in<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = Option<&'a str>> {
        let rules = self.rules.iter().flatten().filter(|rule| member.is_in(&rule.clusters));
        rules.flat_map(|rule| &rule.value_keys).map(|key| self.values.of(member).get(key))
    }

    /// Changes whenever its name or spec does.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// Why it cannot be used on any object. [`Self::apply`] then fails with these words.
    pub fn problem(&self) -> Option<&str> {
        self.rules.as_ref().err().map(String::as_str)
    }

    /// `enforced` says that an enforced ClusterPlacement governs the object, which no namespaced Override may touch.
    pub fn selects(&self, subject: Subject, enforced: bool) -> bool {
        let in_scope = self.id.is_cluster_wide() || (self.id.namespace == subject.key.namespace && !enforced);
        in_scope
            && self.resources.iter().any(|selector| selector.matches(subject))
            && !self.exclude.iter().any(|selector| selector.matches(subject))
    }

    /// Whether the change can alter what it makes of a copy.
    pub fn minds(&self, relabel: &Relabel) -> bool {
        self.rules.iter().flatten().any(|rule| {
            let reads_it = relabel.changed_keys().any(|key| rule.label_keys.contains(key))
                || rule.value_keys.iter().any(|key| relabel.values.contains(key));
            relabel.crosses(&rule.clusters) || (reads_it && rule.clusters.contains(&relabel.member, &relabel.after))
        })
    }

    /// The lowest is applied first.
    pub fn rank(&self) -> impl Ord {
        (self.id.is_cluster_wide(), &self.id.name)
    }

    /// Changes a manifest for one member, and says whether a rule matched. After an error the manifest is as it was,
    /// and must not be sent.
    pub fn apply(&self, manifest: &mut Value, member: &Member) -> Result<bool, String> {
        self.apply_noting(manifest, member, &mut OverrideOutcome::new(self.id.clone()))
    }

    /// The same, and notes in `outcome` what had no effect.
    pub fn apply_noting(
        &self,
        manifest: &mut Value,
        member: &Member,
        outcome: &mut OverrideOutcome,
    ) -> Result<bool, String> {
        let rules = self.rules.as_ref().map_err(String::clone)?.iter().enumerate();
        let (rules, values) = (rules.filter(|(_, rule)| member.is_in(&rule.clusters)), self.values.of(member));
        let mentions = rules.clone().flat_map(|(_, rule)| &rule.value_keys);
        if mentions.filter_map(|key| values.get(key)).map(str::len).sum::<usize>() > values::MOST_BYTES {
            return Err("the values that it mentions add up to more than 1 MiB".into());
        }
        let kind = GroupKind::of(text(&manifest["apiVersion"]), text(&manifest["kind"]));
        let mut changed = None;
        for (index, rule) in rules {
            let before = changed.as_ref().unwrap_or(&*manifest);
            let after = rule.apply(&kind, before, Variables::Of(values), &mut outcome.images);
            changed = Some(after.map_err(|problem| in_rule(index, &problem))?);
        }
        outcome.unchanged.extend((changed.as_ref() == Some(manifest)).then(|| member.name.clone()));
        Ok(changed.map(|changed| *manifest = changed).is_some())
    }

    /// The places that its JSON patches for this member read or change.
    pub(crate) fn pointers_for<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a str> {
        self.rules.iter().flatten().filter(|rule| member.is_in(&rule.clusters)).flat_map(Rule::pointers)
    }

    /// For each rule, its members and the images that it names.
    pub(crate) fn rule_targets(&self) -> impl Iterator<Item = (&ClusterSet, impl Iterator<Item = &str>)> {
        self.rules.iter().flatten().map(|rule| (&rule.clusters, rule.image_names()))
    }

    /// Adds text that changes whenever its effect in this member can. It holds nothing of a patch, which may be secret.
    pub(crate) fn write_inputs(&self, member: &Member, text: &mut String) {
        let Self { uid, generation, .. } = self;
        if self.rules.is_err() {
            let _ = write!(text, " {uid}/{generation}");
        }
        let rules = self.rules.iter().flatten().enumerate();
        for (index, rule) in rules.filter(|(_, it)| member.is_in(&it.clusters)) {
            let _ = write!(text, " {uid}/{generation}/{index}");
            for value in rule.label_keys.iter().filter_map(|key| member.labels.get(key)) {
                let _ = write!(text, "={value}");
            }
            for key in &rule.value_keys {
                let _ = write!(text, "={:x?}", member.spec.values.get(key).map(|value| digest(value)));
            }
        }
    }
}

impl fmt::Debug for OverridePolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at generation {}", self.id, self.generation)
    }
}

/// Those that select a template, in the order in which they apply. A bundled one goes by its Bundle's name too.
pub fn selecting(
    candidates: &[Arc<OverridePolicy>],
    own: Subject,
    holder: Option<Holder>,
    enforced: bool,
) -> Vec<Arc<OverridePolicy>> {
    let holder = holder.map(|holder| Subject { key: holder.key, labels: holder.labels, ..own });
    // An original is in another namespace, whose Overrides have no say here.
    let candidates = candidates.iter().filter(|it| it.id.is_cluster_wide() || it.id.namespace == own.key.namespace);
    let selects = |it: &&Arc<OverridePolicy>| {
        it.selects(own, enforced)
            || (holder.is_some_and(|holder| it.selects(holder, enforced))
                && !it.exclude.iter().any(|selector| selector.matches(own)))
    };
    let mut selecting: Vec<_> = candidates.filter(selects).cloned().collect();
    selecting.sort_by(|a, b| a.rank().cmp(&b.rank()));
    selecting
}

fn in_rule(index: usize, problem: &str) -> String {
    format!("rules[{index}]: {problem}")
}

fn read_rules(given: Vec<OverrideRule>) -> Result<Vec<Rule>, String> {
    let rules = given.into_iter().enumerate();
    rules.map(|(index, rule)| Rule::read(rule).map_err(|problem| in_rule(index, &problem))).collect()
}

macro_rules! policy_from {
    ($kind:ty) => {
        impl From<$kind> for OverridePolicy {
            fn from(object: $kind) -> Self {
                let metadata = json!({"name": object.metadata.name, "namespace": object.metadata.namespace});
                let json = json!({"kind": stringify!($kind), "metadata": metadata, "spec": object.spec}).to_string();
                Self {
                    digest: digest(&json),
                    json: json.into(),
                    id: OverrideId::new(
                        object.metadata.namespace.unwrap_or_default().into(),
                        object.metadata.name.unwrap_or_default().into(),
                    ),
                    uid: object.metadata.uid.unwrap_or_default(),
                    generation: object.metadata.generation.unwrap_or_default(),
                    resources: object.spec.resources.into_iter().map(Selector::from).collect(),
                    exclude: object.spec.exclude.into_iter().map(Selector::from).collect(),
                    status: object.status,
                    values: PinnedValues::default(),
                    rules: read_rules(object.spec.rules),
                }
            }
        }
    };
}

policy_from!(Override);
policy_from!(ClusterOverride);
