//! The federated informer: one [`Informer`] for each ready member.

use std::{collections::HashMap, sync::Arc};

use muster_api::{MemberName, Presence};
use muster_client::Client;
use parking_lot::RwLock;

use super::{CacheStatus, Event, Informer, Name, Names, Reader, Source, Store};
use crate::clients::{Follower, MemberClients};

type MemberHandler<T> = Arc<dyn Fn(&MemberName, Event<T>) + Send + Sync>;

/// One kind, watched in every ready member. Each member's cache syncs, fails and recovers alone.
pub struct Federated<T> {
    source: Source,
    reader: Reader<T>,
    handler: MemberHandler<T>,
    names: Names,
    members: RwLock<HashMap<MemberName, Informer<T>>>,
}

impl<T: Send + Sync + 'static> Federated<T> {
    /// The watches last until the result is dropped. A member that leaves is reported as [`CacheStatus::Listing`].
    pub fn start(
        clients: &MemberClients,
        source: Source,
        reader: Reader<T>,
        handler: impl Fn(&MemberName, Event<T>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let federated = Arc::new(Self {
            source,
            reader,
            handler: Arc::new(handler),
            names: Names::default(),
            members: RwLock::default(),
        });
        clients.subscribe(federated.clone());
        federated
    }

    /// The member's cache, if the member is ready.
    pub fn member(&self, member: &MemberName) -> Option<Arc<Store<T>>> {
        self.members.read().get(member).map(Informer::store)
    }

    pub fn members(&self) -> Vec<(MemberName, Arc<Store<T>>)> {
        self.members.read().iter().map(|(member, informer)| (member.clone(), informer.store())).collect()
    }

    pub fn get(&self, member: &MemberName, name: &Name) -> Presence<Arc<T>> {
        self.member(member).map_or_else(|| Presence::Unknown("the member is not ready".into()), |store| store.get(name))
    }
}

impl<T: Send + Sync + 'static> Follower for Federated<T> {
    fn follow(self: Arc<Self>, member: &MemberName, client: Option<&Client>) {
        let Some(client) = client else {
            self.members.write().remove(member);
            return (self.handler)(member, Event::Status(CacheStatus::Listing));
        };
        let (handler, name) = (self.handler.clone(), member.clone());
        let handler = Box::new(move |event| handler(&name, event));
        // The lock is taken first, so that whoever hears of the first event also finds the cache.
        let mut members = self.members.write();
        let (names, source, reader) = (Some(self.names.clone()), self.source.clone(), self.reader.clone());
        members.insert(member.clone(), Informer::among(names, client.clone(), source, reader, handler));
    }
}
