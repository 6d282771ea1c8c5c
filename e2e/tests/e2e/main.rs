//! End-to-end tests on real API servers: one binary, so that they share clusters, with a module per topic.

mod client;
mod harness;
mod join;
mod manifests;
mod members;
mod promises;
mod propagation;
mod proxy;
mod reports;
mod run;
mod sandbox;
mod sandbox_command;
mod server_side_apply;
