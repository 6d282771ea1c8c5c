//! Events, for what `kubectl describe` should show.
//!
//! Each tells of a difference between what the host held and what muster has just stored there, so there is none at
//! rest or after a restart, and none says more than a status does. They go through one bounded queue, and one that
//! finds no room or cannot be written is only counted.

mod limit;
mod news;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use muster_api::{API_VERSION, MemberCluster, PropagationSpec, Time};
use muster_client::{Client, resource::ApiResource};
use muster_plan::placement::{PlacementId, ResolvedPlacement};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use self::limit::Limit;
use crate::engine::Engine;

pub use self::news::{News, of_copies, of_holds, of_readiness, of_scaling, of_shares};

const DEADLINE: Duration = Duration::from_secs(5);
const QUEUE: usize = 1024;
/// Between two writes, so that a fleet in trouble does not also swamp its host.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Events {
    queue: mpsc::Sender<Value>,
    limit: Mutex<Limit<(Subject, String)>>,
    counts: Arc<Counts>,
    _writer: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Counts {
    written: AtomicU64,
    failed: AtomicU64,
    dropped: AtomicU64,
}

/// The object that an event is shown with.
#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Subject {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    uid: String,
}

impl Subject {
    fn ours(kind: &str, namespace: &str, name: &str, uid: &str) -> Self {
        let [api_version, kind, namespace, name, uid] = [API_VERSION, kind, namespace, name, uid].map(str::to_owned);
        Self { api_version, kind, namespace, name, uid }
    }
}

impl Events {
    pub fn start(host: &Client) -> Arc<Self> {
        let ((queue, waiting), counts) = (mpsc::channel(QUEUE), Arc::<Counts>::default());
        let writer = tokio::spawn(write(host.with_deadline(DEADLINE), waiting, counts.clone()));
        Arc::new(Self { queue, limit: Mutex::default(), counts, _writer: AbortOnDropHandle::new(writer) })
    }

    pub fn on_policy(&self, placement: &ResolvedPlacement, news: News) {
        let id = &placement.id;
        let kind = if id.is_cluster_wide() { "ClusterPlacement" } else { "Placement" };
        self.post(Subject::ours(kind, &id.namespace, &id.name, &placement.uid), news);
    }

    pub fn on_member(&self, cluster: &MemberCluster, news: Option<News>) {
        let [name, uid] = [&cluster.metadata.name, &cluster.metadata.uid].map(|it| it.as_deref().unwrap_or_default());
        news.into_iter().for_each(|news| self.post(Subject::ours("MemberCluster", "", name, uid), news));
    }

    fn post(&self, subject: Subject, News { is_warning, reason, message }: News) {
        let is_allowed = self.limit.lock().allows((subject.clone(), reason.clone()), Instant::now());
        let Some(place) = self.queue.try_reserve().ok().filter(|_| is_allowed) else {
            self.counts.dropped.fetch_add(1, Relaxed);
            return;
        };
        let now = Time::now().to_string();
        // The server takes the events of a cluster-scoped object in no other namespace.
        let home = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        place.send(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": "muster-", "namespace": home},
            "involvedObject": subject,
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": {"component": "muster"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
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

/// Tells of a template on the Placement that governs it, or without one on the template itself.
pub fn on_template(engine: &Engine, record: &PropagationSpec, news: impl IntoIterator<Item = News>) {
    for news in news {
        if let Some((placement, _)) =
            record.placement.as_ref().and_then(|it| engine.placements.get(&PlacementId::from(it)))
        {
            engine.events.on_policy(&placement, news);
            continue;
        }
        let template = &record.resource;
        let subject = Subject::ours(&template.kind, &template.namespace, &template.name, "");
        engine.events.post(Subject { api_version: template.api_version.clone(), ..subject }, news);
    }
}

async fn write(host: Client, mut waiting: mpsc::Receiver<Value>, counts: Arc<Counts>) {
    let events = ApiResource::new("v1", "Event", "events", true);
    while let Some(event) = waiting.recv().await {
        let path = events.collection(event["metadata"]["namespace"].as_str().unwrap_or_default());
        let written = host.create(&path, event.to_string().into()).await;
        (if written.is_ok() { &counts.written } else { &counts.failed }).fetch_add(1, Relaxed);
        let failure = written.err().inspect(|error| tracing::debug!("cannot write an event: {error}"));
        sleep(failure.and_then(|error| error.retry_after()).unwrap_or(PAUSE)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_cut_off_at_the_queue_and_let_out_slowly() {
        let events = Events::start(&Client::detached());
        for index in 0..QUEUE + 7 {
            let news = News { is_warning: true, reason: "Failed".into(), message: String::new() };
            events.post(Subject::ours("Placement", "shop", &index.to_string(), ""), news);
        }
        assert_eq!(events.waiting(), QUEUE);
        sleep(PAUSE * 19 / 2).await;
        assert_eq!(events.outcomes(), [("written", 0), ("failed", 10), ("dropped", 7)]);
    }
}
