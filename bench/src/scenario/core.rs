//! muster beside the floor for any federation: writing each object to the host, and to every member directly.

use anyhow::Result;

use crate::{
    contest::Contest,
    figure::{Figure, Latencies, Report, Threshold, number},
    flags::Flags,
    rig::Rig,
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, members, writers, rounds, edits, .. } = *rig.flags;
    let (mut direct, mut carried, edits) = (Latencies::default(), Latencies::default(), edits.div_ceil(rounds));
    let mut contest = Contest::start(rig).await?;
    contest.write_directly().await?.edit_into(&mut direct, edits).await?;

    let (mut muster, mut workload) = contest.write_through_muster().await?;
    let (memory, at_rest) = (muster.peak_memory()?, rig.served().await?);
    eprintln!("core: restarting muster");
    let mut muster = muster.restart(rig).await?;
    let restart = rig.quiet().await?.since(&at_rest);
    workload.edit_into(&mut carried, edits).await?;
    let restarted_memory = muster.peak_memory()?;
    muster.stop().await?;

    for _ in 1..rounds {
        contest.write_directly().await?.edit_into(&mut direct, edits).await?;
        let (muster, mut workload) = contest.write_through_muster().await?;
        workload.edit_into(&mut carried, edits).await?;
        muster.stop().await?;
    }
    contest.write_directly().await?.edit_into(&mut direct, edits).await?;

    let [host_writes, member_writes] = contest.writes();
    let latency = |percent| {
        Figure::new(format!("One edit reaches the last member, p{percent} (ms)"), carried.percentile(percent))
            .beside(direct.percentile(percent))
    };
    let figures = vec![
        contest.rate().target(Threshold::AtLeast(0.85)),
        latency(50).target(Threshold::AtMost(1.15)),
        latency(95).target(Threshold::AtMost(1.3)),
        host_writes,
        member_writes,
        contest.cpu().target(Threshold::AtMost(0.4)),
        Figure::new("Peak memory (MiB)", memory.max(restarted_memory)).target(Threshold::AtMost(40.0)),
        Figure::new("Writes on a restart", restart.host.total() + restart.members.total())
            .target(Threshold::AtMost(0.0)),
    ];
    let mut notes = contest.notes();
    notes.extend([
        format!("Writes on a restart: {} in the host, {} in the members", restart.host, restart.members),
        format!("Peak memory before and after the restart: {} and {} MiB", number(memory), number(restarted_memory)),
    ]);
    let title = format!("{objects} Deployments to {members} members from {writers} writers, beside direct writes");
    Ok(Report { title, figures, notes })
}
