//! When too many copies are leaving a member: more than the removal limit, or by deselection most of what it has.
//!
//! A member with `spec.impersonate` has tenants, and one tenant must not hold up another. So when muster judges a copy
//! there, it leaves out the busiest other namespace. An accident that strikes many is still stopped within twice the limit.

use std::{collections::HashMap, sync::Arc};

use muster_api::ObjectKey;

use crate::input::RemovalDecision;

/// A deselection of no more copies than this is never a majority.
const FEW: usize = 10;

/// Some of one member's copies, counted by namespace.
#[derive(Default)]
pub struct ByNamespace {
    total: usize,
    homes: HashMap<Arc<str>, usize>,
}

impl ByNamespace {
    pub fn add(&mut self, key: &ObjectKey) {
        self.total += 1;
        if let Some(home) = key.home() {
            *self.homes.entry(home.into()).or_default() += 1;
        }
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        self.total -= 1;
        if let Some((home, count)) = key.home().and_then(|home| self.homes.remove_entry(home)) {
            self.homes.extend((count > 1).then(|| (home, count - 1)));
        }
    }

    /// How many of them do not count against this copy.
    fn excused(&self, key: &ObjectKey) -> usize {
        self.homes.iter().filter(|(home, _)| key.home() != Some(home)).map(|(_, count)| *count).max().unwrap_or(0)
    }
}

/// What is leaving one member.
#[derive(Default)]
pub struct RemovalCounts {
    /// For any cause, and those that were removed in the last minute.
    pub leaving: ByNamespace,
    /// By deselection, and the dependencies that will follow them.
    pub deselected: ByNamespace,
}

/// What a [`RemovalCounts`] is held against.
#[derive(Clone, Copy)]
pub struct RemovalLimit {
    pub removal_limit: usize,
    /// How many copies the member has.
    pub copies: usize,
    pub has_tenants: bool,
}

impl RemovalCounts {
    /// `unlisted` removals count too, but are not in the tally.
    pub fn removal(&self, key: &ObjectKey, unlisted: usize, limit: RemovalLimit) -> RemovalDecision {
        // Finding the excused takes a pass over the namespaces, so it is done only when it can matter.
        let exceeds = |counted: &ByNamespace, is_many: &dyn Fn(usize) -> bool| {
            is_many(0) && (!limit.has_tenants || is_many(counted.excused(key)))
        };
        let (leaving, deselected) = (self.leaving.total + unlisted, self.deselected.total);
        let is_majority = |excused| {
            let taken = deselected - excused;
            taken > FEW && 2 * taken > limit.copies.saturating_sub(excused)
        };
        if exceeds(&self.leaving, &|excused| leaving - excused > limit.removal_limit) {
            RemovalDecision::Over
        } else if exceeds(&self.deselected, &is_majority) {
            RemovalDecision::Majority
        } else {
            RemovalDecision::Open
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_api::GroupKind;

    use super::*;

    /// The word on a copy in the first namespace, when so many are deselected in each.
    fn removal(deselected: &[usize], copies: usize, has_tenants: bool) -> RemovalDecision {
        let key = |namespace: usize| ObjectKey::new(GroupKind::new("", "Secret"), &namespace.to_string(), "web");
        let mut counts = RemovalCounts::default();
        for key in deselected.iter().enumerate().flat_map(|(namespace, count)| vec![key(namespace); *count]) {
            counts.leaving.add(&key);
            counts.deselected.add(&key);
        }
        counts.removal(&key(0), 0, RemovalLimit { removal_limit: 50, copies, has_tenants })
    }

    #[test]
    fn a_deselection_is_held_if_it_takes_over_ten_copies_and_over_half() {
        let gates = [(10, 10), (11, 22), (11, 21), (30, 30), (51, 51)].map(|(taken, of)| removal(&[taken], of, false));
        assert_eq!(
            gates,
            [
                RemovalDecision::Open,
                RemovalDecision::Open,
                RemovalDecision::Majority,
                RemovalDecision::Majority,
                RemovalDecision::Over
            ]
        );
    }

    #[test]
    fn one_tenants_deselection_holds_no_others_but_a_mistyped_label_holds_all() {
        assert_eq!(
            [removal(&[1, 30], 32, true), removal(&[30, 1], 32, true)],
            [RemovalDecision::Open, RemovalDecision::Majority]
        );
        assert_eq!(removal(&[15, 15], 30, true), RemovalDecision::Majority);
    }
}
