//! What the commands on members share: finding them, editing a spec, and waiting for muster to act on that.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use kube::ResourceExt;
use muster_api::{Condition, MemberCluster, MemberClusterSpec, Span, Stray, Taint};
use muster_inventory::Selector;
use tokio::time::{Instant, sleep};

use crate::{
    host::{Host, spec_patch},
    output::{first_few, note, safe},
};

const NAMES_SHOWN: usize = 20;
const LINES_SHOWN: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The remedy when a MemberCluster's status does not follow its spec.
pub const NOT_RUNNING: &str = "check that `muster run` is running against this host";
/// A span can be longer than the clock can count.
const LONGEST_WAIT: Duration = Duration::from_secs(u32::MAX as u64);

/// The argument that names a member.
#[derive(clap::Args)]
pub struct Named {
    /// The member, as `muster clusters` lists it
    #[arg(value_name = "MEMBER")]
    pub name: String,
}

/// The arguments that choose one member or several.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Chosen {
    /// The members, as `muster clusters` lists them
    #[arg(value_name = "MEMBER")]
    names: Vec<String>,
    /// The members with these labels, such as region=eu,env!=prod
    #[arg(short = 'l', long, value_parser = selector)]
    selector: Option<Selector>,
}

/// An empty variable in a script must not choose the whole fleet.
fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() { Err("it is empty; give labels, such as region=eu".into()) } else { text.parse() }
}

impl Chosen {
    /// Fails unless each name is a member's, so that a mistyped one changes none.
    pub async fn names(&self, host: &Host) -> Result<Vec<String>> {
        let Some(selector) = &self.selector else {
            let mut names = Vec::new();
            for name in &self.names {
                find(host, name).await?;
                names.extend((!names.contains(name)).then(|| name.clone()));
            }
            return Ok(names);
        };
        let all = host.list::<MemberCluster>("").await?;
        let names = Vec::from_iter(all.iter().filter(|it| selector.matches(it.labels())).map(ResourceExt::name_any));
        ensure!(!names.is_empty(), "no member has the labels {}; `muster clusters` lists them", safe(&selector.text));
        Ok(names)
    }
}

/// The MemberCluster, or an error that lists those that exist.
pub async fn find(host: &Host, name: &str) -> Result<MemberCluster> {
    if let Some(member) = host.get("", name).await? {
        return Ok(member);
    }
    let all = host.list::<MemberCluster>("").await?;
    let known: Vec<_> = all.iter().take(NAMES_SHOWN).map(name_of).collect();
    Err(match all.len() {
        0 => anyhow!("there is no member {}, nor any other; `muster join` adds one", safe(name)),
        1..=NAMES_SHOWN => anyhow!("there is no member {}; the members are {}", safe(name), known.join(", ")),
        _ => anyhow!("there is no member {}; `muster clusters` lists the members", safe(name)),
    })
}

/// Changes the spec by compare-and-swap. Returns the member as it is now, and whether that took a write.
pub async fn edit(host: &Host, name: &str, change: impl Fn(&mut MemberClusterSpec)) -> Result<(MemberCluster, bool)> {
    let patch = |member: &MemberCluster| {
        let mut spec = member.spec.clone();
        change(&mut spec);
        (spec != member.spec).then(|| spec_patch(&member.spec, &spec))
    };
    match host.swap(find(host, name).await?, patch).await? {
        Some(member) => Ok((member, true)),
        None => Ok((find(host, name).await?, false)),
    }
}

/// Adds a taint, in place of any with its key and effect.
pub fn taint(spec: &mut MemberClusterSpec, taint: &Taint) {
    match spec.taints.iter_mut().find(|old| old.key == taint.key && old.effect == taint.effect) {
        Some(old) => old.clone_from(taint),
        None => spec.taints.push(taint.clone()),
    }
}

pub fn name_of(member: &MemberCluster) -> &str {
    member.metadata.name.as_deref().unwrap_or_default()
}

/// The condition, if muster worked it out from the present spec.
pub fn observed<'a>(member: &'a MemberCluster, kind: &str) -> Option<&'a Condition> {
    let stored = member.status.as_ref()?.conditions.get(kind);
    stored.filter(|it| Some(it.observed_generation) >= member.metadata.generation)
}

/// The members with these names, or all of them if there are no names.
pub async fn named(host: &Host, names: &[String]) -> Result<Vec<MemberCluster>> {
    let mut members = host.list::<MemberCluster>("").await?;
    if let Some(unknown) = names.iter().find(|name| members.iter().all(|member| name_of(member) != *name)) {
        bail!("there is no member named {}; `muster clusters` lists the members", safe(unknown));
    }
    members.retain(|member| names.is_empty() || names.iter().any(|name| name == name_of(member)));
    Ok(members)
}

/// The member's Ready condition, once it has been probed, whichever generation it describes.
pub fn readiness(member: &MemberCluster) -> Option<&Condition> {
    member.status.as_ref()?.conditions.get(Condition::READY)
}

/// Why nothing can be written to the member now.
pub fn obstacle(member: &MemberCluster) -> Option<String> {
    let name = name_of(member);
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

/// Paces a loop that polls until a deadline, and tells the user what it waits for.
pub struct Wait {
    pub limit: Span,
    deadline: Instant,
    pause: Duration,
    said: String,
}

impl Wait {
    pub fn new(limit: Span) -> Self {
        let deadline = Instant::now() + limit.0.min(LONGEST_WAIT);
        Self { limit, deadline, pause: FIRST_PAUSE, said: String::new() }
    }

    /// Whether the wait has lasted long enough to poll at its slowest, and to show progress.
    pub fn is_slow(&self) -> bool {
        self.pause == LONGEST_PAUSE
    }

    /// Pauses, or returns false if the time is up. `progress` is shown when it changes, unless the wait is brief.
    pub async fn again(&mut self, progress: &str) -> bool {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return false;
        }
        if self.is_slow() && self.said != progress {
            note(progress);
            progress.clone_into(&mut self.said);
        }
        sleep(self.pause.min(left)).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        true
    }
}

/// `lines`, each on an indented line of its own, and cut short if there are many.
pub fn indented(lines: &[String]) -> String {
    first_few(lines, LINES_SHOWN).iter().map(|line| format!("\n  {}", safe(line))).collect()
}
