//! `muster release`: hands copies over, running and unchanged. It asks the control plane to, and follows it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use muster_api::{
    ClusterPlacement, CopyState, Leave, MemberCluster, Placement, PlacementRef, Propagation, ResourceRef, Span,
};
use serde_json::json;

use crate::{
    follow::follow,
    host::{Host, HostFlags},
    member,
    output::{Table, count, safe, say},
    usage::{self, WrongUsage},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// Every copy in this member
    #[arg(long, group = "what")]
    member: Option<String>,
    /// The copies that this Placement governs; write clusterplacement/NAME for a ClusterPlacement
    #[arg(long, group = "what")]
    placement: Option<String>,
    /// Every copy in every member
    #[arg(long, group = "what")]
    all: bool,
    /// The Placement's namespace [default: the context's]
    #[arg(short, long, conflicts_with_all = ["member", "all"], value_parser = usage::namespace)]
    namespace: Option<String>,
    /// List the copies, and release nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Span,
}

enum Scope {
    Members(Vec<String>),
    Placement(PlacementRef),
}

/// What is left to release, by member.
type Remaining = BTreeMap<String, Share>;

#[derive(Default)]
struct Share {
    copies: Vec<ResourceRef>,
    /// Strays beyond those that the member's status lists.
    unlisted: usize,
    obstacle: Option<String>,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let placement = args.placement.as_deref().map(split_placement).transpose()?;
    let host = host_flags.connect().await?;
    let scope = match placement {
        Some((namespaced, name)) => {
            let namespace = args.namespace.unwrap_or_else(|| host.default_namespace.clone());
            let namespace = if namespaced { namespace } else { String::new() };
            let placement = PlacementRef { namespace, name: name.to_owned(), ..Default::default() };
            let exists = host.placement(&placement).await?.is_some();
            ensure!(exists, "{} does not exist; check its name and -n", safe(&placement.to_string()));
            Scope::Placement(placement)
        }
        None => Scope::Members(
            member::named(&host, args.member.as_slice()).await?.iter().map(ResourceExt::name_any).collect(),
        ),
    };
    let read = async || scope.remaining(&host).await;
    let before = read().await?;
    let copies = |remaining: &Remaining| count(remaining.values().map(Share::size).sum(), "copy", "copies");
    if !before.is_empty() {
        say(format_args!("{}\n", table(&before)))?;
    }
    if args.dry_run {
        return say(format_args!("Would release {} (dry run).", copies(&before)));
    }

    scope.request(&host).await?;
    let awaited = |left: &Remaining| {
        left.values().any(|share| share.obstacle.is_none()).then(|| format!("{} to be released", copies(left)))
    };
    let left = follow(args.timeout, read().await?, read, awaited).await?;
    if left.is_empty() {
        say(format_args!("Released {}. Nothing in the members was stopped or deleted.", copies(&before)))?;
    }
    say(scope.undo())?;
    if !left.is_empty() {
        let reasons: String =
            left.iter().map(|(member, share)| format!("\n  {}", share.why(member, args.timeout))).collect();
        bail!("{} not yet released; muster goes on when it can:{reasons}", copies(&left));
    }
    Ok(())
}

fn split_placement(text: &str) -> Result<(bool, &str), WrongUsage> {
    let rule = "--placement takes NAME, with -n for its namespace, or clusterplacement/NAME";
    usage::placement(text).filter(|(_, name)| !name.is_empty()).ok_or_else(|| WrongUsage(rule.into()))
}

impl Scope {
    async fn request(&self, host: &Host) -> Result<()> {
        let (leave, release) = (json!({"spec": {"leave": Leave::Release}}), json!({"spec": {"release": true}}));
        match self {
            Self::Members(names) => {
                for name in names {
                    host.merge::<MemberCluster>("", name, &leave).await?;
                }
            }
            Self::Placement(PlacementRef { namespace, name, .. }) if namespace.is_empty() => {
                host.merge::<ClusterPlacement>("", name, &release).await?;
            }
            Self::Placement(it) => _ = host.merge::<Placement>(&it.namespace, &it.name, &release).await?,
        }
        Ok(())
    }

    async fn remaining(&self, host: &Host) -> Result<Remaining> {
        let (propagations, members) = tokio::try_join!(host.list::<Propagation>(""), host.list::<MemberCluster>(""))?;
        let mut remaining = Remaining::new();
        for Propagation { spec, status, .. } in &propagations {
            // In a conflict the object is the member's own, so there is no copy to release.
            let states = status.iter().flat_map(|status| &status.clusters);
            let is_foreign = |name| states.clone().any(|it| it.name == name && it.state == CopyState::Conflict);
            for entry in &spec.clusters {
                if self.covers(spec.placement.as_ref(), &entry.name) && !is_foreign(entry.name.clone()) {
                    remaining.entry(entry.name.to_string()).or_default().copies.push(spec.resource.clone());
                }
            }
        }
        for member in &members {
            let (name, (strays, listed)) = (member.name_any(), member::strays(member));
            if strays > 0 && self.covers(None, &name) {
                let share = remaining.entry(name.clone()).or_default();
                share.copies.extend(listed.iter().map(|stray| stray.resource.clone()));
                share.unlisted = strays - listed.len();
            }
            if let Some(share) = remaining.get_mut(&name) {
                share.obstacle = member::obstacle(member);
            }
        }
        Ok(remaining)
    }

    fn covers(&self, placement: Option<&PlacementRef>, member: &str) -> bool {
        match self {
            Self::Members(names) => names.iter().any(|name| name == member),
            Self::Placement(ours) => placement.is_some_and(|it| it.namespace == ours.namespace && it.name == ours.name),
        }
    }

    fn undo(&self) -> String {
        let step = match self {
            Self::Members(names) => match names.as_slice() {
                [name] => format!("run `muster resume {name}`"),
                _ => "run `muster resume MEMBER` for each member".to_owned(),
            },
            Self::Placement(placement) => format!("unset `release` in {placement}"),
        };
        format!("To undo this, {step}. Released copies are taken back only under `conflict: Adopt`.")
    }
}

impl Share {
    fn size(&self) -> usize {
        self.copies.len() + self.unlisted
    }

    fn why(&self, member: &str, timeout: Span) -> String {
        let remedy = "check that `muster run` is running, and see `muster status -A`";
        match &self.obstacle {
            Some(obstacle) => format!("{} because {obstacle}", self.size()),
            None => format!("{} in {member} after {timeout}; {remedy}", self.size()),
        }
    }
}

fn table(remaining: &Remaining) -> Table {
    let mut table = Table::new(["MEMBER", "KIND", "NAMESPACE", "NAME"]);
    for (member, share) in remaining {
        share.copies.iter().for_each(|copy| table.row([member, &copy.kind, &copy.namespace, &copy.name]));
        if share.unlisted > 0 {
            table.row([member, "", "", &format!("({} more strays)", share.unlisted)]);
        }
    }
    table
}
