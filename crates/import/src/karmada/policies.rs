//! Which PropagationPolicy governs each object, and the Placements that keep it so.
//!
//! In Karmada the first policy to claim an object keeps it. muster goes by precedence alone, so a Placement that would
//! win an object of another's excludes it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use muster_api::{GroupKind, ObjectKey};
use muster_plan::{
    bundle::is_built_in_namespaced,
    json::{kind_of, text},
};
use serde_json::{Value, json};

use super::{
    clusters::Clusters,
    rules::{Rules, Spec},
    selector::{Selector, Subject, check},
};
use crate::{
    source::{Faults, Source},
    translation::{LONGEST_LIST, Translation, selector},
};

/// Ends the name of the Placement for what has no replicas, where that goes to more members than the workloads do.
const OTHERS: &str = "-others";

pub struct Policy<'a> {
    pub key: &'a ObjectKey,
    spec: Spec,
    rules: Rules,
    faults: Faults,
}

pub struct Policies<'a> {
    all: Vec<Policy<'a>>,
    /// For each object that any selects: the one that governs it, and the others.
    claims: BTreeMap<&'a ObjectKey, (usize, Vec<usize>)>,
}

impl Policy<'_> {
    pub fn is_translated(&self) -> bool {
        self.faults.is_empty()
    }

    pub fn takes_dependencies(&self) -> bool {
        self.spec.propagate_deps
    }

    /// Why muster would not place this object as the policy says.
    pub fn obstacle(&self, key: &ObjectKey) -> Option<&'static str> {
        let is_divided = !self.rules.spec["replicas"].is_null();
        (is_divided && key.kind.is("apps", "StatefulSet")).then_some("a divided StatefulSet would get other ordinals, and so new pods; duplicate it, with an override of its replicas")
    }
}

impl<'a> Policies<'a> {
    pub fn read(source: &'a Source, clusters: &Clusters, candidates: &BTreeMap<&'a ObjectKey, &Value>) -> Self {
        let given = source
            .all()
            .filter(|(key, _)| &*key.kind.group == "policy.karmada.io" && key.kind.kind.ends_with("PropagationPolicy"));
        let all = Vec::from_iter(given.map(|(key, object)| {
            let mut faults = Faults::default();
            let mut spec: Spec = faults.spec(object);
            let rules = spec.rules(clusters, &mut faults);
            check(&spec.resource_selectors, &mut faults);
            if !faults.is_empty() {
                // What it selects must not fall to another policy.
                spec.resource_selectors =
                    serde::Deserialize::deserialize(&object["spec"]["resourceSelectors"]).unwrap_or_default();
            } else if !(1..=LONGEST_LIST).contains(&spec.resource_selectors.len()) {
                faults.add(
                    "spec.resourceSelectors",
                    format!("a Placement has 1 to {LONGEST_LIST} selectors; correct that"),
                );
            }
            Policy { key, spec, rules, faults }
        }));
        let bindings =
            source.all().filter(|(key, _)| key.kind.kind.ends_with("ResourceBinding")).map(|(_, binding)| {
                let resource = &binding["spec"]["resource"];
                (ObjectKey::new(kind_of(resource), text(&resource["namespace"]), text(&resource["name"])), binding)
            });
        let (bindings, mut claims) = (BTreeMap::from_iter(bindings), BTreeMap::new());
        let mut by_namespace = BTreeMap::<&str, Vec<_>>::new();
        all.iter().enumerate().for_each(|it| by_namespace.entry(&it.1.key.namespace).or_default().push(it));
        for (key, object) in candidates {
            let subject = Subject::new(key, object);
            let scopes = BTreeSet::from(["", &*key.namespace]);
            let in_reach = scopes.iter().filter_map(|it| by_namespace.get(it)).flatten();
            let fitting = Vec::from_iter(
                in_reach
                    .filter_map(|&(index, it)| Some((index, it, subject.fit(it.key, &it.spec.resource_selectors)?))),
            );
            let claimant = bindings.get(*key).and_then(|it| claimant(it)).or_else(|| claimant(object));
            let rank = |(_, it, fit): &&(usize, &Policy<'a>, u8)| {
                (
                    Some(it.key) == claimant.as_ref(),
                    !it.key.namespace.is_empty(),
                    it.spec.priority,
                    *fit,
                    Reverse(&it.key.name),
                )
            };
            if let Some((winner, ..)) = fitting.iter().max_by_key(rank) {
                claims.insert(*key, (*winner, fitting.iter().map(|it| it.0).filter(|it| it != winner).collect()));
            }
        }
        Self { all, claims }
    }

    pub fn governed(&self) -> impl Iterator<Item = (&'a ObjectKey, &Policy<'a>)> {
        self.claims.iter().map(|(key, (winner, _))| (*key, &self.all[*winner]))
    }

    pub fn governs(&self, key: &ObjectKey) -> bool {
        self.claims.contains_key(key)
    }

    /// Whether its own policy, if it has one, leads to a Placement for it.
    pub fn may_place(&self, key: &ObjectKey) -> bool {
        self.claims
            .get(key)
            .map(|(winner, _)| &self.all[*winner])
            .is_none_or(|it| it.is_translated() && it.obstacle(key).is_none())
    }

    pub fn add_to(
        self,
        out: &mut Translation,
        objects: &BTreeMap<&ObjectKey, &Value>,
        held_back: &BTreeSet<ObjectKey>,
    ) {
        // Where policies compete, the priority also says how precise each is, as Karmada's order does.
        let are_rivals = self.claims.values().any(|(_, others)| !others.is_empty());
        let priority =
            |it: &Policy| match it.spec.resource_selectors.iter().map(Selector::precision).max().filter(|_| are_rivals)
            {
                Some(precision) => it.spec.priority.saturating_mul(10).saturating_add(precision.into()),
                None => it.spec.priority,
            };
        let (mut excluded, mut concerned) = (vec![Vec::new(); self.all.len()], BTreeSet::new());
        for (key, (winner, others)) in &self.claims {
            let rank = |it: &Policy, end: &str| {
                (priority(it), !it.key.namespace.is_empty(), Reverse(format!("{}{end}", it.key.name)))
            };
            let would_win = |index: &&usize| {
                held_back.contains(*key) || rank(&self.all[**index], "") > rank(&self.all[*winner], OTHERS)
            };
            for index in others.iter().filter(would_win).chain(held_back.contains(*key).then_some(winner)) {
                excluded[*index].push(selector(
                    &objects[key]["apiVersion"],
                    key,
                    self.all[*index].key.namespace.is_empty(),
                ));
            }
            concerned.extend(out.covers(key).then_some(*winner));
        }
        for (index, (policy, exclude)) in self.all.into_iter().zip(excluded).enumerate() {
            if out.covers(policy.key) || concerned.contains(&index) {
                let named = policy
                    .spec
                    .resource_selectors
                    .iter()
                    .enumerate()
                    .filter_map(|(index, it)| Some((index, it.named(policy.key)?)));
                for (index, _) in named.filter(|(_, key)| !objects.contains_key(key)) {
                    out.note(
                        policy.key,
                        &format!("spec.resourceSelectors[{index}]"),
                        "the object that it names was not found",
                    );
                }
                let priority = priority(&policy);
                policy.add_to(out, priority, exclude);
            }
        }
    }
}

impl Policy<'_> {
    fn add_to(mut self, out: &mut Translation, priority: i32, exclude: Vec<Value>) {
        if exclude.len() > LONGEST_LIST && self.is_translated() {
            self.faults.add(
                "spec.resourceSelectors",
                format!("they match over {LONGEST_LIST} objects that it may not place; narrow them"),
            );
        }
        let (key, Rules { mut spec, weighted, is_suspended, resolved }) = (self.key, self.rules);
        if !self.faults.is_empty() {
            return out.refuse(key, self.faults);
        }
        resolved.iter().for_each(|field| {
            out.note(
                key,
                field,
                "its selectors became the names of today's clusters; name a later member in the Placement",
            )
        });
        if is_suspended {
            out.note(key, "spec.suspension", "its Placement lacks the label by which the others are resumed");
        }
        (spec["priority"], spec["exclude"]) = (json!(Some(priority).filter(|it| *it != 0)), exclude.into());
        let is_workload =
            |it: &Selector| ["Deployment", "ReplicaSet", "Job", "Pod"].contains(&&*it.kind) || is_custom(it);
        let selectors = self.spec.resource_selectors.iter().map(|it| it.translated(key));
        let (workloads, others): (Vec<_>, Vec<_>) = selectors.partition(|it| weighted.is_none() || is_workload(it));
        if !others.is_empty() {
            let (mut spec, name) =
                (spec.clone(), format!("{}{}", key.name, if workloads.is_empty() { "" } else { OTHERS }));
            (spec["resources"], spec["replicas"]) = (json!(others), Value::Null);
            out.add_placement(&key.namespace, &name, spec, is_suspended);
        }
        if !workloads.is_empty() {
            spec["resources"] = json!(workloads);
            weighted.inspect(|names| spec["clusters"]["names"] = json!(names));
            out.add_placement(&key.namespace, &key.name, spec, is_suspended);
        }
    }
}

fn is_custom(selector: &Selector) -> bool {
    let kind = kind_of(&json!(selector));
    is_built_in_namespaced(&kind.group, &kind.kind).is_none()
}

/// The policy that Karmada has noted on a template or on its binding.
fn claimant(object: &Value) -> Option<ObjectKey> {
    let noted = |key: &str| ["annotations", "labels"].iter().find_map(|map| object["metadata"][map][key].as_str());
    let key = |kind, namespace, name| ObjectKey::new(GroupKind::new("policy.karmada.io", kind), namespace, name);
    match noted("propagationpolicy.karmada.io/name") {
        Some(name) => Some(key("PropagationPolicy", noted("propagationpolicy.karmada.io/namespace")?, name)),
        None => Some(key("ClusterPropagationPolicy", "", noted("clusterpropagationpolicy.karmada.io/name")?)),
    }
}
