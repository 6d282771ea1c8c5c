//! Why one template is where it is.

use std::collections::BTreeMap;

use futures::future::join_all;
use muster_api::{Condition, CopyState, MemberName, ObjectKey, PropagationStatus, ReplicaMode, ResourceRef, Time};
use muster_client::{Client, decode, discovery::Served, pages::Page};
use muster_index::{Index, Missing, WatchManager};
use muster_plan::{
    history::WriteHistory,
    input::MemberObservation,
    output::{Action, Step},
    placement::{ResolvedPlacement, Subject},
    report::{Basis, ignored_count, propagation_status},
    template::Template,
    why_outranked,
};
use muster_runtime::clients::MemberClients;
use serde::Serialize;
use serde_json::Value;

use crate::{
    error::PreviewError,
    reach::reach_members,
    reasons::{self, MemberReason},
    state::{Planned, PreviewSettings, PreviewState, Rollouts, discover},
    traffic::traffic,
};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub resource: ResourceRef,
    /// The Bundle that holds the template, or the original that `intoNamespaces` makes it from.
    pub source: Option<ResourceRef>,
    /// The Placement or ClusterPlacement that governs it.
    pub placement: Option<String>,
    /// That one does not select it, but something that refers to it.
    pub dependency: bool,
    /// The rule for its kind.
    pub rule: Option<String>,
    /// Why it is not simply placed.
    pub reason: Option<String>,
    pub outranked: Vec<Outranked>,
    pub replicas: Option<Division>,
    pub clusters: Vec<Chosen>,
    pub rejected: Vec<MemberReason>,
    /// In the order in which they apply.
    pub overrides: Vec<OverrideUse>,
    /// The DNS records and the exports that it is behind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traffic: Vec<String>,
    /// What stands between it and being ready. Empty at rest.
    pub waiting_for: Vec<String>,
    pub warnings: Vec<String>,
}

/// A Placement that names the template and does not govern it.
#[derive(Clone, Debug, Serialize)]
pub struct Outranked {
    pub placement: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Division {
    pub mode: ReplicaMode,
    /// Under `Duplicate`, for each member.
    pub total: u32,
    pub rebalance: bool,
    pub unplaced: u32,
    /// Where the template's count has no effect, in words.
    pub ignored: Option<String>,
}

/// A member that has or should have a copy.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chosen {
    pub name: MemberName,
    pub reason: String,
    pub state: CopyState,
    pub message: String,
    /// It could not be read, so its state and counts are those that muster last reported.
    pub unknown: bool,
    pub share: Option<u32>,
    pub share_reason: Option<String>,
    pub replicas: Option<u32>,
    pub ready_replicas: Option<u32>,
    pub autoscaled: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct OverrideUse {
    pub name: String,
    /// The members whose copy it changes.
    pub clusters: Vec<MemberName>,
    /// The members that one of its rules matches, and whose copy it leaves as it was.
    pub unchanged: Vec<MemberName>,
    pub failures: Vec<MemberReason>,
}

/// Reads the host and the members afresh, and writes nothing.
pub async fn explain(host: &Client, settings: PreviewSettings, key: &ObjectKey) -> Result<Explanation, PreviewError> {
    let mut state = PreviewState::read(Some(host), &settings, discover(host).await?).await?;
    let warnings = reach_members(&mut state, &settings, Default::default()).await?;
    let mut histories = BTreeMap::<MemberName, WriteHistory>::new();
    loop {
        // The Propagation says what is held. Nothing here has counted the removals.
        let complete =
            |it: &mut MemberObservation| _ = histories.get(&it.member.name).map(|history| history.complete(it));
        let planned = match state.plan(key, Rollouts::AsTheyStand, complete) {
            Ok(Some(planned)) => planned,
            Ok(None) => return unplaced(host, &state.index(), key).await,
            Err(Missing::Watch(watch)) => {
                state.load([watch].into()).await;
                continue;
            }
            Err(Missing::Unsynced | Missing::RetrySoon) => {
                return Err(PreviewError::unreadable(key, state.obstacle(key)));
            }
        };
        // Another's object may be where there is no copy.
        let members = planned.plan.steps.iter().map(|step| &step.status.name);
        let members: Vec<_> = members.filter(|it| planned.is_uninspected(it) && !histories.contains_key(*it)).collect();
        if members.is_empty() {
            let clients =
                state.clusters.members.iter().filter_map(|(name, client)| Some((name.clone(), client.clone()?)));
            let traffic = traffic(host, clients.collect(), key).await;
            return Ok(Explanation { warnings, traffic, ..describe(&state.index(), key, &planned, false) });
        }
        let asked: Vec<_> = members.iter().map(|member| state.inspect(member, &planned.snapshot)).collect();
        for (member, existing) in members.into_iter().zip(join_all(asked).await) {
            histories.entry(member.clone()).or_default().existing = existing.unwrap_or_default();
        }
    }
}

/// Plans from the running muster's caches, and says nothing of other namespaces.
pub async fn explain_to_team(
    host: &Client,
    watches: &WatchManager,
    clients: &MemberClients,
    key: &ObjectKey,
) -> Result<Explanation, PreviewError> {
    match watches.read(|index| Planned::new(index, key, Rollouts::AsTheyStand, |_| ())).await {
        Ok(Some(planned)) => {
            // Only the members that the team has a copy in.
            let members = planned.plan.steps.iter().map(|step| &step.status.name);
            let members = members.filter_map(|name| Some((name.clone(), clients.client(name)?))).collect();
            Ok(Explanation {
                traffic: traffic(host, members, key).await,
                ..describe(&watches.index(), key, &planned, true)
            })
        }
        Ok(None) => unplaced(host, &watches.index(), key).await,
        Err(_) => Err(PreviewError::unreadable(key, "muster has yet to list what it depends on; try again")),
    }
}

async fn unplaced(host: &Client, index: &Index<'_>, key: &ObjectKey) -> Result<Explanation, PreviewError> {
    let bundle = index.bundles.holding(key).into_iter().next();
    if let Some((bundle, template)) = bundle.as_ref().and_then(|it| Some((it, it.templates.get(key)?))) {
        return Ok(Explanation {
            resource: ResourceRef::new(&template.api_version, key),
            source: Some(ResourceRef::new(muster_api::API_VERSION, &bundle.key)),
            reason: Some("no Placement takes it from its Bundle".into()),
            ..Explanation::default()
        });
    }
    let absent = || PreviewError::Refused(format!("{key} does not exist in the host; check its name, and -n"));
    let served = index.discovery().map(|it| it.preferred(&key.kind.group, &key.kind.kind));
    let Ok(Served::Yes(resource)) = served else { return Err(absent()) };
    let failed = |error| PreviewError::Host { act: format!("read {key}"), error };
    // An operator may list every kind, and get few.
    let list = host.get(&resource.only(&key.namespace, &key.name)).await.map_err(failed)?;
    let mut object = decode::<Page<Value>>(&list).map_err(failed)?.items.pop().ok_or_else(absent)?;
    (object["apiVersion"], object["kind"]) = (resource.api_version().into(), resource.kind.as_str().into());
    let template = Template::read(&object, None);
    let own = (key.home() == Some(&index.settings.namespace)).then_some("it is in muster's own namespace");
    Ok(Explanation {
        resource: ResourceRef::new(&template.api_version, key),
        reason: Some(match template.barred.or(own) {
            None if let Some(sender) = index.senders_of(key).first() => sender.why_not_here(),
            None if template.is_derived => {
                "no Placement names its kind, and kind \"*\" passes over what a program made with an ownerReference"
                    .into()
            }
            barred => reasons::unselected(barred),
        }),
        outranked: excluding(index, key, &template),
        ..Explanation::default()
    })
}

/// The Placements that would select the template but for their `exclude`.
fn excluding(index: &Index, key: &ObjectKey, template: &Template) -> Vec<Outranked> {
    let home = index.home(key);
    let subject = Subject { key, labels: &template.labels, home_labels: home.as_ref().map(|home| &home.labels) };
    let mut placements = index.placements.all();
    placements.retain(|it| {
        !it.selects(subject)
            && ResolvedPlacement { exclude: Vec::new(), ..ResolvedPlacement::clone(it) }.selects(subject)
    });
    placements.sort_by(|a, b| a.id.cmp(&b.id));
    let reason = "it excludes this object";
    placements.iter().map(|it| Outranked { placement: it.id.to_string(), reason: reason.into() }).collect()
}

fn describe(index: &Index, key: &ObjectKey, planned: &Planned, is_for_team: bool) -> Explanation {
    let Planned { snapshot, plan, .. } = planned;
    let (template, propagation) = (snapshot.source.template.clone().present(), plan.propagation.as_ref());
    let winner = plan.placement.as_ref().and_then(|id| index.placements.get(id).present());
    let losers = plan.outranked.iter().filter_map(|id| index.placements.get(id).present());
    let outranked = losers.filter_map(|loser| {
        Some(Outranked { placement: loser.id.to_string(), reason: why_outranked(winner.as_ref()?, &loser) })
    });
    let stored = snapshot.propagation.as_ref().and_then(|propagation| propagation.status.as_ref());
    let digest = snapshot.template_digest(stored);
    let is_current = stored.is_some_and(|stored| stored.template_digest == digest);
    let clusters: Vec<_> = plan.steps.iter().filter_map(|step| chosen(index, planned, step, is_current)).collect();

    let conflict = snapshot.source.conflict();
    let basis = Basis {
        digest: &digest,
        inputs: "",
        generation: 0,
        previous: None,
        conflict: None,
        missing: &snapshot.missing,
        dns: muster_api::Presence::Absent,
        now: Time::now(),
    };
    let PropagationStatus { conditions, clusters: copies, .. } = propagation_status(plan, basis);
    let whole = [Condition::READY, Condition::DEPENDENCIES_MISSING].into_iter().filter_map(|kind| conditions.get(kind));
    let whole = whole.filter(|it| ["NoClusters", "NoRoom", "Moving", "NotInHost"].contains(&it.reason.as_str()));
    let lagging = clusters.iter().filter(|copy| !copy.state.is_ready()).map(|copy| match copy.message.as_str() {
        "" => format!("{} is {}", copy.name, copy.state),
        message => format!("{} is {}: {message}", copy.name, copy.state),
    });
    let staging = snapshot.staging.as_ref().filter(|_| !planned.behind.is_empty());
    let rollout = staging.and_then(|staging| index.rollouts.get(&staging.placement).present());
    let rollout = rollout.map(|it| match is_for_team && it.spec.placement.namespace.is_empty() {
        // The message may name the objects of any namespace.
        true => format!("its rollout is {}", it.spec.phase),
        false => format!("its rollout is {}: {}", it.spec.phase, it.spec.message),
    });
    let overrides = plan.overrides.iter().map(|outcome| OverrideUse {
        name: outcome.id.to_string(),
        clusters: outcome.members.iter().filter(|it| !outcome.unchanged.contains(it)).cloned().collect(),
        unchanged: outcome.unchanged.clone(),
        failures: outcome.failures.iter().cloned().map(|(name, reason)| MemberReason { name, reason }).collect(),
    });
    let replicas = propagation.zip(winner.as_ref()).and_then(|(propagation, placement)| {
        Some(Division {
            mode: placement.rules.replicas.mode,
            total: propagation.replicas?.total,
            rebalance: placement.rules.replicas.rebalance,
            unplaced: plan.unplaced,
            ignored: ignored_count(propagation, &copies),
        })
    });
    Explanation {
        resource: ResourceRef::new(snapshot.api_version(), key),
        source: snapshot.source.holder().and_then(|it| match it.is_original() {
            true => (!is_for_team).then(|| ResourceRef::new(snapshot.api_version(), it.key)),
            false => Some(ResourceRef::new(muster_api::API_VERSION, it.key)),
        }),
        placement: plan.placement.as_ref().map(ToString::to_string),
        dependency: plan.placement.is_some() && propagation.is_some_and(|propagation| propagation.implied),
        reason: reasons::verdict(plan),
        rule: snapshot.kind.custom.as_ref().and_then(|it| Some(it.rule.as_ref()?.origin.clone())),
        outranked: outranked.chain(template.iter().flat_map(|template| excluding(index, key, template))).collect(),
        waiting_for: lagging.chain(whole.map(|it| it.message.clone())).chain(rollout).chain(conflict).collect(),
        rejected: reasons::rejected(plan),
        overrides: overrides.collect(),
        warnings: Vec::new(),
        traffic: Vec::new(),
        replicas,
        clusters,
    }
}

/// `is_current` says that muster's last report is of the present template.
fn chosen(index: &Index, planned: &Planned, step: &Step, is_current: bool) -> Option<Chosen> {
    let name = &step.status.name;
    let member = planned.snapshot.members.iter().find(|member| member.name == *name)?;
    let unknown = planned.observed(name).is_err();
    // Only the running muster knows how its writes ended, and how long its removal delay is.
    let is_undone = !matches!(step.action, Action::None | Action::Inspect | Action::Recall)
        || step.status.state == CopyState::Removing;
    let stored = planned.snapshot.propagation.as_ref().and_then(|propagation| propagation.status.as_ref());
    let reported = stored.and_then(|stored| stored.clusters.iter().find(|copy| copy.name == *name));
    let reported = reported.filter(|copy| {
        unknown || (is_current && is_undone && (copy.state.is_trouble() || copy.state == step.status.state))
    });
    let status = reported.unwrap_or(&step.status);
    let counts = if unknown { status } else { &step.status };
    let propagation = planned.plan.propagation.as_ref();
    let (replicas, entry) = (propagation.and_then(|it| it.replicas), propagation.and_then(|it| it.cluster(name)));
    let placement = planned.plan.placement.as_ref().and_then(|id| index.placements.get(id).present());
    let divided = entry.filter(|entry| entry.leaving.is_none() && replicas.is_some_and(|it| it.divided));
    Some(Chosen {
        name: name.clone(),
        reason: reasons::chosen(index, planned, member),
        state: status.state,
        message: status.message.clone(),
        share: entry.and_then(|entry| entry.replicas.or(replicas.filter(|it| !it.divided).map(|it| it.total))),
        share_reason: placement.zip(divided).map(|(placement, entry)| reasons::share(&placement, entry)),
        replicas: counts.replicas,
        ready_replicas: counts.ready_replicas,
        autoscaled: counts.autoscaled,
        unknown,
    })
}
