//! Picking `count` members, spread over the values of `spreadBy`.

use std::collections::HashMap;

use crate::tiebreak::tiebreak;

/// A member that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate<'a> {
    /// Its name.
    pub member: &'a str,
    /// Its value of the `spreadBy` label. Without one it covers no domain.
    pub domain: Option<&'a str>,
    /// Whether it was picked before.
    pub picked: bool,
}

/// Says which candidates are picked, in their order.
///
/// Earlier picks are kept, even where a newcomer would cover another domain. Further picks go to the domain that has
/// the fewest, and a stable hash settles the rest. A lower `count` keeps the earlier picks that cover the most.
pub fn pick(object: &str, count: usize, candidates: &[Candidate]) -> Vec<bool> {
    let unranked =
        |(index, candidate): (usize, &Candidate)| (!candidate.picked, 0, tiebreak(object, candidate.member), index);
    let mut order: Vec<_> = candidates.iter().enumerate().map(unranked).collect();
    order.sort_unstable();
    // Having no domain is as good as having one that is covered already.
    let mut observed = HashMap::from([(None, 1usize)]);
    for (_, ahead_in_domain, _, index) in &mut order {
        let observed = observed.entry(candidates[*index].domain).or_default();
        *ahead_in_domain = *observed;
        *observed += 1;
    }
    order.sort_unstable();
    let mut picks = vec![false; candidates.len()];
    order.iter().take(count).for_each(|&(.., index)| picks[index] = true);
    picks
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MEMBERS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

    fn candidates() -> impl Strategy<Value = Vec<Candidate<'static>>> {
        let domain = prop::option::weighted(0.8, prop::sample::select(vec!["eu", "us", "ap"]));
        prop::collection::vec((domain, prop::bool::weighted(0.3)), 0..=MEMBERS.len()).prop_map(|all| {
            all.into_iter()
                .zip(MEMBERS)
                .map(|((domain, picked), member)| Candidate { member, domain, picked })
                .collect()
        })
    }

    fn chosen(count: usize, candidates: &[Candidate<'static>]) -> Vec<Candidate<'static>> {
        candidates.iter().zip(pick("web", count, candidates)).filter(|(_, is)| *is).map(|(one, _)| *one).collect()
    }

    fn domains(candidates: &[Candidate]) -> usize {
        candidates.iter().filter_map(|candidate| candidate.domain).collect::<HashSet<_>>().len()
    }

    #[test]
    fn many_objects_spread_evenly_over_the_members() {
        let candidates = MEMBERS.map(|member| Candidate { member, domain: None, picked: false });
        let mut counts = [0; 8];
        for object in 0..1000 {
            let picks = pick(&format!("shop/web-{object}"), 2, &candidates);
            counts.iter_mut().zip(picks).for_each(|(count, picked)| *count += u32::from(picked));
        }
        assert!(counts.iter().all(|count| (200..=300).contains(count)), "{counts:?}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn earlier_picks_are_kept_and_the_rest_cover_all_they_can(candidates in candidates(), count in 0..10usize) {
            let earlier: Vec<_> = candidates.iter().copied().filter(|candidate| candidate.picked).collect();
            let chosen = chosen(count, &candidates);
            prop_assert_eq!(chosen.len(), count.min(candidates.len()));
            prop_assert_eq!(chosen.iter().filter(|candidate| candidate.picked).count(), count.min(earlier.len()));
            let coverable = match count.checked_sub(earlier.len()) {
                Some(free) => domains(&candidates).min(domains(&earlier) + free),
                None => domains(&earlier).min(count),
            };
            prop_assert_eq!(domains(&chosen), coverable);
        }

        #[test]
        fn neither_the_order_nor_picking_again_changes_anything(mut candidates in candidates(), count in 0..10usize) {
            let mut picks = pick("web", count, &candidates);
            candidates.reverse();
            picks.reverse();
            prop_assert_eq!(&pick("web", count, &candidates), &picks);
            candidates.iter_mut().zip(&picks).for_each(|(candidate, picked)| candidate.picked = *picked);
            prop_assert_eq!(pick("web", count, &candidates), picks);
        }
    }
}
