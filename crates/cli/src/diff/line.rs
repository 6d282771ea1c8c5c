//! Lines of text that may be printed in colour.

use crate::output::safe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Added,
    Changed,
    Removed,
}

/// Its text has no control characters, so its colour is the only thing that a terminal acts on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    tone: Tone,
    text: String,
}

impl Line {
    pub fn new(tone: Tone, text: &str) -> Self {
        Self { tone, text: safe(text) }
    }

    pub fn render(&self, coloured: bool) -> String {
        let code = match self.tone {
            Tone::Heading if coloured => 1,
            Tone::Removed if coloured => 31,
            Tone::Added if coloured => 32,
            Tone::Changed if coloured => 33,
            _ => return format!("{}\n", self.text),
        };
        format!("\x1b[{code}m{}\x1b[0m\n", self.text)
    }
}
