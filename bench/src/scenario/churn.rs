//! Nothing that muster holds grows while objects and members come and go under ever new names.
//!
//! Each cycle is the same, and ends with a sample. The last member joins as the cycle begins, and leaves halfway.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use http::Method;
use muster_sandbox::Access;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    figure::{Figure, Report, Threshold, UNCHANGED, number},
    flags::Flags,
    manifest::{self, MUSTER_NAMESPACE, apply, deployment, deployment_name, deployments, every_deployment, placement},
    muster::Muster,
    rig::{Rig, STEP_TIMEOUT, Server},
    series::{self, Series},
};

const CYCLE: Duration = Duration::from_secs(60);
/// One for each quarter.
const FEWEST_CYCLES: usize = 4;
/// In the first, objects come and go. Those in the second stay, and see every member come and go.
const NAMESPACES: [&str; 2] = ["passing", "lasting"];
const FLAT: Threshold = Threshold::AtMost(1.1);
/// Of every ten Deployments, one is refused until it is deleted, and one until it is edited.
const ADMITTED: &str = "object.metadata.namespace != 'passing' || !(object.metadata.name.endsWith('3') \
    || object.metadata.name.endsWith('7') && object.metadata.labels.revision == '0')";
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub async fn run(rig: &Rig<'_>) -> Result<Report> {
    let Flags { objects, minutes, .. } = *rig.flags;
    let (visitor, residents) = rig.members.split_last().context("there is no member")?;
    let (length, host) = (Duration::from_mins(minutes as u64), &rig.host.client);
    for member in [&residents[0], visitor] {
        refuse_some(member).await?;
    }
    let mut muster = Muster::start_for(rig, residents, &[]).await?;
    for namespace in NAMESPACES {
        // An explicit `onDelete` keeps the removal limit from holding the deletions.
        let spec = json!({"resources": [every_deployment()], "onDelete": "Delete"});
        for object in [manifest::namespace(namespace), placement(namespace, "deployments", spec)] {
            persist(async || apply(host, &object).await).await?;
        }
    }
    // A metric that is missing should not cost a cycle to find.
    sample(&mut muster).await?;

    let mut all = ["Resident memory (MiB)", "File descriptors", "Tasks", "Backoff entries"].map(Series::new);
    let (started, mut cycles) = (Instant::now(), 0);
    while started.elapsed() < length || cycles < FEWEST_CYCLES {
        cycle(rig, cycles, CYCLE.min(length / FEWEST_CYCLES as u32)).await?;
        cycles += 1;
        let (minute, values) = (started.elapsed().as_secs_f64() / 60.0, sample(&mut muster).await?);
        all.iter_mut().zip(values).for_each(|(series, value)| series.points.push((minute, value)));
        let [memory, files, tasks, backoff] = values.map(number);
        eprintln!(
            "churn: {minute:.1} of {minutes} min: {memory} MiB, {files} files, {tasks} tasks, {backoff} backed off"
        );
        let file = rig.flags.out.join("churn-over-time.svg");
        fs::write(&file, series::draw(&all)).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let (took, cpu) = (started.elapsed(), muster.cpu()?);
    muster.stop().await?;

    let figure = |(series, target): (&Series, _)| {
        Figure::new(series.name, series.quarter(3)).beside(series.quarter(1)).target(target)
    };
    let figures = all.iter().zip([FLAT, FLAT, FLAT, UNCHANGED]).map(figure).collect();
    let notes = vec![
        format!("{} Deployments were created, and {cycles} members joined and left", (cycles + 1) * objects),
        format!("CPU: {} % of a core", number(cpu.div_duration_f64(took) * 100.0)),
        "Each figure is the median of one sample a cycle; churn-over-time.svg shows them all".to_owned(),
    ];
    let title = format!("{:.0} minutes of churn: the last quarter, beside the second", took.as_secs_f64() / 60.0);
    Ok(Report { title, figures, notes })
}

/// A passing Deployment is edited half a cycle after its creation, and deleted after a whole one.
async fn cycle(rig: &Rig<'_>, cycle: usize, length: Duration) -> Result<()> {
    let (objects, [passing, lasting]) = (rig.flags.objects, NAMESPACES);
    let (resident, visitor) = (&rig.members[0], &rig.members[rig.members.len() - 1]);
    let put = async |object: Value| persist(async || apply(&rig.host.client, &object).await).await;
    let path = |namespace, number| format!("{}/{}", deployments(namespace), deployment_name(number));

    // It is emptied of what it kept when it left, which would pile up as strays.
    for namespace in NAMESPACES {
        delete(visitor, &deployments(namespace)).await?;
    }
    let access = Access { name: format!("visitor-{cycle}"), ..visitor.cluster.access().clone() };
    persist(async || rig.join(&access).await).await?;

    for step in 0..objects {
        let (number, due) = (cycle * objects + step, Instant::now() + length / objects as u32);
        put(deployment(passing, number, 0)).await?;
        put(deployment(lasting, step, cycle)).await?;
        if let Some(earlier) = number.checked_sub(objects / 2) {
            put(deployment(passing, earlier, 1)).await?;
        }
        if let Some(oldest) = number.checked_sub(objects) {
            delete(&rig.host, &path(passing, oldest)).await?;
        }
        if step == objects / 2 {
            await_copy(visitor, &path(lasting, step), Some(cycle)).await?;
            delete(&rig.host, &format!("/apis/muster.dev/v1alpha1/memberclusters/{}", access.name)).await?;
            delete(&rig.host, &format!("/api/v1/namespaces/{MUSTER_NAMESPACE}/secrets/{}", access.name)).await?;
        }
        sleep_until(due).await;
    }

    // A muster that had stopped working would be flat too.
    await_copy(resident, &path(lasting, objects - 1), Some(cycle)).await?;
    for number in cycle.saturating_sub(1) * objects..cycle * objects {
        await_copy(resident, &path(passing, number), None).await?;
    }
    Ok(())
}

async fn sample(muster: &mut Muster) -> Result<[f64; 4]> {
    let metrics = persist(async || muster.metrics().await).await?;
    let (tasks, backoff) = (metrics.sum("muster_tasks")?, metrics.sum("muster_backoff_entries")?);
    Ok([muster.memory()?, muster.open_files()?.len() as f64, tasks, backoff])
}

async fn refuse_some(member: &Server) -> Result<()> {
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
    let validation = json!({"expression": ADMITTED, "reason": "Forbidden", "message": "the benchmark refuses it"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let binding = json!({"policyName": "churn", "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let version = "admissionregistration.k8s.io/v1";
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "churn"}, "spec": spec});
        apply(&member.client, &object).await?;
    }
    Ok(())
}

/// Waits until the copy is at this revision, or is gone.
async fn await_copy(member: &Server, path: &str, revision: Option<usize>) -> Result<()> {
    let check = async || {
        let copy: Option<Value> = member.client.find(path).await?.map(|it| serde_json::from_slice(&it)).transpose()?;
        let found = copy.and_then(|copy| copy["metadata"]["labels"][manifest::REVISION].as_str()?.parse().ok());
        ensure!(
            found == revision,
            "{path} is at revision {found:?} in {}, not {revision:?}",
            member.cluster.spec().name
        );
        Ok(())
    };
    persist(check).await
}

async fn delete(server: &Server, path: &str) -> Result<()> {
    let delete = async || match server.cluster.rest().send(Method::DELETE, path, &json!({})).await {
        Err(error) if error.code != Some(404) => Err(error.into()),
        _ => Ok(()),
    };
    persist(delete).await
}

/// On a loaded machine a request can time out, which should not end a long run.
async fn persist<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < STEP_TIMEOUT => sleep(RETRY_DELAY).await,
            outcome => return outcome,
        }
    }
}
