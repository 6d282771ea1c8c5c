//! A member's own Secrets and ConfigMaps cost muster nothing, even where it places those kinds.

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    figure::{Figure, Report, Threshold, UNCHANGED, millis},
    manifest::{apply, placement, settings},
    muster::Muster,
    rig::Rig,
    workload::Workload,
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let (count, host, member) = (rig.flags.unrelated, &rig.host.client, &rig.members[0].client);
    let muster = Muster::start(rig).await?;
    let namespace = &Workload::placed(rig, "placed").await?.namespace;
    let kinds = ["Secret", "ConfigMap"].map(|kind| json!({"apiVersion": "v1", "kind": kind}));
    apply(host, &placement(namespace, "settings", json!({"resources": kinds}))).await?;
    rig.in_parallel(0..2, async |number| apply(host, &settings(namespace, "ours", number)).await).await?;
    rig.lull().await?;
    for copy in ["secrets/ours-0", "configmaps/ours-1"] {
        let found = member.find(&format!("/api/v1/namespaces/{namespace}/{copy}")).await?;
        ensure!(found.is_some(), "muster has not placed {copy}, so it may not be watching that kind");
    }

    let mut muster = muster.restart(rig).await?;
    rig.lull().await?;
    let (started, cpu_before, memory_before) = (Instant::now(), muster.cpu()?, muster.peak_memory()?);
    rig.in_parallel(0..count, async |number| apply(member, &settings(namespace, "theirs", number)).await).await?;
    let (cpu_after, memory) = (muster.cpu()?, muster.peak_memory()?);
    sleep(started.elapsed()).await;
    let (busy, idle) = (millis(cpu_after - cpu_before), millis(muster.cpu()? - cpu_after));

    let mut muster = muster.restart(rig).await?;
    rig.lull().await?;
    let restarted_memory = muster.peak_memory()?;
    muster.stop().await?;

    let figures = vec![
        Figure::new("CPU per object, beyond idling (ms)", (busy - idle) / count as f64).target(Threshold::AtMost(0.01)),
        Figure::new("Peak memory as they are written (MiB)", memory).beside(memory_before).target(UNCHANGED),
        Figure::new("Peak memory after a restart (MiB)", restarted_memory).beside(memory_before).target(UNCHANGED),
    ];
    let notes = vec![format!("CPU: {busy:.0} ms while they were written, {idle:.0} ms idle for as long")];
    Ok(Report { title: format!("{count} unrelated Secrets and ConfigMaps in a member, beside none"), figures, notes })
}
