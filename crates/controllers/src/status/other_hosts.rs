//! The other hosts whose copies a member has.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{MemberName, OtherHost};
use muster_runtime::informer::CacheStatus;

use crate::engine::{Engine, kind::key_of};

/// A member's users can write any id on an object.
const MOST_HOSTS: usize = 20;
const MOST_NAMESPACES: usize = 5;

/// `None` while that is not known, and under a chosen federation name.
pub fn of(engine: &Engine, member: &MemberName) -> Option<Vec<OtherHost>> {
    let identity = engine.identity.get().filter(|it| it.own.is_some() && it.unsynced_reason.is_none())?;
    if !engine.board.ledger.lock().is_scanned(member) {
        return None;
    }
    let mut hosts = BTreeMap::<_, (u32, BTreeSet<_>)>::new();
    for kind in engine.kinds.all_running() {
        let Some(copies) = kind.watched_copies() else { continue };
        let store = copies.member(member).filter(|store| store.status() != CacheStatus::Listing)?;
        for (name, copy) in store.entries().into_iter().filter(|(_, copy)| !identity.answers_for(copy.host)) {
            let key = key_of(&kind.kind, name);
            let record = engine.records.get(&key).known().ok()?;
            let provenance = copy.provenance(record.as_ref().and_then(|record| record.metadata.uid.as_deref()));
            if !identity.owns(provenance, record.as_ref().map(|record| &record.spec), Some(member)) {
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
