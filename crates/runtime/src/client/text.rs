//! Makes text from outside fit for one line of a terminal, a log or a status.

/// `text` with its control characters escaped, cut to about `limit` bytes.
pub(crate) fn printable(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for c in text.trim().chars() {
        if line.len() >= limit {
            line.push('…');
            break;
        }
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_text {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_long_text_is_cut() {
        assert_eq!(printable("a\x1b[2J\nb \"c\"\n", 100), "a\\u{1b}[2J\\nb \"c\"");
        assert_eq!(printable("ééééé", 4), "éé…");
    }
}
