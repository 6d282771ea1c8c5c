//! `muster run`: the control plane.

mod flags;
mod health;
mod install;
mod logs;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Result, bail};
use muster_controllers::{Context, Settings, registry};
use muster_runtime::supervisor::{Exit, supervise};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::flags::{Args, check_member_paths};
use self::health::Readiness;
use crate::{host::Target, usage::WrongUsage};

/// Leaves a margin within the ten seconds that a stop may take.
const DRAIN: Duration = Duration::from_secs(8);

pub async fn run(target: &Target, args: Args) -> Result<()> {
    let stop = stop_on_signal().context("cannot listen for signals")?;
    let selected =
        registry().select(&args.controllers, &args.workers).map_err(|error| WrongUsage(error.to_string()))?;
    check_member_paths(&args.members)?;
    let names: Vec<_> = selected.iter().map(|controller| controller.name).collect();
    args.check_inventory(&names)?;
    logs::start(args.log_level);

    let readiness = Arc::<Readiness>::default();
    let starting = async {
        health::serve(&args.listen, readiness.clone()).await?;
        prepare(target, args.settings(), args.install_crds, &readiness).await
    };
    let Some(context) = stop.run_until_cancelled(starting).await.transpose()? else { return Ok(()) };

    tracing::info!(controllers = %names.join(","), "starting");
    match supervise(selected, context.clone(), readiness.running(context), stop, DRAIN).await {
        Exit::Drained => tracing::info!("stopped"),
        Exit::DeadlinePassed(late) => tracing::warn!(controllers = %late.join(","), "stopped without waiting longer"),
        Exit::Fatal { controller, message } => bail!("the {controller} controller cannot go on: {message}"),
    }
    Ok(())
}

async fn prepare(target: &Target, settings: Settings, install: bool, readiness: &Readiness) -> Result<Arc<Context>> {
    readiness.waits_for("the host to answer");
    let host = target.connect().await?;
    let (version, federation) = (env!("CARGO_PKG_VERSION"), &settings.federation);
    tracing::info!(host = %host.client.server(), %version, %federation, "connected");
    if install {
        install::install(&host, &settings.namespace, readiness).await?;
    } else {
        install::require(&host, readiness).await?;
    }
    Ok(Context::new(host.client, settings))
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let cancel = stop.clone();
    tokio::spawn(async move {
        let name = tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        };
        tracing::info!("stopping on {name}");
        cancel.cancel();
    });
    Ok(stop)
}
