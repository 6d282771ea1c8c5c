//! Kubernetes Events, for what `kubectl describe` should show.
//!
//! They go through one bounded queue, and one that finds no room or cannot be written is only counted.

mod limit;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use muster_api::{API_VERSION, MemberCluster};
use muster_client::{Client, RequestError, resource::ApiResource};
use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use self::limit::Limit;

const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const QUEUE: usize = 1024;
/// Between two writes, so that a fleet in trouble does not also swamp its host.
const PAUSE: Duration = Duration::from_millis(50);

/// What an event says.
pub struct Notice {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Notice {
    pub fn warning(reason: &str, message: String) -> Self {
        Self { is_warning: true, reason: reason.to_owned(), message }
    }

    pub fn normal(reason: &str, message: String) -> Self {
        Self { is_warning: false, ..Self::warning(reason, message) }
    }
}

pub struct Recorder {
    queue: mpsc::Sender<Box<Event>>,
    /// By object and reason.
    limit: Mutex<Limit<([String; 5], String)>>,
    counts: Arc<Counts>,
    _writer: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Counts {
    written: AtomicU64,
    failed: AtomicU64,
    dropped: AtomicU64,
}

impl Recorder {
    pub fn start(host: &Client) -> Self {
        let host = host.with_deadline(WRITE_TIMEOUT);
        Self::writing_with(move |event| {
            let path = ApiResource::of::<Event>().collection(event.metadata.namespace.as_deref().unwrap_or_default());
            let (host, body) = (host.clone(), serde_json::json!(event).to_string());
            async move { host.create(&path, body.into()).await.map(drop) }
        })
    }

    fn writing_with<F>(write: impl Fn(&Event) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<(), RequestError>> + Send,
    {
        let ((queue, mut waiting), counts) = (mpsc::channel::<Box<Event>>(QUEUE), Arc::<Counts>::default());
        let outcomes = counts.clone();
        let writer = tokio::spawn(async move {
            while let Some(event) = waiting.recv().await {
                let failure = write(&event).await.err();
                (if failure.is_none() { &outcomes.written } else { &outcomes.failed }).fetch_add(1, Relaxed);
                failure.iter().for_each(|error| tracing::debug!("cannot write an event: {error}"));
                sleep(failure.and_then(|error| error.retry_after()).unwrap_or(PAUSE)).await;
            }
        });
        Self { queue, limit: Mutex::default(), counts, _writer: AbortOnDropHandle::new(writer) }
    }

    pub fn on_member(&self, cluster: &MemberCluster, notice: Notice) {
        let [name, uid] = [&cluster.metadata.name, &cluster.metadata.uid].map(|it| it.as_deref().unwrap_or_default());
        self.on_object([API_VERSION, "MemberCluster", "", name, uid], notice);
    }

    /// `object` is its API version, kind, namespace, name and UID.
    pub fn on_object(&self, object: [&str; 5], Notice { is_warning, reason, message }: Notice) {
        let is_allowed = self.limit.lock().allows((object.map(str::to_owned), reason.clone()), Instant::now());
        let Some(place) = self.queue.try_reserve().ok().filter(|_| is_allowed) else {
            self.counts.dropped.fetch_add(1, Relaxed);
            return;
        };
        let [api_version, kind, namespace, name, uid] = object.map(|it| (!it.is_empty()).then(|| it.to_owned()));
        // The server takes the events of a cluster-scoped object in no other namespace.
        let (home, now) = (namespace.clone().unwrap_or("default".into()), Time(jiff::Timestamp::now()));
        place.send(Box::new(Event {
            metadata: ObjectMeta { generate_name: Some("muster-".into()), namespace: Some(home), ..Default::default() },
            involved_object: ObjectReference { api_version, kind, namespace, name, uid, ..Default::default() },
            type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason),
            message: Some(message),
            source: Some(EventSource { component: Some("muster".into()), host: None }),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(1),
            ..Event::default()
        }));
    }

    pub fn waiting(&self) -> usize {
        QUEUE - self.queue.capacity()
    }

    pub fn outcomes(&self) -> [(&'static str, u64); 3] {
        let Counts { written, failed, dropped } = &*self.counts;
        [("written", written), ("failed", failed), ("dropped", dropped)].map(|(name, it)| (name, it.load(Relaxed)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_cut_off_at_the_queue_and_let_out_slowly() {
        let events = Recorder::writing_with(|_| async { Err(RequestError::Unreachable("down".into())) });
        for index in 0..QUEUE + 7 {
            let notice = Notice::warning("Failed", String::new());
            events.on_object([API_VERSION, "Placement", "shop", &index.to_string(), ""], notice);
        }
        assert_eq!(events.waiting(), QUEUE);
        sleep(PAUSE * 19 / 2).await;
        assert_eq!(events.outcomes(), [("written", 0), ("failed", 10), ("dropped", 7)]);
    }
}
