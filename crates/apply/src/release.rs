//! Leaves a copy running, without muster's labels and field ownership.

use muster_client::{Patch, decode};
use muster_plan::{
    handover::{guarded, release},
    json::put,
    kinds::{WHEN_SCALED, deletes_claims, kind_rules},
    output::ObjectVersion,
};
use serde_json::json;

use crate::writer::{Destination, REMOVAL_RETRIES, Stop, Writer, is_conflict};

impl<D: Destination> Writer<'_, D> {
    pub async fn release(&self, target: &ObjectVersion, stop: bool, unasked: bool) -> Result<(), Stop> {
        self.announce().await?;
        let mut retries = 0;
        loop {
            match self.release_once(target, stop, unasked).await {
                Err(stop) if is_conflict(&stop) && retries < REMOVAL_RETRIES => retries += 1,
                released => return released,
            }
            self.destination.token().await;
        }
    }

    async fn release_once(&self, target: &ObjectVersion, stop: bool, unasked: bool) -> Result<(), Stop> {
        let (mut live, copy) = self.still_ours(target).await?;
        if let Some(replicas) = self.write.reader.replicas_at().filter(|_| stop) {
            let mut patch = json!({"metadata": guarded(&live, json!({}))});
            put(&mut patch, replicas, 0.into());
            if deletes_claims(&live, WHEN_SCALED) {
                put(&mut patch, WHEN_SCALED, "Retain".into());
            }
            live = decode(&self.patch(Patch::Merge, patch.to_string()).await?)?;
            self.destination.token().await;
        }
        let identity =
            self.destination.identity().filter(|_| unasked && !copy.adopted && kind_rules(&self.key.kind).returns);
        let left_by = identity.map(|it| it.created_for(self.destination.federation()));
        self.destination.observed(&self.patch(Patch::Merge, release(&live, left_by.as_deref()).to_string()).await?);
        tracing::info!(member = %self.member, "released {}", self.key);
        Ok(())
    }
}
