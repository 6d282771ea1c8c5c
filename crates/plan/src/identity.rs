//! Which host a copy belongs to, where several have the same federation label.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc, time::Duration};

use muster_api::{PropagationSpec, Time, labels};
use serde_json::Value;

use crate::marks::mark;

/// How long what came from a backup waits for the objects that it names.
pub const RESTORE_WAIT: Duration = Duration::from_secs(24 * 3600);

/// The UID of a host's kube-system namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId([u8; 16]);

impl HostId {
    /// Stands for whichever host wrote a copy that names none, as every copy of format 1 does.
    pub const UNMARKED: Self = Self([0; 16]);

    /// The host that a copy names.
    pub fn of(copy: &Value) -> Self {
        mark(copy, labels::HOST).and_then(|id| id.parse().ok()).unwrap_or(Self::UNMARKED)
    }

    /// Why this host's copy is left alone, and what to do about it.
    pub fn conflict(self) -> String {
        let owner = match self {
            Self::UNMARKED => "a host that did not mark its copies".to_owned(),
            _ => format!("the host whose kube-system has the UID {self}"),
        };
        format!("it is a copy of {owner}; if this host has replaced that one, run `muster reclaim {self}`")
    }
}

impl FromStr for HostId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_uid = text.len() == 36 && text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        match is_uid.then(|| u128::from_str_radix(&text.replace('-', ""), 16)) {
            Some(Ok(number)) => Ok(Self(number.to_be_bytes())),
            _ if text == "unmarked" => Ok(Self::UNMARKED),
            _ => Err("a host's id is the UID of its kube-system namespace, or the word unmarked"),
        }
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::UNMARKED {
            return f.write_str("unmarked");
        }
        let hex = format!("{:032x}", u128::from_be_bytes(self.0));
        write!(f, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

/// Whose copies a host takes for its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// What it marks its copies with. `None` under a chosen federation name, which is then the whole identity.
    pub own: Option<HostId>,
    /// The hosts that it was restored from, or has reclaimed.
    pub predecessors: BTreeSet<HostId>,
    /// When the last id from a backup arrived.
    pub restored_at: Option<Time>,
    /// It has Propagations from before copies named their host.
    pub upgraded: bool,
    /// Why there may be more predecessors.
    pub unsynced_reason: Option<Arc<str>>,
}

/// What a copy says of where it came from.
#[derive(Clone, Copy)]
pub struct Provenance {
    pub host: HostId,
    /// It was written under this host's Propagation of that name.
    pub under_propagation: bool,
    /// It names no Propagation at all: someone in the member has removed its annotations.
    pub stripped: bool,
}

impl Identity {
    pub fn answers_for(&self, host: HostId) -> bool {
        self.own.is_none_or(|own| own == host) || self.predecessors.contains(&host)
    }

    /// Whether a copy with this federation's label is this host's. One that names no host is known by its Propagation.
    /// Without `member`, the Propagation's entry for any member counts.
    pub fn owns(&self, copy: Provenance, propagation: Option<&PropagationSpec>, member: Option<&str>) -> bool {
        let vouches = |propagation: &PropagationSpec| {
            let mut entries =
                propagation.clusters.iter().filter(|entry| member.is_none_or(|member| *entry.name == *member));
            copy.under_propagation
                || entries.any(|entry| copy.stripped || (entry.restored && propagation.host.is_empty()))
        };
        self.answers_for(copy.host) || (copy.host == HostId::UNMARKED && propagation.is_some_and(vouches))
    }

    /// Whether a namespace that `host` created for its copies counts as created by this one.
    pub fn created(&self, host: HostId) -> bool {
        self.answers_for(host) || (host == HostId::UNMARKED && self.upgraded)
    }

    /// The value of [`labels::CREATED_FOR`] and [`labels::LEFT_BY`].
    pub fn created_for(&self, federation: &str) -> String {
        self.own.map_or_else(|| federation.to_owned(), |own| own.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_a_uid_or_the_word_unmarked() {
        for text in ["0b9d6c1e-52f3-4a07-9e11-00c4d2a7f6b8", "unmarked"] {
            assert_eq!(text.parse::<HostId>().unwrap().to_string(), text);
        }
        for text in
            ["", "default", "0b9d6c1e", "0b9d6c1e-52f3-4a07-9e11-00c4d2a7f6bz", "0b9d6c1e52f3-4a07-9e11-00c4-d2a7f6b8"]
        {
            assert!(text.parse::<HostId>().is_err(), "{text}");
        }
    }
}
