//! What goes wrong. A fault lasts for a number of steps, so that the seed decides how faults overlap.

use std::{collections::BTreeMap, fmt};

use fastrand::Rng;
use nix::sys::signal::Signal;

use super::{model::MEMBERS, site::Site};
use crate::{
    cluster::{Backup, Cluster},
    proxy::{Fault, Request, Verb},
    wait::eventually,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    KillMuster,
    /// It gets SIGTERM, and so hands its Lease on.
    TerminateMuster,
    FreezeMuster,
    KillAgent,
    FreezeAgent,
    /// The tunnel is closed, and the agent may dial again at once.
    CloseTunnel,
    /// The tunnel carries nothing, and neither end is told.
    LoseTunnel,
    Stop,
    Freeze,
    Cut,
    Hang,
    /// Ends the watches, and answers every request with this code.
    Answer(u16),
    AnswerWrites(u16),
    /// Ends the watches with this code in an event.
    WatchError(u16),
    /// Writes take effect, and are answered with 500.
    LoseAnswers,
    /// Watch events come late.
    StallWatches,
}

/// Each with its weight. A real restart of an API server takes as long as dozens of the others.
const KINDS: [(Kind, u32); 21] = [
    (Kind::KillMuster, 8),
    (Kind::TerminateMuster, 8),
    (Kind::FreezeMuster, 3),
    (Kind::KillAgent, 4),
    (Kind::FreezeAgent, 3),
    (Kind::CloseTunnel, 4),
    (Kind::LoseTunnel, 3),
    (Kind::Stop, 1),
    (Kind::Freeze, 8),
    (Kind::Cut, 4),
    (Kind::Hang, 4),
    (Kind::Answer(410), 6),
    (Kind::Answer(429), 6),
    (Kind::Answer(500), 6),
    (Kind::AnswerWrites(429), 4),
    (Kind::AnswerWrites(500), 4),
    (Kind::WatchError(410), 5),
    (Kind::WatchError(429), 3),
    (Kind::WatchError(500), 3),
    (Kind::LoseAnswers, 10),
    (Kind::StallWatches, 10),
];

/// Two faults that act on one thing cannot overlap, since the end of one would end the other.
#[derive(PartialEq)]
enum Target {
    Muster(usize),
    Agent,
    Tunnel,
    Processes(usize),
    Link(usize),
    Requests(usize, Kind),
}

struct Active {
    kind: Kind,
    /// The host is 0, and the members follow.
    cluster: usize,
    /// Of muster.
    replica: usize,
    steps_left: u8,
    /// Present for a fault that strikes only if a request meets it.
    rule: Option<Fault>,
    struck: bool,
}

#[derive(Default)]
pub(super) struct Faults {
    active: Vec<Active>,
    /// By description: how many were injected, and how many of those struck.
    tally: BTreeMap<String, (usize, usize)>,
    /// How often muster gave up starting or lost its Lease, and was started again as a kubelet would.
    exits: usize,
}

impl Faults {
    /// Draws a fault and begins it, unless it clashes with one that is under way.
    pub fn begin(&mut self, rng: &mut Rng, site: &Site, may_kill: bool) -> Option<String> {
        let mut ticket = rng.u32(..KINDS.iter().map(|(_, weight)| weight).sum::<u32>());
        let (kind, _) =
            KINDS.into_iter().find(|(_, weight)| ticket.checked_sub(*weight).map(|rest| ticket = rest).is_none())?;
        // One in eight lasts long enough for a member to be given up.
        let steps_left = if rng.u8(..8) == 0 { rng.u8(30..60) } else { rng.u8(1..10) };
        let (cluster, replica) = (rng.usize(..=MEMBERS.len()), rng.usize(..site.replicas().len()));
        let mut fault = Active { kind, cluster, replica, steps_left, rule: None, struck: true };
        if (matches!(kind, Kind::KillMuster | Kind::TerminateMuster) && !may_kill)
            || self.active.iter().any(|it| it.target() == fault.target())
        {
            return None;
        }
        fault.begin(site);
        let description = format!("{fault} for {steps_left} steps");
        self.active.push(fault);
        Some(description)
    }

    /// Whether an administrator can reach the cluster.
    pub fn lets_through(&self, cluster: usize) -> bool {
        self.active.iter().all(|fault| fault.target() != Target::Processes(cluster))
    }

    /// Ends the faults whose time is up, and names them.
    pub fn step(&mut self, site: &Site) -> Vec<String> {
        self.active.iter_mut().for_each(|fault| fault.steps_left -= 1);
        let over: Vec<_> = self.active.extract_if(.., |fault| fault.steps_left == 0).collect();
        let names = over.iter().map(ToString::to_string).collect();
        over.into_iter().for_each(|fault| self.end(fault, site));
        self.revive(site);
        names
    }

    pub fn heal(&mut self, site: &Site) {
        std::mem::take(&mut self.active).into_iter().for_each(|fault| self.end(fault, site));
        // A muster that started while the host was failing may be about to give up.
        let is_ready = || {
            self.revive(site);
            Vec::from_iter(site.replicas().iter().map(|replica| replica.http_get("/readyz")))
        };
        let leads =
            |answer: &Option<(u16, String)>| matches!(answer, Some((200, body)) if !body.contains("standing by"));
        eventually(is_ready, |answers| answers.iter().any(leads));
    }

    pub fn restore_host(&mut self, site: &Site, backup: &Backup) {
        site.fleet.hub().restore(backup);
        let (injected, struck) = self.tally.entry("Restore of the host".into()).or_default();
        (*injected, *struck) = (*injected + 1, *struck + 1);
        self.heal(site);
    }

    pub fn struck(&self) -> usize {
        self.tally.values().map(|(_, struck)| struck).sum()
    }

    /// Starts each replica again that has given up, as a kubelet would.
    pub fn revive(&mut self, site: &Site) {
        for (index, replica) in site.replicas().into_iter().enumerate() {
            if replica.is_running() || self.active.iter().any(|fault| fault.target() == Target::Muster(index)) {
                continue;
            }
            let logs = replica.logs();
            let run = logs.rsplit(" listening address=").next().unwrap_or_default();
            let gave_up = !run.contains(" starting controllers=") || run.contains("lost the Lease");
            assert!(
                gave_up && !run.contains("panicked"),
                "muster may exit only when the host fails it as it starts or leads:{run}"
            );
            self.exits += 1;
            replica.spawn();
        }
    }

    fn end(&mut self, fault: Active, site: &Site) {
        fault.end(site);
        let place = match (fault.target(), fault.cluster) {
            (Target::Muster(_) | Target::Agent | Target::Tunnel, _) => "",
            (_, 0) => " in the host",
            _ => " in a member",
        };
        let (injected, struck) = self.tally.entry(format!("{:?}{place}", fault.kind)).or_default();
        *injected += 1;
        *struck += usize::from(fault.rule.map_or(fault.struck, |rule| rule.hits() > 0));
    }
}

impl Active {
    fn target(&self) -> Target {
        match self.kind {
            Kind::KillMuster | Kind::TerminateMuster | Kind::FreezeMuster => Target::Muster(self.replica),
            Kind::KillAgent | Kind::FreezeAgent => Target::Agent,
            Kind::CloseTunnel | Kind::LoseTunnel => Target::Tunnel,
            Kind::Stop | Kind::Freeze => Target::Processes(self.cluster),
            Kind::Cut | Kind::Hang => Target::Link(self.cluster),
            kind => Target::Requests(self.cluster, kind),
        }
    }

    fn cluster<'a>(&self, site: &'a Site) -> &'a Cluster {
        self.cluster.checked_sub(1).map_or(site.fleet.hub(), |member| &site.fleet.members()[member])
    }

    fn begin(&mut self, site: &Site) {
        let (cluster, proxy) = (self.cluster(site), self.cluster(site).proxy());
        let muster = site.replicas()[self.replica];
        match self.kind {
            Kind::KillMuster => muster.kill(),
            Kind::TerminateMuster => muster.signal(Signal::SIGTERM),
            Kind::FreezeMuster => muster.signal(Signal::SIGSTOP),
            Kind::KillAgent => site.agent.kill(),
            Kind::FreezeAgent => site.agent.signal(Signal::SIGSTOP),
            Kind::CloseTunnel => site.relay.close_connections(),
            Kind::LoseTunnel => site.relay.forget_connections(),
            Kind::Stop => cluster.stop(),
            Kind::Freeze => cluster.freeze(),
            Kind::Cut => proxy.cut(),
            Kind::Hang => proxy.hang(),
            Kind::Answer(code) => {
                // An API server says 410 only of a version to list or watch from.
                let matching = move |it: &Request| code != 410 || matches!(it.verb, Verb::List | Verb::Watch);
                self.rule = Some(proxy.answer(code, matching));
                proxy.end_watches(None);
            }
            Kind::AnswerWrites(code) => self.rule = Some(proxy.answer(code, Request::is_write)),
            Kind::WatchError(code) => self.struck = proxy.end_watches(Some(code)) > 0,
            Kind::LoseAnswers => self.rule = Some(proxy.replace_answers(500, Request::is_write)),
            Kind::StallWatches => self.rule = Some(proxy.stall_watches(|_| true)),
        }
    }

    fn end(&self, site: &Site) {
        let muster = site.replicas()[self.replica];
        match self.kind {
            // One that has not stopped by now is killed, as a kubelet would.
            Kind::KillMuster | Kind::TerminateMuster => {
                muster.kill();
                muster.spawn();
            }
            Kind::FreezeMuster => muster.signal(Signal::SIGCONT),
            Kind::KillAgent => site.agent.start(),
            Kind::FreezeAgent => site.agent.signal(Signal::SIGCONT),
            Kind::LoseTunnel => site.relay.close_connections(),
            Kind::Stop => self.cluster(site).start(),
            Kind::Freeze => self.cluster(site).thaw(),
            Kind::Cut | Kind::Hang => self.cluster(site).proxy().reconnect(),
            _ => self.rule.iter().for_each(Fault::lift),
        }
    }
}

impl fmt::Display for Active {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.target(), self.cluster.checked_sub(1)) {
            (Target::Muster(_) | Target::Agent | Target::Tunnel, _) => write!(formatter, "{:?}", self.kind),
            (_, member) => write!(formatter, "{:?} in {}", self.kind, member.map_or("the host", |it| MEMBERS[it])),
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{:<32}{:>9}{:>9}", "fault", "injected", "struck")?;
        for (name, (injected, struck)) in &self.tally {
            writeln!(formatter, "{name:<32}{injected:>9}{struck:>9}")?;
        }
        let injected: usize = self.tally.values().map(|(injected, _)| injected).sum();
        writeln!(formatter, "{:<32}{injected:>9}{:>9}", "all", self.struck())?;
        write!(formatter, "muster gave up starting or leading against a failing host {} times", self.exits)
    }
}
