//! `muster drain`: move off a member whatever can move.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use muster_api::{
    ClusterChoice, ClusterPlacement, Condition, Displacement, Placement, Propagation, Span, Taint, TaintEffect,
    labels::{DRAIN_TAINT, PAUSED},
};

use crate::{
    host::{Host, HostFlags},
    member::{self, Chosen, NOT_RUNNING, Wait, indented},
    output::{count, note, say, warn},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    members: Chosen,
    /// Wait until the workloads that can move have moved
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "10m", value_name = "DURATION", requires = "wait")]
    timeout: Span,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let host = host_flags.connect().await?;
    let taint = Taint { key: DRAIN_TAINT.into(), value: String::new(), effect: TaintEffect::NoExecute };
    let names = args.members.names(&host).await?;
    // All at once, so that no workload moves to a member that is about to be drained too.
    let edits = names.iter().map(|name| member::edit(&host, name, |spec| member::taint(spec, &taint)));
    let edited = try_join_all(edits).await?;
    let mut wait = Wait::new(args.timeout);
    for (name, (member, _)) in names.iter().zip(edited) {
        if args.wait {
            await_drained(&host, name, &taint, &mut wait).await?;
        } else {
            member.spec.suspend.then(|| warn(suspended(name)));
            say(format_args!("{name} is being drained; `muster drain {name} --wait` follows that"))?;
        }
    }
    Ok(())
}

fn suspended(name: &str) -> String {
    format!("{name} is suspended, so nothing leaves it before `muster resume {name}`")
}

async fn await_drained(host: &Host, name: &str, taint: &Taint, wait: &mut Wait) -> Result<()> {
    let mut told = Vec::new();
    loop {
        let member = member::find(host, name).await?;
        ensure!(!member.spec.suspend, suspended(name));
        ensure!(member.spec.taints.contains(taint), "someone uncordoned {name} meanwhile, which ended the drain");
        let progress = if member::observed(&member, Condition::READY).is_none() {
            format!("waiting for muster to notice the drain; {NOT_RUNNING}")
        } else {
            let (moving, staying) = survey(host, name, taint).await?;
            if !staying.is_empty() && staying != told {
                let workloads = count(staying.len(), "workload", "workloads");
                note(format_args!("{workloads} cannot move, and will stay in {name}:{}", indented(&staying)));
                told = staying;
            }
            if moving.is_empty() {
                return say(format_args!("{name} is drained; `muster uncordon {name}` undoes that"));
            }
            format!("waiting for {} to move:{}", count(moving.len(), "workload", "workloads"), indented(&moving))
        };
        if !wait.again(&progress).await {
            bail!("{name} is not drained after {}, and the drain goes on; {progress}", wait.limit);
        }
    }
}

/// A line for each copy that has yet to move, and for each workload that never will.
async fn survey(host: &Host, name: &str, taint: &Taint) -> Result<(Vec<String>, Vec<String>)> {
    let (propagations, placements, cluster_placements) =
        tokio::try_join!(host.list::<Propagation>(""), host.list::<Placement>(""), host.list::<ClusterPlacement>(""))?;
    let rules = (placements.into_iter().map(|it| (it.metadata, it.spec.rules)))
        .chain(cluster_placements.into_iter().map(|it| (it.metadata, it.spec.rules)));
    let choices: HashMap<_, _> = rules
        .map(|(meta, rules)| ((meta.namespace.unwrap_or_default(), meta.name.unwrap_or_default()), rules.clusters))
        .collect();
    let (mut moving, mut staying) = (Vec::new(), Vec::new());
    for propagation in &propagations {
        let placement = propagation.spec.placement.as_ref();
        let choice = placement.and_then(|it| choices.get(&(it.namespace.clone(), it.name.clone())));
        let object = propagation.spec.resource.key();
        match progress(propagation, choice, name, taint) {
            Progress::Gone => {}
            Progress::Stays(_) if !is_workload(propagation) => {}
            Progress::Moving(why) => moving.push(format!("{object}: {why}")),
            Progress::Stays(why) => staying.push(format!("{object}: {why}")),
        }
    }
    Ok((moving, staying))
}

fn is_workload(Propagation { spec, .. }: &Propagation) -> bool {
    spec.replicas.is_some() || ["apps", "batch"].contains(&&*spec.resource.key().kind.group)
}

#[derive(Debug, PartialEq, Eq)]
enum Progress {
    Gone,
    Moving(String),
    Stays(&'static str),
}

/// `choice` is that of the Placement that governs the template, if one does.
fn progress(propagation: &Propagation, choice: Option<&ClusterChoice>, name: &str, taint: &Taint) -> Progress {
    let spec = &propagation.spec;
    let Some(entry) = spec.cluster(name) else { return Progress::Gone };
    let displaced = entry.displaced == Some(Displacement::Drain);
    if choice.is_some_and(|choice| choice.tolerations.iter().any(|it| it.tolerates(taint))) {
        return Progress::Stays("its Placement tolerates the drain");
    }
    let copy = propagation.status.iter().flat_map(|status| &status.clusters).find(|copy| &*copy.name == name);
    if copy.is_some_and(|copy| copy.message.contains(PAUSED)) {
        return Progress::Stays("its copy is paused");
    }
    if !displaced && entry.leaving.is_none() {
        let Some(choice) = choice else { return Progress::Stays("no Placement selects it") };
        if !is_workload(propagation) {
            return Progress::Stays("it is not a workload");
        }
        if choice.count.is_none() && !spec.replicas.is_some_and(|replicas| replicas.divided) {
            return Progress::Stays("its Placement neither divides it nor has clusters.count");
        }
    }
    let on_the_way = spec.replicas.is_some_and(|replicas| replicas.moving);
    if displaced && copy.is_none_or(|copy| copy.replicas == Some(0)) && !on_the_way {
        return Progress::Gone;
    }
    let left = copy.and_then(|copy| copy.replicas).map(|left| count(left as usize, "replica", "replicas") + " left");
    let overall = propagation.status.as_ref().and_then(|status| status.conditions.get(Condition::READY));
    let messages = [copy.map(|copy| &copy.message), overall.filter(|ready| !ready.holds()).map(|ready| &ready.message)];
    let message = messages.into_iter().flatten().find(|message| !message.is_empty()).cloned();
    let words: Vec<_> = left.into_iter().chain(message).collect();
    Progress::Moving(if words.is_empty() { "not moved yet".into() } else { words.join("; ") })
}
