//! Hands each event to whoever has subscribed, at once and on the publisher's thread.

use std::sync::{Arc, Weak};

use parking_lot::RwLock;

/// It only puts keys in its own queue. It must not wait.
pub trait Subscriber<E>: Send + Sync {
    fn notify(&self, event: &E);
}

pub struct Subscribers<E>(RwLock<Vec<Weak<dyn Subscriber<E>>>>);

impl<E> Default for Subscribers<E> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<E> Subscribers<E> {
    /// The subscription lasts as long as the subscriber does.
    pub fn subscribe(&self, subscriber: Arc<dyn Subscriber<E>>) {
        let mut all = self.0.write();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&subscriber));
    }

    pub fn publish(&self, event: E) {
        // A subscriber may wait for a lock whose holder is publishing too, so this never queues behind `subscribe`.
        self.0.read_recursive().iter().filter_map(Weak::upgrade).for_each(|subscriber| subscriber.notify(&event));
    }
}
