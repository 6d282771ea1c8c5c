//! `muster suspend`: stop all writes to members.

use anyhow::Result;
use muster_api::{Condition, Span};

use crate::{
    host::{Host, HostFlags},
    member::{self, Chosen, NOT_RUNNING, Wait},
    output::{say, warn},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    members: Chosen,
    /// How long to wait for muster to confirm
    #[arg(long, default_value = "10s", value_name = "DURATION")]
    timeout: Span,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let host = host_flags.connect().await?;
    let names = args.members.names(&host).await?;
    for name in &names {
        member::edit(&host, name, |spec| spec.suspend = true).await?;
    }
    let mut wait = Wait::new(args.timeout);
    for name in &names {
        confirm(&host, name, &mut wait).await?;
    }
    Ok(())
}

async fn confirm(host: &Host, name: &str, wait: &mut Wait) -> Result<()> {
    loop {
        let member = member::find(host, name).await?;
        anyhow::ensure!(member.spec.suspend, "someone resumed {name} meanwhile; suspend it again if that was wrong");
        let answer = member::observed(&member, Condition::SUSPENDED).map(Condition::holds);
        if answer == Some(true) {
            return say(format_args!("{name} is suspended: nothing is written to it until `muster resume {name}`"));
        }
        if !wait.again("waiting for muster to confirm that it has stopped writing").await {
            anyhow::ensure!(
                answer.is_none(),
                "{name} is suspended, but writes that had begun have not ended after {}; run this again to wait longer",
                wait.limit
            );
            warn(format_args!(
                "muster did not confirm within {}, so it is probably not running; {NOT_RUNNING}",
                wait.limit
            ));
            return say(format_args!("{name} is marked as suspended: muster will write nothing to it when it starts"));
        }
    }
}
