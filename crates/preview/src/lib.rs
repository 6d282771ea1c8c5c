//! `muster plan` and `muster explain`: a state made from files and reads, given to the planner.
//!
//! ```text
//! host ── admit ── proposal ──┐
//!                             ├─ PreviewState (plain maps) ─┬─ explain: one plan, in words
//! members ── reach ───────────┘                             └─ Simulation: plan, insert the outcome, plan again
//! ```
//!
//! Its only requests other than reads are dry runs. It may depend on every crate but `controllers` and `cli`.

mod access;
mod admit;
mod built_in;
mod deletion;
mod effect;
mod error;
mod explain;
mod forecast;
mod merge;
mod order;
mod proposal;
mod reach;
mod reasons;
mod scope;
mod simulated_write;
mod simulation;
mod state;
mod traffic;
mod warning;

pub use access::MemberAccess;
pub use built_in::{assumed, built_in_kinds, defined_by};
pub use effect::{ShownManifest, mask};
pub use error::PreviewError;
pub use explain::{Chosen, Division, Explanation, Outranked, OverrideUse, explain, explain_to_team};
pub use forecast::{CopyForecast, Forecast, Intent, ObjectForecast, forecast};
pub use proposal::Proposed;
pub use reasons::MemberReason;
pub use simulated_write::CopyAction;
pub use state::PreviewSettings;
pub use warning::{Reason, Warning};
