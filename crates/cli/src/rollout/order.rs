//! The commands on a rollout that do one thing, print the outcome, and end.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use muster_api::{Phase, PlacementRef, PlacementRollout, RolloutSpec, RolloutVerb};
use muster_plan::rollout::{approve, promote, resume, skip_stage};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    compare, history,
    status::NOTICE,
    steer::{Named, Target, steer, stored},
    undo,
};
use crate::{
    host::HostFlags,
    output::{Format, safe},
    question::{Asker, Printed, Question},
    rights::Right,
    status::observe,
};

/// How long a promotion waits for muster to make the latest edits a revision.
const PROMOTION_TIMEOUT: Duration = Duration::from_secs(15);
/// After this long, a running muster is taken to have seen an edit.
const LONGEST_LAG: Duration = Duration::from_secs(4);

#[derive(Serialize, Deserialize)]
pub struct Order {
    target: Target,
    verb: Verb,
}

#[derive(Serialize, Deserialize)]
pub enum Verb {
    History {
        revision: Option<u32>,
        output: Option<Format>,
    },
    Diff {
        members: Vec<String>,
        revision: Option<u32>,
    },
    /// Opens the stage that waits, or with `skips` passes it unproven. With `revision`, only if it is that one which waits.
    Approve {
        revision: Option<u32>,
        skips: bool,
        dry_run: bool,
    },
    Promote {
        revision: Option<u32>,
    },
    Pause,
    Resume,
    Undo(undo::Args),
}

impl Verb {
    fn steers(&self) -> bool {
        match self {
            Self::History { .. } | Self::Diff { .. } => false,
            Self::Approve { dry_run, .. } | Self::Undo(undo::Args { dry_run, .. }) => !dry_run,
            Self::Promote { .. } | Self::Pause | Self::Resume => true,
        }
    }
}

pub async fn order(host_flags: &HostFlags, named: Named, verb: Verb) -> Result<()> {
    let connecting = named.connect(host_flags, |namespace| match verb {
        Verb::Diff { .. } => Right { verb: "get", group: "", resource: "secrets", namespace },
        _ => Right::to(if verb.steers() { "patch" } else { "get" }, "placementrollouts"),
    });
    let (caller, target) = connecting.await?;
    caller.ask(&Order { target, verb }).await?.print()
}

impl Question for Order {
    const COMMAND: &str = "rollout";
    type Answer = Printed;

    fn steers(&self) -> Option<&str> {
        self.verb.steers().then_some(&self.target.name)
    }

    async fn answer(&self, asker: Asker<'_>) -> Result<Printed> {
        let placement = &self.target.reference(asker)?;
        let words = match &self.verb {
            Verb::History { revision, output } => return history::run(asker, placement, *revision, *output).await,
            Verb::Diff { members, revision } => return compare::run(asker, placement, members, *revision).await,
            Verb::Undo(args) => return undo::run(asker, placement, args).await,
            Verb::Approve { revision, skips, dry_run } => open(asker, placement, *revision, *skips, *dry_run).await?,
            Verb::Promote { revision } => hurry(asker, placement, *revision).await?,
            Verb::Pause => {
                let paused = |spec: &mut RolloutSpec| {
                    spec.paused = true;
                    Ok(
                        "Paused. No further member is changed, by this revision or a later one, until `muster rollout resume`.",
                    )
                };
                steer(asker, placement, RolloutVerb::Paused, paused).await?.into()
            }
            Verb::Resume => {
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
                steer(asker, placement, RolloutVerb::Resumed, resumed).await?.into()
            }
        };
        Ok(safe(&words).into())
    }
}

async fn open(
    asker: Asker<'_>,
    placement: &PlacementRef,
    revision: Option<u32>,
    skips: bool,
    dry_run: bool,
) -> Result<String> {
    let mut seen = stored(asker.host, placement).await?.spec;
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
        steer(asker, placement, if skips { RolloutVerb::Skipped } else { RolloutVerb::Approved }, open).await?
    };
    let verb = [["Approved", "Would approve"], ["Skipped", "Would skip"]][usize::from(skips)][usize::from(dry_run)];
    Ok(format!("{verb} {what}."))
}

/// A fix that was applied a moment ago must go, and neither the revision before it nor a later edit. So the waiting
/// edits first become a revision, and only that one is promoted.
async fn hurry(asker: Asker<'_>, placement: &PlacementRef, meant: Option<u32>) -> Result<String> {
    let (read, began) = (async || stored(asker.host, placement).await, Instant::now());
    read().await?;
    // A status shows that muster has seen the edits, but may be put off for much longer than that takes.
    let is_unseen = async || observe(asker, placement, false).await.map_or(true, |it| !it.is_current);
    while is_unseen().await && began.elapsed() < LONGEST_LAG {
        sleep(NOTICE / 4).await;
    }
    let revise = async |rollout, now: bool| {
        let patch = json!({"spec": {"reviseNow": now.then_some(true)}});
        asker.host.swap(rollout, |_: &PlacementRollout| Some(patch.clone())).await
    };
    revise(read().await?, true).await?;
    let number = loop {
        sleep(NOTICE / 10).await;
        let seen = read().await?;
        if !seen.spec.revise_now {
            break seen.spec.latest().map_or(0, |latest| latest.number);
        }
        if began.elapsed() >= PROMOTION_TIMEOUT {
            revise(seen, false).await?;
            bail!("nothing was promoted: muster has not taken a revision; check that it runs, and `muster status`");
        }
    };
    ensure!(meant.is_none_or(|meant| meant == number), "nothing was promoted: the latest edits are revision {number}");
    let promoted = |spec: &mut RolloutSpec| {
        promote(spec, number)?;
        let changes = spec.latest().map(|it| &*it.changes).filter(|it| !it.is_empty()).unwrap_or("no change");
        Ok(format!("Revision {number} goes to every member now ({changes}); `muster rollout status` follows it."))
    };
    steer(asker, placement, RolloutVerb::Promoted, promoted).await
}
