//! Bursts of new Deployments, in turn written directly and carried by muster, and what they cost.
//!
//! A shared machine's speed drifts within seconds, and servers change as they fill. So the two sides alternate, and
//! their medians are compared.

use std::time::Duration;

use anyhow::Result;

use crate::{
    cpu::Spent,
    figure::{Figure, Threshold, median, millis, number},
    muster::Muster,
    rig::{Rig, Served},
    workload::{Carrier, Workload},
};

/// What it took to deliver `--objects` new Deployments.
struct Burst {
    /// Copies per second.
    rate: f64,
    /// Beyond the user's.
    writes: Served,
    /// For each copy, until the last had arrived.
    spent: Spent,
}

pub struct Contest<'a> {
    rig: &'a Rig<'a>,
    direct: Vec<Burst>,
    carried: Vec<Burst>,
    /// muster's for each copy, the statuses included.
    cpu: Vec<Duration>,
}

impl<'a> Contest<'a> {
    /// Warms the servers up.
    pub async fn start(rig: &'a Rig<'a>) -> Result<Self> {
        Workload::open(rig, "warm-up", Carrier::Direct).await?.create(rig.flags.objects.div_ceil(2)).await?;
        Ok(Self { rig, direct: Vec::new(), carried: Vec::new(), cpu: Vec::new() })
    }

    /// Ends with a pause, as a burst through muster does, so that what follows meets idle servers.
    pub async fn write_directly(&mut self) -> Result<Workload<'a>> {
        eprintln!("writing to the members directly");
        let mut workload = Workload::open(self.rig, &format!("direct-{}", self.direct.len()), Carrier::Direct).await?;
        let before = self.rig.lull().await?;
        let timed = self.time(&mut workload, None).await?;
        self.direct.push(self.burst(timed, self.rig.lull().await?.since(&before)));
        Ok(workload)
    }

    /// Leaves muster running. The first time, whose writes are counted, it has also gone quiet.
    pub async fn write_through_muster(&mut self) -> Result<(Muster, Workload<'a>)> {
        let (rig, round) = (self.rig, self.carried.len());
        eprintln!("writing through muster, {} of {}", round + 1, rig.flags.rounds);
        let mut muster = Muster::start(rig).await?;
        let mut workload = Workload::placed(rig, &format!("placed-{round}")).await?;
        let (before, cpu_before) = (rig.lull().await?, muster.cpu()?);
        let timed = self.time(&mut workload, Some(muster.id())).await?;
        let after = if round == 0 { rig.quiet().await? } else { rig.lull().await? };
        self.cpu.push((muster.cpu()? - cpu_before).div_f64(rig.copies(rig.flags.objects)));
        self.carried.push(self.burst(timed, after.since(&before)));
        Ok((muster, workload))
    }

    async fn time(&self, workload: &mut Workload<'_>, muster: Option<u32>) -> Result<(Duration, Spent)> {
        let (rig, before) = (self.rig, Spent::read(self.rig, muster)?);
        let took = workload.create(rig.flags.objects).await?;
        Ok((took, Spent::read(rig, muster)?.per_copy(before, rig.copies(rig.flags.objects))))
    }

    fn burst(&self, (took, spent): (Duration, Spent), writes: Served) -> Burst {
        let objects = self.rig.flags.objects;
        let writes = Served { host: writes.host.beyond(objects), ..writes };
        Burst { rate: self.rig.copies(objects) / took.as_secs_f64(), writes, spent }
    }

    pub fn rate(&self) -> Figure {
        let rate = |bursts: &[Burst]| median(bursts.iter().map(|burst| burst.rate));
        Figure::new("Copies per second", rate(&self.carried)).beside(rate(&self.direct))
    }

    pub fn cpu(&self) -> Figure {
        Figure::new("CPU per copy (ms)", median(self.cpu.iter().copied().map(millis)))
    }

    pub fn writes(&self) -> [Figure; 2] {
        let (objects, carried, direct) = (self.rig.flags.objects, &self.carried[0], &self.direct[0]);
        let per_object = |burst: &Burst| burst.writes.host.total() / objects as f64;
        let per_copy = |burst: &Burst| burst.writes.members.total() / self.rig.copies(objects);
        [
            Figure::new("Host writes per object, beyond the user's", per_object(carried))
                .above(per_object(direct))
                .target(Threshold::AtMost(3.0)),
            Figure::new("Member writes per copy", per_copy(carried))
                .above(per_copy(direct))
                .target(Threshold::AtMost(1.0)),
        ]
    }

    pub fn notes(&self) -> Vec<String> {
        let sides = [("through muster", &self.carried), ("direct", &self.direct)];
        let rates = sides.map(|(side, bursts)| {
            let rates = Vec::from_iter(bursts.iter().map(|burst| number(burst.rate)));
            format!("Copies per second, {side}: {}", rates.join(", "))
        });
        let spent = sides.map(|(side, bursts)| {
            let spent = Spent::median(&Vec::from_iter(bursts.iter().map(|burst| burst.spent)));
            format!("CPU per copy until the last arrived, {side}: {spent}")
        });
        let Served { host, members } = &self.carried[0].writes;
        [rates, spent, [format!("Host writes: {host}"), format!("Member writes: {members}")]].concat()
    }
}
