//! `muster prune`. It only records that strays are to go; the control plane removes them, under its usual rules.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use muster_api::{
    ClusterRecord, LeaveCause, Leaving, MemberCluster, Propagation, PropagationSpec, Span, Stray, Time, member_list,
};
use serde_json::json;

use crate::{
    follow::follow,
    host::{AT_ONCE, Host, HostFlags},
    member,
    output::{Table, count, note, say},
    usage,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only in this member (repeatable) [default: every member]
    #[arg(long = "member", value_name = "MEMBER")]
    members: Vec<String>,
    /// Only in this namespace [default: every namespace]
    #[arg(short, long, value_parser = usage::namespace)]
    namespace: Option<String>,
    /// Also prune strays whose template exists, but is not placed in that member
    #[arg(long)]
    include_unplaced: bool,
    /// List them, and prune nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for them to go
    #[arg(long, default_value = "2m", value_name = "DURATION")]
    timeout: Span,
}

/// One stray that is to go.
struct Pick<'a> {
    member: &'a MemberCluster,
    stray: &'a Stray,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Gone,
    Held,
    /// The Propagation has an entry of its own for the member, which decides what happens to the copy.
    Managed,
    /// Nothing can be written to the member.
    Blocked,
    Pending,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let host = host_flags.connect().await?;
    let members = member::named(&host, &args.members).await?;
    let picks = choose(&members, &args);
    if picks.is_empty() {
        return say("There are no strays to prune.");
    }
    say(format_args!("{}\n", table(&picks)))?;
    if args.dry_run {
        return say(format_args!("Would prune {} (dry run).", count(picks.len(), "stray", "strays")));
    }

    // The strays of one name share a Propagation, and are recorded in one write.
    let mut by_name = HashMap::<_, Vec<_>>::new();
    picks.iter().for_each(|pick| by_name.entry(pick.stray.resource.key().propagation_name()).or_default().push(pick));
    let recording = stream::iter(&by_name).map(|(name, picks)| record(&host, name, picks)).buffer_unordered(AT_ONCE);
    recording.try_collect::<()>().await.context("stopped part way; the strays that were recorded still go")?;

    let read = async || fates(&host, &picks).await;
    let awaited = |fates: &Vec<Fate>| {
        let pending = fates.iter().filter(|fate| **fate == Fate::Pending).count();
        (pending > 0).then(|| format!("{} to go", count(pending, "stray", "strays")))
    };
    conclude(&picks, &follow(args.timeout, read().await?, read, awaited).await?, args.timeout)
}

fn choose<'a>(members: &'a [MemberCluster], args: &Args) -> Vec<Pick<'a>> {
    let (mut picks, mut unplaced) = (Vec::new(), 0);
    for member in members {
        let (name, (total, listed)) = (member.name_any(), member::strays(member));
        if total > listed.len() {
            let shown = listed.len();
            note(format_args!("{name} has {total} strays and lists only {shown}. Prune again once those have gone."));
        }
        member::obstacle(member).inspect(|why| note(format_args!("Its strays may be out of date, and wait: {why}")));
        let in_scope =
            |stray: &&Stray| args.namespace.is_none() || stray.resource.key().home() == args.namespace.as_deref();
        for stray in listed.iter().filter(in_scope) {
            if stray.has_template && !args.include_unplaced {
                unplaced += 1
            } else {
                picks.push(Pick { member, stray })
            }
        }
    }
    if unplaced > 0 {
        let strays = count(unplaced, "stray", "strays");
        note(format_args!("Skipping {strays} whose template exists but is not placed there; see --include-unplaced."));
    }
    picks
}

impl Pick<'_> {
    fn entry(&self) -> ClusterRecord {
        let (now, id) = (Time::now(), self.member.status.as_ref().map_or("", |status| &status.id));
        let leaving = Leaving { copy: self.stray.uid.clone(), ..Leaving::new(LeaveCause::Pruned, now) };
        let (name, membership) = (self.member.name_any(), self.member.uid().unwrap_or_default());
        ClusterRecord::new(name.as_str().into(), id, &membership, now).with(|it| it.leaving = Some(leaving.into()))
    }
}

async fn record(host: &Host, name: &str, picks: &[&Pick<'_>]) -> Result<()> {
    let Some(first) = picks.first() else { return Ok(()) };
    let clusters: Vec<_> = picks.iter().map(|pick| pick.entry()).collect();
    let spec = PropagationSpec { resource: first.stray.resource.clone(), clusters, ..Default::default() };
    let wanted = Propagation::new(name, spec);
    let missing = |now: &Propagation| -> Vec<_> {
        let add = |entry: &ClusterRecord| match now.spec.cluster(&entry.name) {
            None => Some(entry.clone()),
            // An entry from a backup decides nothing while it waits for its template.
            Some(old) => old.uids.membership.is_empty().then(|| entry.clone().with(|it| it.restored = true)),
        };
        wanted.spec.clusters.iter().filter_map(add).collect()
    };
    // The control plane deletes a Propagation once it is empty, which can happen between any two of these steps.
    for _ in 0..5 {
        if host.create(&wanted).await?.is_some() {
            return Ok(());
        }
        let Some(existing) = host.get::<Propagation>("", name).await? else { continue };
        let mut complete = false;
        let add = |now: &Propagation| {
            let missing = missing(now);
            complete = missing.is_empty();
            let others = now.spec.clusters.iter().filter(|old| missing.iter().all(|new| new.name != old.name));
            let all = member_list::patch(&Vec::from_iter(others.chain(&missing).cloned()))?;
            (!complete).then(|| json!({"spec": all}))
        };
        if host.swap(existing, add).await?.is_some() || complete {
            return Ok(());
        }
    }
    bail!("the Propagation {name} keeps coming and going; try again")
}

async fn fates(host: &Host, picks: &[Pick<'_>]) -> Result<Vec<Fate>> {
    let propagations = host.list::<Propagation>("").await?;
    let members = host.list::<MemberCluster>("").await?;
    let specs: HashMap<_, _> = propagations.iter().map(|it| (it.spec.resource.key(), &it.spec)).collect();
    let strays: HashSet<_> = members.iter().flat_map(|it| member::strays(it).1).map(|stray| &stray.uid).collect();
    let fate = |Pick { member, stray }: &Pick| {
        let now = members.iter().find(|now| now.metadata.uid == member.metadata.uid);
        let entry = specs.get(&stray.resource.key()).and_then(|spec| spec.cluster(&member.name_any()));
        match entry.map(|entry| entry.leaving.as_ref()) {
            None if now.is_some() && !strays.contains(&stray.uid) => Fate::Gone,
            Some(None) => Fate::Managed,
            Some(Some(leaving)) if leaving.copy != stray.uid => Fate::Managed,
            Some(Some(leaving)) if leaving.awaits_approval() => Fate::Held,
            _ if now.is_none_or(|now| member::obstacle(now).is_some()) => Fate::Blocked,
            _ => Fate::Pending,
        }
    };
    Ok(picks.iter().map(fate).collect())
}

fn conclude(picks: &[Pick], fates: &[Fate], timeout: Span) -> Result<()> {
    let number = |fate| fates.iter().filter(|it| **it == fate).count();
    say(format_args!("Pruned {}.", count(number(Fate::Gone), "stray", "strays")))?;
    let mut rest = Table::new(["MEMBER", "KIND", "NAMESPACE", "NAME", "STATE"]);
    let mut holding = Vec::new();
    for (Pick { member, stray }, fate) in picks.iter().zip(fates) {
        let state = match fate {
            Fate::Gone => continue,
            Fate::Held => "Held",
            Fate::Managed => "Kept: it is no longer a stray",
            Fate::Blocked => "Pending: the member is suspended or not Ready",
            Fate::Pending => "Pending",
        };
        let copy = &stray.resource;
        rest.row([member.name_any().as_str(), &copy.kind, &copy.namespace, &copy.name, state]);
        holding.extend((*fate == Fate::Held).then(|| member.name_any()));
    }
    if number(Fate::Gone) < picks.len() {
        say(format_args!("\n{rest}\n"))?;
    }
    let left = |fates: &[Fate]| count(fates.iter().copied().map(number).sum(), "stray is", "strays are");
    holding.dedup();
    match (number(Fate::Pending), number(Fate::Blocked), holding.as_slice()) {
        (0, 0, []) => Ok(()),
        (0, _, [_, ..]) => {
            let approvals: Vec<_> = holding.iter().map(|name| format!("`muster approve --removals {name}`")).collect();
            bail!("{} held by the removal limit, until {}", left(&[Fate::Held]), approvals.join(" and "))
        }
        (0, ..) => {
            bail!("{} still there; muster goes on once the member is Ready and not suspended", left(&[Fate::Blocked]))
        }
        _ => bail!(
            "{} still there after {timeout}; check that `muster run` is running, and see `muster status -A`",
            left(&[Fate::Pending, Fate::Blocked, Fate::Held])
        ),
    }
}

fn table(picks: &[Pick]) -> Table {
    let mut table = Table::new(["MEMBER", "KIND", "NAMESPACE", "NAME"]);
    for Pick { member, stray: Stray { resource: copy, .. } } in picks {
        table.row([&member.name_any(), &copy.kind, &copy.namespace, &copy.name]);
    }
    table
}
