//! `muster explain`: why one template is where it is.

use anyhow::{Result, bail};
use muster_api::{MemberName, ReplicaMode};
use muster_preview::{Chosen, Division, Explanation, explain, explain_to_team};
use serde::{Deserialize, Serialize};

use crate::{
    caller::Caller,
    host::HostFlags,
    output::{Format, Table, count, lines},
    question::{Asker, Printed, Question},
    rights::Right,
    settings::RunFlags,
    status::{ObjectArgs, Reference, Scope},
    usage::{self, WrongUsage},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectArgs,
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Print this format in place of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let question = Explain { object: args.object.required()?, output: args.output };
    args.run.check()?;
    let host = host_flags.connect().await?;
    let namespace = args.namespace.unwrap_or_else(|| host.default_namespace.clone());
    let settings = args.run.settings(Some(&host)).await?;
    Caller::new(host, namespace, settings, Some(Right::to("list", "clusteroverrides")))
        .await?
        .ask(&question)
        .await?
        .print()
}

#[derive(Serialize, Deserialize)]
pub struct Explain {
    pub object: Reference,
    pub output: Option<Format>,
}

impl Question for Explain {
    const COMMAND: &str = "explain";
    type Answer = Printed;

    async fn answer(&self, asker: Asker<'_>) -> Result<Printed> {
        let Scope::Object(key) = Scope::find(asker, &self.object).await? else {
            bail!(WrongUsage("explain takes a template; `muster status` shows a Placement or a Bundle".into()));
        };
        let explanation = match asker.team {
            Some(team) => explain_to_team(&asker.host.client, team.watches, team.clients, &key).await,
            None => explain(&asker.host.client, asker.settings.clone(), &key).await,
        };
        let explanation = explanation.map_err(|error| asker.host.preview_failure(error))?;
        let text = self.output.map_or_else(|| Ok(render(&explanation)), |format| format.render(&explanation))?;
        Ok(Printed { text, warnings: explanation.warnings, failure: None })
    }
}

fn render(it: &Explanation) -> String {
    let mut head = vec![it.resource.key().to_string()];
    head.extend(it.source.as_ref().map(|bundle| format!("From {}", bundle.key())));
    let how = if it.dependency { ", as a dependency" } else { "" };
    head.extend(it.placement.as_ref().map(|placement| format!("Placed by {placement}{how}")));
    head.extend(it.outranked.iter().map(|lost| format!("Not by {}: {}", lost.placement, lost.reason)));
    head.extend(it.rule.as_ref().map(|rule| format!("Its kind is read by {rule}")));
    head.extend(it.reason.as_ref().map(|reason| format!("Not being placed: {reason}")));
    head.extend(it.replicas.as_ref().map(division));
    head.extend(it.replicas.iter().flat_map(|it| &it.ignored).map(|words| format!("Note: {words}")));
    let mut blocks = vec![lines(head)];

    if !it.clusters.is_empty() || !it.rejected.is_empty() {
        let mut table = Table::new(["MEMBER", "STATE", "READY", "SHARE", "WHY"]);
        for copy in &it.clusters {
            let state = format!("{}{}", copy.state, if copy.unknown { " (last reported)" } else { "" });
            let ready = copy.replicas.map(|wanted| format!("{}/{wanted}", copy.ready_replicas.unwrap_or(0)));
            table.row([copy.name.to_string(), state, ready.unwrap_or_default(), share(copy), copy.reason.clone()]);
        }
        for member in it.rejected.iter().filter(|member| it.clusters.iter().all(|copy| copy.name != member.name)) {
            table.row([&member.name, "Rejected", "", "", &member.reason]);
        }
        blocks.push(table.to_string());
    }
    let overrides = it.overrides.iter().flat_map(|it| {
        let said = |verb: &str, members: &[MemberName]| {
            let names: Vec<_> = members.iter().map(|name| &**name).collect();
            (!names.is_empty()).then(|| format!("{} {verb} in {}", it.name, names.join(", ")))
        };
        let is_idle = it.clusters.is_empty() && it.unchanged.is_empty() && it.failures.is_empty();
        let idle = is_idle.then(|| format!("{} has no rule for these members", it.name));
        let applied = [said("applies", &it.clusters), said("changes nothing", &it.unchanged), idle];
        let failed =
            it.failures.iter().map(|failure| format!("{} fails in {}: {}", it.name, failure.name, failure.reason));
        applied.into_iter().flatten().chain(failed)
    });
    if !it.overrides.is_empty() {
        blocks.push(section("Overrides, in order", &Vec::from_iter(overrides)));
    }
    blocks.extend((!it.traffic.is_empty()).then(|| section("Traffic", &it.traffic)));
    match it.waiting_for.is_empty() {
        false => blocks.push(section("Waiting, because", &it.waiting_for)),
        true if it.reason.is_none() => blocks.push("It waits for nothing.".into()),
        true => {}
    }
    blocks.join("\n\n")
}

fn section(heading: &str, items: &[String]) -> String {
    format!("{heading}:\n{}", lines(items.iter().map(|item| format!("  {item}"))))
}

fn division(division: &Division) -> String {
    let total = count(division.total as usize, "replica", "replicas");
    let by = match division.mode {
        ReplicaMode::Duplicate => return format!("{total} in each member"),
        ReplicaMode::Divide => "weight",
        ReplicaMode::Capacity => "free room",
    };
    let kept = if division.rebalance { "" } else { "; without rebalance, those that run stay where they are" };
    format!("{total}, divided by {by}{kept}")
}

fn share(copy: &Chosen) -> String {
    let terms: Vec<_> =
        copy.share_reason.as_deref().into_iter().chain(copy.autoscaled.then_some("autoscaled")).collect();
    match copy.share {
        Some(share) if terms.is_empty() => share.to_string(),
        Some(share) => format!("{share} ({})", terms.join(", ")),
        None => String::new(),
    }
}
