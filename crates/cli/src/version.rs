//! `muster version`: the release of this command, and that of `muster run`.

use anyhow::Result;
use serde_json::json;

use crate::{
    host::HostFlags,
    liveness::Liveness,
    output::{Format, safe, say},
    settings::installation,
};

const OWN: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Only this command's, without asking the host
    #[arg(long)]
    client: bool,
    /// Print this format in place of text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    if args.output.is_none() {
        say(format_args!("Client: {OWN}"))?;
    }
    let controller = if args.client { None } else { Some(controller(host_flags).await?) };
    match (args.output, controller) {
        (Some(format), None) => format.print(&json!({"client": OWN})),
        (Some(format), Some((version, running))) => {
            format.print(&json!({"client": OWN, "controller": version, "running": running}))
        }
        (None, None) => Ok(()),
        (None, Some((None, _))) => say("Controller: unknown; it has not run here, or you may not list installations"),
        (None, Some((Some(version), running))) => say(format_args!(
            "Controller: {}{}",
            safe(&version),
            if running == Some(false) { " (not running)" } else { "" }
        )),
    }
}

/// The release that last started, and whether it runs, as far as the user may know.
async fn controller(host_flags: &HostFlags) -> Result<(Option<String>, Option<bool>)> {
    let host = host_flags.connect().await?;
    let Some(run) = installation(&host).await? else { return Ok((None, None)) };
    let running = match Liveness::read(&host.client, &run.namespace).await {
        Ok(Liveness::Running) => Some(true),
        Ok(Liveness::Stopped { .. }) => Some(false),
        Ok(Liveness::Unknown) | Err(_) => None,
    };
    Ok((Some(run.version), running))
}
