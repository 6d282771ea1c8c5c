//! A rollout as `muster rollout` shows it.

use muster_api::{Condition, Labels, MemberCluster, MemberName, Phase, RolloutSpec, RolloutSummary, Task};
use muster_plan::{
    placement::ResolvedPlacement,
    rollout::{TOO_LARGE, stage_of},
};
use serde::Serialize;

use crate::output::{Table, safe};

const NO_REVISION: &str = "the latest edits are not a revision yet";

#[derive(Serialize)]
pub struct Progress {
    #[serde(flatten)]
    summary: RolloutSummary,
    /// False while there are edits that are not a revision yet.
    current: bool,
    clusters: Vec<MemberProgress>,
    /// The edits that were waited for are out, although later ones may be on their way.
    #[serde(skip)]
    is_out: bool,
    /// The gate at which the wait ends.
    #[serde(skip)]
    gate: Option<String>,
    /// Why the edits cannot become a revision as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<String>,
}

#[derive(Serialize)]
struct MemberProgress {
    name: MemberName,
    stage: String,
    revision: Option<u32>,
    task: Option<Task>,
}

/// Whether the Placement can place anything in the member.
pub fn is_chosen(resolved: &ResolvedPlacement, name: &MemberName, labels: &Labels) -> bool {
    let choice = &resolved.rules.clusters;
    [&choice.among].into_iter().chain(&choice.standby).any(|set| set.names(name) && set.selects(labels))
}

/// The value of `--until` that names no stage.
pub const APPROVAL: &str = "approval";

fn has_passed(spec: &RolloutSpec, until: Option<&str>) -> bool {
    !spec.phase.has_ended() && spec.passed.iter().any(|stage| until == Some(stage) && stage != APPROVAL)
}

/// The phase follows an approval or a promotion only a moment later.
fn is_at_gate(spec: &RolloutSpec) -> bool {
    spec.phase == Phase::AwaitingApproval && !spec.approved.contains(&spec.stage) && spec.promoted.is_none()
}

/// Whether a wait ends here, provided that the newest revision has the latest edits.
pub fn may_end(spec: &RolloutSpec, until: Option<&str>) -> bool {
    spec.phase.has_ended() || has_passed(spec, until) || (until.is_some() && is_at_gate(spec))
}

impl Progress {
    /// `wanted` is a revision that is known to hold the edits in question.
    pub fn new(
        resolved: &ResolvedPlacement,
        spec: RolloutSpec,
        members: &[MemberCluster],
        current: bool,
        wanted: Option<u32>,
        until: Option<&str>,
    ) -> Self {
        let rules = resolved.rules.rollout.clone().unwrap_or_default();
        let clusters = members.iter().filter_map(|member| {
            let name = MemberName::from(member.metadata.name.as_deref()?);
            let labels = member.metadata.labels.clone().unwrap_or_default();
            let (stage, revision) = (stage_of(&rules, &name, &labels).to_owned(), spec.revision_of(&name));
            let task = spec.member(&name).and_then(|it| it.task).or(member.spec.suspend.then_some(Task::Skipped));
            let is_shown = is_chosen(resolved, &name, &labels) || spec.member(&name).is_some();
            is_shown.then_some(MemberProgress { name, stage, revision, task })
        });
        let mut clusters: Vec<_> = clusters.collect();
        clusters.sort_by_key(|it| rules.stages.iter().position(|stage| stage.name == it.stage).unwrap_or(usize::MAX));
        let latest = spec.latest().map(|latest| latest.number);
        let current = (current && !spec.settling && latest.is_some()) || wanted.is_some_and(|it| latest >= Some(it));
        let synced = resolved.status.as_ref().and_then(|status| status.conditions.get(Condition::SYNCED));
        let refusal = synced.filter(|it| it.reason == "Invalid" && it.observed_generation == resolved.generation);
        Self {
            summary: RolloutSummary::from(&spec),
            current,
            clusters,
            is_out: wanted.is_some_and(|it| spec.good >= Some(it)) || (current && has_passed(&spec, until)),
            gate: (current && until.is_some() && is_at_gate(&spec)).then(|| spec.stage.clone()),
            refusal: refusal.filter(|it| !current && it.message.contains(TOO_LARGE)).map(|it| it.message.clone()),
        }
    }

    pub fn awaited(&self) -> Option<String> {
        match self.summary.phase {
            _ if self.is_out || self.gate.is_some() || self.refusal.is_some() => None,
            phase if !self.current && (phase.has_ended() || self.summary.revision == 0) => Some(NO_REVISION.into()),
            _ if !self.current => Some(safe(&format!("{NO_REVISION}; {}", self.summary.message))),
            phase if phase.has_ended() => None,
            _ => Some(safe(&self.summary.message)),
        }
    }

    /// Why it ended otherwise than well, once nothing is awaited.
    pub fn failure(&self) -> Option<&str> {
        let has_failed = !self.is_out && self.gate.is_none() && self.summary.phase != Phase::Complete;
        self.refusal.as_deref().or(has_failed.then_some(&self.summary.message))
    }

    /// Whether the wait ends only because a stage waits for approval.
    pub fn awaits_approval(&self) -> bool {
        self.gate.is_some() && !self.is_out
    }

    pub fn render(&self) -> String {
        let mut table = Table::new(["STAGE", "MEMBER", "REVISION", "STATE"]);
        for MemberProgress { name, stage, revision, task } in &self.clusters {
            let state = match (task, self.summary.phase) {
                (Some(Task::Updating), Phase::Halted) => "Stopped".to_owned(),
                (Some(Task::Done), Phase::Unproven) if *stage == self.summary.stage => "No proof".to_owned(),
                (Some(task), _) => format!("{task:?}"),
                (None, Phase::Complete) => "Done".to_owned(),
                (None, Phase::Halted | Phase::RolledBack) => "Kept back".to_owned(),
                (None, _) => "Waiting".to_owned(),
            };
            table.row([stage.as_str(), name, &revision.map_or("none".into(), |number| number.to_string()), &state]);
        }
        let headline = if self.current {
            format!("{}: {}", self.summary.phase, safe(&self.summary.message))
        } else {
            self.awaited().or(self.refusal.as_deref().map(safe)).unwrap_or_default()
        };
        let ships = match self.summary.changes.as_str() {
            changes if changes.is_empty() || self.summary.phase == Phase::AwaitingApproval => String::new(),
            changes => format!("\nThe stage ships: {}", safe(changes)),
        };
        format!("{headline}{ships}\n\n{table}")
    }
}
