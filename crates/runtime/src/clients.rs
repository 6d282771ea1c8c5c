//! The members that can be talked to right now.

use std::sync::{Arc, Weak};

use dashmap::DashMap;
use muster_api::MemberName;
use muster_client::Client;
use parking_lot::Mutex;

/// Told when a member gets a client, gets a new one, or (with `None`) loses it.
pub trait Follower: Send + Sync {
    fn follow(self: Arc<Self>, member: &MemberName, client: Option<&Client>);
}

/// One client for each ready member. Federated informers and lanes follow it.
#[derive(Default)]
pub struct MemberClients {
    clients: DashMap<MemberName, Client>,
    /// Held over each change, so that every follower sees the same order.
    followers: Mutex<Vec<Weak<dyn Follower>>>,
}

impl MemberClients {
    /// Adds the member, or replaces its client, which restarts its watches.
    pub fn connect(&self, member: &MemberName, client: Client) {
        let mut followers = self.followers.lock();
        self.clients.insert(member.clone(), client.clone());
        followers.retain(|weak| weak.upgrade().map(|follower| follower.follow(member, Some(&client))).is_some());
    }

    /// Ends the member's watches. All that was known about it becomes unknown.
    pub fn disconnect(&self, member: &MemberName) {
        let mut followers = self.followers.lock();
        if self.clients.remove(member).is_some() {
            followers.retain(|weak| weak.upgrade().map(|follower| follower.follow(member, None)).is_some());
        }
    }

    pub fn client(&self, member: &MemberName) -> Option<Client> {
        self.clients.get(member).as_deref().cloned()
    }

    /// Tells `follower` of the present members now, and of every change for as long as it lives.
    pub fn subscribe(&self, follower: Arc<dyn Follower>) {
        let mut followers = self.followers.lock();
        followers.retain(|weak| weak.strong_count() > 0);
        followers.push(Arc::downgrade(&follower));
        // A copy, so that no lock of the map is held while the follower runs.
        for (member, client) in self.clients.clone() {
            follower.clone().follow(&member, Some(&client));
        }
    }
}
