//! Time and memory grow no faster than the work, and a restart with that many objects keeps no edit waiting.

use anyhow::Result;

use crate::{
    figure::{Figure, Report, Threshold, UNCHANGED, millis},
    flags::Flags,
    muster::Muster,
    rig::Rig,
    workload::Workload,
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, many, members, .. } = *rig.flags;
    let mut muster = Muster::start(rig).await?;
    let mut workload = Workload::placed(rig, "placed").await?;
    let mut grow = async |count| {
        eprintln!("scale: adding {count} Deployments");
        let (cpu_before, copies) = (muster.cpu()?, rig.copies(count));
        let took = workload.create(count).await?;
        rig.lull().await?;
        let cpu = muster.cpu()? - cpu_before;
        anyhow::Ok((millis(took) / copies, millis(cpu) / copies, muster.peak_memory()?))
    };
    let (few_time, few_cpu, few_memory) = grow(objects).await?;
    let (time, cpu, memory) = grow(many - objects).await?;
    let (at_rest, last_memory) = (rig.quiet().await?, muster.peak_memory()?);

    eprintln!("scale: restarting muster");
    let mut muster = muster.restart(rig).await?;
    let edit = workload.update(many / 2..many / 2 + 1).await?;
    let restart = rig.quiet().await?.since(&at_rest);
    let peak = muster.peak_memory()?.max(last_memory);
    muster.stop().await?;

    let work = many as f64 / objects as f64;
    let figures = vec![
        Figure::new("Time per copy (ms)", time).beside(few_time).target(UNCHANGED),
        Figure::new("CPU per copy (ms)", cpu).beside(few_cpu).target(UNCHANGED),
        Figure::new("Growth of peak memory (MiB)", memory).beside(few_memory).target(Threshold::AtMost(work)),
        Figure::new("Peak memory, restart included (MiB)", peak).target(Threshold::Under(200.0)),
        Figure::new("From /readyz until an edit has landed (ms)", millis(edit)).target(Threshold::AtMost(2000.0)),
    ];
    let (host, copies) = (restart.host.beyond(1), restart.members);
    let notes = vec![format!("Writes for the restart and the edit: {host} in the host, {copies} in the members")];
    let title = format!("{many} Deployments to {members} members, beside the first {objects}");
    Ok(Report { title, figures, notes })
}
