//! Why a workload's pods do not run, in the words of the pods themselves.

use std::fmt;

use muster_api::{CopyState, GroupKind, LabelSelector, Operator};
use serde::Deserialize;
use serde_json::Value;

pub use super::vitals::{has_cause, with_cause};
use super::{
    condition,
    vitals::{Health, SEPARATOR},
};
use crate::{
    json::{items, text},
    kinds::{Diagnosed, kind_rules},
    output::Step,
};

/// These reasons' messages name images and objects. Others can quote a container's environment or its log.
const QUOTED: [&str; 4] = ["ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The reason, the container and the image. It stays the same for as long as the trouble does.
    headline: String,
    detail: String,
    /// False for what every pod goes through on its way to being ready.
    pub is_trouble: bool,
}

/// What is known of a copy's pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Diagnosis {
    #[default]
    Unread,
    Read(Option<Cause>),
}

/// What it takes to find a copy's pods.
#[derive(Debug)]
pub struct Workload {
    /// As a list's `labelSelector`.
    pub selector: String,
    pub uid: String,
    name: String,
    image: String,
}

/// Whether the member's copy is as it should be, has pods, and is not ready.
pub fn needs_diagnosis(kind: &GroupKind, step: &Step) -> bool {
    let is_late = |health| matches!(health, Health::Progressing | Health::Failed);
    kind_rules(kind).diagnosed != Diagnosed::No
        && step.current
        && matches!(step.status.state, CopyState::Applied | CopyState::Failed)
        && step.copy.as_ref().is_some_and(|copy| copy.live.vitals.observed && is_late(copy.live.vitals.health))
}

/// Whether only events, and no condition, say that its pods are refused.
pub fn refuses_in_events(kind: &GroupKind) -> bool {
    kind_rules(kind).diagnosed == Diagnosed::ByPodsAndEvents
}

impl Diagnosis {
    /// A copy's message with its cause. The words in the `last` one stand until the trouble is another, so that
    /// neither a kubelet's retries nor muster's restart costs a write. A scheduler's words are the trouble itself.
    pub fn explain(&self, message: &str, last: &str) -> String {
        let earlier = last.split_once(SEPARATOR).map(|(_, cause)| cause);
        match (self, earlier) {
            (Self::Unread, Some(earlier)) => with_cause(message, &earlier),
            (Self::Read(Some(cause)), Some(earlier))
                if earlier.starts_with(&cause.headline) && !earlier.starts_with("Unschedulable") =>
            {
                with_cause(message, &earlier)
            }
            (Self::Read(Some(cause)), _) if cause.is_trouble => with_cause(message, cause),
            _ => message.to_owned(),
        }
    }
}

impl Workload {
    /// `None` if its selector would take every pod.
    pub fn read(copy: &Value) -> Option<Self> {
        let selector = LabelSelector::deserialize(&copy["spec"]["selector"]).ok()?;
        let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = selector.match_expressions.iter().map(|it| match it.operator {
            Operator::In => format!("{} in ({})", it.key, it.values.join(",")),
            Operator::NotIn => format!("{} notin ({})", it.key, it.values.join(",")),
            Operator::Exists => it.key.clone(),
            Operator::DoesNotExist => format!("!{}", it.key),
        });
        Some(Self {
            selector: labels.chain(expressions).reduce(|all, one| format!("{all},{one}"))?,
            uid: text(&copy["metadata"]["uid"]).to_owned(),
            name: text(&copy["metadata"]["name"]).to_owned(),
            image: text(&copy["spec"]["template"]["spec"]["containers"][0]["image"]).to_owned(),
        })
    }

    /// Its own among `pods`, since selectors can overlap.
    fn own<'a>(&self, pods: &'a [Value]) -> impl Iterator<Item = &'a Value> {
        pods.iter().filter(|pod| {
            let metadata = &pod["metadata"];
            let replica_set = format!("{}-{}", self.name, text(&metadata["labels"]["pod-template-hash"]));
            let is_owner = |it: &Value| it["uid"] == *self.uid || it["name"] == *replica_set;
            metadata["deletionTimestamp"].is_null() && items(&metadata["ownerReferences"]).iter().any(is_owner)
        })
    }

    /// That of the newest pod in trouble, or else of the newest that is not ready.
    pub fn cause_in(&self, pods: &[Value]) -> Option<Cause> {
        let causes = self.own(pods).filter_map(|pod| Some((of_pod(pod)?, created(pod))));
        causes.max_by_key(|(cause, created)| (cause.is_trouble, *created)).map(|(cause, _)| cause)
    }

    /// The last of its `FailedCreate` events, unless a pod has been created since.
    pub fn refusal_in(&self, events: &[Value], pods: &[Value]) -> Option<Cause> {
        let last = events.iter().max_by_key(|event| text(&event["lastTimestamp"]))?;
        let stands = self.own(pods).all(|pod| created(pod) <= text(&last["lastTimestamp"]));
        stands.then(|| Cause::new("FailedCreate", None, &self.image, text(&last["message"])))
    }
}

/// The API server writes times in UTC, to the second, so they sort as text.
fn created(pod: &Value) -> &str {
    text(&pod["metadata"]["creationTimestamp"])
}

fn of_pod(pod: &Value) -> Option<Cause> {
    let (spec, status) = (&pod["spec"], &pod["status"]);
    if status["phase"] == "Succeeded" || condition::holds(pod, "Ready") {
        return None;
    }
    let of_whole = |reason, detail| Cause::new(reason, None, text(&spec["containers"][0]["image"]), detail);
    if let Some(refusal) = condition::with(pod, "PodScheduled", "False") {
        return Some(of_whole(refusal["reason"].as_str().unwrap_or("Unschedulable"), text(&refusal["message"])));
    }
    if let Some(reason) = status["reason"].as_str().filter(|_| status["phase"] == "Failed") {
        return Some(of_whole(reason, text(&status["message"])));
    }
    let lists = [("initContainerStatuses", "initContainers"), ("containerStatuses", "containers")];
    let causes = lists.into_iter().flat_map(|(statuses, specs)| {
        items(&status[statuses]).iter().filter_map(move |container| {
            // The status has the image as the runtime resolved it, which may be a mere digest.
            let asked = items(&spec[specs]).iter().find(|it| it["name"] == container["name"])?;
            of_container(container, text(&asked["image"]))
        })
    });
    causes.min_by_key(|cause| !cause.is_trouble).or(Some(Cause { is_trouble: false, ..of_whole("Pending", "") }))
}

fn of_container(container: &Value, image: &str) -> Option<Cause> {
    let cause = |reason, detail: &str| Cause::new(reason, Some(text(&container["name"])), image, detail);
    let passing = |reason, detail| Some(Cause { is_trouble: false, ..cause(reason, detail) });
    let (state, has_restarted) = (&container["state"], container["restartCount"].as_u64() > Some(0));
    let end = state.get("terminated").unwrap_or(&container["lastState"]["terminated"]);
    let exit = end["exitCode"].as_i64().map(|code| format!("it exited with {code} ({})", text(&end["reason"])));
    let exit = exit.unwrap_or_default();
    // A kubelet goes back and forth between a failure and its back-off.
    match state["waiting"]["reason"].as_str().map(|it| if it == "ErrImagePull" { "ImagePullBackOff" } else { it }) {
        _ if container["ready"] == true => None,
        Some(reason @ ("ContainerCreating" | "PodInitializing")) => passing(reason, ""),
        Some(reason) if QUOTED.contains(&reason) => Some(cause(reason, text(&state["waiting"]["message"]))),
        Some(reason) => Some(cause(reason, &exit)),
        // It may be between two crashes, or have crashed once, long ago. What was last said of it stands.
        None if has_restarted && state["running"].is_object() => passing("CrashLoopBackOff", &exit),
        None if has_restarted && !exit.is_empty() => Some(cause("CrashLoopBackOff", &exit)),
        None if end["exitCode"] == 0 => None,
        None if !exit.is_empty() => Some(cause("Failed", &exit)),
        None => passing("NotReady", "it runs, and is not ready"),
    }
}

impl Cause {
    fn new(reason: &str, container: Option<&str>, image: &str, detail: &str) -> Self {
        let container = container.map(|name| format!("container {}, ", line(name, 63))).unwrap_or_default();
        let headline = format!("{} ({container}image {})", line(reason, 40), line(image, 200));
        Self { headline, detail: line(detail, 200), is_trouble: true }
    }
}

/// A member's words, as at most `longest` printable characters.
fn line(words: &str, longest: usize) -> String {
    words.chars().take(longest).map(|c| if c.is_ascii_graphic() { c } else { ' ' }).collect()
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.headline, if self.detail.is_empty() { "" } else { ": " }, self.detail)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn web() -> Workload {
        let tier = json!({"key": "tier", "operator": "NotIn", "values": ["a", "b"]});
        let spec = json!({"selector": {"matchLabels": {"app": "web"}, "matchExpressions": [tier]},
            "template": {"spec": {"containers": [{"image": "web:2"}]}}});
        Workload::read(&json!({"metadata": {"name": "web", "uid": "1"}, "spec": spec})).unwrap()
    }

    fn pod(status: Value) -> Value {
        let metadata = json!({"labels": {"pod-template-hash": "5d"}, "ownerReferences": [{"name": "web-5d"}],
            "creationTimestamp": "2030-01-01T00:00:05Z"});
        json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": "web:2"}]}, "status": status})
    }

    fn container(state: Value, restarts: u32) -> Value {
        let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "hunter2"}});
        let last = if restarts > 0 { last } else { json!({}) };
        pod(
            json!({"containerStatuses": [{"name": "app", "state": state, "restartCount": restarts, "lastState": last}]}),
        )
    }

    fn waiting(reason: &str, message: &str) -> Value {
        container(json!({"waiting": {"reason": reason, "message": message}}), 0)
    }

    fn said(pods: &[Value], last: &str) -> String {
        Diagnosis::Read(web().cause_in(pods)).explain("late", last)
    }

    #[test]
    fn each_kind_of_trouble_is_named_with_its_image() {
        assert_eq!(web().selector, "app=web,tier notin (a,b)");
        assert!(Workload::read(&json!({"spec": {"selector": {}}})).is_none());
        let no_node = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3"});
        let crash = "CrashLoopBackOff (container app, image web:2): it exited with 137 (OOMKilled)";
        for (pod, cause) in [
            (waiting("ErrImagePull", "not found"), "ImagePullBackOff (container app, image web:2): not found"),
            (waiting("RunContainerError", "KEY=hunter2"), "RunContainerError (container app, image web:2)"),
            (container(json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}}), 2), crash),
            (container(json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}), 3), crash),
            (pod(json!({"conditions": [no_node]})), "Unschedulable (image web:2): 0/3"),
        ] {
            assert_eq!(said(&[pod, waiting("ContainerCreating", "")], ""), format!("late; cause: {cause}"));
        }
    }

    #[test]
    fn a_pod_that_is_starting_leaving_or_anothers_is_no_trouble() {
        let (mut leaving, mut other) = (waiting("ErrImagePull", ""), waiting("ErrImagePull", ""));
        leaving["metadata"]["deletionTimestamp"] = json!("now");
        other["metadata"]["ownerReferences"][0]["name"] = json!("web-admin-5d");
        let pods = [leaving, other, container(json!({"running": {}}), 0)];
        assert_eq!(said(&pods, "late; cause: ImagePullBackOff (container app, image web:2)"), "late");
        assert!(web().cause_in(&pods).unwrap().to_string().starts_with("NotReady (container app, image web:2)"));
    }

    #[test]
    fn the_same_trouble_keeps_its_words_through_retries_and_a_restart() {
        let first = said(&[waiting("ErrImagePull", "not found")], "");
        assert_eq!(said(&[waiting("ImagePullBackOff", "Back-off pulling image")], &first), first);
        assert_eq!(Diagnosis::Unread.explain("late", &first), first);
        let crashed = said(&[container(json!({"waiting": {"reason": "CrashLoopBackOff"}}), 1)], "");
        let running = [container(json!({"running": {}}), 2)];
        assert_eq!([said(&running, &crashed), said(&running, "")], [crashed, "late".into()]);
    }

    #[test]
    fn a_scheduler_that_has_another_objection_is_quoted_anew() {
        let refused =
            |words| [pod(json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": words}]}))];
        assert!(said(&refused("Insufficient cpu"), &said(&refused("no such node"), "")).ends_with("Insufficient cpu"));
    }

    #[test]
    fn a_members_words_are_one_short_line() {
        let message = said(&[waiting("ErrImagePull", &"\x1b[2J\n\u{202e}".repeat(9_000))], "");
        assert!(message.len() < 300 && message.chars().all(|c| c == ' ' || c.is_ascii_graphic()), "{message}");
    }

    #[test]
    fn a_refusal_stands_until_a_pod_is_created() {
        let refusal = |at: &str| {
            let event = json!({"lastTimestamp": format!("2030-01-01T00:00:{at}Z"), "message": "exceeded quota"});
            web().refusal_in(&[event], &[pod(json!({}))]).map(|cause| cause.to_string())
        };
        assert_eq!([refusal("04"), refusal("05")], [None, Some("FailedCreate (image web:2): exceeded quota".into())]);
    }
}
