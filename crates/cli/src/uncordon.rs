//! `muster uncordon`: undo `cordon` and `drain`.

use anyhow::{Result, bail};
use muster_api::{
    Condition, Span, Taint,
    labels::{CORDON_TAINT, DRAIN_TAINT},
};

use crate::{
    follow::follow,
    host::{Host, HostFlags},
    member::{self, Chosen, indented},
    output::{note, safe, say},
    question::Asker,
    settings::NamespaceFlag,
    status,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    members: Chosen,
    /// Wait until the copies and replicas that return are ready
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "10m", value_name = "DURATION", requires = "wait")]
    timeout: Span,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let host = host_flags.connect().await?;
    let is_the_users = |taint: &Taint| taint.key != CORDON_TAINT && taint.key != DRAIN_TAINT;
    let names = args.members.names(&host).await?;
    for name in &names {
        let (member, changed) = member::edit(&host, name, |spec| spec.taints.retain(is_the_users)).await?;
        if !member.spec.taints.is_empty() {
            let others: Vec<_> = member.spec.taints.iter().map(Taint::to_string).collect();
            note(format_args!("{name} keeps its other taints: {}", safe(&others.join(", "))));
        }
        say(format_args!("{name} {}", if changed { "is uncordoned" } else { "was not cordoned" }))?;
    }
    if args.wait { await_return(&host, &names, args.timeout).await } else { Ok(()) }
}

async fn await_return(host: &Host, names: &[String], timeout: Span) -> Result<()> {
    let settings = &NamespaceFlag::default().settings(host).await?;
    let read = async || {
        for member in member::named(host, names).await? {
            if member::observed(&member, Condition::READY).is_none() {
                return Ok(Some("muster has not noticed yet".into()));
            }
            if let Some(why) = member::obstacle(&member) {
                return Ok(Some(why));
            }
        }
        let late = status::arrivals(Asker { host, namespace: "", settings, team: None }, names).await?;
        Ok((!late.is_empty()).then(|| format!("these have yet to return:{}", indented(&late))))
    };
    match follow(timeout, read().await?, read, Option::clone).await? {
        Some(awaited) => bail!("not back after {timeout}: {awaited}"),
        None => say(format_args!("The copies in {} are ready.", names.join(", "))),
    }
}
