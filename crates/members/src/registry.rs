//! Who the members are: each MemberCluster joined with what probing it found.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use muster_api::{MemberCluster, MemberName};
use muster_client::{Client, resource::ApiResource};
use muster_plan::member::{Link, Member, Relabel};
use muster_runtime::{
    deliverer::ClusterDeliverer,
    events::Recorder,
    informer::{CacheStatus, Event, Informer, Source, Store, typed},
    notifier::Notifier,
};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{controls, leadership::Leadership};

/// How long a burst of member changes may take and still cause one resync.
const SETTLE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemberChange {
    /// The MemberClusters can be read now, or no longer.
    List,
    /// This member came, went, or changed in more than its labels.
    Member(MemberName),
    Labels(Relabel),
}

pub struct MemberRegistry {
    clusters: Informer<MemberCluster>,
    shared: Arc<Shared>,
}

struct Shared {
    state: Mutex<State>,
    changes: ClusterDeliverer<MemberChange>,
    edits: Notifier,
}

#[derive(Default)]
struct State {
    members: BTreeMap<MemberName, Arc<Member>>,
    /// `members`, shared with every plan until one of them changes.
    snapshot: Option<Arc<[Arc<Member>]>>,
    /// Each live [`WritePermit`] holds a clone.
    writers: BTreeMap<MemberName, Arc<()>>,
}

/// Permission to make one write to a member, which was not suspended when it was given.
pub struct WritePermit {
    pub member: Arc<Member>,
    _count: Arc<()>,
}

impl MemberRegistry {
    pub(crate) fn start(host: &Client, recorder: Arc<Recorder>, leadership: Leadership) -> Arc<Self> {
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            changes: ClusterDeliverer::new(SETTLE),
            edits: Notifier::default(),
        });
        let source = Source::known(ApiResource::of::<MemberCluster>()).checking_definition();
        let events = shared.clone();
        let handler = move |event: Event<MemberCluster>| {
            if let Event::Changed { old: Some(old), new: Some(new), .. } = &event
                && leadership.has_begun()
            {
                controls::tell(&recorder, old, new);
            }
            events.take(event);
        };
        let clusters = Informer::start(host.clone(), source, typed(), Box::new(handler));
        Arc::new(Self { clusters, shared })
    }

    /// The host's MemberClusters.
    pub fn clusters(&self) -> &Store<MemberCluster> {
        &self.clusters
    }

    /// Fires after any event of [`Self::clusters`], once [`Self::members`] and [`Self::permit`] reflect it.
    pub fn edits(&self) -> watch::Receiver<()> {
        self.shared.edits.subscribe()
    }

    /// As [`Self::edits`], for a task that minds only one member.
    pub fn edits_of(&self, name: &str) -> watch::Receiver<()> {
        self.shared.edits.subscribe_to(name)
    }

    /// The changes that may alter a plan, in bursts. It has one reader.
    pub fn changes(&self) -> &ClusterDeliverer<MemberChange> {
        &self.shared.changes
    }

    /// Every member, by name. `None` while the MemberClusters cannot be read.
    pub fn members(&self) -> Option<Arc<[Arc<Member>]>> {
        if self.clusters.status() != CacheStatus::Synced {
            return None;
        }
        let state = &mut *self.shared.state.lock();
        Some(state.snapshot.get_or_insert_with(|| state.members.values().cloned().collect()).clone())
    }

    /// The member as last known.
    pub fn member(&self, name: &str) -> Option<Arc<Member>> {
        self.shared.state.lock().members.get(name).cloned()
    }

    /// Records what a probe of the MemberCluster with this UID found.
    pub fn link(&self, name: &MemberName, uid: &str, link: Link) {
        let mut state = self.shared.state.lock();
        if let Some(known) = state.members.get(name).filter(|known| known.uid == uid) {
            let member = Member { link, ..Member::clone(known) };
            self.shared.put(&mut state, name, Some(member));
        }
    }

    /// Asked just before each write. `None` if the member is suspended, gone or not ready, or if that is not known.
    pub fn permit(&self, name: &MemberName) -> Option<WritePermit> {
        if self.clusters.status() != CacheStatus::Synced {
            return None;
        }
        let mut state = self.shared.state.lock();
        let member = state.members.get(name).filter(|member| member.is_ready() && !member.spec.suspend)?.clone();
        Some(WritePermit { member, _count: state.writers.entry(name.clone()).or_default().clone() })
    }

    /// Whether a write to the member may still be under way.
    pub fn is_writing(&self, name: &MemberName) -> bool {
        self.shared.state.lock().writers.get(name).is_some_and(|count| Arc::strong_count(count) > 1)
    }
}

impl Shared {
    fn take(&self, event: Event<MemberCluster>) {
        match event {
            Event::Changed { name, new, .. } => {
                let (name, mut state) = (MemberName::from(&*name.name), self.state.lock());
                let member = new.map(|cluster| {
                    let known = state.members.get(&name).filter(|known| known.uid == uid_of(&cluster));
                    member_of(&cluster, known.map(|known| known.link.clone()).unwrap_or_default())
                });
                self.put(&mut state, &name, member);
                drop(state);
                self.edits.notify(&name);
            }
            Event::Status(_) => {
                self.changes.deliver(MemberChange::List);
                self.edits.notify_all();
            }
        }
    }

    fn put(&self, state: &mut State, name: &MemberName, member: Option<Member>) {
        if state.members.get(name).map(Arc::as_ref) == member.as_ref() {
            return;
        }
        let relabel = state.members.get(name).zip(member.as_ref()).and_then(|(old, new)| old.relabel(new));
        match member {
            Some(member) => drop(state.members.insert(name.clone(), Arc::new(member))),
            None => drop((state.members.remove(name), state.writers.remove(name))),
        }
        state.snapshot = None;
        self.changes.deliver(relabel.map_or_else(|| MemberChange::Member(name.clone()), MemberChange::Labels));
    }
}

/// The member that a MemberCluster stands for, with what probing it found.
pub fn member_of(cluster: &MemberCluster, link: Link) -> Member {
    let labels = cluster.metadata.labels.clone().unwrap_or_default();
    Member { name: name_of(cluster), uid: uid_of(cluster).into(), labels, spec: cluster.spec.clone(), link }
}

pub fn name_of(cluster: &MemberCluster) -> MemberName {
    cluster.metadata.name.as_deref().unwrap_or_default().into()
}

pub fn uid_of(cluster: &MemberCluster) -> &str {
    cluster.metadata.uid.as_deref().unwrap_or_default()
}
