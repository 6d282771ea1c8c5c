//! Keeps one of each text that many cache entries repeat.

use std::{collections::HashSet, sync::Arc};

#[derive(Default)]
pub struct Interner {
    known: HashSet<Arc<str>>,
    /// At this size, those that nothing uses any more are dropped.
    collect_at: usize,
}

impl Interner {
    pub fn intern(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.known.get(text) {
            return known.clone();
        }
        if self.known.len() >= self.collect_at {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.collect_at = self.known.len() * 2 + 64;
        }
        let text = Arc::<str>::from(text);
        self.known.insert(text.clone());
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_shared_while_it_is_used_and_then_forgotten() {
        let mut interner = Interner::default();
        let used = interner.intern("used");
        (0..1000).for_each(|number| drop(interner.intern(&number.to_string())));
        assert!(Arc::ptr_eq(&used, &interner.intern("used")) && interner.known.len() < 100);
    }
}
