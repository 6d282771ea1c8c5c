//! Leaves a copy running, without muster's labels and field ownership.

use muster_client::{Patch, decode};
use muster_plan::{
    handover::{guarded, release},
    json::put,
    kinds::{WHEN_SCALED, deletes_claims},
    output::ObjectVersion,
};
use serde_json::json;

use crate::writer::{Destination, REMOVAL_RETRIES, Stop, Writer, is_conflict};

impl<D: Destination> Writer<'_, D> {
    pub async fn release(&self, target: &ObjectVersion, stop: bool) -> Result<(), Stop> {
        self.announce().await?;
        let mut retries = 0;
        loop {
            match self.release_once(target, stop).await {
                Err(stop) if is_conflict(&stop) && retries < REMOVAL_RETRIES => retries += 1,
                released => return released,
            }
            self.destination.token().await;
        }
    }

    async fn release_once(&self, target: &ObjectVersion, stop: bool) -> Result<(), Stop> {
        let (mut live, _) = self.still_ours(target).await?;
        if let Some(replicas) = self.write.reader.replicas_at().filter(|_| stop) {
            let mut patch = json!({"metadata": guarded(&live, json!({}))});
            put(&mut patch, replicas, 0.into());
            if deletes_claims(&live, WHEN_SCALED) {
                put(&mut patch, WHEN_SCALED, "Retain".into());
            }
            live = decode(&self.patch(Patch::Merge, patch.to_string()).await?)?;
            self.destination.token().await;
        }
        self.destination.observed(&self.patch(Patch::Merge, release(&live).to_string()).await?);
        tracing::info!(member = %self.member, "released {}", self.key);
        Ok(())
    }
}
