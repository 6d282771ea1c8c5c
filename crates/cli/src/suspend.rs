//! `muster suspend`: stop all writes to a member.

use anyhow::Result;
use muster_api::{Condition, Span};

use crate::{
    host::HostFlags,
    member::{self, NOT_RUNNING, Named, Wait},
    output::{say, warn},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    member: Named,
    /// How long to wait for muster to confirm
    #[arg(long, default_value = "10s", value_name = "DURATION")]
    timeout: Span,
}

pub async fn run(host_flags: &HostFlags, args: Args) -> Result<()> {
    let (host, name) = (host_flags.connect().await?, &args.member.name);
    let (mut member, _) = member::edit(&host, name, |spec| spec.suspend = true).await?;
    let mut wait = Wait::new(args.timeout);
    loop {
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
        member = member::find(&host, name).await?;
    }
}
