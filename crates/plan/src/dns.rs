//! Weighted DNS records for the hosts that placed routes name, as external-dns reads them from a DNSEndpoint.
//!
//! A DNSEndpoint is also all that muster remembers: which hosts are taken, and until when a member may still get traffic.

mod published;
mod records;
mod route;
#[cfg(test)]
mod tests;

pub use self::{
    published::{API_VERSION, DnsHold, Problem, Published},
    records::{Serving, publish},
    route::{Route, addresses_in, is_route},
};
