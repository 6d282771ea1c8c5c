//! The CPU time of each part of a scenario, from `/proc`.

use std::{array, fmt, fs, process, time::Duration};

use anyhow::{Context, Result};

use crate::{
    figure::{median, millis, number},
    rig::Rig,
};

/// Linux reports CPU time in hundredths of a second, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);
const PARTS: [&str; 5] = ["the members", "the hub", "etcd", "the benchmark", "muster"];

/// In the order of [`PARTS`].
#[derive(Clone, Copy)]
pub struct Spent([Duration; PARTS.len()]);

impl Spent {
    /// `muster` is its process id, if it runs.
    pub fn read(rig: &Rig<'_>, muster: Option<u32>) -> Result<Self> {
        let sum = |ids: &[u32]| ids.iter().copied().map(of_process).sum::<Result<Duration>>();
        let members: Vec<_> = rig.members.iter().flat_map(|member| member.cluster.process_ids()).collect();
        let hub = rig.host.cluster.process_ids();
        Ok(Self([
            sum(&members)?,
            sum(&hub)?,
            of_process(rig.etcd)?,
            of_process(process::id())?,
            sum(muster.as_slice())?,
        ]))
    }

    /// What each of `copies` has cost since `earlier`.
    pub fn per_copy(self, earlier: Self, copies: f64) -> Self {
        Self(array::from_fn(|part| (self.0[part] - earlier.0[part]).div_f64(copies)))
    }

    /// Each part's own.
    pub fn median(all: &[Self]) -> Self {
        Self(array::from_fn(|part| Duration::from_secs_f64(median(all.iter().map(|it| it.0[part].as_secs_f64())))))
    }

    fn total(self) -> Duration {
        self.0.iter().sum()
    }
}

impl fmt::Display for Spent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = PARTS.iter().zip(self.0).filter(|(_, time)| !time.is_zero());
        let parts: Vec<_> = parts.map(|(part, time)| format!("{} in {part}", number(millis(time)))).collect();
        write!(f, "{} ms: {}", number(millis(self.total())), parts.join(", "))
    }
}

/// User and system time so far, over all threads.
pub fn of_process(id: u32) -> Result<Duration> {
    let path = format!("/proc/{id}/stat");
    let stat = fs::read_to_string(&path).with_context(|| format!("cannot read {path}; the benchmark needs Linux"))?;
    parse(&stat).with_context(|| format!("{path} gives no CPU time"))
}

fn parse(stat: &str) -> Option<Duration> {
    // The program's name, in brackets, may hold anything. Fields 14 and 15 are the twelfth and thirteenth after it.
    let mut ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(|field| field.parse::<u32>().ok());
    Some(TICK * (ticks.next()?? + ticks.next()??))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_comes_from_the_right_fields() {
        let stat = "42 (a) b) S 1 42 42 0 -1 4194304 900 0 3 0 120 35 7 9 20 0 4 0 5555";
        assert_eq!(parse(stat), Some(Duration::from_millis(1550)));
    }

    #[test]
    fn a_part_that_did_not_run_is_left_out() {
        let spent = |seconds: [u64; 5]| Spent(seconds.map(Duration::from_secs));
        let each = spent([9, 3, 2, 1, 0]).per_copy(spent([1, 1, 1, 0, 0]), 2000.0);
        assert_eq!(each.to_string(), "6 ms: 4 in the members, 1 in the hub, 0.5 in etcd, 0.5 in the benchmark");
    }
}
