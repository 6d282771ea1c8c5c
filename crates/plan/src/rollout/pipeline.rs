//! Moves the newest revision through the stages, a member at a time.

use std::time::Duration;

use muster_api::{
    Labels, MemberName, OnFailure, Phase, RolloutMember, RolloutRules, RolloutSpec, Span, Stage, Task, Time,
};

use super::steering::{complete, fail};

const TIMEOUT: Duration = Duration::from_secs(600);
/// A member that has been ready, and then not, this often will never stay so.
const MOST_RELAPSES: u32 = 3;
/// The name of the stage of the members that no other has. No user's stage can have it.
const REST: &str = "(rest)";

/// A member that has or should have some of the policy's copies.
#[derive(Clone, Debug)]
pub struct Participant<'a> {
    pub name: &'a MemberName,
    pub labels: &'a Labels,
    pub vitality: Vitality,
}

/// How a member's copies are doing, on the revision that it is on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vitality {
    /// They have not all been looked at yet.
    Unknown,
    Ready,
    Progressing(String),
    Failed(String),
    Unreachable,
    Suspended,
}

/// The name of the stage that the member is in.
pub fn stage_of<'a>(rules: &'a RolloutRules, name: &MemberName, labels: &Labels) -> &'a str {
    let stage = rules.stages.iter().find(|stage| stage.clusters.names(name) && stage.clusters.selects(labels));
    stage.map_or(REST, |stage| &stage.name)
}

struct Pipeline<'a> {
    state: &'a mut RolloutSpec,
    rules: &'a RolloutRules,
    members: &'a [Participant<'a>],
    now: Time,
    timeout: Duration,
    wake: Option<Time>,
}

/// Returns when the same input would take it further.
pub fn advance(state: &mut RolloutSpec, rules: &RolloutRules, members: &[Participant], now: Time) -> Option<Time> {
    if state.phase.has_ended() {
        return None;
    }
    let timeout = rules.timeout.map_or(TIMEOUT, |timeout| timeout.0);
    let mut pipeline = Pipeline { state, rules, members, now, timeout, wake: None };
    match pipeline.judge().and_then(|()| pipeline.proceed()) {
        Ok(()) => pipeline.wake,
        Err(why) => {
            fail(state, &why, rules.on_failure == OnFailure::Rollback);
            None
        }
    }
}

impl Pipeline<'_> {
    fn is_past(&mut self, moment: Time) -> bool {
        if moment > self.now {
            self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
        }
        moment <= self.now
    }

    fn task(&self, member: &Participant) -> Option<Task> {
        self.state.member(member.name)?.task
    }

    /// Gives the member a task, and with `Updating` the newest revision.
    fn set(&mut self, name: &MemberName, task: Task) -> &mut RolloutMember {
        let latest = self.state.latest().map(|latest| latest.number);
        let members = &mut self.state.members;
        let index = members.binary_search_by(|member| member.name.cmp(name)).unwrap_or_else(|index| {
            members.insert(
                index,
                RolloutMember { name: name.clone(), revision: None, task: None, since: self.now, relapses: 0 },
            );
            index
        });
        let member = &mut members[index];
        (member.task, member.since) = (Some(task), self.now);
        if task == Task::Updating {
            member.revision = latest;
        }
        member
    }

    fn say(&mut self, phase: Phase, message: String) {
        let number = self.state.latest().map_or(0, |latest| latest.number);
        (self.state.phase, self.state.message) = (phase, format!("revision {number}: {message}"));
    }

    /// Looks at every member that has the revision, in whichever stage.
    fn judge(&mut self) -> Result<(), String> {
        for member @ Participant { name, vitality, .. } in self.members {
            let Some(since) = self.state.member(name).map(|known| known.since) else { continue };
            match (self.task(member), vitality) {
                (None | Some(Task::Skipped), _) | (_, Vitality::Unknown) => {}
                (_, Vitality::Failed(why)) => return Err(format!("{name}: {why}")),
                (Some(Task::Updating), Vitality::Ready) => _ = self.set(name, Task::Done),
                (Some(Task::Updating), Vitality::Suspended) => self.set(name, Task::Skipped).revision = None,
                (Some(Task::Updating), _) if !self.is_past(since.after(self.timeout)) => {}
                (Some(Task::Updating), Vitality::Unreachable) => self.set(name, Task::Skipped).revision = None,
                (Some(Task::Updating), Vitality::Progressing(why)) => {
                    return Err(format!("{name} was not ready within {}: {why}", Span(self.timeout)));
                }
                (Some(Task::Done), Vitality::Progressing(why)) => {
                    self.state.soak_since = None;
                    let member = self.set(name, Task::Updating);
                    member.relapses += 1;
                    if member.relapses >= MOST_RELAPSES {
                        return Err(format!("{name} does not stay ready: {why}"));
                    }
                }
                // A soak that nobody can watch proves nothing.
                (Some(Task::Done), Vitality::Unreachable)
                    if self.state.stage == stage_of(self.rules, name, member.labels) =>
                {
                    self.state.soak_since = None;
                    self.set(name, Task::Updating);
                }
                (Some(Task::Done), _) => {}
            }
        }
        Ok(())
    }

    fn proceed(&mut self) -> Result<(), String> {
        let rest = Stage { name: REST.into(), ..Stage::default() };
        for stage in self.rules.stages.iter().chain([&rest]) {
            let members: Vec<_> =
                self.members.iter().filter(|it| stage_of(self.rules, it.name, it.labels) == stage.name).collect();
            if members.is_empty() || self.state.passed.contains(&stage.name) {
                continue;
            }
            if self.state.stage != stage.name {
                (self.state.stage, self.state.stage_since, self.state.soak_since) = (stage.name.clone(), None, None);
            }
            if !self.run(stage, &members)? {
                return Ok(());
            }
            self.state.passed.push(stage.name.clone());
        }
        if self.has_success() {
            complete(self.state);
        } else {
            // Every member was suspended, and each gets another turn.
            self.state.passed.clear();
            self.state.members.retain(|member| member.task != Some(Task::Skipped) || member.revision.is_some());
            self.state.members.iter_mut().for_each(|member| member.task = None);
            (self.state.stage, self.state.stage_since, self.state.soak_since) = (String::new(), None, None);
            self.say(Phase::Progressing, "no member can take it yet".into());
        }
        Ok(())
    }

    fn has_success(&self) -> bool {
        self.state.members.iter().any(|member| member.task == Some(Task::Done))
    }

    /// Returns whether the stage has been passed.
    fn run(&mut self, stage: &Stage, members: &[&Participant]) -> Result<bool, String> {
        let name = &stage.name;
        if self.state.paused {
            self.say(Phase::Paused, format!("paused in stage {name}"));
            return Ok(false);
        }
        if stage.approval && !self.state.approved.contains(name) {
            self.say(Phase::AwaitingApproval, format!("stage {name} waits for `muster approve`"));
            return Ok(false);
        }
        let started = *self.state.stage_since.get_or_insert(self.now);
        // The members of earlier stages must be well before any further one is changed.
        let earlier = |it: &&Participant| {
            stage_of(self.rules, it.name, it.labels) != name && self.task(it) == Some(Task::Updating)
        };
        let is_unknown = |it: &&Participant| it.vitality == Vitality::Unknown && self.task(it) == Some(Task::Done);
        let may_start = !self.members.iter().any(|it| earlier(&it) || is_unknown(&it));
        let is_running =
            |it: &&&Participant| self.task(it) == Some(Task::Updating) && it.vitality != Vitality::Unreachable;
        let mut room =
            (stage.max_parallel.unwrap_or(1) as usize).saturating_sub(members.iter().filter(is_running).count());
        for member in members {
            match member.vitality {
                _ if self.task(member).is_some() => {}
                Vitality::Suspended => _ = self.set(member.name, Task::Skipped),
                Vitality::Unreachable if self.is_past(started.after(self.timeout)) => {
                    _ = self.set(member.name, Task::Skipped)
                }
                Vitality::Unreachable | Vitality::Unknown => {}
                _ if room > 0 && may_start => {
                    self.set(member.name, Task::Updating);
                    room -= 1;
                }
                _ => {}
            }
        }
        let named = |of: &dyn Fn(&Participant) -> bool| {
            self.members.iter().filter(|it| of(it)).take(5).map(|it| &**it.name).collect::<Vec<_>>().join(", ")
        };
        let updating = named(&|it| self.task(it) == Some(Task::Updating));
        let awaited = named(&|it| members.iter().any(|own| own.name == it.name) && self.task(it).is_none());
        let unreachable = named(&|it| self.task(it) == Some(Task::Skipped) && it.vitality != Vitality::Suspended);
        if !updating.is_empty() || !awaited.is_empty() {
            self.state.soak_since = None;
            let doing =
                if updating.is_empty() { format!("waiting for {awaited}") } else { format!("updating {updating}") };
            self.say(Phase::Progressing, format!("stage {name} is {doing}"));
            return Ok(false);
        }
        if !self.has_success() && !unreachable.is_empty() {
            return Err(format!("{unreachable} could not be reached, so nothing has tried it"));
        }
        let was_tried = members.iter().any(|member| self.task(member) == Some(Task::Done));
        let soak = stage.soak.filter(|_| was_tried).unwrap_or_default().0;
        let end = self.state.soak_since.get_or_insert(self.now).after(soak);
        if !self.is_past(end) {
            self.say(Phase::Soaking, format!("stage {name} soaks until {end}"));
            return Ok(false);
        }
        Ok(may_start)
    }
}
