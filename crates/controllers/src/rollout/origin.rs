//! Who made the edits in a revision, and why.
//!
//! It asks the host when the revision is taken, so that no cache has to hold this for every template.

use std::collections::BTreeSet;

use futures::future::join_all;
use muster_api::{GROUP, GroupKind, ObjectKey};
use muster_client::{Client, decode, discovery::Served, pages::Page};
use muster_index::Index;
use muster_plan::{fields::managers, json::text, kinds::kind_rules, rollout::Revision};
use serde_json::Value;

const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
const MOST_READ: usize = 8;
const LONGEST_CAUSE: usize = 256;

/// The change causes, in a line, and the field managers. An object that cannot be read adds neither.
pub async fn origin(host: &Client, index: &Index<'_>, new: &Revision, old: Option<&Revision>) -> (String, Vec<String>) {
    let read = async |key: &ObjectKey| {
        let Served::Yes(resource) = index.discovery().ok()?.preferred(&key.kind.group, &key.kind.kind) else {
            return None;
        };
        decode::<Page<Value>>(&host.get(&resource.only(&key.namespace, &key.name)).await.ok()?).ok()?.items.pop()
    };
    let mut edited = Vec::from_iter(edited(index, new, old));
    edited.sort_by_key(|key| kind_rules(&key.kind).pod_spec.is_none());
    let objects = Vec::from_iter(join_all(edited.iter().take(MOST_READ).map(read)).await.into_iter().flatten());
    let causes = objects.iter().filter_map(|it| it["metadata"]["annotations"][CHANGE_CAUSE].as_str());
    let mut cause = Vec::from_iter(BTreeSet::from_iter(causes)).join("; ");
    cause.truncate(cause.floor_char_boundary(LONGEST_CAUSE));
    (cause, Vec::from_iter(BTreeSet::from_iter(objects.iter().filter_map(last_writer))))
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
