//! Keeps one of each text that many cache entries repeat.

use std::{collections::HashSet, sync::Arc};

#[derive(Default)]
pub struct Texts {
    known: HashSet<Arc<str>>,
    /// At this size, those that nothing uses any more are dropped.
    sweep_at: usize,
}

impl Texts {
    pub fn share(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.known.get(text) {
            return known.clone();
        }
        if self.known.len() >= self.sweep_at {
            self.known.retain(|known| Arc::strong_count(known) > 1);
            self.sweep_at = self.known.len() * 2 + 64;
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
        let mut texts = Texts::default();
        let used = texts.share("used");
        (0..1000).for_each(|number| drop(texts.share(&number.to_string())));
        assert!(Arc::ptr_eq(&used, &texts.share("used")) && texts.known.len() < 100);
    }
}
