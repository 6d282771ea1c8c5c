//! `muster plan`: what would change in the members if some files were applied to the host.

mod diff;
mod line;
mod schema;
mod view;

use std::{
    env,
    io::{self, IsTerminal},
};

use anyhow::{Result, bail, ensure};
use muster_preview::{CopyForecast, ObjectForecast, Proposed, forecast};

use crate::{
    host::HostFlags,
    manifests::{
        Files, Manifest,
        built_in::{self, Unchecked},
    },
    output::{Format, count, safe, warn, write_raw},
    preview::{RunFlags, failure},
    usage,
};

/// Ends the command with status 3, and no message.
#[derive(Debug)]
pub struct WouldChange;

impl std::fmt::Display for WouldChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("something would change")
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Read everything from the files, MemberClusters too, and ask no cluster
    #[arg(long, conflicts_with_all = ["members", "allow_exec_plugin"])]
    offline: bool,
    /// For objects that name no namespace [default: the context's; with --offline, default]
    #[arg(short, long, value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Leave out the diffs
    #[arg(long, conflicts_with = "output")]
    summary: bool,
    /// Exit with 3 if a copy would change, or is in a member that cannot be read
    #[arg(long)]
    exit_code: bool,
    /// Fail if there is a warning, a conflict, a copy that would fail, or a replica without a place
    #[arg(long)]
    strict: bool,
    /// Print this format in place of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    run: RunFlags,
    /// When more copies than this would leave one member, they are shown as held
    #[arg(long, default_value = "50", value_name = "N")]
    removal_limit: usize,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let settings = args.run.settings()?;
    let mut manifests = args.files.read()?;
    built_in::check(&manifests, if args.offline { Unchecked::All } else { Unchecked::InBundles })?;
    let host = if args.offline {
        schema::check(&mut manifests)?;
        None
    } else {
        Some(host_flags.connect().await?)
    };
    let namespace = args.namespace.as_deref().or(host.as_ref().map(|it| &*it.default_namespace)).unwrap_or("default");
    let proposed = manifests.into_iter().map(|Manifest { place, object }| Proposed { place, object }).collect();
    let forecast =
        forecast(host.as_ref().map(|host| &host.client), settings, args.removal_limit, namespace, proposed).await;
    let mut forecast = forecast.map_err(|error| failure(host.as_ref(), error))?;
    // An Override can break a sound template. A Secret's values are hidden by now, and so no longer base64.
    for object in forecast.objects.iter().filter(|it| args.offline && it.resource.kind != "Secret") {
        let mut copies = object.clusters.iter();
        if let Some((member, fault)) = copies.find_map(|it| Some((&it.name, built_in::fault(it.manifest.as_ref()?)?))) {
            forecast.warnings.push(format!("{} in {member}: {fault}", object.resource.key()));
        }
    }

    match args.output {
        Some(format) => format.print(&forecast)?,
        None => {
            let is_plain = env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty())
                || env::var("TERM").is_ok_and(|it| it == "dumb");
            let (lines, coloured) = (view::lines(&forecast, !args.summary)?, io::stdout().is_terminal() && !is_plain);
            write_raw(&lines.iter().map(|line| line.render(coloured)).collect::<String>())?;
        }
    }
    forecast.warnings.iter().for_each(|warning| warn(safe(warning)));
    let copies = || forecast.objects.iter().flat_map(|object| &object.clusters);
    let is_unplaced =
        |it: &&ObjectForecast| it.unplaced_replicas > 0 || (it.placement.is_some() && it.reason.is_some());
    let problems = forecast.warnings.len()
        + copies().filter(|copy| view::is_trouble(copy)).count()
        + forecast.objects.iter().filter(is_unplaced).count();
    ensure!(!args.strict || problems == 0, "--strict: the plan has {}", count(problems, "problem", "problems"));
    if args.exit_code && copies().any(CopyForecast::may_change) {
        bail!(WouldChange);
    }
    Ok(())
}
