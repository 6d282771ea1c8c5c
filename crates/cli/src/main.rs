//! The `muster` binary. Each command is one module, with its `Args` and a `run`.

mod approve;
mod clusters;
mod crds;
mod follow;
pub mod host;
pub mod output;
mod prune;
mod release;
mod roster;
mod run;
mod sandbox;
mod status;
mod usage;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::{host::Target, usage::WrongUsage};

/// Keeps Kubernetes objects in sync across a fleet of clusters.
#[derive(Parser)]
#[command(name = "muster", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Run the control plane
    Run(run::Args),
    /// List the members, and what is held or stray in each
    Clusters(clusters::Args),
    /// Show where the copies are and how they are doing, or wait until they are ready
    Status(status::Args),
    /// Let go of the removals that are held in a member
    Approve(approve::Args),
    /// Remove strays: copies that no template accounts for
    Prune(prune::Args),
    /// Hand copies over, running and unchanged, and stop managing them
    Release(release::Args),
    /// Print the CustomResourceDefinitions of muster's kinds
    Crds,
    /// Try muster on real Kubernetes control planes that run as local processes
    Sandbox(sandbox::Args),
}

async fn dispatch(Cli { command, target }: Cli) -> Result<()> {
    match command {
        Command::Run(args) => run::run(&target, args).await,
        Command::Clusters(args) => clusters::run(&target, args).await,
        Command::Status(args) => status::run(&target, args).await,
        Command::Approve(args) => approve::run(&target, args).await,
        Command::Prune(args) => prune::run(&target, args).await,
        Command::Release(args) => release::run(&target, args).await,
        Command::Crds => crds::run(),
        Command::Sandbox(args) => sandbox::run(args).await,
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = tokio::runtime::Runtime::new().context("cannot start threads").and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // A thread that is stuck in a name lookup or on a disk must not hold up the exit.
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            if error.is::<WrongUsage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
