//! An edit does not wait behind a burst, whether that comes from writers or from a new Placement.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use tokio::time::Instant;

use crate::{
    figure::{Figure, Latencies, Report, Threshold, millis},
    flags::Flags,
    muster::Muster,
    rig::Rig,
    workload::{Carrier, Workload},
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, members, .. } = *rig.flags;
    let muster = Muster::start(rig).await?;
    let mut edited = Workload::placed(rig, "edited").await?;
    let mut written = Workload::placed(rig, "written").await?;
    let mut staged = Workload::open(rig, "staged", Carrier::Muster).await?;
    staged.stage(objects).await?;

    rig.lull().await?;
    let behind_writers = edit_during(&mut edited, written.create(objects)).await?;
    rig.lull().await?;
    let placing = async {
        let started = Instant::now();
        staged.place().await?;
        staged.staged_arrive(started).await
    };
    let behind_placement = edit_during(&mut edited, placing).await?;
    muster.stop().await?;

    let (mut figures, mut notes) = (Vec::new(), Vec::new());
    for (cause, (edits, burst)) in [("new objects", behind_writers), ("a new Placement", behind_placement)] {
        let slowest = Figure::new(format!("Slowest edit behind {cause} (ms)"), edits.percentile(100));
        figures.push(Figure::new(format!("Edit behind {cause}, p50 (ms)"), edits.percentile(50)));
        figures.push(slowest.beside(millis(burst)).target(Threshold::AtMost(0.1)));
        notes.push(format!("Edits made behind {cause}: {}", edits.count()));
    }
    let title = format!("Edits during a burst of {objects} Deployments to {members} members, beside its length");
    Ok(Report { title, figures, notes })
}

/// Makes one edit after another until the burst is over, and sees the last one through.
async fn edit_during(
    workload: &mut Workload<'_>,
    burst: impl Future<Output = Result<Duration>>,
) -> Result<(Latencies, Duration)> {
    let over = Cell::new(false);
    let edits = async {
        let mut latencies = Latencies::default();
        while !over.get() {
            latencies.add(workload.edit().await?);
        }
        Ok(latencies)
    };
    tokio::try_join!(edits, async { burst.await.inspect(|_| over.set(true)) })
}
