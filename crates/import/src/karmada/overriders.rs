//! One rule of an OverridePolicy: what Karmada makes of an object with it, and the Override rules that say the same.

use muster_api::Labels;
use muster_plan::json::{child, cut, items, put, text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::translation::{literal, step};

#[derive(Clone, Copy, Deserialize, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Operator {
    Add,
    Remove,
    Replace,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Overriders {
    image_overrider: Vec<ImageChange>,
    command_overrider: Vec<WordsChange>,
    args_overrider: Vec<WordsChange>,
    labels_overrider: Vec<MapChange>,
    annotations_overrider: Vec<MapChange>,
    field_overrider: Vec<FieldChange>,
    plaintext: Vec<Plaintext>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ImageChange {
    predicate: Option<Predicate>,
    component: Component,
    operator: Operator,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
struct Predicate {
    path: String,
}

#[derive(Clone, Copy, Deserialize)]
enum Component {
    Registry,
    Repository,
    Tag,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WordsChange {
    container_name: String,
    operator: Operator,
    #[serde(default)]
    value: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MapChange {
    operator: Operator,
    value: Labels,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FieldChange {
    field_path: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plaintext {
    path: String,
    operator: Operator,
    #[serde(default)]
    value: Value,
}

/// An image's registry, repository, and tag or else digest.
#[derive(Clone, PartialEq)]
pub struct Image(pub [String; 3]);

impl Image {
    pub fn parse(image: &str) -> Self {
        let (rest, digest) = image.split_once('@').unwrap_or((image, ""));
        let (name, version) = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, digest));
        let (registry, repository) = name
            .split_once('/')
            .filter(|(host, _)| host.contains(['.', ':']) || *host == "localhost")
            .unwrap_or(("", name));
        Self([registry, repository, version].map(String::from))
    }

    pub fn text(&self) -> String {
        let [registry, repository, version] = &self.0;
        let (slash, mark) = (if registry.is_empty() { "" } else { "/" }, if version.contains(':') { "@" } else { ":" });
        format!("{registry}{slash}{repository}{}{version}", if version.is_empty() { "" } else { mark })
    }

    /// The field of an Override's `images` that sets this part to that.
    pub fn field(part: usize, value: &str) -> &'static str {
        ["registry", "repository", if value.contains(':') { "digest" } else { "tag" }][part]
    }
}

/// The pointers to an object's containers. Karmada knows no other kinds, and leaves init containers alone.
fn containers(object: &Value) -> Vec<String> {
    let list = match text(&object["kind"]) {
        "Pod" => "/spec/containers",
        "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" | "Job" => "/spec/template/spec/containers",
        _ => return Vec::new(),
    };
    (0..object.pointer(list).map_or(0, |it| items(it).len())).map(|index| format!("{list}/{index}")).collect()
}

/// Gives the object labels and annotations, if only empty ones.
pub fn add_maps(object: &mut Value) {
    for map in ["labels", "annotations"] {
        object["metadata"][map] = object["metadata"][map].as_object().cloned().unwrap_or_default().into();
    }
}

impl Overriders {
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.plaintext.iter().map(|it| &*it.path)
    }

    /// Karmada writes such a field's text anew, in its own layout, so only its own result can stand for it.
    pub fn needs_work(&self) -> bool {
        !self.field_overrider.is_empty()
    }

    /// `None` where Karmada fails too. `work` is the manifest that Karmada has made for the member.
    pub fn apply(&self, mut object: Value, work: &Value) -> Option<Value> {
        for it in &self.image_overrider {
            let all = || containers(&object).into_iter().map(|at| at + "/image").collect();
            for path in it.predicate.as_ref().map_or_else(all, |it| vec![it.path.clone()]) {
                let field = object.pointer_mut(&path)?;
                let mut image = Image::parse(field.as_str()?);
                let part = &mut image.0[it.component as usize];
                match it.operator {
                    Operator::Add => part.push_str(&it.value),
                    Operator::Remove => part.clear(),
                    Operator::Replace => part.clone_from(&it.value),
                }
                *field = image.text().into();
            }
        }
        for (field, it) in [("command", &self.command_overrider), ("args", &self.args_overrider)]
            .into_iter()
            .flat_map(|(field, all)| all.iter().map(move |it| (field, it)))
        {
            for at in containers(&object) {
                let container = object.pointer_mut(&at).filter(|container| container["name"] == it.container_name);
                let Some(container) = container else { continue };
                let kept = items(&container[field])
                    .iter()
                    .map(text)
                    .filter(|word| it.operator != Operator::Remove || !it.value.iter().any(|it| it == word));
                container[field] =
                    kept.chain(it.value.iter().map(String::as_str).filter(|_| it.operator == Operator::Add)).collect();
            }
        }
        for (map, it, key, value) in self.map_changes() {
            let at = child(&format!("/metadata/{map}"), key);
            match it {
                Operator::Remove => drop(cut(&mut object, &at)),
                Operator::Replace if object.pointer(&at).is_none() => {}
                _ => put(&mut object, &at, value.into()),
            }
        }
        for it in &self.field_overrider {
            *object.pointer_mut(&it.field_path)? = work.pointer(&it.field_path)?.clone();
        }
        if !self.plaintext.is_empty() {
            // Karmada's own marks are in both by now.
            add_maps(&mut object);
            let steps = self.plaintext.iter().map(|it| json!({"op": it.operator, "path": it.path, "value": it.value}));
            json_patch::patch(&mut object, &json_patch::Patch::deserialize(Value::from_iter(steps)).ok()?).ok()?;
        }
        Some(object)
    }

    fn map_changes(&self) -> impl Iterator<Item = (&'static str, Operator, &str, &str)> {
        let maps = [("labels", &self.labels_overrider), ("annotations", &self.annotations_overrider)].into_iter();
        maps.flat_map(|(map, all)| {
            all.iter().flat_map(move |it| it.value.iter().map(move |(key, value)| (map, it.operator, &**key, &**value)))
        })
    }

    /// In Karmada's order. `None` if its effect depends on the object in a way that no rule can say.
    pub fn rules(&self) -> Option<Vec<Value>> {
        if self.needs_work() || !self.command_overrider.is_empty() || !self.args_overrider.is_empty() {
            return None;
        }
        let (mut images, mut patch) = (Value::Null, Value::Null);
        for it in &self.image_overrider {
            let is_plain = it.predicate.is_none() && it.operator == Operator::Replace && !it.value.is_empty();
            images[is_plain.then(|| Image::field(it.component as usize, &it.value))?] = it.value.as_str().into();
        }
        for (map, operator, key, value) in self.map_changes() {
            patch["metadata"][map][key] =
                if operator == Operator::Remove { Value::Null } else { literal(&value.into()) };
        }
        // `kubectl apply` would drop a null.
        let patch =
            if self.map_changes().any(|it| it.1 == Operator::Remove) { patch.to_string().into() } else { patch };
        let steps =
            Value::from_iter(self.plaintext.iter().map(|it| step(text(&json!(it.operator)), &it.path, &it.value)));
        let rules = [("images", json!([images])), ("patch", patch), ("jsonPatch", steps)].into_iter();
        Some(
            rules
                .filter(|(_, it)| ![json!([null]), Value::Null, json!([])].contains(it))
                .map(|(field, it)| json!({field: it}))
                .collect(),
        )
    }
}
