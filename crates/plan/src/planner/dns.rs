//! Keeps a member's replicas while DNS may still send it traffic.

use muster_api::ReplicaRecord;

use super::{context::PlanContext, stages::Assignment};
use crate::dns::DnsHold;

/// What the member's copy waits for before it may stop serving.
pub fn wait(cx: &PlanContext, member: &Assignment) -> Option<String> {
    match member.observed.dns {
        DnsHold::Weighted => Some("the host's DNSEndpoints to show its weight as zero".into()),
        DnsHold::Until(time) if !cx.is_past(time) => Some(format!("the TTL of its DNS record, until {time}")),
        DnsHold::Until(_) | DnsHold::None => None,
    }
}

/// A member whose share has gone keeps all its replicas, since it keeps all its traffic until resolvers ask again.
pub fn keep_replicas(cx: &PlanContext, members: &mut [Assignment], replicas: &mut ReplicaRecord) {
    for member in members.iter_mut().filter(|it| it.is_selected() && it.share == 0 && replicas.total > 0) {
        let Some((command, live)) = member.command.zip(member.replicas()) else { continue };
        member.departs = command == 0 && (live.desired > 0 || live.ready > 0);
        if command < live.desired && wait(cx, member).is_some() {
            member.command = (!member.yields).then_some(live.desired);
            replicas.moving = true;
        }
    }
}
