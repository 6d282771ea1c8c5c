//! A plan as text.

use anyhow::Result;
use muster_plan::json::cut;
use muster_preview::{CopyAction, CopyForecast, Forecast, ObjectForecast};
use serde_json::Value;

use crate::{
    diff::{Line, Tone, diff},
    output::count,
};

fn is_trouble(copy: &CopyForecast) -> bool {
    copy.fails || copy.action == CopyAction::Conflict
}

fn is_noteworthy(copy: &CopyForecast) -> bool {
    copy.may_change() || is_trouble(copy) || copy.waits || copy.keeps.is_some()
}

/// One for each object that is worth showing, and then the summary.
pub fn paragraphs(forecast: &Forecast, with_diffs: bool) -> impl Iterator<Item = Result<Vec<Line>>> {
    let is_shown =
        |it: &&ObjectForecast| it.reason.is_some() || it.unplaced_replicas > 0 || it.clusters.iter().any(is_noteworthy);
    let objects = forecast.objects.iter().filter(is_shown).map(move |object| object_lines(object, with_diffs));
    objects.chain([Ok(vec![Line::new(Tone::Heading, &summary(forecast))])])
}

fn object_lines(object: &ObjectForecast, with_diffs: bool) -> Result<Vec<Line>> {
    let by = object.placement.as_ref().map(|placement| format!(", by {placement}")).unwrap_or_default();
    let wave = object.wave.as_ref().map(|wave| format!(", in {wave}")).unwrap_or_default();
    let after = if object.depends_on.is_empty() {
        String::new()
    } else {
        format!(", after {}", object.depends_on.join(" and "))
    };
    let mut lines = vec![Line::new(Tone::Heading, &format!("{}{by}{wave}{after}", object.resource.key()))];
    let unplaced = count(object.unplaced_replicas as usize, "replica", "replicas");
    let unplaced = (object.unplaced_replicas > 0).then(|| format!("no member has room for {unplaced}"));
    lines.extend(object.reason.iter().chain(&unplaced).map(|words| Line::new(Tone::Changed, &format!("  {words}"))));
    let width = object.clusters.iter().map(|copy| copy.name.len()).max().unwrap_or(0);
    let mut shown: Vec<(&CopyForecast, Vec<Line>)> = Vec::new();
    for copy in &object.clusters {
        lines.push(copy_line(copy, width));
        if !with_diffs {
            continue;
        }
        let remark = |words: String| Line::new(Tone::Plain, &format!("      {words}"));
        // The line above has the count, and without it the members' diffs are mostly one.
        let countless = |object: &Value| {
            let mut object = object.clone();
            copy.replicas.and_then(|_| cut(&mut object, "/spec/replicas"));
            object
        };
        let created = shown.iter().map(|(other, _)| *other).find(|other| other.action == CopyAction::Create);
        let (base, own) = match (copy.states.as_deref(), &copy.manifest) {
            (Some((before, after)), _) => (None, diff(Some(&countless(before)), Some(&countless(after)))?),
            (None, Some(manifest)) if copy.action == CopyAction::Create => {
                match created.and_then(|it| it.manifest.as_ref()) {
                    Some(first) if first == manifest => (created, Vec::new()),
                    first => (created, diff(first.map(|it| it.value()).as_ref(), Some(&manifest.value()))?),
                }
            }
            (None, _) => continue,
        };
        match (shown.iter().find(|(other, lines)| *lines == own && other.action == copy.action), base) {
            (_, Some(base)) if own.is_empty() => lines.push(remark(format!("as in {}", base.name))),
            _ if own.is_empty() && copy.replicas != copy.previous_replicas => {}
            _ if own.is_empty() => lines.push(remark("only muster's own annotations change".into())),
            (Some((other, _)), _) => lines.push(remark(format!("as in {}", other.name))),
            (None, base) => {
                lines.extend(base.map(|base| remark(format!("as in {}, but:", base.name))));
                lines.extend(own.iter().cloned());
                shown.push((copy, own));
            }
        }
    }
    lines.push(Line::new(Tone::Plain, ""));
    Ok(lines)
}

fn copy_line(copy: &CopyForecast, width: usize) -> Line {
    let (tone, verb) = match copy.action {
        _ if copy.unknown => (Tone::Changed, "unknown"),
        CopyAction::Create => (Tone::Added, "create"),
        CopyAction::Update => (Tone::Changed, "update"),
        CopyAction::Adopt => (Tone::Changed, "adopt"),
        CopyAction::Conflict => (Tone::Removed, "conflict"),
        CopyAction::Remove => (Tone::Removed, "remove"),
        CopyAction::Release => (Tone::Changed, "release"),
        CopyAction::None if copy.fails => (Tone::Removed, "blocked"),
        CopyAction::None if copy.waits => (Tone::Changed, "waits"),
        CopyAction::None => (Tone::Plain, "no change"),
    };
    let replicas = match (copy.previous_replicas, copy.replicas) {
        (Some(before), after) if Some(before) != after => Some(format!("replicas {before} → {}", after.unwrap_or(0))),
        (_, after) => after.map(|after| count(after as usize, "replica", "replicas")),
    };
    let facts = [
        replicas,
        copy.stage.as_ref().map(|stage| format!("in stage {stage}")),
        copy.window.as_deref().map(Into::into),
        copy.restarts.then(|| "pods restart".into()),
        copy.keeps.as_ref().map(|data| format!("keeps {data}")),
        copy.held.then(|| format!("held until `muster approve --removals {}`", copy.name)),
        is_noteworthy(copy).then(|| copy.reason.to_string()),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let tone = if copy.fails { Tone::Removed } else { tone };
    Line::new(tone, format!("  {:width$}   {verb:9}   {facts}", copy.name).trim_end())
}

fn summary(forecast: &Forecast) -> String {
    let tally = |words: &str, test: &dyn Fn(&CopyForecast) -> bool| {
        let number = forecast.objects.iter().flat_map(|object| &object.clusters).filter(|copy| test(copy)).count();
        (number > 0).then(|| format!("{number} {words}"))
    };
    let changes = [
        ("to create", CopyAction::Create),
        ("to update", CopyAction::Update),
        ("to adopt", CopyAction::Adopt),
        ("to remove", CopyAction::Remove),
        ("to release", CopyAction::Release),
    ];
    let changes = changes.map(|(words, action)| tally(words, &|copy| !copy.unknown && copy.action == action));
    let remarks = [
        tally("with restarts", &|copy| copy.restarts),
        tally("staged by a rollout", &|copy| copy.stage.is_some()),
        tally("held", &|copy| copy.held),
        tally("waiting", &|copy| copy.waits),
        tally("in conflict", &|copy| copy.action == CopyAction::Conflict),
        tally("failing", &|copy| copy.fails),
        tally("unknown", &|copy| copy.unknown),
    ];
    let changes = changes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
    match (changes.is_empty(), remarks.is_empty()) {
        (true, true) => "No copy would change.".into(),
        (true, false) => format!("Copies: {remarks}."),
        (false, true) => format!("Copies: {changes}."),
        (false, false) => format!("Copies: {changes}; {remarks}."),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_terminal_gets_colours_and_never_a_clusters_own_escapes() {
        let lines = diff(Some(&json!({"a": "old"})), Some(&json!({"a": "new\x1b[2J\u{9b}"}))).unwrap();
        let text = |coloured| lines.iter().map(|line| line.render(coloured)).collect::<String>();
        assert!(text(true).starts_with("\x1b[31m    - a: old\x1b[0m\n\x1b[32m    + a: "), "{:?}", text(true));
        assert_eq!(text(true).matches(['\x1b', '\u{9b}']).count(), 4);
        assert!(text(false).contains("new") && !text(false).contains(['\x1b', '\u{9b}']));
        assert_eq!(Line::new(Tone::Plain, "a\nb\x1b").render(true), "a\\nb\\u{1b}\n");
    }
}
