//! Watches bound Pods and carries out each one's next step.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use http::Method;
use kube::api::WatchEvent;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::pod::{self, Behaviour, Step};
use crate::{Patch, Rest, RestError};

const BOUND_PODS: &str = "/api/v1/pods?fieldSelector=spec.nodeName%21%3D";
/// How often waiting Pods are looked at again, for the clock or a changed behaviour.
const TICK: Duration = Duration::from_millis(100);
const WRITES_IN_FLIGHT: usize = 16;

/// By namespace. One that is not listed has the default behaviour.
pub(super) type Behaviours = Arc<Mutex<HashMap<String, Behaviour>>>;

/// Runs until it is aborted, through any outage of the API server.
pub(super) async fn run(rest: Rest, behaviours: Behaviours, ranges: pod::Ranges) {
    let mut kubelet = Kubelet { rest, behaviours, ranges, unsettled: HashMap::new(), first_seen: HashMap::new() };
    loop {
        if let Err(error) = kubelet.list_and_watch().await {
            tracing::debug!(%error, "the simulated nodes lost their watch");
        }
        tokio::time::sleep(TICK * 2).await;
    }
}

struct Kubelet {
    rest: Rest,
    behaviours: Behaviours,
    ranges: pod::Ranges,
    /// By UID, the Pods whose latest version may need a step.
    unsettled: HashMap<String, Value>,
    first_seen: HashMap<String, Instant>,
}

impl Kubelet {
    async fn list_and_watch(&mut self) -> Result<(), RestError> {
        let list = self.rest.get(BOUND_PODS).await?;
        let pods = list["items"].as_array().into_iter().flatten();
        self.unsettled = pods.map(|pod| (metadata(pod, "uid").to_owned(), pod.clone())).collect();
        self.first_seen.retain(|uid, _| self.unsettled.contains_key(uid));

        let path = format!("{BOUND_PODS}&watch=true&resourceVersion={}", metadata(&list, "resourceVersion"));
        let mut batches = pin!(self.rest.watch(&path).await?.ready_chunks(256));
        loop {
            self.advance().await;
            let batch = tokio::select! {
                batch = batches.next() => batch,
                () = tokio::time::sleep(TICK), if !self.unsettled.is_empty() => continue,
            };
            let Some(batch) = batch else { return Ok(()) };
            for event in batch {
                match event? {
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                        self.unsettled.insert(metadata(&pod, "uid").to_owned(), pod);
                    }
                    WatchEvent::Deleted(pod) => {
                        self.unsettled.remove(metadata(&pod, "uid"));
                        self.first_seen.remove(metadata(&pod, "uid"));
                    }
                    WatchEvent::Bookmark(_) => {}
                    WatchEvent::Error(_) => return Ok(()),
                }
            }
        }
    }

    async fn advance(&mut self) {
        let mut steps = Vec::new();
        for (uid, pod) in &self.unsettled {
            let age = self.first_seen.entry(uid.clone()).or_insert_with(Instant::now).elapsed();
            let behaviour = self.behaviours.lock().get(metadata(pod, "namespace")).copied();
            let step = pod::next_step(pod, behaviour.unwrap_or_default(), age);
            let (rest, ranges) = (&self.rest, &self.ranges);
            steps.push(async move { take(rest, ranges, pod, step).await.then(|| uid.clone()) });
        }
        let settled: HashSet<_> = stream::iter(steps).buffer_unordered(WRITES_IN_FLIGHT).collect().await;
        for uid in settled.into_iter().flatten() {
            self.unsettled.remove(&uid);
        }
    }
}

/// Takes one step, and says whether this version of the Pod is dealt with.
async fn take(rest: &Rest, ranges: &pod::Ranges, pod: &Value, step: Step) -> bool {
    let path = format!("/api/v1/namespaces/{}/pods/{}", metadata(pod, "namespace"), metadata(pod, "name"));
    let written = match step {
        Step::Done => return true,
        Step::Wait => return false,
        Step::Report(state) => {
            let version = json!({"resourceVersion": metadata(pod, "resourceVersion")});
            let mut patch = json!({"metadata": version, "status": pod::status(pod, state, &now())});
            patch["status"]["podIP"] = json!(pod::address(pod, ranges));
            rest.patch(Patch::Strategic, &format!("{path}/status"), &patch).await
        }
        Step::Remove => {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata(pod, "uid")}});
            rest.send(Method::DELETE, &path, &options).await
        }
    };
    // A Pod that is gone or has changed has an event on its way.
    matches!(written, Ok(_) | Err(RestError { code: Some(404 | 409), .. }))
}

fn metadata<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
