//! Choosing members, and dividing workloads between them.

mod adoption;
mod division;
mod jobs;
mod moves;
mod picks;
