//! Stores a member's removals in the host before they are made, so that the limit's count outlives the process.

use muster_api::{MemberCluster, MemberName, ObjectKey, Time};
use muster_client::{Patch, RequestError, resource::ApiResource};
use serde_json::json;
use tokio::time::Instant;

use crate::engine::Engine;

/// Returns once the host counts this removal. One that is exempt from the limit costs no write.
pub async fn announce(engine: &Engine, member: &MemberName, key: &ObjectKey) -> Result<(), RequestError> {
    let ledger = &engine.board.ledger;
    let storing = ledger.lock().storing(member);
    let _storing = storing.lock().await;
    let now = Instant::now();
    let Some((removals, keys)) = ledger.lock().unstored(member, key, now, Time::now()) else { return Ok(()) };
    let path = format!("{}/status", ApiResource::of::<MemberCluster>().object("", member));
    let patch = json!({"status": {"recentRemovals": removals}}).to_string();
    engine.roster.clusters().wrote(&engine.host.patch(&path, Patch::Merge, patch.into()).await?);
    ledger.lock().stored(member, &keys, now);
    Ok(())
}
