//! The `rollout` controller: takes a revision when a staged Placement's objects have changed, and moves it on.
//!
//! It writes only to the host: which revision each member is on. The `sync` controller carries that out.

mod snapshot;
mod vitality;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::FutureExt;
use muster_api::{MemberName, Phase, PlacementRollout, Presence, RevisionRecord, RolloutSpec, Time};
use muster_client::{Patch, Preconditions, RequestError, resource::ApiResource};
use muster_plan::{
    placement::{PlacementId, ResolvedPlacement},
    report::Problem,
    rollout::{Baseline, Due, Edits, Participant, Revision, Staging, advance, begin, lose_good},
};
use muster_runtime::{
    deliverer::run_workers,
    informer::{CacheStatus, Name},
    registry::{Failure, Registration},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    Context,
    engine::{Engine, board::Reportable, rollouts::signature},
    events::News,
};

pub(crate) const REGISTRATION: Registration<Context> = Registration {
    name: "rollout",
    about: "Takes revisions, and moves them through the stages of the Placements that have a rollout",
    workers: 2,
    on_by_default: true,
    start: |context, workers, stop| run(context, workers, stop).boxed(),
};

/// How often a rollout is looked at whose Placement has gone.
const ORPHANED: Duration = Duration::from_secs(60);
/// How often a rollout that is under way is looked at without any news.
const POLL: Duration = Duration::from_secs(2);
const SHORTLY: Duration = Duration::from_millis(250);

/// What is remembered of one policy between passes.
#[derive(Default)]
struct Watch {
    edits: Edits,
    /// The digest of what no revision can hold, and why. Compressing it again would only cost time.
    unstorable: Option<(String, Problem)>,
    history: vitality::History,
}

async fn run(context: Arc<Context>, workers: usize, stop: CancellationToken) -> Result<(), Failure> {
    let engine = context.engine().clone();
    engine.board.rolling.store(true, Ordering::Release);
    let recorded =
        engine.rollouts.store().entries().into_iter().map(|(_, rollout)| PlacementId::from(&rollout.spec.placement));
    for id in engine.placements.all().iter().map(|placement| placement.id.clone()).chain(recorded) {
        engine.board.review_rollout(&id, Duration::ZERO);
    }
    let watches = Arc::new(Mutex::new(HashMap::<PlacementId, Watch>::new()));
    run_workers(engine.board.rollouts.clone(), workers, stop, move |id, _| {
        let (engine, watches) = (engine.clone(), watches.clone());
        async move {
            let mut watch = watches.lock().remove(&id).unwrap_or_default();
            let outcome = review(&engine, &id, &mut watch).await;
            let mut problems = engine.rollouts.problems.lock();
            if problems.get(&id) != outcome.as_ref().err() {
                outcome.as_ref().inspect_err(|problem| tracing::warn!("{id}: {}", problem.message)).ok();
                engine.board.report(Reportable::ResolvedPlacement(id.clone()), Duration::from_secs(1));
            }
            problems.remove(&id);
            problems.extend(outcome.clone().err().map(|problem| (id.clone(), problem)));
            if let Some(delay) = outcome.unwrap_or(Some(POLL * 2)) {
                engine.board.review_rollout(&id, delay);
                watches.lock().insert(id, watch);
            }
        }
    })
    .await
}

/// Returns when to look again.
async fn review(engine: &Engine, id: &PlacementId, watch: &mut Watch) -> Result<Option<Duration>, Problem> {
    if engine.statuses().iter().any(|(_, status)| *status != CacheStatus::Synced) {
        return Ok(Some(SHORTLY * 2));
    }
    let stored = engine
        .rollouts
        .get(id)
        .known()
        .map_err(|why| Problem::frozen(format!("cannot read its PlacementRollout: {why}")))?;
    let placement = match engine.placements.presence(id) {
        Presence::Present(placement) if placement.rules.rollout.is_some() => placement,
        _ if stored.is_none() => return Ok(None),
        Presence::Unknown(_) => return Ok(Some(POLL)),
        // It may come back, and its members should then be where they were.
        Presence::Absent if engine.records.names_policy(id) => return Ok(Some(ORPHANED)),
        Presence::Absent if stored.as_deref().is_some_and(|it| engine.rollouts.awaits_policy(id, it)) => {
            return Ok(Some(ORPHANED));
        }
        _ => return discard(engine, id, stored.as_deref()).await,
    };
    let staging = engine.rollouts.staging(id).await.map_err(Problem::frozen)?;
    let Some(live) = snapshot::take(engine, &placement).await else { return Ok(Some(SHORTLY)) };
    let new = || RolloutSpec { placement: id.reference(""), ..RolloutSpec::default() };
    let mut state = stored.as_ref().map_or_else(new, |stored| stored.spec.clone());

    if signature(&state) != staging.signature && stored.is_some() {
        return Ok(Some(SHORTLY));
    }
    if staging.good.is_none() {
        lose_good(&mut state);
    }

    let latest = state.latest().and_then(|latest| staging.revision(latest.number));
    let digest = live.digest_beside(latest);
    let is_new = latest.is_none() || state.latest().is_some_and(|latest| latest.digest != digest);
    let (now, phase) =
        (Time::now(), if placement.rules.suspend && !state.phase.has_ended() { Phase::Paused } else { state.phase });
    let due = watch.edits.due(&live, Baseline { good: staging.good.as_deref(), latest, phase }, now);
    let (mut wait, mut is_recorded) = (None, false);
    state.settling = is_new;
    match due {
        _ if live.objects.is_empty() && stored.is_none() => return Ok(None),
        Due::At(due) if is_new && due > now => {
            if stored.is_none() {
                return Ok(Some(due.since(now)));
            }
            wait = Some(due.since(now));
        }
        Due::At(_) if is_new && live.objects.is_empty() => return discard(engine, id, stored.as_deref()).await,
        Due::At(_) if is_new => {
            if let Some((_, problem)) = watch.unstorable.as_ref().filter(|(refused, _)| *refused == digest) {
                return Err(problem.clone());
            }
            let outcome = record(engine, &placement, &staging, live, &mut state).await;
            watch.unstorable =
                outcome.clone().err().filter(|problem| problem.reason == "Invalid").map(|problem| (digest, problem));
            if !outcome? {
                return Ok(Some(SHORTLY));
            }
            (state.settling, is_recorded) = (false, true);
        }
        _ if placement.rules.suspend || state.phase.has_ended() => {}
        _ => {
            let (Some(members), Some(rules), Some(latest)) =
                (engine.roster.members(), &placement.rules.rollout, latest)
            else {
                return Ok(Some(POLL));
            };
            let Some(vitalities) = vitality::of(engine, &placement, &staging, latest, &state, &mut watch.history)
            else {
                return Ok(Some(SHORTLY));
            };
            let participants = members.iter().filter_map(|member| {
                let vitality = vitalities.get(&member.name)?.clone();
                Some(Participant { name: &member.name, labels: &member.labels, health: vitality })
            });
            let describe = |members: &[&MemberName]| {
                let revisions = members.iter().map(|member| staging.revision_of(member));
                let distinct: BTreeMap<_, _> = revisions.map(|it| (it.map(|it| it.number), it)).collect();
                latest.changes(distinct.into_values())
            };
            wait =
                advance(&mut state, rules, &Vec::from_iter(participants), &describe, now).map(|wake| wake.since(now));
        }
    }
    if stored.as_ref().is_none_or(|stored| stored.spec != state) {
        match store(engine, stored.as_deref(), &state).await {
            Ok(()) => tell(engine, &placement, stored.as_deref().map(|stored| &stored.spec), &state),
            Err(error) if crate::sync::is_overtaken(&error) => return Ok(Some(SHORTLY)),
            Err(error) => return Err(Problem::frozen(format!("cannot write its PlacementRollout: {error}"))),
        }
        if is_recorded && let Err(error) = engine.rollouts.archive.prune(id, &state.revisions).await {
            tracing::warn!("{id}: cannot delete its old revisions: {error}");
        }
    }
    Ok((!state.phase.has_ended() || state.settling).then(|| wait.unwrap_or(POLL).min(POLL)))
}

/// Stores `live` and makes it the newest revision. Returns false if it is too early to say what it introduces.
async fn record(
    engine: &Engine,
    placement: &ResolvedPlacement,
    staging: &Staging,
    mut live: Revision,
    state: &mut RolloutSpec,
) -> Result<bool, Problem> {
    let Some(in_place) = vitality::is_in_place(engine, placement, staging) else { return Ok(false) };
    live.number = state.latest().map_or(1, |latest| latest.number + 1);
    snapshot::mark_introduced(engine, staging, &mut live);
    let revision = RevisionRecord {
        number: live.number,
        digest: live.digest(),
        created: Time::now().to_second(),
        secrets: engine.rollouts.archive.store(&placement.id, &live).await?,
        changes: live.changes([staging.good.as_deref()]),
        outcome: None,
    };
    begin(state, revision, in_place && staging.revisions.is_empty());
    Ok(true)
}

async fn store(engine: &Engine, old: Option<&PlacementRollout>, state: &RolloutSpec) -> Result<(), RequestError> {
    let (resource, name) = (ApiResource::of::<PlacementRollout>(), PlacementRollout::name_for(&state.placement));
    let reply = match old {
        None => {
            let body = json!(PlacementRollout::new(&name, state.clone()));
            engine.host.create(&resource.collection(""), body.to_string().into()).await?
        }
        Some(old) => {
            let patch = json!([
                {"op": "test", "path": "/metadata/resourceVersion", "value": old.metadata.resource_version},
                {"op": "replace", "path": "/spec", "value": state},
            ]);
            engine.host.patch(&resource.object("", &name), Patch::Json, patch.to_string().into()).await?
        }
    };
    engine.rollouts.store().wrote(&reply);
    Ok(())
}

fn tell(engine: &Engine, placement: &ResolvedPlacement, old: Option<&RolloutSpec>, new: &RolloutSpec) {
    let story = |state: &RolloutSpec| (state.phase, state.stage.clone(), state.latest().map(|latest| latest.number));
    if old.map(story) != Some(story(new)) && (new.phase.has_ended() || !new.stage.is_empty()) {
        let is_warning = matches!(new.phase, Phase::Halted | Phase::RolledBack | Phase::Unproven);
        let begins = new.phase == Phase::Progressing && !new.changes.is_empty();
        let message = if begins { format!("{} with: {}", new.message, new.changes) } else { new.message.clone() };
        tracing::info!("{}: {}", placement.id, new.message);
        let reason = format!("Rollout{}", new.phase);
        engine.events.on_policy(placement, News { is_warning, reason, message });
    }
}

/// Forgets the revisions of a policy that has no rollout, or nothing to roll out, any more.
async fn discard(
    engine: &Engine,
    id: &PlacementId,
    stored: Option<&PlacementRollout>,
) -> Result<Option<Duration>, Problem> {
    let failed = |error| Problem::frozen(format!("cannot delete its revisions: {error}"));
    engine.rollouts.archive.prune(id, &[]).await.map_err(failed)?;
    if let Some(metadata) = stored.map(|stored| &stored.metadata) {
        let [name, uid, version] =
            [&metadata.name, &metadata.uid, &metadata.resource_version].map(|it| it.as_deref().unwrap_or_default());
        let path = ApiResource::of::<PlacementRollout>().object("", name);
        engine.host.delete(&path, Preconditions { uid, resource_version: None }).await.map_err(failed)?;
        engine.rollouts.store().deleted(&Name::new("", name), version);
    }
    engine.rollouts.forget(id);
    Ok(None)
}
