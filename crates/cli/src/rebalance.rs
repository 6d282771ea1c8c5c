//! `muster rebalance`: moves a divided workload's replicas back to their weights, once.

use anyhow::{Context, Result, bail, ensure};
use muster_api::{Propagation, PropagationSpec, Span};
use serde_json::json;

use crate::{
    host::{Host, HostFlags},
    member::{NOT_RUNNING, Wait},
    output::{Table, safe, say},
    question::Asker,
    settings::NamespaceFlag,
    status::{ObjectArgs, Scope},
    usage::{self, WrongUsage},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectArgs,
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = usage::namespace)]
    namespace: Option<String>,
    /// How long to wait for muster to divide the replicas
    #[arg(long, default_value = "30s", value_name = "DURATION")]
    timeout: Span,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let reference = args.object.required()?;
    let host = host_flags.connect().await?;
    let namespace = &args.namespace.unwrap_or_else(|| host.default_namespace.clone());
    let settings = &NamespaceFlag::default().settings(&host).await?;
    let Scope::Object(key) = Scope::find(Asker { host: &host, namespace, settings, team: None }, &reference).await?
    else {
        bail!(WrongUsage("rebalance takes a workload, such as deploy/web".into()));
    };
    let (name, title) = (key.propagation_name(), safe(&key.to_string()));
    let read = async || {
        let found = host.get::<Propagation>("", &name).await?;
        found.with_context(|| format!("{title} is not placed; check its name, and -n"))
    };
    let before = read().await?;
    ensure!(!key.kind.is("batch", "Job"), "{title} runs once, so its completions cannot move");
    ensure!(
        is_divided(&before.spec),
        "{title} is not divided, so it has no weights; see replicas.mode in its Placement"
    );
    let asked = ask(&host, before.clone(), true).await?;
    ensure!(
        asked.is_some_and(|it| is_asked(&it.spec)),
        "the host did not store the request; upgrade muster and its CRDs"
    );

    let mut wait = Wait::new(args.timeout);
    loop {
        let now = read().await?;
        if !is_asked(&now.spec) {
            return say(outcome(&title, &before.spec, &now.spec));
        }
        if !wait.again("waiting for muster to divide the replicas").await {
            ask(&host, now, false).await?;
            bail!(
                "muster did not rebalance {title} within {}, and will not; see `muster explain`, and {NOT_RUNNING}",
                wait.limit
            );
        }
    }
}

fn is_divided(spec: &PropagationSpec) -> bool {
    spec.replicas.is_some_and(|replicas| replicas.divided)
}

fn is_asked(spec: &PropagationSpec) -> bool {
    spec.replicas.is_some_and(|replicas| replicas.rebalance)
}

async fn ask(host: &Host, propagation: Propagation, wanted: bool) -> Result<Option<Propagation>> {
    let patch = json!({"spec": {"replicas": {"rebalance": wanted.then_some(true)}}});
    host.swap(propagation, |now| is_divided(&now.spec).then(|| patch.clone())).await
}

fn outcome(title: &str, before: &PropagationSpec, after: &PropagationSpec) -> String {
    let share = |spec: &PropagationSpec, member: &str| spec.cluster(member).and_then(|it| it.replicas).unwrap_or(0);
    if after.clusters.iter().all(|it| share(before, &it.name) == share(after, &it.name)) {
        return format!(
            "No replica of {title} moves: it matches its weights, as far as the members can take replicas."
        );
    }
    let mut table = Table::new(["MEMBER", "BEFORE", "AFTER"]);
    for member in after.clusters.iter().map(|it| &it.name) {
        table.row([member.to_string(), share(before, member).to_string(), share(after, member).to_string()]);
    }
    format!("{table}\n\nA member gives up replicas of {title} only as they become ready in the others.")
}
