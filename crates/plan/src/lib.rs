//! muster's planner: every decision, with no I/O.

pub mod divide;
pub mod fleet_status;
pub mod health;
pub mod member;
pub mod pick;
pub mod quantity;
pub mod room;
mod tiebreak;
