use std::{cell::Cell, collections::BTreeMap, sync::Arc};

use muster_api::{
    ClusterRecord, ClusterStatus, CopyState, GroupKind, LeaveCause, Leaving, ObjectKey, Placement, Presence,
    Propagation, PropagationSpec, ResourceRef, Time,
};
use serde_json::{Value, json};

use super::{
    depends_on::faults,
    position::{BadAnnotation, Position},
    survey::{Host, Survey},
    turn::TurnKind,
};
use crate::{
    json::text,
    output::{Action, Plan, Rejection, Step, Verdict},
    placement::{PlacementId, ResolvedPlacement},
    rollout::{Pinned, Revision, Staging},
    template::Template,
};

/// Placements in the namespace `shop`, and how each object, by its name, stands in the one member `a`.
#[derive(Default)]
struct Fleet {
    placements: BTreeMap<PlacementId, (Arc<ResolvedPlacement>, Revision)>,
    states: BTreeMap<String, CopyState>,
    frozen: Vec<&'static str>,
    behind: Vec<&'static str>,
    failed_over: Vec<&'static str>,
    plans: Cell<usize>,
    /// The Placements that have been deleted.
    deleted: Vec<&'static str>,
    /// The objects that `a` is on standby for. Their states are those in `b`.
    standby: Vec<&'static str>,
    /// The objects that `b` never had.
    new: Vec<&'static str>,
}

fn id(name: &str) -> PlacementId {
    PlacementId { namespace: "shop".into(), name: name.into() }
}

/// `annotations` is such as `wave=1 hook=before`.
fn object(kind: &str, name: &str, annotations: &str, mut body: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    let annotations = annotations.split(' ').filter_map(|it| it.split_once('='));
    let annotations = Value::from_iter(annotations.map(|(key, value)| (format!("muster.dev/{key}"), value)));
    let is_wide = kind == "Namespace" || kind.ends_with("Configuration") || kind.ends_with("Definition");
    (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
    body["metadata"] = json!({"name": name, "namespace": (!is_wide).then_some("shop"), "annotations": annotations});
    body
}

fn map(name: &str, annotations: &str) -> Value {
    object("v1/ConfigMap", name, annotations, json!({}))
}

fn workload(kind: &str, name: &str, annotations: &str, settings: &str) -> Value {
    let pod = json!({"volumes": [{"name": "settings", "configMap": {"name": settings}}]});
    object(kind, name, annotations, json!({"spec": {"template": {"metadata": {"labels": {"app": name}}, "spec": pod}}}))
}

impl Fleet {
    /// Each object is Pending.
    fn place(&mut self, name: &str, depends_on: &[&str], objects: &[Value]) -> &mut Self {
        let depends_on = Vec::from_iter(depends_on.iter().map(|name| json!({"name": name})));
        let spec = json!({"resources": [], "dependsOn": depends_on});
        let placement = json!({"metadata": {"namespace": "shop", "name": name}, "spec": spec});
        let placement = Arc::new(serde_json::from_value::<Placement>(placement).unwrap().into());
        let objects = objects.iter().map(|object| {
            let (kind, metadata) =
                (GroupKind::of(text(&object["apiVersion"]), text(&object["kind"])), &object["metadata"]);
            self.states.insert(text(&metadata["name"]).into(), CopyState::Pending);
            let template = Template::read(object, None).into();
            let pinned = Pinned { template, overrides: Vec::new(), introduced: false, privileged: false };
            (ObjectKey::new(kind, text(&metadata["namespace"]), text(&metadata["name"])), pinned)
        });
        let revision = Revision { objects: objects.collect(), ..Revision::default() };
        self.placements.insert(id(name), (placement, revision));
        self
    }

    fn set(&mut self, state: CopyState, names: &str) -> &mut Self {
        self.states.extend(names.split(' ').map(|name| (name.into(), state)));
        self
    }

    fn keys(&self) -> impl Iterator<Item = (&PlacementId, &ObjectKey)> {
        self.placements.iter().flat_map(|(id, (_, revision))| revision.objects.keys().map(move |key| (id, key)))
    }

    fn wait(&self, name: &str, kind: TurnKind) -> String {
        let (id, key) = self.keys().find(|(_, key)| *key.name == *name).unwrap();
        Survey::new(self, id).wait(key, &"a".into(), kind).map(|wait| wait.to_string()).unwrap_or_default()
    }

    fn creation(&self, name: &str) -> String {
        self.wait(name, TurnKind::Create)
    }

    /// Makes ready whatever may go, until nothing more may. Returns each batch.
    fn batches(&mut self) -> Vec<String> {
        let next = || {
            let pending =
                self.states.iter().filter(|(_, state)| **state == CopyState::Pending).map(|(name, _)| &**name);
            let batch = Vec::from_iter(pending.filter(|name| self.creation(name).is_empty())).join(" ");
            (!batch.is_empty()).then(|| self.set(CopyState::Ready, &batch))?;
            Some(batch)
        };
        std::iter::from_fn(next).collect()
    }
}

impl Host for Fleet {
    fn placement(&self, id: &PlacementId) -> Presence<Arc<ResolvedPlacement>> {
        self.placements
            .get(id)
            .filter(|_| !self.deleted.contains(&&*id.name))
            .map_or(Presence::Absent, |(it, _)| Presence::Present(it.clone()))
    }

    fn is_sequenced(&self, _: &ResolvedPlacement) -> bool {
        true
    }

    fn objects(&self, placement: &Arc<ResolvedPlacement>) -> Option<Revision> {
        Some(self.placements[&placement.id].1.clone()).filter(|_| !self.frozen.contains(&&*placement.id.name))
    }

    fn staging(&self, _: &ResolvedPlacement) -> Presence<Arc<Staging>> {
        Presence::Absent
    }

    fn plan(&self, key: &ObjectKey) -> Presence<Plan> {
        self.plans.set(self.plans.get() + 1);
        let step = |state: &CopyState| Step {
            departs: false,
            status: serde_json::from_value::<ClusterStatus>(json!({"name": "a", "state": state})).unwrap(),
            action: Action::None,
            behind: self.behind.contains(&&*key.name),
            privileged: false,
            needs_propagation: false,
            current: false,
            counted: true,
            serves: false,
            provisional: false,
            unlisted: false,
            leaving: false,
            wants_capacity: false,
            starved: false,
            copy: None,
            turn: None,
            meanwhile: None,
            wait: None,
        };
        let is_frozen = self.frozen.contains(&&*key.name);
        let propagation = self.propagation(key).unwrap().spec.clone();
        Presence::Present(Plan {
            placement: propagation.placement.as_ref().map(Into::into),
            propagation: Some(propagation),
            rejected: Vec::from_iter(self.standby.contains(&&*key.name).then(|| ("a".into(), Rejection::JobInStandby))),
            steps: self.states.get(&*key.name).filter(|_| !is_frozen).map(step).into_iter().collect(),
            ..Plan::new(if is_frozen { Verdict::Frozen("unreadable".into()) } else { Verdict::Placed })
        })
    }

    fn propagation(&self, key: &ObjectKey) -> Option<Arc<Propagation>> {
        let mut entry = ClusterRecord::new("a".into(), "", "", Time::default());
        let is_leaving = self.states.get(&*key.name) == Some(&CopyState::Removing);
        entry.leaving = is_leaving.then(|| Leaving::new(LeaveCause::Deselected, Time::default()).into());
        let mut lost = ClusterRecord::new("b".into(), "", "", Time::default());
        lost.displaced = self.failed_over.contains(&&*key.name).then_some(muster_api::Displacement::Failover);
        let id = self.keys().find(|(_, it)| *it == key)?.0;
        let spec = PropagationSpec {
            resource: ResourceRef::new(format!("{}/v1", key.kind.group).trim_start_matches('/'), key),
            placement: Some(id.reference("")),
            depends_on: self.placements[id].0.prerequisites().map(|it| it.reference("")).collect(),
            clusters: [entry].into_iter().chain((!self.new.contains(&&*key.name)).then_some(lost)).collect(),
            ..Default::default()
        };
        let status = json!({"clusters": [{"name": "b", "state": "Unreachable", "replicas": 2}]});
        Some(Arc::new(Propagation { status: serde_json::from_value(status).ok(), ..Propagation::new("it", spec) }))
    }

    fn propagations(&self) -> Vec<Arc<Propagation>> {
        self.keys().filter_map(|(_, key)| self.propagation(key)).collect()
    }

    fn is_referred_to(&self, key: &ObjectKey) -> bool {
        self.placements.values().any(|(_, revision)| revision.refers_to(key))
    }

    fn plural(&self, kind: &GroupKind) -> String {
        kind.kind.to_lowercase() + "s"
    }
}

#[test]
fn waves_go_in_rising_order_between_the_hooks() {
    let annotated = ["hook=after", "wave=10", "wave=2", "", "wave=-1", "hook=before wave=5", "hook=before", "wave=0"];
    let objects = Vec::from_iter(annotated.iter().enumerate().map(|(name, it)| map(&name.to_string(), it)));
    let mut fleet = Fleet::default();
    assert_eq!(fleet.place("app", &[], &objects).batches(), ["6", "5", "4", "3 7", "2", "1", "0"]);

    assert_eq!(fleet.set(CopyState::Applied, "4").creation("2"), "it waits for wave -1: ConfigMap shop/4 is not ready");
    let failed = "it waits for the before hooks: ConfigMap shop/6 has failed";
    assert_eq!(fleet.set(CopyState::Failed, "6").creation("2"), failed);
    assert_eq!(fleet.wait("2", TurnKind::Restore), "");
    assert_eq!([TurnKind::Drop, TurnKind::Remove].map(|kind| fleet.wait("2", kind)), [failed, ""]);
    assert_eq!(fleet.set(CopyState::Completed, "6").wait("2", TurnKind::Drop), "");
}

#[test]
fn what_an_early_object_needs_goes_with_it() {
    let binding = json!({"roleRef": {"kind": "Role", "name": "role"}});
    let objects = [
        workload("batch/v1/Job", "migrate", "hook=before", "shared"),
        object("rbac.authorization.k8s.io/v1/RoleBinding", "binding", "wave=-1", binding),
        object("rbac.authorization.k8s.io/v1/Role", "role", "", json!({})),
        object("example.com/v1/Widget", "gear", "wave=-1", json!({})),
        object("apiextensions.k8s.io/v1/CustomResourceDefinition", "widgets.example.com", "", json!({})),
        object("v1/Namespace", "shop", "", json!({})),
        workload("apps/v1/Deployment", "web", "", "own"),
        map("shared", ""),
        map("own", "wave=3"),
    ];
    let batches = Fleet::default().place("app", &[], &objects).batches();
    assert_eq!(batches, ["migrate shared shop", "binding gear role widgets.example.com", "own web"]);
}

#[test]
fn what_is_unknown_or_misspelt_holds_up_the_rest_and_what_goes_elsewhere_does_not() {
    let mut fleet = Fleet::default();
    fleet.place("app", &[], &[map("first", "wave=-1"), map("last", "")]).states.remove("first");
    assert_eq!(fleet.creation("last"), "");
    fleet.frozen = vec!["first"];
    assert_eq!(fleet.creation("last"), "it waits for wave -1: ConfigMap shop/first is not ready");
    fleet.frozen = vec!["app"];
    assert_eq!(fleet.creation("last"), "it waits until every object of Placement shop/app can be read");

    for (annotation, mistake) in [("wave=1.5", BadAnnotation::Wave), ("hook=PreSync", BadAnnotation::Hook)] {
        assert_eq!(Position::read(&map("odd", annotation)), Position::Invalid(mistake));
        fleet.place("other", &[], &[map("odd", annotation), map("early", "hook=before")]).set(CopyState::Failed, "odd");
        assert_eq!(
            fleet.creation("early"),
            "it waits for an object whose wave or hook is misspelt: ConfigMap shop/odd has failed"
        );
    }
}

#[test]
fn a_custom_object_waits_for_the_webhook_that_names_its_group() {
    let batches = |group: &str, resource: &str, policy: &str, wave: &str| {
        let webhook = json!({
            "clientConfig": {"service": {"namespace": "shop", "name": "service"}},
            "rules": [{"apiGroups": [group], "resources": [resource]}],
            "failurePolicy": policy,
        });
        let kind = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";
        let objects = [
            object(kind, "config", "", json!({"webhooks": [webhook]})),
            object("v1/Service", "service", "", json!({"spec": {"selector": {"app": "operator"}}})),
            workload("apps/v1/Deployment", "operator", wave, "none"),
            workload("apps/v1/Deployment", "unrelated", "", "none"),
            object("example.com/v1/Widget", "gear", "", json!({})),
        ];
        Fleet::default().place("app", &[], &objects).set(CopyState::Applied, "unrelated").batches()
    };
    for resource in ["widgets", "*"] {
        assert_eq!(batches("example.com", resource, "Fail", ""), ["config operator service", "gear"]);
    }
    for (group, resource, policy) in
        [("*", "*", "Fail"), ("example.com", "gadgets", "Fail"), ("example.com", "*", "Ignore")]
    {
        assert_eq!(batches(group, resource, policy, ""), ["config gear operator service"]);
    }
    assert_eq!(batches("example.com", "*", "Fail", "wave=1"), ["config service", "gear"]);
}

#[test]
fn a_survey_plans_each_object_once_however_many_wait() {
    let objects = Vec::from_iter((0..200).map(|number| map(&number.to_string(), &format!("wave={}", number / 100))));
    let (mut fleet, app) = (Fleet::default(), id("app"));
    fleet.place("app", &[], &objects).states.values_mut().for_each(|state| *state = CopyState::Ready);
    let mut survey = Survey::new(&fleet, &app);
    assert!(fleet.keys().all(|(_, key)| survey.wait(key, &"a".into(), TurnKind::Create).is_none()));
    assert_eq!(fleet.plans.get(), 100);
}

#[test]
fn a_dependent_waits_until_its_prerequisite_is_in_the_member_and_ready() {
    let mut fleet = Fleet::default();
    fleet.place("app", &["db"], &[workload("apps/v1/Deployment", "web", "", "password")]);
    assert_eq!(fleet.creation("web"), "it waits for Placement shop/db, which does not exist");

    fleet.place("db", &[], &[workload("apps/v1/StatefulSet", "store", "", "password"), map("password", "")]);
    fleet.set(CopyState::Ready, "password").states.remove("store");
    assert_eq!(fleet.creation("web"), "it waits for Placement shop/db, which places nothing there");
    let unready = "it waits for Placement shop/db to be ready there";
    assert_eq!(fleet.set(CopyState::Applied, "store").creation("web"), unready);

    fleet.failed_over = vec!["web"];
    assert_eq!([fleet.creation("web"), fleet.wait("web", TurnKind::Update)], ["", unready]);
    fleet.place("app", &["db"], &[workload("apps/v1/Deployment", "web", "", "password"), map("novel", "")]).new =
        vec!["novel"];
    assert_eq!(fleet.creation("novel"), unready);
    fleet.failed_over.clear();

    assert_eq!(fleet.set(CopyState::Ready, "store").creation("web"), "");
    fleet.behind = vec!["store"];
    assert_eq!(fleet.creation("web"), unready);
}

#[test]
fn a_cycle_is_named_and_holds_up_no_removal() {
    let mut fleet = Fleet::default();
    for (name, depends_on) in [("a", &["b"][..]), ("b", &["typo", "c"]), ("c", &["a"]), ("d", &["a"]), ("e", &["e"])] {
        fleet.place(name, depends_on, &[map(name, "")]);
    }
    let faults = |name| {
        let found = faults(&fleet.placements[&id(name)].0, &|id| fleet.placement(id));
        Vec::from_iter(found.into_iter().map(|(_, message)| message))
    };
    let missing = "dependsOn names Placement shop/typo, which does not exist";
    assert_eq!(faults("b"), ["dependsOn makes a cycle: b → c → a → b", missing]);
    assert_eq!([faults("d"), faults("e")].concat(), ["dependsOn makes a cycle: e → e"]);
    assert_eq!(fleet.creation("a"), "it waits, because dependsOn makes a cycle: a → b → c → a");
    assert_eq!(fleet.set(CopyState::Removing, "a b c").wait("a", TurnKind::Remove), "");
    fleet.deleted = vec!["a", "b", "c"];
    assert_eq!(fleet.wait("a", TurnKind::Drop), "");
}

#[test]
fn a_prerequisite_leaves_after_a_dependent_that_leaves_too() {
    let mut fleet = Fleet::default();
    fleet.place("db", &[], &[map("store", "")]).place(
        "app",
        &["db"],
        &[workload("apps/v1/Deployment", "web", "", "none")],
    );
    assert_eq!(fleet.set(CopyState::Removing, "store").wait("store", TurnKind::Remove), "");
    let wait = "it waits for the copies of Placement shop/app, which depends on it, to leave";
    assert_eq!(fleet.set(CopyState::Removing, "web").wait("store", TurnKind::Remove), wait);
    assert_eq!(fleet.wait("web", TurnKind::Remove), "");
    fleet.deleted = vec!["db", "app"];
    assert_eq!(fleet.wait("store", TurnKind::Drop), wait);
}

#[test]
fn a_revision_stores_positions_and_no_copy_has_them() {
    let revision =
        |annotations| Fleet::default().place("app", &[], &[map("it", annotations)]).placements[&id("app")].1.clone();
    let [plain, zero, marked] = ["", "wave=0", "hook=after wave=-2"].map(revision);
    assert!(plain.digest() == zero.digest() && plain.digest() != marked.digest());
    assert!(!String::from_utf8(plain.encode()).unwrap().contains("position"));
    let stored = Revision::decode(1, &marked.encode()).unwrap();
    let [plain, stored] = [&plain, &stored].map(|it| it.objects.values().next().unwrap().template.clone());
    assert_eq!((stored.position, stored.content.digest), (Position::After(-2), plain.content.digest));
}

#[test]
fn a_standby_waits_until_the_hook_has_succeeded_somewhere() {
    let mut fleet = Fleet { standby: vec!["migrate"], ..Fleet::default() };
    fleet.place("app", &[], &[map("migrate", "hook=before"), map("web", "")]);
    assert!(fleet.set(CopyState::Failed, "migrate").creation("web").ends_with("/migrate has failed"));
    assert_eq!(fleet.set(CopyState::Completed, "migrate").creation("web"), "");
}

#[test]
fn what_is_sent_into_a_namespace_is_tied_only_to_that_namespaces_dependents() {
    let mut fleet = Fleet::default();
    let mut theirs = map("theirs", "");
    theirs["metadata"]["namespace"] = "blog".into();
    fleet.place("registry", &[], &[map("ours", ""), theirs]).place("app", &["registry"], &[map("web", "")]);
    let wait = fleet.set(CopyState::Removing, "web theirs").wait("theirs", TurnKind::Remove);
    assert_eq!(wait, "it waits for the copies of a Placement that depends on it to leave");

    let registry = &mut fleet.placements.get_mut(&id("registry")).unwrap().0;
    Arc::get_mut(registry).unwrap().into_namespaces = Some(Default::default());
    assert_eq!(fleet.wait("theirs", TurnKind::Remove), "");
    assert_ne!(fleet.wait("ours", TurnKind::Remove), "");
    assert_eq!(fleet.set(CopyState::Failed, "theirs").set(CopyState::Ready, "ours").creation("web"), "");
}
