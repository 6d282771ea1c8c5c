//! Queues, supervision, clients and informers.

pub mod backoff;
mod bounds;
pub mod client;
pub mod deliverer;
pub mod discovery;
pub mod kubeconfig;
pub mod lane;
mod line;
pub mod registry;
pub mod resource;
pub mod supervisor;
