//! A member with room for one object: its API server, its controllers, and what muster sees of it.

use std::{cell::OnceCell, sync::Arc};

use muster_api::{ClusterStatus, CopyState, GroupKind, Time, labels};
use serde_json::{Value, json};

use crate::{
    autoscaler::Demand,
    content::{Desired, Running},
    copy::{CopyReader, ManagedCopy},
    input::{ExistingObject, Fit, ObservedCapacity, ObservedCopy, RemovalDecision},
    json::{cut, number, put, text},
    member::{Link, Member, Reach},
    output::{Action, ObjectVersion},
    rules::CustomKind,
    template::replicas_at,
};

const FEDERATION: &str = "default";
const REPLICAS: &str = "/spec/replicas";

#[derive(Clone)]
pub struct Cluster {
    pub member: Member,
    pub object: Option<Object>,
    /// What muster sees in place of the object.
    pub view: Option<ObservedCopy>,
    pub removal: RemovalDecision,
    /// The data that its object owns, and that muster has found it to.
    pub holds: Option<Arc<str>>,
    pub found: Option<Arc<str>>,
    /// It refuses to change this field, and muster has found that of the content with this digest.
    pub fixed: Option<&'static str>,
    pub immutable: Option<u64>,
    pub running: Running,
    pub dns: crate::dns::DnsHold,
    pub awaits_definition: bool,
    pub autoscaled: bool,
    pub autoscalers: Listed,
    pub ceiling: Option<u32>,
    pub demand: Demand,
    pub custom: Option<CustomKind>,
    /// The pods that become ready in a second.
    pub pace: u32,
    /// The pods that its nodes can hold. `None` where it has no nodes to count, and runs any number.
    pub room: Option<u32>,
    /// The pods that a quota allows, of which the count of free room knows nothing.
    pub quota: Option<u32>,
    /// Whether muster can read that quota.
    pub shows_quota: bool,
    /// A write stays under way for as long as this is set.
    pub slow: bool,
    /// The objects that have been created here.
    pub created: u32,
    pub last: Option<ClusterStatus>,
    /// Whether muster watches its pods and nodes.
    pub watched: bool,
    inspected: bool,
    under_way: Option<(Action, String)>,
}

/// Whether muster can list a kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    Yes,
    NotNow,
    Never,
}

#[derive(Clone, Default)]
pub struct Object {
    uid: u32,
    /// Without its replica count.
    pub manifest: Value,
    pub replicas: Option<u32>,
    pub is_ours: bool,
    owns_replicas: bool,
    /// A field that someone else has changed.
    taken: Option<&'static str>,
    version: u32,
    observed: bool,
    pods: u32,
    scheduled: u32,
    ready: u32,
    short_since: Option<Time>,
    /// The condition that a Job ended with.
    ended: Option<&'static str>,
    custom: Option<CustomKind>,
    read: OnceCell<Option<Arc<ManagedCopy>>>,
}

impl Cluster {
    pub fn new(name: &str, now: Time) -> Self {
        let member = Member {
            name: name.into(),
            uid: format!("membership-{name}"),
            labels: [("env".to_owned(), "prod".to_owned())].into(),
            spec: Default::default(),
            link: Link { reach: Reach::Ready { since: now }, id: format!("id-{name}"), ..Default::default() },
        };
        Self {
            member,
            object: None,
            view: None,
            removal: RemovalDecision::Open,
            holds: None,
            found: None,
            fixed: None,
            immutable: None,
            running: Running::Unread,
            dns: Default::default(),
            awaits_definition: false,
            autoscaled: false,
            autoscalers: Listed::Yes,
            ceiling: None,
            demand: Demand::default(),
            custom: None,
            pace: 2,
            room: None,
            quota: None,
            shows_quota: false,
            slow: false,
            created: 0,
            last: None,
            watched: false,
            inspected: false,
            under_way: None,
        }
    }

    pub fn set_selected(&mut self, selected: bool) {
        self.member.labels.insert("env".into(), if selected { "prod" } else { "test" }.into());
    }

    pub fn cordon(&mut self) {
        self.member.spec.taints = vec![format!("{}:NoSchedule", labels::CORDON_TAINT).parse().unwrap()];
    }

    pub fn drain(&mut self) {
        self.member.spec.taints = vec![format!("{}:NoExecute", labels::DRAIN_TAINT).parse().unwrap()];
    }

    pub fn uncordon(&mut self) {
        self.member.spec.taints.clear();
    }

    /// Gives it an object of its own, with every pod ready.
    pub fn install(&mut self, manifest: Value) {
        self.create(manifest, false);
        let object = self.edit();
        let pods = object.replicas.unwrap_or(0);
        (object.observed, object.pods, object.scheduled, object.ready) = (true, pods, pods, pods);
    }

    /// As an autoscaler or `kubectl scale` does.
    pub fn scale(&mut self, replicas: u32) {
        let object = self.edit();
        (object.replicas, object.owns_replicas, object.observed) = (Some(replicas), false, false);
    }

    pub fn tamper(&mut self, pointer: &'static str, value: Value) {
        let object = self.edit();
        put(&mut object.manifest, pointer, value);
        object.taken = Some(pointer);
    }

    pub fn recall(&mut self) {
        self.running = self.object.as_ref().map(|it| it.reader().running(&it.json())).unwrap();
    }

    pub fn set_rule(&mut self, custom: Option<CustomKind>) {
        if self.object.is_some() {
            self.edit().custom = custom.clone();
        }
        self.custom = custom;
    }

    pub fn end_job(&mut self, condition: &'static str) {
        self.edit().ended = Some(condition);
    }

    pub fn field(&self, pointer: &str) -> Value {
        self.object.as_ref().and_then(|object| object.manifest.pointer(pointer)).cloned().unwrap_or_default()
    }

    /// The ready pods that have not been told to stop.
    pub fn ready(&self) -> u32 {
        self.object.as_ref().map_or(0, |object| object.ready.min(object.replicas.unwrap_or(0)))
    }

    fn edit(&mut self) -> &mut Object {
        let object = self.object.as_mut().expect("the member has no object");
        object.version += 1;
        object.read.take();
        object
    }

    fn create(&mut self, mut manifest: Value, is_ours: bool) {
        self.created += 1;
        let given = cut(&mut manifest, REPLICAS).as_ref().and_then(number);
        let replicas = replicas_at(&kind(&manifest), self.custom.as_ref()).map(|_| given.unwrap_or(1));
        let (uid, owns_replicas) = (self.created, is_ours && given.is_some());
        self.object = Some(Object {
            uid,
            manifest,
            replicas,
            is_ours,
            owns_replicas,
            custom: self.custom.clone(),
            ..Default::default()
        });
    }

    /// One second's work of its controllers. Returns whether they did any.
    pub fn tick(&mut self, now: Time) -> bool {
        let landed = self.land();
        let Some(object) = &self.object else { return landed };
        let Some(wanted) = object.replicas else { return landed };
        let pods = wanted.min(self.quota.unwrap_or(u32::MAX));
        let scheduled = pods.min(self.room.unwrap_or(u32::MAX));
        let ready = scheduled.min(object.ready + self.pace);
        if object.observed && (pods, scheduled, ready) == (object.pods, object.scheduled, object.ready) {
            return landed;
        }
        let object = self.edit();
        (object.observed, object.pods, object.scheduled, object.ready) = (true, pods, scheduled, ready);
        object.short_since = object.short_since.or(Some(now)).filter(|_| scheduled < wanted);
        true
    }

    pub fn is_busy(&self) -> bool {
        self.under_way.is_some()
    }

    /// Returns whether muster learnt anything.
    pub fn inspect(&mut self) -> bool {
        !std::mem::replace(&mut self.inspected, true)
    }

    pub fn send(&mut self, action: Action, propagation: &str) {
        self.under_way = Some((action, propagation.to_owned()));
        self.land();
    }

    /// muster stopped. What it had sent arrives, and it no longer knows anything that was not stored.
    pub fn forget(&mut self) {
        self.slow = false;
        self.land();
        (self.inspected, self.watched, self.found, self.immutable) = (false, false, None, None);
    }

    fn land(&mut self) -> bool {
        let Some((action, propagation)) = self.under_way.take_if(|_| !self.slow) else { return false };
        let manifest = |desired: &Desired| desired.manifest(FEDERATION, &propagation);
        let found = self.object.as_ref().map(|object| (object.uid.to_string(), object.version.to_string()));
        let is = |target: &ObjectVersion, exact: bool| {
            found
                .as_ref()
                .is_some_and(|(uid, at)| **uid == *target.uid() && (!exact || **at == *target.resource_version()))
        };
        match &action {
            Action::Create(desired) if found.is_none() => self.create(manifest(desired), true),
            Action::Create(_) => self.inspected = true,
            Action::Update { desired, may_recreate, .. }
                if self.fixed.is_some_and(|it| manifest(desired).pointer(it) != Some(&self.field(it))) =>
            {
                self.immutable = may_recreate.then_some(desired.stamp.content);
            }
            Action::Update { desired, target, exact, .. } if is(target, *exact) => self.apply(manifest(desired)),
            Action::Adopt { desired, target } if is(target, true) => self.apply(manifest(desired)),
            Action::Delete(target) if is(target, false) => self.object = None,
            Action::DeleteKeepingData { target, or_release } if is(target, false) => match self.holds {
                None => self.object = None,
                Some(_) if *or_release => {
                    self.send(Action::Release { target: target.clone(), stop: false, unasked: true }, "")
                }
                Some(_) => self.found = self.holds.clone(),
            },
            Action::Release { target, stop, .. } if is(target, false) => {
                if *stop {
                    self.scale(0);
                }
                let object = self.edit();
                (object.is_ours, object.owns_replicas) = (false, false);
                cut(&mut object.manifest, "/metadata/labels");
                cut(&mut object.manifest, "/metadata/annotations");
            }
            _ => {}
        }
        true
    }

    /// A forced server-side apply.
    fn apply(&mut self, mut manifest: Value) {
        let object = self.edit();
        let given = cut(&mut manifest, REPLICAS).as_ref().and_then(number);
        object.replicas = given.or(object.owns_replicas.then_some(1)).or(object.replicas);
        (object.manifest, object.owns_replicas) = (manifest, given.is_some());
        (object.is_ours, object.observed, object.taken) = (true, false, None);
    }

    pub fn observed(&self) -> ObservedCopy {
        let reported = self.last.as_ref().is_some_and(|last| last.state == CopyState::Conflict);
        match (&self.view, self.object.as_ref().and_then(Object::ours), &self.object) {
            (Some(view), ..) => view.clone(),
            (_, Some(ours), _) => ObservedCopy::Managed(ours),
            _ if !self.inspected => {
                ObservedCopy::Absent(if reported { ExistingObject::Suspected } else { ExistingObject::Unchecked })
            }
            (_, _, Some(object)) => {
                ObservedCopy::Absent(ExistingObject::Foreign(object.reader().foreign(&object.json()).into()))
            }
            (_, _, None) => ObservedCopy::Absent(ExistingObject::Nobody),
        }
    }

    pub fn capacity(&self) -> ObservedCapacity {
        let object = self.object.as_ref();
        let (pods, scheduled, since) = object.map_or((0, 0, None), |o| (o.pods, o.scheduled, o.short_since));
        let fit = Fit {
            scheduled,
            pending: pods - scheduled,
            quota_free: self.quota.filter(|_| self.shows_quota).map(|quota| quota.saturating_sub(pods)),
            stuck_since: since.filter(|_| scheduled < pods),
            starved_since: since.filter(|_| object.is_some_and(|object| Some(pods) < object.replicas)),
            free: self.room.map(|room| room.saturating_sub(scheduled)),
        };
        match () {
            _ if self.view.is_some() => ObservedCapacity::Unknown,
            _ if self.watched => ObservedCapacity::Known(fit),
            _ => ObservedCapacity::Listing,
        }
    }
}

impl Object {
    fn reader(&self) -> CopyReader {
        CopyReader::new(kind(&self.manifest), FEDERATION, self.custom.clone())
    }

    fn ours(&self) -> Option<Arc<ManagedCopy>> {
        self.read.get_or_init(|| self.reader().ours(&self.json()).map(Arc::new)).clone()
    }

    /// As its API server would return it.
    fn json(&self) -> Value {
        let (mut object, mut owned) = (self.manifest.clone(), self.manifest.clone());
        if let Some(replicas) = self.replicas {
            put(&mut object, REPLICAS, replicas.into());
        }
        if self.owns_replicas {
            put(&mut owned, REPLICAS, 0.into());
        }
        let manager = if self.is_ours { labels::MANAGER } else { "helm" };
        let mut managers = Vec::new();
        if let Some(pointer) = self.taken {
            let mut theirs = Value::Null;
            put(&mut theirs, pointer, cut(&mut owned, pointer).unwrap_or_default());
            managers.push(json!({"manager": "kubectl-edit", "operation": "Update", "fieldsV1": field_set(&theirs)}));
        }
        managers.push(json!({"manager": manager, "operation": "Apply", "apiVersion": object["apiVersion"], "fieldsV1": field_set(&owned)}));
        let metadata = &mut object["metadata"];
        metadata["managedFields"] = managers.into();
        metadata["uid"] = self.uid.to_string().into();
        metadata["resourceVersion"] = self.version.to_string().into();
        if self.replicas.is_some() {
            metadata["generation"] = 2.into();
            object["status"] = json!({
                "observedGeneration": if self.observed { 2 } else { 1 },
                "replicas": self.pods,
                "updatedReplicas": self.pods,
                "readyReplicas": self.ready,
                "availableReplicas": self.ready,
            });
        } else if let Some(condition) = self.ended {
            object["status"] = json!({"conditions": [{"type": condition, "status": "True"}]});
        }
        object
    }
}

pub fn kind(manifest: &Value) -> GroupKind {
    GroupKind::of(text(&manifest["apiVersion"]), text(&manifest["kind"]))
}

fn field_set(value: &Value) -> Value {
    let fields = value.as_object().into_iter().flatten();
    Value::Object(fields.map(|(name, value)| (format!("f:{name}"), field_set(value))).collect())
}
