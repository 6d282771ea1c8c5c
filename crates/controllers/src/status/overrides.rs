//! The status of an Override or ClusterOverride.

use std::time::Duration;

use muster_api::{Condition, OverrideFailure, OverrideStatus, ResourceRef, Time};
use muster_plan::overrides::{Customiser, CustomiserId};
use muster_runtime::client::RequestError;

use super::{is_settled, replace};
use crate::engine::{Engine, board::Reportable, flaws, shelf::name_of};

const LISTED_FAILURES: usize = 10;
const RETRY: Duration = Duration::from_millis(300);

pub async fn write(engine: &Engine, id: &CustomiserId) -> Result<(), RequestError> {
    let store = engine.overrides.store(id);
    let Some((customiser, resource)) = store.get(&name_of(id)).present().zip(store.resource()) else { return Ok(()) };
    let is_indexed = engine.overrides.get(id).is_some_and(|(indexed, _)| indexed.generation == customiser.generation);
    if !is_indexed || !is_settled(engine, None) {
        engine.board.report(Reportable::Override(id.clone()), RETRY);
        return Ok(());
    }
    let status = status(engine, &customiser);
    if customiser.status.as_ref() != Some(&status) {
        let path = resource.object(&id.namespace, &id.name);
        store.wrote(&replace(&engine.host, &path, ("uid", &customiser.uid), &status).await?);
    }
    Ok(())
}

fn status(engine: &Engine, customiser: &Customiser) -> OverrideStatus {
    let mut status = OverrideStatus { observed_generation: customiser.generation, ..OverrideStatus::default() };
    let memos = engine.board.memos.lock();
    for key in memos.under(&Reportable::Override(customiser.id.clone())) {
        let Some(report) = memos.report(key) else { continue };
        for outcome in report.overrides.iter().filter(|outcome| outcome.id == customiser.id) {
            status.objects += 1;
            status.copies += outcome.members.len() as u32;
            let failures = outcome.failures.iter().take(LISTED_FAILURES - status.failures.len());
            status.failures.extend(failures.map(|(cluster, message)| OverrideFailure {
                resource: ResourceRef::new(&report.api_version, key),
                cluster: cluster.clone(),
                message: message.clone(),
            }));
        }
    }
    drop(memos);
    let misspelt = engine.kinds.discovery().ok().and_then(|discovery| {
        let selector =
            customiser.resources.iter().chain(&customiser.exclude).find(|it| flaws::is_misspelt(it, &discovery))?;
        Some(flaws::unknown_kind(selector, &discovery))
    });
    let (holds, reason, message) = match (customiser.flaw(), misspelt, status.failures.first()) {
        (Some(flaw), ..) => (false, "Invalid", flaw.to_owned()),
        (_, Some(flaw), _) => (false, flaw.reason, flaw.message),
        (.., Some(first)) => (
            false,
            "Failed",
            format!("{} is not written to {}: {}", first.resource.key(), first.cluster, first.message),
        ),
        _ => (true, Condition::READY, String::new()),
    };
    status.conditions = customiser.status.as_ref().map(|stored| stored.conditions.clone()).unwrap_or_default();
    status.conditions.set(Condition::new(Condition::READY, holds, reason, message, customiser.generation, Time::now()));
    status
}
