//! A report as tables.

use std::collections::BTreeMap;

use muster_api::{ClusterStatus, CopyState, MemberName};

use super::{
    report::{ObjectReport, PlacementReport, Report, state},
    scope::Scope,
};
use crate::output::{Table, count, lines};

/// With more members than this, a column for each would not fit a terminal, and their states are counted instead.
const MOST_COLUMNS: usize = 8;

pub fn render(scope: &Scope, report: &Report) -> String {
    let unsynced = report.placements.iter().filter_map(|placement| why_unsynced(placement, &report.objects));
    let mut parts = match (scope, report.objects.as_slice(), report.placements.as_slice()) {
        (Scope::Object(..), [object], _) => vec![headline(object), by_member(object)],
        (Scope::Placement(_), objects, [placement]) => {
            let remarks = messages(objects).chain(unsynced.filter(|_| placement.ready));
            vec![placement_headline(placement), totals_by_member(objects), lines(remarks)]
        }
        (_, [], _) => vec![lines([format!("Nothing is placed from {scope}.")]), lines(unsynced)],
        (_, objects, _) => {
            vec![by_object(objects, scope.namespace().is_none()), lines(messages(objects).chain(unsynced))]
        }
    };
    let late = report.dependencies.iter().filter(|it| !it.ready);
    parts.push(lines(late.map(|it| format!("Its dependency {} {}", it.resource.key(), readiness(false, &it.message)))));
    parts.push(lines(report.remarks.iter().map(|remark| format!("Note: {remark}"))));
    // After a rollback, no copy says any more what went wrong.
    let stopped = |it: &PlacementReport| Some(format!("{}: {}", it.placement, it.stopped_rollout()?));
    parts.push(lines(report.placements.iter().filter_map(stopped)));
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn readiness(ready: bool, message: &str) -> String {
    if ready { "is Ready".to_owned() } else { format!("is not Ready: {message}") }
}

fn headline(object: &ObjectReport) -> String {
    let first = format!("{} {}", object.resource.key(), readiness(object.ready, &object.message));
    lines([first].into_iter().chain(object.placement.iter().map(|placement| format!("Placed by {placement}"))))
}

fn placement_headline(it: &PlacementReport) -> String {
    let objects = count(it.objects as usize, "object", "objects");
    let totals = format!("{objects}, {} of {} copies ready", it.ready_copies, it.copies);
    let but = if it.ready && !it.synced { ", but not Synced" } else { "" };
    lines([format!("{} {}{but}", it.placement, readiness(it.ready, &it.message)), totals])
}

fn by_member(object: &ObjectReport) -> String {
    let mut table = Table::new(["MEMBER", "STATE", "REPLICAS", "MESSAGE"]);
    for copy in &object.clusters {
        table.row([&copy.name, copy.state.to_string().as_str(), &replicas(&[copy]), &copy.message]);
    }
    if object.clusters.is_empty() { String::new() } else { table.to_string() }
}

fn totals_by_member(objects: &[ObjectReport]) -> String {
    let mut table = Table::new(["MEMBER", "COPIES", "REPLICAS", "STATES"]);
    let members = copies_by_member(objects);
    for (member, copies) in &members {
        let ready = format!("{}/{}", copies.iter().filter(|copy| copy.state.is_ready()).count(), copies.len());
        table.row([member.to_string(), ready, replicas(copies), tally(copies.iter().copied())]);
    }
    if members.is_empty() { String::new() } else { table.to_string() }
}

fn by_object(objects: &[ObjectReport], with_namespace: bool) -> String {
    let members: Vec<_> = copies_by_member(objects).into_keys().collect();
    let (wide, skipped) = (members.len() <= MOST_COLUMNS, usize::from(!with_namespace));
    // Members keep their case, unlike the other headings: their names are what commands take.
    let columns = if wide { members.iter().map(|name| &***name).collect() } else { vec!["REPLICAS", "STATES"] };
    let mut table = Table::new(["NAMESPACE", "KIND", "NAME", "READY"].into_iter().chain(columns).skip(skipped));
    for ObjectReport { resource, ready, clusters, .. } in objects {
        let cell = |member: &&MemberName| clusters.iter().find(|it| it.name == **member).map(state).unwrap_or_default();
        let cells = match wide {
            true => members.iter().map(cell).collect(),
            false => vec![replicas(&Vec::from_iter(clusters)), tally(clusters.iter())],
        };
        let ready = if *ready { "True" } else { "False" };
        let first = [resource.namespace.as_str(), &resource.kind, &resource.name, ready];
        table.row(first.into_iter().chain(cells.iter().map(String::as_str)).skip(skipped));
    }
    table.to_string()
}

/// What is the matter, with one line for all the objects that share a message.
fn messages(objects: &[ObjectReport]) -> impl Iterator<Item = String> {
    let mut groups = BTreeMap::<_, (usize, usize)>::new();
    for (index, object) in objects.iter().enumerate() {
        let own = (!object.ready && !object.copies_explain()).then_some((None, &object.message));
        let late = object.clusters.iter().filter(|copy| !copy.state.is_ready() && !copy.message.is_empty());
        for matter in own.into_iter().chain(late.map(|copy| (Some(&copy.name), &copy.message))) {
            groups.entry(matter).or_insert((index, 0)).1 += 1;
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, (first, _))| *first);
    groups.into_iter().map(|((member, message), (first, all))| {
        let others = if all > 1 { format!(" and {}", count(all - 1, "other", "others")) } else { String::new() };
        let place = member.map(|member| format!(" in {member}")).unwrap_or_default();
        format!("{}{others}{place}: {message}", objects[first].resource.key())
    })
}

/// Why the Placement is not Synced, unless a copy's message already says so.
fn why_unsynced(placement: &PlacementReport, objects: &[ObjectReport]) -> Option<String> {
    let mut late = objects.iter().flat_map(|object| &object.clusters).filter(|copy| !copy.state.is_ready());
    let is_told = late.any(|copy| copy.state.to_string() == placement.reason && !copy.message.is_empty());
    (!placement.synced && !is_told).then(|| format!("{} is not Synced: {}", placement.placement, placement.message))
}

fn copies_by_member(objects: &[ObjectReport]) -> BTreeMap<&MemberName, Vec<&ClusterStatus>> {
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for copy in objects.iter().flat_map(|object| &object.clusters) {
        members.entry(&copy.name).or_default().push(copy);
    }
    members
}

/// Ready/wanted over these copies, or nothing if none of them has replicas.
fn replicas(copies: &[&ClusterStatus]) -> String {
    let counts = copies.iter().filter_map(|copy| Some((copy.ready_replicas.unwrap_or(0), copy.replicas?)));
    let sum = counts.map(|(ready, wanted)| (u64::from(ready), u64::from(wanted))).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    let autoscaled = if copies.iter().all(|copy| copy.autoscaled) { " (autoscaled)" } else { "" };
    sum.map(|(ready, wanted)| format!("{ready}/{wanted}{autoscaled}")).unwrap_or_default()
}

/// Such as "1 Failed, 40 Ready", with trouble first.
fn tally<'a>(copies: impl Iterator<Item = &'a ClusterStatus>) -> String {
    let mut states = BTreeMap::<(bool, CopyState), usize>::new();
    copies.for_each(|copy| *states.entry((!copy.state.is_trouble(), copy.state)).or_default() += 1);
    states.iter().map(|((_, state), number)| format!("{number} {state}")).collect::<Vec<_>>().join(", ")
}
