//! What one write would come to, without making it.

use std::{collections::BTreeMap, sync::Arc};

use muster_api::{CopyState, MemberName};
use muster_apply::{Contents, can_detach, contents_of, held_by};
use muster_index::{Snapshot, settled};
use muster_plan::{
    content::Desired,
    copy::ManagedCopy,
    input::{ExistingObject, ObservedCopy},
    json::items,
    kinds::{Sizing, WHEN_SCALED, deletes_claims, kind_rules},
    order::turn::TurnKind,
    output::{Action, Step},
};
use serde::Serialize;

use crate::{
    reasons,
    state::{Planned, PreviewState},
};

/// Among how many earlier members a write looks for one that is the same.
const NEIGHBOURS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum CopyAction {
    Create,
    Update,
    Adopt,
    Conflict,
    Remove,
    Release,
    #[default]
    None,
}

/// The sum of the writes to one copy.
#[derive(Clone, Default, PartialEq)]
pub struct SimulatedWrite {
    pub action: CopyAction,
    /// The last that was applied.
    pub desired: Option<Desired>,
    pub replicas_before: Option<u32>,
    /// What the planner said when it called for it.
    pub message: String,
    pub held: bool,
    pub stopped: bool,
    pub data: Option<DataFate>,
    /// It waits for a rollout to reach the member.
    pub staged: bool,
    /// It is a creation or a change, which waits for the Placement's prerequisites.
    pub takes_turn: bool,
    /// It has muster's own rights, even in a member that impersonates.
    pub privileged: bool,
}

/// What a write does to claims, volumes or snapshots, each with words for them.
#[derive(Clone, PartialEq)]
pub enum DataFate {
    Kept(String),
    Destroyed(String),
    /// They cannot be listed, because of this.
    Unknown(String),
}

/// Adds the step to the object's `writes`, and puts the copy in the state as written and ready.
pub fn simulate_write(
    state: &mut PreviewState,
    planned: &Planned,
    step: &Step,
    desired: &Desired,
    writes: &mut BTreeMap<MemberName, Arc<SimulatedWrite>>,
) -> Option<ManagedCopy> {
    let (key, member) = (&planned.snapshot.key, &step.status.name);
    let before = match planned.observed(member) {
        Ok(ObservedCopy::Managed(copy)) => Some((&copy.version, &copy.live)),
        Ok(ObservedCopy::Absent(ExistingObject::Foreign(foreign))) => Some((&foreign.version, &foreign.live)),
        _ => None,
    };
    let action = match step.action {
        Action::Create(_) => CopyAction::Create,
        Action::Adopt { .. } => CopyAction::Adopt,
        _ => CopyAction::Update,
    };
    let replicas_before = before.and_then(|(_, live)| live.vitals.replicas).map(|replicas| replicas.desired);
    let first =
        || SimulatedWrite { action, replicas_before, message: step.status.message.clone(), ..Default::default() };
    let mut write = writes.remove(member).map_or_else(first, Arc::unwrap_or_clone);
    if matches!(write.action, CopyAction::Remove | CopyAction::Release) {
        (write.action, write.message) = (action, "it replaces an earlier copy".into());
    }
    (write.desired, write.privileged) = (Some(desired.clone()), step.privileged);
    if kind_rules(&key.kind).sizing == Sizing::Ordinals && desired.replicas.is_some_and(|it| Some(it) < replicas_before)
    {
        let (manifest, claims) = (desired.content.manifest(), "the claims of the replicas that stop".to_owned());
        if !items(&manifest["spec"]["volumeClaimTemplates"]).is_empty() {
            let fate = if deletes_claims(&manifest, WHEN_SCALED) { DataFate::Destroyed } else { DataFate::Kept };
            write.data = Some(fate(claims));
        }
    }
    write.staged |= planned.behind.contains(member);
    write.takes_turn |= step.turn.is_some_and(|it| it.kind != TurnKind::Restore);
    let alike = writes
        .range::<MemberName, _>(..member)
        .rev()
        .take(NEIGHBOURS)
        .map(|(_, it)| it)
        .find(|it| ***it == write)
        .cloned();
    writes.insert(member.clone(), alike.unwrap_or_else(|| write.into()));
    let index = state.index();
    let uid = index.propagations.get(key).present().and_then(|it| it.metadata.uid.clone()).unwrap_or_default();
    let copy =
        settled(&planned.snapshot.kind.reader, desired.manifest(&index.settings.federation, &uid), desired, before)?;
    state.memory.set_copy(member, key, Some(copy.clone()));
    Some(copy)
}

/// What a removal comes to, by the reads that the lane would make. Its action is `None` if the copy would be kept.
pub async fn simulate_removal(state: &PreviewState, planned: &Planned, step: &Step) -> SimulatedWrite {
    let (index, Snapshot { key, members, .. }, member) = (state.index(), &planned.snapshot, &step.status.name);
    let leaver = members.iter().find(|it| it.name == *member && step.status.state == CopyState::Removing);
    let write = SimulatedWrite {
        action: CopyAction::Release,
        message: leaver.map_or("the Job's TTL has passed".into(), |member| reasons::chosen(&index, planned, member)),
        replicas_before: step.status.replicas,
        stopped: matches!(step.action, Action::Release { stop: true, .. }),
        staged: planned.behind.contains(member),
        privileged: step.privileged,
        ..Default::default()
    };
    let (client, target, or_release) = match (state.clusters.member(member), &step.action) {
        (Some(client), Action::Delete(target)) => (client, target, None),
        (Some(client), Action::DeleteKeepingData { target, or_release }) => (client, target, Some(*or_release)),
        _ => return write,
    };
    let data = match held_by(client, key, &target.uid(), false).await.as_deref() {
        _ if kind_rules(&key.kind).is_data => Some(DataFate::Destroyed("its data".into())),
        Err(error) => Some(DataFate::Unknown(error.to_string())),
        Ok([]) => None,
        Ok(held @ [first, rest @ ..]) => {
            let all = if rest.is_empty() { first.to_string() } else { format!("{first} and {} more", rest.len()) };
            match or_release {
                None => Some(DataFate::Destroyed(all)),
                Some(_) if can_detach(key, &target.uid(), held) => Some(DataFate::Kept(all)),
                Some(true) => return SimulatedWrite { data: Some(DataFate::Kept(all)), ..write },
                Some(false) => {
                    let data = Some(DataFate::Kept(first.to_string()));
                    return SimulatedWrite { action: CopyAction::None, data, ..write };
                }
            }
        }
    };
    match contents_of(client, key, &|kind, object| index.owns(kind, object)).await {
        Ok(Contents::Foreign(what)) => {
            SimulatedWrite { message: format!("{}; it holds {what}, which is not muster's", write.message), ..write }
        }
        _ => SimulatedWrite { action: CopyAction::Remove, data, ..write },
    }
}
