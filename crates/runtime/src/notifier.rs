//! Tells tasks that an object has changed. With a task for each member, waking all for every change would be quadratic.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tokio::sync::watch::{Receiver, Sender};

/// Names share channels, so that nothing has to be forgotten when an object goes.
const CHANNELS: usize = 256;

pub struct Notifier {
    any: Sender<()>,
    by_name: [Sender<()>; CHANNELS],
}

impl Default for Notifier {
    fn default() -> Self {
        Self { any: Sender::new(()), by_name: std::array::from_fn(|_| Sender::new(())) }
    }
}

impl Notifier {
    /// Fires for every object.
    pub fn subscribe(&self) -> Receiver<()> {
        self.any.subscribe()
    }

    /// Fires for the object of this name, and for a few others.
    pub fn subscribe_to(&self, name: &str) -> Receiver<()> {
        self.channel(name).subscribe()
    }

    pub fn notify(&self, name: &str) {
        self.channel(name).send_replace(());
        self.any.send_replace(());
    }

    pub fn notify_all(&self) {
        self.by_name.iter().chain([&self.any]).for_each(|channel| channel.send_replace(()));
    }

    fn channel(&self, name: &str) -> &Sender<()> {
        &self.by_name[BuildHasherDefault::<DefaultHasher>::new().hash_one(name) as usize % CHANNELS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_wakes_its_own_subscriber_and_few_of_the_fleet() {
        let notifier = Notifier::default();
        let fleet = Vec::from_iter((0..5000).map(|number| notifier.subscribe_to(&format!("member-{number}"))));
        let (any, has_changed) = (notifier.subscribe(), |it: &Receiver<()>| it.has_changed().unwrap());
        notifier.notify("member-7");
        assert!(has_changed(&fleet[7]) && has_changed(&any));
        assert!(fleet.iter().filter(|it| has_changed(it)).count() < 50);
        notifier.notify_all();
        assert!(fleet.iter().all(has_changed));
    }
}
