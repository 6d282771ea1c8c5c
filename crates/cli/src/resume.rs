//! `muster resume`: undo a suspension, a release or an unfinished `unjoin --remove`.

use anyhow::Result;

use crate::{
    host::HostFlags,
    member::{self, Named},
    output::say,
};

pub async fn run(host_flags: &HostFlags, Named { name }: Named) -> Result<()> {
    let host = host_flags.connect().await?;
    match member::edit(&host, &name, |spec| (spec.suspend, spec.leave) = (false, None)).await? {
        (_, true) => say(format_args!("{name} is resumed")),
        (_, false) => say(format_args!("{name} was not suspended")),
    }
}
