//! The lines in which two objects differ, as YAML.

mod line;

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

pub use self::line::{Line, Tone};
use crate::output::Format;

const CONTEXT: usize = 3;
/// After this, a longer diff than the shortest is good enough.
const EFFORT: Duration = Duration::from_secs(2);

/// Empty if they are the same.
pub fn diff(before: Option<&Value>, after: Option<&Value>) -> Result<Vec<Line>> {
    let yaml = |object| Format::Yaml.render(object).map(|text| text + "\n");
    let (before, after) =
        (before.map(yaml).transpose()?.unwrap_or_default(), after.map(yaml).transpose()?.unwrap_or_default());
    let diff = TextDiff::configure().timeout(EFFORT).diff_lines(&before, &after);
    let mut lines = Vec::new();
    for (index, hunk) in diff.grouped_ops(CONTEXT).iter().enumerate() {
        lines.extend((index > 0).then(|| Line::new(Tone::Plain, "      …")));
        lines.extend(hunk.iter().flat_map(|op| diff.iter_changes(op)).map(|change| {
            let (tone, sign) = match change.tag() {
                ChangeTag::Equal => (Tone::Plain, ' '),
                ChangeTag::Delete => (Tone::Removed, '-'),
                ChangeTag::Insert => (Tone::Added, '+'),
            };
            Line::new(tone, &format!("    {sign} {}", change.value().trim_end_matches('\n')))
        }));
    }
    Ok(lines)
}
