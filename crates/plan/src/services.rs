//! The Multi-Cluster Services API: what each member should hold of a Service that members export.
//!
//! ```text
//! each member's Export, Service, Slices ─► Offer ─► ClusterSet ─► one member's next writes
//! ```
//!
//! Nothing of it is stored in the host. What a member that cannot be read has exported is known from the imports.

mod crds;
mod import;
mod merge;
mod objects;
mod offer;
mod ranges;
mod slice;
#[cfg(test)]
mod tests;

pub use self::{
    crds::{API_VERSION, crds},
    import::{Holdings, Kind, Next, Write, next},
    objects::{Export, Import, Made, Service},
    offer::{Exporter, Offer, offer},
    ranges::{PodRanges, overlaps},
    slice::Slice,
};
