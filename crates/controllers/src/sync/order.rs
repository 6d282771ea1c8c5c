//! What must reach a member before an object does: its Namespace, enforced objects, and its dependencies.
//!
//! Kubernetes gets by in any order, at the cost of pods that fail to start for a while. So nothing waits for long, or
//! for something that has failed.

use std::time::Duration;

use muster_api::{CopyState, GroupKind, MemberName, ObjectKey, PropagationSpec};
use muster_plan::{
    bundle::role_of,
    kinds::kind_rules,
    placement::Subject,
    tenants::{Access, RBAC},
};

use super::gather::Gathered;
use crate::engine::{Engine, memo::Sighting};

/// The longest that an object waits for others.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// What goes ahead of a first copy, apart from its dependencies.
pub fn groundwork(engine: &Engine, key: &ObjectKey, gathered: &Gathered) -> Vec<ObjectKey> {
    if key.namespace.is_empty() {
        return Vec::new();
    }
    let mut ahead = vec![ObjectKey::new(GroupKind::new("", "Namespace"), "", &key.namespace)];
    let is_workload = |kind: &GroupKind| kind_rules(kind).pod_spec.is_some();
    let enforced = if is_workload(&key.kind) { engine.placements.enforced() } else { Vec::new() };
    let home_labels = gathered.namespace.as_deref().present().map(|namespace| &namespace.labels);
    for placement in enforced {
        let is_named =
            |kind: &GroupKind| !is_workload(kind) && placement.resources.iter().any(|it| it.covers(kind, true));
        for kind in engine.kinds.all_running().into_iter().filter(|kind| is_named(&kind.kind)) {
            let templates = kind.watched(&key.namespace).into_iter();
            ahead.extend(
                templates
                    .filter(|(key, it)| placement.selects(Subject { key, labels: &it.labels, home_labels }))
                    .map(|(key, _)| key),
            );
        }
    }
    ahead
}

/// The Role that a RoleBinding must wait for, however long. The host let a tenant write it because of what that Role
/// grants there, so it must never bind another of that name.
pub fn own_role(
    engine: &Engine,
    key: &ObjectKey,
    gathered: &Gathered,
    record: &PropagationSpec,
    member: &MemberName,
) -> Option<ObjectKey> {
    let role = role_of(key, gathered.template_in(key, member)?)?;
    let is_trusted = match &record.source {
        Some(bundle) if bundle.namespace.is_empty() => true,
        Some(_) => gathered.source.bundle.as_ref().is_some_and(|bundle| bundle.was_checked_for_bind(key, &role)),
        None => record.privileged || engine.rbac.least_access(&key.namespace, RBAC, "rolebindings") == Ok(Access::Full),
    };
    (!is_trusted).then_some(role)
}

/// Whether the member has the object as the same source gives it, in the same revision.
pub fn is_in_place(engine: &Engine, key: &ObjectKey, beside: &PropagationSpec, member: &MemberName) -> bool {
    let (Some(record), Some(report)) = (engine.records.get(key).present(), engine.board.memos.lock().report(key))
    else {
        return false;
    };
    let is_in_step = |copy: &Sighting| copy.current && (!copy.behind || record.spec.placement == beside.placement);
    record.spec.source == beside.source && report.sighting(member).is_some_and(is_in_step)
}

pub fn dependencies<'a>(record: &'a PropagationSpec, member: &'a MemberName) -> impl Iterator<Item = ObjectKey> + 'a {
    record.dependencies.iter().filter(|it| it.is_in(member)).map(|it| it.key(&record.resource.namespace))
}

/// Whether the object is about to be written to this member.
pub fn is_pending(engine: &Engine, key: &ObjectKey, member: &MemberName) -> bool {
    let is_active = engine.board.keys.is_active(key);
    let report = engine.board.memos.lock().report(key);
    let copy = report.as_ref().and_then(|report| report.status.cluster(member));
    is_active || copy.is_some_and(|copy| copy.state == CopyState::Pending)
}
