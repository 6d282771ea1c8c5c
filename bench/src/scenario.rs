//! The scenarios, one to a file.

mod breadth;
mod burst;
mod churn;
mod core;
mod fair;
mod files;
mod frozen;
mod inventory;
mod namespaces;
mod placements;
mod redial;
mod relabel;
mod rollout;
mod rules;
mod scale;
mod services;
mod simulated;
mod tunnel;
mod unrelated;

use anyhow::Result;
use muster_sandbox::Flavour;

pub use self::simulated::spoil;
use crate::{
    figure::Report,
    flags::Scenario,
    rig::{Members, Rig},
};

impl Scenario {
    pub fn members(self) -> Members {
        match self {
            Self::Rollout => Members::Real(Flavour::Full),
            Self::Simulated | Self::Redial | Self::Files => Members::Simulated,
            _ => Members::Real(Flavour::Bare),
        }
    }

    pub async fn run(self, rig: &Rig<'_>) -> Result<Report> {
        match self {
            Self::Core => core::run(rig).await,
            Self::Burst => burst::run(rig).await,
            Self::Fair => fair::run(rig).await,
            Self::Frozen => frozen::run(rig).await,
            Self::Scale => scale::run(rig).await,
            Self::Unrelated => unrelated::run(rig).await,
            Self::Placements => placements::run(rig).await,
            Self::Namespaces => namespaces::run(rig).await,
            Self::Relabel => relabel::run(rig).await,
            Self::Rollout => rollout::run(rig).await,
            Self::Rules => rules::run(rig).await,
            Self::Services => services::run(rig).await,
            Self::Files => files::run(rig),
            Self::Inventory => inventory::run(rig).await,
            Self::Breadth => breadth::run(rig).await,
            Self::Simulated => simulated::run(rig).await,
            Self::Tunnel => tunnel::run(rig).await,
            Self::Redial => redial::run(rig).await,
            Self::Churn => churn::run(rig).await,
        }
    }
}
