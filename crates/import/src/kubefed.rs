//! KubeFed: each Federated object becomes a template, a Placement and perhaps an Override.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{ClusterSet, GroupKind, LabelSelector, MemberName, ObjectKey};
use muster_plan::{
    bundle::is_built_in_namespaced,
    json::{cut, cut_keys, kind_of, labels, put, text},
    overrides::apply_rules,
    template::Template,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    member::{Access, add_member},
    sets::narrow,
    source::{Faults, Refusal, Rest, Source},
    translation::{LONGEST_LIST, Translation, own_name, selector, step},
};

const CORE: &str = "core.kubefed.io";
const SETTINGS: [&str; 3] = ["KubeFedCluster", "KubeFedConfig", "FederatedTypeConfig"];
const TYPES: &str = "types.kubefed.io";
const SCHEDULING: &str = "scheduling.kubefed.io";
/// What KubeFed federates when it is installed, for files without FederatedTypeConfigs.
const USUAL: [(&str, &[&str]); 5] = [
    ("v1", &["ConfigMap", "Namespace", "Secret", "Service", "ServiceAccount"]),
    ("apps/v1", &["Deployment", "ReplicaSet"]),
    ("batch/v1", &["Job"]),
    ("networking.k8s.io/v1", &["Ingress"]),
    ("rbac.authorization.k8s.io/v1", &["ClusterRole"]),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Federated {
    template: serde_json::Map<String, Value>,
    placement: Option<Placement>,
    overrides: Option<Vec<Override>>,
    retain_replicas: bool,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Placement {
    clusters: Option<Vec<Named>>,
    cluster_selector: Option<LabelSelector>,
}

#[derive(Deserialize)]
struct Named {
    name: MemberName,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Override {
    cluster_name: String,
    cluster_overrides: Option<Vec<Change>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    op: Option<String>,
    path: String,
    #[serde(default)]
    value: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schedule {
    target_kind: String,
    total_replicas: u32,
    rebalance: bool,
    intersect_with_cluster_selector: bool,
    clusters: BTreeMap<String, Preference>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Preference {
    min_replicas: u32,
    max_replicas: Option<u32>,
    weight: u32,
}

pub fn begins_with(kind: &GroupKind) -> bool {
    kind.group.ends_with(".kubefed.io") && !kind.kind.ends_with("PropagatedVersion") && !kind.kind.ends_with("Status")
}

/// `kubefedctl enable` can put a Federated kind in any group.
pub fn further_kinds(objects: &[Value]) -> BTreeSet<GroupKind> {
    objects.iter().filter(|it| kind_of(it).is(CORE, "FederatedTypeConfig")).map(federated_kind).collect()
}

fn federated_kind(config: &Value) -> GroupKind {
    let federated = &config["spec"]["federatedType"];
    GroupKind::new(text(&federated["group"]), text(&federated["kind"]))
}

pub fn translate(source: &Source, out: &mut Translation) -> Result<(), Refusal> {
    source.check_versions(|kind| match &*kind.group {
        CORE | TYPES => begins_with(kind).then_some("v1beta1"),
        SCHEDULING => Some("v1alpha1"),
        _ => None,
    })?;
    source.of(CORE, "KubeFedCluster").next().ok_or(Refusal::Lacks("KubeFedCluster"))?;
    source.of(CORE, "KubeFedCluster").for_each(|(key, cluster)| member(source, key, cluster, out));
    let configs =
        BTreeMap::from_iter(source.of(CORE, "FederatedTypeConfig").map(|(_, it)| (federated_kind(it), &it["spec"])));
    let is_confined = source.of(CORE, "KubeFedConfig").any(|(_, it)| it["spec"]["scope"] == "Namespaced");
    for (key, object) in source.all().filter(|(key, _)| !SETTINGS.iter().any(|kind| key.kind.is(CORE, kind))) {
        let config = configs.get(&key.kind).copied();
        if !out.covers(key) {
            continue;
        } else if &*key.kind.group == TYPES || config.is_some() {
            federated(source, key, object, config, is_confined, out);
        } else if key.kind.is(SCHEDULING, "ReplicaSchedulingPreference") {
            let target =
                ObjectKey::new(GroupKind::new(TYPES, text(&object["spec"]["targetKind"])), &key.namespace, &key.name);
            if !is_scheduled(&target) || source.get(&target).is_none() {
                out.refuse_field(
                    key,
                    "spec.targetKind",
                    "there is no FederatedDeployment or FederatedReplicaSet for it; export that, or delete this",
                );
            }
        } else if begins_with(&key.kind) {
            out.refuse_field(key, "", "muster has no such kind; for DNS, see docs/traffic.md");
        }
    }
    Ok(())
}

fn is_scheduled(key: &ObjectKey) -> bool {
    ["FederatedDeployment", "FederatedReplicaSet"].contains(&&*key.kind.kind)
}

fn member(source: &Source, key: &ObjectKey, cluster: &Value, out: &mut Translation) {
    let spec = &cluster["spec"];
    let secret =
        source.get(&ObjectKey::new(GroupKind::new("", "Secret"), &key.namespace, text(&spec["secretRef"]["name"])));
    let access = Access {
        server: text(&spec["apiEndpoint"]),
        proxy: text(&spec["proxyURL"]),
        authority: spec["caBundle"].as_str(),
        token: secret.and_then(|it| it["data"]["token"].as_str()),
        is_unverified: spec["disabledTLSValidations"] == json!(["*"]),
    };
    if !access.is_unverified && spec["disabledTLSValidations"][0].is_string() {
        out.note(
            key,
            "spec.disabledTLSValidations",
            "muster makes every check of its certificate; renew or reissue one that fails",
        );
    }
    add_member(out, &key.name, &labels(cluster), &[], access);
}

/// A list beats the selector even if it is empty, and neither means nowhere.
fn clusters(placement: Option<&Placement>, by_selector: bool) -> ClusterSet {
    let names = placement.and_then(|it| it.clusters.as_ref()).filter(|_| !by_selector);
    match (names, placement.and_then(|it| it.cluster_selector.clone())) {
        (None, Some(selector)) => {
            ClusterSet { names: None, selector: Some(selector).filter(|it| *it != LabelSelector::default()) }
        }
        (names, _) => {
            ClusterSet { names: Some(names.into_iter().flatten().map(|it| it.name.clone()).collect()), selector: None }
        }
    }
}

fn federated(
    source: &Source,
    key: &ObjectKey,
    object: &Value,
    config: Option<&Value>,
    is_confined: bool,
    out: &mut Translation,
) {
    let mut faults = Faults::default();
    let spec: Federated = faults.spec(object);
    faults.unknown("spec", &spec.rest);
    let Some((target, mut template)) = template(key, &spec, config, &mut faults) else {
        return out.refuse(key, faults);
    };
    let mut placement =
        json!({"resources": [selector(&template["apiVersion"], &target, false)], "dependencies": false});
    let mut among = clusters(spec.placement.as_ref(), false);
    let preference =
        ObjectKey::new(GroupKind::new(SCHEDULING, "ReplicaSchedulingPreference"), &key.namespace, &key.name);
    let schedule = source.get(&preference).filter(|it| it["spec"]["targetKind"] == *key.kind.kind && is_scheduled(key));
    if let Some(schedule) = schedule {
        let mut own = Faults::default();
        let schedule: Schedule = own.spec(schedule);
        own.unknown("spec", &schedule.rest);
        if !own.is_empty() {
            faults.add("", format!("it needs {preference}"));
        }
        out.refuse(&preference, own);
        // KubeFed's scheduler has overwritten the list of clusters with its result.
        among = if schedule.intersect_with_cluster_selector {
            clusters(spec.placement.as_ref(), true)
        } else {
            ClusterSet::default()
        };
        if !schedule.clusters.is_empty() && !schedule.clusters.contains_key("*") {
            narrow(
                &mut among,
                ClusterSet {
                    names: Some(schedule.clusters.keys().map(|it| it.as_str().into()).collect()),
                    selector: None,
                },
            );
        }
        if spec.retain_replicas {
            faults.add(
                "spec.retainReplicas",
                "it overrules the ReplicaSchedulingPreference's counts; remove one of the two",
            );
        }
        placement["replicas"] = replicas(&schedule);
        put(&mut template, "/spec/replicas", schedule.total_replicas.into());
    }
    if spec.retain_replicas {
        cut(&mut template, "/spec/replicas");
    }
    if !target.namespace.is_empty() {
        match source.get(&ObjectKey::new(GroupKind::new(TYPES, "FederatedNamespace"), &key.namespace, &key.namespace)) {
            Some(namespace) => {
                let (mut own, name) = (Faults::default(), &key.namespace);
                narrow(&mut among, clusters(own.spec::<Federated>(namespace).placement.as_ref(), false));
                faults.0.extend(
                    (!own.is_empty()).then(|| (String::new(), format!("it needs the FederatedNamespace {name}"))),
                );
            }
            None if is_confined => {}
            None => faults.add(
                "metadata.namespace",
                "it has no FederatedNamespace, so KubeFed places it nowhere; export that, or delete this",
            ),
        }
    }
    if let Some(why) = Template::read(&template, None).barred {
        faults.add("spec.template", format!("muster cannot place it: {why}"));
    }
    let rules = rules(&spec, &target, &template, schedule.is_some() || spec.retain_replicas, &mut faults);
    if !faults.is_empty() {
        out.held_back.insert(target);
        return out.refuse(key, faults);
    }
    if spec.template.get("metadata").is_some_and(|it| it["annotations"].as_object().is_some_and(|it| !it.is_empty())) {
        out.note(key, "spec.template.metadata.annotations", "KubeFed never sent them, so they are left out");
    }
    placement["clusters"] = json!(Some(among).filter(|it| *it != ClusterSet::default()));
    placement["onDelete"] =
        json!((object["metadata"]["annotations"]["kubefed.io/orphan"] == "true").then_some("Orphan"));
    let name = own_name(&target);
    if !rules.is_empty() {
        let spec = json!({"resources": placement["resources"], "rules": rules});
        out.add(Translation::policy("Override", &target.namespace, &name, spec), target.kind.is("", "Secret"));
    }
    out.add_placement(&target.namespace, &name, placement, config.is_some_and(|it| it["propagation"] == "Disabled"));
    out.add(template, false);
}

fn template(
    key: &ObjectKey,
    spec: &Federated,
    config: Option<&Value>,
    faults: &mut Faults,
) -> Option<(ObjectKey, Value)> {
    let (mut template, target) = (Value::from(spec.template.clone()), config.map(|it| &it["targetType"]));
    let kind = target.map_or(key.kind.kind.trim_start_matches("Federated"), |it| text(&it["kind"]));
    let configured =
        target.map(|it| format!("{}/{}", text(&it["group"]), text(&it["version"])).trim_start_matches('/').to_owned());
    let usual = USUAL.iter().find(|(_, kinds)| kinds.contains(&kind)).map(|(version, _)| version.to_string());
    let Some(api_version) = template["apiVersion"].as_str().map(String::from).or(configured).or(usual) else {
        faults.add("kind", "its FederatedTypeConfig was not read; export that too");
        return None;
    };
    let group_kind = GroupKind::of(&api_version, kind);
    let namespace = if is_built_in_namespaced(&group_kind.group, kind) == Some(false) { "" } else { &key.namespace };
    (template["apiVersion"], template["kind"]) = (api_version.into(), kind.into());
    template["metadata"] = json!({"name": key.name, "namespace": namespace, "labels": labels(&template)});
    cut(&mut template, "/status");
    namespace.is_empty().then(|| cut(&mut template, "/metadata/namespace"));
    cut_keys(&mut template, "/metadata/labels", |key, _| key == "kubefed.io/managed");
    Some((ObjectKey::new(group_kind, namespace, &key.name), template))
}

fn replicas(schedule: &Schedule) -> Value {
    let mut replicas = json!({"mode": "Divide"});
    for (name, it) in &schedule.clusters {
        // There the weight is zero unless it is given, and here one.
        let fields = [
            ("weight", Some(it.weight)),
            ("min", Some(it.min_replicas).filter(|min| *min > 0)),
            ("max", it.max_replicas),
        ];
        replicas["preferences"][name] = fields.into_iter().filter_map(|(field, value)| Some((field, value?))).collect();
    }
    if schedule.rebalance {
        replicas["rebalance"] = true.into();
    }
    replicas
}

/// Members that have the same changes share a rule.
fn rules(spec: &Federated, target: &ObjectKey, template: &Value, skips_count: bool, faults: &mut Faults) -> Vec<Value> {
    let mut groups = Vec::<(Value, BTreeSet<&str>)>::new();
    for (index, it) in spec.overrides.iter().flatten().enumerate() {
        let changes = it.cluster_overrides.iter().flatten().filter(|it| !(skips_count && it.path == "/spec/replicas"));
        let steps =
            Value::from_iter(changes.map(|it| {
                step(it.op.as_deref().filter(|op| !op.is_empty()).unwrap_or("replace"), &it.path, &it.value)
            }));
        if let Some((_, names)) = groups.iter_mut().find(|(other, _)| *other == steps) {
            names.insert(&it.cluster_name);
        } else if steps != json!([]) {
            let rule =
                Deserialize::deserialize(json!({"jsonPatch": steps})).map_err(|_| "an operation is unknown".to_owned());
            if let Err(why) = rule.and_then(|rule| apply_rules(&target.kind, template, vec![rule])) {
                faults.add(format!("spec.overrides[{index}]"), format!("as an Override it fails ({why}); correct it"));
            }
            groups.push((steps, [&*it.cluster_name].into()));
        }
    }
    if groups.len() > LONGEST_LIST {
        faults.add(
            "spec.overrides",
            format!("an Override has {LONGEST_LIST} rules at most; use the MemberClusters' values instead"),
        );
    }
    groups.sort_by(|a, b| a.1.cmp(&b.1));
    groups.into_iter().map(|(steps, names)| json!({"clusters": {"names": names}, "jsonPatch": steps})).collect()
}
