//! `muster resume`: undo a suspension, a release or an unfinished `unjoin --remove`.

use anyhow::Result;
use muster_preview::{CopyForecast, Intent, forecast};

use crate::{
    host::{Host, HostFlags},
    member::{self, Chosen},
    output::say,
    plan,
    settings::RunFlags,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    members: Chosen,
    /// Only list what resuming would overwrite, create or remove
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    run: RunFlags,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    args.run.check()?;
    let host = host_flags.connect().await?;
    let names = args.members.names(&host).await?;
    if args.dry_run {
        return preview(&host, &names, args.run).await;
    }
    for name in names {
        match member::edit(&host, &name, |spec| (spec.suspend, spec.leave) = (false, None)).await? {
            (_, true) => say(format_args!("{name} is resumed"))?,
            (_, false) => say(format_args!("{name} was not suspended"))?,
        }
    }
    Ok(())
}

async fn preview(host: &Host, names: &[String], flags: RunFlags) -> Result<()> {
    let (settings, members) = (flags.settings(Some(host)).await?, member::named(host, names).await?);
    let forecast = forecast(Some(&host.client), settings, "", Intent::Resume(members)).await;
    let mut forecast = forecast.map_err(|error| host.preview_failure(error))?;
    let is_resumed = |copy: &CopyForecast| names.iter().any(|name| **name == *copy.name);
    forecast.objects.retain(|object| object.clusters.iter().any(|copy| is_resumed(copy) && copy.may_change()));
    for object in &mut forecast.objects {
        object.clusters.retain(|copy| is_resumed(copy) || copy.may_change());
        // Each write is of the revision that the member is on already.
        object.clusters.iter_mut().for_each(|copy| copy.stage = None);
    }
    plan::print(&forecast, true)
}
