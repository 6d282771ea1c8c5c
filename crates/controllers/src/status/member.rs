//! The strays, the other hosts and the held removals in a MemberCluster's status. The rest of it is the `members` controller's.

use std::time::Duration;

use muster_api::{MemberCluster, MemberName};
use muster_client::{Patch, RequestError, resource::ApiResource};
use muster_runtime::informer::Name;
use serde_json::json;

use super::{is_settled, other_hosts};
use crate::{
    engine::{Engine, board::Reportable},
    events,
};

const RETRY: Duration = Duration::from_millis(300);

pub async fn write(engine: &Engine, name: &MemberName) -> Result<(), RequestError> {
    let clusters = engine.roster.clusters();
    let Some(cluster) = clusters.get(&Name::new("", name)).present() else { return Ok(()) };
    let stored = cluster.status.clone().unwrap_or_default();
    let (held, strays) = {
        let ledger = engine.board.ledger.lock();
        (ledger.held(name), if ledger.is_scanned(name) { ledger.strays(name) } else { stored.strays.clone() })
    };
    // Counting other hosts' copies reads every copy, which is not worth doing in the middle of a burst.
    if engine.identity.get().is_some_and(|identity| identity.own.is_some()) && !is_settled(engine, Some(name)) {
        engine.board.report(Reportable::Member(name.clone()), RETRY);
        return Ok(());
    }
    let others = other_hosts::of(engine, name).or_else(|| stored.other_hosts.clone());
    if (&held, &strays, &others) == (&stored.held_removals, &stored.strays, &stored.other_hosts) {
        return Ok(());
    }
    // The ledger is whole only once every object has been planned.
    if !is_settled(engine, Some(name)) {
        engine.board.report(Reportable::Member(name.clone()), RETRY);
        return Ok(());
    }
    let patch = json!({"metadata": {"uid": cluster.metadata.uid}, "status": {"heldRemovals": held, "strays": strays, "otherHosts": others}});
    let path = format!("{}/status", ApiResource::of::<MemberCluster>().object("", name));
    clusters.wrote(&engine.host.patch(&path, Patch::Merge, patch.to_string().into()).await?);
    engine.events.on_member(&cluster, events::of_holds(name, stored.held_removals.as_ref(), held.as_ref()));
    Ok(())
}
