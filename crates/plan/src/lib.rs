//! muster's planner: every decision, with its reason.
//!
//! [`plan`] takes plain values ([`input`]) and returns one ([`output`]). There is no I/O, clock or client here, and the
//! crate may depend on `api` alone.

pub mod authorship;
pub mod autoscaler;
pub mod bundle;
pub mod capacity;
pub mod cluster_profiles;
pub mod content;
pub mod copied_labels;
pub mod copy;
pub mod disruption;
pub mod divide;
pub mod dns;
pub mod fields;
pub mod fleet_status;
pub mod footprint;
#[cfg(test)]
mod fuzz;
pub mod handover;
pub mod health;
pub mod history;
pub mod identity;
pub mod ingress_uid;
pub mod input;
pub mod inputs_digest;
pub mod into_namespaces;
pub mod json;
pub mod kinds;
pub mod marks;
pub mod member;
pub mod names;
mod object_version;
pub mod obstacles;
pub mod order;
pub mod output;
pub mod overrides;
pub mod patch;
pub mod pick;
pub mod placement;
mod planner;
mod pods;
pub mod quantity;
pub mod references;
pub mod removal;
pub mod report;
pub mod rollout;
pub mod rules;
pub mod selector_index;
pub mod services;
pub mod template;
pub mod tenants;
mod tiebreak;
pub mod tracking;
pub mod tunnel;
pub mod unmatched;
pub mod yaml;

pub use planner::{Resolution, dependency_placement, plan, resolve_placement, why_outranked};
