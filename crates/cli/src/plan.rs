//! `muster plan`: what would change in the members if some files were applied to the host, or deleted from it.

pub mod schema;
mod view;

use std::{
    collections::BTreeMap,
    env,
    io::{self, IsTerminal},
};

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use muster_preview::{CopyAction, CopyForecast, Forecast, Intent, Proposed, Reason, forecast};

use crate::{
    host::HostFlags,
    manifests::{
        Files, Manifest,
        built_in::{self, Unchecked},
    },
    output::{Format, count, safe, warn, write_raw},
    settings::RunFlags,
    usage,
};

/// Ends the command with status 3, and no message.
#[derive(Debug, thiserror::Error)]
#[error("something would change")]
pub struct WouldChange;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Read everything from the files, MemberClusters too, and ask no cluster
    #[arg(long, conflicts_with_all = ["members", "members_from", "allow_exec_plugin"])]
    offline: bool,
    /// Show what deleting these objects from the host would do
    #[arg(long, conflicts_with = "offline")]
    delete: bool,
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
    /// Let --strict accept this kind of problem (repeatable)
    #[arg(long, value_name = "REASON", value_delimiter = ',', requires = "strict", value_parser = reason())]
    allow: Vec<Reason>,
    /// Print this format in place of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    run: RunFlags,
    /// When more copies than this would leave one member, they are shown as held [default: that of `muster run`]
    #[arg(long, value_name = "N")]
    removal_limit: Option<usize>,
}

fn reason() -> impl TypedValueParser<Value = Reason> {
    let named = |name: String| Reason::ALL.into_iter().find(|it| it.name() == name).ok_or("it is no reason");
    PossibleValuesParser::new(Reason::ALL.map(Reason::name)).try_map(named)
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    args.run.check()?;
    let mut manifests = args.files.read()?;
    if !args.delete {
        built_in::check(&manifests, if args.offline { Unchecked::All } else { Unchecked::InBundles })?;
    }
    let host = if args.offline {
        schema::check(&mut manifests)?;
        None
    } else {
        Some(host_flags.connect().await?)
    };
    let namespace = args.namespace.as_deref().or(host.as_ref().map(|it| &*it.default_namespace)).unwrap_or("default");
    let proposed = manifests.into_iter().map(|Manifest { place, object }| Proposed { place, object }).collect();
    let intent = if args.delete { Intent::Delete(proposed) } else { Intent::Apply(proposed) };
    let mut settings = args.run.settings(host.as_ref()).await?;
    settings.removal_limit = args.removal_limit.unwrap_or(settings.removal_limit);
    let mut forecast = match &host {
        Some(host) => {
            forecast(Some(&host.client), settings, namespace, intent).await.map_err(|it| host.preview_failure(it))?
        }
        None => forecast(None, settings, namespace, intent).await?,
    };
    // An Override can break a sound template. A Secret's values are hidden by now, and so no longer base64.
    for object in forecast.objects.iter().filter(|it| args.offline && it.resource.kind != "Secret") {
        let mut copies =
            Vec::from_iter(object.clusters.iter().filter_map(|it| Some((&it.name, it.manifest.as_ref()?))));
        copies.dedup_by_key(|(_, manifest)| *manifest);
        if let Some((member, fault)) =
            copies.into_iter().find_map(|(name, it)| Some((name, built_in::fault(&it.value())?)))
        {
            forecast.warnings.push(Reason::Invalid.says(format!("{} in {member}: {fault}", object.resource.key())));
        }
    }

    match args.output {
        Some(format) => format.print(&forecast).inspect(|()| print_warnings(&forecast))?,
        None => print(&forecast, !args.summary)?,
    }
    let mut problems = problems(&forecast, args.delete);
    problems.retain(|reason, _| args.strict && !args.allow.contains(reason));
    ensure!(
        problems.is_empty(),
        "--strict: the plan has {} ({}); --allow REASON accepts one kind",
        count(problems.values().sum(), "problem", "problems"),
        Vec::from_iter(problems.iter().map(|(reason, number)| format!("{number} {}", reason.name()))).join(", ")
    );
    if args.exit_code && forecast.objects.iter().flat_map(|object| &object.clusters).any(CopyForecast::may_change) {
        bail!(WouldChange);
    }
    Ok(())
}

/// Prints it as text, and then its warnings.
pub fn print(forecast: &Forecast, with_diffs: bool) -> Result<()> {
    let is_plain =
        env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty()) || env::var("TERM").is_ok_and(|it| it == "dumb");
    let coloured = io::stdout().is_terminal() && !is_plain;
    for lines in view::paragraphs(forecast, with_diffs) {
        write_raw(&lines?.iter().map(|line| line.render(coloured)).collect::<String>())?;
    }
    print_warnings(forecast);
    Ok(())
}

fn print_warnings(forecast: &Forecast) {
    forecast.warnings.iter().for_each(|warning| warn(safe(&warning.message)));
}

/// What `--strict` fails on, counted by its reason. What is deleted is not meant to be placed.
fn problems(forecast: &Forecast, deletes: bool) -> BTreeMap<Reason, usize> {
    let of_copies = forecast.objects.iter().flat_map(|object| &object.clusters).filter_map(|copy| match copy.action {
        CopyAction::Conflict => Some(Reason::Conflict),
        _ => copy.fails.then_some(Reason::Failed),
    });
    let of_objects = forecast.objects.iter().filter_map(|object| match object.unplaced_replicas {
        0 => (object.placement.is_some() && object.reason.is_some() && (!deletes || object.refused))
            .then_some(Reason::NotPlaced),
        _ => Some(Reason::NoRoom),
    });
    let mut counts = BTreeMap::new();
    for reason in forecast.warnings.iter().map(|it| it.reason).chain(of_copies).chain(of_objects) {
        *counts.entry(reason).or_default() += 1;
    }
    counts
}
