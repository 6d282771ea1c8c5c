//! The command line.

use std::{fmt, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{ValueEnum, builder::RangedU64ValueParser};

const MOST_REAL_MEMBERS: usize = 50;

/// Measures `muster run`, with its default flags, on real API servers
#[derive(Clone, clap::Parser)]
pub struct Flags {
    /// What to measure; each scenario gets new clusters
    #[arg(value_name = "SCENARIO", default_values = ["core", "burst", "frozen"])]
    scenarios: Vec<Scenario>,
    /// Run every scenario but `churn`
    #[arg(long, conflicts_with = "scenarios")]
    all: bool,
    /// The binary to measure
    #[arg(long, default_value = "target/release/muster", value_name = "PATH")]
    pub muster: PathBuf,
    /// The folder for each scenario's table, chart and log
    #[arg(long, default_value = "target/bench", value_name = "DIR")]
    pub out: PathBuf,
    /// Member clusters [default: 5; 3 in `churn`, 20 in `breadth`, 100 in `files`, 1000 in `simulated` and `redial`]
    #[arg(long = "members", value_name = "N", value_parser = count(10_000))]
    given_members: Option<usize>,
    #[arg(skip)]
    pub members: usize,
    /// Writes in flight to the host
    #[arg(long, default_value = "8", value_name = "N", value_parser = count(100))]
    pub writers: usize,
    /// Deployments in a burst [default: 1000; 3000 in `fair`, 200 in `breadth` and `simulated`, 10 in `redial`, 10000 in `files`, 30 a cycle in `churn`]
    #[arg(long = "objects", value_name = "N", value_parser = count(1_000_000))]
    given_objects: Option<usize>,
    #[arg(skip)]
    pub objects: usize,
    /// Bursts through muster in `core` and `breadth`, each between two direct ones, and pairs of bursts in `tunnel`
    #[arg(long, default_value = "5", value_name = "N", value_parser = count(100))]
    pub rounds: usize,
    /// Edits behind each percentile
    #[arg(long, default_value = "200", value_name = "N", value_parser = count(1_000_000))]
    pub edits: usize,
    /// Deployments at the end of `scale`
    #[arg(long, default_value = "10000", value_name = "N", value_parser = count(1_000_000))]
    pub many: usize,
    /// Secrets and ConfigMaps in `unrelated`
    #[arg(long, default_value = "20000", value_name = "N", value_parser = count(1_000_000))]
    pub unrelated: usize,
    /// Placements in `placements`
    #[arg(long, default_value = "2000", value_name = "N", value_parser = count(1_000_000))]
    pub placements: usize,
    /// Namespaces at the end of `namespaces`
    #[arg(long, default_value = "1000", value_name = "N", value_parser = count(1_000_000))]
    pub namespaces: usize,
    /// Deployments in `rollout`
    #[arg(long, default_value = "50", value_name = "N", value_parser = count(1000))]
    pub rollouts: usize,
    /// Pods in `inventory`, over all members
    #[arg(long, default_value = "100000", value_name = "N", value_parser = count(1_000_000))]
    pub pods: usize,
    /// Endpoints in `services`, over all members
    #[arg(long, default_value = "5000", value_name = "N", value_parser = count(50_000))]
    pub endpoints: usize,
    /// The length of `churn`
    #[arg(long, default_value = "60", value_name = "N", value_parser = count(10_000))]
    pub minutes: usize,
    /// After the scenario, start muster again and keep the clusters up until Ctrl-C
    #[arg(long, conflicts_with = "all")]
    pub keep: bool,
    /// With --keep after `simulated`: take this many members down, and break as many Deployments in some members
    #[arg(long, default_value = "0", value_name = "N", requires = "keep")]
    pub unhealthy: usize,
    /// How long muster must write nothing to count as quiet; under 25, late statuses are miscounted
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = count(300))]
    quiet: usize,
}

impl Flags {
    /// Each scenario to run, with these flags at its own sizes.
    pub fn scenarios(&self) -> Vec<(Scenario, Self)> {
        let all = Scenario::value_variants().iter().copied().filter(|scenario| *scenario != Scenario::Churn);
        let sized = |scenario: Scenario| {
            let (members, objects) = scenario.size();
            let (members, objects) = (self.given_members.unwrap_or(members), self.given_objects.unwrap_or(objects));
            (scenario, Self { members, objects, ..self.clone() })
        };
        if self.all { all.map(sized).collect() } else { self.scenarios.iter().copied().map(sized).collect() }
    }

    pub fn quiet(&self) -> Duration {
        Duration::from_secs(self.quiet as u64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    /// Throughput, latency, writes, CPU and memory, beside writing to the members directly
    Core,
    /// Edits made during a burst
    Burst,
    /// New objects during another namespace's burst
    Fair,
    /// Edits made while one member is frozen
    Frozen,
    /// Many more objects, then an edit right after a restart
    Scale,
    /// Secrets and ConfigMaps in a member that are not muster's
    Unrelated,
    /// Many Placements in one namespace
    Placements,
    /// One Secret that `intoNamespaces` sends to many namespaces
    Namespaces,
    /// A new label on one member
    Relabel,
    /// Host writes while real controllers roll Deployments out on simulated nodes
    Rollout,
    /// The CPU that a KindRule adds to each copy of a custom kind
    Rules,
    /// Many pods in the inventory: its memory, and the time of a filtered `get`
    Inventory,
    /// The endpoints of one exported Service under a rolling update
    Services,
    /// `import`, `plan --offline` and `bundle` on large files, which need no cluster
    Files,
    /// Many real members
    Breadth,
    /// Very many members, which are light stand-ins
    Simulated,
    /// Members behind tunnels beside the same members dialled, and the agent's memory
    Tunnel,
    /// Very many tunnels, to light stand-ins, that are all lost at once
    Redial,
    /// Objects and members come and go for an hour: memory, descriptors, tasks and backoff
    Churn,
}

impl Scenario {
    /// The members and objects, unless the flags give them.
    fn size(self) -> (usize, usize) {
        match self {
            Self::Breadth => (20, 200),
            Self::Simulated => (1000, 200),
            Self::Redial => (1000, 10),
            Self::Files => (100, 10_000),
            Self::Churn => (3, 30),
            Self::Fair => (5, 3000),
            _ => (5, 1000),
        }
    }

    /// Refuses sizes at which the scenario would mean nothing.
    pub fn check(self, flags: &Flags) -> Result<()> {
        let is_simulated = matches!(self, Self::Simulated | Self::Redial | Self::Files);
        ensure!(is_simulated || flags.members <= MOST_REAL_MEMBERS, "{self} takes --members up to {MOST_REAL_MEMBERS}");
        ensure!(self == Self::Simulated || flags.unhealthy == 0, "--unhealthy is for simulated");
        ensure!(
            !matches!(self, Self::Frozen | Self::Churn) || flags.members > 1,
            "{self} needs --members of 2 or more"
        );
        ensure!(
            self != Self::Churn || flags.objects >= 10,
            "churn needs --objects of 10 or more, so that some are refused"
        );
        ensure!(self != Self::Namespaces || flags.namespaces >= 8, "namespaces needs --namespaces of 8 or more");
        ensure!(self != Self::Scale || flags.many > flags.objects, "scale needs --many to be more than --objects");
        Ok(())
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

fn count(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}
