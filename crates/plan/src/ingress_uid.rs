//! The names by which members share one Google load balancer: a `uid` that is the same in all of them, and a
//! `provider-uid` that is each one's own.

use crate::json::digest;

/// A member's `kube-system/ingress-uid` ConfigMap. A value that it lacks is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Uids {
    pub uid: String,
    pub provider_uid: String,
    /// Its creation time, in RFC 3339.
    pub created: String,
}

/// A member that has the ConfigMap.
#[derive(Clone, Copy, Debug)]
pub struct Holder<'a> {
    /// The UID of its kube-system namespace.
    pub id: &'a str,
    pub suspended: bool,
    pub uids: &'a Uids,
}

/// The uid for a fleet that has none yet. The oldest is the likeliest to name load balancers that are in use.
pub fn first_uid<'a>(holders: &[Holder<'a>]) -> Option<&'a str> {
    let named = holders.iter().filter(|holder| !holder.uids.uid.is_empty());
    named.min_by_key(|holder| (&holder.uids.created, holder.id)).map(|holder| holder.uids.uid.as_str())
}

/// The provider-uid that `holder`, one of `holders`, should have. It keeps its own unless another has a better claim.
pub fn provider_uid(holder: Holder, holders: &[Holder]) -> String {
    let own = &holder.uids.provider_uid;
    let claim = |it: &Holder| (made_for(it) != *own, !it.suspended, it.uids.created.clone(), it.id.to_owned());
    let mut rivals = holders.iter().filter(|other| other.uids.provider_uid == *own || made_for(other) == *own);
    if own.is_empty() || rivals.any(|rival| claim(rival) < claim(&holder)) { made_for(&holder) } else { own.clone() }
}

/// Sixteen hexadecimal digits, like those that Google's controller makes.
fn made_for(holder: &Holder) -> String {
    format!("{:016x}", digest(holder.id))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn uids(uid: &str, provider_uid: &str, created: &str) -> Uids {
        Uids { uid: uid.into(), provider_uid: provider_uid.into(), created: created.into() }
    }

    fn holders(all: &[Uids]) -> Vec<Holder<'_>> {
        all.iter().zip(["a", "b", "c", "d"]).map(|(uids, id)| Holder { id, suspended: false, uids }).collect()
    }

    fn wanted(holders: &[Holder]) -> Vec<String> {
        holders.iter().map(|holder| provider_uid(*holder, holders)).collect()
    }

    #[test]
    fn the_oldest_uid_becomes_the_fleets() {
        let all = [uids("new", "", "2026"), uids("", "", "2024"), uids("old", "", "2025")];
        assert_eq!(first_uid(&holders(&all)), Some("old"));
        assert_eq!(first_uid(&holders(&all[1..2])), None);
    }

    #[test]
    fn a_shared_provider_uid_stays_with_the_oldest_or_with_one_that_cannot_be_changed() {
        let all = [uids("", "p", "2026"), uids("", "p", "2025"), uids("", "q", "2026")];
        let mut holders = holders(&all);
        assert_eq!(wanted(&holders), ["ca978112ca1bbdca", "p", "q"]);
        holders[0].suspended = true;
        assert_eq!(wanted(&holders), ["p", "3e23e8160039594a", "q"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn provider_uids_are_distinct_after_one_round_and_then_rest(
            given in prop::collection::vec(("|p|q|ca978112ca1bbdca|3e23e8160039594a", "202[56]"), 1..5),
        ) {
            let mut all: Vec<_> = given.iter().map(|(provider_uid, created)| uids("", provider_uid, created)).collect();
            let first = wanted(&holders(&all));
            prop_assert_eq!(BTreeSet::from_iter(first.iter().filter(|it| !it.is_empty())).len(), all.len());
            all.iter_mut().zip(&first).for_each(|(uids, new)| uids.provider_uid = new.clone());
            prop_assert_eq!(wanted(&holders(&all)), first);
        }
    }
}
