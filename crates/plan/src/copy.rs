//! What is kept in memory of an object in a member.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, PoisonError},
};

use muster_api::{GroupKind, Interner, Time, labels};
use serde_json::{Value, json};

use crate::{
    authorship::add_owned,
    autoscaler::AutoscalerKind,
    content::{Content, Desired, Running, Stamp},
    fields::{Manager, Owned, OwnedPool, applier, managers, rival_fields},
    health::{Health, Vitals, is_built_in, judge},
    identity::{HostId, Provenance},
    json::{controller, cut, digest, items, number, put, text},
    kinds::kind_rules,
    marks::mark,
    object_version::ObjectVersion,
    rules::CustomKind,
    template::replicas_at,
};

/// What any object in a member tells, whoever's it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Live {
    pub terminating: bool,
    pub vitals: Vitals,
    /// A StatefulSet's first ordinal.
    pub ordinal: u32,
    /// When it was created, if it is of a custom kind and has no status. Or when it was changed, if its status is older
    /// and cannot say so.
    pub unreported_since: Option<Time>,
    /// An autoscaler's minimum, or the number that is a disruption budget's `minAvailable`.
    pub floor: u32,
    /// An autoscaler's maximum.
    pub ceiling: u32,
    /// A Job's completions.
    pub completions: u32,
    /// The StorageClass of a claim that is not bound, and that no pod has asked for.
    pub unused_class: Option<Box<str>>,
    /// The values of the fields that its kind's rule leaves to the member, where an apply must repeat them, as JSON.
    pub left: Option<Box<str>>,
}

/// An object to which muster itself applied this federation's label. Under the default one, `host` tells whose it is.
/// It derefs to its summary.
#[derive(Clone, Debug, PartialEq)]
pub struct ManagedCopy {
    pub version: ObjectVersion,
    summary: Arc<CopySummary>,
}

/// All that is kept of a copy but its UID and version. Those of one template's healthy copies are mostly one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CopySummary {
    pub live: Live,
    pub stamp: Option<Stamp>,
    propagation: u64,
    template: Option<u64>,
    pub host: HostId,
    pub adopted: bool,
    /// Someone in the member has told muster to leave it alone.
    pub paused: bool,
    /// The Overrides that it was written with, as its annotation lists them.
    pub overrides: Option<Box<str>>,
    /// A ServiceAccount's pull secrets.
    pub pull_secrets: Box<[Box<str>]>,
    /// For a webhook configuration: each webhook's `namespaceSelector` by its name, as JSON.
    pub namespace_selectors: Option<Box<str>>,
    pub owned: Owned,
    /// The fields outside its metadata that someone other than muster and Kubernetes owns, as JSON.
    pub rival_fields: Option<Box<str>>,
    pub owns_replicas: bool,
    /// The last field manager other than muster and Kubernetes to have written to it.
    pub rival: Option<Box<str>>,
}

/// An object with a template's name that is not ours.
#[derive(Clone, Debug, PartialEq)]
pub struct Foreign {
    pub version: ObjectVersion,
    pub live: Live,
    pub claim: Ownership,
    /// The host of the default federation that may take it over without being told to.
    pub created_by: Option<HostId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// It can be adopted. These field managers wrote it.
    Open(String),
    /// It cannot be adopted, because of this.
    Taken(String),
    /// It is a copy of another host of the default federation.
    OtherHost(HostId),
    /// A namespace that muster made to put copies in, or what it left only because deleting it is dangerous. A template
    /// takes it over without being told to.
    Reserved,
}

/// Reads the objects of one kind.
pub struct CopyReader {
    kind: GroupKind,
    federation: String,
    custom: Option<CustomKind>,
    pool: OwnedPool,
    summaries: Mutex<Interner<CopySummary>>,
}

/// Whether muster labelled the object for this federation. The label alone is no proof: controllers copy labels.
pub fn is_ours(object: &Value, federation: &str) -> bool {
    object["metadata"]["labels"][labels::FEDERATION] == federation && applier(object).is_some()
}

/// The same as [`ManagedCopy::provenance`].
pub fn provenance(object: &Value, propagation: Option<&str>) -> Provenance {
    let named = mark(object, labels::PROPAGATION).unwrap_or_default();
    Provenance { host: HostId::of(object), under_propagation: propagation == Some(named), stripped: named.is_empty() }
}

impl CopyReader {
    pub fn new(kind: GroupKind, federation: &str, custom: Option<CustomKind>) -> Self {
        Self {
            kind,
            federation: federation.to_owned(),
            custom,
            pool: OwnedPool::default(),
            summaries: Mutex::default(),
        }
    }

    pub fn replicas_at(&self) -> Option<&str> {
        replicas_at(&self.kind, self.custom.as_ref())
    }

    pub fn ours(&self, object: &Value) -> Option<ManagedCopy> {
        let applier = applier(object).filter(|_| is_ours(object, &self.federation))?;
        let annotations = &object["metadata"]["annotations"];
        let others = managers(object).filter(|m| m.name() != labels::MANAGER && m.subresource() != "status");
        let summary = CopySummary {
            live: self.live(object, true),
            stamp: mark(object, labels::APPLIED).and_then(Stamp::parse),
            propagation: digest(mark(object, labels::PROPAGATION).unwrap_or_default()),
            template: mark(object, labels::TEMPLATE).map(digest),
            host: HostId::of(object),
            adopted: mark(object, labels::ADOPTED).is_some(),
            paused: text(&annotations[labels::PAUSED]).eq_ignore_ascii_case("true"),
            overrides: annotations[labels::OVERRIDES].as_str().map(Into::into),
            pull_secrets: items(&object["imagePullSecrets"]).iter().map(|it| text(&it["name"]).into()).collect(),
            namespace_selectors: (&*self.kind.group == "admissionregistration.k8s.io")
                .then(|| namespace_selectors(object))
                .flatten(),
            owned: self.pool.read(object, applier),
            rival_fields: rival_fields(object),
            owns_replicas: self.replicas_at().is_some_and(|pointer| applier.owns_at(pointer)),
            rival: others.max_by_key(|m| (!m.is_system(), text(&m.0["time"]))).map(|manager| manager.name().into()),
        };
        let mut copy = ManagedCopy { version: ObjectVersion::of(object), summary: summary.into() };
        self.share(&mut copy);
        Some(copy)
    }

    /// Has the copy hold the same summary as those that are alike.
    pub fn share(&self, copy: &mut ManagedCopy) {
        self.summaries.lock().unwrap_or_else(PoisonError::into_inner).share(&mut copy.summary);
    }

    /// The fields of a copy that muster has applied, and that nobody has changed since.
    pub fn running(&self, object: &Value) -> Running {
        let applier = applier(object).filter(|it| it.0["apiVersion"] == object["apiVersion"]);
        let Some((applier, Some(stamp))) = applier.zip(self.ours(object).map(|copy| copy.stamp)) else {
            return Running::Unreadable;
        };
        let mut manifest = json!({});
        for identity in ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"] {
            object.pointer(identity).inspect(|value| put(&mut manifest, identity, (*value).clone()));
        }
        add_owned(&mut manifest, object, applier.fields());
        let replicas = self.replicas_at().and_then(|pointer| number(&cut(&mut manifest, pointer)?));
        let content = Content::new(&manifest, self.replicas_at().map(Into::into));
        let api_version = Some(text(&object["apiVersion"]).into());
        // The content has the marks.
        Running::Known(
            Desired { content, replicas, stamp, adopted: false, host: None, template: None, api_version }.into(),
        )
    }

    /// For an object that [`Self::ours`] refused.
    pub fn foreign(&self, object: &Value) -> Foreign {
        let metadata = &object["metadata"];
        let created_for =
            metadata["annotations"][labels::CREATED_FOR].as_str().filter(|_| self.kind.is("", "Namespace"));
        // A CRD that another tool has installed since is that tool's.
        let is_left = || kind_rules(&self.kind).returns && !managers(object).any(|it| it.owns(["spec", "versions"]));
        let created_for = created_for.or(metadata["annotations"][labels::LEFT_BY].as_str().filter(|_| is_left()));
        let is_default = self.federation == labels::DEFAULT_FEDERATION;
        let claim = if let Some(owner) = controller(object) {
            Ownership::Taken(format!("it belongs to {owner}"))
        } else if applier(object).is_some() {
            Ownership::Taken(format!("it is a copy of federation {}", metadata["labels"][labels::FEDERATION]))
        } else if !is_default && created_for == Some(&self.federation) {
            Ownership::Reserved
        } else {
            let writers = managers(object).filter(|m| m.subresource().is_empty() && !m.is_system());
            Ownership::Open(writers.map(Manager::name).take(3).collect::<Vec<_>>().join(", "))
        };
        let created_by = match created_for.filter(|_| is_default && matches!(claim, Ownership::Open(_))) {
            Some(labels::DEFAULT_FEDERATION) => Some(HostId::UNMARKED),
            id => id.and_then(|id| id.parse().ok()),
        };
        Foreign { version: ObjectVersion::of(object), live: self.live(object, false), claim, created_by }
    }

    /// An apply that omits a field removes it, unless someone else owns it. Adoption takes over the others' fields.
    fn left_in(&self, object: &Value, is_copy: bool) -> Option<Box<str>> {
        let pointers = self.custom.as_ref().map(CustomKind::leave).filter(|it| !it.is_empty())?;
        let is_anothers = |pointer: &str| {
            let owns = |it: Manager| it.owns_at(pointer);
            is_copy && managers(object).any(|it| !it.is_ours() && owns(it)) && !applier(object).is_some_and(owns)
        };
        let values =
            pointers.iter().filter(|it| !is_anothers(it)).filter_map(|it| Some((it, object.pointer(it)?.clone())));
        Some(Value::from_iter(values).to_string().into())
    }

    /// The time of muster's last change, if a rule would judge it by an earlier status that names no generation.
    fn unanswered_change<'a>(&self, object: &'a Value) -> Option<&'a str> {
        self.custom.as_ref()?.rule.as_ref()?.spec.health.as_ref()?;
        let mut holders = [&object["status"]].into_iter().chain(items(&object["status"]["conditions"]));
        let is_blind = object["metadata"]["generation"] != 1 && holders.all(|it| it["observedGeneration"].is_null());
        let changed = applier(object).filter(|_| is_blind)?.0["time"].as_str()?;
        managers(object).all(|it| it.subresource() != "status" || text(&it.0["time"]) <= changed).then_some(changed)
    }

    /// Whether applying `manifest` would leave the member's own fields in `live` as they are.
    pub fn spares(&self, manifest: &Value, live: &Live) -> bool {
        self.left_in(manifest, false) == live.left
    }

    fn live(&self, object: &Value, is_copy: bool) -> Live {
        let metadata = &object["metadata"];
        let is_unreported =
            object["status"].as_object().is_none_or(|it| it.is_empty()) && !is_built_in(&self.kind.group);
        let created = metadata["creationTimestamp"].as_str().filter(|_| is_unreported);
        let is_unused_claim = || {
            self.kind.is("", "PersistentVolumeClaim")
                && object["status"]["phase"] == "Pending"
                && text(&object["spec"]["volumeName"]).is_empty()
                && metadata["annotations"]["volume.kubernetes.io/selected-node"].is_null()
                && metadata["deletionTimestamp"].is_null()
        };
        let bounds = AutoscalerKind::of(&self.kind).map(|kind| kind.bounds(object));
        Live {
            left: self.left_in(object, is_copy),
            unreported_since: created
                .or_else(|| self.unanswered_change(object))
                .and_then(|created| created.parse().ok())
                .map(Time),
            floor: bounds.map(|it| it.min).or(number(&object["spec"]["minAvailable"])).unwrap_or(1),

            terminating: metadata["deletionTimestamp"].is_string(),
            vitals: judge(&self.kind.group, &self.kind.kind, object, self.custom.as_ref()),
            ordinal: number(&object["spec"]["ordinals"]["start"]).unwrap_or(0),
            ceiling: bounds.map_or(0, |it| it.max),
            completions: number(&object["spec"]["completions"]).unwrap_or(0),
            unused_class: object["spec"]["storageClassName"].as_str().filter(|_| is_unused_claim()).map(Into::into),
        }
    }
}

fn namespace_selectors(configuration: &Value) -> Option<Box<str>> {
    let webhooks = configuration["webhooks"].as_array()?.iter();
    Some(Value::from_iter(webhooks.map(|it| (text(&it["name"]), it["namespaceSelector"].clone()))).to_string().into())
}

impl Deref for ManagedCopy {
    type Target = CopySummary;

    fn deref(&self) -> &CopySummary {
        &self.summary
    }
}

impl DerefMut for ManagedCopy {
    fn deref_mut(&mut self) -> &mut CopySummary {
        Arc::make_mut(&mut self.summary)
    }
}

impl ManagedCopy {
    /// Whether it is known to have been written from another template than the one with this UID.
    pub fn predates(&self, template: &str) -> bool {
        self.template.is_some_and(|written| written != digest(template))
    }

    /// The same claim, once its class is known to bind only when a pod needs it. Nothing is then in progress.
    pub fn awaiting_consumer(&self) -> Self {
        let mut claim = self.clone();
        let vitals = &mut claim.live.vitals;
        (vitals.health, vitals.message) = (Health::Ready, "it is bound when a pod first uses it".into());
        claim
    }

    /// `propagation` is the UID of this host's Propagation of that name.
    pub fn provenance(&self, propagation: Option<&str>) -> Provenance {
        let under_propagation = propagation.is_some_and(|uid| self.written_under(uid));
        Provenance { host: self.host, under_propagation, stripped: self.written_under("") }
    }

    /// Whether it was last written under the Propagation with this UID. A restored Propagation has a new one.
    pub fn written_under(&self, propagation: &str) -> bool {
        self.propagation == digest(propagation)
    }
}
