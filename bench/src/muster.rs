//! The process under test, and what it uses.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_sandbox::{Port, Process, answers_ok};
use nix::sys::signal::Signal;
use tokio::time::timeout;

use crate::rig::{PATIENCE, Rig};

/// Linux reports CPU time in hundredths of a second, whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

pub struct Muster {
    process: Process,
    _port: Port,
}

impl Muster {
    /// Starts `muster run`, and returns as soon as `/readyz` passes.
    pub async fn start(rig: &Rig<'_>) -> Result<Self> {
        Self::start_with(rig, &[]).await
    }

    pub async fn start_with(rig: &Rig<'_>, flags: &[String]) -> Result<Self> {
        let port = Port::reserve()?;
        let mut command = Command::new(&rig.flags.muster);
        command.env_clear().arg("run").arg("--kubeconfig").arg(&rig.host.kubeconfig);
        command.arg(format!("--listen={}", port.address())).args(flags);
        for member in &rig.members {
            command.arg("--members").arg(&member.kubeconfig);
        }
        let mut process = Process::spawn("`muster run`", &mut command, &rig.log)?;
        process.until(|| async { answers_ok(port.address(), "/readyz").await.then_some(()) }).await?;
        Ok(Self { process, _port: port })
    }

    pub async fn stop(mut self) -> Result<()> {
        self.process.check()?;
        self.process.signal(Signal::SIGTERM);
        let status = timeout(PATIENCE, self.process.wait()).await.context("muster ignores SIGTERM")?;
        ensure!(status.success(), "muster ended with {status}");
        Ok(())
    }

    pub async fn restart(self, rig: &Rig<'_>) -> Result<Self> {
        self.stop().await?;
        Self::start(rig).await
    }

    /// User and system time so far, over all threads.
    pub fn cpu(&mut self) -> Result<Duration> {
        cpu(&self.read("stat")?).context("/proc gives no CPU time")
    }

    /// The most that has been resident, in MiB.
    pub fn peak_memory(&mut self) -> Result<f64> {
        peak_memory(&self.read("status")?).context("/proc gives no peak memory")
    }

    fn read(&mut self, file: &str) -> Result<String> {
        self.process.check()?;
        let path = format!("/proc/{}/{file}", self.process.id());
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}; the benchmark needs Linux"))
    }
}

fn cpu(stat: &str) -> Option<Duration> {
    // The program's name, in brackets, may hold anything. Fields 14 and 15 are the twelfth and thirteenth after it.
    let mut ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(|field| field.parse::<u32>().ok());
    Some(TICK * (ticks.next()?? + ticks.next()??))
}

fn peak_memory(status: &str) -> Option<f64> {
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_and_peak_memory_come_from_the_right_fields() {
        let stat = "42 (a) b) S 1 42 42 0 -1 4194304 900 0 3 0 120 35 7 9 20 0 4 0 5555";
        assert_eq!(cpu(stat), Some(Duration::from_millis(1550)));
        assert_eq!(peak_memory("VmPeak:\t  999999 kB\nVmHWM:\t   51712 kB\nVmRSS:\t    1024 kB\n"), Some(50.5));
    }
}
