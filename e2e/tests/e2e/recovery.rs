//! Unknown is never absent: whatever fails, and whatever the host loses, no copy is deleted for it and none leaks.

mod lost_state;
mod outages;
