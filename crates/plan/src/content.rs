//! What is applied to a member.

use std::{fmt, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use muster_api::labels;
use serde_json::Value;

use crate::{
    identity::HostId,
    json::{child, digest, put, text},
};

/// A manifest without its replica count, kept as text. `Debug` shows only its digest, since it may be a Secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Content {
    json: Arc<str>,
    pub digest: u64,
    /// Where a replica count goes, as a JSON pointer.
    pub replicas_at: Option<Arc<str>>,
}

impl Content {
    pub fn new(manifest: &Value, replicas_at: Option<Arc<str>>) -> Self {
        let json = manifest.to_string();
        Self { digest: digest(&json), json: json.into(), replicas_at }
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The same, with these fields set.
    pub fn with<'a>(&self, fields: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let mut manifest = self.manifest();
        fields.into_iter().for_each(|(pointer, value)| put(&mut manifest, pointer, value));
        Self::new(&manifest, self.replicas_at.clone())
    }

    /// A member's refusal, without any Secret value that it quotes.
    pub fn redact(&self, message: &str) -> String {
        let manifest = self.manifest();
        if manifest["kind"] != "Secret" {
            return message.to_owned();
        }
        let values = ["data", "stringData"].into_iter().filter_map(|field| manifest[field].as_object()).flatten();
        let mut secrets = Vec::new();
        for encoded in values.map(|(_, value)| text(value)) {
            let plain = String::from_utf8_lossy(&STANDARD.decode(encoded).unwrap_or_default()).into_owned();
            let quoted = plain.lines().map(|line| Value::from(line.trim()).to_string());
            secrets.extend(quoted.map(|line| line[1..line.len() - 1].to_owned()));
            secrets.extend(plain.lines().map(|line| line.trim().to_owned()).chain([encoded.to_owned()]));
        }
        // The message may have been cut short within a value, so a value's start is enough to end it there.
        let starts = secrets.iter().filter(|secret| secret.len() >= 4).map(|s| &s[..s.floor_char_boundary(12)]);
        // A value of the wrong type is quoted after this, in Go's own notation.
        let misshapen = message.find(", got ").map(|at| at + 2);
        match starts.filter_map(|start| message.find(start)).chain(misshapen).min() {
            Some(at) => format!("{}[the rest quotes Secret data]", &message[..at]),
            None => message.to_owned(),
        }
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Content({:016x})", self.digest)
    }
}

/// What muster last applied to a copy, as the copy's annotation records it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub content: u64,
    /// The last replica count that muster chose. An autoscaler may have changed it since.
    pub replicas: Option<u32>,
}

impl Stamp {
    pub fn parse(annotation: &str) -> Option<Self> {
        let (content, replicas) = annotation.split_once('/').unwrap_or((annotation, ""));
        Some(Self { content: u64::from_str_radix(content, 16).ok()?, replicas: replicas.parse().ok() })
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.content)?;
        self.replicas.map_or(Ok(()), |replicas| write!(f, "/{replicas}"))
    }
}

/// One member's copy, as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Desired {
    pub content: Content,
    /// The count to send. `None` leaves it to whoever owns it in the member.
    pub replicas: Option<u32>,
    pub stamp: Stamp,
    pub adopted: bool,
    /// The host to name on it. It is no part of the stamp, so a copy is never written only to gain it.
    pub host: Option<HostId>,
}

impl Desired {
    /// The manifest to apply, with muster's label and annotations.
    pub fn manifest(&self, federation: &str, propagation: &str) -> Value {
        let mut manifest = self.content.manifest();
        if let (Some(pointer), Some(replicas)) = (&self.content.replicas_at, self.replicas) {
            put(&mut manifest, pointer, replicas.into());
        }
        // A stored revision has passed no API server, so its metadata may be of any shape.
        let mut mark = |map, key, value: &str| put(&mut manifest, &child(map, key), value.into());
        mark("/metadata/labels", labels::FEDERATION, federation);
        mark("/metadata/annotations", labels::APPLIED, &self.stamp.to_string());
        mark("/metadata/annotations", labels::PROPAGATION, propagation);
        if let Some(host) = self.host {
            mark("/metadata/annotations", labels::HOST, &host.to_string());
        }
        if self.adopted {
            mark("/metadata/annotations", labels::ADOPTED, "true");
        }
        manifest
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_stamp_on_a_copy_is_a_stored_format() {
        let manifest: Value = serde_json::from_str(r#"{"kind": "ConfigMap", "data": {"b": "2", "a": "1"}}"#).unwrap();
        let stamp = Stamp { content: Content::new(&manifest, None).digest, replicas: Some(3) };
        assert_eq!(stamp.to_string(), "439644224208045d/3");
        assert_eq!(Stamp::parse(&stamp.to_string()), Some(stamp));
    }

    #[test]
    fn a_refusal_never_repeats_a_secret() {
        let encoded = STANDARD.encode("correct horse battery staple");
        let secret = Content::new(&json!({"kind": "Secret", "data": {"password": encoded}}), None);
        for quoted in ["correct horse battery staple", "correct horse bat…", &encoded] {
            assert_eq!(secret.redact(&format!("denied: {quoted}")), "denied: [the rest quotes Secret data]");
        }
        assert_eq!(secret.redact("expected string, got &{4711}"), "expected string, [the rest quotes Secret data]");
        let json =
            Content::new(&json!({"kind": "Secret", "data": {"auth": STANDARD.encode(r#"{"auths":"key"}"#)}}), None);
        assert_eq!(json.redact(r#"denied: {\"auths\":\"key\"}"#), "denied: [the rest quotes Secret data]");
        assert_eq!(secret.redact("data: field is immutable"), "data: field is immutable");
        assert!(!format!("{secret:?}").contains(&encoded));
    }
}
