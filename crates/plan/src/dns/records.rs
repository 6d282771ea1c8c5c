//! Each member's record and weight.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use muster_api::{MemberName, Time};

use super::published::{Problem, Published, Record, record_type};

/// How long a member must be unreachable to lose its record.
const LOST_AFTER: Duration = Duration::from_secs(30);
/// How often external-dns looks for changes by default.
const SYNC_INTERVAL: u32 = 60;
/// Route 53 gives an alias its load balancer's TTL.
const ALIAS_TTL: u32 = 60;
/// Route 53 takes no more weighted records of one name.
const MOST_RECORDS: usize = 100;

/// How a route stands in one member.
#[derive(Clone, Debug, PartialEq)]
pub enum Serving {
    /// The member cannot be read. It has been unreachable since then, if it is.
    Unknown { unreachable_since: Option<Time> },
    Known {
        addresses: BTreeSet<String>,
        ready_replicas: u32,
        /// muster is taking its replicas or its route away.
        departs: bool,
    },
}

/// Completes `wanted`, which has no records yet. Also returns when the same input would give another result.
pub fn publish(
    mut wanted: Published,
    members: &BTreeMap<MemberName, Serving>,
    stored: Option<&Published>,
    now: Time,
) -> (Published, Option<Time>) {
    let old = |member: &MemberName| stored?.records.get(member).cloned();
    let ready =
        members.values().map(|it| if let Serving::Known { ready_replicas, .. } = it { *ready_replicas } else { 0 });
    let most = u64::from(ready.max().unwrap_or(0).max(u8::MAX.into()));
    let (mut lost, mut wake) = (Vec::new(), None);
    for (member, presence) in members.iter().filter(|_| !wanted.hosts.is_empty()) {
        let record = match presence {
            Serving::Known { addresses, ready_replicas, .. } => {
                let weight = (u64::from(*ready_replicas) * u64::from(u8::MAX)).div_ceil(most) as u8;
                Some(Record { targets: targets(addresses), weight }).filter(|it| !it.targets.is_empty())
            }
            Serving::Unknown { unreachable_since } => {
                match unreachable_since.map(|since| since.after(LOST_AFTER)) {
                    Some(due) if due <= now => lost.push(member),
                    due => wake = wake.into_iter().chain(due).min(),
                }
                old(member)
            }
        };
        wanted.records.extend(record.map(|record| (member.clone(), record)));
    }
    // A member that departs keeps its traffic until one that stays has an address for it.
    let departs = |member: &MemberName| matches!(members[member], Serving::Known { departs: true, .. });
    let has_heir =
        wanted.records.iter().any(|(member, record)| record.weight > 0 && !lost.contains(&member) && !departs(member));
    if has_heir || !members.values().any(|it| matches!(it, Serving::Known { departs: false, .. })) {
        wanted.records.iter_mut().filter(|(member, _)| departs(member)).for_each(|(_, record)| record.weight = 0);
    }
    if wanted.records.iter().any(|(member, record)| record.weight > 0 && !lost.contains(&member)) {
        wanted.records.retain(|member, _| !lost.contains(&member));
    }
    fit_route_53(&mut wanted);

    let mut withdrawn = stored.map(|it| it.withdrawn.clone()).unwrap_or_default();
    for (stored, (member, record)) in stored.iter().flat_map(|it| it.records.iter().map(move |record| (it, record))) {
        let ttl = if record.targets.iter().any(|it| is_alias(it)) { stored.ttl.max(ALIAS_TTL) } else { stored.ttl };
        let wait = Duration::from_secs((ttl + if stored.is_read { SYNC_INTERVAL } else { 0 }).into());
        let until = now.after(wait).max(stored.longer_ttl_until.unwrap_or_default());
        withdrawn.extend((record.weight > 0).then(|| (member.clone(), until)));
        wanted.longer_ttl_until =
            wanted.longer_ttl_until.max((wanted.ttl < stored.ttl).then_some(until).or(stored.longer_ttl_until));
    }
    withdrawn.retain(|member, _| wanted.records.get(member).is_none_or(|it| it.weight == 0));
    // The passing of time alone is no reason to write.
    let is_rewritten = stored.is_none_or(|it| it.records != wanted.records);
    withdrawn.retain(|_, until| now < *until || !is_rewritten);
    (Published { withdrawn, is_read: stored.is_some_and(|it| it.is_read), ..wanted }, wake)
}

/// A name has either addresses or one other name.
fn targets(addresses: &BTreeSet<String>) -> BTreeSet<String> {
    let (names, ips): (BTreeSet<_>, BTreeSet<_>) = addresses.iter().cloned().partition(|it| record_type(it) == "CNAME");
    if ips.is_empty() { names.into_iter().take(1).collect() } else { ips }
}

/// Whether external-dns makes an alias of it, which can stand beside addresses.
fn is_alias(target: &str) -> bool {
    target.contains(".elb.") && [".amazonaws.com", ".amazonaws.com.cn"].iter().any(|end| target.ends_with(end))
}

/// Route 53 would refuse a whole batch of changes for one record that does not fit.
fn fit_route_53(published: &mut Published) {
    let is_name = |record: &Record| record.targets.iter().any(|it| record_type(it) == "CNAME" && !is_alias(it));
    let weight = |names: bool| {
        published
            .records
            .values()
            .filter(|it| is_name(it) == names)
            .map(|it| (1, u32::from(it.weight)))
            .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    };
    let mut problem = None;
    if let Some((names, addresses)) = weight(true).zip(weight(false)) {
        // The kind with more members stays, so that it does not change with every pod.
        let keeps_names = addresses.1 == 0 || (names.1 > 0 && names.0 > addresses.0);
        let dropped = Vec::from_iter(
            published.records.extract_if(.., |_, it| is_name(it) != keeps_names).map(|(member, _)| member.to_string()),
        );
        let message = format!("a name cannot have both addresses and other names, so {} gets no record", dropped[0]);
        problem = Some(Problem { reason: "MixedTargets".into(), message });
    }
    if published.records.len() > MOST_RECORDS {
        let mut all = Vec::from_iter(std::mem::take(&mut published.records));
        all.sort_by_key(|(_, record)| record.weight == 0);
        published.records.extend(all.into_iter().take(MOST_RECORDS));
        let message = format!("a name can have {MOST_RECORDS} weighted records, so further members get none");
        problem = Some(Problem { reason: "TooManyMembers".into(), message });
    }
    published.problem = published.problem.take().or(problem);
}
