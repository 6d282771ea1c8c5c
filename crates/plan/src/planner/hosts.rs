//! Another host's copy has the same label as ours. To every later stage it is an object that cannot be adopted.

use std::{borrow::Cow, sync::Arc};

use muster_api::PropagationSpec;

use super::{context::PlanContext, stages::Assignment};
use crate::{
    copy::{Foreign, Ownership},
    input::{ExistingObject, Input, MemberObservation, ObservedCopy},
    kinds::Sizing,
};

/// The members in the order of their names, as this host is to see them.
pub fn observations<'a>(input: &Input<'a>, propagation: Option<&PropagationSpec>) -> Cow<'a, [MemberObservation<'a>]> {
    let mut members = Cow::Borrowed(input.members);
    for (index, member) in input.members.iter().enumerate() {
        if let Some(observed) = corrected(input, propagation, member) {
            members.to_mut()[index].observed = observed;
        }
    }
    if !members.is_sorted_by_key(|it| &it.member.name) {
        members.to_mut().sort_by_key(|it| &it.member.name);
    }
    members
}

fn corrected(input: &Input, propagation: Option<&PropagationSpec>, at: &MemberObservation) -> Option<ObservedCopy> {
    let identity = input.identity;
    identity.own?;
    let uid = input.propagation.and_then(|propagation| propagation.metadata.uid.as_deref());
    let (version, live, claim) = match &at.observed {
        ObservedCopy::Managed(copy) if !identity.owns(copy.provenance(uid), propagation, Some(&at.member.name)) => {
            if let Some(reason) = &identity.unsynced_reason {
                return Some(ObservedCopy::Failing { reason: reason.clone(), refused: true });
            }
            (&copy.version, &copy.live, Ownership::OtherHost(copy.host))
        }
        ObservedCopy::Absent(ExistingObject::Foreign(foreign))
            if foreign.created_by.is_some_and(|host| identity.created(host)) =>
        {
            (&foreign.version, &foreign.live, Ownership::Reserved)
        }
        _ => return None,
    };
    let foreign = Foreign { version: version.clone(), live: live.clone(), claim, created_by: None };
    Some(ObservedCopy::Absent(ExistingObject::Foreign(Arc::new(foreign))))
}

/// Records no share where another host's copy stands, so that once it is reclaimed it counts for what it runs.
pub fn leave_unrecorded(cx: &PlanContext, members: &mut [Assignment]) {
    for member in members.iter_mut().filter(|it| it.is_other_hosts()) {
        member.set_recorded(member.recorded && cx.kind_rules.sizing == Sizing::Job && member.old.is_some());
    }
}

/// What a Propagation's `host` should say. That of format 1 stays empty, which tells that its copies may be unmarked.
pub fn stamp(input: &Input, propagation: Option<&PropagationSpec>) -> String {
    let is_unmarked =
        propagation.is_some_and(|propagation| propagation.host.is_empty() && propagation.placement.is_some());
    input.identity.own.filter(|_| !is_unmarked).map(|own| own.to_string()).unwrap_or_default()
}
