use std::sync::Arc;

use muster_api::{CopyState, GroupKind, ObjectKey, Placement, Propagation, ResourceRef};
use muster_plan::placement::ResolvedPlacement;
use serde_json::{Value, json};

use super::*;
use crate::status::{
    survey::{LiveTemplate, Templates},
    view::render,
};

fn key() -> ObjectKey {
    ObjectKey::new(GroupKind::new("apps", "Deployment"), "shop", "web")
}

fn placement(name: &str) -> PlacementRef {
    PlacementRef { namespace: "shop".into(), name: name.into(), ..Default::default() }
}

fn conditions(holds: bool) -> Value {
    let condition = |kind| {
        json!({"type": kind, "status": if holds { "True" } else { "False" }, "reason": "Judged", "message": "judged",
            "observedGeneration": 1, "lastTransitionTime": "1970-01-01T00:00:00Z"})
    };
    json!([condition("Synced"), condition("Ready")])
}

/// One Deployment that is ready in two members, with every status up to date.
fn settled() -> Survey {
    let resource = ResourceRef::new("apps/v1", &key());
    let copy =
        |name, replicas| json!({"name": name, "state": "Ready", "replicas": replicas, "readyReplicas": replicas});
    let propagation = json!({
        "metadata": {"generation": 1},
        "spec": {"resource": resource, "placement": placement("web")},
        "status": {"conditions": conditions(true), "templateDigest": "one", "inputsDigest": "one",
            "clusters": [copy("eu", 4), copy("us", 2)]},
    });
    let governor = json!({
        "metadata": {"namespace": "shop", "name": "web", "generation": 1},
        "spec": {"resources": []},
        "status": {"observedGeneration": 1, "conditions": conditions(true), "objects": 1, "copies": 2, "readyCopies": 2},
    });
    let template = LiveTemplate {
        resource,
        bundle: None,
        digests: vec!["one".into()],
        inputs: Some("one".into()),
        overrides: Vec::new(),
        placement: Ok(placement("web")),
    };
    Survey {
        placements: vec![Arc::new(serde_json::from_value::<Placement>(governor).unwrap().into())],
        propagations: vec![serde_json::from_value(propagation).unwrap()],
        templates: Templates::from([(key(), template)]),
        ..Survey::default()
    }
}

fn scopes() -> [Scope; 4] {
    [Scope::Object(key()), Scope::Placement(placement("web")), Scope::Namespace("shop".into()), Scope::Everything]
}

fn governor(survey: &mut Survey) -> &mut ResolvedPlacement {
    Arc::get_mut(&mut survey.placements[0]).unwrap()
}

fn template(survey: &mut Survey) -> &mut LiveTemplate {
    survey.templates.get_mut(&key()).unwrap()
}

#[test]
fn a_ready_status_is_not_believed_once_anything_behind_it_has_changed() {
    type Change = fn(&mut Survey);
    let changes: [(Change, &str); 7] = [
        (|survey| template(survey).inputs = Some("two".into()), "its Overrides, members or dependencies"),
        (|survey| template(survey).digests = vec!["two".into()], "its latest edit"),
        (|survey| template(survey).placement = Ok(placement("other")), "its move to Placement shop/other"),
        (|survey| governor(survey).generation = 2, "the latest edit of Placement shop/web"),
        (|survey| survey.propagations[0].metadata.generation = Some(2), "the latest change of its members"),
        (|survey| survey.propagations.clear(), "Placement shop/web selects it"),
        (|survey| survey.templates.clear(), "the template does not exist"),
    ];
    for scope in scopes() {
        assert_eq!(Report::new(&scope, &settled()).awaited(), None);
        for (change, words) in changes {
            let mut survey = settled();
            change(&mut survey);
            let awaited = Report::new(&scope, &survey).awaited().unwrap_or_default();
            assert!(awaited.contains(words), "{scope}: {awaited:?} lacks {words:?}");
        }
    }
}

#[test]
fn a_status_that_names_no_inputs_is_believed_until_they_are_asked_for() {
    let (mut survey, scope) = (settled(), Scope::Object(key()));
    survey.propagations[0].status.as_mut().unwrap().inputs_digest.clear();
    assert_eq!(Report::new(&scope, &survey).awaited(), None);
    survey.propagations[0].metadata.annotations = Some([(Propagation::AWAITED.into(), "true".into())].into());
    assert!(!Report::new(&scope, &survey).is_observed());
}

#[test]
fn one_object_waits_for_its_dependencies_and_for_no_other_template() {
    let (mut survey, other) = (settled(), ObjectKey::new(GroupKind::new("", "ConfigMap"), "shop", "settings"));
    let (resource, placement) = (ResourceRef::new("v1", &other), Ok(placement("web")));
    let live =
        LiveTemplate { resource, bundle: None, digests: Vec::new(), inputs: None, overrides: Vec::new(), placement };
    survey.templates.insert(other.clone(), live);
    let report = Report::new(&Scope::Object(key()), &survey);
    assert_eq!((report.objects.len(), report.awaited()), (1, None));

    survey.dependencies.insert(other);
    let report = Report::new(&Scope::Object(key()), &survey);
    assert_eq!(report.objects.len(), 1);
    assert!(report.awaited().unwrap().starts_with("ConfigMap shop/settings"));
}

#[test]
fn a_failed_rollout_is_a_dead_end_unless_an_edit_may_mend_it() {
    for (phase, settling, digest, expected) in [
        ("Halted", false, "one", true),
        ("RolledBack", false, "one", true),
        ("Halted", true, "one", false),
        ("Halted", false, "two", false),
        ("Unproven", false, "one", false),
        ("AwaitingApproval", false, "one", false),
    ] {
        let mut survey = settled();
        survey.propagations[0].status.as_mut().unwrap().conditions = serde_json::from_value(conditions(false)).unwrap();
        template(&mut survey).digests = vec![digest.into()];
        let spec = json!({"placement": placement("web"), "phase": phase, "settling": settling});
        survey.rollouts.push(serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap());
        for scope in scopes() {
            assert_eq!(Report::new(&scope, &survey).dead_end().is_some(), expected, "{scope}: {spec} {digest}");
        }
    }
}

#[test]
fn copies_that_are_only_kept_are_awaited_only_by_name() {
    let mut survey = settled();
    template(&mut survey).placement = Err("no Placement selects it".into());
    let awaited = scopes().map(|scope| Report::new(&scope, &survey).awaited());
    let kept = "Deployment shop/web: no Placement selects it; its copies are kept as they are";
    assert_eq!(awaited, [Some(kept.into()), None, None, None]);
}

#[test]
fn a_placements_other_trouble_does_not_hold_up_one_of_its_objects() {
    let mut survey = settled();
    governor(&mut survey).status.as_mut().unwrap().conditions = serde_json::from_value(conditions(false)).unwrap();
    let awaited = scopes().map(|scope| Report::new(&scope, &survey).awaited().is_some());
    assert_eq!(awaited, [false, true, true, true]);
}

#[test]
fn replicas_and_trouble_are_shown_per_member() {
    let mut survey = settled();
    let status = survey.propagations[0].status.as_mut().unwrap();
    status.conditions = serde_json::from_value(conditions(false)).unwrap();
    let us = &mut status.clusters[1];
    (us.state, us.ready_replicas, us.message) = (CopyState::Failed, Some(1), "no\x1b[2J".into());

    let [object, _, namespace, _] = scopes().map(|scope| render(&scope, &Report::new(&scope, &survey)));
    let expected = "\
Deployment shop/web is not Ready: judged
Placed by Placement shop/web

MEMBER   STATE    REPLICAS   MESSAGE
eu       Ready    4/4        -
us       Failed   1/2        no\\u{1b}[2J";
    assert_eq!(object, expected);
    let expected = "\
KIND         NAME   READY   eu          us
Deployment   web    False   Ready 4/4   Failed 1/2

Deployment shop/web in us: no\\u{1b}[2J";
    assert_eq!(namespace, expected);
}

#[test]
fn a_wait_does_not_pass_on_a_ready_status_that_hides_something() {
    fn suspend(survey: &mut Survey) {
        let propagation = &mut survey.propagations[0];
        propagation.spec.clusters = serde_json::from_value(
            json!([{"name": "us", "id": "", "membership": "", "since": "1970-01-01T00:00:00Z"}]),
        )
        .unwrap();
        let status = propagation.status.as_mut().unwrap();
        status.clusters[1].state = CopyState::Suspended;
        status.conditions.0[0] = serde_json::from_value(conditions(false)[0].clone()).unwrap();
    }
    fn roll_back(survey: &mut Survey) {
        let spec = json!({"placement": placement("web"), "phase": "RolledBack"});
        survey.rollouts.push(serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap());
    }
    let [object, _, namespace, _] = scopes();
    type Change = fn(&mut Survey);
    let changes: [(&Scope, Change, &str); 3] = [
        (&object, suspend, "us is Suspended"),
        (&namespace, roll_back, "its rollout is RolledBack"),
        (&namespace, |survey| survey.refusals.push((placement("web"), "manifests[0]".into())), "manifests[0]"),
    ];
    for (scope, change, words) in changes {
        let mut survey = settled();
        change(&mut survey);
        let awaited = Report::new(scope, &survey).awaited().unwrap_or_default();
        assert!(awaited.contains(words), "{awaited:?} lacks {words:?}");
    }
}

#[test]
fn a_rollout_that_waits_for_somebody_says_so() {
    let mut survey = settled();
    let rollout = json!({"revision": 2, "phase": "AwaitingApproval", "message": "it waits for `muster approve`"});
    governor(&mut survey).status.as_mut().unwrap().rollout = serde_json::from_value(rollout).unwrap();
    let stored = &mut survey.propagations[0].status.as_mut().unwrap().conditions;
    *stored = serde_json::from_value(conditions(false)).unwrap();
    stored.0.iter_mut().for_each(|it| it.reason = "RollingOut".into());
    for scope in scopes() {
        let report = Report::new(&scope, &survey);
        assert!(report.awaited().unwrap().contains("muster approve"), "{scope}");
        assert!(render(&scope, &report).contains("its rollout is AwaitingApproval"), "{scope}");
    }
}
