//! What every verb shares: the write, its destination, and the requests that they are made of.

use std::sync::Arc;

use bytes::Bytes;
use muster_api::{CopyState, GroupKind, MemberName, ObjectKey};
use muster_client::{Client, Patch, RequestError, decode, resource::ApiResource};
use muster_plan::{
    content::Desired,
    copy::{CopyReader, Foreign, ManagedCopy},
    history::WriteOutcome,
    identity::Identity,
    input::Namespace,
    member::Member,
    output::{Action, ObjectVersion},
};
use serde_json::Value;

/// How often a removal that lost to a change of the copy's status is tried again at once.
pub const REMOVAL_RETRIES: usize = 8;

/// One action on one object in one member.
pub struct Write {
    pub action: Action,
    /// The member as it was when the action was planned.
    pub member: Arc<Member>,
    pub reader: Arc<CopyReader>,
    /// The version that the manifest is in.
    pub api_version: Arc<str>,
    /// The UID of the Propagation that the copy is written under.
    pub propagation_uid: Arc<str>,
    /// The object's namespace in the host.
    pub namespace: Option<Arc<Namespace>>,
    /// What had the copy's name when the action was planned.
    pub inspected: Option<Arc<Foreign>>,
    /// It has muster's own rights, even in a member that impersonates.
    pub privileged: bool,
    /// A deletion keeps what the copy owns, as that of its template did.
    pub orphans: bool,
}

/// What a write needs from the running muster, for its one object and member.
pub trait Destination: Sync {
    /// While it is held, the member counts as being written to.
    type Permit: Send;

    /// Asked before each request that writes. It gives the member as it is now, unless that takes no writes.
    fn permit(&self) -> Option<(Self::Permit, Arc<Member>)>;
    /// Waits until the member's rate limit allows one more request.
    fn token(&self) -> impl Future<Output = ()> + Send;
    /// Returns once the host counts this removal.
    fn announce_removal(&self) -> impl Future<Output = Result<(), RequestError>> + Send;

    fn federation(&self) -> &str;
    fn identity(&self) -> Option<Arc<Identity>>;
    /// Whether an object in the member is a copy of this host's.
    fn owns(&self, kind: &GroupKind, object: &Value) -> bool;

    /// The copy as last seen, which may be newer than the one that the action was planned from.
    fn cached(&self) -> Option<Arc<ManagedCopy>>;
    /// The member has answered with this object.
    fn observed(&self, object: &[u8]);
    /// The copy was deleted at this version.
    fn deleted(&self, resource_version: &str);
}

pub struct Writer<'a, D> {
    pub destination: &'a D,
    pub member: &'a MemberName,
    pub key: &'a ObjectKey,
    pub write: &'a Write,
    /// For reading. Writes go through [`Self::permit`].
    pub client: Client,
    /// The kind as it is watched, and as it is written.
    pub served: Arc<ApiResource>,
    pub resource: Arc<ApiResource>,
    pub path: String,
}

/// Ends an action before it is done.
pub enum Stop {
    Request(RequestError),
    With(WriteOutcome),
}

impl From<RequestError> for Stop {
    fn from(error: RequestError) -> Self {
        Self::Request(error)
    }
}

pub fn is_conflict(stop: &Stop) -> bool {
    matches!(stop, Stop::Request(error) if error.code() == Some(409))
}

pub fn failed(state: CopyState, message: String) -> WriteOutcome {
    WriteOutcome::Failed { state, message, unsure: false, retry_after: None }
}

pub fn refusal(state: CopyState, message: impl Into<String>) -> Stop {
    Stop::With(failed(state, message.into()))
}

/// A client for writes of `key`. Unless they are `privileged`, a member with `spec.impersonate` takes them from the
/// account in the object's namespace.
pub fn writing_client(client: &Client, member: &Member, key: &ObjectKey, privileged: bool) -> Client {
    match member.spec.impersonate.as_ref().zip(key.home()).filter(|_| !privileged) {
        Some((account, namespace)) => client.acting_as(&account.user_in(namespace)),
        None => client.clone(),
    }
}

impl<D: Destination> Writer<'_, D> {
    /// Permission to make one write, if the member still allows it, and a client with the rights that it allows.
    pub fn permit(&self, privileged: bool) -> Result<(D::Permit, Client), Stop> {
        let permit = self.destination.permit().filter(|(_, member)| member.uid == self.write.member.uid);
        let (permit, member) = permit.ok_or(Stop::With(WriteOutcome::Skipped))?;
        if let Some(admitted) = member.spec.namespaces.as_ref().filter(|_| self.write.action.desired().is_some())
            && self.key.home().is_some()
            && !self.write.namespace.as_ref().is_some_and(|namespace| admitted.matches(&namespace.labels))
        {
            return Err(Stop::With(WriteOutcome::Skipped));
        }
        Ok((permit, writing_client(&self.client, &member, self.key, privileged)))
    }

    pub async fn announce(&self) -> Result<(), Stop> {
        let announced = self.destination.announce_removal().await;
        announced
            .map_err(|error| refusal(CopyState::Removing, format!("cannot count the removal in the host: {error}")))
    }

    /// Takes text, which is a tenth of a `Value`'s size, since thousands of writes can be under way.
    pub async fn patch(&self, patch: Patch, body: String) -> Result<Bytes, Stop> {
        let (_permit, client) = self.permit(self.write.privileged)?;
        Ok(client.patch(&self.path, patch, body.into()).await?)
    }

    pub fn body(&self, desired: &Desired, uid: Option<&str>, version: Option<&str>) -> String {
        let mut manifest = desired.manifest(self.destination.federation(), &self.write.propagation_uid);
        for (field, value) in [("uid", uid), ("resourceVersion", version)] {
            value.inspect(|value| manifest["metadata"][field] = (*value).into());
        }
        manifest.to_string()
    }

    pub async fn apply(&self, desired: &Desired, uid: Option<&str>, version: &str) -> Result<(), Stop> {
        self.applied(desired, &self.patch(Patch::Apply, self.body(desired, uid, Some(version))).await?)
    }

    pub fn applied(&self, desired: &Desired, reply: &[u8]) -> Result<(), Stop> {
        self.destination.observed(reply);
        let cached = self.destination.cached();
        let is_stamped =
            |copy: &ManagedCopy| copy.stamp == Some(desired.stamp) && copy.written_under(&self.write.propagation_uid);
        if !cached.is_some_and(|copy| is_stamped(&copy))
            && !self.write.reader.ours(&decode(reply)?).is_some_and(|it| is_stamped(&it))
        {
            return Err(refusal(CopyState::Failed, "the member's admission removes muster's label or annotations"));
        }
        Ok(())
    }

    /// The object as it is now, unless it is not the one that was planned for.
    pub async fn live(&self, target: &ObjectVersion) -> Result<Option<Value>, Stop> {
        let live: Option<Value> = self.client.find(&self.path).await?.map(|body| decode(&body)).transpose()?;
        Ok(live.filter(|live| live["metadata"]["uid"] == *target.uid()))
    }

    /// The copy as it is now. The action ends if that is no longer ours, or is another object.
    pub async fn still_ours(&self, target: &ObjectVersion) -> Result<(Value, ManagedCopy), Stop> {
        let state = if self.write.action.removes() { CopyState::Removing } else { CopyState::Pending };
        let live = self.live(target).await?.ok_or_else(|| refusal(state, "the copy was deleted in the member"))?;
        let not_ours = |why: &str| {
            self.destination.observed(live.to_string().as_bytes());
            refusal(state, why)
        };
        let copy = self.write.reader.ours(&live).ok_or_else(|| not_ours("the copy has lost muster's label"))?;
        if !self.destination.owns(&self.key.kind, &live) {
            return Err(not_ours("another host has taken the copy over"));
        }
        if copy.paused {
            return Err(not_ours("the copy has just been paused"));
        }
        Ok((live, copy))
    }
}
