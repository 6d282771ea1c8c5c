//! The `muster` binary. Each command is one module, with its `Args` and a `run`.

mod agent;
mod approve;
mod bundle;
mod caller;
mod clusters;
mod completions;
mod cordon;
mod crds;
mod dashboard;
mod diff;
mod drain;
mod explain;
mod follow;
mod get;
mod host;
mod hub;
mod import;
mod join;
mod kubeconfig;
mod listen;
mod liveness;
mod logs;
mod manifests;
mod member;
mod output;
mod plan;
mod prune;
mod query;
mod question;
mod rebalance;
mod reclaim;
mod release;
mod resume;
mod rights;
mod rollout;
mod rotate_key;
mod rules;
mod run;
mod sandbox;
mod settings;
mod status;
mod suspend;
mod uncordon;
mod unjoin;
mod usage;
mod version;

use std::{env, os::unix::process::CommandExt, path::Path, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{host::HostFlags, usage::WrongUsage};

const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Reading JSON makes many small allocations, on which the C library's allocator spends a fifth of muster's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps Kubernetes objects in sync across a fleet of clusters.
#[derive(Parser)]
#[command(name = "muster", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    host_flags: HostFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run the control plane
    Run(run::Args),
    /// List the members, and what is held or stray in each
    Clusters(clusters::Args),
    /// Show where the copies are and how they are doing, or wait until they are ready
    Status(status::Args),
    /// Say why a template is where it is, and what it waits for
    Explain(explain::Args),
    /// Show what would change in the members if some files were applied or deleted
    Plan(plan::Args),
    /// Follow, compare, promote, pause, resume or undo a Placement's staged changes
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// List the objects of some kinds in every member
    Get(get::Args),
    /// Print the logs of a workload's pods in every member
    Logs(logs::Args),
    /// Print a kubeconfig that reaches the members through muster's proxy, as you
    Kubeconfig(kubeconfig::Args),
    /// Ask the inventory a question in SQL
    Query(query::Args),
    /// Open a rollout's next stage, or let go of the removals that are held in a member
    Approve(approve::Args),
    /// Remove strays: copies that no template accounts for
    Prune(prune::Args),
    /// Take back the copies of a host that this one replaces, in place
    Reclaim(reclaim::Args),
    /// Hand copies over, running and unchanged, and stop managing them
    Release(release::Args),
    /// Make a cluster a member, with an account of muster's own in it
    Join(join::Args),
    /// Undo join. The member's copies keep running, unless --remove is given
    Unjoin(unjoin::Args),
    /// Have the agent of a tunnelled member replace its key
    RotateKey(rotate_key::Args),
    /// Run in a member that muster cannot dial, and keep a tunnel to muster open
    Agent(agent::Args),
    /// Stop all writes to a member
    Suspend(suspend::Args),
    /// Write to a member again, after suspend, release or an unfinished unjoin
    Resume(resume::Args),
    /// Keep new objects away from a member
    Cordon(member::Chosen),
    /// Move divided and count-picked workloads off a member
    Drain(drain::Args),
    /// Undo cordon and drain
    Uncordon(uncordon::Args),
    /// Move a divided workload's replicas back to their weights, once
    Rebalance(rebalance::Args),
    /// Serve a live, read-only page about the fleet on this machine
    Dashboard(dashboard::Args),
    /// Print the manifests that take over from Karmada or KubeFed
    Import(import::Args),
    /// Wrap manifests in a Bundle, so that the host holds them without running them
    Bundle(bundle::Args),
    /// Print the built-in rules for custom kinds, or try a rule on an object
    Rules(rules::Args),
    /// Print the CustomResourceDefinitions of muster's kinds
    Crds,
    /// Print the release of this command, and that of the control plane
    Version(version::Args),
    /// Print a script that completes muster's commands in a shell
    Completions(completions::Args),
    /// Try muster on real Kubernetes control planes that run as local processes
    Sandbox(sandbox::Args),
    /// What the chart's hub runs to encrypt its Secrets
    #[command(subcommand, hide = true)]
    Hub(hub::Command),
}

async fn dispatch(Cli { command, host_flags }: Cli) -> Result<()> {
    match command {
        Command::Run(args) => run::run(&host_flags, args).await,
        Command::Clusters(args) => clusters::run(&host_flags, args).await,
        Command::Status(args) => status::run(&host_flags, args).await,
        Command::Explain(args) => explain::run(&host_flags, args).await,
        Command::Plan(args) => plan::run(&host_flags, args).await,
        Command::Rollout(command) => rollout::run(&host_flags, command).await,
        Command::Get(args) => get::run(&host_flags, args).await,
        Command::Logs(args) => logs::run(&host_flags, args).await,
        Command::Kubeconfig(args) => kubeconfig::run(&host_flags, args).await,
        Command::Query(args) => query::run(&host_flags, args).await,
        Command::RotateKey(args) => rotate_key::run(&host_flags, args).await,
        Command::Agent(args) => run_agent(&host_flags, args).await,
        Command::Approve(args) => approve::run(&host_flags, args).await,
        Command::Prune(args) => prune::run(&host_flags, args).await,
        Command::Reclaim(args) => reclaim::run(&host_flags, args).await,
        Command::Release(args) => release::run(&host_flags, args).await,
        Command::Join(args) => join::run(&host_flags, args).await,
        Command::Unjoin(args) => unjoin::run(&host_flags, args).await,
        Command::Suspend(args) => suspend::run(&host_flags, args).await,
        Command::Resume(args) => resume::run(&host_flags, args).await,
        Command::Cordon(args) => cordon::run(&host_flags, args).await,
        Command::Drain(args) => drain::run(&host_flags, args).await,
        Command::Uncordon(args) => uncordon::run(&host_flags, args).await,
        Command::Rebalance(args) => rebalance::run(&host_flags, args).await,
        Command::Version(args) => version::run(&host_flags, args).await,
        Command::Dashboard(args) => dashboard::run(&host_flags, args).await,
        Command::Import(args) => import::run(&host_flags, args).await,
        Command::Bundle(args) => bundle::run(&args),
        Command::Rules(args) => rules::run(&args),
        Command::Crds => crds::run(),
        Command::Completions(args) => completions::run(&args, Cli::command()),
        Command::Sandbox(args) => sandbox::run(args).await,
        Command::Hub(command) => hub::run(&host_flags, command).await,
    }
}

/// kubectl runs a link named `kubectl-muster` as a plugin, and the help then names it as the user typed it.
fn parse() -> Cli {
    let is_plugin = env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("kubectl-muster"));
    let mut command = if is_plugin { Cli::command().bin_name("kubectl muster") } else { Cli::command() };
    Cli::from_arg_matches(&command.get_matches_mut()).unwrap_or_else(|error| error.format(&mut command).exit())
}

/// muster's image has the smaller program. A binary that was copied by itself does the same work.
async fn run_agent(member: &HostFlags, args: agent::Args) -> Result<()> {
    let smaller = env::current_exe()?.with_file_name("muster-agent");
    if smaller.exists() {
        let error = std::process::Command::new(&smaller).args(env::args_os().skip(1)).exec();
        return Err(error).with_context(|| format!("cannot run {}", smaller.display()));
    }
    let format = args.log_format;
    let outcome = agent::run(member.kubeconfig.as_deref(), member.context.as_deref(), args).await;
    outcome.map_err(|error| run::end_log(format, error))
}

fn main() -> ExitCode {
    let cli = parse();
    let outcome = tokio::runtime::Runtime::new().context("cannot start threads").and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // A thread that is stuck in a name lookup or on a disk must not hold up the exit.
        runtime.shutdown_timeout(EXIT_TIMEOUT);
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<plan::WouldChange>() || error.is::<rollout::AwaitsApproval>() => ExitCode::from(3),
        Err(error) if error.is::<run::LastEntry>() => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            if error.is::<WrongUsage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        Cli::command().debug_assert();
    }
}
