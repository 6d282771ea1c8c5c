//! Deletes a copy, only in a version that was seen to be ours.

use muster_api::{CopyState, labels};
use muster_client::{Patch, Preconditions, RequestError, decode};
use muster_plan::{
    fields::managers,
    handover::guarded,
    history::WriteOutcome,
    json::put,
    kinds::{WHEN_DELETED, deletes_claims},
    output::ObjectVersion,
};
use serde_json::{Value, json};

use crate::{
    contents::{Contents, contents_of},
    data::{self, Data},
    writer::{Destination, REMOVAL_RETRIES, Stop, Writer, is_conflict, refusal},
};

impl<D: Destination> Writer<'_, D> {
    pub async fn delete(&self, target: &ObjectVersion) -> Result<(), Stop> {
        match contents_of(&self.client, self.key, &|kind, object| self.destination.owns(kind, object)).await? {
            Contents::Nothing => {}
            Contents::Managed(what) => return Err(refusal(CopyState::Removing, format!("it waits for {what} to go"))),
            Contents::Unknown(why) => {
                return Err(refusal(CopyState::Failed, format!("cannot tell what it holds: {why}")));
            }
            Contents::Foreign(what) => {
                tracing::info!(member = %self.member, "{} holds {what}, which is not muster's, so it is not deleted", self.key);
                return self.release(target, false, true).await;
            }
        }
        self.announce().await?;
        let (mut version, mut retries) = (target.resource_version(), 0);
        loop {
            match self.delete_at(&target.uid(), &version).await {
                Err(stop) if is_conflict(&stop) && retries < REMOVAL_RETRIES => {
                    self.destination.token().await;
                    let (_, copy) = self.still_ours(target).await?;
                    if !copy.written_under(&self.write.propagation_uid) {
                        return Err(stop);
                    }
                    (version, retries) = (copy.version.resource_version(), retries + 1);
                }
                deleted => return deleted,
            }
        }
    }

    async fn delete_at(&self, uid: &str, version: &str) -> Result<(), Stop> {
        let preconditions = Preconditions { uid, resource_version: Some(version) };
        let (_permit, client) = self.permit(self.write.privileged)?;
        let reply = match self.write.orphans {
            true => client.delete_orphaning(&self.path, preconditions).await,
            false => client.delete(&self.path, preconditions).await,
        };
        let reply: Value = match reply {
            Err(error) if error.is_absent(&self.path) => Value::Null,
            reply => decode(&reply?)?,
        };
        let lingers = reply["metadata"]["finalizers"].is_array() || reply["spec"]["finalizers"].is_array();
        if reply["metadata"]["deletionTimestamp"].is_string()
            && (lingers || reply["metadata"]["deletionGracePeriodSeconds"] != 0)
        {
            self.destination.observed(reply.to_string().as_bytes());
        } else {
            self.destination.deleted(version);
        }
        tracing::info!(member = %self.member, "deleted {}", self.key);
        Ok(())
    }

    pub async fn delete_keeping_data(&self, target: &ObjectVersion, or_release: bool) -> Result<(), Stop> {
        if self.write.orphans {
            return self.delete(target).await;
        }
        let had_policy = self.key.kind.is("apps", "StatefulSet") && self.retain_claims(target).await?;
        let unknown = |error: RequestError| {
            let state = if error.code().is_some() { CopyState::Failed } else { CopyState::Unreachable };
            refusal(state, format!("cannot tell whether deleting it would destroy a claim: {error}"))
        };
        let held = data::held_by(&self.client, self.key, &target.uid(), had_policy).await.map_err(unknown)?;
        if let Some(first) = held.first().filter(|_| !data::can_detach(self.key, &target.uid(), &held)) {
            tracing::info!(member = %self.member, "{} is not deleted, because that would destroy {first}", self.key);
            return match or_release {
                true => self.release(target, false, true).await,
                false => Err(Stop::With(WriteOutcome::Holds(first.to_string()))),
            };
        }
        for data in &held {
            self.detach(data, target).await?;
        }
        self.delete(target).await
    }

    /// Has a StatefulSet's controller stop making the set the owner of its claims. Returns whether it ever did.
    async fn retain_claims(&self, target: &ObjectVersion) -> Result<bool, Stop> {
        let (live, copy) = self.still_ours(target).await?;
        let waits = || refusal(CopyState::Removing, "it waits for its claims to be retained");
        if deletes_claims(&live, WHEN_DELETED) {
            let mut patch = json!({"metadata": guarded(&live, json!({}))});
            put(&mut patch, WHEN_DELETED, "Retain".into());
            self.destination.observed(&self.patch(Patch::Merge, patch.to_string()).await?);
            return Err(waits());
        }
        // muster applies every other field, so only that patch leaves it with an entry for an update.
        let had_policy = managers(&live).any(|it| it.name() == labels::MANAGER && !it.applied());
        if had_policy && !copy.live.vitals.observed { Err(waits()) } else { Ok(had_policy) }
    }

    /// The controller lets go only of the claims that have a pod.
    async fn detach(&self, Data { resource, metadata }: &Data, owner: &ObjectVersion) -> Result<(), Stop> {
        let Some(index) = metadata.owner_references.iter().position(|it| *it.uid == *owner.uid()) else {
            return Ok(());
        };
        let reference = format!("/metadata/ownerReferences/{index}");
        let patch = json!([
            {"op": "test", "path": format!("{reference}/uid"), "value": *owner.uid()},
            {"op": "remove", "path": reference},
        ]);
        self.destination.token().await;
        let (_permit, client) = self.permit(self.write.privileged)?;
        let path = resource.object(&metadata.namespace, &metadata.name);
        match client.patch(&path, Patch::Json, patch.to_string().into()).await {
            Err(error) if error.code() == Some(422) => Err(refusal(CopyState::Removing, "its claims are changing")),
            patched => Ok(patched.map(drop)?),
        }
    }
}
