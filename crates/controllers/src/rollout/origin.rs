//! Who made the edits in a revision, and why.
//!
//! It asks the host when the revision is taken, so that no cache has to hold this for every template.

use std::collections::BTreeSet;

use futures::future::join_all;
use muster_api::{GROUP, GroupKind, ObjectKey, labels::CHANGE_CAUSE};
use muster_client::{Client, decode, discovery::Served, pages::Page};
use muster_index::Index;
use muster_plan::{fields::managers, json::text, kinds::kind_rules, rollout::Revision};
use serde_json::Value;

const MOST_READ: usize = 8;
const LONGEST_CAUSE: usize = 256;

/// The change causes, in a line, and the field managers. An object that cannot be read adds neither.
pub async fn origin(host: &Client, index: &Index<'_>, new: &Revision, old: Option<&Revision>) -> (String, Vec<String>) {
    let read = async |key: &ObjectKey| {
        let Served::Yes(resource) = index.discovery().ok()?.preferred(&key.kind.group, &key.kind.kind) else {
            return None;
        };
        decode::<Page<Value>>(&host.get(&resource.only(&key.namespace, &key.name)).await.ok()?)
            .ok()?
            .items
            .pop()
            .map(|it| (key.clone(), it))
    };
    let mut edited = Vec::from_iter(edited(index, new, old));
    edited.sort_by_key(|key| kind_rules(&key.kind).pod_spec.is_none());
    let objects = Vec::from_iter(join_all(edited.iter().take(MOST_READ).map(read)).await.into_iter().flatten());
    let causes = objects.iter().filter_map(|(key, object)| cause(key, object));
    let mut line = Vec::from_iter(BTreeSet::from_iter(causes)).join("; ");
    line.truncate(line.floor_char_boundary(LONGEST_CAUSE));
    (line, Vec::from_iter(BTreeSet::from_iter(objects.iter().filter_map(|(_, object)| last_writer(object)))))
}

/// The host's objects that were edited: templates, Bundles and Overrides.
fn edited(index: &Index, new: &Revision, old: Option<&Revision>) -> BTreeSet<ObjectKey> {
    let mut edited = BTreeSet::new();
    for key in new.differences(old) {
        let (pinned, was) = (new.objects.get(key), old.and_then(|old| old.objects.get(key)));
        if pinned.zip(was).is_none_or(|(pinned, was)| !was.is_like(&key.kind, &pinned.template, &was.overrides)) {
            let recorded = || Some(index.propagations.get(key).present()?.spec.source.as_ref()?.key());
            let bundle = index.bundles.holding(key).first().map(|bundle| bundle.key.clone()).or_else(recorded);
            edited.insert(bundle.unwrap_or_else(|| key.clone()));
        }
        for policy in pinned.iter().flat_map(|pinned| &pinned.overrides) {
            // An Override that merely meets a new template was not edited.
            let mut earlier = old.iter().flat_map(|old| old.objects.values()).flat_map(|it| &it.overrides);
            if !earlier.any(|it| it.id == policy.id && it.digest() == policy.digest()) {
                let kind = if policy.id.is_cluster_wide() { "ClusterOverride" } else { "Override" };
                edited.insert(ObjectKey::new(GroupKind::new(GROUP, kind), &policy.id.namespace, &policy.id.name));
            }
        }
    }
    edited
}

fn last_writer(object: &Value) -> Option<String> {
    let writers = managers(object).filter(|it| it.subresource().is_empty() && !it.is_system());
    Some(writers.max_by_key(|it| text(&it.0["time"]))?.name().to_owned())
}

/// kubectl's `--record` stores the whole command line, and with it any Secret data that the command was given.
fn cause<'a>(key: &ObjectKey, object: &'a Value) -> Option<&'a str> {
    let may_hold_secrets = key.kind.is("", "Secret") || &*key.kind.group == GROUP;
    object["metadata"]["annotations"][CHANGE_CAUSE].as_str().filter(|it| !(may_hold_secrets && it.contains("--record")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_recorded_command_is_no_cause_where_it_may_hold_secret_data() {
        let cause_of = |group, kind, words: &str| {
            let object = json!({"metadata": {"annotations": {CHANGE_CAUSE: words}}});
            cause(&ObjectKey::new(GroupKind::new(group, kind), "shop", "one"), &object).is_some()
        };
        let recorded = "kubectl patch --patch=hunter2 --record=true";
        assert!(!cause_of("", "Secret", recorded) && !cause_of(GROUP, "Bundle", recorded));
        assert!(cause_of("", "Secret", "rotate") && cause_of("apps", "Deployment", recorded));
    }
}
