//! `${cluster.name}` and `${cluster.labels.KEY}`. Any other `${…}`, such as a shell's, is plain text.

use muster_api::Labels;
use serde_json::Value;

const OPENING: &str = "{cluster.";
const UNKNOWN: &str = "a variable is neither ${cluster.name} nor ${cluster.labels.KEY}; write $${ to keep it as text";

#[derive(Clone, Copy)]
pub enum Variables<'a> {
    Of {
        member: &'a str,
        labels: &'a Labels,
    },
    /// Gives every variable some value, so that only a misspelt one fails.
    Any,
}

impl<'a> Variables<'a> {
    /// Replaces the variables in every string of `value`, and in none of its keys.
    pub fn fill(self, value: &Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(text) => self.fill_text(text)?.into(),
            Value::Array(items) => Value::Array(items.iter().map(|item| self.fill(item)).collect::<Result<_, _>>()?),
            Value::Object(fields) => {
                let fields = fields.iter().map(|(name, value)| Ok((name.clone(), self.fill(value)?)));
                Value::Object(fields.collect::<Result<_, String>>()?)
            }
            other => other.clone(),
        })
    }

    /// Before `{cluster.`, each `$$` is one `$` of text.
    pub fn fill_text(self, mut rest: &str) -> Result<String, String> {
        let mut filled = String::with_capacity(rest.len());
        while let Some((before, after)) = rest.split_once(OPENING) {
            let dollars = before.len() - before.trim_end_matches('$').len();
            filled.push_str(&before[..before.len() - dollars.div_ceil(2)]);
            rest = if dollars % 2 == 0 {
                filled.push_str(OPENING);
                after
            } else {
                let (name, after) = after.split_once('}').ok_or(UNKNOWN)?;
                filled.push_str(self.value(name)?);
                after
            };
        }
        Ok(filled + rest)
    }

    fn value(self, name: &str) -> Result<&'a str, String> {
        let is_key = |key: &&str| {
            (1..=317).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        match (self, name.strip_prefix("labels.").filter(is_key)) {
            (_, None) if name != "name" => Err(UNKNOWN.into()),
            (Self::Any, _) => Ok("any"),
            (Self::Of { member, .. }, None) => Ok(member),
            (Self::Of { member, labels }, Some(key)) => labels.get(key).map(String::as_str).ok_or_else(|| {
                format!("${{cluster.labels.{key}}} is not set: label {member}, or leave it out of the rule's clusters")
            }),
        }
    }
}
