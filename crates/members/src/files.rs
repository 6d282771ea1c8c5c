//! The credentials in the `--members` files.

use std::collections::BTreeMap;

use muster_api::MemberName;
use muster_client::kubeconfig::MemberFiles;

use crate::{
    credentials::{Lookup, MemberCredentials},
    readiness::Reason,
};

/// One reading of the files.
#[derive(Default, PartialEq)]
pub struct Contexts {
    pub members: BTreeMap<MemberName, Result<MemberCredentials, String>>,
    pub problems: Vec<String>,
    /// The first file that could not be read at all, which may be where a missing context was.
    broken: Option<String>,
}

impl From<MemberFiles> for Contexts {
    fn from(files: MemberFiles) -> Self {
        let members = files.members.into_iter().map(|member| {
            let credentials = member.credentials.map(MemberCredentials::from).map_err(|error| error.to_string());
            (member.name.as_str().into(), credentials)
        });
        Self {
            members: members.collect(),
            problems: files.problems.iter().map(ToString::to_string).collect(),
            broken: files.problems.iter().find(|problem| problem.context.is_none()).map(ToString::to_string),
        }
    }
}

impl Contexts {
    pub fn lookup(&self, name: &MemberName) -> Lookup {
        let missing = "it has no spec.secretRef, and no context in --members has its name";
        match (self.members.get(name), &self.broken) {
            (Some(Ok(access)), _) => Lookup::Found(access.clone()),
            (Some(Err(fault)), _) => Lookup::Lacking(Reason::InvalidCredentials.because(fault)),
            (None, Some(broken)) => Lookup::Lacking(Reason::NoCredentials.because(format!("{missing}; {broken}"))),
            (None, None) => Lookup::Lacking(Reason::NoCredentials.because(missing)),
        }
    }

    pub fn loses_any_of(&self, before: &Self) -> bool {
        before.members.iter().any(|(name, had)| had.is_ok() && !matches!(self.members.get(name), Some(Ok(_))))
    }
}
