//! The host's Propagations, and what they say together.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use muster_api::{Displacement, GroupKind, MemberName, ObjectKey, Presence, Propagation, PropagationSpec};
use muster_client::{Client, resource::ApiResource};
use muster_plan::{input::Picks, kinds::kind_rules, placement::PlacementId};
use muster_runtime::{
    deliverer::Priority,
    informer::{Event, Informer, Name, Origin, Reader, Reading, Source, Store, typed},
};
use parking_lot::{Mutex, MutexGuard};

use super::{
    board::{Board, Reportable, Sweep},
    identity::HostIdentity,
    needs::{Needs, count},
    texts::Texts,
};

pub struct Records {
    informer: Informer<Propagation>,
    pub resource: ApiResource,
    whereabouts: Arc<Mutex<Whereabouts>>,
    needs: Arc<Mutex<Needs>>,
}

/// For each policy: how many of its workloads (`true`) and other objects each member has. Then each member's sum.
#[derive(Default)]
struct Whereabouts(HashMap<PlacementId, BTreeMap<(bool, MemberName), usize>>, BTreeMap<MemberName, usize>);

impl Records {
    pub fn start(host: &Client, identity: &Arc<HostIdentity>, board: &Arc<Board>) -> Self {
        let (resource, whereabouts) = (ApiResource::of::<Propagation>(), Arc::<Mutex<Whereabouts>>::default());
        let needs = Arc::<Mutex<Needs>>::default();
        let reader = reader(identity.clone(), board.clone());
        let (board, counts, uses) = (board.clone(), whereabouts.clone(), needs.clone());
        let handler = move |event| match event {
            Event::Changed { old, new, origin, .. } => {
                take(&board, &counts, &uses, old.as_deref(), new.as_deref(), origin)
            }
            Event::Status(status) => board.host_stands("Propagations", &status, Sweep::All),
        };
        let source = Source::known(resource.clone()).checking_definition();
        Self {
            informer: Informer::start(host.clone(), source, reader, Box::new(handler)),
            resource,
            whereabouts,
            needs,
        }
    }

    pub fn store(&self) -> &Store<Propagation> {
        &self.informer
    }

    pub fn get(&self, key: &ObjectKey) -> Presence<Arc<Propagation>> {
        match self.informer.get(&Name::new("", &key.propagation_name())) {
            Presence::Present(record) if record.spec.resource.key() != *key => {
                Presence::Unknown("its Propagation names another object".into())
            }
            presence => presence,
        }
    }

    pub fn needs(&self) -> MutexGuard<'_, Needs> {
        self.needs.lock()
    }

    /// Whether some record has copies that this policy placed.
    pub fn names_policy(&self, placement: &PlacementId) -> bool {
        self.whereabouts.lock().0.contains_key(placement)
    }

    /// How many copies the member has, by the records.
    pub fn copies_in(&self, member: &MemberName) -> usize {
        self.whereabouts.lock().1.get(member).copied().unwrap_or(0)
    }

    /// Where the policy's objects are.
    pub fn picks(&self, placement: &PlacementId) -> Picks {
        let mut picks = Picks::default();
        for (is_workload, member) in self.whereabouts.lock().0.get(placement).into_iter().flat_map(BTreeMap::keys) {
            (if *is_workload { &mut picks.workloads } else { &mut picks.others }).insert(member.clone());
        }
        picks
    }
}

fn reader(identity: Arc<HostIdentity>, board: Arc<Board>) -> Reader<Propagation> {
    let (read, texts, kinds) = (typed::<Propagation>(), Mutex::<Texts>::default(), Mutex::new(HashSet::new()));
    Arc::new(move |object| {
        let mut reading = read(object);
        if let Reading::Keep(record) = &mut reading {
            identity.saw_record(&record.spec);
            // At a start, the members are then listed while the rest of the records are, and not after them.
            let resource = &record.spec.resource;
            let kind = GroupKind::of(&resource.api_version, &resource.kind);
            if !record.spec.clusters.is_empty() && kinds.lock().insert(kind.clone()) {
                board.sweep(Sweep::Recorded(kind, resource.api_version.as_str().into()));
            }
            // Every record repeats its members' names and identities, which in a large fleet are most of its size.
            let mut texts = texts.lock();
            for entry in &mut record.spec.clusters {
                entry.name = texts.share(&entry.name).into();
                (entry.id, entry.membership) = (texts.share(&entry.id), texts.share(&entry.membership));
            }
            for copy in record.status.iter_mut().flat_map(|status| &mut status.clusters) {
                copy.name = texts.share(&copy.name).into();
            }
        }
        reading
    })
}

fn take(
    board: &Board,
    counts: &Mutex<Whereabouts>,
    needs: &Mutex<Needs>,
    old: Option<&Propagation>,
    new: Option<&Propagation>,
    origin: Origin,
) {
    let Some(key) = new.or(old).map(|record| record.spec.resource.key()) else { return };
    let spec = |record: &Propagation| (record.metadata.uid.clone(), record.metadata.generation);
    if old.map(spec) == new.map(spec) {
        if origin == Origin::Watch {
            board.report(Reportable::Object(key), Duration::from_secs(1));
        }
        return;
    }
    let mut counts = counts.lock();
    let moved = [new.and_then(|new| counts.add(&new.spec, 1)), old.and_then(|old| counts.add(&old.spec, -1))];
    drop(counts);
    let mut needs = needs.lock();
    let needed = [new.map(|new| needs.add(&new.spec, 1)), old.map(|old| needs.add(&old.spec, -1))];
    drop(needs);
    if origin != Origin::List {
        needed.into_iter().flatten().flatten().for_each(|key| board.keys.deliver(key, Priority::New));
        moved.into_iter().flatten().for_each(|placement| board.sweep(Sweep::Picks(placement)));
    }
    if origin == Origin::Watch {
        board.keys.deliver(key, Priority::New);
    }
}

impl Whereabouts {
    /// Returns the record's policy if the set of its members changed.
    fn add(&mut self, record: &PropagationSpec, change: isize) -> Option<PlacementId> {
        let placement = PlacementId::from(record.placement.as_ref()?);
        let is_workload = record.replicas.is_some() || kind_rules(&record.resource.key().kind).pod_spec.is_some();
        let counts = self.0.entry(placement.clone()).or_default();
        let before = counts.len();
        for entry in &record.clusters {
            let is_reminder =
                entry.displaced == Some(Displacement::Drain) && entry.leaving.is_none() && entry.replicas == Some(0);
            let change = if is_reminder || (entry.outcome.is_some() && entry.leaving.is_none()) { 0 } else { change };
            count(counts, (is_workload, entry.name.clone()), change);
            count(&mut self.1, entry.name.clone(), change);
        }
        let after = counts.len();
        if after == 0 {
            self.0.remove(&placement);
        }
        (before != after).then_some(placement)
    }
}
