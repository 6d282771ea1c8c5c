//! The strays, the other hosts and the held removals in a MemberCluster's status. The `members` controller writes the rest.

use muster_api::{HeldRemovals, MemberName, Strays};
use muster_client::RequestError;
use muster_runtime::informer::Name;
use serde_json::json;

use super::{
    other_hosts::other_hosts,
    writer::{StatusOutcome, StatusWriter, UNSETTLED_RETRY},
};
use crate::events::of_holds;

impl StatusWriter {
    pub async fn write_member(&self, name: &MemberName) -> Result<StatusOutcome, RequestError> {
        let (index, clusters) = (self.watches.index(), self.context.members.registry.clusters());
        let Some(cluster) = clusters.get(&Name::new("", name)).present() else { return Ok(StatusOutcome::Unchanged) };
        let stored = cluster.status.clone().unwrap_or_default();
        let (held, strays, scanned) = self.context.reports.member(name, |it| (it.held(), it.strays(), it.scanned));
        // Counting other hosts' copies reads every copy, which is not worth doing in the middle of a burst.
        if index.identity().is_some_and(|identity| identity.own.is_some()) && !self.is_settled(Some(name)) {
            return Ok(StatusOutcome::Waits(UNSETTLED_RETRY));
        }
        let strays = if scanned { strays } else { stored.strays.clone() };
        let others = scanned.then(|| other_hosts(&index, name)).flatten().or_else(|| stored.other_hosts.clone());
        if (&held, &strays, &others) == (&stored.held_removals, &stored.strays, &stored.other_hosts) {
            return Ok(StatusOutcome::Unchanged);
        }
        // The member's report is whole only once every object has been planned.
        let count = |held: &Option<HeldRemovals>, strays: &Option<Strays>| {
            [held.as_ref().map(|it| it.count), strays.as_ref().map(|it| it.count)]
        };
        let shrinks =
            count(&held, &strays).iter().zip(count(&stored.held_removals, &stored.strays)).any(|(new, old)| *new < old);
        if !self.is_settled(Some(name)) || (shrinks && self.is_catching_up(|_| false)) {
            return Ok(StatusOutcome::Waits(UNSETTLED_RETRY));
        }
        let status = json!({"heldRemovals": held, "strays": strays, "otherHosts": others});
        let patch = json!({"metadata": {"uid": cluster.metadata.uid}, "status": status});
        self.context.members.patch_status(name, patch).await?;
        if let Some(notice) = of_holds(name, stored.held_removals.as_ref(), held.as_ref()) {
            self.context.recorder.on_member(&cluster, notice);
        }
        Ok(StatusOutcome::Written)
    }
}
