//! The process under test, and what it uses.

use std::{collections::HashSet, fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use muster_sandbox::{Port, Process, answers_ok};
use nix::sys::signal::Signal;
use tokio::time::timeout;

use crate::{
    cpu,
    metrics::Metrics,
    rig::{Rig, STEP_TIMEOUT, Server},
};

pub struct Muster {
    process: Process,
    port: Port,
}

impl Muster {
    /// Starts `muster run`, and returns as soon as `/readyz` passes.
    pub async fn start(rig: &Rig<'_>) -> Result<Self> {
        Self::start_for(rig, &rig.members, &[]).await
    }

    pub async fn start_for(rig: &Rig<'_>, members: &[Server], flags: &[String]) -> Result<Self> {
        let port = Port::reserve()?;
        let mut command = Command::new(&rig.flags.muster);
        command.env_clear().arg("run").arg("--kubeconfig").arg(&rig.host.kubeconfig);
        command.arg(format!("--listen={}", port.address())).args(flags);
        for member in members {
            command.arg("--members").arg(&member.kubeconfig);
        }
        let mut process = Process::spawn("`muster run`", &mut command, &rig.log)?;
        process.until(|| async { answers_ok(port.address(), "/readyz").await.then_some(()) }).await?;
        Ok(Self { process, port })
    }

    /// Starts `muster agent` for a member that has the agent's Secret.
    pub fn start_agent(rig: &Rig<'_>, member: &Server) -> Result<Self> {
        let mut command = Command::new(&rig.flags.muster);
        command.env_clear().arg("agent").arg("--kubeconfig").arg(&member.kubeconfig);
        Ok(Self { process: Process::spawn("`muster agent`", &mut command, &rig.log)?, port: Port::reserve()? })
    }

    pub async fn stop(mut self) -> Result<()> {
        self.process.check()?;
        self.process.signal(Signal::SIGTERM);
        let status = timeout(STEP_TIMEOUT, self.process.wait()).await.context("muster ignores SIGTERM")?;
        ensure!(status.success(), "muster ended with {status}");
        Ok(())
    }

    pub async fn restart(self, rig: &Rig<'_>) -> Result<Self> {
        self.stop().await?;
        Self::start(rig).await
    }

    /// User and system time so far, over all threads.
    pub fn cpu(&mut self) -> Result<Duration> {
        self.process.check()?;
        cpu::of_process(self.id())
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The most that has been resident, in MiB.
    pub fn peak_memory(&mut self) -> Result<f64> {
        memory(&self.read("status")?, "VmHWM:").context("/proc gives no peak memory")
    }

    /// What is resident now, in MiB.
    pub fn memory(&mut self) -> Result<f64> {
        memory(&self.read("status")?, "VmRSS:").context("/proc gives no resident memory")
    }

    /// What each descriptor stands for.
    pub fn open_files(&mut self) -> Result<Vec<String>> {
        self.process.check()?;
        let descriptors =
            fs::read_dir(format!("/proc/{}/fd", self.process.id())).context("/proc gives no descriptors")?;
        let targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.ok()?.path()).ok());
        Ok(targets.map(|target| target.display().to_string()).collect())
    }

    /// Its open connections to the members.
    pub fn connections(&mut self, rig: &Rig<'_>) -> Result<usize> {
        let members = rig.members.iter().map(|it| it.cluster.access()).chain(rig.stand_ins.iter().map(|it| &it.access));
        let ports = members.filter_map(|member| member.server.rsplit(':').next()?.parse().ok()).collect();
        let found = connections(&self.read("net/tcp")?, &self.open_files()?, &ports);
        ensure!(found >= rig.flags.members, "/proc shows {found} connections to {} members", rig.flags.members);
        Ok(found)
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        timeout(STEP_TIMEOUT, Metrics::read(self.port.address())).await?.context("cannot read muster's metrics")
    }

    fn read(&mut self, file: &str) -> Result<String> {
        self.process.check()?;
        let path = format!("/proc/{}/{file}", self.process.id());
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}; the benchmark needs Linux"))
    }
}

/// In MiB, of any process that still runs.
pub fn peak_memory_of(process: u32) -> Option<f64> {
    memory(&std::fs::read_to_string(format!("/proc/{process}/status")).ok()?, "VmHWM:")
}

fn memory(status: &str, field: &str) -> Option<f64> {
    let kib = status.lines().find_map(|line| line.strip_prefix(field))?.trim().strip_suffix(" kB")?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// The table has every socket of the machine, with the peer in its third column and the inode in its tenth.
fn connections(table: &str, files: &[String], ports: &HashSet<u16>) -> usize {
    let to_port = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let port = u16::from_str_radix(columns.get(2)?.rsplit(':').next()?, 16).ok()?;
        Some(format!("socket:[{}]", columns.get(9)?)).filter(|_| ports.contains(&port))
    };
    let sockets: HashSet<_> = table.lines().filter_map(to_port).collect();
    files.iter().filter(|file| sockets.contains(*file)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peak_memory_comes_from_the_right_field() {
        assert_eq!(memory("VmPeak:\t  999999 kB\nVmHWM:\t   51712 kB\nVmRSS:\t    1024 kB\n", "VmHWM:"), Some(50.5));
    }

    #[test]
    fn only_its_own_sockets_to_the_members_ports_are_connections() {
        let row = |port: u16, inode| format!("0: 0100007F:9C40 0100007F:{port:04X} 01 0:0 00:0 0 0 0 {inode} 1\n");
        let table = [row(6443, 1), row(6443, 2), row(6443, 3), row(80, 4)].concat();
        let files = ["socket:[1]", "socket:[2]", "socket:[4]", "/dev/null"].map(String::from);
        assert_eq!(connections(&table, &files, &[6443].into()), 2);
    }
}
