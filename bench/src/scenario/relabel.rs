//! A new label on a member costs in proportion to the objects that it affects, and not to the others.

use anyhow::Result;
use muster_client::Patch;
use serde_json::json;
use tokio::time::Instant;

use crate::{
    figure::{Figure, Report, Threshold, UNCHANGED, millis},
    manifest::{apply, every_deployment, placement},
    muster::Muster,
    rig::Rig,
    workload::{Carrier, Workload},
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let (bystanders, affected) = (rig.flags.objects, rig.flags.objects.div_ceil(4));
    let (host, member) = (&rig.host.client, &rig.members[0].cluster.spec().name);
    let mut muster = Muster::start(rig).await?;
    let mut others = Workload::placed(rig, "bystanders").await?;
    let mut measure = async |label| {
        let mut workload = Workload::open(rig, label, Carrier::Muster).await?;
        workload.heed(1);
        let spec =
            json!({"resources": [every_deployment()], "clusters": {"selector": {"matchLabels": {label: "yes"}}}});
        apply(host, &placement(label, "labelled", spec)).await?;
        workload.stage(affected).await?;
        let (before, cpu_before, started) = (rig.lull().await?, muster.cpu()?, Instant::now());
        let patch = json!({"metadata": {"labels": {label: "yes"}}}).to_string();
        host.patch(&format!("/apis/muster.dev/v1alpha1/memberclusters/{member}"), Patch::Merge, patch.into()).await?;
        let took = workload.staged_arrive(started).await?;
        let writes = rig.quiet().await?.since(&before);
        anyhow::Ok((millis(took), millis(muster.cpu()? - cpu_before), writes))
    };
    let (lone_time, lone_cpu, lone_writes) = measure("first").await?;
    others.create(bystanders).await?;
    let (time, cpu, writes) = measure("second").await?;
    muster.stop().await?;

    let each = |total: f64| total / affected as f64;
    let figures = vec![
        Figure::new("Until the last copy arrives (ms)", time).beside(lone_time),
        Figure::new("CPU per affected object (ms)", each(cpu)).beside(each(lone_cpu)).target(UNCHANGED),
        Figure::new("Host writes per affected object", each(writes.host.total()))
            .beside(each(lone_writes.host.total()))
            .target(UNCHANGED),
        Figure::new("Member writes per affected object", each(writes.members.total())).target(Threshold::AtMost(1.0)),
    ];
    let notes =
        vec![format!("Host writes, the label included: {}", writes.host), format!("Member writes: {}", writes.members)];
    let title = format!("A label that draws {affected} Deployments to a member, among {bystanders} others and alone");
    Ok(Report { title, figures, notes })
}
