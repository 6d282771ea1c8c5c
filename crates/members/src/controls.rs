//! Leaves a log line and an event when someone suspends, cordons or drains a member, or undoes that.

use muster_api::{
    MemberCluster, MemberClusterSpec,
    labels::{CORDON_TAINT, DRAIN_TAINT},
};
use muster_runtime::events::{Notice, Recorder};

pub fn tell(recorder: &Recorder, old: &MemberCluster, new: &MemberCluster) {
    let member = new.metadata.name.as_deref().unwrap_or_default();
    for (reason, message) in changes(&old.spec, &new.spec).filter(|_| old.metadata.uid == new.metadata.uid) {
        tracing::info!(%member, "{message}");
        recorder.on_member(new, Notice::normal(reason, message.to_owned()));
    }
}

fn changes(old: &MemberClusterSpec, new: &MemberClusterSpec) -> impl Iterator<Item = (&'static str, &'static str)> {
    let [was, is] = [old, new].map(|spec| {
        let has = |key| spec.taints.iter().any(|taint| taint.key == key);
        [spec.suspend, has(CORDON_TAINT), has(DRAIN_TAINT)]
    });
    let is_closed = |[_, cordoned, draining]: [bool; 3]| cordoned || draining;
    let all = [
        (is[0] && !was[0], "MemberSuspended", "suspended: nothing is written to it"),
        (was[0] && !is[0], "MemberResumed", "resumed: it is written to again"),
        (is[1] && !was[1], "MemberCordoned", "cordoned: it gets no new copies"),
        (is[2] && !was[2], "MemberDraining", "draining: the workloads that can move leave it"),
        (is_closed(was) && !is_closed(is), "MemberUncordoned", "uncordoned: it gets copies again"),
    ];
    all.into_iter().filter(|(happened, ..)| *happened).map(|(_, reason, message)| (reason, message))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn each_change_is_told_once_and_other_taints_never() {
        let told = |old: &Value, new: &Value| {
            Vec::from_iter(changes(&from_value(old.clone()).unwrap(), &from_value(new.clone()).unwrap()).map(|it| it.0))
        };
        let taint = |key| json!({"key": key, "effect": "NoSchedule"});
        let open = json!({"taints": [taint("gpu")]});
        let closed = json!({"suspend": true, "taints": [taint(CORDON_TAINT), taint(DRAIN_TAINT)]});
        assert_eq!(told(&open, &closed), ["MemberSuspended", "MemberCordoned", "MemberDraining"]);
        assert_eq!(told(&closed, &open), ["MemberResumed", "MemberUncordoned"]);
        assert_eq!([told(&closed, &closed), told(&json!({}), &open)].concat(), [""; 0]);
    }
}
