//! A Job's status, which the API server only lets move forwards.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::fleet::{CopyStatus, Fleet, Spread, Standing, time, without_zeros};
use crate::health::{condition, vitals::count};

pub(crate) fn job(fleet: &Fleet) -> Value {
    let (previous, spec) = (fleet.previous(), &fleet.template["spec"]);
    if condition::holds(fleet.template, "Complete") || condition::holds(fleet.template, "Failed") {
        return previous.clone();
    }
    // Counters never fall, so those of an earlier template's copy must stay out.
    let read = |copy: &CopyStatus| copy.status().filter(|_| copy.current).unwrap_or_default();
    let counted: Vec<_> = fleet.counted().map(read).collect();
    let [mut active, mut ready, mut succeeded, failed] = if fleet.spread == Spread::Duplicated {
        let worst = fleet.worst().map(read).unwrap_or_default();
        let counts = |field| counted.iter().map(move |status| count(&status[field]));
        let (succeeded, failed) = (counts("succeeded").min(), counts("failed").max());
        [count(&worst["active"]), count(&worst["ready"]), succeeded.unwrap_or(0), failed.unwrap_or(0)]
    } else {
        let all: Vec<_> = fleet.copies.iter().map(read).collect();
        let sum = |field| count(&all.iter().map(|status| u64::from(count(&status[field]))).sum::<u64>().into());
        ["active", "ready", "succeeded", "failed"].map(sum)
    };

    let standing = fleet.standing();
    let (names, reason, message): (&[&str], _, _) = match standing {
        Standing::Completed => {
            (&["SuccessCriteriaMet", "Complete"], "CompletionsReached", "every member is done".into())
        }
        Standing::Failed => (&["FailureTarget", "Failed"], fleet.reason(), fleet.explain()),
        _ if spec["suspend"] == true && active == 0 => (&["Suspended"], "JobSuspended", "it is suspended".into()),
        _ => (&[], "", String::new()),
    };
    let finished = matches!(standing, Standing::Completed | Standing::Failed);
    if finished {
        (active, ready) = (0, 0);
    }
    if standing == Standing::Completed && counted.iter().any(Value::is_null) {
        // A copy is gone, and only its recorded outcome is left.
        succeeded = succeeded.max(spec.get("completions").map_or(1, count));
    }
    let counts = json!({
        "active": active,
        "ready": ready.min(active),
        "succeeded": succeeded.max(count(&previous["succeeded"])),
        "failed": failed.max(count(&previous["failed"])),
    });
    let mut status = without_zeros(counts, &[]);

    // A member's clock may be off, and a time that is written can never be corrected.
    let times = |field| {
        counted.iter().map(move |it| read_time(&it[field]).map(|at| at.max(Timestamp::UNIX_EPOCH).min(fleet.now)))
    };
    // Helm and Flux take a start time to mean that the Job is running, so it waits for every member's.
    let all_started = fleet.has_observed() && times("startTime").all(|start| start.is_some());
    let first_start = (all_started || finished).then(|| times("startTime").flatten().min().unwrap_or(fleet.now));
    if let Some(start) = read_time(&previous["startTime"]).or(first_start) {
        status["startTime"] = time(start);
        if standing == Standing::Completed {
            status["completionTime"] = time(times("completionTime").flatten().max().unwrap_or(fleet.now).max(start));
        }
    }
    if !names.is_empty() {
        let condition = |name: &&str| {
            let mut condition = fleet.condition(name, true, reason, &message);
            condition["lastProbeTime"] = condition["lastTransitionTime"].clone();
            condition
        };
        status["conditions"] = names.iter().map(condition).collect();
    }
    status
}

/// The status to try after this refusal, if the host is one that is too old for it. A complete Job must have
/// `SuccessCriteriaMet` in Kubernetes 1.34, and in 1.30 an ordinary one must not.
pub fn for_older_host(status: &Value, refusal: &str) -> Option<Value> {
    let mut status = refusal.contains("cannot set SuccessCriteriaMet").then(|| status.clone())?;
    status.get_mut("conditions")?.as_array_mut()?.retain(|condition| condition["type"] != "SuccessCriteriaMet");
    Some(status)
}

fn read_time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}
