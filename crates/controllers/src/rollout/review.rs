//! One look at one Placement's rollout: takes a revision if its objects have changed, and moves the newest on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use dashmap::DashMap;
use muster_api::{MemberName, Phase, PlacementRollout, Presence, RevisionRecord, RolloutSpec, Time};
use muster_client::{Patch, Preconditions, RequestError, resource::ApiResource};
use muster_index::{WatchManager, live_revision, mark_introduced, signature};
use muster_plan::{
    member::Member,
    placement::{PlacementId, ResolvedPlacement},
    report::Problem,
    rollout::{Baseline, Due, Edits, Participant, Revision, Staging, advance, begin, lose_good, trim_actions},
};
use muster_runtime::{
    events::Notice,
    informer::{CacheStatus, Name},
};
use serde_json::json;

use super::{
    health::{History, is_in_place, member_health},
    origin::origin,
};
use crate::{context::Context, events::on_placement, host_writes::is_overtaken};

/// How often a rollout is looked at whose Placement has gone.
const ORPHANED: Duration = Duration::from_secs(60);
/// How often a rollout that is under way is looked at without any news.
const POLL: Duration = Duration::from_secs(2);
pub const RETRY_SOON: Duration = Duration::from_millis(250);

/// What is remembered of one Placement between passes.
#[derive(Default)]
pub struct RolloutState {
    edits: Edits,
    /// The digest of what no revision can hold, and why. Compressing it again would only cost time.
    unstorable: Option<(String, Problem)>,
    history: History,
}

pub struct Reviewer {
    pub context: Arc<Context>,
    pub watches: Arc<WatchManager>,
    pub states: DashMap<PlacementId, RolloutState>,
}

impl Reviewer {
    /// What a review came to, for a debug log.
    pub fn describe(&self, id: &PlacementId, outcome: &Result<Option<Duration>, Problem>) -> String {
        match (outcome, self.watches.index().rollouts.get(id).present()) {
            (Err(problem), _) => format!("{}: {}", problem.reason, problem.message),
            (Ok(_), Some(rollout)) => format!("{}: {}", rollout.spec.phase, rollout.spec.message),
            (Ok(_), None) => "it has no rollout".into(),
        }
    }

    /// Returns when to look again. A rollout that only waits for news is looked at no more often than `interval`.
    pub async fn review(
        &self,
        id: &PlacementId,
        remembered: &mut RolloutState,
        interval: Duration,
    ) -> Result<Option<Duration>, Problem> {
        let index = &self.watches.index();
        if index.statuses().iter().any(|(_, status)| *status != CacheStatus::Synced) {
            return Ok(Some(RETRY_SOON * 2));
        }
        let unreadable = |why| Problem::frozen(format!("cannot read its PlacementRollout: {why}"));
        let stored = index.rollouts.get(id).known().map_err(unreadable)?;
        let placement = match index.placements.get(id) {
            Presence::Present(placement) if placement.rules.rollout.is_some() => placement,
            _ if stored.is_none() => return Ok(None),
            Presence::Unknown(_) => return Ok(Some(POLL)),
            // It may come back, and its members should then be where they were.
            Presence::Absent if index.propagations.names_placement(id) => return Ok(Some(ORPHANED)),
            Presence::Absent if stored.as_deref().is_some_and(|it| index.rollouts.awaits_placement(id, it)) => {
                return Ok(Some(ORPHANED));
            }
            _ => return self.discard(id, stored.as_deref()).await,
        };
        let staging = self.watches.load_revisions(id).await.map_err(Problem::frozen)?;
        let Ok(live) = self.watches.read(|index| live_revision(index, &placement)).await else {
            return Ok(Some(RETRY_SOON));
        };
        let new = || RolloutSpec { placement: id.reference(""), ..RolloutSpec::default() };
        let mut state = stored.as_ref().map_or_else(new, |stored| stored.spec.clone());

        if signature(&state) != staging.signature && stored.is_some() {
            return Ok(Some(RETRY_SOON));
        }
        if staging.good.is_none() {
            lose_good(&mut state);
        }
        let Some(members) = index.members() else { return Ok(Some(POLL)) };
        let chosen = members.iter().map(AsRef::as_ref).filter(|it| placement.sets().any(|set| it.is_in(set)));
        let chosen = Vec::from_iter(chosen);
        if self.amend(id, &staging, &chosen, &mut state).await? {
            self.save(&placement, stored.as_deref(), &state, true).await?;
            return Ok(Some(RETRY_SOON));
        }
        let live = live.pinning_values(&chosen).unwrap_or(live);

        let latest = state.latest().and_then(|latest| staging.revision(latest.number));
        let digest = live.digest_beside(latest);
        let is_new = latest.is_none() || state.latest().is_some_and(|latest| latest.digest != digest);
        let now = Time::now();
        let phase = if placement.rules.suspend && !state.phase.has_ended() { Phase::Paused } else { state.phase };
        let due = remembered.edits.due(&live, Baseline { good: staging.good.as_deref(), latest, phase }, now);
        let due = if std::mem::take(&mut state.revise_now) { Due::At(now) } else { due };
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
            Due::At(_) if is_new && live.objects.is_empty() => return self.discard(id, stored.as_deref()).await,
            Due::At(_) if is_new => {
                if let Some((_, problem)) = remembered.unstorable.as_ref().filter(|(refused, _)| *refused == digest) {
                    return Err(problem.clone());
                }
                let outcome = self.record(&placement, &staging, live, &mut state).await;
                let invalid = outcome.as_ref().err().filter(|problem| problem.reason == "Invalid");
                remembered.unstorable = invalid.map(|problem| (digest, problem.clone()));
                if !outcome? {
                    return Ok(Some(RETRY_SOON));
                }
                (state.settling, is_recorded) = (false, true);
            }
            _ if placement.rules.suspend || state.phase.has_ended() => {}
            _ => {
                let (Some(rules), Some(latest)) = (&placement.rules.rollout, latest) else {
                    return Ok(Some(POLL));
                };
                let Some(healths) =
                    member_health(index, &self.context, &placement, &staging, latest, &state, &mut remembered.history)
                else {
                    return Ok(Some(RETRY_SOON));
                };
                let participants = members.iter().filter_map(|member| {
                    let health = healths.get(&member.name)?.clone();
                    let unhindered_since = remembered.history.unhindered_since(member);
                    let is_untouched = remembered.history.untouched.contains(&member.name);
                    Some(Participant {
                        name: &member.name,
                        labels: &member.labels,
                        health,
                        unhindered_since,
                        is_untouched,
                    })
                });
                let describe = |members: &[&MemberName]| {
                    let revisions = members.iter().map(|member| staging.revision_of(member));
                    let distinct: BTreeMap<_, _> = revisions.map(|it| (it.map(|it| it.number), it)).collect();
                    latest.changes(distinct.into_values())
                };
                wait = advance(&mut state, rules, &Vec::from_iter(participants), &describe, now)
                    .map(|wake| wake.since(now));
            }
        }
        trim_actions(&mut state);
        if !self.save(&placement, stored.as_deref(), &state, is_recorded).await? {
            return Ok(Some(RETRY_SOON));
        }
        let poll = POLL.max(interval);
        Ok((!state.phase.has_ended() || state.settling).then(|| wait.unwrap_or(poll).min(poll)))
    }

    /// Has the revisions hold the values of the members that they now apply to. A member that joins or leaves is no
    /// change to roll out, and yet a later change of its values must find the old ones kept. Returns whether any
    /// revision was stored again.
    async fn amend(
        &self,
        id: &PlacementId,
        staging: &Staging,
        members: &[&Member],
        state: &mut RolloutSpec,
    ) -> Result<bool, Problem> {
        let mut is_amended = false;
        for amended in staging.revisions.iter().filter_map(|it| it.pinning_values(members)) {
            if let Some(record) = state.revisions.iter_mut().find(|it| it.number == amended.number) {
                (record.digest, record.secrets) = (amended.digest(), self.watches.archive.store(id, &amended).await?);
                is_amended = true;
            }
        }
        Ok(is_amended)
    }

    /// Writes `state` if it differs. `has_archived` says that it names other Secrets than before. Returns false if
    /// someone else wrote first.
    async fn save(
        &self,
        placement: &ResolvedPlacement,
        stored: Option<&PlacementRollout>,
        state: &RolloutSpec,
        has_archived: bool,
    ) -> Result<bool, Problem> {
        if stored.is_some_and(|stored| stored.spec == *state) {
            return Ok(true);
        }
        match self.store(stored, state).await {
            Ok(()) => self.tell(placement, stored.map(|stored| &stored.spec), state),
            Err(error) if is_overtaken(&error) => return Ok(false),
            Err(error) => return Err(Problem::frozen(format!("cannot write its PlacementRollout: {error}"))),
        }
        if has_archived && let Err(error) = self.watches.archive.prune(&placement.id, &state.revisions).await {
            tracing::warn!("{}: cannot delete its old revisions: {error}", placement.id);
        }
        Ok(true)
    }

    /// Stores `live` and makes it the newest revision. Returns false if it is too early to say what it introduces.
    async fn record(
        &self,
        placement: &ResolvedPlacement,
        staging: &Staging,
        mut live: Revision,
        state: &mut RolloutSpec,
    ) -> Result<bool, Problem> {
        let index = &self.watches.index();
        let Some(in_place) = is_in_place(index, &self.context, placement, staging) else { return Ok(false) };
        live.number = state.latest().map_or(1, |latest| latest.number + 1);
        mark_introduced(index, staging, &mut live);
        let before = state.latest().and_then(|latest| staging.revision(latest.number));
        let (change_cause, managers) = origin(&self.context.host, index, &live, before).await;
        let revision = RevisionRecord {
            change_cause,
            managers,
            number: live.number,
            digest: live.digest(),
            created: Time::now().to_second(),
            secrets: self.watches.archive.store(&placement.id, &live).await?,
            changes: live.changes([staging.good.as_deref()]),
            outcome: None,
        };
        begin(state, revision, in_place && staging.revisions.is_empty());
        Ok(true)
    }

    async fn store(&self, old: Option<&PlacementRollout>, state: &RolloutSpec) -> Result<(), RequestError> {
        let (resource, name) = (ApiResource::of::<PlacementRollout>(), PlacementRollout::name_for(&state.placement));
        let reply = match old {
            None => {
                let body = json!(PlacementRollout::new(&name, state.clone()));
                self.context.host.create(&resource.collection(""), body.to_string().into()).await?
            }
            Some(old) => {
                let patch = json!([
                    {"op": "test", "path": "/metadata/resourceVersion", "value": old.metadata.resource_version},
                    {"op": "replace", "path": "/spec", "value": state},
                ]);
                self.context.host.patch(&resource.object("", &name), Patch::Json, patch.to_string().into()).await?
            }
        };
        self.watches.host.rollouts.wrote(&reply);
        Ok(())
    }

    fn tell(&self, placement: &ResolvedPlacement, old: Option<&RolloutSpec>, new: &RolloutSpec) {
        let story =
            |state: &RolloutSpec| (state.phase, state.stage.clone(), state.latest().map(|latest| latest.number));
        if old.map(story) != Some(story(new)) && (new.phase.has_ended() || !new.stage.is_empty()) {
            let is_warning = matches!(new.phase, Phase::Halted | Phase::RolledBack | Phase::Unproven);
            let begins = new.phase == Phase::Progressing && !new.changes.is_empty();
            let message = if begins { format!("{} with: {}", new.message, new.changes) } else { new.message.clone() };
            tracing::info!("{}: {}", placement.id, new.message);
            let reason = format!("Rollout{}", new.phase);
            on_placement(&self.context.recorder, placement, Notice { is_warning, reason, message });
        }
    }

    /// Forgets the revisions of a Placement that has no rollout, or nothing to roll out, any more.
    async fn discard(&self, id: &PlacementId, stored: Option<&PlacementRollout>) -> Result<Option<Duration>, Problem> {
        let failed = |error| Problem::frozen(format!("cannot delete its revisions: {error}"));
        self.watches.archive.prune(id, &[]).await.map_err(failed)?;
        if let Some(metadata) = stored.map(|stored| &stored.metadata) {
            let [name, uid, version] =
                [&metadata.name, &metadata.uid, &metadata.resource_version].map(|it| it.as_deref().unwrap_or_default());
            let path = ApiResource::of::<PlacementRollout>().object("", name);
            self.context.host.delete(&path, Preconditions { uid, resource_version: None }).await.map_err(failed)?;
            self.watches.host.rollouts.deleted(&Name::new("", name), version);
        }
        self.watches.unload_revisions(id);
        Ok(None)
    }
}
