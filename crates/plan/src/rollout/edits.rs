//! When the edits since the newest revision become the next one.
//!
//! A revision that is on its way is left to finish, unless the edits correct it. An object that is edited all the time
//! would always seem to, so its edits do not count as corrections.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use muster_api::{ObjectKey, Phase, Time};

use super::revision::Revision;

/// Edits that are no further apart than this make one revision.
const QUIET: Duration = Duration::from_secs(2);
/// Edits that never end still make a revision this often.
const LONGEST_BURST: Duration = Duration::from_secs(60);
/// An object is busy from this many edits, until a rollout ends with none of its edits left over.
const BUSY: u32 = 5;
/// After this long without an edit, they are counted afresh.
const REST: Duration = Duration::from_secs(3600);

/// What has been seen of one Placement's edits.
#[derive(Default)]
pub struct Edits {
    last_seen: Option<Revision>,
    /// How often each object was edited, and when last.
    counts: HashMap<ObjectKey, (u32, Time)>,
    /// Since when there have been edits that could become a revision.
    began: Option<Time>,
    was_under_way: bool,
}

/// The revisions that the edits are judged against.
pub struct Baseline<'a> {
    pub good: Option<&'a Revision>,
    pub latest: Option<&'a Revision>,
    pub phase: Phase,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Due {
    At(Time),
    /// Not before the newest revision's rollout has ended or come to a stand.
    Later,
}

impl Edits {
    /// Takes note of what the Placement places now. Call it at every look, with or without edits.
    pub fn due(&mut self, live: &Revision, Baseline { good, latest, phase }: Baseline, now: Time) -> Due {
        let before = self.last_seen.as_ref().or(latest);
        for key in live.differences(before) {
            let (count, at) = self.counts.entry(key.clone()).or_default();
            // However many came before it, a new image must keep the one that it replaces from going further.
            let goes_on = now < at.after(REST) && !live.has_other_images(before, key);
            (*count, *at) = (if goes_on { count.saturating_add(1) } else { 1 }, now);
        }
        self.last_seen = Some(live.clone());
        let pending: BTreeSet<_> = live.differences(latest).collect();
        let is_under_way = latest.is_some() && !phase.has_ended();
        if std::mem::replace(&mut self.was_under_way, is_under_way) && !is_under_way {
            self.counts.retain(|key, _| pending.contains(key));
            self.began = None;
        }

        // At a gate nothing is lost by starting again, so an object that has come to rest is busy no longer.
        let stands = !matches!(phase, Phase::Progressing | Phase::Soaking);
        let edits = || pending.iter().filter_map(|key| Some((*key, *self.counts.get(key)?)));
        let is_deliberate = |(count, at): (u32, Time)| count < BUSY || (stands && at.after(LONGEST_BURST) <= now);
        let deliberate = || edits().filter(|(_, observed)| is_deliberate(*observed));
        let is_wanted = match latest.filter(|_| is_under_way) {
            None => true,
            Some(_) if live.objects.is_empty() || (good.is_some() && live.differences(good).next().is_none()) => true,
            Some(_) if stands => deliberate().next().is_some(),
            Some(latest) => {
                let shipped = latest.touched(good);
                deliberate().any(|(key, _)| shipped.contains(key))
            }
        };
        if !is_wanted || pending.is_empty() {
            self.began = None;
        }
        if !is_wanted {
            return Due::Later;
        }
        let last = deliberate().map(|(_, (_, at))| at).max().or_else(|| edits().map(|(_, (_, at))| at).max());
        let Some(last) = last else { return Due::At(now) };
        Due::At(last.after(QUIET).min(self.began.get_or_insert(now).after(LONGEST_BURST)))
    }
}
