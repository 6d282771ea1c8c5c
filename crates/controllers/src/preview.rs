//! `muster plan` and `muster explain`: the `sync` controller's own gathering and planning, with nothing to carry it out.
//!
//! ```text
//! host ── admit ── proposal ──┐
//!                             ├─ stage: an engine without controllers ─┬─ explain: one plan, in words
//! members ── reach ───────────┘                                        └─ rehearsal: plan, suppose it done, plan again
//! ```
//!
//! The only requests other than reads are dry runs.

mod admit;
mod built_in;
mod effect;
mod explain;
mod forecast;
mod merge;
mod proposal;
mod reach;
mod reasons;
mod rehearsal;
mod settled;
mod stage;

use muster_client::RequestError;

pub use self::{
    built_in::built_in_kinds,
    explain::{Chosen, Division, Explanation, Outranked, OverrideUse, explain},
    forecast::{Change, CopyForecast, Forecast, ObjectForecast, forecast},
    proposal::Proposed,
    reach::member_client,
    reasons::MemberReason,
};

#[derive(Debug, thiserror::Error)]
pub enum PreviewError {
    #[error("muster is not installed in this host")]
    NotInstalled,
    /// `act` is what was tried, as in "list the kinds".
    #[error("cannot {act} in the host: {error}")]
    Host { act: String, error: RequestError },
    #[error("cannot read the host's {what}: {reason}")]
    Unreadable { what: String, reason: String },
    /// The question or the files are at fault, as these words say.
    #[error("{0}")]
    Refused(String),
}
