//! Finds out, by dry runs, which fields of a copy make the apply of its template invalid.

use muster_client::{Client, Patch, RequestError};
use muster_plan::obstacles::{Clash, ListClash, Obstacle};
use serde_json::Value;

/// A refusal with more faults is cleared over several tries.
const MOST_CLASHES: usize = 4;

/// A field counts only if the member refuses the template's values beside it, and accepts them without it.
pub async fn obstacles(
    client: &Client,
    path: &str,
    live: &Value,
    manifest: &Value,
    refusal: &RequestError,
) -> Result<Vec<Obstacle>, RequestError> {
    let path = format!("{path}?dryRun=All");
    let is_valid = async |trial: Value| match client.patch(&path, Patch::Json, trial.to_string().into()).await {
        Err(error) if error.is_transient() => Err(error),
        outcome => Ok(outcome.is_ok()),
    };
    let causes = refusal.status().into_iter().flat_map(|status| &status.causes);
    let clashes =
        Vec::from_iter(causes.clone().filter_map(|it| Clash::at(&it.field, live, manifest)).take(MOST_CLASHES));
    let mut found = Vec::new();
    for mut clash in clashes {
        if is_valid(clash.trial(None)).await? {
            continue;
        }
        for suspect in std::mem::take(&mut clash.suspects) {
            if is_valid(clash.trial(Some(&suspect))).await? {
                found.push(suspect);
                break;
            }
        }
    }
    for clash in Vec::from_iter(causes.filter_map(|it| ListClash::at(&it.field, live, manifest)).take(MOST_CLASHES)) {
        if !is_valid(clash.trial(None)).await? {
            continue;
        }
        for (suspect, item) in &clash.suspects {
            if !found.contains(suspect) && !is_valid(clash.trial(Some(item))).await? {
                found.push(suspect.clone());
            }
        }
    }
    Ok(found)
}
