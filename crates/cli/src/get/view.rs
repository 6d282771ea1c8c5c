//! What `get` prints.

use muster_api::Time;
use muster_inventory::{Cell, Found, Gap};
use serde_json::{Value, json};

use super::listing::Listing;
use crate::output::{Table, safe, warn};

pub(super) fn document(listing: &Listing) -> Value {
    let item = |it: &Found| json!({"cluster": it.cluster, "stale": it.stale, "object": it.manifest});
    let gap = |it: &Gap| json!({"cluster": it.cluster, "reason": it.reason, "ageSeconds": it.age});
    json!({"items": Value::from_iter(listing.objects.iter().map(item)), "gaps": Value::from_iter(listing.gaps.iter().map(gap))})
}

/// With `is_mixed`, other kinds have tables beside it, so each name says its kind.
pub(super) fn table(listing: &Listing, all_namespaces: bool, wide: bool, is_mixed: bool, now: Time) -> Table {
    let any_stale = listing.objects.iter().any(|it| it.stale);
    let row = |it: &Found| {
        let mut row = vec![("CLUSTER".to_owned(), it.cluster.clone())];
        row.extend((all_namespaces && listing.namespaced).then(|| ("NAMESPACE".into(), it.namespace.clone())));
        let since =
            |time: &str| time.parse().map(|then| age(now.since(Time(then)).as_secs() as i64)).unwrap_or_default();
        let kind = if is_mixed { format!("{}/", it.kind.to_lowercase()) } else { String::new() };
        let is_event = last_seen(it).is_some();
        row.extend((!is_event).then(|| ("NAME".into(), kind + &it.name)));
        let mut extra = Vec::new();
        for cell in it.cells.iter().cloned() {
            match cell {
                Cell::Always(heading, value) => row.push((heading, value)),
                Cell::LastSeen(time) => row.push(("LAST-SEEN".into(), since(&time))),
                Cell::Wide(heading, value) => extra.extend(wide.then_some((heading, value))),
            }
        }
        row.extend((!is_event).then(|| ("AGE".into(), since(&it.created))));
        row.extend(extra);
        let staleness = || it.age.map_or("yes".into(), age);
        row.extend(any_stale.then(|| ("STALE".into(), it.stale.then(staleness).unwrap_or_default())));
        row
    };
    // Two members may mean different kinds by one name, so cells are matched by heading.
    let mut objects = Vec::from_iter(&listing.objects);
    objects.sort_by_key(|it| last_seen(it));
    let rows: Vec<_> = objects.into_iter().map(row).collect();
    let mut headings = Vec::new();
    for (heading, _) in rows.iter().flatten() {
        if !headings.contains(&heading) {
            headings.push(heading);
        }
    }
    let mut table = Table::new(&headings);
    for row in &rows {
        table
            .row(headings.iter().map(|&heading| row.iter().find(|cell| cell.0 == *heading).map_or("", |cell| &cell.1)));
    }
    table
}

fn last_seen(found: &Found) -> Option<&str> {
    found.cells.iter().find_map(|cell| if let Cell::LastSeen(time) = cell { Some(time.as_str()) } else { None })
}

pub fn warn_of_stale(gaps: &[Gap]) {
    for Gap { cluster, reason, age: seconds } in gaps {
        let how = seconds.map_or("is incomplete".into(), |seconds| format!("has been stale for {}", age(seconds)));
        warn(format_args!("the inventory of {} {how}: {}", safe(cluster), safe(reason)));
    }
}

fn age(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7_200 => format!("{}m", seconds / 60),
        7_200..172_800 => format!("{}h", seconds / 3_600),
        _ => format!("{}d", seconds / 86_400),
    }
}
