//! `muster uncordon`: undo `cordon` and `drain`.

use anyhow::Result;
use muster_api::{
    Taint,
    labels::{CORDON_TAINT, DRAIN_TAINT},
};

use crate::{
    host::HostFlags,
    member::{self, Named},
    output::{note, safe, say},
};

pub async fn run(host_flags: &HostFlags, Named { name }: Named) -> Result<()> {
    let host = host_flags.connect().await?;
    let is_the_users = |taint: &Taint| taint.key != CORDON_TAINT && taint.key != DRAIN_TAINT;
    let (member, changed) = member::edit(&host, &name, |spec| spec.taints.retain(is_the_users)).await?;
    if !member.spec.taints.is_empty() {
        let others: Vec<_> = member.spec.taints.iter().map(Taint::to_string).collect();
        note(format_args!("{name} keeps its other taints: {}", safe(&others.join(", "))));
    }
    say(format_args!("{name} {}", if changed { "is uncordoned" } else { "was not cordoned" }))
}
