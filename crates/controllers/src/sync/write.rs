//! Carries out one action in one member. Every write holds a precondition, so that a race cannot hit another's object.

mod remove;
mod update;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use muster_api::{CopyState, MemberName, ObjectKey, labels};
use muster_client::{Client, Patch, RequestError, decode, resource::ApiResource};
use muster_plan::{
    content::Desired,
    copy::{ManagedCopy, Ownership, is_ours},
    footprint,
    handover::take_over,
    input::ExistingObject,
    json::text,
    output::{Action, ObjectVersion},
};
use muster_runtime::{
    informer::{CacheStatus, Store},
    lane::Turn,
};
use serde_json::{Value, json};

use super::{lanes::Job, rights};
use crate::{engine::Engine, roster::WritePass};

/// No object is ever at this version, so an apply that requires it creates or fails.
const CREATE_ONLY: &str = "1";
/// What is remembered of another's object is outside the member's budget, so it has a bound that no real one reaches.
const LARGEST_FOREIGN: usize = 16 << 10;

pub enum Outcome {
    Done,
    /// There is no copy, and this has its name.
    Found(ExistingObject),
    /// The copy was left, because deleting it would destroy this.
    Holds(String),
    /// The member may not be written to now.
    Skipped,
    /// `unsure` says that the write may yet be carried out.
    Failed {
        state: CopyState,
        message: String,
        unsure: bool,
        retry_after: Option<Duration>,
    },
}

/// Equal for two tries at the same thing.
pub fn attempt(action: &Action) -> u64 {
    let mut hasher = DefaultHasher::new();
    (std::mem::discriminant(action), action.desired().map(|desired| desired.stamp)).hash(&mut hasher);
    hasher.finish()
}

struct Writer<'a> {
    engine: &'a Engine,
    member: &'a MemberName,
    turn: &'a Turn<ObjectKey, Box<Job>>,
    key: &'a ObjectKey,
    job: &'a Job,
    /// For reading. Writes go through [`Self::pass`].
    client: Client,
    resource: Arc<ApiResource>,
    path: String,
}

/// Ends an action before it is done.
enum Stop {
    Request(RequestError),
    With(Outcome),
}

impl From<RequestError> for Stop {
    fn from(error: RequestError) -> Self {
        Self::Request(error)
    }
}

fn is_conflict(stop: &Stop) -> bool {
    matches!(stop, Stop::Request(error) if error.code() == Some(409))
}

fn refusal(state: CopyState, message: impl Into<String>) -> Stop {
    Stop::With(Outcome::Failed { state, message: message.into(), unsure: false, retry_after: None })
}

pub async fn carry_out(engine: &Engine, member: &MemberName, turn: &Turn<ObjectKey, Box<Job>>, job: &Job) -> Outcome {
    let key = turn.key();
    let store = job.kind.copies().informer.member(member).filter(|store| store.status() == CacheStatus::Synced);
    let Some((client, resource)) = engine.clients.client(member).zip(store.and_then(|store| store.resource())) else {
        return Outcome::Skipped;
    };
    if resource.namespaced == key.namespace.is_empty() {
        let scope = if resource.namespaced {
            "namespaced in the member, and its manifest names no namespace"
        } else {
            "cluster-scoped in the member; put it in a ClusterBundle, without a namespace"
        };
        return Outcome::Failed {
            state: CopyState::Failed,
            message: format!("{} is {scope}", key.kind),
            unsure: false,
            retry_after: None,
        };
    }
    // The copies may be watched in another version than a manifest is in.
    let resource = match job.action.desired().is_some() && resource.api_version() != *job.api_version {
        true => Arc::new(ApiResource::new(&job.api_version, &resource.kind, &resource.plural, resource.namespaced)),
        false => resource,
    };
    let path = resource.object(&key.namespace, &key.name);
    let writer = Writer { engine, member, turn, key, job, client, resource, path };
    match writer.act().await {
        Ok(outcome) | Err(Stop::With(outcome)) => outcome,
        Err(Stop::Request(error)) => writer.failure(&error),
    }
}

impl Writer<'_> {
    async fn act(&self) -> Result<Outcome, Stop> {
        let (member, key) = (self.member, self.key);
        match &self.job.action {
            Action::None => {}
            Action::Inspect => return self.inspect().await,
            Action::Create(desired) => return self.create(desired).await,
            Action::Update { desired, target, exact, repair } => {
                self.update(desired, target, *exact).await?;
                if *repair {
                    tracing::info!(%member, "repaired {key}");
                }
            }
            // Boxed, so that the common writes do not carry the room for these.
            Action::Adopt { desired, target } => Box::pin(self.adopt(desired, target)).await?,
            Action::Delete(target) => Box::pin(self.delete(target)).await?,
            Action::DeleteKeepingData { target, or_release } => {
                Box::pin(self.delete_keeping_data(target, *or_release)).await?;
            }
            Action::Release { target, stop } => Box::pin(self.release(target, *stop)).await?,
        }
        Ok(Outcome::Done)
    }

    fn failure(&self, error: &RequestError) -> Outcome {
        let words = match error.status() {
            Some(status) if status.code == 404 && status.details_name.is_empty() => {
                format!("the member does not serve {} {}", self.resource.api_version(), self.resource.kind)
            }
            _ => error.to_string(),
        };
        let words = self.job.action.desired().map_or_else(|| words.clone(), |desired| desired.content.redact(&words));
        let verb = match self.job.action {
            Action::None | Action::Inspect => "read",
            Action::Create(_) => "create",
            Action::Update { .. } => "update",
            Action::Adopt { .. } => "adopt",
            Action::Delete(_) | Action::DeleteKeepingData { .. } => "delete",
            Action::Release { .. } => "release",
        };
        let state = match error.code() {
            None => CopyState::Unreachable,
            Some(409 | 429) if self.job.action.removes() => CopyState::Removing,
            Some(409 | 429) => CopyState::Pending,
            Some(_) => CopyState::Failed,
        };
        let unanswered = error.code().is_none_or(|code| code >= 502) && !matches!(error, RequestError::Credentials(_));
        let unsure = unanswered && matches!(self.job.action, Action::Create(_) | Action::Adopt { .. });
        Outcome::Failed {
            state,
            message: format!("cannot {verb} it: {words}"),
            unsure,
            retry_after: error.retry_after(),
        }
    }

    /// Leave to make one write, if the member still allows it, and a client with the rights that it allows.
    fn pass(&self, privileged: bool) -> Result<(WritePass, Client), Stop> {
        let pass = self.engine.roster.pass(self.member).filter(|pass| pass.member.uid == self.job.member.uid);
        let pass = pass.ok_or(Stop::With(Outcome::Skipped))?;
        if let Some(admitted) = pass.member.spec.namespaces.as_ref().filter(|_| self.job.action.desired().is_some())
            && self.key.home().is_some()
            && !self.job.namespace.as_ref().is_some_and(|namespace| admitted.matches(&namespace.labels))
        {
            return Err(Stop::With(Outcome::Skipped));
        }
        let client = rights::writing(&self.client, &pass.member, self.key, privileged);
        Ok((pass, client))
    }

    /// Takes text, which is a tenth of a `Value`'s size, since thousands of writes can be under way.
    async fn patch(&self, patch: Patch, body: String) -> Result<Bytes, Stop> {
        let (_pass, client) = self.pass(self.job.privileged)?;
        Ok(client.patch(&self.path, patch, body.into()).await?)
    }

    /// The cache of the moment, which may be a newer one than the action was planned from.
    fn store(&self) -> Option<Arc<Store<ManagedCopy>>> {
        self.engine.kinds.running(&self.key.kind)?.watched_copies()?.member(self.member)
    }

    fn saw(&self, object: &[u8]) {
        self.store().inspect(|store| store.wrote(object));
    }

    fn body(&self, desired: &Desired, uid: Option<&str>, version: Option<&str>) -> String {
        let mut manifest = desired.manifest(&self.engine.settings.federation, &self.job.record);
        for (field, value) in [("uid", uid), ("resourceVersion", version)] {
            value.inspect(|value| manifest["metadata"][field] = (*value).into());
        }
        manifest.to_string()
    }

    async fn apply(&self, desired: &Desired, uid: Option<&str>, version: &str) -> Result<(), Stop> {
        self.applied(desired, &self.patch(Patch::Apply, self.body(desired, uid, Some(version))).await?)
    }

    fn applied(&self, desired: &Desired, reply: &[u8]) -> Result<(), Stop> {
        self.saw(reply);
        let cached = self.store().and_then(|store| store.get(&self.key.into()).present());
        let is_stamped = |copy: &ManagedCopy| copy.stamp == Some(desired.stamp) && copy.written_under(&self.job.record);
        if !cached.is_some_and(|copy| is_stamped(&copy))
            && !self.job.kind.reader.ours(&decode(reply)?).is_some_and(|it| is_stamped(&it))
        {
            return Err(refusal(CopyState::Failed, "the member's admission removes muster's label or annotations"));
        }
        Ok(())
    }

    async fn create(&self, desired: &Desired) -> Result<Outcome, Stop> {
        let lacks_namespace =
            |error: &RequestError| error.status().is_some_and(|it| it.code == 404 && it.details_kind == "namespaces");
        let mut applied = self.apply(desired, None, CREATE_ONLY).await;
        if matches!(&applied, Err(Stop::Request(error)) if lacks_namespace(error)) && self.resource.namespaced {
            self.create_namespace().await?;
            self.turn.token().await;
            applied = self.apply(desired, None, CREATE_ONLY).await;
        }
        match applied {
            Ok(()) => tracing::debug!(member = %self.member, "created {}", self.key),
            // The server may find fault with a change to another's object before it compares the versions.
            Err(Stop::Request(error)) if matches!(error.code(), Some(409 | 422)) => {
                return match self.inspect().await? {
                    Outcome::Found(ExistingObject::Nobody) => Err(error.into()),
                    found => Ok(found),
                };
            }
            Err(stop) => return Err(stop),
        }
        Ok(Outcome::Done)
    }

    async fn create_namespace(&self) -> Result<(), Stop> {
        let identity = self.engine.identity.get().ok_or(Stop::With(Outcome::Skipped))?;
        let metadata = json!({
            "name": self.key.namespace,
            "labels": self.job.namespace.as_ref().map(|namespace| namespace.portable_labels()),
            "annotations": {labels::CREATED_FOR: identity.created_for(&self.engine.settings.federation)},
        });
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        self.turn.token().await;
        // Its labels come from the host, where its owner may have chosen them.
        let (_pass, client) = self.pass(false)?;
        match client.create(&ApiResource::namespaces().collection(""), body.to_string().into()).await {
            Err(error) if error.code() != Some(409) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn inspect(&self) -> Result<Outcome, Stop> {
        let Some(body) = self.client.find(&self.path).await? else { return Ok(Outcome::Found(ExistingObject::Nobody)) };
        let object = decode(&body)?;
        if is_ours(&object, &self.engine.settings.federation) {
            self.saw(&body);
            return Ok(Outcome::Found(ExistingObject::Unchecked));
        }
        let foreign = self.job.kind.reader.foreign(&object);
        if footprint::of_foreign(&foreign) > LARGEST_FOREIGN {
            return Err(refusal(CopyState::Failed, "the member has an object of this name with oversized metadata"));
        }
        Ok(Outcome::Found(ExistingObject::Foreign(Arc::new(foreign))))
    }

    /// The object as it is now, unless it is not the one that was planned for.
    async fn live(&self, target: &ObjectVersion) -> Result<Option<Value>, Stop> {
        let live: Option<Value> = self.client.find(&self.path).await?.map(|body| decode(&body)).transpose()?;
        Ok(live.filter(|live| live["metadata"]["uid"] == *target.uid))
    }

    /// The copy as it is now. The action ends if that is no longer ours, or is another object.
    async fn still_ours(&self, target: &ObjectVersion) -> Result<(Value, ManagedCopy), Stop> {
        let state = if self.job.action.removes() { CopyState::Removing } else { CopyState::Pending };
        let live = self.live(target).await?.ok_or_else(|| refusal(state, "the copy was deleted in the member"))?;
        let Some(copy) = self.job.kind.reader.ours(&live) else {
            self.saw(live.to_string().as_bytes());
            return Err(refusal(state, "the copy has lost muster's label"));
        };
        if !self.engine.owns(&self.key.kind, &live) {
            self.saw(live.to_string().as_bytes());
            return Err(refusal(state, "another host has taken the copy over"));
        }
        Ok((live, copy))
    }

    async fn adopt(&self, desired: &Desired, target: &ObjectVersion) -> Result<(), Stop> {
        let reader = &self.job.kind.reader;
        let Some(mut live) = self.live(target).await? else { return Err(Stop::With(self.inspect().await?)) };
        let foreign = reader.foreign(&live);
        let planned = self.engine.board.memos.lock().get(self.key).and_then(|memo| {
            match &memo.notes.get(self.member)?.existing {
                ExistingObject::Foreign(planned) => Some(planned.live.vitals.replicas.map(|replicas| replicas.desired)),
                _ => None,
            }
        });
        let resized = planned != Some(foreign.live.vitals.replicas.map(|replicas| replicas.desired));
        if resized || foreign.live.terminating || matches!(foreign.claim, Ownership::Taken(_)) {
            return Err(Stop::With(self.inspect().await?));
        }
        if let Some(patch) = take_over(&live, &desired.content.manifest(), reader.replicas_at()) {
            live = decode(&self.patch(Patch::Merge, patch.to_string()).await?)?;
            self.turn.token().await;
        }
        self.apply(desired, Some(&target.uid), text(&live["metadata"]["resourceVersion"])).await?;
        if desired.adopted {
            tracing::info!(member = %self.member, "adopted {}", self.key);
        }
        Ok(())
    }
}
