//! How soon a rollout is reviewed after one of its objects was planned.
//!
//! A review reads every object, and a rollout lasts as long as it has objects. At a fixed interval, the reviews would
//! together cost the square of their number. So a report waits longer in a large Placement, unless only a prompt review
//! would act on it rightly.

use std::time::Duration;

use muster_api::{RolloutMember, RolloutSpec, Task};

use crate::reports::object::Report;

pub const AFTER_PLAN: Duration = Duration::from_millis(100);
const PER_OBJECT: Duration = Duration::from_micros(200);

/// The time between the reviews of so many objects, where nothing is urgent.
pub fn interval(objects: usize) -> Duration {
    AFTER_PLAN.max(PER_OBJECT * u32::try_from(objects).unwrap_or(u32::MAX))
}

/// `rollout` is `None` before the first revision.
pub fn is_urgent(rollout: Option<&RolloutSpec>, old: Option<&Report>, new: &Report) -> bool {
    let Some(rollout) = rollout else { return false };
    // Until a review has set `settling`, `muster rollout status` takes the revision before an edit for the last.
    let is_first_edit = !rollout.settling && old.is_none_or(|old| is_edited(old, new));
    // A relapse that ends before the next review is never counted.
    let may_relapse = |member: &&RolloutMember| member.task == Some(Task::Done) || member.relapses > 0;
    let has_changed = |member: &RolloutMember| {
        let standing = |it| standing(it, member);
        old.and_then(standing) != standing(new)
    };
    is_first_edit || rollout.members.iter().filter(may_relapse).any(has_changed)
}

fn is_edited(old: &Report, new: &Report) -> bool {
    old.status.template_digest != new.status.template_digest
        || old.status.inputs_digest != new.status.inputs_digest
        || old.position != new.position
        || old.placement != new.placement
}

/// What the member's health is judged by.
fn standing<'a>(report: &'a Report, member: &RolloutMember) -> Option<impl PartialEq + use<'a>> {
    let is_unlisted = report.copy(&member.name).is_some_and(|copy| copy.unlisted);
    Some((&report.verdict, report.status.cluster(&member.name)?, is_unlisted))
}

#[cfg(test)]
mod tests {
    use muster_api::{ClusterStatus, CopyStanding, CopyState, Time};
    use muster_plan::{order::position::Position, output::Verdict};

    use super::*;

    /// The canary is done, and prod is being updated.
    fn rollout() -> RolloutSpec {
        let member = |(name, task): (&str, Task)| RolloutMember {
            name: name.into(),
            revision: Some(2),
            task: Some(task),
            since: Time::default(),
            relapses: 0,
            on_trial: false,
        };
        let members = [("canary", Task::Done), ("prod", Task::Updating)].map(member).into();
        RolloutSpec { members, ..RolloutSpec::default() }
    }

    fn report(canary: CopyState, prod: CopyState) -> Report {
        let mut report = Report::blank();
        let copy = |(name, state): (&str, CopyState)| ClusterStatus::new(name.into(), CopyStanding::new(state, ""));
        report.status.clusters = [("canary", canary), ("prod", prod)].map(copy).into();
        report
    }

    fn ready() -> Report {
        report(CopyState::Ready, CopyState::Ready)
    }

    #[test]
    fn progress_waits_in_proportion_to_a_large_placement() {
        let old = report(CopyState::Ready, CopyState::Pending);
        assert!(!is_urgent(Some(&rollout()), Some(&old), &ready()));
        assert!(!is_urgent(None, None, &old), "an object of the first revision");
        assert_eq!([1, 500, 2_000, 20_000].map(|objects| interval(objects).as_millis()), [100, 100, 400, 4_000]);
    }

    #[test]
    fn the_first_edit_of_any_sort_is_reviewed_at_once_and_those_after_it_wait() {
        let edits: [fn(&mut Report); 4] = [
            |it| it.status.template_digest = "other".into(),
            |it| it.status.inputs_digest = "other".into(),
            |it| it.position = Position::Wave(1),
            |it| it.placement = Some(Default::default()),
        ];
        let settling = RolloutSpec { settling: true, ..rollout() };
        for edit in edits {
            let mut new = ready();
            edit(&mut new);
            assert_eq!([&rollout(), &settling].map(|it| is_urgent(Some(it), Some(&ready()), &new)), [true, false]);
        }
        assert!(is_urgent(Some(&RolloutSpec::default()), None, &ready()), "a new object");
    }

    #[test]
    fn a_relapse_and_its_end_are_reviewed_at_once() {
        let (mut rollout, unready) = (rollout(), report(CopyState::Applied, CopyState::Ready));
        rollout.settling = true;
        assert!(is_urgent(Some(&rollout), Some(&ready()), &unready));
        let refused = Report { verdict: Verdict::Refused("no".into()), ..ready() };
        assert!(is_urgent(Some(&rollout), Some(&ready()), &refused));

        (rollout.members[0].task, rollout.members[0].relapses) = (Some(Task::Updating), 1);
        assert!(is_urgent(Some(&rollout), Some(&unready), &ready()));
    }
}
