//! Measures `muster run` on real API servers. `docs/performance.md` has the method.
//!
//! ```text
//! scenario ─ Workload (a namespace, its writers) ─ hub ─ Muster ─ members ─ Arrivals (watches) ─ Figure ─ table, chart
//! ```

mod arrivals;
mod chart;
mod contest;
mod cpu;
mod figure;
mod flags;
mod manifest;
mod metrics;
mod muster;
mod rig;
mod scenario;
mod series;
mod stand_in;
mod workload;
mod writes;

use std::{fs, process::ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::{flags::Flags, muster::Muster, rig::Rig};

#[tokio::main]
async fn main() -> ExitCode {
    match run(&Flags::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(flags: &Flags) -> Result<()> {
    ensure!(flags.muster.is_file(), "there is no {}; run `make bench`, or pass --muster", flags.muster.display());
    let scenarios = flags.scenarios();
    ensure!(!flags.keep || scenarios.len() == 1, "--keep needs a single scenario");
    scenarios.iter().try_for_each(|(scenario, flags)| scenario.check(flags))?;
    fs::create_dir_all(&flags.out).with_context(|| format!("cannot create {}", flags.out.display()))?;

    for (scenario, flags) in &scenarios {
        eprintln!("{scenario}: starting a hub and {} members", flags.members);
        let file = |extension| flags.out.join(format!("{scenario}.{extension}"));
        let save = |extension, text: &str| {
            fs::write(file(extension), text).with_context(|| format!("cannot write {}", file(extension).display()))
        };
        save("log", "")?;
        let rig = Rig::start(flags, scenario.members(), file("log")).await?;
        let measured = scenario.run(&rig).await;
        let report = measured.with_context(|| format!("{scenario} failed (muster's log is {})", rig.log.display()))?;
        println!("\n{report}");
        save("md", &report.to_string())?;
        save("svg", &chart::draw(&report))?;
        if flags.keep {
            keep(&rig).await?;
        }
    }
    eprintln!("The tables, charts and muster's logs are in {}", flags.out.display());
    Ok(())
}

async fn keep(rig: &Rig<'_>) -> Result<()> {
    let muster = Muster::start(rig).await?;
    scenario::spoil(rig).await?;
    println!("export KUBECONFIG={}", rig.host.kubeconfig.display());
    eprintln!("The clusters and muster run until Ctrl-C");
    tokio::signal::ctrl_c().await?;
    muster.stop().await
}
