//! A fleet too large for real API servers: the hub is real, and the members are stand-ins.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use muster_client::decode;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::breadth::ONE_CONNECTION;
use crate::{
    figure::{Figure, Report, Threshold, millis},
    flags::Flags,
    manifest::{self, apply},
    muster::Muster,
    rig::{Rig, STEP_TIMEOUT},
    stand_in::{BROKEN_IMAGE, Member},
    workload::{Carrier, Workload},
};

const NAMESPACE: &str = "placed";
const PROGRESS: Duration = Duration::from_secs(10);
const SHORTEST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(3);

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, members, .. } = *rig.flags;
    let copies = rig.copies(objects);
    let total = |count: fn(&Member) -> &AtomicUsize| -> usize {
        rig.stand_ins.iter().map(|it| count(&it.member).load(Relaxed)).sum()
    };
    let mut muster = Muster::start(rig).await?;
    let started = Instant::now();
    rig.in_parallel(0..members, |index| rig.join(&rig.stand_ins[index].access)).await?;
    count_up("members are Ready", members, &mut muster, async || ready_members(rig).await).await?;
    let joined = started.elapsed();
    let mut workload = Workload::open(rig, NAMESPACE, Carrier::Muster).await?;
    workload.place().await?;

    let (before, cpu_before, started) = (rig.lull().await?, muster.cpu()?, Instant::now());
    let held = async || Ok(rig.stand_ins.iter().map(|it| it.member.copies()).sum());
    tokio::try_join!(workload.stage(objects), count_up("copies have arrived", objects * members, &mut muster, held))?;
    let took = started.elapsed();
    let at_rest = rig.quiet().await?;
    let (writes, cpu_after) = (at_rest.since(&before), muster.cpu()?);
    sleep(rig.flags.quiet()).await;
    let resting = (muster.cpu()? - cpu_after).div_duration_f64(rig.flags.quiet());
    let (memory, connections, dialled) = (muster.peak_memory()?, muster.connections(rig)?, total(|it| &it.connections));
    let size = propagation_size(rig).await?;

    eprintln!("simulated: restarting muster");
    muster.stop().await?;
    rig.stand_ins.iter().for_each(|it| it.member.watches.store(0, Relaxed));
    let (started, mut muster) = (Instant::now(), Muster::start(rig).await?);
    let watched = async || Ok(rig.stand_ins.iter().filter(|it| it.member.watches.load(Relaxed) > 0).count());
    count_up("members are listed and watched", members, &mut muster, watched).await?;
    let relisted = started.elapsed();
    let (restart, restarted_memory) = (rig.quiet().await?.since(&at_rest), muster.peak_memory()?);
    muster.stop().await?;
    let unknown = total(|it| &it.unknown);
    ensure!(
        unknown == 0,
        "muster made {unknown} requests that the stand-ins cannot answer; teach them in stand_in/api.rs"
    );

    let host_writes = writes.host.beyond(objects);
    let figure = |name: &str, value| Figure::new(format!("Simulated: {name}"), value);
    let figures = vec![
        figure("peak memory, restart included (MiB)", memory.max(restarted_memory)).target(Threshold::Under(500.0)),
        figure("connections per member", connections as f64 / members as f64).target(ONE_CONNECTION),
        figure("until every member is Ready (s)", joined.as_secs_f64()),
        figure("until the last copy arrives (s)", took.as_secs_f64()),
        figure("copies per second", copies / took.as_secs_f64()),
        figure("CPU per copy (ms)", millis(cpu_after - cpu_before) / copies),
        figure("CPU at rest (% of a core)", resting * 100.0),
        figure("host writes per object, beyond the user's", host_writes.total() / objects as f64),
        figure("member writes per copy", writes.members.total() / copies).target(Threshold::AtMost(1.0)),
        figure("size of a Propagation (KiB)", size as f64 / 1024.0),
        figure("bytes of it for each member", size as f64 / members as f64).target(Threshold::AtMost(30.0)),
        figure("from a restart until all is listed (s)", relisted.as_secs_f64()),
        figure("writes on a restart", restart.host.total() + restart.members.total()).target(Threshold::AtMost(0.0)),
    ];
    let notes = vec![
        format!("Host writes: {host_writes}"),
        format!("Writes on a restart: {} in the host, {} in the members", restart.host, restart.members),
        format!("Peak memory before and after the restart: {memory:.0} and {restarted_memory:.0} MiB"),
        format!("Connections made before the restart: {dialled}"),
    ];
    Ok(Report { title: format!("{objects} Deployments to {members} simulated members, on a real hub"), figures, notes })
}

/// Takes the last `--unhealthy` members down, and gives as many Deployments an image that fails in some members.
pub async fn spoil(rig: &Rig<'_>) -> Result<()> {
    let Flags { objects, unhealthy, .. } = *rig.flags;
    rig.stand_ins.iter().rev().take(unhealthy).for_each(|it| it.member.down.store(true, Relaxed));
    let spoil = async |number| {
        let mut deployment = manifest::deployment(NAMESPACE, number, 1);
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = BROKEN_IMAGE.into();
        apply(&rig.host.client, &deployment).await
    };
    rig.in_parallel(0..unhealthy.min(objects), spoil).await
}

/// Waits for as long as the count keeps growing toward `goal`.
pub async fn count_up(
    what: &str,
    goal: usize,
    muster: &mut Muster,
    count: impl AsyncFn() -> Result<usize>,
) -> Result<()> {
    let (mut most, mut grew, mut printed) = (0, Instant::now(), Instant::now());
    loop {
        let asked = Instant::now();
        let now = count().await?;
        if now >= goal {
            return Ok(());
        }
        if now > most {
            (most, grew) = (now, Instant::now());
        }
        ensure!(grew.elapsed() < STEP_TIMEOUT, "only {now} of {goal} {what}");
        if printed.elapsed() > PROGRESS {
            eprintln!("simulated: {now} of {goal} {what}; muster has peaked at {:.0} MiB", muster.peak_memory()?);
            printed = Instant::now();
        }
        // Counting takes a small share of the time, however much it costs.
        sleep((asked.elapsed() * 10).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
    }
}

pub async fn ready_members(rig: &Rig<'_>) -> Result<usize> {
    let list: Value = decode(&rig.host.client.get("/apis/muster.dev/v1alpha1/memberclusters").await?)?;
    Ok(list["items"].as_array().into_iter().flatten().filter(|it| is_ready(it)).count())
}

/// The bytes of a Propagation in JSON. It must be Ready, or else muster did not believe the stand-ins.
async fn propagation_size(rig: &Rig<'_>) -> Result<usize> {
    let list: Value = decode(&rig.host.client.get("/apis/muster.dev/v1alpha1/propagations?limit=1").await?)?;
    let propagation = list["items"].get(0).context("there is no Propagation")?;
    ensure!(
        is_ready(propagation),
        "muster is quiet, but a Propagation is not Ready: {}",
        propagation["status"]["conditions"]
    );
    Ok(propagation.to_string().len())
}

fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
