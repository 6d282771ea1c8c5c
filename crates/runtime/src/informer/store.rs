//! The cache of an informer, and the events that it sends when an entry changes.

use std::{collections::BTreeMap, sync::Arc};

use muster_api::{Interner, Presence};
use muster_client::{
    budget::{Budget, Charge},
    resource::ApiResource,
};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use super::sink::{CacheStatus, Head, Name, Sink};

/// Turns an object into the compact entry that the cache keeps.
pub type Reader<T> = Arc<dyn Fn(Value) -> Reading<T> + Send + Sync>;

/// Told of each change, in order. It may read the cache, but must not wait or write to it.
pub type Handler<T> = Box<dyn Fn(Event<T>) + Send + Sync>;

/// What an entry takes apart from its name and its content.
const SLOT_BYTES: usize = 256;

/// What a reader makes of an object.
pub enum Reading<T> {
    /// It counts against the cluster's budget for the size of the object.
    Keep(T),
    /// A summary, which counts for this many bytes.
    Summary(T, usize),
    /// Not of interest: the cache answers *absent*.
    Skip,
    /// The cache answers *unknown* for this object alone.
    Unreadable(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    List,
    Watch,
    /// The reply to our own write.
    Write,
}

pub enum Event<T> {
    /// `None` stands for an absent or unreadable object.
    Changed {
        name: Name,
        old: Option<Arc<T>>,
        new: Option<Arc<T>>,
        origin: Origin,
    },
    Status(CacheStatus),
}

/// What was read of an object, and the bytes that it holds.
type Weighed<T> = (Presence<Arc<T>>, usize);

/// The names of one kind's objects, for the caches of clusters that mostly hold the same ones.
pub(super) type Names = Arc<Mutex<Interner<Name>>>;

/// One is in memory for every copy, so it is kept small.
struct Slot<T> {
    version: u64,
    /// `Err` says why it is unreadable.
    value: Result<Option<Arc<T>>, Arc<String>>,
    /// For an entry that came from our own write: how many lists had begun by then.
    written: Option<u16>,
    /// What it counts for in the cluster's budget.
    bytes: u32,
}

impl<T> Slot<T> {
    fn new(name: &Name, version: u64, (value, bytes): Weighed<T>) -> Self {
        let bytes = (SLOT_BYTES + name.namespace.len() + name.name.len() + bytes).try_into().unwrap_or(u32::MAX);
        let value = match value {
            Presence::Unknown(reason) => Err(Arc::new(reason.to_string())),
            known => Ok(known.present()),
        };
        Self { version, value, written: None, bytes }
    }

    fn entry(&self) -> Option<Arc<T>> {
        self.value.clone().ok().flatten()
    }

    fn presence(&self) -> Presence<Arc<T>> {
        match &self.value {
            Ok(entry) => entry.clone().map_or(Presence::Absent, Presence::Present),
            Err(reason) => Presence::Unknown(reason.as_str().into()),
        }
    }

    fn is_absent(&self) -> bool {
        matches!(self.value, Ok(None))
    }
}

struct State<T> {
    slots: BTreeMap<Arc<Name>, Slot<T>>,
    /// For all the slots.
    charge: Charge,
    status: CacheStatus,
    /// Nothing that the cluster says is taken in any more.
    closed: bool,
    /// The newest resource version that the list or the watch has delivered.
    progress: u64,
    lists: u16,
    resource: Option<Arc<ApiResource>>,
    definition: Option<Arc<str>>,
}

/// A list in progress. Nothing of it is visible until it is whole.
pub struct Listing<T> {
    slots: Vec<(Arc<Name>, Slot<T>)>,
    charge: Charge,
}

/// Versions order the events of one kind. An aggregated API may use other text, which counts as 0 and is not ordered.
fn number(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}

/// The cache. A write's reply is put in at once, so that a plan never acts on a state older than its own last write.
pub struct Store<T> {
    state: RwLock<State<T>>,
    reader: Reader<T>,
    budget: Budget,
    names: Option<Names>,
    /// Held over each change and its event, which keeps events in order.
    handler: Mutex<Handler<T>>,
}

impl<T> Store<T> {
    pub(super) fn new(reader: Reader<T>, handler: Handler<T>, budget: Budget, names: Option<Names>) -> Self {
        let state = State {
            slots: BTreeMap::new(),
            charge: budget.charge(0),
            status: CacheStatus::Listing,
            closed: false,
            progress: 0,
            lists: 0,
            resource: None,
            definition: None,
        };
        Self { state: RwLock::new(state), reader, budget, names, handler: Mutex::new(handler) }
    }

    pub fn get(&self, name: &Name) -> Presence<Arc<T>> {
        let state = self.state.read();
        match state.status.unsynced_reason() {
            Some(reason) => Presence::Unknown(reason),
            None => state.slots.get(name).map_or(Presence::Absent, Slot::presence),
        }
    }

    pub fn status(&self) -> CacheStatus {
        self.state.read().status.clone()
    }

    /// The kind as the cluster last served it.
    pub fn resource(&self) -> Option<Arc<ApiResource>> {
        self.state.read().resource.clone()
    }

    /// The UID of the kind's CRD at the last list, if the source checks it and there is one.
    pub fn definition(&self) -> Option<Arc<str>> {
        self.state.read().definition.clone()
    }

    /// The last known entries, even if the cache is not synced.
    pub fn entries(&self) -> Vec<(Name, Arc<T>)> {
        self.state.read().slots.iter().filter_map(|(name, slot)| Some((Name::clone(name), slot.entry()?))).collect()
    }

    /// The last known entries of one namespace, even if the cache is not synced.
    pub fn entries_in(&self, namespace: &str) -> Vec<(Name, Arc<T>)> {
        let state = self.state.read();
        let within =
            state.slots.range::<Name, _>(Name::new(namespace, "")..).take_while(|(n, _)| &*n.namespace == namespace);
        within.filter_map(|(name, slot)| Some((Name::clone(name), slot.entry()?))).collect()
    }

    /// Takes in the object that one of our writes answered with, unless the watch is already past it.
    pub fn wrote(&self, reply: &[u8]) {
        let Some(head) = Head::read(reply) else { return };
        // `put` takes the lock even if the watch is past this version, since the watch may still be storing it.
        self.put(head, Some(reply), Origin::Write);
    }

    /// Notes that we deleted the object, which was at this version.
    pub fn deleted(&self, name: &Name, resource_version: &str) {
        let handler = self.handler.lock();
        let mut state = self.state.write();
        let lists = state.lists;
        let Some(slot) = state.slots.get_mut(name).filter(|slot| slot.version <= number(resource_version)) else {
            return;
        };
        let old = slot.entry();
        (slot.value, slot.written) = (Ok(None), Some(lists));
        drop(state);
        handler(Event::Changed { name: name.clone(), old, new: None, origin: Origin::Write });
    }

    /// Every entry, the unreadable ones too, whatever the status.
    pub fn contents(&self) -> BTreeMap<Name, Presence<Arc<T>>> {
        self.state.read().slots.iter().map(|(name, slot)| (Name::clone(name), slot.presence())).collect()
    }

    /// Without `json`, the object is gone.
    fn put(&self, head: Head, json: Option<&[u8]>, origin: Origin) {
        let (name, version) = (head.name, number(&head.resource_version));
        let handler = self.handler.lock();
        let (known, was_absent, lists) = {
            let mut state = self.state.write();
            match origin {
                _ if state.closed => return,
                Origin::Write if version <= state.progress => return,
                Origin::Write => {}
                Origin::List | Origin::Watch => state.progress = state.progress.max(version),
            }
            let slot = state.slots.get(&name);
            (slot.map(|s| s.version), slot.is_none_or(Slot::is_absent), state.lists)
        };
        // An entry that our own delete left absent stays until the watch reports the same version, which removes it.
        if version != 0 && known.is_some_and(|known| known > version || (known == version && !was_absent)) {
            return;
        }
        let (value, bytes) = json.map_or((Presence::Absent, 0), |json| self.read(json));
        let (is_absent, new) = (matches!(value, Presence::Absent), value.clone().present());
        let written = (origin == Origin::Write).then_some(lists);
        let slot = (!is_absent || origin != Origin::Watch)
            .then(|| Slot { written, ..Slot::new(&name, version, (value, bytes)) });
        let old = self.replace(&name, slot);
        if !(was_absent && is_absent) {
            handler(Event::Changed { name, old: old.and_then(|slot| slot.entry()), new, origin });
        }
    }

    fn replace(&self, name: &Name, slot: Option<Slot<T>>) -> Option<Slot<T>> {
        let (mut state, added) = (self.state.write(), slot.as_ref().map_or(0, |it| it.bytes as usize));
        let old = match (state.slots.get_mut(name), slot) {
            (Some(old), Some(slot)) => Some(std::mem::replace(old, slot)),
            (None, Some(slot)) => state.slots.insert(self.key(name.clone()), slot),
            (_, None) => state.slots.remove(name),
        };
        state.charge.exchange(old.as_ref().map_or(0, |it| it.bytes as usize), added);
        old
    }

    fn key(&self, name: Name) -> Arc<Name> {
        match &self.names {
            Some(names) => names.lock().intern(name),
            None => name.into(),
        }
    }

    fn read(&self, json: &[u8]) -> Weighed<T> {
        if let Err(error) = self.budget.check_parsing(json, usize::MAX) {
            return (Presence::Unknown(error.to_string().into()), 0);
        }
        let Ok(mut object) = serde_json::from_slice::<Value>(json) else {
            return (Presence::Unknown("it is nested more than 128 levels deep, or is not JSON".into()), 0);
        };
        // The items of a list of a built-in kind leave these out.
        if let (Some(fields), Some(resource)) = (object.as_object_mut(), self.resource()) {
            fields.entry("apiVersion").or_insert_with(|| resource.api_version().into());
            fields.entry("kind").or_insert_with(|| resource.kind.clone().into());
        }
        match (self.reader)(object) {
            Reading::Keep(entry) => (Presence::Present(Arc::new(entry)), json.len()),
            Reading::Summary(entry, bytes) => (Presence::Present(Arc::new(entry)), bytes),
            Reading::Skip => (Presence::Absent, 0),
            Reading::Unreadable(reason) => (Presence::Unknown(reason), 0),
        }
    }

    pub(super) fn close(&self) {
        let mut state = self.state.write();
        (state.closed, state.status) = (true, CacheStatus::Listing);
    }
}

impl<T: Send + Sync> Sink for Store<T> {
    type Listing = Listing<T>;

    fn status(&self) -> CacheStatus {
        Store::status(self)
    }

    /// Tells the handler, if the status has changed.
    async fn set_status(&self, status: CacheStatus) {
        let handler = self.handler.lock();
        {
            let mut state = self.state.write();
            if state.closed || state.status == status {
                return;
            }
            state.status = status.clone();
        }
        handler(Event::Status(status));
    }

    async fn begin_list(&self, resource: Arc<ApiResource>) -> Listing<T> {
        let mut state = self.state.write();
        state.lists = state.lists.wrapping_add(1);
        state.resource = Some(resource);
        Listing { slots: Vec::new(), charge: self.budget.charge(0) }
    }

    async fn list_item(&self, listing: &mut Listing<T>, head: Head, json: &[u8]) {
        let read = self.read(json);
        if !matches!(read.0, Presence::Absent) {
            let slot = Slot::new(&head.name, number(&head.resource_version), read);
            listing.charge.exchange(0, slot.bytes as usize);
            listing.slots.push((self.key(head.name), slot));
        }
    }

    /// Makes a whole list the cache's content. Only what we wrote while it was being read can be newer than it.
    async fn finish_list(&self, listing: Listing<T>, resource_version: &str, definition: Option<Arc<str>>) {
        let handler = self.handler.lock();
        let mut state = self.state.write();
        if state.closed {
            return;
        }
        let (mut fresh, version) = (BTreeMap::from_iter(listing.slots), number(resource_version));
        let mut stale = std::mem::take(&mut state.slots);
        let lists = state.lists;
        let newer: Vec<_> =
            stale.extract_if(.., |_, slot| slot.written == Some(lists) && slot.version > version).collect();
        newer.iter().for_each(|(name, _)| drop(fresh.remove(name)));
        let mut changes = Vec::new();
        for (name, slot) in &fresh {
            let old = stale.remove(name);
            let same = |old: &Slot<T>| old.version == slot.version && old.version != 0 && old.entry().is_some();
            if !old.as_ref().is_some_and(same) {
                changes.push((name.clone(), old.and_then(|old| old.entry()), slot.entry()));
            }
        }
        changes.extend(stale.into_iter().filter_map(|(name, old)| Some((name, Some(old.entry()?), None))));
        fresh.extend(newer);
        drop(listing.charge);
        state.charge.resize(fresh.values().map(|slot| slot.bytes as usize).sum()).ok();
        (state.slots, state.progress, state.definition) = (fresh, version, definition);
        drop(state);
        for (name, old, new) in changes {
            handler(Event::Changed { name: Name::clone(&name), old, new, origin: Origin::List });
        }
    }

    async fn observed(&self, head: Head, json: &[u8]) {
        self.put(head, Some(json), Origin::Watch);
    }

    async fn vanished(&self, head: Head) {
        self.put(head, None, Origin::Watch);
    }

    fn definition(&self) -> Option<Arc<str>> {
        Store::definition(self)
    }

    fn holds(&self, name: &Name) -> bool {
        self.state.read().slots.get(name).is_some_and(|slot| !slot.is_absent())
    }
}

#[cfg(test)]
mod tests;
