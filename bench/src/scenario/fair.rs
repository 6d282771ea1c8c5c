//! One namespace's new object does not wait behind another namespace's burst of them.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::{
    figure::{Figure, Latencies, Report, Threshold, millis},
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

    let mut direct = Workload::open(rig, "direct", Carrier::Direct).await?;

    rig.lull().await?;
    let behind_writers = create_during(written.create(objects), &mut quiet, &mut direct).await?;
    rig.lull().await?;
    let placing = async {
        let started = Instant::now();
        staged.place().await?;
        staged.staged_arrive(started).await
    };
    let behind_placement = create_during(placing, &mut quiet, &mut direct).await?;
    muster.stop().await?;

    let (mut figures, mut notes) = (Vec::new(), Vec::new());
    for (cause, ([times, direct], burst)) in [("new objects", behind_writers), ("a new Placement", behind_placement)] {
        let figure = |name: String, rank| Figure::new(name, times.percentile(rank));
        figures.push(figure(format!("New object behind {cause}, p50 (ms)"), 50).beside(direct.percentile(50)));
        figures.push(figure(format!("Slowest new object behind {cause} (ms)"), 100).target(Threshold::Under(1000.0)));
        let (count, burst, slowest) = (times.count(), millis(burst), direct.percentile(100));
        notes.push(format!(
            "Behind {cause}: {count} objects in {burst:.0} ms; the slowest direct one took {slowest:.0} ms"
        ));
    }
    let title = format!("New objects while another namespace sends {objects} Deployments to {members} members");
    Ok(Report { title, figures, notes })
}

/// The busy servers slow every request down, so a direct write comes before each object that muster carries.
async fn create_during(
    burst: impl Future<Output = Result<Duration>>,
    quiet: &mut Workload<'_>,
    direct: &mut Workload<'_>,
) -> Result<([Latencies; 2], Duration)> {
    let mut baseline = Latencies::default();
    let both = async || {
        baseline.add(direct.create(1).await?);
        quiet.create(1).await
    };
    let (times, length) = during(burst, both).await?;
    Ok(([times, baseline], length))
}
