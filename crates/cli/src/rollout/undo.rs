//! `muster rollout undo`.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use muster_api::{Labels, MemberCluster, MemberName, PlacementRollout, RolloutSpec};
use muster_client::{Patch, decode, resource::ApiResource};
use muster_index::Archive;
use muster_plan::{
    placement::ResolvedPlacement,
    rollout::{Change, Revision, Secrets, Undo, undo, undo_reads},
};
use serde_json::json;

use super::{
    steer::{Named, read_placement, steer, stored},
    view::is_chosen,
};
use crate::{
    host::Host,
    output::{Table, safe, say, warn},
    usage,
};

const CHOOSE: &str = "pass `--secrets keep` to leave the members' Secrets as they are, or `--secrets restore` to put \
                      the old values back";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,
    /// The revision [default: the last good one, or if that is everywhere, the one before]
    #[arg(long, value_name = "N")]
    to_revision: Option<u32>,
    /// What to do with the Secrets. It is needed to go back past a Secret's completed change
    #[arg(long, value_name = "CHOICE")]
    secrets: Option<Choice>,
    /// Only list what would change
    #[arg(long)]
    dry_run: bool,
    /// The --namespace of `muster run`, where the revisions are kept
    #[arg(long, default_value = "muster-system", value_name = "NAME", value_parser = usage::namespace)]
    muster_namespace: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    /// Leave each member's Secrets as they are now
    Keep,
    /// Put the revision's Secrets back too
    Restore,
}

pub async fn run(host: &Host, args: Args) -> Result<()> {
    let placement = args.named.reference(host)?;
    let (resolved, seen, clusters) =
        tokio::try_join!(read_placement(host, &placement), stored(host, &placement), host.list::<MemberCluster>(""))?;
    let members: Vec<(MemberName, Labels)> = (clusters.into_iter())
        .filter_map(|it| Some((it.metadata.name?.as_str().into(), it.metadata.labels.unwrap_or_default())))
        .collect();
    let revisions = read_revisions(host, &args, &seen.spec).await;
    let secrets = args.secrets.map(|choice| match choice {
        Choice::Keep => Secrets::Keep,
        Choice::Restore => Secrets::Restore,
    });
    let plan = |spec: &RolloutSpec| undo(spec, args.to_revision, secrets, &revisions, &members);

    let mut planned = plan(&seen.spec).map_err(|why| anyhow!("{}", safe(&format!("{placement}: {why}"))))?;
    if !args.dry_run && planned.undecided.is_none() {
        if !planned.state.kept_secrets.is_empty() {
            require_kept_secrets(host, &seen).await?;
        }
        // The rollout may have moved on since it was read, so this decides again.
        let apply = |spec: &mut RolloutSpec| {
            let planned = plan(spec)?;
            planned.undecided.iter().try_for_each(|why| Err(format!("{why}; {CHOOSE}")))?;
            *spec = planned.state.clone();
            Ok(planned)
        };
        planned = steer(host, &placement, apply).await?;
    }
    say(listing(&planned, &resolved, &members))?;
    let number = planned.target;
    match (planned.undecided.map(|why| safe(&why)), args.dry_run) {
        (Some(why), false) => bail!("nothing was undone: {why}; {CHOOSE}"),
        (Some(why), true) => say(format_args!("The undo would be refused: {why}; {CHOOSE}.")),
        (None, true) => say(format_args!("Every member would go back to revision {number}.")),
        (None, false) => say(format_args!(
            "Every member goes back to revision {number}. The templates are unchanged: their next edit is rolled out as usual."
        )),
    }
}

/// One that cannot be read is left out, so that an undo in an emergency needs only the right to patch the rollout.
async fn read_revisions(host: &Host, args: &Args, spec: &RolloutSpec) -> Vec<Arc<Revision>> {
    let (archive, namespace) = (Archive::new(&host.client, &args.muster_namespace), &args.muster_namespace);
    let mut revisions = Vec::new();
    for entry in undo_reads(spec, args.to_revision).into_iter().filter_map(|number| spec.revision(number)) {
        match archive.load(entry).await {
            Ok(Some(revision)) => revisions.push(Arc::new(revision)),
            Ok(None) => warn(format_args!(
                "revision {} is not in the namespace {namespace}; it is lost, or --muster-namespace is wrong",
                entry.number
            )),
            Err(why) => warn(safe(&why)),
        }
    }
    revisions
}

/// A CRD from before `keptSecrets` would drop the field in silence, and the old values would go out.
async fn require_kept_secrets(host: &Host, rollout: &PlacementRollout) -> Result<()> {
    let path = ApiResource::of::<PlacementRollout>().object("", rollout.metadata.name.as_deref().unwrap_or_default());
    let patch = json!({"spec": {"keptSecrets": {RolloutSpec::OTHERS: 1}}}).to_string();
    let tried = host.client.patch(&format!("{path}?dryRun=All"), Patch::Merge, patch.into()).await;
    let tried = tried.and_then(|body| decode::<PlacementRollout>(&body));
    if tried.map_err(|error| host.failure("change the PlacementRollout", &error))?.spec.kept_secrets.is_empty() {
        bail!("the muster in this host is too old for `--secrets keep`; upgrade it and its CRDs");
    }
    Ok(())
}

fn listing(undo: &Undo, resolved: &ResolvedPlacement, members: &[(MemberName, Labels)]) -> String {
    let Some(changes) = &undo.changes else { return "What changes cannot be listed without the revisions.".into() };
    let chosen: Vec<_> = members.iter().filter(|(name, labels)| is_chosen(resolved, name, labels)).collect();
    let (mut table, mut is_empty) = (Table::new(["OBJECT", "CHANGE", "MEMBERS"]), true);
    for ((key, change), concerned) in changes {
        let names: Vec<_> = chosen.iter().filter(|(name, _)| concerned.contains(name)).map(|it| &*it.0).collect();
        let names = match names.len() {
            0 => continue,
            count if count == chosen.len() => "all".into(),
            _ => names.join(","),
        };
        let change = match change {
            Change::Added => "added",
            Change::Changed => "changed",
            Change::Removed => "removed",
            Change::Kept => "kept",
            Change::KeptDeleted => "stays deleted",
        };
        table.row([&*key.to_string(), change, &names]);
        is_empty = false;
    }
    if is_empty { "No copy changes.".into() } else { format!("{table}\n") }
}
