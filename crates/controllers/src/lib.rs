//! muster's controllers: they ask the index, call the planner, and carry out what it decides.
//!
//! ```text
//! WatchManager ─ Change ─┬─► sync ─ Reports ─┬─► status
//!                        │                   ├─► rollout
//!                        └───────────────────┘
//! ```
//!
//! No controller imports another. They share a [`Context`], and a new one is one entry in [`registry`]. The crate may
//! depend on every other but `preview` and `cli`.

mod cluster_profiles;
mod context;
mod diagnoses;
mod dns;
mod events;
mod host_writes;
mod ingress_uid;
mod instruments;
pub mod inventory;
mod latency;
pub mod metrics;
mod reports;
mod rollout;
mod routing;
mod services;
mod standby;
mod status;
mod sync;

use futures::FutureExt;
use muster_runtime::registry::{Registration, Registry};

pub use self::{
    context::{Context, InventorySettings, Settings},
    standby::stand_by,
};

const MEMBERS: Registration<Context> = Registration {
    name: "members",
    about: "Reads the members' credentials, probes each member, and writes its status",
    // Each member has a task of its own instead.
    workers: 1,
    on_by_default: true,
    start: |context, _, stop| muster_members::run(context.members.clone(), stop).boxed(),
};

/// Every controller that `muster run` can start.
pub fn registry() -> Registry<Context> {
    Registry::new(vec![
        MEMBERS,
        sync::REGISTRATION,
        rollout::REGISTRATION,
        status::REGISTRATION,
        ingress_uid::REGISTRATION,
        inventory::REGISTRATION,
        cluster_profiles::REGISTRATION,
        services::REGISTRATION,
        dns::REGISTRATION,
    ])
}
