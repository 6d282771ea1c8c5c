//! Many real members: an object costs the host no more for it, and each member has one connection.

use anyhow::Result;

use crate::{
    contest::Contest,
    figure::{Figure, Report, Threshold},
    flags::Flags,
    rig::Rig,
};

/// Leaves room for a connection that is being replaced.
pub const ONE_CONNECTION: Threshold = Threshold::AtMost(1.1);

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, members, rounds, .. } = *rig.flags;
    let (mut contest, mut first) = (Contest::start(rig).await?, None);
    for _ in 0..rounds {
        contest.write_directly().await?;
        let (mut muster, _) = contest.write_through_muster().await?;
        first.get_or_insert([
            Figure::new("Peak memory (MiB)", muster.peak_memory()?),
            Figure::new("Connections per member", muster.connections(rig)? as f64 / members as f64)
                .target(ONE_CONNECTION),
        ]);
        muster.stop().await?;
    }
    contest.write_directly().await?;

    let figures =
        [contest.rate(), contest.cpu()].into_iter().chain(contest.writes()).chain(first.into_iter().flatten());
    let title = format!("{objects} Deployments to {members} real members, beside direct writes");
    Ok(Report { title, figures: figures.collect(), notes: contest.notes() })
}
