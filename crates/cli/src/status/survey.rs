//! One reading of the host.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use muster_api::{
    ClusterOverride, ClusterPlacement, MemberCluster, ObjectKey, Override, Placement, PlacementRef, PlacementRollout,
    Propagation,
};
use muster_client::{Patch, decode, resource::ApiResource};
use muster_plan::{input::Dependent, member::Member, overrides::OverridePolicy, placement::ResolvedPlacement};
use serde_json::json;

use super::{
    subject::Subject,
    templates::{self, Hidden, Reading, Templates},
};
use crate::host::{AT_ONCE, Host, Typed};

#[derive(Default)]
pub struct Survey {
    /// With the next field, everything that could govern the subject.
    pub placements: Vec<Placement>,
    pub cluster_placements: Vec<ClusterPlacement>,
    /// Those of the subject and of its dependencies.
    pub propagations: Vec<Propagation>,
    /// What the subject's copies refer to.
    pub dependencies: BTreeSet<ObjectKey>,
    /// Where each object is referred to, by the subject or by anything else.
    pub needs: HashMap<ObjectKey, Vec<Dependent>>,
    /// `None` if the user may not read them, as for the next field.
    pub overrides: Option<Vec<Arc<OverridePolicy>>>,
    /// By name.
    pub members: Option<Vec<Arc<Member>>>,
    pub rollouts: Vec<PlacementRollout>,
    pub templates: Templates,
    /// What is wrong with the Bundles that each Placement takes templates from, which its status says only later.
    pub refusals: Vec<(PlacementRef, String)>,
    /// The subject's namespace is not in the host.
    pub lacks_namespace: bool,
}

impl Survey {
    pub async fn take(host: &Host, subject: &Subject, own_namespace: &str, hidden: Hidden) -> Result<Self> {
        // Placements come first, so that no Propagation is older than a status that is believed.
        let (placements, cluster_placements) = tokio::try_join!(host.list(subject.namespace()), host.list(""))?;
        let mut survey = Self { placements, cluster_placements, ..Self::default() };
        survey.keep_records(subject, records(host, subject).await?);
        let (narrow, wide, members) = tokio::try_join!(
            readable::<Override>(host, subject.namespace(), hidden),
            readable::<ClusterOverride>(host, "", hidden),
            readable::<MemberCluster>(host, "", hidden),
        )?;
        survey.overrides = narrow.zip(wide).map(|(narrow, wide)| {
            narrow
                .into_iter()
                .map(OverridePolicy::from)
                .chain(wide.into_iter().map(OverridePolicy::from))
                .map(Arc::new)
                .collect()
        });
        survey.members = members.map(members_by_name);
        Reading { templates: survey.templates, refusals: survey.refusals, lacks_namespace: survey.lacks_namespace } =
            templates::read(host, subject, &survey, own_namespace, hidden).await?;
        if hidden == Hidden::Fail {
            survey.ask_for_digests(host).await?;
            if survey.policies().iter().any(|policy| policy.rules.rollout.is_some()) {
                survey.rollouts = readable(host, "", Hidden::Believe).await?.unwrap_or_default();
            }
        }
        Ok(survey)
    }

    pub fn policies(&self) -> Vec<ResolvedPlacement> {
        let placements = self.placements.iter().cloned().map(ResolvedPlacement::from);
        placements.chain(self.cluster_placements.iter().cloned().map(ResolvedPlacement::from)).collect()
    }

    fn keep_records(&mut self, subject: &Subject, mut all: Vec<Propagation>) {
        let policies: HashMap<_, _> = self.policies().into_iter().map(|it| (it.id.clone(), Arc::new(it))).collect();
        let is_covered = |it: &Propagation| subject.covers(&it.spec.resource.key(), it.spec.placement.as_ref());
        for user @ Propagation { spec, .. } in &all {
            let policy = spec.placement.as_ref().and_then(|placement| policies.get(&placement.into()));
            for dependency in &spec.dependencies {
                let (key, former) = (dependency.key(&spec.resource.namespace), dependency.former);
                self.dependencies.extend((is_covered(user) && !former).then(|| key.clone()));
                let entries = spec.clusters.iter().filter(|entry| dependency.is_in(&entry.name));
                let needs = entries.map(|entry| Dependent {
                    member: entry.name.clone(),
                    placement: policy.cloned(),
                    former,
                    hold: None,
                });
                self.needs.entry(key).or_default().extend(needs);
            }
        }
        all.retain(|it| is_covered(it) || self.dependencies.contains(&it.spec.resource.key()));
        self.propagations = all;
    }

    /// A status without the digest of its inputs could be of earlier ones. A user who may not ask has to believe it.
    async fn ask_for_digests(&mut self, host: &Host) -> Result<()> {
        let is_placed = |key| self.templates.get(&key).is_some_and(|live| live.placement.is_ok());
        let silent =
            self.propagations.iter_mut().filter(|it| it.omits_inputs_digest() && is_placed(it.spec.resource.key()));
        let patch = json!({"metadata": {"annotations": {Propagation::AWAITED: "true"}}}).to_string();
        let asked = stream::iter(silent).map(async |record| {
            let path = ApiResource::of::<Propagation>().object("", &record.spec.resource.key().propagation_name());
            match host.client.patch(&path, Patch::Merge, patch.clone().into()).await.and_then(|body| decode(&body)) {
                Ok(patched) => *record = patched,
                Err(error) if matches!(error.code(), Some(403 | 404)) => {}
                Err(error) => return Err(host.failure("ask for a fresh status", &error)),
            }
            Ok(())
        });
        asked.buffer_unordered(AT_ONCE).try_collect().await
    }
}

/// Those of the subject, of its dependencies, and of whatever refers to either.
async fn records(host: &Host, subject: &Subject) -> Result<Vec<Propagation>> {
    // Only objects of the core group are referred to.
    if let Subject::Object(key) = subject
        && !key.kind.group.is_empty()
    {
        let own: Option<Propagation> = host.get("", &key.propagation_name()).await?;
        if own.as_ref().is_none_or(|own| own.spec.dependencies.is_empty()) {
            return Ok(Vec::from_iter(own));
        }
    }
    host.list("").await
}

async fn readable<K: Typed>(host: &Host, namespace: &str, hidden: Hidden) -> Result<Option<Vec<K>>> {
    let (resource, mut all) = (ApiResource::of::<K>(), Vec::new());
    let outcome = host.visit(&resource.collection(namespace), |object| all.push(object)).await;
    Ok(hidden.is_readable(host, &resource, outcome)?.then_some(all))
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
