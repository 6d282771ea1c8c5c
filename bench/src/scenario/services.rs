//! One exported Service with many endpoints, of which a rolling update replaces a few at a time.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use muster_client::{Lines, Patch, decode};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::simulated::count_up;
use crate::{
    figure::{Figure, Latencies, Report, Threshold, millis},
    manifest::{apply, namespace},
    muster::Muster,
    rig::{Rig, STEP_TIMEOUT},
};

const IMPORTED: &str =
    "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices?labelSelector=multicluster.kubernetes.io/source-cluster";
const EXPORTS: &str = "/apis/multicluster.x-k8s.io/v1beta1/serviceexports";
/// As the EndpointSlice controller fills them.
const PER_SLICE: usize = 100;
const PER_STEP: usize = 25;

/// Of the `number`th endpoint of a member, before or after the update.
fn address(member: usize, number: usize, is_new: bool) -> Ipv4Addr {
    Ipv4Addr::from_bits((10 << 24) + (((2 * member + usize::from(is_new)) << 16) + number) as u32)
}

/// When the first `replaced` endpoints of the member are new.
fn slice(member: usize, index: usize, replaced: usize) -> Value {
    let endpoint = |number| json!({"addresses": [address(member, number, number < replaced)], "zone": "zone-a"});
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4", "ports": [{"port": 8080}],
        "metadata": {"name": format!("web-{index}"), "namespace": "shop", "labels": {"kubernetes.io/service-name": "web"}},
        "endpoints": Value::from_iter((index * PER_SLICE..(index + 1) * PER_SLICE).map(endpoint)),
    })
}

async fn arrival(watch: &mut Lines, address: Ipv4Addr) -> Result<()> {
    let quoted = format!("\"{address}\"");
    while !str::from_utf8(&watch.next().await.context("a watch ended")??)?.contains(&quoted) {}
    Ok(())
}

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let (members, host) = (rig.flags.members, &rig.host.client);
    let slices = rig.flags.endpoints.div_ceil(members * PER_SLICE);
    let mut muster = Muster::start_for(rig, &rig.members, &["--controllers=*,services".into()]).await?;
    let (metadata, mut watches) = (json!({"name": "web", "namespace": "shop"}), Vec::new());
    for (number, member) in rig.members.iter().map(|it| &it.client).enumerate() {
        count_up("CRD is served", 1, &mut muster, async || Ok(member.get(EXPORTS).await.is_ok().into())).await?;
        let ranges = json!({"spec": {"podRanges": [format!("{}/15", address(number, 0, false))]}});
        let path = format!("/apis/muster.dev/v1alpha1/memberclusters/member-{}", number + 1);
        host.patch(&path, Patch::Merge, ranges.to_string().into()).await?;
        apply(member, &namespace("shop")).await?;
        apply(
            member,
            &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 80}]}}),
        )
        .await?;
        rig.in_parallel(0..slices, async |index| apply(member, &slice(number, index, 0)).await).await?;
        apply(
            member,
            &json!({"apiVersion": "multicluster.x-k8s.io/v1beta1", "kind": "ServiceExport", "metadata": metadata}),
        )
        .await?;
    }
    for member in rig.members.iter().map(|it| &it.client) {
        let list = async || anyhow::Ok(decode::<Value>(&member.get(IMPORTED).await?)?);
        count_up("slices are imported", slices * members, &mut muster, async || {
            Ok(list().await?["items"].as_array().map_or(0, Vec::len))
        })
        .await?;
        let version = list().await?["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        watches.push(
            member.watch_as(&format!("{IMPORTED}&watch=true&resourceVersion={version}"), "application/json").await?,
        );
    }

    let (before, cpu, mut latencies) = (rig.quiet().await?, muster.cpu()?, Latencies::default());
    for replaced in (PER_STEP..=slices * PER_SLICE).step_by(PER_STEP) {
        for (number, member) in rig.members.iter().enumerate() {
            let started = Instant::now();
            apply(&member.client, &slice(number, (replaced - 1) / PER_SLICE, replaced)).await?;
            let arrivals = watches.iter_mut().map(|watch| arrival(watch, address(number, replaced - 1, true)));
            timeout(STEP_TIMEOUT, try_join_all(arrivals)).await??;
            latencies.add(started.elapsed());
        }
    }
    let (after, cpu) = (rig.lull().await?, muster.cpu()? - cpu);
    sleep(rig.flags.quiet()).await;
    let (writes, resting, changes) =
        (after.since(&before), rig.served().await?.since(&after), latencies.count() as f64);
    let figures = vec![
        Figure::new("A change reaches the last member, p50 (ms)", latencies.percentile(50)),
        Figure::new("A change reaches the last member, slowest (ms)", latencies.percentile(100))
            .target(Threshold::Under(1000.0)),
        Figure::new(
            "Writes in each member for each change",
            (writes.members.total() - changes) / changes / members as f64,
        )
        .target(Threshold::AtMost(1.0)),
        Figure::new("Host writes", writes.host.total()).target(Threshold::AtMost(0.0)),
        Figure::new("Writes at rest", resting.host.total() + resting.members.total()).target(Threshold::AtMost(0.0)),
        Figure::new("CPU for each change (ms)", millis(cpu) / changes),
        Figure::new("Peak memory (MiB)", muster.peak_memory()?),
    ];
    muster.stop().await?;
    let title = format!(
        "A rolling update of {} endpoints in {members} members, {PER_STEP} at a time",
        slices * PER_SLICE * members
    );
    Ok(Report { title, figures, notes: Vec::new() })
}
