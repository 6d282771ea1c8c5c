//! Objects by members: what is kept of each Propagation, and the page of them that is shown.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use muster_api::{ClusterStatus, Condition, CopyState, MemberName, Phase, Propagation, ResourceRef, RolloutSpec, Task};
use muster_plan::{health::cause::has_cause, placement::PlacementId};
use serde::Serialize;

/// Rows in a page. With 100 members that is 5,000 cells.
pub const PAGE: usize = 50;

#[derive(Clone, Serialize)]
pub struct Row {
    /// The Propagation's name.
    pub id: String,
    pub resource: ResourceRef,
    pub mood: Mood,
    pub reason: String,
    pub message: String,
    pub cells: Arc<[Cell]>,
    #[serde(skip)]
    placement: Option<PlacementId>,
}

/// In the order in which rows are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mood {
    Trouble,
    Moving,
    Idle,
    Ready,
}

/// Shown in place of `Applied` for a copy that is not on its way to being ready.
const FAILING: &str = "Failing";

#[derive(Clone)]
pub struct Cell {
    pub member: MemberName,
    state: CopyState,
    /// Its pods are in trouble, or its rollout has given it up.
    is_failing: bool,
    /// Ready, and asked for.
    replicas: Option<(u32, u32)>,
}

impl Cell {
    fn is(&self, state: &str) -> bool {
        self.state.to_string().eq_ignore_ascii_case(state)
            || (self.is_failing && ["failed", "failing"].contains(&state))
    }
}

impl Serialize for Cell {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.is_failing {
            true => (&self.member, FAILING, self.replicas).serialize(serializer),
            false => (&self.member, self.state, self.replicas).serialize(serializer),
        }
    }
}

impl From<Propagation> for Row {
    fn from(propagation: Propagation) -> Self {
        let status = propagation.status.unwrap_or_default();
        let lack = [Condition::READY, Condition::SYNCED]
            .into_iter()
            .filter_map(|kind| status.conditions.get(kind))
            .find(|it| !it.holds());
        let is_failing = |copy: &ClusterStatus| copy.state == CopyState::Applied && has_cause(&copy.message);
        let late =
            status.clusters.iter().filter(|copy| copy.state == CopyState::Applied).min_by_key(|it| !is_failing(it));
        let (reason, message) = match (lack, late) {
            // The condition names the first member that lacks something, which may be one that is well and waits.
            (Some(lack), Some(late)) if ["RollingOut", "Progressing"].contains(&&*lack.reason) => {
                let reason = if is_failing(late) { FAILING } else { &lack.reason };
                (reason.to_owned(), format!("{}: {}", late.name, late.message))
            }
            (Some(lack), _) => (lack.reason.clone(), lack.message.clone()),
            (None, _) => (if status.conditions.0.is_empty() { "Pending" } else { "Ready" }.to_owned(), String::new()),
        };
        let mood = match reason.as_str() {
            _ if status.clusters.iter().any(|copy| copy.state.is_trouble() || is_failing(copy)) => Mood::Trouble,
            "Frozen" | "Refused" | "NoRoom" | "NoClusters" | "Conflict" => Mood::Trouble,
            "NotPlaced" | "Suspended" => Mood::Idle,
            "Ready" => Mood::Ready,
            _ => Mood::Moving,
        };
        let cells = status.clusters.into_iter().map(|copy| Cell {
            is_failing: is_failing(&copy),
            replicas: copy.replicas.map(|wanted| (copy.ready_replicas.unwrap_or(0), wanted)),
            state: copy.state,
            member: copy.name,
        });
        Self {
            id: propagation.metadata.name.unwrap_or_default(),
            placement: propagation.spec.placement.as_ref().map(PlacementId::from),
            resource: propagation.spec.resource,
            mood,
            reason,
            message,
            cells: cells.collect(),
        }
    }
}

impl Row {
    /// An object that waits for a rollout which has failed is not on its way.
    pub fn under(self: Arc<Self>, rollouts: &HashMap<PlacementId, &RolloutSpec>) -> Arc<Self> {
        let Some(rollout) = self.placement.as_ref().and_then(|it| rollouts.get(it)) else { return self };
        let mood = match (rollout.phase, &*self.reason) {
            (Phase::Halted, "RollingOut" | "Progressing" | FAILING) | (Phase::RolledBack, "RollingOut") => {
                Mood::Trouble
            }
            (Phase::AwaitingApproval | Phase::AwaitingWindow | Phase::Unproven | Phase::Paused, "RollingOut") => {
                self.mood
            }
            _ => return self,
        };
        let is_given_up = |cell: &Cell| {
            let is_updating = rollout.member(&cell.member).is_some_and(|it| it.task == Some(Task::Updating));
            rollout.phase == Phase::Halted && cell.state == CopyState::Applied && is_updating
        };
        let cells = self.cells.iter().map(|it| Cell { is_failing: it.is_failing || is_given_up(it), ..it.clone() });
        let (reason, message) = (rollout.phase.to_string(), rollout.message.clone());
        Arc::new(Self { mood, reason, message, cells: cells.collect(), ..Self::clone(&self) })
    }

    /// `member:NAME` and `state:STATE` must hold of one copy. Any other word must be in its kind, name or reason.
    fn matches(&self, words: &[String]) -> bool {
        let ResourceRef { kind, namespace, name, .. } = &self.resource;
        let text = format!("{kind} {namespace}/{name} {}", self.reason).to_lowercase();
        let given = |prefix| words.iter().find_map(|word| word.strip_prefix(prefix));
        let (member, state) = (given("member:"), given("state:"));
        let is_meant = |cell: &Cell| member.is_none_or(|it| it == &*cell.member) && state.is_none_or(|it| cell.is(it));
        // A rollback leaves no copy that has failed, only the change.
        let has_failed = (member, state) == (None, Some("failed")) && ["Halted", "RolledBack"].contains(&&*self.reason);
        (member.or(state).is_none() || has_failed || self.cells.iter().any(is_meant))
            && words.iter().all(|word| word.starts_with("member:") || word.starts_with("state:") || text.contains(word))
    }
}

#[derive(Default, Serialize)]
pub struct Grid {
    /// Of all objects.
    moods: BTreeMap<Mood, usize>,
    /// For each member: its copies that are ready, in trouble, and in all.
    copies: HashMap<MemberName, [usize; 3]>,
    matches: usize,
    offset: usize,
    page: usize,
    rows: Vec<Arc<Row>>,
}

impl Grid {
    pub fn new(mut rows: Vec<Arc<Row>>, query: &str, offset: usize) -> Self {
        let mut grid = Self { page: PAGE, ..Self::default() };
        for row in &rows {
            *grid.moods.entry(row.mood).or_default() += 1;
            for cell in row.cells.iter() {
                let [ready, troubled, all] = grid.copies.entry(cell.member.clone()).or_default();
                *ready += usize::from(cell.state.is_ready());
                *troubled += usize::from(cell.is_failing || cell.state.is_trouble());
                *all += 1;
            }
        }
        let words: Vec<_> = query.split_whitespace().map(str::to_lowercase).collect();
        rows.retain(|row| words.is_empty() || row.matches(&words));
        // Their names are in order already, and begin with the namespace and the kind.
        rows.sort_by_key(|row| row.mood);
        (grid.matches, grid.offset) = (rows.len(), offset.min(rows.len().saturating_sub(1) / PAGE * PAGE));
        grid.rows = rows.into_iter().skip(grid.offset).take(PAGE).collect();
        grid
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every hundredth has failed in `m7`.
    fn caches(objects: usize, members: usize) -> Vec<Arc<Row>> {
        let members: Vec<MemberName> = (0..members).map(|index| format!("m{index}").as_str().into()).collect();
        let row = |index: usize| {
            let (mood, worst) =
                if index % 100 == 99 { (Mood::Trouble, CopyState::Failed) } else { (Mood::Ready, CopyState::Ready) };
            let state = |member: &MemberName| if &**member == "m7" { worst } else { CopyState::Ready };
            let cells = members.iter().map(|member| Cell {
                member: member.clone(),
                state: state(member),
                is_failing: false,
                replicas: Some((1, 1)),
            });
            let resource =
                ResourceRef { kind: "Deployment".into(), name: format!("web-{index}"), ..Default::default() };
            Arc::new(Row {
                id: index.to_string(),
                resource,
                mood,
                reason: String::new(),
                message: String::new(),
                cells: cells.collect(),
                placement: None,
            })
        };
        (0..objects).map(row).collect()
    }

    #[test]
    fn a_large_fleet_makes_a_small_page_with_trouble_first() {
        let grid = Grid::new(caches(10_000, 100), "", 0);
        assert_eq!((grid.matches, grid.rows.len(), &*grid.rows[0].id), (10_000, PAGE, "99"));
        assert_eq!(grid.copies["m7"], [9_900, 100, 10_000]);
        assert!(serde_json::to_vec(&grid).unwrap().len() < 150_000);
    }

    #[test]
    fn an_object_behind_a_failed_rollout_is_in_trouble() {
        let placement = PlacementId { namespace: "shop".into(), name: "web".into() };
        let waiting = Row { mood: Mood::Moving, reason: "RollingOut".into(), ..Row::clone(&caches(1, 1)[0]) };
        let waiting = Arc::new(Row { placement: Some(placement.clone()), ..waiting });
        let shown = |phase| {
            let rollout = RolloutSpec { phase, ..Default::default() };
            let row = waiting.clone().under(&HashMap::from([(placement.clone(), &rollout)]));
            (row.mood, row.reason.clone())
        };
        assert_eq!(shown(Phase::RolledBack), (Mood::Trouble, "RolledBack".into()));
        assert_eq!(shown(Phase::Soaking), (Mood::Moving, "RollingOut".into()));
    }

    #[test]
    fn a_failing_canary_is_named_and_found_although_the_condition_names_the_member_that_waits() {
        let ready = serde_json::json!({"type": "Ready", "status": "False", "reason": "RollingOut",
            "message": "the rollout has not brought this content to a", "lastTransitionTime": "2030-01-01T00:00:00Z"});
        let propagation = serde_json::json!({"metadata": {}, "spec": muster_api::PropagationSpec::default(), "status": {
            "conditions": [ready],
            "clusters": [{"name": "a", "state": "Ready"}, {"name": "b", "state": "Applied", "message": "late; cause: X"}],
        }});
        let row = Arc::new(Row::from(serde_json::from_value::<Propagation>(propagation).unwrap()));
        assert_eq!((row.mood, &*row.reason, &*row.message), (Mood::Trouble, FAILING, "b: late; cause: X"));
        let found = |query| Grid::new(vec![row.clone()], query, 0).matches;
        assert_eq!(["state:failed", "member:b state:failed", "member:a state:failed"].map(found), [1, 1, 0]);
    }

    #[test]
    fn a_search_takes_words_a_member_and_a_state_and_never_pages_past_the_end() {
        let found = |query| Grid::new(caches(200, 9), query, 0).matches;
        assert_eq!(
            ["DEPLOY web-19", "state:failed", "member:m7 state:Failed", "member:m1 state:failed"].map(found),
            [11, 2, 2, 0]
        );
        assert_eq!(Grid::new(caches(60, 1), "", 500).rows.len(), 10);
    }
}
