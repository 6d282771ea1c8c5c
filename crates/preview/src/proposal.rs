//! The objects in the files: what each is, what the host would make of it, and where it goes in the state.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use muster_api::{GROUP, GroupKind, ObjectKey, Presence};
use muster_client::{
    Client,
    discovery::{Discovery, Served},
    resource::ApiResource,
};
use muster_index::{kind_of, validation::can_propagate};
use muster_plan::{
    bundle::is_built_in_namespaced,
    content::Content,
    input::Namespace,
    json::{cut, put, text},
    template::Template,
};
use serde_json::Value;

use crate::{
    admit::{admit, body},
    built_in::{assumed, defined_by},
    error::PreviewError,
    state::PreviewState,
    warning::{Reason, Warning},
};

const AT_ONCE: usize = 16;
const FAULTS_SHOWN: usize = 20;

/// One manifest, with its `apiVersion`, `kind` and name.
pub struct Proposed {
    /// Its file and document, for messages.
    pub place: String,
    pub object: Value,
}

pub struct Proposal {
    /// What the host would serve.
    pub discovery: Discovery,
    pub items: BTreeMap<ObjectKey, Item>,
    pub warnings: Vec<Warning>,
    /// The kinds that the host does not serve yet.
    new_kinds: BTreeSet<GroupKind>,
}

pub struct Item {
    place: String,
    resource: ApiResource,
    object: Value,
    /// The host's own object is the better one to plan from.
    skipped: bool,
    /// Why it is never propagated, once the object is forgotten.
    barred: Option<&'static str>,
}

fn manifest_kind(object: &Value) -> GroupKind {
    GroupKind::of(text(&object["apiVersion"]), text(&object["kind"]))
}

pub fn is_definition(kind: &GroupKind) -> bool {
    *kind == kind_of(&ApiResource::definitions())
}

fn refuse(faults: Vec<String>) -> Result<(), PreviewError> {
    let more = (faults.len() > FAULTS_SHOWN).then(|| format!("and {} more", faults.len() - FAULTS_SHOWN));
    let shown: Vec<_> = faults.into_iter().take(FAULTS_SHOWN).chain(more).collect();
    if shown.is_empty() { Ok(()) } else { Err(PreviewError::Refused(shown.join("\n"))) }
}

impl Proposal {
    /// `namespace` is for manifests that name none. `offline`, a custom kind without a CRD is taken on trust.
    pub fn read(
        manifests: Vec<Proposed>,
        served: &Discovery,
        namespace: &str,
        offline: bool,
    ) -> Result<Self, PreviewError> {
        let crds = manifests.iter().filter(|it| is_definition(&manifest_kind(&it.object)));
        let defined: Vec<_> = crds.flat_map(|it| defined_by(&it.object)).collect();
        let is_new = |it: &&ApiResource| served.preferred(&it.group, &it.kind) == Served::No;
        let new_kinds = defined.iter().filter(is_new).map(kind_of).collect();
        let discovery = defined.into_iter().fold(served.clone(), Discovery::with);
        let mut proposal = Self { discovery, items: BTreeMap::new(), warnings: Vec::new(), new_kinds };
        let faults = manifests.into_iter().filter_map(|it| proposal.add(it, namespace, offline).err()).collect();
        refuse(faults).map(|()| proposal)
    }

    fn add(&mut self, Proposed { place, object }: Proposed, namespace: &str, offline: bool) -> Result<(), String> {
        let (kind, api_version) = (manifest_kind(&object), text(&object["apiVersion"]));
        let given = text(&object["metadata"]["namespace"]);
        let is_custom = is_built_in_namespaced(&kind.group, &kind.kind).is_none() && &*kind.group != GROUP;
        let resource = match self.discovery.exact(api_version, &kind.kind) {
            Served::Yes(resource) => (*resource).clone(),
            Served::Unknown(why) => return Err(format!("{place}: {why}")),
            Served::No if offline && is_custom && kind.group.contains('.') => {
                let resource = assumed(api_version, &kind.kind, !given.is_empty() || !kind.kind.starts_with("Cluster"));
                let scope = if resource.namespaced { "namespaced" } else { "cluster-scoped" };
                self.warnings.push(
                    Reason::Unchecked.says(format!("the files have no CRD for {kind}, so it is taken to be {scope}")),
                );
                self.discovery = std::mem::take(&mut self.discovery).with(resource.clone());
                resource
            }
            Served::No => {
                let hint = match self.discovery.suggest(&kind.kind) {
                    Some(near) => format!("did you mean {} in {}?", near.kind, near.api_version()),
                    None => "check its spelling, or add its CRD to the files".to_owned(),
                };
                return Err(format!("{place}: there is no kind {} in {api_version}; {hint}", kind.kind));
            }
        };
        if kind.is(GROUP, "Propagation") || kind.is(GROUP, "PlacementRollout") {
            let words = format!("{place}: muster itself writes each {}, so this one is left out", kind.kind);
            self.warnings.push(Reason::Unchecked.says(words));
            return Ok(());
        }
        let namespace = match given {
            _ if !resource.namespaced => "",
            "" => namespace,
            given => given,
        };
        let key = ObjectKey::new(kind, namespace, text(&object["metadata"]["name"]));
        let mut object = body(&object);
        match namespace {
            "" => drop(cut(&mut object, "/metadata/namespace")),
            namespace => put(&mut object, "/metadata/namespace", namespace.into()),
        }
        let item = Item { place: place.clone(), resource, object, skipped: false, barred: None };
        let earlier = self.items.insert(key.clone(), item);
        let replaces = earlier.map(|it| format!("{place}: {key} replaces the one in {}", it.place));
        self.warnings.extend(replaces.map(|words| Reason::Duplicate.says(words)));
        Ok(())
    }

    fn definitions(&self) -> Vec<&Value> {
        self.items.iter().filter(|(key, _)| is_definition(&key.kind)).map(|(_, item)| &item.object).collect()
    }

    /// For when they are in the state, which holds them in far less memory.
    pub fn forget_objects(&mut self) {
        self.items.values_mut().for_each(|item| item.barred = Template::read(&item.object.take(), None).barred);
    }

    /// A template's version, and why it is never propagated.
    pub fn describe(&self, key: &ObjectKey) -> Option<(String, Option<&'static str>)> {
        self.items.get(key).map(|item| (item.resource.api_version(), item.barred))
    }

    /// Replaces each manifest with what the host would store.
    pub async fn admit(&mut self, host: &Client) -> Result<(), PreviewError> {
        let redefined: BTreeSet<_> =
            self.definitions().into_iter().flat_map(defined_by).map(|it| kind_of(&it)).collect();
        let asked = self.items.iter_mut().filter(|(key, _)| !self.new_kinds.contains(&key.kind));
        let answers =
            stream::iter(asked).map(async |(key, item)| (key, admit(host, &item.resource, &item.object).await, item));
        let mut faults = Vec::new();
        for (key, answer, item) in answers.buffered(AT_ONCE).collect::<Vec<_>>().await {
            let place = &item.place;
            match answer {
                Ok(admitted) => {
                    let preferred = self.discovery.preferred(&key.kind.group, &key.kind.kind);
                    if let Served::Yes(preferred) = preferred
                        && preferred.version != item.resource.version
                    {
                        item.skipped = admitted.unchanged;
                        let warning = format!("{place}: its copies are written as {}", preferred.api_version());
                        self.warnings.extend((!item.skipped).then(|| Reason::Unchecked.says(warning)));
                    }
                    item.object = admitted.object;
                }
                Err(error) => {
                    let words = Content::new(&item.object, None).redact(&error.to_string());
                    match error.code() {
                        // A server-side apply answers 500 for a field that the schema lacks.
                        Some(400 | 404 | 422 | 500) if redefined.contains(&key.kind) => {
                            let why = "taken as written, since the host's present CRD refuses it";
                            self.warnings.push(Reason::Unchecked.says(format!("{place}: {why}: {words}")));
                        }
                        Some(403) => faults.push(format!(
                            "{place}: the host forbids a dry run of {key}: {words}; --offline needs no rights"
                        )),
                        Some(_) => faults.push(format!("{place}: the host refuses {key}: {words}")),
                        None => return Err(PreviewError::Host { act: format!("try {key}"), error }),
                    }
                }
            }
        }
        refuse(faults)
    }

    /// Puts each object in the state, as if it had been applied to the host.
    pub async fn insert_into(&mut self, state: &mut PreviewState) -> Result<(), PreviewError> {
        for (key, item) in self.items.iter_mut().filter(|(_, item)| !item.skipped) {
            let metadata = &mut item.object["metadata"];
            if metadata["uid"].is_null() {
                (metadata["uid"], metadata["generation"]) = ("proposed".into(), 1.into());
            }
            if key.kind.is("", "Namespace") {
                put(&mut item.object, "/metadata/labels/kubernetes.io~1metadata.name", (*key.name).into());
            }
        }
        // muster's own kinds go first, since they say how the others are read.
        let (own, others): (Vec<_>, Vec<_>) =
            self.items.iter().filter(|(_, item)| !item.skipped).partition(|(key, _)| &*key.kind.group == GROUP);
        own.into_iter().for_each(|(key, item)| state.memory.insert(key, &item.object));
        for crd in self.definitions() {
            let is_new = defined_by(crd).iter().any(|resource| self.new_kinds.contains(&kind_of(resource)));
            state.memory.insert_crd(crd, is_new);
        }
        let templates = self.items.iter().filter(|(_, item)| !item.skipped && can_propagate(&item.resource));
        let kinds: BTreeSet<_> = templates.map(|(key, _)| key.kind.clone()).collect();
        state.load_templates(&kinds).await?;
        others.into_iter().for_each(|(key, item)| state.memory.insert(key, &item.object));
        for namespace in self.items.keys().map(|key| &key.namespace).filter(|namespace| !namespace.is_empty()) {
            if state.index().namespace(namespace) == Presence::Absent {
                state.memory.insert_namespace(namespace, Namespace::named(namespace));
                let warning = format!("the host has no namespace {namespace}; create it before applying");
                self.warnings.extend(state.clusters.host.is_some().then(|| Reason::NotFound.says(warning)));
            }
        }
        Ok(())
    }
}
