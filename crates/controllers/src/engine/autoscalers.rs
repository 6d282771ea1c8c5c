//! Which copies a member's own HorizontalPodAutoscalers target, whoever made those.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use muster_api::{MemberName, ObjectKey, labels};
use muster_plan::{
    json::{number, text},
    template::ScaleTarget,
};
use muster_runtime::{
    clients::MemberClients,
    deliverer::Priority,
    informer::{CacheStatus, Event, Federated, Origin, Reading, Source},
};
use parking_lot::Mutex;
use serde_json::Value;

use super::board::{Board, Sweep};

pub struct Autoscalers {
    clients: Arc<MemberClients>,
    board: Arc<Board>,
    /// Each entry has an autoscaler's target.
    informer: OnceLock<Arc<Federated<(ObjectKey, Autoscaler)>>>,
    /// Each member's targets. An entry is dropped by any change, and made again when it is next needed.
    targets: Arc<Mutex<HashMap<MemberName, HashMap<ObjectKey, Autoscaler>>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Autoscaler {
    /// Its maximum, if it is a copy.
    pub ceiling: Option<u32>,
}

impl Autoscalers {
    pub fn new(clients: &Arc<MemberClients>, board: &Arc<Board>) -> Self {
        Self { clients: clients.clone(), board: board.clone(), informer: OnceLock::new(), targets: Arc::default() }
    }

    /// `Err` holds the standing of a cache that cannot say. The first call starts the watches.
    pub fn target(&self, member: &MemberName, key: &ObjectKey) -> Result<Option<Autoscaler>, CacheStatus> {
        let store = self.informer.get_or_init(|| self.watch()).member(member).ok_or(CacheStatus::Listing)?;
        let mut targets = self.targets.lock();
        match store.status() {
            CacheStatus::Synced => {
                let read = || store.entries().iter().map(|(_, entry)| (entry.0.clone(), entry.1)).collect();
                Ok(targets.entry(member.clone()).or_insert_with(read).get(key).copied())
            }
            CacheStatus::NotServed => Ok(None),
            status => Err(status),
        }
    }

    fn watch(&self) -> Arc<Federated<(ObjectKey, Autoscaler)>> {
        let (board, targets) = (self.board.clone(), self.targets.clone());
        let handler = move |member: &MemberName, event: Event<(ObjectKey, Autoscaler)>| {
            if matches!(&event, Event::Changed { old, new, .. } if old == new) {
                return;
            }
            targets.lock().remove(member);
            match event {
                Event::Changed { origin: Origin::List, .. } => {}
                Event::Changed { old, new, .. } => {
                    old.iter().chain(&new).for_each(|entry| board.keys.deliver(entry.0.clone(), Priority::New));
                }
                Event::Status(_) => board.sweep(Sweep::Known),
            }
        };
        let reader = Arc::new(|autoscaler: Value| {
            let ScaleTarget { kind, name, .. } = ScaleTarget::read(&autoscaler);
            let metadata = &autoscaler["metadata"];
            let is_copy = metadata["labels"][labels::FEDERATION].is_string();
            let ceiling = number(&autoscaler["spec"]["maxReplicas"]).filter(|_| is_copy);
            Reading::Keep((ObjectKey::new(kind, text(&metadata["namespace"]), &name), Autoscaler { ceiling }))
        });
        Federated::start(&self.clients, Source::named("autoscaling/v2", "HorizontalPodAutoscaler"), reader, handler)
    }
}
