//! The writes that bring one member's import of one Service up to date.
//!
//! The ServiceImport comes first, since it owns the rest. A Service without a selector gives it a cluster-set IP that
//! kube-proxy routes. Each exported slice becomes one imported slice, so a change costs one write in each member.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use muster_api::{Condition, Conditions, Labels, MemberName, Time, labels};
use serde_json::{Value, json};

use super::{
    merge::{ClusterSet, merge},
    objects::{Export, IMPORT_NAME, Import, Made, Service},
    offer::Offer,
    slice::{Content, SERVICE_NAME, SOURCE_CLUSTER, Slice},
};
use crate::{json::digest, output::ObjectVersion};

/// How long a member must be down for its endpoints to stop being ready elsewhere.
const STALE_AFTER: Duration = Duration::from_secs(30);
const MANAGED_BY: &str = "services.muster.dev";

/// What the member has of the Service now.
pub struct Holdings<'a> {
    pub member: &'a MemberName,
    pub name: &'a str,
    /// It has the namespace, admits it, and is not being emptied.
    pub imports: bool,
    pub import: Option<&'a Import>,
    /// What has the name [`Holdings::service_name`].
    pub service: Option<&'a Service>,
    /// The imported ones.
    pub slices: &'a [(Arc<str>, Arc<Slice>)],
    /// The version in which it serves ServiceImports.
    pub api_version: &'a str,
    /// The value of [`labels::IMPORTED_BY`] to write.
    pub mark: &'a str,
    /// Whether such a value is this host's.
    pub is_own_mark: &'a dyn Fn(&str) -> bool,
    /// Why the member refused the last write.
    pub refusal: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Export,
    Import,
    Service,
    Slice,
}

#[derive(Debug, PartialEq)]
pub enum Write {
    /// Without a version it is created. It lacks its `apiVersion` and `kind`.
    Put {
        kind: Kind,
        name: String,
        over: Option<ObjectVersion>,
        object: Value,
    },
    Status {
        kind: Kind,
        over: ObjectVersion,
        status: Value,
    },
    Delete {
        kind: Kind,
        name: String,
        over: ObjectVersion,
    },
}

#[derive(Debug, Default)]
pub struct Next {
    /// They need no order among themselves. More may be due after them.
    pub writes: Vec<Write>,
    pub wake: Option<Time>,
}

impl Holdings<'_> {
    /// Of the Service that holds the cluster-set IP.
    pub fn service_name(name: &str) -> String {
        format!("{}-clusterset-{:08x}", &name[..name.floor_char_boundary(43)], digest(name) >> 32)
    }

    fn is_ours(&self, made: &Made) -> bool {
        made.by.as_deref().is_some_and(self.is_own_mark)
    }

    fn own_slices(&self) -> impl Iterator<Item = &(Arc<str>, Arc<Slice>)> {
        self.slices.iter().filter(|(_, slice)| self.is_ours(&slice.made))
    }

    fn metadata(&self, name: &str, owner: &Import) -> Value {
        let owner = json!({"apiVersion": self.api_version, "kind": "ServiceImport", "name": self.name, "uid": owner.made.version.uid()});
        json!({"name": name, "labels": {labels::IMPORTED_BY: self.mark, IMPORT_NAME: self.name}, "ownerReferences": [owner]})
    }
}

pub fn next(offers: &[(MemberName, Offer)], here: &Holdings, now: Time) -> Next {
    let own = offers.iter().find(|(name, _)| name == here.member).map(|(_, offer)| offer);
    let export = if let Some(Offer::Made(exported)) = own { Some(exported) } else { None };
    let has_rival = export.is_some_and(|it| it.export.has_rival) || here.import.is_some_and(|it| it.has_rival);
    let import = here.import.filter(|it| here.is_ours(&it.made) && !it.has_rival);
    let sources = Vec::from_iter(here.own_slices().filter_map(|(_, slice)| slice.source.as_deref()));
    let set = merge(offers, import, &sources);
    let is_anothers = here.import.is_some() && import.is_none();
    let mut next = Next::default();
    match set.as_ref().filter(|_| here.imports && !has_rival && !is_anothers) {
        Some(set) => converge(offers, here, set, import, now, &mut next),
        None => {
            next.writes.extend(here.own_slices().map(|(name, it)| delete(Kind::Slice, name, &it.made)));
            let service = here.service.filter(|it| here.is_ours(&it.made));
            next.writes.extend(service.map(|it| delete(Kind::Service, &Holdings::service_name(here.name), &it.made)));
            next.writes
                .extend(import.filter(|_| next.writes.is_empty()).map(|it| delete(Kind::Import, here.name, &it.made)));
        }
    }
    if let Some(exported) = export.filter(|_| !has_rival) {
        let mut conditions = Statuses::of(&exported.export.conditions, exported.export.generation, now);
        let invalid = exported.shape.as_ref().err().or(exported.bad_metadata.as_ref());
        conditions.set("Valid", invalid.is_none(), invalid.map_or("Valid", |it| it.0), invalid.map_or("", |it| &it.1));
        let outsiders = "some of its addresses are outside the member's pod ranges, and are left out; see spec.podRanges of the MemberCluster";
        let trouble = exported
            .shape
            .as_ref()
            .err()
            .map(|it| &*it.1)
            .or(exported.refusal.as_deref())
            .or(exported.has_outsiders.then_some(outsiders));
        let remark =
            if is_anothers { "this member has a ServiceImport of its own, which muster leaves alone" } else { "" };
        conditions.set(
            "Ready",
            trouble.is_none(),
            if trouble.is_none() { "Exported" } else { "Failed" },
            trouble.unwrap_or(remark),
        );
        match set.as_ref().filter(|_| own.is_some_and(|it| it.taken().is_some())).map(|it| (&it.conflicts, &it.oldest))
        {
            None => conditions.all.remove("Conflict"),
            Some((Some(reasons), oldest)) if !reasons.is_empty() => {
                let message = format!("the members' exports differ; that of {oldest} is the oldest, and wins");
                conditions.set("Conflict", true, &reasons.join(","), &message);
            }
            // What cannot be read yet may be what it conflicts with.
            Some((Some(_), _)) if import.is_some() || !has_unread(offers) => {
                conditions.set("Conflict", false, "NoConflicts", "")
            }
            Some(_) => {}
        }
        next.writes.extend(export_status(&exported.export, conditions.all));
    }
    next
}

fn has_unread(offers: &[(MemberName, Offer)]) -> bool {
    offers.iter().any(|(_, offer)| matches!(offer, Offer::Unknown { .. }))
}

fn export_status(export: &Export, conditions: Conditions) -> Option<Write> {
    let status = json!({"conditions": conditions});
    (conditions != export.conditions).then(|| Write::Status {
        kind: Kind::Export,
        over: export.version.clone(),
        status,
    })
}

fn delete(kind: Kind, name: &str, made: &Made) -> Write {
    Write::Delete { kind, name: name.into(), over: made.version.clone() }
}

struct Statuses {
    all: Conditions,
    generation: i64,
    now: Time,
}

impl Statuses {
    fn of(stored: &Conditions, generation: i64, now: Time) -> Self {
        Self { all: stored.clone(), generation, now }
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        self.all.set(Condition::new(kind, holds, reason, message, self.generation, self.now));
    }
}

/// Adds the digest by which a later plan knows the object to be current, whatever the member has added or left out.
fn stamped(mut object: Value) -> (Value, String) {
    let digest = format!("{:016x}", digest(&object.to_string()));
    object["metadata"]["annotations"][labels::IMPORTED] = digest.as_str().into();
    (object, digest)
}

fn converge(
    offers: &[(MemberName, Offer)],
    here: &Holdings,
    set: &ClusterSet,
    import: Option<&Import>,
    now: Time,
    next: &mut Next,
) {
    let (name, shape) = (Holdings::service_name(here.name), &set.shape);
    let held = here.service.filter(|it| here.is_ours(&it.made));
    // A Service's first family cannot be changed.
    let service = held.filter(|it| {
        !shape.is_headless && it.shape.ip_families.first().is_some_and(|it| shape.ip_families.contains(it))
    });
    let (ips, mut spec) = (service.map_or(&[][..], |it| &it.ips), json!(shape));
    (spec["type"], spec["ips"]) = (json!(if shape.is_headless { "Headless" } else { "ClusterSetIP" }), json!(ips));
    service.inspect(|it| spec["ipFamilies"] = json!(it.shape.ip_families));
    let with = |all: &Labels, key: &str, value: &str| {
        Labels::from_iter(all.clone().into_iter().chain([(key.into(), value.into())]))
    };
    let (labels, annotations) =
        (with(&set.labels, labels::IMPORTED_BY, here.mark), with(&set.annotations, labels::OLDEST_EXPORT, &set.oldest));
    let (object, digest) =
        stamped(json!({"metadata": {"name": here.name, "labels": labels, "annotations": annotations}, "spec": spec}));
    let is_current = |it: &&Import| {
        *it.made.digest == digest
            && it.ips == ips
            && (&it.shape.ports, it.shape.is_headless) == (&shape.ports, shape.is_headless)
    };
    let is_current = import.filter(is_current).is_some();
    if !is_current {
        next.writes.push(Write::Put {
            kind: Kind::Import,
            name: here.name.into(),
            over: import.map(|it| it.made.version.clone()),
            object,
        });
    }
    // The endpoints follow even where the member refuses a change of the import.
    let Some(import) = import.filter(|_| is_current || here.refusal.is_some()) else { return };

    let is_taken = !shape.is_headless && here.service.is_some() && held.is_none();
    if let Some(unfit) = held.filter(|_| service.is_none()) {
        next.writes.push(delete(Kind::Service, &name, &unfit.made));
    } else if !shape.is_headless && !is_taken {
        next.writes.extend(holder(here, set, import, service));
    }
    slices(offers, here, import, if shape.is_headless || is_taken { "" } else { &name }, now, next);

    let trouble =
        if is_taken { Some(format!("the Service {name} is not muster's")) } else { here.refusal.map(Into::into) };
    let mut conditions = Statuses::of(&import.conditions, 0, now);
    match &trouble {
        Some(why) if why.contains("ipFamilies") => conditions.set("Ready", false, "IPFamilyNotSupported", why),
        Some(why) => conditions.set("Ready", false, "Pending", why),
        None if next.writes.is_empty() => conditions.set("Ready", true, "Ready", ""),
        None => {}
    }
    // The CRD of the older version has no place for conditions.
    let keeps_conditions = !here.api_version.ends_with("alpha1");
    if import.clusters != set.clusters || (keeps_conditions && conditions.all != import.conditions) {
        let clusters = Value::from_iter(set.clusters.iter().map(|name| json!({"cluster": name})));
        let status = json!({"clusters": clusters, "conditions": conditions.all});
        next.writes.push(Write::Status { kind: Kind::Import, over: import.made.version.clone(), status });
    }
}

/// The write of the Service that holds the cluster-set IP, if one is due.
fn holder(here: &Holdings, set: &ClusterSet, import: &Import, service: Option<&Service>) -> Option<Write> {
    let (name, mut spec) = (Holdings::service_name(here.name), json!(set.shape));
    let is_dual = set.shape.ip_families.len() > 1;
    spec["ipFamilyPolicy"] = json!(if is_dual { "PreferDualStack" } else { "SingleStack" });
    spec["ipFamilies"] = json!(if is_dual { &[] } else { &set.shape.ip_families[..] });
    let (object, digest) = stamped(json!({"metadata": here.metadata(&name, import), "spec": spec}));
    let is_current = service.is_some_and(|it| {
        *it.made.digest == digest
            && it.shape.ports == set.shape.ports
            && !it.has_selector
            && *it.made.owner == import.made.version.uid()
    });
    (!is_current).then(|| Write::Put {
        kind: Kind::Service,
        name,
        over: service.map(|it| it.made.version.clone()),
        object,
    })
}

fn slices(
    offers: &[(MemberName, Offer)],
    here: &Holdings,
    import: &Import,
    routed_as: &str,
    now: Time,
    next: &mut Next,
) {
    let mut wanted = BTreeMap::<String, (&MemberName, Content)>::new();
    let mut lost = Vec::new();
    for (member, offer) in offers {
        if let Offer::Unknown { down_since } = offer {
            let kept = Vec::from_iter(here.own_slices().filter(|(_, it)| it.source.as_deref() == Some(member)));
            match down_since.map(|since| since.after(STALE_AFTER)).filter(|_| !kept.is_empty()) {
                Some(due) if due <= now => lost.push(member),
                due => next.wake = next.wake.into_iter().chain(due).min(),
            }
            wanted.extend(kept.into_iter().map(|(name, it)| (name.to_string(), (member, it.content.clone()))));
        }
        for (name, content) in offer.taken().into_iter().flat_map(|(it, _)| &it.slices) {
            let mut content = content.clone();
            // A node of another member may have the name of one here.
            content.endpoints.iter_mut().filter(|_| member != here.member).for_each(|it| it.node = None);
            let unique = digest(&format!("{member}/{name}/{}", content.is_ipv6));
            wanted.insert(format!("{}-{member}-{unique:016x}", here.name), (member, content));
        }
    }
    let has_others = wanted.values().any(|(member, it)| !lost.contains(member) && !it.is_stale && it.was_ready());
    let mut stored = BTreeMap::from_iter(here.own_slices().map(|(name, slice)| (&**name, slice)));
    let owner = import.made.version.uid();
    for (name, (member, content)) in wanted {
        let content = if lost.contains(&member) { content.with_staleness(has_others) } else { content };
        let old = stored.remove(&*name);
        if old.is_none_or(|it| it.content != content || *it.routed_as != *routed_as || *it.made.owner != owner) {
            let mut metadata = here.metadata(&name, import);
            let own = &mut metadata["labels"];
            (own[SOURCE_CLUSTER], own["endpointslice.kubernetes.io/managed-by"]) = (json!(member), json!(MANAGED_BY));
            if !routed_as.is_empty() {
                own[SERVICE_NAME] = routed_as.into();
            }
            if content.is_stale {
                metadata["annotations"] = json!({labels::STALE: "true"});
            }
            let (over, object) = (old.map(|it| it.made.version.clone()), content.manifest(metadata));
            next.writes.push(Write::Put { kind: Kind::Slice, name, over, object });
        }
    }
    // An endpoint that moves from one slice to another is never in neither, unless the member refuses the new one.
    if here.refusal.is_some() || !next.writes.iter().any(|it| matches!(it, Write::Put { kind: Kind::Slice, .. })) {
        next.writes.extend(stored.into_iter().map(|(name, it)| delete(Kind::Slice, name, &it.made)));
    }
}
