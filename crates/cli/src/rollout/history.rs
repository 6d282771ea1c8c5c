//! `muster rollout history`.

use anyhow::{Context, Result};
use muster_api::{PlacementRef, RevisionRecord, RolloutAction, RolloutSpec};
use serde_json::json;

use super::{
    compare::Comparison,
    steer::{load, stored},
};
use crate::{
    output::{Format, Table, lines},
    question::{Asker, Printed},
};

pub async fn run(
    asker: Asker<'_>,
    placement: &PlacementRef,
    only: Option<u32>,
    output: Option<Format>,
) -> Result<Printed> {
    let spec = stored(asker.host, placement).await?.spec;
    let record = only.map(|number| spec.revision(number).with_context(|| format!("revision {number} is not kept")));
    let record = record.transpose()?;
    if let Some(format) = output {
        let is_shown = |number| only.is_none_or(|only| only == number);
        let revisions = Vec::from_iter(spec.revisions.iter().filter(|it| is_shown(it.number)));
        let actions = Vec::from_iter(spec.actions.iter().filter(|it| is_shown(it.revision)));
        return Ok(format.render(&json!({"revisions": revisions, "good": spec.good, "actions": actions}))?.into());
    }
    let Some(record) = record else { return Ok(table(&spec).to_string().into()) };
    let head = details(&spec, record);
    // A viewer may read the history, and no manifest.
    Ok(match changes(asker, placement, &spec, record.number).await {
        Ok(changes) => Printed { text: format!("{head}\n\n{}", changes.text), ..changes },
        Err(error) => Printed { text: head, warnings: vec![format!("{error:#}")], failure: None },
    })
}

async fn changes(asker: Asker<'_>, placement: &PlacementRef, spec: &RolloutSpec, number: u32) -> Result<Printed> {
    let earlier = spec.revisions.iter().rfind(|it| it.number < number);
    let before = if let Some(earlier) = earlier { Some(load(asker, spec, earlier.number).await?) } else { None };
    let after = load(asker, spec, number).await?;
    Comparison::read(asker, placement, &[]).await?.render(|_| before.as_deref(), &after).await
}

fn outcome(spec: &RolloutSpec, record: &RevisionRecord) -> String {
    record.outcome.map_or_else(|| spec.phase.to_string(), |outcome| format!("{outcome:?}"))
}

fn actions<'a>(spec: &'a RolloutSpec, record: &'a RevisionRecord) -> impl Iterator<Item = (&'a RolloutAction, String)> {
    spec.actions.iter().filter(|it| it.revision == record.number).map(
        |action @ RolloutAction { verb, stage, by, .. }| {
            let space = if stage.is_empty() { "" } else { " " };
            (action, format!("{}{space}{stage} by {by}", format!("{verb:?}").to_lowercase()))
        },
    )
}

fn table(spec: &RolloutSpec) -> Table {
    let mut table = Table::new(["REVISION", "CREATED", "OUTCOME", "CHANGES", "MANAGER", "CHANGE-CAUSE", "ACTIONS"]);
    for it in &spec.revisions {
        let number = format!("{}{}", it.number, if Some(it.number) == spec.good { " (good)" } else { "" });
        let actions = Vec::from_iter(actions(spec, it).map(|(_, words)| words)).join(", ");
        let (created, managers) = (it.created.to_string(), it.managers.join(","));
        table.row([&number, &created, &outcome(spec, it), &it.changes, &managers, &it.change_cause, &actions]);
    }
    table
}

fn details(spec: &RolloutSpec, record: &RevisionRecord) -> String {
    let facts = [
        ("Revision", record.number.to_string()),
        ("Created", record.created.to_string()),
        ("Outcome", outcome(spec, record)),
        ("Manager", record.managers.join(", ")),
        ("Change cause", record.change_cause.clone()),
    ];
    let actions = actions(spec, record).map(|(action, words)| ("Action", format!("{words} at {}", action.at)));
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty()).chain(actions);
    lines(known.map(|(name, value)| format!("{:14}{value}", format!("{name}:"))))
}
