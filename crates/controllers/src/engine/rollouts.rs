//! The host's PlacementRollouts, and the revisions that they name.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use muster_api::{ObjectKey, PlacementRollout, Presence, RolloutSpec, Time};
use muster_client::{Client, resource::ApiResource};
use muster_plan::{
    identity::RESTORE_WAIT,
    placement::PlacementId,
    report::Problem,
    rollout::{Revision, Staging},
};
use muster_runtime::{
    deliverer::Priority,
    informer::{Event, Informer, Name, Origin, Source, Store, typed},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    archive::Archive,
    board::{Board, Reportable, Sweep},
};

pub struct Rollouts {
    informer: Informer<PlacementRollout>,
    pub archive: Archive,
    stagings: Mutex<HashMap<PlacementId, Arc<Staging>>>,
    /// Held while revisions are read, so that each is read once. It holds the reads that have just failed.
    loading: tokio::sync::Mutex<HashMap<PlacementId, (Instant, Arc<str>)>>,
    /// What keeps each policy's rollout from going on, for its status.
    pub problems: Mutex<HashMap<PlacementId, Problem>>,
}

impl Rollouts {
    pub fn start(host: &Client, namespace: &str, board: &Arc<Board>) -> Self {
        let board = board.clone();
        let handler = move |event: Event<PlacementRollout>| match event {
            Event::Changed { old, new, origin, .. } => {
                let Some(id) = new.as_ref().or(old.as_ref()).map(|it| PlacementId::from(&it.spec.placement)) else {
                    return;
                };
                let [old, new] = [old, new].map(|rollout| rollout.map(|rollout| signature(&rollout.spec)));
                if old != new && origin != Origin::List {
                    board.sweeps.deliver(Sweep::Placement(id.clone()), Priority::Edit);
                }
                board.review_rollout(&id, Duration::ZERO);
                board.report(Reportable::ResolvedPlacement(id), Duration::from_millis(100));
            }
            Event::Status(status) => board.host_stands("PlacementRollouts", &status, Sweep::All),
        };
        let source = Source::known(ApiResource::of::<PlacementRollout>()).checking_definition();
        Self {
            informer: Informer::start(host.clone(), source, typed(), Box::new(handler)),
            archive: Archive::new(host, namespace),
            stagings: Mutex::default(),
            loading: Default::default(),
            problems: Mutex::default(),
        }
    }

    pub fn store(&self) -> &Store<PlacementRollout> {
        &self.informer
    }

    pub fn get(&self, id: &PlacementId) -> Presence<Arc<PlacementRollout>> {
        self.informer.get(&Name::new("", &PlacementRollout::name_for(&id.reference(""))))
    }

    /// The revision that each member of this policy is on.
    pub async fn staging(&self, id: &PlacementId) -> Result<Arc<Staging>, Arc<str>> {
        let Some(rollout) = self.get(id).known()? else { return Ok(Arc::new(Staging::empty(id.clone()))) };
        let (spec, signature) = (&rollout.spec, signature(&rollout.spec));
        let cached = || self.stagings.lock().get(id).cloned();
        if let Some(staging) = cached().filter(|staging| staging.signature == signature) {
            return Ok(staging);
        }
        let mut failed = self.loading.lock().await;
        failed.retain(|_, (at, _)| at.elapsed() < Duration::from_secs(2));
        if let Some((_, reason)) = failed.get(id) {
            return Err(reason.clone());
        }
        let earlier = cached();
        let mut revisions: Vec<Arc<Revision>> = Vec::new();
        for record in needed(spec).into_iter().filter_map(|number| spec.revision(number)) {
            let mut known = earlier.iter().flat_map(|earlier| &earlier.revisions);
            match known.find(|known| known.number == record.number && known.digest() == record.digest) {
                Some(known) => revisions.push(known.clone()),
                None => {
                    let loaded = self.archive.load(record).await;
                    let remember =
                        |reason: &Arc<str>| drop(failed.insert(id.clone(), (Instant::now(), reason.clone())));
                    revisions.extend(loaded.inspect_err(remember)?.map(Arc::new));
                }
            }
        }
        let staging = Arc::new(Staging::new(id.clone(), spec, revisions, signature));
        self.stagings.lock().insert(id.clone(), staging.clone());
        Ok(staging)
    }

    /// A policy with a member on a revision that has this object.
    pub fn holder(&self, key: &ObjectKey) -> Option<PlacementId> {
        let stagings = self.stagings.lock();
        stagings
            .values()
            .find(|it| it.in_use().any(|revision| revision.objects.contains_key(key)))
            .map(|it| it.placement.clone())
    }

    /// Whether it may have come from a backup ahead of its policy: it is new, and muster has not worked on it.
    pub fn awaits_policy(&self, id: &PlacementId, rollout: &PlacementRollout) -> bool {
        let age = rollout.metadata.creation_timestamp.as_ref().map(|created| Time::now().since(Time(created.0)));
        rollout.metadata.generation == Some(1)
            && age.is_some_and(|age| age < RESTORE_WAIT)
            && !self.stagings.lock().contains_key(id)
    }

    pub fn forget(&self, id: &PlacementId) {
        self.stagings.lock().remove(id);
        self.problems.lock().remove(id);
    }
}

/// Those that a member is on, and the newest. After an undo, those in between say what they introduced.
fn needed(spec: &RolloutSpec) -> BTreeSet<u32> {
    let succeeded = spec.revisions.iter().filter(|it| it.outcome == Some(muster_api::RevisionOutcome::Succeeded));
    let undone = succeeded.map(|revision| revision.number).filter(|number| Some(*number) > spec.good);
    spec.in_use().chain(undone).chain(spec.latest().map(|latest| latest.number)).collect()
}

/// Changes with whatever a plan reads of it.
pub fn signature(spec: &RolloutSpec) -> u64 {
    let mut hasher = DefaultHasher::new();
    let moved: Vec<_> = spec.members.iter().filter_map(|it| Some((&it.name, it.revision?, it.on_trial))).collect();
    (spec.good, &spec.kept_secrets, moved, spec.latest().map(|latest| (latest.number, &latest.secrets)))
        .hash(&mut hasher);
    hasher.finish()
}
