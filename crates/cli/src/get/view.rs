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

pub(super) fn table(listing: &Listing, all_namespaces: bool, wide: bool, now: Time) -> Table {
    let any_stale = listing.objects.iter().any(|it| it.stale);
    let row = |it: &Found| {
        let mut row = vec![("CLUSTER".to_owned(), it.cluster.clone())];
        row.extend((all_namespaces && listing.namespaced).then(|| ("NAMESPACE".into(), it.namespace.clone())));
        row.push(("NAME".into(), it.name.clone()));
        let mut extra = Vec::new();
        for cell in it.cells.iter().cloned() {
            match cell {
                Cell::Always(heading, value) => row.push((heading, value)),
                Cell::Wide(heading, value) => extra.extend(wide.then_some((heading, value))),
            }
        }
        let since = it.created.parse().ok().map(|created| age(now.since(Time(created)).as_secs() as i64));
        row.push(("AGE".into(), since.unwrap_or_default()));
        row.extend(extra);
        let staleness = || it.age.map_or("yes".into(), age);
        row.extend(any_stale.then(|| ("STALE".into(), it.stale.then(staleness).unwrap_or_default())));
        row
    };
    // Two members may mean different kinds by one name, so cells are matched by heading.
    let rows: Vec<_> = listing.objects.iter().map(row).collect();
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
