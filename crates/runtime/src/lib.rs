//! What every controller is built from: informers, queues, backoff, the election and supervision.
//!
//! It may depend on `api` and `client`, and holds no federation policy.

pub mod backoff;
mod bounds;
pub mod clients;
pub mod deliverer;
pub mod election;
pub mod events;
pub mod informer;
pub mod lane;
pub mod logs;
pub mod metrics;
pub mod notifier;
pub mod pacing;
mod priority_queue;
pub mod probation;
pub mod registry;
pub mod signals;
pub mod subscribers;
pub mod supervisor;
pub mod tls;
pub mod turnstile;
