//! End-to-end tests on real API servers: one binary, so that they share clusters, with a module per topic.

mod harness;
mod manifests;
mod proxy;
mod sandbox;
mod sandbox_command;
mod server_side_apply;
