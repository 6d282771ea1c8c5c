//! `muster rollout status`.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use muster_api::{MemberCluster, PlacementRollout, Span};
use serde::{Deserialize, Serialize};

use super::{
    steer::{Named, Target, read_placement},
    view::{APPROVAL, Progress, may_end},
};
use crate::{
    follow::follow,
    host::HostFlags,
    output::{Format, safe, say, warn},
    question::{Asker, Question},
    rights::Right,
    status::{Observed, observe},
    usage::WrongUsage,
};

/// Time for the control plane to notice an edit.
pub const NOTICE: Duration = Duration::from_secs(1);

/// Ends the command with status 3, and no message.
#[derive(Debug, thiserror::Error)]
#[error("a stage waits for approval")]
pub struct AwaitsApproval;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,
    /// Wait until it ends
    #[arg(short, long, default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    watch: bool,
    /// Stop once this stage has passed. With either value, exit with 3 when a stage waits for approval
    #[arg(long, value_name = "approval|STAGE")]
    until: Option<String>,
    /// How long to wait before failing
    #[arg(long, default_value = "1h", value_name = "DURATION")]
    timeout: Span,
    /// Print this format in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(host_flags: &HostFlags, Args { named, watch, until, timeout, output }: Args) -> Result<()> {
    if until.is_some() && !watch {
        bail!(WrongUsage("--until waits, so leave out --watch=false".into()));
    }
    let needs = if watch { Right::to("list", "clusteroverrides") } else { Right::to("get", "placementrollouts") };
    let (caller, target) = named.connect(host_flags, |_| needs).await?;
    // The first revision to hold every edit that was made before this command began.
    let (began, wanted) = (Instant::now(), OnceLock::new());
    let read = async || {
        let question = Follow {
            target: target.clone(),
            waits: watch,
            until: until.clone(),
            wanted: wanted.get().copied(),
            output,
        };
        let reading = caller.ask_again(&question).await?;
        reading.next.filter(|_| began.elapsed() >= NOTICE).inspect(|next| _ = wanted.set(*next));
        Ok(reading)
    };
    let mut reading = read().await?;
    if let Some(stage) = until.as_ref().filter(|it| *it != APPROVAL && !reading.stages.contains(it)) {
        let known = Vec::from_iter([APPROVAL].into_iter().chain(reading.stages.iter().map(String::as_str))).join(", ");
        bail!(WrongUsage(safe(&format!("there is no stage {stage}; --until takes one of {known}"))));
    }
    if watch {
        reading = follow(timeout, reading, read, |reading| reading.awaited.clone()).await?;
    }
    reading.warnings.iter().for_each(|warning| warn(safe(warning)));
    say(reading.text)?;
    match (reading.awaited, reading.failure) {
        (Some(awaited), _) if watch => bail!("not rolled out after {timeout}: {awaited}"),
        (None, Some(why)) => bail!("{}", safe(&why)),
        (None, None) if reading.awaits_approval => bail!(AwaitsApproval),
        _ => Ok(()),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Follow {
    target: Target,
    waits: bool,
    until: Option<String>,
    /// A revision that is known to hold the edits in question.
    wanted: Option<u32>,
    output: Option<Format>,
}

#[derive(Serialize, Deserialize)]
pub struct Reading {
    text: String,
    awaited: Option<String>,
    failure: Option<String>,
    awaits_approval: bool,
    stages: Vec<String>,
    warnings: Vec<String>,
    /// The number that the waiting edits will get.
    next: Option<u32>,
}

impl Question for Follow {
    const COMMAND: &str = "rollout-status";
    type Answer = Reading;

    async fn answer(&self, asker: Asker<'_>) -> Result<Reading> {
        let (host, placement, until) = (asker.host, &self.target.reference(asker)?, self.until.as_deref());
        let (resolved, members) = tokio::try_join!(read_placement(host, placement), host.list::<MemberCluster>(""))?;
        let read = async || {
            let stored = host.get::<PlacementRollout>("", &PlacementRollout::name_for(placement)).await?;
            anyhow::Ok(stored.map(|stored| stored.spec).unwrap_or_default())
        };
        let (mut spec, mut observed) = (read().await?, Observed { is_current: true, paused: Vec::new() });
        // An end may be that of the change before the one that was just applied.
        if may_end(&spec, until) {
            tokio::time::sleep(NOTICE).await;
            observed = observe(asker, placement, self.waits).await?;
            spec = read().await?;
        }
        let next = spec.settling.then(|| spec.latest().map_or(1, |latest| latest.number + 1));
        let progress = Progress::new(&resolved, spec, &members, observed.is_current, self.wanted, until);
        Ok(Reading {
            text: self.output.map_or_else(|| Ok(progress.render()), |format| format.render(&progress))?,
            awaited: progress.awaited(),
            failure: progress.failure().map(Into::into),
            awaits_approval: progress.awaits_approval(),
            stages: resolved.rules.rollout.iter().flat_map(|it| &it.stages).map(|it| it.name.clone()).collect(),
            warnings: observed.paused,
            next,
        })
    }
}
