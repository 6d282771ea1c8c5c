//! What the probes had ready in each member, for the promises that hold at every moment and not only at rest.

use std::collections::BTreeSet;

use super::{
    features::HOOKED,
    model::MEMBERS,
    probes::{CANARY, MOVING, REPLICAS, STAGED},
    promise::{Finding, Promise},
    seen::Seen,
};

#[derive(Default)]
pub(super) struct Ledger {
    /// By workload and member. It rises before the truth does and falls after it, so a shortfall here is a real one.
    ready: [[u64; MEMBERS.len()]; MOVING.len()],
    /// The workload had all of its replicas at the last look.
    was_whole: [bool; MOVING.len()],
    /// The images that the canary has had ready, and those that have been reported.
    proven: BTreeSet<String>,
    /// The images of the hooks that have ended in each member, and those that have been reported.
    pub migrated: [BTreeSet<String>; MEMBERS.len()],
    pub findings: Vec<Finding>,
}

impl Ledger {
    /// `copies` are all the probes in the member, and those that are `due` are about to be made ready.
    pub fn record(&mut self, member: usize, copies: &[Seen], is_due: impl Fn(&Seen) -> bool) {
        let named = |name| copies.iter().find(|it| it.metadata("name") == name);
        for (at, name) in MOVING.into_iter().enumerate() {
            let ready = |it: &Seen| if is_due(it) { it.replicas() } else { it.replicas().min(it.ready_replicas()) };
            self.ready[at][member] = named(name).map_or(0, ready);
            let is_whole = self.ready[at].iter().sum::<u64>() >= REPLICAS;
            if std::mem::replace(&mut self.was_whole[at], is_whole) && !is_whole {
                let detail = format!("{name} has {REPLICAS} replicas, and only {:?} were ready", self.ready[at]);
                self.findings.push(Promise::MakesBeforeItBreaks.broken(detail));
            }
        }
        if let Some(copy) = named(HOOKED).filter(|it| self.migrated[member].insert(it.image().to_owned())) {
            let detail = format!("{} got {} before its hook had run", MEMBERS[member], copy.image());
            self.findings.push(Promise::ReadyNeedsEvidence.broken(detail));
        }
        match named(STAGED) {
            Some(copy) if member == CANARY => {
                self.proven.extend((is_due(copy) && copy.replicas() > 0).then(|| copy.image().to_owned()));
            }
            Some(copy) if self.proven.insert(copy.image().to_owned()) => {
                let detail = format!("{} got {}, which the canary never had ready", MEMBERS[member], copy.image());
                self.findings.push(Promise::ReadyNeedsEvidence.broken(detail));
            }
            _ => {}
        }
    }
}
