//! What the API server itself refuses, given muster's CRDs.

use std::fs;

use muster_e2e::*;

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config");

fn object(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "muster.dev/v1alpha1", "kind": kind, "metadata": {"name": "tried"}, "spec": spec})
}

fn placement(kind: &str, mut spec: Value) -> Value {
    if spec["resources"].is_null() {
        spec["resources"] = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
    }
    object(kind, spec)
}

#[track_caller]
fn assert_refused(hub: &Cluster, object: &Value, words: &str) {
    let outcome = hub.try_apply_json(object).map_err(|error| error.to_string());
    assert!(outcome.as_ref().is_err_and(|error| error.contains(words)), "{object} gave {outcome:?}, not {words:?}");
}

#[test]
fn a_spec_that_could_not_work_is_refused_and_its_nearest_good_one_accepted() {
    let fleet = Fleet::builder().members(0).start();
    let hub = fleet.hub();
    assert_eq!(fleet.muster.terminate(), Some(0));

    let clusters = |choice| json!({"clusters": choice});
    let toleration = |toleration| clusters(json!({"tolerations": [toleration]}));
    let requirement = |requirement| clusters(json!({"selector": {"matchExpressions": [requirement]}}));
    let preference = |preference| json!({"replicas": {"mode": "Divide", "preferences": {"a": preference}}});
    let cases = [
        (json!({"resources": []}), "at least 1 items", json!({})),
        (json!({"resources": [{"apiVersion": "v1"}]}), "kind: Required", json!({})),
        (json!({"cluster": {}}), "field not declared", clusters(json!({}))),
        (json!({"onDelete": "Keep"}), "supported values", json!({"onDelete": "Orphan"})),
        (json!({"priority": 1_u64 << 31}), "spec.priority", json!({"priority": i32::MAX})),
        (clusters(json!({"count": 0})), "spec.clusters.count", clusters(json!({"count": 1}))),
        (clusters(json!({"spreadBy": "zone"})), "needs count", clusters(json!({"spreadBy": "zone", "count": 2}))),
        (clusters(json!({"standby": {}})), "needs names or", clusters(json!({"standby": {"names": ["dr"]}}))),
        (toleration(json!({"value": "x"})), "Equal needs a key", toleration(json!({"key": "k", "value": "x"}))),
        (
            toleration(json!({"operator": "Exists", "value": "x"})),
            "no value",
            toleration(json!({"operator": "Exists"})),
        ),
        (
            requirement(json!({"key": "k", "operator": "In"})),
            "need values",
            requirement(json!({"key": "k", "operator": "In", "values": ["v"]})),
        ),
        (
            requirement(json!({"key": "k", "operator": "Exists", "values": ["v"]})),
            "take none",
            requirement(json!({"key": "k", "operator": "Exists"})),
        ),
        (json!({"replicas": {"preferences": {"a": {}}}}), "need mode Divide", preference(json!({}))),
        (
            json!({"replicas": {"mode": "Duplicate", "unschedulableAfter": "5s"}}),
            "need mode Divide",
            json!({"replicas": {"mode": "Capacity", "unschedulableAfter": "5s"}}),
        ),
        (preference(json!({"min": 3, "max": 2})), "not be above max", preference(json!({"min": 2, "max": 2}))),
        (preference(json!({"weight": -1})), "weight", preference(json!({"weight": 0}))),
        (json!({"failover": {"after": "5 minutes"}}), "failover.after", json!({"failover": {"after": "1h30m"}})),
        (json!({"failover": {"enabled": false, "after": "5m"}}), "no effect", json!({"failover": {"enabled": false}})),
    ];
    for kind in ["Placement", "ClusterPlacement"] {
        for (bad, words, good) in &cases {
            assert_refused(hub, &placement(kind, bad.clone()), words);
            hub.apply_json(&placement(kind, good.clone()));
        }
    }

    // A tenant's Placement can neither reach into another namespace nor outrank the platform's.
    let elsewhere = json!({"resources": [{"apiVersion": "v1", "kind": "Secret", "namespace": "other"}]});
    for spec in [elsewhere, json!({"enforced": true})] {
        assert_refused(hub, &placement("Placement", spec.clone()), "field not declared");
        hub.apply_json(&placement("ClusterPlacement", spec));
    }

    let member = |spec| object("MemberCluster", spec);
    assert_refused(hub, &member(json!({"taints": [{"key": "k", "effect": "PreferNoSchedule"}]})), "supported values");
    assert_refused(hub, &member(json!({"secretRef": {"name": ""}})), "secretRef.name");
    assert_refused(hub, &member(json!({"secretRef": {"name": "s", "namespace": "other"}})), "field not declared");
    hub.apply("{apiVersion: muster.dev/v1alpha1, kind: MemberCluster, metadata: {name: only-a-name}}");
}

#[test]
fn the_committed_crds_are_the_installed_ones_and_every_example_becomes_ready() {
    let fleet = Fleet::builder().members(0).exclusive("member-1", Flavour::Full).start();
    let [hub, member] = fleet.clusters();
    hub.kubectl(&["diff", "--server-side", "-f", &format!("{CONFIG}/crds.yaml")]).success();

    // The bootstrap goes first, into a member that is empty.
    let mut examples = Vec::from_iter(fs::read_dir(format!("{CONFIG}/examples")).unwrap().map(|it| it.unwrap().path()));
    // Those in folders need flags, and have tests of their own.
    examples.retain(|path| path.is_file());
    examples.sort_by_key(|path| (!path.ends_with("bootstrap.yaml"), path.clone()));
    for path in examples {
        hub.kubectl(&["apply", "-f", path.to_str().unwrap()]).success();
        // Each example's opening comment says how to follow it.
        let text = fs::read_to_string(&path).unwrap();
        let mut commands =
            text.lines().filter_map(|line| line.strip_prefix("#   ")).map(|it| Vec::from_iter(it.split(' ')));
        for words in commands.clone().filter(|words| words.starts_with(&["kubectl", "label"])) {
            hub.kubectl(&words[1..]).success();
        }
        fleet.cli(&commands.find(|words| words[0] == "muster").expect("a muster command")[1..]).success();
        if path.ends_with("bootstrap.yaml") {
            assert_bootstrapped(member);
        }
    }
    assert_eq!(member.field("Deployment", "shop/web", "/status/readyReplicas"), 2);
    assert_eq!(member.field("Deployment", "orders/worker", "/status/readyReplicas"), 9);
    assert!(member.has("ClusterRole", "on-call"));
}

fn assert_bootstrapped(member: &Cluster) {
    let writes = member.writes();
    assert!(writes.iter().all(Write::succeeded), "{writes:?}");
    let created =
        Vec::from_iter(writes.iter().filter(|it| it.created()).map(|it| format!("{}/{}", it.namespace, it.name)));
    let at = |name: &&str| created.iter().position(|it| it == name).unwrap_or_else(|| panic!("{name} in {created:?}"));
    let operator = ["/certificates", "/authorities.certificates.example", "certificates/operator", "/internal"];
    for chain in [&operator[..], &["/research", "research/registry"], &["/support", "support/registry"]] {
        assert!(chain.iter().chain(&["support/migrate", "support/tickets"]).map(at).is_sorted(), "{created:?}");
    }
}
