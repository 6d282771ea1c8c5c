//! Who the members are and how to reach them: their credentials, their probes, and the registry of them all.
//!
//! ```text
//! --members files ─┐                          ┌─ MemberRegistry and MemberClients
//!                  ├─ sources ─ monitor ──────┤
//! Secrets ─────────┘          (one a member)  └─ findings ─ status
//! ```
//!
//! It may depend on `api`, `plan`, `client` and `runtime`.

mod budget;
mod claims;
mod context;
mod controller;
mod controls;
mod credentials;
mod enroll;
mod files;
mod monitor;
mod nodes;
mod probe;
mod readiness;
mod registry;
mod sources;
mod status;
mod survey;

pub use claims::duplicate_message;
pub use context::{MemberSettings, Members};
pub use controller::run;
pub use credentials::kubeconfig_in;
pub use probe::cluster_id;
pub use registry::{MemberChange, MemberRegistry, WritePermit, member_of};
