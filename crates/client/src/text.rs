//! Escapes text: from outside, for one line of a terminal, a log or a status; and JSON, for a YAML parser.

use bytes::Bytes;

/// `text` with its control characters escaped, cut to about `limit` bytes.
pub fn printable(text: &str, limit: usize) -> String {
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

/// The same JSON, without the characters that YAML refuses or takes for line breaks. An apply is parsed as YAML.
pub(crate) fn yaml_safe(json: Bytes) -> Bytes {
    let is_unsafe =
        |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let Some(text) = str::from_utf8(&json).ok().filter(|text| text.contains(is_unsafe)) else { return json };
    let escape = |c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    text.chars().map(escape).collect::<String>().into()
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
