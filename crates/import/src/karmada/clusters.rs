//! Karmada's Clusters, and the affinities that choose among them.

use std::collections::BTreeMap;

use muster_api::{
    ClusterSet, GroupKind, LabelSelector, Labels, MemberName, ObjectKey, Operator, Requirement, labels::CORDON_TAINT,
};
use muster_plan::{
    json::{items, labels, text},
    names::is_label_value,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    member::{Access, add_member},
    sets::narrow,
    source::{Faults, Rest, Source},
    translation::Translation,
};

/// A MemberCluster has a label with this prefix for each field that Karmada can select by.
pub const FIELD: &str = "cluster.muster.dev/";
/// Karmada's marks of an outage, which muster finds out for itself.
pub const OUTAGES: [&str; 2] = ["cluster.karmada.io/not-ready", "cluster.karmada.io/unreachable"];

pub struct Clusters {
    pub all: BTreeMap<MemberName, Labels>,
    /// Some cluster is in more zones than a label can say.
    spans_zones: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    label_selector: Option<LabelSelector>,
    field_selector: Option<LabelSelector>,
    cluster_names: Vec<MemberName>,
    exclude: Vec<String>,
    #[serde(rename = "affinityName")]
    _name: String,
    pub overflow_affinities: Vec<Affinity>,
    #[serde(flatten)]
    rest: Rest,
}

pub fn taint_key(key: &str) -> &str {
    if key == "cluster.karmada.io/unschedulable" { CORDON_TAINT } else { key }
}

impl Clusters {
    /// `None` if there is none.
    pub fn read(source: &Source, out: &mut Translation) -> Option<Self> {
        let mut clusters = Self { all: BTreeMap::new(), spans_zones: false };
        for (key, cluster) in source.of("cluster.karmada.io", "Cluster") {
            let (spec, mut labels) = (&cluster["spec"], labels(cluster));
            let zone = match items(&spec["zones"]) {
                [] => text(&spec["zone"]),
                [zone] => text(zone),
                _ => "",
            };
            clusters.spans_zones |= items(&spec["zones"]).len() > 1;
            for (field, value) in [
                ("name", &*key.name),
                ("provider", text(&spec["provider"])),
                ("region", text(&spec["region"])),
                ("zone", zone),
            ] {
                if !is_label_value(value) {
                    out.refuse_field(
                        key,
                        field,
                        "it must fit in a label, by which Placements select it: up to 63 letters, digits and -_.",
                    );
                } else if !value.is_empty() {
                    labels.insert(format!("{FIELD}{field}"), value.into());
                }
            }
            let keeps_away = |it: &&Value| it["effect"] != "PreferNoSchedule" && !OUTAGES.contains(&text(&it["key"]));
            let taints = items(&spec["taints"]).iter().filter(keeps_away).map(|it| {
                let mut taint = json!({"key": taint_key(text(&it["key"])), "effect": it["effect"]});
                it.get("value").inspect(|value| taint["value"] = (*value).clone());
                taint
            });
            if spec["syncMode"] == "Pull" {
                out.note(
                    key,
                    "spec.syncMode",
                    "if muster cannot dial it, use `muster join --tunnel`; stop its karmada-agent before the takeover",
                );
            }
            if spec["proxyHeader"].as_object().is_some_and(|it| !it.is_empty()) {
                out.note(key, "spec.proxyHeader", "a kubeconfig has no headers for a proxy; let muster pass without them, or use `muster join --tunnel`");
            }
            let reference = &spec["secretRef"];
            let secret = source.get(&ObjectKey::new(
                GroupKind::new("", "Secret"),
                text(&reference["namespace"]),
                text(&reference["name"]),
            ));
            let data = |name: &str| secret.and_then(|it| it["data"][name].as_str());
            let access = Access {
                server: text(&spec["apiEndpoint"]),
                proxy: text(&spec["proxyURL"]),
                authority: data("caBundle"),
                token: data("token"),
                is_unverified: spec["insecureSkipTLSVerification"] == true,
            };
            add_member(out, &key.name, &labels, &Vec::from_iter(taints), access);
            clusters.all.insert((*key.name).into(), labels);
        }
        Some(clusters).filter(|it| !it.all.is_empty())
    }

    pub fn set(&self, affinity: &Affinity, at: &str, faults: &mut Faults) -> ClusterSet {
        let Affinity { label_selector, field_selector, cluster_names, exclude, rest, .. } = affinity;
        faults.unknown(at, rest);
        let mut expressions = Vec::new();
        for it in field_selector.iter().flat_map(|it| &it.match_expressions) {
            if it.key == "zone" && self.spans_zones {
                faults.add(
                    format!("{at}.fieldSelector"),
                    "a cluster has several zones, and a label has one value; label the clusters, and use labelSelector",
                );
            }
            expressions.push(Requirement { key: format!("{FIELD}{}", it.key), ..it.clone() });
        }
        let names = cluster_names.iter().filter(|name| !exclude.iter().any(|it| **it == ***name)).cloned();
        let names = (!cluster_names.is_empty()).then(|| names.collect());
        if names.is_none() && !exclude.is_empty() {
            expressions.push(Requirement {
                key: format!("{FIELD}name"),
                operator: Operator::NotIn,
                values: exclude.clone(),
            });
        }
        let mut set = ClusterSet { names, selector: label_selector.clone() };
        narrow(
            &mut set,
            ClusterSet {
                names: None,
                selector: Some(LabelSelector { match_expressions: expressions, ..Default::default() }),
            },
        );
        set.selector.take_if(|it| *it == LabelSelector::default());
        set
    }

    pub fn within<'a>(&'a self, set: &'a ClusterSet) -> impl Iterator<Item = &'a MemberName> {
        self.all.iter().filter(|(name, labels)| set.contains(name, labels)).map(|(name, _)| name)
    }
}
