//! How much memory a member may take, and how much of it each of its objects does.

use muster_api::MemberClusterSpec;

use crate::{
    copy::{Foreign, Live, ManagedCopy, Ownership},
    quantity,
};

const DEFAULT_BUDGET: usize = 256 << 20;
/// A copy's fields of fixed size and its part in the plan's report, where it shares nothing with other copies.
const COPY_BYTES: usize = 1 << 10;

/// The member's memory budget, in bytes.
pub fn budget(member: &MemberClusterSpec) -> usize {
    let given = member.memory_budget.as_deref().and_then(|budget| quantity::units(&budget.into()));
    given.and_then(|bytes| bytes.try_into().ok()).unwrap_or(DEFAULT_BUDGET)
}

pub fn of_copy(copy: &ManagedCopy) -> usize {
    let texts = copy.pull_secrets.iter().chain(&copy.overrides).chain(&copy.rival);
    let texts = texts.chain(&copy.rival_fields).chain(&copy.namespace_selectors);
    of_live(&copy.live)
        + copy.version.bytes()
        + copy.owned.bytes()
        + texts.map(|text| size_of_val(text) + text.len()).sum::<usize>()
}

pub fn of_foreign(foreign: &Foreign) -> usize {
    let words = if let Ownership::Open(words) | Ownership::Taken(words) = &foreign.claim { words.len() } else { 0 };
    of_live(&foreign.live) + foreign.version.bytes() + words
}

fn of_live(live: &Live) -> usize {
    let texts = [&live.vitals.message].into_iter().chain(&live.vitals.status);
    COPY_BYTES + texts.chain(&live.unused_class).chain(&live.left).map(|text| text.len()).sum::<usize>()
}
