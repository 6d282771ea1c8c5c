//! `muster status`: where the copies are, and how they are doing.
//!
//! ```text
//! scope ─ read, templates (ask the host) ─ survey ─ report (pure) ─ view
//! ```

mod read;
mod report;
mod resolver;
mod scope;
mod survey;
mod templates;
mod view;

use std::{cell::Cell, time::Duration};

use anyhow::{Result, bail, ensure};
use muster_api::{PlacementRef, Span};
use tokio::time::Instant;

pub use self::scope::{Reference, Scope};
use self::{report::Report, templates::OnForbidden};
use crate::{
    follow::follow,
    host::{Host, HostFlags},
    liveness::staleness,
    output::{Format, safe, say, warn},
    usage,
};

/// How long a dead end must last. An edit that mends it reaches the PlacementRollout, or discovery, a moment later.
const SETTLE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// A template, a Placement or a ClusterPlacement, such as deploy/web [default: all in the namespace]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    object: Option<Reference>,
    /// The namespace [default: the context's]
    #[arg(short, long, conflicts_with = "all_namespaces", value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Every namespace, and cluster-scoped objects
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Wait until every copy is Ready, as the host has everything now
    #[arg(long)]
    wait: bool,
    /// How long to wait before failing
    #[arg(long, default_value = "5m", value_name = "DURATION", requires = "wait")]
    timeout: Span,
    /// The --namespace of `muster run`, from which nothing is placed
    #[arg(long, default_value = "muster-system", value_name = "NAME", value_parser = usage::namespace)]
    muster_namespace: String,
    /// Print this format in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let host = host_flags.connect().await?;
    let namespace = args.namespace.unwrap_or_else(|| host.default_namespace.clone());
    let scope = match &args.object {
        Some(reference) => Scope::find(&host, reference, &namespace).await?,
        None if args.all_namespaces => Scope::Everything,
        None => Scope::Namespace(namespace),
    };
    let on_forbidden = if args.wait { OnForbidden::Fail } else { OnForbidden::Believe };
    let stuck_since = Cell::new(None);
    let read = async || {
        let survey = read::read(&host, &scope, &args.muster_namespace, on_forbidden).await?;
        let mut report = Report::new(&scope, &survey);
        report.stale = staleness(&host.client, &args.muster_namespace).await;
        // A ClusterBundle can place objects in a namespace that the host lacks.
        ensure!(
            !survey.lacks_namespace || !report.is_empty(),
            "namespace {} does not exist in the host; check -n",
            scope.namespace().unwrap_or_default()
        );
        stuck_since.set(report.dead_end().map(|_| stuck_since.get().unwrap_or_else(Instant::now)));
        Ok(report)
    };
    let is_stuck = || stuck_since.get().is_some_and(|since: Instant| since.elapsed() >= SETTLE);

    let mut report = read().await?;
    report.stale.iter().for_each(warn);
    if args.wait {
        report = follow(args.timeout, report, read, |report| report.awaited().filter(|_| !is_stuck())).await?;
    }
    if report.is_empty() {
        match &scope {
            Scope::Object(_) | Scope::Placement(_) => {
                bail!("{} does not exist in the host", safe(&scope.to_string()))
            }
            _ if args.wait => bail!("there is nothing to wait for: nothing is placed from {scope}; check -n"),
            _ => {}
        }
    }
    match args.output {
        Some(format) => format.print(&report)?,
        None => say(view::render(&scope, &report))?,
    }
    match (report.awaited().filter(|_| args.wait), report.dead_end().filter(|_| is_stuck())) {
        (Some(_), Some(why)) => bail!("it cannot become ready as it is: {why}"),
        (Some(awaited), None) => bail!("not ready after {}: {awaited}", args.timeout),
        _ => Ok(()),
    }
}

/// Whether muster has handled the latest edit of everything that this Placement selects.
pub async fn is_observed(host: &Host, placement: &PlacementRef, muster_namespace: &str, waits: bool) -> Result<bool> {
    let scope = Scope::Placement(placement.clone());
    let on_forbidden = if waits { OnForbidden::Fail } else { OnForbidden::Believe };
    Ok(Report::new(&scope, &read::read(host, &scope, muster_namespace, on_forbidden).await?).is_observed())
}
