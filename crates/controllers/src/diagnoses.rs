//! Reads the pods of the copies that are slow to be ready. Each has a task of its own, so no worker waits on a member.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use muster_api::{MemberName, ObjectKey, PropagationStatus};
use muster_client::{Client, RequestError, decode, pages::Pages, resource::ApiResource};
use muster_plan::{
    content::Stamp,
    copy::ManagedCopy,
    health::{
        Health,
        cause::{Cause, Diagnosis, Workload, needs_diagnosis, refuses_in_events},
    },
    output::Step,
};
use muster_runtime::{clients::MemberClients, subscribers::Subscribers};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

/// A copy that is ready sooner costs no read. The pauses between reads double from here.
const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Between the routine reads in one member, however many of its copies are slow.
const SPACING: Duration = Duration::from_millis(200);
const READS_AT_ONCE: usize = 4;
/// For one reading, and for whoever waits for one.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a reading counts as fresh.
const FRESH: Duration = Duration::from_secs(3);
const PAGE: usize = 100;
const MOST_PODS: usize = 500;

/// The pods of a copy of this object have been read, and there is news.
pub struct Diagnosed(pub ObjectKey);

pub struct Diagnoses {
    clients: Arc<MemberClients>,
    pub changes: Arc<Subscribers<Diagnosed>>,
    /// Empty at rest.
    slow: Mutex<HashMap<ObjectKey, HashMap<MemberName, SlowCopy>>>,
    limits: Mutex<HashMap<MemberName, Weak<ReadLimit>>>,
}

struct SlowCopy {
    /// Its UID, what was last written to it, and whether it has failed. A change of these starts afresh.
    version: (String, Option<Stamp>, bool),
    findings: Arc<Findings>,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Findings {
    state: Mutex<State>,
    wanted_now: Notify,
}

#[derive(Default)]
struct State {
    diagnosis: Diagnosis,
    read_at: Option<Instant>,
    /// Since when a rollout has waited for a reading.
    awaited_since: Option<Instant>,
    /// Reading again would tell no more.
    is_final: bool,
}

/// Shared by the readers in one member.
struct ReadLimit {
    routine: tokio::sync::Mutex<()>,
    at_once: Semaphore,
}

impl Diagnoses {
    pub fn new(clients: &Arc<MemberClients>) -> Self {
        Self { clients: clients.clone(), changes: Arc::default(), slow: Mutex::default(), limits: Mutex::default() }
    }

    /// Follows the copies that these steps show to be late, and no others, and adds each known cause to its message.
    pub fn explain(&self, key: &ObjectKey, steps: &mut [Step], last: Option<&PropagationStatus>) {
        let mut slow = self.slow.lock();
        let (mut before, mut now) = (slow.remove(key).unwrap_or_default(), HashMap::new());
        for step in steps.iter_mut().filter(|step| needs_diagnosis(&key.kind, step)) {
            let (member, Some(copy)) = (&step.status.name.clone(), &step.copy) else { continue };
            let known = before.remove(member).filter(|known| known.version == version(copy));
            let known = known.unwrap_or_else(|| self.follow(key, member, copy));
            let last = last.and_then(|last| last.cluster(member)).map_or("", |last| &last.message);
            step.status.message = known.findings.state.lock().diagnosis.explain(&step.status.message, last);
            now.insert(member.clone(), known);
        }
        slow.extend((!now.is_empty()).then(|| (key.clone(), now)));
    }

    pub fn forget(&self, key: &ObjectKey) {
        self.slow.lock().remove(key);
    }

    /// The last that was read, even if it is only that the pods are still starting.
    pub fn cause(&self, key: &ObjectKey, member: &MemberName) -> Option<Cause> {
        match &self.findings(key, member)?.state.lock().diagnosis {
            Diagnosis::Read(cause) => cause.clone(),
            Diagnosis::Unread => None,
        }
    }

    /// Has the copy's pods read now, unless they just were. Returns whether that is still worth waiting for.
    pub fn refresh(&self, key: &ObjectKey, member: &MemberName) -> bool {
        let Some(findings) = self.findings(key, member) else { return false };
        let mut state = findings.state.lock();
        // A rollout may wait for many copies, and each must stay fresh until the last has been read.
        let was_answered = state.awaited_since.zip(state.read_at).is_some_and(|(asked, read)| read >= asked);
        if state.is_final || was_answered {
            return false;
        }
        if state.awaited_since.is_none() && state.read_at.is_none_or(|at| at.elapsed() >= FRESH) {
            state.awaited_since = Some(Instant::now());
            findings.wanted_now.notify_one();
        }
        state.awaited_since.is_some_and(|since| since.elapsed() < READ_TIMEOUT)
    }

    fn findings(&self, key: &ObjectKey, member: &MemberName) -> Option<Arc<Findings>> {
        Some(self.slow.lock().get(key)?.get(member)?.findings.clone())
    }

    fn follow(&self, key: &ObjectKey, member: &MemberName, copy: &ManagedCopy) -> SlowCopy {
        let mut limits = self.limits.lock();
        let limit = limits.get(member).and_then(Weak::upgrade).unwrap_or_else(|| {
            let limit = Arc::new(ReadLimit { routine: Default::default(), at_once: Semaphore::new(READS_AT_ONCE) });
            limits.retain(|_, other| other.strong_count() > 0);
            limits.insert(member.clone(), Arc::downgrade(&limit));
            limit
        });
        let (findings, has_failed) = (Arc::<Findings>::default(), copy.live.vitals.health == Health::Failed);
        let reader = PodReader {
            clients: self.clients.clone(),
            changes: self.changes.clone(),
            key: key.clone(),
            member: member.clone(),
            findings: findings.clone(),
            workload: None,
        };
        let reader = AbortOnDropHandle::new(tokio::spawn(reader.run(limit, has_failed)));
        SlowCopy { version: version(copy), findings, _reader: reader }
    }
}

fn version(copy: &ManagedCopy) -> (String, Option<Stamp>, bool) {
    (copy.version.uid(), copy.stamp, copy.live.vitals.health == Health::Failed)
}

struct PodReader {
    clients: Arc<MemberClients>,
    changes: Arc<Subscribers<Diagnosed>>,
    key: ObjectKey,
    member: MemberName,
    findings: Arc<Findings>,
    workload: Option<Workload>,
}

impl PodReader {
    async fn run(mut self, limit: Arc<ReadLimit>, has_failed: bool) {
        let mut pause = if has_failed { Duration::ZERO } else { FIRST_PAUSE };
        loop {
            let routine = async {
                sleep(pause).await;
                Some(limit.routine.lock().await)
            };
            let turn = tokio::select! {
                turn = routine => turn,
                () = self.findings.wanted_now.notified() => None,
            };
            let permit = limit.at_once.acquire().await;
            let reading = match self.clients.client(&self.member) {
                Some(client) => timeout(READ_TIMEOUT, self.read(&client)).await,
                None => Ok(Err(RequestError::Unreachable("it is not connected".into()))),
            };
            drop(permit);
            let reading = reading.unwrap_or(Err(RequestError::Timeout(READ_TIMEOUT)));
            // The pods of a Job that has failed change no more.
            let is_final = has_failed && reading.is_ok() && self.key.kind.is("batch", "Job");
            self.keep(reading, is_final);
            if turn.is_some() {
                sleep(SPACING).await;
            }
            if is_final {
                return;
            }
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }

    fn keep(&self, reading: Result<Option<Cause>, RequestError>, is_final: bool) {
        let mut state = self.findings.state.lock();
        let diagnosis = match reading {
            Ok(cause) => Diagnosis::Read(cause),
            Err(error) => {
                tracing::debug!(member = %self.member, "cannot read the pods of {}: {error}", self.key);
                if error.code() == Some(403) { Diagnosis::Read(None) } else { state.diagnosis.clone() }
            }
        };
        if diagnosis != state.diagnosis || state.awaited_since > state.read_at {
            self.changes.publish(Diagnosed(self.key.clone()));
        }
        (state.diagnosis, state.read_at, state.is_final) = (diagnosis, Some(Instant::now()), is_final);
    }

    async fn read(&mut self, client: &Client) -> Result<Option<Cause>, RequestError> {
        let ObjectKey { kind, namespace, name } = &self.key;
        // The caches keep no selector, and an Override may have changed the template's.
        if self.workload.is_none() {
            let plural = format!("{}s", kind.kind.to_lowercase());
            let resource = ApiResource::new(&format!("{}/v1", kind.group), &kind.kind, &plural, true);
            self.workload = Workload::read(&decode(&client.get(&resource.object(namespace, name)).await?)?);
        }
        let Some(workload) = &self.workload else { return Ok(None) };
        let core = |kind, plural| ApiResource::new("v1", kind, plural, true).collection(namespace);
        let (path, mut pods) = (core("Pod", "pods"), Vec::<Value>::new());
        let mut pages = Pages::new(client, &path, PAGE).selecting(&workload.selector, "status.phase!=Succeeded");
        let mut cause = None::<Cause>;
        for _ in 0..MOST_PODS / PAGE {
            let Some(page) = pages.next().await? else { break };
            pods = page;
            cause = workload.cause_in(&pods).or(cause);
            if cause.as_ref().is_some_and(|cause| cause.is_trouble) {
                return Ok(cause);
            }
        }
        if !refuses_in_events(kind) {
            return Ok(cause);
        }
        let (path, fields) =
            (core("Event", "events"), format!("involvedObject.uid={},reason=FailedCreate", workload.uid));
        let events = match Pages::new(client, &path, PAGE).selecting("", &fields).next::<Value>().await {
            Err(error) if error.code() == Some(403) => None,
            events => events?,
        };
        Ok(workload.refusal_in(&events.unwrap_or_default(), &pods).or(cause))
    }
}
