//! `muster import`: what Karmada or KubeFed stores, as muster's manifests. It does no I/O.
//!
//! ```text
//! objects ─► Source ─► karmada | kubefed ─► Translation
//! ```

mod difference;
mod karmada;
mod kubefed;
mod member;
mod sets;
mod source;
#[cfg(test)]
mod tests;
mod translation;

use std::collections::BTreeSet;

use muster_api::GroupKind;
use muster_plan::handover::PREDECESSORS;
use serde_json::Value;

use self::source::Source;
pub use self::{
    difference::differences,
    source::Refusal,
    translation::{Finding, Printed, Translation},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Karmada,
    KubeFed,
}

impl System {
    pub fn name(self) -> &'static str {
        match self {
            Self::Karmada => "karmada",
            Self::KubeFed => "kubefed",
        }
    }

    /// The label that its copies have, with the value `true`.
    pub fn label(self) -> &'static str {
        PREDECESSORS[self as usize]
    }

    /// Whether its control plane's objects of this kind are to be read first.
    pub fn begins_with(self, kind: &GroupKind) -> bool {
        match self {
            Self::Karmada => karmada::begins_with(kind),
            Self::KubeFed => kubefed::begins_with(kind),
        }
    }

    /// The further kinds that those objects call for.
    pub fn further_kinds(self, objects: &[Value]) -> BTreeSet<GroupKind> {
        let mut kinds = match self {
            Self::Karmada => karmada::further_kinds(objects),
            Self::KubeFed => kubefed::further_kinds(objects),
        };
        kinds.extend([GroupKind::new("", "Secret"), source::definitions()]);
        kinds
    }

    /// With a `namespace`, the result has only what concerns that one.
    pub fn translate(self, objects: Vec<Value>, namespace: Option<&str>) -> Result<Translation, Refusal> {
        let (source, mut out) =
            (Source::new(objects, namespace.unwrap_or("default"))?, Translation::new(self.name(), namespace));
        match self {
            Self::Karmada => karmada::translate(&source, &mut out)?,
            Self::KubeFed => kubefed::translate(&source, &mut out)?,
        }
        let is_known = source.all().any(|(key, _)| key.home() == namespace);
        if let Some(namespace) = namespace.filter(|_| !is_known) {
            return Err(Refusal::Namespace(namespace.into()));
        }
        out.add_definitions(&source);
        Ok(out)
    }
}
