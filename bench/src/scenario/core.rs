//! muster beside the floor for any federation: writing each object to the host, and to every member directly.

use anyhow::Result;

use crate::{
    figure::{Figure, Latencies, Report, Target, millis, number},
    flags::Flags,
    muster::Muster,
    rig::Rig,
    site::{Carrier, Site},
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, members, writers, .. } = *rig.flags;
    let copies = rig.copies(objects);
    Site::open(rig, "warm-up", Carrier::Direct).await?.create(objects.div_ceil(2)).await?;
    let (first_rate, first_edits) = direct(rig, "direct-before").await?;

    eprintln!("core: through muster");
    let mut muster = Muster::start(rig).await?;
    let mut site = Site::placed(rig, "placed").await?;
    let (before, cpu_before) = (rig.lull().await?, muster.cpu()?);
    let rate = copies / site.create(objects).await?.as_secs_f64();
    let (writes, cpu) = (rig.quiet().await?.since(&before), muster.cpu()? - cpu_before);
    let host_writes = writes.host.beyond(objects);
    let edits = site.edits().await?;
    let (at_rest, memory) = (rig.quiet().await?, muster.peak_memory()?);

    eprintln!("core: restarting muster");
    let mut muster = muster.restart(rig).await?;
    let restart = rig.quiet().await?.since(&at_rest);
    let restarted_memory = muster.peak_memory()?;
    muster.stop().await?;

    // Servers change as they fill, so the baseline runs on both sides of muster, and its better result counts.
    let (last_rate, last_edits) = direct(rig, "direct-after").await?;
    let latency = |percent| {
        let direct = first_edits.percentile(percent).min(last_edits.percentile(percent));
        Figure::new(format!("One edit reaches the last member, p{percent} (ms)"), edits.percentile(percent))
            .beside(direct)
    };
    let figures = vec![
        Figure::new("Copies per second", rate).beside(first_rate.max(last_rate)).target(Target::AtLeast(0.7)),
        latency(50).target(Target::AtMost(1.3)),
        latency(95),
        Figure::new("Host writes per object, beyond the user's", host_writes.total() / objects as f64)
            .target(Target::AtMost(3.0)),
        Figure::new("Member writes per copy", writes.members.total() / copies).target(Target::AtMost(1.0)),
        Figure::new("CPU per copy (ms)", millis(cpu) / copies).target(Target::AtMost(0.7)),
        Figure::new("Peak memory (MiB)", memory.max(restarted_memory)).target(Target::AtMost(60.0)),
        Figure::new("Writes on a restart", restart.host.total() + restart.members.total()).target(Target::AtMost(0.0)),
    ];
    let both = |first, last| format!("{} and {}", number(first), number(last));
    let (rates, medians) = (both(first_rate, last_rate), both(first_edits.percentile(50), last_edits.percentile(50)));
    let notes = vec![
        format!("Direct, before and after muster: {rates} copies per second, p50 of {medians} ms"),
        format!("Host writes: {host_writes}"),
        format!("Member writes: {}", writes.members),
        format!("Writes on a restart: {} in the host, {} in the members", restart.host, restart.members),
        format!("Peak memory before and after the restart: {} MiB", both(memory, restarted_memory)),
    ];
    let title = format!("{objects} Deployments to {members} members from {writers} writers, beside direct writes");
    Ok(Report { title, figures, notes })
}

/// Copies per second, and the times of single edits.
async fn direct(rig: &Rig<'_>, namespace: &'static str) -> Result<(f64, Latencies)> {
    eprintln!("core: direct writes");
    let mut site = Site::open(rig, namespace, Carrier::Direct).await?;
    rig.lull().await?;
    let took = site.create(rig.flags.objects).await?;
    rig.lull().await?;
    Ok((rig.copies(rig.flags.objects) / took.as_secs_f64(), site.edits().await?))
}
