//! Which objects a policy selects.

use muster_api::{LabelSelector, Labels, ObjectKey};
use muster_plan::tracking::is_predecessors;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::source::Faults;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    label_selector: Option<LabelSelector>,
}

/// An object, as far as selectors look at it.
pub struct Subject<'a> {
    pub key: &'a ObjectKey,
    api_version: &'a str,
    labels: Labels,
}

impl<'a> Subject<'a> {
    pub fn new(key: &'a ObjectKey, object: &'a Value) -> Self {
        Self {
            key,
            api_version: muster_plan::json::text(&object["apiVersion"]),
            labels: muster_plan::json::labels(object),
        }
    }

    /// How precisely the best of a policy's selectors means it, if any does.
    pub fn fit(&self, policy: &ObjectKey, selectors: &[Selector]) -> Option<u8> {
        let Self { key, api_version, labels } = self;
        let within = |namespace: &str| namespace.is_empty() || *namespace == *key.namespace;
        let means = |it: &&Selector| {
            let is_named = if it.name.is_empty() {
                it.label_selector.as_ref().is_none_or(|it| it.matches(labels))
            } else {
                *it.name == *key.name
            };
            *it.kind == *key.kind.kind && it.api_version == *api_version && within(&it.namespace) && is_named
        };
        selectors.iter().filter(|_| within(&policy.namespace)).filter(means).map(Selector::precision).max()
    }
}

/// Refuses what would match nothing in muster's host.
pub fn check(selectors: &[Selector], faults: &mut Faults) {
    for (index, it) in selectors.iter().enumerate().filter(|(_, it)| it.name.is_empty()) {
        let mut keys = it
            .label_selector
            .iter()
            .flat_map(|it| it.match_labels.keys().chain(it.match_expressions.iter().map(|it| &it.key)));
        if keys.any(|key| is_predecessors(key)) {
            faults.add(
                format!("spec.resourceSelectors[{index}].labelSelector"),
                "the templates lose Karmada's labels; select by another",
            );
        }
    }
}

impl Selector {
    /// Between policies of one priority, Karmada takes the one that is most precise.
    pub fn precision(&self) -> u8 {
        if self.name.is_empty() { self.label_selector.is_some().into() } else { 2 }
    }

    /// The one object that it means, if it says so much.
    pub fn named(&self, policy: &ObjectKey) -> Option<ObjectKey> {
        let (kind, namespace) = (
            muster_api::GroupKind::of(&self.api_version, &self.kind),
            if self.namespace.is_empty() { &*policy.namespace } else { &self.namespace },
        );
        (!self.name.is_empty() && !namespace.is_empty()).then(|| ObjectKey::new(kind, namespace, &self.name))
    }

    /// As muster must be told: a name there overrules the labels, and a namespaced policy names no namespace here.
    pub fn translated(&self, policy: &ObjectKey) -> Self {
        let namespace = if policy.namespace.is_empty() { self.namespace.clone() } else { String::new() };
        Self { namespace, label_selector: self.label_selector.clone().filter(|_| self.name.is_empty()), ..self.clone() }
    }
}
