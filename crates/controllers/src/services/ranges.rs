//! Each member's pod ranges, and the condition that says where two members' overlap.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use muster_api::{Condition, MemberName, Time};
use muster_members::{MemberRegistry, Members};
use muster_plan::{
    member::Reach,
    services::{PodRanges, overlaps},
};
use muster_runtime::informer::{CacheStatus, Name};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use super::caches::Caches;

const RETRY: Duration = Duration::from_secs(2);

/// Of the members whose ranges are known.
pub type ByMember = Arc<BTreeMap<MemberName, PodRanges>>;

#[derive(Default)]
pub struct Ranges(watch::Sender<ByMember>);

impl Ranges {
    pub fn get(&self) -> ByMember {
        self.0.borrow().clone()
    }

    pub fn update(&self, registry: &MemberRegistry, caches: &Caches) {
        let members = registry.members().unwrap_or_default();
        let known = members.iter().filter(|it| it.link.twin_of.is_none()).filter_map(|member| {
            if !member.spec.pod_ranges.is_empty() {
                return Some((member.name.clone(), PodRanges::declared(&member.spec.pod_ranges)));
            }
            let all = caches.nodes.member(&member.name).filter(|it| it.status() == CacheStatus::Synced)?.entries();
            Some((member.name.clone(), PodRanges::union(all.iter().map(|(_, it)| &**it))))
        });
        self.0.send_replace(Arc::new(known.collect()));
    }

    /// Keeps the MemberClusters' conditions current, and never returns.
    pub async fn report(&self, members: &Members) {
        let mut updates = self.0.subscribe();
        while updates.changed().await.is_ok() {
            while !self.write_conditions(members).await {
                sleep(RETRY).await;
            }
        }
    }

    /// Returns false if a write failed.
    async fn write_conditions(&self, members: &Members) -> bool {
        let (known, mut is_done) = (self.get(), true);
        let (all, fleet) = (Vec::from_iter(known.iter()), members.registry.members().unwrap_or_default());
        let is_awaited =
            fleet.iter().any(|it| !known.contains_key(&it.name) && !matches!(it.link.reach, Reach::Down { .. }));
        for (name, own) in &all {
            let Some(cluster) = members.registry.clusters().get(&Name::new("", name)).present() else { continue };
            let stored = cluster.status.as_ref().map(|it| it.conditions.clone()).unwrap_or_default();
            let (mut conditions, generation) = (stored.clone(), cluster.metadata.generation.unwrap_or_default());
            match overlaps(name, own, &all) {
                _ if is_awaited && stored.holds(Condition::POD_RANGES_OVERLAP) => {}
                Some(words) => conditions.set(Condition::new(
                    Condition::POD_RANGES_OVERLAP,
                    true,
                    "Overlap",
                    words,
                    generation,
                    Time::now(),
                )),
                None => conditions.remove(Condition::POD_RANGES_OVERLAP),
            }
            if conditions != stored {
                let patch = json!({"metadata": {"resourceVersion": cluster.metadata.resource_version}, "status": {"conditions": conditions}});
                is_done &= members.patch_status(name, patch).await.is_ok();
            }
        }
        is_done
    }
}
