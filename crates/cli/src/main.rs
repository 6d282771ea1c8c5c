//! The `muster` binary. Each command is one module, with its `Args` and a `run`.

mod sandbox;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps Kubernetes objects in sync across a fleet of clusters.
#[derive(Parser)]
#[command(name = "muster", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try muster on real Kubernetes control planes that run as local processes
    Sandbox(sandbox::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Sandbox(args) => sandbox::run(args).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
