//! An event costs the same however many Placements there are that do not select its object.

use anyhow::Result;
use serde_json::json;

use crate::{
    figure::{Figure, Report, UNCHANGED, millis},
    flags::Flags,
    manifest::{apply, every_deployment, placement},
    muster::Muster,
    rig::Rig,
    workload::Workload,
};

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, placements, .. } = *rig.flags;
    let mut muster = Muster::start(rig).await?;
    let mut measure = async |namespace, others| {
        let mut workload = Workload::placed(rig, namespace).await?;
        let add = async |number: usize| {
            let (name, mut selector) = (format!("other-{number}"), every_deployment());
            if number.is_multiple_of(2) {
                selector["name"] = json!(name);
            } else {
                selector["labelSelector"] = json!({"matchLabels": {"app": name}});
            }
            apply(&rig.host.client, &placement(namespace, &name, json!({"resources": [selector]}))).await
        };
        rig.in_parallel(0..others, add).await?;
        rig.lull().await?;
        let cpu_before = muster.cpu()?;
        workload.create(objects).await?;
        rig.lull().await?;
        let cpu = millis(muster.cpu()? - cpu_before) / rig.copies(objects);
        anyhow::Ok((cpu, workload.edits().await?.percentile(50), muster.peak_memory()?))
    };
    let (lone_cpu, lone_edit, lone_memory) = measure("lone", 0).await?;
    let (cpu, edit, memory) = measure("crowded", placements - 1).await?;
    muster.stop().await?;

    let figures = vec![
        Figure::new("CPU per copy (ms)", cpu).beside(lone_cpu).target(UNCHANGED),
        Figure::new("One edit reaches the last member, p50 (ms)", edit).beside(lone_edit).target(UNCHANGED),
        Figure::new("Peak memory, with both namespaces (MiB)", memory).beside(lone_memory),
    ];
    let title = format!("{objects} Deployments in a namespace with {placements} Placements, beside one with one");
    Ok(Report { title, figures, notes: Vec::new() })
}
