//! Another host's copy has the same label as ours. To every later stage it is an object that cannot be adopted.

use std::{borrow::Cow, sync::Arc};

use muster_api::PropagationSpec;

use super::{Frame, seat::Seat};
use crate::{
    copy::{Claim, Foreign},
    input::{Input, Occupant, Seen, Site},
    kinds::Sizing,
};

/// The sites as this host is to see them.
pub fn sites<'a>(input: &Input<'a>, record: Option<&PropagationSpec>) -> Cow<'a, [Site<'a>]> {
    let mut sites = Cow::Borrowed(input.sites);
    for (index, site) in input.sites.iter().enumerate() {
        if let Some(seen) = corrected(input, record, site) {
            sites.to_mut()[index].seen = seen;
        }
    }
    sites
}

fn corrected(input: &Input, record: Option<&PropagationSpec>, site: &Site) -> Option<Seen> {
    let (identity, uid) = (input.identity, input.record.and_then(|record| record.metadata.uid.as_deref()));
    identity.own?;
    let (live, claim) = match &site.seen {
        Seen::Ours(copy) if !identity.owns(copy.provenance(uid), record, Some(&site.member.name)) => {
            if let Some(reason) = &identity.doubt {
                return Some(Seen::Failing { reason: reason.clone(), refused: true });
            }
            (&copy.live, Claim::OtherHost(copy.host))
        }
        Seen::Absent(Occupant::Foreign(foreign)) if foreign.created_by.is_some_and(|host| identity.created(host)) => {
            (&foreign.live, Claim::MadeForCopies)
        }
        _ => return None,
    };
    Some(Seen::Absent(Occupant::Foreign(Arc::new(Foreign { live: live.clone(), claim, created_by: None }))))
}

/// Records no share where another host's copy stands, so that once it is reclaimed it counts for what it runs.
pub fn leave_unrecorded(frame: &Frame, seats: &mut [Seat]) {
    for seat in seats.iter_mut().filter(|seat| seat.other_host().is_some()) {
        seat.recorded &= frame.adapter.sizing == Sizing::Job && seat.old.is_some();
    }
}

/// What a Propagation's `host` should say. That of format 1 stays empty, which tells that its copies may be unmarked.
pub fn stamp(input: &Input, record: Option<&PropagationSpec>) -> String {
    let is_unmarked = record.is_some_and(|record| record.host.is_empty() && record.placement.is_some());
    input.identity.own.filter(|_| !is_unmarked).map(|own| own.to_string()).unwrap_or_default()
}
