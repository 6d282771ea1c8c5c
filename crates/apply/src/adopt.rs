//! Takes over an object that someone else made.

use muster_client::{Patch, decode};
use muster_plan::{
    content::Desired,
    copy::{Foreign, Ownership},
    handover::take_over,
    json::text,
    output::ObjectVersion,
};

use crate::writer::{Destination, Stop, Writer};

impl<D: Destination> Writer<'_, D> {
    pub async fn adopt(&self, desired: &Desired, target: &ObjectVersion) -> Result<(), Stop> {
        let reader = &self.write.reader;
        let Some(mut live) = self.live(target).await? else { return Err(Stop::With(self.inspect().await?)) };
        let foreign = reader.foreign(&live);
        let size = |object: &Foreign| object.live.vitals.replicas.map(|replicas| replicas.desired);
        let resized = self.write.inspected.as_deref().map(size) != Some(size(&foreign));
        if resized
            || !reader.spares(&desired.unmarked(), &foreign.live)
            || foreign.live.terminating
            || matches!(foreign.claim, Ownership::Taken(_))
        {
            return Err(Stop::With(self.inspect().await?));
        }
        if let Some(patch) = take_over(&live, &desired.unmarked(), reader.replicas_at()) {
            live = decode(&self.patch(Patch::Merge, patch.to_string()).await?)?;
            self.destination.token().await;
        }
        self.apply(desired, Some(&target.uid()), text(&live["metadata"]["resourceVersion"])).await?;
        if desired.adopted {
            tracing::info!(member = %self.member, "adopted {}", self.key);
        }
        Ok(())
    }
}
