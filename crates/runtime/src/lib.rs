//! Queues, supervision, clients and informers.

pub mod backoff;
mod bounds;
pub mod budget;
pub mod client;
pub mod deliverer;
pub mod discovery;
pub mod election;
pub mod fleet;
pub mod informer;
pub mod intake;
pub mod kubeconfig;
pub mod lane;
mod line;
pub mod metrics;
pub mod pages;
pub mod registry;
pub mod resource;
pub mod supervisor;
