//! The result, and the manifests that both systems lead to.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{GROUP, GroupKind, ObjectKey};
use muster_plan::{
    bundle::is_built_in_namespaced,
    json::{cut, cut_keys, kind_of, put, text},
    template::{Given, Template, replicas_at},
    tracking::is_predecessors,
};
use serde_json::{Value, json};

use crate::source::{Faults, Source, definitions};

/// Marks the Placements that wait only for the takeover.
const IMPORTED_FROM: &str = "import.muster.dev/from";
/// Of a Placement's or an Override's `resources`, `exclude` and `rules`.
pub const LONGEST_LIST: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub object: String,
    pub field: String,
    pub advice: String,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let field = if self.field.is_empty() { String::new() } else { format!(", {}", self.field) };
        write!(f, "{}{field}: {}", self.object, self.advice)
    }
}

#[derive(Debug)]
pub struct Printed {
    pub manifest: Value,
    /// It is a Secret, or holds values for one.
    pub is_secret: bool,
}

#[derive(Debug, Default)]
pub struct Translation {
    system: &'static str,
    namespace: Option<String>,
    /// In an order in which they can be applied.
    printed: BTreeMap<(u8, String, ObjectKey), Printed>,
    /// By member, a Secret with the old system's credentials for it, and with no namespace yet.
    pub credentials: BTreeMap<String, Value>,
    pub untranslated: BTreeSet<Finding>,
    /// What is translated for today's objects and members, and would have followed later ones.
    pub notes: BTreeSet<Finding>,
    /// The templates that are left out because something that decides their copies is untranslated.
    pub held_back: BTreeSet<ObjectKey>,
}

impl Translation {
    pub(crate) fn new(system: &'static str, namespace: Option<&str>) -> Self {
        Self { system, namespace: namespace.map(Into::into), ..Self::default() }
    }

    pub fn printed(&self) -> impl Iterator<Item = &Printed> {
        self.printed.values()
    }

    /// Whether the object is in the namespace that was asked for.
    pub fn covers(&self, key: &ObjectKey) -> bool {
        self.namespace.as_deref().is_none_or(|namespace| key.home() == Some(namespace))
    }

    pub(crate) fn refuse(&mut self, key: &ObjectKey, Faults(faults): Faults) {
        self.untranslated.extend(faults.into_iter().map(|(field, advice)| Finding {
            object: key.to_string(),
            field,
            advice,
        }));
    }

    pub(crate) fn refuse_field(&mut self, key: &ObjectKey, field: &str, advice: &str) {
        self.refuse(key, Faults(vec![(field.into(), advice.into())]));
    }

    pub(crate) fn note(&mut self, key: &ObjectKey, field: &str, advice: &str) {
        self.notes.insert(Finding { object: key.to_string(), field: field.into(), advice: advice.into() });
    }

    pub(crate) fn add(&mut self, manifest: Value, is_secret: bool) {
        let (kind, metadata) = (kind_of(&manifest), &manifest["metadata"]);
        // Nothing is placed before its Overrides are there, even if it is not suspended.
        let rank = match (&*kind.group, &*kind.kind) {
            (GROUP, "MemberCluster") => 0,
            ("", "Namespace") => 1,
            _ if kind == definitions() => 2,
            (GROUP, "Override" | "ClusterOverride") => 4,
            (GROUP, _) => 5,
            _ => 3,
        };
        let key = ObjectKey::new(kind, text(&metadata["namespace"]), text(&metadata["name"]));
        let is_secret = is_secret || key.kind.is("", "Secret");
        if self
            .printed
            .insert((rank, key.namespace.to_string(), key.clone()), Printed { manifest, is_secret })
            .is_some()
        {
            self.refuse_field(
                &key,
                "metadata.name",
                "two objects translate to this name, and one is left out; rename the policy that has it",
            );
        }
    }

    /// An Override or a Placement, of the cluster-scoped kind if there is no namespace.
    pub(crate) fn policy(kind: &str, namespace: &str, name: &str, mut spec: Value) -> Value {
        cut_keys(&mut spec, "", |_, value| value.is_null() || *value == json!([]));
        let (kind, metadata) = match namespace {
            "" => (format!("Cluster{kind}"), json!({"name": name})),
            _ => (kind.into(), json!({"name": name, "namespace": namespace})),
        };
        json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// One that was suspended before gets no label, so that resuming by the label leaves it so.
    pub(crate) fn add_placement(&mut self, namespace: &str, name: &str, mut spec: Value, was_suspended: bool) {
        (spec["suspend"], spec["conflict"]) = (true.into(), "Adopt".into());
        let mut placement = Self::policy("Placement", namespace, name, spec);
        if !was_suspended {
            placement["metadata"]["labels"] = json!({IMPORTED_FROM: self.system});
        }
        self.add(placement, false);
    }

    /// A host can store a template only if it has its namespace, and its kind's CRD.
    pub(crate) fn add_definitions(&mut self, source: &Source) {
        let keys = Vec::from_iter(self.printed.keys().map(|(_, _, key)| key.clone()));
        let listed = |kind: GroupKind, name: &str| keys.iter().any(|it| it.kind == kind && *it.name == *name);
        for namespace in BTreeSet::from_iter(keys.iter().map(|it| &*it.namespace)) {
            if !["", "default"].contains(&namespace) && !listed(GroupKind::new("", "Namespace"), namespace) {
                self.add(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}), false);
            }
        }
        let is_custom =
            |kind: &&GroupKind| &*kind.group != GROUP && is_built_in_namespaced(&kind.group, &kind.kind).is_none();
        for kind in BTreeSet::from_iter(keys.iter().map(|it| &it.kind).filter(is_custom)) {
            let defines =
                |crd: &Value| crd["spec"]["group"] == *kind.group && crd["spec"]["names"]["kind"] == *kind.kind;
            match source.all().find(|(key, crd)| key.kind == definitions() && defines(crd)) {
                Some((_, crd)) => self.add(Tidied::of(crd).written, false),
                None => self.note(
                    &ObjectKey::new(definitions(), "", &kind.to_string()),
                    "",
                    "it was not read; install it in muster's host first",
                ),
            }
        }
    }
}

/// A stored object without what its API server and the old system added.
pub struct Tidied {
    pub written: Value,
    /// With the defaults.
    pub whole: Value,
}

impl Tidied {
    pub fn of(object: &Value) -> Self {
        let (template, at) = (Template::read(object, None), replicas_at(&kind_of(object), None));
        let [written, whole] = [template.content.manifest(), template.content.whole()].map(|mut manifest| {
            if let Some((at, count)) = at.zip(template.count.filter(|it| it.given != Given::No)) {
                put(&mut manifest, at, count.value.into());
            }
            for map in ["/metadata/labels", "/metadata/annotations"] {
                cut_keys(&mut manifest, map, |key, _| is_predecessors(key) || key == "kubernetes.io/metadata.name");
            }
            if manifest["kind"] == "Namespace" {
                cut(&mut manifest, "/spec");
            }
            manifest
        });
        Self { written, whole }
    }
}

/// What selects exactly this object, in a policy of its namespace or else in a cluster-scoped one.
pub fn selector(api_version: &Value, key: &ObjectKey, is_cluster_wide: bool) -> Value {
    let mut selector = json!({"apiVersion": api_version, "kind": key.kind.kind, "name": key.name});
    if is_cluster_wide && !key.namespace.is_empty() {
        selector["namespace"] = json!(key.namespace);
    }
    selector
}

/// For a Placement or an Override of this object alone.
pub fn own_name(key: &ObjectKey) -> String {
    let name = format!("{}-{}", key.kind.kind.to_lowercase(), key.name);
    let is_plain =
        is_built_in_namespaced(&key.kind.group, &key.kind.kind).is_some() && muster_plan::names::is_host(&name);
    if is_plain { name } else { key.propagation_name() }
}

/// The same value in an Override, where `${cluster.` would begin a variable.
pub fn literal(value: &Value) -> Value {
    const OPENING: &str = "{cluster.";
    match value {
        Value::String(text) => {
            let double = |part: &str| match part.strip_suffix(OPENING) {
                Some(before) => format!("{before}{}{OPENING}", &before[before.trim_end_matches('$').len()..]),
                None => part.to_owned(),
            };
            text.split_inclusive(OPENING).map(double).collect::<String>().into()
        }
        Value::Array(list) => list.iter().map(literal).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.as_str(), literal(value))).collect(),
        other => other.clone(),
    }
}

/// One operation of an Override's `jsonPatch`.
pub fn step(op: &str, path: &str, value: &Value) -> Value {
    match op {
        "remove" => json!({"op": op, "path": path}),
        _ => json!({"op": op, "path": path, "value": literal(value)}),
    }
}
