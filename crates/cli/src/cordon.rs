//! `muster cordon`: keep new objects away from members.

use anyhow::Result;
use muster_api::{Taint, TaintEffect, labels::CORDON_TAINT};

use crate::{
    host::HostFlags,
    member::{self, Chosen},
    output::say,
};

pub async fn run(host_flags: &HostFlags, chosen: Chosen) -> Result<()> {
    let host = host_flags.connect().await?;
    let taint = Taint { key: CORDON_TAINT.into(), value: String::new(), effect: TaintEffect::NoSchedule };
    for name in chosen.names(&host).await? {
        match member::edit(&host, &name, |spec| member::taint(spec, &taint)).await? {
            (_, true) => say(format_args!("{name} is cordoned: it keeps its copies and gets no new ones"))?,
            (_, false) => say(format_args!("{name} was already cordoned"))?,
        }
    }
    Ok(())
}
