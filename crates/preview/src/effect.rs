//! What a write would do to an object that a member already has, by a dry run there.

use std::sync::Arc;

use muster_api::{ObjectKey, labels};
use muster_apply::{obstacles, writing_client};
use muster_client::{Patch, RequestError, decode};
use muster_plan::{
    content::Desired,
    fields::managers,
    handover::take_over,
    json::{cut, cut_keys, text},
    kinds::kind_rules,
    member::Member,
};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::{
    admit::body,
    merge::{owned_part, three_way},
    simulated_write::{CopyAction, SimulatedWrite},
    state::PreviewState,
};

/// No value of a Secret is in it.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    /// The object before and after.
    pub states: Option<(Value, Value)>,
    pub restarts: bool,
    /// Why the write would fail, or cannot be tried.
    pub trouble: Option<String>,
}

pub async fn effect(
    state: &PreviewState,
    member: &Member,
    key: &ObjectKey,
    desired: &Desired,
    write: &SimulatedWrite,
) -> Effect {
    let adopts = write.action == CopyAction::Adopt;
    let mut manifest = desired.manifest(&state.index().settings.federation, "proposed");
    let Some((client, path)) = state.address(&member.name, key, text(&manifest["apiVersion"])) else {
        return Effect::default();
    };
    let live: Value = match client.get(&path).await.and_then(|body| decode(&body)) {
        Ok(live) => live,
        Err(error) => return Effect { trouble: Some(format!("cannot read it there: {error}")), ..Effect::default() },
    };
    // An adoption is two writes, and a dry run of the second would not see the first.
    let handover = adopts.then(|| take_over(&live, &manifest, desired.content.replicas_at.as_deref())).flatten();
    let ours = managers(handover.as_ref().unwrap_or(&live)).find(|manager| manager.is_ours());
    let last = ours.map(|ours| owned_part(&live, ours.fields())).unwrap_or_default();
    let mut merged = three_way(&live, &last, &manifest, true);
    let (client, dry_run) = (writing_client(client, member, key, write.privileged), format!("{path}?dryRun=All"));
    let mut tried = if adopts {
        client.replace(&dry_run, merged.to_string().into()).await
    } else {
        manifest["metadata"]["uid"] = live["metadata"]["uid"].clone();
        client.patch(&dry_run, Patch::Apply, manifest.to_string().into()).await
    };
    // So is the removal of the fields that the template excludes.
    if let Err(refusal) = &tried
        && !adopts
        && let Ok(found @ [_, ..]) = obstacles(&client, &path, &live, &manifest, refusal).await.as_deref()
    {
        let mut cleared = live.clone();
        found.iter().rev().for_each(|obstacle| drop(cut(&mut cleared, &obstacle.pointer)));
        merged = three_way(&cleared, &last, &manifest, true);
        tried = client.replace(&dry_run, merged.to_string().into()).await;
    }
    let trouble = match tried.and_then(|body| decode(&body)) {
        Ok(after) => {
            merged = after;
            None
        }
        // It has changed since it was read, which a write would get over.
        Err(error) if error.code() == Some(409) => None,
        Err(error @ RequestError::Api(_)) => Some(format!("the member refuses a dry run of it: {error}")),
        Err(error) => Some(format!("cannot try it there: {error}")),
    };
    let (mut before, mut after) = (shown(&live), shown(&merged));
    let restarts = trouble.is_none() && (kind_rules(&key.kind).restarts)(&before, &after);
    mask(&mut before, &mut after);
    Effect { states: Some((before, after)), restarts, trouble: trouble.map(|words| desired.content.redact(&words)) }
}

/// The manifest that would be applied, for showing. It is held as text, which takes a twentieth of the memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShownManifest(Arc<String>);

impl ShownManifest {
    pub(crate) fn new(desired: &Desired, federation: &str) -> Self {
        let mut manifest = shown(&desired.manifest(federation, ""));
        mask(&mut manifest.clone(), &mut manifest);
        Self(manifest.to_string().into())
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl Serialize for ShownManifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

/// The stamp is a digest of the content, from which a short secret could be guessed.
fn shown(object: &Value) -> Value {
    let mut object = body(object);
    for map in ["/metadata/annotations", "/metadata/labels"] {
        cut_keys(&mut object, map, |key, _| [labels::APPLIED, labels::PROPAGATION, labels::TEMPLATE].contains(&key));
    }
    object
}

/// Hides a Secret's values, and leaves it to be seen which of them differ.
pub fn mask(before: &mut Value, after: &mut Value) {
    if before["kind"] != "Secret" && after["kind"] != "Secret" {
        return;
    }
    // kubectl's `--record` puts its whole command line there.
    for object in [&mut *before, &mut *after] {
        cut_keys(object, "/metadata/annotations", |key, _| key == labels::CHANGE_CAUSE);
    }
    for field in ["data", "stringData"] {
        let (old, new) = (before[field].clone(), after[field].clone());
        for (object, other, changed) in [(&mut *before, &new, "(hidden, old)"), (&mut *after, &old, "(hidden, new)")] {
            match object.get_mut(field) {
                Some(Value::Object(values)) => values.iter_mut().for_each(|(name, value)| {
                    *value = if other.get(name).is_some_and(|it| it != value) { changed } else { "(hidden)" }.into();
                }),
                Some(misshapen) => *misshapen = "(hidden)".into(),
                None => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn masks_tell_a_changed_value_from_a_kept_one_and_hide_even_misshapen_data() {
        let mut before = json!({"kind": "Secret", "data": {"kept": "YQ==", "changed": "Yg==", "dropped": "Yw=="}});
        let mut after = json!({"kind": "Secret", "data": {"kept": "YQ==", "changed": "ZA=="}, "stringData": ["e"]});
        mask(&mut before, &mut after);
        assert_eq!(before["data"], json!({"kept": "(hidden)", "changed": "(hidden, old)", "dropped": "(hidden)"}));
        assert_eq!(after["data"], json!({"kept": "(hidden)", "changed": "(hidden, new)"}));
        assert_eq!(after["stringData"], "(hidden)");
    }
}
