//! Writes a Propagation's spec, never over a change that the plan did not see.

use std::{sync::Arc, time::Duration};

use muster_api::{LeaveCause, ObjectKey, Propagation, PropagationSpec, member_list::MOST_PLAIN};
use muster_client::{Client, Patch, Preconditions, RequestError, decode, pages::Page, resource::ApiResource};
use muster_index::{Snapshot, WatchManager};
use muster_plan::{
    into_namespaces::is_original,
    output::{Plan, Verdict},
};
use muster_runtime::informer::{Name, Store};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    state::SyncShared,
    trigger::{RETRY_SOON, Trigger},
};
use crate::{
    context::Context,
    events::{of_scaling, of_shares, on_template},
    host_writes::is_overtaken,
};

/// A write that has lost races for so long that its backoff is over this is reported as a failure.
const LONGEST_RACE: Duration = Duration::from_secs(2);

/// Each has when to try again.
pub enum NotPersisted {
    /// The plan was made from caches that were behind.
    Overtaken(Duration),
    Failed(Duration, String),
}

/// Returns the Propagation as it now is.
pub async fn persist(
    context: &Context,
    watches: &WatchManager,
    shared: &SyncShared,
    snapshot: &Snapshot,
    plan: &Plan,
) -> Result<Option<Arc<Propagation>>, NotPersisted> {
    let (key, stored) = (&snapshot.key, snapshot.propagation.as_deref());
    let failed = |error: RequestError| {
        let delay = shared.propagation_backoff.fail(key.clone(), 0, error.retry_after());
        if is_overtaken(&error) && delay <= LONGEST_RACE {
            return NotPersisted::Overtaken(delay);
        }
        tracing::warn!("cannot write the Propagation of {key}: {error}");
        NotPersisted::Failed(delay, format!("cannot write its Propagation: {error}"))
    };
    let mut leaving = stored.into_iter().flat_map(|it| &it.spec.clusters).filter_map(|entry| entry.leaving.as_ref());
    let is_new_deletion =
        plan.verdict == Verdict::Deleted && !leaving.any(|it| it.cause == LeaveCause::TemplateDeleted);
    if is_new_deletion && template_exists(&context.host, watches, snapshot).await.map_err(failed)? {
        return Err(NotPersisted::Overtaken(RETRY_SOON));
    }
    let written = store(&context.host, &watches.host.propagations, key, stored, plan.propagation.as_ref())
        .await
        .map_err(failed)?;
    shared.propagation_backoff.clear(key);
    let index = watches.index();
    if let Some((old, new)) = stored.zip(plan.propagation.as_ref()) {
        on_template(&context.recorder, &index, new, of_shares(&old.spec, new).chain(of_scaling(old, new)));
    }
    if snapshot.kind.reader.replicas_at().is_some() {
        for autoscaler in index.autoscalers_of(key) {
            shared.queues.objects.deliver(autoscaler, Trigger::PropagationChanged);
        }
    }
    Ok(written)
}

/// Asks the host itself, since one watch can be behind another.
async fn template_exists(host: &Client, watches: &WatchManager, snapshot: &Snapshot) -> Result<bool, RequestError> {
    let source = snapshot.propagation.as_ref().and_then(|it| it.spec.source.as_ref());
    if let Some(source) = source.filter(|source| !is_original(&source.key())) {
        let Some(resource) = watches.index().bundles.cache(&source.key()).resource() else { return Ok(true) };
        let live = host.find(&resource.object(&source.namespace, &source.name)).await?;
        let live: Option<Value> = live.map(|body| decode(&body)).transpose()?;
        let cached = snapshot.source.bundle.as_ref().map(|bundle| bundle.generation);
        return Ok(live.and_then(|live| live["metadata"]["generation"].as_i64()) != cached);
    }
    let Some(resource) = snapshot.kind.resource() else { return Ok(false) };
    let namespace = source.map_or(&*snapshot.key.namespace, |original| &original.namespace);
    let list: Page<IgnoredAny> = decode(&host.get(&resource.only(namespace, &snapshot.key.name)).await?)?;
    Ok(!list.items.is_empty())
}

async fn store(
    host: &Client,
    cache: &Store<Propagation>,
    key: &ObjectKey,
    old: Option<&Propagation>,
    new: Option<&PropagationSpec>,
) -> Result<Option<Arc<Propagation>>, RequestError> {
    let (resource, name) = (ApiResource::of::<Propagation>(), key.propagation_name());
    let path = resource.object("", &name);
    // A CRD from before packed lists would drop them without a word.
    let query = if new.is_some_and(|it| it.clusters.len() > MOST_PLAIN) { "?fieldValidation=Strict" } else { "" };
    let reply = match (old.map(|old| &old.metadata), new) {
        (None, None) => return Ok(None),
        (None, Some(spec)) => {
            let body = json!(Propagation::new(&name, spec.clone())).to_string();
            host.create(&(resource.collection("") + query), body.into()).await?
        }
        (Some(old), Some(spec)) => {
            // The generation, and not the version, which every write of the status would change.
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": old.uid},
                {"op": "test", "path": "/metadata/generation", "value": old.generation},
                {"op": "replace", "path": "/spec", "value": spec},
            ])
            .to_string();
            host.patch(&(path + query), Patch::Json, patch.into()).await?
        }
        (Some(old), None) => {
            let (uid, version) = (old.uid.as_deref().unwrap_or_default(), old.resource_version.as_deref());
            match host.delete(&path, Preconditions { uid, resource_version: version }).await {
                Err(error) if !error.is_absent(&path) => return Err(error),
                _ => cache.deleted(&Name::new("", &name), version.unwrap_or_default()),
            }
            return Ok(None);
        }
    };
    cache.wrote(&reply);
    decode(&reply).map(|propagation| Some(Arc::new(propagation)))
}
