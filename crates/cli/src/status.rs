//! `muster status`: where the copies are, and how they are doing.
//!
//! ```text
//! scope ─ read, templates (ask the host) ─ survey ─ report (pure) ─ view
//! ```

mod bundled;
mod read;
mod report;
mod resolver;
mod scope;
mod survey;
mod templates;
mod view;
mod withheld;

use std::{cell::Cell, time::Duration};

use anyhow::{Result, bail, ensure};
use muster_api::{CopyState, PlacementRef, Propagation, Span, labels::PAUSED};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

pub use self::scope::{ObjectArgs, Reference, Scope};
use self::{report::Report, templates::OnForbidden};
use crate::{
    caller::Caller,
    follow::follow,
    host::HostFlags,
    liveness::staleness,
    output::{Format, safe, say, warn},
    question::{Asker, Question},
    rights::Right,
    settings::NamespaceFlag,
    usage,
};

const WATCH_PAUSE: Duration = Duration::from_secs(1);
/// How long a dead end must last. An edit that mends it reaches the PlacementRollout, or discovery, a moment later.
const SETTLE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    object: ObjectArgs,
    /// The namespace [default: the context's]
    #[arg(short, long, conflicts_with = "all_namespaces", value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Every namespace, and cluster-scoped objects
    #[arg(short = 'A', long, conflicts_with = "kind")]
    all_namespaces: bool,
    /// Only the copies in this member (repeatable)
    #[arg(long = "member", value_name = "MEMBER", value_delimiter = ',', conflicts_with = "wait")]
    members: Vec<String>,
    /// Print it again whenever it changes, until Ctrl-C
    #[arg(short, long, conflicts_with = "wait")]
    watch: bool,
    /// Wait until every copy is Ready, as the host has everything now
    #[arg(long)]
    wait: bool,
    /// How long to wait before failing
    #[arg(long, default_value = "5m", value_name = "DURATION", requires = "wait")]
    timeout: Span,
    #[command(flatten)]
    run: NamespaceFlag,
    /// Print this format in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let Args { all_namespaces, members, wait, timeout, output, .. } = args;
    let question = Status { object: args.object.optional()?, all_namespaces, members, waits: wait, output };
    let host = host_flags.connect().await?;
    let namespace = args.namespace.unwrap_or_else(|| host.default_namespace.clone());
    let needs = (!all_namespaces).then_some(Right::to("list", if wait { "clusteroverrides" } else { "propagations" }));
    let settings = args.run.settings(&host).await?;
    let caller = Caller::new(host, namespace, settings, needs).await?;
    if args.watch {
        return watch(&caller, &question).await;
    }
    let stuck_since = Cell::new(None);
    let read = async || {
        let is_stuck = stuck_since.get().is_some();
        let reading = if is_stuck { caller.ask(&question).await? } else { caller.ask_again(&question).await? };
        stuck_since.set(reading.dead_end.as_ref().map(|_| stuck_since.get().unwrap_or_else(Instant::now)));
        Ok(reading)
    };
    let is_stuck = || stuck_since.get().is_some_and(|since: Instant| since.elapsed() >= SETTLE);

    let mut reading = read().await?;
    reading.stale.iter().for_each(warn);
    if wait {
        reading = follow(timeout, reading, read, |reading| reading.awaited.clone().filter(|_| !is_stuck())).await?;
    }
    reading.absence.map_or(Ok(()), |why| bail!(why))?;
    say(reading.text)?;
    match (reading.awaited.filter(|_| wait), reading.dead_end.filter(|_| is_stuck())) {
        (Some(_), Some(why)) => bail!("it cannot become ready as it is: {why}"),
        (Some(awaited), None) => bail!("not ready after {timeout}: {awaited}"),
        _ => Ok(()),
    }
}

/// Once there has been a first reading, a host that fails is reported and waited for.
async fn watch(caller: &Caller, question: &Status) -> Result<()> {
    let (mut reading, mut pause, mut shown) = (Ok(caller.ask_again(question).await?), WATCH_PAUSE, (None, None));
    loop {
        let (warning, text) = match reading {
            Ok(Reading { stale, absence: None, text, .. }) => {
                (stale.map(|_| "muster is not running".to_owned()), Some(text))
            }
            Ok(Reading { absence, .. }) => (absence, None),
            Err(error) => (Some(format!("{error:#}")), None),
        };
        warning.iter().filter(|_| warning != shown.0).for_each(warn);
        if let Some(text) = text.as_ref().filter(|_| text != shown.1) {
            let gap = if question.output == Some(Format::Yaml) { "---" } else { "" };
            say(format_args!("{text}\n{gap}"))?;
        }
        shown = (warning, text);
        sleep(pause).await;
        let began = Instant::now();
        reading = caller.ask_again(question).await;
        pause = if caller.is_team() { WATCH_PAUSE } else { WATCH_PAUSE.max(began.elapsed() * 3) };
    }
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    object: Option<Reference>,
    all_namespaces: bool,
    members: Vec<String>,
    waits: bool,
    output: Option<Format>,
}

#[derive(Serialize, Deserialize)]
pub struct Reading {
    text: String,
    /// Present if muster is not running.
    stale: Option<String>,
    awaited: Option<String>,
    dead_end: Option<String>,
    /// Why it is an error that there is nothing to show.
    absence: Option<String>,
}

impl Question for Status {
    const COMMAND: &str = "status";
    type Answer = Reading;

    async fn answer(&self, asker: Asker<'_>) -> Result<Reading> {
        let scope = match &self.object {
            Some(reference) => Scope::find(asker, reference).await?,
            None if self.all_namespaces => Scope::Everything,
            None => Scope::Namespace(asker.namespace.into()),
        };
        let survey = read::read(asker, &scope, on_forbidden(self.waits)).await?;
        let mut report = Report::new(&scope, &survey);
        if asker.team.is_none() {
            report.stale = staleness(&asker.host.client, asker.muster_namespace()).await;
        }
        // A ClusterBundle can place objects in a namespace that the host lacks.
        ensure!(
            !survey.lacks_namespace || !report.is_empty(),
            "namespace {} does not exist in the host; check -n",
            scope.namespace().unwrap_or_default()
        );
        let absence = match &scope {
            _ if !report.is_empty() => None,
            Scope::Object(_) | Scope::Placement(_) | Scope::Bundle(_) => {
                Some(format!("{} does not exist in the host", safe(&scope.to_string())))
            }
            _ => self.waits.then(|| format!("there is nothing to wait for: nothing is placed from {scope}; check -n")),
        };
        let (awaited, dead_end) = (report.awaited(), report.dead_end());
        if !self.members.is_empty() {
            let is_stranger =
                |name: &&String| survey.members.as_ref().is_some_and(|all| all.iter().all(|it| *it.name != ***name));
            if let Some(name) = self.members.iter().find(is_stranger) {
                bail!("there is no member {}", safe(name));
            }
            report.narrow(&self.members, !matches!(scope, Scope::Object(_)));
        }
        let text = match self.output {
            Some(format) => format.render(&report)?,
            None if report.objects.is_empty() && !self.members.is_empty() => {
                safe(&format!("Nothing of {scope} is placed in {}.", self.members.join(" or ")))
            }
            None => view::render(&scope, &report),
        };
        Ok(Reading { text, stale: report.stale, awaited, dead_end, absence })
    }
}

fn on_forbidden(waits: bool) -> OnForbidden {
    if waits { OnForbidden::Fail } else { OnForbidden::Believe }
}

/// What a rollout's own record does not tell of its Placement's objects.
pub struct Observed {
    /// muster has handled the latest edit of each.
    pub is_current: bool,
    /// A line for each copy that is paused, and so is not what its member's revision says.
    pub paused: Vec<String>,
}

pub async fn observe(asker: Asker<'_>, placement: &PlacementRef, waits: bool) -> Result<Observed> {
    let scope = Scope::Placement(placement.clone());
    let survey = read::read(asker, &scope, on_forbidden(waits)).await?;
    let paused = survey.propagations.iter().flat_map(paused_copies).collect();
    Ok(Observed { is_current: Report::new(&scope, &survey).is_observed(), paused })
}

pub fn paused_copies(Propagation { spec, status, .. }: &Propagation) -> impl Iterator<Item = String> {
    let copies = status.iter().flat_map(|status| &status.clusters);
    let paused = copies.filter(|copy| copy.state == CopyState::Suspended && copy.message.contains(PAUSED));
    paused.map(|copy| format!("{} in {} is paused, so no revision reaches it", spec.resource.key(), copy.name))
}

/// A line for each object that may still be on its way to one of these members.
pub async fn arrivals(asker: Asker<'_>, members: &[String]) -> Result<Vec<String>> {
    let survey = read::read(asker, &Scope::Everything, OnForbidden::Fail).await?;
    Ok(Report::new(&Scope::Everything, &survey).arrivals(members))
}
