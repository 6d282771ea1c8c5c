//! The members that a command is about.

use anyhow::{Result, bail};
use kube::ResourceExt;
use muster_api::{Condition, MemberCluster, Stray};

use crate::{host::Host, output::safe};

/// The members with these names, or all of them if there are no names.
pub async fn named(host: &Host, names: &[String]) -> Result<Vec<MemberCluster>> {
    let mut members = host.list::<MemberCluster>("").await?;
    if let Some(unknown) = names.iter().find(|name| members.iter().all(|member| member.name_any() != **name)) {
        bail!("there is no member named {}; `muster clusters` lists the members", safe(unknown));
    }
    members.retain(|member| names.is_empty() || names.contains(&member.name_any()));
    Ok(members)
}

/// The member's Ready condition, once it has been probed.
pub fn readiness(member: &MemberCluster) -> Option<&Condition> {
    member.status.as_ref()?.conditions.get(Condition::READY)
}

/// Why nothing can be written to the member now.
pub fn obstacle(member: &MemberCluster) -> Option<String> {
    let name = member.name_any();
    match readiness(member) {
        _ if member.spec.suspend => Some(format!("{name} is suspended")),
        Some(ready) if ready.holds() => None,
        Some(ready) => Some(format!("{name} is not Ready: {}", safe(&ready.message))),
        None => Some(format!("{name} is not Ready: it has not been probed; check that `muster run` is running")),
    }
}

/// How many strays the member has, and those of them that its status lists.
pub fn strays(member: &MemberCluster) -> (usize, &[Stray]) {
    let strays = member.status.as_ref().and_then(|status| status.strays.as_ref());
    strays.map_or((0, &[]), |strays| (strays.objects.len().max(strays.count as usize), &strays.objects))
}
