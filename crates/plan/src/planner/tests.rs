//! The planner, run against a simulated host and members until nothing more happens.

mod autoscalers;
mod capacity;
mod cluster;
mod copies;
mod costs;
mod disruption;
mod division;
mod failover;
mod hosts;
mod jobs;
mod manifests;
mod moves;
mod outages;
mod picks;
mod properties;
mod recreation;
mod removal;
mod restore;
mod revisions;
mod scenario;
mod stateful_sets;
mod unknowns;
mod world;
