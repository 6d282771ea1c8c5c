//! One PropagationPolicy's settings, as a Placement's.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{ClusterSet, MemberName};
use muster_plan::{fields::is_void, json::text};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    clusters::{Affinity, Clusters, FIELD, OUTAGES, taint_key},
    selector::Selector,
};
use crate::source::{Faults, Rest};

const HEAVIEST: u64 = 1_000_000;
/// Karmada gives a policy this toleration of outages, and it is muster's default too.
const USUAL_FAILOVER: u64 = 300;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub resource_selectors: Vec<Selector>,
    pub priority: i32,
    pub propagate_deps: bool,
    placement: Placement,
    preserve_resources_on_deletion: bool,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    cluster_affinity: Option<Affinity>,
    cluster_affinities: Vec<Affinity>,
    cluster_tolerations: Vec<Value>,
    spread_constraints: Vec<Spread>,
    replica_scheduling: Scheduling,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Spread {
    spread_by_field: String,
    spread_by_label: String,
    min_groups: usize,
    max_groups: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Scheduling {
    replica_scheduling_type: Option<Mode>,
    replica_division_preference: Option<Division>,
    weight_preference: Option<Weights>,
}

#[derive(Deserialize, PartialEq)]
enum Mode {
    Duplicated,
    Divided,
}

#[derive(Deserialize, PartialEq)]
enum Division {
    Aggregated,
    Weighted,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Weights {
    static_weight_list: Vec<Weight>,
    dynamic_weight: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Weight {
    target_cluster: Affinity,
    weight: u64,
}

#[derive(Default)]
pub struct Rules {
    /// A Placement's spec, without what selects objects.
    pub spec: Value,
    /// The members that have a weight, if others are selected too. Karmada sends workloads only to these.
    pub weighted: Option<Vec<MemberName>>,
    pub is_suspended: bool,
    /// Each field that is resolved to today's members.
    pub resolved: BTreeSet<&'static str>,
}

impl Spec {
    pub fn rules(&self, clusters: &Clusters, faults: &mut Faults) -> Rules {
        let mut rules = Rules { spec: json!({"dependencies": self.propagate_deps}), ..Rules::default() };
        self.placement.choose(clusters, &mut rules, faults);
        self.placement.tolerate(&mut rules.spec, faults);
        if self.preserve_resources_on_deletion {
            rules.spec["onDelete"] = "Orphan".into();
        }
        for (name, value) in self.rest.iter().filter(|(_, value)| !is_void(value)) {
            let mut refuse = |field: &str, advice: &str| faults.add(format!("spec.{name}{field}"), advice);
            match &**name {
                // muster always preempts, adopts here, and has the Overrides first.
                "preemption" | "conflictResolution" | "dependentOverrides" | "association" => {}
                "schedulerName" if value == "default-scheduler" => {}
                "schedulerName" => refuse("", "muster has one scheduler; say what that one decides in placement"),
                "activationPreference" => refuse(
                    "",
                    "muster acts on a Placement's change at once; remove it, and use a rollout with an approval",
                ),
                "suspension" if !is_void(&value["dispatchingOnClusters"]) => {
                    refuse(".dispatchingOnClusters", "remove it, and use `muster suspend`, or pause the copies")
                }
                "suspension" => rules.is_suspended = value["dispatching"] == true,
                "failover" if !is_void(&value["application"]) => refuse(
                    ".application",
                    "muster moves replicas that cannot be scheduled, and none that are unhealthy; remove it",
                ),
                "failover"
                    if !is_void(&value["cluster"]["statePreservation"])
                        || value["cluster"]["purgeMode"] == "Directly" =>
                {
                    refuse(
                        ".cluster",
                        "muster starts replicas elsewhere before it stops any, and carries no state; remove it",
                    );
                }
                "failover" => {}
                _ => refuse("", "muster has nothing like it; remove it"),
            }
        }
        rules
    }
}

impl Placement {
    fn choose(&self, clusters: &Clusters, rules: &mut Rules, faults: &mut Faults) {
        faults.unknown("spec.placement", &self.rest);
        let Scheduling {
            replica_scheduling_type: mode,
            replica_division_preference: division,
            weight_preference: weights,
        } = &self.replica_scheduling;
        // Karmada's CRD fills in Divided wherever replicaScheduling is given.
        let is_divided = mode.as_ref().map_or(division.is_some() || weights.is_some(), |it| *it == Mode::Divided);
        let is_dynamic = weights.as_ref().is_some_and(|it| !it.dynamic_weight.is_empty());
        if is_divided && *division == Some(Division::Aggregated) {
            faults.add(
                "spec.placement.replicaScheduling.replicaDivisionPreference",
                "muster has no Aggregated; use Weighted, and then tiers to fill one member after another",
            );
        }
        let mut groups = Vec::from_iter(
            self.cluster_affinity.iter().map(|it| clusters.set(it, "spec.placement.clusterAffinity", faults)),
        );
        for (index, term) in self.cluster_affinities.iter().enumerate() {
            let all = [term].into_iter().chain(&term.overflow_affinities);
            groups
                .extend(all.map(|it| clusters.set(it, &format!("spec.placement.clusterAffinities[{index}]"), faults)));
        }
        let mut tiers = BTreeMap::new();
        for (tier, group) in groups.iter().enumerate() {
            clusters.within(group).for_each(|name| _ = tiers.entry(name.clone()).or_insert(tier));
        }
        let spec = &mut rules.spec;
        match &groups[..] {
            [] => tiers.extend(clusters.all.keys().map(|name| (name.clone(), 0))),
            [only] if *only == ClusterSet::default() => {}
            [only] => spec["clusters"] = json!(only),
            _ if is_divided => {
                spec["clusters"] = json!({"names": Vec::from_iter(tiers.keys())});
                rules
                    .resolved
                    .extend(groups.iter().any(|it| it.names.is_none()).then_some("spec.placement.clusterAffinities"));
            }
            [first, second] if clusters.within(first).all(|name| !second.contains(name, &clusters.all[name])) => {
                spec["clusters"] = json!(first);
                spec["clusters"]["standby"] = json!(second);
            }
            _ => faults.add(
                "spec.placement.clusterAffinities",
                "duplicates can have one standby group, apart from the first; reduce it to that",
            ),
        }
        if !is_divided || is_dynamic {
            self.spread(clusters, &tiers, spec, faults);
        }
        if is_divided {
            spec["replicas"] = json!({"mode": if is_dynamic { "Capacity" } else { "Divide" }});
            let given = weights.iter().filter(|_| !is_dynamic).flat_map(|it| &it.static_weight_list);
            weigh(clusters, given, &tiers, rules, faults);
        }
    }

    fn spread(&self, clusters: &Clusters, among: &BTreeMap<MemberName, usize>, spec: &mut Value, faults: &mut Faults) {
        let is_of_clusters =
            |it: &&Spread| ["", "cluster"].contains(&&*it.spread_by_field) && it.spread_by_label.is_empty();
        let count =
            self.spread_constraints.iter().find(is_of_clusters).map(|it| it.max_groups).filter(|count| *count > 0);
        count.inspect(|count| spec["clusters"]["count"] = json!(count));
        let region = format!("{FIELD}region");
        let regions = BTreeSet::from_iter(among.keys().filter_map(|name| clusters.all[name].get(&region))).len();
        for (index, it) in self.spread_constraints.iter().enumerate().filter(|(_, it)| !is_of_clusters(it)) {
            let is_capped = (1..regions.min(count.unwrap_or(usize::MAX))).contains(&it.max_groups);
            if it.spread_by_field != "region" || is_capped || it.min_groups > regions {
                faults.add(format!("spec.placement.spreadConstraints[{index}]"), "muster spreads over as many regions as it can, and no fewer; select the clusters by an affinity instead");
            } else if count.is_some() {
                spec["clusters"]["spreadBy"] = region.as_str().into();
            }
        }
    }

    fn tolerate(&self, spec: &mut Value, faults: &mut Faults) {
        let (mut tolerations, mut patience) = (Vec::new(), BTreeSet::new());
        for (index, it) in
            self.cluster_tolerations.iter().enumerate().filter(|(_, it)| it["effect"] != "PreferNoSchedule")
        {
            let (key, seconds) = (text(&it["key"]), it["tolerationSeconds"].as_u64());
            if (OUTAGES.contains(&key) || key.is_empty()) && it["effect"] != "NoSchedule" {
                patience.insert(seconds);
            }
            match (OUTAGES.contains(&key), seconds) {
                (true, _) => {}
                (false, Some(_)) => faults.add(
                    format!("spec.placement.clusterTolerations[{index}].tolerationSeconds"),
                    "muster tolerates a taint for good or not at all; remove it",
                ),
                (false, None) => {
                    let fields = [
                        ("key", taint_key(key)),
                        ("operator", text(&it["operator"])),
                        ("value", text(&it["value"])),
                        ("effect", text(&it["effect"])),
                    ];
                    tolerations.push(Value::from_iter(fields.into_iter().filter(|(_, value)| !value.is_empty())));
                }
            }
        }
        match Vec::from_iter(patience)[..] {
            [] | [Some(USUAL_FAILOVER)] => {}
            [Some(seconds)] => spec["failover"] = json!({"after": format!("{seconds}s")}),
            [None] => spec["failover"] = json!({"enabled": false}),
            _ => faults.add(
                "spec.placement.clusterTolerations",
                "muster has one time for every kind of outage; give them the same",
            ),
        }
        if !tolerations.is_empty() {
            spec["clusters"]["tolerations"] = tolerations.into();
        }
    }
}

/// A member has the highest of the weights that match it. If none in a tier has any, they are equal.
fn weigh<'a>(
    clusters: &Clusters,
    given: impl Iterator<Item = &'a Weight>,
    tiers: &BTreeMap<MemberName, usize>,
    rules: &mut Rules,
    faults: &mut Faults,
) {
    const AT: &str = "spec.placement.replicaScheduling.weightPreference.staticWeightList";
    let mut weights = BTreeMap::<MemberName, u64>::new();
    for (index, it) in given.enumerate() {
        let set = clusters.set(&it.target_cluster, &format!("{AT}[{index}].targetCluster"), faults);
        rules.resolved.extend(set.names.is_none().then_some(AT));
        if it.weight > HEAVIEST {
            faults.add(format!("{AT}[{index}].weight"), format!("a weight is {HEAVIEST} at most; scale them down"));
        }
        for name in clusters.within(&set).filter(|name| tiers.contains_key(*name) && it.weight > 0) {
            let weight = weights.entry(name.clone()).or_default();
            *weight = it.weight.max(*weight);
        }
    }
    let weighed = BTreeSet::from_iter(weights.keys().map(|name| tiers[name]));
    let takers =
        Vec::from_iter(tiers.iter().filter(|(name, tier)| weights.contains_key(*name) || !weighed.contains(*tier)));
    for (name, tier) in takers.iter().filter(|_| !weights.is_empty() || tiers.values().any(|tier| *tier > 0)) {
        let fields = [("weight", weights.get(*name).copied()), ("tier", Some(**tier as u64).filter(|tier| *tier > 0))];
        rules.spec["replicas"]["preferences"][&***name] =
            fields.into_iter().filter_map(|(field, value)| Some((field, value?))).collect();
    }
    rules.weighted = (takers.len() < tiers.len()).then(|| takers.into_iter().map(|(name, _)| name.clone()).collect());
}
