//! A seeded run of random edits under overlapping faults, in rounds that each end with healing and a check.
//!
//! ```text
//! seed ─┬─ edits ──► clusters ◄── muster ◄── faults
//!       └─ model ──► checker ◄── what the clusters hold, and their audit logs
//! ```
//!
//! The model is written from `docs/`. This crate does not depend on the planner, so the two can share no code.

mod checker;
mod controllers;
mod edits;
mod faults;
mod features;
mod ledger;
mod manifests;
mod model;
mod probes;
mod promise;
mod seen;
mod site;
mod verdict;

use std::{
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use muster_sandbox::Flavour;

pub use self::promise::{Finding, Promise};
use self::{checker::Checker, edits::Edit, faults::Faults, model::MEMBERS, site::Site};
use crate::fleet::{Fleet, FleetBuilder};

/// In a run that wants more, a round has up to five times as many.
const FAULTS_PER_ROUND: usize = 30;
/// After one round in so many, the host is restored to how it was before that round.
const ROUNDS_PER_RESTORE: u8 = 5;
const LONGEST_PAUSE_MS: u64 = 200;
/// Backoff alone can take a minute.
const PATIENCE: Duration = Duration::from_secs(180);
/// How long muster must write nothing at the end of a round.
const LULL: Duration = Duration::from_secs(2);
/// The same at the end of a run of several rounds: longer than muster's slowest retry and its slowest status.
const LAST_LULL: Duration = Duration::from_secs(35);

/// A fleet with the members `a`, `b` and `c`, the last behind a tunnel, and a model of what has been asked of it.
pub struct Chaos {
    site: Site,
    checker: Checker,
    seed: u64,
    /// Every step so far, for the report of a failure.
    steps: Vec<String>,
    started: Instant,
}

impl Chaos {
    /// Starts the fleet, and places every template in every member but for one name that `a` holds itself: the
    /// ConfigMap `$ID-shop/web`. With an odd seed, two replicas of muster elect a leader. With a seed that ends in 8 or
    /// 9, the members run Kubernetes' own controllers.
    pub fn start(seed: u64) -> Self {
        let builder = Fleet::builder().members(0).flag("--removal-delay=1s").flag("--removal-limit=100000");
        let flavour = if seed % 10 >= 8 { Flavour::Full } else { Flavour::Bare };
        let join = |builder: FleetBuilder, name| builder.exclusive(name, flavour).unlisted(name);
        let site = Site::new(MEMBERS.into_iter().fold(builder, join).build(), seed % 2 == 1, flavour);
        let mut chaos = Self { site, checker: Checker::default(), seed, steps: Vec::new(), started: Instant::now() };
        Edit::opening().into_iter().for_each(|edit| chaos.edit(edit));
        chaos.require(&mut Faults::default(), LULL);
        assert_eq!(
            chaos.fleet().hub().condition("Placement", &format!("{}/all", probes::TENANTS), "Synced")["reason"],
            "NotPlaced"
        );
        chaos
    }

    pub fn fleet(&self) -> &Fleet {
        &self.site.fleet
    }

    /// Plays rounds until so many faults have struck, and returns a table of them. Panics if a promise is broken.
    pub fn run(&mut self, wanted: usize) -> String {
        let (mut rng, mut faults, mut rounds) = (Rng::with_seed(self.seed), Faults::default(), 0);
        let opening = self.steps.len();
        while faults.struck() < wanted {
            rounds += 1;
            assert!(rounds <= 4 * wanted.div_ceil(FAULTS_PER_ROUND), "too few faults strike:\n{faults}");
            let is_long = wanted > FAULTS_PER_ROUND;
            let backup = (is_long && rng.u8(..ROUNDS_PER_RESTORE) == 0)
                .then(|| (self.fleet().hub().back_up(), self.checker.back_up(&self.site)));
            let length = if is_long { rng.usize(FAULTS_PER_ROUND..=5 * FAULTS_PER_ROUND) } else { FAULTS_PER_ROUND };
            self.round(&mut rng, &mut faults, length);
            self.require(&mut faults, LULL);
            if let Some((backup, known)) = backup {
                self.note("restore the host".into());
                self.checker.restore(known);
                faults.restore_host(&self.site, &backup);
                self.require(&mut faults, LULL);
            }
            let (seed, elapsed) = (self.seed, self.started.elapsed().as_secs());
            eprintln!("seed {seed}: round {rounds} passed at {elapsed}s; {} faults have struck", faults.struck());
        }
        if wanted > FAULTS_PER_ROUND {
            self.require(&mut faults, LAST_LULL);
        }
        let edits = self.steps[opening..].iter().filter(|step| step.contains(" edit ")).count();
        format!("seed {}: {rounds} rounds and {edits} edits, and every check passed\n{faults}", self.seed)
    }

    /// Waits up to `patience` for the fleet to converge and be quiet for `lull`, and returns every broken promise.
    /// The next check starts from what this one saw.
    pub fn check(&mut self, patience: Duration, lull: Duration) -> Vec<Finding> {
        self.checker.check(&self.site, patience, lull, || {})
    }

    fn round(&mut self, rng: &mut Rng, faults: &mut Faults, length: usize) {
        // A restart would hide whatever muster gets stuck on, so half of the rounds have none.
        let (may_kill, mut begun) = (rng.bool(), 0);
        while begun < length {
            if rng.bool() {
                let edit = Edit::draw(rng, self.checker.world());
                if faults.lets_through(edit.cluster()) {
                    self.edit(edit);
                }
            } else if let Some(fault) = faults.begin(rng, &self.site, may_kill) {
                self.note(format!("begin {fault}"));
                begun += 1;
            }
            thread::sleep(Duration::from_millis(rng.u64(..LONGEST_PAUSE_MS)));
            faults.step(&self.site).into_iter().for_each(|fault| self.note(format!("end {fault}")));
        }
        faults.heal(&self.site);
        self.note("heal everything".into());
    }

    fn edit(&mut self, edit: Edit) {
        self.note(format!("edit {edit:?}"));
        edit.make(&self.site, &mut self.checker);
    }

    fn require(&mut self, faults: &mut Faults, lull: Duration) {
        // A Lease can still lapse after the faults have been lifted.
        let findings = self.checker.check(&self.site, PATIENCE + lull, lull, || faults.revive(&self.site));
        let findings = Vec::from_iter(findings.iter().map(ToString::to_string));
        assert!(findings.is_empty(), "seed {} broke a promise:\n{}", self.seed, findings.join("\n"));
        self.note("check passed".into());
    }

    fn note(&mut self, step: String) {
        self.steps.push(format!("{:8.2}s {step}", self.started.elapsed().as_secs_f64()));
    }
}

impl Drop for Chaos {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "--- the steps\n{}\n--- to play them again: make chaos SEED={}",
                self.steps.join("\n"),
                self.seed
            );
        }
    }
}
