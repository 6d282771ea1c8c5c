//! A member that accepts connections and never answers delays no other.

use anyhow::Result;

use crate::{
    figure::{Figure, Report, UNCHANGED},
    flags::Flags,
    muster::Muster,
    rig::Rig,
    workload::Workload,
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { edits, members, .. } = *rig.flags;
    let muster = Muster::start(rig).await?;
    let mut workload = Workload::placed(rig, "placed").await?;
    workload.create(edits).await?;
    let others = members - 1;
    workload.heed(others);

    rig.lull().await?;
    let usual = workload.edits().await?;
    rig.lull().await?;
    rig.members[others].cluster.freeze();
    let frozen = workload.edits().await?;
    rig.members[others].cluster.thaw();
    muster.stop().await?;

    let latency = |percent| {
        Figure::new(format!("One edit reaches the others, p{percent} (ms)"), frozen.percentile(percent))
            .beside(usual.percentile(percent))
    };
    let title = format!("{edits} edits with one of {members} members frozen, beside the same with none");
    Ok(Report { title, figures: vec![latency(50), latency(95).target(UNCHANGED)], notes: Vec::new() })
}
