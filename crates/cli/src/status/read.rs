//! Reads a survey from the host.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use muster_api::{ClusterOverride, ClusterPlacement, MemberCluster, Override, Placement, Propagation};
use muster_client::{Patch, decode, resource::ApiResource};
use muster_plan::member::Member;
use serde_json::json;

use super::{
    scope::Scope,
    survey::Survey,
    templates::{self, OnForbidden},
    withheld,
};
use crate::{
    host::{AT_ONCE, Host, Typed},
    question::Asker,
};

pub async fn read(asker: Asker<'_>, scope: &Scope, on_forbidden: OnForbidden) -> Result<Survey> {
    asker.confine(scope.namespace(), scope)?;
    let (host, namespace, is_team) = (asker.host, scope.namespace().unwrap_or_default(), asker.team.is_some());
    // Placements come first, so that no Propagation is older than a status that is believed.
    let (narrow, mut wide) = tokio::try_join!(host.list::<Placement>(namespace), host.list::<ClusterPlacement>(""))?;
    wide.iter_mut().filter(|_| is_team).flat_map(|it| &mut it.status).for_each(withheld::placement);
    let mut survey = Survey { placements: both(narrow, wide), ..Survey::default() };
    survey.keep_propagations(scope, propagations(asker, scope).await?);
    let (narrow, mut wide, members) = tokio::try_join!(
        readable::<Override>(host, namespace, on_forbidden),
        readable::<ClusterOverride>(host, "", on_forbidden),
        readable::<MemberCluster>(host, "", on_forbidden),
    )?;
    let statuses = wide.iter_mut().flatten().filter(|_| is_team).flat_map(|it| &mut it.status);
    statuses.for_each(|status| withheld::conditions(&mut status.conditions));
    survey.overrides = narrow.zip(wide).map(|(narrow, wide)| both(narrow, wide));
    survey.members = members.map(members_by_name);
    templates::read(host, scope, &mut survey, asker.muster_namespace(), on_forbidden).await?;
    survey.refusals.retain(|(placement, _)| !is_team || !placement.namespace.is_empty());
    if on_forbidden == OnForbidden::Fail {
        ask_for_digests(&mut survey, host).await?;
        if survey.placements.iter().any(|placement| placement.rules.rollout.is_some()) {
            survey.rollouts = readable(host, "", OnForbidden::Believe).await?.unwrap_or_default();
            let wide = survey.rollouts.iter_mut().filter(|it| is_team && it.spec.placement.namespace.is_empty());
            wide.for_each(|it| it.spec.message = withheld::MESSAGE.into());
        }
    }
    Ok(survey)
}

/// The objects of a namespaced kind, and then those of its cluster-scoped twin.
fn both<A, B, T: From<A> + From<B>>(narrow: Vec<A>, wide: Vec<B>) -> Vec<Arc<T>> {
    narrow.into_iter().map(T::from).chain(wide.into_iter().map(T::from)).map(Arc::new).collect()
}

/// A status without the digest of its inputs could be of earlier ones. A user who may not ask has to believe it.
async fn ask_for_digests(survey: &mut Survey, host: &Host) -> Result<()> {
    let is_placed = |key| survey.templates.get(&key).is_some_and(|live| live.placement.is_ok());
    let silent =
        survey.propagations.iter_mut().filter(|it| it.omits_inputs_digest() && is_placed(it.spec.resource.key()));
    let patch = json!({"metadata": {"annotations": {Propagation::AWAITED: "true"}}}).to_string();
    let asked = stream::iter(silent).map(async |propagation| {
        let path = ApiResource::of::<Propagation>().object("", &propagation.spec.resource.key().propagation_name());
        match host.client.patch(&path, Patch::Merge, patch.clone().into()).await.and_then(|body| decode(&body)) {
            Ok(patched) => *propagation = patched,
            Err(error) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(host.failure("ask for a fresh status", &error)),
        }
        Ok(())
    });
    asked.buffer_unordered(AT_ONCE).try_collect().await
}

/// Those of the scope, of its dependencies, and of whatever refers to either.
async fn propagations(asker: Asker<'_>, scope: &Scope) -> Result<Vec<Propagation>> {
    // Only objects of the core group are referred to.
    if let Scope::Object(key) = scope
        && !key.kind.group.is_empty()
    {
        let own: Option<Propagation> = asker.host.get("", &key.propagation_name()).await?;
        if own.as_ref().is_none_or(|own| own.spec.dependencies.is_empty()) {
            return Ok(Vec::from_iter(own));
        }
    }
    asker.propagations().await
}

async fn readable<K: Typed>(host: &Host, namespace: &str, on_forbidden: OnForbidden) -> Result<Option<Vec<K>>> {
    let (resource, mut all) = (ApiResource::of::<K>(), Vec::new());
    let outcome = host.visit(&resource.collection(namespace), |object| all.push(object)).await;
    Ok(on_forbidden.is_readable(host, &resource, outcome)?.then_some(all))
}

fn members_by_name(mut clusters: Vec<MemberCluster>) -> Vec<Arc<Member>> {
    clusters.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    let member = |MemberCluster { metadata, spec, .. }| Member {
        name: metadata.name.unwrap_or_default().as_str().into(),
        uid: metadata.uid.unwrap_or_default(),
        labels: metadata.labels.unwrap_or_default(),
        link: Default::default(),
        spec,
    };
    clusters.into_iter().map(member).map(Arc::new).collect()
}
