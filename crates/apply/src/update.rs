//! Updates a copy only in a version that was seen to be ours.

use muster_api::CopyState;
use muster_client::{Patch, RequestError, decode};
use muster_plan::{
    content::Desired,
    copy::ManagedCopy,
    handover::{take_drifted, take_obstacles},
    obstacles::Obstacle,
    output::ObjectVersion,
    patch,
};
use serde_json::Value;

use crate::{
    obstacles::obstacles,
    writer::{Destination, REMOVAL_RETRIES, Stop, Writer, is_conflict, refusal},
};

/// Applies that may lose to another writer, after the first, before the update is made without a version.
const RETRIES: usize = 2;

impl<D: Destination> Writer<'_, D> {
    pub async fn update(
        &self,
        desired: &Desired,
        target: &ObjectVersion,
        exact: bool,
        reset: &[Obstacle],
    ) -> Result<(), Stop> {
        let fits = |copy: &ManagedCopy| {
            let replicas = copy.live.vitals.replicas.map(|replicas| replicas.desired);
            copy.version.uid() == target.uid()
                && (!exact || replicas == desired.replicas)
                && (copy.live.left.is_none() || self.write.reader.spares(&desired.unmarked(), &copy.live))
        };
        if !reset.is_empty() {
            Box::pin(self.take_drifted(target, reset)).await?;
        }
        // Its status may have changed while the write waited in its lane.
        let cached = self.destination.cached();
        let cached =
            cached.filter(|copy| fits(copy) && !copy.paused && copy.written_under(&self.write.propagation_uid));
        let version = &cached.as_ref().map_or(target, |copy| &copy.version).resource_version();
        match self.apply(desired, Some(&target.uid()), version).await {
            Err(stop) if is_conflict(&stop) => Box::pin(self.update_again(desired, target, fits)).await,
            Err(Stop::Request(error)) if error.code() == Some(422) => {
                Box::pin(self.clear_way(desired, target, error)).await?;
                Box::pin(self.update_again(desired, target, fits)).await
            }
            applied => applied,
        }
    }

    /// Takes these fields over, so that the apply removes them and the member fills in its defaults again.
    async fn take_drifted(&self, target: &ObjectVersion, fields: &[Obstacle]) -> Result<(), Stop> {
        let mut retries = 0;
        loop {
            let (live, _) = self.still_ours(target).await?;
            let taken = self.patch(Patch::Merge, take_drifted(&live, fields).to_string()).await;
            self.destination.token().await;
            match taken {
                Err(stop) if is_conflict(&stop) && retries < REMOVAL_RETRIES => retries += 1,
                taken => return taken.map(|reply| self.destination.observed(&reply)),
            }
        }
    }

    /// Whether the member refused the change only because the copy exists. It checks a new object, and runs its
    /// admission, before it finds the name taken. A policy's refusal names no field.
    pub async fn is_immutable(&self, desired: &Desired, refusal: &RequestError) -> bool {
        let names_field =
            refusal.status().is_some_and(|it| it.code == 422 && it.causes.iter().any(|it| !it.field.is_empty()));
        let Some((_permit, client)) = self.permit(self.write.privileged).ok().filter(|_| names_field) else {
            return false;
        };
        let path = format!("{}?dryRun=All", self.resource.collection(&self.key.namespace));
        let tried = client.create(&path, self.body(desired, None, None).into()).await;
        tried.is_err_and(|error| error.status().is_some_and(|it| it.reason == "AlreadyExists"))
    }

    /// Takes over the fields that make the apply invalid, so that it removes them. If there are none, the refusal stands.
    async fn clear_way(&self, desired: &Desired, target: &ObjectVersion, error: RequestError) -> Result<(), Stop> {
        let (live, _) = self.still_ours(target).await?;
        let found = {
            let (_permit, client) = self.permit(self.write.privileged)?;
            obstacles(&client, &self.path, &live, &desired.unmarked(), &error).await?
        };
        if found.is_empty() {
            return Err(error.into());
        }
        self.patch(Patch::Merge, take_obstacles(&live, &found).to_string()).await?;
        for obstacle in found {
            tracing::info!(member = %self.member, "removing {} from {}: its template excludes it", obstacle.pointer, self.key);
        }
        Ok(())
    }

    /// Most conflicts are with the copy's own controller, and are no reason to back off.
    async fn update_again(
        &self,
        desired: &Desired,
        target: &ObjectVersion,
        fits: impl Fn(&ManagedCopy) -> bool,
    ) -> Result<(), Stop> {
        let mut retries = 0;
        loop {
            self.destination.token().await;
            let (live, copy) = self.still_ours(target).await?;
            if !fits(&copy) {
                self.destination.observed(live.to_string().as_bytes());
                return Err(refusal(CopyState::Pending, "a field that is the member's to set changed there"));
            }
            if retries == RETRIES {
                return self.update_by_patch(desired, target, &live).await;
            }
            match self.apply(desired, Some(&target.uid()), &copy.version.resource_version()).await {
                Err(stop) if is_conflict(&stop) => retries += 1,
                applied => return applied,
            }
        }
    }

    async fn update_by_patch(&self, desired: &Desired, target: &ObjectVersion, live: &Value) -> Result<(), Stop> {
        let wanted: Value = {
            let (_permit, client) = self.permit(self.write.privileged)?;
            let (path, body) = (format!("{}?dryRun=All", self.path), self.body(desired, Some(&target.uid()), None));
            decode(&client.patch(&path, Patch::Apply, body.into()).await?)?
        };
        // Without a status subresource, a change of the status is a new generation too.
        let same_spec = self.served.has_subresource("status");
        let send = async |patch: Value| match self.patch(Patch::Json, patch.to_string()).await {
            // The dry run has passed validation, so it is a test of the patch that failed.
            Err(Stop::Request(error)) if error.code() == Some(422) => {
                Err(refusal(CopyState::Pending, "it changed in the member while it was being updated"))
            }
            reply => reply,
        };
        let patched = decode(&send(patch::content(live, &wanted, same_spec)).await?)?;
        self.applied(desired, &send(patch::ownership(&patched, &wanted, same_spec)).await?)
    }
}
