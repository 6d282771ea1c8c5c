//! What `get` found, wherever it looked.

use anyhow::{Result, bail};
use muster_inventory::{Found, Gap};

use crate::output::safe;

/// The objects by member, namespace and name, and the members that are not fully accounted for.
pub struct Listing {
    pub objects: Vec<Found>,
    pub gaps: Vec<Gap>,
    pub namespaced: bool,
}

impl Listing {
    /// Those of several kinds as one, with each member's first gap.
    pub fn united(all: Vec<Self>) -> Self {
        let mut united = Self { objects: Vec::new(), gaps: Vec::new(), namespaced: all.iter().any(|it| it.namespaced) };
        for Self { objects, mut gaps, .. } in all {
            gaps.retain(|gap| united.gaps.iter().all(|known| known.cluster != gap.cluster));
            united.objects.extend(objects);
            united.gaps.extend(gaps);
        }
        united
    }
}

pub fn check_clusters(asked: &[String], members: &[String]) -> Result<()> {
    match asked.iter().find(|name| !members.contains(name)) {
        Some(name) => bail!("there is no member {}; the members are: {}", safe(name), members.join(", ")),
        None => Ok(()),
    }
}
