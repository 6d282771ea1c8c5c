//! `muster rollout`, and `muster approve` for a stage: reads and steers a Placement's staged changes.

mod steer;
mod undo;
mod view;

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use muster_api::{MemberCluster, Phase, PlacementRef, PlacementRollout, RolloutSpec, Span};
use muster_plan::rollout::{approve, resume, skip_stage};
use serde_json::json;

pub use self::steer::Named;
use self::{
    steer::{read_placement, steer, stored},
    view::Progress,
};
use crate::{
    follow::follow,
    host::{Host, HostFlags},
    output::{Format, safe, say},
    usage,
};

/// Time for the control plane to notice an edit.
const NOTICE: Duration = Duration::from_secs(1);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow the last change through its stages. Fails if it is halted or rolled back
    Status {
        #[command(flatten)]
        named: Named,
        /// Wait until it ends
        #[arg(short, long, default_value = "true", default_missing_value = "true", value_name = "BOOL")]
        #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
        watch: bool,
        /// How long to wait before failing
        #[arg(long, default_value = "1h", value_name = "DURATION")]
        timeout: Span,
        /// The --namespace of `muster run`, from which nothing is placed
        #[arg(long, default_value = "muster-system", value_name = "NAME", value_parser = usage::namespace)]
        muster_namespace: String,
        /// Print this format in place of a table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// List the revisions that are kept
    History {
        #[command(flatten)]
        named: Named,
        /// Print this format in place of a table
        #[arg(short, long, value_name = "FORMAT")]
        output: Option<Format>,
    },
    /// Change no further member
    Pause(Named),
    /// End a pause, or try a failed or undone revision again
    Resume(Named),
    /// Put every member back on a revision that succeeded, at once, and list what that changes. The templates stay as they are
    Undo(undo::Args),
}

pub async fn run(host_flags: &HostFlags, command: Command) -> Result<()> {
    let host = host_flags.connect().await?;
    match command {
        Command::Status { named, watch, timeout, muster_namespace, output } => {
            status(&host, &named.reference(&host)?, &muster_namespace, watch.then_some(timeout), output).await
        }
        Command::History { named, output } => {
            let spec = stored(&host, &named.reference(&host)?).await?.spec;
            let document = json!({"revisions": spec.revisions, "good": spec.good});
            output.map_or_else(|| say(view::history(&spec)), |format| format.print(&document))
        }
        Command::Pause(named) => {
            steer(&host, &named.reference(&host)?, |spec| {
                spec.paused = true;
                Ok(())
            })
            .await?;
            say("Paused. No further member is changed, by this revision or a later one, until `muster rollout resume`.")
        }
        Command::Resume(named) => {
            let resumed = |spec: &mut RolloutSpec| {
                let before = (spec.paused, spec.phase);
                resume(spec);
                Ok(match before {
                    (true, _) => "Resumed.",
                    (false, Phase::Halted | Phase::RolledBack) => {
                        "The last revision starts again from the first stage."
                    }
                    _ => "It was neither paused nor stopped.",
                })
            };
            say(steer(&host, &named.reference(&host)?, resumed).await?)
        }
        Command::Undo(args) => undo::run(&host, args).await,
    }
}

/// Opens the stage that waits, or with `skips` passes it unproven. With `revision`, only if it is that one which waits.
pub async fn approve_stage(
    host_flags: &HostFlags,
    named: &Named,
    revision: Option<u32>,
    skips: bool,
    dry_run: bool,
) -> Result<()> {
    let host = host_flags.connect().await?;
    let placement = named.reference(&host)?;
    let mut seen = stored(&host, &placement).await?.spec;
    let meant = revision.or(seen.latest().map(|latest| latest.number));
    let open = |spec: &mut RolloutSpec| {
        let Some(latest) = spec.latest().filter(|latest| Some(latest.number) == meant).cloned() else {
            return Err(format!("the newest revision is {}", spec.latest().map_or(0, |latest| latest.number)));
        };
        // What goes on from a skipped stage meets members that the revision has not reached.
        let (stage, ships) =
            if skips { (skip_stage(spec)?, latest.changes) } else { (approve(spec)?, spec.changes.clone()) };
        let ships = if ships.is_empty() { "no change" } else { &ships };
        Ok(format!("stage {stage} for revision {} ({ships})", latest.number))
    };
    let what = if dry_run {
        open(&mut seen).map_err(|why| anyhow!("{}", safe(&why)))?
    } else {
        steer(&host, &placement, open).await?
    };
    let verb = [["Approved", "Would approve"], ["Skipped", "Would skip"]][usize::from(skips)][usize::from(dry_run)];
    say(safe(&format!("{verb} {what}.")))
}

async fn status(
    host: &Host,
    placement: &PlacementRef,
    muster_namespace: &str,
    timeout: Option<Span>,
    output: Option<Format>,
) -> Result<()> {
    // The first revision to hold every edit that was made before this command began.
    let (began, wanted) = (Instant::now(), OnceLock::new());
    let read = async || {
        let (resolved, members) = tokio::try_join!(read_placement(host, placement), host.list::<MemberCluster>(""))?;
        let read = async || {
            let stored = host.get::<PlacementRollout>("", &PlacementRollout::name_for(placement)).await?;
            anyhow::Ok(stored.map(|stored| stored.spec).unwrap_or_default())
        };
        let (mut spec, mut is_observed) = (read().await?, true);
        // An end may be that of the change before the one that was just applied.
        if spec.phase.has_ended() {
            tokio::time::sleep(NOTICE).await;
            is_observed = crate::status::is_observed(host, placement, muster_namespace, timeout.is_some()).await?;
            spec = read().await?;
        }
        if spec.settling && began.elapsed() >= NOTICE {
            wanted.get_or_init(|| spec.latest().map_or(1, |latest| latest.number + 1));
        }
        Ok(Progress::new(&resolved, spec, &members, is_observed, wanted.get().copied()))
    };
    let mut progress = read().await?;
    if let Some(timeout) = timeout {
        progress = follow(timeout, progress, read, Progress::awaited).await?;
    }
    output.map_or_else(|| say(progress.render()), |format| format.print(&progress))?;
    match (progress.awaited(), timeout) {
        (Some(awaited), Some(timeout)) => bail!("not rolled out after {timeout}: {awaited}"),
        (None, _) => progress.failure().map_or(Ok(()), |why| bail!("{}", safe(why))),
        (Some(_), None) => Ok(()),
    }
}
