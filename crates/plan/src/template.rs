//! A host object, reduced to what its copies are made from.

use std::{sync::Arc, time::Duration};

use muster_api::{GroupKind, LabelSelector, Labels, labels};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    authorship::{self, CLIENT_SIDE_APPLY, LAST_APPLIED},
    autoscaler::{AutoscalerKind, ScaleTarget},
    content::Content,
    fields::{Manager, applier, managers},
    json::{controller, cut, cut_keys, digest, each_embedded_metadata, items, labels, number, put, text},
    kinds::{self, KindRules, Sizing},
    order::position::Position,
    references::{Reference, references},
    rules::CustomKind,
    tracking::is_tracking,
};

/// What confines a pod. These are copied whoever set them: an author can edit `managedFields`, and could otherwise show
/// them to the host's admission and keep them from the members.
const CONFINEMENT: [&str; 7] = [
    "securityContext",
    "automountServiceAccountToken",
    "hostUsers",
    "runtimeClassName",
    "containers/*/securityContext",
    "initContainers/*/securityContext",
    "ephemeralContainers/*/securityContext",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub api_version: Box<str>,
    pub uid: Box<str>,
    pub labels: Labels,
    /// Why it is never propagated. Its content is then not kept.
    pub barred: Option<&'static str>,
    /// A program made it and gave it an owner, so `kind: "*"` passes it over.
    pub is_derived: bool,
    pub terminating: bool,
    /// It is being deleted with `--cascade=orphan`.
    pub orphans: bool,
    pub content: Content,
    pub count: Option<Count>,
    pub references: Box<[Reference]>,
    pub mounts_claim: bool,
    /// Its wave and hook. No copy has those annotations, so they are no part of the content.
    pub position: Position,
    /// A Job's `ttlSecondsAfterFinished`.
    pub ttl: Option<Duration>,
    /// For an autoscaler: what it scales.
    pub scales: Option<Box<ScaleTarget>>,
    /// For a disruption budget: the pods that it selects.
    pub guards: Option<Box<LabelSelector>>,
    /// For a workload with a replica count: its pods' labels.
    pub pod_labels: Option<Labels>,
    pub host: HostState,
}

/// The parts of a template that no copy depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct HostState {
    pub resource_version: Box<str>,
    pub generation: i64,
    status: Option<Box<str>>,
    /// The field manager, other than muster, that writes its status: the host runs it too.
    pub status_writer: Option<Box<str>>,
    pub is_helms: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub value: u32,
    pub given: Given,
}

/// Whether the user wrote the replica count, or the host defaulted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Given {
    Yes,
    No,
    /// It is 1, and came through a client that is credited with defaults too.
    Unsure,
}

/// Where the kind keeps its replica count, if it has one.
pub fn replicas_at<'a>(kind: &GroupKind, custom: Option<&'a CustomKind>) -> Option<&'a str> {
    match kinds::kind_rules(kind).sizing {
        Sizing::Replicas | Sizing::Ordinals => Some("/spec/replicas"),
        Sizing::None | Sizing::Job | Sizing::Autoscaler | Sizing::Budget => custom?.replicas_at(),
    }
}

/// An autoscaler's content, with the minimum and maximum of another.
pub(crate) fn with_bounds_of(kind: AutoscalerKind, content: &Content, other: &Content) -> Content {
    let [written, whole] = [Content::manifest, Content::whole].map(|view| {
        let (mut manifest, other) = (view(content), view(other));
        for pointer in [kind.fields().min_at, kind.fields().max_at] {
            match other.pointer(pointer) {
                Some(bound) => put(&mut manifest, pointer, bound.clone()),
                None => drop(cut(&mut manifest, pointer)),
            }
        }
        manifest
    });
    Content::within(&written, &whole, content.replicas_at.clone())
}

impl Template {
    pub fn read(object: &Value, custom: Option<&CustomKind>) -> Self {
        let kind = GroupKind::of(text(&object["apiVersion"]), text(&object["kind"]));
        let kind_rules = kinds::kind_rules(&kind);
        let metadata = &object["metadata"];
        let replicas_at = replicas_at(&kind, custom);
        let barred = kind_rules
            .barred
            .or_else(|| controller(object).map(|_| "a controller owns it"))
            .or_else(|| {
                (kind.kind.as_ref() == "DNSEndpoint" && metadata["labels"][labels::DNS].is_string())
                    .then_some("muster itself wrote it")
            })
            .or_else(|| applier(object).map(|_| "it is itself a copy that muster made"))
            .or_else(|| {
                // No API server has checked a bundled template, and such a count must not pass for an absent one.
                let count = object.pointer(replicas_at?).filter(|count| !count.is_null())?;
                number(count).is_none().then_some("its replica count is not a whole number, without quotes")
            })
            .or_else(|| (kind_rules.generated)(object));
        let mut whole = if barred.is_some() { Value::Null } else { portable(object, kind_rules) };
        replicas_at.and_then(|pointer| cut(&mut whole, pointer));
        let manifest = written(&whole, object, kind_rules);
        let mut writers = managers(object).filter(|it| it.subresource().is_empty() && !it.is_system());
        let is_by_hand = |it: Manager| it.name().starts_with("kubectl") || it.name() == "helm";
        let mut volumes =
            kind_rules.pod_spec.and_then(|at| object.pointer(at)).into_iter().flat_map(|s| items(&s["volumes"]));
        let status_writer = managers(object).find(|m| m.subresource() == "status" && m.name() != labels::MANAGER);
        Self {
            api_version: text(&object["apiVersion"]).into(),
            uid: text(&metadata["uid"]).into(),
            labels: labels(object),
            barred,
            is_derived: !items(&metadata["ownerReferences"]).is_empty()
                && writers.all(|it| it.owns(["metadata", "ownerReferences"]) && !is_by_hand(it)),
            terminating: metadata["deletionTimestamp"].is_string(),
            orphans: metadata["deletionTimestamp"].is_string()
                && items(&metadata["finalizers"]).contains(&"orphan".into()),
            content: Content::within(&manifest, &whole, replicas_at.map(Arc::from)),
            count: replicas_at.map(|pointer| Count::read(object, pointer)),
            references: references(&kind, &manifest, custom).into(),
            position: Position::read(object),
            mounts_claim: volumes.any(|volume| volume.get("persistentVolumeClaim").is_some()),
            ttl: number(&object["spec"]["ttlSecondsAfterFinished"])
                .filter(|_| kind_rules.sizing == Sizing::Job)
                .map(|seconds| Duration::from_secs(seconds.into())),
            scales: AutoscalerKind::of(&kind).map(|kind| Box::new(ScaleTarget::read(kind, object))),
            guards: (kind_rules.sizing == Sizing::Budget)
                .then(|| LabelSelector::deserialize(&manifest["spec"]["selector"]).ok().map(Box::new))
                .flatten(),
            pod_labels: replicas_at.and(manifest.pointer("/spec/template")).map(labels),
            host: HostState {
                resource_version: text(&metadata["resourceVersion"]).into(),
                generation: metadata["generation"].as_i64().unwrap_or_default(),
                status: object.get("status").filter(|_| barred.is_none()).map(|status| status.to_string().into()),
                status_writer: status_writer.map(|manager| manager.name().into()),
                is_helms: metadata["annotations"]["meta.helm.sh/release-name"].is_string(),
            },
        }
    }

    /// A bundled template, which is first read without its kind's rule or scale subresource at hand.
    pub fn read_again(self: &Arc<Self>, custom: Option<&CustomKind>) -> Arc<Self> {
        let matters = |it: &&CustomKind| it.replicas_at().is_some() || !it.references().is_empty();
        match custom.filter(matters).filter(|_| self.count.is_none() && self.barred.is_none()) {
            Some(custom) => Arc::new(Self {
                uid: self.uid.clone(),
                terminating: self.terminating,
                position: self.position,
                ..Self::read(&self.content.manifest(), Some(custom))
            }),
            None => self.clone(),
        }
    }

    /// Changes whenever something that a copy is made from does. With the UID in it, it is no help in guessing a Secret.
    pub fn digest(&self) -> String {
        self.digests().next().unwrap_or_default()
    }

    /// That digest, and then the others under which it may be stored.
    pub fn digests(&self) -> impl Iterator<Item = String> {
        let (uid, count) = (&self.uid, self.count.map(|count| count.value));
        self.content.digests().map(move |content| format!("{:016x}", digest(&format!("{uid}/{content:x}/{count:?}"))))
    }

    pub fn has_digest(&self, stored: &str) -> bool {
        self.digests().any(|digest| digest == stored)
    }

    /// Its content, which for an autoscaler takes the other's minimum and maximum.
    pub fn content_with_bounds_of(&self, other: &Self) -> Content {
        match self.scales.as_ref().filter(|_| self.content.digest != other.content.digest) {
            Some(target) => with_bounds_of(target.by, &self.content, &other.content),
            None => self.content.clone(),
        }
    }

    /// Whether it can make others of its Placement wait until it is ready, or must wait for them.
    pub fn is_sequenced(&self, kind: &GroupKind) -> bool {
        self.barred.is_none() && (!self.position.is_default() || kinds::is_webhook_configuration(kind))
    }

    /// Whether it is a Job that runs for each revision.
    pub fn is_hook(&self, kind: &GroupKind) -> bool {
        self.position.is_hook() && kinds::kind_rules(kind).sizing == Sizing::Job
    }

    /// Whether the two would be planned alike.
    pub fn plans_like(&self, other: &Self) -> bool {
        let parts = |t: &Self| (t.barred, t.is_derived, t.terminating, t.content.digest, t.count, t.ttl, t.position);
        parts(self) == parts(other) && self.uid == other.uid && self.labels == other.labels
    }

    /// The object as the host holds it, near enough to work out its status.
    pub fn on_host(&self) -> Value {
        let mut object = self.content.whole();
        if let (Some(pointer), Some(count)) = (&self.content.replicas_at, self.count) {
            put(&mut object, pointer, count.value.into());
        }
        put(&mut object, "/metadata/generation", self.host.generation.into());
        let status = self.host.status.as_deref().and_then(|status| serde_json::from_str(status).ok());
        put(&mut object, "/status", status.unwrap_or_else(|| json!({})));
        object
    }
}

/// Without its status, the metadata that belongs to the host, and what the host allocated.
fn portable(object: &Value, rules: &KindRules) -> Value {
    let body =
        object.as_object().into_iter().flatten().filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"));
    let mut manifest = Value::Object(body.map(|(key, value)| (key.clone(), value.clone())).collect());
    for field in ["name", "namespace", "labels", "annotations"] {
        if let Some(value) = object["metadata"].get(field).filter(|value| !value.is_null()) {
            manifest["metadata"][field] = value.clone();
        }
    }
    for map in ["/metadata/labels", "/metadata/annotations"] {
        cut_keys(&mut manifest, map, is_tracking);
    }
    rules.clean(&mut manifest, object);
    // A host before Kubernetes 1.34 shows this in every pod template.
    if rules.pod_spec.is_some() && object["metadata"]["creationTimestamp"].is_string() {
        each_embedded_metadata(&mut manifest, |it| {
            it.retain(|key, value| key != "creationTimestamp" || !value.is_null())
        });
    }
    manifest
}

fn written(whole: &Value, object: &Value, rules: &KindRules) -> Value {
    let mut written = if rules.renames_fields { whole.clone() } else { authorship::written(whole, object) };
    if written != *whole {
        rules.derived.iter().for_each(|path| authorship::add_at(&mut written, whole, path));
        for pointer in rules.pod_specs(whole) {
            let Some((pod, whole)) = written.pointer_mut(&pointer).zip(whole.pointer(&pointer)) else { continue };
            CONFINEMENT.iter().for_each(|path| authorship::add_at(pod, whole, path));
        }
    }
    // Whoever applies an empty value server-side comes to own what the host then allocates.
    if let Some(pointer) = rules.address_at.filter(|it| whole.pointer(it).is_some_and(|address| address != "None")) {
        let mut owners = managers(object).filter(|it| it.owns_at(pointer)).peekable();
        if owners.peek().is_some() && owners.all(|it| it.applied()) {
            cut(&mut written, pointer);
        }
    }
    written
}

impl Count {
    fn read(object: &Value, pointer: &str) -> Self {
        let Some(value) = object.pointer(pointer).and_then(number) else { return Self { value: 1, given: Given::No } };
        let owners: Vec<_> = managers(object).filter(|manager| manager.owns_at(pointer)).collect();
        let last_applied = serde_json::from_str::<Value>(text(&object["metadata"]["annotations"][LAST_APPLIED]));
        let given = match last_applied {
            _ if value != 1 || managers(object).next().is_none() => Given::Yes,
            _ if owners.iter().any(|owner| owner.applied() || owner.subresource() == "scale") => Given::Yes,
            _ if owners.is_empty() => Given::No,
            Ok(applied) if applied.pointer(pointer).is_some() => Given::Yes,
            Ok(_) if owners.iter().all(|owner| owner.name() == CLIENT_SIDE_APPLY) => Given::No,
            _ => Given::Unsure,
        };
        Self { value, given }
    }
}

#[cfg(test)]
mod tests;
