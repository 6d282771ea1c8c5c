use super::Spread::{Divided, Duplicated};
use super::*;

fn widget(ready: &str, site: &str) -> Member {
    let condition = json!({"type": "Ready", "status": ready, "message": site, "observedGeneration": 7});
    holding(json!({}), json!({"observedGeneration": 7, "site": site, "conditions": [condition]}))
}

#[test]
fn a_custom_kind_shows_its_worst_member_in_the_hubs_generations() {
    let mut hub = Hub::new("example.com/Widget", json!({}));
    let condition = json!({"type": "Ready", "status": "False", "message": "south", "observedGeneration": 1});
    let expected = json!({"observedGeneration": 1, "site": "south", "conditions": [condition]});
    assert_eq!(hub.report(Duplicated, &[widget("True", "north"), widget("False", "south")]), expected);
    assert_eq!(hub.report(Duplicated, &[widget("True", "north"), widget("True", "south")])["site"], "north");
}

#[test]
fn a_custom_kind_is_not_ready_while_a_member_has_not_spoken() {
    let mut hub = Hub::new("example.com/Widget", json!({}));
    assert_eq!(hub.report(Duplicated, &[ABSENT]), Value::Null);
    assert_eq!(hub.report(Duplicated, &[widget("True", "north"), ABSENT])["observedGeneration"], 0);
    hub.report(Duplicated, &[widget("True", "north")]);
    hub.edit();
    for (members, why) in [
        (vec![widget("True", "north"), UNREACHABLE], "b is unreachable"),
        (vec![UNREACHABLE], "a is unreachable"),
        (vec![Member { current: false, ..widget("True", "north") }], "a has not observed this revision yet"),
        (vec![widget("True", "north"), holding(json!({}), Value::Null)], "a member has reported no status yet"),
    ] {
        hub.report(Duplicated, &members);
        let expected = json!({"type": "Ready", "status": "Unknown", "message": why, "observedGeneration": 1});
        assert_eq!(*hub.condition("Ready"), expected);
    }
}

#[test]
fn generations_are_rewritten_at_any_depth_and_keep_their_type() {
    let status =
        |number: u32| json!({"observedGeneration": number.to_string(), "parents": [{"observedGeneration": number}]});
    let mut hub = Hub::new("gateway.networking.k8s.io/HTTPRoute", json!({}));
    assert_eq!(hub.report(Duplicated, &[holding(json!({}), status(7))]), status(1));
}

#[test]
fn statuses_that_the_hub_manages_are_left_alone() {
    let crd = "apiextensions.k8s.io/CustomResourceDefinition";
    for kind in ["/Namespace", "/ResourceQuota", "/PersistentVolume", crd] {
        assert_eq!(Hub::new(kind, json!({})).report(Duplicated, &[widget("True", "north")]), Value::Null, "{kind}");
    }
}

#[test]
fn a_claim_is_bound_when_it_is_bound_everywhere_at_its_smallest_size() {
    let bound = |size| holding(json!({}), json!({"phase": "Bound", "capacity": {"storage": size}, "conditions": [{}]}));
    let mut hub = Hub::new("/PersistentVolumeClaim", json!({}));
    assert_eq!(hub.report(Duplicated, &[bound("1Gi"), ABSENT]), json!({"phase": "Pending"}));
    let smallest = json!({"phase": "Bound", "capacity": {"storage": "900Mi"}});
    assert_eq!(hub.report(Duplicated, &[bound("1Gi"), bound("900Mi")]), smallest);
    assert_eq!(hub.report(Duplicated, &[bound("1Gi"), holding(json!({}), json!({"phase": "Lost"}))])["phase"], "Lost");
    hub.template["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    assert_eq!(hub.report(Duplicated, &[ABSENT]), Value::Null);
}

#[test]
fn an_autoscalers_readings_cause_no_write() {
    let reading = |load: u32| [holding(json!({}), json!({"desiredReplicas": 2, "currentMetrics": [load]}))];
    let mut hub = Hub::new("autoscaling/HorizontalPodAutoscaler", json!({}));
    hub.template["status"] = json!({"desiredReplicas": 0, "currentMetrics": null});
    for load in [40, 41] {
        assert_eq!(hub.report(Duplicated, &reading(load)), json!({"desiredReplicas": 2, "currentMetrics": null}));
    }
}

#[test]
fn a_budget_omits_a_generation_of_zero() {
    let budget = holding(json!({}), json!({"observedGeneration": 7, "disruptionsAllowed": 0, "disruptedPods": {}}));
    let mut hub = Hub::new("policy/PodDisruptionBudget", json!({}));
    assert_eq!(hub.report(Duplicated, &[budget.clone(), ABSENT]), json!({"disruptionsAllowed": 0}));
    assert_eq!(hub.report(Duplicated, &[budget]), json!({"observedGeneration": 1, "disruptionsAllowed": 0}));
}

#[test]
fn a_divided_budget_shows_the_sums_of_its_copies() {
    let budget = |pods: u32, least: u32| {
        let condition = json!({"type": "DisruptionAllowed", "status": if pods > least { "True" } else { "False" }});
        let status = json!({
            "observedGeneration": 7, "conditions": [condition],
            "expectedPods": pods, "currentHealthy": pods, "desiredHealthy": least, "disruptionsAllowed": pods - least,
        });
        holding(json!({}), status)
    };
    let mut hub = Hub::new("policy/PodDisruptionBudget", json!({}));
    let status = hub.report(Divided, &[budget(0, 0), budget(2, 1), budget(3, 2), UNREACHABLE]);
    assert_eq!(["currentHealthy", "desiredHealthy", "disruptionsAllowed"].map(|it| status[it].clone()), [5, 3, 2]);
    assert_eq!(hub.condition("DisruptionAllowed")["status"], "True");
}

#[test]
fn a_pod_succeeds_when_it_has_in_every_member() {
    let pod = |phase| holding(json!({}), json!({"phase": phase}));
    let mut hub = Hub::new("/Pod", json!({}));
    for (other, expected) in [(ABSENT, "Pending"), (pod("Running"), "Running"), (pod("Succeeded"), "Succeeded")] {
        assert_eq!(hub.report(Duplicated, &[pod("Succeeded"), other])["phase"], expected);
    }
}
