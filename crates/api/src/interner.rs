//! Keeps one of each value that many cache entries repeat.

use std::{collections::HashSet, hash::Hash, sync::Arc};

pub struct Interner<T: ?Sized> {
    known: HashSet<Arc<T>>,
    /// At this size, those that nothing uses any more are dropped.
    collect_at: usize,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self { known: HashSet::new(), collect_at: 0 }
    }
}

impl<T: ?Sized + Eq + Hash> Interner<T> {
    pub fn intern(&mut self, value: impl std::borrow::Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(known) = self.known.get(value.borrow()) {
            return known.clone();
        }
        if self.known.len() >= self.collect_at {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.collect_at = self.known.len() * 2 + 64;
        }
        let value = value.into();
        self.known.insert(value.clone());
        value
    }

    /// Replaces `value` with an equal one that is already held, if there is one.
    pub fn share(&mut self, value: &mut Arc<T>) {
        *value = self.intern(value.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_shared_while_it_is_used_and_then_forgotten() {
        let mut interner = Interner::<str>::default();
        let used = interner.intern("used");
        (0..1000).for_each(|number| drop(interner.intern(number.to_string())));
        assert!(Arc::ptr_eq(&used, &interner.intern("used")) && interner.known.len() < 100);
    }
}
