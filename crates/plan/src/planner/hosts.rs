//! Another host's copy has the same label as ours. To every later stage it is an object that cannot be adopted.

use std::{borrow::Cow, sync::Arc};

use muster_api::PropagationSpec;

use super::{PlanContext, seat::MemberPlan};
use crate::{
    copy::{Foreign, Ownership},
    input::{ExistingObject, Input, MemberObservation, ObservedCopy},
    kinds::Sizing,
};

/// The sites as this host is to see them.
pub fn sites<'a>(input: &Input<'a>, propagation: Option<&PropagationSpec>) -> Cow<'a, [MemberObservation<'a>]> {
    let mut sites = Cow::Borrowed(input.sites);
    for (index, site) in input.sites.iter().enumerate() {
        if let Some(observed) = corrected(input, propagation, site) {
            sites.to_mut()[index].observed = observed;
        }
    }
    sites
}

fn corrected(input: &Input, propagation: Option<&PropagationSpec>, site: &MemberObservation) -> Option<ObservedCopy> {
    let (identity, uid) =
        (input.identity, input.propagation.and_then(|propagation| propagation.metadata.uid.as_deref()));
    identity.own?;
    let (live, claim) = match &site.observed {
        ObservedCopy::Managed(copy) if !identity.owns(copy.provenance(uid), propagation, Some(&site.member.name)) => {
            if let Some(reason) = &identity.unsynced_reason {
                return Some(ObservedCopy::Failing { reason: reason.clone(), refused: true });
            }
            (&copy.live, Ownership::OtherHost(copy.host))
        }
        ObservedCopy::Absent(ExistingObject::Foreign(foreign))
            if foreign.created_by.is_some_and(|host| identity.created(host)) =>
        {
            (&foreign.live, Ownership::MadeForCopies)
        }
        _ => return None,
    };
    Some(ObservedCopy::Absent(ExistingObject::Foreign(Arc::new(Foreign {
        live: live.clone(),
        claim,
        created_by: None,
    }))))
}

/// Records no share where another host's copy stands, so that once it is reclaimed it counts for what it runs.
pub fn leave_unrecorded(frame: &PlanContext, seats: &mut [MemberPlan]) {
    for seat in seats.iter_mut().filter(|seat| seat.other_host().is_some()) {
        seat.recorded &= frame.kind_rules.sizing == Sizing::Job && seat.old.is_some();
    }
}

/// What a Propagation's `host` should say. That of format 1 stays empty, which tells that its copies may be unmarked.
pub fn stamp(input: &Input, propagation: Option<&PropagationSpec>) -> String {
    let is_unmarked =
        propagation.is_some_and(|propagation| propagation.host.is_empty() && propagation.placement.is_some());
    input.identity.own.filter(|_| !is_unmarked).map(|own| own.to_string()).unwrap_or_default()
}
