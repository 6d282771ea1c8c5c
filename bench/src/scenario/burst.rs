//! An edit does not wait behind a burst, whether that comes from writers or from a new Placement.

use anyhow::Result;
use tokio::time::Instant;

use crate::{
    figure::{Figure, Report, Threshold, millis},
    flags::Flags,
    muster::Muster,
    rig::Rig,
    workload::{Carrier, Workload, during},
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, members, .. } = *rig.flags;
    let muster = Muster::start(rig).await?;
    let mut edited = Workload::placed(rig, "edited").await?;
    let mut written = Workload::placed(rig, "written").await?;
    let mut staged = Workload::open(rig, "staged", Carrier::Muster).await?;
    staged.stage(objects).await?;

    rig.lull().await?;
    let behind_writers = during(written.create(objects), async || edited.edit().await).await?;
    rig.lull().await?;
    let placing = async {
        let started = Instant::now();
        staged.place().await?;
        staged.staged_arrive(started).await
    };
    let behind_placement = during(placing, async || edited.edit().await).await?;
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
