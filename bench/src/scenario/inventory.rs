//! The inventory holds many pods in little memory, and answers a filtered `get` at once.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use muster_sandbox::Folder;
use tokio::time::sleep;

use crate::{
    figure::{Figure, Latencies, Report, Threshold},
    manifest::{apply, namespace, pod},
    muster::Muster,
    rig::{Rig, STEP_TIMEOUT},
};

/// The pods that share a label and a namespace, over all members.
const APP: usize = 100;
const NAMESPACES: usize = 100;
const RUNS: usize = 20;
const POLL: Duration = Duration::from_millis(500);

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let count = rig.flags.pods;
    let home = |app: usize| format!("team-{}", app % NAMESPACES);
    for member in &rig.members {
        let prepare = async |app| apply(&member.client, &namespace(&home(app))).await;
        rig.in_parallel(0..count.div_ceil(APP).min(NAMESPACES), prepare).await?;
    }
    let write = async |number: usize| {
        apply(&rig.members[number % rig.members.len()].client, &pod(&home(number / APP), number / APP, number)).await
    };
    rig.in_parallel(0..count, write).await?;

    let mut muster = Muster::start(rig).await?;
    rig.lull().await?;
    let without = muster.peak_memory()?;
    muster.stop().await?;

    let folder = Folder::temporary()?;
    let file = folder.write("inventory.db", "")?;
    let flags = ["--controllers=*,inventory".to_owned(), format!("--inventory-db={}", file.display())];
    let started = Instant::now();
    let mut muster = Muster::start_for(rig, &rig.members, &flags).await?;
    let current = "SELECT count(*) FROM feeds WHERE kind = 'Pod' AND state = 'Synced'";
    while last_line(ask(rig, &file, &["query", current])) != rig.members.len().to_string() {
        ensure!(started.elapsed() < STEP_TIMEOUT, "the inventory never caught up");
        sleep(POLL).await;
    }
    let filled = started.elapsed();
    let held = last_line(ask(rig, &file, &["query", "SELECT count(*) FROM objects WHERE kind = 'Pod'"]));
    ensure!(held == count.to_string(), "the inventory holds {held:?} of {count} pods");

    let mut figures = Vec::new();
    let in_namespace = (0..count).filter(|number| (number / APP).is_multiple_of(NAMESPACES)).count();
    for (filter, rows) in [("-A -l app=app-0", count.min(APP)), ("-n team-0", in_namespace), ("app-0-0 -A", 1)] {
        let arguments: Vec<_> = ["get", "pods"].into_iter().chain(filter.split(' ')).collect();
        let mut latencies = Latencies::default();
        for _ in 0..RUNS {
            let asked = Instant::now();
            let printed = ask(rig, &file, &arguments)?.lines().count();
            latencies.add(asked.elapsed());
            ensure!(printed == rows + 1, "`get pods {filter}` printed {printed} lines for {rows} pods");
        }
        let name = format!("get pods {filter}: {rows} rows, p95 (ms)");
        figures.push(Figure::new(name, latencies.percentile(95)).target(Threshold::Under(100.0)));
    }
    let with = muster.peak_memory()?;
    muster.stop().await?;
    figures.push(Figure::new("Peak memory added (MiB)", with - without).target(Threshold::Under(100.0)));
    let notes = vec![
        format!("Peak memory: {with:.0} MiB with the inventory, {without:.0} MiB without"),
        format!("Filled in {filled:.1?} from the start; the file is {} MiB", fs::metadata(&file)?.len() >> 20),
    ];
    Ok(Report { title: format!("{count} pods in the inventory"), figures, notes })
}

/// What a command prints.
fn ask(rig: &Rig<'_>, file: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new(&rig.flags.muster).env_clear().args(arguments).arg("--inventory-db").arg(file).output();
    let output = output.context("cannot run muster")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn last_line(printed: Result<String>) -> String {
    printed.map_or_else(|error| error.to_string(), |text| text.lines().last().unwrap_or_default().to_owned())
}
