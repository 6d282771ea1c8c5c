//! The muster.dev API types.
