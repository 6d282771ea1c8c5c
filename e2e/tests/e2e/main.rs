//! End-to-end tests on real API servers: one binary, so that they share clusters, with a module per topic.

mod applications;
mod bundle_command;
mod bundles;
mod cli;
mod client;
mod dependencies;
mod harness;
mod ingress_uid;
mod join;
mod kinds;
mod manifests;
mod members;
mod override_schema;
mod overrides;
mod promises;
mod propagation;
mod proxy;
mod recovery;
mod removal;
mod reports;
mod run;
mod sandbox;
mod sandbox_command;
mod schema;
mod server_side_apply;
