//! muster's planner: every decision, with no I/O.
