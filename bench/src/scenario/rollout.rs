//! The copies' status changes many times in a rollout, and few of those changes become writes to the host.

use std::time::Duration;

use anyhow::{Result, ensure};
use muster_client::decode;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    figure::{Figure, Report, Threshold},
    flags::Flags,
    manifest::deployments,
    muster::Muster,
    rig::{Rig, STEP_TIMEOUT},
    workload::Workload,
};

const POLL: Duration = Duration::from_secs(1);

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { rollouts, members, .. } = *rig.flags;
    let muster = Muster::start(rig).await?;
    let mut workload = Workload::placed(rig, "placed").await?;
    rolled_out(rig, &workload.namespace).await?;
    let empty = rig.lull().await?;
    workload.create(rollouts).await?;
    rolled_out(rig, &workload.namespace).await?;
    let created = rig.quiet().await?;
    workload.update(1..rollouts + 1).await?;
    rolled_out(rig, &workload.namespace).await?;
    let updated = rig.quiet().await?;
    muster.stop().await?;

    let (mut figures, mut notes) = (Vec::new(), Vec::new());
    for (cause, served) in [("first rollout", created.since(&empty)), ("new image", updated.since(&created))] {
        let writes = served.host.beyond(rollouts);
        let figure = Figure::new(format!("Host writes per object, {cause}"), writes.total() / rollouts as f64);
        figures.push(figure.target(Threshold::Under(6.0)));
        notes.push(format!("Host writes, {cause}: {writes}"));
    }
    let title = format!("{rollouts} Deployments rolling out in {members} members: real controllers, simulated nodes");
    Ok(Report { title, figures, notes })
}

/// Waits until every template's status says that its rollout is over.
async fn rolled_out(rig: &Rig<'_>, namespace: &str) -> Result<()> {
    let started = Instant::now();
    loop {
        let list: Value = decode(&rig.host.client.get(&deployments(namespace)).await?)?;
        let rolling = list["items"].as_array().into_iter().flatten().filter(|it| !is_rolled_out(it)).count();
        if rolling == 0 {
            return Ok(());
        }
        ensure!(started.elapsed() < STEP_TIMEOUT, "{rolling} Deployments never finished rolling out");
        sleep(POLL).await;
    }
}

fn is_rolled_out(template: &Value) -> bool {
    let (status, wanted) = (&template["status"], template["spec"]["replicas"].as_u64());
    status["observedGeneration"] == template["metadata"]["generation"]
        && status["replicas"] == status["updatedReplicas"]
        && ["updatedReplicas", "availableReplicas"].iter().all(|count| status[count].as_u64() >= wanted)
}
