//! Karmada: its policies become Placements and Overrides, and what they select becomes the templates.

mod clusters;
mod overriders;
mod overrides;
mod policies;
mod rules;
mod selector;

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{GroupKind, ObjectKey};
use muster_plan::{
    json::{cut, items, kind_of, text},
    references::references,
    template::Template,
};
use serde_json::{Value, json};

use self::{clusters::Clusters, policies::Policies};
use crate::{
    source::{Refusal, Source},
    translation::{Tidied, Translation, own_name, selector},
};

const POLICY: &str = "policy.karmada.io";
const WORK: &str = "work.karmada.io";

/// What to do about each kind that muster has nothing for.
const ADVICE: [(&[&str], &str); 6] = [
    (
        &["FederatedHPA", "CronFederatedHPA"],
        "place a HorizontalPodAutoscaler or a ScaledObject with the workload; see docs/autoscaling.md",
    ),
    (
        &["ResourceInterpreterCustomization", "ResourceInterpreterWebhookConfiguration"],
        "muster runs no Lua and calls no interpreter; write a KindRule, as docs/kind-rules.md shows",
    ),
    (&["MultiClusterService", "MultiClusterIngress"], "use the services and dns controllers; see docs/traffic.md"),
    (&["FederatedResourceQuota"], "place a ResourceQuota, with an Override for each member's amounts"),
    (&["WorkloadRebalancer"], "run `muster rebalance` when you want that"),
    (
        &["ClusterTaintPolicy", "Remedy"],
        "muster fails over by a Placement's failover; taint members in their spec.taints",
    ),
];

/// The labels by which users steer Karmada.
const LABELS: [(&str, &str); 2] = [
    (
        "resourcetemplate.karmada.io/retain-replicas",
        "the template has no replicas, so each member keeps its count until you scale it",
    ),
    (
        "resourcetemplate.karmada.io/deletion-protected",
        "muster's host lets the template be deleted; protect it with an admission policy",
    ),
];

fn is_karmadas(kind: &GroupKind) -> bool {
    kind.group.ends_with(".karmada.io")
}

/// Works are many, and are read only if a policy needs them.
pub fn begins_with(kind: &GroupKind) -> bool {
    is_karmadas(kind) && !kind.is(WORK, "Work")
}

pub fn further_kinds(objects: &[Value]) -> BTreeSet<GroupKind> {
    let mut kinds = BTreeSet::from(
        ["Namespace", "ConfigMap", "ServiceAccount", "PersistentVolumeClaim"].map(|it| GroupKind::new("", it)),
    );
    for object in objects {
        let (kind, spec) = (kind_of(object), &object["spec"]);
        match &*kind.kind {
            "PropagationPolicy" | "ClusterPropagationPolicy" => {
                kinds.extend(items(&spec["resourceSelectors"]).iter().map(kind_of))
            }
            "ResourceBinding" | "ClusterResourceBinding" => _ = kinds.insert(kind_of(&spec["resource"])),
            _ if &*kind.group == POLICY && spec.to_string().contains("\"fieldOverrider\"") => {
                _ = kinds.insert(GroupKind::new(WORK, "Work"))
            }
            _ => {}
        }
    }
    kinds
}

/// Karmada sends nothing from these.
fn is_reserved(namespace: &str) -> bool {
    ["karmada-system", "karmada-cluster"].contains(&namespace)
        || ["karmada-es-", "kube-"].iter().any(|it| namespace.starts_with(it))
}

pub fn translate(source: &Source, out: &mut Translation) -> Result<(), Refusal> {
    source.check_versions(|kind| match &*kind.group {
        POLICY | "cluster.karmada.io" => Some("v1alpha1"),
        WORK => Some(if kind.is(WORK, "Work") { "v1alpha1" } else { "v1alpha2" }),
        _ => None,
    })?;
    let clusters = Clusters::read(source, out).ok_or(Refusal::Lacks("Cluster"))?;
    let is_template = |key: &ObjectKey, object: &Value| {
        !is_karmadas(&key.kind)
            && !key.home().is_some_and(is_reserved)
            && object["metadata"]["labels"]["karmada.io/system"] != "true"
    };
    let candidates = BTreeMap::from_iter(source.all().filter(|(key, object)| is_template(key, object)));
    let policies = Policies::read(source, &clusters, &candidates);
    let (mut wanted, mut held_back) = (BTreeMap::new(), BTreeSet::new());
    let mut pending = Vec::from_iter(policies.governed().map(|(key, policy)| (key.clone(), Some(policy))));
    let namespaces = Vec::from_iter(
        candidates
            .iter()
            .filter(|(key, it)| is_sent_everywhere(key, it) && !policies.governs(key))
            .map(|(key, _)| *key),
    );
    pending.extend(namespaces.iter().map(|key| ((*key).clone(), None)));
    let mut followed = BTreeSet::new();
    while let Some((key, policy)) = pending.pop() {
        let Some(object) = candidates.get(&key) else { continue };
        let (is_own, barred) = (policies.governs(&key), Template::read(object, None).barred);
        match policy.filter(|_| is_own).and_then(|it| it.obstacle(&key)).or(barred.filter(|_| is_own)) {
            Some(why) if out.covers(&key) => out.refuse_field(&key, "", &format!("muster cannot place it: {why}")),
            None if barred.is_none() && policy.is_none_or(|it| it.is_translated()) => {
                _ = wanted.entry(key.clone()).or_insert_with(|| tidy(object))
            }
            _ => {}
        }
        if policy.is_some_and(|it| it.takes_dependencies() && followed.insert((key.clone(), it.key))) {
            pending.extend(references(&key.kind, object, None).iter().map(|it| (it.key(&key.namespace), policy)));
        }
        held_back.insert(key);
    }
    wanted.retain(|key, _| policies.may_place(key));
    overrides::translate(source, &clusters, &mut wanted, out);
    wanted.retain(|key, _| !out.held_back.contains(key));
    held_back.retain(|key| !wanted.contains_key(key));
    policies.add_to(out, &candidates, &held_back);
    for key in namespaces.into_iter().filter(|key| wanted.contains_key(*key)) {
        let spec = json!({"resources": [selector(&"v1".into(), key, true)], "clusters": {"tolerations": [{"operator": "Exists"}]}});
        if out.covers(key) {
            out.add_placement("", &own_name(key), spec, false);
        }
    }
    for (key, template) in wanted {
        if out.covers(&key) {
            for (label, advice) in
                LABELS.iter().filter(|(label, _)| candidates[&key]["metadata"]["labels"][label].is_string())
            {
                out.note(&key, label, advice);
            }
            out.add(template.written, false);
        }
    }
    out.held_back = held_back.into_iter().filter(|key| out.covers(key)).collect();
    other_kinds(source, out);
    Ok(())
}

/// Karmada creates such a namespace in every member, and deletes it there with all that is in it.
fn is_sent_everywhere(key: &ObjectKey, object: &Value) -> bool {
    let skips =
        text(&object["metadata"]["labels"]["namespace.karmada.io/skip-auto-propagation"]).eq_ignore_ascii_case("true");
    key.kind.is("", "Namespace") && &*key.name != "default" && !skips
}

fn tidy(object: &Value) -> Tidied {
    let mut tidied = Tidied::of(object);
    for manifest in [&mut tidied.written, &mut tidied.whole] {
        if object["metadata"]["labels"]["resourcetemplate.karmada.io/retain-replicas"] == "true" {
            cut(manifest, "/spec/replicas");
        }
        if kind_of(object).is("", "Service") && object["spec"]["clusterIP"] != "None" {
            ["/spec/clusterIP", "/spec/clusterIPs"].into_iter().for_each(|it| drop(cut(manifest, it)));
        }
    }
    tidied
}

fn other_kinds(source: &Source, out: &mut Translation) {
    for (key, _) in source.all().filter(|(key, _)| is_karmadas(&key.kind) && &*key.kind.group != WORK) {
        let kind = &*key.kind.kind;
        let is_read = kind == "Cluster" || kind.ends_with("PropagationPolicy") || kind.ends_with("OverridePolicy");
        if !is_read && (key.namespace.is_empty() || out.covers(key)) {
            let advice = ADVICE
                .iter()
                .find(|(kinds, _)| kinds.contains(&kind))
                .map_or("muster has no such kind; do without it", |it| it.1);
            out.refuse_field(key, "", advice);
        }
    }
}
