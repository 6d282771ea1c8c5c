//! `muster clusters`: the members, and what needs attention in each.

use std::collections::HashMap;

use anyhow::Result;
use kube::ResourceExt;
use muster_api::{
    HeldRemovals, Labels, Leave, MemberCluster, Propagation, RecordedUid, Taint, Time,
    labels::{CORDON_TAINT, DRAIN_TAINT},
};
use muster_inventory::Selector;
use serde::Serialize;

use crate::{
    host::HostFlags,
    liveness::warn_if_stopped,
    member,
    output::{Format, Table, count, safe, say},
    settings::{NamespaceFlag, own_namespace},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only these members
    #[arg(value_name = "MEMBER")]
    names: Vec<String>,
    /// Only the members with these labels, such as region=eu,env!=prod
    #[arg(short = 'l', long, conflicts_with = "names")]
    selector: Option<Selector>,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// Print this format in place of a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Report {
    clusters: Vec<Member>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    name: String,
    ready: bool,
    reason: String,
    message: String,
    id: String,
    version: String,
    regions: Vec<String>,
    zones: Vec<String>,
    labels: Labels,
    taints: Vec<Taint>,
    suspended: bool,
    cordoned: bool,
    draining: bool,
    leaving: Option<Leave>,
    copies: usize,
    held_removals: HeldRemovals,
    strays: usize,
    credential_expires: Option<Time>,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let host = host_flags.connect().await?;
    let (mut members, propagations) =
        tokio::try_join!(member::named(&host, &args.names), host.list::<Propagation>(""))?;
    members.retain(|member| args.selector.as_ref().is_none_or(|selector| selector.matches(member.labels())));
    warn_if_stopped(&host.client, &own_namespace(&host, args.namespace.muster_namespace.as_ref()).await?).await;
    let mut copies = HashMap::<(&str, &str), usize>::new();
    for entry in propagations.iter().flat_map(|propagation| &propagation.spec.clusters) {
        *copies.entry((&entry.name, entry.uids.membership.start())).or_default() += 1;
    }
    let copies_in = |member: &MemberCluster| {
        copies.get(&(member.metadata.name.as_deref()?, RecordedUid::start_of(member.metadata.uid.as_deref()?))).copied()
    };
    let clusters: Vec<_> = members.iter().map(|member| Member::of(member, copies_in(member).unwrap_or(0))).collect();
    match args.output {
        Some(format) => format.print(&Report { clusters }),
        None if clusters.is_empty() && args.selector.is_some() => say("No member has those labels."),
        None if clusters.is_empty() => {
            say("There are no members. Add some with `muster join` or `muster run --members`.")
        }
        None => say(render(&clusters, Time::now())),
    }
}

impl Member {
    fn of(member: &MemberCluster, copies: usize) -> Self {
        let (status, ready) = (member.status.clone().unwrap_or_default(), member::readiness(member));
        let tainted = |key| member.spec.taints.iter().any(|taint| taint.key == key);
        let unprobed = "it has not been probed; check that `muster run` is running";
        Self {
            name: member.name_any(),
            ready: ready.is_some_and(|ready| ready.holds()),
            reason: ready.map_or("NotProbed", |ready| &ready.reason).to_owned(),
            message: ready.map_or(unprobed, |ready| &ready.message).to_owned(),
            id: status.id,
            version: status.version,
            regions: status.regions,
            zones: status.zones,
            labels: member.labels().clone(),
            taints: member.spec.taints.clone(),
            suspended: member.spec.suspend,
            cordoned: tainted(CORDON_TAINT),
            draining: tainted(DRAIN_TAINT),
            leaving: member.spec.leave,
            copies,
            held_removals: status.held_removals.unwrap_or_default(),
            strays: member::strays(member).0,
            credential_expires: status.credential_expires,
        }
    }

    fn state(&self) -> String {
        let states = [
            (self.suspended, "suspended"),
            (self.cordoned, "cordoned"),
            (self.draining, "draining"),
            (self.taints.iter().any(|taint| ![CORDON_TAINT, DRAIN_TAINT].contains(&&*taint.key)), "tainted"),
            (self.leaving.is_some(), "leaving"),
        ];
        states.iter().filter(|(holds, _)| *holds).map(|(_, word)| *word).collect::<Vec<_>>().join(",")
    }

    fn remarks(&self) -> impl Iterator<Item = String> {
        let Self { name, message, held_removals: held, .. } = self;
        let removals = count(held.count as usize, "removal is", "removals are");
        let strays = count(self.strays, "stray", "strays");
        let remarks = [
            (!self.ready).then(|| format!("{name} is not Ready: {message}")),
            (held.count > 0).then(|| {
                format!("{name}: {removals} held: {}. See `muster approve --removals {name} --dry-run`.", held.message)
            }),
            (self.strays > 0).then(|| format!("{name} has {strays}. See `muster prune --member {name} --dry-run`.")),
            self.leaving.map(|leave| {
                let how = if leave == Leave::Release { "released" } else { "removed" };
                format!("{name} is leaving: it gets no copies, and those that it has are {how}.")
            }),
        ];
        remarks.into_iter().flatten()
    }
}

fn render(members: &[Member], now: Time) -> String {
    let headings = "NAME READY REASON STATE VERSION REGIONS COPIES HELD STRAYS EXPIRES LABELS";
    let mut table = Table::new(headings.split(' '));
    for member in members {
        table.row([
            member.name.clone(),
            if member.ready { "True" } else { "False" }.to_owned(),
            member.reason.clone(),
            member.state(),
            member.version.clone(),
            member.regions.join(","),
            member.copies.to_string(),
            member.held_removals.count.to_string(),
            member.strays.to_string(),
            member.credential_expires.map(|expiry| time_left(expiry, now)).unwrap_or_default(),
            member.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","),
        ]);
    }
    let remarks: String = members.iter().flat_map(Member::remarks).map(|line| format!("\n{}", safe(&line))).collect();
    if remarks.is_empty() { table.to_string() } else { format!("{table}\n{remarks}") }
}

fn time_left(expiry: Time, now: Time) -> String {
    match expiry.since(now).as_secs() / 60 {
        _ if expiry <= now => "expired".into(),
        minutes @ ..120 => format!("{minutes}m"),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_needs_attention_is_explained_below_the_table() {
        let ready = json!({"type": "Ready", "status": "False", "reason": "Unreachable", "message": "no\nanswer",
            "lastTransitionTime": "1970-01-01T00:00:00Z"});
        let member = serde_json::from_value(json!({
            "metadata": {"name": "eu-1", "labels": {"env": "prod"}},
            "spec": {"suspend": true, "taints": [{"key": DRAIN_TAINT, "effect": "NoExecute"}]},
            "status": {"conditions": [ready], "version": "v1.34.3", "credentialExpires": "1970-01-31T00:00:00Z",
                "heldRemovals": {"count": 60, "message": "the member is no longer selected"}, "strays": {"count": 1}},
        }));
        let text = render(&[Member::of(&member.unwrap(), 70)], Time::default());
        let lines: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        let expected = [
            "eu-1 False Unreachable suspended,draining v1.34.3 - 70 60 1 30d env=prod",
            "",
            "eu-1 is not Ready: no\\nanswer",
            "eu-1: 60 removals are held: the member is no longer selected. See `muster approve --removals eu-1 --dry-run`.",
            "eu-1 has 1 stray. See `muster prune --member eu-1 --dry-run`.",
        ];
        assert_eq!(lines[1..], expected);
    }
}
