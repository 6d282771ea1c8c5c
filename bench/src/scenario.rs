//! The scenarios, one to a file.

mod burst;
mod core;
mod frozen;
mod inventory;
mod placements;
mod relabel;
mod rollout;
mod scale;
mod unrelated;

use std::fmt;

use anyhow::{Result, ensure};
use muster_sandbox::Flavour;

use crate::{
    figure::{Report, Target},
    flags::Flags,
    rig::Rig,
};

/// The target for a cost that should not change, with room for noise.
const UNCHANGED: Target = Target::AtMost(1.2);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    /// Throughput, latency, writes, CPU and memory, beside writing to the members directly
    Core,
    /// Edits made during a burst
    Burst,
    /// Edits made while one member is frozen
    Frozen,
    /// Many more objects, then an edit right after a restart
    Scale,
    /// Secrets and ConfigMaps in a member that are not muster's
    Unrelated,
    /// Many Placements in one namespace
    Placements,
    /// A new label on one member
    Relabel,
    /// Host writes while real controllers roll Deployments out on simulated nodes
    Rollout,
    /// Many pods in the inventory: its memory, and the time of a filtered `get`
    Inventory,
}

impl Scenario {
    /// Refuses sizes at which the scenario would mean nothing.
    pub fn check(self, flags: &Flags) -> Result<()> {
        ensure!(self != Self::Frozen || flags.members > 1, "frozen needs --members of 2 or more");
        ensure!(self != Self::Scale || flags.many > flags.objects, "scale needs --many to be more than --objects");
        Ok(())
    }

    pub fn members(self) -> Flavour {
        if self == Self::Rollout { Flavour::Full } else { Flavour::Bare }
    }

    pub async fn run(self, rig: &Rig<'_>) -> Result<Report> {
        match self {
            Self::Core => core::run(rig).await,
            Self::Burst => burst::run(rig).await,
            Self::Frozen => frozen::run(rig).await,
            Self::Scale => scale::run(rig).await,
            Self::Unrelated => unrelated::run(rig).await,
            Self::Placements => placements::run(rig).await,
            Self::Relabel => relabel::run(rig).await,
            Self::Rollout => rollout::run(rig).await,
            Self::Inventory => inventory::run(rig).await,
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
