//! muster's controllers: they gather what the planner needs, and carry out what it decides.
//!
//! They may depend on `api`, `plan`, `runtime` and `inventory`. A new controller is one entry in [`registry`].

mod context;
mod engine;
mod events;
mod ingress_uid;
pub mod inventory;
pub mod members;
pub mod metrics;
pub mod preview;
mod rollout;
mod roster;
mod status;
mod sync;

pub use context::{Context, Settings};
pub use engine::{archive::Archive, identity, kinds::scale_paths};
use muster_runtime::registry::Registry;
pub use roster::{MemberRegistry, WritePass};

/// Every controller that `muster run` can start.
pub fn registry() -> Registry<Context> {
    Registry::new(vec![
        members::REGISTRATION,
        sync::REGISTRATION,
        rollout::REGISTRATION,
        status::REGISTRATION,
        ingress_uid::REGISTRATION,
        inventory::REGISTRATION,
    ])
}
