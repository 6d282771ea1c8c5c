//! One namespace's new object does not wait behind another namespace's burst of them.

use std::time::Duration;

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
    let mut quiet = Workload::placed(rig, "quiet").await?;
    let mut written = Workload::placed(rig, "written").await?;
    let mut staged = Workload::open(rig, "staged", Carrier::Muster).await?;
    staged.stage(objects).await?;

    let mut create = async || {
        let took = quiet.create(1).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
        took
    };
    rig.lull().await?;
    let behind_writers = during(written.create(objects), &mut create).await?;
    rig.lull().await?;
    let placing = async {
        let started = Instant::now();
        staged.place().await?;
        staged.staged_arrive(started).await
    };
    let behind_placement = during(placing, &mut create).await?;
    muster.stop().await?;

    let (mut figures, mut notes) = (Vec::new(), Vec::new());
    for (cause, (times, burst)) in [("new objects", behind_writers), ("a new Placement", behind_placement)] {
        let slowest = Figure::new(format!("Slowest new object behind {cause} (ms)"), times.percentile(100));
        figures.push(Figure::new(format!("New object behind {cause}, p50 (ms)"), times.percentile(50)));
        figures.push(slowest.target(Threshold::AtMost(1000.0)));
        notes.push(format!("Behind {cause}: {} objects in a burst of {:.0} ms", times.count(), millis(burst)));
    }
    let title = format!("New objects while another namespace sends {objects} Deployments to {members} members");
    Ok(Report { title, figures, notes })
}
