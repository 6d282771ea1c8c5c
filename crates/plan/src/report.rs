//! What a plan says in a Propagation's status, and what many such statuses say in a Placement's.

mod placement;
#[cfg(test)]
mod tests;

use muster_api::{
    ClusterStatus, Condition, Conditions, CopyState, ObjectKey, Presence, PropagationSpec, PropagationStatus, Time,
    member_list::Entry,
};

pub use self::placement::{Problem, Tally};
use crate::{
    dns,
    output::{Plan, Step, Verdict},
};

/// The longest message in a status. A Propagation holds one for each member.
const LONGEST_MESSAGE: usize = 600;

/// What a status is a status of.
#[derive(Clone)]
pub struct Basis<'a> {
    /// The template's digest. Empty if there is no template.
    pub digest: &'a str,
    /// The digest of the other inputs. Empty if no Placement governs it.
    pub inputs: &'a str,
    /// The Propagation's generation.
    pub generation: i64,
    pub previous: Option<&'a PropagationStatus>,
    /// Why the template has more than one source, if it has.
    pub conflict: Option<&'a str>,
    /// What it refers to and the host lacks. That blocks nothing, since a member may make it itself.
    pub missing: &'a [ObjectKey],
    /// For a route: what keeps its DNS records from being published.
    pub dns: Presence<&'a dns::Problem>,
    pub now: Time,
}

/// For a member that has not been heard from yet, the previous report stands, unless an input has changed since.
pub fn propagation_status(plan: &Plan, basis: Basis) -> PropagationStatus {
    let previous = basis.previous.filter(|previous| {
        previous.template_digest == basis.digest && ["", basis.inputs].contains(&&*previous.inputs_digest)
    });
    let earlier = |step: &Step| previous.filter(|_| step.provisional)?.cluster(&step.status.name);
    let mut clusters = Vec::from_iter(plan.steps.iter().map(|step| shortened(earlier(step).unwrap_or(&step.status))));
    ClusterStatus::share_alike(&mut clusters);
    let unchanged = previous.filter(|previous| {
        let is_current =
            previous.conditions.0.iter().all(|condition| condition.observed_generation == basis.generation);
        plan.steps.iter().any(|step| step.provisional) && is_current && previous.clusters == clusters
    });
    if let Some(previous) = unchanged {
        return previous.clone();
    }
    let copies: Vec<_> = (plan.steps.iter().zip(&clusters))
        .map(|(step, status)| {
            let reused = earlier(step).is_some();
            let applied = matches!(status.state, CopyState::Applied | CopyState::Ready | CopyState::Completed);
            let ready = if reused { status.state.is_ready() } else { step.is_ready() };
            CopyProgress { status, synced: step.current || applied, ready, counted: step.counted, behind: step.behind }
        })
        .collect();
    let mut conditions = basis.previous.map(|previous| previous.conditions.clone()).unwrap_or_default();
    let unsynced =
        basis.conflict.map(|why| ("Conflict".to_owned(), why.to_owned())).or_else(|| unsynced(plan, &copies));
    conditions.set(condition(Condition::SYNCED, unsynced, basis.generation, basis.now));
    conditions.set(condition(Condition::READY, unready(plan, &copies), basis.generation, basis.now));
    let missing: Vec<_> = basis.missing.iter().map(|key| format!("{} {}", key.kind, key.name)).collect();
    let missing = (!missing.is_empty()).then(|| format!("the host lacks {}", missing.join(", ")));
    remark(&mut conditions, Condition::DEPENDENCIES_MISSING, "NotInHost", missing, basis.generation, basis.now);
    if let Ok(problem) = basis.dns.known() {
        let (reason, message) = (problem.map_or("", |it| &it.reason), problem.map(|it| it.message.clone()));
        remark(&mut conditions, Condition::DNS_FAILED, reason, message, basis.generation, basis.now);
    }
    // One that cannot be worked out now stands for this generation too.
    conditions.0.iter_mut().for_each(|it| it.observed_generation = basis.generation);
    PropagationStatus {
        conditions,
        template_digest: basis.digest.to_owned(),
        // What is taken over from a report that does not name its inputs may be of others.
        inputs_digest: previous
            .filter(|_| plan.steps.iter().any(|step| earlier(step).is_some()))
            .map_or(basis.inputs, |previous| &previous.inputs_digest)
            .to_owned(),
        unplaced_replicas: plan.unplaced,
        clusters,
    }
}

/// `conditions`, with the transition times of those that `stored` already has in the same status.
pub fn as_stored(conditions: &Conditions, stored: Option<&Conditions>) -> Conditions {
    let mut merged = stored.cloned().unwrap_or_default();
    merged.0.retain(|old| conditions.get(&old.kind).is_some());
    conditions.0.iter().for_each(|condition| merged.set(condition.clone()));
    merged
}

/// Where scaling the template changes nothing, in words.
pub fn ignored_count(propagation: &PropagationSpec, copies: &[ClusterStatus]) -> Option<String> {
    propagation.replicas.filter(|replicas| !replicas.defaulted && replicas.total > 0)?;
    let mut autoscaled = copies.iter().filter(|copy| copy.autoscaled && copy.replicas.is_some_and(|count| count > 0));
    let (first, others) = (&autoscaled.next()?.name, and_others(autoscaled.count(), "member"));
    Some(format!(
        "its replica count has no effect in {first}{others}, where an autoscaler sizes the copy; change the \
         autoscaler's minReplicas or maxReplicas"
    ))
}

/// Sets the condition that lists what matches nothing, or removes it.
pub fn note_unmatched(conditions: &mut Conditions, unmatched: &[String], generation: i64, now: Time) {
    remark(conditions, Condition::UNMATCHED, "NoMatch", joined(unmatched), generation, now);
}

fn joined(remarks: &[String]) -> Option<String> {
    (!remarks.is_empty()).then(|| remarks.join("; "))
}

struct CopyProgress<'a> {
    status: &'a ClusterStatus,
    synced: bool,
    ready: bool,
    counted: bool,
    behind: bool,
}

/// Why a condition does not hold: a reason and a message.
type Unmet = (String, String);

fn condition(kind: &str, unmet: Option<Unmet>, generation: i64, now: Time) -> Condition {
    match unmet {
        Some((reason, message)) => Condition::new(kind, false, &reason, shorten(&message), generation, now),
        None => Condition::new(kind, true, kind, "", generation, now),
    }
}

/// Sets a condition that is present only while it holds.
fn remark(conditions: &mut Conditions, kind: &str, reason: &str, message: Option<String>, generation: i64, now: Time) {
    match message {
        Some(message) => conditions.set(Condition::new(kind, true, reason, shorten(&message), generation, now)),
        None => conditions.remove(kind),
    }
}

fn shorten(message: &str) -> String {
    match message.floor_char_boundary(LONGEST_MESSAGE) {
        end if end < message.len() => format!("{}…", &message[..end]),
        _ => message.to_owned(),
    }
}

fn shortened(status: &ClusterStatus) -> ClusterStatus {
    let mut status = status.clone();
    if status.message.len() > LONGEST_MESSAGE {
        status.message = shorten(&status.message);
    }
    status
}

fn unsynced(plan: &Plan, copies: &[CopyProgress]) -> Option<Unmet> {
    unplaced(plan, copies).or_else(|| worst(copies.iter().filter(|copy| !copy.synced))).or_else(|| no_room(plan))
}

fn unready(plan: &Plan, copies: &[CopyProgress]) -> Option<Unmet> {
    let any_counted = copies.iter().any(|copy| copy.counted);
    let counted = || copies.iter().filter(|copy| copy.counted || !any_counted);
    let moving =
        plan.propagation.as_ref().and_then(|propagation| propagation.replicas).is_some_and(|replicas| replicas.moving);
    // Replicas that wait for room keep their copies from being ready, and are the better reason.
    let is_troubled = counted().any(|copy| !copy.ready && copy.status.state.is_trouble());
    unplaced(plan, copies)
        .or_else(|| no_room(plan).filter(|_| !is_troubled))
        .or_else(|| worst(counted().filter(|copy| !copy.ready)))
        .or_else(|| rolling_out(counted()))
        .or_else(|| moving.then(|| ("Moving".into(), "replicas are moving between members".into())))
}

fn unplaced(plan: &Plan, copies: &[CopyProgress]) -> Option<Unmet> {
    let (reason, message) = match &plan.verdict {
        Verdict::Placed
            if copies.iter().any(|copy| copy.behind) && !copies.iter().any(|it| it.status.state.is_trouble()) =>
        {
            return rolling_out(copies.iter());
        }
        Verdict::Placed if copies.is_empty() => ("NoClusters", "no member can take it"),
        Verdict::Placed => return None,
        Verdict::Waiting => ("Pending", "waiting to hear from every member"),
        Verdict::Refused(why) => ("Refused", why.as_str()),
        Verdict::Unplaced(why) => ("NotPlaced", why.as_str()),
        Verdict::Frozen(why) => ("Frozen", why.as_str()),
        Verdict::Unneeded if copies.iter().all(|copy| copy.synced) => ("NotPlaced", "nothing brings it along any more"),
        Verdict::Withdrawn if copies.iter().all(|copy| copy.synced) => {
            ("NotPlaced", "intoNamespaces no longer selects its namespace")
        }
        Verdict::Unneeded | Verdict::Withdrawn => return worst(copies.iter().filter(|copy| !copy.synced)),
        Verdict::Deleted if copies.is_empty() => ("Removing", "the template was deleted"),
        Verdict::Deleted => return worst(copies.iter()),
    };
    Some((reason.to_owned(), message.to_owned()))
}

fn rolling_out<'a>(copies: impl Iterator<Item = &'a CopyProgress<'a>>) -> Option<Unmet> {
    let mut behind = copies.filter(|copy| copy.behind);
    let (first, others) = (&behind.next()?.status.name, and_others(behind.count(), "member"));
    Some(("RollingOut".into(), format!("the rollout has not brought this content to {first}{others}")))
}

fn no_room(plan: &Plan) -> Option<Unmet> {
    (plan.unplaced > 0).then(|| ("NoRoom".into(), format!("no member has room for {} of its replicas", plan.unplaced)))
}

/// The first copy in trouble, or else the first.
fn worst<'a>(copies: impl Iterator<Item = &'a CopyProgress<'a>>) -> Option<Unmet> {
    let statuses: Vec<_> = copies.map(|copy| copy.status).collect();
    let first = statuses.iter().min_by_key(|status| !status.state.is_trouble())?;
    let reason = if first.state == CopyState::Applied { "Progressing".to_owned() } else { first.state.to_string() };
    let what = if first.message.is_empty() { reason.to_lowercase() } else { first.message.clone() };
    Some((reason, format!("{}: {what}{}", first.name, and_others(statuses.len() - 1, "member"))))
}

fn and_others(count: usize, noun: &str) -> String {
    match count {
        0 => String::new(),
        1 => format!(" (and 1 other {noun})"),
        _ => format!(" (and {count} other {noun}s)"),
    }
}
