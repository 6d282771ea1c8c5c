//! The other hosts whose copies a member has.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{MemberName, OtherHost};
use muster_index::{Index, key_of};
use muster_runtime::informer::CacheStatus;

/// A member's users can write any id on an object.
const MOST_HOSTS: usize = 20;
const MOST_NAMESPACES: usize = 5;

/// `None` while that is not known, and under a chosen federation name.
pub fn other_hosts(index: &Index, member: &MemberName) -> Option<Vec<OtherHost>> {
    let identity = index.identity().filter(|it| it.own.is_some() && it.unsynced_reason.is_none())?;
    let mut hosts = BTreeMap::<_, (u32, BTreeSet<_>)>::new();
    for kind in index.kinds() {
        if kind.copies_since().is_none() {
            continue;
        }
        let cache = kind.copies(member).filter(|cache| cache.status() != CacheStatus::Listing)?;
        for (name, copy) in cache.list(None).into_iter().filter(|(_, copy)| !identity.answers_for(copy.host)) {
            let key = key_of(&kind.info().kind, name);
            let propagation = index.propagations.get(&key).known().ok()?;
            let provenance =
                copy.provenance(propagation.as_ref().and_then(|propagation| propagation.metadata.uid.as_deref()));
            if !identity.owns(provenance, propagation.as_ref().map(|propagation| &propagation.spec), Some(member)) {
                let (count, namespaces) = hosts.entry(copy.host).or_default();
                *count += 1;
                namespaces.extend(key.home().map(str::to_owned));
            }
        }
    }
    let hosts = hosts.into_iter().take(MOST_HOSTS).map(|(id, (copies, namespaces))| OtherHost {
        id: id.to_string(),
        copies,
        namespaces: namespaces.into_iter().take(MOST_NAMESPACES).collect(),
    });
    Some(hosts.collect())
}
