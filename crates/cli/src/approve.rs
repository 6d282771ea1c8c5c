//! `muster approve`: lets go of what waits now, be it removals or a rollout's stage, and of nothing later.

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use muster_api::{ClusterRecord, Leaving, Propagation, member_list};
use serde_json::{Value, json};

use crate::{
    host::{AT_ONCE, HostFlags},
    member,
    output::{Table, count, safe, say},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["placement", "removals"]))]
pub struct Args {
    /// The Placement whose waiting stage is to start: NAME, placement/NAME or clusterplacement/NAME
    #[arg(value_name = "PLACEMENT")]
    placement: Option<String>,
    /// The Placement's namespace [default: the context's]
    #[arg(short, long, value_parser = crate::usage::namespace, conflicts_with = "removals")]
    namespace: Option<String>,
    /// Fail unless this is the revision that waits
    #[arg(long, value_name = "N", conflicts_with = "removals")]
    revision: Option<u32>,
    /// Pass the stage in which no member could prove the revision
    #[arg(long, conflicts_with = "removals")]
    skip_stage: bool,
    /// The member whose held removals are to go ahead
    #[arg(long, value_name = "MEMBER")]
    removals: Option<String>,
    /// Say what would be approved, and approve nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let Args { placement, namespace, revision, skip_stage, removals, dry_run } = args;
    let Some(name) = removals else {
        let named =
            crate::rollout::Named { placement: placement.unwrap_or_default(), namespace, run: Default::default() };
        return crate::rollout::order(
            host_flags,
            named,
            crate::rollout::Verb::Approve { revision, skips: skip_stage, dry_run },
        )
        .await;
    };
    let host = host_flags.connect().await?;
    let members = member::named(&host, std::slice::from_ref(&name)).await?;
    let mut table = Table::new(["KIND", "NAMESPACE", "NAME", "SINCE", "CAUSE"]);
    let mut held = Vec::new();
    for propagation in host.list::<Propagation>("").await? {
        let Some(entry) = propagation.spec.cluster(&name).cloned() else { continue };
        let Some(leaving) = entry.leaving.as_ref().filter(|leaving| leaving.awaits_approval()) else { continue };
        let copy = &propagation.spec.resource;
        table.row([&copy.kind, &copy.namespace, &copy.name, &leaving.since.to_string(), &leaving.cause.to_string()]);
        held.push((propagation, entry));
    }
    let (name, listed) = (safe(&name), held.len());
    if held.is_empty() {
        return say(format_args!("No removals are held in {name}."));
    }
    say(format_args!("{table}\n"))?;
    let removals = |number| count(number, "removal", "removals");
    if dry_run {
        return say(format_args!("Would approve {} in {name} (dry run).", removals(listed)));
    }

    let approve = async |(propagation, seen)| host.swap(propagation, |now| approval(now, &seen)).await;
    let mut approvals = stream::iter(held).map(approve).buffer_unordered(AT_ONCE);
    let mut approved = 0;
    while let Some(outcome) = approvals.next().await {
        let outcome = outcome.with_context(|| format!("approved at least {approved} of {listed}, and then stopped"))?;
        approved += usize::from(outcome.is_some());
    }
    say(format_args!("Approved {} in {name}.", removals(approved)))?;
    if approved < listed {
        say(format_args!("Left alone {} that changed meanwhile.", removals(listed - approved)))?;
    }
    members.iter().filter_map(member::obstacle).try_for_each(|why| say(format_args!("They wait, because {why}")))
}

/// The patch that approves the departure in `seen`, unless `now` no longer has that very one.
fn approval(now: &Propagation, seen: &ClusterRecord) -> Option<Value> {
    let departure = |entry: &ClusterRecord| {
        let Leaving { cause, since, copy, .. } = *entry.leaving.clone()?;
        Some((entry.uids.membership.start().to_owned(), entry.uids.id.start().to_owned(), cause, since, copy))
    };
    let mut clusters = now.spec.clusters.clone();
    let entry = clusters.iter_mut().find(|entry| entry.name == seen.name && departure(entry) == departure(seen))?;
    entry.leaving.as_mut().filter(|leaving| !leaving.approved)?.approved = true;
    Some(json!({"spec": member_list::patch(&clusters)?}))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use muster_api::{LeaveCause, PropagationSpec, Time};

    use super::*;

    fn held(member: &str, cause: LeaveCause, second: u64) -> ClusterRecord {
        let leaving = Leaving { held: true, ..Leaving::new(cause, Time::default().after(Duration::from_secs(second))) };
        ClusterRecord::new(member.into(), "id", "uid", Time::default()).with(|it| it.leaving = Some(leaving.into()))
    }

    fn with(clusters: &[ClusterRecord]) -> Propagation {
        Propagation::new("p", PropagationSpec { clusters: clusters.to_vec(), ..Default::default() })
    }

    #[test]
    fn an_approval_changes_only_the_entry_that_was_listed() {
        let (other, seen) = (held("a", LeaveCause::Deselected, 1), held("b", LeaveCause::Deselected, 1));
        let mut expected = json!([other, seen]);
        expected[1]["leaving"]["approved"] = json!(true);
        assert_eq!(
            approval(&with(&[other, seen.clone()]), &seen),
            Some(json!({"spec": {"clusters": expected, "packedClusters": null}}))
        );
    }

    #[test]
    fn an_approval_never_covers_another_departure() {
        let seen = held("a", LeaveCause::Deselected, 1);
        for now in [
            held("a", LeaveCause::Deselected, 2),
            held("a", LeaveCause::TemplateDeleted, 1),
            seen.clone().with(|it| it.leaving = None),
            ClusterRecord::new("a".into(), "id", "rejoined", Time::default())
                .with(|it| it.leaving = seen.leaving.clone()),
        ] {
            assert_eq!(approval(&with(&[now]), &seen), None);
        }
    }
}
