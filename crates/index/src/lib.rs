//! What is known: the caches, their reverse indexes, and the snapshot that one object's plan is made from.
//!
//! ```text
//! WatchManager (informers) ─┐                     ┌─ Ok(Snapshot)
//!                           ├─ ClusterState ─ Index ┤
//! MemoryState (plain maps) ─┘                     └─ Err(Missing) ─► WatchManager::start, or MemoryState::load
//! ```
//!
//! [`Index`] only reads, and never waits. [`WatchManager`] alone starts and stops watches, and publishes each
//! [`Change`]. The crate may depend on `api`, `plan`, `client`, `runtime` and `members`.

mod archive;
mod bundles;
mod cache;
mod capacity;
mod change;
mod dependencies;
mod feed;
mod identity;
mod index;
mod into_namespaces;
mod kind;
mod live_revision;
mod load;
mod memory;
mod missing;
mod observe;
mod order;
mod policy_cache;
mod propagations;
mod rbac;
mod related;
mod rollouts;
mod selection;
mod sequenced;
mod settled;
mod snapshot;
mod source;
mod state;
mod unmatched;
pub mod validation;
mod watches;

pub use archive::Archive;
pub use cache::Cache;
pub use change::{Change, CopyChange};
pub use identity::{is_host_id_stored, reclaim_host_id};
pub use index::Index;
pub use kind::{KindInfo, KindState, key_of, kind_of, scale_paths};
pub use live_revision::{live_revision, mark_introduced};
pub use load::{Clusters, MEMBER_LIST_TIMEOUT};
pub use memory::MemoryState;
pub use missing::{Missing, Watch};
pub use order::SurveyedHost;
pub use policy_cache::{id_of, name_of};
pub use rollouts::signature;
pub use selection::Selection;
pub use settled::settled;
pub use snapshot::Snapshot;
pub use state::{ClusterState, IndexSettings};
pub use watches::{WatchManager, watch_rules};
