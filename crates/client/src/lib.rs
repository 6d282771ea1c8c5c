//! One connection to one API server: transport, authentication, kubeconfigs and discovery.
//!
//! It depends on no other crate of muster, and knows nothing of federation.

pub mod budget;
mod client;
pub mod discovery;
pub mod intake;
pub mod kubeconfig;
pub mod pages;
pub mod resource;

pub use client::*;
