//! The harness of the end-to-end tests. `docs/testing.md` shows how to write one.
//!
//! ```text
//! test ─ Fleet ─ Muster ─ Proxy ─┬─ API server (shared, or leased from a pool) ─ audit log
//!          └──── Cluster ────────┘
//! ```
//!
//! Everything blocks and panics on failure, so a test is a plain `#[test]` function. The harness knows muster only
//! as a user does: by its command line and its objects.

mod agent;
mod audit;
mod browser;
pub mod chaos;
mod cluster;
mod command;
mod executor;
mod fleet;
mod given;
mod mode;
mod muster;
mod nginx;
mod pool;
mod proxy;
mod relay;
mod scope;
mod tls;
mod wait;
mod widget;

pub use agent::Agent;
pub use audit::Write;
pub use browser::{Browser, http};
pub use cluster::{Backup, Cluster};
pub use command::{Output, muster_command, run};
pub use executor::block_on;
pub use fleet::{Fleet, FleetBuilder};
pub use muster::Muster;
pub use muster_sandbox::{Flavour, Jobs, Patch, Readiness, RestError};
pub use nginx::Nginx;
pub use proxy::{Fault, Proxy, Reply, Request, Verb};
pub use relay::Relay;
pub use serde_json::{Value, json};
pub use wait::{always, eventually, seconds, stays, wait_for};
pub use widget::{WIDGET, WIDGET_DEFINITION};
